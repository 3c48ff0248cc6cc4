//! Conservative rasterization of one cell's pieces into a finer grid.
//!
//! Each edge is entered in every cell that it may touch. A scanline parity fill then marks the
//! cells that lie inside each polygon.

use arrow_array::BinaryViewArray;
use craton_geometry::{Bounds, interrupt};

use super::code::Code;
use super::frame::{Frame, Grid, Units, cell_point};
use super::piece::{Chain, Flags, Leaf, Piece};

/// Units by which an edge is widened. Rounding moves an edge's ends and a point by under one each.
const MARGIN: f64 = 3.0;
const NO_PIECE: u32 = u32::MAX;
/// Fewer than four hits say little about how many will follow.
const FIRST_REVIEW_BIT: u8 = 2;

/// The cell to cut.
pub(super) struct Parent<'a> {
    pub frame: &'a Frame,
    pub wkb: &'a BinaryViewArray,
    pub chains: &'a [Chain],
    /// Its lower left corner.
    pub origin: Units,
}

/// A piece being drawn, chained to the one drawn before it in the same cell.
struct PendingPiece {
    piece: Piece,
    polygon: u32,
    previous: u32,
}

/// A vertex, with its column and row. Those outside the grid are at -1 or one past its last cell.
#[derive(Clone, Copy)]
struct Vertex {
    units: Units,
    cell: [i32; 2],
}

/// Drawing the grid would mark more cells than its budget allows.
pub(super) struct OverBudget;

/// Draws polygons into a grid. It is reused from one grid to the next for its buffers.
#[derive(Default)]
pub(super) struct Subdivider {
    /// While drawing, a leaf's code names the cell's latest pending piece.
    codes: Vec<Code>,
    pending_pieces: Vec<PendingPiece>,
    /// For the polygon being drawn: rows and columns left of which the parity changes.
    toggles: Vec<[u16; 2]>,
    polygon: u32,
    origin: Units,
    shift: u8,
    side: i32,
    budget: isize,
    is_coarse: bool,
}

impl Subdivider {
    /// A subdivider that lists a short stretch of ring in every cell of its box, without following
    /// its edges. That is several times as fast, and leaves the detail to finer grids.
    pub fn coarse() -> Self {
        Self { is_coarse: true, ..Self::default() }
    }

    /// Draws `parent` into `grid`, giving up once it has marked more than `budget` cells.
    pub fn draw(
        &mut self,
        parent: &Parent<'_>,
        grid: Grid,
        budget: usize,
    ) -> Result<(), OverBudget> {
        self.codes.clear();
        self.codes.resize(grid.side() * grid.side(), Code::OUTSIDE);
        self.pending_pieces.clear();
        self.origin = parent.origin;
        self.shift = grid.shift;
        self.side = grid.side() as i32;
        self.budget = budget.min(Code::INDEX_LIMIT / 4) as isize;
        self.polygon = 0;
        if self.is_coarse {
            // Pages that stay unused cost nothing, and growing would copy the others.
            let vertices: usize = parent.chains.iter().map(|chain| chain.vertices as usize).sum();
            self.pending_pieces.reserve(vertices / 4);
        }
        for chains in parent.chains.split_inclusive(|chain| chain.flags.has(Flags::ENDS_POLYGON)) {
            self.toggles.clear();
            for chain in chains {
                if self.is_coarse {
                    self.trace_coarsely(parent, chain)?
                } else {
                    self.trace(parent, chain)?
                }
            }
            self.fill(chains[0].row)?;
            self.polygon += 1;
        }
        Ok(())
    }

