//! The Rust types that a SQL function may return.

use std::borrow::Cow;
use std::sync::Arc;

use craton_geometry::{Coord, Dimensions, Geometry, Wkb, WkbWriter};
use craton_types::builders::{Block, BorrowingBuilder, NumberBuilder, ValueBuilder, ViewBuilder};
use craton_types::{GeometryType, query_error};
use datafusion::arrow::array::{ArrayRef, BinaryViewArray};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use datafusion::common::Result;

use super::{ColumnBuilder, Geometries};

/// The SQL type of a result.
#[derive(Debug, Clone, Copy)]
pub struct ResultType {
    /// What the reference calls it.
    pub name: &'static str,
    /// Its Arrow type, given the type of any geometry in it.
    pub data_type: fn(&GeometryType) -> DataType,
}

impl ResultType {
    /// `geometry`.
    pub const GEOMETRY: Self = Self { name: "geometry", data_type: GeometryType::data_type };
    /// `double`.
    pub const DOUBLE: Self = Self { name: "double", data_type: |_| DataType::Float64 };
    /// `integer`.
    pub const INTEGER: Self = Self { name: "integer", data_type: |_| DataType::Int32 };
    /// `bigint`.
    pub const BIGINT: Self = Self { name: "bigint", data_type: |_| DataType::Int64 };
    /// `text`.
    pub const TEXT: Self = Self { name: "text", data_type: |_| DataType::Utf8View };
    /// `binary`.
    pub const BINARY: Self = Self { name: "binary", data_type: |_| DataType::BinaryView };
    /// `boolean`.
    pub const BOOLEAN: Self = Self { name: "boolean", data_type: |_| DataType::Boolean };
}

/// A Rust type that a SQL function can return for one row.
pub trait Output {
    /// The SQL type of the result.
    const TYPE: ResultType;
    /// The builder of a column of such values.
    type Column: ColumnBuilder;

    /// Adds it to the column.
    fn push(self, column: &mut Self::Column) -> Result<()>;
}

macro_rules! output {
    ($rust:ty, $sql:ident, $builder:ty, |$value:ident, $column:ident| $push:expr) => {
        impl Output for $rust {
            const TYPE: ResultType = ResultType::$sql;
            type Column = $builder;

            #[inline(always)]
            fn push(self, $column: &mut $builder) -> Result<()> {
                let $value = self;
                $push;
                Ok(())
            }
        }
    };
}

output!(bool, BOOLEAN, ValueBuilder<bool>, |value, column| column.push(value));
output!(f64, DOUBLE, NumberBuilder<Float64Type>, |value, column| column.0.push(value));
output!(i32, INTEGER, NumberBuilder<Int32Type>, |value, column| column.0.push(value));
output!(i64, BIGINT, NumberBuilder<Int64Type>, |value, column| column.0.push(value));
// A count within one geometry, whose WKB is under 4 GB.
output!(usize, INTEGER, NumberBuilder<Int32Type>, |value, column| column.0.push(value as i32));
output!(&str, TEXT, ViewBuilder<String>, |text, column| column.push_text(text)?);
output!(String, TEXT, ViewBuilder<String>, |text, column| column.push_text(&text)?);
output!(Cow<'_, str>, TEXT, ViewBuilder<String>, |text, column| column.push_text(&text)?);
output!(Cow<'_, [u8]>, BINARY, BorrowingBuilder, |bytes, column| column.push(&bytes)?);
output!(Wkb, GEOMETRY, ViewBuilder<Vec<u8>>, |wkb, column| column
    .push_with(|out| out.extend_from_slice(&wkb.0))?);
output!(Geometry<'_>, GEOMETRY, BorrowingBuilder, |geometry, column| column
    .push(geometry.bytes())?);

/// A point result, which needs no allocation of its own.
#[derive(Debug, Clone, Copy)]
pub struct Point(pub Coord, pub Dimensions);

output!(Point, GEOMETRY, ViewBuilder<Vec<u8>>, |point, column| column
    .push_with(|out| WkbWriter::new(out, point.1).point(point.0))?);

/// The result of a function that often leaves its geometry unchanged.
pub enum Edited<'a> {
    /// Its first argument, which is not copied.
    Same(Geometry<'a>),
    /// A new geometry.
    New(Wkb),
}

output!(Edited<'_>, GEOMETRY, BorrowingBuilder, |edited, column| match edited {
    Edited::Same(geometry) => column.push(geometry.bytes())?,
    Edited::New(wkb) => column.push_copy(&wkb.0)?,
});

/// The type of a function's parameter `out`, which it appends its result to.
pub trait OutBuffer: Block {
    /// The SQL type of the result.
    const TYPE: ResultType;
}

impl OutBuffer for Vec<u8> {
    const TYPE: ResultType = ResultType::GEOMETRY;
}

impl OutBuffer for String {
    const TYPE: ResultType = ResultType::TEXT;
}

/// The return type of a function that appends its result to `out`.
pub trait Appended {
    /// Whether the result is not NULL.
    fn into_is_value(self) -> Result<bool>;
}

impl Appended for () {
    #[inline(always)]
    fn into_is_value(self) -> Result<bool> {
        Ok(true)
    }
}

impl Appended for Option<()> {
    #[inline(always)]
    fn into_is_value(self) -> Result<bool> {
        Ok(self.is_some())
    }
}

impl Appended for craton_geometry::Result<()> {
    #[inline(always)]
    fn into_is_value(self) -> Result<bool> {
        self.map(|()| true).map_err(query_error)
    }
}

/// `None` is NULL.
impl<T: Output> Output for Option<T> {
    const TYPE: ResultType = T::TYPE;
    type Column = T::Column;

    #[inline(always)]
    fn push(self, column: &mut Self::Column) -> Result<()> {
        match self {
            Some(value) => value.push(column)?,
            None => column.push_null(),
        }
        Ok(())
    }
}

/// An error ends the query, with the function's name before its message.
impl<T: Output> Output for craton_geometry::Result<T> {
    const TYPE: ResultType = T::TYPE;
    type Column = T::Column;

    #[inline(always)]
    fn push(self, column: &mut Self::Column) -> Result<()> {
        self.map_err(query_error)?.push(column)
    }
}

/// A Rust type that a function declared with `columns` can return.
pub trait ColumnOutput {
    /// The SQL type of the result.
    const TYPE: ResultType;

    /// The column. Geometry is bare WKB.
    fn into_array(self) -> Result<ArrayRef>;
}

impl ColumnOutput for Geometries {
    const TYPE: ResultType = ResultType::GEOMETRY;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0))
    }
}

impl ColumnOutput for BinaryViewArray {
    const TYPE: ResultType = ResultType::BINARY;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self))
    }
}

impl<T: ColumnOutput> ColumnOutput for Result<T> {
    const TYPE: ResultType = T::TYPE;

    fn into_array(self) -> Result<ArrayRef> {
        self?.into_array()
    }
}
