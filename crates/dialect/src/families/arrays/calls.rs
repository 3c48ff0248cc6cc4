//! Planning the calls that take arrays.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::core::get_field;
use datafusion::functions_nested::expr_fn::{
    array_concat, array_element, array_length, map_extract,
};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator, binary_expr, lit, when};

use super::casts::as_printable;
use super::compare::ORDER;
use super::elementwise::zone_of;
use super::lists::{array_of, element_of, leaf_of, unify};
use super::members::OR_EMPTY;
use crate::families::family::Scope;
use crate::kernel::TEXT;
use crate::kernel::untyped;

pub(super) fn plan_call(mut call: ScalarFunction, scope: &Scope<'_>) -> Result<Expr> {
    match (call.func.name(), &mut call.args[..]) {
        ("any_member", [value, array, _]) => {
            type_beside(value, array, scope)?;
            align(value, array, scope)?;
            call.args.push(zone_of(scope));
        }
        ("array_append", [array, value]) | ("array_prepend", [value, array]) => {
            type_beside(value, array, scope)?;
            // DataFusion would keep the members that Arrow still stores for a NULL array.
            if element_of(&scope.value_type(array)).is_some() {
                *array = OR_EMPTY.call([std::mem::take(array)]);
            }
        }
        ("array_remove" | "array_replace", [array, values @ ..]) => {
            values.iter_mut().try_for_each(|value| type_beside(value, array, scope))?;
        }
        ("array_position" | "array_positions", [array, value, ..]) => type_beside(value, array, scope)?,
        ("array_includes" | "array_overlaps" | "array_concat", [left, right]) => {
            type_as_peers(left, right, scope)?;
        }
        ("concatenate", [left, right]) => {
            type_as_peers(left, right, scope)?;
            if element_of(&scope.value_type(left)).is_some() {
                return Ok(array_concat(call.args));
            }
            let joined = binary_expr(left.clone(), Operator::StringConcat, right.clone());
            return scope.planner.plan_expr(joined, scope.schema);
        }
        ("array_to_string", [array, ..]) => *array = as_printable(array, scope)?,
        ("array_subscript", [map, key]) if matches!(scope.value_type(map), DataType::Map(..)) => {
            if key.as_literal().is_none() {
                return Ok(array_element(map_extract(map.clone(), key.clone()), lit(1i64)));
            }
            return Ok(get_field().call(call.args));
        }
        ("array_subscript" | "array_section", [_, bounds @ ..]) => {
            for bound in bounds.iter_mut().filter(|bound| !scope.value_type(bound).is_integer()) {
                scope.convert(bound, &DataType::Int64)?;
            }
        }
        ("array_of_rows", [array]) => return Ok(std::mem::take(array)),
        // DuckDB's `length` takes a list too.
        ("character_length", [array]) if element_of(&scope.value_type(array)).is_some() => {
            return Ok(array_length(std::mem::take(array)));
        }
        // `unnest` also takes a struct, and an array of one dimension as it is.
        ("array_leaves", [array]) if leaf_of(&scope.value_type(array)).1 < 2 => {
            return Ok(std::mem::take(array));
        }
        (name @ ("greatest" | "least"), [first, others @ ..])
            // Each further array triples the expression.
            if others.len() < 5 && element_of(&scope.value_type(first)).is_some() =>
        {
            let loses = if name == "least" { Operator::Gt } else { Operator::Lt };
            return others.iter_mut().try_fold(first.clone(), |mut best, other| {
                type_as_peers(&mut best, other, scope)?;
                let order = ORDER.call([best.clone(), other.clone()]);
                let is_beaten = best.clone().is_null().or(binary_expr(order, loses, lit(0)));
                when(is_beaten, other.clone()).otherwise(best)
            });
        }
        _ => {}
    }
    Ok(Expr::ScalarFunction(call))
}

/// DataFusion would sort a NULL member before any other.
pub(super) fn plan_ordering(mut comparison: BinaryExpr, scope: &Scope<'_>) -> Result<Expr> {
    let BinaryExpr { left, op, right } = &mut comparison;
    if [&*left, &*right].iter().all(|side| element_of(&scope.value_type(side)).is_none()) {
        return Ok(Expr::BinaryExpr(comparison));
    }
    type_as_peers(left, right, scope)?;
    Ok(binary_expr(
        ORDER.call([std::mem::take(left), std::mem::take(right)].map(|side| *side)),
        *op,
        lit(0),
    ))
}

/// Does as [`plan_ordering`] for both bounds.
pub(super) fn plan_between(range: Between, scope: &Scope<'_>) -> Result<Expr> {
    let operands = [&range.expr, &range.low, &range.high];
    if operands.iter().all(|operand| element_of(&scope.value_type(operand)).is_none()) {
        return Ok(Expr::Between(range));
    }
    let Between { expr, negated, low, high } = range;
    let from_low = plan_ordering(BinaryExpr::new(expr.clone(), Operator::GtEq, low), scope)?;
    let within = from_low.and(plan_ordering(BinaryExpr::new(expr, Operator::LtEq, high), scope)?);
    Ok(if negated { !within } else { within })
}

fn is_untyped(expr: &Expr) -> bool {
    untyped(expr).is_some() || matches!(expr, Expr::Literal(ScalarValue::Null, _))
}

/// Gives a literal the type of the array that it stands beside.
fn type_as_peers(left: &mut Expr, right: &mut Expr, scope: &Scope<'_>) -> Result<()> {
    let (literal, other) = if is_untyped(left) { (left, right) } else { (right, left) };
    let array = scope.value_type(other);
    if is_untyped(literal) && element_of(&array).is_some() {
        let (leaf, dimensions) = leaf_of(&array);
        scope.convert(literal, &array_of(leaf, dimensions))?;
    }
    Ok(())
}

/// Given a value and an array of such values, gives the one that is a quoted literal the type of
/// the other.
fn type_beside(value: &mut Expr, array: &mut Expr, scope: &Scope<'_>) -> Result<()> {
    let or_text = |data_type: &DataType| if data_type.is_null() { TEXT } else { data_type.clone() };
    if untyped(array).is_some() {
        scope.convert(array, &array_of(&or_text(&scope.value_type(value)), 1))
    } else if untyped(value).is_some() {
        scope.convert(value, &or_text(leaf_of(&scope.value_type(array)).0))
    } else {
        Ok(())
    }
}

/// Gives a value and an array's members one type, so that a constant array can be a list for `IN`.
fn align(value: &mut Expr, array: &mut Expr, scope: &Scope<'_>) -> Result<()> {
    let types = [scope.value_type(value), scope.value_type(array)];
    let unified = unify(&types).unwrap_or_default();
    for ((operand, from), to) in [value, array].into_iter().zip(types).zip(unified) {
        if from != to && !from.is_null() {
            scope.convert(operand, &to)?;
        }
    }
    Ok(())
}
