//! A geometry with whatever has been built to test it against others.

use crate::edge_index::{EdgeIndex, IndexedEdges};
use crate::topology::Prepared;
use crate::{Bounded, Location, Result, Xy, locate};

/// A geometry this small is scanned, as an index of its edges would not be faster.
const SCANNED_BYTES: usize = 1024;

/// The indexes of one geometry, each built when first needed. Keep it beside a geometry that is
/// used again; [`Self::clear`] it to reuse its buffers for another.
#[derive(Default)]
pub struct Indexes {
    edge_index: EdgeIndex,
    /// GEOS's prepared geometry, and the size of the WKB that it was made from.
    prepared: Option<(Prepared, usize)>,
    uses: u32,
}

impl Indexes {
    /// Forgets the geometry.
    #[inline]
    pub fn clear(&mut self) {
        self.edge_index.clear();
        self.prepared = None;
        self.uses = 0;
    }

    /// About how many bytes they hold.
    pub fn memory_size(&self) -> usize {
        const GEOS_GROWTH: usize = 6;
        const OVERHEAD: usize = 512;
        let prepared =
            self.prepared.as_ref().map_or(0, |(_, bytes)| OVERHEAD + GEOS_GROWTH * bytes);
        OVERHEAD + self.edge_index.memory_size() + prepared
    }
}

/// One side of a predicate or a distance. Its indexes never change an answer.
pub struct Operand<'a> {
    /// The geometry.
    pub bounded: Bounded<'a>,
    /// Indexes that are clear, or have only ever been used with this geometry.
    pub indexes: &'a mut Indexes,
}

impl Operand<'_> {
    pub(crate) fn indexed_edges(&mut self) -> IndexedEdges<'_> {
        self.indexes.edge_index.of(self.bounded.geometry)
    }

    pub(crate) fn prepared(&mut self) -> Result<&mut Prepared> {
        let geometry = self.bounded.geometry;
        let prepared = match self.indexes.prepared.take() {
            Some(prepared) => prepared,
            None => (Prepared::new(geometry)?, geometry.bytes().len()),
        };
        Ok(&mut self.indexes.prepared.insert(prepared).0)
    }

    /// Whether a test against one point should scan the edges: they are few, or this is the first
    /// such test.
    #[inline]
    pub(crate) fn prefers_scan(&mut self) -> bool {
        self.indexes.uses = self.indexes.uses.saturating_add(1);
        self.indexes.uses == 1 || self.bounded.geometry.bytes().len() <= SCANNED_BYTES
    }

    /// Locates `point` in the geometry's polygons.
    #[inline]
    pub fn locate(&mut self, point: Xy) -> Location {
        if self.prefers_scan() {
            locate::in_area(self.bounded.geometry, point)
        } else {
            self.indexed_edges().locate(point)
        }
    }
}
