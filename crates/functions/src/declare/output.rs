//! The Rust types that a SQL function may return.

use std::sync::Arc;

use craton_geometry::{Coord, Dimensions, Geometry, Wkb, WkbWriter};
use datafusion::arrow::array::{
    ArrayRef, BinaryViewArray, BinaryViewBuilder, BooleanBuilder, Float64Builder, Int32Builder,
    StringViewBuilder,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::Geometries;
use crate::{GeometryType, query_error};

/// The SQL type of a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResultType {
    Geometry,
    Double,
    Integer,
    Text,
    Binary,
    Boolean,
}

impl ResultType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Geometry => "geometry",
            Self::Double => "double",
            Self::Integer => "integer",
            Self::Text => "text",
            Self::Binary => "binary",
            Self::Boolean => "boolean",
        }
    }

    pub fn data_type(self, geometry: &GeometryType) -> DataType {
        match self {
            Self::Geometry => geometry.data_type(),
            Self::Double => DataType::Float64,
            Self::Integer => DataType::Int32,
            Self::Text => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
            Self::Boolean => DataType::Boolean,
        }
    }
}

/// The column that a function's results are gathered in. Geometry is gathered as bare WKB.
pub(crate) trait Gather {
    fn with_capacity(rows: usize) -> Self;
    fn push_null(&mut self);
    fn finish(self) -> ArrayRef;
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

            fn finish(mut self) -> ArrayRef {
                Arc::new(<$builder>::finish(&mut self))
            }
        }
    )*};
}

gather!(BooleanBuilder, Float64Builder, Int32Builder, StringViewBuilder, BinaryViewBuilder);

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

output!(bool, Boolean, BooleanBuilder, |value, column| column.append_value(value));
output!(f64, Double, Float64Builder, |value, column| column.append_value(value));
output!(i32, Integer, Int32Builder, |value, column| column.append_value(value));
// A count within one geometry, whose WKB is under 4 GB.
output!(usize, Integer, Int32Builder, |value, column| column.append_value(value as i32));
output!(&str, Text, StringViewBuilder, |value, column| column.try_append_value(value)?);
output!(String, Text, StringViewBuilder, |value, column| column.try_append_value(value)?);
output!(Vec<u8>, Binary, BinaryViewBuilder, |value, column| column.try_append_value(value)?);
output!(Wkb, Geometry, BinaryViewBuilder, |value, column| column.try_append_value(value.0)?);
output!(Geometry<'_>, Geometry, BinaryViewBuilder, |value, column| column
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

    fn finish(self) -> ArrayRef {
        Gather::finish(self.0)
    }
}

output!(Point, Geometry, PointColumn, |point, column| {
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
    const TYPE: ResultType = ResultType::Geometry;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0))
    }
}

impl ColumnOutput for BinaryViewArray {
    const TYPE: ResultType = ResultType::Binary;

    fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(self))
    }
}
