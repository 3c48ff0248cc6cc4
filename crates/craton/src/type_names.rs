//! Showing the geometry type by its SQL name in text that DataFusion wrote.

use craton_functions::GeometryType;
use datafusion::arrow::datatypes::{DataType, Schema};

const START: &str = "Struct(\"wkb\": BinaryView, \"crs\": ";

/// `text` with each geometry type spelled as in `GEOMETRY(EPSG:4326)`, and the types that it names.
pub(crate) fn respell(text: &str) -> (String, Vec<GeometryType>) {
    let mut pieces = text.split(START);
    let (mut respelled, mut types) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
    for piece in pieces {
        match read_label(piece) {
            Some((geometry, rest)) => {
                respelled += &format!("{geometry}{rest}");
                types.push(geometry);
            }
            None => respelled += &format!("{START}{piece}"),
        }
    }
    (respelled, types)
}

/// The type whose label starts `text`, and what follows the type.
fn read_label(text: &str) -> Option<(GeometryType, &str)> {
    if let Some(rest) = text.strip_prefix("Null)") {
        return Some((GeometryType::default(), rest));
    }
    let (label, rest) = text.strip_prefix("Struct(\"")?.split_once("\": Null))")?;
    Some((GeometryType::from_label(&label.replace("\\\"", "\""))?, rest))
}

/// A type as SQL spells it.
pub(crate) fn of(data_type: &DataType) -> String {
    respell(&data_type.to_string()).0
}

/// The name of each column, and its type as SQL spells it.
pub(crate) fn of_columns(schema: &Schema) -> Vec<(String, String)> {
    schema.fields().iter().map(|field| (field.name().clone(), of(field.data_type()))).collect()
}
