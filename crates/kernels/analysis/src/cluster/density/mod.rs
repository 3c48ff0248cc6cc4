//! DBSCAN. Clustering by distance or by intersection is the case in which every geometry is a core.
//!
//! Neither method lists all the pairs of neighbours, so dense data takes no quadratic time. Points
//! go on a grid, which needs little memory. Other geometries are searched for in the join's indexes.

mod points;
mod shapes;

use arrow_array::Int32Array;
use craton_geometry::Result;
use craton_index::{DistanceProbes, Metric};

/// When two geometries are neighbours.
#[derive(Debug, Clone)]
pub enum Adjacency {
    /// They share a point.
    Intersects,
    /// They are at most this far apart. The distance must be finite and not negative.
    Within(Metric, f64),
}

/// Stands for the cluster of a row that is in none.
const NOISE: u32 = u32::MAX;

/// The cluster of each geometry, numbered from 0 in order of appearance. It is NULL for noise and
/// for NULL.
///
/// A geometry with `least_neighbours` neighbours, itself included, is a *core*. Cores that are
/// neighbours share a cluster, and any other geometry joins the first core that it is near. An empty
/// geometry is its own only neighbour.
pub fn by_density(
    geometries: &DistanceProbes,
    adjacency: &Adjacency,
    least_neighbours: usize,
) -> Result<Int32Array> {
    let on_grid = match adjacency {
        Adjacency::Within(metric, distance) => {
            points::clusters(&geometries.lon_lat, metric, *distance, least_neighbours)
        }
        Adjacency::Intersects => None,
    };
    // Each row's cluster is named by one of its rows.
    let clusters = match on_grid {
        Some(clusters) => clusters,
        None => shapes::clusters(geometries, adjacency, least_neighbours)?,
    };
    let mut numbers = vec![None; clusters.len()];
    let mut count = 0;
    let number = |cluster: u32| {
        let number = numbers.get_mut(cluster as usize)?.get_or_insert_with(|| {
            count += 1;
            count - 1
        });
        Some(*number)
    };
    Ok(clusters.into_iter().map(number).collect())
}
