//! The errors that a client tells apart by their codes.

use std::fmt;

use datafusion::error::DataFusionError;

/// A broken constraint, or a statement that its transaction does not allow.
#[derive(Debug)]
pub struct CatalogError {
    /// PostgreSQL's code for the error, which is one of this type's constants.
    pub sqlstate: &'static str,
    message: String,
}

impl CatalogError {
    /// A `MERGE` would change one row twice.
    pub const CARDINALITY: &str = "21000";
    /// A text is longer than its column allows.
    pub const TOO_LONG: &str = "22001";
    /// A `NOT NULL` column would be NULL.
    pub const NOT_NULL: &str = "23502";
    /// Two rows would have one key.
    pub const UNIQUE: &str = "23505";
    /// The transaction or the session may not write.
    pub const READ_ONLY: &str = "25006";
    /// The statement needs a transaction, and none is open.
    pub const NO_TRANSACTION: &str = "25P01";
    /// An earlier statement of the transaction failed.
    pub const FAILED_TRANSACTION: &str = "25P02";
    /// There is no savepoint of that name.
    pub const NO_SAVEPOINT: &str = "3B001";
    /// Another transaction changed the same thing first. Running this one again may succeed.
    pub const CONFLICT: &str = "40001";
    /// A table or a view of that name exists.
    pub const EXISTS: &str = "42P07";

    /// The error with this code, as DataFusion carries it.
    pub fn raise(sqlstate: &'static str, message: impl Into<String>) -> DataFusionError {
        DataFusionError::External(Box::new(Self { sqlstate, message: message.into() }))
    }
}

impl fmt::Display for CatalogError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for CatalogError {}
