//! Choosing GDAL's driver for a file, and opening it so that nothing else is read or written.
//!
//! An extension names the driver. Left to itself GDAL goes by content, and would take a `.gpkg`
//! that holds a VRT for directions to any other file.

use std::path::Path;

use craton_gdal::{Dataset, ErrorLog, Gdal, OpenMode};
use craton_storage::{FileCompression, Format, StoredFile, confinement};
use datafusion::common::Result;

/// Drivers that are never used. They follow a file's references to other files, servers or
/// programs, or write beside it, or read a format that has a stricter reader here.
const BLOCKED: [&str; 20] = [
    "CSV",
    "CSW",
    "ESRI Shapefile",
    "GDALG",
    "GMLAS",
    "GPSBabel",
    "GeoJSON",
    "GeoJSONSeq",
    "HTTP",
    "NAS",
    "OAPIF",
    "ODBC",
    "OGCAPI",
    "OGR_PDS",
    "OGR_VRT",
    "PDS4",
    "PGeo",
    "PostgreSQL",
    "VFK",
    "WFS",
];

/// The only drivers that may be chosen by a file's content, when its extension names no format, as
/// in many downloads.
const RECOGNIZED: [&str; 10] = [
    "ESRIJSON",
    "FlatGeobuf",
    "GML",
    "GPKG",
    "GPX",
    "GeoRSS",
    "KML",
    "LIBKML",
    "OpenFileGDB",
    "TopoJSON",
];

/// The extensions that the manual names, each with the drivers of which GDAL must have one.
const DOCUMENTED: [(&str, &[&str]); 8] = [
    ("fgb", &["FlatGeobuf"]),
    ("gdb", &["OpenFileGDB"]),
    ("gml", &["GML"]),
    ("gpkg", &["GPKG"]),
    ("gpx", &["GPX"]),
    ("kml", &["LIBKML", "KML"]),
    ("kmz", &["LIBKML"]),
    ("topojson", &["TopoJSON"]),
];

/// Extensions that say too little to name a driver.
const GENERAL_EXTENSIONS: [&str; 4] = ["dat", "json", "txt", "xml"];

/// The drivers that may read `file`, given the option `format`.
pub(super) fn allowed(
    gdal: &'static Gdal,
    file: &StoredFile,
    format: Option<Format>,
) -> Result<Vec<String>> {
    let name = FileCompression::split(&file.file_name).0.to_ascii_lowercase();
    let extension = match format {
        Some(format @ (Format::GeoPackage | Format::FlatGeobuf)) => format.extension(),
        _ => match Format::of_path(&name) {
            Some(format @ (Format::GeoPackage | Format::FlatGeobuf)) => format.extension(),
            _ => name.rsplit_once('.').map_or("", |(_, extension)| extension),
        },
    };
    if let Some((_, needed)) = DOCUMENTED.iter().find(|(own, _)| *own == extension)
        && needed.iter().any(|driver| confinement::allows_driver(&file.location.access(), driver))
    {
        gdal.require_any_driver(needed).map_err(|cause| file.error(cause))?;
    }
    let claimants = gdal.drivers().into_iter().filter(|driver| {
        driver.has_vectors && driver.extensions.iter().any(|own| own == extension)
    });
    let mut drivers: Vec<String> = claimants.map(|driver| driver.name).collect();
    let is_known =
        !drivers.is_empty() || (extension != "gdal" && Format::named(extension).is_some());
    let names_any_driver = format.is_some_and(|format| {
        format.family() == Format::Other
            && !matches!(format, Format::GeoPackage | Format::FlatGeobuf)
    });
    if !is_known || names_any_driver || GENERAL_EXTENSIONS.contains(&extension) {
        drivers.extend(RECOGNIZED.map(str::to_owned));
    }
    drivers.retain(|driver| !BLOCKED.contains(&driver.as_str()));
    Ok(drivers)
}

/// Opens `file` with one of `drivers`. With `as_text`, GML's guesses at types are turned off.
pub(super) fn open(
    gdal: &'static Gdal,
    file: &StoredFile,
    drivers: &[String],
    as_text: bool,
    log: &mut ErrorLog,
) -> Result<Dataset> {
    let path = file.local_path().unwrap_or(Path::new(""));
    let access = file.location.access();
    let mut drivers: Vec<&str> = drivers.iter().map(String::as_str).collect();
    drivers.retain(|driver| confinement::allows_driver(&access, driver));
    // Open options belong to one driver, so a driver that needs some is identified first.
    let identified = gdal.identify(path, &drivers).unwrap_or_default();
    let open_options: &[&str] = match identified.as_str() {
        "GML" => &["WRITE_GFS=NO", "DOWNLOAD_SCHEMA=NO"],
        "GPKG" if super::sqlite::would_create_wal(path) => &["IMMUTABLE=YES"],
        _ => &[],
    };
    drivers
        .retain(|name| if open_options.is_empty() { *name != "GML" } else { *name == identified });
    log.set_option(c"GML_FIELDTYPES", if as_text { c"ALWAYS_STRING" } else { c"" });
    let opened = gdal.open(path, OpenMode::Vector, Some(&drivers), open_options);
    match (opened, log.failure()) {
        (Some(dataset), None) => Ok(dataset),
        (_, Some(cause)) => Err(file.error(format!("it is cut off or damaged ({cause})"))),
        (None, None) if access.is_confined() => Err(file.error(confinement::NOT_SERVED)),
        (None, None) if Format::of_path(&file.file_name).is_some() => {
            Err(file.error("it is damaged, or not what its extension says"))
        }
        (None, None) => Err(file.error(format!(
            "its extension is not that of a format that can be read\n\
             help: name the format, as in read(path, format => 'csv'); they are {}",
            Format::choices()
        ))),
    }
}
