//! Expected values are from GeographicLib, or follow from symmetry.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::buffer::Style;
use crate::{Coord, Dimensions, Location, Wkb, locate, validity};

const DEGREE: f64 = 111_195.079_734_631;

fn shape(wkt: &str) -> Wkb {
    let mut wkb = Vec::new();
    crate::text::read(wkt, &mut wkb).unwrap();
    Wkb(wkb)
}

fn distance(a: &str, b: &str) -> Result<Option<f64>> {
    Ellipsoid::SPHERE.distance_between(shape(a).view()?, shape(b).view()?)
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected}");
}

#[test]
fn measures_between_positions() {
    assert_near(Ellipsoid::WGS84.distance([0.0, 0.0], [0.0, 90.0]), 10_001_965.729_313, 1e-5);
    assert_near(Ellipsoid::SPHERE.distance([179.5, 0.0], [-179.5, 0.0]), DEGREE, 1e-6);
    assert_near(Ellipsoid::SPHERE.distance([10.0, 20.0], [-170.0, -20.0]), 180.0 * DEGREE, 1e-6);
}

#[test]
fn measures_between_geometries() {
    let over_antimeridian = "POLYGON((170 -10, -170 -10, -170 10, 170 10, 170 -10))";
    let round_pole = "POLYGON((0 80, 120 80, -120 80, 0 80))";
    let holed = "POLYGON((-9 -9, 9 -9, 9 9, -9 9, -9 -9), (-1 -5, 1 -5, 1 5, -1 5, -1 -5))";
    let most_of_globe =
        "POLYGON((-170 -60, -60 -60, 60 -60, 170 -60, 170 60, 60 60, -60 60, -170 60, -170 -60))";
    for (a, b, degrees) in [
        (over_antimeridian, "POINT(180 0)", 0.0),
        (over_antimeridian, "POINT(0 0)", 165.893_956),
        (over_antimeridian, "POINT(-168 0)", 2.0),
        (round_pole, "POINT(33 90)", 0.0),
        (round_pole, "POINT(0 77)", 3.0),
        (holed, "POINT(0 0)", 1.0),
        (holed, "LINESTRING(3 3, 4 4)", 0.0),
        (most_of_globe, "POINT(0 0)", 0.0),
        (most_of_globe, "POINT(180 0)", 10.0),
        ("POLYGON((-180 -90, 180 -90, 180 90, -180 90, -180 -90))", "POINT(12 34)", 0.0),
        ("LINESTRING(-1 0, 1 0)", "LINESTRING(0 -1, 0 1)", 0.0),
        ("LINESTRING(0 0, 1 0)", "LINESTRING(3 0, 4 0)", 2.0),
        ("LINESTRING(0 80, 180 80)", "MULTIPOINT(90 70, 90 85, EMPTY)", 5.0),
    ] {
        assert_near(distance(a, b).unwrap().unwrap() / DEGREE, degrees, 1e-6);
        assert_near(distance(b, a).unwrap().unwrap() / DEGREE, degrees, 1e-6);
    }
    assert_eq!(distance("POINT EMPTY", holed).unwrap(), None);
    assert!(distance("POINT(40 -100)", holed).unwrap_err().to_string().contains("swapped"));
    assert!(distance("LINESTRING(0 0, 180 0)", holed).is_err());
}

#[test]
fn bounds_cover_whatever_a_triangle_holds() {
    let mut random = StdRng::seed_from_u64(3);
    let mut position = || [random.random_range(-180.0..180.0), random.random_range(-90.0..90.0)];
    for _ in 0..300 {
        let corners: [Xy; 3] = [position(), position(), position()];
        let [a, b, c] = corners.map(|[x, y]| format!("{x} {y}"));
        let triangle = shape(&format!("POLYGON(({a}, {b}, {c}, {a}))"));
        let triangle = triangle.view().unwrap();
        let [a, b, c] = corners.map(unit_vector);
        for point in std::iter::repeat_with(&mut position).take(30) {
            let vector = unit_vector(point);
            let is_inside = [(a, b), (b, c), (c, a)].iter().all(|(from, to)| {
                arc::dot(arc::cross(*from, *to), vector) * arc::dot(arc::cross(a, b), c) > 0.0
            });
            assert_eq!(ring::polygon_holds(triangle, point), is_inside, "{corners:?} {point:?}");
            assert!(!is_inside || arc::gap(&arc_index::bounds(triangle), &[vector; 2]) == 0.0);
        }
    }
}

#[test]
fn areas_add_up_to_the_globe() {
    const GLOBE: f64 = 510_065_621_724_088.4;
    let area = |wkt| Ellipsoid::WGS84.area(shape(wkt).view().unwrap()).unwrap() / GLOBE;
    assert_near(area("POLYGON((0 0, 90 0, 0 90, 0 0))"), 0.125, 1e-14);
    assert_near(area("POLYGON((0 0, -120 0, 120 0, 0 0))"), 0.5, 1e-14);
    assert_near(area("POLYGON((-180 -90, 180 -90, 180 90, -180 90, -180 -90))"), 1.0, 1e-14);
    assert_near(
        area("POLYGON((-135 0, -135 90, 135 90, 135 0, 135 -90, -135 -90, -135 0))"),
        0.75,
        1e-14,
    );
}

/// Whatever is clearly nearer than the distance is in the buffer and on its map, and the rest is not.
#[test]
fn buffers_hold_what_is_within_their_distance() {
    let mut random = StdRng::seed_from_u64(5);
    for case in 0..60 {
        let center = [[179.9, 10.0], [40.0, 89.5], [-70.0, -88.0], [10.0, 45.0]][case % 4];
        let size = 10_f64.powf(random.random_range(3.0..6.4));
        let corners = [0.0, 2.0, 4.0, 0.0].map(|azimuth| {
            let [x, y] = Ellipsoid::SPHERE.project(center, size, azimuth);
            Coord::xy(x, y)
        });
        let input = match case % 3 {
            0 => Wkb::point(Dimensions::Xy, corners[0]),
            1 => Wkb::line(Dimensions::Xy, corners.into_iter().take(3)),
            _ => Wkb::polygon(Dimensions::Xy, corners),
        };
        let input = input.view().unwrap();
        let radius = if case % 5 == 0 { random.random_range(8e6..18e6) } else { size / 3.0 };
        let buffer =
            Ellipsoid::SPHERE.buffer(input, EdgeModel::Arc, radius, Style::default()).unwrap();
        let (buffer, map) = (buffer.view().unwrap(), on_map(buffer.view().unwrap()).unwrap());
        assert_eq!(validity::invalid_reason(map.view().unwrap()).unwrap(), None, "case {case}");
        for _ in 0..40 {
            let away = random.random_range(0.0..2.0 * (size + radius));
            let position = Ellipsoid::SPHERE.project(center, away, random.random_range(0.0..6.3));
            let point = Wkb::point(Dimensions::Xy, Coord::xy(position[0], position[1]));
            let from = |to| {
                Ellipsoid::SPHERE.distance_between(point.view().unwrap(), to).unwrap().unwrap()
            };
            let share = from(input) / radius;
            if (share - 1.0).abs() > 0.015 {
                let is_on_map =
                    locate::in_area(map.view().unwrap(), position) != Location::Exterior;
                assert_eq!([from(buffer) == 0.0, is_on_map], [share < 1.0; 2], "case {case}");
            }
        }
    }
}