    /// Appends the grid that `layers` have drawn, each with rows of its own. `pieces` is numbered
    /// from `first_piece`.
    pub fn finish(
        layers: &[Self],
        codes: &mut Vec<Code>,
        leaves: &mut Vec<Leaf>,
        pieces: &mut Vec<Piece>,
        first_piece: usize,
    ) {
        let Some((first, others)) = layers.split_first() else { return };
        let first_slot = codes.len();
        let pending_pieces = layers.iter().map(|layer| layer.pending_pieces.len()).sum();
        codes.extend_from_slice(&first.codes);
        pieces.reserve(pending_pieces);
        leaves.reserve(first.codes.len().min(pending_pieces));
        for (cell, code) in codes[first_slot..].iter_mut().enumerate() {
            let mut is_leaf = code.is_leaf();
            for other in others.iter().map(|other| other.codes[cell]) {
                if other != Code::OUTSIDE {
                    is_leaf |= other.is_leaf() || *code != Code::OUTSIDE;
                    *code = other;
                }
            }
            if !is_leaf {
                continue;
            }
            let start = pieces.len();
            layers.iter().for_each(|layer| layer.append_pieces(cell, pieces));
            *code = Code::leaf(leaves.len());
            leaves.push(Leaf {
                first_piece: (first_piece + start) as u32,
                piece_count: (pieces.len() - start) as u32,
                hits: 0,
                review_bit: FIRST_REVIEW_BIT,
                shift: first.shift,
            });
        }
    }

    #[inline]
    fn append_pieces(&self, cell: usize, pieces: &mut Vec<Piece>) {
        let ending = |piece: Piece, ends_polygon: bool, ends_row: bool| Piece {
            flags: piece
                .flags
                .with(Flags::ENDS_POLYGON, ends_polygon)
                .with(Flags::ENDS_ROW, ends_row),
            ..piece
        };
        let code = self.codes[cell];
        if code.is_inside() {
            pieces.push(ending(Piece::interior(code.index() as u32), true, true));
        }
        let mut next = if code.is_leaf() { self.pending_pieces.get(code.index()) } else { None };
        while let Some(pending) = next {
            interrupt::check();
            next = self.pending_pieces.get(pending.previous as usize);
            let ends_polygon = next.is_none_or(|next| next.polygon != pending.polygon);
            let ends_row = next.is_none_or(|next| next.piece.row != pending.piece.row);
            pieces.push(ending(pending.piece, ends_polygon, ends_row));
        }
    }

    #[inline]
    fn step(&self, axis: usize, units: i64) -> i32 {
        ((units - i64::from(self.origin[axis])) >> self.shift).clamp(-1, self.side.into()) as i32
    }

    #[inline]
    fn vertex(&self, units: Units) -> Vertex {
        Vertex { units, cell: [self.step(0, units[0].into()), self.step(1, units[1].into())] }
    }

    /// As [`Self::trace`] for a whole ring, but adds each stretch that has a small box as one.
    fn trace_coarsely(&mut self, parent: &Parent<'_>, ring: &Chain) -> Result<(), OverBudget> {
        const EDGES: u32 = Piece::MAX_VERTICES - 1;
        /// A stretch may be listed in one cell for every this many of its vertices.
        const VERTICES_PER_CELL: u32 = 5;
        let flags = Flags::of_dimensions(ring.flags.dimensions());
        for first in (0..ring.vertices - 1).step_by(EDGES as usize) {
            let vertices = (ring.vertices - first).min(Piece::MAX_VERTICES);
            let stretch = Chain { row: ring.row, offset: ring.offset_of(first), vertices, flags };
            let coords = stretch.coords(parent.wkb);
            let vertex = |position| self.vertex(parent.frame.units(position));
            let Bounds { min, max } = coords.bounds();
            let min = vertex(min);
            let max = vertex(max);
            let cells = (max.cell[0] - min.cell[0] + 1) * (max.cell[1] - min.cell[1] + 1);
            if cells as u32 > vertices.div_ceil(VERTICES_PER_CELL) {
                self.trace(parent, &stretch)?;
                continue;
            }
            let ends = [vertex(coords.xy(0)), vertex(coords.xy(vertices as usize - 1))];
            for row in min.cell[1]..=max.cell[1] {
                self.add_row(
                    row,
                    [min.cell[0], max.cell[0]],
                    stretch,
                    [min.units, max.units],
                    ends,
                );
            }
        }
        Ok(())
    }

