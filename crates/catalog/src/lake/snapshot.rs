//! Reading a snapshot's schemas, tables and views from the catalog.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError};

use craton_types::GeometryType;
use datafusion::arrow::array::TimestampMicrosecondArray;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use datafusion::common::{Result, plan_datafusion_err};
use rusqlite::{Connection, OptionalExtension};

use super::files::{Files, resolve};
use super::rows::{StoredRows, TablePlace};
use super::tags::{self, COMMENT_TAG, OWN_TAG};
use super::{CatalogFile, Database, Fallible, IS_LIVE, columns, query, split_list};
use crate::namespace::{DEFAULT_SCHEMA, Entry, Name, Namespace, View};
use crate::table::Table;

/// Which snapshot to read.
#[derive(Debug, Clone, Copy)]
pub enum Moment {
    /// The one that has this number.
    Version(i64),
    /// The last one that was committed by this time, in microseconds since 1970.
    Time(i64),
}

/// The database after one commit.
pub(crate) struct Snapshot {
    pub(super) id: i64,
    pub names: Arc<Namespace>,
    /// The schemas, by the names that SQL knows them by.
    pub(super) schemas: BTreeMap<String, StoredSchema>,
}

#[derive(Clone)]
pub(super) struct StoredSchema {
    pub id: i64,
    /// Its name in the catalog.
    pub name: String,
    /// The address of its folder.
    pub folder: String,
}

/// A snapshot, and the geometry columns in it whose CRS only their files can tell.
pub(super) struct Loaded {
    snapshot: Snapshot,
    untagged: Vec<(Name, usize)>,
}

impl Database {
    /// The last snapshot that any process has committed.
    pub(crate) async fn latest_snapshot(&self) -> Result<Arc<Snapshot>> {
        let known = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let load = self.loader();
        let found = self.catalog.read(move |connection| {
            let id = latest_id(connection)?;
            match known.filter(|known| known.id == id) {
                Some(known) => Ok(Ok(known)),
                None => load(connection, id).map(Err),
            }
        });
        match found.await? {
            Ok(known) => Ok(known),
            Err(loaded) => Ok(self.remember(loaded).await),
        }
    }

    pub(crate) async fn snapshot_at(&self, moment: Moment) -> Result<Arc<Snapshot>> {
        let load = self.loader();
        let loaded = self.catalog.read(move |connection| {
            let mut snapshots = history(connection)?.into_iter();
            let found = snapshots.rfind(|snapshot| match moment {
                Moment::Version(id) => snapshot.id == id,
                Moment::Time(time) => snapshot.time <= time,
            });
            let missing = || {
                plan_datafusion_err!(
                    "the database has no such snapshot\nhelp: FROM snapshots() lists them"
                )
            };
            load(connection, found.ok_or_else(missing)?.id)
        });
        Ok(Arc::new(loaded.await?.with_crs_of_files().await))
    }

    /// A row for each snapshot: its number, its time, and what it changed.
    pub async fn snapshots(&self) -> Result<RecordBatch> {
        let all = self.catalog.read(history).await?;
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(all.iter().map(|it| it.id)));
        let times = TimestampMicrosecondArray::from_iter_values(all.iter().map(|it| it.time));
        let changes = StringArray::from_iter_values(all.iter().map(|it| &it.changes));
        Ok(RecordBatch::try_from_iter([
            ("version", ids),
            ("time", Arc::new(times.with_timezone("UTC"))),
            ("changes", Arc::new(changes)),
        ])?)
    }

    /// The function that reads the snapshot of a given id, for a thread that has the connection.
    pub(super) fn loader(&self) -> impl Fn(&Connection, i64) -> Fallible<Loaded> + Send + use<> {
        let catalog = Arc::clone(&self.catalog);
        let files = Arc::clone(&self.files);
        move |connection, id| load(connection, id, &catalog, &files)
    }

    /// Completes a snapshot, and keeps it for the statements that follow.
    pub(super) async fn remember(&self, loaded: Loaded) -> Arc<Snapshot> {
        let snapshot = Arc::new(loaded.with_crs_of_files().await);
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&snapshot));
        snapshot
    }
}

