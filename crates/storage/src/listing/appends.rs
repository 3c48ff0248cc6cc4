//! Listing a folder as it is before an append or after it, and never in between.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use object_store::{ObjectMeta, ObjectStore};

use crate::markers::APPENDING_MARKER;
use crate::parts::stamp_of;

/// What tells the folder that holds `path`, which may be a glob, from another that takes its place.
pub(super) fn folder_identity(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let nearest = path.ancestors().find_map(|folder| folder.metadata().ok())?;
    nearest.is_dir().then(|| (nearest.ino(), nearest.created().ok()))
}

/// Removes from `objects`, which are all those below `prefix`, the markers and the files of appends
/// that have not been committed.
pub(super) async fn leave_out_uncommitted(
    objects: &mut Vec<ObjectMeta>,
    store: &dyn ObjectStore,
    prefix: &object_store::path::Path,
) -> object_store::Result<()> {
    fn marked(object: &ObjectMeta) -> Option<String> {
        Some(object.location.filename()?.strip_prefix(APPENDING_MARKER)?.to_owned())
    }
    fn stamp(object: &ObjectMeta) -> Option<&str> {
        stamp_of(object.location.filename()?)
    }
    let mut stamps: HashSet<String> = objects.iter().filter_map(marked).collect();
    if objects.iter().any(|object| stamp(object).is_some()) {
        // The markers lie at the top of a partitioned folder, which may be above the prefix.
        let mut folders: Vec<_> = prefix.parts().collect();
        while folders.pop().is_some_and(|folder| folder.as_ref().contains('=')) {
            let above = store.list_with_delimiter(Some(&folders.iter().cloned().collect())).await;
            match above {
                Ok(above) => stamps.extend(above.objects.iter().filter_map(marked)),
                Err(cause) if crate::credentials::is_denial(&cause.to_string()) => break,
                Err(cause) => return Err(cause),
            }
        }
    }
    objects.retain(|object| {
        marked(object).is_none() && stamp(object).is_none_or(|stamp| !stamps.contains(stamp))
    });
    Ok(())
}
