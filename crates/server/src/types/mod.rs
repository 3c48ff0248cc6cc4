//! The types that clients are told of, and the Arrow types that hold their values.

pub mod modifiers;

use craton_pgtypes::{Spatial, WireType};
use craton_types::{Edges, GeometryType, JsonType, geoarrow};
use datafusion::arrow::datatypes::{DataType, Field};

/// One row of `pg_type`, with that of its array type.
pub struct TypeInfo {
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    /// The name that `format_type` gives.
    pub sql_name: &'static str,
    /// The bytes of a value, or -1 if that varies.
    pub length: i16,
    pub category: char,
}

macro_rules! base_types {
    ($($variant:ident: $oid:literal $array_oid:literal $name:literal $sql_name:literal, $length:literal $category:literal;)*) => {
        /// A type that is not an array.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Base { $($variant),* }

        impl Base {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn info(self) -> TypeInfo {
                match self {
                    $(Self::$variant => TypeInfo {
                        oid: $oid,
                        array_oid: $array_oid,
                        name: $name,
                        sql_name: $sql_name,
                        length: $length,
                        category: $category,
                    }),*
                }
            }
        }
    };
}

// PostGIS's types get their OIDs when it is installed, so clients look those up by name.
base_types! {
    Bool: 16 1000 "bool" "boolean", 1 'B';
    Bytea: 17 1001 "bytea" "bytea", -1 'U';
    Char: 18 1002 "char" "\"char\"", 1 'Z';
    Name: 19 1003 "name" "name", 64 'S';
    Int8: 20 1016 "int8" "bigint", 8 'N';
    Int2: 21 1005 "int2" "smallint", 2 'N';
    Int2Vector: 22 1006 "int2vector" "int2vector", -1 'A';
    Int4: 23 1007 "int4" "integer", 4 'N';
    Regproc: 24 1008 "regproc" "regproc", 4 'N';
    Text: 25 1009 "text" "text", -1 'S';
    Oid: 26 1028 "oid" "oid", 4 'N';
    Tid: 27 1010 "tid" "tid", 6 'U';
    Json: 114 199 "json" "json", -1 'U';
    Float4: 700 1021 "float4" "real", 4 'N';
    Float8: 701 1022 "float8" "double precision", 8 'N';
    Bpchar: 1042 1014 "bpchar" "character", -1 'S';
    Varchar: 1043 1015 "varchar" "character varying", -1 'S';
    Date: 1082 1182 "date" "date", 4 'D';
    Time: 1083 1183 "time" "time without time zone", 8 'D';
    Timestamp: 1114 1115 "timestamp" "timestamp without time zone", 8 'D';
    Timestamptz: 1184 1185 "timestamptz" "timestamp with time zone", 8 'D';
    Interval: 1186 1187 "interval" "interval", 16 'T';
    Numeric: 1700 1231 "numeric" "numeric", -1 'N';
    Uuid: 2950 2951 "uuid" "uuid", 16 'U';
    Jsonb: 3802 3807 "jsonb" "jsonb", -1 'U';
    Geometry: 17000 17001 "geometry" "geometry", -1 'U';
    Geography: 17002 17003 "geography" "geography", -1 'U';
    Box2d: 17004 17005 "box2d" "box2d", 65 'U';
    Box3d: 17006 17007 "box3d" "box3d", 52 'U';
}

/// The other names that SQL has for some types.
const ALIASES: [(&str, Base); 6] = [
    ("char", Base::Bpchar),
    ("int", Base::Int4),
    ("float", Base::Float8),
    ("double", Base::Float8),
    ("decimal", Base::Numeric),
    ("string", Base::Text),
];

impl Base {
    pub fn is_of_postgis(self) -> bool {
        matches!(self, Self::Geometry | Self::Geography | Self::Box2d | Self::Box3d)
    }

    pub fn is_spatial(self) -> bool {
        matches!(self, Self::Geometry | Self::Geography)
    }
}

/// A type, or an array of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PgType {
    pub base: Base,
    pub is_array: bool,
}

impl From<Base> for PgType {
    fn from(base: Base) -> Self {
        Self { base, is_array: false }
    }
}

/// The geometry type of a field, whether that is internal or exported.
pub fn geometry_of(field: &Field) -> Option<GeometryType> {
    GeometryType::of(field.data_type()).or_else(|| geoarrow::type_of(field).ok()?)
}

/// Whether a field has no type in PostgreSQL, and is sent as text that holds JSON.
pub fn is_sent_as_json(field: &Field) -> bool {
    field.data_type().is_nested() && PgType::of(field) == Base::Text.into()
}

