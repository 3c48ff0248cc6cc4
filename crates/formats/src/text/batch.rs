//! Building record batches from parsed values.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayBuilder, ArrayRef, BinaryViewBuilder, BooleanBuilder, Date32Builder, Float64Builder,
    Int64Builder, ListArray, RecordBatch, RecordBatchOptions, StringViewBuilder, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields, SchemaRef};
use datafusion::common::Result;

use super::columns::{Column, ColumnBinding, ColumnType, Columns};
use super::inference::Names;
use super::nested_type::{NestedType, struct_fields};
use crate::error::ParseError;
use crate::value::Value;

/// The most values in a batch. The size of a chunk bounds the values that are present; this limit
/// bounds the NULLs of a wide, sparse table.
const MAX_BATCH_VALUES: usize = 1 << 20;

/// What a scan does with a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldTarget {
    /// Appends it to the batch's column with this index.
    Slot(usize),
    Skip,
    /// The schema has no column for the field, although the statement selects all columns. A value
    /// in it is a schema mismatch.
    NotInSchema,
}

/// The columns that a scan reads.
#[derive(Debug)]
pub struct Projection {
    pub columns: Arc<Columns>,
    /// The target of each name in [`Columns::names`].
    pub by_name: Vec<FieldTarget>,
    /// The target of a field that has no column.
    pub unknown: FieldTarget,
    indices: Vec<usize>,
    schema: SchemaRef,
    batch_rows: usize,
}

impl Projection {
    pub fn new(
        columns: Arc<Columns>,
        indices: Vec<usize>,
        every_column_used: bool,
        batch_rows: usize,
    ) -> Result<Self> {
        let unknown = if every_column_used { FieldTarget::NotInSchema } else { FieldTarget::Skip };
        let mut targets = vec![FieldTarget::Skip; columns.list.len()];
        indices
            .iter()
            .enumerate()
            .for_each(|(slot, &index)| targets[index] = FieldTarget::Slot(slot));
        let mut by_name = vec![unknown; columns.names.iter().len()];
        for (column, target) in columns.list.iter().zip(targets) {
            if let ColumnBinding::Named(name) = column.binding {
                by_name[name] = target;
            }
        }
        let schema = Arc::new(columns.schema().project(&indices)?);
        let leaves =
            |&index: &usize| columns.list[index].nested_type.as_ref().map_or(1, NestedType::leaves);
        let width: usize = indices.iter().map(leaves).sum();
        let batch_rows = batch_rows.min(MAX_BATCH_VALUES / width.max(1)).max(1);
        Ok(Self { columns, by_name, unknown, indices, schema, batch_rows })
    }

    pub fn column(&self, slot: usize) -> &Column {
        &self.columns.list[self.indices[slot]]
    }

    /// The index in the batch of the column with this binding, if the scan reads it.
    pub fn slot(&self, binding: ColumnBinding) -> Option<usize> {
        (0..self.indices.len()).find(|&slot| self.column(slot).binding == binding)
    }

    pub fn new_batch(&self) -> Batch {
        let rows = self.batch_rows;
        let builder = |slot: usize| match &self.column(slot).nested_type {
            Some(nested_type) => Builder::Nested(Box::new(NestedBuilder::new(nested_type))),
            None => Builder::new(self.column(slot).column_type, rows),
        };
        Batch { builders: (0..self.indices.len()).map(builder).collect(), rows: 0, capacity: rows }
    }

    /// Turns `batch` into a record batch. A column with fewer values than rows is padded with
    /// NULLs.
    pub fn finish(&self, batch: Batch) -> Result<RecordBatch> {
        let array = |(mut builder, field): (Builder, &FieldRef)| -> Result<ArrayRef> {
            builder.pad_to(batch.rows);
            match builder {
                Builder::Geometry(mut values) => {
                    Ok(self.columns.geometry_type().wrap(values.finish()))
                }
                other => other.finish(field.data_type()),
            }
        };
        let arrays = batch.builders.into_iter().zip(self.schema.fields()).map(array);
        let arrays = arrays.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?)
    }
}

/// A batch being built.
pub struct Batch {
    pub builders: Vec<Builder>,
    /// The number of finished rows.
    pub rows: usize,
    pub capacity: usize,
}

