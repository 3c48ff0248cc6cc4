//! The columns that come from a file's path: Hive partition columns (`key=value` folders), and the
//! source column.

use datafusion::arrow::array::{Array, StringViewArray};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{Result, ScalarValue, plan_err};

use crate::hive;
use crate::input::Input;

/// The columns whose values come from the files' paths.
pub(super) struct PathColumns {
    pub fields: Vec<Field>,
    /// For each file, its value in each of the fields.
    pub values: Vec<Vec<ScalarValue>>,
}

/// Whether `schema` has a column `name`, in any letter case.
pub(super) fn has_column(schema: &Schema, name: &str) -> bool {
    schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case(name))
}

impl PathColumns {
    /// Finds the path columns of `input`. A partition key that is also a column of the files is
    /// ignored.
    pub fn new(input: &Input<'_>, stored: &Schema) -> Result<Self> {
        let mut keys = input.options.partition_keys.clone();
        // The folders in an archive are seen only now that it has been unpacked.
        if keys.is_empty() || input.sources.iter().any(|source| source.archive.is_some()) {
            keys = hive::keys_in(&input.sources, &keys);
        }
        keys.retain(|key| !has_column(stored, &key.name));

        let mut columns =
            Self { fields: Vec::new(), values: vec![Vec::new(); input.sources.len()] };
        for key in &keys {
            columns.add(&key.name, &key.values(&input.sources)?)?;
        }
        if let Some(name) = &input.options.source_column {
            if has_column(stored, name) || keys.iter().any(|key| key.name == *name) {
                return plan_err!(
                    "{} has a column {name} already\nhelp: give the source column another name",
                    input.name
                );
            }
            let labels = input.sources.iter().map(|source| &source.label);
            columns.add(name, &StringViewArray::from_iter_values(labels))?;
        }
        Ok(columns)
    }

    fn add(&mut self, name: &str, values: &dyn Array) -> Result<()> {
        self.fields.push(Field::new(name, values.data_type().clone(), true));
        for (file, row) in self.values.iter_mut().enumerate() {
            row.push(ScalarValue::try_from_array(values, file)?);
        }
        Ok(())
    }
}
