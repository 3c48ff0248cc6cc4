//! The rows that take part in a statistic, in a canonical order.

use arrow_array::{Array, BinaryViewArray};
use craton_geometry::{Bounded, Bounds, Geometry, GeometryError, Result, Xy, geodesy, measure};
use craton_index::{Metric, hilbert_index};

use crate::{Resources, key_of};

/// The rows that have a value and a geometry that is not empty.
///
/// They are sorted along a Hilbert curve, and then by their contents. So neighbours are near in memory,
/// and neither ties nor the rounding of sums depend on the order in which the rows came.
pub struct Sites {
    pub(super) wkb: BinaryViewArray,
    pub(super) metric: Metric,
    /// Each site's row of the table.
    pub(super) rows: Vec<u32>,
    pub(super) centroids: Vec<Xy>,
    pub(super) values: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Site {
    along_curve: u32,
    row: u32,
    centroid: Xy,
    value: f64,
}

impl Sites {
    /// The sites among geometries that `metric` measures between. `value_of` gives each row's value.
    pub fn new(
        wkb: &BinaryViewArray,
        value_of: impl Fn(usize) -> Option<f64>,
        metric: &Metric,
        resources: Resources<'_>,
    ) -> Result<Self> {
        // A site is held twice while it is sorted, and later has a few statistics.
        (resources.claim)(wkb.len() * 4 * size_of::<Site>())?;
        let has_arcs = metric.surface().is_some_and(|surface| !surface.has_straight_edges);
        let mut sites = Vec::with_capacity(wkb.len());
        let mut extent = Bounds::EMPTY;
        for (row, bytes) in (0..).zip(wkb) {
            let Some((bytes, value)) = bytes.zip(value_of(row as usize)) else { continue };
            let Some(centroid) = centroid(Geometry::reopen(bytes)?, has_arcs)? else { continue };
            if !value.is_finite() {
                return Err(GeometryError::new(
                    "a value is infinite\nhelp: leave its row out, or make the value NULL",
                ));
            }
            extent = extent.union(&Bounds::of_point(centroid));
            sites.push(Site { along_curve: 0, row, centroid, value });
        }
        let scale = f64::from(u16::MAX) / measure::distance(extent.min, extent.max);
        for site in &mut sites {
            let [x, y] = [0, 1].map(|axis| (site.centroid[axis] - extent.min[axis]) * scale);
            site.along_curve = hilbert_index(x as u16, y as u16);
        }
        let contents = |site: &Site| {
            (key_of(site.centroid), site.value.to_bits(), wkb.value(site.row as usize))
        };
        sites.sort_unstable_by(|a, b| {
            a.along_curve.cmp(&b.along_curve).then_with(|| contents(a).cmp(&contents(b)))
        });
        Ok(Self {
            wkb: wkb.clone(),
            metric: metric.clone(),
            rows: sites.iter().map(|site| site.row).collect(),
            centroids: sites.iter().map(|site| site.centroid).collect(),
            values: sites.iter().map(|site| site.value).collect(),
        })
    }

    pub(super) fn count(&self) -> usize {
        self.rows.len()
    }

    /// For each row of the table, `result` of its site, if it is one.
    pub(super) fn by_row<T: Clone>(&self, result: impl Fn(usize) -> Option<T>) -> Vec<Option<T>> {
        let mut results = vec![None; self.wkb.len()];
        for (site, row) in self.rows.iter().enumerate() {
            results[*row as usize] = result(site);
        }
        results
    }
}

fn centroid(geometry: Geometry<'_>, has_arcs: bool) -> Result<Option<Xy>> {
    let bounded = Bounded::new(geometry);
    if bounded.bounds.is_empty() {
        return Ok(None);
    }
    bounded.check_finite()?;
    match geometry.as_point() {
        Some(point) => Ok(Some(point.position())),
        None if has_arcs => geodesy::centroid(geometry),
        None => Ok(measure::centroid(geometry)),
    }
}
