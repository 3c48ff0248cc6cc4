//! Finding the files that a path names.

use std::path::{Path, PathBuf};
use std::{fs, io};

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::object_store::ObjectStoreUrl;
use object_store::ObjectMeta;

use crate::Format;

/// Files that describe the data beside them in a folder, and hold no rows.
const SIDECAR_EXTENSIONS: [&str; 7] = ["crc", "csvt", "md", "pdf", "prj", "qmd", "xml"];

/// The files of one table, in the order of their names.
pub(crate) struct Listing {
    pub store_url: ObjectStoreUrl,
    pub files: Vec<ObjectMeta>,
    pub format: Format,
}

/// Lists a file, a folder with all below it, or a glob. A path that exists is never taken as a glob.
///
/// A file of another format among them is an error, since leaving it out could lose rows.
pub(crate) fn list(path: &str, format: Option<Format>) -> Result<Listing> {
    if let Some((scheme, _)) = path.split_once("://") {
        return plan_err!("only local files can be read, not {scheme}:// locations");
    }
    let local = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    };
    let mut paths = Vec::new();
    if local.exists() || !path.contains(['*', '?', '[']) {
        gather(local, &mut paths)?;
    } else {
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&local.to_string_lossy(), options)
            .map_err(|cause| plan_datafusion_err!("{path} is not a valid glob: {}", cause.msg))?;
        for found in matches {
            gather(found.map_err(|cause| unreadable(cause.path(), cause.error()))?, &mut paths)?;
        }
    }
    // `**` matches a folder as well as the files in it.
    paths.sort();
    paths.dedup();
    let Some(first) = paths.first() else { return plan_err!("{path}: no files found") };
    let format = format.map_or_else(|| common_format(first, &paths), Ok)?;
    let files = paths.iter().map(|path| describe(path)).collect::<Result<_>>()?;
    Ok(Listing { store_url: ObjectStoreUrl::local_filesystem(), files, format })
}

fn gather(path: PathBuf, paths: &mut Vec<PathBuf>) -> Result<()> {
    let kind = fs::metadata(&path).map_err(|cause| unreadable(&path, &cause))?;
    if kind.is_file() {
        paths.push(path);
        return Ok(());
    }
    if !kind.is_dir() {
        return plan_err!(
            "{} is not a regular file\nhelp: save the stream to a file first",
            path.display()
        );
    }
    for entry in fs::read_dir(&path).map_err(|cause| unreadable(&path, &cause))? {
        let entry = entry.map_err(|cause| unreadable(&path, &cause))?.path();
        if holds_data(&entry) {
            gather(entry, paths)?;
        }
    }
    Ok(())
}

/// False for hidden files, sidecars, and the markers and scratch folders that Spark leaves.
fn holds_data(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_sidecar =
        name.rsplit_once('.').is_some_and(|(_, extension)| SIDECAR_EXTENSIONS.contains(&extension));
    let is_data = Format::of_path(&name).is_some() || name.contains('=');
    let is_note = ["_", "readme", "license", "licence"].iter().any(|start| name.starts_with(start));
    !name.starts_with('.') && !is_sidecar && (is_data || !is_note)
}

fn common_format(first: &Path, paths: &[PathBuf]) -> Result<Format> {
    let format_of = |path: &Path| {
        Format::of_path(&path.to_string_lossy()).ok_or_else(|| {
            plan_datafusion_err!(
                "{}: its extension is not that of a format that can be read\n\
                 help: the formats are Parquet, CSV and GeoJSON; name one with read(path, format => 'csv')",
                path.display()
            )
        })
    };
    let format = format_of(first)?;
    for path in paths {
        if format_of(path)? != format {
            let (first, path) = (first.display(), path.display());
            return plan_err!(
                "{first} and {path} are of different formats\nhelp: choose with a glob such as '*.csv'"
            );
        }
    }
    Ok(format)
}

fn describe(path: &Path) -> Result<ObjectMeta> {
    let stat = fs::File::open(path)
        .and_then(|file| file.metadata())
        .map_err(|cause| unreadable(path, &cause))?;
    Ok(ObjectMeta {
        location: object_store::path::Path::from_filesystem_path(path)?,
        last_modified: stat.modified()?.into(),
        size: stat.len(),
        e_tag: None,
        version: None,
    })
}

fn unreadable(path: &Path, cause: &io::Error) -> DataFusionError {
    match cause.kind() {
        io::ErrorKind::NotFound => {
            plan_datafusion_err!("{}: no such file or folder", path.display())
        }
        _ => plan_datafusion_err!("{}: {cause}", path.display()),
    }
}
