//! Inferring and parsing the arrays and objects that are read as lists and structs.

use craton_geometry::geojson::{Json, read_next};

use super::decode::string_value;
use super::feature::Property;
use super::inferrer::not_finite;
use crate::error::ParseError;
use crate::options::Dates;
use crate::text::batch::NestedBuilder;
use crate::text::geometry::is_geometry_heading;
use crate::text::nested_type::{MAX_MEMBERS, NestedProfile};
use crate::text::profile::{ColumnProfile, LexicalForm};
use crate::value::Value;

/// Values that are nested deeper than this stay JSON text.
const MAX_DEPTH: usize = 16;

/// Consumes the array or object under `key`, and adds what it contains to `contents`.
pub fn infer(
    key: &str,
    json: &mut Json<'_>,
    contents: &mut NestedProfile,
    dates: Dates,
    depth: usize,
) -> Result<(), ParseError> {
    let is_object = json.peek() == Some(b'{');
    // A GeoJSON geometry stays text, which is what ST_GeomFromGeoJSON takes.
    let mut ahead = *json;
    let is_geometry =
        is_object && is_geometry_heading(key) && read_next(&mut ahead, &mut Vec::new()).is_ok();
    contents.stays_text |= is_geometry || depth == MAX_DEPTH;
    if contents.stays_text {
        json.value()?;
        return Ok(());
    }
    if !is_object {
        let items = contents.items.get_or_insert_default();
        return json.array(|json| infer_value("", json, items, dates, depth + 1));
    }
    let NestedProfile { members, stays_text, .. } = contents;
    let members = members.get_or_insert_default();
    let mut is_present = [false; MAX_MEMBERS];
    let mut likely = 0;
    let mut scratch = String::new();
    json.object(|json, name| {
        let name = name.decode(&mut scratch);
        if !*stays_text {
            let index = members.index_of(name, likely);
            likely = index + 1;
            if index < MAX_MEMBERS && !is_present[index] {
                is_present[index] = true;
                return infer_value(name, json, &mut members.profiles[index], dates, depth + 1);
            }
            *stays_text = true;
        }
        json.value()?;
        Ok(())
    })
}

/// Consumes an item or a member, and adds it to `profile`.
fn infer_value(
    key: &str,
    json: &mut Json<'_>,
    profile: &mut ColumnProfile,
    dates: Dates,
    depth: usize,
) -> Result<(), ParseError> {
    if matches!(json.peek(), Some(b'[' | b'{')) {
        profile.add(LexicalForm::Nested, "");
        return infer(key, json, profile.contents.get_or_insert_default(), dates, depth);
    }
    let mut scratch = String::new();
    let scalar = Property::read(json, &mut scratch)?;
    let is_read = |form: &LexicalForm| {
        form.as_time().is_some_and(|time_form| time_form.date_format.is_read_by(Some(dates)))
    };
    let form = match scalar.value() {
        Value::Text if not_finite(scalar.text).is_some() => Some(LexicalForm::NotFinite),
        Value::Text => {
            LexicalForm::of_date(scalar.text).filter(is_read).or(Some(LexicalForm::Word))
        }
        value => LexicalForm::of(value),
    };
    if let Some(form) = form {
        profile.add(form, scalar.text);
    }
    Ok(())
}

/// Consumes a value, and appends it. Anything that the builder's type cannot hold is a schema
/// mismatch.
pub fn append(
    json: &mut Json<'_>,
    builder: &mut NestedBuilder,
    dates: Dates,
    scratch: &mut String,
) -> Result<(), ParseError> {
    if json.take_null() {
        builder.append_null();
        return Ok(());
    }
    let mut start = *json;
    let mut mismatch = |context: &str| match start.value() {
        Ok(text) => ParseError::mismatched_value(text, context),
        Err(cause) => ParseError::from(cause),
    };
    match builder {
        NestedBuilder::Scalar { column_type, values } => {
            let scalar = Property::read(json, scratch)?;
            values.append(scalar.text, || match scalar.value() {
                Value::Text => string_value(scalar.text, *column_type, dates),
                value => value,
            })?;
        }
        NestedBuilder::List { items, lengths, is_valid, .. } => {
            if json.peek() != Some(b'[') {
                return Err(mismatch("where the sampled rows have only arrays"));
            }
            let before = items.rows();
            json.array(|json| append(json, items, dates, scratch))?;
            lengths.push(items.rows() - before);
            is_valid.push(true);
        }
        NestedBuilder::Struct { names, members, is_valid, .. } => {
            if json.peek() != Some(b'{') {
                return Err(mismatch("where the sampled rows have only objects"));
            }
            let row = is_valid.len();
            let mut likely = 0;
            json.object(|json, name| {
                let Some(index) = names.find(name.decode(scratch), likely) else {
                    return Err(mismatch("with a key that the sampled rows lack"));
                };
                if members[index].rows() > row {
                    return Err(mismatch("with a repeated key"));
                }
                likely = index + 1;
                append(json, &mut members[index], dates, scratch)
            })?;
            for member in members.iter_mut().filter(|member| member.rows() == row) {
                member.append_null();
            }
            is_valid.push(true);
        }
    }
    Ok(())
}
