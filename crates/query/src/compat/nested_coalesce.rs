//! Keeping nested calls of `coalesce` from doubling in size at each level.
//!
//! DataFusion simplifies `coalesce(a, b)` to `CASE WHEN a IS NOT NULL THEN a ELSE b END`, which has
//! `a` twice. No upstream issue is known.

use std::sync::Arc;

use datafusion::arrow::compute::is_not_null;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

use crate::plans::contains;

/// Merges a call with the calls that are its arguments. If others lie deeper in an argument, and
/// evaluating those after it can do no harm, they become a [`first_present`]. Types must be coerced.
pub(super) fn keep_small(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(mut call) = expr else { return Ok(Transformed::no(expr)) };
    let is_nested = |value: &Expr| contains(value, is_coalesce);
    if call.name() != "coalesce" || !call.args.iter().rev().skip(1).any(is_nested) {
        return Ok(Transformed::no(Expr::ScalarFunction(call)));
    }
    for value in std::mem::take(&mut call.args) {
        let is_call = is_coalesce(&value);
        match value {
            Expr::ScalarFunction(inner) if is_call => call.args.extend(inner.args),
            other => call.args.push(other),
        }
    }
    let eager_from = call.args.iter().rposition(|value| !is_harmless(value, schema)).unwrap_or(0);
    if eager_from + 1 == call.args.len() || !is_nested(&call.args[eager_from]) {
        return Ok(Transformed::yes(Expr::ScalarFunction(call)));
    }
    let eager = first_present().call(call.args.split_off(eager_from));
    if call.args.is_empty() {
        return Ok(Transformed::yes(eager));
    }
    call.args.push(eager);
    Ok(Transformed::yes(Expr::ScalarFunction(call)))
}

fn is_coalesce(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else { return false };
    call.name() == "coalesce" || call.func.inner().is::<FirstPresent>()
}

/// Whether `expr` costs next to nothing, and cannot fail for one row and not for another.
fn is_harmless(expr: &Expr, schema: &DFSchema) -> bool {
    match expr {
        Expr::Column(_) | Expr::Literal(..) => true,
        Expr::Cast(Cast { expr: inner, .. }) if is_harmless(inner, schema) => {
            let (Ok(from), Ok(to)) = (inner.get_type(schema), expr.get_type(schema)) else {
                return false;
            };
            from.is_null()
                || (from.is_string() && to.is_string())
                || (from.is_numeric() && to == DataType::Float64)
                || (from.is_signed_integer() && to == DataType::Int64)
        }
        _ => false,
    }
}

/// As `coalesce` of values of one type, but it evaluates them all.
pub(crate) fn first_present() -> ScalarUDF {
    FirstPresent(Signature::variadic_any(Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FirstPresent(Signature);

impl ScalarUDFImpl for FirstPresent {
    fn name(&self) -> &str {
        "first present"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types.first().cloned().unwrap_or(DataType::Null))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let Some(first) = call.arg_fields.first() else { return internal_err!("no value") };
        let is_nullable = call.arg_fields.iter().all(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), first.data_type().clone(), is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut values = call.args.into_iter().map(|value| value.into_array(call.number_rows));
        let Some(mut found) = values.next().transpose()? else { return internal_err!("no value") };
        while found.logical_null_count() > 0
            && let Some(fallback) = values.next().transpose()?
        {
            found = zip(&is_not_null(&found)?, &found, &fallback)?;
        }
        Ok(ColumnarValue::Array(found))
    }
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_copies_the_first_argument() {
    let context = datafusion::prelude::SessionContext::new();
    let sql = "SELECT coalesce(x, 0) AS v FROM (VALUES (1), (NULL)) t(x)";
    let plan = context.sql(sql).await.unwrap().into_optimized_plan().unwrap();
    assert!(plan.to_string().contains("CASE WHEN"), "{plan}");
}
