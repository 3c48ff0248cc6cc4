//! Keeping the formats whose arrays may lie in other files within a served folder.
//!
//! A file is judged by its content, so its extension makes no difference.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use craton_gdal::{Dataset, Gdal, Hdf5Reference};
use craton_storage::StoredFile;
use craton_types::AccessPolicy;
use datafusion::common::Result;

const HDF5_SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";
pub(super) const HDF4_SIGNATURE: &[u8; 4] = b"\x0e\x03\x13\x01";

/// Refuses an HDF or NetCDF file that would make its library read what the file's policy forbids.
/// Those libraries follow links as they open a file, so this must come first.
pub(super) fn check_before_opening(gdal: &Gdal, file: &StoredFile) -> Result<()> {
    let access = file.location.access();
    let Some(path) = file.local_path().filter(|path| access.is_confined() && path.is_file()) else {
        return Ok(());
    };
    let check = || {
        let handle = File::open(path)?;
        if has_external_hdf4_element(&handle)? {
            return Err(refusal());
        }
        if is_hdf5(&handle)? { check_hdf5(gdal, path, &access) } else { Ok(()) }
    };
    check().map_err(|cause| file.error(cause))
}

/// Refuses an Erdas Imagine raster whose pixels are in a spill file that its policy forbids.
pub(super) fn check_opened(file: &StoredFile, dataset: &Dataset) -> Result<()> {
    let access = file.location.access();
    if !access.is_confined() || dataset.driver_name() != "HFA" {
        return Ok(());
    }
    // A raster that was unpacked from an archive lies outside the folder, and so do its sidecars.
    let is_sidecar = |part: &Path| {
        let is_namesake =
            |own: &Path| (own.parent(), own.file_prefix()) == (part.parent(), part.file_prefix());
        !part.is_symlink() && file.local_path().is_some_and(is_namesake)
    };
    let is_allowed = |part: &Path| is_sidecar(part) || access.check_read(part).is_ok();
    if dataset.files().iter().all(|part| is_allowed(part.as_ref())) {
        Ok(())
    } else {
        Err(file.error(refusal()))
    }
}

/// The words are the same wherever the reference leads, and whether or not anything is there.
fn refusal() -> io::Error {
    io::Error::other(
        "it refers to another file, which this server does not read\n\
         help: convert it to a file that holds all its own values",
    )
}

/// HDF5 seeks its signature at the start, and then at each power of two from 512 on.
fn is_hdf5(file: &File) -> io::Result<bool> {
    let length = file.metadata()?.len();
    let offsets = std::iter::once(0).chain((9..u64::BITS).map(|power| 1 << power));
    let mut found = [0; HDF5_SIGNATURE.len()];
    for offset in offsets.take_while(|offset| offset + HDF5_SIGNATURE.len() as u64 <= length) {
        file.read_exact_at(&mut found, offset)?;
        if found == *HDF5_SIGNATURE {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Checks every file that can be reached from the one at `path`.
fn check_hdf5(gdal: &Gdal, path: &Path, access: &AccessPolicy) -> io::Result<()> {
    let cannot_check = |cause: &dyn std::fmt::Display| {
        io::Error::other(format!("its references to other files cannot be checked: {cause}"))
    };
    let hdf5 = gdal.hdf5().ok_or_else(|| cannot_check(&"GDAL has no HDF5 library"))?;
    let mut seen = HashSet::new();
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        let folder = path.parent().unwrap_or(&path).canonicalize()?;
        if !seen.insert((folder.clone(), path.canonicalize()?)) {
            continue;
        }
        for reference in hdf5.references(&path).map_err(|cause| cannot_check(&cause))? {
            let Hdf5Reference::File(name) = reference else { return Err(refusal()) };
            let target = folder.join(name);
            // If the target is not there, HDF5 goes on to seek it in the process's working folder.
            if access.check_read(&target).is_err() || !target.is_file() {
                return Err(refusal());
            }
            pending.push(target);
        }
    }
    Ok(())
}

/// Whether `file` is HDF4 and keeps any element in an external file.
///
/// After the signature comes a chain of blocks of descriptors. A block starts with its number of
/// descriptors and the offset of the next block. A descriptor has a tag, a number, an offset and a
/// length. The data of a *special* tag starts with a code that says how the element is stored.
fn has_external_hdf4_element(file: &File) -> io::Result<bool> {
    const DESCRIPTOR_BYTES: usize = 12;
    const EXTERNAL: [u8; 2] = [0, 2];
    let mut signature = [0; 4];
    if file.read_exact_at(&mut signature, 0).is_err() || signature != *HDF4_SIGNATURE {
        return Ok(false);
    }
    let mut seen = HashSet::new();
    let mut block = signature.len() as u64;
    while block != 0 && seen.insert(block) {
        let mut header = [0; 6];
        file.read_exact_at(&mut header, block)?;
        let [count_high, count_low, next @ ..] = header;
        let count = usize::from(u16::from_be_bytes([count_high, count_low]));
        let mut descriptors = vec![0; count * DESCRIPTOR_BYTES];
        file.read_exact_at(&mut descriptors, block + header.len() as u64)?;
        for &[tag_high, _, _, _, a, b, c, d, ..] in descriptors.as_chunks::<DESCRIPTOR_BYTES>().0 {
            let is_special = tag_high & 0xc0 == 0x40;
            let mut code = [0; 2];
            if is_special {
                file.read_exact_at(&mut code, u32::from_be_bytes([a, b, c, d]).into())?;
            }
            if code == EXTERNAL {
                return Ok(true);
            }
        }
        block = u32::from_be_bytes(next).into();
    }
    Ok(false)
}
