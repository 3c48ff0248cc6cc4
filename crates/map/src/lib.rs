//! Query results drawn as maps, in bounded memory.
//!
//! A map cannot be drawn before its extent is known, which is only after the last row. So a first pass
//! gathers statistics of each layer: it counts points on a grid that grows with them, and holds other
//! shapes. Only a layer whose shapes are too many to hold is run again, and painted as it comes.

mod colors;
mod density;
mod draw;
mod first_pass;
mod frame;
mod grid;
mod layer;
mod legend;
mod options;
mod painter;
mod palette;
mod text;
mod values;

pub use draw::{Map, draw};
pub use options::{MapOptions, SIDES};
pub use palette::{Palette, Scale};
