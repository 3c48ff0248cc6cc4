//! Bringing values that were stored under earlier columns to a table's present ones, and back.

use std::sync::Arc;

use craton_types::JsonType;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StringViewArray, StructArray, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, exec_err};

use super::columns::{StoredColumn, field_id};
use super::values::{maps, parse, strict_cast};

/// Converts the values of one column.
#[derive(Clone, Copy)]
pub(super) struct Conformer {
    /// Whether the result is for a file, whose fields have ids.
    pub with_ids: bool,
}

impl Conformer {
    /// `values` as those of `column`. `stored` describes them, and its members are matched by their
    /// ids. Without it, they are matched by position.
    pub fn convert(
        self,
        values: &ArrayRef,
        stored: Option<&Field>,
        column: &StoredColumn,
    ) -> Result<ArrayRef> {
        let wanted = column.field(self.with_ids).data_type().clone();
        if column.children.is_empty() {
            return leaf(values, &wanted, column);
        }
        let members = stored.map(|field| members_of(field.data_type()));
        let member = |position: usize| members.and_then(|it| it.get(position)).map(Arc::as_ref);
        match (wanted, values.data_type()) {
            (DataType::Struct(fields), DataType::Struct(_)) => {
                let values = values.as_struct();
                let child = |(position, child): (usize, &StoredColumn)| {
                    let is_it = |field: &FieldRef| field_id(field) == Some(child.id);
                    match members.map_or(Some(position), |all| all.iter().position(is_it)) {
                        Some(at) => self.convert(values.column(at), member(at), child),
                        None => self.repeat(child.initial_default.as_deref(), child, values.len()),
                    }
                };
                let arrays =
                    column.children.iter().enumerate().map(child).collect::<Result<_>>()?;
                Ok(Arc::new(StructArray::try_new(fields, arrays, values.nulls().cloned())?))
            }
            (
                DataType::List(item),
                DataType::List(own) | DataType::LargeList(own) | DataType::FixedSizeList(own, _),
            ) => {
                let lists = strict_cast(values, &DataType::List(Arc::clone(own)))?;
                let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
                let items = self.convert(&items, member(0), &column.children[0])?;
                Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?))
            }
            (DataType::Map(entries, _), DataType::Map(..)) => {
                let (_, offsets, pairs, nulls, _) = values.as_map().clone().into_parts();
                let side = |(position, child)| {
                    let described = member(position).filter(|field| field_id(field).is_some());
                    self.convert(pairs.column(position), described, child)
                };
                let arrays = column.children.iter().enumerate().map(side).collect::<Result<_>>()?;
                maps(entries, offsets, arrays, nulls)
            }
            _ => exec_err!("the column {} is stored in another type than its own", column.name),
        }
    }

    /// `rows` times the value of `column` that has this text.
    pub fn repeat(
        self,
        text: Option<&str>,
        column: &StoredColumn,
        rows: usize,
    ) -> Result<ArrayRef> {
        let Some(text) = text else {
            return Ok(new_null_array(column.field(self.with_ids).data_type(), rows));
        };
        let value = self.convert(&parse(vec![Some(text.to_owned())], column)?, None, column)?;
        Ok(take(&value, &UInt32Array::from_value(0, rows), None)?)
    }
}

fn members_of(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            std::slice::from_ref(item)
        }
        DataType::Map(entries, _) => members_of(entries.data_type()),
        _ => &[],
    }
}

fn leaf(values: &ArrayRef, wanted: &DataType, column: &StoredColumn) -> Result<ArrayRef> {
    match values.as_fixed_size_binary_opt() {
        Some(bytes) if column.type_name == "uuid" => {
            let text =
                |bytes: Option<&[u8]>| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
            Ok(Arc::new(bytes.iter().map(text).collect::<StringViewArray>()))
        }
        _ => strict_cast(values, wanted),
    }
}

/// Values of a stored type in the type that SQL sees. Geometry is left as WKB by its caller.
pub(super) fn to_own_type(values: &ArrayRef, own: &DataType) -> Result<ArrayRef> {
    match JsonType::of(own) {
        Some(json) => Ok(json.wrap(values.as_string_view().clone())),
        None => strict_cast(values, own),
    }
}
