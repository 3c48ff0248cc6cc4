//! A folder of files that is being written.
//!
//! A local one is made beside its target and swapped with it in one step. An object store has no
//! such step, so there the folder must be new, and holds a marker until it is whole.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::staging::Staging;
use crate::location::Place;
use crate::scan::Batches;

/// The rows of each file, unless the options say otherwise.
pub(super) const FILE_ROWS: usize = 8 << 20;

/// A file's name is this, and a number of at least so many digits.
pub(super) const PART: &str = "part-";
pub(super) const DIGITS: usize = 5;

/// Readers refuse a folder that holds a file of this name.
pub(crate) const INCOMPLETE_MARKER: &str = "_INCOMPLETE";

/// Whether a file is named as those written here are. No others are ever removed.
fn is_part(name: &str) -> bool {
    let number =
        name.strip_prefix(PART).and_then(|rest| rest.split_once('.')).map(|(number, _)| number);
    number.is_some_and(|number| {
        number.len() >= DIGITS && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

pub(super) struct FolderDraft {
    /// Where the files are made.
    pub place: Place,
    ending: Ending,
}

enum Ending {
    Swap { staging: Staging, target: PathBuf },
    Unmark(Arc<dyn ObjectStore>, object_store::path::Path),
}

impl FolderDraft {
    pub async fn new(target: &Place) -> Result<Self> {
        let (place, ending) = match target {
            Place::Local(path) => {
                let path = path.canonicalize().unwrap_or_else(|_| path.components().collect());
                let staging = check_replaceable(&path).and_then(|()| Staging::new(&path));
                let staging =
                    staging.map_err(|cause| target.fault(format!("cannot write it: {cause}")))?;
                (Place::Local(staging.files()), Ending::Swap { staging, target: path })
            }
            Place::Object { store, path, .. } => {
                let old = store
                    .list(Some(path))
                    .map_ok(|object| object.location)
                    .try_collect::<Vec<_>>()
                    .await;
                let old = old.map_err(|cause| target.fault(cause))?;
                let marker = path.clone().join(INCOMPLETE_MARKER);
                let is_own = |old: &object_store::path::Path| old.filename().is_some_and(is_part);
                let is_unfinished =
                    old.contains(&marker) && old.iter().all(|old| *old == marker || is_own(old));
                if !(old.is_empty() || is_unfinished) {
                    return plan_err!(
                        "{}: a folder in an object store cannot be replaced at once\nhelp: write to a new one",
                        target.name()
                    );
                }
                store.put(&marker, Vec::new().into()).await.map_err(|cause| target.fault(cause))?;
                for part in old.iter().filter(|old| is_own(old)) {
                    store.delete(part).await.map_err(|cause| target.fault(cause))?;
                }
                (target.clone(), Ending::Unmark(Arc::clone(store), marker))
            }
            Place::Http(_) => return Err(target.fault("it is a web address")),
        };
        Ok(Self { place, ending })
    }

    /// Makes sure that the draft holds just `names`, removing what failed attempts have left.
    pub async fn keep_only(&self, names: &HashSet<&str>) -> Result<()> {
        let mut found = 0;
        match &self.place {
            Place::Local(folder) => {
                for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
                    match entry.file_name().to_str().is_some_and(|name| names.contains(name)) {
                        true => found += 1,
                        false if entry.path().is_dir() => fs::remove_dir_all(entry.path())?,
                        false => fs::remove_file(entry.path())?,
                    }
                }
            }
            place => {
                let (store, path) = place.in_store()?;
                let objects = store.list(Some(&path)).try_collect::<Vec<_>>().await;
                for object in objects.map_err(|cause| place.fault(cause))? {
                    match object.location.filename().filter(|name| is_part(name)) {
                        Some(name) if names.contains(name) => found += 1,
                        Some(_) => store
                            .delete(&object.location)
                            .await
                            .map_err(|cause| place.fault(cause))?,
                        None => {}
                    }
                }
            }
        }
        if found == names.len() {
            Ok(())
        } else {
            Err(self
                .place
                .fault("the client cannot see all the files that the workers wrote there"))
        }
    }

    pub async fn commit(self) -> Result<()> {
        match &self.ending {
            Ending::Unmark(store, marker) => {
                store.delete(marker).await.map_err(|cause| self.place.fault(cause))
            }
            Ending::Swap { staging, target } => swap(&staging.files(), target).map_err(|cause| {
                Place::Local(target.clone()).fault(format!("cannot replace it: {cause}"))
            }),
        }
    }
}

fn check_replaceable(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    if fs::metadata(folder)?.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if !is_part(&name.to_string_lossy()) && name != ".DS_Store" {
            return Err(io::Error::other(format!(
                "it would be replaced, but holds {}",
                name.display()
            )));
        }
    }
    Ok(())
}

fn swap(new: &Path, target: &Path) -> io::Result<()> {
    check_replaceable(target)?;
    let Ok(old) = fs::metadata(target) else { return fs::rename(new, target) };
    for entry in fs::read_dir(new)? {
        fs::File::open(entry?.path())?.sync_all()?;
    }
    fs::set_permissions(new, old.permissions())?;
    // A plain rename replaces an empty folder, on any file system.
    fs::rename(new, target)
        .or_else(|_| Ok(renameat_with(CWD, new, CWD, target, RenameFlags::EXCHANGE)?))
}

/// The batches with a cut after every `rows` rows.
pub(super) fn cut_every(batches: Batches, rows: usize) -> Batches {
    let mut room = rows;
    let cut = move |mut batch: RecordBatch| {
        let mut pieces = Vec::new();
        while batch.num_rows() >= room {
            pieces.extend([batch.slice(0, room), batch.slice(0, 0)]);
            (batch, room) = (batch.slice(room, batch.num_rows() - room), rows);
        }
        room -= batch.num_rows();
        pieces.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        stream::iter(pieces.into_iter().map(Ok))
    };
    batches.map_ok(cut).try_flatten().boxed()
}
