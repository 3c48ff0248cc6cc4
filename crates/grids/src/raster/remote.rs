//! Remote files as paths that GDAL can read.
//!
//! GDAL has clients of its own for HTTP and object stores, but they would find other credentials,
//! retry differently and print URLs whole. So its reads come back here instead.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use craton_gdal::{FileSystem, VirtualFile};
use craton_storage::StoredFile;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::open::load_gdal;

const PREFIX: &CStr = c"/vsicraton/";
/// GDAL reads at least this much at a time, and keeps this much of each open file.
const READ_BYTES: usize = 512 << 10;
const CACHE_BYTES: usize = 8 << 20;

/// Waits for `work` from within code that cannot be `async`.
///
/// The work is a task of its own. When a failed query shuts the runtime down, a task is dropped,
/// whereas a future that this thread polled would panic at its next timer.
pub(super) fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    match Handle::try_current() {
        Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::MultiThread => {
            let task = SpawnedTask::spawn(work);
            tokio::task::block_in_place(|| runtime.block_on(task.join()))
                .map_err(|cause| exec_datafusion_err!("a read did not finish: {cause}"))?
        }
        _ => exec_err!("remote rasters need a runtime of several threads"),
    }
}

/// A remote file, which has a path for as long as this lives.
pub(super) struct Mount {
    number: u64,
    file: Arc<StoredFile>,
    /// What GDAL has asked for beside it: sidecars, and the sources of a VRT.
    beside: Mutex<HashMap<String, Option<Arc<StoredFile>>>>,
}

fn mounts() -> MutexGuard<'static, BTreeMap<u64, Weak<Mount>>> {
    static MOUNTS: Mutex<BTreeMap<u64, Weak<Mount>>> = Mutex::new(BTreeMap::new());
    MOUNTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mount {
    pub fn new(file: &Arc<StoredFile>) -> Result<Arc<Self>> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        static INSTALLED: OnceLock<craton_gdal::Result<()>> = OnceLock::new();
        let gdal = load_gdal(file)?;
        let system = FileSystem {
            prefix: PREFIX,
            find: find_for_gdal,
            read_bytes: READ_BYTES,
            cache_bytes: CACHE_BYTES,
        };
        INSTALLED
            .get_or_init(|| gdal.install(system))
            .as_ref()
            .map_err(|cause| file.error(cause))?;

        let mount = Arc::new(Self {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            file: Arc::clone(file),
            beside: Mutex::default(),
        });
        mounts().insert(mount.number, Arc::downgrade(&mount));
        Ok(mount)
    }

    pub fn path(&self) -> String {
        format!("{}{}/{}", PREFIX.to_string_lossy(), self.number, self.file.file_name)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        mounts().remove(&self.number);
    }
}

/// A remote file as GDAL reads it.
struct Remote(Arc<StoredFile>);

impl VirtualFile for Remote {
    fn size(&self) -> u64 {
        self.0.size
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String> {
        let file = Arc::clone(&self.0);
        wait_for(async move { file.read(range).await })
            .map_err(|cause| cause.message().into_owned())
    }
}

fn find_for_gdal(path: &str) -> Result<Option<Arc<dyn VirtualFile>>, String> {
    let found = find(path).map_err(|cause| cause.message().into_owned())?;
    Ok(found.map(|file| Arc::new(Remote(file)) as _))
}

/// The remote file that GDAL knows by `path`, if it is one.
pub(super) fn mounted(path: &str) -> Option<Arc<StoredFile>> {
    find(path.strip_prefix(PREFIX.to_str().ok()?)?).ok()?
}

/// `path` is what follows the prefix.
fn find(path: &str) -> Result<Option<Arc<StoredFile>>> {
    let Some((number, name)) = path.split_once('/') else { return Ok(None) };
    let mount = number.parse().ok().and_then(|number| mounts().get(&number).cloned());
    let Some(mount) = mount.and_then(|mount| mount.upgrade()) else { return Ok(None) };
    if name == mount.file.file_name {
        return Ok(Some(Arc::clone(&mount.file)));
    }
    // GDAL looks for the mask and the overviews of each mask and overview, and a server that answers
    // every path would keep it at that for good.
    if name.to_lowercase().split('.').filter(|part| ["msk", "ovr"].contains(part)).count() > 2 {
        return Ok(None);
    }
    let known = || mount.beside.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(file) = known().get(name) {
        return Ok(file.clone());
    }
    let location = mount.file.location.beside(name);
    let found = wait_for(async move { StoredFile::find_optional(&location).await })?.ok();
    let found = found.filter(|file| file.name != mount.file.name).map(Arc::new);
    known().insert(name.to_owned(), found.clone());
    Ok(found)
}
