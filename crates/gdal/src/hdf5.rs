//! The few direct calls into the HDF5 library that GDAL uses.
//!
//! HDF5 follows a file's references to other files by itself, and GDAL neither reports them nor lets
//! them be turned off. So they are listed here, by the same library that would follow them.
#![allow(non_snake_case)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::Once;

use libloading::Library;

use crate::api::{Handle, Text, symbol};
use crate::error::{Error, Result};
use crate::memory::c_string;

/// `hid_t`, which has had 64 bits since HDF5 1.10.
type Id = i64;
/// `H5L_iterate_t`. In every version, the link's description starts with its type.
type LinkVisitor = unsafe extern "C" fn(Id, Text, *const c_int, *mut c_void) -> c_int;

/// Both `H5P_DEFAULT` and `H5E_DEFAULT`.
const DEFAULT: Id = 0;
const READ_ONLY: c_uint = 0;
const BY_NAME: c_int = 0;
const NATIVE_ORDER: c_int = 2;
const HARD_LINK: c_int = 0;
const SOFT_LINK: c_int = 1;
const EXTERNAL_LINK: c_int = 64;
const DATASET: c_int = 5;
const VIRTUAL_LAYOUT: c_int = 3;
/// Longer than any path that can be opened.
const MAX_NAME_BYTES: usize = 8192;

/// Something in an HDF5 file that leads to another file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hdf5Reference {
    /// An external link, or a source of a virtual dataset. HDF5 first seeks a relative name beside
    /// the file that holds it.
    File(PathBuf),
    /// External storage, a pattern of names, or a link of a kind that a program has defined. The
    /// file alone does not say where these lead.
    Unknown,
}

/// HDF5's functions. Each has had the signature given here since version 1.10.
pub struct Hdf5 {
    H5is_library_threadsafe: unsafe extern "C" fn(*mut bool) -> c_int,
    H5Eset_auto2: unsafe extern "C" fn(Id, Handle, Handle) -> c_int,
    H5Fopen: unsafe extern "C" fn(Text, c_uint, Id) -> Id,
    H5Idec_ref: unsafe extern "C" fn(Id) -> c_int,
    H5Iget_type: unsafe extern "C" fn(Id) -> c_int,
    H5Lvisit: unsafe extern "C" fn(Id, c_int, c_int, LinkVisitor, *mut c_void) -> c_int,
    H5Lget_val: unsafe extern "C" fn(Id, Text, *mut u8, usize, Id) -> c_int,
    H5Oopen: unsafe extern "C" fn(Id, Text, Id) -> Id,
    H5Dget_create_plist: unsafe extern "C" fn(Id) -> Id,
    H5Pget_external_count: unsafe extern "C" fn(Id) -> c_int,
    H5Pget_layout: unsafe extern "C" fn(Id) -> c_int,
    H5Pget_virtual_count: unsafe extern "C" fn(Id, *mut usize) -> c_int,
    H5Pget_virtual_filename: unsafe extern "C" fn(Id, usize, *mut c_char, usize) -> isize,
}

/// An open object of HDF5's, which is closed when this is dropped.
struct Open<'a>(&'a Hdf5, Id);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        // SAFETY: this holds the one reference that opening the object gave.
        unsafe { (self.0.H5Idec_ref)(self.1) };
    }
}

impl Hdf5 {
    /// HDF5 is a dependency of GDAL, or where its driver is a plugin, a library in the same folder.
    pub(crate) fn find(gdal: &'static Library, gdal_file: &Path) -> Option<Self> {
        let beside = gdal_file.with_file_name(libloading::library_filename("hdf5"));
        // SAFETY: loading HDF5 runs nothing that GDAL's plugin would not.
        let load = || Some(&*Box::leak(Box::new(unsafe { Library::new(&beside) }.ok()?)));
        Self::look_up(gdal).ok().or_else(|| Self::look_up(load()?).ok())
    }

