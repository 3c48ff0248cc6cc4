//! Choosing the kernel of an arithmetic operator from the kinds of its operands.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Field};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, cast, lit};

use super::arithmetic::*;
use super::casts::cast_to;
use super::exact::shape_of;
use super::function::Function;
use super::kind::{Kind, WHOLE_DECIMAL, call_of, written};
use super::unify::read_quoted;
use crate::families::family::Scope;
use crate::kernel::quoted;

/// A product with more decimal places would leave too few of its 38 digits for the whole part.
const MAX_PRODUCT_SCALE: i32 = 26;

/// Further terms of a sum are arguments of one call, since DataFusion plans nested calls in cubic time.
/// Shorter sums stay nested, so that `a + b + c` can be computed from a `GROUP BY a + b`.
const MAX_NESTED_TERMS: usize = 12;

pub(super) static FUNCTIONS: &[&Function] = &[&CHECK_DIGITS];

/// Arrow lets a result have one digit more than the widest decimal of its size, and prints it wrongly.
static CHECK_DIGITS: Function = Function {
    returns: |types| types[0].clone(),
    ..Function::new("check_digits", 1, |args| {
        let narrow = args[0].as_primitive_opt::<Decimal128Type>();
        let wide = args[0].as_primitive_opt::<Decimal256Type>();
        if narrow.is_some_and(|values| values.validate_decimal_precision(38).is_err())
            || wide.is_some_and(|values| values.validate_decimal_precision(76).is_err())
        {
            return exec_err!(
                "a result is out of range for type numeric\n\
                 help: cast the operands to fewer decimal places, or to double precision"
            );
        }
        Ok(Arc::clone(&args[0]))
    })
};

pub(super) fn is_arithmetic(op: Operator) -> bool {
    use Operator::*;
    op.is_numerical_operators() || matches!(op, BitwiseShiftLeft | BitwiseShiftRight | BitwiseXor)
}

/// Whether an operator of bits has an operand that is a float, whose fraction DataFusion would drop.
pub(super) fn takes_bits_of_fraction(binary: &BinaryExpr, scope: &Scope<'_>) -> bool {
    use Operator::*;
    let is_float =
        |operand: &Expr| matches!(Kind::of(operand, scope), Some(Kind::Real | Kind::Double));
    matches!(binary.op, BitwiseAnd | BitwiseOr | BitwiseXor | BitwiseShiftLeft | BitwiseShiftRight)
        && (is_float(&binary.left) || is_float(&binary.right))
}

pub(super) fn plan(binary: BinaryExpr, scope: &Scope<'_>) -> Result<Expr> {
    let BinaryExpr { left, op, right } = binary;
    let mut operands = [*left, *right];
    let mut kinds = operands.each_ref().map(|operand| Kind::of(operand, scope));
    for (this, other) in [(0, 1), (1, 0)] {
        let (None, Some(kind)) = (kinds[this], kinds[other]) else { continue };
        if let Some(text) = quoted(&operands[this]) {
            operands[this] = read_quoted(text, kind)?;
        } else if let (Some(beside), Expr::Placeholder(parameter)) =
            (scope.type_of(&operands[other]), &mut operands[this])
        {
            // DataFusion infers a parameter's type from an operator, but not from a function.
            parameter.field.get_or_insert_with(|| Field::new("", beside, true).into());
        }
        kinds[this] = Kind::of(&operands[this], scope);
    }
    let [Some(left_kind), Some(right_kind)] = kinds else {
        let [left, right] = operands;
        return Ok(binary_expr(left, op, right));
    };
    let kind = left_kind.max(right_kind);
    if !op.is_numerical_operators() {
        return Ok(plan_bitwise(operands, op, kind, scope));
    }
    // A literal that is too large for a bigint is a `numeric`.
    let is_huge = |operand: &Expr| matches!(operand.as_literal(), Some(ScalarValue::UInt64(_)));
    let has_decimal = kinds.contains(&Some(Kind::Decimal)) || operands.iter().any(is_huge);
    if has_decimal && let Some(exact) = plan_exact(&operands, op, scope) {
        return Ok(exact);
    }
    let (plain, numeric) = match op {
        Operator::Plus => (&ADD, &NUMERIC_ADD),
        Operator::Minus => (&SUBTRACT, &NUMERIC_SUBTRACT),
        Operator::Multiply => (&MULTIPLY, &NUMERIC_MULTIPLY),
        Operator::Divide => (&DIVIDE, &NUMERIC_DIVIDE),
        _ => (&MOD, &NUMERIC_MOD),
    };
    if kinds == [Some(Kind::Real); 2] {
        // A double has over twice the digits, so rounding twice gives the same as rounding once.
        return Ok(cast_to(plain.call(operands), &DataType::Float32));
    }
    let is_numeric = kind <= Kind::Numeric && (has_decimal || kind == Kind::Numeric);
    if matches!(op, Operator::Plus | Operator::Minus) && is_long_sum(&operands[0]) {
        let [sum, term] = operands;
        let term = if op == Operator::Minus { negate(term, scope) } else { term };
        return Ok(with_term(if is_numeric { &NUMERIC_ADD } else { &ADD }, sum, term));
    }
    Ok(if is_numeric { numeric } else { plain }.call(operands))
}

