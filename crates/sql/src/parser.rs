//! Parsing a script into statements.

use datafusion::common::Result;
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::copy::{self, CopyTarget};
use crate::{maintenance, spellings};

/// One statement.
#[derive(Debug, Clone)]
pub struct ParsedStatement {
    /// Its syntax tree. For a `COPY` that is the query whose rows it writes, under any `EXPLAIN`.
    pub ast: Statement,
    /// The rest of a `COPY`. DataFusion's own node for that statement takes only literals as options.
    pub copy_target: Option<CopyTarget>,
}

impl From<Statement> for ParsedStatement {
    fn from(ast: Statement) -> Self {
        Self { ast, copy_target: None }
    }
}

/// Parses statements that are separated by semicolons.
pub fn parse_statements(script: &str) -> Result<Vec<ParsedStatement>> {
    let mut parser = craton_dialect::parser(script)?;
    let mut statements = Vec::new();
    loop {
        while parser.parser.consume_token(&Token::SemiColon) {}
        if parser.parser.peek_token() == Token::EOF {
            return Ok(statements);
        }
        let mut statement = parse_statement(&mut parser)?;
        spellings::respell(&mut statement.ast)?;
        statements.push(statement);
        let next = parser.parser.peek_token();
        if ![Token::SemiColon, Token::EOF].contains(&next.token) {
            return Ok(parser.parser.expected("end of statement", next)?);
        }
    }
}

/// Parses one expression, such as a column's default.
pub fn parse_expression(sql: &str) -> Result<ast::Expr> {
    let mut parser = craton_dialect::parser(sql)?.parser;
    let expr = parser.parse_expr()?;
    parser.expect_token(&Token::EOF)?;
    Ok(expr)
}

/// The standard SQL statement inside any `EXPLAIN`, if there is one.
pub fn explained(statement: &Statement) -> Option<&ast::Statement> {
    match statement {
        Statement::Statement(inner) => Some(inner),
        Statement::Explain(explain) => explained(&explain.statement),
        _ => None,
    }
}

/// `inner` within any `EXPLAIN` that `statement` has.
pub fn with_explained(statement: &Statement, inner: ast::Statement) -> Statement {
    let Statement::Explain(explain) = statement else {
        return Statement::Statement(Box::new(inner));
    };
    let mut outer = explain.clone();
    *outer.statement = with_explained(&explain.statement, inner);
    Statement::Explain(outer)
}

fn parse_statement(parser: &mut DFParser<'_>) -> Result<ParsedStatement> {
    if let Some(length) = explain_before_copy(&parser.parser) {
        // DataFusion reads the options of `EXPLAIN` only together with a statement that it can parse.
        let words: Vec<_> = (0..length).map(|_| parser.parser.next_token().to_string()).collect();
        let explain = format!("{} SELECT 1", words.join(" "));
        let mut ast = craton_dialect::parser(&explain)?.parse_statement()?;
        let copy = parse_statement(parser)?;
        if let Statement::Explain(explain) = &mut ast {
            *explain.statement = copy.ast;
        }
        return Ok(ParsedStatement { ast, copy_target: copy.copy_target });
    }
    if parser.parser.parse_keyword(Keyword::COPY) {
        let ast = copy::parse_source(&mut parser.parser)?;
        let target = copy::parse_target(&mut parser.parser)?;
        return Ok(ParsedStatement { ast, copy_target: Some(target) });
    }
    if let Some(assignment) = crate::set_variable::parse(&mut parser.parser)? {
        return Ok(assignment.into());
    }
    match maintenance::parse(&mut parser.parser)? {
        Some(no_op) => Ok(no_op.into()),
        None => Ok(parser.parse_statement()?.into()),
    }
}

/// The number of tokens in `EXPLAIN` and its options, if those come next and `COPY` follows them.
fn explain_before_copy(parser: &Parser<'_>) -> Option<usize> {
    let token = |index: usize| &parser.peek_nth_token_ref(index).token;
    let keyword = |index: usize| match token(index) {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    };
    if keyword(0) != Keyword::EXPLAIN {
        return None;
    }
    let mut length = 1;
    if *token(length) == Token::LParen {
        length = 1 + (1..).find(|index| matches!(token(*index), Token::RParen | Token::EOF))?;
    }
    loop {
        length += match keyword(length) {
            Keyword::COPY => return Some(length),
            Keyword::ANALYZE | Keyword::VERBOSE => 1,
            Keyword::FORMAT => 2,
            _ => return None,
        };
    }
}
