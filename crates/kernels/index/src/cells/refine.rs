//! Adaptive refinement of a cell index. Each thread copies the base grid, and replaces the leaves
//! that its points hit often with finer grids, where a cost model says that they will pay for
//! themselves.

use std::sync::Arc;

use super::base::Cells;
use super::code::Code;
use super::crowds::CROWDED_PIECES;
use super::frame::{Grid, UNIT_BITS, Units, corner};
use super::piece::{Chain, Leaf, Piece};
use super::subdivide::{Parent, Subdivider};

pub(super) const MIN_GRID_BITS: u8 = 2;
const MAX_GRID_BITS: u8 = 8;
/// Cells are at least `1 << MIN_SHIFT` units wide, well above the margin round an edge.
const MIN_SHIFT: u8 = 4;
/// A grid may cost at most this many times what scanning its leaf has cost so far. That bounds the
/// loss when the forecast of hits is wrong.
const MAX_COST_RATIO: f64 = 8.0;

/// The tables of a cell index. Refinements are private, so that threads never wait on each other.
pub(super) struct Tables {
    pub base: Arc<Cells>,
    pub top: Grid,
    pub grids: Vec<Grid>,
    pub codes: Vec<Code>,
    pub leaves: Vec<Leaf>,
    /// The pieces of the refined leaves. Their numbers follow those of the base's pieces.
    pieces: Vec<Piece>,
    subdivider: Subdivider,
    chains: Vec<Chain>,
    pub memory_limit: usize,
    /// Whether a crowded leaf was worth refining, but could not be refined.
    pub has_stuck_crowd: bool,
}

impl Tables {
    pub fn new(base: Arc<Cells>, memory_limit: usize) -> Self {
        Self {
            top: base.grid,
            grids: base.grids.clone(),
            codes: base.codes.clone(),
            leaves: base.leaves.clone(),
            pieces: Vec::new(),
            base,
            subdivider: Subdivider::default(),
            chains: Vec::new(),
            memory_limit: memory_limit.min(Code::INDEX_LIMIT),
            has_stuck_crowd: false,
        }
    }

    /// The refined tables as a base that threads can share.
    pub fn into_base(self) -> Cells {
        let Self { base, top, grids, codes, leaves, pieces, .. } = self;
        Cells {
            wkb: base.wkb.clone(),
            frame: base.frame,
            grid: top,
            grids,
            codes,
            leaves,
            pieces: [&base.pieces[..], &pieces].concat(),
            margin: base.margin,
            subdivided: Default::default(),
        }
    }

    /// The number and the corner of each leaf of the grid at `origin`.
    pub fn leaves_of(&self, grid: Grid, origin: Units) -> impl Iterator<Item = (usize, Units)> {
        let codes = &self.codes[grid.first_slot as usize..][..grid.side() * grid.side()];
        (0..).zip(codes).filter(|(_, code)| code.is_leaf()).map(move |(cell, code): (u32, _)| {
            let column = cell % grid.side() as u32;
            let row = cell >> grid.bits;
            (code.index(), [origin[0] + (column << grid.shift), origin[1] + (row << grid.shift)])
        })
    }

    /// Bytes held, apart from the shared base.
    pub fn memory_size(&self) -> usize {
        size_of_val(&self.codes[..]) + size_of_val(&self.leaves[..]) + size_of_val(&self.pieces[..])
    }

    #[inline]
    pub fn pieces_of(&self, leaf: &Leaf) -> &[Piece] {
        let first = leaf.first_piece as usize;
        let shared = &self.base.pieces;
        let (pieces, first) = match first.checked_sub(shared.len()) {
            Some(first) => (&self.pieces, first),
            None => (shared, first),
        };
        &pieces[first..][..leaf.piece_count as usize]
    }

    /// Replaces the leaf `index`, which holds `units`, with a grid if that is likely to pay.
    /// `growth` is how many hits are to come for each one so far.
    #[inline(never)]
    pub fn review(&mut self, index: usize, units: Units, growth: f64) {
        let leaf = self.leaves[index];
        self.leaves[index].review_bit += 1;
        let plan = plan_grid(self.pieces_of(&leaf), leaf.hits, growth, max_grid_bits(&leaf));
        if let Some((bits, marks)) = plan {
            let is_stuck = self.split(index, units, bits, marks).is_none();
            self.has_stuck_crowd |= is_stuck && leaf.piece_count as usize > CROWDED_PIECES;
        }
    }