impl PgType {
    /// The type of a field, whether that is internal or exported.
    pub fn of(field: &Field) -> Self {
        if let Some(geometry) = geometry_of(field) {
            let is_planar = geometry.edges == Edges::Planar;
            return if is_planar { Base::Geometry } else { Base::Geography }.into();
        }
        match field.data_type() {
            json if JsonType::of(json) == Some(JsonType::Jsonb) => Base::Jsonb.into(),
            json if JsonType::of(json).is_some() || JsonType::is_marked(field) => Base::Json.into(),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                match Self::of(item) {
                    member if member.is_array || is_sent_as_json(item) => Base::Text.into(),
                    member if member.base.is_spatial() => Self::from(Base::Text).array(),
                    member if member.base == Base::Jsonb => Self::from(Base::Json).array(),
                    member => member.array(),
                }
            }
            nested if nested.is_nested() => Base::Text.into(),
            _ => WireType::of(field).oid().and_then(Self::from_oid).unwrap_or(Base::Text.into()),
        }
    }

    pub fn from_oid(oid: u32) -> Option<Self> {
        Self::all().find(|it| it.oid() == oid)
    }

    /// Reads a name such as `int4`, `_text`, `public.geometry(Point, 4326)` or `DOUBLE PRECISION[]`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        if let Some(member) = name.strip_suffix("[]") {
            return Self::named(member).map(Self::array);
        }
        let (before, after) = match name.split_once('(') {
            Some((before, rest)) => (before, rest.split_once(')')?.1),
            None => (&*name, ""),
        };
        let name = format!("{}{after}", before.trim_end());
        let name = name.trim_start_matches("pg_catalog.").trim_start_matches("public.");
        if let Some(quoted) = name.strip_prefix('"') {
            return Self::listed_as(quoted.strip_suffix('"')?);
        }
        let sql_names = Base::ALL.iter().map(|base| (base.info().sql_name, *base));
        let found = ALIASES.into_iter().chain(sql_names).find(|(known, _)| *known == name);
        found.map_or_else(|| Self::listed_as(name), |(_, base)| Some(base.into()))
    }

    /// The type that has this name in `pg_type`.
    pub fn listed_as(name: &str) -> Option<Self> {
        let member = name.strip_prefix('_');
        let base = Base::ALL.iter().find(|base| base.info().name == member.unwrap_or(name))?;
        Some(Self { base: *base, is_array: member.is_some() })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Base::ALL
            .iter()
            .flat_map(|base| [false, true].map(|is_array| Self { base: *base, is_array }))
    }

    pub fn array(self) -> Self {
        Self { is_array: true, ..self }
    }

    pub fn oid(self) -> u32 {
        if self.is_array { self.base.info().array_oid } else { self.base.info().oid }
    }

    /// Its name in `pg_type`.
    pub fn name(self) -> String {
        format!("{}{}", if self.is_array { "_" } else { "" }, self.base.info().name)
    }

    pub fn length(self) -> i16 {
        if self.is_array { -1 } else { self.base.info().length }
    }

    pub fn is(self, base: Base) -> bool {
        self == base.into()
    }

    /// The type in which Craton holds its values. OIDs and row keys are `bigint`, and UUIDs are text.
    pub fn held_as(self) -> WireType {
        let member = match self.base {
            Base::Oid | Base::Tid => WireType::Int8,
            Base::Int2Vector => WireType::Array(Box::new(WireType::Int2)),
            spatial if spatial.is_of_postgis() => {
                let geometry = GeometryType::default();
                WireType::Spatial(Spatial { geometry, srid: None, adopts_unknown: true })
            }
            other => WireType::from_oid(other.info().oid, -1).unwrap_or(WireType::Text),
        };
        if self.is_array { WireType::Array(Box::new(member)) } else { member }
    }

    /// Whether a column that would otherwise be sent as `own` can be sent as this type.
    pub fn can_stand_for(self, own: Self) -> bool {
        match self.base {
            _ if self.is_array => false,
            Base::Oid | Base::Tid => own.is(Base::Int8),
            Base::Char | Base::Name | Base::Uuid | Base::Varchar => own.is(Base::Text),
            Base::Int2Vector => own == Self::from(Base::Int2).array(),
            Base::Box2d | Base::Box3d => own.is(Base::Geometry),
            _ => false,
        }
    }
}

/// A row key as a `tid`: a block of 32 bits, and an offset of 16.
pub fn split_tid(key: i64) -> (u32, u16) {
    ((key >> 16) as u32, key as u16)
}

/// The row key that a `tid` such as `(0,1)` stands for.
pub fn parse_tid(text: &str) -> Option<i64> {
    let (block, offset) = text.trim().strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    let block: u32 = block.trim().parse().ok()?;
    let offset: u16 = offset.trim().parse().ok()?;
    Some(i64::from(block) << 16 | i64::from(offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_found_by_each_of_its_names() {
        for (name, oid) in [
            ("INTEGER", 23),
            ("pg_catalog.int2[]", 1005),
            ("_text", 1009),
            ("timestamp(3) with time zone", 1184),
            ("public.geometry(Point, 4326)", 17000),
            ("\"char\"", 18),
            ("char(2)", 1042),
        ] {
            assert_eq!(PgType::named(name).map(PgType::oid), Some(oid), "{name}");
        }
        assert_eq!(PgType::named("hstore"), None);
    }

    #[test]
    fn a_row_key_survives_as_a_tid() {
        for key in [1, 65_536, (1 << 48) - 1] {
            let (block, offset) = split_tid(key);
            assert_eq!(parse_tid(&format!("({block},{offset})")), Some(key));
        }
        assert_eq!(parse_tid("(0,65536)"), None);
    }
}
