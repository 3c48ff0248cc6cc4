//! A cell that edges pass through, and the exact test of a point in it.

use arrow_array::BinaryViewArray;
use craton_geometry::locate::Crossings;
use craton_geometry::{Coords, Dimensions, Location, Xy};

/// A stretch of one ring, read in place from the WKB. It has no coordinates where it only records
/// that the whole cell is inside a polygon.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub row: u32,
    /// Where its coordinates start in the row's WKB.
    pub offset: u32,
    pub byte_len: u32,
    pub dimensions: Dimensions,
    /// Whether the edges outside the cell add an odd number of crossings.
    pub flips: bool,
    /// Whether its first (bit 0) and last (bit 1) vertex lie in the cell's row, to its right.
    pub open_ends: u8,
    pub closes: Closes,
}

/// What a piece is the last of, in a leaf that keeps the pieces of a polygon and of a row together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Closes {
    Nothing,
    Polygon,
    Row,
}

impl Piece {
    /// The piece that says that a cell is inside a polygon of `row`.
    pub fn interior(row: u32) -> Self {
        let (dimensions, closes) = (Dimensions::Xy, Closes::Nothing);
        Self { row, offset: 0, byte_len: 0, dimensions, flips: true, open_ends: 0, closes }
    }

    #[inline]
    pub fn coords<'a>(&self, wkb: &'a BinaryViewArray) -> Coords<'a> {
        let bytes = &wkb.value(self.row as usize)[self.offset as usize..];
        Coords::new(&bytes[..self.byte_len as usize], self.dimensions)
    }

    /// The number of vertices, counting high where they have Z or M.
    pub fn weight(&self) -> usize {
        self.byte_len as usize / 16
    }
}

/// A run of pieces, and how often it has been scanned.
#[derive(Debug, Clone, Copy)]
pub(super) struct Leaf {
    pub first_piece: u32,
    pub piece_count: u32,
    pub hits: u32,
    /// The count of hits at which to ask whether a finer grid would pay. Zero once it has one.
    pub review_at: u32,
}

/// Reports where `point` lies in each row among `pieces`.
#[inline]
pub(super) fn scan(
    pieces: &[Piece],
    wkb: &BinaryViewArray,
    point: Xy,
    mut report: impl FnMut(u32, Location),
) {
    let (mut crossings, mut location) = (Crossings::default(), Location::Exterior);
    for piece in pieces {
        crossings.is_odd ^= piece.flips;
        if piece.byte_len > 0 {
            let coords = piece.coords(wkb);
            let is_above = |vertex: usize| u8::from(coords.xy(vertex)[1] > point[1]);
            let above = (is_above(0) | is_above(coords.len() - 1) << 1) & piece.open_ends;
            crossings.is_odd ^= (above ^ above >> 1) & 1 == 1;
            crossings.add(coords, point);
        }
        if piece.closes != Closes::Nothing {
            location = location.max(std::mem::take(&mut crossings).location());
        }
        if piece.closes == Closes::Row {
            report(piece.row, std::mem::replace(&mut location, Location::Exterior));
        }
    }
}