    /// Replaces the leaf `index`, which holds `units`, with a grid of `1 << bits` cells a side,
    /// unless that takes more than `marks` or the memory that is left.
    pub fn split(&mut self, index: usize, units: Units, bits: u8, marks: usize) -> Option<Grid> {
        let leaf = self.leaves[index];
        let table_size = size_of::<Code>() << (2 * bits);
        let room = self.memory_limit.checked_sub(self.memory_size() + table_size)?;
        let budget = marks.min(room / (size_of::<Piece>() + size_of::<Leaf>()));

        let mut chains = std::mem::take(&mut self.chains);
        chains.clear();
        chains.extend(self.pieces_of(&leaf).iter().map(Piece::chain));
        let grid = Grid { first_slot: self.codes.len() as u32, shift: leaf.shift - bits, bits };
        let Cells { frame, wkb, pieces: shared, .. } = &*self.base;
        let parent = Parent { frame, wkb, chains: &chains, origin: corner(units, leaf.shift) };
        let is_drawn = self.subdivider.draw(&parent, grid, budget).is_ok();
        if is_drawn {
            Subdivider::finish(
                std::slice::from_ref(&self.subdivider),
                &mut self.codes,
                &mut self.leaves,
                &mut self.pieces,
                shared.len(),
            );
            self.attach(index, units, grid);
        }
        self.chains = chains;
        is_drawn.then_some(grid)
    }

    /// Puts `grid` in the place of the leaf `index`, which holds `units`.
    fn attach(&mut self, index: usize, units: Units, grid: Grid) {
        let mut slot = self.top.slot(units) as usize;
        while self.codes[slot].is_grid() {
            slot = self.grids[self.codes[slot].index()].slot(units) as usize;
        }
        self.codes[slot] = Code::grid(self.grids.len());
        let leaf = &mut self.leaves[index];
        leaf.first_piece = self.grids.len() as u32;
        leaf.review_bit = 0;
        if leaf.shift == UNIT_BITS {
            self.top = grid;
        }
        self.grids.push(grid);
    }
}

/// The bits of the finest grid that may replace `leaf`.
pub(super) fn max_grid_bits(leaf: &Leaf) -> u8 {
    leaf.shift.saturating_sub(MIN_SHIFT).min(MAX_GRID_BITS)
}

/// The bits of the grid that should replace a leaf, and the most marks to spend on drawing it. A
/// *mark* is one piece entered in one cell.
///
/// A finer grid costs marks in proportion to its side, and saves scans in inverse proportion, so
/// the best has about as many cells as it will have hits. Costs are rough nanoseconds.
fn plan_grid(pieces: &[Piece], hits: u32, growth: f64, max_bits: u8) -> Option<(u8, usize)> {
    const MARK_COST: f64 = 30.0;
    let (vertices, chains) = pieces.iter().fold((0, 0), |(vertices, chains), piece| {
        (vertices + usize::from(piece.vertices), chains + usize::from(piece.vertices > 0))
    });
    let hits_to_come = f64::from(hits) * growth;
    let cells = (hits_to_come as usize).max(chains).max(1);
    let bits = ((cells.ilog2() / 2) as u8).max(MIN_GRID_BITS).min(max_bits);
    if chains == 0 || bits < MIN_GRID_BITS {
        return None;
    }
    let side = f64::from(1u32 << bits);
    let covers = (pieces.len() - chains) as f64;
    let chains = chains as f64;
    let scan_saved = 40.0 + 4.0 * chains;
    // Many pieces in one cell are mostly short ones, which do not cross it.
    let marks = chains + chains.sqrt() * 1.5 * side + covers * side * side;
    let cost = 300.0 + 5.0 * vertices as f64 + 0.5 * side * side + MARK_COST * marks;
    let max_cost = scan_saved * MAX_COST_RATIO * f64::from(hits);
    let pays = cost <= max_cost && 2.0 * cost <= scan_saved * hits_to_come;
    pays.then_some((bits, (4.0 * max_cost / MARK_COST) as usize))
}
