//! The staging folder: a hidden folder beside a local target, in which its new files are made.
//!
//! One file replaces its target with one rename. A Shapefile's parts take several, so they are
//! first marked as *committed*. The `.shp` is then emptied, the sidecars are moved, and the new
//! `.shp` comes last: no program can read old parts with new ones. If the process is killed on the
//! way, readers find the rest of the new parts through [`Committed`], and the next writer moves
//! them.
//!
//! Anybody may have left a folder of this name, for example by extracting an archive. So no link in
//! it is followed, and nothing is moved out of it but the parts of its own target.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::local_path::LocalPath;

/// A staging folder's name is a dot, its target's name, and this.
const SUFFIX: &str = ".craton-draft";
/// The entries of a staging folder: its lock, the folder of new files, and the marker that they are
/// committed.
const LOCK: &str = "lock";
const FILES: &str = "files";
const COMMITTED: &str = "committed";
/// The empty file that is about to stand in for a `.shp`.
const PLACEHOLDER: &str = "placeholder";
/// An empty file with this extension among the new ones is a tombstone: the old file that it is
/// named for is to be removed.
pub(crate) const REMOVAL: &str = "removed";

/// The extensions of the sidecars that a write replaces or removes beside a `.shp`. They include
/// other programs' indexes, which would describe the old rows.
pub const SIDECARS: [&str; 8] = ["cpg", "dbf", "prj", "qix", "qpj", "sbn", "sbx", "shx"];

/// The staging folders that this process holds.
fn held() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes a staging folder, unless its files are yet to be moved into place.
fn discard(folder: &Path) {
    if is_plain_file(&folder.join(COMMITTED)) {
        return;
    }
    // The lock goes last. Once it has gone, the next writer may make a new one and stage its own files.
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name() != LOCK) {
        let _ = clear(&entry.path());
    }
    let _ = clear(&folder.join(LOCK));
    let _ = fs::remove_dir(folder);
}

fn folder_of(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default();
    target.with_file_name(format!(".{}{SUFFIX}", name.display()))
}

/// Where `path` will be once the staged folders that it lies in are committed.
///
/// An access policy refuses hidden names, so no client can name a staging folder. The files that the
/// engine makes in one are judged by this path instead, and its own hidden files by their folder.
fn once_committed(path: &Path) -> PathBuf {
    let mut committed = PathBuf::new();
    let mut is_staged = false;
    let mut names = path.iter().peekable();
    while let Some(name) = names.next() {
        let staged = name.to_str().and_then(|name| name.strip_prefix('.')?.strip_suffix(SUFFIX));
        match staged {
            Some(target) if names.next_if(|next| *next == FILES).is_some() => {
                committed.push(target);
                is_staged = true;
            }
            _ if is_staged && name.as_encoded_bytes().starts_with(b".craton-") => {}
            _ => committed.push(name),
        }
    }
    committed
}

fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}

fn is_plain_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Removes whatever is at `path`. A link is removed without being followed.
fn clear(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// The replacement of a Shapefile that has been committed, but whose parts are not all in place.
pub struct Committed {
    files: PathBuf,
}

/// What a committed replacement has yet to do to one part.
pub enum Pending {
    /// Move the new part, which is at this path, over the old one.
    Move(PathBuf),
    /// Remove the old part, which has no new counterpart.
    Removal,
}

impl Committed {
    /// The unfinished replacement of `target`, unless another program has written `target` since.
    /// This changes nothing on disk.
    pub fn of(target: &Path) -> Option<Self> {
        let folder = folder_of(target);
        let files = folder.join(FILES);
        let mark = folder.join(COMMITTED).symlink_metadata().ok()?;
        let is_outdated = target
            .metadata()
            .is_ok_and(|old| old.len() > 0 && old.modified().ok() > mark.modified().ok());
        let has_no_link = mark.is_file() && is_plain_folder(&folder) && is_plain_folder(&files);
        (has_no_link && !is_outdated).then_some(Self { files })
    }

    /// What is pending for `part`, which is the target or one of its sidecars.
    pub fn pending(&self, part: &Path) -> Option<Pending> {
        let new = self.files.join(part.file_name()?);
        if is_plain_file(&new) {
            return Some(Pending::Move(new));
        }
        is_plain_file(&new.with_added_extension(REMOVAL)).then_some(Pending::Removal)
    }
}

/// Makes the staging folder and takes its lock, unless another writer holds or is just removing it.
fn lock_file(folder: &Path) -> io::Result<Option<File>> {
    fs::create_dir_all(folder.parent().unwrap_or(folder))?;
    if let Err(cause) = fs::create_dir(folder)
        && cause.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(cause);
    }
    let path = folder.join(LOCK);
    let mut options = File::options();
    options.read(true).append(true).create(true).custom_flags(libc::O_NOFOLLOW);
    let lock = match options.open(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    // Where the file system has no locks, a second writer of the same target goes undetected.
    if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        return Ok(None);
    }
    let inode = lock.metadata()?.ino();
    Ok(path.metadata().is_ok_and(|current| current.ino() == inode).then_some(lock))
}

