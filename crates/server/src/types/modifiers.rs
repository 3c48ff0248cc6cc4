//! Type modifiers: the number in which PostgreSQL keeps the `(10, 2)` of `numeric(10, 2)`.

use craton_geometry::Kind;
use craton_pgtypes::WireType;
use craton_sql::DECLARED_KIND;
use datafusion::arrow::datatypes::Field;

use super::{Base, PgType, geometry_of};

/// The modifier of a type that has none.
pub const NONE: i32 = -1;
/// PostgreSQL adds the size of a value's header to the modifiers of its own types.
const HEADER_BYTES: i32 = 4;
/// The letters of each pair of PostGIS's flags for Z and M.
const DIMENSIONS: [&str; 4] = ["", "M", "Z", "ZM"];

/// The modifier of a table's column.
pub fn of(field: &Field) -> i32 {
    if let Some(geometry) = geometry_of(field) {
        let kind = field.metadata().get(DECLARED_KIND);
        let flags = (0..32).find(|flags| Some(&geometry_kind(*flags)) == kind).unwrap_or(0);
        // The SRID has 20 bits and a sign.
        let srid = geometry.srid().filter(|srid| *srid < 1 << 20).unwrap_or(0);
        return if (srid, flags) == (0, 0) { NONE } else { srid << 8 | flags };
    }
    match WireType::of(field) {
        WireType::Numeric(Some((precision, scale @ 0..))) => {
            (i32::from(precision) << 16 | i32::from(scale)) + HEADER_BYTES
        }
        _ => NONE,
    }
}

/// The modifier of `varchar(length)`.
pub fn of_varchar(length: u32) -> i32 {
    i32::try_from(length).map_or(NONE, |length| length.saturating_add(HEADER_BYTES))
}

/// The most characters that a `varchar` holds.
pub fn varchar_length(modifier: i32) -> Option<i32> {
    (modifier >= HEADER_BYTES).then(|| modifier - HEADER_BYTES)
}

/// The precision and scale of a `numeric`.
pub fn numeric_digits(modifier: i32) -> Option<(i32, i32)> {
    let digits = varchar_length(modifier)?;
    Some((digits >> 16, digits & 0xffff))
}

pub fn srid(modifier: i32) -> i32 {
    modifier.max(0) >> 8 & 0xf_ffff
}

/// The type of geometry with its dimensions, such as `PointZ`.
pub fn geometry_kind(modifier: i32) -> String {
    let flags = modifier.max(0) as usize & 0xff;
    let kind = Kind::ALL.into_iter().find(|kind| *kind as usize == flags >> 2);
    format!("{}{}", kind.map_or("Geometry", Kind::name), DIMENSIONS[flags & 3])
}

/// The number of ordinates in each coordinate.
pub fn dimensions(modifier: i32) -> u32 {
    2 + (modifier.max(0) & 3).count_ones()
}

/// A type as it would be declared, which is what `format_type` gives.
pub fn format_type(pg_type: PgType, modifier: i32) -> String {
    let details = match pg_type.base {
        _ if modifier < 0 => None,
        spatial if spatial.is_spatial() && srid(modifier) == 0 => Some(geometry_kind(modifier)),
        spatial if spatial.is_spatial() => {
            Some(format!("{},{}", geometry_kind(modifier), srid(modifier)))
        }
        Base::Numeric => numeric_digits(modifier).map(|(all, scale)| format!("{all},{scale}")),
        Base::Varchar | Base::Bpchar => varchar_length(modifier).map(|length| length.to_string()),
        _ => None,
    };
    let details = details.map(|details| format!("({details})")).unwrap_or_default();
    format!("{}{details}{}", pg_type.base.info().sql_name, if pg_type.is_array { "[]" } else { "" })
}

#[cfg(test)]
#[test]
fn modifiers_are_those_of_postgis() {
    use std::collections::HashMap;

    use craton_types::{Crs, GeometryType};

    let field = Field::new("", GeometryType::planar(Crs::from_srid(4326)).data_type(), true);
    for (kind, modifier, name) in [
        (Some("Point"), 1_107_460, "geometry(Point,4326)"),
        (Some("MultiPolygonZ"), 1_107_482, "geometry(MultiPolygonZ,4326)"),
        (None, 1_107_456, "geometry(Geometry,4326)"),
    ] {
        let declared = kind.map(|kind| (DECLARED_KIND.to_owned(), kind.to_owned()));
        assert_eq!(
            of(&field.clone().with_metadata(declared.into_iter().collect::<HashMap<_, _>>())),
            modifier
        );
        assert_eq!(format_type(Base::Geometry.into(), modifier), name);
    }
}