impl Loaded {
    /// Gives each geometry column that another program made the CRS that its first file names. If
    /// that file cannot be opened, a scan of the table will say so.
    async fn with_crs_of_files(self) -> Snapshot {
        let Self { mut snapshot, untagged } = self;
        for (name, position) in untagged {
            let entry = Arc::make_mut(&mut snapshot.names).entries.get_mut(&name);
            let Some(Entry::Table(table)) = entry else { continue };
            let Some(rows) = stored_rows(table).cloned() else { continue };
            if let Ok(Some(crs)) = rows.crs_of_first_file(position).await {
                let table = Arc::make_mut(table);
                let field = &mut table.definition.columns[position].field;
                field.set_data_type(GeometryType::planar(Some(crs)).data_type());
                table.rows = Arc::new(rows.with_schema(table.definition.schema()));
            }
        }
        snapshot
    }
}

pub(super) fn stored_rows(table: &Table) -> Option<&StoredRows> {
    (&*table.rows as &dyn Any).downcast_ref()
}

pub(super) fn latest_id(connection: &Connection) -> Fallible<i64> {
    Ok(connection
        .query_row("SELECT max(snapshot_id) FROM ducklake_snapshot", [], |row| row.get(0))?)
}

/// Fails if the snapshot has been expired since it was read, as its files may then be gone.
pub(super) fn check_exists(connection: &Connection, id: i64) -> Fallible<()> {
    let sql = "SELECT 1 FROM ducklake_snapshot WHERE snapshot_id = ?";
    let found = connection.query_row(sql, [id], |_| Ok(())).optional()?;
    found.ok_or_else(|| {
        format!("the snapshot {id} has been expired\nhelp: start a new transaction").into()
    })
}

pub(super) struct Commit {
    pub id: i64,
    /// In microseconds since 1970.
    pub time: i64,
    changes: String,
}

/// The snapshots, oldest first.
pub(super) fn history(connection: &Connection) -> Fallible<Vec<Commit>> {
    let sql = "SELECT snapshot_id, snapshot_time, coalesce(changes_made, '')
               FROM ducklake_snapshot LEFT JOIN ducklake_snapshot_changes USING (snapshot_id) ORDER BY 1";
    query(connection, sql, [], |row| {
        let time = string_to_timestamp_nanos(&row.get::<_, String>(1)?)? / 1000;
        Ok(Commit { id: row.get(0)?, time, changes: row.get(2)? })
    })
}

fn load_schemas(
    connection: &Connection,
    id: i64,
    root: &str,
) -> Fallible<Vec<(String, StoredSchema)>> {
    let sql = format!(
        "SELECT schema_id, schema_name, path, path_is_relative FROM ducklake_schema WHERE {IS_LIVE}"
    );
    let schemas = query(connection, &sql, [id], |row| {
        let folder = resolve(root, row.get(2)?, row.get(3)?);
        Ok(StoredSchema { id: row.get(0)?, name: row.get(1)?, folder })
    })?;
    // The default schema of DuckDB is that of Craton, so that neither has to name it.
    let has_main = schemas.iter().any(|schema| schema.name == "main");
    let shown = |schema: &StoredSchema| match schema.name.as_str() {
        "main" => DEFAULT_SCHEMA.to_owned(),
        DEFAULT_SCHEMA if has_main => format!("ducklake_{DEFAULT_SCHEMA}"),
        other => other.to_owned(),
    };
    Ok(schemas.into_iter().map(|schema| (shown(&schema), schema)).collect())
}

