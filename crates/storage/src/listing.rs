//! Finding the files that paths name.

mod appends;
mod archive;
mod names;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use craton_types::AccessPolicy;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use glob::{MatchOptions, Pattern};

use self::names::NameFilter;
use crate::blocking::run_blocking;
use crate::confinement;
use crate::file::StoredFile;
use crate::format::Format;
use crate::local_path::{LocalPath, name_under};
use crate::location::Location;
use crate::markers::{INCOMPLETE_MARKER, UNFINISHED_MARKER};
use crate::redact::shown;
use crate::staged_file::StagedFile;

/// How many of a table's files are opened at once.
pub const CONCURRENT_OPENS: usize = 32;

const GLOB_OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// One file of a table, and the label that its rows get in the source column.
#[derive(Debug, Clone)]
pub struct SourceFile {
    /// The file to read.
    pub file: Arc<StoredFile>,
    /// The archive that the file was unpacked from.
    pub archive: Option<Arc<StoredFile>>,
    /// The value of the source column. By default it is the file's path or URL.
    pub label: String,
}

impl SourceFile {
    fn new(file: StoredFile) -> Self {
        Self { label: file.name.clone(), file: Arc::new(file), archive: None }
    }

    /// The file's path or URL, without secrets.
    pub fn name(&self) -> &str {
        &self.file.name
    }

    /// The file's name without extensions.
    pub fn stem(&self) -> &str {
        Format::stem(&self.file.file_name)
    }

    /// If the file is remote, saves it in `folder` as `stem` with its extensions, and reads it from
    /// there from now on.
    pub async fn keep_in(&mut self, folder: &Path, stem: &str) -> Result<()> {
        if matches!(self.file.location, Location::Local(_)) {
            return Ok(());
        }
        let path = folder.join(format!("{stem}{}", &self.file.file_name[self.stem().len()..]));
        let mut copies = vec![(Arc::clone(&self.file), path.clone())];
        if Format::of_path(&self.file.file_name) == Some(Format::Shapefile) {
            for extension in ["shx", "dbf", "prj", "cpg"] {
                let sidecar = self.file.sidecar(extension).await?;
                copies.extend(sidecar.map(|file| (file, path.with_extension(extension))));
            }
        }
        for (file, path) in copies {
            let mut staged =
                StagedFile::new(Location::Local(LocalPath::new(path, &file.location.access())))?;
            file.copy_to(staged.out()?).await?;
            run_blocking(move || staged.commit()).await?;
        }
        self.file = Arc::new(self.file.moved_to(&path, None)?);
        Ok(())
    }
}

/// The files of one table.
#[derive(Debug, Clone)]
pub struct Listing {
    /// The table's name in plans.
    pub name: String,
    /// The files, in the order of the paths, and for each path in the order of their names.
    pub sources: Vec<SourceFile>,
    /// Whether one of the paths is the folder of a job that has more to do.
    pub is_unfinished: bool,
    /// Warnings about skipped files that may have held rows.
    pub warnings: Vec<String>,
}

impl Listing {
    /// Lists files, folders with all below them, and globs. A path that exists is never a glob.
    ///
    /// A URL whose server gives no ranges is downloaded now.
    pub async fn new(paths: &[String], access: &AccessPolicy) -> Result<Self> {
        let mut sources = Vec::new();
        let mut is_unfinished = false;
        let mut warnings = Vec::new();
        for path in paths {
            let location = Location::parse(path, access).await?;
            if let Some(file) = crate::pipe::read(&location).await? {
                sources.push(SourceFile::new(file));
                continue;
            }
            let (files, name_filter) = list_at_one_moment(&location, path).await?;
            name_filter.check_logs(path)?;
            warnings.extend(
                name_filter.warnings(&shown(path), files.iter().map(|file| file.name.as_str())),
            );
            if files.first().is_some_and(|file| file.name != location.name())
                && !is_glob(path)
                && !matches!(location, Location::Http(_))
            {
                is_unfinished |= StoredFile::find(&location.join(UNFINISHED_MARKER)).await?.is_ok();
            }
            if files.is_empty() {
                return plan_err!("{}: no files found", shown(path));
            }
            sources.extend(files.into_iter().map(SourceFile::new));
        }
        let Some(first) = paths.first() else { return plan_err!("the list of paths is empty") };
        Ok(Self { name: shown(first), sources, is_unfinished, warnings })
    }

    /// The data files in and below `folder`, which may be empty or missing.
    pub async fn files_in(folder: &Location) -> Result<Vec<SourceFile>> {
        if matches!(folder, Location::Local(path) if !path.exists()) {
            return Ok(Vec::new());
        }
        let name = format!("{}/", folder.name().trim_end_matches('/'));
        let (files, name_filter) = list_at_one_moment(folder, &name).await?;
        name_filter.check_logs(&name)?;
        Ok(files.into_iter().map(SourceFile::new).collect())
    }

