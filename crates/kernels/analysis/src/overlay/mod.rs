//! Overlay of two tables: their pieces, clipping, largest overlaps and areal interpolation.
//!
//! One table is indexed as a [`Layer`]. Each thread takes chunks of the other, and its [`Overlayer`] finds
//! the layer's rows that each geometry meets. A pair is overlaid only if neither covers the other and
//! they do more than touch. No result depends on the order of either table's rows.

mod cover;
mod interpolation;
mod largest;
mod layer;
mod pieces;
mod shape;
mod size;

pub use interpolation::{AreaDenominator, ArealWeights};
pub use layer::{Layer, Overlayer, valid};
pub use pieces::{KeptDimensions, PieceKinds, Pieces};
