//! Formats whose files each declare their columns: matching those by name, and reading them.

mod linearizing;
mod memory;
mod merged;
mod native;
mod table;

pub(crate) use linearizing::Linearizing;
pub use memory::import_geometry;
pub(crate) use merged::{Merged, Selection};
pub use table::{BatchIterator, TypedFile, open_each, plan};
