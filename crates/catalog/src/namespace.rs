//! Schemas, and the tables and views in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::catalog::TableProvider;
use datafusion::datasource::ViewTable;
use datafusion::sql::sqlparser::ast::Statement;

use crate::table::Table;

/// The name of the one catalog, as in `craton.public.roads`.
pub const CATALOG_NAME: &str = "craton";
/// The schema that every session and every database has.
pub const DEFAULT_SCHEMA: &str = "public";

/// The name of a table or a view.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// The schema that it is in.
    pub schema: String,
    /// Its own name.
    pub name: String,
}

impl Name {
    /// The name `name` in `schema`.
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.schema != DEFAULT_SCHEMA {
            write!(f, "{}.", self.schema)?;
        }
        f.write_str(&self.name)
    }
}

/// What a name stands for.
#[derive(Debug, Clone)]
pub enum Entry {
    /// A table.
    Table(Arc<Table>),
    /// A view.
    View(Arc<View>),
    /// Anything that a program has registered, such as a frame.
    Registered(Arc<dyn TableProvider>),
}

/// A view. It is planned from its SQL at each use, so that it sees its files as they are then.
#[derive(Debug, Clone, Default)]
pub struct View {
    /// Its id in the database, once it is stored there.
    pub id: Option<i64>,
    /// The SQL of its query.
    pub sql: String,
    /// The names that it gives to the query's first columns.
    pub aliases: Vec<String>,
    /// Whether DuckDB wrote the SQL.
    pub is_duckdb: bool,
    /// Its `CREATE VIEW` with any parameters bound, if it belongs to the session.
    pub statement: Option<Box<Statement>>,
    /// The text of `COMMENT ON VIEW`.
    pub comment: Option<String>,
    /// The plan from which listings take its columns. A stored view has none until it is listed.
    pub first_plan: OnceLock<Arc<ViewTable>>,
}

impl Entry {
    /// Whether both are one version of one thing.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Table(a), Self::Table(b)) => Arc::ptr_eq(a, b),
            (Self::View(a), Self::View(b)) => Arc::ptr_eq(a, b),
            (Self::Registered(a), Self::Registered(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// The schemas, tables and views of a session or of a database.
#[derive(Debug, Clone, Default)]
pub(crate) struct Namespace {
    pub schemas: BTreeSet<String>,
    pub entries: BTreeMap<Name, Entry>,
}

impl Namespace {
    /// The entries that `earlier` lacks, or has in another version.
    pub fn changed_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Name, &'a Entry)> {
        let entries = self.entries.iter();
        entries.filter(|(name, entry)| earlier.entries.get(name).is_none_or(|old| !old.is(entry)))
    }

    /// Makes here the changes that lead from `before` to `after`.
    pub fn replay(&mut self, before: &Self, after: &Self) {
        self.schemas.retain(|name| after.schemas.contains(name) || !before.schemas.contains(name));
        self.schemas.extend(after.schemas.difference(&before.schemas).cloned());
        for (name, _) in before.changed_since(after) {
            self.entries.remove(name);
        }
        let changed = after.changed_since(before);
        self.entries.extend(changed.map(|(name, entry)| (name.clone(), entry.clone())));
    }
}
