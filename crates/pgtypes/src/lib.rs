//! Arrow columns in PostgreSQL's binary format, in both directions.
//!
//! The client that reads and writes PostGIS and the server that stands in for it share this code.
//! A [`WireType`] is a type as PostgreSQL sends it. A [`ColumnEncoder`] writes the values of one
//! column, and a [`ColumnDecoder`] reads them. [`copy`] frames them as the rows of a binary `COPY`.

pub mod copy;
mod decode;
mod encode;
mod numeric;
#[cfg(test)]
mod tests;
mod wire_type;

pub use decode::ColumnDecoder;
pub use encode::ColumnEncoder;
pub use wire_type::{Spatial, WireType};
