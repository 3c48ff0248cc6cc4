//! Cutting one cell's pieces into a finer grid.

use arrow_array::BinaryViewArray;

use super::code::Code;
use super::frame::{Frame, Grid, Units, spot};
use super::piece::{Chain, Flags, Leaf, Piece};

/// Units by which an edge is widened. Rounding moves an edge's ends and a point by under one each.
const MARGIN: f64 = 3.0;
const NO_DRAFT: u32 = u32::MAX;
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
struct Draft {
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

/// The work was more than was allowed.
pub(super) struct OverBudget;

/// Draws polygons into a grid. It is reused from one grid to the next for its buffers.
#[derive(Default)]
pub(super) struct Subdivider {
    /// While drawing, a leaf's code names the cell's latest draft.
    codes: Vec<Code>,
    drafts: Vec<Draft>,
    /// For the polygon being drawn: rows and columns left of which the parity changes.
    toggles: Vec<[u16; 2]>,
    polygon: u32,
    origin: Units,
    shift: u8,
    side: i32,
    budget: isize,
}

impl Subdivider {
    /// Draws `parent` into `grid`, giving up once it has marked more than `budget` cells.
    pub fn draw(
        &mut self,
        parent: &Parent<'_>,
        grid: Grid,
        budget: usize,
    ) -> Result<(), OverBudget> {
        self.codes.clear();
        self.codes.resize(grid.side() * grid.side(), Code::OUTSIDE);
        self.drafts.clear();
        (self.origin, self.shift, self.side) = (parent.origin, grid.shift, grid.side() as i32);
        self.budget = budget.min(Code::INDEX_LIMIT / 4) as isize;
        self.polygon = 0;
        for chains in parent.chains.split_inclusive(|chain| chain.flags.has(Flags::ENDS_POLYGON)) {
            self.toggles.clear();
            for chain in chains {
                self.trace(parent, chain)?;
            }
            self.fill(chains[0].row)?;
            self.polygon += 1;
        }
        Ok(())
    }

    /// Appends the grid just drawn. `pieces` is numbered from `first_piece`.
    pub fn finish(
        &mut self,
        codes: &mut Vec<Code>,
        leaves: &mut Vec<Leaf>,
        pieces: &mut Vec<Piece>,
        first_piece: usize,
    ) {
        pieces.reserve(self.drafts.len());
        for code in self.codes.iter_mut().filter(|code| code.is_leaf()) {
            let start = pieces.len();
            let mut next = self.drafts.get(code.index());
            while let Some(draft) = next {
                next = self.drafts.get(draft.previous as usize);
                let ends_polygon = next.is_none_or(|next| next.polygon != draft.polygon);
                let ends_row = next.is_none_or(|next| next.piece.row != draft.piece.row);
                let flags = draft
                    .piece
                    .flags
                    .with(Flags::ENDS_POLYGON, ends_polygon)
                    .with(Flags::ENDS_ROW, ends_row);
                pieces.push(Piece { flags, ..draft.piece });
            }
            *code = Code::leaf(leaves.len());
            leaves.push(Leaf {
                first_piece: (first_piece + start) as u32,
                piece_count: (pieces.len() - start) as u32,
                hits: 0,
                review_bit: FIRST_REVIEW_BIT,
                shift: self.shift,
            });
        }
        codes.extend_from_slice(&self.codes);
    }

    #[inline]
    fn step(&self, axis: usize, units: i64) -> i32 {
        ((units - i64::from(self.origin[axis])) >> self.shift).clamp(-1, self.side.into()) as i32
    }

