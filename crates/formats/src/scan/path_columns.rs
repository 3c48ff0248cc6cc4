//! The columns that come from a file's path: Hive partition columns (`key=value` folders), and the
//! source column.

use std::collections::HashMap;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue, plan_err};
use percent_encoding::percent_decode_str;

use crate::input::Input;

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The columns whose values come from the files' paths.
pub(super) struct PathColumns {
    pub fields: Vec<Field>,
    /// For each file, its value in each of the fields.
    pub values: Vec<Vec<ScalarValue>>,
}

impl PathColumns {
    /// Finds the path columns of `input`. A partition key that is also a column of the files is
    /// ignored.
    pub fn new(input: &Input<'_>, stored: &Schema) -> Result<Self> {
        let is_stored = |name: &str| {
            stored.fields().iter().any(|field| field.name().eq_ignore_ascii_case(name))
        };
        let mut keys: Vec<&str> = Vec::new();
        let mut folders: Vec<HashMap<&str, &str>> = Vec::new();
        for source in &input.sources {
            let parts = source.name().rsplit_once('/').map_or("", |(folder, _)| folder).split('/');
            let pairs =
                parts.filter_map(|part| part.split_once('=')).filter(|(key, _)| !key.is_empty());
            for (key, _) in pairs.clone() {
                keys.extend((!keys.contains(&key) && !is_stored(key)).then_some(key));
            }
            folders.push(pairs.filter(|(_, value)| *value != HIVE_NULL).collect());
        }

        let mut path_columns = Self { fields: Vec::new(), values: vec![Vec::new(); folders.len()] };
        for key in &keys {
            let texts = folders.iter().map(|folder| folder.get(key).copied());
            // As in text files, a number with a leading zero stays text.
            let number =
                |text: &str| text.parse::<i64>().ok().filter(|number| number.to_string() == text);
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            if texts.clone().flatten().all(|text| number(text).is_some()) {
                path_columns.add(
                    key,
                    DataType::Int64,
                    texts.map(|text| ScalarValue::Int64(text.and_then(number))),
                )
            } else {
                path_columns.add(
                    key,
                    DataType::Utf8View,
                    texts.map(|text| ScalarValue::Utf8View(text.map(decoded))),
                )
            }
        }
        if let Some(name) = &input.options.source_column {
            if is_stored(name) || keys.contains(&name.as_str()) {
                return plan_err!(
                    "{} has a column {name} already\nhelp: give the source column another name",
                    input.name
                );
            }
            let names = input
                .sources
                .iter()
                .map(|source| ScalarValue::Utf8View(Some(source.label.clone())));
            path_columns.add(name, DataType::Utf8View, names);
        }
        Ok(path_columns)
    }

    fn add(&mut self, name: &str, data_type: DataType, values: impl Iterator<Item = ScalarValue>) {
        self.fields.push(Field::new(name, data_type, true));
        self.values.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
    }
}
