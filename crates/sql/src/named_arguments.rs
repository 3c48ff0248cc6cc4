//! Arguments by name, as in `ST_ClusterDBSCAN(g, eps => 50, minpoints => 2)`.

use std::ops::ControlFlow;

use craton_dialect::syntax::name_of;
use craton_dialect::walk::{Walk, visit_expressions_mut};
use craton_functions::aggregate::meaning;
use craton_functions::signatures::parameter_names;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Function, FunctionArg, FunctionArguments};

use crate::visiting::{to_result, to_step};

/// Puts the named arguments of each call of a spatial function in their positions.
pub fn place_named_arguments(syntax: &mut impl Walk) -> Result<()> {
    to_result(visit_expressions_mut(syntax, |expr| match expr {
        Expr::Function(call) => to_step(place_in_call(call)),
        _ => ControlFlow::Continue(()),
    }))
}

fn place_in_call(call: &mut Function) -> Result<()> {
    let name = name_of(call);
    let FunctionArguments::List(list) = &mut call.args else { return Ok(()) };
    if !list.args.iter().any(|arg| matches!(arg, FunctionArg::Named { .. })) {
        return Ok(());
    }
    let mut forms = parameter_names(&name, list.args.len());
    forms.extend(meaning(&name, list.args.len()).map(|meaning| meaning.parameter_names()));
    match forms.iter().find_map(|form| in_order(&list.args, form)) {
        Some(placed) => list.args = placed,
        None if forms.is_empty() => {}
        None => {
            let forms: Vec<_> = forms.iter().map(|form| format!("({})", form.join(", "))).collect();
            return plan_err!(
                "{}: cannot place the arguments {}\n\
                 help: its parameters are {}; leave none out before the last that you give",
                call.name,
                call.args,
                forms.join(" or ")
            );
        }
    }
    Ok(())
}

/// The arguments in the order of `parameters`, if they are exactly the first of those.
fn in_order(args: &[FunctionArg], parameters: &[&str]) -> Option<Vec<FunctionArg>> {
    // PostGIS writes some names without underscores, and some with capitals. Its SRID is any CRS here.
    let letters = |name: &str| name.to_lowercase().replace('_', "").replace("srid", "crs");
    let mut placed = vec![None; args.len()];
    for (index, arg) in args.iter().enumerate() {
        let (index, value) = match arg {
            FunctionArg::Named { name, arg, .. } => {
                (parameters.iter().position(|it| letters(it) == letters(&name.value))?, arg)
            }
            FunctionArg::Unnamed(arg) => (index, arg),
            FunctionArg::ExprNamed { .. } => return None,
        };
        *placed.get_mut(index)? = Some(FunctionArg::Unnamed(value.clone()));
    }
    placed.into_iter().collect()
}
