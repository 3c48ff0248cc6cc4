//! Each step of the planner by itself: a statement goes in, and the rewritten statement or an error comes out.

mod binder;
mod parser;
mod rewrites;
mod table_calls;

use datafusion::common::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use crate::{ParsedStatement, SqlTypePlanner, parse_statements, with_dialect};

/// A session's state with the dialect and the spatial functions, and no table.
fn state() -> SessionState {
    let mut builder = SessionStateBuilder::new()
        .with_default_features()
        .with_type_planner(std::sync::Arc::new(SqlTypePlanner));
    builder.scalar_functions().get_or_insert_default().extend(craton_functions::scalar_functions());
    craton_functions::aggregate::register(&mut builder);
    craton_dialect::install(&mut builder);
    with_dialect(builder.build()).unwrap()
}

fn parse(sql: &str) -> Result<ParsedStatement> {
    Ok(parse_statements(sql)?.remove(0))
}

/// The syntax tree of a statement that is none of DataFusion's own.
fn syntax_tree(sql: &str) -> Result<ast::Statement> {
    match parse(sql)?.ast {
        Statement::Statement(inner) => Ok(*inner),
        other => panic!("{other} is not standard SQL"),
    }
}

/// Checks what `step` makes of each statement. An expectation that starts with `error: ` is a part of
/// the error's message.
#[track_caller]
fn check(cases: &[(&str, &str)], step: impl Fn(&str) -> Result<String>) {
    let mut failures = String::new();
    for (sql, expected) in cases {
        let outcome = step(sql).map_err(|error| error.strip_backtrace());
        let agrees = match (&outcome, expected.strip_prefix("error: ")) {
            (Ok(text), None) => text == expected,
            (Err(message), Some(part)) => message.contains(part),
            _ => false,
        };
        if !agrees {
            let (Ok(found) | Err(found)) = outcome;
            failures += &format!("\n{sql}\n  expected: {expected}\n  found:    {found}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// Does as [`check`] for a step that rewrites the syntax tree in place.
#[track_caller]
fn check_rewrite(cases: &[(&str, &str)], rewrite: impl Fn(&mut ast::Statement) -> Result<()>) {
    check(cases, |sql| {
        let mut statement = syntax_tree(sql)?;
        rewrite(&mut statement)?;
        Ok(statement.to_string())
    });
}
