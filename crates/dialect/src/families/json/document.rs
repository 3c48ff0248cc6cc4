//! Reading JSON text without building a tree. A value is the slice of the text that holds it.

use std::borrow::Cow;
use std::fmt::Write;

use craton_geometry::GeometryError;
use craton_geometry::geojson::{Json, JsonString};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::error::DataFusionError;

/// The greatest exponent that `jsonb` writes out in digits.
const MAX_EXPONENT: i32 = 10_000;

/// The kinds of value, in the order in which `jsonb` sorts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::String => "string",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

/// One JSON value, whose syntax and depth have been checked.
#[derive(Debug, Clone, Copy)]
pub(super) struct Value<'a>(&'a str);

pub(super) type Member<'a> = (Cow<'a, str>, Value<'a>);

fn invalid(cause: GeometryError) -> DataFusionError {
    exec_datafusion_err!("invalid JSON: {cause}")
}

fn decoded<'a>(string: JsonString<'a>, written: &'a str) -> Cow<'a, str> {
    if written.contains('\\') {
        return string.decode(&mut String::new()).to_owned().into();
    }
    written.trim_start_matches([' ', '\n', '\r', '\t'])[1..]
        .split('"')
        .next()
        .unwrap_or_default()
        .into()
}

impl<'a> Value<'a> {
    pub const NULL: Self = Self("null");

    pub fn parse(text: &'a str) -> Result<Self> {
        let mut json = Json::new(text, 0);
        let value = json.value().map_err(invalid)?;
        json.expect_end().map_err(invalid)?;
        Ok(Self(value))
    }

    /// The value as it is written.
    pub fn json(self) -> &'a str {
        self.0
    }

    pub fn kind(self) -> Kind {
        match self.0.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'n') => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// The value as SQL text: a string without its quotes, and `None` for null.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self.kind() {
            Kind::Null => None,
            Kind::String => Some(decoded(Json::new(self.0, 0).string().ok()?, self.0)),
            _ => Some(self.0.into()),
        }
    }

    /// The elements of an array. Any other value has none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let mut json = Json::new(self.0, 0);
        let mut has_more = json.take(b'[') && !json.take(b']');
        std::iter::from_fn(move || {
            let element = has_more.then(|| json.value().ok())??;
            has_more = json.take(b',');
            Some(Self(element))
        })
    }

    /// The members of an object, as they are written. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        let mut json = Json::new(self.0, 0);
        let mut has_more = json.take(b'{') && !json.take(b'}');
        std::iter::from_fn(move || {
            let start = json.position();
            let key = has_more.then(|| json.key().ok())??;
            let key = decoded(key, &self.0[start..json.position()]);
            let value = json.value().ok()?;
            has_more = json.take(b',');
            Some((key, Self(value)))
        })
    }

    /// The members as `jsonb` keeps them: shorter keys first, and only the last of each key.
    pub fn sorted_members(self) -> Vec<Member<'a>> {
        let mut members: Vec<_> = self.members().collect();
        members.reverse();
        members.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        members.dedup_by(|(a, _), (b, _)| a == b);
        members
    }

    /// The last member that has this key.
    pub fn member(self, key: &str) -> Option<Self> {
        self.members().filter(|(name, _)| name == key).last().map(|(_, value)| value)
    }

    /// The position of the element at `index`, which counts from the end if it is negative.
    pub fn position_of(self, index: i64) -> i64 {
        if index < 0 { self.elements().count() as i64 + index } else { index }
    }

    pub fn element(self, index: i64) -> Option<Self> {
        self.elements().nth(self.position_of(index).try_into().ok()?)
    }

    /// One step of a path: the member of that key, or the element at that number.
    pub fn child(self, step: &str) -> Option<Self> {
        match self.kind() {
            Kind::Array => self.element(step.parse().ok()?),
            _ => self.member(step),
        }
    }

    /// Appends the value as `jsonb` spells it.
    pub fn write_normalized(self, out: &mut String) -> Result<()> {
        match self.kind() {
            Kind::Object => {
                write_object(self.sorted_members(), ", ", ": ", out, Self::write_normalized)
            }
            Kind::Array => write_array(self.elements(), ", ", out, Self::write_normalized),
            Kind::String => write_string(&self.text().unwrap_or_default(), out),
            Kind::Number => write_digits(self.0, out),
            Kind::Null | Kind::Boolean => self.write(out),
        }
    }

    /// Appends the value as it is written.
    pub fn write(self, out: &mut String) -> Result<()> {
        out.push_str(self.0);
        Ok(())
    }

    /// Appends bytes that are equal where `jsonb` values are, and that sort as they do.
    pub fn write_key(self, out: &mut Vec<u8>) -> Result<()> {
        let write_text = |text: &str, out: &mut Vec<u8>| out.extend(text.bytes().chain([0]));
        out.push(self.kind() as u8);
        match self.kind() {
            Kind::Null => {}
            Kind::String | Kind::Boolean => write_text(&self.text().unwrap_or_default(), out),
            Kind::Number => {
                let mut digits = String::new();
                write_digits(self.0, &mut digits)?;
                let bits = digits.parse::<f64>().unwrap_or_default().to_bits();
                out.extend(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }.to_be_bytes());
                // The digits distinguish numbers that round to the same double.
                let whole = digits.trim_end_matches('0').trim_end_matches('.');
                write_text(if digits.contains('.') { whole } else { &digits }, out);
            }
            Kind::Array => {
                out.extend((self.elements().count() as u64).to_be_bytes());
                self.elements().try_for_each(|element| element.write_key(out))?;
            }
            Kind::Object => {
                let members = self.sorted_members();
                out.extend((members.len() as u64).to_be_bytes());
                for (key, value) in members {
                    write_text(&key, out);
                    value.write_key(out)?;
                }
            }
        }
        Ok(())
    }

    /// Whether `part` is this value with some of its members and elements left out, at any depth.
    pub fn contains(self, part: Self) -> bool {
        match (self.kind(), part.kind()) {
            (Kind::Object, Kind::Object) => (part.sorted_members().into_iter())
                .all(|(key, part)| self.member(&key).is_some_and(|own| own.contains(part))),
            (Kind::Array, Kind::Array) => {
                part.elements().all(|part| self.elements().any(|own| own.contains(part)))
            }
            (own, other) if own != other => false,
            _ => {
                let key = |value: Self| {
                    let mut key = Vec::new();
                    value.write_key(&mut key).ok().map(|()| key)
                };
                self.0 == part.0 || key(self) == key(part)
            }
        }
    }
}

