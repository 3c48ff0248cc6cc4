//! The rows of a query, on their way to the client.

mod cursor;
mod encode;

pub use cursor::{Cursor, Direction, Fetch, History};
pub use encode::{TextWriter, binary_encoder};

use crate::types::PgType;

/// One column of a result, as the client is told of it.
#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub pg_type: PgType,
    pub modifier: i32,
    /// The OID of the table and the number of the column that it shows, if it shows one unchanged.
    pub origin: Option<(u32, i16)>,
}
