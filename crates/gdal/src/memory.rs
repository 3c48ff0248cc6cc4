//! Passing strings, arrays and ownership between Rust and C.

use std::ffi::{CStr, CString, OsStr, c_int};
use std::ptr::null;

use crate::api::{Api, Handle, Text, TextList};
use crate::error::{Error, Result};

/// An object of GDAL's that is released when this is dropped.
pub(crate) struct Owned {
    handle: Handle,
    release: unsafe extern "C" fn(Handle),
}

impl Owned {
    /// `None` if `handle` is null.
    ///
    /// # Safety
    ///
    /// The caller owns `handle`, and `release` is the function that frees it.
    pub unsafe fn new(handle: Handle, release: unsafe extern "C" fn(Handle)) -> Option<Self> {
        (!handle.is_null()).then(|| Self { handle, release })
    }

    pub fn get(&self) -> Handle {
        self.handle
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: as the caller of `new` promised.
        unsafe { (self.release)(self.handle) }
    }
}

pub(crate) fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    CString::new(text.as_ref().as_encoded_bytes())
        .map_err(|_| Error::Failed("the text holds a NUL character".to_owned()))
}

/// An index as GDAL takes it. One that is too large becomes one that GDAL finds out of range.
pub(crate) fn c_index(index: usize) -> c_int {
    index.try_into().unwrap_or(c_int::MAX)
}

/// A list of strings to pass to GDAL.
pub(crate) struct StringList {
    _strings: Vec<CString>,
    pointers: Vec<Text>,
}

impl StringList {
    pub fn new(items: &[impl AsRef<str>]) -> Result<Self> {
        Ok(Self::of(items.iter().map(|item| c_string(item.as_ref())).collect::<Result<_>>()?))
    }

    pub fn of(strings: Vec<CString>) -> Self {
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([null()]).collect();
        Self { _strings: strings, pointers }
    }

    pub fn as_ptr(&self) -> TextList {
        self.pointers.as_ptr()
    }
}

/// # Safety
///
/// `text` is null, or a string that lasts for `'a`.
pub(crate) unsafe fn borrow_text<'a>(text: Text) -> Option<&'a CStr> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
///
/// `text` is null or a string.
pub(crate) unsafe fn copy_text(text: Text) -> Option<String> {
    // SAFETY: as the caller promises.
    unsafe { borrow_text(text) }.map(|text| text.to_string_lossy().into_owned())
}

/// # Safety
///
/// `items` is null, or has `count` items that last for `'a`.
pub(crate) unsafe fn borrow_array<'a, T>(items: *const T, count: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    if items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } }
}

/// # Safety
///
/// `list` is null, or a list of strings that lasts for `'a`.
pub(crate) unsafe fn borrow_list<'a>(list: TextList) -> impl Iterator<Item = &'a CStr> {
    (0..)
        .map_while(move |index| {
            // SAFETY: as the caller promises, and nothing is read beyond the null that ends the list.
            unsafe { if list.is_null() { None } else { borrow_text(*list.add(index)) } }
        })
        .fuse()
}

/// # Safety
///
/// `list` is null or a list of strings.
pub(crate) unsafe fn copy_list(list: TextList) -> Vec<String> {
    // SAFETY: as the caller promises.
    unsafe { borrow_list(list) }.map(|text| text.to_string_lossy().into_owned()).collect()
}

/// Copies a list of strings, and frees it.
///
/// # Safety
///
/// `list` is null or a list that GDAL gave away.
pub(crate) unsafe fn take_list(api: &Api, list: TextList) -> Vec<String> {
    // SAFETY: as the caller promises.
    unsafe {
        let strings = copy_list(list);
        api.CSLDestroy(list);
        strings
    }
}

/// Copies the array that `get` returns, whose length it stores, and frees it.
///
/// # Safety
///
/// The array is null or one that GDAL gave away.
pub(crate) unsafe fn take_array<T: Copy>(
    api: &Api,
    get: impl FnOnce(&mut usize) -> *mut T,
) -> Vec<T> {
    let mut count = 0;
    let items = get(&mut count);
    // SAFETY: as the caller promises.
    unsafe {
        let copy = borrow_array(items, count).to_vec();
        api.VSIFree(items.cast());
        copy
    }
}

/// The value that `get` returns, if it also stores a flag that is not zero.
pub(crate) fn if_set<T>(get: impl FnOnce(&mut c_int) -> T) -> Option<T> {
    let mut is_set = 0;
    let value = get(&mut is_set);
    (is_set != 0).then_some(value)
}
