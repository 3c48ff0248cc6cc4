//! Seeded property tests of the searches that stop early or go through capsules, against brute force.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::BinaryViewArray;
use craton_geometry::geodesy::{Ellipsoid, Surface};
use craton_geometry::{Predicate, text};
use craton_index::{
    DistanceIndex, DistanceMatcher, DistanceProbes, EarlyExit, IndexBuilder, Matcher, Metric,
    Pairs, Probes, Strategy, ThreadPool, Tuning,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const ROWS: usize = 300;

/// Mostly long and slender shapes that run nearly side by side. They lie on a lattice of eighths, so
/// that many touch exactly.
fn diagonal(rng: &mut StdRng) -> String {
    let x = f64::from(rng.random_range(0..200)) / 8.0;
    let [u, v] = [x + 20.0, x + 40.0];
    match rng.random_range(0..12) {
        0 => "LINESTRING EMPTY".to_owned(),
        1 => format!("POLYGON(({x} 0, {v} 40, {} 40, {x} 0))", v + 0.125),
        2 => format!("MULTILINESTRING(({x} 0, {u} 20), ({v} 40, {u} 20))"),
        3 => format!("MULTIPOINT({x} 0, {v} 40)"),
        4 => format!("LINESTRING({x} 0, {u} 20, {} 20, {v} 40)", u + 0.25),
        _ => format!("LINESTRING({x} 0, {v} 40)"),
    }
}

fn point(rng: &mut StdRng) -> String {
    let [x, y] = [200, 320].map(|most| f64::from(rng.random_range(0..most)) / 8.0);
    format!("POINT({} {y})", x + y)
}

fn column(rng: &mut StdRng, shape: fn(&mut StdRng) -> String) -> BinaryViewArray {
    let row = |number: usize| {
        let mut wkb = Vec::new();
        text::read(&shape(rng), &mut wkb).unwrap();
        (number % 50 != 7).then_some(wkb)
    };
    (0..ROWS).map(row).collect()
}

#[derive(Debug, Clone)]
enum Condition {
    Holds(Predicate),
    /// With whether the radius is on the indexed side.
    Within(Metric, f64, bool),
}

enum Search {
    Holds(Box<Matcher>),
    Within(Box<DistanceMatcher>, Vec<f64>),
}

impl Search {
    fn new(rows: &BinaryViewArray, condition: &Condition, strategy: Strategy) -> Self {
        let mut builder = IndexBuilder::default();
        builder.append(rows).unwrap();
        let index = Arc::new(builder.finish(strategy, ThreadPool::SERIAL));
        match condition.clone() {
            Condition::Holds(predicate) => {
                let tuning = Tuning { expected_probes: 0, memory_limit: 1 << 24 };
                Self::Holds(Box::new(Matcher::new(index, predicate, tuning)))
            }
            Condition::Within(metric, radius, is_indexed) => {
                let radii = (0..ROWS).map(|row| radius * ((row % 4) as f64 - 1.0)).collect();
                let (own, others) =
                    if is_indexed { (Some(radii), Vec::new()) } else { (None, radii) };
                let index = DistanceIndex::within(index, rows.clone(), metric, own).unwrap();
                Self::Within(Box::new(DistanceMatcher::new(Arc::new(index), 1 << 24)), others)
            }
        }
    }

    /// The pairs in order, and the number of candidates that it took to find them.
    fn run(
        &mut self,
        probes: &DistanceProbes,
        mut exit: Option<EarlyExit>,
    ) -> (Vec<(u32, u32)>, usize) {
        let rows: Vec<usize> = (0..ROWS).collect();
        let mut pairs = Pairs::default();
        let mut next = 0;
        while next < ROWS {
            next = match (&mut *self, &mut exit) {
                (Self::Holds(matcher), None) => matcher.find_pairs(&probes.own, next, &mut pairs),
                (Self::Within(matcher, radii), None) => {
                    matcher.find_within(probes, radii, next, &mut pairs)
                }
                (Self::Holds(matcher), Some(exit)) => matcher
                    .find_some(&probes.own, &rows[next..], exit, &mut pairs)
                    .map(|it| next + it),
                (Self::Within(matcher, radii), Some(exit)) => matcher
                    .find_some(probes, radii, &rows[next..], exit, &mut pairs)
                    .map(|it| next + it),
            }
            .unwrap();
        }
        let mut pairs: Vec<_> = pairs.indexed.into_iter().zip(pairs.probing).collect();
        pairs.sort_unstable();
        let counts = match self {
            Self::Holds(matcher) => matcher.take_counts(),
            Self::Within(matcher, _) => matcher.take_counts(),
        };
        (pairs, counts.candidates)
    }
}

/// Returns the candidates of a search that has had its chance to change to capsules.
fn check(indexed: &BinaryViewArray, probes: &BinaryViewArray, condition: &Condition) -> usize {
    let probes = DistanceProbes::from(Probes::Wkb(probes.clone()));
    let (expected, _) = Search::new(indexed, condition, Strategy::BruteForce).run(&probes, None);
    assert!(!expected.is_empty(), "{condition:?} is never exercised");
    let sides =
        |pairs: &[(u32, u32)]| pairs.iter().copied().unzip::<_, _, BTreeSet<_>, BTreeSet<_>>();
    let (matched_rows, matched_probes) = sides(&expected);
    let are_matches = |pairs: &[_]| pairs.iter().all(|pair| expected.binary_search(pair).is_ok());

    let mut search = Search::new(indexed, condition, Strategy::Auto);
    let mut exit = EarlyExit::new(ROWS);
    exit.quota = 1;
    let (firsts, _) = search.run(&probes, Some(exit));
    assert!(are_matches(&firsts) && firsts.len() == matched_probes.len(), "{condition:?}");
    assert_eq!(sides(&firsts).1, matched_probes, "{condition:?}");

    let mut exit = EarlyExit::new(ROWS);
    exit.closes_matches = true;
    let (firsts, _) = search.run(&probes, Some(exit));
    assert!(are_matches(&firsts) && firsts.len() == matched_rows.len(), "{condition:?}");
    assert_eq!(sides(&firsts).0, matched_rows, "{condition:?}");

    let mut search = Search::new(indexed, condition, Strategy::Auto);
    assert!(search.run(&probes, None).0 == expected, "{condition:?}");
    let (pairs, candidates) = search.run(&probes, None);
    assert!(pairs == expected, "{condition:?}");
    candidates
}

#[test]
fn diagonal_shapes_match_as_by_brute_force_from_few_candidates() {
    let rng = &mut StdRng::seed_from_u64(1);
    let [lines, other_lines] = [(); 2].map(|()| column(rng, diagonal));
    let points = column(rng, point);
    let conditions = [
        Condition::Holds(Predicate::Intersects),
        Condition::Within(Metric::Planar, 0.0625, false),
        Condition::Within(Metric::Planar, 0.0625, true),
    ];
    for condition in &conditions {
        for (indexed, probes) in [(&lines, &points), (&points, &lines), (&lines, &other_lines)] {
            let candidates = check(indexed, probes, condition);
            // Most pairs of their boxes meet.
            assert!(candidates < ROWS * ROWS / 8, "{condition:?} took {candidates} candidates");
        }
    }
    check(&lines, &other_lines, &Condition::Holds(Predicate::Equals));
}

#[test]
fn diagonal_lines_on_the_ground_match_as_by_brute_force() {
    let rng = &mut StdRng::seed_from_u64(2);
    let lines = column(rng, diagonal);
    let points = column(rng, point);
    let surface = Surface { has_straight_edges: true, ..Surface::of_geography(Ellipsoid::WGS84) };
    let condition = Condition::Within(Metric::Geodetic(surface), 5000.0, false);
    assert!(check(&lines, &points, &condition) < 10 * ROWS);
}
