//! `[NOT] MATERIALIZED` in a common table, which the parser knows only in another dialect.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Makes `AS MATERIALIZED (query)` into `AS ((query) OFFSET 0)`. No filter passes that, and its rows
/// are computed once however often they are read. `NOT MATERIALIZED` is only a hint, and is dropped.
pub(super) fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    // Whether each open bracket starts a materialized query.
    let mut open = Vec::new();
    let mut is_recursive = false;
    for next in tokens {
        let mut added = Vec::new();
        match &next.token {
            Token::LParen => {
                let is_materialized = take_keyword(&mut respelled);
                // A recursive query must stay a bare union.
                open.push(is_materialized && !is_recursive);
                added.extend(open.last().is_some_and(|it| *it).then_some(Token::LParen));
            }
            Token::RParen if open.pop() == Some(true) => {
                added = vec![
                    Token::make_keyword("OFFSET"),
                    Token::Number("0".into(), false),
                    Token::RParen,
                ];
            }
            Token::SemiColon => is_recursive = false,
            other => is_recursive |= keyword(other) == Keyword::RECURSIVE,
        }
        let span = next.span;
        respelled.push(next);
        respelled.extend(added.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }
    respelled
}

/// Removes `[NOT] MATERIALIZED` if it ends `tokens` and follows `AS`. Returns whether it was there
/// without `NOT`.
fn take_keyword(tokens: &mut Vec<TokenWithSpan>) -> bool {
    let significant =
        tokens.iter().enumerate().rev().filter(|(_, it)| !matches!(it.token, Token::Whitespace(_)));
    let last: Vec<_> =
        significant.take(3).map(|(position, it)| (position, keyword(&it.token))).collect();
    let (start, is_materialized) = match last[..] {
        [(start, Keyword::MATERIALIZED), (_, Keyword::AS), ..] => (start, true),
        [(_, Keyword::MATERIALIZED), (start, Keyword::NOT), (_, Keyword::AS)] => (start, false),
        _ => return false,
    };
    tokens.truncate(start);
    is_materialized
}

fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}
