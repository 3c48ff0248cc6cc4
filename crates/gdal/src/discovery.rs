//! Finding and opening GDAL's shared library.

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use libloading::Library;

use crate::api::{Api, symbol};
use crate::error::{Error, Result};
use crate::memory::{borrow_text, copy_text};

/// The environment variable that names the library, in place of any search.
const VARIABLE: &str = "CRATON_GDAL";
/// GDAL 3.6.0, as `VERSION_NUM` writes it.
const OLDEST_VERSION: u32 = 3_060_000;
/// GDAL 3.6 is `libgdal.so.32`, and each minor version since has added one.
const SONAME_NUMBERS: std::ops::RangeInclusive<u32> = 32..=50;
const HOMEBREW_FOLDERS: [&str; 2] = ["/opt/homebrew/lib", "/usr/local/lib"];

/// Compiled modules of Python packages that are linked to a GDAL.
///
/// The GDAL in a wheel cannot always be opened by its own path, because only the package's modules
/// record where its dependencies lie. Opening a module as a plain library runs none of its Python code.
#[derive(Debug, Clone, Default)]
pub struct PythonModules {
    /// The module whose GDAL reads and writes vectors, and supplies PROJ.
    pub vectors: Option<PathBuf>,
    /// The module whose GDAL reads rasters.
    pub rasters: Option<PathBuf>,
}

static PYTHON_MODULES: OnceLock<PythonModules> = OnceLock::new();
static IS_SOLE_USER: AtomicBool = AtomicBool::new(false);

/// Prefers the GDAL of these modules to the system's. Only the first call counts, and it must come
/// before GDAL's first use.
///
/// The packages may use the same libraries, so their process-wide settings are left as they are.
pub fn use_python_modules(modules: PythonModules) {
    PYTHON_MODULES.get_or_init(|| modules);
}

/// Says that no Python code will use GDAL in this process, so that Craton may configure it freely.
pub fn become_sole_user() {
    IS_SOLE_USER.store(true, Ordering::Relaxed);
}

/// Whether other code in the process may use the same GDAL.
pub(crate) fn is_shared() -> bool {
    python_modules().is_some() && !IS_SOLE_USER.load(Ordering::Relaxed)
}

pub(crate) fn python_modules() -> Option<&'static PythonModules> {
    PYTHON_MODULES.get()
}

/// A GDAL that has been opened, and is recent enough.
pub(crate) struct Opened {
    /// It is never closed, because GDAL leaves destructors behind in every thread that has used it.
    pub library: &'static Library,
    pub api: Api,
    /// Such as `3.6.2`.
    pub version: String,
    /// The file of GDAL itself, with links resolved.
    pub file: PathBuf,
}

/// Opens the library that the environment names, or else `module`, or else the system's.
pub(crate) fn find(module: Option<&Path>) -> Result<Opened> {
    if let Some(named) = std::env::var_os(VARIABLE).filter(|named| !named.is_empty()) {
        return open(named.as_ref()).map_err(|cause| {
            Error::Unavailable(format!(
                "this needs GDAL, and the one that {VARIABLE} names cannot be loaded: {cause}\n\
                 help: set it to the library of GDAL 3.6 or later, or unset it. {}",
                how_to_install()
            ))
        });
    }
    let mut first_cause = None;
    for candidate in module.map(Path::to_owned).into_iter().chain(system_candidates()) {
        match open(&candidate) {
            Ok(opened) => return Ok(opened),
            Err(cause) if candidate.is_absolute() && candidate.exists() => {
                first_cause.get_or_insert(cause);
            }
            Err(_) => {}
        }
    }
    let cause = first_cause
        .map_or("none was found".to_owned(), |cause| format!("it cannot be loaded: {cause}"));
    Err(Error::Unavailable(format!(
        "this needs GDAL 3.6 or later, and {cause}\nhelp: {}",
        how_to_install()
    )))
}

fn how_to_install() -> &'static str {
    if python_modules().is_some() {
        "To get GDAL, run 'pip install pyogrio rasterio'"
    } else {
        "To get GDAL, run 'apt install gdal-bin', 'brew install gdal' or 'conda install libgdal'"
    }
}

/// Names for the dynamic loader to search for, newest first, and then paths that it does not search.
fn system_candidates() -> impl Iterator<Item = PathBuf> {
    let is_macos = cfg!(target_os = "macos");
    let versioned = SONAME_NUMBERS.rev().map(move |number| {
        if is_macos { format!("libgdal.{number}.dylib") } else { format!("libgdal.so.{number}") }
    });
    let plain = PathBuf::from(libloading::library_filename("gdal"));
    let conda = std::env::var_os("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib"));
    let homebrew = if is_macos { &HOMEBREW_FOLDERS[..] } else { &[] };
    let folders = conda.into_iter().chain(homebrew.iter().map(PathBuf::from));
    versioned
        .map(PathBuf::from)
        .chain([plain.clone()])
        .chain(folders.map(move |it| it.join(&plain)))
}

/// The library's symbols stay local to it, so its GEOS and the one linked into Craton never meet.
fn open(name: &Path) -> Result<Opened, String> {
    // SAFETY: this runs the initializers of a library that the user installed or named as GDAL.
    let library = unsafe { Library::new(name) }.map_err(|cause| {
        std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string)
    })?;
    let library = &*Box::leak(Box::new(library));
    // SAFETY: the library is never closed, and a version is a string that GDAL keeps.
    let (api, number, version) = unsafe {
        let api = Api::look_up(library)
            .map_err(|function| format!("{} has no function {function}", name.display()))?;
        let number = copy_text(api.GDALVersionInfo(c"VERSION_NUM".as_ptr())).unwrap_or_default();
        let version = copy_text(api.GDALVersionInfo(c"RELEASE_NAME".as_ptr())).unwrap_or_default();
        (api, number, version)
    };
    if number.parse().unwrap_or(0) < OLDEST_VERSION {
        return Err(format!("{} is version {version}", name.display()));
    }
    let file = file_of(library, "GDALAllRegister").unwrap_or_else(|| name.to_owned());
    Ok(Opened { library, api, version, file })
}

/// The file that defines `function`, among `library` and those that it depends on.
pub(crate) fn file_of(library: &Library, function: &'static str) -> Option<PathBuf> {
    // SAFETY: the address is only looked up. All zeros are a `Dl_info`, and its name is null or a string.
    let name = unsafe {
        let address: *const c_void = symbol(library, function).ok()?;
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        borrow_text(info.dli_fname)?
    };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}
