//! Writing a folder of files atomically, or adding files to one.
//!
//! A local folder is staged beside its target and swapped with it in one step. An object store has
//! no such step, so there the files are written in place, and a marker hides them until all are whole.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use datafusion::common::{Result, plan_err};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use crate::blocking::run_blocking;
use crate::local_folder;
use crate::local_path::LocalPath;
use crate::location::Location;
use crate::markers::{APPENDING_MARKER, INCOMPLETE_MARKER, PARTITIONS_FILE};
use crate::parts::{PART, is_part, new_stamp};
use crate::staging::Staging;

/// New files for a folder, which readers do not see until they are [committed](Self::commit).
pub struct StagedFolder {
    /// Where the new files are to be written.
    pub location: Location,
    /// What the name of each new file must start with. Only digits and an extension may follow.
    pub prefix: String,
    commit_mode: CommitMode,
}

enum CommitMode {
    Swap(Staging, LocalPath),
    Add(Staging, LocalPath),
    RemoveMarker(String),
}

/// The path with its links followed, so that they stay, and without a slash at its end.
fn real_path(path: &LocalPath) -> LocalPath {
    path.with_path(path.canonicalize().unwrap_or_else(|_| path.components().collect()))
}

impl StagedFolder {
    /// Starts a folder that will replace `target`. It fails if that holds files which are not
    /// parts.
    pub async fn new(target: &Location) -> Result<Self> {
        let prefix = PART.to_owned();
        if let Location::Local(path) = target {
            let path = real_path(path);
            let staging = check_replaceable(&path).and_then(|()| Staging::new(&path));
            let staging =
                staging.map_err(|cause| target.error(format!("cannot write it: {cause}")))?;
            let location = Location::Local(path.with_path(staging.files()));
            return Ok(Self { location, prefix, commit_mode: CommitMode::Swap(staging, path) });
        }
        let old = files_in(target).await?;
        let is_own = |name: &String| {
            name == INCOMPLETE_MARKER || name == PARTITIONS_FILE || is_part(file_name(name))
        };
        let is_unfinished = old.iter().any(|it| it == INCOMPLETE_MARKER) && old.iter().all(is_own);
        if !(old.is_empty() || is_unfinished) {
            return plan_err!(
                "{}: a folder in an object store cannot be replaced at once\nhelp: write to a new one, or append",
                target.name()
            );
        }
        let staged = Self::in_place(target, prefix, INCOMPLETE_MARKER).await?;
        for name in old.iter().filter(|name| *name != INCOMPLETE_MARKER) {
            remove(target, name).await?;
        }
        Ok(staged)
    }

    /// Starts files that will be added to `target`, which need not exist. Writers of one local folder
    /// take turns, so this waits for any other.
    pub async fn appending(target: &Location) -> Result<Self> {
        let Location::Local(path) = target else {
            let stamp = new_stamp();
            let marker = format!("{APPENDING_MARKER}{stamp}");
            return Self::in_place(target, format!("{PART}{stamp}"), &marker).await;
        };
        let path = real_path(path);
        let staging = async {
            check_writable(&path)?;
            Staging::when_free(&path).await
        };
        let staging =
            staging.await.map_err(|cause| target.error(format!("cannot write it: {cause}")))?;
        Ok(Self {
            location: Location::Local(path.with_path(staging.files())),
            prefix: format!("{PART}{}", new_stamp()),
            commit_mode: CommitMode::Add(staging, path),
        })
    }

    async fn in_place(target: &Location, prefix: String, marker: &str) -> Result<Self> {
        let (store, path) = target.join(marker).in_store()?;
        store.put(&path, Vec::new().into()).await.map_err(|cause| target.error(cause))?;
        Ok(Self {
            location: target.clone(),
            prefix,
            commit_mode: CommitMode::RemoveMarker(marker.to_owned()),
        })
    }

