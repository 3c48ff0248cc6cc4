//! Line editing: deciding when an entry is complete, and completing words on Tab.

use std::collections::BTreeSet;

use craton::Session;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use futures::FutureExt;
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::help;

const KEYWORDS: &str = "ANALYZE BETWEEN CASE CAST COPY CREATE CROSS DELETE DESC DESCRIBE DISTINCT \
    DROP ELSE EXCEPT EXISTS EXPLAIN FILTER FROM FULL GROUP HAVING INSERT INTERSECT INTO JOIN LEFT \
    LIKE LIMIT NULL OFFSET ORDER OVER PARTITION QUALIFY REPLACE RIGHT SELECT SHOW TABLE THEN UNION \
    UPDATE USING VALUES VIEW WHEN WHERE WITH";

/// Whether a line is one of the shell's own commands, such as `.tables`, and not SQL.
pub fn is_command(line: &str) -> bool {
    let line = line.trim();
    let name = line.strip_prefix(['.', '\\']);
    name.is_some_and(|name| !name.starts_with(|first: char| first.is_ascii_digit()))
        || ["help", "quit", "exit"].contains(&line.trim_end_matches(';'))
}

/// Whether `sql` needs no further line: it is blank, ends with a semicolon that is in no string or
/// comment, or has an error that more text cannot mend.
pub fn is_complete(sql: &str) -> bool {
    let tokenize = |text: &str| Tokenizer::new(&GenericDialect, text).tokenize();
    match tokenize(sql) {
        Ok(tokens) => {
            let last = tokens.into_iter().rfind(|token| !matches!(token, Token::Whitespace(_)));
            last.is_none_or(|last| last == Token::SemiColon)
        }
        Err(_) => {
            closing_delimiters(sql).iter().all(|end| tokenize(&format!("{sql} {end}")).is_err())
        }
    }
}

/// Each delimiter that could close a quote or a comment that `sql` leaves open.
fn closing_delimiters(sql: &str) -> BTreeSet<String> {
    let is_tag = |text: &&str| text.chars().all(|it| it.is_alphanumeric() || it == '_');
    let dollar_quotes = sql.split('$').filter(is_tag).map(|tag| format!("${tag}$"));
    // Comments nest, and a `*/` too many is read as two operators.
    let comments = "*/ ".repeat(sql.matches("/*").count());
    ["'", "\"", "`"].map(str::to_owned).into_iter().chain(dollar_quotes).chain([comments]).collect()
}

/// Completes names and paths for the line editor, and tells it when an entry is complete.
pub struct SqlHelper {
    session: Session,
}

impl SqlHelper {
    pub fn new(session: Session) -> Self {
        Self { session }
    }

    /// The session's tables and views, and their columns.
    fn names(&self) -> Option<Vec<String>> {
        let state = self.session.datafusion().state();
        let schema = state.schema_for_ref("any").ok()?;
        let mut names = Vec::new();
        for name in schema.table_names() {
            if let Some(Ok(Some(table))) = schema.table(&name).now_or_never() {
                names.extend(table.schema().fields().iter().map(|field| field.name().clone()));
            }
            names.push(name);
        }
        Some(names)
    }

    fn words(&self, typed: &str) -> BTreeSet<String> {
        let is_lower = !typed.contains(char::is_uppercase);
        let keyword = |word: &str| if is_lower { word.to_lowercase() } else { word.to_owned() };
        let functions = help::function_names(&self.session).into_iter().map(|name| name + "(");
        let names = self.names().into_iter().flatten();
        KEYWORDS.split_whitespace().map(keyword).chain(functions).chain(names).collect()
    }
}

/// The files and folders whose paths start with `typed`. A file's path is followed by `end`.
fn paths(typed: &str, end: &str) -> Vec<Pair> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let resolved = match (folder.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => std::path::Path::new(".").join(folder),
    };
    let mut found: Vec<Pair> = (resolved.read_dir().into_iter().flatten().flatten())
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path().is_dir())))
        .filter(|(name, _)| {
            name.starts_with(start) && name.starts_with('.') == start.starts_with('.')
        })
        .filter(|(name, _)| !name.contains(char::is_control))
        .map(|(name, is_folder)| Pair {
            replacement: format!(
                "{folder}{}{}",
                name.replace('\'', "''"),
                if is_folder { "/" } else { end }
            ),
            display: name,
        })
        .collect();
    found.sort_by(|a, b| a.display.cmp(&b.display));
    found
}

impl Completer for SqlHelper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..cursor];
        let path = match before.rsplit_once('\'') {
            Some((_, path)) if before.matches('\'').count() % 2 == 1 => Some((path, "'")),
            _ => before.strip_prefix(".read ").map(|path| (path, "")),
        };
        if let Some((path, end)) = path {
            return Ok((cursor - path.len(), paths(path, end)));
        }
        let start = before.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len();
        let typed = &before[start..];
        let words = match before[..start].trim_end() {
            "." => help::COMMANDS.map(str::to_owned).into(),
            ".help" => help::function_names(&self.session),
            _ if typed.is_empty() => BTreeSet::new(),
            _ => self.words(typed),
        };
        let typed = typed.to_lowercase();
        let matching = words.into_iter().filter(|word| word.to_lowercase().starts_with(&typed));
        Ok((
            start,
            matching.map(|word| Pair { display: word.clone(), replacement: word }).collect(),
        ))
    }
}

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let entry = context.input();
        Ok(if is_command(entry) || is_complete(entry) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Hinter for SqlHelper {
    type Hint = String;
}

impl Highlighter for SqlHelper {}

impl Helper for SqlHelper {}
