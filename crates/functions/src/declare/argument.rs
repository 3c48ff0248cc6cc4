//! The Rust types that a SQL function may take.

use craton_geometry::{Bounded, Bounds, Dimensions, Geometry, Kind, read_header};
use craton_types::{Crs, GeometryType, Settings, query_error};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StringViewArray,
};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::Result;

use super::Call;
use super::list::item_type;

/// The SQL type of a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParameterType {
    /// A geometry. Text or binary in its place is read as WKT or WKB.
    Geometry,
    /// A geometry, but the function is called for its NULLs too.
    NullableGeometry,
    /// A list of geometries, or of text or binary.
    GeometryList,
    /// A list of structs.
    RowList,
    /// Text or binary that holds a geometry.
    Encoded,
    /// Text or binary, in which a value that is no geometry becomes NULL.
    MaybeEncoded,
    /// Text that holds a GeoJSON geometry.
    GeoJson,
    /// Text that holds a GML geometry.
    Gml,
    /// Bytes that are not WKB.
    Binary,
    /// A number, or text with a unit.
    Distance,
    /// An H3 cell, as an integer or in hexadecimal.
    Cell,
    /// Another type, for which NULL stands for the default value.
    Defaulted(&'static ParameterType),
    /// Any number.
    Double,
    /// A list of numbers.
    DoubleList,
    /// Any integer.
    Integer,
    /// A list of integers.
    IntegerList,
    /// Text.
    Text,
    /// A boolean.
    Boolean,
    /// A constant that names a CRS, or a geometry that has it.
    Crs,
    /// Not a SQL argument: something that the adapter knows about the call.
    Context,
}

/// How well an argument's type suits a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    None,
    Convertible,
    Exact,
}

impl ParameterType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Geometry | Self::NullableGeometry => "geometry",
            Self::GeometryList => "geometry[]",
            Self::RowList => "struct[]",
            Self::Encoded | Self::MaybeEncoded => "text or binary",
            Self::Double => "double",
            Self::DoubleList => "double[]",
            Self::Integer => "integer",
            Self::IntegerList => "bigint[]",
            Self::Text | Self::GeoJson | Self::Gml => "text",
            Self::Binary => "binary",
            Self::Distance => "distance",
            Self::Cell => "cell",
            Self::Defaulted(of_type) => of_type.name(),
            Self::Boolean => "boolean",
            Self::Crs => "crs",
            Self::Context => "",
        }
    }

    pub(crate) fn fit(self, data_type: &DataType) -> Fit {
        if let DataType::Dictionary(_, values) = data_type {
            return self.fit(values);
        }
        let is_geometry = GeometryType::of(data_type).is_some();
        let is_encoded = data_type.is_string() || data_type.is_binary();
        let (is_exact, is_convertible) = match self {
            Self::Geometry | Self::NullableGeometry => (is_geometry, is_encoded),
            Self::GeometryList => match item_type(data_type) {
                Some(item) => return Self::Geometry.fit(item),
                None => (false, false),
            },
            Self::RowList => {
                let is_row =
                    |item| matches!(item, &DataType::Struct(_)) && GeometryType::of(item).is_none();
                return if item_type(data_type).is_some_and(is_row) {
                    Fit::Exact
                } else {
                    Fit::None
                };
            }
            Self::Encoded | Self::MaybeEncoded => (is_encoded, is_geometry),
            Self::Double => (data_type.is_numeric(), data_type.is_string()),
            Self::Integer | Self::Cell => (data_type.is_integer(), data_type.is_string()),
            Self::DoubleList => match item_type(data_type) {
                Some(item) => return Self::Double.fit(item),
                None => (false, false),
            },
            Self::IntegerList => match item_type(data_type) {
                Some(item) => return Self::Integer.fit(item),
                None => (false, false),
            },
            Self::Text | Self::GeoJson | Self::Gml => (data_type.is_string(), false),
            Self::Binary => (data_type.is_binary(), false),
            Self::Distance => (data_type.is_numeric() || data_type.is_string(), false),
            Self::Defaulted(of_type) => return of_type.fit(data_type),
            Self::Boolean => (*data_type == DataType::Boolean, false),
            Self::Crs => (data_type.is_integer() || data_type.is_string(), is_geometry),
            Self::Context => (false, false),
        };
        match (is_exact || data_type.is_null(), is_convertible) {
            (true, _) => Fit::Exact,
            (false, true) => Fit::Convertible,
            (false, false) => Fit::None,
        }
    }

    pub(crate) fn is_list(self) -> bool {
        matches!(self, Self::GeometryList | Self::RowList | Self::DoubleList | Self::IntegerList)
    }

    /// Whether arguments of this type arrive as canonical WKB.
    pub(crate) fn holds_geometry(self) -> bool {
        matches!(self, Self::Geometry | Self::NullableGeometry | Self::GeometryList)
            || self.is_encoded()
    }

    /// The type of the geometry that an argument of `data_type` is, or is a list of.
    pub(crate) fn geometry_in(data_type: &DataType) -> Option<GeometryType> {
        GeometryType::of(item_type(data_type).unwrap_or(data_type))
    }

    /// Whether arguments of this type are decoded as a column in the CRS of the result.
    pub(crate) fn is_encoded(self) -> bool {
        matches!(self, Self::Encoded | Self::MaybeEncoded | Self::GeoJson | Self::Gml)
    }
}