    /// A listing for each format among `sources`.
    pub fn by_format(sources: &[SourceFile]) -> Vec<Self> {
        let family =
            |source: &SourceFile| Format::of_path(&source.file.file_name).map(Format::family);
        let mut listings: Vec<Self> = Vec::new();
        for source in sources {
            match listings.iter_mut().find(|listing| family(&listing.sources[0]) == family(source))
            {
                Some(listing) => listing.sources.push(source.clone()),
                None => listings.push(Self {
                    name: source.name().to_owned(),
                    sources: vec![source.clone()],
                    is_unfinished: false,
                    warnings: Vec::new(),
                }),
            }
        }
        listings
    }

    /// The files with each archive replaced by what it holds, and their one format.
    ///
    /// A file of another format among them is an error, since leaving it out could lose rows.
    pub async fn resolve(
        &self,
        asked: Option<Format>,
        layer: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<(Vec<SourceFile>, Format)> {
        let mut sources = Vec::new();
        for source in &self.sources {
            if Format::of_path(&source.file.file_name) != Some(Format::Zip)
                && asked != Some(Format::Zip)
            {
                sources.push(source.clone());
                continue;
            }
            let files = archive::unpack(StoredFile::clone(&source.file), layer, warnings).await?;
            sources.extend(files.into_iter().map(|file| SourceFile {
                file: Arc::new(file),
                archive: Some(Arc::clone(&source.file)),
                ..source.clone()
            }));
        }
        let Some(first) = sources.first() else {
            return plan_err!("{}: no files found", self.name);
        };
        if let Some(format) = asked.filter(|format| *format != Format::Zip) {
            return Ok((sources, format));
        }
        let format_of =
            |source: &SourceFile| Format::of_path(&source.file.file_name).unwrap_or(Format::Other);
        let format = format_of(first);
        if let Some(other) =
            sources.iter().find(|other| format_of(other).family() != format.family())
        {
            let first = first.name();
            let other = other.name();
            return plan_err!(
                "{first} and {other} are of different formats\nhelp: choose with a glob such as '*.csv'"
            );
        }
        Ok((sources, format))
    }
}

fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

fn invalid_glob(path: &str, cause: glob::PatternError) -> datafusion::error::DataFusionError {
    plan_datafusion_err!("{} is not a valid glob: {}", shown(path), cause.msg)
}

/// Lists again if a write has swapped the folder meanwhile, since that could mix two of its versions.
async fn list_at_one_moment(
    location: &Location,
    text: &str,
) -> Result<(Vec<StoredFile>, NameFilter)> {
    const ATTEMPTS: usize = 100;
    let identity = || match location {
        Location::Local(path) => appends::folder_identity(path),
        _ => None,
    };
    for _ in 0..ATTEMPTS {
        let before = identity();
        let mut name_filter = NameFilter::default();
        let files = list(location, text, &mut name_filter).await;
        if identity() == before {
            return Ok((files?, name_filter));
        }
    }
    Err(location.error("it is replaced more often than it can be listed"))
}

async fn list(
    location: &Location,
    text: &str,
    name_filter: &mut NameFilter,
) -> Result<Vec<StoredFile>> {
    match location {
        Location::Local(path) => {
            let access = path.access();
            let mut paths = Vec::new();
            if path.exists() || !is_glob(text) {
                paths = data_files(path, access, name_filter)?;
            } else {
                let pattern = match access.folder() {
                    // The folder's own name is no pattern.
                    Some(folder) => {
                        Path::new(&Pattern::escape(&folder.to_string_lossy())).join(text)
                    }
                    None => path.to_path_buf(),
                };
                let matches = glob::glob_with(&pattern.to_string_lossy(), GLOB_OPTIONS);
                for found in matches.map_err(|cause| invalid_glob(text, cause))? {
                    // A refusal must not tell what the glob has found outside a served folder.
                    access
                        .check_read(found.as_deref().unwrap_or_else(|cause| cause.path()))
                        .map_err(|cause| unreadable(path, access, &cause))?;
                    let found =
                        found.map_err(|cause| unreadable(cause.path(), access, cause.error()))?;
                    // A scratch folder is entered only where the glob spells its name.
                    let is_spelled = |folder: &&Path| {
                        folder.file_name().is_none_or(|name| {
                            name.as_encoded_bytes().starts_with(b".")
                                || path.iter().any(|part| part == name)
                        })
                    };
                    let mut folders = found.ancestors().skip(1).filter(|it| !is_spelled(it));
                    if folders.all(|folder| name_filter.passes_local(folder))
                        && (!text.ends_with('*') || name_filter.passes_local(&found))
                    {
                        paths.extend(data_files(&found, access, name_filter)?);
                    }
                }
                // `**` matches a folder as well as the files in it.
                paths.sort();
                paths.dedup();
            }
            let open = |path: &PathBuf| {
                StoredFile::on_disk(path, None, access)
                    .map_err(|cause| unreadable(path, access, &cause))
            };
            paths.iter().map(open).collect()
        }
        Location::Http(_) => {
            Ok(vec![StoredFile::find(location).await?.map_err(|why| location.error(why))?])
        }
        Location::Object { store, path, .. } => {
            let key = path.as_ref();
            let may_be_file = !(key.is_empty() || text.ends_with('/') || key.contains('*'));
            if may_be_file && let Ok(file) = StoredFile::find(location).await? {
                return Ok(vec![file]);
            }
            let pattern = is_glob(key).then(|| Pattern::new(key)).transpose();
            let pattern = pattern.map_err(|cause| invalid_glob(text, cause))?;
            let fixed = path.parts().take_while(|part| !is_glob(part.as_ref()));
            let prefix: object_store::path::Path = fixed.collect();
            let objects = appends::committed_objects(&**store, &prefix).await;
            let mut objects = objects.map_err(|cause| location.store_error(cause))?;
            if objects.iter().any(|object| object.location.filename() == Some(INCOMPLETE_MARKER)) {
                return Err(location.error("its writing has not finished, so it lacks rows"));
            }
            objects.retain(|object| {
                let key = object.location.as_ref();
                let ends = key.match_indices('/').map(|(end, _)| end).chain([key.len()]);
                let matches = |pattern: &Pattern| {
                    ends.clone().any(|end| pattern.matches_with(&key[..end], GLOB_OPTIONS))
                };
                let is_whole_match =
                    pattern.as_ref().is_some_and(|it| it.matches_with(key, GLOB_OPTIONS));
                // Web consoles represent a folder by an empty object.
                let is_folder = object.size == 0 && Format::of_path(key).is_none();
                let is_spelled = |end: usize| {
                    end <= prefix.as_ref().len()
                        || (end == key.len() && !text.ends_with('*') && is_whole_match)
                };
                !is_folder
                    && pattern.as_ref().is_none_or(matches)
                    && ends.clone().all(|end| {
                        is_spelled(end) || name_filter.passes(&key[..end], end < key.len())
                    })
            });
            objects.sort_by(|a, b| a.location.cmp(&b.location));
            let file = |meta: object_store::ObjectMeta| {
                StoredFile::in_store(location.at(Some(meta.location.clone())), store, meta)
            };
            Ok(objects.into_iter().map(file).collect())
        }
    }
}

/// A file, or the data files in and below a folder. A File Geodatabase counts as one file.
/// What is left out goes into `warnings`, under the name `table`.
pub(crate) fn local_files(
    path: &Path,
    access: &AccessPolicy,
    table: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    let mut name_filter = NameFilter::default();
    let paths = data_files(path, access, &mut name_filter)?;
    name_filter.check_logs(table)?;
    warnings.extend(name_filter.warnings(table, paths.iter().filter_map(|path| path.to_str())));
    Ok(paths)
}

fn data_files(
    path: &Path,
    access: &AccessPolicy,
    name_filter: &mut NameFilter,
) -> Result<Vec<PathBuf>> {
    let kind = confinement::check_found(path, access).and_then(|()| fs::metadata(path));
    let kind = kind.map_err(|cause| unreadable(path, access, &cause))?;
    if kind.is_file()
        || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gdb"))
    {
        return Ok(vec![path.to_owned()]);
    }
    if !kind.is_dir() {
        return plan_err!(
            "{} is not a regular file\nhelp: to read a pipe, name it by itself",
            name_under(access, path)
        );
    }
    if path.join(INCOMPLETE_MARKER).exists() {
        return plan_err!(
            "{}: its writing has not finished, so it lacks rows",
            name_under(access, path)
        );
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(path).map_err(|cause| unreadable(path, access, &cause))? {
        let entry = entry.map_err(|cause| unreadable(path, access, &cause))?.path();
        if name_filter.passes_local(&entry) {
            paths.extend(data_files(&entry, access, name_filter)?);
        }
    }
    paths.sort();
    Ok(paths)
}

fn unreadable(
    path: &Path,
    access: &AccessPolicy,
    cause: &std::io::Error,
) -> datafusion::error::DataFusionError {
    match cause.kind() {
        std::io::ErrorKind::NotFound => {
            plan_datafusion_err!("{}: no such file or folder", name_under(access, path))
        }
        _ => plan_datafusion_err!("{}: {cause}", name_under(access, path)),
    }
}
