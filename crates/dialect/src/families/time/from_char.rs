//! `to_date` and `to_timestamp` with a template.
//!
//! The arguments are the text, the name of the type wanted, the template and the session's zone.

use chrono::{Days, NaiveDate, Weekday};
use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, not_impl_err};

use super::casts::second_type;
use super::kernel::{Call, Kernel, done};
use super::moment::{JULIAN_EPOCH, MONTHS, Moment, SECOND, Unit, WEEKDAYS};
use super::template::{self, Pattern, Piece};
use super::zone::Zone;

pub(super) static PARSE: Kernel =
    Kernel::new("parse_time", second_type, parse).with_target().with_options(&[2]);

const ONLY_FOR_OUTPUT: [&str; 9] = ["CC", "FX", "IDDD", "OF", "RM", "TZ", "W", "WW", "Y,YYY"];

fn parse(call: &Call) -> Result<ArrayRef> {
    let template = call.option(2)?;
    let pieces = template::parse(template);
    for piece in &pieces {
        if let Piece::Pattern(Pattern { name, .. }) = piece
            && ONLY_FOR_OUTPUT.contains(name)
        {
            return not_impl_err!("reading the pattern {name}\nhelp: use others, or cast the text");
        }
    }
    let zone = call.session_zone()?;
    let read = |text: &str| {
        let fields = Fields::read(text, &pieces)?;
        let local = Moment::of_date(fields.date()?).plus_nanos(fields.time_of_day()?);
        if call.result == DataType::Date32 {
            return Unit::Day.ticks(local);
        }
        Unit::MICROSECOND.ticks(fields.zone()?.unwrap_or(zone).instant(local))
    };
    let checked = |text: &str| {
        read(text).ok_or_else(|| {
            exec_datafusion_err!("{text:?} is not a valid time of the form {template:?}")
        })
    };
    let texts = call.texts(0)?;
    done(texts.iter().map(|text| text.map(checked).transpose()).collect::<Result<Int64Array>>())
}

/// The fields read from a text. Zero stands for a field that the text does not give.
#[derive(Default)]
struct Fields {
    year: u32,
    is_bc: bool,
    month: u32,
    day: u32,
    day_of_year: u32,
    iso_week: u32,
    iso_weekday: u32,
    julian_day: u32,
    hour: u32,
    has_twelve_hours: bool,
    is_afternoon: bool,
    minute: u32,
    second: u32,
    second_of_day: u32,
    micros: u32,
    /// The sign of the offset, if there is one.
    offset_sign: i64,
    offset_hours: u32,
    offset_minutes: u32,
}

/// The digits that a numeric pattern takes where another number follows it at once.
fn width(name: &str) -> Option<usize> {
    Some(match name {
        "YYYY" | "YYY" | "YY" | "Y" | "IYYY" | "IYY" | "IY" | "I" | "DDD" | "D" | "Q" => name.len(),
        "MM" | "DD" | "HH" | "HH12" | "HH24" | "MI" | "SS" | "IW" | "TZH" | "TZM" => 2,
        "ID" => 1,
        "MS" => 3,
        "SSSS" | "SSSSS" => 5,
        "US" => 6,
        "J" => 7,
        _ => name.strip_prefix("FF")?.parse().ok()?,
    })
}

/// Consumes whichever of `words`, each cut to `letters`, starts `text`, and gives that word's
/// index.
fn take_word(text: &mut &str, words: &[&str], letters: usize) -> Option<u32> {
    let (position, rest) = words.iter().zip(0..).find_map(|(word, position)| {
        let word = &word[..word.len().min(letters)];
        let (start, rest) = text.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then_some((position, rest))
    })?;
    *text = rest;
    Some(position)
}

impl Fields {
    /// Spaces round a field are skipped, any separator matches any other or none, and the text may
    /// end before the template does or after it.
    fn read(whole: &str, pieces: &[Piece]) -> Option<Self> {
        let is_separator = |letter: char| letter.is_ascii() && !letter.is_ascii_alphanumeric();
        let mut fields = Self::default();
        let mut text = whole.trim_start();
        // The spaces that were skipped and that no part of the template has yet matched.
        let mut spare = whole.len() - text.len();
        for (position, piece) in pieces.iter().enumerate() {
            let Some(next) = text.chars().next() else { break };
            match piece {
                Piece::Literal(letter) if is_separator(*letter) => {
                    if is_separator(next) {
                        text = &text[1..];
                    } else {
                        spare = spare.saturating_sub(1);
                    }
                }
                Piece::Literal(_) if spare > 0 => spare -= 1,
                Piece::Literal(_) => text = &text[next.len_utf8()..],
                Piece::Pattern(pattern) => {
                    text = text.trim_start();
                    if pattern.name == "TZH" {
                        text = text.strip_prefix(['+', '-']).unwrap_or(text);
                        let is_west = whole[..whole.len() - text.len()].ends_with('-');
                        fields.offset_sign = if is_west { -1 } else { 1 };
                    }
                    fields.read_pattern(&mut text, pattern, pieces.get(position + 1))?;
                    spare = text.len() - text.trim_start().len();
                    text = text.trim_start();
                }
            }
        }
        Some(fields)
    }

