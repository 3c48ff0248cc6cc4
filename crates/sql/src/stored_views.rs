//! The SQL of a view as a database keeps it.

use std::ops::ControlFlow;

use craton_dialect::syntax::{call, cast, name_of, normalized, take};
use craton_dialect::walk::{Walk, visit_expressions_mut};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, ExactNumberInfo, Expr, ObjectName, ObjectNamePart, Query, Statement,
    VisitorMut,
};

use crate::parser::parse_statements;
use crate::syntax::{number, only_ident, quoted};

/// What DuckDB writes in a view for the name under which its database is attached.
const OWN_CATALOG: &str = "{DUCKLAKE_CATALOG}.";

/// The text by which to keep a view's query.
pub fn view_sql(query: &Query) -> Result<String> {
    let sql = query.to_string();
    match view_statement(&sql, &[], false) {
        Ok(Statement::CreateView(again)) if again.query.to_string() == sql => Ok(sql),
        _ => not_impl_err!("keeping this view in a database\nhelp: use CREATE TEMP VIEW"),
    }
}

/// The `CREATE VIEW` of a stored view. Where DuckDB wrote its SQL, that keeps DuckDB's meaning.
pub fn view_statement(sql: &str, aliases: &[String], is_duckdb: bool) -> Result<Statement> {
    let mut query = sql.replace(OWN_CATALOG, "");
    if !aliases.is_empty() {
        let names: Vec<String> = aliases.iter().map(|name| quoted(name).to_string()).collect();
        query = format!("SELECT * FROM ({query}) AS stored({})", names.join(", "));
    }
    let mut statements = parse_statements(&format!("CREATE VIEW stored AS {query}"))?;
    let (Some(parser::Statement::Statement(mut statement)), true) =
        (statements.pop().map(|parsed| parsed.ast), statements.is_empty())
    else {
        return plan_err!("a view's SQL is not one query");
    };
    if is_duckdb {
        let _ = visit_expressions_mut(&mut statement, |expr| {
            respell_duckdb(expr);
            ControlFlow::<()>::Continue(())
        });
    }
    Ok(*statement)
}

fn respell_duckdb(expr: &mut Expr) {
    match expr {
        Expr::Function(function) if name_of(function) == "count_star" => {
            if let Expr::Function(count) = call("count", [number(1)]) {
                function.name = count.name;
                function.args = count.args;
            }
        }
        Expr::Function(function) if function.name.0.len() == 2 => drop(function.name.0.remove(0)),
        // Its division of integers gives a fraction.
        Expr::BinaryOp { left, op: BinaryOperator::Divide, .. } => {
            **left = cast(take(left), DataType::Double(ExactNumberInfo::None));
        }
        // It quotes the names of some types.
        Expr::Cast { data_type, .. } => {
            if let DataType::Custom(name, modifiers) = data_type
                && let Some(word) = only_ident(name).filter(|word| word.quote_style.is_some())
                && modifiers.is_empty()
                && let Ok(mut parser) = craton_dialect::parser(&word.value)
                && let Ok(plain) = parser.parser.parse_data_type()
            {
                *data_type = plain;
            }
        }
        _ => {}
    }
}

/// Puts `schema` before each bare name of a table for which `is_in_schema` holds. DuckDB looks in a
/// view's own schema first.
pub fn qualify_tables(
    statement: &mut Statement,
    schema: &str,
    is_in_schema: &dyn Fn(&str) -> bool,
) {
    let _ = statement.walk_mut(&mut Qualifier { schema, is_in_schema, common_tables: Vec::new() });
}

struct Qualifier<'a> {
    schema: &'a str,
    is_in_schema: &'a dyn Fn(&str) -> bool,
    common_tables: Vec<String>,
}

impl VisitorMut for Qualifier<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.common_tables.extend(tables.map(|table| normalized(&table.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
        let bare = only_ident(name).map(normalized);
        if bare
            .is_some_and(|bare| !self.common_tables.contains(&bare) && (self.is_in_schema)(&bare))
        {
            name.0.insert(0, ObjectNamePart::Identifier(quoted(self.schema)));
        }
        ControlFlow::Continue(())
    }
}