    /// Adds the edges of `chain` to the cells that they touch, and notes the rows that they cross.
    fn trace(&mut self, parent: &Parent<'_>, chain: &Chain) -> Result<(), OverBudget> {
        if chain.flags.has(Flags::FLIPS) {
            self.toggle_rows_below(self.side);
        }
        let mut positions = chain.coords(parent.wkb).positions().map(|xy| parent.frame.units(xy));
        let Some(mut from) = positions.next().map(|units| self.vertex(units)) else {
            return Ok(());
        };
        if chain.flags.has(Flags::OPEN_START) {
            self.toggle_rows_below(from.cell[1]);
        }
        let mut run = Chain { flags: Flags::of_dimensions(chain.flags.dimensions()), ..*chain };
        while self.budget >= 0 {
            // Most edges of a detailed ring stay within one cell, and are added a run at a time.
            let start = from.units;
            let shift = self.shift;
            let mut min = start;
            let mut max = start;
            run.vertices = 1;
            let next = positions.find(|units| {
                let leaves = ((units[0] ^ start[0]) | (units[1] ^ start[1])) >> shift != 0;
                if leaves || run.vertices == Piece::MAX_VERTICES - 1 {
                    return true;
                }
                min = [min[0].min(units[0]), min[1].min(units[1])];
                max = [max[0].max(units[0]), max[1].max(units[1])];
                from.units = *units;
                run.vertices += 1;
                false
            });
            if run.vertices > 1 && from.cell.iter().all(|at| (0..self.side).contains(at)) {
                self.add(from.cell, run, [min, max], [start, from.units]);
            }
            let Some(to) = next.map(|units| self.vertex(units)) else {
                if chain.flags.has(Flags::OPEN_END) {
                    self.toggle_rows_below(from.cell[1]);
                }
                return Ok(());
            };
            let edge = Chain { offset: run.offset_of(run.vertices - 1), vertices: 2, ..run };
            self.trace_edge(from, to, edge);
            from = to;
            run.offset = edge.offset_of(1);
        }
        Err(OverBudget)
    }

    /// Adds one edge, which may pass through any number of cells.
    fn trace_edge(&mut self, from: Vertex, to: Vertex, edge: Chain) {
        let bounds = [u32::min, u32::max]
            .map(|pick| [0, 1].map(|axis| pick(from.units[axis], to.units[axis])));
        let (low, high) = if from.units[1] <= to.units[1] { (from, to) } else { (to, from) };
        let leftmost = from.cell[0].min(to.cell[0]);
        let rightmost = from.cell[0].max(to.cell[0]);
        let is_slanted = leftmost != rightmost && low.cell[1] != high.cell[1];
        let [x0, y0] = low.units.map(f64::from);
        let [x1, y1] = high.units.map(f64::from);
        let slope = (x1 - x0) / (y1 - y0);
        let height = f64::from(1u32 << self.shift);
        for row in low.cell[1].max(0)..=high.cell[1].min(self.side - 1) {
            let mut first = leftmost;
            let mut last = rightmost;
            if is_slanted {
                let bottom = f64::from(self.origin[1]) + f64::from(row) * height;
                let x_at = |y: f64| x0 + (y.max(y0).min(y1) - y0) * slope;
                let a = x_at(bottom - MARGIN);
                let b = x_at(bottom + height + MARGIN);
                first = first.max(self.step(0, (a.min(b) - MARGIN) as i64));
                last = last.min(self.step(0, (a.max(b) + MARGIN) as i64));
            }
            self.add_row(row, [first, last], edge, bounds, [from, to]);
        }
    }

