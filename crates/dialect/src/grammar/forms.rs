//! The forms of expression that the parser lacks, or reads otherwise than PostgreSQL.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, SetExpr, UnaryOperator, Value};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Parsed;
use super::precedence::{Level, is_at_isnull, keyword_at};
use crate::syntax::{call, cast, text};

/// Parses the start of an expression, or reads nothing and leaves it to the parser.
pub(super) fn parse_prefix(parser: &mut Parser<'_>) -> Parsed<Option<Expr>> {
    let unary = |op, expr| Expr::UnaryOp { op, expr: Box::new(expr) };
    let is_call = parser.peek_nth_token_ref(1).token == Token::LParen;
    Ok(Some(match (&parser.peek_token_ref().token, keyword_at(parser, 0)) {
        (Token::Minus, _) => unary(UnaryOperator::Minus, operand(parser, Level::Sign)?),
        (Token::Plus, _) => unary(UnaryOperator::Plus, operand(parser, Level::Sign)?),
        (Token::Tilde, _) => unary(UnaryOperator::BitwiseNot, operand(parser, Level::Other)?),
        (Token::AtSign, _) => call("abs", [operand(parser, Level::Other)?]),
        (Token::PGSquareRoot, _) => call("sqrt", [operand(parser, Level::Other)?]),
        (Token::PGCubeRoot, _) => call("cbrt", [operand(parser, Level::Other)?]),
        // The parser would take `NOT EXISTS (...)` for one operand of a following `IS` or `=`.
        (_, Keyword::NOT) if keyword_at(parser, 1) == Keyword::EXISTS => {
            match operand(parser, Level::Not)? {
                Expr::Exists { subquery, negated } => Expr::Exists { subquery, negated: !negated },
                other => unary(UnaryOperator::Not, other),
            }
        }
        (_, Keyword::TRIM) if is_call => within_brackets(parser, trim)?,
        (_, Keyword::SUBSTRING) if is_call => within_brackets(parser, substring)?,
        (Token::Word(word), _) if is_typed_literal(&word.value, parser) => {
            let data_type = parser.parse_data_type()?;
            cast(text(parser.parse_literal_string()?), data_type)
        }
        _ => return super::lambdas::parse_prefix(parser),
    }))
}

/// Whether a quoted literal follows the name of a type that the parser does not take in that place.
fn is_typed_literal(name: &str, parser: &Parser<'_>) -> bool {
    matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_))
        && ["geometry", "geography", "box2d", "box3d", "json", "jsonb"]
            .iter()
            .any(|it| name.eq_ignore_ascii_case(it))
}

/// Parses what follows `left`, or reads nothing and leaves it to the parser.
pub(super) fn parse_infix(parser: &mut Parser<'_>, left: &Expr) -> Parsed<Option<Expr>> {
    use Keyword::{ALL, ANY, BETWEEN, DISTINCT, FROM, ILIKE, IS, LIKE, NOT, SOME};
    let left = || Box::new(left.clone());
    if parser.peek_token_ref().token == Token::Sharp {
        let right = Box::new(operand(parser, Level::Other)?);
        return Ok(Some(Expr::BinaryOp { left: left(), op: BinaryOperator::PGBitwiseXor, right }));
    }
    if parser.peek_token_ref().token == Token::AtSign {
        let right = Box::new(operand(parser, Level::Other)?);
        return Ok(Some(Expr::BinaryOp {
            left: left(),
            op: BinaryOperator::Custom("@".into()),
            right,
        }));
    }
    if let Some((compare_op, quantifier, right)) = quantified_set_operation(parser)? {
        return Ok(Some(match quantifier {
            ALL => Expr::AllOp { left: left(), compare_op, right },
            _ => Expr::AnyOp { left: left(), compare_op, right, is_some: false },
        }));
    }
    if is_at_isnull(parser) {
        parser.advance_token();
        return Ok(Some(Expr::IsNull(left())));
    }
    if parser.parse_keyword(Keyword::COLLATE) {
        let collation = parser.parse_object_name(false)?;
        return Ok(Some(Expr::Collate { expr: left(), collation }));
    }
    if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
        let right = Box::new(parser.parse_subexpr(Level::Is as u8)?);
        return Ok(Some(Expr::IsDistinctFrom(left(), right)));
    }
    if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
        let right = Box::new(parser.parse_subexpr(Level::Is as u8)?);
        return Ok(Some(Expr::IsNotDistinctFrom(left(), right)));
    }

    let negated = keyword_at(parser, 0) == NOT;
    let verb = keyword_at(parser, usize::from(negated));
    if verb == Keyword::IN
        && let Some(list) = list_after_subquery(parser, usize::from(negated) + 1)?
    {
        return Ok(Some(Expr::InList { expr: left(), list, negated }));
    }
    let modifier = keyword_at(parser, usize::from(negated) + 1);
    if !matches!(
        (verb, modifier),
        (BETWEEN, Keyword::SYMMETRIC | Keyword::ASYMMETRIC) | (LIKE | ILIKE, ANY | SOME | ALL)
    ) {
        return Ok(None);
    }
    (0..usize::from(negated) + 2).for_each(|_| parser.advance_token());
    let compare_op = match (verb, negated) {
        (LIKE, false) => BinaryOperator::PGLikeMatch,
        (LIKE, true) => BinaryOperator::PGNotLikeMatch,
        (ILIKE, false) => BinaryOperator::PGILikeMatch,
        (ILIKE, true) => BinaryOperator::PGNotILikeMatch,
        _ => {
            let between = parser.parse_between(*left(), negated)?;
            return Ok(Some(if modifier == Keyword::SYMMETRIC {
                symmetric(between)
            } else {
                between
            }));
        }
    };
    let right = match parser.parse_prefix()? {
        Expr::Nested(array) => array,
        subquery => Box::new(subquery),
    };
    Ok(Some(match modifier {
        ALL => Expr::AllOp { left: left(), compare_op, right },
        _ => Expr::AnyOp { left: left(), compare_op, right, is_some: false },
    }))
}