pub(crate) fn is_text(data_type: &DataType) -> bool {
    ParameterType::Text.fit(data_type) == Fit::Exact && !data_type.is_null()
}

/// A Rust type that a SQL function can take. Only a [`Nullable`] or a [`Defaulted`] is ever read from a NULL.
pub trait Argument<'a>: Clone {
    /// The SQL type that it is read from.
    const TYPE: ParameterType;
    /// Whether a call may leave it out.
    const IS_OPTIONAL: bool = false;
    /// Whether it stands for a whole column, and not for the value in one row.
    const IS_COLUMN: bool = false;
    /// What [`Self::value`] reads from.
    type Column;

    /// Finds the argument at `position` in a call, once for each batch.
    fn column(call: &'a Call, position: usize) -> Self::Column;
    /// Reads the value in one row.
    fn value(column: &Self::Column, row: usize) -> Result<Self>;
}

/// Reads one argument, row by row. A constant is read once.
pub enum Reader<'a, T: Argument<'a>> {
    /// The value of every row.
    Constant(T),
    /// The column to read each row from.
    Rows(T::Column),
}

impl<'a, T: Argument<'a>> Reader<'a, T> {
    /// A reader of the argument at `position`.
    pub fn new(call: &'a Call, position: usize) -> Result<Self> {
        let column = T::column(call, position);
        if T::TYPE == ParameterType::Context || call.is_constant(position) {
            T::value(&column, 0).map(Self::Constant)
        } else {
            Ok(Self::Rows(column))
        }
    }

    /// The value in one row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Result<T> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Rows(column) => T::value(column, row),
        }
    }
}

/// A geometry whose NULL does not make the result NULL.
#[derive(Debug, Clone, Copy)]
pub struct Nullable<'a>(pub Option<Geometry<'a>>);

/// The kind and dimensions of a geometry. They are read from its view, without touching its WKB.
#[derive(Debug, Clone, Copy)]
pub struct Header(pub Kind, pub Dimensions);

/// A whole column of geometries, for a function declared with `columns`.
#[derive(Debug, Clone)]
pub struct Geometries(pub BinaryViewArray);

/// A whole column of text or binary, already decoded to geometries.
#[derive(Debug, Clone)]
pub struct Encoded(pub Geometries);

/// As [`Encoded`], with NULL for each value that is not a geometry.
#[derive(Debug, Clone)]
pub struct MaybeEncoded(pub Geometries);

/// A whole column of GeoJSON text, already decoded to geometries.
#[derive(Debug, Clone)]
pub struct GeoJson(pub Geometries);

/// A whole column of GML text, already decoded to geometries.
#[derive(Debug, Clone)]
pub struct Gml(pub Geometries);

/// A trailing number, text or boolean that a call may leave out or give as NULL.
#[derive(Debug, Clone, Copy)]
pub struct Defaulted<T>(pub Option<T>);

/// A CRS named by a constant. The last one in a call is also the CRS of the result.
#[derive(Debug, Clone, Copy)]
pub struct CrsArgument<'a>(pub Option<&'a Crs>);

macro_rules! argument {
    ($rust:ty, $sql:ident, $column:ty, |$array:ident| $bind:expr, |$values:ident, $row:pat_param| $read:expr) => {
        impl<'a> Argument<'a> for $rust {
            const TYPE: ParameterType = ParameterType::$sql;
            type Column = $column;

            fn column(call: &'a Call, position: usize) -> Self::Column {
                let $array: &'a ArrayRef = call.array(position);
                $bind
            }

            #[inline(always)]
            fn value($values: &Self::Column, $row: usize) -> Result<Self> {
                $read
            }
        }
    };
}

