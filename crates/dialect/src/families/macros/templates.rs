//! The macros whose SQL depends on their arguments.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
};

use crate::syntax::{arguments, normalized, take, text, text_of};

/// The template for a call, if it is one of these. Its arguments may be rearranged to suit.
pub(super) fn of_call(name: &str, call: &mut Function) -> Result<Option<String>> {
    if !call.within_group.is_empty() {
        return Ok(ordered_set(name, call));
    }
    if name == "quantile_cont" {
        return Ok(quantiles(call));
    }
    if name == "struct_pack" {
        name_members(call);
    }
    let mut args = arguments(call);
    let from = |first: usize, count: usize| (first..=count).map(|position| format!("${position}"));
    let count = args.len();
    Ok(Some(match (name, &mut args[..]) {
        ("struct_pack", _) => {
            format!("named_struct({})", from(1, count).collect::<Vec<_>>().join(", "))
        }
        ("json_extract_path" | "json_extract_path_text", [_, _, ..]) => {
            let steps: Vec<_> = from(2, count).map(|step| step + "::text").collect();
            format!(
                "$1 {} ARRAY[{}]",
                if name.ends_with("text") { "#>>" } else { "#>" },
                steps.join(", ")
            )
        }
        ("json_extract" | "json_extract_string", [_, path]) => {
            let symbol = if name.ends_with("string") { ">>" } else { ">" };
            match text_of(path)
                .filter(|path| path.starts_with(['$', '/']))
                .map(crate::families::json::path_steps)
            {
                Some(steps) => {
                    let steps: Vec<_> =
                        steps?.into_iter().map(|step| text(step).to_string()).collect();
                    format!("$1 #{symbol} ARRAY[{}]::text[]", steps.join(", "))
                }
                None => format!("$1 -{symbol} $2"),
            }
        }
        ("num_nulls" | "num_nonnulls", [_, ..]) => {
            let test = if name == "num_nulls" { "IS NULL" } else { "IS NOT NULL" };
            from(1, count).map(|arg| format!("({arg} {test})::int")).collect::<Vec<_>>().join(" + ")
        }
        ("list_aggregate" | "list_aggr" | "array_aggregate", [_, function]) => {
            match text_of(function) {
                Some(function @ ("sum" | "min" | "max" | "avg" | "count")) => {
                    format!("list_{function}($1)")
                }
                _ => {
                    return not_impl_err!(
                        "{name} of {function}\nhelp: it takes 'sum', 'min', 'max', 'avg' or 'count'"
                    );
                }
            }
        }
        ("max" | "min", [_, n]) if is_count(n) => {
            let direction = if name == "max" { "DESC" } else { "ASC" };
            format!(
                "array_slice(agg.array_agg($1 ORDER BY $1 {direction}) FILTER (WHERE $1 IS NOT NULL), 1, $2)"
            )
        }
        ("arg_max" | "argmax" | "max_by" | "arg_min" | "argmin" | "min_by", [_, _, n]) => {
            if !is_count(n) {
                return plan_err!(
                    "the third argument of {name} must be a positive integer constant"
                );
            }
            let direction = if name.contains("max") { "DESC" } else { "ASC" };
            format!(
                "array_slice(agg.array_agg($1 ORDER BY $2 {direction}) \
                 FILTER (WHERE $1 IS NOT NULL AND $2 IS NOT NULL), 1, $3)"
            )
        }
        ("date_diff" | "datediff", [part, _, _]) => {
            boundaries_between(text_of(part).unwrap_or_default())?
        }
        ("strftime" | "strptime", [first, second]) => {
            if name == "strftime" && text_of(second).is_none() {
                std::mem::swap(*first, *second);
            }
            let Some(format) = text_of(second).filter(|format| format.contains('%')) else {
                return plan_err!(
                    "the format of {name} must be a constant with directives, such as '%Y-%m-%d'"
                );
            };
            // The library that formats spells fractions of a second otherwise than DuckDB.
            let respell =
                |part: &str| part.replace("%f", "%6f").replace("%g", "%3f").replace("%n", "%9f");
            **second = text(format.split("%%").map(respell).collect::<Vec<_>>().join("%%"));
            let has_zone = text_of(second).is_some_and(|format| format.contains("%z"));
            match (name, has_zone) {
                ("strftime", _) => "to_char($1, $2)",
                (_, true) => "to_timestamp($1, $2)",
                (_, false) => "to_timestamp($1, $2)::timestamp",
            }
            .to_owned()
        }
        _ => return Ok(None),
    }))
}

/// Whether `expr` is a positive integer literal.
fn is_count(expr: &Expr) -> bool {
    expr.to_string().parse::<u32>().is_ok_and(|count| count > 0)
}

