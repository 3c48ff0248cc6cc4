//! `typeof` and `pg_typeof`.

use craton_types::type_name;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{Expr, lit, when};

use crate::families::family::Scope;
use crate::families::numbers::has_free_scale;
use crate::kernel::untyped;

/// The constant `name`. An aggregate in `value` stays in the plan, since it decides the number of rows.
pub(super) fn plan(value: &Expr, name: &str) -> Result<Expr> {
    if find_aggregate_exprs([value]).is_empty() {
        return Ok(lit(name));
    }
    when(value.clone().is_null(), lit(name)).otherwise(lit(name))
}

/// PostgreSQL's name for the type of `value`, without any modifiers.
pub(super) fn postgres_name(value: &Expr, scope: &Scope<'_>) -> String {
    let own = type_name(&scope.value_type(value)).to_lowercase();
    let is_small = matches!(value, Expr::Literal(ScalarValue::Int64(Some(number)), _) if i32::try_from(*number).is_ok());
    let name = match own.split(['(', '[']).next().unwrap_or_default() {
        _ if untyped(value).is_some() => "unknown",
        _ if is_small => "integer",
        _ if has_free_scale(value, scope) => "numeric",
        "null" => "unknown",
        "varchar" => "text",
        "double" => "double precision",
        "decimal" => "numeric",
        "time" => "time without time zone",
        "timestamp" => "timestamp without time zone",
        "timestamptz" => "timestamp with time zone",
        "struct" => "record",
        same => same,
    };
    let brackets = if own.ends_with(']') { "[]" } else { "" };
    format!("{name}{brackets}")
}
