//! GDAL's virtual file systems, whose paths begin with `/vsi`: reading them, and adding one.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use crate::api::{Api, Handle, Text};
use crate::error::{Error, Result};
use crate::library::Gdal;
use crate::log::report;
use crate::memory::{borrow_text, c_string, take_list};

/// A read-only file whose bytes Rust code supplies.
pub trait VirtualFile: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> u64;

    /// The bytes in `range`, or fewer where the file ends. An error goes to the reader's log.
    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String>;
}

/// A file, `None` if there is no such file, or the cause of a failure.
type FoundFile = Result<Option<Arc<dyn VirtualFile>>, String>;

/// A read-only file system that Rust code supplies. A panic in it becomes a failure in the log.
pub struct FileSystem {
    /// What its paths begin with, such as `/vsiname/`.
    pub prefix: &'static CStr,
    /// Finds the file at a path, which is given without the prefix.
    pub find: fn(&str) -> FoundFile,
    /// The least that GDAL reads at a time.
    pub read_bytes: usize,
    /// The most that GDAL keeps of each open file.
    pub cache_bytes: usize,
}

/// The members that `VSIFilesystemPluginCallbacksStruct` begins with. Later versions add more at its end.
#[repr(C)]
struct Callbacks {
    user_data: *const Plugin,
    stat: unsafe extern "C" fn(*const Plugin, Text, *mut libc::stat, c_int) -> c_int,
    _unlink_rename_mkdir_rmdir_read_dir: [Handle; 5],
    open: unsafe extern "C" fn(*const Plugin, Text, Text) -> *mut Cursor,
    tell: unsafe extern "C" fn(*mut Cursor) -> u64,
    seek: unsafe extern "C" fn(*mut Cursor, u64, c_int) -> c_int,
    read: unsafe extern "C" fn(*mut Cursor, *mut u8, usize, usize) -> usize,
    _read_multi_range_get_range_status: [Handle; 2],
    eof: unsafe extern "C" fn(*mut Cursor) -> c_int,
    _write_flush_truncate: [Handle; 3],
    close: unsafe extern "C" fn(*mut Cursor) -> c_int,
    buffer_size: usize,
    cache_size: usize,
}

struct Plugin {
    api: &'static Api,
    system: FileSystem,
}

/// An open file. GDAL uses it from one thread at a time.
struct Cursor {
    api: &'static Api,
    file: Arc<dyn VirtualFile>,
    size: u64,
    position: u64,
    is_past_end: bool,
}

impl Gdal {
    /// Adds a file system for the life of the process.
    pub fn install(&'static self, system: FileSystem) -> Result<()> {
        let api = &self.api;
        let plugin = &*Box::leak(Box::new(Plugin { api, system }));
        let callbacks = Callbacks {
            user_data: plugin,
            stat,
            _unlink_rename_mkdir_rmdir_read_dir: [null_mut(); 5],
            open,
            tell,
            seek,
            read,
            _read_multi_range_get_range_status: [null_mut(); 2],
            eof,
            _write_flush_truncate: [null_mut(); 3],
            close,
            buffer_size: plugin.system.read_bytes,
            cache_size: plugin.system.cache_bytes,
        };
        // SAFETY: GDAL allocates a zeroed table at its own size, which is no less than that of
        // `Callbacks`. It may keep the table, the plugin and the prefix, none of which is ever freed.
        let code = unsafe {
            let table = api.VSIAllocFilesystemPluginCallbacksStruct();
            table.cast::<Callbacks>().write(callbacks);
            api.VSIInstallPluginHandler(plugin.system.prefix.as_ptr(), table)
        };
        if code == 0 { Ok(()) } else { Err(Error::cannot("add a file system")) }
    }

    /// The headers, as `Name=value`, that a server gives now for a path of GDAL's own network clients.
    pub fn fresh_headers(&'static self, path: &str) -> Vec<String> {
        let Ok(path) = c_string(path) else { return Vec::new() };
        let api = &self.api;
        let _log = self.log();
        // SAFETY: the strings outlive the calls, and GDAL gives the list away.
        unsafe {
            api.VSICurlPartialClearCache(path.as_ptr());
            take_list(api, api.VSIGetFileMetadata(path.as_ptr(), c"HEADERS".as_ptr(), null()))
        }
    }

