//! Seeded areas on the sphere, with points on their arcs and at every distance from them.

#[allow(dead_code)]
#[path = "../../../sphere/tests/scenes/mod.rs"]
pub mod scenes;

use arrow_array::BinaryViewArray;
use craton_geometry::geodesy::arc::{Arc, position};
use craton_geometry::geodesy::ring::edges;
use craton_geometry::geodesy::unit_vector;
use craton_geometry::{Coord, Dimensions, Wkb};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// The shapes, and then a NULL.
pub fn column(shapes: impl IntoIterator<Item = Wkb>) -> BinaryViewArray {
    shapes.into_iter().map(|shape| Some(shape.0)).chain([None]).collect()
}

/// Overlapping areas of one size about one of the awkward places, and points among them.
pub fn points_in_areas(seed: u64) -> (BinaryViewArray, BinaryViewArray) {
    let random = &mut StdRng::seed_from_u64(seed);
    let centre = scenes::CENTRES[seed as usize % scenes::CENTRES.len()];
    let scale = [1e-5, 1e-2, 0.1, 0.4][seed as usize % 4];
    let mut areas: Vec<_> =
        (0..4).map(|_| scenes::on_globe(&scenes::ragged_polygon(random), centre, scale)).collect();
    if seed.is_multiple_of(2) {
        areas.push(scenes::read("POLYGON((170 10,180 10,180 60,170 60,170 10))"));
    }
    let mut points = vec![[180.0, 33.0], [-180.0, 33.0], [535.0, 33.0], [170.0, 33.0], [9.0, 90.0]];
    for area in &areas {
        area.view().unwrap().for_each_sequence(|ring| {
            for (from, to) in edges(ring) {
                points.push(from);
                for _ in 0..8 {
                    let on_arc =
                        position(Arc(unit_vector(from), unit_vector(to)).at(random.random()));
                    let distance = scale * 10_f64.powf(random.random_range(-12.0..2.0));
                    let [x, y] = on_arc.map(|at| at + distance * random.random_range(-1.0..1.0));
                    points.push([x, y.clamp(-90.0, 90.0)]);
                }
            }
        });
    }
    let points = points.into_iter().map(|[x, y]| Wkb::point(Dimensions::Xy, Coord::xy(x, y)));
    (column(areas), column(points))
}
