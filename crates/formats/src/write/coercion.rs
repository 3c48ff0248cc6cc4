//! Coercing columns to the types that a format has. A type that it lacks is written as text, with a
//! warning.

use std::collections::HashSet;
use std::sync::Arc;

use craton_types::{Warnings, geoarrow, type_name};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::WriterContext;
use crate::export::{nested_as_text, readable};

/// Casts batches to the types that one format can store.
pub(crate) struct Coercion {
    /// The columns as they are written, without metadata.
    pub schema: SchemaRef,
    format: &'static str,
    warnings: Arc<Warnings>,
}

impl Coercion {
    /// `stored_type` gives the type in which the format stores a column, from the column's index
    /// and type. It gives `None` if the format has no such type.
    pub fn new(
        context: &WriterContext<'_>,
        format: &'static str,
        stored_type: impl Fn(usize, &DataType) -> Option<DataType>,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        for (index, field) in context.schema.fields().iter().enumerate() {
            let own = match field.data_type() {
                DataType::Dictionary(_, values) => values,
                plain => plain,
            };
            let data_type = stored_type(index, own)
                .or_else(|| stored_type(usize::MAX, &DataType::Utf8View))
                .unwrap_or(DataType::Utf8);
            if stored_type(index, own).is_none() && !own.is_null() {
                let what = geoarrow::type_of(field)?
                    .map_or_else(|| type_name(own), |_| "second geometry".to_owned());
                context.warnings.push(format!(
                    "{format} has no {what}, so column {} is written as text",
                    field.name()
                ));
            }
            fields.push(Field::new(field.name(), data_type, true));
        }
        Ok(Self {
            schema: Arc::new(Schema::new(fields)),
            format,
            warnings: Arc::clone(&context.warnings),
        })
    }

    /// Warns that the format has changed values of a column.
    pub fn report(&self, index: usize, change: &str) {
        self.warnings.push(format!(
            "in {}, column {}: {change}",
            self.format,
            self.schema.field(index).name()
        ));
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(index, field): (usize, &Arc<Field>)| {
            let error = |cause: String| {
                exec_datafusion_err!("{} cannot hold column {}: {cause}", self.format, field.name())
            };
            self.column(batch, index, field.data_type())
                .map_err(|cause| error(cause.message().into_owned()))
        };
        let columns = self.schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    fn column(&self, batch: &RecordBatch, index: usize, wanted: &DataType) -> Result<ArrayRef> {
        let mut own = Arc::clone(batch.column(index));
        if own.data_type() == wanted {
            return Ok(own);
        }
        if wanted.is_string() && !own.data_type().is_string() {
            own = Arc::clone(
                geoarrow::replace_columns(&readable(&batch.project(&[index])?)?, &nested_as_text)?
                    .column(0),
            );
        }
        if wanted.is_string() && own.data_type().is_binary() {
            let bytes = cast(&own, &DataType::BinaryView)?;
            own = Arc::new(
                bytes
                    .as_binary_view()
                    .iter()
                    .map(|bytes| bytes.map(hex::encode))
                    .collect::<StringViewArray>(),
            );
        }
        let fitted = cast_with_options(
            &own,
            wanted,
            &CastOptions { safe: false, ..CastOptions::default() },
        )?;
        if wanted.is_temporal() && *cast(&fitted, own.data_type())? != *own {
            self.report(index, "times are cut to milliseconds");
        }
        Ok(fitted)
    }
}

/// Refuses names that a format which ignores letter case would take for one.
pub(crate) fn check_distinct_names<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => {
            exec_err!("two columns are named {name}, but for their letter case\nhelp: rename one")
        }
        None => Ok(()),
    }
}

/// The type with views replaced by plain text and bytes, which every Arrow reader supports.
pub(crate) fn without_views(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}
