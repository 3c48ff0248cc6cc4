//! A database in the DuckLake 1.0 format: a catalog in SQLite, and Parquet files that never change.
//!
//! A writer first makes its files, which nothing names yet. It then adds one snapshot to the catalog in
//! one SQLite transaction. So a process that is killed at any moment leaves the last snapshot whole.

mod changes;
mod columns;
mod commit;
mod conform;
mod entries;
mod expiry;
mod files;
mod inlined;
mod parts;
mod rows;
mod scan;
mod snapshot;
mod statistics;
mod tags;
mod values;
mod write;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use craton_storage::{run_blocking, shown};
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err};
use datafusion::error::DataFusionError;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior};

use self::files::Files;
pub(crate) use self::rows::StoredRows;
pub use self::snapshot::Moment;
pub(crate) use self::snapshot::Snapshot;

const FORMAT_VERSION: &str = "1.0";
/// By default the files of `work.ducklake` are in `work.ducklake.files`.
const FOLDER_SUFFIX: &str = ".files";
/// How long to wait while another process reads or writes the catalog.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The result of work on the catalog, whose errors are SQLite's or the engine's.
type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// An open database. The sessions of one process may share it.
pub struct Database {
    catalog: Arc<CatalogFile>,
    files: Arc<Files>,
    /// The catalog's absolute path.
    path: PathBuf,
    latest: Mutex<Option<Arc<Snapshot>>>,
}

/// The SQLite file. Tables hold this and not the [`Database`], which holds them.
struct CatalogFile {
    name: String,
    connection: Mutex<Connection>,
}

impl Database {
    /// Opens the database whose catalog is at `path`, or creates it. A new one keeps its files at
    /// `data_path`, which is a folder or an object store's URL, or else beside the catalog.
    pub fn open(path: &Path, data_path: Option<&str>) -> Result<Self> {
        let name = shown(&path.to_string_lossy());
        if name.contains("://") {
            return Err(plan_datafusion_err!(
                "{name}: a database's catalog must be a local file\n\
                 help: to keep its data in an object store, give that as --data-path"
            ));
        }
        let open = || -> Fallible<_> {
            // An absolute path is never one of SQLite's special names, such as `:memory:`.
            let absolute = std::path::absolute(path)?;
            let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
            let mut connection = Connection::open_with_flags(&absolute, flags)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.pragma_update(None, "trusted_schema", false)?;
            let given = data_path.map(given_data_path).transpose()?;
            if is_blank(&connection)? {
                create(&mut connection, &given.clone().unwrap_or_else(|| default_data_path(path)))?;
            }
            check_version(&connection)?;
            let stored = setting(&connection, "data_path")?.ok_or("it names no data path")?;
            let root = locate_data(&absolute, &stored);
            if given.is_some_and(|given| given != stored && given != root) {
                let help = "help: leave out the data path, which only a new database takes";
                return Err(format!("its data is in {}\n{help}", shown(&stored)).into());
            }
            Ok((connection, root))
        };
        let (connection, root) = open().map_err(|cause| error_in(&name, cause))?;
        Ok(Self {
            catalog: Arc::new(CatalogFile { name, connection: Mutex::new(connection) }),
            files: Arc::new(Files::new(root)),
            path: path.canonicalize()?,
            latest: Mutex::default(),
        })
    }

    /// What it has on disk: its catalog, the files that SQLite keeps beside that, and any local folder of data.
    pub fn local_paths(&self) -> Vec<PathBuf> {
        let beside = |suffix: &str| {
            let mut path = self.path.clone().into_os_string();
            path.push(suffix);
            PathBuf::from(path)
        };
        let data = Some(&self.files.root).filter(|root| !root.contains("://")).map(PathBuf::from);
        ["", "-journal", "-wal", "-shm"].into_iter().map(beside).chain(data).collect()
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.catalog.name)
    }
}

impl CatalogFile {
    /// Runs `work` in one SQLite transaction, which commits if it succeeds.
    async fn transact<T: Send + 'static>(
        self: &Arc<Self>,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let own = Arc::clone(self);
        let run = move || {
            let mut connection = own.connection.lock().unwrap_or_else(PoisonError::into_inner);
            let transact = || -> Fallible<T> {
                let transaction = connection.transaction_with_behavior(behavior)?;
                // Another program may have upgraded the catalog since it was opened.
                check_version(&transaction)?;
                let outcome = work(&transaction)?;
                transaction.commit()?;
                Ok(outcome)
            };
            transact().map_err(|cause| error_in(&own.name, cause))
        };
        run_blocking(run).await
    }

    async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work).await
    }
}

fn error_in(name: &str, cause: Box<dyn std::error::Error + Send + Sync>) -> DataFusionError {
    let cause = match cause.downcast::<DataFusionError>() {
        Ok(own) => return *own,
        Err(other) => other,
    };
    match cause.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code) {
        Some(ErrorCode::NotADatabase) => exec_datafusion_err!("{name}: {NOT_A_CATALOG}"),
        Some(ErrorCode::CannotOpen) => exec_datafusion_err!(
            "{name}: the database cannot be opened or created\nhelp: check that its folder exists"
        ),
        Some(ErrorCode::DatabaseBusy) => exec_datafusion_err!(
            "{name}: another program has kept the database locked for {} seconds",
            BUSY_TIMEOUT.as_secs()
        ),
        _ => exec_datafusion_err!("{name}: {cause}"),
    }
}

const NOT_A_CATALOG: &str = "it is not a DuckLake catalog in SQLite\n\
    help: in DuckDB, make one with ATTACH 'ducklake:sqlite:FILE'";

