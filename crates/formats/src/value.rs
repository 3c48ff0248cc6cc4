//! Scalar values parsed from text, and the column types that hold them without loss.

/// Every integer of smaller magnitude is exact as a double.
const EXACT_IN_DOUBLE: i64 = 1 << 53;

/// A value, in the narrowest type that its text can be parsed as.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    Null,
    /// A word such as `NA`: NULL among numbers, booleans or dates, and text among text.
    Missing,
    Boolean(bool),
    Integer(i64),
    Double(f64),
    Time(Time),
    /// A JSON array or object.
    Nested,
    Text,
}

/// A date, or a date with a time of day.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Time {
    /// Microseconds since 1970, in UTC if the value has a time zone.
    pub microseconds: i64,
    /// The nanoseconds past the last whole microsecond.
    pub nanoseconds: u16,
    pub time_part: TimePart,
}

/// Whether a date has a time of day, and in what kind of time zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimePart {
    Absent,
    /// A time with no zone.
    Local,
    Utc,
    /// A time with an offset from UTC other than zero.
    Offset,
}

impl TimePart {
    pub fn has_zone(self) -> bool {
        matches!(self, Self::Utc | Self::Offset)
    }
}

impl Time {
    const DAY: i64 = 86_400_000_000;

    /// The date that is `days` after the start of 1970.
    pub fn of_day(days: i32) -> Self {
        Self {
            microseconds: i64::from(days) * Self::DAY,
            nanoseconds: 0,
            time_part: TimePart::Absent,
        }
    }

    /// The days since 1970, if the value is a date with no time of day.
    pub fn as_date(self) -> Option<i32> {
        (self.time_part == TimePart::Absent).then_some((self.microseconds / Self::DAY) as i32)
    }

    /// The value for a column of timestamps, if such a column holds it without loss.
    pub fn as_timestamp(self, is_instant: bool, has_nanoseconds: bool) -> Option<i64> {
        if self.time_part.has_zone() != is_instant {
            None
        } else if has_nanoseconds {
            self.microseconds.checked_mul(1000)?.checked_add(self.nanoseconds.into())
        } else {
            (self.nanoseconds == 0).then_some(self.microseconds)
        }
    }
}

impl Value {
    /// Parses a number. The result is `Text` if parsing would lose a leading zero, a plus sign or
    /// digits of an integer.
    #[inline]
    pub fn number(text: &[u8]) -> Self {
        let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
        if has_leading_zero(digits) {
            return Self::Text;
        }
        if digits.iter().all(u8::is_ascii_digit) {
            let negated = digits.iter().try_fold(0_i64, |sum, digit| {
                sum.checked_mul(10)?.checked_sub(i64::from(digit - b'0'))
            });
            let integer = match text {
                [b'-', _, ..] => negated,
                [b'0'..=b'9', ..] => negated.and_then(i64::checked_neg),
                _ => None,
            };
            return integer.map_or(Self::Text, Self::Integer);
        }
        match fast_float2::parse::<f64, _>(text) {
            Ok(value) if value.is_finite() || digits[0].is_ascii_alphabetic() => {
                Self::Double(value)
            }
            _ => Self::Text,
        }
    }

    /// A double that is whole, as an integer. Any other value stays as it is.
    #[inline]
    pub fn narrowed(self) -> Self {
        match self {
            Self::Double(value)
                if value.abs() <= EXACT_IN_DOUBLE as f64
                    && (value as i64 as f64).to_bits() == value.to_bits() =>
            {
                Self::Integer(value as i64)
            }
            other => other,
        }
    }

    /// The value as a double, if that is exact.
    #[inline]
    pub fn as_double(self) -> Option<f64> {
        match self {
            Self::Double(value) => Some(value),
            Self::Integer(value) if value.unsigned_abs() <= EXACT_IN_DOUBLE as u64 => {
                Some(value as f64)
            }
            _ => None,
        }
    }
}

/// Parses the double at the start of `text`, and gives its length too. This fast path gives `None`
/// wherever [`Value::number`] might disagree with it.
#[inline]
pub fn leading_double(text: &[u8]) -> Option<(f64, usize)> {
    let digits = &text[usize::from(*text.first()? == b'-')..];
    if !digits.first()?.is_ascii_digit() || has_leading_zero(digits) {
        return None;
    }
    let (value, length) = fast_float2::parse_partial::<f64, _>(text).ok()?;
    (value.abs() < EXACT_IN_DOUBLE as f64).then_some((value, length))
}

/// The integer of up to 18 digits at the start of `text`, and its length.
#[inline]
pub fn leading_integer(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(*text.first()? == b'-');
    let digits = text[sign..].iter().take(18).take_while(|byte| byte.is_ascii_digit());
    let (value, count) =
        digits.fold((0, 0), |(sum, count), digit| (sum * 10 + i64::from(digit - b'0'), count + 1));
    let is_number = count > 0 && !has_leading_zero(&text[sign..]);
    is_number.then_some((if sign == 1 { -value } else { value }, sign + count))
}

#[inline]
fn has_leading_zero(digits: &[u8]) -> bool {
    matches!(digits, [b'0', b'0'..=b'9', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_lose_nothing() {
        for (text, value) in [
            ("0", Value::Integer(0)),
            ("-9223372036854775808", Value::Integer(i64::MIN)),
            ("9223372036854775807", Value::Integer(i64::MAX)),
            ("9223372036854775808", Value::Text),
            ("007", Value::Text),
            ("-01.5", Value::Text),
            ("+4420", Value::Text),
            ("+0.5", Value::Double(0.5)),
            ("1e3", Value::Double(1000.0)),
            ("1e999", Value::Text),
            ("-Infinity", Value::Double(f64::NEG_INFINITY)),
            ("2041-03-07", Value::Text),
            ("-", Value::Text),
            ("", Value::Text),
        ] {
            assert_eq!(Value::number(text.as_bytes()), value, "{text}");
            let is_whole = |length: usize| length == text.len();
            if let Some((fast, _)) = leading_double(text.as_bytes()).filter(|f| is_whole(f.1)) {
                assert_eq!(Some(fast), value.as_double(), "{text}");
            }
            if let Some((fast, _)) = leading_integer(text.as_bytes()).filter(|f| is_whole(f.1)) {
                assert_eq!(Value::Integer(fast), value, "{text}");
            }
        }
        assert_eq!(Value::Integer((1 << 53) + 1).as_double(), None);
    }
}
