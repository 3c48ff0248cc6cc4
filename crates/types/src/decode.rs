//! Turning columns of text or foreign WKB into canonical WKB.

use craton_geometry::{Geometry, GeometryError, geojson, markup, text, wkb};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};

use crate::builders::{BatchHint, ColumnBuilder, ViewBuilder};
use crate::{Crs, GeometryType, geometry_error, query_error};

/// What becomes of a value that is not a geometry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnError {
    /// The query fails.
    Fail,
    /// The value becomes NULL.
    Null,
}

impl GeometryType {
    /// Checks a column of WKB or text in this type's CRS, and makes it canonical WKB.
    pub fn decode(&self, encoded: &ArrayRef) -> Result<BinaryViewArray> {
        decode(encoded, self.crs.as_ref(), OnError::Fail)
    }
}

/// Decodes WKT, GeoJSON, hexadecimal WKB or WKB of any dialect. Canonical WKB is checked but not copied.
///
/// A column has one CRS, so a value that names an SRID must name that of `crs`.
pub fn decode(encoded: &ArrayRef, crs: Option<&Crs>, on_error: OnError) -> Result<BinaryViewArray> {
    if encoded.data_type().is_string() {
        let texts = cast(encoded, &DataType::Utf8View)?;
        return convert(texts.as_string_view().iter(), crs, on_error, |value, out| {
            if !value.starts_with('{') {
                return text::read(value, out);
            }
            if let Some(member) = geojson::read(value, out)? {
                check_crs_member(member, crs)?;
            }
            Ok(None)
        });
    }
    let bytes = cast(encoded, &DataType::BinaryView)?;
    let bytes = bytes.as_binary_view();
    // A view holds the length and the first four bytes. Whatever reads a point checks the fifth.
    let is_plain_point =
        |view: &u128| *view as u64 == u64::from_le_bytes([21, 0, 0, 0, 1, 1, 0, 0]);
    if bytes.views().iter().fold(true, |all, view| all & is_plain_point(view)) {
        return Ok(bytes.clone());
    }
    let is_canonical = |bytes| Geometry::parse(bytes).is_ok();
    if match bytes.null_count() {
        0 => bytes.bytes_iter().all(is_canonical),
        _ => bytes.iter().flatten().all(is_canonical),
    } {
        return Ok(bytes.clone());
    }
    convert(bytes.iter(), crs, on_error, wkb::read)
}

fn convert<T>(
    values: impl ExactSizeIterator<Item = Option<T>>,
    crs: Option<&Crs>,
    on_error: OnError,
    mut read: impl FnMut(T, &mut Vec<u8>) -> craton_geometry::Result<Option<i32>>,
) -> Result<BinaryViewArray> {
    let mut column = ViewBuilder::new(BatchHint { rows: values.len(), source: None });
    let column_srid = crs.and_then(Crs::srid);
    for value in values {
        let Some(value) = value else {
            column.push_null();
            continue;
        };
        match column.push_with(|out| read(value, out))? {
            Ok(Some(srid)) if Some(srid) != column_srid => {
                return Err(query_error(stray_srid(srid, crs)));
            }
            Ok(_) => {}
            Err(_) if on_error == OnError::Null => column.replace_last_with_null(),
            Err(cause) => return Err(query_error(cause)),
        }
    }
    Ok(column.into_array())
}

/// Decodes GeoJSON geometries. A value that has a `crs` member must name `crs`.
pub fn decode_geojson(texts: &ArrayRef, crs: Option<&Crs>) -> Result<BinaryViewArray> {
    let texts = cast(texts, &DataType::Utf8View)?;
    let mut checked = None;
    convert(texts.as_string_view().iter(), crs, OnError::Fail, |text, out| {
        let member = geojson::read(text, out)?;
        if let Some(member) = member.filter(|member| checked != Some(*member)) {
            check_crs_member(member, crs)?;
            checked = Some(member);
        }
        Ok(None)
    })
}

fn check_crs_member(member: &str, crs: Option<&Crs>) -> craton_geometry::Result<()> {
    Err(GeometryError::new(match Crs::from_geojson(member) {
        Some(named) if Some(&named) == crs => return Ok(()),
        Some(named) => stray_crs(&named, crs, "ST_GeomFromGeoJSON"),
        None => format!("the crs member {member:.80} names no known CRS"),
    }))
}

/// Decodes GML geometries. Each `srsName` must name `crs`.
pub fn decode_gml(texts: &ArrayRef, crs: Option<&Crs>) -> Result<BinaryViewArray> {
    let texts = cast(texts, &DataType::Utf8View)?;
    let mut checked: Option<(String, bool)> = None;
    let mut check = |name: &str| -> craton_geometry::Result<bool> {
        if let Some((_, is_y_first)) = checked.as_ref().filter(|(known, _)| known == name) {
            return Ok(*is_y_first);
        }
        let (named, has_official_axes) = Crs::from_srs_name(name).map_err(geometry_error)?;
        if Some(&named) != crs {
            return Err(GeometryError::new(stray_crs(&named, crs, "ST_GeomFromGML")));
        }
        let is_y_first = has_official_axes && named.has_north_first().map_err(geometry_error)?;
        checked = Some((name.to_owned(), is_y_first));
        Ok(is_y_first)
    };
    convert(texts.as_string_view().iter(), crs, OnError::Fail, |text, out| {
        markup::read_gml(text, out, &mut check).map(|()| None)
    })
}

fn stray_crs(named: &Crs, crs: Option<&Crs>, function: &str) -> String {
    format!(
        "a value names the CRS {named}, but its column's CRS is {}\n\
         help: a column has one CRS; name it, as in {function}(text, '{named}')",
        crs.map_or("unknown".to_owned(), Crs::to_string)
    )
}

fn stray_srid(srid: i32, crs: Option<&Crs>) -> GeometryError {
    GeometryError::new(match crs {
        Some(crs) => format!(
            "a value has SRID {srid}, but its column's CRS is {crs}\n\
             help: a column has one CRS; read the rows of each SRID apart, and ST_Transform them"
        ),
        None => format!(
            "a value has SRID {srid}, but its column has no CRS\n\
             help: name the column's CRS, as in ST_GeomFromEWKT(text, {srid}) or ST_GeomFromEWKB(bytes, {srid})"
        ),
    })
}

/// The CRS that a literal in extended WKT, extended WKB, GeoJSON or GML names.
pub fn crs_of_literal(literal: &ScalarValue) -> Option<Crs> {
    let srid = match literal {
        ScalarValue::Binary(bytes)
        | ScalarValue::LargeBinary(bytes)
        | ScalarValue::BinaryView(bytes) => wkb::read_srid(bytes.as_ref()?),
        other => match other.try_as_str()?? {
            json if json.trim_start().starts_with('{') => {
                return Crs::from_geojson(geojson::read(json, &mut Vec::new()).ok()??);
            }
            xml if xml.trim_start().starts_with('<') => {
                return Some(Crs::from_srs_name(markup::first_srs_name(xml)?).ok()?.0);
            }
            text => text::read_srid(text),
        },
    };
    Crs::from_srid(srid?.into())
}
