//! A path on this machine, with the access policy that it was given under.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use craton_types::AccessPolicy;

/// A path on this machine. Whatever is listed, opened or written by it is checked against its
/// policy.
#[derive(Clone)]
pub struct LocalPath {
    path: PathBuf,
    access: AccessPolicy,
}

impl LocalPath {
    pub(crate) fn new(path: PathBuf, access: &AccessPolicy) -> Self {
        Self { path, access: access.clone() }
    }

    /// Another path under the same policy.
    pub(crate) fn with_path(&self, path: PathBuf) -> Self {
        Self::new(path, &self.access)
    }

    /// The policy that the path was given under.
    pub fn access(&self) -> &AccessPolicy {
        &self.access
    }

    /// The path, as messages show it.
    pub fn name(&self) -> String {
        name_under(&self.access, &self.path)
    }
}

/// What messages call `path`. In a policy's folder, that is its path from the folder.
pub(crate) fn name_under(access: &AccessPolicy, path: &Path) -> String {
    match access.folder().and_then(|folder| path.strip_prefix(folder).ok()) {
        Some(inner) if inner.as_os_str().is_empty() => ".".to_owned(),
        inner => inner.unwrap_or(path).display().to_string(),
    }
}

impl Deref for LocalPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for LocalPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
