//! One thread's view of a cell index: it locates points in bulk, and refines the cells they hit.

use std::sync::Arc;

use craton_geometry::{Bounds, Location, Xy};
use multiversion::multiversion;

use super::base::Cells;
use super::code::Code;
use super::frame::{Frame, Grid, UNIT_BITS, Units};
use super::leaf::{self, Leaf, Piece};
use super::subdivide::{Parent, Subdivider};

/// Points are located this many at a time, so that the scratch space stays in the first cache.
pub(crate) const CHUNK: usize = 1024;
const WORDS: usize = CHUNK / 64;

const MIN_GRID_BITS: u8 = 2;
const MAX_GRID_BITS: u8 = 8;
/// Cells are at least `1 << MIN_SHIFT` units wide, well above the margin round an edge.
const MIN_SHIFT: u8 = 4;
/// A grid may cost this many times the scans of its leaf so far, which bounds a wrong forecast.
const MAX_STAKE: f64 = 8.0;

/// The points of one chunk on their way down the grids.
struct Scratch {
    x: [u32; CHUNK],
    y: [u32; CHUNK],
    codes: [Code; CHUNK],
}

/// Locates points in a [`Cells`]. Refinements are private, so that threads never wait on each other.
pub(crate) struct Locator {
    base: Arc<Cells>,
    top: Grid,
    grids: Vec<Grid>,
    codes: Vec<Code>,
    leaves: Vec<Leaf>,
    /// Numbered on from the base's pieces.
    pieces: Vec<Piece>,
    subdivider: Subdivider,
    scratch: Box<Scratch>,
    points_seen: usize,
    points_expected: usize,
    memory_limit: usize,
}

impl Locator {
    /// `points_expected` and `memory_limit` steer refinement. They never change an answer.
    pub fn new(base: Arc<Cells>, points_expected: usize, memory_limit: usize) -> Self {
        Self {
            top: base.grid,
            grids: Vec::new(),
            codes: base.codes.clone(),
            leaves: base.leaves.clone(),
            pieces: Vec::new(),
            base,
            subdivider: Subdivider::default(),
            scratch: Box::new(Scratch {
                x: [0; CHUNK],
                y: [0; CHUNK],
                codes: [Code::OUTSIDE; CHUNK],
            }),
            points_seen: 0,
            points_expected,
            memory_limit: memory_limit.min(Code::INDEX_LIMIT),
        }
    }

    /// Bytes held, apart from the shared base.
    pub fn memory_size(&self) -> usize {
        size_of_val(&self.codes[..]) + size_of_val(&self.leaves[..]) + size_of_val(&self.pieces[..])
    }

