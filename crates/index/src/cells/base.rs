//! The coarsest grid, which all threads share.

use arrow_array::BinaryViewArray;
use craton_geometry::{Bounds, Geometry};

use super::code::Code;
use super::frame::{Frame, Grid, UNIT_BITS};
use super::piece::{Chain, Flags, Leaf, Piece};
use super::subdivide::{Parent, Subdivider};

/// The base grid has about one cell for this many vertices, so it is small beside the polygons.
const VERTICES_PER_CELL: usize = 32;
const MAX_BASE_BITS: u8 = 10;

/// The shared, unchanging part of a cell index. A [`super::Locator`] probes and refines it.
pub(crate) struct Cells {
    pub(super) wkb: BinaryViewArray,
    pub(super) frame: Frame,
    pub(super) grid: Grid,
    /// Slot 0 is [`Code::OUTSIDE`], for points beyond the extent. The grid follows.
    pub(super) codes: Vec<Code>,
    pub(super) leaves: Vec<Leaf>,
    pub(super) pieces: Vec<Piece>,
}

impl Cells {
    /// The most rows that a cell index can name.
    pub const MAX_ROWS: usize = Code::INDEX_LIMIT;

    /// Indexes `rows` of `wkb`: polygons and multipolygons, finite and within `extent`.
    pub fn new(wkb: BinaryViewArray, rows: impl Iterator<Item = u32>, extent: Bounds) -> Self {
        let rings = whole_rings(&wkb, rows);
        let frame = Frame::new(extent);
        let parent = Parent { frame: &frame, wkb: &wkb, chains: &rings, origin: [0, 0] };
        let vertices: usize = rings.iter().map(|ring| ring.vertices as usize).sum();
        let mut bits =
            ((vertices / VERTICES_PER_CELL).max(1).ilog2().div_ceil(2) as u8).min(MAX_BASE_BITS);
        let mut subdivider = Subdivider::default();
        // Long edges or deep overlap mark too many cells. A single cell is never refused.
        let grid = loop {
            let grid = Grid { first_slot: 1, shift: UNIT_BITS - bits, bits };
            let budget = if bits == 0 { usize::MAX } else { vertices + 4 * rings.len() };
            match subdivider.draw(&parent, grid, budget) {
                Err(_) if bits > 0 => bits -= 1,
                _ => break grid,
            }
        };
        let (mut codes, mut leaves, mut pieces) = (vec![Code::OUTSIDE], Vec::new(), Vec::new());
        subdivider.finish(&mut codes, &mut leaves, &mut pieces, 0);
        Self { wkb, frame, grid, codes, leaves, pieces }
    }

    /// An upper limit on the rows that any one point can be in.
    pub fn max_depth(&self) -> usize {
        self.leaves.iter().map(|leaf| leaf.piece_count as usize).max().unwrap_or(1)
    }

    /// Bytes held, apart from the WKB.
    pub fn memory_size(&self) -> usize {
        size_of_val(&self.codes[..]) + size_of_val(&self.leaves[..]) + size_of_val(&self.pieces[..])
    }
}

/// Each ring as one chain: the content of a cell that holds everything.
fn whole_rings(wkb: &BinaryViewArray, rows: impl Iterator<Item = u32>) -> Vec<Chain> {
    let mut chains: Vec<Chain> = Vec::new();
    for row in rows {
        let bytes = wkb.value(row as usize);
        let Ok(geometry) = Geometry::parse(bytes) else { continue };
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
