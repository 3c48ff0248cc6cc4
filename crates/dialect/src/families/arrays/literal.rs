//! Arrays in braces, such as `{a,"b c",NULL}`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewBuilder};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::Field;
use datafusion::common::{Result, exec_datafusion_err};

use super::lists::{Lists, element_of};

/// The most dimensions that an array in braces has.
const MAX_DIMENSIONS: usize = 6;

/// How many dimensions the array that `text` spells has.
pub(super) fn dimensions_of(text: &str) -> usize {
    let opening = text.chars().filter(|&next| !is_space(next)).take_while(|&next| next == '{');
    opening.count().clamp(1, MAX_DIMENSIONS)
}

/// Parses each text as an array of texts with so many dimensions.
pub(super) fn parse(texts: &ArrayRef, dimensions: usize) -> Result<ArrayRef> {
    let mut parser = Parser {
        rest: "",
        lengths: vec![Vec::new(); dimensions],
        leaves: StringViewBuilder::new(),
    };
    for text in texts.as_string_view() {
        let Some(text) = text else {
            parser.lengths[0].push(0);
            continue;
        };
        parser.rest = text;
        let is_whole = parser.array(0).is_some() && parser.rest.trim_matches(is_space).is_empty();
        if !is_whole {
            return Err(exec_datafusion_err!(
                "'{text:.60}' is not an array of {dimensions} dimension{}\n\
                 help: write its members in braces, as in '{{a,\"b c\",NULL}}'",
                if dimensions == 1 { "" } else { "s" }
            ));
        }
    }
    let mut values: ArrayRef = Arc::new(parser.leaves.finish());
    for (depth, lengths) in parser.lengths.into_iter().enumerate().rev() {
        let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let nulls = if depth == 0 { texts.nulls().cloned() } else { None };
        let offsets = OffsetBuffer::from_lengths(lengths);
        values = Arc::new(ListArray::try_new(field, offsets, values, nulls)?);
    }
    Ok(values)
}

struct Parser<'a> {
    rest: &'a str,
    /// The lengths of the lists of each dimension.
    lengths: Vec<Vec<usize>>,
    leaves: StringViewBuilder,
}

impl Parser<'_> {
    fn eat(&mut self, symbol: char) -> Option<()> {
        self.rest = self.rest.trim_start_matches(is_space).strip_prefix(symbol)?;
        Some(())
    }

    fn array(&mut self, depth: usize) -> Option<()> {
        self.eat('{')?;
        let mut length = 0;
        while self.eat('}').is_none() {
            if length > 0 {
                self.eat(',')?;
            }
            if depth + 1 < self.lengths.len() {
                self.array(depth + 1)?
            } else {
                self.leaf()?
            }
            length += 1;
        }
        self.lengths[depth].push(length);
        Some(())
    }

    fn leaf(&mut self) -> Option<()> {
        let is_quoted = self.eat('"').is_some();
        if !is_quoted {
            self.rest = self.rest.trim_start_matches(is_space);
        }
        let mut value = String::new();
        // The length of the value without the spaces that follow it.
        let mut kept = 0;
        let mut is_escaped = false;
        loop {
            let mut rest = self.rest.chars();
            let next = rest.next()?;
            match next {
                ',' | '}' if !is_quoted => break,
                '{' | '"' if !is_quoted => return None,
                '\\' => value.push(rest.next()?),
                '"' => {}
                _ => value.push(next),
            }
            self.rest = rest.as_str();
            is_escaped |= next == '\\';
            if is_quoted || !is_space(next) {
                kept = value.len();
            }
            if next == '"' {
                break;
            }
        }
        let value = &value[..kept];
        match (is_quoted || is_escaped, value) {
            (false, "") => return None,
            (false, _) if value.eq_ignore_ascii_case("NULL") => self.leaves.append_null(),
            _ => self.leaves.append_value(value),
        }
        Some(())
    }
}

/// Spells the array of texts at `row`, or gives `false` if it is NULL.
pub(super) fn print(array: &ArrayRef, row: usize, out: &mut String) -> bool {
    let lists = Lists::new(array);
    let Some(indices) = lists.range(row) else { return false };
    let members = lists.values();
    out.push('{');
    for position in indices.clone() {
        if position > indices.start {
            out.push(',');
        }
        if members.is_null(position) {
            out.push_str("NULL");
        } else if element_of(members.data_type()).is_some() {
            print(members, position, out);
        } else {
            print_leaf(members.as_string_view().value(position), out);
        }
    }
    out.push('}');
    true
}

fn print_leaf(value: &str, out: &mut String) {
    let is_special = |next| is_space(next) || matches!(next, '{' | '}' | ',' | '"' | '\\');
    if !(value.is_empty() || value.eq_ignore_ascii_case("NULL") || value.contains(is_special)) {
        return out.push_str(value);
    }
    out.push('"');
    for next in value.chars() {
        if matches!(next, '"' | '\\') {
            out.push('\\');
        }
        out.push(next);
    }
    out.push('"');
}

fn is_space(next: char) -> bool {
    next.is_ascii_whitespace() || next == '\x0b'
}
