//! DBSCAN of any geometries, by breadth-first search of an index.
//!
//! Counting a row's neighbours stops at the least number, and a core leaves the index once a cluster
//! has reached it.

use std::sync::Arc;

use arrow_array::Array;
use craton_geometry::{Bounded, Geometry, Predicate, Result};
use craton_index::{
    DistanceIndex, DistanceMatcher, DistanceProbes, EarlyExit, GeometryIndex, Matcher, Pairs,
};

use super::{Adjacency, NOISE};
use crate::resources::TUNING;

/// For each row, a row that names its cluster, or [`NOISE`].
pub(super) fn clusters(
    geometries: &DistanceProbes,
    adjacency: &Adjacency,
    least_neighbours: usize,
) -> Result<Vec<u32>> {
    let wkb = geometries.own.to_wkb();
    let rows = wkb.len();
    for bytes in wkb.iter().flatten() {
        Bounded::new(Geometry::reopen(bytes)?).check_finite()?;
    }
    let mut neighbours = Neighbours::new(geometries, adjacency)?;
    let present: Vec<usize> = (0..rows).filter(|row| wkb.is_valid(*row)).collect();

    let mut counts = vec![0; rows];
    let mut exit = EarlyExit::new(rows);
    if least_neighbours > 1 {
        exit.quota = least_neighbours;
        neighbours.for_each(&present, &mut exit, |row, _| counts[row] += 1)?;
        exit.quota = usize::MAX;
    }
    let is_core = |row: &usize| least_neighbours <= 1 || counts[*row] >= least_neighbours;
    let (cores, others): (Vec<usize>, Vec<usize>) = present.into_iter().partition(is_core);
    others.iter().for_each(|row| exit.close(*row as u32));

    let mut first_cores = vec![NOISE; rows];
    neighbours.for_each(&others, &mut exit, |row, core| {
        first_cores[row] = first_cores[row].min(core);
    })?;

    let mut clusters = vec![NOISE; rows];
    exit.closes_matches = true;
    for seed in cores {
        if exit.is_closed(seed as u32) {
            continue;
        }
        exit.close(seed as u32);
        let mut frontier = vec![seed];
        while !frontier.is_empty() {
            frontier.iter().for_each(|core| clusters[*core] = seed as u32);
            let reached = std::mem::take(&mut frontier);
            neighbours.for_each(&reached, &mut exit, |_, core| frontier.push(core as usize))?;
        }
    }
    for row in others.into_iter().filter(|row| first_cores[*row] != NOISE) {
        clusters[row] = clusters[first_cores[row] as usize];
    }
    Ok(clusters)
}

/// Finds the neighbours of some geometries among all of them.
struct Neighbours<'a> {
    geometries: &'a DistanceProbes,
    search: Search,
    pairs: Pairs,
}

enum Search {
    Intersecting(Box<Matcher>),
    /// With the distance, once for each row.
    Within(Box<DistanceMatcher>, Vec<f64>),
}

impl<'a> Neighbours<'a> {
    fn new(geometries: &'a DistanceProbes, adjacency: &Adjacency) -> Result<Self> {
        let index = Arc::new(GeometryIndex::new(&geometries.own.to_wkb())?);
        let search = match adjacency {
            Adjacency::Intersects => {
                Search::Intersecting(Box::new(Matcher::new(index, Predicate::Intersects, TUNING)))
            }
            Adjacency::Within(metric, distance) => {
                let radii = vec![*distance; index.len()];
                let lon_lat = geometries.lon_lat.to_wkb();
                let index = Arc::new(DistanceIndex::within(index, lon_lat, metric.clone(), None)?);
                Search::Within(Box::new(DistanceMatcher::new(index, TUNING.memory_limit)), radii)
            }
        };
        Ok(Self { geometries, search, pairs: Pairs::default() })
    }

    /// Calls `visit` with each of `rows` and each of its neighbours that `exit` does not leave out.
    fn for_each(
        &mut self,
        mut rows: &[usize],
        exit: &mut EarlyExit,
        mut visit: impl FnMut(usize, u32),
    ) -> Result<()> {
        let pairs = &mut self.pairs;
        while !rows.is_empty() {
            pairs.clear();
            let done = match &mut self.search {
                Search::Intersecting(matcher) => {
                    matcher.find_some(&self.geometries.own, rows, exit, pairs)?
                }
                Search::Within(matcher, radii) => {
                    matcher.find_some(self.geometries, radii, rows, exit, pairs)?
                }
            };
            rows = &rows[done..];
            for (row, neighbour) in pairs.probing.iter().zip(&pairs.indexed) {
                visit(*row as usize, *neighbour);
            }
        }
        Ok(())
    }
}