/// `percentile_disc`, `mode`, and a percentile of an array of fractions. The value comes last among
/// the arguments.
fn ordered_set(name: &str, call: &mut Function) -> Option<String> {
    let ([key], FunctionArguments::List(list)) = (&mut call.within_group[..], &mut call.args)
    else {
        return None;
    };
    let descending = key.options.asc == Some(false);
    let fractions = match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Array(array)))] => {
            Some(array.elem.clone())
        }
        _ => None,
    };
    let value = fractions.as_ref().map_or(list.args.len(), Vec::len) + 1;
    let percentile = |fraction: usize| match name {
        "percentile_disc" => {
            format!("percentile_of(agg.array_agg(${value}), {descending}, ${fraction})")
        }
        _ => {
            let direction = if descending { "DESC" } else { "ASC" };
            format!("agg.percentile_cont(${fraction}) WITHIN GROUP (ORDER BY ${value} {direction})")
        }
    };
    let template = match (name, &fractions, value) {
        ("mode", None, 1) => format!("mode_of(agg.array_agg($1), {descending})"),
        ("percentile_disc", None, 2) => percentile(1),
        ("percentile_disc" | "percentile_cont", Some(_), _) => {
            let members: Vec<_> = (1..value).map(percentile).collect();
            format!("CASE WHEN agg.count(${value}) > 0 THEN ARRAY[{}] END", members.join(", "))
        }
        _ => return None,
    };
    let unnamed = |arg: Expr| FunctionArg::Unnamed(arg.into());
    if let Some(fractions) = fractions {
        list.args = fractions.into_iter().map(unnamed).collect();
    }
    list.args.push(unnamed(take(&mut key.expr)));
    Some(template)
}

/// `quantile_cont` of a list of fractions, each of which becomes an argument.
fn quantiles(call: &mut Function) -> Option<String> {
    let FunctionArguments::List(list) = &mut call.args else { return None };
    let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Array(array)))] = &list.args[..]
    else {
        return None;
    };
    let fractions = array.elem.clone();
    list.args.truncate(1);
    list.args.extend(fractions.into_iter().map(|fraction| FunctionArg::Unnamed(fraction.into())));
    let members: Vec<_> = (2..=list.args.len())
        .map(|position| format!("agg.quantile_cont($1, ${position})"))
        .collect();
    Some(format!("CASE WHEN agg.count($1) > 0 THEN ARRAY[{}] END", members.join(", ")))
}

/// Makes the arguments `a := 1, b` into `'a', 1, 'b', b`.
fn name_members(call: &mut Function) {
    let FunctionArguments::List(list) = &mut call.args else { return };
    let member = |arg: FunctionArg| {
        let (name, value) = match arg {
            FunctionArg::Named { name, arg, .. } => (name.value, arg),
            FunctionArg::ExprNamed { name, arg, .. } => (name.to_string(), arg),
            FunctionArg::Unnamed(value) => match &value {
                FunctionArgExpr::Expr(Expr::Identifier(column)) => (normalized(column), value),
                FunctionArgExpr::Expr(Expr::CompoundIdentifier(parts)) => {
                    (parts.last().map(normalized).unwrap_or_default(), value)
                }
                other => (other.to_string(), value),
            },
        };
        [text(name).into(), value].map(FunctionArg::Unnamed)
    };
    list.args = std::mem::take(&mut list.args).into_iter().flat_map(member).collect();
}

/// DuckDB's `date_diff`: how many starts of `part` lie after the first time, up to the second.
fn boundaries_between(part: &str) -> Result<String> {
    let of = |number: &dyn Fn(&str) -> String| format!("(({}) - ({}))", number("$3"), number("$2"));
    let by_seconds = |unit: &str, seconds: f64| {
        of(&|time| {
            format!("round(epoch(date_trunc('{unit}', {time}::timestamp)) / {seconds})::bigint")
        })
    };
    let days = of(&|time| format!("{time}::date"));
    Ok(match part.to_lowercase().trim_end_matches('s') {
        "year" => of(&|time| format!("year({time})")),
        "quarter" => of(&|time| format!("year({time}) * 4 + quarter({time})")),
        "month" => of(&|time| format!("year({time}) * 12 + month({time})")),
        "week" => format!("{days} / 7"),
        "day" => format!("{days}::bigint"),
        "hour" => by_seconds("hour", 3600.0),
        "minute" => by_seconds("minute", 60.0),
        "second" => by_seconds("second", 1.0),
        "millisecond" => by_seconds("millisecond", 0.001),
        _ => {
            return plan_err!(
                "the first argument of date_diff must be a constant from 'year' to 'millisecond'"
            );
        }
    })
}