pub(super) fn write_string(text: &str, out: &mut String) -> Result<()> {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        return Ok(write!(out, "{}", serde_json::Value::from(text))?);
    }
    Ok(write!(out, "\"{text}\"")?)
}

pub(super) fn write_array<T>(
    elements: impl IntoIterator<Item = T>,
    comma: &str,
    out: &mut String,
    mut write: impl FnMut(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push('[');
    for (position, element) in elements.into_iter().enumerate() {
        out.push_str(if position == 0 { "" } else { comma });
        write(element, out)?;
    }
    out.push(']');
    Ok(())
}

pub(super) fn write_object<K: AsRef<str>, T>(
    members: impl IntoIterator<Item = (K, T)>,
    comma: &str,
    colon: &str,
    out: &mut String,
    mut write: impl FnMut(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push('{');
    for (position, (key, value)) in members.into_iter().enumerate() {
        out.push_str(if position == 0 { "" } else { comma });
        write_string(key.as_ref(), out)?;
        out.push_str(colon);
        write(value, out)?;
    }
    out.push('}');
    Ok(())
}

/// Appends a number without an exponent, and with as many decimal places as it was written with.
fn write_digits(number: &str, out: &mut String) -> Result<()> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let unsigned = mantissa.trim_start_matches(['-', '+']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    let exponent =
        exponent.parse::<i32>().ok().filter(|it| (-MAX_EXPONENT..=MAX_EXPONENT).contains(it));
    let (Some(exponent), true) = (exponent, digits.bytes().all(|digit| digit.is_ascii_digit()))
    else {
        return exec_err!("jsonb cannot hold the number {number}");
    };
    let places = fraction.len() as i64 - i64::from(exponent);
    let zeros = "0".repeat(usize::try_from(-places).unwrap_or(0));
    let digits = digits + &zeros;
    let digits = digits.trim_start_matches('0');
    if mantissa.starts_with('-') && !digits.is_empty() {
        out.push('-');
    }
    let places = usize::try_from(places).unwrap_or(0);
    let padded = "0".repeat((places + 1).saturating_sub(digits.len())) + digits;
    let (whole, fraction) = padded.split_at(padded.len() - places);
    out.extend([whole, if places == 0 { "" } else { "." }, fraction]);
    Ok(())
}
