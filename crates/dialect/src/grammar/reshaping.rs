//! DuckDB's `PIVOT`, `UNPIVOT`, `SUMMARIZE`, `ASOF JOIN` and `USING SAMPLE`, as the tokens of forms that the parser knows.
//!
//! | Written | Parsed as |
//! |---|---|
//! | `PIVOT t ON c USING sum(x)` | `SELECT * FROM t PIVOT (sum(x) FOR c IN (ANY))` |
//! | `UNPIVOT t ON a, b INTO NAME n VALUE v` | `SELECT * FROM t UNPIVOT (v FOR n IN (a, b))` |
//! | `SUMMARIZE q` | `SELECT * FROM (q) AS` [`SUMMARY`] |
//! | `(DESCRIBE q)` | The names and types of that summary |
//! | `ASOF JOIN` | `GLOBAL JOIN`, which has no other meaning here |
//! | `FROM t USING SAMPLE 10` | `FROM t TABLESAMPLE (10 ROWS)` |

use std::ops::Range;

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The alias of a subquery whose columns are to be summarized.
pub const SUMMARY: &str = "summary of columns";

/// The words that end the clauses of `PIVOT` and `UNPIVOT`.
const ENDINGS: [&str; 4] = ["group", "order", "limit", "offset"];

pub(super) fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    // From the end, so that what is nested in a form has been respelled before the form is.
    for position in (0..tokens.len()).rev() {
        let Some(word) = ["pivot", "unpivot", "summarize", "describe", "asof", "using"]
            .into_iter()
            .find(|it| is_word(&tokens[position], it))
        else {
            continue;
        };
        if word == "asof" {
            let next = tokens[position + 1..].iter().find(|it| is_solid(it));
            if next.is_some_and(|next| ["join", "left", "inner"].iter().any(|it| is_word(next, it)))
            {
                tokens[position].token = Token::make_keyword("GLOBAL");
            }
        } else if word == "using" {
            if let Some((respelled, length)) = sample(&tokens[position + 1..])
                && follows_only_table(&tokens[..position])
            {
                tokens.splice(position..=position + length, respelled);
            }
        } else if may_start_query(&tokens[..position], word) {
            let rest = &tokens[position + 1..];
            let respelled = match word {
                "pivot" => pivot(rest),
                "unpivot" => unpivot(rest),
                "describe" => summarize(rest, "column_name, column_type"),
                _ => summarize(rest, "*"),
            };
            if let Some((respelled, length)) = respelled {
                tokens.splice(position..=position + length, respelled);
            }
        }
    }
    tokens
}

fn is_solid(token: &TokenWithSpan) -> bool {
    !matches!(token.token, Token::Whitespace(_))
}

fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// Whether a query may start with `word` after these tokens. After `AS` or a common table the word
/// may be a name, which only the `ON` of a pivot rules out.
fn may_start_query(before: &[TokenWithSpan], word: &str) -> bool {
    let last = before.iter().rfind(|it| is_solid(it));
    // `DESCRIBE` is a statement of its own, unless it is in brackets.
    if word == "describe" {
        return last.is_some_and(|last| last.token == Token::LParen);
    }
    let Some(last) = last else { return true };
    matches!(last.token, Token::SemiColon | Token::LParen)
        || (word != "summarize" && (last.token == Token::RParen || is_word(last, "as")))
}

/// The tokens from `start` up to the first of `words` that is outside brackets, or up to the query's end.
fn until(tokens: &[TokenWithSpan], start: usize, words: &[&str]) -> Range<usize> {
    let mut depth = 0;
    let length = tokens[start..].iter().position(|it| {
        depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
        depth < 0
            || it.token == Token::SemiColon
            || (depth == 0 && words.iter().any(|word| is_word(it, word)))
    });
    start..length.map_or(tokens.len(), |length| start + length)
}

/// Reads clauses one after another.
struct Clauses<'a> {
    tokens: &'a [TokenWithSpan],
    end: usize,
}

impl<'a> Clauses<'a> {
    /// The table that comes first, and a reader of what follows it.
    fn after_table(tokens: &'a [TokenWithSpan]) -> Option<(&'a [TokenWithSpan], Self)> {
        let table = until(tokens, 0, &["on", "from", "join", "where", "select", "distinct"]);
        let has_table = tokens[table.clone()].iter().any(is_solid);
        has_table.then(|| (&tokens[table.clone()], Self { tokens, end: table.end }))
    }

