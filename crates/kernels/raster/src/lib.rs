//! Polygons from pixels, and the pixels that a polygon covers. It works on plain buffers.
//!
//! A tile becomes *runs* of equal pixels, and the runs are labelled as connected components, called
//! [`Regions`]. Those that touch a seam between tiles go to a [`Stitcher`], which gives each back
//! once all its tiles have come. [`Polygons`] then traces a region from its runs alone, so the
//! result cannot depend on how the raster was tiled.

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
    /// How many columns apart the runs of adjacent rows may be, and still be connected.
    fn max_gap(self) -> u32 {
        u32::from(self == Self::Eight)
    }
}