    /// Passes all the bytes at a path of any of GDAL's file systems to `visit`, a block at a time.
    pub fn read_file(&'static self, path: &str, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let path = c_string(path)?;
        let api = &self.api;
        let log = self.log();
        let mut block = vec![0_u8; 4 << 20];
        // SAFETY: the handle is used only if it is not null, and is closed after its last use. Each
        // read fits in the block.
        unsafe {
            let file = api.VSIFOpenL(path.as_ptr(), c"rb".as_ptr());
            if !file.is_null() {
                while let count @ 1.. = api.VSIFReadL(block.as_mut_ptr(), 1, block.len(), file) {
                    visit(&block[..count]);
                }
                api.VSIFCloseL(file);
            }
            log.check(!file.is_null(), "open the file")
        }
    }
}

/// Runs code from outside this crate within a callback, which a panic must not leave. A panic or an
/// error is reported to GDAL, and gives `None`.
fn guarded<T>(api: &Api, work: impl FnOnce() -> Result<T, String>) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|_| Err("a read did not finish".to_owned()));
    outcome.inspect_err(|cause| report(api, cause)).ok()
}

/// Finds a file, and passes it to `then`.
///
/// # Safety
///
/// `plugin` is the one that was installed, and `path` is a string.
unsafe fn with_file<T>(
    plugin: *const Plugin,
    path: Text,
    then: impl FnOnce(&'static Api, Arc<dyn VirtualFile>) -> T,
) -> Option<T> {
    // SAFETY: as the caller promises.
    let (plugin, path) = unsafe { (&*plugin, borrow_text(path)?.to_str().ok()?) };
    guarded(plugin.api, || Ok((plugin.system.find)(path)?.map(|file| then(plugin.api, file))))?
}

unsafe extern "C" fn stat(
    plugin: *const Plugin,
    path: Text,
    out: *mut libc::stat,
    _: c_int,
) -> c_int {
    // SAFETY: GDAL passes the plugin, a string, and the system's `stat`, for which all zeros are a value.
    unsafe {
        let Some(size) = with_file(plugin, path, |_, file| file.size()) else { return -1 };
        out.write_bytes(0, 1);
        (*out).st_size = size.cast_signed();
        (*out).st_mode = libc::S_IFREG;
    }
    0
}

unsafe extern "C" fn open(plugin: *const Plugin, path: Text, access: Text) -> *mut Cursor {
    let start = |api, file: Arc<dyn VirtualFile>| {
        Box::new(Cursor { api, size: file.size(), file, position: 0, is_past_end: false })
    };
    // SAFETY: GDAL passes the plugin and two strings.
    unsafe {
        match borrow_text(access).map(CStr::to_bytes) {
            Some(b"r" | b"rb" | b"rt") => {
                with_file(plugin, path, start).map_or(null_mut(), Box::into_raw)
            }
            _ => null_mut(),
        }
    }
}

unsafe extern "C" fn close(cursor: *mut Cursor) -> c_int {
    // SAFETY: it came from `open`, and is not used again.
    let cursor = unsafe { Box::from_raw(cursor) };
    let dropped = guarded(cursor.api, move || {
        drop(cursor);
        Ok(0)
    });
    dropped.unwrap_or(-1)
}

unsafe extern "C" fn tell(cursor: *mut Cursor) -> u64 {
    // SAFETY: it came from `open`.
    unsafe { (*cursor).position }
}

unsafe extern "C" fn eof(cursor: *mut Cursor) -> c_int {
    // SAFETY: it came from `open`.
    unsafe { (*cursor).is_past_end.into() }
}

unsafe extern "C" fn seek(cursor: *mut Cursor, offset: u64, whence: c_int) -> c_int {
    // SAFETY: it came from `open`, and no other thread is using it.
    let cursor = unsafe { &mut *cursor };
    let start = match whence {
        libc::SEEK_CUR => cursor.position,
        libc::SEEK_END => cursor.size,
        _ => 0,
    };
    cursor.position = start.wrapping_add(offset);
    cursor.is_past_end = false;
    0
}

unsafe extern "C" fn read(cursor: *mut Cursor, out: *mut u8, size: usize, count: usize) -> usize {
    // SAFETY: it came from `open`, and no other thread is using it.
    let cursor = unsafe { &mut *cursor };
    let wanted = size.saturating_mul(count);
    let range = cursor.position..cursor.position.saturating_add(wanted as u64);
    let copied = guarded(cursor.api, || {
        let bytes = cursor.file.read(range)?;
        let length = bytes.len().min(wanted);
        if length > 0 {
            // SAFETY: `out` has room for all that is wanted.
            unsafe { out.copy_from_nonoverlapping(bytes.as_ptr(), length) };
        }
        Ok(length)
    });
    let copied = copied.unwrap_or(0);
    cursor.position = cursor.position.saturating_add(copied as u64);
    cursor.is_past_end = copied < wanted;
    copied.checked_div(size).unwrap_or(0)
}
