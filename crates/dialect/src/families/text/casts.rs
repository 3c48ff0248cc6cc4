//! Casts to and from text, and quoted literals, which take the type of the other operand.

use craton_types::{GeometryType, JsonType};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{self as logical, Expr, Operator, lit, when};

use super::bytes::{BYTEA_IN, ENCODE};
use super::floats::{FLOAT_OUT, NUMERIC_OUT};
use crate::families::arrays::element_of;
use crate::families::family::Scope;
use crate::families::numbers::has_free_scale;
use crate::kernel::{TEXT, untyped};

/// Converts the operand of a cast where Arrow would convert it otherwise than PostgreSQL.
pub(super) fn plan_cast(value: &mut Expr, to: &DataType, scope: &Scope<'_>) {
    let from = scope.value_type(value);
    let operand = std::mem::take(value);
    *value = if to.is_string() && has_free_scale(&operand, scope) {
        NUMERIC_OUT.call([operand])
    } else if from.is_floating() && to.is_string() {
        FLOAT_OUT.call([operand])
    } else if from.is_binary() && to.is_string() {
        logical::binary_expr(lit(r"\x"), Operator::StringConcat, ENCODE.call([operand, lit("hex")]))
    } else if from.is_string() && to.is_binary() {
        BYTEA_IN.call([operand])
    } else {
        operand
    };
}

/// Casts a value to text, unless it is text or of no known type.
pub(crate) fn stringify(value: &mut Expr, scope: &Scope<'_>) -> Result<()> {
    let from = scope.value_type(value);
    let is_unknown = from.is_null() && value.as_literal().is_none();
    if from.is_string() || is_unknown { Ok(()) } else { scope.convert(value, &TEXT) }
}

/// Spells a value as PostgreSQL prints it, which is its cast to text except for `t` and `f`.
pub(super) fn print(value: &mut Expr, scope: &Scope<'_>) -> Result<()> {
    if scope.value_type(value) != DataType::Boolean {
        return stringify(value, scope);
    }
    *value = when(value.clone(), lit("t")).when(!value.clone(), lit("f")).end()?;
    Ok(())
}

/// Gives the quoted literals among `peers` the type of the others, if that is boolean, bytes, an
/// array, a geometry or JSON. Numbers and times have rules of their own.
pub(super) fn type_literals<'a>(
    peers: impl IntoIterator<Item = &'a mut Expr>,
    scope: &Scope<'_>,
) -> Result<()> {
    let (literals, others): (Vec<_>, Vec<_>) =
        peers.into_iter().partition(|peer| untyped(peer).is_some());
    if literals.is_empty() {
        return Ok(());
    }
    let mut types = others.iter().map(|other| scope.value_type(other));
    let common = types.try_fold(DataType::Null, |left, right| comparison_coercion(&left, &right));
    let Some(common) = common else { return Ok(()) };
    let is_taken = common == DataType::Boolean
        || common.is_binary()
        || element_of(&common).is_some()
        || GeometryType::of(&common).is_some()
        || JsonType::of(&common).is_some();
    if !is_taken {
        return Ok(());
    }
    literals.into_iter().try_for_each(|literal| scope.convert(literal, &common))
}
