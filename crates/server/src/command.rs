//! Classifying a client's statements: for the engine, for the catalog, or about the connection
//! itself.

use craton::Statement;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::catalog;
use crate::error::{NOT_ALLOWED, NOT_SUPPORTED, Result, SYNTAX_ERROR, ServerError};
use crate::settings::Settings;

#[derive(Clone)]
pub enum Command {
    Empty,
    Engine(Box<Statement>, Effect),
    /// A query of `pg_catalog`, and the values of its parameters.
    Catalog(Box<Statement>, Vec<ScalarValue>),
    Begin,
    Commit,
    /// A rollback, to a savepoint or else to the start of the transaction.
    Rollback {
        ends_transaction: bool,
    },
    /// A command that has nothing to do, and its tag.
    NoOp(&'static str),
    /// A setting of PostgreSQL's, and its value unless that is the default.
    Set(String, Option<String>),
    /// The same, until the transaction ends.
    SetLocal(String, Option<String>),
    ResetAll,
    Show(String),
    /// Drops one prepared statement, or all.
    Deallocate(Option<String>),
    DiscardAll,
}

/// What the client is told of a statement for the engine.
#[derive(Clone)]
pub enum Effect {
    Rows,
    /// This tag, and the number of rows that it changed.
    Counted(&'static str),
    Done(String),
}

impl Command {
    /// Parses a script. One without statements is [`Self::Empty`].
    pub fn parse_all(script: &str) -> Result<Vec<Self>> {
        let tokens = Tokenizer::new(&GenericDialect, script).tokenize_with_location();
        let tokens = tokens.map_err(|cause| DataFusionError::from(ParserError::from(cause)))?;
        // Queries of the catalog go to another parser, which has no limit of its own.
        craton_dialect::check_depth(tokens.iter().map(|next| &next.token))?;
        // Tokens know their lines and columns, but not their bytes.
        let mut letters = script.char_indices();
        let mut at = Location::new(1, 1);
        let mut offset_of = |wanted: Location| {
            while at < wanted
                && let Some((_, letter)) = letters.next()
            {
                at = match letter {
                    '\n' => Location::new(at.line + 1, 1),
                    _ => Location::new(at.line, at.column + 1),
                };
            }
            letters.offset()
        };
        let mut commands = Vec::new();
        for tokens in tokens.split(|next| next.token == Token::SemiColon) {
            let significant: Vec<_> =
                tokens.iter().filter(|next| !matches!(next.token, Token::Whitespace(_))).collect();
            let (Some(first), Some(last)) = (significant.first(), significant.last()) else {
                continue;
            };
            let sql = &script[offset_of(first.span.start)..offset_of(last.span.end)];
            commands.push(Self::parse(
                sql,
                &significant.iter().map(|next| &next.token).collect::<Vec<_>>(),
            )?);
        }
        commands.extend(commands.is_empty().then_some(Self::Empty));
        Ok(commands)
    }

