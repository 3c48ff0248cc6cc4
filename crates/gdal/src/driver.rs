//! GDAL's drivers, each of which reads one format.

use std::path::Path;
use std::ptr::null;

use crate::api::Handle;
use crate::error::Result;
use crate::library::Gdal;
use crate::memory::{StringList, c_string, copy_text};

/// `GDAL_OF_VECTOR`.
pub(crate) const OPEN_VECTOR: u32 = 4;

/// What a driver says of itself.
#[derive(Debug, Clone)]
pub struct Driver {
    /// Its short name, such as `GPKG`.
    pub name: String,
    /// The extensions of its format, without their dots.
    pub extensions: Vec<String>,
    /// Whether its format can hold vectors.
    pub has_vectors: bool,
}

impl Gdal {
    /// All its drivers.
    pub fn drivers(&'static self) -> Vec<Driver> {
        self.register_drivers();
        let _log = self.quiet();
        let api = &self.api;
        // SAFETY: GDAL checks the index. Drivers are never freed, and own their strings.
        unsafe {
            let describe = |driver: Handle| {
                let item = |name: &std::ffi::CStr| {
                    copy_text(api.GDALGetMetadataItem(driver, name.as_ptr(), null()))
                };
                let extensions = item(c"DMD_EXTENSIONS").unwrap_or_default();
                Driver {
                    name: copy_text(api.GDALGetDriverShortName(driver)).unwrap_or_default(),
                    extensions: extensions.split_whitespace().map(str::to_owned).collect(),
                    has_vectors: item(c"DCAP_VECTOR").is_some(),
                }
            };
            let drivers = (0..api.GDALGetDriverCount()).map(|index| api.GDALGetDriver(index));
            drivers.filter(|driver| !driver.is_null()).map(describe).collect()
        }
    }

    /// The driver of this name, or null.
    pub(crate) fn driver(&'static self, name: &str) -> Result<Handle> {
        self.register_drivers();
        // SAFETY: the name outlives the call.
        Ok(unsafe { self.api.GDALGetDriverByName(c_string(name)?.as_ptr()) })
    }

    /// An error that says what to install, if this GDAL was built without all of these drivers.
    pub fn require_any_driver(&'static self, names: &[impl AsRef<str>]) -> Result<()> {
        for name in names {
            if self.is_installed(self.driver(name.as_ref())?) {
                return Ok(());
            }
        }
        names.first().and_then(|name| self.missing_driver(name.as_ref())).map_or(Ok(()), Err)
    }

    /// Since 3.9, GDAL registers a stand-in for each driver whose plugin is not installed.
    fn is_installed(&self, driver: Handle) -> bool {
        let mark = c"MISSING_PLUGIN_FILENAME".as_ptr();
        // SAFETY: drivers are never freed.
        !driver.is_null() && unsafe { self.api.GDALGetMetadataItem(driver, mark, null()) }.is_null()
    }

    /// The one of the vector `drivers` that takes a file for its own, by its first bytes.
    pub fn identify(&'static self, path: &Path, drivers: &[impl AsRef<str>]) -> Option<String> {
        // GDAL takes an empty list of drivers for all of them.
        drivers.first()?;
        self.register_drivers();
        let path = c_string(path).ok()?;
        let drivers = StringList::new(drivers).ok()?;
        // SAFETY: the path and the names outlive the call, and drivers are never freed.
        unsafe {
            let driver =
                self.api.GDALIdentifyDriverEx(path.as_ptr(), OPEN_VECTOR, drivers.as_ptr(), null());
            if driver.is_null() { None } else { copy_text(self.api.GDALGetDriverShortName(driver)) }
        }
    }
}
