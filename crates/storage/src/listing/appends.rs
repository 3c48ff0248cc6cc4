//! Listing a folder as it is before an append or after it, and never in between.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStore};

use crate::markers::APPENDING_MARKER;
use crate::parts::stamp_of;

/// What tells the folder that holds `path`, which may be a glob, from another that takes its place.
pub(super) fn folder_identity(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let nearest = path.ancestors().find_map(|folder| folder.metadata().ok())?;
    nearest.is_dir().then(|| (nearest.ino(), nearest.created().ok()))
}

/// The objects below `prefix`, without the markers and the files of appends that are not committed.
pub(super) async fn committed_objects(
    store: &dyn ObjectStore,
    prefix: &object_store::path::Path,
) -> object_store::Result<Vec<ObjectMeta>> {
    fn marked(object: &ObjectMeta) -> Option<&str> {
        object.location.filename()?.strip_prefix(APPENDING_MARKER)
    }
    fn stamp(object: &ObjectMeta) -> Option<&str> {
        stamp_of(object.location.filename()?)
    }
    let list = || store.list(Some(prefix)).try_collect::<Vec<_>>();
    let mut objects = list().await?;
    let mut committed: HashSet<String> =
        objects.iter().filter_map(stamp).map(str::to_owned).collect();
    if !committed.is_empty() {
        // The markers lie at the top of a partitioned folder, which may be above the prefix.
        let mut earlier = objects;
        let mut folders: Vec<_> = prefix.parts().collect();
        while folders.pop().is_some_and(|folder| folder.as_ref().contains('=')) {
            match store.list_with_delimiter(Some(&folders.iter().cloned().collect())).await {
                Ok(above) => earlier.extend(above.objects),
                Err(cause) if crate::credentials::is_denial(&cause.to_string()) => break,
                Err(cause) => return Err(cause),
            }
        }
        // An append may have ended since its first files were listed, so its files are listed anew.
        objects = list().await?;
        for uncommitted in earlier.iter().chain(&objects).filter_map(marked) {
            committed.remove(uncommitted);
        }
    }
    objects.retain(|object| {
        marked(object).is_none() && stamp(object).is_none_or(|stamp| committed.contains(stamp))
    });
    Ok(objects)
}
