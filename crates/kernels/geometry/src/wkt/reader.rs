//! Parsing WKT straight into WKB.

use crate::error::excerpt;
use crate::view::too_deep;
use crate::{Coord, Dimensions, Geometry, GeometryError, Kind, MAX_NESTING, Result, WkbWriter};

/// Appends the canonical WKB of WKT, and returns the SRID of an `SRID=n;` prefix.
///
/// Keywords match in any case. Without a `Z` or `M` tag, a third ordinate is Z and a fourth is M.
pub fn read(text: &str, out: &mut Vec<u8>) -> Result<Option<i32>> {
    let start = out.len();
    let mut cursor = Cursor { text, at: 0 };
    let srid = cursor.srid()?;
    let dimensions = cursor.dimensions();
    let mut parser = Parser { cursor, writer: WkbWriter::new(out, dimensions) };
    parser.geometry(0)?;
    if parser.cursor.peek().is_some() {
        return Err(parser.cursor.expected("the end of the geometry"));
    }
    Geometry::parse(&out[start..])
        .map_err(|cause| GeometryError::new(format!("{cause} in {}", excerpt(text))))?;
    Ok(srid)
}

/// The SRID at the start of extended WKT.
pub(crate) fn read_srid(text: &str) -> Option<i32> {
    Cursor { text, at: 0 }.srid().ok()?
}

struct Parser<'t, 'o> {
    cursor: Cursor<'t>,
    writer: WkbWriter<'o>,
}

impl Parser<'_, '_> {
    fn geometry(&mut self, depth: usize) -> Result<()> {
        let before = self.cursor;
        let Some((kind, tag)) = self.cursor.kind() else {
            return Err(before.expected("a geometry type such as POINT"));
        };
        if tag.is_some_and(|tag| tag != self.writer.dimensions()) {
            return Err(before.expected("the same Z and M in every member"));
        }
        self.body(kind, depth)
    }

    /// Everything after the type's name.
    fn body(&mut self, kind: Kind, depth: usize) -> Result<()> {
        self.writer.header(kind);
        match kind {
            Kind::Point if self.cursor.eat_word("EMPTY") => {
                self.writer.coord(Coord::EMPTY);
                Ok(())
            }
            Kind::Point => {
                self.cursor.expect(b'(', "\"(\" or EMPTY")?;
                self.coord()?;
                self.cursor.expect(b')', "\")\"")
            }
            Kind::LineString => self.list(Self::coord),
            Kind::Polygon => self.list(|parser| parser.list(Self::coord)),
            Kind::MultiPoint => self.list(Self::member_point),
            Kind::MultiLineString => self.list(|parser| parser.body(Kind::LineString, depth)),
            Kind::MultiPolygon => self.list(|parser| parser.body(Kind::Polygon, depth)),
            Kind::GeometryCollection if depth == MAX_NESTING => Err(too_deep()),
            Kind::GeometryCollection => self.list(|parser| parser.geometry(depth + 1)),
        }
    }

    /// A multipoint's member, with or without its own brackets.
    fn member_point(&mut self) -> Result<()> {
        if matches!(self.cursor.peek(), Some(b'(' | b'E' | b'e')) {
            return self.body(Kind::Point, 0);
        }
        self.writer.header(Kind::Point);
        self.coord()
    }

    /// `EMPTY` or a bracketed list, written as a count and the items.
    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let index = self.writer.reserve_count();
        if self.cursor.eat_word("EMPTY") {
            return Ok(());
        }
        self.cursor.expect(b'(', "\"(\" or EMPTY")?;
        let mut count = 0;
        while count == 0 || self.cursor.eat(b',') {
            item(self)?;
            count += 1;
        }
        self.writer.set_count(index, count);
        self.cursor.expect(b')', "\",\" or \")\"")
    }

    fn coord(&mut self) -> Result<()> {
        let dimensions = self.writer.dimensions();
        let mut next = |wanted: bool| {
            if wanted {
                self.cursor.number().ok_or_else(|| self.cursor.expected("a number"))
            } else {
                Ok(0.0)
            }
        };
        let x = next(true)?;
        let y = next(true)?;
        let z = next(dimensions.has_z())?;
        let m = next(dimensions.has_m())?;
        self.writer.coord(Coord { x, y, z, m });
        Ok(())
    }
}

