//! Forgetting old snapshots, and removing the files that only they named.

use datafusion::common::Result;
use rusqlite::{Connection, TransactionBehavior};

use super::files::{remove, resolve};
use super::snapshot::{history, latest_id};
use super::{Database, Fallible, now, query};

impl Database {
    /// Forgets the snapshots that had been replaced by `time`, in microseconds since 1970, and removes
    /// the files that no other snapshot needs. Returns the numbers of snapshots and of files.
    ///
    /// Only files in the database's own folder are removed. They are first put on DuckLake's list of
    /// files to delete, so a later call finishes the work of one that is killed.
    pub async fn expire_snapshots(&self, time: i64) -> Result<[u64; 2]> {
        let root = self.files.root.clone();
        let expire = move |connection: &Connection| {
            let history = history(connection)?;
            let oldest =
                history.iter().rfind(|snapshot| snapshot.time <= time).map_or(0, |it| it.id);
            let oldest = oldest.min(latest_id(connection)?);
            let expired = connection
                .execute("DELETE FROM ducklake_snapshot WHERE snapshot_id < ?", [oldest])?;
            connection
                .execute("DELETE FROM ducklake_snapshot_changes WHERE snapshot_id < ?", [oldest])?;
            schedule_files(connection, oldest, &root)?;
            let sql =
                "SELECT path FROM ducklake_files_scheduled_for_deletion WHERE path_is_relative";
            let paths: Vec<String> = query(connection, sql, [], |row| Ok(row.get(0)?))?;
            Ok((expired as u64, paths))
        };
        let (snapshots, paths) =
            self.catalog.transact(TransactionBehavior::Immediate, expire).await?;
        let mut removed = Vec::new();
        for path in paths.into_iter().filter(|path| is_inside(path)) {
            if remove(&self.files.locate(&format!("{}{path}", self.files.root)).await?).await {
                removed.push(path);
            }
        }
        let files = removed.len() as u64;
        let forget = move |connection: &Connection| {
            for path in removed {
                connection.execute(
                    "DELETE FROM ducklake_files_scheduled_for_deletion WHERE path = ?",
                    [path],
                )?;
            }
            Ok(())
        };
        self.catalog.transact(TransactionBehavior::Immediate, forget).await?;
        Ok([snapshots, files])
    }
}

/// Whether a relative path stays in the folder that it starts from.
fn is_inside(path: &str) -> bool {
    !path.starts_with('/') && path.split('/').all(|part| part != "..")
}

/// Moves the files that ended by the snapshot `oldest` from their tables to the list of those to delete.
fn schedule_files(connection: &Connection, oldest: i64, root: &str) -> Fallible<()> {
    for table in ["file_column_stats", "file_variant_stats", "file_partition_value"] {
        let sql = format!(
            "DELETE FROM ducklake_{table}
             WHERE data_file_id IN (SELECT data_file_id FROM ducklake_data_file WHERE end_snapshot <= ?)"
        );
        connection.execute(&sql, [oldest])?;
    }
    for kind in ["data_file", "delete_file"] {
        // A file with a mapping of names was made elsewhere and added, so it is not the database's to remove.
        let is_own = if kind == "data_file" { "f.mapping_id IS NULL" } else { "true" };
        let sql = format!(
            "SELECT f.{kind}_id, s.path, s.path_is_relative, t.path, t.path_is_relative, f.path, f.path_is_relative
             FROM ducklake_{kind} f JOIN ducklake_table t USING (table_id) JOIN ducklake_schema s USING (schema_id)
             WHERE f.end_snapshot <= ? AND {is_own} GROUP BY 1"
        );
        let files: Vec<(i64, String)> = query(connection, &sql, [oldest], |row| {
            let mut address = root.to_owned();
            for column in [1, 3, 5] {
                address = resolve(&address, row.get(column)?, row.get(column + 1)?);
            }
            Ok((row.get(0)?, address))
        })?;
        for (id, address) in files {
            if let Some(path) = address.strip_prefix(root) {
                let sql = "INSERT INTO ducklake_files_scheduled_for_deletion VALUES (?, ?, 1, ?)";
                connection.execute(sql, (id, path, now()))?;
            }
        }
        connection
            .execute(&format!("DELETE FROM ducklake_{kind} WHERE end_snapshot <= ?"), [oldest])?;
    }
    Ok(())
}
