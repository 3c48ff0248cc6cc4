//! The names that writers reserve in a folder of data, and which listing therefore passes over.

/// The folder in which a resumable write keeps its ledger.
pub const LEDGER_FOLDER: &str = "_craton";

/// A resumable write has more to add to a folder that holds this file. Readers give a warning.
pub const UNFINISHED_MARKER: &str = "_UNFINISHED";

/// An atomic write has not committed a folder that holds this file. Readers refuse the folder.
pub(crate) const INCOMPLETE_MARKER: &str = "_INCOMPLETE";

/// With a stamp after it, this names the marker of an append to an object store that has not been
/// committed. Readers leave out the files that have this stamp.
pub(crate) const APPENDING_MARKER: &str = "_APPENDING-";

/// The file at the top of a partitioned folder that names the partition columns and their types.
pub const PARTITIONS_FILE: &str = ".craton-partitions";
