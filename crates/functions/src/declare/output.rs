//! The Rust types that a SQL function may return.

use std::sync::Arc;

use craton_geometry::{Coord, Dimensions, Geometry, Wkb, WkbWriter};
use datafusion::arrow::array::{
    ArrayRef, BinaryViewArray, BinaryViewBuilder, BooleanBuilder, Float64Builder, Int32Builder,
    Int64Builder, StringViewBuilder,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::Geometries;
use crate::{GeometryType, query_error};

/// The SQL type of a result.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ResultType {
    pub name: &'static str,
    /// Its Arrow type, given the type of any geometry in it.
    pub data_type: fn(&GeometryType) -> DataType,
}

impl ResultType {
    pub const GEOMETRY: Self = Self { name: "geometry", data_type: GeometryType::data_type };
    pub const DOUBLE: Self = Self { name: "double", data_type: |_| DataType::Float64 };
    pub const INTEGER: Self = Self { name: "integer", data_type: |_| DataType::Int32 };
    pub const BIGINT: Self = Self { name: "bigint", data_type: |_| DataType::Int64 };
    pub const TEXT: Self = Self { name: "text", data_type: |_| DataType::Utf8View };
    pub const BINARY: Self = Self { name: "binary", data_type: |_| DataType::BinaryView };
    pub const BOOLEAN: Self = Self { name: "boolean", data_type: |_| DataType::Boolean };
}

/// The column that a function's results are gathered in.
///
/// A plain geometry result is gathered as bare WKB. `geometry` is the type of any that is nested.
pub(crate) trait Gather {
    fn with_capacity(rows: usize) -> Self;
    fn push_null(&mut self);
    fn finish(self, geometry: &GeometryType) -> ArrayRef;
}

macro_rules! gather {
    ($($builder:ty),*) => {$(
        impl Gather for $builder {
            fn with_capacity(rows: usize) -> Self {
                <$builder>::with_capacity(rows)
            }

            #[inline]
            fn push_null(&mut self) {
                self.append_null();
            }

            fn finish(mut self, _: &GeometryType) -> ArrayRef {
                Arc::new(<$builder>::finish(&mut self))
            }
        }
    )*};
}

gather!(
    BooleanBuilder,
    Float64Builder,
    Int32Builder,
    Int64Builder,
    StringViewBuilder,
    BinaryViewBuilder
);

/// A Rust type that a SQL function can return for one row.
pub(crate) trait Output {
    const TYPE: ResultType;
    type Column: Gather;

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

output!(bool, BOOLEAN, BooleanBuilder, |value, column| column.append_value(value));
output!(f64, DOUBLE, Float64Builder, |value, column| column.append_value(value));
output!(i32, INTEGER, Int32Builder, |value, column| column.append_value(value));
output!(i64, BIGINT, Int64Builder, |value, column| column.append_value(value));
// A count within one geometry, whose WKB is under 4 GB.
output!(usize, INTEGER, Int32Builder, |value, column| column.append_value(value as i32));
output!(&str, TEXT, StringViewBuilder, |value, column| column.try_append_value(value)?);
output!(String, TEXT, StringViewBuilder, |value, column| column.try_append_value(value)?);
output!(Vec<u8>, BINARY, BinaryViewBuilder, |value, column| column.try_append_value(value)?);
output!(Wkb, GEOMETRY, BinaryViewBuilder, |value, column| column.try_append_value(value.0)?);
output!(Geometry<'_>, GEOMETRY, BinaryViewBuilder, |value, column| column
    .try_append_value(value.bytes())?);

/// A point result, which needs no allocation of its own.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Point(pub Coord, pub Dimensions);

/// A column of points, and the buffer in which each is written.
pub(crate) struct PointColumn(BinaryViewBuilder, Vec<u8>);

impl Gather for PointColumn {
    fn with_capacity(rows: usize) -> Self {
        const POINT_BYTES: usize = 21;
        let block = (rows * POINT_BYTES).clamp(64, 1 << 20) as u32;
        Self(BinaryViewBuilder::with_capacity(rows).with_fixed_block_size(block), Vec::new())
    }

    fn push_null(&mut self) {
        self.0.append_null();
    }

    fn finish(self, geometry: &GeometryType) -> ArrayRef {
        Gather::finish(self.0, geometry)
    }
}

output!(Point, GEOMETRY, PointColumn, |point, column| {
    column.1.clear();
    WkbWriter::new(&mut column.1, point.1).point(point.0);
    column.0.append_value(&column.1);
});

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
pub(crate) trait ColumnOutput {
    const TYPE: ResultType;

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
