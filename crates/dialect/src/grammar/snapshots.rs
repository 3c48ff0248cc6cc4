//! `FROM t AT (VERSION => 3)`. The parser's own rule for it would take any alias `at` for the clause.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The name that is compared with a snapshot's number, in the hint that stands for the clause.
pub const AT_VERSION: &str = "__at_version";
/// The same for a time.
pub const AT_TIME: &str = "__at_time";

/// Makes `AT (VERSION =>` and `AT (TIMESTAMP =>` into the start of a table's hint, `WITH (name =`.
pub(super) fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    for arrow in 0..tokens.len() {
        if tokens[arrow].token != Token::RArrow {
            continue;
        }
        let mut before =
            (0..arrow).rev().filter(|it| !matches!(tokens[*it].token, Token::Whitespace(_)));
        let (Some(unit), Some(bracket), Some(at)) = (before.next(), before.next(), before.next())
        else {
            continue;
        };
        let is_word = |position: usize, wanted: &str| {
            matches!(&tokens[position].token, Token::Word(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
        };
        let name = match (is_word(unit, "version"), is_word(unit, "timestamp")) {
            _ if !is_word(at, "at") || tokens[bracket].token != Token::LParen => continue,
            (true, _) => AT_VERSION,
            (_, true) => AT_TIME,
            _ => continue,
        };
        tokens[at].token = Token::make_keyword("WITH");
        tokens[unit].token = Token::make_word(name, None);
        tokens[arrow].token = Token::Eq;
    }
    tokens
}
