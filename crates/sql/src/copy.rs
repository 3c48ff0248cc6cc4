//! Parsing `COPY source TO 'path' (name value, ...)`.

use craton_dialect::syntax::text;
use craton_types::OptionValue;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Array, Expr, Value};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::constants::evaluate_option;
use crate::syntax::{self, select_from, star};

/// Where `COPY` sends the rows of its query.
#[derive(Debug, Clone)]
pub struct CopyTarget {
    /// The path as the user wrote it.
    pub path: String,
    /// Each option's name and its constant expression.
    pub(crate) options: Vec<(String, Expr)>,
}

impl CopyTarget {
    /// Each option's lower-case name and its value. An option that is written without a value is `true`.
    pub fn evaluate_options(&self, state: &SessionState) -> Result<Vec<(String, OptionValue)>> {
        let options = self.options.iter();
        options
            .map(|(name, value)| Ok((name.to_ascii_lowercase(), evaluate_option(value, state)?)))
            .collect()
    }
}

/// Parses what follows `COPY`: a query in brackets, a table or a path. Returns it as a query.
pub(crate) fn parse_source(parser: &mut Parser<'_>) -> Result<Statement, ParserError> {
    let query = if parser.consume_token(&Token::LParen) {
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        query
    } else {
        let table = syntax::table(parser.parse_object_name(false)?);
        Box::new(syntax::query(select_from(vec![star()], table)))
    };
    Ok(Statement::Statement(Box::new(ast::Statement::Query(query))))
}

/// Parses `TO 'path'` and the options.
pub(crate) fn parse_target(parser: &mut Parser<'_>) -> Result<CopyTarget, ParserError> {
    parser.expect_keyword_is(Keyword::TO)?;
    let path = parser.parse_literal_string()?;
    let mut options = Vec::new();
    if parser.parse_keywords(&[Keyword::STORED, Keyword::AS]) {
        options.push(("format".to_owned(), text(parse_word(parser)?)));
    }
    let _ = parser.parse_one_of_keywords(&[Keyword::WITH, Keyword::OPTIONS]);
    if parser.consume_token(&Token::LParen) {
        options.extend(parser.parse_comma_separated(|parser| {
            let name = parse_word(parser)?;
            let _ = parser.consume_token(&Token::RArrow) || parser.consume_token(&Token::Eq);
            Ok((name, parse_value(parser)?))
        })?);
        parser.expect_token(&Token::RParen)?;
    }
    Ok(CopyTarget { path, options })
}

/// Parses an option's value. As in PostgreSQL, a bare word is text and `(a, b)` is a list of names.
fn parse_value(parser: &mut Parser<'_>) -> Result<Expr, ParserError> {
    let ends_option = |token: &Token| matches!(token, Token::Comma | Token::RParen);
    match parser.peek_tokens() {
        [next, _] if ends_option(&next) => Ok(Expr::value(Value::Boolean(true))),
        [Token::Word(word), after]
            if ends_option(&after) && !matches!(word.keyword, Keyword::TRUE | Keyword::FALSE) =>
        {
            parse_word(parser).map(text)
        }
        [Token::LParen, _] => {
            parser.advance_token();
            let elem = parser.parse_comma_separated(|parser| parse_word(parser).map(text))?;
            parser.expect_token(&Token::RParen)?;
            Ok(Expr::Array(Array { elem, named: false }))
        }
        _ => parser.parse_expr(),
    }
}

fn parse_word(parser: &mut Parser<'_>) -> Result<String, ParserError> {
    let next = parser.next_token();
    match next.token {
        Token::Word(word) => Ok(word.value),
        Token::SingleQuotedString(text) | Token::Number(text, _) => Ok(text),
        _ => parser.expected("an option's name or value", next),
    }
}
