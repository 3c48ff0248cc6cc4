//! Seeded property tests: a matcher finds exactly the pairs that brute force and GEOS find.

mod scenes;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{BinaryViewArray, Float64Array};
use craton_geometry::geodesy::{Ellipsoid, Surface};
use craton_geometry::topology::Prepared;
use craton_geometry::{Bounded, Dimensions, Geometry, Predicate, Wkb, text};
use craton_index::{
    DistanceIndex, DistanceMatcher, DistanceProbes, GeometryIndex, IndexBuilder, Matcher, Metric,
    Pairs, Probes, Strategy, ThreadPool, Tuning,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use scenes::*;

type PairSet = BTreeSet<(u32, u32)>;

/// No refinement, a little, and as much as the cost model will ever do.
const TUNINGS: [Tuning; 3] = [
    Tuning { expected_probes: 0, memory_limit: 0 },
    Tuning { expected_probes: 0, memory_limit: 1 << 26 },
    Tuning { expected_probes: 1 << 20, memory_limit: 1 << 26 },
];

fn views(column: &BinaryViewArray) -> Vec<(u32, Bounded<'_>)> {
    let view = |(row, bytes): (u32, Option<_>)| {
        Some((row, Bounded::new(Geometry::parse(bytes?).unwrap())))
    };
    (0..).zip(column).filter_map(view).collect()
}

fn brute_force(
    indexed: &BinaryViewArray,
    probes: &BinaryViewArray,
    predicate: Predicate,
) -> PairSet {
    let probes = views(probes);
    let mut pairs = PairSet::new();
    for (a_row, a) in views(indexed) {
        let matching = probes.iter().filter(|(_, b)| predicate.holds(&a, b).unwrap());
        pairs.extend(matching.map(|(b_row, _)| (a_row, *b_row)));
    }
    pairs
}

fn index_of(rows: &BinaryViewArray, strategy: Strategy) -> Arc<GeometryIndex> {
    let mut builder = IndexBuilder::default();
    builder.append(rows).unwrap();
    Arc::new(builder.finish(strategy, &ThreadPool::new(3)))
}

/// Probes twice, so that the second round meets the cells that the first refined.
fn assert_matches(
    indexed: &BinaryViewArray,
    probes: &Probes,
    predicate: Predicate,
    expected: &PairSet,
    seed: u64,
) {
    let index = index_of(indexed, Strategy::Auto);
    for tuning in TUNINGS {
        let mut matcher = Matcher::new(Arc::clone(&index), predicate, tuning);
        let mut pairs = Pairs::default();
        let mut next = 0;
        while next < probes.len() {
            next = matcher.find_pairs(probes, next, &mut pairs).unwrap();
        }
        assert_eq!(pairs.len(), expected.len(), "seed {seed}, {predicate:?}, {tuning:?}");
        let found: PairSet = pairs.indexed.into_iter().zip(pairs.probing).collect();
        assert!(found == *expected, "seed {seed}, {predicate:?}, {tuning:?}");

        let any: BTreeSet<u32> = matcher.find_any(probes).unwrap().set_indices_u32().collect();
        assert!(any == expected.iter().map(|pair| pair.1).collect(), "seed {seed}, {predicate:?}");
    }
}

fn check_points_in_areas(make_areas: AreaMaker) {
    let mut boundary_hits = 0;
    for seed in 0..40 {
        let (areas, points) = scene(seed, make_areas);
        let wkb = point_column(&points);
        let [x, y] =
            [0, 1].map(|axis| points.iter().map(|point| point[axis]).collect::<Float64Array>());
        for predicate in [Predicate::Contains, Predicate::Intersects, Predicate::Touches] {
            let expected = brute_force(&areas, &wkb, predicate);
            assert_matches(
                &areas,
                &Probes::Points(x.clone(), y.clone()),
                predicate,
                &expected,
                seed,
            );
            if seed % 5 == 0 {
                assert_matches(&areas, &Probes::Wkb(wkb.clone()), predicate, &expected, seed);
                let swapped = expected.iter().map(|(area, point)| (*point, *area)).collect();
                assert_matches(
                    &wkb,
                    &Probes::Wkb(areas.clone()),
                    predicate.converse(),
                    &swapped,
                    seed,
                );
            }
            boundary_hits += if predicate == Predicate::Touches { expected.len() } else { 0 };
        }
    }
    assert!(boundary_hits > 500, "the points must exercise the boundary");
}

#[test]
fn cells_agree_with_brute_force_on_valid_areas() {
    check_points_in_areas(valid_areas);
}

#[test]
fn cells_agree_with_brute_force_on_tangled_areas() {
    check_points_in_areas(tangled_areas);
}

#[test]
fn cells_agree_with_brute_force_on_detailed_areas() {
    for seed in 0..4 {
        let (areas, points) = scene(seed, detailed_areas);
        let points = point_column(&points);
        let predicate = Predicate::Intersects;
        let expected = brute_force(&areas, &points, predicate);
        assert_matches(&areas, &Probes::Wkb(points), predicate, &expected, seed);
    }
}

/// A far or vast area puts all the others in one leaf, which must be subdivided with or without
/// memory for refinement. At the greater distances they are too small for any cell.
#[test]
fn cells_agree_with_brute_force_beside_outliers() {
    let square = |[x, y]: [f64; 2], side: f64| {
        let ring = closed(vec![[x, y], [x + side, y], [x + side, y + side], [x, y + side]]);
        Some(area_wkb(&[vec![ring]], Dimensions::Xy))
    };
    let outliers = [([1e4, 1e4], 1.0), ([-1e6, -1e6], 2e6), ([1e8, 0.0], 1.0), ([1e13, 1e13], 1e9)];
    for (seed, (corner, side)) in (0..).zip(outliers) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut position = || [(); 2].map(|()| f64::from(rng.random_range(0..400)) / 4.0);
        let mut areas: Vec<_> = (0..600).map(|_| square(position(), 3.0)).collect();
        areas.extend(vec![square([50.0, 50.0], 2.0); 100]);
        areas.push(square(corner, side));
        let areas = column(&areas);
        let points = point_column(&(0..3000).map(|_| position()).collect::<Vec<_>>());
        for predicate in [Predicate::Contains, Predicate::Touches] {
            let expected = brute_force(&areas, &points, predicate);
            assert!(expected.len() > 100);
            assert_matches(&areas, &Probes::Wkb(points.clone()), predicate, &expected, seed);
        }
    }
}

