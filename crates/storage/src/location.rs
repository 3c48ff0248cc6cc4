//! A path or URL, and what messages may show of it.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use craton_types::AccessPolicy;
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err};
use datafusion::error::DataFusionError;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::credentials;
use crate::local_path::LocalPath;
use crate::redact::{shown, split_scheme};

/// Where a file or folder is, whether or not it exists. It is not `Debug`, since a URL may hold
/// secrets.
#[derive(Clone)]
pub enum Location {
    /// A path on this machine.
    Local(LocalPath),
    /// An `http` or `https` URL.
    Http(Url),
    /// An object, or a prefix of objects, in an object store.
    Object {
        /// A client for the store.
        store: Arc<dyn ObjectStore>,
        /// The URL of the store's root, without a slash at the end.
        root: String,
        /// The key within the store.
        path: Path,
    },
}

impl Location {
    /// Reads a path or URL, unless `access` refuses it. The key in an object store's URL is taken
    /// as it is written.
    pub async fn parse(text: &str, access: &AccessPolicy) -> Result<Self> {
        let local = |path| Self::Local(LocalPath::new(path, access));
        if access.is_confined() {
            let path = access.folder().map_or_else(|| text.into(), |folder| folder.join(text));
            let checked = match split_scheme(text) {
                Some(_) => Err("this server reads no URL\nhelp: give a path in its folder".into()),
                None => access.check_read(&path).map_err(|cause| cause.to_string()),
            };
            checked.map_err(|cause| plan_datafusion_err!("{}: {cause}", shown(text)))?;
            return Ok(local(path));
        }
        let Some((scheme, rest)) = split_scheme(text) else {
            return Ok(local(match (text.strip_prefix("~/"), std::env::home_dir()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => PathBuf::from(text),
            }));
        };
        let invalid = |cause: &dyn Display| {
            plan_datafusion_err!("{} is not a valid location: {cause}", shown(text))
        };
        let parse = |text: &str| Url::parse(text).map_err(|cause| invalid(&cause));
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => Ok(Self::Http(parse(text)?)),
            "file" => {
                parse(text)?.to_file_path().map(local).map_err(|()| invalid(&"it has a host"))
            }
            scheme => {
                let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
                let root = format!("{scheme}://{host}");
                crate::hosts::check(&root)
                    .map_err(|cause| exec_datafusion_err!("{}: {cause}", shown(text)))?;
                let store = credentials::connect(&parse(&root)?).await?;
                let path = Path::parse(key).map_err(|cause| invalid(&cause))?;
                Ok(Self::Object { store, root, path })
            }
        }
    }

    /// The policy that it was given under. Only an unrestricted one lets a location be remote.
    pub fn access(&self) -> AccessPolicy {
        match self {
            Self::Local(path) => path.access().clone(),
            Self::Http(_) | Self::Object { .. } => AccessPolicy::UNRESTRICTED,
        }
    }

    /// The path or URL without secrets, for messages.
    pub fn name(&self) -> String {
        match self {
            Self::Local(path) => path.name(),
            Self::Http(url) => percent_decode_str(&shown(url.as_str())).decode_utf8_lossy().into(),
            Self::Object { root, path, .. } => format!("{}/{path}", shown(root)),
        }
    }

    /// The same location with another extension.
    pub fn with_extension(&self, extension: &str) -> Self {
        let renamed = |path: &str| {
            format!("{}.{extension}", path.rsplit_once('.').map_or(path, |(stem, _)| stem))
        };
        match self {
            Self::Local(path) => Self::Local(path.with_path(path.with_extension(extension))),
            Self::Http(url) => {
                let mut other = url.clone();
                other.set_path(&renamed(url.path()));
                Self::Http(other)
            }
            Self::Object { path, .. } => self.at(Path::parse(renamed(path.as_ref())).ok()),
        }
    }

    /// The location of `name`, relative to this file's folder.
    pub fn beside(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.with_path(path.with_file_name(name))),
            Self::Http(url) => {
                // Only the path may change, or a token in the query could go to another server.
                let mut other = url.clone();
                let folder = url.path().rsplit_once('/').unwrap_or_default().0;
                other.set_path(&format!("{folder}/{name}"));
                Self::Http(other)
            }
            Self::Object { path, .. } => {
                let folder = path.as_ref().rsplit_once('/').unwrap_or_default().0;
                self.at(Path::parse(format!("{folder}/{name}")).ok())
            }
        }
    }

    /// The folder that holds it. A web address has none, and neither has the root of a store.
    pub fn parent(&self) -> Option<Self> {
        match self {
            Self::Local(path) => Some(Self::Local(path.with_path(path.parent()?.to_owned()))),
            Self::Http(_) => None,
            Self::Object { path, .. } => {
                let mut parts: Vec<_> = path.parts().collect();
                parts.pop()?;
                Some(self.at(Some(parts.into_iter().collect())))
            }
        }
    }

    /// An object store that holds this location, and its path there.
    pub fn in_store(&self) -> Result<(Arc<dyn ObjectStore>, Path)> {
        match self {
            Self::Local(path) => {
                let path = Path::from_absolute_path(
                    path.canonicalize().or_else(|_| std::path::absolute(path))?,
                );
                Ok((Arc::new(LocalFileSystem::new()), path.map_err(|cause| self.error(cause))?))
            }
            Self::Http(_) => Err(self.error("a web address is no folder")),
            Self::Object { store, path, .. } => Ok((Arc::clone(store), path.clone())),
        }
    }

    /// The location of `name` in this folder.
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.with_path(path.join(name))),
            Self::Http(_) => self.clone(),
            Self::Object { path, .. } => self.at(Path::parse(format!("{path}/{name}")).ok()),
        }
    }

    /// The object at `other` in the same store. Without one, it is this location.
    pub fn at(&self, other: Option<Path>) -> Self {
        match (self.clone(), other) {
            (Self::Object { store, root, .. }, Some(path)) => Self::Object { store, root, path },
            (same, _) => same,
        }
    }

    /// Like [`Self::error`] for a failure of its object store, which is noted if the store is down.
    pub(crate) fn store_error(&self, cause: object_store::Error) -> DataFusionError {
        #[cfg(feature = "cloud")]
        if let Self::Object { root, .. } = self {
            crate::hosts::note_store_error(root, &cause);
        }
        self.error(cause)
    }

    /// An error that names this location. Libraries quote whole URLs, so any in `cause` are
    /// redacted.
    pub fn error(&self, cause: impl Display) -> DataFusionError {
        let words: Vec<String> = cause.to_string().split_whitespace().map(shown).collect();
        let cause = words.join(" ");
        let help = match self {
            Self::Object { root, .. } if credentials::is_denial(&cause) => credentials::help(root),
            _ => "",
        };
        exec_datafusion_err!("{}: {cause}{help}", self.name())
    }
}
