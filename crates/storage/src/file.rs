//! An existing file, on disk, on a web server or in an object store.

use std::fmt::{self, Display};
use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use craton_types::AccessPolicy;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::credentials::is_denial;
use crate::http::{self, HttpError, Version};
use crate::local_path::LocalPath;
use crate::location::Location;
use crate::scratch::ScratchFolder;
use crate::spool::Spool;

const DOWNLOAD_BLOCK: usize = 8 << 20;
const CONCURRENT_BLOCKS: usize = 8;
const MISSING: &str = "no such file or folder";

/// A file, pinned to the version that was found. Reading it after it has changed is an error.
#[derive(Clone)]
pub struct StoredFile {
    /// The path or URL without secrets, for messages.
    pub name: String,
    /// The last part of `name`, or the file name that its server suggested.
    pub file_name: String,
    /// The size in bytes.
    pub size: u64,
    /// Where the file was found.
    pub location: Location,
    access: Access,
    /// The temporary file that it is read from, if it came through a pipe.
    spool: Option<Arc<Spool>>,
}

#[derive(Clone)]
enum Access {
    Disk {
        path: PathBuf,
        modified: SystemTime,
        /// Keeps the temporary folder of a download or an extracted archive alive as long as its
        /// files.
        _scratch: Option<Arc<ScratchFolder>>,
    },
    Object(Arc<dyn ObjectStore>, ObjectMeta),
    Http(url::Url, Version),
}

impl fmt::Debug for StoredFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl StoredFile {
    fn new(location: Location, size: u64, access: Access) -> Self {
        let name = location.name();
        let file_name =
            name.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
        Self { name, file_name, size, location, access, spool: None }
    }

    /// A file on disk, or a folder that is one data set.
    ///
    /// It must have been made by the engine, or found by a location that `policy` allowed.
    pub fn on_disk(
        path: &Path,
        scratch: Option<Arc<ScratchFolder>>,
        policy: &AccessPolicy,
    ) -> io::Result<Self> {
        crate::confinement::check_found(path, policy)?;
        // Opening a file shows early that it cannot be read. One in a partition may never be needed.
        let is_in_partition = path.parent().is_some_and(|it| it.to_string_lossy().contains('='));
        let stat =
            if is_in_partition { path.metadata() } else { fs::File::open(path)?.metadata() }?;
        let modified = stat.modified()?;
        let whole = std::path::absolute(path)?;
        let access = Access::Disk { path: whole, modified, _scratch: scratch };
        Ok(Self::new(Location::Local(LocalPath::new(path.to_owned(), policy)), stat.len(), access))
    }

    /// What came through the pipe at `location`.
    pub(crate) fn spooled(location: Location, spool: Arc<Spool>) -> io::Result<Self> {
        let Self { size, access, .. } = Self::on_disk(&spool.path, None, &location.access())?;
        Ok(Self { spool: Some(spool), ..Self::new(location, size, access) })
    }

    /// Whether it came through a pipe, so that no other process can find it.
    pub fn is_piped(&self) -> bool {
        self.spool.is_some()
    }

    pub(crate) fn in_store(
        location: Location,
        store: &Arc<dyn ObjectStore>,
        meta: ObjectMeta,
    ) -> Self {
        Self::new(location, meta.size, Access::Object(Arc::clone(store), meta))
    }