/// One column of a [`Batch`].
pub enum Builder {
    Boolean(BooleanBuilder),
    Integer(Int64Builder),
    Double(Float64Builder),
    Date(Date32Builder),
    Timestamp { values: Int64Builder, is_instant: bool, has_nanoseconds: bool },
    Text(StringViewBuilder),
    Json(StringViewBuilder),
    Untyped(StringViewBuilder),
    Geometry(BinaryViewBuilder),
    Nested(Box<NestedBuilder>),
}

impl Builder {
    fn new(column_type: ColumnType, rows: usize) -> Self {
        match column_type {
            ColumnType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(rows)),
            ColumnType::Integer => Self::Integer(Int64Builder::with_capacity(rows)),
            ColumnType::Double => Self::Double(Float64Builder::with_capacity(rows)),
            ColumnType::Date => Self::Date(Date32Builder::with_capacity(rows)),
            ColumnType::Timestamp { is_instant, has_nanoseconds } => Self::Timestamp {
                values: Int64Builder::with_capacity(rows),
                is_instant,
                has_nanoseconds,
            },
            ColumnType::Text => Self::Text(StringViewBuilder::with_capacity(rows)),
            ColumnType::Json => Self::Json(StringViewBuilder::with_capacity(rows)),
            ColumnType::Untyped => Self::Untyped(StringViewBuilder::with_capacity(rows)),
            ColumnType::Geometry => Self::Geometry(BinaryViewBuilder::with_capacity(rows)),
        }
    }

    /// The values as an array of `data_type`. Geometries are bare WKB.
    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        Ok(match self {
            Self::Date(mut values) => Arc::new(values.finish()),
            Self::Timestamp { mut values, .. } => cast(&values.finish(), data_type)?,
            Self::Boolean(mut values) => Arc::new(values.finish()),
            Self::Integer(mut values) => Arc::new(values.finish()),
            Self::Double(mut values) => Arc::new(values.finish()),
            Self::Text(mut values) | Self::Json(mut values) | Self::Untyped(mut values) => {
                Arc::new(values.finish())
            }
            Self::Geometry(mut values) => Arc::new(values.finish()),
            Self::Nested(values) => values.finish()?,
        })
    }

    /// Appends the value that is written `text`. `parse` is not called for a text column.
    #[inline]
    pub fn append(&mut self, text: &str, parse: impl FnOnce() -> Value) -> Result<(), ParseError> {
        if let Self::Text(values) = self {
            values.append_value(text);
            return Ok(());
        }
        let value = parse();
        match (&mut *self, value, value.as_double()) {
            (Self::Boolean(values), Value::Boolean(value), _) => values.append_value(value),
            (Self::Integer(values), Value::Integer(value), _) => values.append_value(value),
            (Self::Double(values), _, Some(value)) => values.append_value(value),
            (Self::Date(values), Value::Time(time), _) if let Some(days) = time.as_date() => {
                values.append_value(days)
            }
            (Self::Timestamp { values, is_instant, has_nanoseconds }, Value::Time(time), _)
                if let Some(value) = time.as_timestamp(*is_instant, *has_nanoseconds) =>
            {
                values.append_value(value)
            }
            (Self::Json(values), Value::Nested, _) => values.append_value(text),
            (Self::Untyped(values), Value::Text | Value::Missing, _) => values.append_value(text),
            (_, Value::Null | Value::Missing, _) => self.append_null(),
            _ => return Err(self.mismatch(text)),
        }
        Ok(())
    }

    /// Appends to a geometry column.
    #[inline]
    pub fn append_wkb(&mut self, wkb: &[u8]) {
        if let Self::Geometry(values) = self {
            values.append_value(wkb);
        }
    }

    #[inline]
    pub fn append_null(&mut self) {
        match self {
            Self::Boolean(values) => values.append_null(),
            Self::Integer(values) | Self::Timestamp { values, .. } => values.append_null(),
            Self::Date(values) => values.append_null(),
            Self::Double(values) => values.append_null(),
            Self::Text(values) | Self::Json(values) | Self::Untyped(values) => values.append_null(),
            Self::Geometry(values) => values.append_null(),
            Self::Nested(values) => values.append_null(),
        }
    }

    /// Appends NULLs up to `rows` values. Gives false if the column has more than that already.
    #[inline]
    pub fn pad_to(&mut self, rows: usize) -> bool {
        let length = self.rows();
        (length..rows).for_each(|_| self.append_null());
        length <= rows
    }

    /// The number of values.
    #[inline]
    fn rows(&self) -> usize {
        match self {
            Self::Boolean(values) => values.len(),
            Self::Integer(values) | Self::Timestamp { values, .. } => values.len(),
            Self::Date(values) => values.len(),
            Self::Double(values) => values.len(),
            Self::Text(values) | Self::Json(values) | Self::Untyped(values) => values.len(),
            Self::Geometry(values) => values.len(),
            Self::Nested(values) => values.rows(),
        }
    }

    /// The schema mismatch for the value `text`, which the column cannot hold.
    #[cold]
    pub fn mismatch(&self, text: &str) -> ParseError {
        let held = match self {
            Self::Boolean(_) => "only booleans",
            Self::Integer(_) => "only integers",
            Self::Double(_) => "only doubles",
            Self::Date(_) => "only dates",
            Self::Timestamp { .. } => "only timestamps of another form",
            Self::Json(_) => "only arrays and objects",
            _ => "no values",
        };
        ParseError::mismatched_value(text, &format!("where the sampled rows have {held}"))
    }
}

