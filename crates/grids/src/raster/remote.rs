//! Remote files as paths that GDAL can read.
//!
//! GDAL has clients of its own for HTTP and object stores, but they would find other credentials,
//! retry differently and print URLs whole. So its reads come back here instead.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use craton_storage::StoredFile;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use gdal_sys as sys;
use gdal_sys::CPLErr;
use tokio::runtime::{Handle, RuntimeFlavor};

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

/// [`wait_for`] within a callback of GDAL's, which no panic may leave. It reports a failure to GDAL.
fn wait_in_callback<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(|| wait_for(work)));
    outcome.unwrap_or_else(|_| exec_err!("a read did not finish")).inspect_err(report).ok()
}

/// A remote file, which has a path for as long as this lives.
pub(super) struct Mount {
    number: u64,
    file: Arc<StoredFile>,
    /// What GDAL has asked for beside it: sidecars, and the sources of a VRT.
    beside: Mutex<HashMap<String, Option<Arc<StoredFile>>>>,
}

fn mounts() -> MutexGuard<'static, BTreeMap<u64, Weak<Mount>>> {
    static MOUNTS: LazyLock<Mutex<BTreeMap<u64, Weak<Mount>>>> = LazyLock::new(|| {
        // SAFETY: GDAL allocates the table at its own size, and may keep it and the prefix for good.
        unsafe {
            let table = &mut *sys::VSIAllocFilesystemPluginCallbacksStruct();
            table.stat = Some(stat);
            table.open = Some(open);
            table.close = Some(close);
            table.tell = Some(tell);
            table.seek = Some(seek);
            table.read = Some(read);
            table.eof = Some(eof);
            (table.nBufferSize, table.nCacheSize) = (READ_BYTES, CACHE_BYTES);
            sys::VSIInstallPluginHandler(PREFIX.as_ptr(), table);
        }
        Mutex::default()
    });
    MOUNTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mount {
    pub fn new(file: &Arc<StoredFile>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let mount = Arc::new(Self {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            file: Arc::clone(file),
            beside: Mutex::default(),
        });
        mounts().insert(mount.number, Arc::downgrade(&mount));
        mount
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

/// Has GDAL report a failure, which its caller then finds in its log.
fn report(cause: &datafusion::error::DataFusionError) {
    const FILE_IO: c_int = 3;
    let text = CString::new(cause.message().into_owned()).unwrap_or_default();
    // SAFETY: the format takes one string, which outlives the call.
    unsafe { sys::CPLError(CPLErr::CE_Failure, FILE_IO, c"%s".as_ptr(), text.as_ptr()) }
}

/// # Safety
///
/// `path` is a string.
unsafe fn look_up(path: *const c_char) -> Option<Arc<StoredFile>> {
    // SAFETY: as the caller promises.
    find(unsafe { CStr::from_ptr(path) }.to_str().ok()?)
}

/// The remote file that GDAL knows by `path`, if it is one.
pub(super) fn mounted(path: &str) -> Option<Arc<StoredFile>> {
    find(path.strip_prefix(PREFIX.to_str().ok()?)?)
}

/// `path` is what follows the prefix.
fn find(path: &str) -> Option<Arc<StoredFile>> {
    let (number, name) = path.split_once('/')?;
    let mount = mounts().get(&number.parse().ok()?).cloned()?.upgrade()?;
    if name == mount.file.file_name {
        return Some(Arc::clone(&mount.file));
    }
    // GDAL looks for the mask and the overviews of each mask and overview, and a server that answers
    // every path would keep it at that for good.
    if name.to_lowercase().split('.').filter(|part| ["msk", "ovr"].contains(part)).count() > 2 {
        return None;
    }
    let known = || mount.beside.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(file) = known().get(name) {
        return file.clone();
    }
    let place = mount.file.location.beside(name);
    let found = wait_in_callback(async move { StoredFile::find_optional(&place).await })?.ok();
    let found = found.filter(|file| file.name != mount.file.name).map(Arc::new);
    known().insert(name.to_owned(), found.clone());
    found
}

struct Cursor {
    file: Arc<StoredFile>,
    position: u64,
    is_past_end: bool,
}

unsafe extern "C" fn stat(
    _: *mut c_void,
    path: *const c_char,
    out: *mut sys::VSIStatBufL,
    _: c_int,
) -> c_int {
    // SAFETY: GDAL passes a string.
    let Some(file) = (unsafe { look_up(path) }) else { return -1 };
    // SAFETY: `out` is the system's `stat`, for which all zeros are a value.
    let out = unsafe {
        out.cast::<libc::stat>().write_bytes(0, 1);
        &mut *out.cast::<libc::stat>()
    };
    (out.st_size, out.st_mode) = (file.size.cast_signed(), libc::S_IFREG);
    0
}

unsafe extern "C" fn open(
    _: *mut c_void,
    path: *const c_char,
    access: *const c_char,
) -> *mut c_void {
    // SAFETY: GDAL passes two strings.
    let file = unsafe {
        matches!(CStr::from_ptr(access).to_bytes(), b"r" | b"rb" | b"rt").then(|| look_up(path))
    };
    let cursor =
        file.flatten().map(|file| Box::new(Cursor { file, position: 0, is_past_end: false }));
    cursor.map_or(std::ptr::null_mut(), |cursor| Box::into_raw(cursor).cast())
}

unsafe extern "C" fn close(cursor: *mut c_void) -> c_int {
    // SAFETY: it came from `open`, and is not used again.
    drop(unsafe { Box::from_raw(cursor.cast::<Cursor>()) });
    0
}

unsafe extern "C" fn tell(cursor: *mut c_void) -> u64 {
    // SAFETY: it came from `open`, and one thread uses it at a time.
    unsafe { &*cursor.cast::<Cursor>() }.position
}

unsafe extern "C" fn eof(cursor: *mut c_void) -> c_int {
    // SAFETY: as in `tell`.
    unsafe { &*cursor.cast::<Cursor>() }.is_past_end.into()
}

unsafe extern "C" fn seek(cursor: *mut c_void, offset: u64, origin: c_int) -> c_int {
    // SAFETY: as in `tell`.
    let cursor = unsafe { &mut *cursor.cast::<Cursor>() };
    let start = match origin {
        libc::SEEK_CUR => cursor.position,
        libc::SEEK_END => cursor.file.size,
        _ => 0,
    };
    (cursor.position, cursor.is_past_end) = (start.wrapping_add(offset), false);
    0
}

unsafe extern "C" fn read(
    cursor: *mut c_void,
    out: *mut c_void,
    size: usize,
    count: usize,
) -> usize {
    // SAFETY: as in `tell`.
    let cursor = unsafe { &mut *cursor.cast::<Cursor>() };
    let wanted = size.saturating_mul(count);
    let file = Arc::clone(&cursor.file);
    let range = cursor.position..cursor.position.saturating_add(wanted as u64);
    let bytes = wait_in_callback(async move { file.read(range).await }).unwrap_or_default();
    if bytes.is_empty() {
        cursor.is_past_end = wanted > 0;
        return 0;
    }
    // SAFETY: `out` has room for all that is wanted, and no more was read.
    unsafe { out.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    (cursor.position, cursor.is_past_end) =
        (cursor.position + bytes.len() as u64, bytes.len() < wanted);
    bytes.len().checked_div(size).unwrap_or(0)
}
