//! `to_char` of numbers, for templates such as `FM9,990.00`.
//!
//! The arguments are a float or the digits of an exact number, and the template.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err, not_impl_datafusion_err};

use super::casts::to_texts;
use super::kernel::{Call, Kernel};

pub(super) static FORMAT_NUMBER: Kernel =
    Kernel::new("format_number", |_| Some(DataType::Utf8View), format).with_options(&[1]);

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// A minus or a space, just before the first digit.
    Default,
    /// `S`, before or after the digits.
    Leading,
    Trailing,
    /// `MI`, after the digits.
    TrailingMinus,
}

struct Template {
    /// False with `FM`.
    is_padded: bool,
    sign: Sign,
    prefix: String,
    /// The `9`s, `0`s and commas before the point.
    whole: String,
    /// The `9`s and `0`s after the point, if there is one.
    decimals: Option<String>,
    suffix: String,
}

fn format(call: &Call) -> Result<ArrayRef> {
    let text = call.option(1)?;
    let template = Template::parse(text).ok_or_else(|| {
        not_impl_datafusion_err!(
            "the template {text:?} for a number\n\
             help: use FM, 9, 0, a point, commas, and S or MI for the sign, as in 'FM9,990.00'"
        )
    })?;
    if !call.data_type(0)?.is_floating() {
        return to_texts(call.texts(0)?.iter(), |digits, out| {
            template.write(digits, template.scale(), false, out)
        });
    }
    let precision: usize = if call.data_type(0)? == DataType::Float32 { 6 } else { 15 };
    to_texts(call.values::<Float64Type>(0)?.iter(), |number, out| {
        // PostgreSQL gives a float no more decimals than it has significant digits for.
        let whole_digits = format!("{:.0}", number.abs()).len();
        let scale = template.scale().min(precision.saturating_sub(whole_digits));
        template.write(&format!("{number:.scale$}"), scale, true, out)
    })
}

impl Template {
    fn parse(text: &str) -> Option<Self> {
        let upper = text.to_ascii_uppercase();
        let plain = upper.replace("FM", "").replace('G', ",").replace('D', ".");
        let start = plain.find(['9', '0', '.'])?;
        let end = plain.rfind(['9', '0', '.'])? + 1;
        let prefix = &plain[..start];
        let suffix = &plain[end..];
        let (sign, prefix, suffix) = if let Some(prefix) = prefix.strip_suffix('S') {
            (Sign::Leading, prefix, suffix)
        } else if let Some(suffix) = suffix.strip_prefix('S') {
            (Sign::Trailing, prefix, suffix)
        } else if let Some(suffix) = suffix.strip_prefix("MI") {
            (Sign::TrailingMinus, prefix, suffix)
        } else {
            (Sign::Default, prefix, suffix)
        };
        let digits = &plain[start..end];
        let (whole, decimals) =
            digits.split_once('.').map_or((digits, None), |it| (it.0, Some(it.1)));
        let is_literal =
            |text: &str| !text.contains(|it: char| it.is_alphabetic() || "\",\\".contains(it));
        let is_valid = whole.chars().all(|it| "90,".contains(it))
            && decimals.is_none_or(|it| !it.is_empty() && it.chars().all(|it| "90".contains(it)))
            && !whole.is_empty()
            && is_literal(prefix)
            && is_literal(suffix);
        is_valid.then(|| Self {
            is_padded: !upper.contains("FM"),
            sign,
            prefix: prefix.to_owned(),
            whole: whole.to_owned(),
            decimals: decimals.map(str::to_owned),
            suffix: suffix.to_owned(),
        })
    }

    fn scale(&self) -> usize {
        self.decimals.as_ref().map_or(0, String::len)
    }

    fn write(&self, number: &str, scale: usize, is_float: bool, out: &mut String) -> Result<()> {
        let Some((whole, decimals)) = rounded(number.trim_start_matches('-'), scale) else {
            return exec_err!("to_char cannot format {number}");
        };
        let is_zero = whole.is_empty() && decimals.bytes().all(|digit| digit == b'0');
        let is_negative = number.starts_with('-') && (is_float || !is_zero);
        let places = self.whole.replace(',', "").len();
        let overflows = whole.len() > places;

        let mut decimals = if overflows { "#".repeat(self.scale()) } else { decimals };
        if !self.is_padded {
            let required =
                self.decimals.as_ref().and_then(|it| it.rfind('0')).map_or(0, |it| it + 1);
            decimals.truncate(decimals.trim_end_matches('0').len().max(required));
        }
        let whole = match whole.as_str() {
            _ if overflows => "#".repeat(places),
            "" if decimals.is_empty() => "0".to_owned(),
            _ => whole,
        };
        let mut shown = String::new();
        let padded = format!("{whole:>places$}");
        let mut digits = padded.chars();
        for position in self.whole.chars() {
            let is_started = !shown.is_empty();
            match if position == ',' { None } else { digits.next() } {
                None => shown.extend(is_started.then_some(',')),
                Some(' ') => shown.extend((is_started || position == '0').then_some('0')),
                digit => shown.extend(digit),
            }
        }

        let space = if self.is_padded { " " } else { "" };
        let minus = if is_negative { "-" } else { space };
        let either = if is_negative { "-" } else { "+" };
        let (before, after) = match self.sign {
            Sign::Default => (minus, ""),
            Sign::Leading => (either, ""),
            Sign::Trailing => ("", either),
            Sign::TrailingMinus => ("", minus),
        };
        let padding = space.repeat(self.whole.len() - shown.len());
        let point = if self.decimals.is_some() && scale > 0 { "." } else { "" };
        out.extend([&self.prefix, &padding, before, &shown, point, &decimals, after, &self.suffix]);
        Ok(())
    }
}

/// The digits before the point, with no leading zero, and `scale` digits after it. Halves round up.
fn rounded(number: &str, scale: usize) -> Option<(String, String)> {
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = format!("0{whole}{decimals:0<width$}", width = scale + 1).into_bytes();
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let point = whole.len() + 1;
    let rounds_up = digits[point + scale] >= b'5';
    digits.truncate(point + scale);
    if rounds_up {
        let position = digits.iter().rposition(|digit| *digit != b'9')?;
        digits[position] += 1;
        digits[position + 1..].fill(b'0');
    }
    let digits = String::from_utf8(digits).ok()?;
    Some((digits[..point].trim_start_matches('0').to_owned(), digits[point..].to_owned()))
}
