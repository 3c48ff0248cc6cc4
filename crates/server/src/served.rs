//! The served folder's files as tables.
//!
//! Opening a file takes time, so each becomes a view only when a statement names it or lists tables.

use std::collections::{BTreeMap, HashSet};

use craton::{Format, Session, Statement};
use datafusion::common::TableReference;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast;

use crate::error::Result;

/// A list of tables opens at most this many files. The others can still be named.
const MAX_LISTED: usize = 200;

#[derive(Default)]
pub struct ServedFiles {
    /// The views that stand for files.
    pub tables: HashSet<String>,
    /// The files that could not be opened for one list of tables, and are not tried again for
    /// another.
    unlisted: HashSet<String>,
}

/// Each file or folder at the top of the served folder, by the name of its table.
fn entries(session: &Session) -> BTreeMap<String, String> {
    let access = session.access_policy();
    let entries = access.folder().into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .filter(|(name, path)| {
            !name.starts_with(['.', '_']) && (Format::of_path(name).is_some() || path.is_dir())
        })
        .map(|(name, _)| name)
        .collect();
    names.sort();
    let stem = |name: &str| name.split('.').next().unwrap_or(name).to_lowercase();
    let mut tables: BTreeMap<String, Vec<String>> = BTreeMap::new();
    names.into_iter().for_each(|name| tables.entry(stem(&name)).or_default().push(name));
    // Files that would share a name keep their extensions, as in `roads_csv`.
    let named = tables.into_iter().flat_map(|(stem, names)| {
        let is_shared = names.len() > 1;
        names.into_iter().map(move |name| {
            (if is_shared { name.to_lowercase().replace('.', "_") } else { stem.clone() }, name)
        })
    });
    named.collect()
}

impl ServedFiles {
    /// Makes the views that `statement` needs.
    pub async fn open_for(&mut self, session: &Session, statement: &Statement) -> Result<()> {
        let context = session.datafusion();
        let statement = statement.ast();
        let names = context.state().resolve_table_references(statement).unwrap_or_default();
        let lists_tables = match statement {
            parser::Statement::Statement(inner) if !matches!(**inner, ast::Statement::Query(_)) => {
                matches!(**inner, ast::Statement::ShowTables { .. })
            }
            _ => names.iter().any(|name| {
                name.schema() == Some("information_schema")
                    && ["tables", "columns", "views"].contains(&name.table())
            }),
        };
        if lists_tables {
            self.open_all(session).await;
        }
        let is_missing =
            |name: &TableReference| context.table_exist(name.clone()).is_ok_and(|exists| !exists);
        let missing: Vec<_> = names.into_iter().filter(is_missing).collect();
        let mut entries = if missing.is_empty() { BTreeMap::new() } else { entries(session) };
        for (table, file) in missing.iter().filter_map(|name| entries.remove_entry(name.table())) {
            self.open(session, table, &file).await?;
        }
        Ok(())
    }

    /// Makes a view of each file that can be read as it is.
    pub async fn open_all(&mut self, session: &Session) {
        for (table, file) in entries(session).into_iter().take(MAX_LISTED) {
            if !self.unlisted.contains(&table)
                && self.open(session, table.clone(), &file).await.is_err()
            {
                self.unlisted.insert(table);
            }
        }
    }

    async fn open(&mut self, session: &Session, table: String, file: &str) -> Result<()> {
        if !session.datafusion().table_exist(TableReference::bare(&*table))? {
            let name = table.replace('"', "\"\"");
            let file = file.replace('\'', "''");
            session.sql(&format!("CREATE VIEW \"{name}\" AS SELECT * FROM '{file}'")).await?;
            self.tables.insert(table);
        }
        Ok(())
    }
}
