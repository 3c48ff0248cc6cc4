//! Where files are, and reading their bytes: on disk, over HTTP, or in an object store.

mod archive;
mod blocking;
mod credentials;
mod file;
pub(crate) mod http;
mod listing;
mod place;

pub(crate) use blocking::{BlockingFile, run_blocking};
pub(crate) use file::StoredFile;
pub use listing::{Listing, Source};
pub(crate) use place::{Place, shown};

/// How many of a table's files are opened at once.
pub(crate) const CONCURRENT_OPENS: usize = 32;
