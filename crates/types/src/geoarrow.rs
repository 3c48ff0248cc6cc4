//! Geometry as it leaves the engine: standard GeoArrow WKB, with the CRS in field metadata.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::Result;
use serde_json::{Map, Value};

use crate::{Crs, Edges, GeometryType, JsonType, unwrap_wkb};

const NAME_KEY: &str = "ARROW:extension:name";
const METADATA_KEY: &str = "ARROW:extension:metadata";
const WKB_EXTENSION: &str = "geoarrow.wkb";

/// The batch with every geometry, at any depth, as `geoarrow.wkb`, and all JSON as marked text.
/// Nothing is copied.
pub fn export(batch: &RecordBatch) -> Result<RecordBatch> {
    replace_columns(batch, &|field, array| {
        if JsonType::of(field.data_type()).is_some() {
            let texts = Arc::new(JsonType::unwrap(array)?);
            return Ok(Some((JsonType::exported_field(field.name()), texts)));
        }
        let Some(geometry) = GeometryType::of(field.data_type()) else { return Ok(None) };
        let field =
            Field::new(field.name(), DataType::BinaryView, true).with_metadata(metadata(&geometry));
        Ok(Some((field, Arc::new(unwrap_wkb(array)?))))
    })
}

fn metadata(geometry: &GeometryType) -> HashMap<String, String> {
    let mut details = Map::new();
    if let Some(crs) = geometry.crs.as_ref().map(Crs::as_str) {
        details.insert("crs".into(), serde_json::from_str(crs).unwrap_or_else(|_| crs.into()));
    }
    if geometry.edges == Edges::Spherical {
        details.insert("edges".into(), "spherical".into());
    }
    HashMap::from([
        (NAME_KEY.into(), WKB_EXTENSION.into()),
        (METADATA_KEY.into(), Value::from(details).to_string()),
    ])
}

/// A `geoarrow.wkb` field with its CRS in full, as a file should have it.
pub fn with_full_crs(field: &Field) -> Result<Field> {
    let Some(GeometryType { crs: Some(crs), edges }) = type_of(field)? else {
        return Ok(field.clone());
    };
    let crs = Some(Crs::from_canonical(&crs.to_projjson()?.to_string()));
    Ok(field.clone().with_metadata(metadata(&GeometryType { crs, edges })))
}

/// The geometry type of a `geoarrow.wkb` field.
pub fn type_of(field: &Field) -> Result<Option<GeometryType>> {
    Ok(encoded_type_of(field)?
        .filter(|(_, encoding)| encoding == "wkb")
        .map(|(geometry, _)| geometry))
}

/// The geometry type of any GeoArrow field, and its encoding, such as `wkb` or `multipoint`.
pub fn encoded_type_of(field: &Field) -> Result<Option<(GeometryType, String)>> {
    let name = field.metadata().get(NAME_KEY);
    let Some(encoding) = name.and_then(|name| name.strip_prefix("geoarrow.")) else {
        return Ok(None);
    };
    let details =
        field.metadata().get(METADATA_KEY).and_then(|text| serde_json::from_str(text).ok());
    let details: Value = details.unwrap_or_default();
    let crs = if details["crs"].is_null() { None } else { Crs::from_projjson(&details["crs"])? };
    Ok(Some((
        GeometryType { crs, edges: Edges::named(details["edges"].as_str()) },
        encoding.to_owned(),
    )))
}

/// Gives a column's new field and values, or `None` to leave it and look inside it.
pub type Replace<'a> = dyn Fn(&Field, &ArrayRef) -> Result<Option<(Field, ArrayRef)>> + 'a;

/// The batch with `replace` applied to each column, and within lists, maps and structs.
pub fn replace_columns(batch: &RecordBatch, replace: &Replace<'_>) -> Result<RecordBatch> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let (fields, arrays): (Vec<_>, Vec<_>) = columns
        .map(|(field, array)| replace_column(field, array, replace))
        .collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

fn replace_column(
    field: &FieldRef,
    array: &ArrayRef,
    replace: &Replace<'_>,
) -> Result<(FieldRef, ArrayRef)> {
    if let Some((field, array)) = replace(field, array)? {
        return Ok((Arc::new(field), array));
    }
    let mut data_type = field.data_type().clone();
    let mut children = match &data_type {
        DataType::Struct(fields) => fields.to_vec(),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => {
            vec![Arc::clone(item)]
        }
        _ => return Ok((Arc::clone(field), Arc::clone(array))),
    };
    let data = array.to_data();
    let mut values = data.child_data().to_vec();
    for (child, values) in children.iter_mut().zip(&mut values) {
        let (new_child, new_values) = replace_column(child, &make_array(values.clone()), replace)?;
        (*child, *values) = (new_child, new_values.to_data());
    }
    match &mut data_type {
        DataType::Struct(fields) => *fields = children.into(),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => {
            *item = children.remove(0);
        }
        _ => {}
    }
    let array =
        make_array(data.into_builder().data_type(data_type.clone()).child_data(values).build()?);
    Ok((Arc::new(Field::clone(field).with_data_type(data_type)), array))
}
