//! Detecting a file's decimal mark and thousands separator.

use super::Csv;
use super::notation::Notation;
use crate::error::{ParseError, excerpt};
use crate::options::ReadOptions;
use crate::text::profile::{ColumnProfile, Grouping, NumberForm, Width};

/// The notation that the options name or that the `columns` of a file show, if any.
///
/// A thousands separator is recognized only where a number has both it and a decimal mark. Where
/// commas also separate the fields, only coordinates can show a decimal comma, since `"1,2"` may be
/// a list.
pub fn notation(csv: &Csv, columns: &[ColumnProfile], options: &ReadOptions) -> Option<Notation> {
    let delimiter = csv.dialect.delimiter;
    let coordinates = csv.geometry.point.into_iter().flatten().map(|index| &columns[index]);
    let coordinates = coordinates.flat_map(ColumnProfile::numbers);
    let numbers =
        columns.iter().filter(|profile| profile.is_numeric()).flat_map(ColumnProfile::numbers);
    let given = options.decimal.or(match options.thousands {
        Some(b'.') => Some(b','),
        Some(b',') => Some(b'.'),
        _ => None,
    });
    let with_both = (coordinates.clone().chain(numbers.clone()))
        .filter_map(|number| number.decimal.zip(number.thousands))
        .find(|(decimal, _)| !options.lacks_thousands && given.is_none_or(|it| it == *decimal));
    let in_coordinates = |mark: &u8| coordinates.clone().any(|it| it.decimal == Some(*mark));
    let has = |mark: u8, test: fn(Grouping) -> bool| {
        numbers.clone().any(|number| number.decimal == Some(mark) && test(number.grouping))
    };
    let is_plain = |mark: &u8| *mark != delimiter && has(*mark, |it| it == Grouping::Impossible);
    // Semicolons are what spreadsheets use where the comma is the decimal mark.
    let is_implied = delimiter == b';' && has(b',', |_| true) && !has(b'.', |_| true);
    let decimal = (given.or(with_both.map(|(decimal, _)| decimal)))
        .or_else(|| (*b".,").into_iter().find(in_coordinates))
        .or_else(|| (*b".,").into_iter().find(is_plain))
        .or(is_implied.then_some(b','))
        .or(options.thousands.map(|_| b'.'))?;
    let thousands = options.thousands.or(with_both.map(|(_, thousands)| thousands));
    Some(Notation { decimal, thousands, is_accounting: false })
}

/// A second notation that fits a column and gives it different numbers. The user must choose
/// between them.
#[derive(Debug, Clone, Copy)]
pub struct Ambiguity {
    pub other: Notation,
    /// Whether nothing in the file shows its decimal mark.
    lacks_decimal: bool,
}

impl Ambiguity {
    /// The ambiguity, if any, of a column that would be read in `notation`. `is_shown` says whether
    /// the file gave evidence for that notation.
    pub fn of(
        csv: &Csv,
        profile: &ColumnProfile,
        notation: Notation,
        is_shown: bool,
        options: &ReadOptions,
    ) -> Option<Self> {
        if notation.thousands.is_some() || options.lacks_thousands || !profile.is_numeric() {
            return None;
        }
        let lacks_decimal = csv.dialect.delimiter == b';' && !is_shown;
        let is_integer =
            |number: NumberForm| number.width != Width::Double && number.thousands.is_none();
        let has_integers = profile.numbers().any(is_integer);
        let is_likely = |mark: &u8| match *mark {
            b'.' if lacks_decimal => true,
            // A program that writes 12 would write 1.5 and not 1.500, so a trailing zero suggests
            // thousands. If the sample has only values like 1.234, the other rows may still have
            // such a zero.
            mark if mark == notation.decimal => {
                let is_padded = profile.numbers().any(|number| number.grouping == Grouping::Likely);
                csv.dialect.delimiter != b','
                    && options.decimal.is_none()
                    && (is_padded || csv.is_sampled)
                    && has_integers
            }
            // Identifiers and telephone numbers have spaces in every row, so spaces count only
            // beside plain integers.
            b' ' => has_integers,
            _ => true,
        };
        let with = |mark: u8| {
            let decimal = match mark {
                b'.' => b',',
                b',' => b'.',
                _ => notation.decimal,
            };
            Notation { decimal, thousands: Some(mark), ..notation }
        };
        let other = (*b",. '").into_iter().filter(is_likely).map(with).find(|other| {
            profile.numbers().all(|number| other.reads(number).is_some())
                && profile.numbers().any(|number| other.reads(number) != notation.reads(number))
        })?;
        Some(Self { other, lacks_decimal: lacks_decimal && other.thousands == Some(b'.') })
    }

    /// Fails if `text` is a different number in the two notations.
    pub fn check(self, text: &str, notation: Notation) -> Result<(), ParseError> {
        let other = self.other.value(text);
        if other == notation.value(text) || other.as_double().is_some_and(f64::is_nan) {
            return Ok(());
        }
        let found = excerpt(text);
        if self.lacks_decimal {
            return Err(ParseError::new(format!(
                "the point in {found} may mark decimals or thousands"
            ))
            .help("say which, with read(..., decimal => '.') or thousands => '.'"));
        }
        let mark = self.other.thousands.map(char::from).unwrap_or_default().to_string();
        let mark = mark.replace('\'', "''");
        Err(ParseError::new(format!("{found} stands among numbers, and may be one")).help(format!(
            "if it is, use read(..., thousands => '{mark}'), and if not, thousands => ''"
        )))
    }
}