    fn parse(sql: &str, tokens: &[&Token]) -> Result<Self> {
        let word = |token: &&Token| match token {
            Token::Word(word) if word.quote_style.is_some() => word.value.clone(),
            Token::Word(word) => word.value.to_lowercase(),
            _ => String::new(),
        };
        let words: Vec<String> = tokens.iter().map(word).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let engine = |effect| Ok(Self::Engine(Box::new(Statement::parse(sql)?), effect));
        Ok(match &words[..] {
            ["begin", ..] | ["start", "transaction", ..] => Self::Begin,
            ["commit" | "end", ..] => Self::Commit,
            ["rollback" | "abort", rest @ ..] => {
                Self::Rollback { ends_transaction: !rest.contains(&"to") }
            }
            ["savepoint", _] => Self::NoOp("SAVEPOINT"),
            ["release", ..] => Self::NoOp("RELEASE"),
            ["deallocate", .., "all"] => Self::Deallocate(None),
            ["deallocate", .., name] => Self::Deallocate(Some((*name).to_owned())),
            ["discard", "all"] => Self::DiscardAll,
            ["set", "transaction", ..] | ["set", "session", "characteristics", ..] => {
                Self::NoOp("SET")
            }
            ["set" | "reset", "craton", ..] => {
                return engine(Effect::Done(words[0].to_uppercase()));
            }
            ["set" | "reset", "datafusion", ..] => {
                let cause = "DataFusion's options are the server's own\nhelp: those named craton.* can be set";
                return Err(ServerError::new(NOT_ALLOWED, cause));
            }
            ["reset", "all"] => Self::ResetAll,
            ["reset", name] => Self::Set((*name).to_owned(), None),
            ["set", "local", ..] => setting(&words[2..], &tokens[2..], Self::SetLocal)?,
            ["set", "session", ..] => setting(&words[2..], &tokens[2..], Self::Set)?,
            ["set", ..] => setting(&words[1..], &tokens[1..], Self::Set)?,
            ["show", "transaction", "isolation", "level"] => {
                Self::Show("transaction_isolation".to_owned())
            }
            ["show", "time", "zone"] => Self::Show("timezone".to_owned()),
            ["show", name] if Settings::knows(name) => Self::Show((*name).to_owned()),
            ["copy", .., "to", "stdout"] | ["declare" | "fetch", ..] => {
                return Err(not_supported(sql));
            }
            ["copy", ..] => return engine(Effect::Counted("COPY")),
            _ => match catalog::parse(sql, &words) {
                Some(statement) => Self::Catalog(Box::new(statement), Vec::new()),
                None => {
                    let statement = Statement::parse(sql)?;
                    let effect = if statement.is_needless() {
                        Effect::Done(tag_of(&words))
                    } else {
                        effect_of(statement.ast()).ok_or_else(|| not_supported(sql))?
                    };
                    Self::Engine(Box::new(statement), effect)
                }
            },
        })
    }

    /// Whether it gives rows. If so, starting it changes nothing.
    pub fn has_rows(&self) -> bool {
        matches!(self, Self::Engine(_, Effect::Rows) | Self::Catalog(..) | Self::Show(_))
    }

    pub fn parameter_count(&self) -> usize {
        match self {
            Self::Engine(statement, _) | Self::Catalog(statement, _) => statement.parameter_count(),
            _ => 0,
        }
    }

