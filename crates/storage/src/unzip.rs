//! Reading the members of a zip archive, with a limit on how far they may expand.

use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

/// Deflate cannot compress by more than about 1,030 to 1. Only a zip bomb with overlapping members
/// exceeds this.
const MAX_RATIO: u64 = 2000;

/// Decompresses each file of an archive of `size` bytes into the writer that `open` gives for it,
/// which also verifies its checksum. `open` gets the file's path, or `None` if that path leads
/// outside the archive.
pub fn copy_zip_members<W: Write>(
    archive: impl Read + Seek,
    size: u64,
    mut open: impl FnMut(Option<PathBuf>) -> io::Result<W>,
) -> io::Result<()> {
    let mut room = size.saturating_mul(MAX_RATIO);
    let mut archive = zip::ZipArchive::new(archive)?;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let path = member.enclosed_name();
        if member.is_dir() && path.is_some() {
            continue;
        }
        room -= io::copy(&mut member.by_ref().take(room), &mut open(path)?)?;
        if room == 0 {
            return Err(io::Error::other(format!("it holds over {MAX_RATIO} times its own size")));
        }
    }
    Ok(())
}