    /// Locates up to [`CHUNK`] points. A point with a NaN is outside everything.
    ///
    /// A point that takes an exact test is passed to `report`, with a row and its location there,
    /// for each row that it is near. The returned [`Settled`] holds the others.
    #[inline]
    pub fn locate(
        &mut self,
        x: &[f64],
        y: &[f64],
        mut report: impl FnMut(usize, u32, Location),
    ) -> Settled<'_> {
        let (inside, unsettled) = self.descend_all(x, y);
        let mut exact_tests = 0;
        for index in set_bits(&unsettled) {
            let point = [x[index], y[index]];
            let mut code = self.scratch.codes[index];
            let leaf = &mut self.leaves[code.index()];
            leaf.hits = leaf.hits.saturating_add(1);
            if leaf.hits >= leaf.review_at {
                code = self.review(point, self.points_seen + index + 1);
            }
            if code.is_leaf() {
                exact_tests += 1;
                let pieces = pieces_of(&self.base, &self.pieces, self.leaves[code.index()]);
                leaf::scan(pieces, &self.base.wkb, point, |row, at| report(index, row, at));
            } else if code.is_inside() {
                report(index, code.index() as u32, Location::Interior);
            }
        }
        self.points_seen += x.len();
        Settled { inside, codes: &self.scratch.codes, exact_tests }
    }

    /// Takes every point down to its last grid. Returns those inside a row and those in a leaf.
    fn descend_all(&mut self, x: &[f64], y: &[f64]) -> ([u64; WORDS], [u64; WORDS]) {
        let scratch = &mut *self.scratch;
        look_up_top(&self.base.frame, self.top, &self.codes, x, y, scratch);
        loop {
            let [inside, leaves, grids] = sort_out(&scratch.codes[..x.len().next_multiple_of(64)]);
            if grids == [0; WORDS] {
                return (inside, leaves);
            }
            for index in set_bits(&grids) {
                let grid = self.grids[scratch.codes[index].index()];
                let slot = grid.slot([scratch.x[index], scratch.y[index]]);
                scratch.codes[index] = self.codes[slot as usize];
            }
        }
    }

    /// The last grid above `units`, and the slot in it.
    fn descend(&self, units: Units) -> (Grid, usize) {
        let mut grid = self.top;
        loop {
            let slot = grid.slot(units) as usize;
            if !self.codes[slot].is_grid() {
                return (grid, slot);
            }
            grid = self.grids[self.codes[slot].index()];
        }
    }

    /// Refines the leaf that holds `point` if that is likely to pay, and returns the point's code.
    #[inline(never)]
    fn review(&mut self, point: Xy, points_seen: usize) -> Code {
        let units = self.base.frame.units(point);
        let (above, slot) = self.descend(units);
        let code = self.codes[slot];
        if !code.is_leaf() {
            return code;
        }
        // The chunk was sent to an ancestor of this leaf if that has been refined since.
        let leaf = &mut self.leaves[code.index()];
        leaf.hits = leaf.hits.saturating_add(1);
        if leaf.hits < leaf.review_at {
            return code;
        }
        leaf.review_at = leaf.hits.saturating_mul(2);
        let leaf = *leaf;

        let pieces = pieces_of(&self.base, &self.pieces, leaf);
        let points_to_come = self.points_expected.saturating_sub(points_seen).max(2 * points_seen);
        let hits_to_come = f64::from(leaf.hits) * points_to_come as f64 / points_seen as f64;
        let max_bits = above.shift.saturating_sub(MIN_SHIFT).min(MAX_GRID_BITS);
        let Some((bits, marks)) = plan_grid(pieces, leaf.hits, hits_to_come, max_bits) else {
            return code;
        };
        let table_size = size_of::<Code>() << (2 * bits);
        let Some(room) = self.memory_limit.checked_sub(self.memory_size() + table_size) else {
            return code;
        };
        let budget = marks.min(room / (size_of::<Piece>() + size_of::<Leaf>()));

        let grid = Grid { first_slot: self.codes.len() as u32, shift: above.shift - bits, bits };
        let origin = units.map(|units| units >> above.shift << above.shift);
        let parent = Parent { frame: &self.base.frame, wkb: &self.base.wkb, pieces, origin };
        if self.subdivider.draw(&parent, grid, budget).is_err() {
            return code;
        }
        let first_piece = self.base.pieces.len();
        self.subdivider.finish(&mut self.codes, &mut self.leaves, &mut self.pieces, first_piece);
        self.leaves[code.index()].review_at = 0;
        self.codes[slot] = Code::grid(self.grids.len());
        self.grids.push(grid);
        if above.shift == UNIT_BITS {
            self.top = grid;
        }
        self.codes[grid.slot(units) as usize]
    }
}

/// The points of a chunk that one look-up showed to be in the interior of exactly one row.
pub(crate) struct Settled<'a> {
    /// One bit for each point.
    pub inside: [u64; WORDS],
    codes: &'a [Code; CHUNK],
    /// How many of the other points took an exact test.
    pub exact_tests: usize,
}

