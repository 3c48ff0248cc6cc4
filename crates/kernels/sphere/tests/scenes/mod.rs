//! Seeded shapes, dense where the sphere is awkward.

use std::f64::consts::TAU;

use craton_geometry::geodesy::arc::{add_scaled, cross, normalize, position};
use craton_geometry::geodesy::unit_vector;
use craton_geometry::{Coord, Wkb, Xy, edit, text};
use rand::Rng;
use rand::rngs::StdRng;

/// The poles, the antimeridian, an edge and a corner of S2's cube, and two plain places.
pub const CENTRES: [Xy; 9] = [
    [0.0, 90.0],
    [0.0, -90.0],
    [77.0, 89.9999],
    [180.0, 0.0],
    [-180.0, 66.0],
    [45.0, 0.0],
    [135.0, 35.264_389_682_754_654],
    [0.0, 0.0],
    [-98.5, 39.8],
];

pub fn read(wkt: &str) -> Wkb {
    Wkb::appended(|out| _ = text::read(wkt, out).unwrap())
}

/// The shape on the globe whose gnomonic projection about `centre` is `plane` times `scale`. Its arcs project to the
/// straight edges of `plane`.
pub fn on_globe(plane: &Wkb, centre: Xy, scale: f64) -> Wkb {
    let up = unit_vector(centre);
    let first = normalize(cross([0.3, 0.5, 0.8], up)).unwrap();
    let second = cross(up, first);
    edit::map(plane.view().unwrap(), |at| {
        let [x, y] =
            position(add_scaled(add_scaled(up, scale * at.x, first), scale * at.y, second));
        Coord::xy(x, y)
    })
}

fn list(points: &[Xy]) -> String {
    let points: Vec<_> = points.iter().map(|[x, y]| format!("{x} {y}")).collect();
    format!("({})", points.join(","))
}

fn closed(points: &[Xy]) -> String {
    list(&[points, &points[..1]].concat())
}

/// A ring round `centre` that every ray from there crosses once, between half of `radius` and all of it.
fn star(random: &mut StdRng, [x, y]: Xy, radius: f64, count: u32) -> String {
    let vertex = |index: u32| {
        let angle = TAU * (f64::from(index) + random.random_range(0.0..0.9)) / f64::from(count);
        let distance = radius * random.random_range(0.5..1.0);
        [x + distance * angle.cos(), y + distance * angle.sin()]
    };
    closed(&(0..count).map(vertex).collect::<Vec<_>>())
}

/// A valid polygon of the plane about the origin, perhaps with a hole.
pub fn ragged_polygon(random: &mut StdRng) -> Wkb {
    let centre = [(); 2].map(|()| random.random_range(-0.6..0.6));
    let count = random.random_range(8..40);
    let mut rings = vec![star(random, centre, 1.0, count)];
    if random.random() {
        rings.push(star(random, centre, 0.25, 5));
    }
    read(&format!("POLYGON({})", rings.join(",")))
}

/// Points, a line or a polygon through a few of `pool`, so that shapes share vertices and borders. It may be invalid.
pub fn shape_from(random: &mut StdRng, pool: &[Xy]) -> Wkb {
    let kind = random.random_range(0..8);
    let mut pick = |count: usize| -> Vec<Xy> {
        let indexes = rand::seq::index::sample(random, pool.len(), count);
        indexes.iter().map(|index| pool[index]).collect()
    };
    read(&match kind {
        0 => format!("POINT{}", list(&pick(1))),
        1 => format!("MULTIPOINT{}", list(&pick(3))),
        2 => format!("LINESTRING{}", list(&pick(3))),
        3 => format!("MULTILINESTRING({},{})", list(&pick(2)), list(&pick(2))),
        4 => format!("POLYGON({})", closed(&pick(3))),
        5 => format!("POLYGON({})", closed(&pick(4))),
        6 => format!("POLYGON({},{})", closed(&pick(4)), closed(&pick(3))),
        _ => format!("MULTIPOLYGON(({}),({}))", closed(&pick(3)), closed(&pick(3))),
    })
}

/// Whole degrees all over the globe, among which many lie on one meridian, the equator or another great circle.
pub fn lattice() -> Vec<Xy> {
    let longitudes = [-180.0, -135.0, -90.0, -45.0, 0.0, 45.0, 90.0, 135.0, 180.0];
    let latitudes = [-90.0, -60.0, -30.0, 0.0, 30.0, 60.0, 90.0];
    longitudes.into_iter().flat_map(|x| latitudes.map(|y| [x, y])).collect()
}

/// A position that is equally likely to be anywhere on the globe.
pub fn anywhere(random: &mut StdRng) -> Xy {
    [random.random_range(-180.0..180.0), random.random_range(-1.0..1.0_f64).asin().to_degrees()]
}
