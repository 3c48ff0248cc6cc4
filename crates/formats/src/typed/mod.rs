//! Formats whose files declare their own schemas, so that none need be inferred.
//!
//! A format implements [`TypedFile`] and calls [`plan`], which unifies the files' columns by name.

mod linearizer;
mod memory;
mod native;
mod stored_geometry;
mod table;
mod unified;

pub(crate) use linearizer::Linearizer;
pub use memory::import_geometry;
pub use table::{BatchIterator, TypedFile, open_each, plan};
pub(crate) use unified::{SchemaAdapter, UnifiedSchema};