    /// Adds a chain to the columns from `first` to `last`, outside which it does not touch `row`.
    #[inline(always)]
    fn add_row(
        &mut self,
        row: i32,
        [first, last]: [i32; 2],
        chain: Chain,
        bounds: [Units; 2],
        [from, to]: [Vertex; 2],
    ) {
        if (from.cell[1] > row) != (to.cell[1] > row) && first > 0 {
            self.toggles.push([row as u16, first as u16]);
            self.budget -= 1;
        }
        for column in first.max(0)..=last.min(self.side - 1) {
            let is_open = |end: Vertex| (end.cell[1] == row) & (end.cell[0] > column);
            let flags = chain
                .flags
                .with(Flags::OPEN_START, is_open(from))
                .with(Flags::OPEN_END, is_open(to));
            self.add([column, row], Chain { flags, ..chain }, bounds, [from.units, to.units]);
        }
    }

    /// Accounts for an edge right of the grid that comes from below it and ends in row `end`.
    fn toggle_rows_below(&mut self, end: i32) {
        let side = self.side as u16;
        self.toggles.extend((0..end).map(|row| [row as u16, side]));
    }

    /// Adds a chain with its box and its ends to a cell, as more of its latest piece if it can be.
    #[inline]
    fn add(&mut self, [column, row]: [i32; 2], chain: Chain, bounds: [Units; 2], ends: [Units; 2]) {
        let corner = [
            self.origin[0] + ((column as u32) << self.shift),
            self.origin[1] + ((row as u32) << self.shift),
        ];
        let cell_point = |units| cell_point(units, corner, self.shift);
        let piece = Piece::new(
            chain,
            [cell_point(bounds[0]), cell_point(bounds[1])],
            [cell_point(ends[0])[1], cell_point(ends[1])[1]],
        );
        let cell = (row * self.side + column) as usize;
        if !self.own_piece(cell).is_some_and(|latest| latest.try_extend(&piece)) {
            self.push(cell, piece);
        }
    }

    /// The cell's latest piece, if it belongs to the polygon being drawn.
    #[inline]
    fn own_piece(&mut self, cell: usize) -> Option<&mut Piece> {
        let code = self.codes[cell];
        let pending = code.is_leaf().then(|| &mut self.pending_pieces[code.index()])?;
        (pending.polygon == self.polygon).then_some(&mut pending.piece)
    }

    #[inline]
    fn push(&mut self, cell: usize, piece: Piece) {
        let code = self.codes[cell];
        let mut previous = if code.is_leaf() { code.index() as u32 } else { NO_PIECE };
        if code.is_inside() {
            previous = self.pending_pieces.len() as u32;
            let piece = Piece::interior(code.index() as u32);
            self.pending_pieces.push(PendingPiece { piece, polygon: u32::MAX, previous: NO_PIECE });
        }
        self.codes[cell] = Code::leaf(self.pending_pieces.len());
        self.pending_pieces.push(PendingPiece { piece, polygon: self.polygon, previous });
        self.budget -= 1;
    }

    /// Marks the cells that have an odd number of the polygon's toggles to their right.
    fn fill(&mut self, row: u32) -> Result<(), OverBudget> {
        let mut toggles = std::mem::take(&mut self.toggles);
        toggles.sort_unstable_by_key(|[row, column]| u32::from(*row) << 16 | u32::from(*column));
        for level in toggles.chunk_by(|a, b| a[0] == b[0]) {
            let start = usize::from(level[0][0]) * self.side as usize;
            for span in level.rchunks(2) {
                let (first, end) = match span {
                    [first, end] => (first[1], end[1]),
                    _ => (0, span[0][1]),
                };
                for cell in start + usize::from(first)..start + usize::from(end) {
                    if self.codes[cell] == Code::OUTSIDE {
                        self.codes[cell] = Code::inside(row);
                    } else if let Some(piece) = self.own_piece(cell) {
                        piece.flags = piece.flags.with(Flags::FLIPS, true);
                    } else {
                        self.push(cell, Piece::interior(row));
                    }
                }
            }
        }
        self.toggles = toggles;
        if self.budget < 0 { Err(OverBudget) } else { Ok(()) }
    }
}
