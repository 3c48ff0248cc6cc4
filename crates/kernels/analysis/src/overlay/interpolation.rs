//! Area-weighted interpolation: carrying values from source zones to target zones in proportion to
//! the areas that they share.

use std::ops::Range;

use arrow_array::{Array, BinaryViewArray};
use craton_geometry::geodesy::Ellipsoid;
use craton_geometry::{Geometry, GeometryError, Result};

use super::shape::Relation;
use super::{Layer, Overlayer, size};
use crate::{Resources, chunks};

/// What an extensive value is divided by, to be shared out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AreaDenominator {
    /// All the area that its source shares with targets, so that none of the value is lost.
    SharedArea,
    /// Its source's own area.
    OwnArea,
}

/// The area that one source shares with one target.
struct Overlap {
    source: usize,
    target: usize,
    area: f64,
    /// The share of the source's [`AreaDenominator`] that this is.
    share: f64,
}

/// The overlaps of sources and targets, by which any number of columns can be interpolated.
pub struct ArealWeights {
    /// They are sorted by target.
    overlaps: Vec<Overlap>,
    target_count: usize,
}

impl ArealWeights {
    /// The weights between [`valid`](super::valid) polygons. With an `ellipsoid`, coordinates are
    /// longitude and latitude, and areas are measured on it.
    pub fn new(
        sources: &BinaryViewArray,
        targets: &Layer,
        denominator: AreaDenominator,
        ellipsoid: Option<Ellipsoid>,
        resources: Resources<'_>,
    ) -> Result<Self> {
        check_polygons(sources)?;
        check_polygons(targets.wkb())?;
        targets.prepare_for(sources);
        let overlay_chunk = |overlayer: &mut Overlayer<'_>, rows: Range<usize>| -> Result<_> {
            let chunk = sources.slice(rows.start, rows.len());
            let found = overlaps_of(&chunk, rows.start, overlayer, denominator, ellipsoid)?;
            (resources.claim)(size_of_val(&found[..]))?;
            Ok(found)
        };
        let mut overlaps = Vec::new();
        resources.pool.for_each_unordered(
            chunks(sources).into_iter().map(Ok),
            || targets.overlayer(),
            overlay_chunk,
            |found| overlaps.extend(found),
        )?;
        overlaps.sort_unstable_by_key(|overlap| overlap.target);
        Ok(Self { overlaps, target_count: targets.wkb().len() })
    }

    /// Each target's part of the sources' counts. A source with no value adds nothing.
    pub fn extensive(&self, values: &[Option<f64>]) -> Vec<f64> {
        let mut sums = vec![0.0; self.target_count];
        for overlaps in self.overlaps.chunk_by(|a, b| a.target == b.target) {
            let parts = overlaps.iter().filter_map(|it| Some(values[it.source]? * it.share));
            sums[overlaps[0].target] = ordered_sum(parts);
        }
        sums
    }

    /// The mean in each target of the sources' rates, weighted by area, over the sources that have one.
    pub fn intensive(&self, values: &[Option<f64>]) -> Vec<Option<f64>> {
        let mut means = vec![None; self.target_count];
        for overlaps in self.overlaps.chunk_by(|a, b| a.target == b.target) {
            let known = || overlaps.iter().filter_map(|it| Some((values[it.source]?, it.area)));
            let area = ordered_sum(known().map(|(_, area)| area));
            let sum = ordered_sum(known().map(|(value, area)| value * area));
            means[overlaps[0].target] = (area > 0.0).then(|| sum / area);
        }
        means
    }
}

/// The overlaps of some sources, of which the first is the table's row `first_row`.
fn overlaps_of(
    sources: &BinaryViewArray,
    first_row: usize,
    overlayer: &mut Overlayer<'_>,
    denominator: AreaDenominator,
    ellipsoid: Option<Ellipsoid>,
) -> Result<Vec<Overlap>> {
    let mut overlaps: Vec<Overlap> = Vec::new();
    overlayer.for_each(sources, |row, source, targets| {
        let start = overlaps.len();
        for target in targets {
            let area = match source.relation(target.shape)? {
                Relation::Touching => continue,
                relation => {
                    size::area(source.intersection(target.shape, relation)?.view()?, ellipsoid)?
                }
            };
            if area > 0.0 {
                let source = first_row + row as usize;
                let target = target.row as usize;
                overlaps.push(Overlap { source, target, area, share: 0.0 });
            }
        }
        let whole_area = match denominator {
            AreaDenominator::SharedArea => {
                ordered_sum(overlaps[start..].iter().map(|overlap| overlap.area))
            }
            AreaDenominator::OwnArea => size::area(source.geometry(), ellipsoid)?,
        };
        for overlap in &mut overlaps[start..] {
            overlap.share = overlap.area / whole_area;
        }
        Ok(())
    })?;
    Ok(overlaps)
}

/// Refuses points and lines, whose values would otherwise be lost silently.
fn check_polygons(wkb: &BinaryViewArray) -> Result<()> {
    for bytes in wkb.iter().flatten() {
        let geometry = Geometry::reopen(bytes)?;
        if geometry.dimension() < 2 && !geometry.is_empty() {
            return Err(GeometryError::new(format!(
                "it needs polygons, and found a {}\n\
                 help: to sum points or lines in zones, join on ST_Intersects and use GROUP BY",
                geometry.kind().name()
            )));
        }
    }
    Ok(())
}

/// A sum whose rounding does not depend on the order of its terms.
fn ordered_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let mut terms: Vec<f64> = terms.collect();
    terms.sort_unstable_by(f64::total_cmp);
    terms.into_iter().fold(0.0, |sum, term| sum + term)
}
