//! The syntax of times that DataFusion would refuse or read otherwise, in terms of casts and calls.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Set,
    Statement, TimezoneInfo, Value, WindowFrameBound, WindowFrameUnits, WindowType,
};

use super::casts::{IN_ZONE, ROUND};
use super::extract::EXTRACT;
use super::field::Field;
use super::interval_text;
use super::moment::Kind;
use super::overlaps::OVERLAPS;
use super::truncate::truncate_interval;
use super::zone::Zone;
use crate::syntax::{call, cast, name_of, normalized, take, text};

const INTERVAL: ast::DataType = ast::DataType::Interval { fields: None, precision: None };
const TIME: ast::DataType = ast::DataType::Time(None, TimezoneInfo::None);
const TIMESTAMP: ast::DataType = ast::DataType::Timestamp(None, TimezoneInfo::None);
const TIMESTAMPTZ: ast::DataType = ast::DataType::Timestamp(None, TimezoneInfo::Tz);

/// The parameters of `make_interval`, each of which is also the name of its unit.
const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

/// The Arrow type of a name. A cast rounds to its precision, and a column is given a unit for it.
pub(super) fn plan_type(sql_type: &ast::DataType) -> Result<Option<DataType>> {
    use TimezoneInfo::{Tz, WithTimeZone};
    let (kind, precision) = match sql_type {
        ast::DataType::Timestamp(precision, Tz | WithTimeZone) => (Kind::Instant, precision),
        ast::DataType::Timestamp(precision, _) => (Kind::Timestamp, precision),
        ast::DataType::Time(_, Tz | WithTimeZone) => {
            return not_impl_err!("the type {sql_type}\nhelp: use time or timestamptz");
        }
        ast::DataType::Time(precision, _) => (Kind::Time, precision),
        _ => return Ok(None),
    };
    let unit = match precision {
        Some(0) => TimeUnit::Second,
        Some(3) => TimeUnit::Millisecond,
        None | Some(6..=8) => TimeUnit::Microsecond,
        Some(9) => TimeUnit::Nanosecond,
        _ => {
            return not_impl_err!(
                "a column of type {sql_type}\nhelp: give a precision of 0, 3, 6 or 9"
            );
        }
    };
    Ok(Some(kind.data_type(unit)))
}

pub(super) fn rewrite(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::Interval(interval) => *expr = interval_literal(interval)?,
        Expr::Extract { field, expr: value, .. } => {
            *expr = call(EXTRACT.name, [text(field), take(value)]);
        }
        Expr::AtTimeZone { timestamp, time_zone } => {
            *expr = call("timezone", [take(time_zone), take(timestamp)]);
        }
        Expr::TypedString(typed) if has_modifier(&typed.data_type) => {
            *expr = cast(Expr::Value(typed.value.clone()), typed.data_type.clone());
            rewrite(expr)?;
        }
        Expr::Cast { data_type, .. } if has_modifier(data_type) => rewrite_cast(expr)?,
        Expr::BinaryOp { left, op: BinaryOperator::Overlaps, right } => {
            let (Expr::Tuple(first), Expr::Tuple(second)) = (&**left, &**right) else {
                return plan_err!(
                    "OVERLAPS takes two pairs, as in (start, end) OVERLAPS (start, end)"
                );
            };
            *expr = call(OVERLAPS.name, first.iter().chain(second).cloned());
        }
        Expr::Function(function) => {
            rewrite_frame(function);
            if let Some(rewritten) = rewrite_call(function)? {
                *expr = rewritten;
            }
        }
        _ => {}
    }
    Ok(())
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::Nested(Box::new(Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }))
}

fn times_unit(count: Expr, unit: &str) -> Expr {
    binary(count, BinaryOperator::Multiply, cast(text(format!("1 {unit}")), INTERVAL))
}

fn rounded(expr: Expr, precision: Option<u64>) -> Expr {
    match precision {
        Some(digits) => {
            call(ROUND.name, [expr, Expr::value(Value::Number(digits.to_string(), false))])
        }
        None => expr,
    }
}

/// The text of a quoted literal or a number.
fn constant(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text) | Value::Number(text, _) => Some(text),
            _ => None,
        },
        _ => None,
    }
}

