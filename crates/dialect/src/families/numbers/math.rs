//! Powers, logarithms and trigonometry. Each works in doubles, and refuses what is outside its domain.

use std::f64::consts::{LN_2, PI};

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::ScalarFunction;

use super::digits::snap;
use super::function::Function;
use super::kernel::{on_doubles, overflow};
use super::kind::Kind;
use crate::families::family::Scope;

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

/// A function of one double, whose results that are not finite are judged by `$error_of`.
macro_rules! unary {
    ($name:literal, $operation:expr, $error_of:expr) => {
        Function::new($name, 1, |args| on_doubles(args, |x, _| $operation(x), $error_of))
    };
}

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function {
        aliases: &["pow"],
        ..Function::new("power", 2, |args| on_doubles(args, f64::powf, power_fault))
    },
    &NUMERIC_POWER,
    &Function {
        arity: 1..=2,
        ..Function::new("log", 1, |args| match args.len() {
            1 => on_doubles(args, |x, _| x.log10(), logarithm_fault),
            _ => on_doubles(args, logarithm, logarithm_fault),
        })
    },
    &unary!("ln", f64::ln, logarithm_fault),
    &unary!("log2", f64::log2, logarithm_fault),
    &unary!("log10", f64::log10, logarithm_fault),
    &unary!("exp", f64::exp, overflow),
    &unary!("sqrt", f64::sqrt, |x, _, _| {
        (x < 0.0).then_some("cannot take square root of a negative number")
    }),
    &unary!("cbrt", f64::cbrt, overflow),
    &unary!("sign", |x: f64| f64::from(x > 0.0) - f64::from(x < 0.0), overflow),
    &unary!("degrees", |x| x / RADIANS_PER_DEGREE, overflow),
    &unary!("radians", |x| x * RADIANS_PER_DEGREE, overflow),
    &unary!("sin", f64::sin, domain_fault),
    &unary!("cos", f64::cos, domain_fault),
    &unary!("tan", f64::tan, domain_fault),
    &unary!("cot", |x: f64| 1.0 / x.tan(), domain_fault),
    &unary!("asin", f64::asin, cosine_fault),
    &unary!("acos", f64::acos, cosine_fault),
    &unary!("atan", f64::atan, domain_fault),
    &Function::new("atan2", 2, |args| on_doubles(args, f64::atan2, overflow)),
    &unary!("sind", |x| exact_at_round_angles(sin_of_degrees(x)), domain_fault),
    &unary!("cosd", |x| exact_at_round_angles(sin_of_degrees(90.0 - x)), domain_fault),
    &unary!(
        "tand",
        |x| exact_at_round_angles(sin_of_degrees(x) / sin_of_degrees(90.0 - x)),
        domain_fault
    ),
    &unary!("asind", |x: f64| exact_at_round_angles(x.asin() / RADIANS_PER_DEGREE), cosine_fault),
    &unary!("acosd", |x: f64| exact_at_round_angles(x.acos() / RADIANS_PER_DEGREE), cosine_fault),
    &unary!("atand", |x: f64| exact_at_round_angles(x.atan() / RADIANS_PER_DEGREE), domain_fault),
    &Function::new("atan2d", 2, |args| {
        on_doubles(args, |y, x| exact_at_round_angles(y.atan2(x) / RADIANS_PER_DEGREE), overflow)
    }),
    &unary!("sinh", f64::sinh, domain_fault),
    &unary!("cosh", f64::cosh, domain_fault),
    &unary!("tanh", f64::tanh, domain_fault),
    &unary!(
        "asinh",
        |x: f64| for_huge(x.abs()).map_or(x.asinh(), |size| size.copysign(x)),
        domain_fault
    ),
    &unary!("acosh", |x: f64| for_huge(x).unwrap_or(x.acosh()), domain_fault),
    &unary!("atanh", f64::atanh, domain_fault),
];

static NUMERIC_POWER: Function = Function::new("numeric_power", 2, |args| {
    let power = |base: f64, exponent: f64| {
        let result = base.powf(exponent);
        snap(result, result.abs())
    };
    on_doubles(args, power, power_fault)
});

pub(super) fn plan_power(call: ScalarFunction, scope: &Scope<'_>) -> Expr {
    if Kind::of_all(&call.args, scope).is_some_and(Kind::is_numeric) {
        return NUMERIC_POWER.call(call.args);
    }
    Expr::ScalarFunction(call)
}

fn sin_of_degrees(angle: f64) -> f64 {
    if angle % 180.0 == 0.0 { 0.0 } else { (angle % 360.0 * RADIANS_PER_DEGREE).sin() }
}

/// A multiple of a half in place of a result that misses it only by rounding, as `sind(30)` would.
fn exact_at_round_angles(result: f64) -> f64 {
    let round = (result * 2.0).round() / 2.0;
    if (result - round).abs() <= 2.0 * f64::EPSILON * round.abs() { round } else { result }
}

/// `asinh` and `acosh` where the standard library would overflow on the way. There they are equal.
fn for_huge(x: f64) -> Option<f64> {
    (x > 1e150).then(|| x.ln() + LN_2)
}

fn logarithm(base: f64, x: f64) -> f64 {
    let result = if base == 0.0 { f64::NAN } else { x.ln() / base.ln() };
    snap(result, result.abs())
}

fn logarithm_fault(a: f64, b: f64, _: f64) -> Option<&'static str> {
    if a < 0.0 || b < 0.0 {
        Some("cannot take logarithm of a negative number")
    } else if a == 0.0 || b == 0.0 {
        Some("cannot take logarithm of zero")
    } else {
        (a == 1.0).then_some("cannot take logarithm to base 1")
    }
}

fn power_fault(base: f64, exponent: f64, result: f64) -> Option<&'static str> {
    if base == 0.0 && exponent < 0.0 {
        Some("zero raised to a negative power is undefined")
    } else if base < 0.0 && exponent.fract().abs() > 0.0 {
        Some("a negative number raised to a non-integer power yields a complex result")
    } else {
        overflow(base, exponent, result)
    }
}

fn domain_fault(x: f64, _: f64, result: f64) -> Option<&'static str> {
    (result.is_nan() && !x.is_nan()).then_some("input is out of range")
}

fn cosine_fault(x: f64, _: f64, _: f64) -> Option<&'static str> {
    (x.abs() > 1.0).then_some(
        "input is out of range\n\
         help: asin and acos take -1 to 1, and greatest(-1, least(1, x)) keeps x within that",
    )
}
