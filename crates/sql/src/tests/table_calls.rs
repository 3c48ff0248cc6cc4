use std::sync::Arc;

use async_trait::async_trait;
use craton_types::{
    ArgumentKind, Parameter, PlanContext, TableCall, TableFunction, TableFunctions,
};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::LogicalPlan;

use super::{check, state, syntax_tree};
use crate::{Argument, ExtractedTable, extract_calls_of_tables, extract_constant_calls};

/// Functions that have these names, and whose arguments are all of one kind.
struct Declared(&'static [&'static str], ArgumentKind);

#[async_trait]
impl TableFunction for Declared {
    fn names(&self) -> &[&str] {
        self.0
    }

    fn argument_kind(&self, _: Parameter<'_>) -> ArgumentKind {
        self.1
    }

    async fn plan(&self, _: TableCall, _: &PlanContext<'_>) -> Result<LogicalPlan> {
        internal_err!("extracting a call must not plan it")
    }
}

fn functions() -> TableFunctions {
    let mut functions = TableFunctions::default();
    functions.register(Arc::new(Declared(&["read", "read_csv"], ArgumentKind::Constant)));
    functions.register(Arc::new(Declared(&["tables"], ArgumentKind::Table)));
    functions.register(Arc::new(Declared(&["either"], ArgumentKind::ConstantOrTable)));
    functions
}

#[test]
fn paths_and_calls_of_constants_become_placeholders() {
    let cases = [
        ("FROM 'a.csv' x, read('a.csv') y", "SELECT * FROM 'file 0' x, 'file 0' y; read(a.csv)"),
        (r#"FROM "a.csv", "t", other(1)"#, r#"SELECT * FROM 'file 0', "t", other(1); read(a.csv)"#),
        (
            "FROM READ(['a', 'b' || 'c'], Skip => 1 + 1, header = true)",
            "SELECT * FROM 'file 0'; read([a, bc], skip => 2, header => true)",
        ),
        (
            "FROM read('a', within => 'POINT(1 2)'::geometry, bands => {red: 4})",
            "SELECT * FROM 'file 0'; read(a, within => a geometry, bands => {red: 4})",
        ),
        (
            "FROM read_csv('a', types = {'x,y': 'TEXT'})",
            r#"SELECT * FROM (SELECT * REPLACE (CAST("x,y" AS TEXT) AS "x,y") FROM 'file 0' AS "read_csv") AS "read_csv"; read_csv(a, as_text => [x,y])"#,
        ),
        ("FROM read('a', skip => random())", "error: is not a constant"),
    ];
    let state = state();
    check(&cases, |sql| {
        let mut statement = syntax_tree(sql)?;
        let mut parts = Vec::new();
        for (_, call) in extract_constant_calls(&mut statement, &functions(), &state)? {
            let options = call.options.iter().map(|(name, value)| format!("{name} => {value}"));
            let arguments: Vec<_> =
                call.arguments.iter().map(ToString::to_string).chain(options).collect();
            parts.push(format!("{}({})", call.function, arguments.join(", ")));
        }
        Ok(format!("{statement}; {}", parts.join("; ")))
    });
}

#[test]
fn an_arguments_kind_decides_whether_it_is_a_table() {
    let cases = [
        (
            "FROM tables(t, 'a.csv', mask => read('b'))",
            "tables(SELECT * FROM t, SELECT * FROM 'a.csv', SELECT * FROM read('b'))",
        ),
        (
            "FROM either(t, 'a.csv', lower('B'), read('c'))",
            "either(SELECT * FROM t, a.csv, b, SELECT * FROM read('c'))",
        ),
        (
            "WITH c AS (SELECT 1) FROM tables(c)",
            r#"SELECT * FROM (SELECT 1); tables(WITH c AS (SELECT * FROM "table 0 of a call") SELECT * FROM c)"#,
        ),
        ("WITH c AS (SELECT 1) FROM c, either('a.csv')", ""),
        (
            "FROM tables(t, 1)",
            "error: tables takes tables and then options by name, and 1 is neither",
        ),
    ];
    let state = state();
    let show_argument = |(_, argument): &(_, Argument)| match argument {
        Argument::Constant(value) => value.to_string(),
        Argument::Table(query) => query.to_string(),
    };
    let show = |(_, table): &(_, ExtractedTable)| match table {
        ExtractedTable::Common(query) => query.to_string(),
        ExtractedTable::Call(call) => {
            let arguments: Vec<_> = call.arguments.iter().map(show_argument).collect();
            format!("{}({})", call.function, arguments.join(", "))
        }
    };
    check(&cases, |sql| {
        let extracted = extract_calls_of_tables(&mut syntax_tree(sql)?, &functions(), 0, &state)?;
        Ok(Vec::from_iter(extracted.iter().map(show)).join("; "))
    });
}