    fn look_up(library: &'static Library) -> Result<Self, &'static str> {
        // SAFETY: the types are those of HDF5's headers, and the library is never closed.
        unsafe {
            Ok(Self {
                H5is_library_threadsafe: symbol(library, "H5is_library_threadsafe")?,
                H5Eset_auto2: symbol(library, "H5Eset_auto2")?,
                H5Fopen: symbol(library, "H5Fopen")?,
                H5Idec_ref: symbol(library, "H5Idec_ref")?,
                H5Iget_type: symbol(library, "H5Iget_type")?,
                H5Lvisit: symbol(library, "H5Lvisit2").or_else(|_| symbol(library, "H5Lvisit"))?,
                H5Lget_val: symbol(library, "H5Lget_val")?,
                H5Oopen: symbol(library, "H5Oopen")?,
                H5Dget_create_plist: symbol(library, "H5Dget_create_plist")?,
                H5Pget_external_count: symbol(library, "H5Pget_external_count")?,
                H5Pget_layout: symbol(library, "H5Pget_layout")?,
                H5Pget_virtual_count: symbol(library, "H5Pget_virtual_count")?,
                H5Pget_virtual_filename: symbol(library, "H5Pget_virtual_filename")?,
            })
        }
    }

    /// Stops HDF5 from printing a stack trace on this thread, as it does even for a question whose
    /// answer is no. NetCDF does that only for the first thread. Real failures still reach the log.
    pub fn silence(&self) {
        thread_local!(static SILENCED: Once = const { Once::new() });
        SILENCED.with(|silenced| {
            silenced.call_once(|| {
                // SAFETY: a null printer is allowed, and turns printing off.
                unsafe { (self.H5Eset_auto2)(DEFAULT, null_mut(), null_mut()) };
            });
        });
    }

    /// Every distinct reference that the file at `path` holds. None of them is followed.
    pub fn references(&self, path: &Path) -> Result<Vec<Hdf5Reference>> {
        let mut is_thread_safe = false;
        // SAFETY: it only writes the flag.
        unsafe { (self.H5is_library_threadsafe)(&mut is_thread_safe) };
        // GDAL's drivers keep their own calls apart with locks that cannot be taken from here.
        if !is_thread_safe {
            return Err(Error::Unavailable("GDAL's HDF5 library is not thread-safe".to_owned()));
        }
        self.silence();
        let path = c_string(path)?;
        // SAFETY: the path outlives the call.
        let file = self.opened(unsafe { (self.H5Fopen)(path.as_ptr(), READ_ONLY, DEFAULT) })?;
        let mut found = Vec::new();
        for (name, kind) in self.links(&file)? {
            match kind {
                HARD_LINK => found.extend(self.sources_of(&file, &name)?),
                // A soft link is a path of other links, which are all visited.
                SOFT_LINK => {}
                EXTERNAL_LINK => found.push(self.target_of(&file, &name)?),
                _ => found.push(Hdf5Reference::Unknown),
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    fn opened(&self, id: Id) -> Result<Open<'_>> {
        check(id).map(|id| Open(self, id))
    }

    /// The path and the type of each link, at any depth.
    fn links(&self, file: &Open<'_>) -> Result<Vec<(CString, c_int)>> {
        type Links = Vec<(CString, c_int)>;
        unsafe extern "C" fn add(_: Id, name: Text, kind: *const c_int, to: *mut c_void) -> c_int {
            // SAFETY: HDF5 passes a name and a description that last for the call, and the list
            // that it was given below.
            unsafe { (*to.cast::<Links>()).push((CStr::from_ptr(name).to_owned(), *kind)) };
            0
        }
        let mut links = Links::new();
        let list = (&raw mut links).cast();
        // SAFETY: the file is open, and the list outlives the call.
        check(unsafe { (self.H5Lvisit)(file.1, BY_NAME, NATIVE_ORDER, add, list) })?;
        Ok(links)
    }

    fn target_of(&self, file: &Open<'_>, link: &CStr) -> Result<Hdf5Reference> {
        let mut value = vec![0; MAX_NAME_BYTES];
        // SAFETY: the file is open, and HDF5 writes no more than the given length.
        check(unsafe {
            (self.H5Lget_val)(file.1, link.as_ptr(), value.as_mut_ptr(), value.len(), DEFAULT)
        })?;
        // The value is a byte of flags, the file's name, and the path within that file.
        Ok(file_named(&value[1..]))
    }

    /// Where the values of an object lie, if it is a dataset and they are not in its own file.
    fn sources_of(&self, file: &Open<'_>, name: &CStr) -> Result<Vec<Hdf5Reference>> {
        // SAFETY: each object is open while it is used, and HDF5 writes no more than the given length.
        unsafe {
            let object = self.opened((self.H5Oopen)(file.1, name.as_ptr(), DEFAULT))?;
            if check((self.H5Iget_type)(object.1))? != DATASET {
                return Ok(Vec::new());
            }
            let properties = self.opened((self.H5Dget_create_plist)(object.1))?;
            if check((self.H5Pget_external_count)(properties.1))? > 0 {
                return Ok(vec![Hdf5Reference::Unknown]);
            }
            let mut count = 0;
            if check((self.H5Pget_layout)(properties.1))? == VIRTUAL_LAYOUT {
                check((self.H5Pget_virtual_count)(properties.1, &mut count))?;
            }
            let mut sources = Vec::new();
            for index in 0..count {
                let mut name = vec![0_u8; MAX_NAME_BYTES];
                let room = name.as_mut_ptr().cast();
                check((self.H5Pget_virtual_filename)(properties.1, index, room, name.len()))?;
                // A dot is the dataset's own file, and a percent sign starts a pattern.
                if name.contains(&b'%') {
                    sources.push(Hdf5Reference::Unknown);
                } else if !name.starts_with(b".\0") {
                    sources.push(file_named(&name));
                }
            }
            Ok(sources)
        }
    }
}

/// The file whose name starts `buffer`. A name that fills the buffer may have been cut short.
fn file_named(buffer: &[u8]) -> Hdf5Reference {
    match CStr::from_bytes_until_nul(&buffer[..buffer.len() - 1]) {
        Ok(name) => Hdf5Reference::File(OsStr::from_bytes(name.to_bytes()).into()),
        Err(_) => Hdf5Reference::Unknown,
    }
}

/// HDF5 reports every failure by a negative result.
fn check<T: Default + PartialOrd>(result: T) -> Result<T> {
    if result < T::default() {
        return Err(Error::Failed("HDF5 cannot read its structure".to_owned()));
    }
    Ok(result)
}
