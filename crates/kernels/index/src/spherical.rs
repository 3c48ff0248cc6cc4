//! What indexing and matching need when edges are great-circle arcs.
//!
//! Boxes in longitude and latitude that cover the arcs go into the same R-tree as the plane's. The cell index holds
//! polygons whose straight edges keep within a margin of the arcs. It answers for the points that are further than that
//! from every edge, and the few others get the exact test.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryViewArray};
use arrow_select::interleave::interleave;
use craton_geometry::{Bounded, Bounds, Geometry, Predicate, Result, Xy, interrupt};
use craton_sphere::{Chords, Geography};

use crate::degree_mask::DegreeMask;

/// `wkb` with enough vertices added to the areas in `rows` that their straight edges follow the arcs, and the margin in
/// degrees within which they do. `boxes` cover each row's arcs, and `extent` all of those.
pub(crate) fn with_straight_edges(
    wkb: &BinaryViewArray,
    rows: impl Iterator<Item = u32>,
    boxes: &[Bounds],
    extent: &Bounds,
) -> (BinaryViewArray, f64) {
    /// A margin of this share of the extent leaves few points in doubt, so no vertices are added to narrow it further.
    const NARROW: f64 = 1.0 / (1 << 20) as f64;
    /// About the most vertices to add, besides one for each that there is.
    const ADDED: f64 = 200_000.0;
    /// Where edges are short, a far narrower margin costs only about this many, and one for every eight that there are.
    const FEW_ADDED: f64 = 10_000.0;
    /// Room for the rounding of added vertices.
    const ROUNDING: f64 = 1e-11;
    let mut areas = Vec::new();
    let mut vertices = 0;
    let mut greatest = 0.0_f64;
    let mut root_sum = 0.0;
    for row in rows.map(|row| row as usize) {
        interrupt::check();
        let Ok(area) = Geometry::reopen(wkb.value(row)) else { continue };
        let chords = Chords::new(area, &boxes[row]);
        let (own_greatest, own_sum) = chords.deviations();
        areas.push((row, chords, own_greatest));
        vertices += area.bytes().len() / 16;
        greatest = greatest.max(own_greatest);
        root_sum += own_sum;
    }
    let margin_for = |added: f64| (root_sum / added).powi(2);
    let affordable = margin_for(ADDED + vertices as f64);
    let cheap = margin_for(FEW_ADDED + vertices as f64 / 8.0);
    let size = (extent.max[0] - extent.min[0]).max(extent.max[1] - extent.min[1]);
    let margin = greatest.min(cheap).min(affordable.max(NARROW * size));
    areas.retain(|(.., deviation)| *deviation > margin);
    if areas.is_empty() {
        return (wkb.clone(), margin + ROUNDING);
    }
    let mut drawn = BinaryViewBuilder::with_capacity(areas.len());
    let mut sources: Vec<(usize, usize)> = (0..wkb.len()).map(|row| (0, row)).collect();
    for (index, (row, chords, _)) in areas.into_iter().enumerate() {
        drawn.append_value(chords.within(margin).0);
        sources[row] = (1, index);
    }
    match interleave(&[wkb, &drawn.finish()], &sources) {
        Ok(merged) => (merged.as_binary_view().clone(), margin + ROUNDING),
        // With no vertices added, the margin must cover every arc as it is.
        Err(_) => (wkb.clone(), greatest + ROUNDING),
    }
}

/// Whether a position is written as it lies on the map, and is not on the map's rim. It is false for NaN.
#[inline]
pub(crate) fn is_within_map([longitude, latitude]: Xy) -> bool {
    longitude.abs() < 180.0 && latitude.abs() < 90.0
}

/// One thread's state for testing geographies. It forgets the rows that it has prepared at a memory limit.
#[derive(Default)]
pub(crate) struct SphericalTests {
    by_row: HashMap<u32, Geography, foldhash::fast::FixedState>,
    probe: Option<Geography>,
    bytes: usize,
    limit: usize,
    /// The current chunk's first row, and its points that the cell index may answer for. The others are NaN.
    first_row: usize,
    x: Vec<f64>,
    y: Vec<f64>,
}

impl SphericalTests {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn memory_size(&self) -> usize {
        self.bytes
    }

    /// Keeps for the cell index those of a chunk's points that it `can_locate`, and lists in `pending` all other rows and
    /// those whose points are in `outside_cells`.
    pub fn split_chunk(
        &mut self,
        rows: Range<usize>,
        (x, y): (&[f64], &[f64]),
        can_locate: impl Fn(Xy) -> bool,
        outside_cells: &DegreeMask,
        pending: &mut Vec<usize>,
    ) {
        self.first_row = rows.start;
        x.clone_into(&mut self.x);
        y.clone_into(&mut self.y);
        pending.clear();
        for ((row, x), y) in rows.zip(&mut self.x).zip(y) {
            let point = [*x, *y];
            if !(is_within_map(point) && can_locate(point)) {
                *x = f64::NAN;
                pending.push(row);
            } else if outside_cells.may_meet(point) {
                pending.push(row);
            }
        }
    }

    /// The first `count` points of the chunk, as [`Self::split_chunk`] left them.
    pub fn points(&self, count: usize) -> (&[f64], &[f64]) {
        (&self.x[..count], &self.y[..count])
    }

    /// Whether the cell index answers for a row of the chunk.
    pub fn is_located(&self, row: usize) -> bool {
        !self.x[row - self.first_row].is_nan()
    }

    pub fn forget_probe(&mut self) {
        self.probe = None;
    }

    /// Whether `predicate(indexed, probe)` holds, where `indexed` is the geometry in `row`. Both have the boxes that
    /// [`craton_sphere::bounds`] gives.
    pub fn holds(
        &mut self,
        predicate: Predicate,
        row: u32,
        indexed: Bounded<'_>,
        probe: Bounded<'_>,
    ) -> Result<bool> {
        let point = |bounded: Bounded<'_>| bounded.geometry.as_point().map(|_| bounded.bounds.min);
        Ok(match (point(indexed), point(probe)) {
            (Some(a), Some(b)) => predicate.holds_for_points(a == b),
            (Some(point), None) => prepared(&mut self.probe, probe.geometry)?
                .holds_for_point(predicate.converse(), point),
            (None, point) => {
                if self.bytes > self.limit && !self.by_row.contains_key(&row) {
                    self.by_row.clear();
                    self.bytes = 0;
                }
                let (size_before, geography) = match self.by_row.entry(row) {
                    Entry::Occupied(entry) => (entry.get().memory_size(), entry.into_mut()),
                    Entry::Vacant(entry) => (0, entry.insert(Geography::new(indexed.geometry)?)),
                };
                let holds = match point {
                    Some(point) => geography.holds_for_point(predicate, point),
                    None => geography.holds(predicate, prepared(&mut self.probe, probe.geometry)?),
                };
                self.bytes += geography.memory_size() - size_before;
                holds
            }
        })
    }
}

fn prepared<'a>(known: &'a mut Option<Geography>, geometry: Geometry<'_>) -> Result<&'a Geography> {
    let geography = known.take().map_or_else(|| Geography::new(geometry), Ok)?;
    Ok(known.insert(geography))
}
