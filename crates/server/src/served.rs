//! The served folder's files as tables.
//!
//! A statement that names one reads it as it is then. Listing them means opening them all, so what
//! was learnt of each is kept for all clients until it changes.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use craton::{Format, ReadOptions, Session};
use craton_formats::scan::TableSummary;
use craton_sql::DECLARED_KIND;
use datafusion::arrow::datatypes::{Field, Fields};

/// A list of tables opens at most this many files. The others can still be named.
const MAX_LISTED: usize = 200;

/// A file or folder at the top of the served folder.
pub struct Entry {
    /// Its name there.
    pub path: String,
    /// The entries that have its stem, such as the other parts of a Shapefile.
    companions: Vec<PathBuf>,
}

/// What opening a file has shown.
pub struct Opened {
    /// Its columns. One whose geometries are all of one type has that as its declared kind.
    pub fields: Fields,
    pub summary: TableSummary,
    pub bytes: u64,
}

/// The size of some files, and a hash of their names, sizes and times.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    bytes: u64,
    hash: u64,
}

/// What each path showed at one version. It is `None` if it cannot be read without options.
type Known = HashMap<String, (Version, Option<Arc<Opened>>)>;

pub struct ServedFiles {
    /// A confined session that no client has, so that opening files sends nobody warnings.
    session: Session,
    known: Mutex<Known>,
}

impl ServedFiles {
    pub fn new(session: Session) -> Self {
        Self { session, known: Mutex::default() }
    }

    /// Each entry, by the name of its table.
    pub fn entries(&self) -> BTreeMap<String, Entry> {
        let access = self.session.access_policy();
        let mut by_stem: BTreeMap<String, Vec<(String, PathBuf)>> = BTreeMap::new();
        for entry in access.folder().into_iter().flat_map(std::fs::read_dir).flatten().flatten() {
            let name = entry.file_name().into_string().ok();
            if let Some(name) = name.filter(|name| !name.starts_with(['.', '_'])) {
                let stem = name.split('.').next().unwrap_or(&name).to_lowercase();
                by_stem.entry(stem).or_default().push((name, entry.path()));
            }
        }
        let mut tables = BTreeMap::new();
        for (stem, all) in by_stem {
            let data: Vec<_> = all.iter().filter(|(name, path)| is_data(name, path)).collect();
            for (name, _) in &data {
                // Files that would share a name keep their extensions, as in `roads_csv`.
                let is_shared = data.len() > 1;
                let table =
                    if is_shared { name.to_lowercase().replace('.', "_") } else { stem.clone() };
                let companions = all.iter().map(|(_, path)| path.clone()).collect();
                tables.insert(table, Entry { path: name.clone(), companions });
            }
        }
        tables
    }

    /// Each table that can be read as it is, by its name.
    pub async fn open_all(&self) -> Vec<(String, Arc<Opened>)> {
        let entries = self.entries();
        self.known().retain(|path, _| entries.values().any(|entry| entry.path == *path));
        let mut tables = Vec::new();
        for (table, entry) in entries.into_iter().take(MAX_LISTED) {
            tables.extend(self.open(&entry).await.map(|opened| (table, opened)));
        }
        tables
    }

    pub async fn open(&self, entry: &Entry) -> Option<Arc<Opened>> {
        let version = version_of(&entry.companions);
        if let Some((_, opened)) = self.known().get(&entry.path).filter(|(own, _)| *own == version)
        {
            return opened.clone();
        }
        let query =
            self.session.read(std::slice::from_ref(&entry.path), ReadOptions::default()).await;
        self.session.take_warnings();
        let opened = query.ok().map(|query| {
            let summary = TableSummary::of(query.logical_plan());
            let with_kind = |field: &Arc<Field>| {
                let mut field = Field::clone(field).with_nullable(true);
                let kind = summary.geometries.get(field.name()).and_then(|it| it.kind.clone());
                field.metadata_mut().extend(kind.map(|kind| (DECLARED_KIND.to_owned(), kind)));
                field
            };
            let fields = query.own_schema().fields().iter().map(with_kind).collect();
            Arc::new(Opened { fields, summary, bytes: version.bytes })
        });
        self.known().insert(entry.path.clone(), (version, opened.clone()));
        opened
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A database keeps its data in a folder whose name ends in `.files`.
fn is_data(name: &str, path: &Path) -> bool {
    Format::of_path(name).is_some() || (path.is_dir() && !name.ends_with(".files"))
}

/// The version of these files, and of all that these folders hold. Links to folders are not followed.
fn version_of(paths: &[PathBuf]) -> Version {
    let mut version = Version { bytes: 0, hash: 0 };
    let mut unseen = paths.to_vec();
    while let Some(path) = unseen.pop() {
        let Ok(about) = path.metadata() else { continue };
        let mut hasher = DefaultHasher::new();
        (&path, about.len(), about.modified().ok()).hash(&mut hasher);
        version.hash ^= hasher.finish();
        if about.is_file() {
            version.bytes += about.len();
        } else if !path.is_symlink() {
            unseen
                .extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    version
}
