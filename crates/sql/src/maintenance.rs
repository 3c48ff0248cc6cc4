//! Statements that other engines need and Craton does not, such as `CREATE INDEX` and `LOAD spatial`.
//!
//! Each is parsed as `PRINT 'note'`, and does nothing but give that note.

use craton_dialect::syntax::{text, text_of};
use datafusion::common::{Result, not_impl_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, PrintStatement};
use datafusion::sql::sqlparser::parser::Parser;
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

/// Parses a statement of this kind, or consumes nothing if another comes next.
pub(crate) fn parse(parser: &mut Parser<'_>) -> Result<Option<Statement>> {
    let word = |index| match &parser.peek_nth_token_ref(index).token {
        Token::Word(word) => word.value.to_lowercase(),
        Token::SingleQuotedString(text) => text.to_lowercase(),
        _ => String::new(),
    };
    let words: Vec<String> = (0..6).map(word).collect();
    let note = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["create", "unique", "index", ..] => {
            return not_impl_err!("CREATE UNIQUE INDEX\nhelp: declare UNIQUE in CREATE TABLE");
        }
        ["create" | "drop", "index", ..] | ["reindex" | "cluster", ..] => {
            "no index is needed: each join builds its own, and scans skip by the files' statistics"
                .to_owned()
        }
        ["set", "s3_region", ..] => "s3_region is not needed: each bucket's is found".to_owned(),
        ["comment", "on", ..] => "comments are not kept".to_owned(),
        ["analyze" | "analyse" | "vacuum", ..] => "ANALYZE and VACUUM are not needed".to_owned(),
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
