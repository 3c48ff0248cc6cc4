//! The options of a map.

use craton::Crs;

use crate::palette::{Palette, Scale};

/// The least and the most pixels that a map may have on a side.
pub const SIDES: std::ops::RangeInclusive<u32> = 100..=8000;

/// How to draw a map.
#[derive(Debug, Clone)]
pub struct MapOptions {
    /// The most pixels across and down, before the title and legend. The map keeps its own shape.
    pub size: [u32; 2],
    /// The least x and y and the greatest x and y to show, in the map's CRS. By default, everything.
    pub extent: Option<[f64; 4]>,
    /// The map's CRS. By default it is the first that a layer has.
    pub crs: Option<Crs>,
    /// The column that colours the layers that have it.
    pub color_by: Option<String>,
    /// The colours of numbers and of density.
    pub palette: Option<Palette>,
    /// How numbers become colours. By default it is logarithmic if they are skewed.
    pub scale: Option<Scale>,
    /// A line above the map.
    pub title: Option<String>,
    /// Whether the background is dark.
    pub is_dark: bool,
}
