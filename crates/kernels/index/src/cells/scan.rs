//! The exact test of many points, each in its leaf.
//!
//! The work is done in passes over flat lists, not point by point. Each pass prefetches the memory
//! that the next will read, and has few branches that depend on the data.

use std::hint::select_unpredictable;

use arrow_array::BinaryViewArray;
use craton_geometry::locate::Crossings;
use craton_geometry::{Coords, Location, Xy};

use super::frame::CellPoint;
use super::piece::{Flags, Piece};
use crate::prefetch::prefetch;

/// Pieces are tested this many at a time, so that what was prefetched is still in the cache.
const BLOCK: usize = 512;

/// A point, and a row that it lies in or on.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hit {
    pub point: u32,
    pub row: u32,
}

/// One piece's contribution to the crossing count of one point.
#[derive(Clone, Copy)]
struct Term {
    hit: Hit,
    crossings: Crossings,
    flags: Flags,
}

/// Tests the pieces that are added to it. Those of one point must come together and in order.
pub(super) struct Scan {
    terms: Box<[Term; BLOCK]>,
    term_count: usize,
    /// The terms that the approximations did not settle, each with its piece.
    uncertain: Box<[(u16, Piece); BLOCK]>,
    uncertain_count: usize,
    /// The running results for the polygon and the row that the last block ended within.
    open: (Crossings, Location),
    /// How many pieces have had their coordinates read.
    pub exact_tests: usize,
}

/// What a scan reads, and where it puts the rows that it finds.
pub(super) struct Inputs<'a> {
    pub wkb: &'a BinaryViewArray,
    pub x: &'a [f64],
    pub y: &'a [f64],
    /// Whether a point at each [`Location`] is a hit.
    pub accepts: [bool; 3],
    pub hits: &'a mut Vec<Hit>,
}

impl Scan {
    pub fn new() -> Self {
        let term =
            Term { hit: Hit::default(), crossings: Crossings::default(), flags: Flags::NONE };
        Self {
            terms: Box::new([term; BLOCK]),
            term_count: 0,
            uncertain: Box::new([(0, Piece::interior(0)); BLOCK]),
            uncertain_count: 0,
            open: (Crossings::default(), Location::Exterior),
            exact_tests: 0,
        }
    }

    /// Adds the pieces of the leaf in which `point` lies at `cell_point`.
    #[inline]
    pub fn add(
        &mut self,
        mut pieces: &[Piece],
        point: u32,
        cell_point: CellPoint,
        inputs: &mut Inputs<'_>,
    ) {
        while !pieces.is_empty() {
            if self.term_count == BLOCK {
                self.flush(inputs);
            }
            let fitting;
            (fitting, pieces) = pieces.split_at(pieces.len().min(BLOCK - self.term_count));
            let mut terms = self.term_count;
            let mut uncertain = self.uncertain_count;
            for piece in fitting {
                let (is_odd, is_certain) = piece.estimate(cell_point);
                let hit = Hit { point, row: piece.row };
                let crossings = Crossings { is_odd, touches: false };
                self.terms[terms % BLOCK] = Term { hit, crossings, flags: piece.flags };
                self.uncertain[uncertain % BLOCK] = (terms as u16, *piece);
                terms += 1;
                uncertain += usize::from(!is_certain);
            }
            self.term_count = terms;
            self.uncertain_count = uncertain;
        }
    }

    /// Settles all that has been added.
    pub fn flush(&mut self, inputs: &mut Inputs<'_>) {
        self.settle_uncertain(inputs);
        let terms = &self.terms[..std::mem::take(&mut self.term_count)];
        let mut found = [Hit::default(); BLOCK];
        let mut count = 0;
        let (mut polygon, mut row) = self.open;
        for Term { hit, crossings, flags } in terms {
            let ends_polygon = flags.has(Flags::ENDS_POLYGON);
            let ends_row = flags.has(Flags::ENDS_ROW);
            polygon.is_odd ^= crossings.is_odd;
            polygon.touches |= crossings.touches;
            row =
                row.max(select_unpredictable(ends_polygon, polygon.location(), Location::Exterior));
            polygon.is_odd &= !ends_polygon;
            polygon.touches &= !ends_polygon;
            found[count % BLOCK] = *hit;
            count += usize::from(ends_row & inputs.accepts[row as usize]);
            row = select_unpredictable(ends_row, Location::Exterior, row);
        }
        self.open = (polygon, row);
        inputs.hits.extend_from_slice(&found[..count]);
    }

    fn settle_uncertain(&mut self, Inputs { wkb, x, y, .. }: &Inputs<'_>) {
        let uncertain = &self.uncertain[..std::mem::take(&mut self.uncertain_count)];
        self.exact_tests += uncertain.len();
        uncertain.iter().for_each(|(_, piece)| prefetch(wkb.views().get(piece.row as usize)));
        let fetch = |(_, piece): &(u16, Piece)| {
            let coords = piece.chain().coords(wkb);
            prefetch(coords.bytes().last());
            coords.bytes().iter().step_by(64).for_each(|line| prefetch(Some(line)));
            coords
        };
        let chains: Vec<Coords<'_>> = uncertain.iter().map(fetch).collect();
        for ((term, piece), coords) in uncertain.iter().zip(chains) {
            let term = &mut self.terms[usize::from(*term) % BLOCK];
            let point: Xy = [x[term.hit.point as usize], y[term.hit.point as usize]];
            term.crossings = piece.crossings(coords, point);
        }
    }
}
