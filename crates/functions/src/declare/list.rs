//! Lists as arguments and as results.

use std::sync::Arc;

use craton_geometry::{Geometry, GeometryError, Wkb};
use craton_types::{GeometryType, query_error};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, ListArray, NullBufferBuilder,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::Result;

use super::{Argument, BatchHint, Call, ColumnBuilder, Output, ParameterType, ResultType};

/// The type of a list's items.
pub(super) fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

pub(super) fn item_field(data_type: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(data_type, true))
}

/// The geometries of a list, without its NULLs.
#[derive(Debug, Clone)]
pub struct GeometryList<'a>(pub Vec<Geometry<'a>>);

impl<'a> Argument<'a> for GeometryList<'a> {
    const TYPE: ParameterType = ParameterType::GeometryList;
    type Column = (&'a [i32], &'a BinaryViewArray);

    fn column(call: &'a Call, position: usize) -> Self::Column {
        let lists = call.array(position).as_list();
        (lists.value_offsets(), lists.values().as_binary_view())
    }

    fn value(&(offsets, items): &Self::Column, row: usize) -> Result<Self> {
        let positions = offsets[row] as usize..offsets[row + 1] as usize;
        let mut geometries: Vec<Geometry<'a>> = Vec::with_capacity(positions.len());
        for position in positions.filter(|position| items.is_valid(*position)) {
            geometries.push(Geometry::reopen(items.value(position)).map_err(query_error)?);
        }
        Ok(Self(geometries))
    }
}

/// The integers of a list, without its NULLs.
impl<'a> Argument<'a> for Vec<i64> {
    const TYPE: ParameterType = ParameterType::IntegerList;
    type Column = &'a ListArray;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        call.array(position).as_list()
    }

    fn value(lists: &Self::Column, row: usize) -> Result<Self> {
        Ok(lists.value(row).as_primitive::<Int64Type>().iter().flatten().collect())
    }
}

/// The geometries of a list with its NULLs, for pairing with the items of another list.
impl<'a> Argument<'a> for Vec<Option<Geometry<'a>>> {
    const TYPE: ParameterType = ParameterType::GeometryList;
    type Column = (&'a [i32], &'a BinaryViewArray);

    fn column(call: &'a Call, position: usize) -> Self::Column {
        GeometryList::column(call, position)
    }

    fn value(&(offsets, items): &Self::Column, row: usize) -> Result<Self> {
        let positions = offsets[row] as usize..offsets[row + 1] as usize;
        let mut geometries: Vec<Option<Geometry<'a>>> = Vec::with_capacity(positions.len());
        for position in positions {
            let geometry =
                items.is_valid(position).then(|| Geometry::reopen(items.value(position)));
            geometries.push(geometry.transpose().map_err(query_error)?);
        }
        Ok(geometries)
    }
}

/// The integers of a list with its NULLs, for pairing with the items of another list.
impl<'a> Argument<'a> for Vec<Option<i64>> {
    const TYPE: ParameterType = ParameterType::IntegerList;
    type Column = &'a ListArray;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        call.array(position).as_list()
    }

    fn value(lists: &Self::Column, row: usize) -> Result<Self> {
        Ok(lists.value(row).as_primitive::<Int64Type>().iter().collect())
    }
}

/// The numbers of a list with its NULLs, for pairing with the items of another list.
impl<'a> Argument<'a> for Vec<Option<f64>> {
    const TYPE: ParameterType = ParameterType::DoubleList;
    type Column = &'a ListArray;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        call.array(position).as_list()
    }

    fn value(lists: &Self::Column, row: usize) -> Result<Self> {
        Ok(lists.value(row).as_primitive::<Float64Type>().iter().collect())
    }
}

/// A list result, which `unnest` turns into rows.
#[derive(Debug, Clone)]
pub struct List<T>(pub Vec<T>);

/// A result that a [`List`] can hold.
pub trait Item: Output {
    /// What the reference calls the list.
    const LIST_NAME: &'static str;
}

impl Item for Wkb {
    const LIST_NAME: &'static str = "geometry[]";
}

impl Item for f64 {
    const LIST_NAME: &'static str = "double[]";
}

impl Item for String {
    const LIST_NAME: &'static str = "text[]";
}

impl Item for i32 {
    const LIST_NAME: &'static str = "integer[]";
}

impl Item for i64 {
    const LIST_NAME: &'static str = "bigint[]";
}

/// Finishes a column that is part of another, where geometry must have its SQL type.
pub(crate) fn finish_nested<T: Output>(column: T::Column, geometry: &GeometryType) -> ArrayRef {
    let array = column.finish(geometry);
    match GeometryType::of(&(T::TYPE.data_type)(geometry)) {
        Some(geometry) => geometry.wrap(array.as_binary_view().clone()),
        None => array,
    }
}

/// The builder of a column of lists.
pub struct ListColumn<T: Output> {
    items: T::Column,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl<T: Output> ListColumn<T> {
    fn item_count(&self) -> i32 {
        self.offsets.last().copied().unwrap_or(0)
    }
}

impl<T: Output> ColumnBuilder for ListColumn<T> {
    fn new(hint: BatchHint<'_>) -> Self {
        let items = T::Column::new(hint);
        Self { items, offsets: vec![0], nulls: NullBufferBuilder::new(hint.rows) }
    }

    fn push_null(&mut self) {
        self.offsets.push(self.item_count());
        self.nulls.append_null();
    }

    fn finish(mut self, geometry: &GeometryType) -> ArrayRef {
        let items = finish_nested::<T>(self.items, geometry);
        let field = item_field(items.data_type().clone());
        let offsets = self.offsets.into();
        Arc::new(ListArray::new(field, OffsetBuffer::new(offsets), items, self.nulls.finish()))
    }
}

impl<T: Item> Output for List<T> {
    const TYPE: ResultType = ResultType {
        name: T::LIST_NAME,
        data_type: |geometry| DataType::List(item_field((T::TYPE.data_type)(geometry))),
    };
    type Column = ListColumn<T>;

    #[inline]
    fn push(self, column: &mut Self::Column) -> Result<()> {
        let end = i32::try_from(column.item_count() as usize + self.0.len()).map_err(|_| {
            query_error(GeometryError::new(
                "the lists of one batch hold over two billion items\n\
                 help: SET datafusion.execution.batch_size to fewer rows",
            ))
        })?;
        self.0.into_iter().try_for_each(|item| item.push(&mut column.items))?;
        column.offsets.push(end);
        column.nulls.append_non_null();
        Ok(())
    }
}
