//! Replacing a local folder, or adding a tree of files to it, in one step.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

/// The files in and below `folder`. No link is followed.
pub(crate) fn files_below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.append(&mut files_below(&entry.path())?);
        } else {
            files.push(entry.path());
        }
    }
    Ok(files)
}

/// Puts the folder `new` in the place of `target`. Whatever was there is left at `new`.
pub(crate) fn swap(new: &Path, target: &Path) -> io::Result<()> {
    let Ok(old) = fs::metadata(target) else { return fs::rename(new, target) };
    // The new data must survive a loss of power before the old is removed.
    sync_files(new)?;
    fs::set_permissions(new, old.permissions())?;
    // A plain rename replaces an empty folder, on any file system.
    fs::rename(new, target).or_else(|_| exchange(new, target))
}

fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    match renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Err(io::Error::other(
            "its file system cannot swap two folders in one step; write to a new folder, or append one file at a time",
        )),
        swapped => Ok(swapped?),
    }
}

fn sync_files(folder: &Path) -> io::Result<()> {
    files_below(folder)?.iter().try_for_each(|file| fs::File::open(file)?.sync_all())
}

/// Adds the files below `new` to `target`, which has none of their names.
///
/// One new file, or one new folder, takes one rename. Otherwise `new` gets a hard link to each old
/// file, and the two folders change places.
pub(crate) fn add(new: &Path, target: &Path) -> io::Result<()> {
    // A file that a loss of power has emptied would make the old rows unreadable too.
    sync_files(new)?;
    let mut moves = Vec::new();
    find_moves(new, target, &mut moves)?;
    if let [(from, to)] = &moves[..] {
        return fs::rename(from, to);
    }
    link_missing(target, new)?;
    exchange(new, target)?;
    // Another program may have added files to the old folder meanwhile. The append has happened,
    // so it must not be reported as failed.
    let _ = link_missing(new, target);
    Ok(())
}

/// The outermost entries of `new` that `target` lacks, each with its place there.
fn find_moves(new: &Path, target: &Path, moves: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    match target.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            moves.push((new.to_owned(), target.to_owned()));
            Ok(())
        }
        Ok(old) if old.is_dir() && new.is_dir() => fs::read_dir(new)?.try_for_each(|entry| {
            let entry = entry?;
            find_moves(&entry.path(), &target.join(entry.file_name()), moves)
        }),
        Ok(_) => Err(io::Error::other(format!(
            "{} is a file or a link, where a folder is needed",
            target.file_name().unwrap_or_default().display()
        ))),
        Err(cause) => Err(cause),
    }
}

/// Gives the folder `to` each file below `from` that it lacks, and the permissions of each folder.
fn link_missing(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let twin = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            fs::create_dir_all(&twin)?;
            link_missing(&entry.path(), &twin)?;
        } else if twin.symlink_metadata().is_err() {
            // Not every file system has hard links, and Linux allows none to another user's file.
            fs::hard_link(entry.path(), &twin).or_else(|_| match entry.path().read_link() {
                Ok(destination) => std::os::unix::fs::symlink(destination, &twin),
                Err(_) => fs::copy(entry.path(), &twin).map(drop),
            })?;
        }
    }
    fs::set_permissions(to, fs::metadata(from)?.permissions())
}