fn is_blank(connection: &Connection) -> Fallible<bool> {
    Ok(!connection.prepare("SELECT 1 FROM sqlite_master")?.exists([])?)
}

fn has_table(connection: &Connection, name: &str) -> Fallible<bool> {
    Ok(connection.prepare("SELECT 1 FROM sqlite_master WHERE name = ?")?.exists([name])?)
}

fn setting(connection: &Connection, key: &str) -> Fallible<Option<String>> {
    let query = "SELECT value FROM ducklake_metadata WHERE key = ? AND scope IS NULL";
    Ok(connection.query_row(query, [key], |row| row.get(0)).optional()?)
}

fn check_version(connection: &Connection) -> Fallible<()> {
    if !has_table(connection, "ducklake_metadata")? {
        return Err(NOT_A_CATALOG.into());
    }
    let version = setting(connection, "version")?.unwrap_or_default();
    if version != FORMAT_VERSION {
        let help = if version.starts_with("0.") {
            "upgrade it in DuckDB, by ATTACH with AUTOMATIC_MIGRATION"
        } else {
            "use a later release of Craton"
        };
        let known = format!("this release reads version {FORMAT_VERSION}");
        return Err(format!("it is DuckLake version {version}, and {known}\nhelp: {help}").into());
    }
    if setting(connection, "encrypted")?.is_some_and(|value| value == "true") {
        return Err("its files are encrypted, and Craton reads none such".into());
    }
    Ok(())
}

fn create(connection: &mut Connection, data_path: &str) -> Fallible<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have got there first.
    if !is_blank(&transaction)? {
        return Ok(());
    }
    transaction.execute_batch(include_str!("schema.sql"))?;
    transaction.execute(
        "INSERT INTO ducklake_metadata (key, value)
         VALUES ('version', ?), ('created_by', ?), ('data_path', ?), ('encrypted', 'false')",
        [FORMAT_VERSION, concat!("Craton ", env!("CARGO_PKG_VERSION")), data_path],
    )?;
    transaction.execute("INSERT INTO ducklake_snapshot VALUES (0, ?, 0, 1, 0)", [now()])?;
    transaction.execute(
        r#"INSERT INTO ducklake_snapshot_changes VALUES (0, 'created_schema:"main"', NULL, NULL, NULL)"#,
        [],
    )?;
    transaction.execute(
        "INSERT INTO ducklake_schema VALUES (0, ?, 0, NULL, 'main', 'main/', 1)",
        [uuid()],
    )?;
    Ok(transaction.commit()?)
}

/// As DuckDB does, this keeps the path relative if the catalog's was given so.
fn default_data_path(catalog: &Path) -> String {
    let stem = if catalog.is_absolute() { Some(catalog.as_os_str()) } else { catalog.file_name() };
    format!("{}{FOLDER_SUFFIX}/", stem.unwrap_or_default().to_string_lossy())
}

fn given_data_path(path: &str) -> Fallible<String> {
    if path.starts_with("http://") || path.starts_with("https://") || shown(path) != path {
        return Err("a data path is a folder, or an object store's URL with no secret in it".into());
    }
    Ok(if path.contains("://") {
        as_folder(path)
    } else {
        folder_text(&std::path::absolute(path)?)
    })
}

/// Where the files are. A folder of the default kind is looked for beside the catalog first, so that
/// the two can be moved or copied together. DuckDB's relative paths start at the working directory.
fn locate_data(catalog: &Path, stored: &str) -> String {
    if stored.contains("://") {
        return as_folder(stored);
    }
    let stored = PathBuf::from(stored);
    let catalog = catalog.canonicalize().unwrap_or_else(|_| catalog.to_owned());
    let from_catalog = catalog.with_file_name(&stored);
    let own_name =
        stored.file_name().filter(|name| name.to_string_lossy().ends_with(FOLDER_SUFFIX));
    let candidates = match own_name {
        Some(name) => vec![catalog.with_file_name(name), from_catalog.clone()],
        None => vec![from_catalog.clone(), std::path::absolute(&stored).unwrap_or(stored.clone())],
    };
    folder_text(candidates.iter().find(|folder| folder.is_dir()).unwrap_or(&from_catalog))
}

fn folder_text(path: &Path) -> String {
    as_folder(&path.to_string_lossy())
}

fn as_folder(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}

/// The present, as the catalog writes a time.
fn now() -> String {
    let now = chrono::DateTime::<chrono::Utc>::from(SystemTime::now());
    now.format("%Y-%m-%d %H:%M:%S%.6f+00").to_string()
}

fn uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// A name in double quotes, as SQL and DuckLake's lists write one.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The condition that a row of the catalog belongs to the snapshot which is the first parameter.
const IS_LIVE: &str = "begin_snapshot <= ?1 AND (end_snapshot IS NULL OR end_snapshot > ?1)";

/// The rows of a query, each made into a value by `make`.
fn query<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl rusqlite::Params,
    mut make: impl FnMut(&rusqlite::Row<'_>) -> Fallible<T>,
) -> Fallible<Vec<T>> {
    let mut statement = connection.prepare(sql)?;
    let mut rows = statement.query(parameters)?;
    let mut values = Vec::new();
    while let Some(row) = rows.next()? {
        values.push(make(row)?);
    }
    Ok(values)
}

/// The members of a list that is separated by commas, which do not count inside double quotes.
fn split_list(list: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let members = list.split(|letter| {
        is_quoted ^= letter == '"';
        letter == ',' && !is_quoted
    });
    members.filter(|member| !member.is_empty()).collect()
}
