//! Keeping GDAL within an access policy. It opens sidecars, and the files that a format names, by
//! itself.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use craton_types::AccessPolicy;

/// The GDAL drivers that never follow a reference to another file or a server.
const SELF_CONTAINED_DRIVERS: [&str; 13] = [
    "AAIGrid",
    "FlatGeobuf",
    "GPKG",
    "GPX",
    "GRIB",
    "GTiff",
    "JP2OpenJPEG",
    "KML",
    "LIBKML",
    "MEM",
    "Memory",
    "OpenFileGDB",
    "TopoJSON",
];

/// An array of these formats may lie in another file. Their readers check such references before they
/// are followed, which is sound only if no client can replace a file in between.
const LINKING_DRIVERS: [&str; 6] = ["HDF4", "HDF4Image", "HDF5", "HDF5Image", "HFA", "netCDF"];

/// The cause to give for a file that no driver takes.
pub const NOT_SERVED: &str = "it is damaged, or of a format that this server does not read\n\
    help: formats that can name other files, such as VRT and GML, must be converted first";

const TIFF_SIGNATURES: [&[u8]; 4] = [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"];

/// Whether a query under `access` may open a file with the GDAL driver of this name.
pub fn allows_driver(access: &AccessPolicy, driver: &str) -> bool {
    !access.is_confined() || confined_drivers(access).contains(&driver)
}

fn confined_drivers(access: &AccessPolicy) -> Vec<&'static str> {
    let linking = if access.allows_writes() { &[][..] } else { &LINKING_DRIVERS };
    [&SELF_CONTAINED_DRIVERS, linking].concat()
}

/// Removes the drivers that a confined `access` refuses from the whole process, for good.
///
/// A session opens only the formats that its policy allows. But one driver may open a further file
/// with any other, so a process that serves untrusted clients takes this step as well.
pub fn remove_refused_drivers(access: &AccessPolicy) {
    if access.is_confined() {
        craton_gdal::keep_only_drivers(&confined_drivers(access));
    }
}

/// Checks a file that was found in a folder that may be read. Only a link can lead out of that.
pub(crate) fn check_found(path: &Path, access: &AccessPolicy) -> io::Result<()> {
    if access.is_confined() && path.is_symlink() { access.check_read(path) } else { Ok(()) }
}

/// Checks what GDAL may open by itself along with `path`: its sidecars, or the files in it.
pub(crate) fn check_companions(path: &Path, access: &AccessPolicy) -> io::Result<()> {
    if !access.is_confined() {
        return Ok(());
    }
    let (folder, stem) = if path.is_dir() {
        (path, Default::default())
    } else {
        (path.parent().unwrap_or(path), path.file_stem().unwrap_or_default())
    };
    // GDAL finds sidecars in any letter case.
    let start = format!("{}.", stem.display()).to_lowercase();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if stem.is_empty() || name.starts_with(&start) {
            check_found(&entry.path(), access)?;
            if name.ends_with(".msk") || name.ends_with(".ovr") {
                check_is_tiff(&entry.path())?;
            }
        }
    }
    Ok(())
}

/// GDAL opens a mask or an overview with any driver, so it could be a VRT that names other files.
fn check_is_tiff(path: &Path) -> io::Result<()> {
    let mut signature = Vec::new();
    File::open(path)?.take(4).read_to_end(&mut signature)?;
    if TIFF_SIGNATURES.contains(&&signature[..]) {
        Ok(())
    } else {
        Err(io::Error::other(NOT_SERVED))
    }
}
