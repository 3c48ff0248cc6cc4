//! Reading the tokens of the statements that the server parses itself.

use std::ops::Range;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::error::{Result, SYNTAX_ERROR, ServerError};

/// A token, and the bytes of its script that spell it.
pub type Spanned = (Token, Range<usize>);

/// The tokens of a script, without its spaces and comments.
pub fn tokenize(script: &str) -> Result<Vec<Spanned>> {
    let tokens = Tokenizer::new(&GenericDialect, script).tokenize_with_location();
    let tokens = tokens.map_err(|cause| DataFusionError::from(ParserError::from(cause)))?;
    // Tokens know their lines and columns, but not their bytes.
    let mut letters = script.char_indices();
    let mut at = Location::new(1, 1);
    let mut offset_of = |wanted: Location| {
        while at < wanted
            && let Some((_, letter)) = letters.next()
        {
            at = match letter {
                '\n' => Location::new(at.line + 1, 1),
                _ => Location::new(at.line, at.column + 1),
            };
        }
        letters.offset()
    };
    let significant = tokens.into_iter().filter(|next| !matches!(next.token, Token::Whitespace(_)));
    Ok(significant
        .map(|next| (next.token, offset_of(next.span.start)..offset_of(next.span.end)))
        .collect())
}

/// The tokens of one statement that have yet to be read.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub script: &'a str,
    pub tokens: &'a [Spanned],
}

impl<'a> Words<'a> {
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Their text.
    pub fn text(&self) -> &'a str {
        let ends = self.tokens.first().zip(self.tokens.last());
        ends.map_or("", |((_, first), (_, last))| &self.script[first.start..last.end])
    }

    pub fn peek(&self) -> Option<&'a Token> {
        self.tokens.first().map(|(token, _)| token)
    }

    pub fn advance(&mut self) -> Option<&'a Token> {
        self.tokens.split_off_first().map(|(token, _)| token)
    }

    /// Reads these keywords or symbols, which spaces separate, if all of them come next.
    pub fn eat(&mut self, wanted: &str) -> bool {
        let mut rest = *self;
        let is_next = wanted.split(' ').all(|wanted| {
            let next = rest.tokens.split_off_first();
            next.is_some_and(|(_, bytes)| self.script[bytes.clone()].eq_ignore_ascii_case(wanted))
        });
        if is_next {
            *self = rest;
        }
        is_next
    }

    /// Reads the first of `choices` that comes next.
    pub fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|choice| self.eat(choice))
    }

    /// The error for a statement in which `wanted` does not come next.
    pub fn expected(&self, wanted: &str) -> ServerError {
        let found = self.tokens.first().map_or("the end", |(_, bytes)| &self.script[bytes.clone()]);
        ServerError::new(SYNTAX_ERROR, format!("bad SQL: expected {wanted}, found {found:.60}"))
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.eat(wanted) { Ok(()) } else { Err(self.expected(&wanted.to_uppercase())) }
    }

    pub fn end(&self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    /// Reads a name, which is in lower case unless it is quoted.
    pub fn name(&mut self) -> Result<String> {
        let Some(Token::Word(word)) = self.peek() else { return Err(self.expected("a name")) };
        self.advance();
        Ok(if word.quote_style.is_some() {
            word.value.clone()
        } else {
            word.value.to_ascii_lowercase()
        })
    }

    /// Reads names that `separator` stands between.
    pub fn names(&mut self, separator: &str) -> Result<Vec<String>> {
        let mut names = vec![self.name()?];
        while self.eat(separator) {
            names.push(self.name()?);
        }
        Ok(names)
    }

    /// Reads a quoted text, a name or a number with its sign.
    pub fn value(&mut self) -> Result<String> {
        let sign = if self.eat_any(&["-", "+"]) == Some("-") { "-" } else { "" };
        let text = match self.peek() {
            Some(Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text)) => text,
            Some(Token::Number(text, _)) => text,
            Some(Token::Word(_)) => return self.name(),
            _ => return Err(self.expected("a value")),
        };
        self.advance();
        Ok(format!("{sign}{text}"))
    }

    /// Reads a pair of brackets if one comes next, and gives what is inside.
    pub fn bracketed(&mut self) -> Result<Option<Self>> {
        if self.peek() != Some(&Token::LParen) {
            return Ok(None);
        }
        let Some(end) = self.depths().position(|depth| depth == 0) else {
            return Err(Self { tokens: &[], ..*self }.expected("a closing bracket"));
        };
        let inside = Self { tokens: &self.tokens[1..end], ..*self };
        self.tokens = &self.tokens[end + 1..];
        Ok(Some(inside))
    }

    /// The parts between the commas that no brackets enclose.
    pub fn split_at_commas(self) -> Vec<Self> {
        let mut depths = self.depths();
        let is_comma = |(token, _): &Spanned| (depths.next() == Some(0)) & (*token == Token::Comma);
        self.tokens.split(is_comma).map(|tokens| Self { tokens, ..self }).collect()
    }

    /// How many brackets are open after each token.
    fn depths(&self) -> impl Iterator<Item = i64> + use<'a> {
        self.tokens.iter().scan(0, |depth, (token, _)| {
            *depth += i64::from(matches!(token, Token::LParen | Token::LBracket));
            *depth -= i64::from(matches!(token, Token::RParen | Token::RBracket));
            Some(*depth)
        })
    }
}
