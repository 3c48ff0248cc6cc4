//! Evaluating constants as a statement is planned: options, and the arguments that decide a result's type.

use std::ops::ControlFlow;

use craton_dialect::walk::{Walk, visit_expressions_mut};
use craton_functions::{ConstantRole, constant_role};
use craton_types::OptionValue;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{
    Expr, ExprWithAlias, FunctionArg, FunctionArgExpr, FunctionArguments, Value,
};

use crate::named_arguments::place_named_arguments;
use crate::types::rewrite_geometry_casts;

/// Makes literals of the constant arguments that name a CRS or may hold an SRID.
///
/// A result's type is worked out as the SQL is planned, and sees only literals and other types. So
/// `ST_SRID(g)` as a CRS argument becomes `g`, whose type has it.
pub fn fold_type_arguments(syntax: &mut impl Walk, state: &SessionState) {
    let _ = visit_expressions_mut(syntax, |expr| {
        if let Some((name, args)) = as_call(expr) {
            let count = args.len();
            for (index, arg) in args.into_iter().enumerate() {
                if let Some(role) = constant_role(&name, index, count) {
                    fold(arg, role, state);
                }
            }
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The lower-case name and the arguments of a plain call.
fn as_call(expr: &mut Expr) -> Option<(String, Vec<&mut Expr>)> {
    let Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &mut call.args else { return None };
    let args = list.args.iter_mut().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Some(arg),
        _ => None,
    });
    Some((call.name.to_string().to_ascii_lowercase(), args.collect::<Option<_>>()?))
}

fn fold(arg: &mut Expr, role: ConstantRole, state: &SessionState) {
    if let Some((name, inner)) = as_call(arg)
        && let (ConstantRole::Crs, "st_srid" | "st_crs", [geometry]) =
            (role, name.as_str(), &inner[..])
    {
        *arg = Expr::clone(geometry);
        return;
    }
    if matches!(arg, Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
        return;
    }
    // Whatever is not a constant, or fails, is left for the planner to deal with.
    *arg = Expr::value(match evaluate(arg, state) {
        Ok(ScalarValue::Binary(Some(bytes)) | ScalarValue::BinaryView(Some(bytes))) => {
            Value::HexStringLiteral(hex::encode(bytes))
        }
        Ok(value)
            if !value.is_null()
                && (value.data_type().is_string() || value.data_type().is_integer()) =>
        {
            Value::SingleQuotedString(value.to_string())
        }
        _ => return,
    });
}

/// The value of an option or of a table function's argument, which no other rewrite has seen yet.
pub(crate) fn evaluate_option(expr: &Expr, state: &SessionState) -> Result<OptionValue> {
    let mut expr = expr.clone();
    place_named_arguments(&mut expr)?;
    rewrite_geometry_casts(&mut expr)?;
    crate::dialect::rewrite(&mut expr)?;
    fold_type_arguments(&mut expr, state);
    OptionValue::try_from(&evaluate(&expr, state)?)
}

/// The value of an expression that reads no table.
fn evaluate(expr: &Expr, state: &SessionState) -> Result<ScalarValue> {
    let schema = DFSchema::empty();
    let mut marked = ExprWithAlias { expr: expr.clone(), alias: None };
    crate::dialect::mark(&mut marked.expr);
    let planned = state.create_logical_expr_from_sql_expr(marked, &schema)?;
    let simplifier = ExprSimplifier::new(SimplifyContext::default());
    match simplifier.simplify(simplifier.coerce(planned, &schema)?)?.as_literal() {
        Some(value) => Ok(value.clone()),
        None => plan_err!("{expr} is not a constant"),
    }
}
