//! A folder of files that is being written.
//!
//! A local one is made beside its target and swapped with it in one step. An object store has no
//! such step, so there the folder must be new, and holds a marker until it is whole.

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

/// A file's name is this, and a number of at least so many digits.
pub const PART: &str = "part-";
pub const DIGITS: usize = 5;

/// Whether a file is named as those written here are. No others are ever removed.
fn is_part(name: &str) -> bool {
    let number =
        name.strip_prefix(PART).and_then(|rest| rest.split_once('.')).map(|(number, _)| number);
    number.is_some_and(|number| {
        number.len() >= DIGITS && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

pub struct StagedFolder {
    /// Where the files are made.
    pub location: Location,
    ending: Ending,
}

enum Ending {
    Swap { staging: Staging, target: LocalPath },
    Unmark(Arc<dyn ObjectStore>, object_store::path::Path),
}

impl StagedFolder {
    pub async fn new(target: &Location) -> Result<Self> {
        let (location, ending) = match target {
            Location::Local(path) => {
                let real = path.canonicalize().unwrap_or_else(|_| path.components().collect());
                let path = path.with_path(real);
                let staging = check_replaceable(&path).and_then(|()| Staging::new(&path));
                let staging =
                    staging.map_err(|cause| target.error(format!("cannot write it: {cause}")))?;
                (
                    Location::Local(path.with_path(staging.files())),
                    Ending::Swap { staging, target: path },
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
                (target.clone(), Ending::Unmark(Arc::clone(store), marker))
            }
            Location::Http(_) => return Err(target.error("it is a web address")),
        };
        Ok(Self { location, ending })
    }

    /// Makes sure that the draft holds just `names`, removing what failed attempts have left.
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

    pub async fn commit(self) -> Result<()> {
        match &self.ending {
            Ending::Unmark(store, marker) => {
                store.delete(marker).await.map_err(|cause| self.location.error(cause))
            }
            Ending::Swap { staging, target } => swap(&staging.files(), target).map_err(|cause| {
                Location::Local(target.clone()).error(format!("cannot replace it: {cause}"))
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