fn has_modifier(data_type: &ast::DataType) -> bool {
    match data_type {
        ast::DataType::Timestamp(Some(digits), _) | ast::DataType::Time(Some(digits), _) => {
            *digits < 6
        }
        ast::DataType::Interval { fields, precision } => fields.is_some() || precision.is_some(),
        _ => false,
    }
}

fn rewrite_cast(expr: &mut Expr) -> Result<()> {
    let Expr::Cast { expr: operand, data_type, .. } = expr else { return Ok(()) };
    let (precision, fields) = match data_type {
        ast::DataType::Timestamp(precision, _) | ast::DataType::Time(precision, _) => {
            (precision.take(), None)
        }
        ast::DataType::Interval { fields, precision } => (precision.take(), fields.take()),
        _ => return Ok(()),
    };
    if let Some(fields) = fields.map(|fields| fields.to_string()) {
        *expr = qualified(operand, &fields)?;
    }
    *expr = rounded(take(expr), precision);
    Ok(())
}

fn interval_literal(interval: &mut ast::Interval) -> Result<Expr> {
    let Some(first) = &interval.leading_field else {
        return Ok(cast(take(&mut interval.value), INTERVAL));
    };
    let value = match &interval.last_field {
        Some(last) => qualified(&interval.value, &format!("{first} TO {last}"))?,
        // Other engines take any number, and more units than the standard has.
        None if constant(&interval.value).is_none() => {
            times_unit(take(&mut interval.value), &first.to_string())
        }
        None => qualified(&interval.value, &first.to_string())?,
    };
    let is_seconds = *first == ast::DateTimeField::Second;
    Ok(rounded(
        value,
        interval.fractional_seconds_precision.or(if is_seconds {
            interval.leading_precision
        } else {
            None
        }),
    ))
}

/// An interval of the standard's fields, such as `DAY` or `HOUR TO MINUTE`. The last field is the
/// unit of a bare number, and what is smaller than it is dropped.
fn qualified(value: &Expr, fields: &str) -> Result<Expr> {
    let last = fields.rsplit(' ').next().unwrap_or(fields);
    let unit = Field::parse(last)?;
    let truncates = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE"].contains(&last);
    let Some(literal) = constant(value) else {
        let value = cast(value.clone(), INTERVAL);
        return Ok(if truncates { call("date_trunc", [text(last), value]) } else { value });
    };
    let has_no_hours =
        fields == "MINUTE TO SECOND" && literal.matches(':').count() == 1 && !literal.contains('.');
    let parsed =
        interval_text::parse(&format!("{literal}{}", if has_no_hours { ".0" } else { "" }), unit)?;
    let mut spelled = String::new();
    interval_text::write(
        if truncates { truncate_interval(unit, parsed).unwrap_or(parsed) } else { parsed },
        &mut spelled,
    );
    Ok(cast(text(spelled), INTERVAL))
}

/// DataFusion takes the offset of a `RANGE` from its syntax, and knows only that of `INTERVAL`.
fn rewrite_frame(function: &mut Function) {
    let Some(WindowType::WindowSpec(ast::WindowSpec { window_frame: Some(frame), .. })) =
        &mut function.over
    else {
        return;
    };
    for bound in [&mut frame.start_bound].into_iter().chain(&mut frame.end_bound) {
        let (WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset))) =
            bound
        else {
            continue;
        };
        let literal = match &**offset {
            Expr::Cast { expr, data_type, .. } if *data_type == INTERVAL => constant(expr),
            Expr::Value(value) if matches!(value.value, Value::SingleQuotedString(_)) => {
                constant(offset)
            }
            _ => None,
        };
        if frame.units == WindowFrameUnits::Range
            && let Some(literal) = literal
        {
            **offset = Expr::Interval(ast::Interval {
                value: Box::new(text(literal)),
                leading_field: None,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            });
        }
    }
}

/// Each argument of a call, with its name if it has one.
fn arguments(function: &Function) -> Option<Vec<(Option<String>, Expr)>> {
    let FunctionArguments::List(list) = &function.args else { return Some(Vec::new()) };
    let argument = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some((None, value.clone())),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
            Some((Some(normalized(name)), value.clone()))
        }
        _ => None,
    };
    list.args.iter().map(argument).collect()
}

