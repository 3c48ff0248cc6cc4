//! The chains of edges that a leaf lists.

use arrow_array::BinaryViewArray;
use craton_geometry::locate::Crossings;
use craton_geometry::{Coords, Dimensions, Xy};

use super::frame::CellPoint;

/// A stretch of one ring, read in place from the WKB. It has no coordinates where it only records
/// that the whole cell is inside a polygon.
#[derive(Debug, Clone, Copy)]
pub(super) struct Chain {
    pub row: u32,
    /// Where its coordinates start in the row's WKB.
    pub offset: u32,
    pub vertices: u32,
    pub flags: Flags,
}

impl Chain {
    /// The chain that says that a cell is inside a polygon of `row`.
    pub fn interior(row: u32) -> Self {
        Self { row, offset: 0, vertices: 0, flags: Flags::FLIPS }
    }

    #[inline]
    pub fn coords<'a>(&self, wkb: &'a BinaryViewArray) -> Coords<'a> {
        let dimensions = self.flags.dimensions();
        let bytes = &wkb.value(self.row as usize)[self.offset as usize..];
        Coords::new(&bytes[..self.vertices as usize * dimensions.stride()], dimensions)
    }

    /// The offset of its vertex number `vertex`.
    #[inline]
    pub fn offset_of(&self, vertex: u32) -> u32 {
        self.offset + vertex * self.flags.dimensions().stride() as u32
    }
}

/// What is known of a chain, one bit each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Flags(u8);

impl Flags {
    pub const NONE: Self = Self(0);
    /// The edges outside the cell add an odd number of crossings.
    pub const FLIPS: Self = Self(1);
    /// Its first vertex lies in the cell's row, to the right of the cell.
    pub const OPEN_START: Self = Self(2);
    /// The same for its last vertex.
    pub const OPEN_END: Self = Self(4);
    /// It is the last of its polygon. A leaf keeps those of a polygon, and of a row, together.
    pub const ENDS_POLYGON: Self = Self(8);
    /// It is the last of its row.
    pub const ENDS_ROW: Self = Self(16);
    const HAS_Z: Self = Self(32);
    const HAS_M: Self = Self(64);

    pub fn of_dimensions(dimensions: Dimensions) -> Self {
        Self::NONE.with(Self::HAS_Z, dimensions.has_z()).with(Self::HAS_M, dimensions.has_m())
    }

    pub fn bits(self) -> u8 {
        self.0
    }

    #[inline]
    pub fn dimensions(self) -> Dimensions {
        Dimensions::new(self.has(Self::HAS_Z), self.has(Self::HAS_M))
    }

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub fn with(self, flag: Self, is_set: bool) -> Self {
        Self((self.0 & !flag.0) | (flag.0 * u8::from(is_set)))
    }
}

/// A short chain and its approximation within the cell (its box and the heights of its ends), in 16
/// bytes. The approximation settles most points without reading any coordinates.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub row: u32,
    pub offset: u32,
    pub vertices: u8,
    pub flags: Flags,
    pub min: CellPoint,
    pub max: CellPoint,
    /// The heights of its first and last vertex.
    pub end_heights: [u8; 2],
}

impl Piece {
    /// Longer chains are cut, so that their boxes stay tight.
    pub const MAX_VERTICES: u32 = 33;

    /// A chain of at most [`Self::MAX_VERTICES`], with the box and the end heights of its vertices.
    #[inline]
    pub fn new(chain: Chain, [min, max]: [CellPoint; 2], end_heights: [u8; 2]) -> Self {
        let Chain { row, offset, vertices, flags } = chain;
        Self { row, offset, vertices: vertices as u8, flags, min, max, end_heights }
    }

    /// The piece that says that a cell is inside a polygon of `row`.
    pub fn interior(row: u32) -> Self {
        Self::new(Chain::interior(row), [[0; 2]; 2], [0; 2])
    }

    #[inline]
    pub fn chain(&self) -> Chain {
        Chain {
            row: self.row,
            offset: self.offset,
            vertices: self.vertices.into(),
            flags: self.flags,
        }
    }

    /// Adds `next`, which starts at this piece's last vertex, if the two fit in one piece.
    #[inline]
    pub fn try_extend(&mut self, next: &Piece) -> bool {
        let edges = u32::from(self.vertices).saturating_sub(1);
        if self.chain().offset_of(edges) != next.offset
            || edges + u32::from(next.vertices) > Self::MAX_VERTICES
        {
            return false;
        }
        self.vertices += next.vertices - 1;
        self.flags = self.flags.with(Flags::OPEN_END, next.flags.has(Flags::OPEN_END));
        self.min = [0, 1].map(|axis| self.min[axis].min(next.min[axis]));
        self.max = [0, 1].map(|axis| self.max[axis].max(next.max[axis]));
        self.end_heights[1] = next.end_heights[1];
        true
    }

    /// Whether it adds an odd number of crossings for a point at `cell_point`, and whether the
    /// approximation makes that certain. Cell coordinates are monotone, so only a strict comparison
    /// proves anything.
    #[inline]
    pub fn estimate(&self, [x, y]: CellPoint) -> (bool, bool) {
        let [start, end] = self.end_heights;
        let is_to_the_right = x < self.min[0];
        let is_clear = is_to_the_right | (x > self.max[0]) | (y < self.min[1]) | (y > self.max[1]);
        let counts =
            |open: Flags, height: u8| (height > y) & (self.flags.has(open) != is_to_the_right);
        let is_odd = self.flags.has(Flags::FLIPS)
            ^ counts(Flags::OPEN_START, start)
            ^ counts(Flags::OPEN_END, end);
        (is_odd, (self.vertices == 0) | (is_clear & (start != y) & (end != y)))
    }

    /// The exact crossings that the piece adds for `point`. `coords` are those of its chain, and
    /// are not empty.
    #[inline]
    pub fn crossings(&self, coords: Coords<'_>, point: Xy) -> Crossings {
        let counts =
            |open: Flags, vertex: usize| self.flags.has(open) & (coords.xy(vertex)[1] > point[1]);
        let ends =
            counts(Flags::OPEN_START, 0) ^ counts(Flags::OPEN_END, usize::from(self.vertices) - 1);
        let mut crossings =
            Crossings { is_odd: self.flags.has(Flags::FLIPS) ^ ends, touches: false };
        crossings.add(coords, point);
        crossings
    }
}

/// A cell that edges pass through: a run of pieces, and how often it has been scanned.
#[derive(Debug, Clone, Copy)]
pub(super) struct Leaf {
    /// Once the leaf has been refined, this is the number of its grid instead.
    pub first_piece: u32,
    pub piece_count: u32,
    pub hits: u32,
    /// At `1 << review_bit` hits, ask whether a finer grid would pay. Zero once it has one.
    pub review_bit: u8,
    /// The cell is `1 << shift` units wide.
    pub shift: u8,
}