    /// The body of the next clause, if that starts with `word`. It runs up to one of `next`.
    fn take(&mut self, word: &str, next: &[&str]) -> Option<&'a [TokenWithSpan]> {
        self.tokens.get(self.end).filter(|it| is_word(it, word))?;
        let body = until(self.tokens, self.end + 1, &[next, &ENDINGS].concat());
        self.end = body.end;
        Some(&self.tokens[body])
    }
}

fn words(sql: &str) -> Vec<TokenWithSpan> {
    super::tokens::tokenize(sql).unwrap_or_default()
}

/// The tokens of the query, and how many of the given ones it stands for.
type Respelled = Option<(Vec<TokenWithSpan>, usize)>;

fn pivot(tokens: &[TokenWithSpan]) -> Respelled {
    let (table, mut clauses) = Clauses::after_table(tokens)?;
    let column = clauses.take("on", &["in", "using"])?;
    let values = clauses.take("in", &["using"]).map_or_else(|| words("(ANY)"), <[_]>::to_vec);
    let aggregates = clauses.take("using", &[]).map_or_else(|| words("count(*)"), <[_]>::to_vec);
    let query = [
        &words("SELECT * FROM")[..],
        table,
        &words("PIVOT ("),
        &aggregates,
        &words("FOR ("),
        column,
        &words(") IN"),
        &values,
        &words(")"),
    ];
    Some((query.concat(), clauses.end))
}

fn unpivot(tokens: &[TokenWithSpan]) -> Respelled {
    let (table, mut clauses) = Clauses::after_table(tokens)?;
    let columns = clauses.take("on", &["into"])?;
    let mut name = words("name");
    let mut value = words("value");
    if let Some(into) = clauses.take("into", &[]) {
        let significant: Vec<_> = into.iter().filter(|it| is_solid(it)).collect();
        let [_, given_name, _, given_value] = significant[..] else { return None };
        name = vec![given_name.clone()];
        value = vec![given_value.clone()];
    }
    let query = [
        &words("SELECT * FROM")[..],
        table,
        &words("UNPIVOT ("),
        &value,
        &words("FOR"),
        &name,
        &words("IN ("),
        columns,
        &words("))"),
    ];
    Some((query.concat(), clauses.end))
}

fn summarize(tokens: &[TokenWithSpan], columns: &str) -> Respelled {
    let rows = &tokens[until(tokens, 0, &[])];
    let mut significant = rows.iter().filter(|it| is_solid(it));
    let first = significant.next().filter(|it| {
        matches!(it.token, Token::Word(_) | Token::SingleQuotedString(_) | Token::LParen)
    })?;
    // A column of that name may be followed by a keyword, as in `(describe IS NULL)`.
    if ["is", "in", "not", "like", "ilike", "between", "and", "or", "as"]
        .iter()
        .any(|word| is_word(first, word))
    {
        return None;
    }
    let is_query = ["select", "with", "from", "values"].iter().any(|word| is_word(first, word));
    let start = if is_query { "" } else { "SELECT * FROM" };
    let start = &format!("SELECT {columns} FROM ({start}");
    Some(([&words(start)[..], rows, &words(&format!(") AS \"{SUMMARY}\""))].concat(), rows.len()))
}

/// `SAMPLE 10`, `SAMPLE 10 ROWS`, `SAMPLE 10%` or `SAMPLE 10 PERCENT`.
fn sample(tokens: &[TokenWithSpan]) -> Respelled {
    let mut significant = tokens.iter().zip(1..).filter(|(it, _)| is_solid(it));
    significant.next().filter(|(it, _)| is_word(it, "sample"))?;
    let (size, end) = significant.next().filter(|(it, _)| matches!(it.token, Token::Number(..)))?;
    let (unit, end) = match significant.next() {
        Some((it, end)) if it.token == Token::Mod || is_word(it, "percent") => ("PERCENT", end),
        Some((it, end)) if is_word(it, "rows") => ("ROWS", end),
        _ => ("ROWS", end),
    };
    Some((words(&format!("TABLESAMPLE ({} {unit})", size.token)), end))
}

/// Whether these tokens end with `FROM` and one table. DuckDB samples the whole of `FROM`, and
/// `TABLESAMPLE` its last table.
fn follows_only_table(before: &[TokenWithSpan]) -> bool {
    let mut depth = 0;
    let start = before.iter().rfind(|it| {
        depth += i32::from(it.token == Token::RParen) - i32::from(it.token == Token::LParen);
        depth <= 0 && (it.token == Token::Comma || is_word(it, "from") || is_word(it, "join"))
    });
    start.is_some_and(|it| is_word(it, "from"))
}
