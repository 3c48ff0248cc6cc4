//! The tables that a statement names, and the rewrites that depend on their columns.

use std::ops::ControlFlow;

use craton::Statement;
use craton_dialect::syntax::{arguments, call, name_of, normalized, take, text, text_of};
use craton_dialect::walk::{Walk, visit_expressions_mut};
use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{
    self, Expr, ObjectName, TableFactor, TableWithJoins, Visitor,
};

use super::template::{column_name, parse_expr};
use super::{inner, inner_mut};
use crate::catalog::{Catalog, SystemTable, Table};
use crate::error::{NOT_SUPPORTED, Result, ServerError};
use crate::types::{Base, PgType, is_sent_as_json};

/// The table whose name has these parts.
pub fn table_reference(parts: &[String]) -> Option<TableReference> {
    match parts {
        [table] => Some(TableReference::bare(&**table)),
        [schema, table] | [_, schema, table] => Some(TableReference::partial(&**schema, &**table)),
        _ => None,
    }
}

/// The table that `name` stands for, unless it is a quoted path.
pub(super) fn reference(name: &ObjectName) -> Option<TableReference> {
    let parts = name
        .0
        .iter()
        .map(|part| part.as_ident().filter(|it| it.quote_style != Some('\'')).map(normalized));
    table_reference(&parts.collect::<Option<Vec<_>>>()?)
}

fn table_of(factor: &TableFactor) -> Option<TableReference> {
    let TableFactor::Table { name, args: None, .. } = factor else { return None };
    reference(name)
}

/// The tables that `statement` reads, with the names of its common tables.
fn read_tables(statement: &ast::Statement) -> Vec<TableReference> {
    struct Finder(Vec<TableReference>);
    impl Visitor for Finder {
        type Break = ();

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
            self.0.extend(table_of(factor));
            ControlFlow::Continue(())
        }
    }
    let mut finder = Finder(Vec::new());
    let _ = statement.walk(&mut finder);
    finder.0
}

/// The tables that must exist for `statement` to run, with the names of its common tables.
pub fn named_tables(statement: &Statement) -> Vec<TableReference> {
    let read = inner(statement.ast()).map(read_tables).unwrap_or_default();
    [read, changed_tables(statement)].concat()
}

pub(super) fn system_tables(statement: &ast::Statement) -> Vec<&'static SystemTable> {
    read_tables(statement).iter().filter_map(SystemTable::named).collect()
}

/// The tables that `statement` changes or drops.
pub fn changed_tables(statement: &Statement) -> Vec<TableReference> {
    use ast::Statement::*;
    match inner(statement.ast()) {
        Some(change) if let Ok(Some(table)) = craton_sql::changed_table(change) => vec![table],
        Some(AlterTable(alter)) => Vec::from_iter(reference(&alter.name)),
        Some(Truncate(truncate)) => {
            truncate.table_names.iter().filter_map(|it| reference(&it.name)).collect()
        }
        Some(Drop { object_type: ast::ObjectType::Table, names, .. }) => {
            names.iter().filter_map(reference).collect()
        }
        _ => Vec::new(),
    }
}

/// The table or view that `statement` creates, and whether it says `IF NOT EXISTS`. It is `None` for
/// one that may take the place of another, by `OR REPLACE` or by being temporary.
pub fn created_table(statement: &Statement) -> Option<(TableReference, bool)> {
    let (name, may_exist) = match inner(statement.ast())? {
        ast::Statement::CreateTable(it) if !it.or_replace && !it.temporary => {
            (&it.name, it.if_not_exists)
        }
        ast::Statement::CreateView(it) if !it.or_replace && !it.temporary => {
            (&it.name, it.if_not_exists)
        }
        _ => return None,
    };
    Some((reference(name)?, may_exist))
}

/// The table of a query that selects from one alone.
pub fn only_table(statement: &Statement) -> Option<TableReference> {
    let datafusion::sql::parser::Statement::Statement(statement) = statement.ast() else {
        return None;
    };
    let ast::Statement::Query(query) = &**statement else { return None };
    match &query.body.as_select().filter(|_| query.with.is_none())?.from[..] {
        [TableWithJoins { relation: relation @ TableFactor::Table { alias, .. }, joins }]
            if joins.is_empty() && alias.iter().all(|alias| alias.columns.is_empty()) =>
        {
            table_of(relation)
        }
        _ => None,
    }
}

/// Makes a cast to text give JSON for those columns of `table` that clients know as text that holds it.
pub fn cast_nested_as_json(statement: &mut Statement, table: &Table) {
    let Some(inner) = inner_mut(statement.ast_mut()) else { return };
    let _ = visit_expressions_mut(inner, |expr| {
        if let Expr::Cast { expr: value, data_type, .. } = expr
            && let Some((_, field)) = column_name(value).and_then(|name| table.fields.find(&name))
            && is_sent_as_json(field)
            && PgType::named(&data_type.to_string()) == Some(Base::Text.into())
        {
            **value = call("to_json", [take(value)]);
        }
        ControlFlow::<()>::Continue(())
    });
}

/// Replaces each call of `ST_EstimatedExtent` with the box that its table knows. The engine answers
/// the calls that are left by reading the table.
pub async fn estimate_extents(statement: &mut Statement, catalog: &Catalog) -> Result<()> {
    let Some(inner) = inner_mut(statement.ast_mut()) else { return Ok(()) };
    // A view would keep the box of today.
    if matches!(inner, ast::Statement::CreateView(_)) {
        return Ok(());
    }
    let mut calls = Vec::new();
    let _ = visit_expressions_mut(inner, |expr| {
        calls.extend(estimated_column(expr));
        ControlFlow::<()>::Continue(())
    });
    if calls.is_empty() {
        return Ok(());
    }
    let mut boxes = Vec::new();
    for mut names in calls {
        names.retain(|name| !name.is_empty());
        let Some((column, Some(table))) =
            names.split_last().map(|(last, rest)| (last, table_reference(rest)))
        else {
            let cause = "not supported: ST_EstimatedExtent of names that are not constants\nhelp: use ST_Extent";
            return Err(ServerError::new(NOT_SUPPORTED, cause));
        };
        boxes.push(match catalog.extent(&table, column).await? {
            Some([west, south, east, north]) => parse_expr(&format!(
                "box2d(ST_MakeEnvelope({west:e}, {south:e}, {east:e}, {north:e}))"
            ))?,
            None => call("ST_EstimatedExtent", names.iter().map(text)),
        });
    }
    let mut boxes = boxes.into_iter();
    let _ = visit_expressions_mut(inner, |expr| {
        if let Some(found) = estimated_column(expr).and_then(|_| boxes.next()) {
            *expr = found;
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(())
}

/// The names that a call of `ST_EstimatedExtent` is given. They are empty unless all are constants.
fn estimated_column(expr: &mut Expr) -> Option<Vec<String>> {
    fn constant(expr: &Expr) -> Option<String> {
        match expr {
            Expr::Cast { expr, .. } => constant(expr),
            other => text_of(other).map(str::to_owned),
        }
    }
    let Expr::Function(function) = expr else { return None };
    (name_of(function) == "st_estimatedextent").then(|| {
        // A fourth argument says whether to leave out the tables that inherit from this one.
        let names = arguments(function).into_iter().take(3).map(|argument| constant(argument));
        names.collect::<Option<_>>().unwrap_or_default()
    })
}
