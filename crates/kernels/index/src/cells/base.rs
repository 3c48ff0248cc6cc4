//! The base grid of a cell index. It is built once, and all threads share it.

use std::sync::{Arc, OnceLock};

use arrow_array::BinaryViewArray;
use craton_geometry::{Bounds, Geometry, interrupt};

use super::code::Code;
use super::frame::{Frame, Grid, UNIT_BITS};
use super::piece::{Chain, Flags, Leaf, Piece};
use super::subdivide::{Parent, Subdivider};
use crate::ThreadPool;

/// The base grid has about one cell for this many vertices, so it is small beside the polygons.
const VERTICES_PER_CELL: usize = 32;
const MAX_BASE_BITS: u8 = 10;
const VERTICES_FOR_A_THREAD: usize = 1 << 15;
/// Each thread rasterizes its polygons into a whole grid of its own, and one thread merges them
/// all.
const MAX_THREADS: usize = 8;

/// The shared, unchanging part of a cell index. A [`super::Locator`] probes and refines it.
pub(crate) struct Cells {
    pub(super) wkb: BinaryViewArray,
    pub(super) frame: Frame,
    pub(super) grid: Grid,
    /// The grids that have replaced crowded leaves. There are none until those are subdivided.
    pub(super) grids: Vec<Grid>,
    /// Slot 0 is [`Code::OUTSIDE`], for points beyond the extent. The grid follows.
    pub(super) codes: Vec<Code>,
    pub(super) leaves: Vec<Leaf>,
    pub(super) pieces: Vec<Piece>,
    /// For geographies, how far an arc may be from the straight edge that stands for it. It is 0 in the plane.
    pub(super) margin: f64,
    /// The same index with its crowded leaves subdivided, once some thread has needed it.
    pub(super) subdivided: OnceLock<Arc<Cells>>,
}

impl Cells {
    /// The most rows that a cell index can name.
    pub const MAX_ROWS: usize = Code::INDEX_LIMIT;

    /// Indexes `rows` of `wkb`: polygons and multipolygons, finite and within `extent`.
    pub fn new(
        wkb: BinaryViewArray,
        rows: impl Iterator<Item = u32>,
        extent: Bounds,
        pool: &ThreadPool,
    ) -> Self {
        let rings = whole_rings(&wkb, rows);
        let frame = Frame::new(extent);
        let vertices = vertices_of(&rings);
        let mut bits =
            ((vertices / VERTICES_PER_CELL).max(1).ilog2().div_ceil(2) as u8).min(MAX_BASE_BITS);
        let shares = shares(
            &rings,
            pool.threads().min(vertices / VERTICES_FOR_A_THREAD).clamp(1, MAX_THREADS),
        );
        // Long edges or deep overlap mark too many cells. A single cell is never refused.
        let (grid, layers) = loop {
            let grid = Grid { first_slot: 1, shift: UNIT_BITS - bits, bits };
            let draw = |chains: &&[Chain]| {
                let parent = Parent { frame: &frame, wkb: &wkb, chains, origin: [0, 0] };
                let budget = if bits == 0 { usize::MAX } else { vertices + 4 * rings.len() };
                let mut layer = Subdivider::coarse();
                layer.draw(&parent, grid, budget).is_ok().then_some(layer)
            };
            match pool.map(&shares, draw).into_iter().collect::<Option<Vec<_>>>() {
                Some(layers) => break (grid, layers),
                None => {
                    bits = bits.checked_sub(1).expect("an index holds under 2^28 stretches of ring")
                }
            }
        };
        let mut codes = vec![Code::OUTSIDE];
        let mut leaves = Vec::new();
        let mut pieces = Vec::new();
        Subdivider::finish(&layers, &mut codes, &mut leaves, &mut pieces, 0);
        let (grids, subdivided) = Default::default();
        Self { wkb, frame, grid, grids, codes, leaves, pieces, margin: 0.0, subdivided }
    }

    /// The same cells, for edges that stand for arcs within `margin` of them. The extent must have room for that.
    pub fn with_margin(self, margin: f64) -> Self {
        Self { margin, ..self }
    }

    /// An upper bound on the number of rows that contain any one point.
    pub fn max_depth(&self) -> usize {
        let unrefined = self.leaves.iter().filter(|leaf| leaf.review_bit != 0);
        unrefined.map(|leaf| leaf.piece_count as usize).max().unwrap_or(1)
    }

    /// Bytes held, apart from the WKB.
    pub fn memory_size(&self) -> usize {
        size_of_val(&self.codes[..]) + size_of_val(&self.leaves[..]) + size_of_val(&self.pieces[..])
    }
}

pub(super) fn vertices_of(chains: &[Chain]) -> usize {
    chains.iter().map(|chain| chain.vertices as usize).sum()
}

/// At most `count` runs of whole rows, with about equal numbers of vertices.
fn shares(mut rings: &[Chain], count: usize) -> Vec<&[Chain]> {
    let share = vertices_of(rings) / count;
    let mut shares = Vec::new();
    for _ in 1..count {
        let mut end = 0;
        let mut vertices = 0;
        for row in rings.chunk_by(|a, b| a.row == b.row) {
            end += row.len();
            vertices += vertices_of(row);
            if vertices >= share {
                break;
            }
        }
        shares.extend(rings.split_off(..end));
    }
    shares.push(rings);
    shares
}

/// Each ring as one chain, which is the content of a single cell that covers the whole extent.
pub(super) fn whole_rings(wkb: &BinaryViewArray, rows: impl Iterator<Item = u32>) -> Vec<Chain> {
    let mut chains: Vec<Chain> = Vec::new();
    for row in rows {
        interrupt::check();
        let bytes = wkb.value(row as usize);
        let Ok(geometry) = Geometry::reopen(bytes) else { continue };
        geometry.for_each_part(&mut |part| {
            chains.extend(part.rings().into_iter().flatten().filter(|ring| !ring.is_empty()).map(
                |ring| Chain {
                    row,
                    offset: (ring.bytes().as_ptr().addr() - bytes.as_ptr().addr()) as u32,
                    vertices: ring.len() as u32,
                    flags: Flags::of_dimensions(ring.dimensions()),
                },
            ));
            if let Some(last) = chains.last_mut() {
                last.flags = last.flags.with(Flags::ENDS_POLYGON, true);
            }
        });
    }
    chains
}
