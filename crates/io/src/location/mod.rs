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
