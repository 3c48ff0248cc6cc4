//! DuckDB's `FROM t WHERE ...`. The parser takes a query that has no `SELECT` only if no clause follows
//! its tables. So [`respell`] completes the others as tokens, and [`complete_select`] completes those that
//! the parser took. Tokens alone cannot tell `(FROM t)` from the `FROM` of `trim(FROM x)`.

use datafusion::sql::sqlparser::ast::{Select, SelectFlavor, SelectItem};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::shorthands::keyword;

/// What has been read of the query within one pair of brackets.
#[derive(Clone, Copy)]
enum Seen {
    Nothing,
    /// A `FROM` before any verb, at this index among the tokens.
    From(usize),
    Verb,
}

/// Gives the select list `*` to a parsed query that has only a `FROM` clause.
pub fn complete_select(select: &mut Select) {
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        select.flavor = SelectFlavor::Standard;
        select.projection = vec![SelectItem::Wildcard(Default::default())];
    }
}

/// Puts `SELECT *` before each query that starts with `FROM` and has a further clause.
pub(super) fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut starts = bare_queries(&tokens).into_iter().peekable();
    let mut respelled = Vec::with_capacity(tokens.len());
    for (position, next) in tokens.into_iter().enumerate() {
        if starts.next_if_eq(&position).is_some() {
            let words = [Token::make_keyword("SELECT"), Token::Mul];
            respelled.extend(words.map(|token| TokenWithSpan::new(token, next.span)));
        }
        respelled.push(next);
    }
    respelled
}

/// The indices of the tokens at which such queries start, in order.
fn bare_queries(tokens: &[TokenWithSpan]) -> Vec<usize> {
    use Keyword::{AS, BY, COPY, DELETE, DISTINCT, EXCEPT, FROM, GROUP, HAVING, INTERSECT};
    use Keyword::{QUALIFY, SELECT, SHOW, UNION, UPDATE, WHERE};
    let mut starts = Vec::new();
    let mut enclosing = Vec::new();
    let mut seen = Seen::Nothing;
    let mut previous = &Token::EOF;
    for (position, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        // After these a keyword is a name, or the `EXCEPT` of a wildcard.
        let is_name = matches!(previous, Token::Period | Token::Mul) || keyword(previous) == AS;
        seen = match (token, keyword(token), seen) {
            (Token::Whitespace(_), ..) => continue,
            (Token::LParen, ..) => {
                enclosing.push(seen);
                Seen::Nothing
            }
            (Token::RParen, ..) => enclosing.pop().unwrap_or(Seen::Verb),
            (Token::SemiColon, ..) => Seen::Nothing,
            (_, UNION | EXCEPT | INTERSECT, _) if !is_name => Seen::Nothing,
            (_, SELECT, _) | (_, COPY | DELETE | SHOW | UPDATE, Seen::Nothing) => Seen::Verb,
            (_, FROM, Seen::Nothing) if keyword(previous) != DISTINCT => Seen::From(position),
            (_, clause @ (WHERE | HAVING | QUALIFY | BY), Seen::From(start))
                if clause != BY || keyword(previous) == GROUP =>
            {
                starts.push(start);
                Seen::Verb
            }
            _ => seen,
        };
        previous = token;
    }
    starts.sort_unstable();
    starts
}
