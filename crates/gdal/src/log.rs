//! Catching what GDAL reports. By itself it prints many errors, and carries on as if it had read all.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_int};
use std::marker::PhantomData;
use std::ptr::null;

use crate::api::{Api, CE_FAILURE, CE_WARNING, Text};
use crate::data_folders::SearchPathOverride;
use crate::error::{Error, Result};
use crate::memory::{borrow_text, copy_text};

/// The first failure and the first warning that nobody has taken.
#[derive(Default)]
struct Reports {
    failure: Option<String>,
    warning: Option<String>,
}

thread_local! {
    /// The reports of each log that is alive on this thread, from the outermost to the innermost.
    static LOGS: RefCell<Vec<Reports>> = const { RefCell::new(Vec::new()) };
}

/// While one is alive, what GDAL reports on this thread is kept and not printed.
///
/// Logs nest. A report goes to the innermost alone, and the others keep what they had.
pub struct ErrorLog {
    api: &'static Api,
    search_path: Option<&'static SearchPathOverride>,
    /// Its index in `LOGS`.
    depth: usize,
    /// The options that it has set, each with the value to put back.
    replaced: Vec<(CString, Option<CString>)>,
    _this_thread: PhantomData<*const ()>,
}

/// GDAL's error handler. It must not panic, since that would abort the process.
unsafe extern "C" fn keep(class: c_int, _: c_int, message: Text) {
    if class < CE_WARNING {
        return;
    }
    let _ = LOGS.try_with(|logs| {
        let Ok(mut logs) = logs.try_borrow_mut() else { return };
        let Some(reports) = logs.last_mut() else { return };
        let first = if class < CE_FAILURE { &mut reports.warning } else { &mut reports.failure };
        first.get_or_insert_with(|| {
            // SAFETY: GDAL passes a string that lasts for the call.
            let message = unsafe { copy_text(message) }.unwrap_or_default();
            message.split_whitespace().collect::<Vec<_>>().join(" ")
        });
    });
}

impl ErrorLog {
    pub(crate) fn start(
        api: &'static Api,
        search_path: Option<&'static SearchPathOverride>,
    ) -> Self {
        // A dataset may be dropped while its thread ends, when `LOGS` is gone.
        let depth = LOGS.try_with(|logs| {
            let mut logs = logs.borrow_mut();
            logs.push(Reports::default());
            logs.len() - 1
        });
        // SAFETY: the handler is a plain function.
        unsafe {
            api.CPLPushErrorHandler(keep);
            api.CPLErrorReset();
        }
        if let Some(search_path) = search_path {
            search_path.enter(api);
        }
        let depth = depth.unwrap_or(0);
        Self { api, search_path, depth, replaced: Vec::new(), _this_thread: PhantomData }
    }

    /// Takes the first failure since the last call.
    pub fn failure(&self) -> Option<String> {
        LOGS.with_borrow_mut(|logs| logs.get_mut(self.depth)?.failure.take())
    }

    /// Takes the first warning since the last call.
    pub fn warning(&self) -> Option<String> {
        LOGS.with_borrow_mut(|logs| logs.get_mut(self.depth)?.warning.take())
    }

    /// An error if a failure was reported, even where the call claims that it has succeeded.
    pub(crate) fn check(&self, has_succeeded: bool, action: &str) -> Result<()> {
        match self.failure() {
            Some(cause) => Err(Error::Failed(cause)),
            None if has_succeeded => Ok(()),
            None => Err(Error::cannot(action)),
        }
    }

    /// Sets one of GDAL's configuration options for this thread, until the log is dropped.
    pub fn set_option(&mut self, name: &CStr, value: &CStr) {
        // SAFETY: the old value is null or a string, and is copied before it is replaced.
        unsafe {
            let old = borrow_text(self.api.CPLGetThreadLocalConfigOption(name.as_ptr(), null()));
            if old != Some(value) {
                self.replaced.push((name.to_owned(), old.map(CString::from)));
                self.api.CPLSetThreadLocalConfigOption(name.as_ptr(), value.as_ptr());
            }
        }
    }
}

impl Drop for ErrorLog {
    fn drop(&mut self) {
        if let Some(search_path) = self.search_path {
            search_path.leave(self.api);
        }
        // SAFETY: GDAL copies each value, and null unsets one. `start` pushed a handler on this thread.
        unsafe {
            for (name, old) in self.replaced.iter().rev() {
                let old = old.as_deref().map_or(null(), CStr::as_ptr);
                self.api.CPLSetThreadLocalConfigOption(name.as_ptr(), old);
            }
            // Other users of the library would take what is left here for a failure of their own.
            self.api.CPLErrorReset();
            self.api.CPLPopErrorHandler();
        }
        let _ = LOGS.try_with(|logs| logs.borrow_mut().pop());
    }
}

/// Reports a failure to the innermost log, by way of GDAL so that it sees the failure too.
pub(crate) fn report(api: &Api, cause: &str) {
    const FILE_IO: c_int = 3;
    let text = CString::new(cause.replace('\0', " ")).unwrap_or_default();
    // SAFETY: the format takes one string, which outlives the call.
    unsafe { (api.CPLError)(CE_FAILURE, FILE_IO, c"%s".as_ptr(), text.as_ptr()) }
}