/// The operator, quantifier and query of `> ALL ((SELECT ...) EXCEPT ...)`. The parser would take the
/// first operand for the whole query.
fn quantified_set_operation(
    parser: &mut Parser<'_>,
) -> Parsed<Option<(BinaryOperator, Keyword, Box<Expr>)>> {
    let compare_op = match parser.peek_token_ref().token {
        Token::Eq => BinaryOperator::Eq,
        Token::Neq => BinaryOperator::NotEq,
        Token::Lt => BinaryOperator::Lt,
        Token::LtEq => BinaryOperator::LtEq,
        Token::Gt => BinaryOperator::Gt,
        Token::GtEq => BinaryOperator::GtEq,
        _ => return Ok(None),
    };
    let quantifier = keyword_at(parser, 1);
    let opens = |position: usize| parser.peek_nth_token_ref(position).token == Token::LParen;
    if !(matches!(quantifier, Keyword::ALL | Keyword::ANY | Keyword::SOME) && opens(2) && opens(3))
    {
        return Ok(None);
    }
    let query = parser.maybe_parse(|parser| {
        (0..3).for_each(|_| parser.advance_token());
        let query = parser.parse_query()?;
        if !matches!(*query.body, SetExpr::SetOperation { .. }) {
            return parser.expected("UNION, INTERSECT or EXCEPT", parser.peek_token());
        }
        parser.expect_token(&Token::RParen)?;
        Ok(query)
    })?;
    Ok(query.map(|query| (compare_op, quantifier, Box::new(Expr::Subquery(query)))))
}

/// Skips an operator of that level, and parses its right operand.
fn operand(parser: &mut Parser<'_>, level: Level) -> Parsed<Expr> {
    parser.advance_token();
    parser.parse_subexpr(level as u8)
}

/// A `BETWEEN` that takes its bounds in either order.
fn symmetric(between: Expr) -> Expr {
    let mut swapped = between.clone();
    let Expr::Between { low, high, negated, .. } = &mut swapped else { return between };
    std::mem::swap(low, high);
    let op = if *negated { BinaryOperator::And } else { BinaryOperator::Or };
    let either = Expr::BinaryOp { left: Box::new(between), op, right: Box::new(swapped) };
    Expr::Nested(Box::new(either))
}

/// Skips a function's name, and has `inside` parse its arguments.
fn within_brackets(
    parser: &mut Parser<'_>,
    inside: fn(&mut Parser<'_>) -> Parsed<Expr>,
) -> Parsed<Expr> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let call = inside(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(call)
}

/// `[side] [[characters] FROM] text [, characters]`.
fn trim(parser: &mut Parser<'_>) -> Parsed<Expr> {
    let has_side =
        matches!(keyword_at(parser, 0), Keyword::LEADING | Keyword::TRAILING | Keyword::BOTH);
    let trim_where = if has_side { Some(parser.parse_trim_where()?) } else { None };
    let _ = parser.parse_keyword(Keyword::FROM);
    let first = Box::new(parser.parse_expr()?);
    let (expr, trim_what) = if parser.parse_keyword(Keyword::FROM) {
        (Box::new(parser.parse_expr()?), Some(first))
    } else if parser.consume_token(&Token::Comma) {
        (first, Some(Box::new(parser.parse_expr()?)))
    } else {
        (first, None)
    };
    Ok(Expr::Trim { expr, trim_where, trim_what, trim_characters: None })
}

/// A text, then plain arguments, or `FROM` and `FOR` in either order, or `SIMILAR` and `ESCAPE`.
fn substring(parser: &mut Parser<'_>) -> Parsed<Expr> {
    let text = parser.parse_expr()?;
    let mut start = None;
    let mut count = None;
    let words = [Keyword::FROM, Keyword::FOR, Keyword::SIMILAR, Keyword::ESCAPE];
    loop {
        let slot = match parser.parse_one_of_keywords(&words) {
            Some(Keyword::FROM | Keyword::SIMILAR) => &mut start,
            Some(_) => &mut count,
            None if !parser.consume_token(&Token::Comma) => break,
            None if start.is_none() => &mut start,
            None => &mut count,
        };
        if slot.replace(parser.parse_expr()?).is_some() {
            return parser.expected("at most three arguments of substring", parser.peek_token());
        }
    }
    if start.is_none() && count.is_some() {
        start = Some(Expr::value(Value::Number("1".into(), false)));
    }
    Ok(call("substring", [text].into_iter().chain(start).chain(count)))
}

/// The list of `IN ((SELECT ...), ...)`, which opens `start` tokens on. The parser would take all of it
/// for one query.
fn list_after_subquery(parser: &mut Parser<'_>, start: usize) -> Parsed<Option<Vec<Expr>>> {
    let opens =
        |position: usize| parser.peek_nth_token_ref(start + position).token == Token::LParen;
    if !(opens(0) && opens(1) && keyword_at(parser, start + 2) == Keyword::SELECT) {
        return Ok(None);
    }
    parser.maybe_parse(|parser| {
        (0..=start).for_each(|_| parser.advance_token());
        let mut list = vec![parser.parse_expr()?];
        parser.expect_token(&Token::Comma)?;
        list.extend(parser.parse_comma_separated(Parser::parse_expr)?);
        parser.expect_token(&Token::RParen)?;
        Ok(list)
    })
}
