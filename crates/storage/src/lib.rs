//! Where files are, and how their bytes are read and written: on disk, over HTTP, or in an object
//! store.
//!
//! A [`Location`] is a parsed path or URL. A [`Listing`] finds the files that some paths name, each
//! as a [`StoredFile`] that is pinned to the version which was found. A new file is a
//! [`StagedFile`] until it is committed, so that a failed write leaves the old file as it was.

mod address;
mod blocking;
pub mod confinement;
#[cfg_attr(not(feature = "cloud"), path = "credentials/without_cloud.rs")]
mod credentials;
mod file;
mod format;
#[cfg(feature = "cloud")]
pub mod google;
mod hosts;
pub mod http;
mod layers;
mod listing;
mod local_folder;
mod local_path;
mod location;
pub mod markers;
pub mod parts;
mod pipe;
mod redact;
mod scratch;
mod sniff;
mod spool;
mod staged_file;
pub mod staged_folder;
pub mod staging;
mod unzip;

pub use address::{SourceAddress, address_of, not_visible_to_worker};
pub use blocking::{BlockingFile, join_task, run_blocking};
pub use file::StoredFile;
pub use format::{FileCompression, Format};
pub use layers::{LayerChoice, choice_needed};
pub use listing::{CONCURRENT_OPENS, Listing, SourceFile};
pub use local_path::LocalPath;
pub use location::Location;
pub use pipe::{Pipe, is_standard_output};
pub use redact::shown;
pub use scratch::ScratchFolder;
pub use staged_file::{StagedFile, write_bytes, write_file};
pub use unzip::copy_zip_members;
