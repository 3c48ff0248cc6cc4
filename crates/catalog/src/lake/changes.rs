//! What a transaction has changed, and whether another has got there first.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use rusqlite::Connection;

use super::parts::{Data, Origin, Part};
use super::rows::StoredRows;
use super::snapshot::{Snapshot, stored_rows};
use super::write::NewFile;
use super::{Fallible, query, split_list};
use crate::error::CatalogError;
use crate::namespace::{Entry, Name, Namespace, View};
use crate::table::Table;

/// The difference between a snapshot and what a transaction has made of it, with all its files written.
pub(super) struct Changes {
    pub base: Arc<Snapshot>,
    pub created_schemas: Vec<String>,
    pub dropped_schemas: Vec<String>,
    /// The tables and views that are gone, with their ids.
    pub dropped: Vec<(Name, Entry, i64)>,
    pub tables: Vec<TableChange>,
    /// The views that are new, renamed or commented on, with their earlier names.
    pub views: Vec<(Name, Arc<View>, Option<Name>)>,
}

pub(super) struct TableChange {
    pub name: Name,
    pub table: Arc<Table>,
    /// The table's rows, none of which is held back any more.
    pub rows: StoredRows,
    /// Its name and its version in the snapshot, unless it is new.
    pub earlier: Option<(Name, Arc<Table>)>,
    /// The committed parts that have lost rows and then the new parts, each with any new delete file.
    pub parts: Vec<(Part, Option<NewFile>)>,
}

fn id_of(entry: &Entry) -> Option<i64> {
    match entry {
        Entry::Table(table) => stored_rows(table)?.place.id,
        Entry::View(view) => view.id,
        Entry::Registered(_) => None,
    }
}

impl Changes {
    /// Finds the changes, and writes the files that they still need.
    pub async fn prepare(base: &Arc<Snapshot>, names: &Namespace) -> Result<Self> {
        let earlier = base.names.changed_since(names);
        let mut earlier: HashMap<i64, (Name, Entry)> = earlier
            .filter_map(|(name, entry)| Some((id_of(entry)?, (name.clone(), entry.clone()))))
            .collect();
        let mut tables = Vec::new();
        let mut views = Vec::new();
        for (name, entry) in names.changed_since(&base.names).collect::<Vec<_>>() {
            match (entry, id_of(entry).and_then(|id| earlier.remove(&id))) {
                (Entry::Table(table), Some((old_name, Entry::Table(old)))) => {
                    tables.push(TableChange::prepare(name, table, Some((old_name, old))).await?);
                }
                (Entry::Table(table), _) => {
                    tables.push(TableChange::prepare(name, table, None).await?)
                }
                (Entry::View(view), old) => {
                    views.push((name.clone(), Arc::clone(view), old.map(|it| it.0)))
                }
                (Entry::Registered(_), _) => {}
            }
        }
        Ok(Self {
            base: Arc::clone(base),
            created_schemas: names.schemas.difference(&base.names.schemas).cloned().collect(),
            dropped_schemas: base.names.schemas.difference(&names.schemas).cloned().collect(),
            dropped: earlier.into_iter().map(|(id, (name, entry))| (name, entry, id)).collect(),
            tables,
            views,
        })
    }

    /// Fails if a snapshot after the base has changed a table or view that these changes depend on.
    ///
    /// Rows that others added are no conflict, unless they could break a key or a new constraint.
    /// Nor is anything that others did to the rows of a table to which these changes only add.
    pub fn check_conflicts(&self, connection: &Connection, latest: i64) -> Fallible<()> {
        let sql = "SELECT changes_made FROM ducklake_snapshot_changes WHERE snapshot_id > ?";
        let lists: Vec<Option<String>> =
            query(connection, sql, [self.base.id], |row| Ok(row.get(0)?))?;
        if (lists.len() as i64) < latest - self.base.id {
            return Err(conflict("the database").into());
        }
        let others = lists.iter().flatten().flat_map(|list| split_list(list));
        let others: Vec<(&str, i64)> = others
            .filter_map(|change| change.split_once(':'))
            .filter_map(|(kind, id)| Some((kind, id.parse().ok()?)))
            .collect();
        // The list of changes calls a renaming a creation, and gives no id for it.
        let mut renaming = connection.prepare(
            "SELECT 1 FROM ducklake_table WHERE table_id = ?1 AND end_snapshot > ?2 UNION ALL
             SELECT 1 FROM ducklake_view WHERE view_id = ?1 AND end_snapshot > ?2",
        )?;
        let mut check =
            |name: &Name, id: i64, is_harmless: &dyn Fn(&str) -> bool| -> Fallible<()> {
                let is_changed =
                    others.iter().any(|(kind, other)| *other == id && !is_harmless(kind));
                if is_changed || renaming.exists([id, self.base.id])? {
                    return Err(conflict(name).into());
                }
                Ok(())
            };
        for (name, _, id) in &self.dropped {
            check(name, *id, &|_| false)?;
        }
        for (name, view, _) in &self.views {
            view.id.map_or(Ok(()), |id| check(name, id, &|_| false))?;
        }
        for change in &self.tables {
            let Some(id) = change.rows.place.id else { continue };
            let is_redefined = change.earlier.as_ref().is_none_or(|(name, old)| {
                *name != change.name || old.definition != change.table.definition
            });
            let may_repeat_key =
                !change.rows.added.is_empty() && !change.table.definition.keys.is_empty();
            let needs_all_rows = is_redefined || may_repeat_key || change.rows.is_cleared;
            let is_harmless = |kind: &str| match kind {
                "altered_table" | "dropped_table" => false,
                "inserted_into_table" | "inlined_insert" => !needs_all_rows,
                _ => !needs_all_rows && change.rows.shrunk.is_empty(),
            };
            check(&change.name, id, &is_harmless)?;
        }
        Ok(())
    }

    /// Keeps the new files for good.
    pub fn keep_files(&self) {
        for (part, delete_file) in self.tables.iter().flat_map(|change| &change.parts) {
            if let Origin::New(file) = &part.origin {
                file.guard.keep();
            }
            if let Some(file) = delete_file {
                file.guard.keep();
            }
        }
    }
}

impl TableChange {
    async fn prepare(
        name: &Name,
        table: &Arc<Table>,
        earlier: Option<(Name, Arc<Table>)>,
    ) -> Result<Self> {
        let context = TaskContext::default();
        let rows = stored_rows(table).cloned();
        let mut rows =
            rows.ok_or_else(|| internal_datafusion_err!("{name} is not of this database"))?;
        rows.flush(&context).await?;
        rows.added.retain(|part| part.live_rows() > 0);
        let mut parts = Vec::new();
        for part in rows.shrunk.values().chain(&rows.added).cloned().collect::<Vec<_>>() {
            let mut delete_file = None;
            if let Data::File(file) = &part.data
                && part.live_rows() > 0
                && !part.deleted.is_empty()
            {
                let mut positions = part.deleted.to_vec();
                // A row that was in both lists would be counted twice.
                if let Origin::File { inlined_deletes, .. } = &part.origin {
                    positions.retain(|position| inlined_deletes.binary_search(position).is_err());
                }
                delete_file = Some(rows.writer(&context).write_deletes(file, positions).await?);
            }
            parts.push((part, delete_file));
        }
        Ok(Self { name: name.clone(), table: Arc::clone(table), rows, earlier, parts })
    }
}

pub(super) fn conflict(what: impl std::fmt::Display) -> DataFusionError {
    let message = format!(
        "conflict: another transaction changed {what} first, so this one was rolled back\nhelp: run it again"
    );
    CatalogError::raise(CatalogError::CONFLICT, message)
}
