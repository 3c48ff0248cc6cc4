//! Functions that stand for an expression of other functions. Most are in a [table](table).

mod table;
mod templates;

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArguments, Ident, ObjectName, Value,
};

use crate::syntax::{arguments, cast, name_of, take};
use crate::walk::{visit_expressions, visit_expressions_mut};

/// The most nodes that one call may grow to. A template that repeats an argument would otherwise
/// double the size of an expression with each call that is nested in another.
const MAX_NODES: usize = 100_000;

/// Replaces a call of a macro, whose arguments have been rewritten already, with its rewritten
/// expansion. Returns whether `expr` was one.
pub(crate) fn expand(expr: &mut Expr) -> Result<bool> {
    let Expr::Function(call) = expr else { return Ok(false) };
    let name = name_of(call);
    if let Some(twin) =
        name.strip_prefix("jsonb_").filter(|twin| JSON_TWINS.iter().any(|it| twin.starts_with(it)))
    {
        *expr = as_json_twin(call.clone(), twin)?;
        return Ok(true);
    }
    let count = match &call.args {
        FunctionArguments::List(list) => list.args.len(),
        _ => return Ok(false),
    };
    let listed = table::MACROS
        .iter()
        .find(|(names, arity, _)| *arity == count && names.contains(&name.as_str()));
    let template = match listed {
        Some((.., template)) if arguments(call).len() == count => Some((*template).to_owned()),
        _ => templates::of_call(&name, call)?,
    };
    let Some(template) = template else {
        if let Some((_, own)) = table::RENAMED.iter().find(|(other, _)| *other == name) {
            rename(call, own);
        } else if !OVERLOADED.contains(&name.as_str()) {
            check_arity(&name, count)?;
        }
        return Ok(false);
    };
    *expr = instantiate(&template, call)?;
    Ok(true)
}

/// The macros that are also functions, which take other numbers of arguments.
const OVERLOADED: [&str; 7] = [
    "ceiling",
    "every",
    "json_build_array",
    "json_build_object",
    "json_object",
    "string_agg",
    "variance",
];

/// Fails if `name` is a macro, and none of its forms takes `count` arguments.
fn check_arity(name: &str, count: usize) -> Result<()> {
    let forms = table::MACROS.iter().filter(|(names, ..)| names.contains(&name));
    let arities: Vec<usize> = forms.map(|(_, arity, _)| *arity).collect();
    if arities.is_empty() || arities.contains(&count) {
        return Ok(());
    }
    let noun = if count == 1 { "argument" } else { "arguments" };
    let accepted: Vec<String> = arities.iter().map(usize::to_string).collect();
    plan_err!("{name} does not take {count} {noun}\nhelp: give it {}", accepted.join(" or "))
}

/// Whether the function that has this lower-case name stands for an aggregate.
pub fn is_aggregate_macro(name: &str) -> bool {
    let name = name.replacen("jsonb_", "json_", 1);
    table::MACROS
        .iter()
        .any(|(names, _, template)| names.contains(&name.as_str()) && template.contains("agg."))
}

/// The prefixes, after `json_` or `jsonb_`, of the functions that exist for both types.
const JSON_TWINS: [&str; 11] = [
    "agg",
    "array_",
    "build_",
    "each",
    "exists",
    "extract_path",
    "object_",
    "pretty",
    "set",
    "strip_nulls",
    "typeof",
];

fn rename(call: &mut Function, name: &str) {
    call.name = ObjectName::from(vec![Ident::new(name)]);
}

/// A function of `jsonb` is its twin for `json`, with a cast of what it reads or of what it builds.
fn as_json_twin(mut call: Function, twin: &str) -> Result<Expr> {
    rename(&mut call, &format!("json_{twin}"));
    let builds = twin.starts_with("build_") || twin.ends_with("agg");
    if !builds && let Some(document) = arguments(&mut call).into_iter().next() {
        *document = cast(take(document), DataType::JSONB);
    }
    let mut expr = Expr::Function(call);
    crate::families::rewrite_syntax(&mut expr)?;
    Ok(if builds { cast(expr, DataType::JSONB) } else { expr })
}

fn instantiate(template: &str, original: &mut Function) -> Result<Expr> {
    let args: Vec<Expr> = arguments(original).into_iter().map(take).collect();
    let name = name_of(original);
    let has_clauses = matches!(&original.args, FunctionArguments::List(list)
        if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    if !template.contains("agg.")
        && (has_clauses || original.over.is_some() || original.filter.is_some())
    {
        return plan_err!("{name} is not an aggregate or a window function");
    }
    let mut nodes = 0;
    let _ = visit_expressions(&args, |_| {
        nodes += 1;
        ControlFlow::<()>::Continue(())
    });
    if nodes > MAX_NODES {
        return plan_err!(
            "the calls of {name} are nested too deeply\nhelp: compute the inner ones in a subquery"
        );
    }
    let mut expr = crate::grammar::parser(template)?.parser.parse_expr()?;
    let step = visit_expressions_mut(&mut expr, |part| {
        if let Some(arg) = position_of(part).and_then(|position| args.get(position)) {
            *part = arg.clone();
            return ControlFlow::Continue(());
        }
        if let Expr::Function(call) = part
            && call.name.0.len() == 2
        {
            call.name.0.remove(0);
            take_on_clauses(call, original);
        }
        crate::families::rewrite_syntax(part).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    step.break_value().map_or(Ok(expr), Err)
}

/// The index of the argument that `$1` and so on stand for.
fn position_of(expr: &Expr) -> Option<usize> {
    let Expr::Value(literal) = expr else { return None };
    let Value::Placeholder(name) = &literal.value else { return None };
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

fn take_on_clauses(aggregate: &mut Function, original: &Function) {
    aggregate.over.clone_from(&original.over);
    aggregate.filter = match (aggregate.filter.take(), original.filter.clone()) {
        (Some(left), Some(right)) => {
            Some(Box::new(Expr::BinaryOp { left, op: BinaryOperator::And, right }))
        }
        (own, given) => own.or(given),
    };
    if let (FunctionArguments::List(list), FunctionArguments::List(given)) =
        (&mut aggregate.args, &original.args)
    {
        list.duplicate_treatment = given.duplicate_treatment;
        list.clauses.extend(given.clauses.iter().cloned());
    }
}
