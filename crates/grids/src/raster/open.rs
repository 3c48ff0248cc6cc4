//! Opening a raster with GDAL, by only the drivers that its extension names.
//!
//! Left to itself GDAL goes by a file's content, and some formats name other files or servers. A
//! `.tif` that held a VRT could then give the bytes of any file as its pixels.

use craton_gdal::{Dataset, Driver, ErrorLog, Gdal, OpenMode, SpatialRef};
use craton_storage::{Format, StoredFile, confinement};
use craton_types::Crs;
use datafusion::common::Result;

use super::damage;
use super::references::{self, HDF4_SIGNATURE};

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
pub(super) fn drivers_for(file: &StoredFile) -> Result<Vec<String>> {
    if let Some(names) = own_drivers(&file.file_name) {
        return Ok(names.iter().map(|name| (*name).to_owned()).collect());
    }
    let extension = extension_of(&file.file_name);
    let claims_it =
        |driver: &Driver| driver.extensions.iter().any(|own| own.eq_ignore_ascii_case(&extension));
    let claimants =
        load_gdal(file)?.drivers().into_iter().filter(claims_it).map(|driver| driver.name);
    Ok(claimants.chain(COMMON_DRIVERS.map(str::to_owned)).collect())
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
    Ok(cube_driver(&start).is_some())
}

/// The one of [`CUBE_DRIVERS`] whose files start with these four bytes.
pub(super) fn cube_driver(start: &[u8]) -> Option<&'static str> {
    match start {
        [b'C', b'D', b'F', 1 | 2 | 5] => Some("netCDF"),
        b"\x89HDF" => Some("HDF5"),
        _ if start == HDF4_SIGNATURE => Some("HDF4"),
        _ => None,
    }
}

/// The GDAL that reads rasters. If there is none, the error names `file` as what needs it.
pub(super) fn load_gdal(file: &StoredFile) -> Result<&'static Gdal> {
    Gdal::for_rasters().map_err(|cause| file.error(cause))
}

/// Starts to catch what GDAL and the libraries beneath it report on this thread.
pub(super) fn start_log(gdal: &'static Gdal) -> ErrorLog {
    if let Some(hdf5) = gdal.hdf5() {
        hdf5.silence();
    }
    gdal.log()
}

/// Opens `path`, which is or is in `file`, with one of `drivers`.
pub(super) fn open_dataset(
    file: &StoredFile,
    path: &str,
    mode: OpenMode,
    drivers: &[impl AsRef<str>],
) -> Result<Dataset> {
    // GDAL cannot tell whether the file is still the one that was planned for.
    if std::path::Path::new(path).is_file() {
        file.open_local()?;
    }
    file.check_for_gdal()?;
    let access = file.location.access();
    let mut drivers: Vec<&str> = drivers.iter().map(AsRef::as_ref).collect();
    drivers.retain(|driver| confinement::allows_driver(&access, driver));
    if drivers.is_empty() && access.is_confined() {
        return Err(file.error(confinement::NOT_SERVED));
    }
    let gdal = load_gdal(file)?;
    gdal.require_any_driver(&drivers).map_err(|cause| file.error(cause))?;
    references::check_before_opening(gdal, file)?;
    let log = start_log(gdal);
    match (gdal.open(path.as_ref(), mode, Some(&drivers), &[]), damage::reported(&log)) {
        (Some(dataset), None) => references::check_opened(file, &dataset).map(|()| dataset),
        (_, Some(cause)) => Err(damage::damaged(file, cause)),
        (None, None) if access.is_confined() => Err(file.error(confinement::NOT_SERVED)),
        (None, None) => Err(file.error(
            "it is no raster of the format that its extension names\n\
             help: if it is whole and of another format, give it that format's extension",
        )),
    }
}

pub(super) fn crs_of(reference: &SpatialRef) -> Result<Option<Crs>> {
    Ok(reference.to_projjson().map(|text| Crs::parse(&text)).transpose()?.flatten())
}
