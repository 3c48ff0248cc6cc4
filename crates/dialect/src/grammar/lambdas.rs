//! DuckDB's lambdas and list comprehensions.
//!
//! `x -> x + 1` is a lambda only as the second argument of a function that takes one. Anywhere else
//! the arrow takes a member out of JSON.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Parsed;
use crate::syntax::call;

const TAKE_LAMBDAS: [&str; 4] = ["transform", "apply", "filter", "any_match"];

/// Parses a call that has a lambda or a list comprehension, or reads nothing.
pub(super) fn parse_prefix(parser: &mut Parser<'_>) -> Parsed<Option<Expr>> {
    match &parser.peek_token_ref().token {
        Token::LBracket if is_comprehension(parser) => comprehension(parser).map(Some),
        Token::Word(word) if parser.peek_nth_token_ref(1).token == Token::LParen => {
            let name = word.value.to_ascii_lowercase();
            let verb = name.strip_prefix("list_").or(name.strip_prefix("array_"));
            if !verb.is_some_and(|verb| TAKE_LAMBDAS.contains(&verb)) {
                return Ok(None);
            }
            (0..2).for_each(|_| parser.advance_token());
            let list = parser.parse_expr()?;
            parser.expect_token(&Token::Comma)?;
            let function = parse_lambda(parser)?;
            parser.expect_token(&Token::RParen)?;
            Ok(Some(call(&name, [list, function])))
        }
        _ => Ok(None),
    }
}

/// `x -> body` or `lambda x: body`.
fn parse_lambda(parser: &mut Parser<'_>) -> Parsed<Expr> {
    let has_keyword = parser.parse_keyword(Keyword::LAMBDA);
    let has_brackets = parser.consume_token(&Token::LParen);
    let parameter = parser.parse_identifier()?;
    if has_brackets {
        parser.expect_token(&Token::RParen)?;
    }
    parser.expect_token(if has_keyword { &Token::Colon } else { &Token::Arrow })?;
    Ok(lambda(parameter, parser.parse_expr()?))
}

fn lambda(name: Ident, body: Expr) -> Expr {
    Expr::Lambda(LambdaFunction {
        params: OneOrManyWithParens::One(LambdaFunctionParameter { name, data_type: None }),
        body: Box::new(body),
        syntax: LambdaSyntax::Arrow,
    })
}

/// Whether `FOR` follows the first expression in the square brackets that open here.
fn is_comprehension(parser: &Parser<'_>) -> bool {
    let mut depth = 0;
    for position in parser.index().. {
        match &parser.token_at(position).token {
            Token::LBracket | Token::LParen | Token::LBrace => depth += 1,
            Token::RBracket | Token::Comma if depth == 1 => break,
            Token::RBracket | Token::RParen | Token::RBrace => depth -= 1,
            Token::Word(word) if depth == 1 && word.keyword == Keyword::FOR => return true,
            Token::EOF => break,
            _ => {}
        }
    }
    false
}

/// `[value FOR x IN list [IF condition]]`
fn comprehension(parser: &mut Parser<'_>) -> Parsed<Expr> {
    parser.advance_token();
    let value = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::FOR)?;
    let parameter = parser.parse_identifier()?;
    parser.expect_keyword_is(Keyword::IN)?;
    let mut list = parser.parse_expr()?;
    if parser.parse_keyword(Keyword::IF) {
        list = call("list_filter", [list, lambda(parameter.clone(), parser.parse_expr()?)]);
    }
    parser.expect_token(&Token::RBracket)?;
    Ok(call("list_transform", [list, lambda(parameter, value)]))
}
