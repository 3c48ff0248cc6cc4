//! Writing a folder of files atomically.
//!
//! A local folder is staged beside its target and swapped with it in one step. An object store has
//! no such step, so there the folder must be new, and holds a marker until it is complete.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use datafusion::common::{Result, plan_err};
use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::local_path::LocalPath;
use crate::location::Location;
use crate::markers::INCOMPLETE_MARKER;
use crate::staging::Staging;

/// The prefix of each file's name, which a number follows.
pub const PART: &str = "part-";
/// The fewest digits of the number in a file's name.
pub const DIGITS: usize = 5;

/// Whether a file is named like the ones written here. No other files are ever removed.
fn is_part(name: &str) -> bool {
    let number =
        name.strip_prefix(PART).and_then(|rest| rest.split_once('.')).map(|(number, _)| number);
    number.is_some_and(|number| {
        number.len() >= DIGITS && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// A new folder of files, which readers do not take for complete until it is
/// [committed](Self::commit).
pub struct StagedFolder {
    /// Where the new files are to be written.
    pub location: Location,
    commit_mode: CommitMode,
}

enum CommitMode {
    Swap { staging: Staging, target: LocalPath },
    RemoveMarker(Arc<dyn ObjectStore>, object_store::path::Path),
}

impl StagedFolder {
    /// Starts a folder that will replace `target`. It fails if that holds files which are not
    /// parts.
    pub async fn new(target: &Location) -> Result<Self> {
        let (location, commit_mode) = match target {
            Location::Local(path) => {
                let real = path.canonicalize().unwrap_or_else(|_| path.components().collect());
                let path = path.with_path(real);
                let staging = check_replaceable(&path).and_then(|()| Staging::new(&path));
                let staging =
                    staging.map_err(|cause| target.error(format!("cannot write it: {cause}")))?;
                (
                    Location::Local(path.with_path(staging.files())),
                    CommitMode::Swap { staging, target: path },
                )
            }
            Location::Object { store, path, .. } => {
                let old = store
                    .list(Some(path))
                    .map_ok(|object| object.location)
                    .try_collect::<Vec<_>>()
                    .await;
                let old = old.map_err(|cause| target.error(cause))?;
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
                store.put(&marker, Vec::new().into()).await.map_err(|cause| target.error(cause))?;
                for part in old.iter().filter(|old| is_own(old)) {
                    store.delete(part).await.map_err(|cause| target.error(cause))?;
                }
                (target.clone(), CommitMode::RemoveMarker(Arc::clone(store), marker))
            }
            Location::Http(_) => return Err(target.error("it is a web address")),
        };
        Ok(Self { location, commit_mode })
    }

    /// Checks that the staged folder holds all of `names`, and removes any other files, which
    /// failed attempts have left.
    pub async fn keep_only(&self, names: &HashSet<&str>) -> Result<()> {
        let mut found = 0;
        match &self.location {
            Location::Local(folder) => {
                for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
                    match entry.file_name().to_str().is_some_and(|name| names.contains(name)) {
                        true => found += 1,
                        false if entry.path().is_dir() => fs::remove_dir_all(entry.path())?,
                        false => fs::remove_file(entry.path())?,
                    }
                }
            }
            location => {
                let (store, path) = location.in_store()?;
                let objects = store.list(Some(&path)).try_collect::<Vec<_>>().await;
                for object in objects.map_err(|cause| location.error(cause))? {
                    match object.location.filename().filter(|name| is_part(name)) {
                        Some(name) if names.contains(name) => found += 1,
                        Some(_) => store
                            .delete(&object.location)
                            .await
                            .map_err(|cause| location.error(cause))?,
                        None => {}
                    }
                }
            }
        }
        if found == names.len() {
            Ok(())
        } else {
            Err(self
                .location
                .error("the client cannot see all the files that the workers wrote there"))
        }
    }

    /// Makes the new files visible at the target.
    pub async fn commit(self) -> Result<()> {
        craton_types::interrupt::check();
        match &self.commit_mode {
            CommitMode::RemoveMarker(store, marker) => {
                store.delete(marker).await.map_err(|cause| self.location.error(cause))
            }
            CommitMode::Swap { staging, target } => {
                swap(&staging.files(), target).map_err(|cause| {
                    Location::Local(target.clone()).error(format!("cannot replace it: {cause}"))
                })
            }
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
