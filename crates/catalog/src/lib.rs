//! Tables, views and schemas, and the transactions that change them.
//!
//! Everything here is a value. A [`Table`] is one version of a table, and changing its [`Rows`] gives
//! another. [`Contents`] are all that a session can name at one moment. A statement takes a copy of
//! them from the [`Catalog`], changes the copy, and publishes it. So a failed statement has changed
//! nothing, and a rollback or a savepoint is only an earlier copy.
//!
//! Rows are held by the session, or by a [`Database`] in the DuckLake format.

mod contents;
mod definition;
mod error;
mod lake;
mod memory;
mod namespace;
mod provider;
mod row_set;
mod table;
mod transaction;

pub use contents::{Contents, Found, Lifetime};
pub use definition::{Column, Definition, Key, Sequence};
pub use error::CatalogError;
pub use lake::{Database, Moment};
pub use namespace::{CATALOG_NAME, DEFAULT_SCHEMA, Entry, Name, View};
pub use provider::CatalogView;
pub use row_set::RowSet;
pub use table::{Deleted, ROW_NUMBER, Rows, Table};
pub use transaction::{Catalog, TransactionState};