#[test]
fn nearest_rows_agree_with_brute_force() {
    for seed in 0..12 {
        let rng = &mut StdRng::seed_from_u64(seed);
        // On a lattice, so that many distances are equal and some rows are at one place.
        let mut position =
            |spread: i32| [(); 2].map(|()| f64::from(rng.random_range(-spread..spread)) / 8.0);
        let mut row = |slot: usize| {
            let [x, y] = position([300, 20, 20, 2][slot % 4]);
            let text = match seed % 3 {
                0 => format!("POINT({x} {y})"),
                1 => format!("POLYGON(({x} {y}, {} {y}, {x} {}, {x} {y}))", x + 0.125, y + 0.25),
                _ => format!("LINESTRING({x} {y}, {} {})", -x, y + 1.0),
            };
            let mut wkb = Vec::new();
            text::read(&text, &mut wkb).unwrap();
            Some(Wkb(wkb))
        };
        let rows =
            column(&(0..[3, 70, 530, 1100][seed as usize / 3]).map(&mut row).collect::<Vec<_>>());
        let probes =
            DistanceProbes::from(Probes::Wkb(point_column(&[(); 30].map(|()| position(600)))));
        let nearest = |strategy, metric: &Metric, k, ranked| {
            let indexed = index_of(&rows, strategy);
            let metric = metric.clone();
            let index = DistanceIndex::nearest(indexed, rows.clone(), metric, Some(k), Vec::new());
            let mut matcher = DistanceMatcher::new(Arc::new(index.unwrap()), 1 << 20);
            let all: Vec<_> = (0..probes.own.len()).collect();
            let mut pairs = PairSet::new();
            let outcome = matcher.find_nearest(&probes, &all, k, ranked, |probe, found| {
                pairs.extend(found.iter().map(|neighbour| (neighbour.row, probe as u32)))
            });
            outcome.map(|()| pairs).unwrap()
        };
        let straight =
            Surface { has_straight_edges: true, ..Surface::of_geography(Ellipsoid::WGS84) };
        let on_ground = [Surface::of_geography(Ellipsoid::SPHERE), straight].map(Metric::Geodetic);
        for metric in [&Metric::Planar, &on_ground[seed as usize % 2]] {
            for k in [1, 5, 8, 9, 70] {
                let expected = nearest(Strategy::BruteForce, metric, k, true);
                assert_eq!(expected.len(), probes.own.len() * k.min(rows.iter().len()));
                for ranked in [false, true] {
                    let found = nearest(Strategy::Auto, metric, k, ranked);
                    assert!(found == expected, "seed {seed}, {metric:?}, {k}, {ranked}");
                }
            }
        }
    }
}

