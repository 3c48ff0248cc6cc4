//! The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000).

use craton_geometry::Result;

use super::Sites;
use super::graph::Graph;
use crate::Resources;

/// As in scikit-learn, this is added to a mean distance so that sites in one place have a finite density.
const LEAST_DISTANCE: f64 = 1e-10;

/// For each row, how many times sparser the sites lie round it than round its `k` nearest. It is `None`
/// for a site that is the only one.
pub fn local_outlier_factors(
    sites: &Sites,
    k: usize,
    resources: Resources<'_>,
) -> Result<Vec<Option<f64>>> {
    if sites.count() < 2 {
        return Ok(sites.by_row(|_| None));
    }
    let graph = Graph::nearest(sites, k, true, resources)?;
    let k_distance = |site| graph.distances(site).last().copied().unwrap_or_default();
    let k_distances: Vec<f64> = (0..sites.count()).map(k_distance).collect();
    let density = |site| {
        let links = graph.neighbours(site).iter().zip(graph.distances(site));
        let reachability_distances =
            links.map(|(other, distance)| distance.max(k_distances[*other as usize]));
        1.0 / (mean(reachability_distances) + LEAST_DISTANCE)
    };
    let densities: Vec<f64> = (0..sites.count()).map(density).collect();
    Ok(sites.by_row(|site| {
        let around = graph.neighbours(site).iter().map(|other| densities[*other as usize]);
        Some(mean(around) / densities[site])
    }))
}

fn mean(numbers: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = numbers.len() as f64;
    numbers.sum::<f64>() / count
}
