//! `TABLE t` as a query, and DuckDB's `FILTER (condition)` without `WHERE`.

use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Expands the shorthands to `SELECT * FROM t` and `FILTER (WHERE condition)`.
pub(super) fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for next in tokens {
        if !matches!(next.token, Token::Whitespace(_)) {
            spell_out(&mut respelled, &next);
        }
        respelled.push(next);
    }
    respelled
}

/// Completes the shorthand that ends `tokens`, if `next` shows that it is one.
fn spell_out(tokens: &mut Vec<TokenWithSpan>, next: &TokenWithSpan) {
    let indices = (0..tokens.len()).rev();
    let mut significant =
        indices.filter(|&position| !matches!(tokens[position].token, Token::Whitespace(_)));
    let Some(last) = significant.next() else { return };
    let second = significant.next().map(|position| &tokens[position].token);
    let third = significant.next().map(|position| &tokens[position].token);
    let opens_filter = tokens[last].token == Token::LParen
        && second.is_some_and(|token| keyword(token) == Keyword::FILTER)
        && third == Some(&Token::RParen);
    let is_name = matches!(next.token, Token::Word(_))
        && !RESERVED_FOR_COLUMN_ALIAS.contains(&keyword(&next.token));
    let opens_query = is_name
        && keyword(&tokens[last].token) == Keyword::TABLE
        && second.is_none_or(may_precede_query);
    if opens_filter && keyword(&next.token) != Keyword::WHERE {
        tokens.push(TokenWithSpan::new(Token::make_keyword("WHERE"), next.span));
    } else if opens_query {
        let span = tokens[last].span;
        let words = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
        tokens.truncate(last);
        tokens.extend(words.map(|token| TokenWithSpan::new(token, span)));
    }
}

fn may_precede_query(token: &Token) -> bool {
    use Keyword::{ALL, AS, EXCEPT, EXPLAIN, INTERSECT, UNION};
    matches!(token, Token::SemiColon | Token::LParen | Token::RParen)
        || matches!(keyword(token), ALL | AS | EXCEPT | EXPLAIN | INTERSECT | UNION)
}

pub(super) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}
