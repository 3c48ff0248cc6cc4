//! Classifying a client's statements: for the engine, or about the connection itself.

mod copy;
mod cursors;
mod words;

use datafusion::sql::sqlparser::tokenizer::Token;

pub use self::copy::CopyIn;
pub use self::cursors::Declaration;
use self::words::Words;
use crate::copy::CopyFormat;
use crate::error::{NOT_ALLOWED, Result, ServerError};
use crate::results::Direction;
use crate::settings::{READ_ONLY, Settings};
use crate::sql::{Effect, Sql};
use crate::types::PgType;

#[derive(Clone)]
pub enum Command {
    Empty,
    Engine(Sql),
    /// `EXPLAIN (FORMAT JSON)`, from which clients take an estimate of a query's rows.
    ExplainAsJson(Sql),
    CopyOut(Sql, CopyFormat),
    CopyIn(CopyIn),
    Declare(Sql, Declaration),
    /// `FETCH`, or `MOVE` if it sends no rows.
    Fetch {
        name: String,
        direction: Direction,
        sends_rows: bool,
    },
    /// Closes one cursor, or all.
    Close(Option<String>),
    Prepare {
        name: String,
        types: Vec<Option<PgType>>,
        command: Box<Command>,
    },
    /// The name of a prepared statement, and the SQL of each of its arguments.
    Execute(String, Vec<String>),
    /// Drops one prepared statement, or all.
    Deallocate(Option<String>),
    Transaction(Control),
    /// Gives settings of PostgreSQL's their values, or their defaults.
    Set {
        changes: Vec<Change>,
        is_local: bool,
    },
    ResetAll,
    Show(String),
    DiscardAll,
    /// A command that has nothing to do, and its tag.
    NoOp(&'static str),
}

/// A setting's name, and its new value unless that is the default.
pub type Change = (String, Option<String>);

/// A statement about the transaction.
#[derive(Clone)]
pub enum Control {
    /// It has the transaction's own settings.
    Begin(Vec<Change>),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

impl Command {
    /// Parses a script. One without statements is [`Self::Empty`].
    pub fn parse_all(script: &str) -> Result<Vec<Self>> {
        let tokens = words::tokenize(script)?;
        let statements = tokens.split(|(token, _)| *token == Token::SemiColon);
        let statements = statements.filter(|tokens| !tokens.is_empty());
        let commands = statements.map(|tokens| Self::parse(Words { script, tokens }));
        let mut commands = commands.collect::<Result<Vec<_>>>()?;
        commands.extend(commands.is_empty().then_some(Self::Empty));
        Ok(commands)
    }

    fn parse(whole: Words<'_>) -> Result<Self> {
        let mut words = whole;
        let engine = || Sql::parse(whole.text()).map(Self::Engine);
        let engine_with = |effect| Sql::with_effect(whole.text(), effect).map(Self::Engine);
        let verb = words.name().unwrap_or_default();
        let command = match verb.as_str() {
            "begin" | "start" | "commit" | "end" | "rollback" | "abort" | "savepoint"
            | "release" => Self::Transaction(control(&verb, &mut words)?),
            "set" | "reset" if words.eat_any(&["craton .", "variable", "s3_region"]).is_some() => {
                return engine_with(Effect::Done(verb.to_uppercase()));
            }
            "set" | "reset" if words.eat("datafusion .") => {
                let cause = "DataFusion's options are the server's own\nhelp: those named craton.* can be set";
                return Err(ServerError::new(NOT_ALLOWED, cause));
            }
            "set" => set(&mut words)?,
            "reset" if words.eat("all") => Self::ResetAll,
            "reset" => {
                Self::Set { changes: vec![(setting_name(&mut words)?, None)], is_local: false }
            }
            "show" => match setting_name(&mut words) {
                Ok(name) if words.is_empty() && Settings::knows(&name) => Self::Show(name),
                _ => return engine(),
            },
            "declare" => return cursors::declare(words),
            "fetch" | "move" => return cursors::fetch(words, verb == "fetch"),
            "close" => Self::Close(name_or_all(&mut words)?),
            "prepare" => return prepare(words),
            "execute" => {
                let name = words.name()?;
                let arguments = words.bracketed()?.map(Words::split_at_commas).unwrap_or_default();
                Self::Execute(name, arguments.iter().map(|it| it.text().to_owned()).collect())
            }
            "deallocate" => {
                words.eat("prepare");
                Self::Deallocate(name_or_all(&mut words)?)
            }
            "discard" if words.eat("all") => Self::DiscardAll,
            // No client can listen, so none has anything to stop.
            "unlisten" => return Ok(Self::NoOp("UNLISTEN")),
            "copy" => {
                return copy::parse(words)?.map_or_else(|| engine_with(Effect::Copy), Ok);
            }
            "explain" if words.eat("( format json )") => {
                return Sql::query(words.text()).map(Self::ExplainAsJson);
            }
            _ => return engine(),
        };
        words.end().map(|()| command)
    }