/// The functions that are only other spellings of casts, operators and functions.
fn rewrite_call(function: &Function) -> Result<Option<Expr>> {
    let name = name_of(function);
    let now = || call("now", []);
    let spell: fn(&[Expr], Expr) -> Option<Expr> = match name.as_str() {
        "make_interval" => return arguments(function).map(make_interval).transpose(),
        "statement_timestamp"
        | "transaction_timestamp"
        | "clock_timestamp"
        | "current_timestamp" => |args, now| with_precision(now, args),
        "localtimestamp" => |args, now| with_precision(cast(now, TIMESTAMP), args),
        "localtime" | "current_time" => |args, now| with_precision(cast(now, TIME), args),
        "date" => |args, _| (args.len() == 1).then(|| cast(args[0].clone(), ast::DataType::Date)),
        "isfinite" => |args, _| {
            (args.len() == 1).then(|| binary(args[0].clone(), BinaryOperator::Eq, args[0].clone()))
        },
        "make_timestamp" => |args, _| make_timestamp(args),
        "make_timestamptz" => |args, _| match args {
            [parts @ .., zone] if parts.len() == 6 => {
                Some(call(IN_ZONE.name, [zone.clone(), make_timestamp(parts)?]))
            }
            _ => Some(cast(make_timestamp(args)?, TIMESTAMPTZ)),
        },
        _ => return Ok(None),
    };
    let args = arguments(function).filter(|args| args.iter().all(|(name, _)| name.is_none()));
    let args = args.map(|args| args.into_iter().map(|(_, value)| value).collect::<Vec<_>>());
    let spelled = args.and_then(|args| spell(&args, now()));
    spelled.map(Some).ok_or_else(|| plan_datafusion_err!("{name} does not take these arguments"))
}

fn with_precision(value: Expr, args: &[Expr]) -> Option<Expr> {
    match args {
        [] => Some(value),
        [digits] => Some(rounded(value, Some(constant(digits)?.parse().ok()?))),
        _ => None,
    }
}

fn make_timestamp(parts: &[Expr]) -> Option<Expr> {
    let (date, time) = parts.split_at_checked(3).filter(|(_, time)| time.len() == 3)?;
    Some(binary(
        call("make_date", date.to_vec()),
        BinaryOperator::Plus,
        call("make_time", time.to_vec()),
    ))
}

fn make_interval(args: Vec<(Option<String>, Expr)>) -> Result<Expr> {
    let mut sum = cast(text("0"), INTERVAL);
    for (position, (name, count)) in args.into_iter().enumerate() {
        let unit = name.as_deref().or(INTERVAL_PARTS.get(position).copied());
        let Some(unit) = unit.filter(|unit| INTERVAL_PARTS.contains(unit)) else {
            return plan_err!("the arguments of make_interval are {}", INTERVAL_PARTS.join(", "));
        };
        sum = binary(sum, BinaryOperator::Plus, times_unit(count, unit));
    }
    Ok(sum)
}

/// Checks the zone of `SET timezone = zone`, and spells it as Arrow does.
pub fn respell_time_zone(statement: &mut Statement) -> Result<()> {
    let Statement::Set(Set::SingleAssignment { variable, values, .. }) = statement else {
        return Ok(());
    };
    let ([value], true) = (&mut values[..], variable.to_string().eq_ignore_ascii_case("timezone"))
    else {
        return Ok(());
    };
    let zone = match &*value {
        Expr::Identifier(word) if ["default", "local"].contains(&normalized(word).as_str()) => {
            Zone::UTC
        }
        Expr::Identifier(name) => Zone::of_setting(&name.value)?,
        Expr::Interval(interval) => {
            let offset =
                interval_text::parse(constant(&interval.value).unwrap_or_default(), Field::Hour)?;
            Zone::of_setting(&(offset.nanoseconds as f64 / 3.6e12).to_string())?
        }
        other => Zone::of_setting(constant(other).unwrap_or(&other.to_string()))?,
    };
    *value = text(zone.label());
    Ok(())
}
