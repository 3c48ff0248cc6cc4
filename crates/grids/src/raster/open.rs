//! Opening a raster with GDAL, by only the drivers that its extension names.
//!
//! Left to itself GDAL goes by a file's content, and some formats name other files or servers. A
//! `.tif` that held a VRT could then give the bytes of any file as its pixels.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Once;

use craton_storage::{Format, StoredFile, confinement};
use craton_types::{Crs, GdalLog};
use datafusion::common::Result;
use gdal::spatial_ref::SpatialRef;
use gdal::{Dataset, DatasetOptions, DriverManager, GdalOpenFlags, Metadata};

use super::damage;

/// GDAL's settings, unless the environment has them.
const SETTINGS: [(&str, &str); 2] = [
    // GDAL's own default is a twentieth of the machine's memory.
    ("GDAL_CACHEMAX", "256"),
    // Direct reads of a raw raster give zeros for what is cut off, where reads by blocks fail.
    ("GDAL_ONE_BIG_READ", "NO"),
];

/// The drivers of NetCDF and HDF.
pub(super) const CUBE_DRIVERS: [&str; 3] = ["netCDF", "HDF5", "HDF4"];

const DRIVERS: [(&[&str], &[&str]); 7] = [
    (&["tif", "tiff"], &["GTiff"]),
    (&["vrt"], &["VRT"]),
    (&["grib", "grib2", "grb", "grb2"], &["GRIB"]),
    (&["jp2"], &["JP2OpenJPEG", "JP2KAK", "JP2ECW"]),
    (&["img"], &["HFA", "ENVI", "EHdr"]),
    (&["asc"], &["AAIGrid", "GRASSASCIIGrid", "XYZ"]),
    (&["adf"], &["AIG"]),
];

/// A file with any other extension, or with none, may also be of these formats.
const COMMON_DRIVERS: [&str; 15] = [
    "GTiff",
    "GRIB",
    "JP2OpenJPEG",
    "HFA",
    "ENVI",
    "EHdr",
    "AAIGrid",
    "XYZ",
    "PNG",
    "JPEG",
    "GRASSASCIIGrid",
    "GenBin",
    "LAN",
    "ISCE",
    "ROI_PAC",
];

fn extension_of(file_name: &str) -> String {
    let extension = file_name.rsplit_once('.').map(|(_, extension)| extension);
    extension.unwrap_or_default().to_ascii_lowercase()
}

/// The drivers of an extension that Craton knows.
fn own_drivers(file_name: &str) -> Option<&'static [&'static str]> {
    let extension = extension_of(file_name);
    DRIVERS.iter().find(|(known, _)| known.contains(&extension.as_str())).map(|(_, names)| *names)
}

/// The drivers that may open a raster of bands that has this name.
pub(super) fn drivers_for(file_name: &str) -> Vec<String> {
    if let Some(names) = own_drivers(file_name) {
        return names.iter().map(|name| (*name).to_owned()).collect();
    }
    let extension = extension_of(file_name);
    let claims_it = |driver: &gdal::Driver| {
        let claimed = driver.metadata_item("DMD_EXTENSIONS", "").unwrap_or_default();
        claimed.split_whitespace().any(|own| own.eq_ignore_ascii_case(&extension))
    };
    let claimants = DriverManager::all().filter(claims_it).map(|driver| driver.short_name());
    claimants.chain(COMMON_DRIVERS.map(str::to_owned)).collect()
}

/// Whether a file is NetCDF or HDF: by its extension, or by its first bytes if that says nothing.
pub(super) async fn is_cube(file: &StoredFile) -> Result<bool> {
    if Format::of_path(&file.file_name) == Some(Format::Cube) {
        return Ok(true);
    }
    // These formats are built on HDF5, and only their own drivers know where their pixels lie.
    let has_own_driver = ["bag", "kea"].contains(&extension_of(&file.file_name).as_str());
    let is_folder = file.local_path().is_some_and(std::path::Path::is_dir);
    if own_drivers(&file.file_name).is_some() || has_own_driver || is_folder {
        return Ok(false);
    }
    let start = file.read(0..4).await?;
    Ok(matches!(&start[..], [b'C', b'D', b'F', 1 | 2 | 5] | b"\x89HDF" | b"\x0e\x03\x13\x01"))
}

/// Starts to catch what GDAL and the libraries beneath it report on this thread.
pub(super) fn start_log() -> GdalLog {
    thread_local!(static SILENCED: () = silence_hdf5());
    SILENCED.with(|()| ());
    GdalLog::start()
}

/// HDF5 prints a stack trace even for a question whose answer is no. That is set for each thread,
/// and NetCDF turns it off only for the first. Real failures reach GDAL's log all the same.
fn silence_hdf5() {
    type SetPrinter = unsafe extern "C" fn(i64, *const c_void, *mut c_void) -> c_int;
    const OWN_THREAD: i64 = 0;
    // SAFETY: the symbol is null, which is `None`, or is HDF5's function of this signature.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"H5Eset_auto2".as_ptr());
        if let Some(set_printer) = std::mem::transmute::<*mut c_void, Option<SetPrinter>>(symbol) {
            set_printer(OWN_THREAD, std::ptr::null(), std::ptr::null_mut());
        }
    }
}

/// Opens `path`, which is or is in `file`, with one of `drivers`.
pub(super) fn open_dataset(
    file: &StoredFile,
    path: &str,
    kind: GdalOpenFlags,
    drivers: &[impl AsRef<str>],
) -> Result<Dataset> {
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(|| {
        for (name, value) in SETTINGS {
            if std::env::var_os(name).is_none() {
                let _ = gdal::config::set_config_option(name, value);
            }
        }
    });
    // GDAL cannot tell whether the file is still the one that was planned for.
    if std::path::Path::new(path).is_file() {
        file.open_local()?;
    }
    file.check_for_gdal()?;
    let drivers: Vec<&str> = drivers.iter().map(AsRef::as_ref).collect();
    let options =
        DatasetOptions { open_flags: kind, allowed_drivers: Some(&drivers), ..Default::default() };
    let log = start_log();
    match (Dataset::open_ex(path, options), damage::reported(&log)) {
        (Ok(dataset), None) => Ok(dataset),
        (_, Some(cause)) => Err(damage::damaged(file, cause)),
        (Err(_), None) if confinement::is_confined() => Err(file.error(confinement::NOT_SERVED)),
        (Err(_), None) => Err(file.error(
            "it is no raster of the format that its extension names\n\
             help: if it is whole and of another format, give it that format's extension",
        )),
    }
}

pub(super) fn crs_of(reference: &SpatialRef) -> Result<Option<Crs>> {
    let _log = GdalLog::start();
    Ok(reference.to_projjson().ok().map(|text| Crs::parse(&text)).transpose()?.flatten())
}