    fn read_pattern(
        &mut self,
        text: &mut &str,
        pattern: &Pattern,
        next: Option<&Piece>,
    ) -> Option<()> {
        let Some(width) = width(pattern.name) else { return self.read_word(text, pattern.name) };
        let meets_digits = match next {
            Some(Piece::Pattern(next)) => self::width(next.name).is_some() && next.name != "TZH",
            Some(Piece::Literal(letter)) => letter.is_ascii_digit(),
            None => false,
        };
        let mut digits = text.bytes().take_while(u8::is_ascii_digit).count();
        if meets_digits && pattern.is_padded && pattern.ordinal.is_none() {
            digits = Some(width).filter(|width| *width <= digits)?;
        }
        let value = text[..digits].parse().ok()?;
        *text = &text[digits..];
        if pattern.ordinal.is_some() {
            *text = text.get(2..).unwrap_or_default();
        }
        self.set(pattern.name, value, digits, width)
    }

    fn set(&mut self, name: &str, value: u32, digits: usize, width: usize) -> Option<()> {
        let (field, value) = match name {
            "YYYY" | "IYYY" => (&mut self.year, value),
            "YYY" | "YY" | "Y" | "IYY" | "IY" | "I" => {
                // A short year is the one that is nearest to 2020.
                let missing = match value {
                    _ if digits >= 4 => 0,
                    0..70 | 100..520 => 2000,
                    70..100 => 1900,
                    _ => 1000,
                };
                (&mut self.year, value + missing)
            }
            "MM" => (&mut self.month, value),
            "DD" => (&mut self.day, value),
            "DDD" => (&mut self.day_of_year, value),
            "IW" => (&mut self.iso_week, value),
            "ID" => (&mut self.iso_weekday, value),
            "J" => (&mut self.julian_day, value),
            "HH" | "HH12" | "HH24" => {
                self.has_twelve_hours |= name != "HH24";
                (&mut self.hour, value)
            }
            "MI" => (&mut self.minute, value),
            "SS" => (&mut self.second, value),
            "SSSS" | "SSSSS" => (&mut self.second_of_day, value),
            "TZH" => (&mut self.offset_hours, value),
            "TZM" => (&mut self.offset_minutes, value),
            "D" | "Q" => return Some(()),
            _ => {
                let micros = value.checked_mul(10_u32.pow(6_usize.checked_sub(digits)? as u32))?;
                let step = 10_u32.pow(6 - width as u32);
                if name == "MS" && digits > width {
                    return None;
                }
                (&mut self.micros, (micros + step / 2) / step * step)
            }
        };
        // A field may be given twice, but not with two values.
        [0, value].contains(&std::mem::replace(field, value)).then_some(())
    }

    fn read_word(&mut self, text: &mut &str, name: &str) -> Option<()> {
        let letters = if matches!(name, "MON" | "DY") { 3 } else { usize::MAX };
        match name {
            "MONTH" | "MON" => return self.set("MM", take_word(text, &MONTHS, letters)? + 1, 2, 2),
            "DAY" | "DY" => self.iso_weekday = (take_word(text, &WEEKDAYS, letters)? + 6) % 7 + 1,
            "AM" | "PM" | "A.M." | "P.M." => {
                self.is_afternoon = take_word(text, &["AM", "A.M.", "PM", "P.M."], letters)? >= 2;
                self.has_twelve_hours = true;
            }
            _ => self.is_bc = take_word(text, &["AD", "A.D.", "BC", "B.C."], letters)? >= 2,
        }
        Some(())
    }

    fn date(&self) -> Option<NaiveDate> {
        let year = i32::try_from(self.year).ok()?;
        let year = if self.is_bc && year > 0 { 1 - year } else { year };
        if self.julian_day != 0 {
            return Unit::Day.moment(i64::from(self.julian_day) - JULIAN_EPOCH).date();
        }
        if self.iso_week != 0 {
            let days = u64::from(self.iso_week - 1) * 7 + u64::from(self.iso_weekday.max(1) - 1);
            return NaiveDate::from_isoywd_opt(year, 1, Weekday::Mon)?
                .checked_add_days(Days::new(days));
        }
        if self.day_of_year != 0 && self.month <= 1 && self.day <= 1 {
            return if self.year == 0 {
                None
            } else {
                NaiveDate::from_yo_opt(year, self.day_of_year)
            };
        }
        NaiveDate::from_ymd_opt(year, self.month.max(1), self.day.max(1))
    }

    fn time_of_day(&self) -> Option<i64> {
        let mut hour = self.hour;
        if self.has_twelve_hours {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12;
            hour += if self.is_afternoon { 12 } else { 0 };
        }
        if hour > 23 || self.minute > 59 || self.second > 59 || self.second_of_day >= 86_400 {
            return None;
        }
        let seconds = (hour * 3600 + self.minute * 60 + self.second).max(self.second_of_day);
        Some(i64::from(seconds) * SECOND + i64::from(self.micros) * 1000)
    }

    /// `None` if the offset is not valid, and `Some(None)` if there is none.
    fn zone(&self) -> Option<Option<Zone>> {
        if self.offset_hours > 15 || self.offset_minutes > 59 {
            return None;
        }
        let seconds = i64::from(self.offset_hours * 3600 + self.offset_minutes * 60);
        Some((self.offset_sign != 0).then_some(Zone::Fixed(self.offset_sign * seconds)))
    }
}
