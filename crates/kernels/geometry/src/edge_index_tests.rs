//! Seeded property tests: predicates and distances through edge indexes agree with GEOS.

use std::f64::consts::TAU;

use geos::Geom;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::edge_index::EdgeIndex;
use crate::topology::{matrix_matches, relate, to_geos};
use crate::{Bounded, Geometry, Indexes, Kind, Operand, Predicate, distance, text};

#[test]
fn the_matrix_of_the_arrangement_agrees_with_geos_where_parts_do_not_overlap() {
    let rng = &mut StdRng::seed_from_u64(9);
    for _ in 0..1500 {
        let wkb = [(); 2].map(|()| any_geometry(rng));
        let [a, b] = wkb.each_ref().map(|wkb| Geometry::parse(wkb).unwrap());
        if a.kind() != Kind::GeometryCollection && b.kind() != Kind::GeometryCollection {
            let found = EdgeIndex::new(a).with(a).relate(EdgeIndex::new(b).with(b));
            let expected = to_geos(a).unwrap().relate(&to_geos(b).unwrap()).unwrap();
            assert_eq!(found, expected, "{a:?} {b:?}");
        }
    }
}

/// A valid geometry of any kind. Small ones lie on a lattice, where they often touch; large ones
/// have enough vertices for several levels of boxes.
fn any_geometry(rng: &mut StdRng) -> Vec<u8> {
    let [x, y, size] =
        [0..12, 0..12, 1..7].map(|range| f64::from(rng.random_range::<i32, _>(range)));
    let vertices = if rng.random() { 4 } else { 200 };
    let path = |radius: f64, steps: u32| {
        let vertex = |step: u32| {
            let (sin, cos) = (f64::from(step % vertices) * TAU / f64::from(vertices)).sin_cos();
            let [dx, dy] = [cos, sin].map(|along| (along * radius * 1024.0).round() / 1024.0);
            format!("{} {}", x + dx, y + dy)
        };
        (0..=steps).map(vertex).collect::<Vec<_>>().join(",")
    };
    let shell = path(size, vertices);
    let hole = path(size / 2.0, vertices);
    let island = path(size / 4.0, vertices);
    let wkt = match rng.random_range(0..8) {
        0 => format!("POINT({x} {y})"),
        1 => format!("MULTIPOINT({x} {y},{y} {size})"),
        2 => format!("LINESTRING({})", path(size, vertices / 2)),
        3 => format!("POLYGON(({shell}),({hole}))"),
        4 => format!("MULTIPOLYGON((({shell}),({hole})),(({island})))"),
        5 => format!("GEOMETRYCOLLECTION(POINT({y} -9),POLYGON(({island})))"),
        _ => format!("POLYGON(({shell}))"),
    };
    let mut wkb = Vec::new();
    text::read(&wkt, &mut wkb).unwrap();
    wkb
}

#[test]
fn predicates_and_distances_agree_with_geos() {
    let rng = &mut StdRng::seed_from_u64(5);
    let all: Vec<Vec<u8>> = (0..70).map(|_| any_geometry(rng)).collect();
    let patterns = [
        (Predicate::Disjoint, &["FF*FF****"][..]),
        (Predicate::Contains, &["T*****FF*"]),
        (Predicate::ContainsProperly, &["T**FF*FF*"]),
        (Predicate::CoveredBy, &["T*F**F***", "*TF**F***", "**FT*F***", "**F*TF***"]),
        (Predicate::Touches, &["FT*******", "F**T*****", "F***T****"]),
        (Predicate::Equals, &["T*F**FFF*"]),
    ];
    let mut held = [0; 6];
    for first in all.iter().map(|wkb| Geometry::parse(wkb).unwrap()) {
        let mut reused = Indexes::default();
        for second in all.iter().map(|wkb| Geometry::parse(wkb).unwrap()) {
            let mut a = Operand { bounded: Bounded::new(first), indexes: &mut reused };
            let mut b = Operand { bounded: Bounded::new(second), indexes: &mut Indexes::default() };
            let matrix = relate(first, second).unwrap();
            for ((predicate, patterns), held) in patterns.iter().zip(&mut held) {
                let expected =
                    patterns.iter().any(|pattern| matrix_matches(&matrix, pattern).unwrap());
                assert_eq!(
                    predicate.holds_between(&mut a, &mut b).unwrap(),
                    expected,
                    "{predicate:?} {matrix}"
                );
                *held += usize::from(expected);
            }
            let found = distance::between_operands(&mut a, &mut b).unwrap().unwrap();
            let expected = to_geos(first).unwrap().distance(&to_geos(second).unwrap()).unwrap();
            assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
            // Indexes change no digit.
            assert_eq!(distance::between(first, second), Some(found));
        }
    }
    assert!(held.iter().all(|count| *count > 20), "each predicate must be exercised: {held:?}");
}
