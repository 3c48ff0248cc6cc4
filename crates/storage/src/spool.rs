//! A temporary file that holds all that came through a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use tempfile::{NamedTempFile, TempPath};

use crate::sniff;

pub(crate) struct Spool {
    pub path: PathBuf,
    /// The extension of the format that its first bytes suggest.
    pub extension: Option<&'static str>,
    _file: File,
    /// Its name in the temporary folder. It has none where the system can open it by its descriptor,
    /// and then not even a killed process leaves it behind.
    _name: Option<TempPath>,
}

impl Spool {
    pub fn fill(mut pipe: impl Read) -> io::Result<Self> {
        let (mut file, name) = NamedTempFile::with_prefix("craton-")?.into_parts();
        let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let (path, name) = if by_descriptor.exists() {
            drop(name);
            (by_descriptor, None)
        } else {
            (name.to_path_buf(), Some(name))
        };
        if io::copy(&mut pipe, &mut file)? == 0 {
            return Err(io::Error::other("nothing came through it"));
        }
        let extension = sniff::extension(File::open(&path)?)?;
        Ok(Self { path, extension, _file: file, _name: name })
    }
}
