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
pub(crate) enum ParameterType {
    /// A geometry. Text or binary in its place is read as WKT or WKB.
    Geometry,
    /// The same, but the function is called with its NULLs.
    NullableGeometry,
    /// A list of geometries, or of text or binary.
    GeometryList,
    /// A list of structs.
    RowList,
    /// Text or binary that holds a geometry.
    Encoded,
    /// The same, but a value that holds none is NULL.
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
    /// Another type, for which NULL stands for the default.
    Defaulted(&'static ParameterType),
    Double,
    Integer,
    IntegerList,
    Text,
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
    pub fn name(self) -> &'static str {
        match self {
            Self::Geometry | Self::NullableGeometry => "geometry",
            Self::GeometryList => "geometry[]",
            Self::RowList => "struct[]",
            Self::Encoded | Self::MaybeEncoded => "text or binary",
            Self::Double => "double",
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

    pub fn fit(self, data_type: &DataType) -> Fit {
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

    /// Whether arguments of this type arrive as canonical WKB.
    pub fn holds_geometry(self) -> bool {
        matches!(self, Self::Geometry | Self::NullableGeometry | Self::GeometryList)
            || self.is_encoded()
    }

    /// The type of the geometry that an argument of `data_type` is, or is a list of.
    pub fn geometry_in(data_type: &DataType) -> Option<GeometryType> {
        GeometryType::of(item_type(data_type).unwrap_or(data_type))
    }

    /// Whether arguments of this type are decoded as a column in the CRS of the result.
    pub fn is_encoded(self) -> bool {
        matches!(self, Self::Encoded | Self::MaybeEncoded | Self::GeoJson | Self::Gml)
    }
}

/// A Rust type that a SQL function can take. Only a [`Nullable`] or a [`Defaulted`] is ever read from a NULL.
pub(crate) trait Argument<'a>: Clone {
    const TYPE: ParameterType;
    /// Whether a call may leave it out.
    const IS_OPTIONAL: bool = false;
    /// What [`Self::value`] reads from.
    type Column;

    fn column(call: &'a Call, place: usize) -> Self::Column;
    fn value(column: &Self::Column, row: usize) -> Result<Self>;
}

/// Reads one argument, row by row. A constant is read once.
pub(crate) enum Reader<'a, T: Argument<'a>> {
    Constant(T),
    Rows(T::Column),
}

impl<'a, T: Argument<'a>> Reader<'a, T> {
    pub fn new(call: &'a Call, place: usize) -> Result<Self> {
        let column = T::column(call, place);
        if T::TYPE == ParameterType::Context || call.is_constant(place) {
            T::value(&column, 0).map(Self::Constant)
        } else {
            Ok(Self::Rows(column))
        }
    }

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
pub(crate) struct Nullable<'a>(pub Option<Geometry<'a>>);

/// The type of a geometry, for a function that needs no more. Its view holds that.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header(pub Kind, pub Dimensions);

/// A whole column of geometries, for a function declared with `columns`.
#[derive(Debug, Clone)]
pub(crate) struct Geometries(pub BinaryViewArray);

/// A whole column of text or binary, already decoded to geometries.
#[derive(Debug, Clone)]
pub(crate) struct Encoded(pub Geometries);

/// As [`Encoded`], with NULL for each value that is not a geometry.
#[derive(Debug, Clone)]
pub(crate) struct MaybeEncoded(pub Geometries);

/// A whole column of GeoJSON text, already decoded to geometries.
#[derive(Debug, Clone)]
pub(crate) struct GeoJson(pub Geometries);

/// A whole column of GML text, already decoded to geometries.
#[derive(Debug, Clone)]
pub(crate) struct Gml(pub Geometries);

/// A trailing number, text or boolean that a call may leave out or give as NULL.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Defaulted<T>(pub Option<T>);

/// A CRS named by a constant. The last one in a call is also the CRS of the result.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CrsArgument<'a>(pub Option<&'a Crs>);

macro_rules! argument {
    ($rust:ty, $sql:ident, $column:ty, |$array:ident| $bind:expr, |$values:ident, $row:pat_param| $read:expr) => {
        impl<'a> Argument<'a> for $rust {
            const TYPE: ParameterType = ParameterType::$sql;
            type Column = $column;

            fn column(call: &'a Call, place: usize) -> Self::Column {
                let $array: &'a ArrayRef = call.array(place);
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
argument!(
    Geometries,
    Geometry,
    &'a BinaryViewArray,
    |array| array.as_binary_view(),
    |values, _| Ok(Geometries((*values).clone()))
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

impl<'a, T: Argument<'a>> Argument<'a> for Defaulted<T> {
    const TYPE: ParameterType = ParameterType::Defaulted(&T::TYPE);
    const IS_OPTIONAL: bool = true;
    type Column = Option<(&'a ArrayRef, T::Column)>;

    fn column(call: &'a Call, place: usize) -> Self::Column {
        <Option<T>>::column(call, place).map(|column| (call.array(place), column))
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

    fn column(call: &'a Call, place: usize) -> Self::Column {
        call.crs(place)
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

/// A trailing argument that a call may leave out.
impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const TYPE: ParameterType = T::TYPE;
    const IS_OPTIONAL: bool = true;
    type Column = Option<T::Column>;

    fn column(call: &'a Call, place: usize) -> Self::Column {
        (place < call.argument_count()).then(|| T::column(call, place))
    }

    #[inline(always)]
    fn value(column: &Self::Column, row: usize) -> Result<Self> {
        column.as_ref().map(|column| T::value(column, row)).transpose()
    }
}