    /// Checks that the staged folder holds all of `names`, and removes any other new files, which
    /// failed attempts have left.
    pub async fn keep_only(&self, names: &HashSet<&str>) -> Result<()> {
        let is_local = matches!(self.location, Location::Local(_));
        let mut found = 0;
        for name in files_in(&self.location).await? {
            let is_new = is_part(file_name(&name)) && file_name(&name).starts_with(&self.prefix);
            if names.contains(name.as_str()) {
                found += 1;
            } else if is_new || is_local {
                remove(&self.location, &name).await?;
            }
        }
        if found < names.len() {
            return Err(self.location.error(
                "it lacks files that were written there, as when workers do not share it or its names ignore letter case",
            ));
        }
        Ok(())
    }

    /// Discards the new files. Dropping the folder does too, but leaves them hidden in an object store.
    pub async fn abandon(self) {
        let is_append = self.prefix != PART;
        if let CommitMode::RemoveMarker(marker) = &self.commit_mode
            && is_append
            && self.keep_only(&HashSet::new()).await.is_ok()
        {
            let _ = remove(&self.location, marker).await;
        }
    }

    /// Makes the new files visible at the target.
    pub async fn commit(self) -> Result<()> {
        craton_types::interrupt::commit();
        let (staging, target, is_append) = match self.commit_mode {
            CommitMode::RemoveMarker(marker) => return remove(&self.location, &marker).await,
            CommitMode::Swap(staging, target) => (staging, target, false),
            CommitMode::Add(staging, target) => (staging, target, true),
        };
        run_blocking(move || {
            let new = staging.files();
            let committed = if is_append {
                local_folder::add(&new, &target)
            } else {
                check_replaceable(&target).and_then(|()| local_folder::swap(&new, &target))
            };
            committed
                .map_err(|cause| Location::Local(target).error(format!("cannot write it: {cause}")))
        })
        .await
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The paths of all files in and below `folder`, relative to it.
async fn files_in(folder: &Location) -> Result<Vec<String>> {
    if let Location::Local(root) = folder {
        let relative = |file: &Path| file.strip_prefix(root).unwrap_or(file).display().to_string();
        return Ok(local_folder::files_below(root)?.iter().map(|file| relative(file)).collect());
    }
    let (store, root) = folder.in_store()?;
    let relative = |object: object_store::ObjectMeta| {
        object.location.as_ref()[root.as_ref().len()..].trim_start_matches('/').to_owned()
    };
    store
        .list(Some(&root))
        .map_ok(relative)
        .try_collect()
        .await
        .map_err(|cause| folder.error(cause))
}

/// Removes the file at the relative path `name` in `folder`.
async fn remove(folder: &Location, name: &str) -> Result<()> {
    let file = folder.join(name);
    let Location::Local(path) = &file else {
        let (store, path) = file.in_store()?;
        return store.delete(&path).await.map_err(|cause| file.error(cause));
    };
    fs::remove_file(path)?;
    // This removes the subfolders that are left empty, and stops at the first that is not.
    let _ = path.ancestors().skip(1).take(name.matches('/').count()).try_for_each(fs::remove_dir);
    Ok(())
}

fn check_writable(folder: &Path) -> io::Result<()> {
    match fs::metadata(folder) {
        Ok(found) if !found.is_dir() => Err(io::Error::other("it is no folder")),
        Ok(found) if found.permissions().readonly() => Err(io::Error::other("it is read-only")),
        _ => Ok(()),
    }
}

/// Refuses a folder that holds anything which a write of the whole folder would not have made.
fn check_replaceable(folder: &Path) -> io::Result<()> {
    check_writable(folder)?;
    if !folder.exists() {
        return Ok(());
    }
    check_parts(folder, folder.join(PARTITIONS_FILE).is_file())
}

fn check_parts(folder: &Path, is_partitioned: bool) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if is_partitioned && name.contains('=') && entry.file_type()?.is_dir() {
            check_parts(&entry.path(), true)?;
        } else if !is_part(&name) && name != PARTITIONS_FILE && name != ".DS_Store" {
            return Err(io::Error::other(format!("it would be replaced, but holds {name}")));
        }
    }
    Ok(())
}
