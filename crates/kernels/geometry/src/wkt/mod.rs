//! Well-known text, in ISO's and PostGIS's extended spelling.

mod reader;
mod writer;

pub use reader::read;
pub(crate) use reader::read_srid;
pub use writer::{write, write_extended};