/// Whether `expr` is a sum or difference of over [`MAX_NESTED_TERMS`] terms.
fn is_long_sum(expr: &Expr) -> bool {
    let is_sum = |name| {
        [&ADD, &SUBTRACT, &NUMERIC_ADD, &NUMERIC_SUBTRACT].iter().any(|sum| sum.name == name)
    };
    let left_operands = std::iter::successors(Some(expr), |&expr| {
        call_of(expr).filter(|&(name, _)| is_sum(name))?.1.first()
    });
    left_operands.count() > MAX_NESTED_TERMS
}

fn with_term(add: &'static Function, sum: Expr, term: Expr) -> Expr {
    match sum {
        Expr::ScalarFunction(mut call) if call.name() == add.name => {
            call.args.push(term);
            Expr::ScalarFunction(call)
        }
        other => add.call([other, term]),
    }
}

fn plan_bitwise(operands: [Expr; 2], op: Operator, kind: Kind, scope: &Scope<'_>) -> Expr {
    let is_unsigned = |operand: &Expr| scope.type_of(operand) == Some(DataType::UInt64);
    match (op, kind) {
        (Operator::BitwiseShiftLeft, Kind::Integer) => SHIFT_LEFT.call(operands),
        (Operator::BitwiseShiftRight, Kind::Integer) => SHIFT_RIGHT.call(operands),
        // DataFusion simplifies `x # x` to 0 even where x is NULL.
        (_, Kind::Integer) if !operands.iter().any(is_unsigned) => XOR.call(operands),
        _ => {
            let [left, right] = operands;
            binary_expr(left, op, right)
        }
    }
}

/// The operation on Arrow's decimals, if its result has a scale that they can hold.
fn plan_exact(operands: &[Expr; 2], op: Operator, scope: &Scope<'_>) -> Option<Expr> {
    let as_decimal = |operand: &Expr| {
        let decimal = match Kind::of(operand, scope)? {
            Kind::Integer => cast(operand.clone(), WHOLE_DECIMAL),
            Kind::Decimal => operand.clone(),
            Kind::Numeric => lit(written(operand)?.to_scalar()?),
            Kind::Real | Kind::Double => return None,
        };
        let data_type = scope.type_of(&decimal)?;
        let (precision, scale) = shape_of(&data_type)?;
        let decimal = match data_type {
            DataType::Decimal32(..) | DataType::Decimal64(..) => {
                cast(decimal, DataType::Decimal128(precision, scale))
            }
            _ => decimal,
        };
        Some((decimal, i32::from(scale)))
    };
    let (left, left_scale) = as_decimal(&operands[0])?;
    let (right, right_scale) = as_decimal(&operands[1])?;
    let has_scale = match op {
        Operator::Divide => false,
        Operator::Multiply => left_scale + right_scale <= MAX_PRODUCT_SCALE,
        _ => true,
    };
    let result = has_scale.then(|| binary_expr(left, op, right))?;
    let is_widest =
        matches!(scope.type_of(&result).as_ref().and_then(shape_of), Some((38 | 76, _)));
    Some(if is_widest { CHECK_DIGITS.call([result]) } else { result })
}

pub(super) fn negate(operand: Expr, scope: &Scope<'_>) -> Expr {
    match Kind::of(&operand, scope) {
        Some(Kind::Integer | Kind::Double) => MULTIPLY.call([operand, lit(-1i64)]),
        Some(Kind::Real) => cast_to(MULTIPLY.call([operand, lit(-1i64)]), &DataType::Float32),
        Some(Kind::Numeric) if written(&operand).is_none() => {
            NUMERIC_ADD.call([MULTIPLY.call([operand, lit(-1i64)]), lit(0i64)])
        }
        _ => -operand,
    }
}
