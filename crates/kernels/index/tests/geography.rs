//! Seeded property tests: on the sphere, a matcher finds exactly the pairs that testing every pair finds.

mod globe;

use std::sync::Arc;

use arrow_array::BinaryViewArray;
use craton_geometry::{Geometry, Predicate};
use craton_index::{GeometryIndex, Matcher, Pairs, Probes, Tuning};
use craton_sphere::Geography;
use globe::{column, points_in_areas, scenes};
use rand::SeedableRng;
use rand::rngs::StdRng;

fn prepared(column: &BinaryViewArray) -> Vec<(u32, Geography)> {
    let prepare = |bytes| Geography::new(Geometry::parse(bytes).unwrap()).unwrap();
    (0..).zip(column).filter_map(|(row, bytes)| Some((row, prepare(bytes?)))).collect()
}

/// Returns the number of pairs, and of the exact tests that it took to find them.
fn assert_matches(
    indexed: &BinaryViewArray,
    probes: &BinaryViewArray,
    predicate: Predicate,
) -> [usize; 2] {
    let mut expected = Vec::new();
    let prepared_probes = prepared(probes);
    for (row, a) in prepared(indexed) {
        let matching = prepared_probes.iter().filter(|(_, b)| a.holds(predicate, b));
        expected.extend(matching.map(|(probe, _)| (row, *probe)));
    }
    let index = Arc::new(GeometryIndex::on_sphere(indexed).unwrap());
    let probes = Probes::Wkb(probes.clone());
    let mut exact_tests = 0;
    for (expected_probes, memory_limit) in [(0, 0), (1 << 22, 1 << 26)] {
        let mut matcher =
            Matcher::new(Arc::clone(&index), predicate, Tuning { expected_probes, memory_limit });
        // The second round meets the cells that the first refined.
        for _ in 0..2 {
            let mut pairs = Pairs::default();
            let mut next = 0;
            while next < probes.len() {
                next = matcher.find_pairs(&probes, next, &mut pairs).unwrap();
            }
            let mut found: Vec<_> = pairs.indexed.into_iter().zip(pairs.probing).collect();
            found.sort_unstable();
            assert!(
                found == expected,
                "{predicate:?}: {} pairs for {}",
                found.len(),
                expected.len()
            );
            exact_tests = matcher.take_counts().exact_tests;
        }
    }
    [expected.len(), exact_tests]
}

#[test]
fn points_in_areas_agree_with_brute_force() {
    let mut on_boundaries = 0;
    let mut inside = 0;

    for seed in 0..36 {
        let (areas, points) = points_in_areas(seed);
        inside += assert_matches(&areas, &points, Predicate::Contains)[0];
        on_boundaries += assert_matches(&areas, &points, Predicate::Touches)[0];
        if seed % 4 == 0 {
            assert_matches(&points, &areas, Predicate::CoveredBy);
        }
    }
    assert!(on_boundaries > 1000 && inside > 10_000, "{on_boundaries} {inside}");
}

#[test]
fn cells_settle_most_points_that_are_not_beside_an_arc() {
    let random = &mut StdRng::seed_from_u64(2);
    let area = scenes::read("POLYGON((-100 -40,-20 -60,60 -50,70 60,-10 60,-90 50,-100 -40))");
    let points = (0..2000).map(|_| scenes::anywhere(random));
    let points = column(points.map(|[x, y]| scenes::read(&format!("POINT({x} {y})"))));
    let [pairs, exact_tests] = assert_matches(&column([area]), &points, Predicate::Intersects);
    assert!(pairs > 500 && exact_tests < pairs / 4, "{exact_tests} tests for {pairs} pairs");
}

#[test]
fn areas_across_the_antimeridian_cost_distant_points_nothing() {
    let random = &mut StdRng::seed_from_u64(3);
    let areas = [
        "POLYGON((0 0,1 0,0 1,0 0))",
        "POLYGON((160 -60,-160 -60,-160 60,160 60,160 -60))",
        "POLYGON((175 -50,200 -50,200 50,175 -50))",
    ];
    let points = (0..2000).map(|_| scenes::anywhere(random));
    let points = column(points.map(|[x, y]| scenes::read(&format!("POINT({x} {y})"))));
    let areas = column(areas.map(scenes::read));
    let [pairs, exact_tests] = assert_matches(&areas, &points, Predicate::Intersects);
    assert!(pairs > 100 && exact_tests < 3 * pairs, "{exact_tests} tests for {pairs} pairs");
}

#[test]
fn shapes_of_all_kinds_agree_with_brute_force() {
    let random = &mut StdRng::seed_from_u64(1);
    let mut side = || {
        let drawn = std::iter::repeat_with(|| scenes::shape_from(random, &scenes::lattice()));
        let shapes = drawn.filter(|shape| Geography::new(shape.view().unwrap()).is_ok()).take(60);
        column(shapes.chain(["POINT EMPTY", "POINT(180 0)", "POINT(-180 0)"].map(scenes::read)))
    };
    let indexed = side();
    let probes = side();
    for predicate in Predicate::ALL.into_iter().filter(|it| *it != Predicate::Disjoint) {
        assert!(assert_matches(&indexed, &probes, predicate)[0] > 0, "{predicate:?}");
    }
}
