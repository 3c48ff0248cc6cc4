//! Parsing DuckDB's `SET VARIABLE name = value`.

use datafusion::common::Result;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{Ident, Set, Statement};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::syntax;

/// An assignment is parsed as `SET "set variable".name = value`.
const PREFIX: &str = "set variable";

/// Parses `SET VARIABLE`, or consumes nothing if another statement comes next.
pub(crate) fn parse(parser: &mut Parser<'_>) -> Result<Option<parser::Statement>> {
    let word = |index| match &parser.peek_nth_token_ref(index).token {
        Token::Word(word) => word.value.to_lowercase(),
        _ => String::new(),
    };
    if word(0) != "set" || word(1) != "variable" || word(2).is_empty() {
        return Ok(None);
    }
    parser.advance_token();
    parser.advance_token();
    let variable = vec![Ident::with_quote('"', PREFIX), parser.parse_identifier()?].into();
    parser.expect_token(&Token::Eq)?;
    let values = vec![parser.parse_expr()?];
    let set = Set::SingleAssignment { scope: None, hivevar: false, variable, values };
    Ok(Some(parser::Statement::Statement(Box::new(Statement::Set(set)))))
}

/// If `statement` sets a variable: its name, and the query of its one value.
pub fn variable_assignment(statement: &parser::Statement) -> Option<(String, parser::Statement)> {
    let parser::Statement::Statement(inner) = statement else { return None };
    let Statement::Set(Set::SingleAssignment { variable, values, .. }) = &**inner else {
        return None;
    };
    let ([prefix, name], [value]) = (&variable.0[..], &values[..]) else { return None };
    if prefix.as_ident()?.value != PREFIX {
        return None;
    }
    let name = name.as_ident()?.value.to_lowercase();
    let select = syntax::select(vec![syntax::named(value.clone(), &name)], Vec::new(), None);
    let query = Statement::Query(Box::new(syntax::query(select)));
    Some((name, parser::Statement::Statement(Box::new(query))))
}
