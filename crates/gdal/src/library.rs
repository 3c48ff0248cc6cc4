//! A loaded GDAL, and the settings that Craton gives it.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use libloading::Library;

use crate::api::Api;
use crate::data_folders::{self, DataFolders, SearchPathOverride};
use crate::discovery::{self, Opened, python_modules};
use crate::error::{Error, Result};
use crate::hdf5::Hdf5;
use crate::log::ErrorLog;
use crate::memory::{c_string, copy_text};

/// GDAL's configuration options, unless the environment has them.
const DEFAULTS: [(&str, &CStr); 2] = [
    // GDAL's own default is a twentieth of the machine's memory.
    (CACHE_SIZE, c"256"),
    // Direct reads of a raw raster give zeros for what is cut off, where reads by blocks fail.
    ("GDAL_ONE_BIG_READ", c"NO"),
];
/// The block cache belongs to the whole process, so this is not set in a library that is shared.
const CACHE_SIZE: &str = "GDAL_CACHEMAX";

/// A GDAL that has been loaded. It stays so for the life of the process.
///
/// The command has one. Python may have two, because no wheel has the drivers for both vectors and rasters.
pub struct Gdal {
    pub(crate) api: Api,
    library: &'static Library,
    version: String,
    file: PathBuf,
    is_wheel: bool,
    /// The options that each log sets for its own thread, because the library is shared.
    thread_options: Vec<(CString, CString)>,
    search_path: Option<SearchPathOverride>,
    registered: Once,
    hdf5: OnceLock<Option<Hdf5>>,
}

/// The state of the process, which has one lock so that a library cannot miss a restriction.
struct Process {
    loaded: Vec<&'static Gdal>,
    kept_drivers: Option<Vec<String>>,
}

fn process() -> MutexGuard<'static, Process> {
    static PROCESS: Mutex<Process> = Mutex::new(Process { loaded: Vec::new(), kept_drivers: None });
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every other driver from the whole process, for good. It does not load GDAL.
pub fn keep_only_drivers(names: &[&str]) {
    let mut process = process();
    let names: Vec<String> = names.iter().map(|name| (*name).to_owned()).collect();
    process.loaded.iter().for_each(|gdal| gdal.deregister_all_but(&names));
    process.kept_drivers = Some(names);
}

impl Gdal {
    /// The GDAL that reads and writes vector formats, and whose PROJ defines every CRS.
    pub fn for_vectors() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<&'static Gdal>> = OnceLock::new();
        LOADED
            .get_or_init(|| Self::load(python_modules().and_then(|it| it.vectors.as_deref())))
            .clone()
    }

    /// The GDAL that reads rasters and multidimensional arrays.
    pub fn for_rasters() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<&'static Gdal>> = OnceLock::new();
        LOADED
            .get_or_init(|| Self::load(python_modules().and_then(|it| it.rasters.as_deref())))
            .clone()
    }

    fn load(module: Option<&Path>) -> Result<&'static Self> {
        let opened = discovery::find(module)?;
        let mut process = process();
        if let Some(same) = process.loaded.iter().find(|gdal| gdal.file == opened.file) {
            return Ok(same);
        }

        let gdal = &*Box::leak(Box::new(Self::configure(opened, discovery::is_shared())?));
        process.loaded.push(gdal);
        Ok(gdal)
    }

    fn configure(Opened { library, api, version, file }: Opened, is_shared: bool) -> Result<Self> {
        let proj_file = discovery::file_of(library, "proj_context_create");
        let folders = DataFolders::find(&file, proj_file.as_ref().unwrap_or(&file));

        // GDAL would save the length of a compressed file beside it, even to identify it.
        let mut options = vec![(c"CPL_VSIL_GZIP_WRITE_PROPERTIES".to_owned(), c"NO".to_owned())];
        for (name, value) in DEFAULTS {
            if std::env::var_os(name).is_none() && !(is_shared && name == CACHE_SIZE) {
                options.push((c_string(name)?, value.to_owned()));
            }
        }
        if let Some(folder) = &folders.gdal {
            options.push((c"GDAL_DATA".to_owned(), c_string(folder)?));
        }
        if !is_shared {
            // SAFETY: GDAL copies the strings.
            unsafe {
                for (name, value) in options.drain(..) {
                    api.CPLSetConfigOption(name.as_ptr(), value.as_ptr());
                }
                api.OSRSetPROJEnableNetwork(0);
            }
        }

        let mut search_path = None;
        if let Some(folder) = &folders.proj {
            let own = c_string(folder)?;
            if !is_shared {
                data_folders::search_first(&api, &own);
            } else if data_folders::environment_overrides(folder) {
                search_path = Some(SearchPathOverride::new(own));
            } else if folders.is_wheel {
                // The package does the very same when it is imported.
                data_folders::set_search_paths(&api, vec![own]);
            }
        }
        Ok(Self {
            api,
            library,
            version,
            file,
            is_wheel: folders.is_wheel,
            thread_options: options,
            search_path,
            registered: Once::new(),
            hdf5: OnceLock::new(),
        })
    }

    /// Starts to catch what GDAL reports on this thread, and gives it Craton's options for files.
    pub fn log(&'static self) -> ErrorLog {
        let mut log = self.quiet();
        for (name, value) in &self.thread_options {
            log.set_option(name, value);
        }
        log
    }

    /// A log without the options, for calls that touch no dataset.
    pub(crate) fn quiet(&'static self) -> ErrorLog {
        ErrorLog::start(&self.api, self.search_path.as_ref())
    }

    /// Registers the drivers, which work with CRSs alone does not need.
    pub(crate) fn register_drivers(&'static self) {
        self.registered.call_once(|| {
            let process = process();
            let mut log = self.log();
            // Any plugin that the environment names was built for another GDAL than a wheel's.
            if self.is_wheel {
                log.set_option(c"GDAL_DRIVER_PATH", c"disable");
            }
            // SAFETY: it takes no arguments, and passes over drivers that are registered already.
            unsafe { self.api.GDALAllRegister() };
            if let Some(names) = &process.kept_drivers {
                self.deregister_all_but(names);
            }
        });
    }

    fn deregister_all_but(&self, kept: &[String]) {
        // SAFETY: GDAL checks the index. A driver is not freed, so any handle to it stays valid.
        unsafe {
            for index in (0..self.api.GDALGetDriverCount()).rev() {
                let driver = self.api.GDALGetDriver(index);
                let name = copy_text(self.api.GDALGetDriverShortName(driver)).unwrap_or_default();
                if !kept.contains(&name) {
                    self.api.GDALDeregisterDriver(driver);
                }
            }
        }
    }

    /// The error for a driver that this GDAL was built without. `None` if it was removed on purpose.
    pub(crate) fn missing_driver(&self, name: &str) -> Option<Error> {
        if process().kept_drivers.is_some() {
            return None;
        }
        Some(Error::Unavailable(format!(
            "this needs GDAL's {name} driver, which GDAL {} at {} lacks\n\
             help: install a GDAL that has it, as with 'apt install gdal-bin' or 'conda install libgdal', \
             and name its library in CRATON_GDAL",
            self.version,
            self.file.display()
        )))
    }

    /// The HDF5 library that its drivers use, if it has one.
    pub fn hdf5(&self) -> Option<&Hdf5> {
        self.hdf5.get_or_init(|| Hdf5::find(self.library, &self.file)).as_ref()
    }
}
