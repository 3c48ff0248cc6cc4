//! Parsing statements, among them `COPY` with options by name, which DataFusion's parser lacks.

use datafusion::common::Result;
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

/// Where `COPY` sends the rows of its query.
#[derive(Debug, Clone)]
pub struct CopyTarget {
    /// The path as the user wrote it.
    pub path: String,
    /// Each option's name and value. One without a value has `true`.
    pub options: Vec<(String, String)>,
}

/// Parses statements separated by semicolons. A `COPY` is its query, with a target.
pub fn parse_statements(script: &str) -> Result<Vec<(Statement, Option<CopyTarget>)>> {
    let mut parser = craton_dialect::parser(script)?;
    let mut statements = Vec::new();
    loop {
        while parser.parser.consume_token(&Token::SemiColon) {}
        if parser.parser.peek_token() == Token::EOF {
            return Ok(statements);
        }
        let (mut statement, target) = if parser.parser.parse_keyword(Keyword::COPY) {
            (source(&mut parser)?, Some(target(&mut parser.parser)?))
        } else {
            match crate::maintenance::parse(&mut parser.parser)? {
                Some(needless) => (needless, None),
                None => (parser.parse_statement()?, None),
            }
        };
        crate::spellings::respell(&mut statement)?;
        statements.push((statement, target));
        let next = parser.parser.peek_token();
        if ![Token::SemiColon, Token::EOF].contains(&next.token) {
            return Ok(parser.parser.expected("end of statement", next)?);
        }
    }
}

/// A query in brackets, or a table or path.
fn source(parser: &mut DFParser<'_>) -> Result<Statement> {
    if parser.parser.consume_token(&Token::LParen) {
        let query = parser.parser.parse_query()?;
        parser.parser.expect_token(&Token::RParen)?;
        return Ok(Statement::Statement(Box::new(
            datafusion::sql::sqlparser::ast::Statement::Query(query),
        )));
    }
    let table = parser.parser.parse_object_name(false)?;
    craton_dialect::parser(&format!("SELECT * FROM {table}"))?.parse_statement()
}

fn target(parser: &mut Parser<'_>) -> Result<CopyTarget, ParserError> {
    parser.expect_keyword_is(Keyword::TO)?;
    let path = parser.parse_literal_string()?;
    let mut options = Vec::new();
    if parser.parse_keywords(&[Keyword::STORED, Keyword::AS]) {
        options.push(("format".to_owned(), word(parser)?));
    }
    let _ = parser.parse_one_of_keywords(&[Keyword::WITH, Keyword::OPTIONS]);
    if parser.consume_token(&Token::LParen) {
        options.extend(parser.parse_comma_separated(|parser| {
            let name = word(parser)?;
            let _ = parser.consume_token(&Token::RArrow) || parser.consume_token(&Token::Eq);
            let has_value = ![Token::Comma, Token::RParen].contains(&parser.peek_token().token);
            Ok((name, if has_value { word(parser)? } else { true.to_string() }))
        })?);
        parser.expect_token(&Token::RParen)?;
    }
    crate::other_readers::name_format_of_driver(&mut options);
    Ok(CopyTarget { path, options })
}

fn word(parser: &mut Parser<'_>) -> Result<String, ParserError> {
    let next = parser.next_token();
    match next.token {
        Token::Word(word) => Ok(word.value),
        Token::SingleQuotedString(text) | Token::Number(text, _) => Ok(text),
        _ => parser.expected("an option's name or value", next),
    }
}
