//! Temporary folders, for files that must have a path.
//!
//! A process that is killed cannot remove its folders. So each is locked while it is in use, and
//! whoever makes the next one removes those that are not.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = "craton-scratch-";

/// A folder in `TMPDIR` that only its user can read. It is removed when it is dropped.
#[derive(Debug)]
pub struct ScratchFolder {
    folder: TempDir,
    _lock: File,
}

impl ScratchFolder {
    /// Makes an empty folder, and removes those that killed processes have left.
    pub fn new() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    fn new_in(parent: &Path) -> io::Result<Self> {
        loop {
            let private = Permissions::from_mode(0o700);
            let folder =
                tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
            // Until the folder is locked, another process may take it for an abandoned one.
            let lock = match File::open(folder.path()) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) || !folder.path().exists() {
                continue;
            }
            remove_abandoned(parent, folder.path(), lock.metadata()?.uid());
            return Ok(Self { folder, _lock: lock });
        }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes the scratch folders of `user` that nothing has locked. Links are not followed.
fn remove_abandoned(parent: &Path, own: &Path, user: u32) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && Some(entry.file_name().as_os_str()) != own.file_name()
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user);
        if is_scratch
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            // What cannot be removed now is tried again next time.
            _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
#[test]
fn a_new_folder_removes_only_the_abandoned_ones() -> io::Result<()> {
    let parent = tempfile::tempdir()?;
    let in_use = ScratchFolder::new_in(parent.path())?;
    let [abandoned, other, link] = ["craton-scratch-old", "craton-data", "craton-scratch-link"]
        .map(|it| parent.path().join(it));
    for folder in [&abandoned, &other] {
        fs::create_dir(folder)?;
        fs::write(folder.join("rows"), "1")?;
    }
    std::os::unix::fs::symlink(&other, &link)?;
    let new = ScratchFolder::new_in(parent.path())?;
    assert!(!abandoned.exists());
    assert!(in_use.path().exists() && new.path().exists() && link.join("rows").exists());
    Ok(())
}
