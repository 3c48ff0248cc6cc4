//! Reading the arguments of a table function's call, as constants or as tables.

use craton_dialect::syntax::normalized;
use craton_types::{ArgumentKind, OptionValue, Parameter, TableFunctions};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, Statement,
    TableFactor, TableFunctionArgs, Value,
};

use crate::constants::evaluate_option;
use crate::syntax::{self, derived, only_ident};

/// A call whose constants have been evaluated, and whose tables have yet to be planned.
#[derive(Debug)]
pub struct ParsedCall {
    /// The function's name in lower case.
    pub function: String,
    /// Each argument, with its lower-case name if it is an option.
    pub arguments: Vec<(Option<String>, Argument)>,
}

/// One argument of a [`ParsedCall`].
#[derive(Debug)]
pub enum Argument {
    /// A constant.
    Constant(OptionValue),
    /// A table, as a query that needs nothing of the statement around it.
    Table(Box<Statement>),
}

/// An argument as the statement has it.
pub(super) struct WrittenArgument<'a> {
    /// Its lower-case name, if it is an option.
    pub name: Option<String>,
    /// The table that it stands for, unless it is a constant.
    pub table: Option<TableFactor>,
    kind: ArgumentKind,
    expr: &'a Expr,
}

impl WrittenArgument<'_> {
    /// Its value as a constant.
    pub fn evaluate(&self, state: &SessionState) -> Result<OptionValue> {
        match (self.kind, self.expr) {
            (ArgumentKind::Name, Expr::Identifier(word)) => Ok(word.value.as_str().into()),
            _ => evaluate_option(self.expr, state),
        }
    }
}

/// The function's name and the arguments, if `factor` is a call of one of `functions`.
pub(super) fn read_call<'a>(
    factor: &'a TableFactor,
    functions: &TableFunctions,
) -> Result<Option<(String, Vec<WrittenArgument<'a>>)>> {
    let TableFactor::Table { name, args: Some(call), .. } = factor else { return Ok(None) };
    let Some(function_name) = only_ident(name).map(normalized) else { return Ok(None) };
    let Some(function) = functions.get(&function_name) else { return Ok(None) };
    let mut arguments = Vec::new();
    let mut position = 0;
    for arg in &call.args {
        let (name, expr) = match (as_option(arg), arg) {
            (Some((name, expr)), _) => (Some(name.value.to_ascii_lowercase()), expr),
            (None, FunctionArg::Unnamed(FunctionArgExpr::Expr(expr))) => (None, expr),
            _ => return plan_err!("{arg} is neither an argument nor an option of {function_name}"),
        };
        let parameter = name.as_deref().map_or(Parameter::Position(position), Parameter::Option);
        position += usize::from(name.is_none());
        let kind = function.argument_kind(parameter);
        let table = match kind {
            ArgumentKind::Constant | ArgumentKind::Name => None,
            ArgumentKind::ConstantOrTable if is_constant(expr, functions) => None,
            ArgumentKind::ConstantOrTable | ArgumentKind::Table => as_table(expr),
        };
        if kind == ArgumentKind::Table && table.is_none() && name.is_none() {
            return plan_err!(
                "{function_name} takes tables and then options by name, and {arg} is neither\n\
                 help: a table is a name, a quoted path, or a query in brackets"
            );
        }
        arguments.push(WrittenArgument { name, table, kind, expr });
    }
    Ok(Some((function_name, arguments)))
}

/// The name and the value of an argument that is an option.
pub(super) fn as_option(arg: &FunctionArg) -> Option<(&Ident, &Expr)> {
    match arg {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
        | FunctionArg::ExprNamed {
            name: Expr::Identifier(name),
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Some((name, value)),
        // DuckDB writes its options with `=`.
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) if let Expr::Identifier(name) = &**left => Some((name, right)),
        _ => None,
    }
}

/// Whether an argument that might be read as a table is a literal or a call of a scalar function.
fn is_constant(argument: &Expr, functions: &TableFunctions) -> bool {
    match argument {
        Expr::Nested(inner) => is_constant(inner, functions),
        Expr::Function(call) => {
            only_ident(&call.name).is_none_or(|name| functions.get(&normalized(name)).is_none())
        }
        other => matches!(other, Expr::Value(_)),
    }
}

/// The table that an argument stands for: a name, a path, a query or a call of a table function.
fn as_table(argument: &Expr) -> Option<TableFactor> {
    Some(match argument {
        Expr::Nested(inner) => return as_table(inner),
        Expr::Subquery(query) => derived(Query::clone(query), None),
        Expr::Identifier(name) => syntax::table(vec![name.clone()].into()),
        Expr::CompoundIdentifier(names) => syntax::table(names.clone().into()),
        Expr::Value(value) => {
            let Value::SingleQuotedString(path) = &value.value else { return None };
            syntax::table(vec![Ident::with_quote('\'', path)].into())
        }
        Expr::Function(call) => {
            let FunctionArguments::List(list) = &call.args else { return None };
            let mut table = syntax::table(call.name.clone());
            if let TableFactor::Table { args, .. } = &mut table {
                *args = Some(TableFunctionArgs { args: list.args.clone(), settings: None });
            }
            table
        }
        _ => return None,
    })
}
