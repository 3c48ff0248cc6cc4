//! Catching what GDAL reports. It prints many errors and carries on, as if it had read all.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::sync::Once;

use gdal_sys::CPLErr;

thread_local! {
    /// The first failure and the first warning that nobody has taken.
    static REPORTED: RefCell<[Option<String>; 2]> = const { RefCell::new([None, None]) };
}

/// While one lives, GDAL's reports on this thread are kept here and not printed.
///
/// Making one also keeps PROJ from the network.
pub struct GdalLog(PhantomData<*const ()>);

unsafe extern "C" fn keep(class: CPLErr::Type, _: c_int, message: *const c_char) {
    if class < CPLErr::CE_Warning || message.is_null() {
        return;
    }
    // SAFETY: GDAL passes a string that lasts for the call.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let _ = REPORTED.try_with(|reported| {
        let one_line = || message.split_whitespace().collect::<Vec<_>>().join(" ");
        reported.borrow_mut()[usize::from(class == CPLErr::CE_Warning)]
            .get_or_insert_with(one_line);
    });
}

impl GdalLog {
    /// Starts with nothing reported.
    pub fn start() -> Self {
        static OFFLINE: Once = Once::new();
        REPORTED.take();
        // SAFETY: these take no pointer but that of the handler, which is a plain function.
        unsafe {
            OFFLINE.call_once(|| gdal_sys::OSRSetPROJEnableNetwork(0));
            gdal_sys::CPLPushErrorHandler(Some(keep));
            gdal_sys::CPLErrorReset();
        }
        Self(PhantomData)
    }

    /// Takes the first failure since the last call.
    pub fn failure(&self) -> Option<String> {
        REPORTED.with_borrow_mut(|[failure, _]| failure.take())
    }

    /// Takes the first warning since the last call.
    pub fn warning(&self) -> Option<String> {
        REPORTED.with_borrow_mut(|[_, warning]| warning.take())
    }
}

impl Drop for GdalLog {
    fn drop(&mut self) {
        // SAFETY: it pops the handler that `start` pushed on this thread.
        unsafe { gdal_sys::CPLPopErrorHandler() }
    }
}
