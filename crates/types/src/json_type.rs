//! The SQL types `json` and `jsonb`.
//!
//! Both hold text. As with geometry, that text is wrapped in a struct, because DataFusion keeps a
//! data type where it would drop a field's metadata. It leaves the engine as Arrow's JSON text.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StructArray};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;

/// The key and value of the metadata that marks a column of text as JSON.
pub const JSON_MARK: (&str, &str) = ("ARROW:extension:name", "arrow.json");

/// Which of the two types of JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonType {
    /// `json`: the text as it was written.
    Json,
    /// `jsonb`: the text with PostgreSQL's order of keys and spacing, and no repeated key.
    Jsonb,
}

impl JsonType {
    /// The JSON type that `data_type` stands for, if it is one.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let DataType::Struct(fields) = data_type else { return None };
        let [text] = &fields[..] else { return None };
        [Self::Json, Self::Jsonb].into_iter().find(|json| {
            text.name() == json.field_name() && *text.data_type() == DataType::Utf8View
        })
    }

    /// Its Arrow type.
    pub fn data_type(self) -> DataType {
        DataType::Struct(self.fields())
    }

    /// A column of this type over `texts`, without copying them.
    pub fn wrap(self, texts: StringViewArray) -> ArrayRef {
        let nulls = texts.nulls().cloned();
        Arc::new(StructArray::new(self.fields(), vec![Arc::new(texts)], nulls))
    }

    /// The texts of a column of either type, or of a column of texts.
    pub fn unwrap(array: &ArrayRef) -> Result<StringViewArray> {
        let Some(parent) = array.as_struct_opt() else { return Ok(array.as_string_view().clone()) };
        let texts = parent.column(0);
        if parent.nulls() == texts.nulls() {
            return Ok(texts.as_string_view().clone());
        }
        Ok(nullif(texts, &is_null(parent)?)?.as_string_view().clone())
    }

    /// Whether `field` is text that is marked as JSON, as the nested values of a JSON file are.
    pub fn is_marked(field: &Field) -> bool {
        field.metadata().get(JSON_MARK.0).is_some_and(|name| name == JSON_MARK.1)
    }

    /// The field of marked text as which a column of JSON leaves the engine.
    pub(crate) fn exported_field(name: &str) -> Field {
        let mark = HashMap::from([(JSON_MARK.0.to_owned(), JSON_MARK.1.to_owned())]);
        Field::new(name, DataType::Utf8View, true).with_metadata(mark)
    }

    fn field_name(self) -> &'static str {
        match self {
            Self::Json => "json text",
            Self::Jsonb => "jsonb text",
        }
    }

    fn fields(self) -> Fields {
        vec![Field::new(self.field_name(), DataType::Utf8View, true)].into()
    }
}
