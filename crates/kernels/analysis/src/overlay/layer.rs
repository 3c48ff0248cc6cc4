//! The indexed table of an overlay, and the search for the rows of it that a geometry meets.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, BinaryViewArray};
use craton_geometry::validity::{self, Repair};
use craton_geometry::{Bounded, Geometry, Kind, Predicate, Result, Wkb, extract};
use craton_index::{GeometryIndex, Matcher, Pairs, Probes};

use super::shape::Shape;
use crate::resources::TUNING;
use crate::{HashMap, Resources, chunks};

/// The same geometries, all valid. One that is not is repaired if `repairs`, and is otherwise an error.
///
/// The repair is that of `ST_MakeValid`, except that a polygon keeps only the parts that have an area.
pub fn valid(
    wkb: &BinaryViewArray,
    repairs: bool,
    resources: Resources<'_>,
) -> Result<BinaryViewArray> {
    let repair_chunk = |rows: &Range<usize>| -> Result<Vec<(usize, Wkb)>> {
        (resources.claim)(0)?;
        let mut repaired = Vec::new();
        for row in rows.clone().filter(|row| wkb.is_valid(*row)) {
            let repair = repair(Geometry::reopen(wkb.value(row))?, repairs)?;
            repaired.extend(repair.map(|repair| (row, repair)));
        }
        Ok(repaired)
    };
    let mut repaired: HashMap<usize, Wkb> = HashMap::default();
    for chunk in resources.pool.map(&chunks(wkb), repair_chunk) {
        repaired.extend(chunk?);
    }
    if repaired.is_empty() {
        return Ok(wkb.clone());
    }
    let rows = wkb.iter().enumerate();
    Ok(rows.map(|(row, given)| repaired.get(&row).map(|new| &new.0[..]).or(given)).collect())
}

/// A valid form of `geometry`, or `None` if it is valid.
fn repair(geometry: Geometry<'_>, is_allowed: bool) -> Result<Option<Wkb>> {
    let bounded = Bounded::new(geometry);
    if bounded.bounds.is_empty() {
        return Ok(None);
    }
    bounded.check_finite()?;
    if geometry.kind() == Kind::Point {
        return Ok(None);
    }
    if !is_allowed {
        return validity::check(geometry).map(|()| None);
    }
    let Some(repaired) = Repair::default().apply(geometry)? else { return Ok(None) };
    if !geometry.kind().is_area() {
        return Ok(Some(repaired));
    }
    let mut parts = repaired.view()?.parts();
    parts.retain(|part| part.kind() == Kind::Polygon && !part.is_empty());
    let collapsed = || Wkb::empty(Kind::Polygon, geometry.dimensions());
    Ok(Some(extract::simplest(&parts).unwrap_or_else(collapsed)))
}

/// A column of [`valid`] geometries with its index. Threads may share it.
pub struct Layer(Arc<GeometryIndex>);

impl Layer {
    /// Indexes geometries that are [`valid`].
    pub fn new(wkb: &BinaryViewArray, resources: Resources<'_>) -> Result<Self> {
        resources.index(wkb).map(Self)
    }

    /// Its geometries.
    pub fn wkb(&self) -> &BinaryViewArray {
        self.0.wkb()
    }

    /// Builds the index for geometries like `wkb`, as [`GeometryIndex::prepare_for`] does.
    pub fn prepare_for(&self, wkb: &BinaryViewArray) {
        self.0.prepare_for(&Probes::Wkb(wkb.clone()));
    }

    /// An overlayer for one thread, which cuts other geometries by this layer.
    pub fn overlayer(&self) -> Overlayer<'_> {
        let matcher = Matcher::new(Arc::clone(&self.0), Predicate::Intersects, TUNING);
        Overlayer { layer: self, matcher, shapes: HashMap::default(), added: 0 }
    }
}

/// A row of the layer that a geometry intersects.
pub(super) struct Neighbour<'s, 'a> {
    pub row: u32,
    pub shape: &'s Shape<'a>,
}

/// Overlays geometries with a [`Layer`]. One thread at a time may use it.
///
/// It keeps the shapes of the layer's rows, so a large polygon is prepared once and not for each pair.
pub struct Overlayer<'a> {
    layer: &'a Layer,
    matcher: Matcher,
    shapes: HashMap<u32, Box<Shape<'a>>>,
    /// How many shapes have been added since the small ones were last dropped.
    added: usize,
}

impl<'a> Overlayer<'a> {
    /// Visits each row of `wkb` that is neither NULL nor empty, with the layer's rows that it intersects.
    pub(super) fn for_each(
        &mut self,
        wkb: &BinaryViewArray,
        mut visit: impl FnMut(u32, &Shape<'_>, &[Neighbour<'_, 'a>]) -> Result<()>,
    ) -> Result<()> {
        let probes = Probes::Wkb(wkb.clone());
        let mut pairs = Pairs::default();
        let mut start = 0;
        while start < wkb.len() {
            pairs.clear();
            let end = self.matcher.find_pairs(&probes, start, &mut pairs)?;
            let mut sorted: Vec<_> = pairs.probing.iter().zip(&pairs.indexed).collect();
            sorted.sort_unstable();
            let mut unvisited = &sorted[..];
            for row in (start..end).filter(|row| wkb.is_valid(*row)) {
                let count = unvisited.iter().take_while(|pair| *pair.0 as usize == row).count();
                let others = unvisited[..count].iter().map(|pair| *pair.1);
                unvisited = &unvisited[count..];
                self.cache_shapes(others.clone())?;
                let neighbours: Vec<_> =
                    others.map(|row| Neighbour { row, shape: &self.shapes[&row] }).collect();
                let geometry = Geometry::reopen(wkb.value(row))?;
                if !geometry.is_empty() {
                    visit(row as u32, &Shape::new(geometry)?, &neighbours)?;
                }
            }
            start = end;
        }
        Ok(())
    }

    /// Makes sure that `self.shapes` has each of these rows of the layer.
    fn cache_shapes(&mut self, rows: impl Iterator<Item = u32>) -> Result<()> {
        const MOST_SMALL_SHAPES: usize = 1 << 14;
        const LARGE_BYTES: usize = 4096;
        if self.added >= MOST_SMALL_SHAPES {
            self.shapes.retain(|_, shape| shape.geometry().bytes().len() >= LARGE_BYTES);
            self.added = 0;
        }
        let layer = self.layer;
        for row in rows {
            if let Entry::Vacant(free) = self.shapes.entry(row) {
                self.added += 1;
                let shape = Shape::new(Geometry::reopen(layer.wkb().value(row as usize))?)?;
                free.insert(Box::new(shape));
            }
        }
        Ok(())
    }
}
