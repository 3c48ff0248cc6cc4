//! The cell index: exact point-in-polygon tests against any number of polygons, mostly by table
//! look-up. It is an adaptive grid with true-hit filtering, over the crossing-number (even-odd)
//! test.
//!
//! The polygons' extent is cut into a grid. A cell that no edge touches is wholly inside or outside
//! each polygon, so its code is the answer. Any other cell is a *leaf*, which lists the *pieces* of
//! ring that pass through it. A leaf that is hit often is replaced by a finer grid, with about as
//! many cells as it expects hits, so the index grows only where the points are.
//!
//! # Why a leaf's pieces are enough
//!
//! A point is inside a polygon when a ray towards +x crosses an odd number of edges. An edge wholly
//! to the right of the cell is crossed when exactly one of its ends is above the point. Summed along
//! a ring these tests cancel in pairs, and leave only a constant for the cell
//! (`Flags::FLIPS`) and one test for each piece that ends in the cell's row, to its right
//! (`Flags::OPEN_END`). The argument needs no more of the grid than that rows and columns are
//! monotone in y and x, and that a cell lists at least the edges that touch it. Rounding in the grid
//! therefore cannot change an answer.

mod base;
mod code;
mod crowds;
mod encoder;
mod flat;
mod frame;
mod locator;
mod margin;
mod piece;
mod refine;
mod scan;
mod subdivide;
mod top;

pub(crate) use base::Cells;
pub use encoder::PointEncoder;
pub use flat::FlatCells;
pub(crate) use locator::{Located, Locator};
pub(crate) use top::CHUNK;
