//! Building expressions from SQL that has placeholders.

use std::ops::ControlFlow;

use craton_dialect::syntax::normalized;
use craton_dialect::walk::{Walk, visit_expressions_mut};
use datafusion::sql::sqlparser::ast::{Expr, Value};

use crate::error::Result;

pub fn parse_expr(sql: &str) -> Result<Expr> {
    Ok(craton_sql::parse_expression(sql)?)
}

/// The position from 0 of the parameter that `expr` is, if it is one.
pub fn position_of(expr: &Expr) -> Option<usize> {
    let Expr::Value(literal) = expr else { return None };
    let Value::Placeholder(name) = &literal.value else { return None };
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

/// Replaces `$1` and so on with `values`, whose own placeholders stay.
pub fn fill(syntax: &mut impl Walk, values: &[Expr]) {
    let _ = visit_expressions_mut(syntax, |expr| {
        if let Some(value) = position_of(expr).and_then(|position| values.get(position)) {
            *expr = value.clone();
        }
        ControlFlow::<()>::Continue(())
    });
}

/// Does as [`fill`] to a whole statement.
pub fn substitute(statement: &mut craton::Statement, values: &[Expr]) {
    if let Some(inner) = super::inner_mut(statement.ast_mut()) {
        fill(inner, values);
    }
}

/// The expression `sql`, with `value` in place of `$1`.
pub fn around(sql: &str, value: Expr) -> Result<Expr> {
    let mut expr = parse_expr(sql)?;
    fill(&mut expr, &[value]);
    Ok(expr)
}

/// The name of the column that `expr` is, if it is one.
pub fn column_name(expr: &Expr) -> Option<String> {
    match craton_dialect::syntax::unwrapped(expr) {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(parts) => parts.last().map(normalized),
        _ => None,
    }
}
