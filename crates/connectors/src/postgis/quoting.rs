//! Names and texts as they stand in PostgreSQL's SQL.

use std::fmt;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

/// PostgreSQL would cut a longer name short, and only give a notice.
const MAX_NAME_BYTES: usize = 63;

/// A name between double quotes.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A constant text, which means the same whatever the server's `standard_conforming_strings`.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Refuses a name that PostgreSQL cannot keep as it is.
pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        return plan_err!(
            "PostgreSQL cannot have the name {name:?}\nhelp: give one of 1 to {MAX_NAME_BYTES} bytes"
        );
    }
    Ok(())
}

/// The name of a table, exactly as the catalog has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableName {
    pub schema: Option<String>,
    pub table: String,
}

impl TableName {
    /// Reads `table` or `schema.table` as SQL does, so a part that is not quoted is put in lower case.
    /// Text that is no such name, such as `my roads`, is the table's whole name.
    pub fn parse(text: &str) -> Result<Self> {
        let name = Self::as_in_sql(text).unwrap_or_else(|| Self::verbatim(text));
        name.schema.iter().chain([&name.table]).try_for_each(|part| check_name(part))?;
        Ok(name)
    }

    /// The name with no change of letter case. The first dot ends the schema.
    pub fn verbatim(text: &str) -> Self {
        match text.split_once('.') {
            Some((schema, table)) => {
                Self { schema: Some(schema.to_owned()), table: table.to_owned() }
            }
            None => Self { schema: None, table: text.to_owned() },
        }
    }

    fn as_in_sql(text: &str) -> Option<Self> {
        let mut parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(text).ok()?;
        let mut next = || parser.next_token_no_skip().map_or(Token::EOF, |it| it.token.clone());
        let part = |token| match token {
            Token::Word(word) if word.quote_style.is_some() => Some(word.value),
            Token::Word(word) => Some(word.value.to_ascii_lowercase()),
            _ => None,
        };
        match [next(), next(), next(), next()] {
            [table, Token::EOF, ..] => Some(Self { schema: None, table: part(table)? }),
            [schema, Token::Period, table, Token::EOF] => {
                Some(Self { schema: Some(part(schema)?), table: part(table)? })
            }
            _ => None,
        }
    }

    /// It as SQL.
    pub fn quoted(&self) -> String {
        let parts: Vec<String> =
            self.schema.iter().chain([&self.table]).map(|part| identifier(part)).collect();
        parts.join(".")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.table)
    }
}

#[cfg(test)]
#[test]
fn a_table_name_is_read_as_sql_or_else_taken_whole() {
    let quoted = |text| TableName::parse(text).unwrap().quoted();
    assert_eq!(quoted("Public.Roads"), r#""public"."roads""#);
    assert_eq!(quoted(r#""a.B"."c""d""#), r#""a.B"."c""d""#);
    assert_eq!(quoted("gis.2020 Roads"), r#""gis"."2020 Roads""#);
    assert_eq!(quoted(r#"x"; DROP TABLE y --"#), r#""x""; DROP TABLE y --""#);
}
