//! Finding the data files that were installed with a GDAL and its PROJ.
//!
//! A library that was moved after it was built, as in a wheel, does not know where its data is. And
//! `PROJ_DATA` or `GDAL_DATA` may name the data of another installation, whose `proj.db` has a layout
//! that this PROJ refuses. So the folders are found from where the library itself lies.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::api::Api;
use crate::memory::{StringList, borrow_list};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct DataFolders {
    pub gdal: Option<PathBuf>,
    pub proj: Option<PathBuf>,
    /// Whether they are those of a Python wheel.
    pub is_wheel: bool,
}

impl DataFolders {
    /// The folders that go with these files of the two libraries.
    pub fn find(gdal_file: &Path, proj_file: &Path) -> Self {
        let package = wheel_package(gdal_file);
        let find = |file: &Path, name: &str, marker: &str| {
            let candidates: Vec<PathBuf> = match &package {
                Some(package) => vec![package.join(format!("{name}_data"))],
                // The library is in `PREFIX/lib`, or on Debian in `PREFIX/lib/ARCHITECTURE`.
                None => {
                    let prefixes = file.ancestors().skip(2).take(2);
                    prefixes.map(|prefix| prefix.join("share").join(name)).collect()
                }
            };
            candidates.into_iter().find(|folder| folder.join(marker).is_file())
        };
        Self {
            gdal: find(gdal_file, "gdal", "gdalvrt.xsd"),
            proj: find(proj_file, "proj", "proj.db"),
            is_wheel: package.is_some(),
        }
    }
}

/// A wheel keeps its libraries in `PACKAGE.libs` on Linux, and in `PACKAGE/.dylibs` on macOS.
fn wheel_package(library: &Path) -> Option<PathBuf> {
    let folder = library.parent()?;
    if folder.ends_with(".dylibs") {
        return folder.parent().map(Path::to_owned);
    }
    (folder.extension()? == "libs").then(|| folder.with_extension(""))
}

/// Whether the environment points PROJ at a folder other than `own`.
pub(crate) fn environment_overrides(own: &Path) -> bool {
    let named = std::env::var_os("PROJ_DATA").or_else(|| std::env::var_os("PROJ_LIB"));
    named.is_some_and(|named| !Path::new(&named).canonicalize().is_ok_and(|named| named == own))
}

pub(crate) fn set_search_paths(api: &Api, paths: Vec<CString>) {
    // SAFETY: GDAL copies the list.
    unsafe { api.OSRSetPROJSearchPaths(StringList::of(paths).as_ptr()) }
}

/// Has PROJ search `own` first, and returns the paths that it had unless that was so already.
/// They stay after `own`, so that the user's grids are still found.
pub(crate) fn search_first(api: &Api, own: &CString) -> Option<Vec<CString>> {
    // SAFETY: GDAL gives the list away, and it is copied before it is freed.
    let paths: Vec<CString> = unsafe {
        let list = api.OSRGetPROJSearchPaths();
        let paths = borrow_list(list).map(CString::from).collect();
        api.CSLDestroy(list);
        paths
    };
    if paths.first() == Some(own) {
        return None;
    }
    set_search_paths(api, std::iter::once(own).chain(&paths).cloned().collect());
    Some(paths)
}

/// Puts PROJ's own folder first only while Craton is calling GDAL, for a library that is shared.
/// GDAL has no such setting for a single thread.
pub(crate) struct SearchPathOverride {
    own: CString,
    /// The number of calls in progress, and the paths to put back after the last of them.
    state: Mutex<(usize, Option<Vec<CString>>)>,
}

impl SearchPathOverride {
    pub fn new(own: CString) -> Self {
        Self { own, state: Mutex::default() }
    }

    pub fn enter(&self, api: &Api) {
        let (calls, saved) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if *calls == 0 {
            *saved = search_first(api, &self.own);
        }
        *calls += 1;
    }

    pub fn leave(&self, api: &Api) {
        let (calls, saved) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        *calls -= 1;
        if *calls == 0
            && let Some(paths) = saved.take()
        {
            set_search_paths(api, paths);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::wheel_package;

    #[test]
    fn a_wheel_is_known_by_the_folder_of_its_libraries() {
        let package = Some(Path::new("/site/rasterio"));
        let of = |library: &str| wheel_package(library.as_ref());
        assert_eq!(of("/site/rasterio.libs/libgdal-c8c9.so.36").as_deref(), package);
        assert_eq!(of("/site/rasterio/.dylibs/libgdal.36.dylib").as_deref(), package);
        assert_eq!(of("/usr/lib/x86_64-linux-gnu/libgdal.so.32"), None);
    }
}
