//! Rewriting other engines' spellings into those that DataFusion plans.

use std::ops::ControlFlow;

use craton_dialect::syntax::{arguments, call, name_of, normalized, take, text, text_of};
use craton_dialect::walk::{Walk, visit_expressions_mut};
use datafusion::common::Result;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Function, FunctionArg, FunctionArguments, Ident, Query, Select, SelectItem,
    Set, Statement, VisitorMut,
};

use crate::syntax::{self, quoted, select_from};

/// Respells a statement that has just been parsed, unless it is too large to plan.
pub(crate) fn respell(statement: &mut parser::Statement) -> Result<()> {
    match statement {
        parser::Statement::Explain(explain) => respell(&mut explain.statement),
        parser::Statement::Statement(inner) => {
            crate::chains::balance(inner);
            crate::limits::check(inner)?;
            let _ = inner.walk_mut(&mut Respeller);
            craton_dialect::respell_time_zone(inner)
        }
        _ => Ok(()),
    }
}

struct Respeller;

impl VisitorMut for Respeller {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<()> {
        if let Statement::Set(set) = statement
            && let Set::SetTimeZone { local: false, value } = set
        {
            let variable = vec![Ident::new("timezone")].into();
            let values = vec![value.clone()];
            *set = Set::SingleAssignment { scope: None, hivevar: false, variable, values };
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::CompoundFieldAccess { .. } => unchain(expr),
            Expr::Function(function) => take_receiver(function),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        craton_dialect::complete_select(select);
        ControlFlow::Continue(())
    }
}

fn prepend_argument(function: &mut Function, first: Expr) {
    if let FunctionArguments::List(list) = &mut function.args {
        list.args.insert(0, FunctionArg::Unnamed(first.into()));
    }
}

/// Makes DuckDB's `name.lower()` into `lower(name)`, and `public.f(x)` into `f(x)`.
fn take_receiver(function: &mut Function) {
    let Some((_, before @ [first, ..])) = function.name.0.split_last() else { return };
    let schema = first.as_ident().map(normalized).unwrap_or_default();
    if matches!(schema.as_str(), "pg_catalog" | "information_schema") {
        return;
    }
    let mut names: Vec<Ident> = before.iter().filter_map(|part| part.as_ident().cloned()).collect();
    function.name.0.drain(..function.name.0.len() - 1);
    match names.len() {
        1 if schema == "public" => {}
        1 => prepend_argument(function, Expr::Identifier(names.remove(0))),
        _ => prepend_argument(function, Expr::CompoundIdentifier(names)),
    }
}

/// Makes DuckDB's chain `x.f().g(y)` into `g(f(x), y)`.
fn unchain(expr: &mut Expr) {
    let Expr::CompoundFieldAccess { root, access_chain } = expr else { return };
    let accessed = |root: Expr, access_chain: Vec<AccessExpr>| {
        if access_chain.is_empty() {
            root
        } else {
            Expr::CompoundFieldAccess { root: Box::new(root), access_chain }
        }
    };
    let mut value = take(root);
    let mut pending = Vec::new();
    for access in std::mem::take(access_chain) {
        match access {
            AccessExpr::Dot(Expr::Function(mut function)) => {
                prepend_argument(&mut function, accessed(value, std::mem::take(&mut pending)));
                value = Expr::Function(function);
            }
            other => pending.push(other),
        }
    }
    *expr = accessed(value, pending);
}

/// Replaces each call of `ST_EstimatedExtent` or `Find_SRID` that is given constants with a query.
pub fn expand_catalog_calls(statement: &mut Statement) {
    let _ = visit_expressions_mut(statement, |expr| {
        if let Expr::Function(function) = expr
            && let Some(query) = catalog_query(function)
        {
            *expr = Expr::Subquery(Box::new(query));
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The query that answers `ST_EstimatedExtent` or `Find_SRID`, whose arguments name a column.
fn catalog_query(function: &mut Function) -> Option<Query> {
    let name = name_of(function);
    if !matches!(name.as_str(), "st_estimatedextent" | "find_srid") {
        return None;
    }
    let names = arguments(function).into_iter().map(|name| text_of(name).map(quoted));
    let mut table: Vec<Ident> = names.collect::<Option<_>>()?;
    table.retain(|part| !part.value.is_empty());
    let column = Expr::Identifier(table.pop()?);
    if table.is_empty() {
        return None;
    }
    let value = match name.as_str() {
        // The CRS is in the column's type. If there is no row, the empty point takes on that type.
        "find_srid" => call(
            "ST_SRID",
            [call("coalesce", [call("first_value", [column]), text("POINT EMPTY")])],
        ),
        _ => call("ST_Extent", [column]),
    };
    Some(syntax::query(select_from(
        vec![SelectItem::UnnamedExpr(value)],
        syntax::table(table.into()),
    )))
}
