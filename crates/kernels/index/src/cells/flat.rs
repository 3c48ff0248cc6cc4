//! The cell index as plain tables of 32-bit words, for a device that has no doubles.

use std::sync::Arc;

use super::base::{Cells, vertices_of, whole_rings};
use super::code::Code;
use super::encoder::PointEncoder;
use super::frame::{UNIT_BITS, Units};
use super::piece::{Chain, Piece};
use super::refine::{MIN_GRID_BITS, Tables, max_grid_bits};

/// The base's leaves are cut into about this many cells in all, which a card's cache can hold.
const EVEN_CELLS: usize = 1 << 20;
/// A leaf with more vertices than this is cut further, into cells of about a quarter as many.
const CROWDED: usize = 48;
/// Edges that meet or coincide stay crowded however finely they are cut.
const ROUNDS: usize = 3;

/// A cell index that is already refined, and whose vertices are in the units of its grids.
///
/// | Entry | Words |
/// |---|---|
/// | Code | The top two bits are 0 outside, 1 inside a row, 2 for a leaf and 3 for a grid. The rest is the row or the node |
/// | Node of a grid | Its first code; `bits << 8 \| shift`, for `1 << bits` cells a side of `1 << shift` units |
/// | Node of a leaf | Its first piece; `pieces << 8 \| shift`. It has no pieces if it would have too many |
/// | Piece | Its row; its first vertex; the bytes of its box; the bytes `vertices, flags, start height, end height` |
pub struct FlatCells {
    /// The cells of every grid, row by row.
    pub codes: Vec<u32>,
    /// The top grid, the other grids, then the leaves.
    pub nodes: Vec<[u32; 2]>,
    /// The stretches of ring that the leaves list.
    pub pieces: Vec<[u32; 4]>,
    /// Each ring's vertices. Rounding to units keeps their order, and moves each by less than one.
    /// Before them all comes the margin within which a point beside an edge is in doubt, which is 0 in the plane.
    pub vertices: Vec<Units>,
    /// Puts points into the same units.
    pub encoder: PointEncoder,
}

impl FlatCells {
    /// No point costs more pieces than this, so that a GPU driver never mistakes the work for a
    /// hang.
    const MAX_LEAF_PIECES: usize = 256;

    /// `rows` are those of `base`, in ascending order.
    pub(crate) fn new(
        base: &Arc<Cells>,
        rows: impl Iterator<Item = u32>,
        refinement: usize,
    ) -> Self {
        let copied = size_of_val(&base.codes[..]) + size_of_val(&base.leaves[..]);
        let mut tables = Tables::new(Arc::clone(base), copied.saturating_add(refinement));
        refine(&mut tables);

        let rings = whole_rings(&base.wkb, rows);
        let mut vertices = Vec::with_capacity(1 + vertices_of(&rings));
        vertices.push(margin_in_units(base));
        let mut starts = Vec::new();
        for ring in &rings {
            starts.push(vertices.len() as u32);
            vertices.extend(ring.coords(&base.wkb).positions().map(|xy| base.frame.units(xy)));
        }

        let grids = std::iter::once(&tables.top).chain(&tables.grids);
        let mut nodes: Vec<_> = grids
            .map(|grid| node(grid.first_slot as usize, grid.bits.into(), grid.shift))
            .collect();
        let mut pieces = Vec::new();
        let flatten = |code: &Code| match code.index() {
            grid if code.is_grid() => Code::grid(grid + 1).bits(),
            leaf if code.is_leaf() => {
                let leaf = &tables.leaves[leaf];
                let listed = tables.pieces_of(leaf);
                let listed = if listed.len() > Self::MAX_LEAF_PIECES { &[] } else { listed };
                nodes.push(node(pieces.len(), listed.len(), leaf.shift));
                pieces.extend(listed.iter().map(|piece| words_of(piece, &rings, &starts)));
                Code::leaf(nodes.len() - 1).bits()
            }
            _ => code.bits(),
        };
        let codes = tables.codes.iter().map(flatten).collect();
        Self {
            codes,
            nodes,
            pieces,
            vertices,
            encoder: PointEncoder::new(base.frame, base.margin > 0.0),
        }
    }
}

/// The margin along each axis, with room for the rounding of an edge and a point. Half of the extent leaves all in doubt.
fn margin_in_units(Cells { frame, margin, .. }: &Cells) -> Units {
    if *margin == 0.0 {
        return [0; 2];
    }
    frame
        .units(frame.extent.min.map(|at| at + margin))
        .map(|units| (units + 3).min(1 << (UNIT_BITS - 1)))
}

fn node(first: usize, size: usize, shift: u8) -> [u32; 2] {
    [first as u32, (size as u32) << 8 | u32::from(shift)]
}

/// `starts` has the number of each ring's first vertex.
fn words_of(piece: &Piece, rings: &[Chain], starts: &[u32]) -> [u32; 4] {
    let Piece { row, offset, vertices, flags, min, max, end_heights: [start, end] } = *piece;
    let first_vertex = (vertices > 0).then(|| {
        let ring = rings.partition_point(|ring| (ring.row, ring.offset) <= (row, offset)) - 1;
        starts[ring] + (offset - rings[ring].offset) / flags.dimensions().stride() as u32
    });
    [
        row,
        first_vertex.unwrap_or(0),
        u32::from_le_bytes([min[0], min[1], max[0], max[1]]),
        u32::from_le_bytes([vertices, flags.bits(), start, end]),
    ]
}

/// Subdivides every leaf evenly, since no probes have shown where points fall, and then subdivides
/// the crowded leaves again.
fn refine(tables: &mut Tables) {
    let bits_for = |cells: usize| (cells.max(1).ilog2() / 2) as u8;
    let mut leaves: Vec<_> = tables.leaves_of(tables.top, [0, 0]).collect();
    let mut even_bits = bits_for(EVEN_CELLS / leaves.len().max(1));
    for _ in 0..ROUNDS {
        for (index, corner) in std::mem::take(&mut leaves) {
            let leaf = tables.leaves[index];
            let pieces = tables.pieces_of(&leaf);
            let vertices: usize = pieces.iter().map(|piece| usize::from(piece.vertices)).sum();
            let wanted = match vertices {
                0 => 0,
                1..=CROWDED => even_bits,
                _ => bits_for(4 * vertices / CROWDED).max(even_bits).max(MIN_GRID_BITS),
            };
            // Long edges and overlaps take many marks, and so get a coarser grid.
            let marks = pieces.len() + 4 * vertices;
            let mut choices = (MIN_GRID_BITS..=wanted.min(max_grid_bits(&leaf))).rev();
            let split = |bits| tables.split(index, corner, bits, marks + (32 << bits));
            if let Some(grid) = choices.find_map(split) {
                leaves.extend(tables.leaves_of(grid, corner));
            }
        }
        even_bits = 0;
    }
}
