//! Recording a new snapshot's schemas, tables, columns, views and tags.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension};

use super::changes::{Changes, TableChange, conflict};
use super::columns::{StoredColumn, StoredDefault};
use super::files::folder_name;
use super::snapshot::{Snapshot, StoredSchema, stored_rows};
use super::tags::{self, COMMENT_TAG, OWN_TAG};
use super::{Fallible, inlined, now, quoted, statistics, uuid};
use crate::namespace::{DEFAULT_SCHEMA, Entry, Name, View};

/// The snapshot that is being added, within SQLite's transaction.
pub(super) struct NewSnapshot<'a> {
    pub connection: &'a Connection,
    pub id: i64,
    /// The schema version of the snapshot before it.
    last_schema_version: i64,
    /// Whether it changes anything but rows and sequences, and so starts a new schema version.
    is_redefining: bool,
    next_catalog_id: i64,
    next_file_id: i64,
    /// Its list of changes, from which other writers see their conflicts.
    notes: Vec<String>,
    schemas: BTreeMap<String, StoredSchema>,
    root: String,
}

/// Records the changes to the rows of the table that has a given id.
type RowRecorder = fn(&mut NewSnapshot<'_>, i64, &TableChange) -> Fallible<()>;

impl<'a> NewSnapshot<'a> {
    pub fn after_latest(
        connection: &'a Connection,
        base: &Snapshot,
        root: String,
    ) -> Fallible<Self> {
        let sql = "SELECT snapshot_id + 1, schema_version, next_catalog_id, next_file_id
                   FROM ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1";
        Ok(connection.query_row(sql, [], |row| {
            Ok(Self {
                connection,
                id: row.get(0)?,
                last_schema_version: row.get(1)?,
                is_redefining: false,
                next_catalog_id: row.get(2)?,
                next_file_id: row.get(3)?,
                notes: Vec::new(),
                schemas: base.schemas.clone(),
                root,
            })
        })?)
    }

    /// Adds the snapshot itself, unless nothing has changed. Returns the id of the latest one.
    pub fn finish(self) -> Fallible<i64> {
        if self.notes.is_empty() {
            return Ok(self.id - 1);
        }
        let schema_version = self.last_schema_version + i64::from(self.is_redefining);
        self.connection.execute(
            "INSERT INTO ducklake_snapshot VALUES (?, ?, ?, ?, ?)",
            (self.id, now(), schema_version, self.next_catalog_id, self.next_file_id),
        )?;
        let sql = "INSERT INTO ducklake_snapshot_changes VALUES (?, ?, NULL, NULL, NULL)";
        self.connection.execute(sql, (self.id, self.notes.join(",")))?;
        Ok(self.id)
    }

    pub fn next_file_id(&mut self) -> i64 {
        self.next_file_id += 1;
        self.next_file_id - 1
    }

    fn next_catalog_id(&mut self) -> i64 {
        self.next_catalog_id += 1;
        self.next_catalog_id - 1
    }

    pub fn note(&mut self, kind: &str, subject: impl std::fmt::Display) {
        let note = format!("{kind}:{subject}");
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn note_definition(&mut self, kind: &str, subject: impl std::fmt::Display) {
        self.is_redefining = true;
        self.note(kind, subject);
    }

    /// Ends the live rows of a table of the catalog whose `column` is `id`.
    pub fn end(&self, table: &str, column: &str, id: i64) -> Fallible<()> {
        let sql = format!(
            "UPDATE {table} SET end_snapshot = ? WHERE {column} = ? AND end_snapshot IS NULL"
        );
        self.connection.execute(&sql, [self.id, id])?;
        Ok(())
    }

    fn exists(&self, sql: &str, parameters: impl rusqlite::Params) -> Fallible<bool> {
        Ok(self.connection.prepare(sql)?.exists(parameters)?)
    }

    /// Records all of `changes`. Names are given up before any is taken, so that two can be swapped.
    pub fn record_definitions(
        &mut self,
        changes: &Changes,
        record_rows: RowRecorder,
    ) -> Fallible<()> {
        for (_, entry, id) in &changes.dropped {
            self.drop_entry(entry, *id)?;
        }
        for change in &changes.tables {
            if let Some(id) = change.rows.place.id.filter(|_| is_named_anew(change)) {
                self.end("ducklake_table", "table_id", id)?;
            }
        }
        for (name, view, earlier) in &changes.views {
            if let Some(id) = view.id.filter(|_| earlier.as_ref() != Some(name)) {
                self.end("ducklake_view", "view_id", id)?;
            }
        }
        for name in &changes.dropped_schemas {
            self.drop_schema(name)?;
        }
        for name in &changes.created_schemas {
            self.create_schema(name)?;
        }
        for change in &changes.tables {
            let id = self.record_table(change)?;
            record_rows(self, id, change)?;
        }
        for (name, view, earlier) in &changes.views {
            self.record_view(name, view, earlier.as_ref())?;
        }
        Ok(())
    }

    fn drop_entry(&mut self, entry: &Entry, id: i64) -> Fallible<()> {
        self.end("ducklake_tag", "object_id", id)?;
        if let Entry::View(_) = entry {
            self.note_definition("dropped_view", id);
            return self.end("ducklake_view", "view_id", id);
        }
        for table in [
            "table",
            "column",
            "column_tag",
            "data_file",
            "delete_file",
            "partition_info",
            "sort_info",
        ] {
            self.end(&format!("ducklake_{table}"), "table_id", id)?;
        }
        self.note_definition("dropped_table", id);
        Ok(())
    }

    fn drop_schema(&mut self, name: &str) -> Fallible<()> {
        let id = self.live_schema(name)?.id;
        let sql =
            "SELECT 1 FROM ducklake_table WHERE schema_id = ?1 AND end_snapshot IS NULL UNION ALL
                   SELECT 1 FROM ducklake_view WHERE schema_id = ?1 AND end_snapshot IS NULL";
        if self.exists(sql, [id])? {
            return Err(conflict(format!("the schema {name}")).into());
        }
        self.end("ducklake_macro", "schema_id", id)?;
        self.note_definition("dropped_schema", id);
        self.end("ducklake_schema", "schema_id", id)
    }

    fn create_schema(&mut self, name: &str) -> Fallible<()> {
        let stored_name = if name == DEFAULT_SCHEMA { "main" } else { name };
        let sql = "SELECT 1 FROM ducklake_schema WHERE lower(schema_name) = lower(?) AND end_snapshot IS NULL";
        if self.exists(sql, [stored_name])? {
            return Err(conflict(format!("the schema {name}")).into());
        }
        let id = self.next_catalog_id();
        let path = folder_name(name, "schema");
        let sql = "INSERT INTO ducklake_schema VALUES (?, ?, ?, NULL, ?, ?, 1)";
        self.connection.execute(sql, (id, uuid(), self.id, stored_name, &path))?;
        self.note_definition("created_schema", quoted(stored_name));
        let schema =
            StoredSchema { id, name: stored_name.to_owned(), folder: self.root.clone() + &path };
        self.schemas.insert(name.to_owned(), schema);
        Ok(())
    }

    /// The schema that SQL knows as `name`, unless another transaction has dropped it.
    fn live_schema(&mut self, name: &str) -> Fallible<StoredSchema> {
        // A database that another program made may lack the default schema.
        if !self.schemas.contains_key(name) {
            self.create_schema(name)?;
        }
        let schema = self.schemas[name].clone();
        if !self.exists(
            "SELECT 1 FROM ducklake_schema WHERE schema_id = ? AND end_snapshot IS NULL",
            [schema.id],
        )? {
            return Err(conflict(format!("the schema {name}")).into());
        }
        Ok(schema)
    }

    /// Takes `name` for a table or a view, unless another transaction has. Returns its schema.
    fn take_name(&mut self, name: &Name, kind: &str) -> Fallible<StoredSchema> {
        let schema = self.live_schema(&name.schema)?;
        let sql = "SELECT 1 FROM ducklake_table
                   WHERE schema_id = ?1 AND lower(table_name) = lower(?2) AND end_snapshot IS NULL UNION ALL
                   SELECT 1 FROM ducklake_view
                   WHERE schema_id = ?1 AND lower(view_name) = lower(?2) AND end_snapshot IS NULL";
        if self.exists(sql, (schema.id, &name.name))? {
            return Err(conflict(name).into());
        }
        self.note_definition(kind, format!("{}.{}", quoted(&schema.name), quoted(&name.name)));
        Ok(schema)
    }

    fn record_view(&mut self, name: &Name, view: &View, earlier: Option<&Name>) -> Fallible<()> {
        let id = view.id.unwrap_or_else(|| self.next_catalog_id());
        if earlier == Some(name) {
            self.note_definition("altered_view", id);
        } else {
            let schema = self.take_name(name, "created_view")?;
            let aliases: Vec<String> = view.aliases.iter().map(|alias| quoted(alias)).collect();
            let dialect = if view.is_duckdb { "duckdb" } else { OWN_TAG };
            self.connection.execute(
                "INSERT INTO ducklake_view VALUES (?, ?, ?, NULL, ?, ?, ?, ?, ?)",
                (id, uuid(), self.id, schema.id, &name.name, dialect, &view.sql, aliases.join(",")),
            )?;
        }
        self.set_tag(id, None, COMMENT_TAG, view.comment.as_deref()).map(drop)
    }

    /// Records a table's name, columns and tags where they are new, and returns its id.
    fn record_table(&mut self, change: &TableChange) -> Fallible<i64> {
        let place = &change.rows.place;
        let id = place.id.unwrap_or_else(|| self.next_catalog_id());
        if is_named_anew(change) {
            let schema = self.take_name(&change.name, "created_table")?;
            let relative = place.folder.strip_prefix(&schema.folder);
            let path = relative.unwrap_or(&place.folder);
            self.connection.execute(
                "INSERT INTO ducklake_table VALUES (?, ?, ?, NULL, ?, ?, ?, ?)",
                (id, &place.uuid, self.id, schema.id, &change.name.name, path, relative.is_some()),
            )?;
        }
        let definition = &change.table.definition;
        let earlier = change.earlier.as_ref().map(|(_, table)| table);
        if earlier.is_some_and(|earlier| earlier.definition == *definition) {
            return Ok(id);
        }
        let columns = &change.rows.columns;
        let old_columns = earlier.and_then(|it| stored_rows(it)).map(|rows| &rows.columns[..]);
        let mut is_redefining = old_columns != Some(&columns[..]);
        if is_redefining {
            self.record_columns(id, old_columns.unwrap_or_default(), columns)?;
        }
        is_redefining |= self.set_tag(id, None, COMMENT_TAG, definition.comment.as_deref())?;
        for column in &definition.columns {
            is_redefining |= self.set_tag(id, column.id, COMMENT_TAG, column.comment.as_deref())?;
        }
        self.set_tag(id, None, OWN_TAG, Some(&tags::encode(definition, columns)?))?;
        self.is_redefining |= is_redefining;
        if earlier.is_some() {
            self.note("altered_table", id);
        }
        Ok(id)
    }

    fn record_columns(
        &self,
        table: i64,
        old: &[StoredColumn],
        new: &[StoredColumn],
    ) -> Fallible<()> {
        let connection = self.connection;
        let has_rows =
            self.exists("SELECT 1 FROM ducklake_table_stats WHERE table_id = ?", [table])?;
        let was_there =
            |id| old.iter().flat_map(StoredColumn::flattened).any(|(it, _)| it.id == id);
        for column in old.iter().filter(|old| new.iter().all(|new| new.id != old.id)) {
            let sql = "SELECT 1 FROM ducklake_partition_column JOIN ducklake_partition_info USING (partition_id, table_id)
                       WHERE table_id = ? AND column_id = ? AND end_snapshot IS NULL";
            if self.exists(sql, [table, column.id])? {
                let help = "help: in DuckDB, run ALTER TABLE ... RESET PARTITIONED BY first";
                return Err(format!(
                    "the table is partitioned by the column {}\n{help}",
                    column.name
                )
                .into());
            }
        }
        self.end("ducklake_column", "table_id", table)?;
        for (order, (column, parent)) in (1_i64..).zip(new.iter().flat_map(StoredColumn::flattened))
        {
            let (default, kind) = match &column.default {
                Some(StoredDefault::Expression(sql)) => (sql.as_str(), "expression"),
                Some(StoredDefault::Literal(text)) => (text.as_str(), "literal"),
                None => ("NULL", if column.children.is_empty() { "literal" } else { "" }),
            };
            let StoredColumn { id, name, type_name, initial_default, is_nullable, .. } = column;
            connection.execute(
                "INSERT INTO ducklake_column VALUES (?, ?, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'duckdb')",
                (id, self.id, table, order, name, type_name, initial_default, default, is_nullable, parent, kind),
            )?;
            if has_rows && column.children.is_empty() && !was_there(*id) {
                statistics::start(connection, table, *id, true)?;
            }
        }
        let schema_version = self.last_schema_version + 1;
        let sql = "INSERT INTO ducklake_schema_versions VALUES (?, ?, ?)";
        connection.execute(sql, [self.id, schema_version, table])?;
        inlined::follow_columns(connection, table, schema_version, new)
    }

    /// Sets or removes a tag of a table, a view or a column, and returns whether that changed it.
    fn set_tag(
        &self,
        object: i64,
        column: Option<i64>,
        key: &str,
        value: Option<&str>,
    ) -> Fallible<bool> {
        let (table, owner, values) = match column {
            Some(column) => (
                "ducklake_column_tag",
                format!("table_id = {object} AND column_id = {column}"),
                format!("{object}, {column}"),
            ),
            None => ("ducklake_tag", format!("object_id = {object}"), object.to_string()),
        };
        let condition = format!("{owner} AND key = ?1 AND end_snapshot IS NULL");
        let sql = format!("SELECT value FROM {table} WHERE {condition}");
        let known = self.connection.query_row(&sql, [key], |row| row.get::<_, Option<String>>(0));
        if known.optional()?.flatten().as_deref() == value {
            return Ok(false);
        }
        let sql = format!("UPDATE {table} SET end_snapshot = ?2 WHERE {condition}");
        self.connection.execute(&sql, (key, self.id))?;
        if let Some(value) = value {
            let sql = format!("INSERT INTO {table} VALUES ({values}, ?, NULL, ?, ?)");
            self.connection.execute(&sql, (self.id, key, value))?;
        }
        Ok(true)
    }
}

/// Whether a table is new or renamed.
fn is_named_anew(change: &TableChange) -> bool {
    change.earlier.as_ref().is_none_or(|(name, _)| *name != change.name)
}
