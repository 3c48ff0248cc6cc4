//! The formats of `COPY ... TO STDOUT` and `COPY ... FROM STDIN`.

mod layout;
mod lines;
mod reader;

pub use layout::{ColumnSet, CopyFormat, Header, Quoting, TextLayout};
pub use reader::CopyReader;