    #[inline]
    fn vertex(&self, units: Units) -> Vertex {
        Vertex { units, cell: [self.step(0, units[0].into()), self.step(1, units[1].into())] }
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
            let (start, shift) = (from.units, self.shift);
            let (mut min, mut max) = (start, start);
            run.vertices = 1;
            let next = positions.find(|units| {
                let leaves = ((units[0] ^ start[0]) | (units[1] ^ start[1])) >> shift != 0;
                if leaves || run.vertices == Piece::MAX_VERTICES - 1 {
                    return true;
                }
                min = [min[0].min(units[0]), min[1].min(units[1])];
                max = [max[0].max(units[0]), max[1].max(units[1])];
                (from.units, run.vertices) = (*units, run.vertices + 1);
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
            (from, run.offset) = (to, edge.offset_of(1));
        }
        Err(OverBudget)
    }

    /// Adds one edge, which may pass through any number of cells.
    fn trace_edge(&mut self, from: Vertex, to: Vertex, edge: Chain) {
        let bounds = [u32::min, u32::max]
            .map(|pick| [0, 1].map(|axis| pick(from.units[axis], to.units[axis])));
        let (low, high) = if from.units[1] <= to.units[1] { (from, to) } else { (to, from) };
        let (leftmost, rightmost) = (from.cell[0].min(to.cell[0]), from.cell[0].max(to.cell[0]));
        let is_slanted = leftmost != rightmost && low.cell[1] != high.cell[1];
        let ([x0, y0], [x1, y1]) = (low.units.map(f64::from), high.units.map(f64::from));
        let slope = (x1 - x0) / (y1 - y0);
        let height = f64::from(1u32 << self.shift);
        for row in low.cell[1].max(0)..=high.cell[1].min(self.side - 1) {
            let (mut first, mut last) = (leftmost, rightmost);
            if is_slanted {
                let bottom = f64::from(self.origin[1]) + f64::from(row) * height;
                let x_at = |y: f64| x0 + (y.max(y0).min(y1) - y0) * slope;
                let (a, b) = (x_at(bottom - MARGIN), x_at(bottom + height + MARGIN));
                first = first.max(self.step(0, (a.min(b) - MARGIN) as i64));
                last = last.min(self.step(0, (a.max(b) + MARGIN) as i64));
            }
            if row < high.cell[1] && first > 0 {
                self.toggles.push([row as u16, first as u16]);
                self.budget -= 1;
            }
            for column in first.max(0)..=last.min(self.side - 1) {
                let is_open = |end: Vertex| (end.cell[1] == row) & (end.cell[0] > column);
                let flags = edge
                    .flags
                    .with(Flags::OPEN_START, is_open(from))
                    .with(Flags::OPEN_END, is_open(to));
                self.add([column, row], Chain { flags, ..edge }, bounds, [from.units, to.units]);
            }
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
        let spot = |units| spot(units, corner, self.shift);
        let piece = Piece::new(
            chain,
            [spot(bounds[0]), spot(bounds[1])],
            [spot(ends[0])[1], spot(ends[1])[1]],
        );
        let cell = (row * self.side + column) as usize;
        if !self.own_draft(cell).is_some_and(|latest| latest.try_extend(&piece)) {
            self.push(cell, piece);
        }
    }

    /// The cell's latest piece, if it belongs to the polygon being drawn.
    #[inline]
    fn own_draft(&mut self, cell: usize) -> Option<&mut Piece> {
        let code = self.codes[cell];
        let draft = code.is_leaf().then(|| &mut self.drafts[code.index()])?;
        (draft.polygon == self.polygon).then_some(&mut draft.piece)
    }

    #[inline]
    fn push(&mut self, cell: usize, piece: Piece) {
        let code = self.codes[cell];
        let mut previous = if code.is_leaf() { code.index() as u32 } else { NO_DRAFT };
        if code.is_inside() {
            previous = self.drafts.len() as u32;
            let piece = Piece::interior(code.index() as u32);
            self.drafts.push(Draft { piece, polygon: u32::MAX, previous: NO_DRAFT });
        }
        self.codes[cell] = Code::leaf(self.drafts.len());
        self.drafts.push(Draft { piece, polygon: self.polygon, previous });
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
                    } else if let Some(piece) = self.own_draft(cell) {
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