#[test]
fn brute_force_agrees_with_geos() {
    for seed in 0..16 {
        let (areas, points) = scene(seed, valid_areas);
        let points = point_column(&points);
        for (_, area) in views(&areas) {
            let mut geos = Prepared::new(area.geometry).unwrap();
            for (row, point) in views(&points) {
                for predicate in [Predicate::Contains, Predicate::Covers] {
                    let expected = geos.holds(predicate, point.geometry).unwrap();
                    assert_eq!(
                        predicate.holds(&area, &point).unwrap(),
                        expected,
                        "seed {seed}, point {row}"
                    );
                }
            }
        }
    }
}

/// Any kind of geometry on a small lattice, where touching and equality are common.
fn any_geometry(rng: &mut StdRng) -> Option<Wkb> {
    let [x, y] = [(); 2].map(|()| rng.random_range(0..8));
    let [u, v] = [x, y].map(|from| from + rng.random_range(1..4));
    let square = format!("(({x} {y},{u} {y},{u} {v},{x} {v},{x} {y}))");
    let wkt = match rng.random_range(0..11) {
        0 => return None,
        1 => ["POINT EMPTY", "POLYGON EMPTY", "GEOMETRYCOLLECTION(POINT EMPTY)"]
            .choose(rng)?
            .to_string(),
        2 | 3 => format!("POINT({x} {y})"),
        4 => format!("POINT Z({x} {y} 5)"),
        5 => format!("LINESTRING({x} {y},{u} {v},{x} {v})"),
        6 => format!("MULTIPOINT({x} {y},EMPTY,{u} {v})"),
        7 => format!("GEOMETRYCOLLECTION(POINT({v} {u}),POLYGON{square})"),
        8 => format!("MULTIPOLYGON(EMPTY,(({x} {y},{u} {y},{x} {v},{x} {y})))"),
        _ => format!("POLYGON{square}"),
    };
    let mut wkb = Vec::new();
    text::read(&wkt, &mut wkb).unwrap();
    Some(Wkb(wkb))
}

#[test]
fn every_predicate_agrees_with_brute_force_on_mixed_geometries() {
    for seed in 0..4 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let [indexed, probes] =
            [(); 2].map(|()| column(&(0..90).map(|_| any_geometry(rng)).collect::<Vec<_>>()));
        for predicate in
            Predicate::ALL.into_iter().filter(|predicate| *predicate != Predicate::Disjoint)
        {
            let expected = brute_force(&indexed, &probes, predicate);
            assert!(!expected.is_empty(), "seed {seed}: {predicate:?} is never exercised");
            assert_matches(&indexed, &Probes::Wkb(probes.clone()), predicate, &expected, seed);
        }
    }
}

#[test]
fn null_and_nan_points_match_nothing() {
    let square = closed(vec![[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]]);
    let areas = column(&[Some(area_wkb(&[vec![square]], Dimensions::Xy))]);
    let x =
        Float64Array::from(vec![None, Some(0.0), Some(f64::NAN), Some(f64::INFINITY), Some(0.0)]);
    let y = Float64Array::from(vec![Some(0.0), None, Some(0.0), Some(0.0), Some(0.0)]);
    assert_matches(
        &areas,
        &Probes::Points(x, y),
        Predicate::Intersects,
        &PairSet::from([(0, 4)]),
        0,
    );
}

#[test]
fn a_far_outlier_changes_no_answer() {
    let rng = &mut StdRng::seed_from_u64(7);
    let mut areas: Vec<_> = (0..3).flat_map(|_| valid_areas(rng, [0.0, 0.0], 1.0)).collect();
    let points = point_column(&awkward_points(rng, &areas, [0.0, 0.0], 1.0));
    for reach in [1e6, 1e38, 1e308] {
        areas.push(vec![vec![closed(vec![[-reach, -reach], [reach, reach], [-reach, reach]])]]);
        let rows: Vec<_> =
            areas.iter().map(|parts| Some(area_wkb(parts, Dimensions::Xy))).collect();
        let expected = brute_force(&column(&rows), &points, Predicate::Covers);
        assert_matches(
            &column(&rows),
            &Probes::Wkb(points.clone()),
            Predicate::Covers,
            &expected,
            7,
        );
    }
}