/// A position in the text. It only ever steps over ASCII, so it stays on a character boundary.
#[derive(Clone, Copy)]
struct Cursor<'t> {
    text: &'t str,
    at: usize,
}

impl<'t> Cursor<'t> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.run(|byte| byte.is_ascii_whitespace());
        self.text.as_bytes().get(self.at).copied()
    }

    fn run(&mut self, belongs: impl Fn(u8) -> bool) -> &'t str {
        let start = self.at;
        self.at += self.text.as_bytes()[start..].iter().take_while(|byte| belongs(**byte)).count();
        &self.text[start..self.at]
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, byte: u8, wanted: &str) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(wanted)) }
    }

    fn word(&mut self) -> &'t str {
        self.peek();
        self.run(|byte| byte.is_ascii_alphabetic())
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.word().eq_ignore_ascii_case(word);
        if found {
            *self = ahead;
        }
        found
    }

    fn number(&mut self) -> Option<f64> {
        self.peek();
        let rest = &self.text.as_bytes()[self.at..];
        let (number, length) = fast_float2::parse_partial(rest).ok()?;
        // Otherwise "1.2.3" would read as two numbers.
        if !rest.get(length).is_none_or(|byte| is_separator(*byte)) {
            return None;
        }
        self.at += length;
        Some(number)
    }

    fn srid(&mut self) -> Result<Option<i32>> {
        if !self.eat_word("SRID") {
            return Ok(None);
        }
        self.expect(b'=', "\"=\"")?;
        self.peek();
        let before = *self;
        let digits = self.run(|byte| byte.is_ascii_digit() || byte == b'-');
        let srid: i32 = digits.parse().map_err(|_| before.expected("an SRID"))?;
        self.expect(b';', "\";\"")?;
        Ok((srid > 0).then_some(srid))
    }

    /// A type's name and its tag, which may be joined to it as in `POINTM`.
    fn kind(&mut self) -> Option<(Kind, Option<Dimensions>)> {
        const TAGS: [(&str, Dimensions); 3] =
            [("Z", Dimensions::Xyz), ("M", Dimensions::Xym), ("ZM", Dimensions::Xyzm)];
        let word = self.word();
        let (kind, suffix) = Kind::ALL.into_iter().find_map(|kind| {
            let (name, suffix) = word.split_at_checked(kind.name().len())?;
            name.eq_ignore_ascii_case(kind.name()).then_some((kind, suffix))
        })?;
        if suffix.is_empty() {
            return Some((kind, TAGS.iter().find(|tag| self.eat_word(tag.0)).map(|tag| tag.1)));
        }
        let tag = TAGS.iter().find(|tag| suffix.eq_ignore_ascii_case(tag.0))?;
        Some((kind, Some(tag.1)))
    }

    /// Looks ahead to the first tag or coordinate, which settles the dimensions of the whole.
    fn dimensions(mut self) -> Dimensions {
        loop {
            self.run(is_separator);
            match std::iter::from_fn(|| self.number()).take(4).count() {
                0 if self.eat_word("EMPTY") => {}
                0 => match self.kind() {
                    Some((_, Some(tag))) => return tag,
                    Some((_, None)) => {}
                    None => return Dimensions::Xy,
                },
                ordinates => return Dimensions::new(ordinates >= 3, ordinates == 4),
            }
        }
    }

    #[cold]
    fn expected(mut self, wanted: &str) -> GeometryError {
        let found = match self.peek() {
            None => "the end".to_owned(),
            Some(byte) if is_separator(byte) => format!("\"{}\"", char::from(byte)),
            Some(_) => excerpt(self.run(|byte| !is_separator(byte))),
        };
        GeometryError::new(format!("expected {wanted}, found {found} in {}", excerpt(self.text)))
    }
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b'(' | b')' | b',') || byte.is_ascii_whitespace()
}