argument!(
    f64,
    Double,
    &'a [f64],
    |array| array.as_primitive::<Float64Type>().values(),
    |values, row| Ok(values[row])
);
argument!(
    i64,
    Integer,
    &'a [i64],
    |array| array.as_primitive::<Int64Type>().values(),
    |values, row| Ok(values[row])
);
argument!(bool, Boolean, &'a BooleanArray, |array| array.as_boolean(), |values, row| Ok(
    values.value(row)
));
argument!(&'a str, Text, &'a StringViewArray, |array| array.as_string_view(), |values, row| Ok(
    values.value(row)
));
argument!(
    Geometry<'a>,
    Geometry,
    &'a BinaryViewArray,
    |array| array.as_binary_view(),
    |values, row| Geometry::reopen(values.value(row)).map_err(query_error)
);
argument!(Header, Geometry, &'a [u128], |array| array.as_binary_view().views(), |views, row| {
    let [order, a, b, c] = ((views[row] >> 32) as u32).to_le_bytes();
    let (kind, dimensions) = read_header([order, a, b, c, 0]).map_err(query_error)?;
    Ok(Header(kind, dimensions))
});
// The box of a geometry, which is found once for a constant.
argument!(Bounds, Geometry, &'a BinaryViewArray, |array| array.as_binary_view(), |values, row| {
    Ok(Bounded::new(Geometry::value(values, row)?).bounds)
});
argument!(
    Nullable<'a>,
    NullableGeometry,
    &'a BinaryViewArray,
    |array| array.as_binary_view(),
    |values, row| {
        let geometry = values.is_valid(row).then(|| Geometry::reopen(values.value(row)));
        geometry.transpose().map(Nullable).map_err(query_error)
    }
);
argument!(Encoded, Encoded, &'a BinaryViewArray, |array| array.as_binary_view(), |values, _| Ok(
    Encoded(Geometries((*values).clone()))
));

argument!(
    MaybeEncoded,
    MaybeEncoded,
    &'a BinaryViewArray,
    |array| array.as_binary_view(),
    |values, _| Ok(MaybeEncoded(Geometries((*values).clone())))
);

argument!(GeoJson, GeoJson, &'a BinaryViewArray, |array| array.as_binary_view(), |values, _| Ok(
    GeoJson(Geometries((*values).clone()))
));

argument!(Gml, Gml, &'a BinaryViewArray, |array| array.as_binary_view(), |values, _| Ok(Gml(
    Geometries((*values).clone())
)));

argument!(&'a [u8], Binary, &'a BinaryViewArray, |array| array.as_binary_view(), |values, row| Ok(
    values.value(row)
));

impl<'a> Argument<'a> for Geometries {
    const TYPE: ParameterType = ParameterType::Geometry;
    const IS_COLUMN: bool = true;
    type Column = &'a BinaryViewArray;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        call.array(position).as_binary_view()
    }

    fn value(wkb: &Self::Column, _: usize) -> Result<Self> {
        Ok(Self((*wkb).clone()))
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Defaulted<T> {
    const TYPE: ParameterType = ParameterType::Defaulted(&T::TYPE);
    const IS_OPTIONAL: bool = true;
    type Column = Option<(&'a ArrayRef, T::Column)>;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        <Option<T>>::column(call, position).map(|column| (call.array(position), column))
    }

    #[inline(always)]
    fn value(column: &Self::Column, row: usize) -> Result<Self> {
        let given = column.as_ref().filter(|(array, _)| array.is_valid(row));
        given.map(|(_, column)| T::value(column, row)).transpose().map(Self)
    }
}

impl<'a> Argument<'a> for CrsArgument<'a> {
    const TYPE: ParameterType = ParameterType::Crs;
    type Column = Option<&'a Crs>;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        call.crs(position)
    }

    fn value(crs: &Self::Column, _: usize) -> Result<Self> {
        Ok(Self(*crs))
    }
}

/// The type in which the call's geometry arguments meet. It must follow the SQL parameters.
impl<'a> Argument<'a> for &'a GeometryType {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = Self;

    fn column(call: &'a Call, _: usize) -> Self {
        call.input_type()
    }

    fn value(input_type: &Self, _: usize) -> Result<Self> {
        Ok(input_type)
    }
}

/// The session's settings. It must follow the SQL parameters.
impl<'a> Argument<'a> for &'a Settings {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = Self;

    fn column(call: &'a Call, _: usize) -> Self {
        call.settings()
    }

    fn value(settings: &Self, _: usize) -> Result<Self> {
        Ok(settings)
    }
}

/// The call itself, for its number of rows, options and state. It must follow the SQL parameters.
impl<'a> Argument<'a> for &'a Call {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = Self;

    fn column(call: &'a Call, _: usize) -> Self {
        call
    }

    fn value(call: &Self, _: usize) -> Result<Self> {
        Ok(call)
    }
}

/// A trailing argument that a call may leave out.
impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const TYPE: ParameterType = T::TYPE;
    const IS_OPTIONAL: bool = true;
    const IS_COLUMN: bool = T::IS_COLUMN;
    type Column = Option<T::Column>;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        (position < call.argument_count()).then(|| T::column(call, position))
    }

    #[inline(always)]
    fn value(column: &Self::Column, row: usize) -> Result<Self> {
        column.as_ref().map(|column| T::value(column, row)).transpose()
    }
}
