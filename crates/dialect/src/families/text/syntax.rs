//! The syntax of texts that DataFusion would refuse or ignore.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CharacterLength, DataType, Expr, Ident, ObjectName, TypedString, Value,
};

use super::patterns::{LIKE_ESCAPE, SIMILAR_TO_ESCAPE};
use super::regex;
use crate::syntax::{arguments, call, cast, name_of, negate_if, normalized, take, text};

pub(super) fn rewrite(expr: &mut Expr) -> Result<()> {
    match expr {
        // Beside anything but a literal, the number could be a member for an array.
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right }
            if matches!((&**left, &**right), (Expr::Value(_), Expr::Value(_))) =>
        {
            keep_digits(left);
            keep_digits(right);
        }
        // DataFusion has that name for `substr`, which takes no pattern.
        Expr::Function(function) if name_of(function) == "substring" => {
            function.name = ObjectName::from(vec![Ident::new(regex::SUBSTRING.name())]);
        }
        Expr::Function(function)
            if matches!(&*name_of(function), "concat" | "concat_ws" | "format") =>
        {
            arguments(function).into_iter().for_each(keep_digits);
        }
        Expr::Cast { expr: value, data_type: DataType::Text | DataType::Varchar(None), .. } => {
            keep_digits(value);
        }
        Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
            if let Some(escape) = escape_char.take() {
                **pattern = call(LIKE_ESCAPE.name(), [take(pattern), Expr::Value(escape)]);
            }
        }
        Expr::SimilarTo { negated, expr: text, pattern, escape_char } => {
            let args = [take(pattern)].into_iter().chain(escape_char.take().map(Expr::Value));
            let pattern = call(SIMILAR_TO_ESCAPE.name(), args);
            *expr = negate_if(*negated, call(regex::LIKE.name(), [take(text), pattern]));
        }
        Expr::BinaryOp { left, op: BinaryOperator::PGStartsWith, right } => {
            *expr = call("starts_with", [take(left), take(right)]);
        }
        Expr::Collate { expr: text, collation } => {
            check_collation(collation)?;
            *expr = Expr::Nested(Box::new(take(text)));
        }
        Expr::TypedString(TypedString { data_type, value, .. }) if limit(data_type).is_some() => {
            *expr = cast(Expr::Value(value.clone()), data_type.clone());
            return rewrite(expr);
        }
        Expr::Cast { expr: value, data_type, .. } => {
            if let Some((length, is_padded)) = limit(data_type) {
                let length = Expr::value(Value::Number(length.to_string(), false));
                let cut = call("left", [cast(take(value), DataType::Text), length]);
                // The padding of `char(n)` counts for nothing in comparisons, lengths and `||`.
                *expr = if is_padded { call("rtrim", [cut]) } else { cut };
            } else if let DataType::Array(element) = data_type
                && crate::families::arrays::innermost(element).and_then(limit).is_some()
            {
                return not_impl_err!(
                    "a cast to {data_type} is not supported\nhelp: cast to text[]"
                );
            }
        }
        _ => {}
    }
    Ok(())
}

/// Quotes a decimal literal that is to be a text, since as a number it would lose its last zeros.
fn keep_digits(expr: &mut Expr) {
    if let Expr::Value(literal) = expr
        && let Value::Number(digits, _) = &literal.value
        && let Some((whole, places)) = digits.split_once('.')
        && !places.is_empty()
        && places.bytes().all(|digit| digit.is_ascii_digit())
    {
        *expr = text(format!("{:0>1}.{places}", whole.trim_start_matches('0')));
    }
}

/// The most characters that a type holds, and whether PostgreSQL pads it with spaces.
fn limit(data_type: &DataType) -> Option<(u64, bool)> {
    let (length, is_padded) = match data_type {
        DataType::Char(None) | DataType::Character(None) => return Some((1, true)),
        DataType::Char(length) | DataType::Character(length) => (length, true),
        DataType::Varchar(length)
        | DataType::CharVarying(length)
        | DataType::CharacterVarying(length) => (length, false),
        _ => return None,
    };
    match length {
        Some(CharacterLength::IntegerLength { length, .. }) => Some((*length, is_padded)),
        _ => None,
    }
}

fn check_collation(collation: &ObjectName) -> Result<()> {
    let name = collation.0.last().and_then(|part| part.as_ident()).map(normalized);
    if matches!(name.as_deref(), Some("C" | "POSIX" | "ucs_basic" | "default")) {
        return Ok(());
    }
    plan_err!(
        "the collation {collation} is not supported\n\
         help: texts are ordered by code point, as by COLLATE \"C\"; to ignore case, use lower()"
    )
}
