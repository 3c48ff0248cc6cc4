//! The little of XML that a geometry needs: elements, attributes and text.
//!
//! A geometry is usually cut out of a larger document, so its prefixes need not be declared.
//! Entities are never expanded, and a document type is refused.

use std::borrow::Cow;

use crate::error::excerpt;
use crate::{GeometryError, MAX_NESTING, Result};

/// An element and all that it holds.
pub(super) struct Element<'a> {
    /// Its name, without any prefix.
    pub name: &'a str,
    attributes: Vec<(&'a str, &'a str)>,
    /// The text directly in it.
    pub text: Cow<'a, str>,
    pub children: Vec<Element<'a>>,
}

impl<'a> Element<'a> {
    /// The root element of `document`.
    pub fn parse(document: &'a str) -> Result<Self> {
        let mut outside = Self::named("");
        let mut rest = document.trim_start_matches('\u{feff}');
        outside.read_content(&mut rest, 0)?;
        let is_whole = rest.is_empty() && outside.text.is_empty() && outside.children.len() == 1;
        match outside.children.pop() {
            Some(root) if is_whole => Ok(root),
            _ => Err(malformed(document)),
        }
    }

    fn named(name: &'a str) -> Self {
        Self { name, attributes: Vec::new(), text: Cow::Borrowed(""), children: Vec::new() }
    }

    /// The value of the attribute that has this name, with any prefix.
    pub fn attribute(&self, name: &str) -> Option<&'a str> {
        self.attributes.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    /// The children that have one of these names.
    pub fn all(&self, names: &'static [&'static str]) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| names.contains(&child.name))
    }

    /// Reads text and children, up to a closing tag or the end.
    fn read_content(&mut self, rest: &mut &'a str, depth: usize) -> Result<()> {
        loop {
            let (text, tail) = rest.split_at(rest.find('<').unwrap_or(rest.len()));
            self.add_text(text);
            *rest = tail;
            if tail.is_empty() || tail.starts_with("</") {
                return Ok(());
            } else if tail.starts_with("<!--") {
                take_until(rest, "-->")?;
            } else if tail.starts_with("<?") {
                take_until(rest, "?>")?;
            } else if let Some(data) = tail.strip_prefix("<![CDATA[") {
                *rest = data;
                self.add_text(take_until(rest, "]]>")?);
            } else {
                self.children.push(Self::read(rest, depth)?);
            }
        }
    }

    fn add_text(&mut self, text: &'a str) {
        if !self.text.is_empty() {
            self.text.to_mut().push_str(text);
        } else if !text.trim_start().is_empty() {
            self.text = Cow::Borrowed(text);
        }
    }

    /// Reads the element whose opening tag is next.
    fn read(rest: &mut &'a str, depth: usize) -> Result<Self> {
        if depth == MAX_NESTING {
            let cause = format!("the XML is nested more than {MAX_NESTING} deep");
            return Err(GeometryError::new(cause));
        }
        let start: &'a str = rest;
        let end = start.find(|next: char| next.is_whitespace() || next == '/' || next == '>');
        let (opening, tail) = start.split_at(end.ok_or_else(|| malformed(start))?);
        let tag = &opening[1..];
        if !tag.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            return Err(malformed(start));
        }
        let mut element = Self::named(without_prefix(tag));
        *rest = tail.trim_start();
        while !rest.starts_with(['/', '>']) {
            let name = take_until(rest, "=")?.trim_end();
            let quoted = rest.trim_start();
            let quote = ["\"", "'"].into_iter().find(|quote| quoted.starts_with(quote));
            if name.contains('>') {
                return Err(malformed(start));
            }
            let quote = quote.ok_or_else(|| malformed(start))?;
            *rest = &quoted[1..];
            element.attributes.push((without_prefix(name), take_until(rest, quote)?));
            *rest = rest.trim_start();
        }
        match take_until(rest, ">")? {
            "/" => return Ok(element),
            "" => element.read_content(rest, depth + 1)?,
            _ => return Err(malformed(start)),
        }
        let closing = take_until(rest, ">").ok().and_then(|closing| closing.strip_prefix("</"));
        if closing.map(str::trim_end) != Some(tag) {
            let cause = format!("malformed XML: the element {} is not closed", excerpt(tag));
            return Err(GeometryError::new(cause));
        }
        Ok(element)
    }
}

fn without_prefix(name: &str) -> &str {
    name.rsplit_once(':').map_or(name, |(_, local)| local)
}

/// Splits off what comes before `end`, and drops `end`.
fn take_until<'a>(rest: &mut &'a str, end: &str) -> Result<&'a str> {
    let whole: &'a str = rest;
    let (before, after) = whole.split_once(end).ok_or_else(|| malformed(whole))?;
    *rest = after;
    Ok(before)
}

fn malformed(text: &str) -> GeometryError {
    GeometryError::new(format!("malformed XML at {}", excerpt(text)))
}