/// A staging folder that is locked, and removed when dropped.
pub(crate) struct Staging {
    target: PathBuf,
    folder: PathBuf,
    _lock: File,
}

impl Staging {
    /// Locks the staging folder of `target`, and finishes or clears what a killed process has left
    /// there.
    pub fn new(target: &LocalPath) -> io::Result<Self> {
        target.access().check_write(&once_committed(target))?;
        let folder = folder_of(target);
        let lock_path = folder.join(LOCK);
        if let Some(link) = [&folder, &lock_path].into_iter().find(|path| path.is_symlink()) {
            let link = link.display();
            return Err(io::Error::other(format!("{link} is a link\nhelp: remove it")));
        }
        let busy = || io::Error::new(io::ErrorKind::WouldBlock, "another process is writing it");
        let lock = lock_file(&folder)?.ok_or_else(busy)?;
        held().insert(folder.clone());
        let staging = Self { target: target.to_path_buf(), folder, _lock: lock };
        if Committed::of(target).is_some() {
            staging.move_parts()?;
        }
        clear(&staging.folder.join(COMMITTED))?;
        clear(&staging.files())?;
        fs::create_dir(staging.files())?;
        Ok(staging)
    }

    /// Like [`Self::new`], but waits for as long as another writer holds the folder.
    pub async fn when_free(target: &LocalPath) -> io::Result<Self> {
        const PAUSE: Duration = Duration::from_millis(10);
        loop {
            match Self::new(target) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    tokio::time::sleep(PAUSE).await
                }
                outcome => return outcome,
            }
        }
    }

    pub fn files(&self) -> PathBuf {
        self.folder.join(FILES)
    }

    /// Replaces a Shapefile's old parts with the new ones.
    pub fn commit_parts(&self) -> io::Result<()> {
        if let Some(folder) = self.sidecars().find(|old| is_plain_folder(old)) {
            return Err(io::Error::other(format!("{} is a folder", folder.display())));
        }
        // The lock keeps `discard_all` from removing files while they are being marked as
        // committed.
        let lock = held();
        File::create_new(self.folder.join(COMMITTED))?;
        drop(lock);
        self.move_parts()
    }

    fn sidecars(&self) -> impl Iterator<Item = PathBuf> {
        let spellings = SIDECARS.into_iter().flat_map(|it| [it.to_owned(), it.to_uppercase()]);
        spellings.map(|extension| self.target.with_extension(extension))
    }

    /// Does what is pending, and then removes the marker. It is idempotent, so it can resume after
    /// a crash.
    fn move_parts(&self) -> io::Result<()> {
        let committed = Committed { files: self.files() };
        if matches!(committed.pending(&self.target), Some(Pending::Move(_))) {
            let placeholder = self.folder.join(PLACEHOLDER);
            clear(&placeholder)?;
            File::create_new(&placeholder)?;
            fs::rename(placeholder, &self.target)?;
        }
        for part in self.sidecars().chain([self.target.clone()]) {
            match committed.pending(&part) {
                Some(Pending::Move(new)) => fs::rename(new, part)?,
                Some(Pending::Removal) if part.exists() => fs::remove_file(part)?,
                _ => {}
            }
        }
        fs::remove_file(self.folder.join(COMMITTED))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        held().remove(&self.folder);
        discard(&self.folder);
    }
}

/// Removes every local staged file, for a process that must end before their writers can drop them.
pub fn discard_all() {
    held().iter().for_each(|folder| discard(folder));
}
