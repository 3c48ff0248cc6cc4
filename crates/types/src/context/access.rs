//! Which files and hosts a session's queries may reach.
//!
//! A server runs other people's SQL, in which any string may be a path. So no string becomes a
//! location without a policy, and a location keeps that policy for whatever is found or written by it.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, plan_err};

use crate::crs::FileBan;

/// Which files and hosts a session's queries may reach. It is cheap to clone.
///
/// It has no `Default`, so that each use must say which policy it means.
#[derive(Debug, Clone)]
pub struct AccessPolicy(Scope);

#[derive(Debug, Clone)]
enum Scope {
    Everything,
    Folder(Arc<Confinement>),
    Nothing,
}

#[derive(Debug)]
struct Confinement {
    /// The folder's absolute path, with no link in it.
    root: PathBuf,
    allows_writes: bool,
    /// The files and folders that may not be written even so, with no link in their paths.
    protected: Vec<PathBuf>,
    _crs_files: FileBan,
}

impl AccessPolicy {
    /// Whatever the process itself may reach.
    pub const UNRESTRICTED: Self = Self(Scope::Everything);

    /// No file and no host. It is the policy of a state that was not made by a session.
    pub const NOTHING: Self = Self(Scope::Nothing);

    /// Only the files in `folder`, from which relative paths start. Its hidden files and folders,
    /// URLs and web services are refused, and so are the formats that name other files.
    ///
    /// A CRS is resolved and cached for the whole process. So for as long as this policy or a clone
    /// of it exists, every session refuses the CRS definitions that name a file.
    pub fn confined_to(folder: &Path, allows_writes: bool) -> io::Result<Self> {
        let root = folder.canonicalize()?;
        if !root.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let confinement =
            Confinement { root, allows_writes, protected: Vec::new(), _crs_files: FileBan::new() };
        Ok(Self(Scope::Folder(Arc::new(confinement))))
    }

    /// The same policy, under which a confined query cannot replace these files of a database, nor
    /// write within these folders.
    pub fn protecting(&self, paths: &[PathBuf]) -> Self {
        let Scope::Folder(own) = &self.0 else { return self.clone() };
        Self(Scope::Folder(Arc::new(Confinement {
            root: own.root.clone(),
            allows_writes: own.allows_writes,
            protected: paths.iter().filter_map(|path| destination(path)).collect(),
            _crs_files: FileBan::new(),
        })))
    }

    /// Whether it refuses anything.
    pub fn is_confined(&self) -> bool {
        !matches!(self.0, Scope::Everything)
    }

    /// The absolute path of the folder that it confines queries to, if there is one.
    pub fn folder(&self) -> Option<&Path> {
        match &self.0 {
            Scope::Folder(confinement) => Some(&confinement.root),
            Scope::Everything | Scope::Nothing => None,
        }
    }

    /// Whether any file may be written.
    pub fn allows_writes(&self) -> bool {
        match &self.0 {
            Scope::Everything => true,
            Scope::Folder(confinement) => confinement.allows_writes,
            Scope::Nothing => false,
        }
    }

    /// Refuses a path that leads out of the folder, or that has or leads to a hidden name within
    /// it. The words are the same whether or not the path exists.
    pub fn check_read(&self, path: &Path) -> io::Result<()> {
        let root = match &self.0 {
            Scope::Everything => return Ok(()),
            Scope::Folder(confinement) => &confinement.root,
            Scope::Nothing => {
                return Err(denied("the query has no access policy, so it can open no file"));
            }
        };
        let is_hidden = |path: &Path| path.strip_prefix(root).is_ok_and(has_hidden_name);
        let end = destination(path).filter(|end| end.starts_with(root));
        if is_hidden(path) || end.as_deref().is_some_and(is_hidden) {
            return Err(denied(
                "this server refuses hidden names, and links to them\n\
                 help: give a path in which no name starts with a dot",
            ));
        }
        end.map(drop).ok_or_else(|| {
            denied("it is outside the folder being served\nhelp: give a path within it, without ..")
        })
    }

    /// Refuses a write unless writes are allowed and `path` is within the folder.
    pub fn check_write(&self, path: &Path) -> io::Result<()> {
        if let Scope::Folder(confinement) = &self.0 {
            if !confinement.allows_writes {
                return Err(denied("the server is read-only\nhelp: start it with --allow-writes"));
            }
            // The folder's staged replacement would lie beside it, and so outside it.
            if destination(path).as_ref() == Some(&confinement.root) {
                return Err(denied("it is the folder being served\nhelp: name a folder within it"));
            }
            let overlaps = |end: PathBuf| {
                confinement.protected.iter().any(|it| end.starts_with(it) || it.starts_with(&end))
            };
            if destination(path).is_some_and(overlaps) {
                return Err(denied("the server's database is there\nhelp: name another path"));
            }
        }
        self.check_read(path)
    }

    /// Refuses a web service. A confined query must not borrow the process's network or credentials.
    pub fn check_network(&self) -> Result<()> {
        if self.is_confined() {
            return plan_err!(
                "this server reads only the files of its own folder, and no web service"
            );
        }
        Ok(())
    }
}

/// Where `path` leads, whether or not its end exists. It is `None` if that cannot be told.
fn destination(path: &Path) -> Option<PathBuf> {
    if path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let path = std::path::absolute(path).ok()?;
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

fn has_hidden_name(path: &Path) -> bool {
    path.components().any(
        |part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b".")),
    )
}

fn denied(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause)
}