    pub fn bind(self, mut values: Vec<ScalarValue>) -> Result<Self> {
        values.truncate(self.parameter_count());
        Ok(match self {
            Self::Engine(statement, effect) => {
                Self::Engine(Box::new(statement.bind(values)?), effect)
            }
            Self::Catalog(statement, _) => Self::Catalog(statement, values),
            other => other,
        })
    }
}

/// The command tag of a statement that starts with these words.
fn tag_of(words: &[&str]) -> String {
    let length = if matches!(words, ["create" | "drop", _, ..]) { 2 } else { 1 };
    words[..length].join(" ").to_uppercase()
}

fn not_supported(sql: &str) -> ServerError {
    let start: Vec<_> = sql.split_whitespace().take(2).collect();
    ServerError::new(NOT_SUPPORTED, format!("not supported by the server: {} ...", start.join(" ")))
}

/// Parses what follows `SET`.
fn setting(
    words: &[&str],
    tokens: &[&Token],
    command: fn(String, Option<String>) -> Command,
) -> Result<Command> {
    let (name, value) = match (words, tokens) {
        (["time", "zone", _, ..], [_, _, value @ ..]) => ("timezone", value),
        ([name, "to", _, ..], [_, _, value @ ..])
        | ([name, _, _, ..], [_, Token::Eq, value @ ..]) => (*name, value),
        _ => return Err(ServerError::new(SYNTAX_ERROR, "bad SQL: expected SET name = value")),
    };
    let text = |token: &&Token| match token {
        Token::SingleQuotedString(text) => text.clone(),
        other => other.to_string(),
    };
    let is_default = words.last() == Some(&"default");
    Ok(command(name.to_owned(), (!is_default).then(|| value.iter().map(text).collect())))
}

/// What the client is told of a statement, or `None` if clients may not run it. DataFusion's own
/// statements that open files are among those.
fn effect_of(statement: &parser::Statement) -> Option<Effect> {
    use ast::Statement as Sql;
    let inner = match statement {
        parser::Statement::Statement(inner) => &**inner,
        parser::Statement::Explain(explain) => {
            return effect_of(&explain.statement).map(|_| Effect::Rows);
        }
        _ => return None,
    };
    let done = |tag: &str| Effect::Done(tag.to_owned());
    Some(match inner {
        Sql::Query(query) => match &*query.body {
            SetExpr::Select(select) if select.into.is_some() => done("SELECT"),
            SetExpr::Insert(change) | SetExpr::Update(change) | SetExpr::Delete(change) => {
                return effect_of(&parser::Statement::Statement(Box::new(change.clone())));
            }
            _ => Effect::Rows,
        },
        Sql::Explain { statement, .. } if matches!(**statement, Sql::Query(_)) => Effect::Rows,
        Sql::ExplainTable { .. }
        | Sql::ShowColumns { .. }
        | Sql::ShowCreate { .. }
        | Sql::ShowFunctions { .. }
        | Sql::ShowTables { .. }
        | Sql::ShowVariable { .. } => Effect::Rows,
        Sql::Insert(_) => Effect::Counted("INSERT 0"),
        Sql::Update(_) => Effect::Counted("UPDATE"),
        Sql::Delete(_) => Effect::Counted("DELETE"),
        Sql::CreateTable(_) => done("CREATE TABLE"),
        Sql::AlterTable(_) => done("ALTER TABLE"),
        Sql::Truncate(_) => done("TRUNCATE TABLE"),
        Sql::CreateView(_) => done("CREATE VIEW"),
        Sql::CreateSchema { .. } => done("CREATE SCHEMA"),
        Sql::Drop { object_type, .. } => Effect::Done(format!("DROP {object_type}")),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(sql: &str) -> Command {
        let mut commands = Command::parse_all(sql).unwrap();
        assert_eq!(commands.len(), 1, "{sql}");
        commands.remove(0)
    }

    fn error_code(sql: &str) -> Option<String> {
        Command::parse_all(sql).err().map(|error| error.0.code)
    }

    #[test]
    fn a_script_is_split_only_at_semicolons_between_statements() {
        let commands =
            Command::parse_all("BEGIN; -- a; b\nSELECT 'é;' AS \"x;\";; COMMIT").unwrap();
        let [Command::Begin, Command::Engine(query, Effect::Rows), Command::Commit] = &commands[..]
        else {
            panic!("there are {} commands, or other ones", commands.len());
        };
        assert_eq!(query.ast().to_string(), "SELECT 'é;' AS \"x;\"");
        assert!(matches!(command(" ; -- nothing"), Command::Empty));
    }

    #[test]
    fn settings_go_to_the_connection_or_to_the_engine() {
        assert!(matches!(command("SET TIME ZONE 'Asia/Tokyo'"),
            Command::Set(name, Some(zone)) if name == "timezone" && zone == "Asia/Tokyo"));
        assert!(matches!(
            command("SET LOCAL statement_timeout TO DEFAULT"),
            Command::SetLocal(_, None)
        ));
        assert!(matches!(
            command("SET craton.device = 'cpu'"),
            Command::Engine(_, Effect::Done(_))
        ));
        assert_eq!(
            error_code("SET datafusion.execution.batch_size = 1").as_deref(),
            Some(NOT_ALLOWED)
        );
        assert_eq!(error_code("SET timezone").as_deref(), Some(SYNTAX_ERROR));
    }

    #[test]
    fn only_a_rollback_to_a_savepoint_keeps_the_transaction() {
        assert!(matches!(command("ROLLBACK"), Command::Rollback { ends_transaction: true }));
        assert!(matches!(command("ROLLBACK TO s"), Command::Rollback { ends_transaction: false }));
    }

    #[test]
    fn statements_that_would_bypass_the_served_folder_are_refused() {
        let external = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'a.csv'";
        for sql in [external, &format!("EXPLAIN {external}"), "COPY t TO STDOUT"] {
            assert!(error_code(sql).is_some(), "{sql}");
        }
    }

    #[test]
    fn the_catalog_is_recognized_by_whole_names() {
        let lists_tables = |sql| match command(sql) {
            Command::Catalog(statement, _) => Some(catalog::lists_tables(&statement)),
            _ => None,
        };
        assert_eq!(lists_tables("SELECT relname FROM pg_catalog.pg_class"), Some(true));
        assert_eq!(lists_tables("SELECT 'pg_class' FROM pg_type"), Some(false));
        assert_eq!(lists_tables("SELECT pg_class FROM pg_catalog_notes"), None);
    }
}
