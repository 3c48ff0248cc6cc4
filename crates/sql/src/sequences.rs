//! `SELECT nextval(...)` and `SELECT setval(...)`, which are statements here, since they change a table.

use craton_dialect::syntax::{cast, name_of, normalized, plain_arguments, text_of, unwrapped};
use datafusion::common::{Result, TableReference, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Function, FunctionArguments, Query, SelectItem, SetExpr, Statement, Value,
};

use crate::syntax::named;

/// A query whose one column draws from a sequence or sets it.
#[derive(Debug)]
pub struct SequenceCall {
    /// The name of the sequence, which is `table_column_seq`.
    pub sequence: TableReference,
    /// The name of the result's column.
    pub output: String,
    /// Whether it is `setval`.
    pub is_setting: bool,
    /// The same query of the call's other arguments: the value, and whether that counts as drawn.
    pub arguments: Query,
}

/// The name of the sequence of a table's column.
pub fn sequence_name(table: &str, column: &str) -> String {
    format!("{table}_{column}_seq")
}

/// The call that is the one item of `statement`, and its alias, if that is `nextval` or `setval`.
fn only_call(statement: &Statement) -> Option<(&Query, &Function, String)> {
    let Statement::Query(query) = statement else { return None };
    let SetExpr::Select(select) = &*query.body else { return None };
    let (call, output) = match &select.projection[..] {
        [SelectItem::UnnamedExpr(Expr::Function(call))] => (call, name_of(call)),
        [SelectItem::ExprWithAlias { expr: Expr::Function(call), alias }] => {
            (call, normalized(alias))
        }
        _ => return None,
    };
    matches!(name_of(call).as_str(), "nextval" | "setval").then_some((query, call, output))
}

impl SequenceCall {
    /// Whether `statement` is such a query.
    pub fn is(statement: &Statement) -> bool {
        only_call(statement).is_some()
    }

    /// Reads `statement`, if it is such a query.
    pub fn of(statement: &Statement) -> Result<Option<Self>> {
        let Some((query, call, output)) = only_call(statement) else { return Ok(None) };
        let is_setting = name_of(call) == "setval";
        let truth = Expr::value(Value::Boolean(true));
        let (sequence, value, is_drawn) = match (&arguments_of(call)[..], is_setting) {
            ([sequence], false) => (sequence_of(sequence), Expr::value(Value::Null), truth),
            ([sequence, value], true) => (sequence_of(sequence), Expr::clone(value), truth),
            ([sequence, value, is_drawn], true) => {
                (sequence_of(sequence), Expr::clone(value), Expr::clone(is_drawn))
            }
            _ => (None, truth.clone(), truth),
        };
        let Some(sequence) = sequence else {
            return not_impl_err!("{call}\nhelp: write it as setval('table_column_seq', 100)");
        };
        let mut arguments = query.clone();
        if let SetExpr::Select(select) = &mut *arguments.body {
            select.projection = vec![
                named(cast(value, DataType::BigInt(None)), "value"),
                named(cast(is_drawn, DataType::Boolean), "is_drawn"),
            ];
        }
        Ok(Some(Self { sequence, output, is_setting, arguments }))
    }
}

fn arguments_of(call: &Function) -> Vec<&Expr> {
    match &call.args {
        FunctionArguments::List(list) => plain_arguments(&list.args).collect(),
        _ => Vec::new(),
    }
}

/// The sequence that a constant names, as `'t_id_seq'::regclass` or `pg_get_serial_sequence('t', 'id')`.
fn sequence_of(name: &Expr) -> Option<TableReference> {
    match unwrapped(name) {
        Expr::Cast { expr, .. } => sequence_of(expr),
        Expr::Function(call) if name_of(call) == "pg_get_serial_sequence" => {
            let [table, column] = arguments_of(call)[..] else { return None };
            let table = sequence_of(table)?;
            let name = sequence_name(table.table(), text_of(column)?);
            Some(match table.schema() {
                Some(schema) => TableReference::partial(schema, name),
                None => TableReference::bare(name),
            })
        }
        other => text_of(other).map(TableReference::parse_str),
    }
}

/// Whether the one argument of `call` names the sequence `name`.
pub(crate) fn names_sequence(call: &Function, name: &str) -> bool {
    matches!(arguments_of(call)[..], [only] if sequence_of(only).is_some_and(|it| it.table() == name))
}
