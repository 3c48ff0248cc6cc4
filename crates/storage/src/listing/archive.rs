//! Zip archives, which are extracted into a temporary folder.

use std::fs;
use std::io;
use std::sync::Arc;

use datafusion::common::Result;

use super::local_files;
use crate::blocking::{BlockingFile, run_blocking};
use crate::file::{StoredFile, scratch_folder};
use crate::format::Format;
use crate::unzip::copy_zip_members;

/// The data files in `archive`, or just those that `layer` names.
pub(super) async fn unpack(
    archive: StoredFile,
    layer: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<StoredFile>> {
    let archive = Arc::new(archive);
    let scratch = Arc::new(scratch_folder()?);
    let reader = BlockingFile::open(&archive)?;
    let folder = Arc::clone(&scratch);
    run_blocking(move || {
        let file = Arc::clone(&reader.file);
        extract(reader, folder.path())
            .map_err(|cause| file.error(format!("cannot unpack it: {cause}")))
    })
    .await?;

    let mut files = Vec::new();
    let access = archive.location.access();
    for path in local_files(scratch.path(), &access, &archive.name, warnings)? {
        let mut file = StoredFile::on_disk(&path, Some(Arc::clone(&scratch)), &access)?;
        let inner = path.strip_prefix(scratch.path()).unwrap_or(&path);
        file.name = format!("{}/{}", archive.name, inner.display());
        files.push(file);
    }
    // Publishers put all manner of documents beside their data.
    if files.iter().any(|file| Format::of_path(&file.file_name).is_some()) {
        files.retain(|file| Format::of_path(&file.file_name).is_some());
    }
    let stem = |file: &StoredFile| Format::stem(&file.file_name).to_owned();
    // A workbook beside other data is taken for their data dictionary, unless `layer` names it.
    let is_workbook =
        |file: &StoredFile| Format::of_path(&file.file_name) == Some(Format::Spreadsheet);
    if !files.iter().all(is_workbook) {
        let has_namesake =
            files.iter().any(|file| !is_workbook(file) && layer == Some(&stem(file)));
        files.retain(|file| !is_workbook(file) || (layer == Some(&stem(file)) && !has_namesake));
    }
    let names: Vec<String> = files.iter().map(stem).collect();
    match layer {
        Some(layer) if names.iter().any(|name| name == layer) => {
            files.retain(|file| stem(file) == layer)
        }
        _ if files.len() > 1 => {
            return Err(crate::layers::choice_needed(&archive.name, names, layer));
        }
        _ => {}
    }
    Ok(files)
}

/// Links are unpacked as plain files, so nothing in an archive can name a file outside it.
fn extract(reader: BlockingFile, folder: &std::path::Path) -> io::Result<()> {
    let size = reader.file.size;
    copy_zip_members(reader.buffered(), size, |name| {
        let path = folder.join(name.ok_or_else(|| io::Error::other("a member lies outside it"))?);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::File::create(path)
    })
}
