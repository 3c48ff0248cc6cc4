//! A statement for the engine, and what the server reads from its syntax or changes there.

mod outputs;
mod placeholders;
mod rewrite;
mod tables;
mod template;

use std::sync::Arc;

use craton::Statement;
use craton_sql::explained as inner;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast;

pub use self::outputs::Outputs;
pub use self::placeholders::{cast_parameter, parameter_types, with_scalar_lists};
pub use self::rewrite::rewrite;
pub use self::tables::{
    cast_nested_as_json, changed_tables, created_table, estimate_extents, named_tables, only_table,
    table_reference,
};
pub use self::template::{parse_expr, substitute};
use crate::error::{NOT_SUPPORTED, Result, SYNTAX_ERROR, ServerError};

const SHOW_TABLES: &str = "SELECT table_catalog, table_schema, table_name, table_type \
    FROM information_schema.tables WHERE table_schema NOT IN ('pg_catalog', 'information_schema')";

#[derive(Clone)]
pub struct Sql {
    pub statement: Statement,
    pub effect: Effect,
    pub outputs: Arc<Outputs>,
}

/// What a statement does, and what the client is told of it.
#[derive(Clone)]
pub enum Effect {
    Rows,
    /// It may change a table. The client gets this tag, and the number of any rows that it changed.
    Change(String),
    /// The same for a change that gives rows.
    Returning(String),
    /// It writes files, and the client is told of how many rows.
    Copy,
    /// It changes no data, and has this tag.
    Done(String),
}

impl Sql {
    /// Parses a statement that clients may run.
    pub fn parse(text: &str) -> Result<Self> {
        let mut statement = Statement::parse(text)?;
        match inner(statement.ast()) {
            Some(ast::Statement::ShowTables { .. }) => statement = Statement::parse(SHOW_TABLES)?,
            // DataFusion would look for the table by itself, and find no served file.
            Some(ast::Statement::ShowColumns { show_options, .. })
                if let Some(table) =
                    show_options.show_in.as_ref().and_then(|it| it.parent_name.as_ref()) =>
            {
                statement = Statement::parse(&format!("DESCRIBE {table}"))?;
            }
            _ => {}
        }
        let first_words = || text.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
        let effect = match statement.command_tag() {
            Some(tag) if statement.returns_rows() => Some(Effect::Returning(tag)),
            Some(tag) => Some(Effect::Change(tag)),
            None if statement.is_needless() => Some(Effect::Done(first_words().to_uppercase())),
            None => is_query(statement.ast()).then_some(Effect::Rows),
        };
        let refusal = || {
            ServerError::new(
                NOT_SUPPORTED,
                format!("not supported by the server: {} ...", first_words()),
            )
        };
        let effect = effect.ok_or_else(refusal)?;
        let outputs = Arc::new(Outputs::of(statement.ast_mut()));
        Ok(Self { statement, effect, outputs })
    }

    /// Parses a statement whose effect the caller knows.
    pub fn with_effect(text: &str, effect: Effect) -> Result<Self> {
        Ok(Self { statement: Statement::parse(text)?, effect, outputs: Arc::default() })
    }

    /// Parses a statement that must be a query.
    pub fn query(text: &str) -> Result<Self> {
        let sql = Self::parse(text)?;
        match sql.effect {
            Effect::Rows => Ok(sql),
            _ => Err(ServerError::new(SYNTAX_ERROR, "bad SQL: expected a query")),
        }
    }
}

/// The standard statement that `statement` is or explains.
fn inner_mut(statement: &mut parser::Statement) -> Option<&mut ast::Statement> {
    match statement {
        parser::Statement::Statement(inner) => Some(inner),
        parser::Statement::Explain(explain) => inner_mut(&mut explain.statement),
        _ => None,
    }
}

/// Whether a statement that changes nothing is one that clients may run. DataFusion's own statements
/// that open files are not.
fn is_query(statement: &parser::Statement) -> bool {
    use ast::Statement::*;
    match inner(statement) {
        Some(Explain { statement, .. }) => matches!(**statement, Query(_)),
        Some(
            Query(_)
            | ExplainTable { .. }
            | ShowCreate { .. }
            | ShowFunctions { .. }
            | ShowVariable { .. },
        ) => true,
        _ => false,
    }
}