/// Builds the values of one [`NestedType`]: a column of lists or structs, or their items or
/// members.
pub enum NestedBuilder {
    Scalar { column_type: ColumnType, values: Box<Builder> },
    List { field: FieldRef, items: Box<NestedBuilder>, lengths: Vec<usize>, is_valid: Vec<bool> },
    Struct { fields: Fields, names: Arc<Names>, members: Vec<NestedBuilder>, is_valid: Vec<bool> },
}

impl NestedBuilder {
    fn new(nested_type: &NestedType) -> Self {
        match nested_type {
            NestedType::Scalar(column_type) => Self::Scalar {
                column_type: *column_type,
                values: Box::new(Builder::new(*column_type, 0)),
            },
            NestedType::List(item) => Self::List {
                field: item.as_list_item(),
                items: Box::new(Self::new(item)),
                lengths: Vec::new(),
                is_valid: Vec::new(),
            },
            NestedType::Struct(names, members) => Self::Struct {
                fields: struct_fields(names, members),
                names: Arc::clone(names),
                members: members.iter().map(Self::new).collect(),
                is_valid: Vec::new(),
            },
        }
    }

    /// The number of values.
    pub fn rows(&self) -> usize {
        match self {
            Self::Scalar { values, .. } => values.rows(),
            Self::List { is_valid, .. } | Self::Struct { is_valid, .. } => is_valid.len(),
        }
    }

    pub fn append_null(&mut self) {
        match self {
            Self::Scalar { values, .. } => values.append_null(),
            Self::List { lengths, is_valid, .. } => {
                lengths.push(0);
                is_valid.push(false);
            }
            Self::Struct { members, is_valid, .. } => {
                members.iter_mut().for_each(Self::append_null);
                is_valid.push(false);
            }
        }
    }

    fn finish(self) -> Result<ArrayRef> {
        match self {
            Self::Scalar { column_type, values } => values.finish(&column_type.scalar_type()),
            Self::List { field, items, lengths, is_valid } => {
                let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
                let nulls = Some(NullBuffer::from(is_valid));
                Ok(Arc::new(ListArray::try_new(field, offsets, items.finish()?, nulls)?))
            }
            Self::Struct { fields, members, is_valid, .. } => {
                let arrays = members.into_iter().map(Self::finish).collect::<Result<Vec<_>>>()?;
                let nulls = Some(NullBuffer::from(is_valid));
                Ok(Arc::new(StructArray::try_new(fields, arrays, nulls)?))
            }
        }
    }
}

/// The schema mismatch for a value whose target is [`FieldTarget::NotInSchema`].
#[cold]
pub fn value_not_in_schema(column: &str, text: &str) -> ParseError {
    ParseError::mismatched_value(text, "in a column that the sampled rows lack").column(column)
}