impl Settled<'_> {
    /// Each such point's place in the chunk, and its row.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(usize, u32)) {
        set_bits(&self.inside).for_each(|index| visit(index, self.codes[index].index() as u32));
    }
}

#[inline]
fn pieces_of<'a>(base: &'a Cells, own: &'a [Piece], leaf: Leaf) -> &'a [Piece] {
    let first = leaf.first_piece as usize;
    let (pieces, first) = match first.checked_sub(base.pieces.len()) {
        Some(first) => (own, first),
        None => (&base.pieces[..], first),
    };
    &pieces[first..][..leaf.piece_count as usize]
}

/// The bits of the grid that should replace a leaf, and the most marks to spend on drawing it.
///
/// A finer grid costs marks in proportion to its side, and saves scans in inverse proportion, so
/// the best has about as many cells as it will have hits. Costs are rough nanoseconds.
fn plan_grid(pieces: &[Piece], hits: u32, hits_to_come: f64, max_bits: u8) -> Option<(u8, usize)> {
    const MARK_COST: f64 = 20.0;
    let vertices = pieces.iter().map(Piece::weight).sum::<usize>() as f64;
    let chains = pieces.iter().filter(|piece| piece.byte_len > 0).count() as f64;
    let covers = pieces.len() as f64 - chains;
    let bits =
        ((hits_to_come.max(vertices / 4.0).log2() / 2.0) as u8).max(MIN_GRID_BITS).min(max_bits);
    if chains == 0.0 || bits < MIN_GRID_BITS {
        return None;
    }
    let side = f64::from(1u32 << bits);
    let scan_saved = 20.0 + 6.0 * chains + 0.7 * vertices;
    let marks = chains * side + covers * side * side;
    let cost = 200.0 + 3.0 * vertices + 0.5 * side * side + MARK_COST * marks;
    let stake = scan_saved * (MAX_STAKE * f64::from(hits));
    let pays = cost <= stake && 2.0 * cost <= scan_saved * hits_to_come;
    pays.then_some((bits, (4.0 * stake / MARK_COST) as usize))
}

/// Finds each point's units and its code in the top grid, padding the codes to a whole word.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
fn look_up_top(frame: &Frame, top: Grid, table: &[Code], x: &[f64], y: &[f64], out: &mut Scratch) {
    let count = x.len().min(y.len()).min(CHUNK);
    let mut slots = [0; CHUNK];
    for index in 0..count {
        let point = [x[index], y[index]];
        let units = frame.units(point);
        [out.x[index], out.y[index]] = units;
        let is_within = frame.extent.covers(&Bounds::of_point(point));
        slots[index] = if is_within { top.slot(units) } else { 0 };
    }
    for (code, slot) in out.codes.iter_mut().zip(&slots[..count.next_multiple_of(64)]) {
        *code = table[*slot as usize];
    }
}

/// Which codes are inside a row, which are leaves and which are grids, one bit each.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
fn sort_out(codes: &[Code]) -> [[u64; WORDS]; 3] {
    #[inline(always)]
    fn bits(codes: &[Code; 64], test: impl Fn(Code) -> bool) -> u64 {
        (0..64).fold(0, |word, bit| word | u64::from(test(codes[bit])) << bit)
    }
    let mut masks = [[0; WORDS]; 3];
    for (word, codes) in codes.as_chunks().0.iter().enumerate().take(WORDS) {
        masks[0][word] = bits(codes, Code::is_inside);
        masks[2][word] = bits(codes, Code::is_grid);
        masks[1][word] = bits(codes, Code::is_unsettled) ^ masks[2][word];
    }
    masks
}

#[inline]
fn set_bits(words: &[u64; WORDS]) -> impl Iterator<Item = usize> {
    words.iter().enumerate().flat_map(|(at, word)| {
        let mut rest = *word;
        std::iter::from_fn(move || {
            let bit = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some((at * 64 + bit) % CHUNK)
        })
    })
}
