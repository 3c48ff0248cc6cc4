//! The types that have a binary form here, and the Arrow types that they stand for.

use std::fmt;

use craton_dialect::NUMERIC_COLUMN;
use craton_types::{Edges, GeometryType, JsonType};
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, IntervalUnit, TimeUnit,
};

/// The days from 1970, where Arrow's times start, to 2000, where PostgreSQL's do.
pub(crate) const EPOCH_DAYS: i32 = 10_957;
pub(crate) const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// A type of PostgreSQL's. It is displayed as SQL, without the modifiers of a geometry.
#[derive(Debug, Clone, PartialEq)]
pub enum WireType {
    /// `boolean`.
    Bool,
    /// `smallint`.
    Int2,
    /// `integer`.
    Int4,
    /// `bigint`.
    Int8,
    /// `real`.
    Float4,
    /// `double precision`.
    Float8,
    /// `numeric`, with its precision and scale if they are declared.
    Numeric(Option<(u8, i8)>),
    /// `text`, whose binary form is also that of `varchar` and `name`.
    Text,
    /// `bytea`.
    Bytea,
    /// `date`.
    Date,
    /// `time`.
    Time,
    /// `timestamp`.
    Timestamp,
    /// `timestamptz`.
    Timestamptz,
    /// `interval`.
    Interval,
    /// `json`.
    Json,
    /// `jsonb`.
    Jsonb,
    /// PostGIS's `geometry` or `geography`, as extended WKB.
    Spatial(Spatial),
    /// An array of one dimension, whose members are neither arrays nor geometries.
    Array(Box<WireType>),
}

/// A geometry type, and the number that its CRS has in one database.
#[derive(Debug, Clone, PartialEq)]
pub struct Spatial {
    /// The type in Craton.
    pub geometry: GeometryType,
    /// The SRID that values are written with. One that is read may have no other.
    pub srid: Option<i32>,
    /// Whether a value that is read without an SRID takes on this one, as it does when it enters
    /// a column of PostGIS. Otherwise it is refused.
    pub adopts_unknown: bool,
}

/// Each type that has a fixed OID, with that OID and the OID of its arrays.
const BUILT_IN: [(WireType, u32, u32); 18] = [
    (WireType::Bool, 16, 1000),
    (WireType::Int2, 21, 1005),
    (WireType::Int4, 23, 1007),
    (WireType::Int8, 20, 1016),
    (WireType::Float4, 700, 1021),
    (WireType::Float8, 701, 1022),
    (WireType::Numeric(None), 1700, 1231),
    (WireType::Text, 25, 1009),
    // These are `varchar` and `name`.
    (WireType::Text, 1043, 1015),
    (WireType::Text, 19, 1003),
    (WireType::Bytea, 17, 1001),
    (WireType::Date, 1082, 1182),
    (WireType::Time, 1083, 1183),
    (WireType::Timestamp, 1114, 1115),
    (WireType::Timestamptz, 1184, 1185),
    (WireType::Interval, 1186, 1187),
    (WireType::Json, 114, 199),
    (WireType::Jsonb, 3802, 3807),
];