fn load(
    connection: &Connection,
    id: i64,
    catalog: &Arc<CatalogFile>,
    files: &Arc<Files>,
) -> Fallible<Loaded> {
    let schemas = load_schemas(connection, id, &files.root)?;
    let schema_of = |id: i64| {
        schemas.iter().find(|(_, schema)| schema.id == id).ok_or("a table's schema is missing")
    };
    let sql = format!(
        "SELECT object_id, NULL, key, value FROM ducklake_tag WHERE {IS_LIVE} UNION ALL
         SELECT table_id, column_id, key, value FROM ducklake_column_tag WHERE {IS_LIVE}"
    );
    let tags = query(connection, &sql, [id], |row| {
        Ok(((row.get(0)?, row.get(1)?, row.get(2)?), row.get(3)?))
    })?;
    let tags: HashMap<(i64, Option<i64>, String), Option<String>> = tags.into_iter().collect();
    let tag = |object, column, key: &str| tags.get(&(object, column, key.to_owned()))?.clone();

    let sql = "SELECT table_id, max(column_id) FROM ducklake_column GROUP BY table_id";
    let last_ids = query(connection, sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let last_ids: HashMap<i64, i64> = last_ids.into_iter().collect();
    let mut columns = columns::load_all(connection, id)?;
    let mut names = Namespace::default();
    let mut untagged = Vec::new();
    let sql = format!(
        "SELECT table_id, schema_id, table_name, table_uuid, path, path_is_relative
         FROM ducklake_table WHERE {IS_LIVE}"
    );
    query(connection, &sql, [id], |row| {
        let table: i64 = row.get(0)?;
        let (schema_name, schema) = schema_of(row.get(1)?)?;
        let name = Name::new(schema_name, row.get::<_, String>(2)?);
        let columns = columns.remove(&table).unwrap_or_default();
        let (mut definition, foreign) =
            tags::decode(tag(table, None, OWN_TAG).as_deref(), &columns)?;
        definition.comment = tag(table, None, COMMENT_TAG);
        for column in &mut definition.columns {
            column.comment = tag(table, column.id, COMMENT_TAG);
        }
        untagged.extend(foreign.into_iter().map(|position| (name.clone(), position)));
        let place = TablePlace {
            catalog: Arc::clone(catalog),
            files: Arc::clone(files),
            id: Some(table),
            snapshot: id,
            uuid: row.get(3)?,
            folder: resolve(&schema.folder, row.get(4)?, row.get(5)?),
        };
        let last_id = last_ids.get(&table).copied().unwrap_or(0);
        let rows = Arc::new(StoredRows::committed(place, columns, last_id, definition.schema()));
        names.entries.insert(name, Entry::Table(Arc::new(Table { definition, rows })));
        Ok(())
    })?;

    let sql = format!(
        "SELECT view_id, schema_id, view_name, sql, dialect, coalesce(column_aliases, '')
         FROM ducklake_view WHERE {IS_LIVE}"
    );
    query(connection, &sql, [id], |row| {
        let aliases: String = row.get(5)?;
        let view = View {
            id: Some(row.get(0)?),
            sql: row.get(3)?,
            aliases: split_list(&aliases).into_iter().map(unquoted).collect(),
            is_duckdb: row.get::<_, String>(4)? == "duckdb",
            comment: tag(row.get(0)?, None, COMMENT_TAG),
            ..View::default()
        };
        let name = Name::new(&schema_of(row.get(1)?)?.0, row.get::<_, String>(2)?);
        names.entries.insert(name, Entry::View(Arc::new(view)));
        Ok(())
    })?;
    names.schemas = schemas.iter().map(|(name, _)| name.clone()).collect();
    let snapshot = Snapshot { id, names: Arc::new(names), schemas: schemas.into_iter().collect() };
    Ok(Loaded { snapshot, untagged })
}

fn unquoted(name: &str) -> String {
    let inner = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.map_or_else(|| name.to_owned(), |inner| inner.replace("\"\"", "\""))
}
