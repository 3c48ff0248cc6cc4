//! Building queries out of pieces of the syntax tree.

use std::sync::LazyLock;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

/// A select list and nothing else, from which to fill in the many clauses that are absent.
static BLANK: LazyLock<Select> = LazyLock::new(|| {
    let parser = Parser::new(&GenericDialect).try_with_sql("SELECT *");
    parser.and_then(|mut parser| parser.parse_select()).expect("SELECT * is valid SQL")
});

pub(crate) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// The identifier, if `name` is not qualified.
pub(crate) fn only_ident(name: &ObjectName) -> Option<&Ident> {
    let [part] = &name.0[..] else { return None };
    part.as_ident()
}

/// `"table"."column"`
pub(crate) fn qualified(table: &str, column: &str) -> Expr {
    Expr::CompoundIdentifier(vec![quoted(table), quoted(column)])
}

pub(crate) fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

/// `expr AS "name"`
pub(crate) fn named(expr: Expr, name: &str) -> SelectItem {
    SelectItem::ExprWithAlias { expr, alias: quoted(name) }
}

pub(crate) fn star() -> SelectItem {
    SelectItem::Wildcard(Default::default())
}

/// `AS "name" ("column", ...)`
pub(crate) fn table_alias(name: &str, columns: &[String]) -> TableAlias {
    let columns = columns.iter().map(|name| column_alias(name)).collect();
    TableAlias { explicit: true, name: quoted(name), columns, at: None }
}

pub(crate) fn column_alias(name: &str) -> TableAliasColumnDef {
    TableAliasColumnDef { name: quoted(name), data_type: None }
}

/// `SELECT projection FROM from WHERE selection`
pub(crate) fn select(
    projection: Vec<SelectItem>,
    from: Vec<TableWithJoins>,
    selection: Option<Expr>,
) -> SetExpr {
    SetExpr::Select(Box::new(Select { projection, from, selection, ..BLANK.clone() }))
}

/// `SELECT value`
pub fn select_value(value: Expr) -> Query {
    query(select(vec![named(value, "value")], Vec::new(), None))
}

/// `SELECT projection FROM table`
pub(crate) fn select_from(projection: Vec<SelectItem>, table: TableFactor) -> SetExpr {
    select(projection, vec![unjoined(table)], None)
}

pub(crate) fn unjoined(relation: TableFactor) -> TableWithJoins {
    TableWithJoins { relation, joins: Vec::new() }
}

/// A query that has no clause but its body.
pub(crate) fn query(body: SetExpr) -> Query {
    Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

/// Whether a query has no clause but its body.
pub(crate) fn is_bare(query: &Query) -> bool {
    query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && query.pipe_operators.is_empty()
}

/// A table by its name alone.
pub(crate) fn table(name: ObjectName) -> TableFactor {
    TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// `(query) AS alias`
pub(crate) fn derived(query: Query, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: Box::new(query), alias, sample: None }
}

/// Moves a query's body out of the tree.
pub(crate) fn take_body(body: &mut SetExpr) -> SetExpr {
    std::mem::replace(body, select(Vec::new(), Vec::new(), None))
}

/// Moves a query out of the tree.
pub(crate) fn take_query(taken: &mut Query) -> Query {
    std::mem::replace(taken, query(select(Vec::new(), Vec::new(), None)))
}

/// Moves a table out of the tree.
pub(crate) fn take_table(table: &mut TableFactor) -> TableFactor {
    let blank = TableFactor::TableFunction { expr: Expr::value(Value::Null), alias: None };
    std::mem::replace(table, blank)
}
