//! The 32-bit code that a grid stores for each cell.

/// A cell's state in 32 bits: a tag in the top two, and an index in the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Code(u32);

const TAG_SHIFT: u32 = 30;
const INSIDE: u32 = 1;
const LEAF: u32 = 2;
const GRID: u32 = 3;

impl Code {
    /// One more than the largest index that a code can hold.
    pub const INDEX_LIMIT: usize = 1 << TAG_SHIFT;

    /// The cell is outside every polygon.
    pub const OUTSIDE: Code = Code(0);

    /// The cell is in the interior of the geometry in `row`, and outside all others.
    pub fn inside(row: u32) -> Self {
        Self(INSIDE << TAG_SHIFT | row)
    }

    /// Edges cross the cell, and the leaf `index` lists them.
    pub fn leaf(index: usize) -> Self {
        Self(LEAF << TAG_SHIFT | index as u32)
    }

    /// The cell is subdivided by the grid `index`.
    pub fn grid(index: usize) -> Self {
        Self(GRID << TAG_SHIFT | index as u32)
    }

    #[inline]
    pub fn is_inside(self) -> bool {
        self.0 >> TAG_SHIFT == INSIDE
    }

    #[inline]
    pub fn is_leaf(self) -> bool {
        self.0 >> TAG_SHIFT == LEAF
    }

    #[inline]
    pub fn is_grid(self) -> bool {
        self.0 >= GRID << TAG_SHIFT
    }

    /// The two tag bits. The high one is set for a leaf or a grid, and the low one alone means
    /// inside.
    #[inline]
    pub fn tag(self) -> u8 {
        (self.0 >> TAG_SHIFT) as u8
    }

    /// The tag and the index together.
    pub fn bits(self) -> u32 {
        self.0
    }

    /// The row, leaf or grid that the code names.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize % Self::INDEX_LIMIT
    }
}
