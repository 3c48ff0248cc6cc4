//! Parameters: `$1` and `$name`.
//!
//! Each is replaced in the syntax tree, before any other rewrite, so that it does whatever a literal
//! would, such as naming a file or a CRS. The tree is never parsed again, so a value stays a value.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use craton_dialect::syntax::call;
use craton_dialect::walk::{visit_expressions, visit_expressions_mut};
use craton_types::{Edges, GeometryType, unwrap_wkb};
use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, Expr, Statement, Value};

use crate::output_names::name_output_columns;
use crate::parser::ParsedStatement;
use crate::visiting::{to_result, to_step};

/// What follows the `$` of each parameter.
pub fn parameter_names(statement: &ParsedStatement) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut collect = |expr: &Expr| {
        names.extend(name_of(expr).map(str::to_owned));
        ControlFlow::<()>::Continue(())
    };
    let mut ast = &statement.ast;
    while let parser::Statement::Explain(explain) = ast {
        ast = &explain.statement;
    }
    if let parser::Statement::Statement(inner) = ast
        && !declares_parameters(inner)
    {
        let _ = visit_expressions(inner, &mut collect);
    }
    for (_, value) in statement.copy_target.iter().flat_map(|target| &target.options) {
        let _ = visit_expressions(value, &mut collect);
    }
    names
}

/// Replaces each parameter with the value that `value_of` has for its name.
pub fn bind_parameters<'a>(
    statement: &mut ParsedStatement,
    value_of: &dyn Fn(&str) -> Result<&'a ScalarValue>,
) -> Result<()> {
    let bind = |expr: &mut Expr| match name_of(expr) {
        Some(name) => to_step(value_of(name).and_then(literal).map(|new| *expr = new)),
        None => ControlFlow::Continue(()),
    };
    let mut ast = &mut statement.ast;
    while let parser::Statement::Explain(explain) = ast {
        ast = &mut explain.statement;
    }
    if let parser::Statement::Statement(inner) = ast
        && !declares_parameters(inner)
    {
        // Columns are named for the parameters, whatever their values.
        name_output_columns(inner);
        to_result(visit_expressions_mut(inner, bind))?;
    }
    for (_, value) in statement.copy_target.iter_mut().flat_map(|target| &mut target.options) {
        to_result(visit_expressions_mut(value, bind))?;
    }
    Ok(())
}

/// Replaces each parameter for which `replacement`, given its name and itself, has an expression.
pub fn replace_parameters(
    statement: &mut Statement,
    replacement: &dyn Fn(&str, &Expr) -> Option<Expr>,
) {
    name_output_columns(statement);
    let _ = visit_expressions_mut(statement, |expr| {
        if let Some(new) = name_of(expr).and_then(|name| replacement(name, expr)) {
            *expr = new;
        }
        ControlFlow::<()>::Continue(())
    });
}

fn declares_parameters(statement: &Statement) -> bool {
    matches!(statement, Statement::Prepare { .. } | Statement::CreateFunction(_))
}

fn name_of(expr: &Expr) -> Option<&str> {
    let Expr::Value(value) = expr else { return None };
    let Value::Placeholder(name) = &value.value else { return None };
    name.strip_prefix('$')
}

fn text(text: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_string()))
}

fn bytes(bytes: &[u8]) -> Expr {
    Expr::value(Value::HexStringLiteral(hex::encode(bytes)))
}

fn number(digits: String) -> Expr {
    Expr::value(Value::Number(digits, false))
}

fn typed(value: Expr, data_type: &DataType) -> Expr {
    call("arrow_cast", [value, text(data_type)])
}

/// The constant that has `value`. Like literals, integers and floats are 64 bits wide.
pub(crate) fn literal(value: &ScalarValue) -> Result<Expr> {
    let data_type = value.data_type();
    if let Some(geometry) = GeometryType::of(&data_type) {
        return geometry_literal(value, &geometry);
    }
    if value.is_null() {
        let null = Expr::value(Value::Null);
        return Ok(match &data_type {
            integer if integer.is_integer() => typed(null, &DataType::Int64),
            float if float.is_floating() => typed(null, &DataType::Float64),
            loose if loose.is_null() || loose.is_string() || loose.is_nested() => null,
            other => typed(null, other),
        });
    }
    let items = |list: &dyn Array| {
        let items = (0..list.len()).map(|row| literal(&ScalarValue::try_from_array(list, row)?));
        items.collect::<Result<_>>().map(|elem| Expr::Array(ast::Array { elem, named: false }))
    };
    Ok(match value {
        ScalarValue::Boolean(Some(flag)) => Expr::value(Value::Boolean(*flag)),
        ScalarValue::Binary(Some(value))
        | ScalarValue::LargeBinary(Some(value))
        | ScalarValue::BinaryView(Some(value))
        | ScalarValue::FixedSizeBinary(_, Some(value)) => bytes(value),
        ScalarValue::Float64(Some(float)) if float.is_finite() => number(format!("{float:?}")),
        ScalarValue::Float16(_) | ScalarValue::Float32(_) => {
            literal(&value.cast_to(&DataType::Float64)?)?
        }
        ScalarValue::Dictionary(_, value) => literal(value)?,
        ScalarValue::List(list) => items(&list.value(0))?,
        ScalarValue::LargeList(list) => items(&list.value(0))?,
        ScalarValue::FixedSizeList(list) => items(&list.value(0))?,
        ScalarValue::Struct(record) => {
            let mut args = Vec::new();
            for (name, member) in record.column_names().into_iter().zip(record.columns()) {
                args.extend([text(name), literal(&ScalarValue::try_from_array(member, 0)?)?]);
            }
            call("named_struct", args)
        }
        _ if data_type.is_nested() => return not_impl_err!("a parameter of type {data_type}"),
        _ if data_type.is_string() => text(value),
        _ if data_type.is_integer() => number(value.to_string()),
        _ if matches!(data_type, DataType::Timestamp(..) | DataType::Duration(_)) => {
            typed(number(value.cast_to(&DataType::Int64)?.to_string()), &data_type)
        }
        _ => typed(text(value.cast_to(&DataType::Utf8)?), &data_type),
    })
}

fn geometry_literal(value: &ScalarValue, geometry: &GeometryType) -> Result<Expr> {
    let wkb = unwrap_wkb(&value.to_array()?)?;
    let wkb = wkb.iter().flatten().next().map_or_else(|| Expr::value(Value::Null), bytes);
    let name = match geometry.edges {
        Edges::Planar => "ST_ToGeometry",
        Edges::Spherical => "ST_ToGeography",
    };
    Ok(call(name, [wkb].into_iter().chain(geometry.crs.as_ref().map(|crs| text(crs.as_str())))))
}
