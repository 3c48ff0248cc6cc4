//! Making a column's values: by a cast, from the parts of a map, or from the text that DuckDB shows.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryViewArray, ListArray, MapArray, StringViewArray, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, exec_datafusion_err, internal_err};

use super::columns::StoredColumn;

/// A cast that fails where it would otherwise give NULL.
pub(super) fn strict_cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Maps whose entries are described by `entries`, from all their keys and all their values.
pub(super) fn maps(
    entries: FieldRef,
    offsets: OffsetBuffer<i32>,
    sides: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = entries.data_type() else {
        return internal_err!("the entries of a map are no struct");
    };
    let sides = sides.iter().zip(fields).map(|(side, field)| strict_cast(side, field.data_type()));
    let pairs = StructArray::try_new(fields.clone(), sides.collect::<Result<_>>()?, None)?;
    Ok(Arc::new(MapArray::try_new(entries, offsets, pairs, nulls, false)?))
}

/// The values of `column` that DuckDB shows as `texts`, in the type of its field with ids.
pub(super) fn parse(texts: Vec<Option<String>>, column: &StoredColumn) -> Result<ArrayRef> {
    let data_type = column.field(true).data_type().clone();
    let nulls = Some(NullBuffer::from_iter(texts.iter().map(Option::is_some)));
    let members = || -> Vec<Vec<&str>> {
        texts.iter().map(|text| text.as_deref().map(members_of).unwrap_or_default()).collect()
    };
    let offsets = |members: &[Vec<&str>]| OffsetBuffer::from_lengths(members.iter().map(Vec::len));
    Ok(match (data_type, &column.children[..]) {
        (DataType::List(item), [child]) => {
            let members = members();
            let values = parse(members.iter().flatten().map(|it| value_of(it)).collect(), child)?;
            Arc::new(ListArray::try_new(item, offsets(&members), values, nulls)?)
        }
        (DataType::Struct(fields), children) => {
            let members = members();
            let field = |(position, child)| {
                let value =
                    |row: &Vec<&str>| value_of(split(row.get::<usize>(position)?, ':', 2).pop()?);
                parse(members.iter().map(value).collect(), child)
            };
            let arrays = children.iter().enumerate().map(field).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields, arrays, nulls)?)
        }
        (DataType::Map(entries, _), children) => {
            let members = members();
            let side = |(position, child)| {
                let value = |entry: &&str| value_of(split(entry, '=', 2).get::<usize>(position)?);
                parse(members.iter().flatten().map(value).collect(), child)
            };
            let arrays = children.iter().enumerate().map(side).collect::<Result<_>>()?;
            maps(entries, offsets(&members), arrays, nulls)?
        }
        (DataType::BinaryView, _) => Arc::new(BinaryViewArray::from_iter(
            texts.iter().map(|text| text.as_deref().map(unescape)),
        )),
        (data_type, _) => {
            let texts: ArrayRef = Arc::new(StringViewArray::from(texts.clone()));
            strict_cast(&texts, &data_type).map_err(|cause| {
                exec_datafusion_err!("column {}: {}", column.name, cause.message())
            })?
        }
    })
}

/// What is between the commas of `[a, b]` or `{a, b}`.
fn members_of(text: &str) -> Vec<&str> {
    let inner = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
    if inner.is_empty() { Vec::new() } else { split(inner, ',', usize::MAX) }
}

/// `text` cut into up to `most` pieces, at each `separator` that is in no quotes and no brackets.
fn split(text: &str, separator: char, most: usize) -> Vec<&str> {
    let mut depth = 0_i32;
    let mut is_quoted = false;
    let mut is_escaped = false;
    let pieces = text.splitn(most, |letter| {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' if is_quoted => is_escaped = true,
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '[' | '{' | '(' => depth += 1,
            ']' | '}' | ')' => depth -= 1,
            _ => return letter == separator && depth == 0,
        }
        false
    });
    pieces.map(|piece| piece.trim_start_matches(' ')).collect()
}

/// The text of a member, which is quoted only if it could otherwise be misread.
fn value_of(member: &str) -> Option<String> {
    let Some(inner) = member.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) else {
        return (member != "NULL").then(|| member.to_owned());
    };
    let mut is_escaped = false;
    let is_kept = |letter: &char| {
        is_escaped = !is_escaped && *letter == '\\';
        !is_escaped
    };
    Some(inner.chars().filter(is_kept).collect())
}

/// The bytes of a text in which `\xFF` stands for any byte that is not printable.
fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split("\\x");
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).unwrap_or(("", piece));
        bytes.extend(u8::from_str_radix(digits, 16).ok());
        bytes.extend(rest.bytes());
    }
    bytes
}
