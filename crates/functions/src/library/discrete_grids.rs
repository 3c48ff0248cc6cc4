//! Cells of global grids.
