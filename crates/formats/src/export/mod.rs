//! Turning the values of a result whose geometry is GeoArrow into text, for any output.

pub(crate) mod json;
pub(crate) mod xml;

use std::sync::Arc;

use craton_geometry::{Geometry, wkt};
use craton_types::{geoarrow, query_error};
use datafusion::arrow::array::{
    ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder,
};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
pub use json::nested_as_text;

use crate::names::with_distinct_names;

/// The batch with its geometry as WKT, its intervals as PostgreSQL spells them, and no name twice.
pub fn readable(batch: &RecordBatch) -> Result<RecordBatch> {
    let as_wkt = |field: &Field, array: &ArrayRef| {
        geometry_as_text(field, array, |geometry, text| wkt::write(geometry, None, text))
    };
    let as_text = |field: &Field, array: &ArrayRef| match as_wkt(field, array)? {
        None => craton_dialect::intervals_as(field, array, &DataType::Utf8View),
        wkt => Ok(wkt),
    };
    with_distinct_names(&geoarrow::replace_columns(batch, &as_text)?)
}

pub(crate) fn text_column(field: &Field, texts: StringViewArray) -> Option<(Field, ArrayRef)> {
    Some((Field::new(field.name(), DataType::Utf8View, true), Arc::new(texts)))
}

pub(crate) fn geometry_as_text(
    field: &Field,
    array: &ArrayRef,
    write: impl Fn(Geometry<'_>, &mut String),
) -> Result<Option<(Field, ArrayRef)>> {
    let (Some(_), Some(values)) = (geoarrow::type_of(field)?, array.as_binary_view_opt()) else {
        return Ok(None);
    };
    let mut texts = StringViewBuilder::with_capacity(array.len());
    let mut text = String::new();
    for bytes in values {
        let Some(bytes) = bytes else {
            texts.append_null();
            continue;
        };
        text.clear();
        write(Geometry::reopen(bytes).map_err(query_error)?, &mut text);
        texts.try_append_value(&text)?;
    }
    Ok(text_column(field, texts.finish()))
}
