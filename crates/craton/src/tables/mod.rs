//! The statements that make and change tables.
//!
//! Each is written once, over [`craton_catalog::Rows`], and so works alike on a session's tables and
//! on a database's. Each changes its own copy of the catalog's [`Contents`], which the session
//! publishes only if the whole statement succeeds.

mod alter;
mod change;
mod column;
mod compact;
mod constraints;
mod create;
mod insert;
mod objects;
mod sequence;
mod writing;

use std::sync::Arc;

use craton_catalog::{CATALOG_NAME, Contents, Entry, Found, Lifetime, Name, ROW_NUMBER, Table};
use craton_sql::ChangedTable;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::Ident;

pub(crate) use self::alter::AlterPlan;
pub(crate) use self::change::{ChangePlan, ChangeSink};
pub(crate) use self::column::{Defaults, noted_schema, with_primary_key};
pub(crate) use self::compact::compact;
pub(crate) use self::create::{CreatePlan, NewColumns};
pub(crate) use self::insert::{inserted_rows, proposed_rows};
pub(crate) use self::objects::{is_definition, run_definition};
pub(crate) use self::sequence::SequencePlan;
use crate::context::StatementContext;

/// A table that a statement changes, in the version that the statement found.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub name: Name,
    pub lifetime: Lifetime,
    pub table: Arc<Table>,
}

impl Target {
    /// The table of this name.
    pub fn find(
        context: &StatementContext,
        contents: &Contents,
        name: &TableReference,
    ) -> Result<Self> {
        match contents.find(&context.full_name(name)?) {
            Some(found) => Self::of(found),
            None => plan_err!("there is no table {name} to change"),
        }
    }

    pub fn of(Found { name, entry, lifetime }: Found) -> Result<Self> {
        let Entry::Table(table) = entry else {
            return not_impl_err!(
                "changing {name}, which is not a table\nhelp: copy it into one with CREATE TABLE name AS SELECT"
            );
        };
        Ok(Self { name, lifetime, table })
    }

    /// A scan of its rows with [`ROW_NUMBER`] as a last column, as the binder should see it.
    pub async fn numbered_scan(&self) -> Result<LogicalPlan> {
        column::with_notes(self.table.scan(&self.name.name, true).await?, &self.table.definition)
    }

    /// Refuses it if the session or its transaction may not change it.
    fn check_writable(&self, context: &StatementContext) -> Result<()> {
        context.catalog.check_writable(self.lifetime)
    }

    /// Makes `table` its next version.
    fn replace(&self, contents: &mut Contents, table: Table) {
        let entry = Entry::Table(Arc::new(table));
        contents.put(Found { name: self.name.clone(), entry, lifetime: self.lifetime });
    }
}

impl ChangedTable for Target {
    fn row_number(&self) -> &str {
        ROW_NUMBER
    }

    fn column_names(&self) -> Vec<&str> {
        self.table.definition.columns.iter().map(|column| column.name()).collect()
    }

    fn position(&self, name: &Ident) -> Result<usize> {
        column::required_position(&self.table.definition.columns, name)
    }

    fn keys(&self) -> Vec<(&str, &[usize])> {
        self.table.definition.keys.iter().map(|key| (key.name.as_str(), &key.columns[..])).collect()
    }

    fn default_of(&self, column: usize) -> Option<&str> {
        self.table.definition.columns[column].default.as_deref()
    }

    fn sequence_of(&self, column: usize) -> Option<String> {
        let column = &self.table.definition.columns[column];
        column.sequence.map(|_| craton_sql::sequence_name(&self.name.name, column.name()))
    }
}

/// The name and the lifetime of a new table or view. It is `None` if the name is taken and
/// `if_not_exists`.
pub(crate) fn place_of_new(
    context: &StatementContext,
    contents: &Contents,
    name: &TableReference,
    is_temporary: bool,
    [if_not_exists, or_replace]: [bool; 2],
) -> Result<Option<(Name, Lifetime)>> {
    let mut name = context.full_name(name)?;
    let Some(schema) = contents.find_schema(&name.schema) else {
        return plan_err!("there is no schema {}\nhelp: make it with CREATE SCHEMA", name.schema);
    };
    name.schema = schema.to_owned();
    let lifetime = if is_temporary { Lifetime::Session } else { contents.default_lifetime() };
    if lifetime != contents.default_lifetime() && name.schema != craton_catalog::DEFAULT_SCHEMA {
        return plan_err!(
            "{name} is temporary, and so cannot be in a schema of {CATALOG_NAME}'s database"
        );
    }
    match contents.find(&name) {
        Some(_) if if_not_exists => Ok(None),
        // Something temporary must never take the place of what is stored.
        Some(found) if !or_replace || (found.lifetime == Lifetime::Stored && is_temporary) => {
            Err(objects::already_exists(&found))
        }
        _ => Ok(Some((name, lifetime))),
    }
}

/// Adds a table or a view whose place [`place_of_new`] gave, and drops what had its name.
pub(crate) fn add_new(contents: &mut Contents, new: Found) {
    while let Some(old) = contents.find(&new.name) {
        if old.lifetime == Lifetime::Stored && new.lifetime == Lifetime::Session {
            break;
        }
        contents.remove(&old);
    }
    contents.put(new);
}
