//! The table functions that read files of any format, or hand an address on to a service.

mod duckdb;
mod read;
mod snapshots;

pub(crate) use self::duckdb::DuckDbReader;
pub(crate) use self::read::{ReadFunction, list_files, reads_files};
pub(crate) use self::snapshots::SnapshotsFunction;
