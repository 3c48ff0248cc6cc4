//! Parsing `DECLARE`, `FETCH` and `MOVE`.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Command;
use super::words::Words;
use crate::error::Result;
use crate::results::Direction;
use crate::sql::Sql;

/// What `DECLARE` says of a cursor, besides its query.
#[derive(Clone, Default)]
pub struct Declaration {
    pub name: String,
    pub is_binary: bool,
    /// It is `None` if neither `SCROLL` nor `NO SCROLL` was said.
    pub scrolls: Option<bool>,
    /// Whether it outlasts its transaction.
    pub is_held: bool,
}

/// Parses what follows `DECLARE`.
pub fn declare(mut words: Words<'_>) -> Result<Command> {
    let mut declaration = Declaration { name: words.name()?, ..Declaration::default() };
    while let Some(option) =
        words.eat_any(&["binary", "scroll", "no scroll", "insensitive", "asensitive"])
    {
        match option {
            "binary" => declaration.is_binary = true,
            "scroll" | "no scroll" => declaration.scrolls = Some(option == "scroll"),
            _ => {}
        }
    }
    words.expect("cursor")?;
    declaration.is_held = words.eat_any(&["with hold", "without hold"]) == Some("with hold");
    words.expect("for")?;
    Ok(Command::Declare(Sql::query(words.text())?, declaration))
}

/// Parses what follows `FETCH`, or `MOVE` if the rows are not sent.
pub fn fetch(mut words: Words<'_>, sends_rows: bool) -> Result<Command> {
    let ways = ["next", "prior", "first", "last", "absolute", "relative", "forward", "backward"];
    let way = if words.tokens.len() > 1 { words.eat_any(&ways) } else { None };
    let has_number = matches!(words.peek(), Some(Token::Number(..) | Token::Minus | Token::Plus));
    let count = if words.eat("all") {
        i64::MAX
    } else if has_number {
        let before = words;
        words.value()?.parse().map_err(|_| before.expected("a number of rows"))?
    } else {
        1
    };
    let direction = match way {
        Some("first") => Direction::Absolute(1),
        Some("last") => Direction::Absolute(-1),
        Some("absolute") => Direction::Absolute(count),
        Some("relative") => Direction::Relative(count),
        Some("prior" | "backward") => Direction::Over(count.saturating_neg()),
        _ => Direction::Over(count),
    };
    words.eat_any(&["from", "in"]);
    let name = words.name()?;
    words.end()?;
    Ok(Command::Fetch { name, direction, sends_rows })
}
