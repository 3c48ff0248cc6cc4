//! The grammar of one feature.

use craton_geometry::geojson::{Json, kind_named};

use crate::error::{ParseError, excerpt};
use crate::text::columns::GEOMETRY;
use crate::value::Value;

/// Receives the parts of features. A method that is given the cursor must consume one value.
pub trait FeatureVisitor {
    fn id(&mut self, json: &mut Json<'_>) -> Result<(), ParseError>;

    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), ParseError>;

    /// Not called for a null geometry.
    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), ParseError>;

    /// Called with the JSON text of a `crs` member.
    fn crs(&mut self, member: &str) -> Result<(), ParseError>;

    /// Called for a member that has no column.
    fn pass_over(&mut self, _key: &str) {}

    fn end_feature(&mut self);

    fn is_full(&self) -> bool;
}

/// Consumes a feature, or a geometry that stands for a feature without properties.
pub fn read(
    json: &mut Json<'_>,
    visitor: &mut impl FeatureVisitor,
    flattens: bool,
) -> Result<(), ParseError> {
    let start = *json;
    let mut is_feature = false;
    let mut is_geometry = false;
    let mut key_scratch = String::new();
    let mut scratch = String::new();
    json.object(|json, key| {
        match key.decode(&mut key_scratch) {
            "type" => match json.string()?.decode(&mut scratch) {
                name if name.eq_ignore_ascii_case("Feature") => is_feature = true,
                name if kind_named(name).is_some() => is_geometry = true,
                name => {
                    let cause = format!("expected a Feature, found the type {}", excerpt(name));
                    return Err(ParseError::new(cause));
                }
            },
            "geometry" => {
                is_feature = true;
                if !json.take_null() {
                    visitor.geometry(json).map_err(|error| error.column(GEOMETRY))?;
                }
            }
            "properties" if json.take_null() => {}
            // PHP writes an empty map as an empty array.
            "properties" if json.take(b'[') => json.expect(b']')?,
            "properties" if flattens => flat_members(json, &mut String::new(), 0, visitor)?,
            "properties" => json.object(|json, key| {
                let key = key.decode(&mut scratch);
                visitor.property(key, json).map_err(|error| error.column(key))
            })?,
            "id" => visitor.id(json).map_err(|error| error.column("id"))?,
            "crs" => visitor.crs(json.value()?)?,
            other => {
                visitor.pass_over(other);
                json.value()?;
            }
        }
        Ok(())
    })?;
    if is_geometry {
        *json = start;
        visitor.geometry(json).map_err(|error| error.column(GEOMETRY))?;
    } else if !is_feature {
        return Err(ParseError::new(
            "expected a Feature, found an object with no type and no geometry",
        )
        .help("to have the members of each object as columns, use read(..., features => false)"));
    }
    visitor.end_feature();
    Ok(())
}

/// Consumes an object, and visits its members with `path` before their names. The member `b` of a
/// nested object `a` is named `a.b`.
pub fn flat_members(
    json: &mut Json<'_>,
    path: &mut String,
    depth: usize,
    visitor: &mut impl FeatureVisitor,
) -> Result<(), ParseError> {
    /// Deeper objects stay JSON text.
    const MAX_DEPTH: usize = 32;
    /// So do objects with a longer path than this, since every member would repeat it.
    const MAX_PATH_BYTES: usize = 1024;
    let start = path.len();
    let mut scratch = String::new();
    json.object(|json, key| {
        path.truncate(start);
        path.push_str(key.decode(&mut scratch));
        if json.peek() != Some(b'{') || depth == MAX_DEPTH || path.len() > MAX_PATH_BYTES {
            return visitor.property(path, json).map_err(|error| error.column(path));
        }
        path.push('.');
        flat_members(json, path, depth + 1, visitor)
    })
}

/// The value of a property or an id.
pub struct Property<'a> {
    /// A string's value, or the JSON text of anything else.
    pub text: &'a str,
    is_string: bool,
}

impl<'a> Property<'a> {
    #[inline]
    pub fn read<'j: 'a>(json: &mut Json<'j>, scratch: &'a mut String) -> Result<Self, ParseError> {
        Ok(match json.peek() {
            Some(b'"') => Self { text: json.string()?.decode(scratch), is_string: true },
            Some(b'[' | b'{') => Self { text: compact(json.value()?, scratch), is_string: false },
            _ => Self { text: json.value()?, is_string: false },
        })
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        !self.is_string && self.text == "null"
    }

    #[inline]
    pub fn value(&self) -> Value {
        match self.text {
            _ if self.is_string => Value::Text,
            "null" => Value::Null,
            "true" => Value::Boolean(true),
            "false" => Value::Boolean(false),
            nested if nested.starts_with(['[', '{']) => Value::Nested,
            number => Value::number(number.as_bytes()),
        }
    }
}

/// Valid JSON without the white space between its tokens, so that indentation changes no value.
fn compact<'a>(text: &str, scratch: &'a mut String) -> &'a str {
    scratch.clear();
    let mut start = 0;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for (at, byte) in text.bytes().enumerate() {
        if !is_in_string && byte.is_ascii_whitespace() {
            scratch.push_str(&text[start..at]);
            start = at + 1;
        }
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
    scratch.push_str(&text[start..]);
    scratch
}
