//! Polygons from pixels, and the pixels that a polygon covers. It works on plain buffers.
//!
//! A tile becomes *runs* of equal pixels, and the runs are grouped into [`Regions`]. Those that reach
//! a seam go to a [`Stitcher`], which gives each back once all its tiles have come. [`Polygons`] then
//! traces a region from its runs alone, so the result cannot depend on how the raster was tiled.

mod coverage;
mod grid;
mod label;
mod packed;
mod polygons;
mod regions;
mod roll;
mod runs;
mod stitch;
mod tiling;
mod trace;

pub use coverage::{Coverage, Span};
pub use grid::Grid;
pub use polygons::{PolygonBatch, Polygons, Shaper};
pub use regions::Regions;
pub use roll::{ColumnShift, Roll};
pub use runs::{Pixel, Run, Runs};
pub use stitch::{Stitched, Stitcher};
pub use tiling::{Affine, Tiling, Window};
pub use trace::Rings;

/// Which neighbours of a pixel join it, if they have its value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Connectivity {
    /// Those that share a side.
    #[default]
    Four,
    /// Those that share a side or a corner.
    Eight,
}

impl Connectivity {
    /// How far apart two stretches of neighbouring rows may be, and still touch.
    fn reach(self) -> u32 {
        u32::from(self == Self::Eight)
    }
}