    /// The statement for the engine that it is or holds, which may have parameters.
    pub fn sql(&self) -> Option<&Sql> {
        match self {
            Self::Engine(sql)
            | Self::ExplainAsJson(sql)
            | Self::CopyOut(sql, _)
            | Self::Declare(sql, _) => Some(sql),
            _ => None,
        }
    }

    /// Replaces [`Self::sql`], if it has one.
    pub fn map_sql(self, change: impl FnOnce(Sql) -> Result<Sql>) -> Result<Self> {
        Ok(match self {
            Self::Engine(sql) => Self::Engine(change(sql)?),
            Self::ExplainAsJson(sql) => Self::ExplainAsJson(change(sql)?),
            Self::CopyOut(sql, format) => Self::CopyOut(change(sql)?, format),
            Self::Declare(sql, declaration) => Self::Declare(change(sql)?, declaration),
            other => other,
        })
    }

    /// Whether it only gives rows, so that starting it changes nothing.
    pub fn is_query(&self) -> bool {
        matches!(self, Self::Fetch { .. } | Self::Engine(Sql { effect: Effect::Rows, .. }))
    }

    /// Whether it adds, changes or deletes rows of a table.
    pub fn changes_rows(&self) -> bool {
        let Self::Engine(sql) = self else { return false };
        craton_sql::explained(sql.statement.ast()).and_then(craton_sql::change_verb).is_some()
    }

    /// Whether it may change a table in any way.
    pub fn is_change(&self) -> bool {
        matches!(
            self,
            Self::CopyIn(_)
                | Self::Engine(Sql { effect: Effect::Change(_) | Effect::Returning(_), .. })
        )
    }
}

fn name_or_all(words: &mut Words<'_>) -> Result<Option<String>> {
    if words.eat("all") { Ok(None) } else { words.name().map(Some) }
}

/// Parses what follows `PREPARE`.
fn prepare(mut words: Words<'_>) -> Result<Command> {
    let name = words.name()?;
    let types = words.bracketed()?.map(Words::split_at_commas).unwrap_or_default();
    let type_of = |name: &Words<'_>| match PgType::named(name.text()) {
        None if !name.text().eq_ignore_ascii_case("unknown") => {
            Err(ServerError::new("42704", format!("there is no type {}", name.text())))
        }
        known => Ok(known),
    };
    let types = types.iter().map(type_of).collect::<Result<_>>()?;
    words.expect("as")?;
    Ok(Command::Prepare {
        name,
        types,
        command: Box::new(Command::Engine(Sql::parse(words.text())?)),
    })
}

/// Parses what follows the first word of a statement about the transaction.
fn control(verb: &str, words: &mut Words<'_>) -> Result<Control> {
    if verb == "savepoint" {
        return words.name().map(Control::Savepoint);
    }
    words.eat_any(&["transaction", "work"]);
    let is_to_savepoint = verb == "release" || (verb == "rollback" && words.eat("to"));
    if is_to_savepoint && words.tokens.len() > 1 {
        words.expect("savepoint")?;
    }
    words.eat("and no chain");
    Ok(match verb {
        "begin" | "start" => Control::Begin(transaction_modes(words, "")),
        "commit" | "end" => Control::Commit,
        "release" => Control::Release(words.name()?),
        _ if is_to_savepoint => Control::RollbackTo(words.name()?),
        _ => Control::Rollback,
    })
}

/// Reads modes such as `READ ONLY` as the settings that they stand for, whose names get `prefix`.
fn transaction_modes(words: &mut Words<'_>, prefix: &str) -> Vec<Change> {
    let levels = ["serializable", "repeatable read", "read committed", "read uncommitted"];
    let mut changes = Vec::new();
    loop {
        if words.eat("isolation level") {
            let level = words.eat_any(&levels).map(str::to_owned);
            changes.push((format!("{prefix}transaction_isolation"), level));
        } else if let Some(mode) = words.eat_any(&["read only", "read write"]) {
            let value = if mode == "read only" { "on" } else { "off" };
            changes.push((format!("{prefix}{READ_ONLY}"), Some(value.to_owned())));
        } else if words.eat_any(&[",", "deferrable", "not deferrable"]).is_none() {
            return changes;
        }
    }
}

/// The settings that have a phrase of their own.
const PHRASES: [(&str, &str); 5] = [
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "role"),
    ("names", "client_encoding"),
    ("schema", "search_path"),
];

