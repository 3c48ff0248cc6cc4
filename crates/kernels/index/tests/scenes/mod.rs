//! Seeded polygons, and points that are hard to locate in them. The GPU's tests share these.

use std::f64::consts::TAU;

use arrow_array::BinaryViewArray;
use craton_geometry::{Coord, Dimensions, Kind, Wkb, Xy};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

type Ring = Vec<Xy>;
type Polygon = Vec<Ring>;

/// Origins and sizes: the unit square, degrees, projected metres, and a speck far from zero.
const PLACES: [(Xy, f64); 4] = [
    ([0.0, 0.0], 1.0),
    ([-73.9, 40.7], 0.3),
    ([612_345.1, 5_432_109.7], 900.0),
    ([1e7, -1e7], 1e-4),
];

pub fn closed(mut ring: Ring) -> Ring {
    ring.push(ring[0]);
    ring
}

/// A valid ring whose vertices are between `radius / 2` and `radius` from `centre`.
fn star(rng: &mut StdRng, centre: Xy, radius: f64, vertices: usize) -> Ring {
    let vertex = |step: usize| {
        let angle = (step as f64 + rng.random_range(0.0..0.5)) * TAU / vertices as f64;
        let reach = radius * rng.random_range(0.5..1.0);
        [centre[0] + reach * angle.cos(), centre[1] + reach * angle.sin()]
    };
    closed((0..vertices).map(vertex).collect())
}

fn star_with_hole(rng: &mut StdRng, centre: Xy, radius: f64) -> Polygon {
    let vertices = *[8, 12, 37, 150].choose(rng).unwrap();
    vec![star(rng, centre, radius, vertices), star(rng, centre, radius / 3.0, 6)]
}

/// Valid multipolygons that overlap one another.
pub fn valid_areas(rng: &mut StdRng, origin: Xy, size: f64) -> Vec<Vec<Polygon>> {
    let count = *[1, 2, 6].choose(rng).unwrap();
    let area = |_| {
        let centre = origin.map(|at| at + size * rng.random_range(-1.0..1.0));
        let radius = size * rng.random_range(0.05..1.0);
        let mut parts = vec![star_with_hole(rng, centre, radius)];
        if rng.random() {
            parts.push(vec![star(rng, centre, radius / 10.0, 5)]);
            parts.push(star_with_hole(rng, [centre[0] + 2.5 * radius, centre[1]], radius));
        }
        parts
    };
    (0..count).map(area).collect()
}

/// Rings that wander over a lattice, so that they cross, double back and run along cell borders.
pub fn tangled_areas(rng: &mut StdRng, origin: Xy, size: f64) -> Vec<Vec<Polygon>> {
    let ring = |rng: &mut StdRng| {
        let mut at = [0; 2];
        let vertex = |_| {
            for axis in [&[0][..], &[1], &[0, 1]].choose(rng).unwrap().iter() {
                at[*axis] = rng.random_range(0..=16);
            }
            [0, 1].map(|axis| origin[axis] + size * f64::from(at[axis]) / 16.0)
        };
        closed((0..12).map(vertex).collect())
    };
    let polygon = |rng: &mut StdRng| (0..rng.random_range(1..3)).map(|_| ring(rng)).collect();
    (0..4).map(|_| (0..rng.random_range(1..3)).map(|_| polygon(rng)).collect()).collect()
}

pub fn area_wkb(parts: &[Polygon], dimensions: Dimensions) -> Wkb {
    Wkb::build(dimensions, |writer| {
        if parts.len() > 1 {
            writer.header(Kind::MultiPolygon);
            writer.count(parts.len());
        }
        for rings in parts {
            writer.header(Kind::Polygon);
            writer.count(rings.len());
            for ring in rings {
                writer.count(ring.len());
                ring.iter().for_each(|[x, y]| writer.coord(Coord::xy(*x, *y)));
            }
        }
    })
}

fn point_wkb([x, y]: Xy) -> Wkb {
    Wkb::build(Dimensions::Xy, |writer| writer.point(Coord::xy(x, y)))
}

/// Points on vertices and edges, one ulp to each side of them, level with them, in crowds round
/// them at every scale so that cells are refined deeply, and anywhere.
pub fn awkward_points(rng: &mut StdRng, areas: &[Vec<Polygon>], origin: Xy, size: f64) -> Vec<Xy> {
    let edges: Vec<&[Xy]> =
        areas.iter().flatten().flatten().flat_map(|ring| ring.windows(2)).collect();
    let nudges = [f64::next_down, |same| same, f64::next_up];
    let mut points = Vec::new();
    for round in 0..60 {
        let edge = edges.choose(rng).unwrap();
        let along = *[0.0, 0.0, 0.5, 0.25, rng.random()].choose(rng).unwrap();
        let [x, y] = [0, 1].map(|axis| edge[0][axis] + along * (edge[1][axis] - edge[0][axis]));
        points.extend(nudges.iter().flat_map(|dx| nudges.iter().map(move |dy| [dx(x), dy(y)])));
        for step in 0..if round % 10 == 0 { 200 } else { 6 } {
            let reach = size * 0.5_f64.powi(step % 25);
            let [dx, dy] = [(); 2].map(|()| reach * rng.random_range(-1.0..1.0));
            points.push([x + dx, if step % 2 == 0 { y } else { y + dy }]);
        }
    }
    points.extend((0..400).map(|_| origin.map(|at| at + size * rng.random_range(-2.0..2.0))));
    points.shuffle(rng);
    points
}

pub fn column(rows: &[Option<Wkb>]) -> BinaryViewArray {
    rows.iter().map(|row| row.as_ref().map(|wkb| wkb.0.as_slice())).collect()
}

pub type AreaMaker = fn(&mut StdRng, Xy, f64) -> Vec<Vec<Polygon>>;

pub fn scene(seed: u64, make_areas: AreaMaker) -> (BinaryViewArray, Vec<Xy>) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let (origin, size) = PLACES[seed as usize % PLACES.len()];
    let areas = make_areas(rng, origin, size);
    let mut dimensions = || Dimensions::new(rng.random_bool(0.2), rng.random_bool(0.2));
    let rows: Vec<_> = areas.iter().map(|parts| Some(area_wkb(parts, dimensions()))).collect();
    (column(&rows), awkward_points(rng, &areas, origin, size))
}

pub fn point_column(points: &[Xy]) -> BinaryViewArray {
    column(&points.iter().map(|point| Some(point_wkb(*point))).collect::<Vec<_>>())
}

/// Overlapping rings with so many vertices that several threads draw them, a stretch at a time.
pub fn detailed_areas(rng: &mut StdRng, origin: Xy, size: f64) -> Vec<Vec<Polygon>> {
    let area = |_| {
        let centre = origin.map(|at| at + size * rng.random_range(-1.0..1.0));
        let vertices = rng.random_range(10_000..25_000);
        let mut reach = size;
        let vertex = |step: usize| {
            let angle = step as f64 * TAU / vertices as f64;
            reach *= rng.random_range(0.995..1.005);
            [centre[0] + reach * angle.cos(), centre[1] + reach * angle.sin()]
        };
        vec![vec![closed((0..vertices).map(vertex).collect())]]
    };
    (0..7).map(area).collect()
}
