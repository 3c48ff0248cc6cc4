//! Keeping a process to the files of one folder.
//!
//! A server runs other people's SQL, in which any string may be a path. So the limit is on the
//! whole process and cannot be lifted, and it is checked where paths become files: in
//! `Location::parse` for what a statement names, where folders are listed and sidecars found for the
//! links among them, and where a draft is begun for every write.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use craton_types::Crs;

/// The GDAL drivers that take no directions to other files or servers from what they read.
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

/// An array of these formats may lie in another file, so they stay only if clients cannot make one.
const LINKING_DRIVERS: [&str; 6] = ["HDF4", "HDF4Image", "HDF5", "HDF5Image", "HFA", "netCDF"];

/// The cause to give for a file that no driver takes.
pub const NOT_SERVED: &str = "it is damaged, or of a format that this server does not read\n\
    help: formats that can name other files, such as VRT and GML, must be converted first";

struct Confinement {
    /// With no link in it.
    root: PathBuf,
    allows_writes: bool,
}

static CONFINEMENT: OnceLock<Confinement> = OnceLock::new();

/// Makes `folder` the working folder, and the only one whose files queries can reach from now on.
///
/// URLs are refused, and so are the formats and the CRS definitions that name other files.
pub fn confine(folder: &Path, allows_writes: bool) -> io::Result<()> {
    let root = folder.canonicalize()?;
    if is_confined() {
        return Err(io::Error::other("the process is kept to a folder already"));
    }
    std::env::set_current_dir(&root)?;
    CONFINEMENT.get_or_init(|| Confinement { root, allows_writes });
    Crs::bar_files();
    // One driver opens its sidecars with any other, so a list of drivers for each file would not do.
    let linking = if allows_writes { &[][..] } else { &LINKING_DRIVERS };
    craton_gdal::keep_only_drivers(&[&SELF_CONTAINED_DRIVERS, linking].concat());
    Ok(())
}

/// Whether the process is kept to a folder. If so, a query must reach no other host.
pub fn is_confined() -> bool {
    CONFINEMENT.get().is_some()
}

/// Where `path` leads, whether or not its end exists. `None` if that cannot be told.
fn destination(path: &Path) -> Option<PathBuf> {
    if path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let path = std::path::absolute(path).ok()?;
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

fn refusal(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause)
}

/// Refuses a path that leads out of the folder, in the same words whether or not anything is there.
pub fn check(path: &Path) -> io::Result<()> {
    match CONFINEMENT.get() {
        Some(Confinement { root, .. })
            if !destination(path).is_some_and(|end| end.starts_with(root)) =>
        {
            Err(refusal(
                "it is outside the folder being served\nhelp: give a path within it, without ..",
            ))
        }
        _ => Ok(()),
    }
}

/// Checks a file that was found in a folder that may be read. Only a link can lead out of that.
pub fn check_found(path: &Path) -> io::Result<()> {
    if is_confined() && path.is_symlink() { check(path) } else { Ok(()) }
}

/// Checks what GDAL may open by itself along with `path`: its sidecars, or the files in it.
pub fn check_companions(path: &Path) -> io::Result<()> {
    if !is_confined() {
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
        if stem.is_empty() || entry.file_name().to_string_lossy().to_lowercase().starts_with(&start)
        {
            check_found(&entry.path())?;
        }
    }
    Ok(())
}

/// Refuses a write unless writes are allowed and `path` is within the folder.
pub fn check_write(path: &Path) -> io::Result<()> {
    match CONFINEMENT.get() {
        Some(Confinement { allows_writes: false, .. }) => {
            Err(refusal("the server is read-only\nhelp: start it with --allow-writes"))
        }
        // Its draft would lie beside it.
        Some(Confinement { root, .. }) if destination(path).as_ref() == Some(root) => {
            Err(refusal("it is the folder being served\nhelp: name a folder within it"))
        }
        _ => check(path),
    }
}