fn setting_name(words: &mut Words<'_>) -> Result<String> {
    match PHRASES.iter().find(|(phrase, _)| words.eat(phrase)) {
        Some((_, name)) => Ok((*name).to_owned()),
        None => Ok(words.names(".")?.join(".").to_lowercase()),
    }
}

/// Parses what follows `SET`.
fn set(words: &mut Words<'_>) -> Result<Command> {
    if words.eat("session characteristics as transaction") {
        return Ok(Command::Set { changes: transaction_modes(words, "default_"), is_local: false });
    }
    let is_authorization = { *words }.eat("session authorization");
    let is_local = !is_authorization && words.eat_any(&["local", "session"]) == Some("local");
    if words.eat("transaction") {
        return Ok(Command::Set { changes: transaction_modes(words, ""), is_local: true });
    }
    let name = setting_name(words)?;
    words.eat_any(&["to", "="]);
    let mut values = Vec::new();
    if words.eat_any(&["default", "local"]).is_none() {
        // A bare word is kept as it was written, since time zones have capitals.
        let value = |words: &mut Words<'_>| match words.peek() {
            Some(Token::Word(word)) => words.name().map(|_| word.value.clone()),
            _ => words.value(),
        };
        values.push(value(words)?);
        while words.eat(",") {
            values.push(value(words)?);
        }
    }
    let value = (!values.is_empty()).then(|| values.join(", "));
    Ok(Command::Set { changes: vec![(name, value)], is_local })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::SYNTAX_ERROR;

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
        let [Command::Transaction(_), Command::Engine(query), Command::Transaction(_)] =
            &commands[..]
        else {
            panic!("there are {} commands, or other ones", commands.len());
        };
        assert_eq!(query.statement.ast().to_string(), "SELECT 'é;' AS \"x;\"");
        assert!(matches!(command(" ; -- nothing"), Command::Empty));
    }

    #[test]
    fn settings_go_to_the_connection_or_to_the_engine() {
        let changes = |sql| match command(sql) {
            Command::Set { changes, is_local } => (changes, is_local),
            _ => panic!("{sql} sets nothing"),
        };
        let one =
            |name: &str, value: Option<&str>| vec![(name.to_owned(), value.map(str::to_owned))];
        assert_eq!(
            changes("SET TIME ZONE 'Asia/Tokyo'"),
            (one("timezone", Some("Asia/Tokyo")), false)
        );
        assert_eq!(
            changes("SET LOCAL statement_timeout TO DEFAULT"),
            (one("statement_timeout", None), true)
        );
        assert_eq!(changes("SET TRANSACTION READ ONLY"), (one(READ_ONLY, Some("on")), true));
        assert!(matches!(command("SET craton.device = 'cpu'"), Command::Engine(_)));
        assert_eq!(
            error_code("SET datafusion.execution.batch_size = 1").as_deref(),
            Some(NOT_ALLOWED)
        );
        assert_eq!(error_code("SET timezone").as_deref(), Some(SYNTAX_ERROR));
    }

    #[test]
    fn only_a_rollback_to_a_savepoint_keeps_the_transaction() {
        assert!(matches!(command("ROLLBACK WORK"), Command::Transaction(Control::Rollback)));
        assert!(matches!(command("ROLLBACK TO s"), Command::Transaction(Control::RollbackTo(_))));
    }

    #[test]
    fn statements_that_would_bypass_the_served_folder_are_refused() {
        let external = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'a.csv'";
        let holders =
            ["EXPLAIN", "PREPARE p AS", "DECLARE c CURSOR FOR", "EXPLAIN (FORMAT JSON)", ""];
        for sql in holders.map(|holder| format!("{holder} {external}")) {
            assert!(error_code(&sql).is_some(), "{sql}");
        }
        assert!(error_code(&format!("COPY ({external}) TO STDOUT")).is_some());
    }

    #[test]
    fn a_cut_off_statement_is_an_error_and_no_panic() {
        for sql in [
            "COPY public.t (a, b) FROM STDIN WITH (FORMAT csv, FORCE_NULL (a), HEADER match)",
            "DECLARE c BINARY NO SCROLL CURSOR WITH HOLD FOR SELECT 1",
            "FETCH ABSOLUTE -2 FROM c",
            "PREPARE p (numeric(5, 2), text[]) AS SELECT $1",
        ] {
            command(sql);
            let refused = (0..sql.len()).filter(|end| error_code(&sql[..*end]).is_some());
            // Some starts are whole statements: `FETCH ABS` names a cursor.
            assert!(refused.count() > sql.len() / 4, "{sql}");
        }
    }
}