impl WireType {
    /// The type that holds the values of a column, whose geometry and JSON have their internal types.
    /// Structs, maps and lists of anything nested are `jsonb`.
    pub fn of(field: &Field) -> Self {
        use DataType::*;
        if let Some(geometry) = GeometryType::of(field.data_type()) {
            let srid = geometry.srid();
            return Self::Spatial(Spatial { geometry, srid, adopts_unknown: true });
        }
        let member = |data_type: &DataType| Self::of(&Field::new("", data_type.clone(), true));
        match field.data_type() {
            json if JsonType::of(json) == Some(JsonType::Json) => Self::Json,
            _ if JsonType::is_marked(field) => Self::Jsonb,
            Boolean => Self::Bool,
            Int8 | UInt8 | Int16 => Self::Int2,
            UInt16 | Int32 => Self::Int4,
            UInt32 | Int64 => Self::Int8,
            UInt64 => Self::Numeric(Some((20, 0))),
            Float16 | Float32 => Self::Float4,
            Float64 => Self::Float8,
            free if *free == NUMERIC_COLUMN => Self::Numeric(None),
            Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)
            | Decimal256(precision, scale) => Self::Numeric(Some((*precision, *scale))),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytea,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(_, Some(_)) => Self::Timestamptz,
            Duration(_) | Interval(_) => Self::Interval,
            Dictionary(_, values) => member(values),
            RunEndEncoded(_, values) => member(values.data_type()),
            List(item) | LargeList(item) | FixedSizeList(item, _)
                if !item.data_type().is_nested() || JsonType::of(item.data_type()).is_some() =>
            {
                Self::Array(Box::new(member(item.data_type())))
            }
            nested if nested.is_nested() => Self::Jsonb,
            _ => Self::Text,
        }
    }

    /// The built-in type that has this OID and type modifier, if it has a binary form here.
    /// A `numeric` that is declared wider than any decimal of Arrow's has none.
    pub fn from_oid(oid: u32, modifier: i32) -> Option<Self> {
        let mut all = BUILT_IN.into_iter();
        let (found, _, array_oid) =
            all.find(|(_, plain, array)| [*plain, *array].contains(&oid))?;
        let found = match found {
            Self::Numeric(_) if modifier >= 4 => {
                let precision = u8::try_from((modifier - 4) >> 16).ok()?;
                // The scale is the low eleven bits, with a sign.
                let scale = i8::try_from((((modifier - 4) & 0x7ff) ^ 0x400) - 0x400).ok()?;
                // PostgreSQL allows a scale below zero or above the precision.
                let digits = precision.checked_add(scale.min(0).unsigned_abs())?;
                let scale = scale.max(0);
                let digits = digits.max(scale.unsigned_abs());
                (digits <= DECIMAL256_MAX_PRECISION)
                    .then_some(Self::Numeric(Some((digits, scale))))?
            }
            other => other,
        };
        Some(if oid == array_oid { Self::Array(Box::new(found)) } else { found })
    }

    /// Its OID. The types of PostGIS have none that is fixed.
    pub fn oid(&self) -> Option<u32> {
        let row = |wanted: &Self| {
            let kind = std::mem::discriminant(wanted);
            BUILT_IN.into_iter().find(|(known, ..)| std::mem::discriminant(known) == kind)
        };
        match self {
            Self::Array(member) => row(member).map(|(.., array_oid)| array_oid),
            plain => row(plain).map(|(_, oid, _)| oid),
        }
    }

    /// The Arrow type that its values are decoded to.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int2 => DataType::Int16,
            Self::Int4 => DataType::Int32,
            Self::Int8 => DataType::Int64,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Numeric(None) => NUMERIC_COLUMN,
            Self::Numeric(Some((precision, scale))) if *precision <= DECIMAL128_MAX_PRECISION => {
                DataType::Decimal128(*precision, *scale)
            }
            Self::Numeric(Some((precision, scale))) => DataType::Decimal256(*precision, *scale),
            Self::Text => DataType::Utf8View,
            Self::Bytea => DataType::BinaryView,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Json => JsonType::Json.data_type(),
            Self::Jsonb => JsonType::Jsonb.data_type(),
            Self::Spatial(spatial) => spatial.geometry.data_type(),
            Self::Array(member) => DataType::new_list(member.data_type(), true),
        }
    }
}

impl fmt::Display for WireType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "boolean",
            Self::Int2 => "smallint",
            Self::Int4 => "integer",
            Self::Int8 => "bigint",
            Self::Float4 => "real",
            Self::Float8 => "double precision",
            Self::Numeric(Some((precision, scale @ 0..))) => {
                return write!(f, "numeric({precision},{scale})");
            }
            Self::Numeric(_) => "numeric",
            Self::Text => "text",
            Self::Bytea => "bytea",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Timestamptz => "timestamptz",
            Self::Interval => "interval",
            Self::Json => "json",
            Self::Jsonb => "jsonb",
            Self::Spatial(spatial) if spatial.geometry.edges == Edges::Spherical => "geography",
            Self::Spatial(_) => "geometry",
            Self::Array(member) => return write!(f, "{member}[]"),
        })
    }
}
