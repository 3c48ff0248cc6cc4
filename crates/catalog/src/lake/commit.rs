//! Adding a transaction's changes to the catalog as one snapshot.

use std::sync::Arc;

use datafusion::common::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::changes::{Changes, TableChange};
use super::entries::NewSnapshot;
use super::parts::{Origin, Part};
use super::snapshot::Snapshot;
use super::write::NewFile;
use super::{Database, Fallible, inlined, quoted, statistics};
use crate::namespace::Namespace;

impl Database {
    /// Commits what a transaction has made of `base`, and returns the new snapshot.
    pub(crate) async fn commit(
        &self,
        base: &Arc<Snapshot>,
        names: &Namespace,
    ) -> Result<Arc<Snapshot>> {
        let changes = Changes::prepare(base, names).await?;
        let root = self.files.root.clone();
        let load = self.loader();
        let commit = move |connection: &Connection| {
            let mut snapshot = NewSnapshot::after_latest(connection, &changes.base, root)?;
            changes.check_conflicts(connection, snapshot.id - 1)?;
            snapshot.record_definitions(&changes, record_rows)?;
            let loaded = load(connection, snapshot.finish()?)?;
            craton_types::interrupt::commit();
            changes.keep_files();
            Ok(loaded)
        };
        let loaded = self.catalog.transact(TransactionBehavior::Immediate, commit).await?;
        Ok(self.remember(loaded).await)
    }
}

/// Records the rows that were added to the table of this id, and those that were deleted.
fn record_rows(snapshot: &mut NewSnapshot<'_>, table: i64, change: &TableChange) -> Fallible<()> {
    let connection = snapshot.connection;
    if change.rows.is_cleared && change.earlier.is_some() {
        snapshot.end("ducklake_data_file", "table_id", table)?;
        snapshot.end("ducklake_delete_file", "table_id", table)?;
        inlined::end_all(connection, snapshot.id, table)?;
        snapshot.note("deleted_from_table", table);
    }
    for (part, delete_file) in &change.parts {
        let file = match &part.origin {
            Origin::New(file) => record_file(snapshot, table, file, change)?,
            Origin::File { id, .. } => {
                snapshot.end("ducklake_delete_file", "data_file_id", *id)?;
                if part.live_rows() == 0 {
                    snapshot.end("ducklake_data_file", "data_file_id", *id)?;
                }
                snapshot.note("deleted_from_table", table);
                *id
            }
            Origin::Inlined(_) | Origin::Pending => {
                delete_inlined(snapshot, table, part)?;
                continue;
            }
        };
        if let Some(deletes) = delete_file {
            let id = snapshot.next_file_id();
            let [rows, bytes, footer] = sizes(deletes);
            connection.execute(
                "INSERT INTO ducklake_delete_file VALUES (?, ?, ?, NULL, ?, ?, 1, 'parquet', ?, ?, ?, NULL, NULL)",
                (id, table, snapshot.id, file, &deletes.name, rows, bytes, footer),
            )?;
        }
    }
    Ok(())
}

fn delete_inlined(snapshot: &mut NewSnapshot<'_>, table: i64, part: &Part) -> Fallible<()> {
    let Origin::Inlined(rows) = &part.origin else { return Ok(()) };
    let sql = format!(
        "UPDATE {} SET end_snapshot = ? WHERE row_id = ? AND end_snapshot IS NULL",
        quoted(&rows.table)
    );
    for position in part.deleted.iter() {
        snapshot.connection.execute(&sql, [snapshot.id, rows.row_ids[*position as usize]])?;
    }
    snapshot.note("inlined_delete", table);
    Ok(())
}

/// A file's rows, its bytes, and those of its footer.
fn sizes(NewFile { parquet, .. }: &NewFile) -> [i64; 3] {
    [parquet.rows(), parquet.bytes(), parquet.footer_bytes()].map(|size| size as i64)
}

/// Records a data file, and returns its id.
fn record_file(
    snapshot: &mut NewSnapshot<'_>,
    table: i64,
    file: &NewFile,
    change: &TableChange,
) -> Fallible<i64> {
    let connection = snapshot.connection;
    let sql = "SELECT next_row_id FROM ducklake_table_stats WHERE table_id = ?";
    let first_row: Option<i64> = connection.query_row(sql, [table], |row| row.get(0)).optional()?;
    if first_row.is_none() {
        connection.execute("INSERT INTO ducklake_table_stats VALUES (?, 0, 0, 0)", [table])?;
        let columns = change.rows.columns.iter().flat_map(|column| column.flattened());
        for (leaf, _) in columns.filter(|(column, _)| column.children.is_empty()) {
            statistics::start(connection, table, leaf.id, false)?;
        }
    }
    let id = snapshot.next_file_id();
    let [rows, bytes, footer] = sizes(file);
    connection.execute(
        "INSERT INTO ducklake_data_file
         VALUES (?, ?, ?, NULL, NULL, ?, 1, 'parquet', ?, ?, ?, ?, NULL, NULL, NULL, NULL)",
        (id, table, snapshot.id, &file.name, rows, bytes, footer, first_row.unwrap_or(0)),
    )?;
    connection.execute(
        "UPDATE ducklake_table_stats
         SET record_count = record_count + ?2, next_row_id = next_row_id + ?2, file_size_bytes = file_size_bytes + ?3
         WHERE table_id = ?1",
        [table, rows, bytes],
    )?;
    file.statistics.record(connection, table, id)?;
    snapshot.note("inserted_into_table", table);
    Ok(id)
}
