//! PostgreSQL's type of a numeric expression.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr};

use super::exact::{Exact, shape_of};
use super::function::is_own_call;
use crate::families::family::Scope;
use crate::kernel::{plain, quoted};

/// The decimal that holds any integer.
pub(super) const WHOLE_DECIMAL: DataType = DataType::Decimal128(20, 0);

/// The dialect's own functions that give a `numeric` whatever their arguments.
const NUMERIC_FUNCTIONS: [&str; 10] = [
    "to_numeric",
    "numeric_add",
    "numeric_column",
    "numeric_divide",
    "numeric_literal",
    "numeric_mod",
    "numeric_multiply",
    "numeric_power",
    "numeric_subtract",
    "numeric_value",
];

/// The families of numbers. Where two meet, the result is of the later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Integer,
    /// A `numeric` whose scale is known, held as one of Arrow's decimals.
    Decimal,
    /// A `numeric` with no fixed scale, held as the nearest double.
    Numeric,
    Real,
    Double,
}

impl Kind {
    /// The kind of `expr`, if it is a number.
    pub fn of(expr: &Expr, scope: &Scope<'_>) -> Option<Self> {
        match plain(&scope.type_of(expr)?) {
            DataType::Float64 if is_numeric(expr, scope) => Some(Self::Numeric),
            DataType::Float64 => Some(Self::Double),
            other if other.is_floating() => Some(Self::Real),
            other if other.is_integer() => Some(Self::Integer),
            other => other.is_decimal().then_some(Self::Decimal),
        }
    }

    /// The kind of the result where `exprs` meet.
    pub fn of_all<'a>(
        exprs: impl IntoIterator<Item = &'a Expr>,
        scope: &Scope<'_>,
    ) -> Option<Self> {
        exprs.into_iter().filter_map(|expr| Self::of(expr, scope)).max()
    }

    /// Whether PostgreSQL calls it `numeric`.
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Decimal | Self::Numeric)
    }
}

/// The name of the function that `expr` calls.
pub(super) fn name_of(expr: &Expr) -> Option<&str> {
    Some(call_of(expr)?.0)
}

/// The name and arguments of a scalar, aggregate or window function's call.
pub(super) fn call_of(expr: &Expr) -> Option<(&str, &[Expr])> {
    match expr {
        Expr::ScalarFunction(call) => Some((call.name(), &call.args)),
        Expr::AggregateFunction(call) => Some((call.func.name(), &call.params.args)),
        Expr::WindowFunction(call) => Some((call.fun.name(), &call.params.args)),
        _ => None,
    }
}

/// Whether PostgreSQL gives a `numeric` for `expr`, which is a double here.
fn is_numeric(expr: &Expr, scope: &Scope<'_>) -> bool {
    match expr {
        Expr::Literal(value, _) => return !value.is_null(),
        Expr::Alias(alias) => return is_numeric(&alias.expr, scope),
        Expr::Negative(operand) => return is_numeric(operand, scope),
        Expr::Case(case) => {
            return Kind::of_all(results_of(case), scope).is_some_and(Kind::is_numeric);
        }
        _ => {}
    }
    let Some((name, args)) = call_of(expr) else { return false };
    let kind = || Kind::of_all(args, scope);
    match (name, args.len()) {
        ("avg" | "stddev" | "stddev_pop" | "var" | "var_pop", _) | ("log", 2) => {
            kind().is_some_and(|kind| kind <= Kind::Numeric)
        }
        (
            "abs" | "sign" | "round" | "trunc" | "ceil" | "floor" | "sqrt" | "exp" | "ln" | "log"
            | "log10" | "coalesce" | "nullif" | "greatest" | "least" | "sum" | "min" | "max"
            | "lag" | "lead" | "first_value" | "last_value" | "nth_value",
            _,
        ) => kind().is_some_and(Kind::is_numeric),
        ("extract_field", _) => true,
        _ => NUMERIC_FUNCTIONS.contains(&name) && is_own_call(expr),
    }
}

/// The most decimal places that `expr` can have, if its literals and its operands' types settle that.
pub(super) fn places(expr: &Expr, scope: &Scope<'_>) -> Option<i32> {
    let most = |parts: &mut dyn Iterator<Item = &Expr>| {
        let mut most = 0;
        for part in parts {
            most = most.max(places(part, scope)?);
        }
        Some(most)
    };
    let data_type = scope.type_of(expr)?;
    if data_type.is_integer() || data_type.is_null() {
        return Some(0);
    }
    let declared = shape_of(&data_type).map(|(_, scale)| scale.into());
    if let Some(scale) = declared.or_else(|| Some(written(expr)?.scale)) {
        return Some(scale.max(0));
    }
    if let Expr::Case(case) = expr {
        return most(&mut results_of(case));
    }
    match call_of(expr)? {
        ("numeric_multiply", args) => args.iter().map(|arg| places(arg, scope)).sum(),
        ("numeric_add" | "numeric_subtract" | "numeric_mod" | "coalesce", args) => {
            most(&mut args.iter())
        }
        _ => None,
    }
}

fn results_of(case: &Case) -> impl Iterator<Item = &Expr> {
    case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr).map(AsRef::as_ref)
}

/// The digits of a decimal literal.
pub(super) fn written(expr: &Expr) -> Option<Exact> {
    match expr {
        Expr::Literal(ScalarValue::Float64(Some(x)), _) => Exact::parse(&format!("{x:e}")),
        Expr::Negative(operand) => written(operand).map(|x| Exact { units: -x.units, ..x }),
        Expr::ScalarFunction(call) if call.name() == "numeric_literal" => {
            Exact::parse(quoted(call.args.first()?)?)
        }
        _ => None,
    }
}
