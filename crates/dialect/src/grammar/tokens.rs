//! Tokens, with every way of quoting a text reduced to the plain one.

use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{Grammar, Parsed};

/// The operators that only geometries have. Each is put together from several tokens.
pub(crate) const SPATIAL_OPERATORS: [&str; 10] =
    ["<->", "<#>", "@", "~=", "&<", "&>", "<<|", "|>>", "&<|", "|&>"];

/// The tokens of `script`. Two texts with a line break between them are one, as the standard has it.
pub(super) fn tokenize(script: &str) -> Parsed<Vec<TokenWithSpan>> {
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    let mut follows_escapes = false;
    for mut next in Tokenizer::new(&Grammar, script).tokenize_with_location()? {
        if let Token::SingleQuotedString(rest) = &next.token
            && let Some(last) = tokens.iter_mut().rfind(|last| !is_space(&last.token))
            && let Token::SingleQuotedString(text) = &mut last.token
            && last.span.end.line < next.span.start.line
        {
            if follows_escapes && rest.contains('\\') {
                return refuse("an escape in the continuation of E'...'", "join them with ||");
            }
            text.push_str(rest);
            last.span.end = next.span.end;
            continue;
        }
        if !is_space(&next.token) {
            follows_escapes = matches!(next.token, Token::EscapedStringLiteral(_));
        }
        next.token = match next.token {
            Token::EscapedStringLiteral(text)
            | Token::UnicodeStringLiteral(text)
            | Token::NationalStringLiteral(text) => Token::SingleQuotedString(text),
            Token::DollarQuotedString(text) => Token::SingleQuotedString(text.value),
            Token::Number(digits, long) => Token::Number(digits.replace('_', ""), long),
            Token::SingleQuotedByteStringLiteral(_) => {
                return refuse("a bit string", "use an integer, or bytes such as '\\x0f'::bytea");
            }
            Token::Placeholder(mark) if mark == "?" => Token::Question,
            other => other,
        };
        while let Some(joined) = tokens.last().and_then(|last| join(&last.token, &next.token)) {
            next.span.start = tokens.pop().map_or(next.span.start, |last| last.span.start);
            next.token = joined;
        }
        tokens.push(next);
    }
    Ok(tokens)
}

/// The operator that two adjacent tokens spell, if it is one that the tokenizer takes apart.
fn join(first: &Token, second: &Token) -> Option<Token> {
    use Token::{Ampersand, CustomBinaryOperator, Lt, Pipe, Question, ShiftLeft, Tilde};
    match (first, second) {
        (Question, Pipe) => Some(Token::QuestionPipe),
        (Question, Ampersand) => Some(Token::QuestionAnd),
        // DuckDB's spelling of a power.
        (Token::Mul, Token::Mul) => Some(Token::Caret),
        (
            Ampersand
            | CustomBinaryOperator(_)
            | Lt
            | Pipe
            | ShiftLeft
            | Tilde
            | Token::VerticalBarRightAngleBracket,
            _,
        ) => {
            let symbol = format!("{first}{second}");
            SPATIAL_OPERATORS.contains(&symbol.as_str()).then_some(CustomBinaryOperator(symbol))
        }
        _ => None,
    }
}

fn is_space(token: &Token) -> bool {
    matches!(token, Token::Whitespace(_))
}

fn refuse<T>(what: &str, help: &str) -> Parsed<T> {
    Err(ParserError::TokenizerError(format!("{what} is not supported\nhelp: {help}")))
}
