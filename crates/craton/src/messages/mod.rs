//! Rewording DataFusion's and Arrow's messages, which speak of their own internals.
//!
//! This is the only module that reads the text of an error, and it changes nothing but the text that
//! users see. Each pattern has a test in `tests/messages.rs` that provokes the real message, so that an
//! upgrade which rewords one fails there.

mod type_names;

use std::io;

use craton_types::GeometryType;
use datafusion::arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::common::utils::datafusion_strsim::levenshtein;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

/// The error in SQL's words: a line with the cause, and then any advice on further lines.
pub(crate) fn reword(error: &DataFusionError) -> String {
    crs_clash(&error.message()).unwrap_or_else(|| type_names::respell(&describe(error)))
}

/// DataFusion words a clash of CRSs, as in `coalesce`, as a failure of its own coercion.
fn crs_clash(message: &str) -> Option<String> {
    let mut types = type_names::geometries_in(message);
    types.retain(|geometry| geometry.crs.is_some());
    let first: &GeometryType = types.first()?;
    types.iter().find(|other| *other != first).map(|other| first.mismatch(other))
}

fn describe(error: &DataFusionError) -> String {
    match error {
        DataFusionError::SQL(cause, _) => match &**cause {
            ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
                format!("bad SQL: {cause}")
            }
            ParserError::RecursionLimitExceeded => "the SQL is nested too deeply".to_owned(),
        },
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } if !valid_fields.is_empty() => {
                let mut names: Vec<&str> = Vec::new();
                for column in valid_fields.iter().map(|column| column.name()) {
                    names.extend((!names.contains(&column)).then_some(column));
                }
                format!(
                    "there is no column {}\nhelp: the columns are {}",
                    field.flat_name(),
                    names.join(", ")
                )
            }
            other => other.to_string(),
        },
        DataFusionError::ResourcesExhausted(cause) => {
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("Error: ");
            format!(
                "the memory limit is too low: {cause}\nhelp: raise it, as with --memory-limit 8GB"
            )
        }
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::DivideByZero => "division by zero".to_owned(),
            ArrowError::IoError(_, error) if let Some(cause) = spill_failure(error) => format!(
                "cannot write temporary files: {cause}\nhelp: free some space, or set TMPDIR to another disk"
            ),
            other => other.to_string(),
        },
        DataFusionError::Plan(cause) if let Some(unknown) = unknown_function(cause) => unknown,
        DataFusionError::Plan(cause) => in_sql_words(cause),
        DataFusionError::NotImplemented(cause) => {
            format!("not supported: {}", in_sql_words(cause))
        }
        DataFusionError::Internal(cause) => format!("internal error: {cause}"),
        other => other.message().into_owned(),
    }
}

/// The cause of a failure to write a spill file. Only DataFusion's writer of those nests its errors so.
fn spill_failure(error: &io::Error) -> Option<&io::Error> {
    match error.get_ref()?.downcast_ref()? {
        DataFusionError::IoError(cause) => Some(cause),
        _ => None,
    }
}

/// The message for a function that does not exist, if `cause` is DataFusion's for that.
fn unknown_function(cause: &str) -> Option<String> {
    let (name, rest) = cause.strip_prefix("Invalid function '")?.split_once('\'')?;
    let help = rest.split('\'').nth(1).filter(|other| is_misspelling(name, other));
    let help = help.map(|other| format!("\nhelp: did you mean {other}?"));
    Some(format!("there is no function {name}{}", help.unwrap_or_default()))
}

/// Whether `name` is likely to be `other` with a slip of the finger, and no function of its own.
fn is_misspelling(name: &str, other: &str) -> bool {
    let changes_meaning = ["geog", "3d", "spher", "min", "max"]
        .iter()
        .any(|it| name.contains(it) != other.contains(it));
    !changes_meaning && levenshtein(name, other) <= name.len().min(12) / 5
}

/// `cause` in SQL's terms, and without the dump of a syntax tree or a plan.
fn in_sql_words(cause: &str) -> String {
    const DUMPS: [&str; 4] = [" { ", "(Ident", "(ObjectName", "(Column"];
    if cause.starts_with("Unnest should be rewritten") {
        return "a function that gives rows, in this place\nhelp: call it in the select list of a subquery, or in FROM".to_owned();
    }
    if cause.contains("can not be used as a sliding accumulator") {
        return "this aggregate over a sliding frame\nhelp: start the frame at UNBOUNDED PRECEDING, or aggregate in a correlated subquery".to_owned();
    }
    // The rest of the statement may have been rewritten.
    if let Some(statement) = cause.strip_prefix("Unsupported SQL statement: ") {
        let is_keyword = |word: &&str| word.bytes().all(|letter| letter.is_ascii_uppercase());
        return statement.split(' ').take_while(is_keyword).collect::<Vec<_>>().join(" ");
    }
    if let Some((_, rest)) = cause.split_once("While expanding wildcard, column \"")
        && let Some((column, _)) = rest.split_once('"')
    {
        return format!(
            "the column {column} must appear in the GROUP BY clause, or be inside an aggregate"
        );
    }
    if let Some((_, rest)) =
        cause.split_once("No function matches the given name and argument types '")
        && let Some((call, _)) = rest.split_once("'.")
    {
        return format!(
            "there is no function {call}\nhelp: cast the argument; TRY_CAST gives NULL for the values that do not fit"
        );
    }
    let mut cause = cause;
    if let Some(start) = DUMPS.iter().filter_map(|sign| cause.find(sign)).min() {
        let start = cause[..start].rfind(' ').map_or(0, |space| space + 1);
        let kind =
            cause[start..].split(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
        cause = &cause[..start + kind.len()];
    }
    cause.replace("ast node ", "").replace("Error during planning: ", "")
}
