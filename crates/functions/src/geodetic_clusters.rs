//! DBSCAN by distance on the ground, over the index of the distance join.
//!
//! It visits each pair of distinct neighbours, so its time grows with their number.

use std::collections::HashMap;
use std::sync::Arc;

use craton_analysis::DisjointSets;
use craton_geometry::{Geometry, Result};
use craton_index::{DistanceIndex, DistanceMatcher, GeometryIndex, Metric, Pairs, Probes};
use craton_types::geometry_error;
use datafusion::arrow::array::{Array, BinaryViewArray};

use crate::distance_model::distance_probes;
use crate::geodetic::GeodeticContext;

/// As [`craton_analysis::cluster::by_density`], for neighbours that are within `metres`.
pub(crate) fn by_density(
    geometries: &[Geometry<'_>],
    metres: f64,
    least_neighbours: usize,
    geodetic: &GeodeticContext<'_>,
) -> Result<Vec<Option<u32>>> {
    // Equal geometries are one site, whose weight is their number. Each empty one stands alone.
    let mut sites = Vec::new();
    let mut weights = Vec::new();
    let mut known = HashMap::new();
    let mut site_of = |geometry: &Geometry<'_>, row: usize| {
        let key = (geometries[row].bytes(), if geometry.is_empty() { row } else { 0 });
        let site = *known.entry(key).or_insert(sites.len());
        if site == sites.len() {
            sites.push(key.0);
            weights.push(0_usize);
        }
        weights[site] += 1;
        site
    };
    let rows: Vec<_> = geometries.iter().enumerate().map(|(row, it)| site_of(it, row)).collect();
    let sites = BinaryViewArray::from_iter_values(sites);
    let mut counts = weights.clone();
    if least_neighbours > 1 {
        for_each_pair(&sites, metres, geodetic, |site, other| counts[site] += weights[other])?;
    }
    let is_core = |site: usize| counts[site] >= least_neighbours;
    // A core stands for itself. Any other site is in the cluster of its first neighbour that is a core.
    let mut cores: Vec<_> = (0..sites.len()).map(|site| is_core(site).then_some(site)).collect();
    let mut clusters = DisjointSets::new(sites.len());
    for_each_pair(&sites, metres, geodetic, |site, other| {
        if is_core(site) && is_core(other) {
            clusters.join(site as u32, other as u32);
        } else if is_core(other) {
            cores[site] = Some(cores[site].map_or(other, |first| first.min(other)));
        }
    })?;
    let mut numbers = HashMap::new();
    let number = |site: usize| {
        let cluster = clusters.find(cores[site]? as u32);
        let next = numbers.len() as u32;
        Some(*numbers.entry(cluster).or_insert(next))
    };
    Ok(rows.into_iter().map(number).collect())
}

/// Visits each two different sites that are within `metres`, both ways round.
fn for_each_pair(
    sites: &BinaryViewArray,
    metres: f64,
    geodetic: &GeodeticContext<'_>,
    mut visit: impl FnMut(usize, usize),
) -> Result<()> {
    const MEMORY_LIMIT: usize = 64 << 20;
    let metric = Metric::Geodetic(geodetic.clone().surface());
    let probes = distance_probes(Probes::Wkb(sites.clone()), &metric).map_err(geometry_error)?;
    let rows = Arc::new(GeometryIndex::new(sites)?);
    let index = DistanceIndex::within(rows, probes.lon_lat.to_wkb(), metric, None)?;
    let mut matcher = DistanceMatcher::new(Arc::new(index), MEMORY_LIMIT);
    let radii = vec![metres; sites.len()];
    let mut start = 0;
    while start < sites.len() {
        let mut pairs = Pairs::default();
        start = matcher.find_within(&probes, &radii, start, &mut pairs)?;
        for (site, other) in pairs.probing.into_iter().zip(pairs.indexed).filter(|(a, b)| a != b) {
            visit(site as usize, other as usize);
        }
    }
    Ok(())
}
