//! Reading only some members of a file's struct columns.
//!
//! Parquet stores each *leaf* of a nested type as a column of its own.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, StructArray, make_array,
};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::common::Result;
use parquet::arrow::ProjectionMask;

use super::file::ParquetFile;
use crate::columns::map_leaves;
use crate::scan::UsedMembers;

/// The leaves to read.
pub(super) struct LeafSelection {
    pub mask: ProjectionMask,
    /// The whole types of the columns, if some of their members are left out.
    whole: Option<SchemaRef>,
}

impl LeafSelection {
    /// Selects what is `used` of the file's columns at `indices`.
    pub fn new(file: &ParquetFile, indices: &[usize], used: &UsedMembers) -> Result<Self> {
        let stored = file.metadata.parquet_schema();
        if used.is_empty() {
            let mask = ProjectionMask::roots(stored, indices.iter().copied());
            return Ok(Self { mask, whole: None });
        }
        let mut is_read = Vec::new();
        for (index, field) in file.schema().fields().iter().enumerate() {
            let paths = match used.get(field.name()) {
                _ if !indices.contains(&index) => None,
                Some(paths) => Some(paths.iter().map(Vec::as_slice).collect()),
                None => Some(vec![&[][..]]),
            };
            select(field.data_type(), paths, &mut is_read);
        }
        let leaves = (0..stored.num_columns()).filter(|leaf| is_read.get(*leaf) == Some(&true));
        let whole = Some(Arc::new(file.schema().project(indices)?));
        Ok(Self { mask: ProjectionMask::leaves(stored, leaves), whole })
    }

    /// Gives the structs of a decoded batch the members that were left out, with blank values.
    pub fn fill(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(whole) = &self.whole else { return Ok(batch) };
        let columns = whole.fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, values)| fill(values, field.data_type()));
        Ok(RecordBatch::try_new(Arc::clone(whole), columns.collect::<Result<_>>()?)?)
    }
}

/// Adds whether each leaf of `data_type` is read, given the `paths` that are used of it. With `None`,
/// no leaf is.
fn select(data_type: &DataType, paths: Option<Vec<&[String]>>, is_read: &mut Vec<bool>) {
    let (DataType::Struct(fields), Some(paths)) = (data_type, &paths) else {
        map_leaves(data_type, &mut |leaf| {
            is_read.push(paths.is_some());
            leaf.clone()
        });
        return;
    };
    let is_whole = paths.iter().any(|path| path.is_empty());
    let is_named = |field: &FieldRef| paths.iter().any(|path| path.first() == Some(field.name()));
    // Some member must be read, to tell which structs are NULL.
    let lacks_member = !fields.iter().any(is_named);
    for (index, field) in fields.iter().enumerate() {
        let within = if is_whole || !can_be_blank(field) || (lacks_member && index == 0) {
            Some(vec![&[][..]])
        } else {
            let own = paths.iter().filter(|path| path[0] == *field.name());
            is_named(field).then(|| own.map(|path| &path[1..]).collect())
        };
        select(field.data_type(), within, is_read);
    }
}

/// Whether [`blank`] can make values for `field`.
fn can_be_blank(field: &Field) -> bool {
    field.is_nullable() || field.data_type().is_primitive() || field.data_type().is_string()
}

/// NULLs, or else zeros or empty texts.
fn blank(field: &Field, rows: usize) -> Result<ArrayRef> {
    let nulls = ArrayData::new_null(field.data_type(), rows);
    let values =
        if field.is_nullable() { nulls } else { nulls.into_builder().nulls(None).build()? };
    Ok(make_array(values))
}

fn fill(values: &ArrayRef, whole: &DataType) -> Result<ArrayRef> {
    let (Some(structs), DataType::Struct(fields)) = (values.as_struct_opt(), whole) else {
        return Ok(Arc::clone(values));
    };
    if values.data_type() == whole {
        return Ok(Arc::clone(values));
    }
    let member = |field: &FieldRef| match structs.column_by_name(field.name()) {
        Some(values) => fill(values, field.data_type()),
        None => blank(field, structs.len()),
    };
    let members = fields.iter().map(member).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), members, structs.nulls().cloned())?))
}
