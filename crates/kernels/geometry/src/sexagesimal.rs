//! Latitude and longitude as text in degrees, minutes and seconds, by PostGIS's templates.

use crate::error::excerpt;
use crate::geodesy::wrap_longitude;
use crate::{GeometryError, Result, Xy};

/// What an empty template stands for.
const DEFAULT: &str = "D°M'S.SSS\"C";
/// The letters of degrees, minutes and seconds. A unit is an index in this list.
const UNITS: [char; 3] = ['D', 'M', 'S'];
/// The longest template, in bytes. It bounds each width and precision, which the formatter limits.
const MAX_LENGTH: usize = 1000;

#[derive(Clone, Copy)]
enum Piece {
    Literal(char),
    Compass,
    Number { unit: usize, width: usize, decimals: usize },
}

/// How to print a position.
///
/// A run of `D`, `M` or `S` stands for the degrees, minutes or seconds. The letters before its point
/// are its least width, and those after are its decimal places. `C` stands for the compass direction,
/// and without it the degrees have a sign. Any other character is copied.
pub struct Template {
    pieces: Vec<Piece>,
    has_compass: bool,
    /// The finest unit that it shows, which holds the fraction, and that unit's decimal places.
    finest: (usize, usize),
}

impl Template {
    /// Reads a template. An empty one gives text such as `2°19'29.928"S`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = if text.is_empty() { DEFAULT } else { text };
        if text.len() > MAX_LENGTH {
            return Err(malformed(text, "is too long"));
        }
        let mut pieces = Vec::new();
        let mut rest = text;
        let mut decimal_places: [Option<usize>; 3] = [None; 3];
        while let Some(symbol) = rest.chars().next() {
            let Some(unit) = UNITS.iter().position(|letter| *letter == symbol) else {
                pieces.push(if symbol == 'C' { Piece::Compass } else { Piece::Literal(symbol) });
                rest = &rest[symbol.len_utf8()..];
                continue;
            };
            let after = rest.trim_start_matches([symbol, '.']);
            let run = &rest[..rest.len() - after.len()];
            let (whole, fraction) = run.split_once('.').unwrap_or((run, ""));
            let decimals = fraction.matches(symbol).count();
            if decimal_places[unit].replace(decimals).is_some() {
                return Err(malformed(text, &format!("has {symbol} in two places")));
            }
            pieces.push(Piece::Number { unit, width: whole.len(), decimals });
            rest = after;
        }
        let finest = match decimal_places {
            [None, _, _] => return Err(malformed(text, "has no degrees")),
            [_, None, Some(_)] => return Err(malformed(text, "has seconds but no minutes")),
            [_, _, Some(decimals)] => (2, decimals),
            [_, Some(decimals), None] => (1, decimals),
            [Some(decimals), None, None] => (0, decimals),
        };
        match text.matches('C').count() {
            count @ (0 | 1) => Ok(Self { pieces, has_compass: count == 1, finest }),
            _ => Err(malformed(text, "has C in two places")),
        }
    }

    /// Appends the latitude, a space and the longitude of a finite position.
    pub fn write(&self, [longitude, latitude]: Xy, out: &mut String) {
        self.write_angle(latitude, ['N', 'S'], out);
        out.push(' ');
        self.write_angle(wrap_longitude(longitude), ['E', 'W'], out);
    }

    fn write_angle(&self, degrees: f64, directions: [char; 2], out: &mut String) {
        let is_negative = degrees < 0.0;
        let mut numbers = self.split(degrees.abs());
        if is_negative && !self.has_compass {
            numbers[0] = -numbers[0];
        }
        for piece in &self.pieces {
            match *piece {
                Piece::Literal(symbol) => out.push(symbol),
                Piece::Compass => out.push(directions[usize::from(is_negative)]),
                Piece::Number { unit, width, decimals } => {
                    let number = numbers[unit];
                    out.push_str(&format!("{number:width$.decimals$}"));
                }
            }
        }
    }

    /// The degrees, minutes and seconds of an angle. What would be printed as 60 is carried.
    fn split(&self, degrees: f64) -> [f64; 3] {
        let (finest, decimals) = self.finest;
        let mut numbers = [degrees, 0.0, 0.0];
        for unit in 0..finest {
            numbers[unit + 1] = numbers[unit].fract() * 60.0;
            numbers[unit] = numbers[unit].trunc();
        }
        for unit in (1..=finest).rev() {
            let number = numbers[unit];
            if format!("{number:.decimals$}").starts_with("60") {
                numbers[unit] = 0.0;
                numbers[unit - 1] += 1.0;
            }
        }
        numbers
    }
}

fn malformed(template: &str, cause: &str) -> GeometryError {
    GeometryError::new(format!(
        "the template {} {cause}\n\
         help: D, M and S are degrees, minutes and seconds, and C is the direction, as in 'D° MM.MM C'",
        excerpt(template)
    ))
}
