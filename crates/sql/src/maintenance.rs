//! Statements that maintain tables, and those that other engines need and Craton does not.
//!
//! One such as `CREATE INDEX` or `LOAD spatial` is parsed as `PRINT 'note'`, and does nothing but give
//! that note. `VACUUM` and `CLUSTER` are parsed as calls of procedures, with their tables as arguments.

use craton_dialect::syntax::{call, cast, name_of, plain_arguments, text, text_of};
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, DataType, Expr, FunctionArguments, PrintStatement,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{IsOptional, Parser};
use datafusion::sql::sqlparser::tokenizer::Token;

/// The extensions of PostgreSQL and DuckDB whose work Craton does itself.
const BUILT_IN: [&str; 11] = [
    "aws",
    "azure",
    "excel",
    "h3",
    "h3_postgis",
    "httpfs",
    "icu",
    "json",
    "parquet",
    "postgis",
    "spatial",
];

/// What is said of any index but a unique one.
pub const NO_INDEX_NEEDED: &str =
    "no index is needed: each join builds its own, and scans skip by the files' statistics";

const VACUUM: &str = "__vacuum";
const VACUUM_FULL: &str = "__vacuum_full";
const CLUSTER: &str = "__cluster";

/// A `VACUUM` or a `CLUSTER`.
#[derive(Debug)]
pub struct Compaction {
    /// The tables that it names. If there are none, it is for all.
    pub tables: Vec<TableReference>,
    /// Whether a table is written again even if it is not fragmented.
    pub is_forced: bool,
    /// The statement's first word.
    pub verb: &'static str,
}

impl Compaction {
    /// Reads `statement`, if it is one.
    pub fn of(statement: &ast::Statement) -> Option<Self> {
        let (name, arguments) = procedure_call(statement)?;
        let (verb, is_forced) = match name.as_str() {
            VACUUM => ("VACUUM", false),
            VACUUM_FULL => ("VACUUM", true),
            CLUSTER => ("CLUSTER", true),
            _ => return None,
        };
        let tables = arguments.into_iter().filter_map(text_of).map(TableReference::parse_str);
        Some(Self { tables: tables.collect(), is_forced, verb })
    }
}

fn procedure_call(statement: &ast::Statement) -> Option<(String, Vec<&Expr>)> {
    let ast::Statement::Call(procedure) = statement else { return None };
    let FunctionArguments::List(list) = &procedure.args else { return None };
    Some((name_of(procedure), plain_arguments(&list.args).collect()))
}

/// If `statement` is `CALL expire_snapshots(age)`: the instant that is so long ago.
pub fn expiry_time(statement: &ast::Statement) -> Result<Option<Expr>> {
    let Some((_, arguments)) =
        procedure_call(statement).filter(|(name, _)| name == "expire_snapshots")
    else {
        return Ok(None);
    };
    let [age] = arguments[..] else {
        return plan_err!(
            "expire_snapshots takes how long to keep them, as in CALL expire_snapshots('7 days')"
        );
    };
    let age = Box::new(cast(age.clone(), DataType::Interval { fields: None, precision: None }));
    Ok(Some(Expr::BinaryOp {
        left: Box::new(call("now", [])),
        op: BinaryOperator::Minus,
        right: age,
    }))
}

/// Parses `VACUUM [options] [table, ...]` or `CLUSTER [table [USING index]]`.
fn parse_compaction(parser: &mut Parser<'_>) -> Result<Statement> {
    let is_word = |token: &Token, words: &[&str]| matches!(token, Token::Word(word) if word.quote_style.is_none() && words.contains(&&*word.value.to_lowercase()));
    let mut procedure =
        if is_word(&parser.next_token().token, &["cluster"]) { CLUSTER } else { VACUUM };
    let mut is_bracketed = parser.consume_token(&Token::LParen);
    while is_bracketed
        || is_word(
            &parser.peek_token_ref().token,
            &["full", "freeze", "verbose", "analyze", "analyse"],
        )
    {
        let option = parser.next_token().token;
        is_bracketed &= !matches!(option, Token::RParen | Token::EOF);
        if is_word(&option, &["full"]) {
            procedure = VACUUM_FULL;
        }
    }
    let mut tables = Vec::new();
    if !matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF) {
        tables = parser.parse_comma_separated(|parser| {
            let name = parser.parse_object_name(false)?;
            parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
            Ok(text(name))
        })?;
    }
    if procedure == CLUSTER && parser.parse_keyword(Keyword::USING) {
        parser.parse_identifier()?;
    }
    let Expr::Function(procedure) = call(procedure, tables) else {
        return plan_err!("expected a call");
    };
    Ok(Statement::Statement(Box::new(ast::Statement::Call(procedure))))
}

/// Parses a statement of this kind, or consumes nothing if another comes next.
pub(crate) fn parse(parser: &mut Parser<'_>) -> Result<Option<Statement>> {
    let word = |index| match &parser.peek_nth_token_ref(index).token {
        Token::Word(word) => word.value.to_lowercase(),
        Token::SingleQuotedString(text) => text.to_lowercase(),
        _ => String::new(),
    };
    let words: Vec<String> = (0..6).map(word).collect();
    let note = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["vacuum" | "cluster", ..] => return parse_compaction(parser).map(Some),
        ["create", "index", ..] | ["reindex", ..] => NO_INDEX_NEEDED.to_owned(),
        ["comment", "on", "table" | "column" | "view", ..] => return Ok(None),
        ["comment", "on", ..] => {
            "only the comments of tables, columns and views are kept".to_owned()
        }
        ["analyze" | "analyse", ..] => "ANALYZE is not needed".to_owned(),
        ["set", "s3_region", ..] => "s3_region is not needed: each bucket's is found".to_owned(),
        ["create", "extension", "if", "not", "exists", name]
        | ["create", "extension", name, ..]
        | ["force", "install", name, ..]
        | ["install" | "load", name, ..] => {
            if !BUILT_IN.contains(&name) {
                return not_impl_err!("the extension {name}\nhelp: Craton loads no extensions");
            }
            format!("{name} is built in, and need not be installed or loaded")
        }
        _ => return Ok(None),
    };
    while !matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF) {
        parser.advance_token();
    }
    let print = ast::Statement::Print(PrintStatement { message: Box::new(text(note)) });
    Ok(Some(Statement::Statement(Box::new(print))))
}

/// What to tell the user, if `statement` is one that is accepted and does nothing.
pub fn no_op_notice(statement: &Statement) -> Option<&str> {
    let Statement::Statement(inner) = statement else { return None };
    let ast::Statement::Print(print) = &**inner else { return None };
    text_of(&print.message)
}