    /// Finds the file at `location`. The inner error says why it seems not to be there.
    pub async fn find(location: &Location) -> Result<Result<Self, String>> {
        match location {
            Location::Local(path) => match Self::on_disk(path, None, path.access()) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Err(MISSING.into())),
                found => found.map(Ok).map_err(|cause| location.error(cause)),
            },
            Location::Object { store, path, .. } => match store.head(path).await {
                Ok(meta) => Ok(Ok(Self::in_store(location.clone(), store, meta))),
                Err(object_store::Error::NotFound { .. }) => Ok(Err(MISSING.into())),
                Err(cause) => Err(location.store_error(cause)),
            },
            Location::Http(url) => {
                let scratch = Arc::new(scratch_folder()?);
                let path = scratch.path().join("download");
                let opened = match http::open(url, true, &path).await {
                    Err(missing @ HttpError::Missing(_)) => return Ok(Err(missing.to_string())),
                    opened => opened.map_err(|cause| location.error(cause))?,
                };
                let mut file = match opened.version {
                    Some(version) => Self::new(
                        location.clone(),
                        version.size,
                        Access::Http(url.clone(), version),
                    ),
                    None => {
                        let Self { size, access, .. } =
                            Self::on_disk(&path, Some(scratch), &location.access())?;
                        Self::new(location.clone(), size, access)
                    }
                };
                let has_format = crate::format::Format::of_path(&file.file_name).is_some();
                let suggested = if has_format { None } else { opened.file_name };
                let suggested =
                    suggested.as_deref().and_then(|name| Path::new(name).file_name()?.to_str());
                file.file_name = suggested.map_or(file.file_name, str::to_owned);
                Ok(Ok(file))
            }
        }
    }

    /// Like [`find`](Self::find), for a file that a reader can do without.
    ///
    /// A store answers 403 for a missing key to a caller who may not list it, so that counts as
    /// missing. For a caller who may list it, 403 means that the file exists and is withheld, which
    /// stays an error.
    pub async fn find_optional(location: &Location) -> Result<Result<Self, String>> {
        let Location::Object { store, path, .. } = location else {
            return Self::find(location).await;
        };
        match store.head(path).await {
            Ok(meta) => Ok(Ok(Self::in_store(location.clone(), store, meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(Err(MISSING.into())),
            Err(cause @ object_store::Error::PermissionDenied { .. }) => {
                match store.list_with_delimiter(Some(path)).await {
                    Err(unlisted) if is_denial(&unlisted.to_string()) => Ok(Err(MISSING.into())),
                    _ => Err(location.error(cause)),
                }
            }
            Err(cause) => Err(location.error(cause)),
        }
    }

    /// The file beside this one that has `extension`, in lower or upper case.
    pub async fn sidecar(&self, extension: &str) -> Result<Option<Arc<Self>>> {
        for extension in [extension.to_owned(), extension.to_uppercase()] {
            if let Ok(file) = Self::find_optional(&self.location.with_extension(&extension)).await?
            {
                let stem = self.name.rsplit_once('.').map_or(&*self.name, |(stem, _)| stem);
                return Ok(Some(Arc::new(Self { name: format!("{stem}.{extension}"), ..file })));
            }
        }
        Ok(None)
    }

    /// The file's path, if it is on disk.
    pub fn local_path(&self) -> Option<&Path> {
        match &self.access {
            Access::Disk { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Refuses it if GDAL, which opens sidecars by itself, would leave a served folder for one.
    pub fn check_for_gdal(&self) -> Result<()> {
        let check = |path| crate::confinement::check_companions(path, &self.location.access());
        let checked = self.local_path().map_or(Ok(()), check);
        checked.map_err(|cause| self.error(format!("a file that goes with it: {cause}")))
    }

    /// Text that changes when the file does.
    pub fn version(&self) -> String {
        let mark = match &self.access {
            Access::Disk { modified, .. } if matches!(self.location, Location::Local(_)) => {
                modified
                    .duration_since(SystemTime::UNIX_EPOCH)
                    .unwrap_or_default()
                    .as_nanos()
                    .to_string()
            }
            // A download's modification time is only when it was fetched, which differs between
            // processes.
            Access::Disk { .. } => String::new(),
            Access::Object(_, meta) => {
                meta.e_tag.clone().unwrap_or_else(|| meta.last_modified.to_string())
            }
            Access::Http(_, version) => version.tag.clone().unwrap_or_default(),
        };
        format!("{} {mark}", self.size)
    }

    /// An error that names this file.
    pub fn error(&self, cause: impl Display) -> DataFusionError {
        exec_datafusion_err!("{}: {cause}", self.name)
    }

    fn changed(&self) -> DataFusionError {
        self.error("it has changed since the query was planned")
    }

    /// Opens a new handle, if the file is on disk.
    pub fn open_local(&self) -> Result<Option<fs::File>> {
        let Access::Disk { path, modified, .. } = &self.access else { return Ok(None) };
        let handle = fs::File::open(path).map_err(|cause| self.error(cause))?;
        let stat = handle.metadata()?;
        if (stat.len(), stat.modified()?) != (self.size, *modified) {
            return Err(self.changed());
        }
        Ok(Some(handle))
    }

    /// The bytes in `range`, as far as the file goes. A read from disk blocks.
    pub async fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let range = range.start..range.end.min(self.size);
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let bytes = match (&self.access, self.open_local()?) {
            (_, Some(mut handle)) => return self.read_local(&mut handle, range),
            (Access::Http(url, version), _) => http::read(url, version, &range)
                .await
                .map_err(|cause| self.location.error(cause))?,
            (Access::Object(store, meta), _) => {
                let options = GetOptions::new().with_range(Some(range.clone()));
                let options = options.with_if_match(meta.e_tag.clone());
                match async { store.get_opts(&meta.location, options).await?.bytes().await }.await {
                    Err(object_store::Error::Precondition { .. }) => None,
                    bytes => Some(bytes.map_err(|cause| self.location.error(cause))?.into()),
                }
            }
            (Access::Disk { .. }, None) => None,
        };
        bytes
            .filter(|bytes| bytes.len() as u64 == range.end - range.start)
            .ok_or_else(|| self.changed())
    }

    pub(crate) fn read_local(&self, handle: &mut fs::File, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end - range.start;
        let mut bytes = Vec::with_capacity(length as usize);
        let read = handle.seek(SeekFrom::Start(range.start));
        match read.and_then(|_| handle.take(length).read_to_end(&mut bytes)) {
            Ok(count) if count as u64 == length => Ok(bytes),
            Ok(_) => Err(self.changed()),
            Err(cause) => Err(self.error(cause)),
        }
    }

    /// Copies the whole file to `out`.
    pub async fn copy_to(&self, out: &mut (impl Write + Send + ?Sized)) -> Result<()> {
        let starts = stream::iter((0..self.size).step_by(DOWNLOAD_BLOCK));
        let blocks = starts.map(|start| self.read(start..start + DOWNLOAD_BLOCK as u64));
        let mut blocks = blocks.buffered(CONCURRENT_BLOCKS).boxed();
        while let Some(block) = blocks.try_next().await? {
            out.write_all(&block)
                .map_err(|cause| self.error(format!("cannot save a copy: {cause}")))?;
        }
        Ok(())
    }

    /// The same file on disk under its own name, for a reader that needs a path.
    pub async fn localized(&self) -> Result<Self> {
        if matches!(self.location, Location::Local(_)) && !self.is_piped() {
            return Ok(self.clone());
        }
        let scratch = Arc::new(scratch_folder()?);
        let path = scratch.path().join(&self.file_name);
        self.copy_to(&mut fs::File::create(&path)?).await?;
        self.moved_to(&path, Some(scratch))
    }

    /// The same file, read from its copy at `path`.
    pub(crate) fn moved_to(
        &self,
        path: &Path,
        scratch: Option<Arc<ScratchFolder>>,
    ) -> Result<Self> {
        let copy = Self::on_disk(path, scratch, &self.location.access())?;
        Ok(Self { name: self.name.clone(), file_name: self.file_name.clone(), ..copy })
    }
}

pub(crate) fn scratch_folder() -> Result<ScratchFolder> {
    ScratchFolder::new().map_err(|cause| {
        exec_datafusion_err!(
            "cannot make a temporary folder: {cause}\nhelp: set TMPDIR to a folder with room"
        )
    })
}
