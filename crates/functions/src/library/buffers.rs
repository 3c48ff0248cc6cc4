//! Growing, shrinking and offsetting in the plane.

use craton_geometry::buffer::{self, Style};
use craton_geometry::{
    Bounded, Bounds, Coord, Dimensions, Geometry, GeometryError, Result, Wkb, construct,
};
use craton_macros::sql_function;

use super::accessors::extreme;
use crate::Crs;
use crate::declare::{Argument, Call, ParameterType, Parsed};

/// The unit of the call's CRS, looked up once for a batch. It must follow the SQL parameters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Degree,
    Other,
}

impl Argument<'_> for Unit {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = Self;

    fn column(call: &Call, _: usize) -> Self {
        let is_geographic = call.input_type().crs.as_ref().is_some_and(Crs::is_geographic);
        if is_geographic { Self::Degree } else { Self::Other }
    }

    fn value(unit: &Self, _: usize) -> datafusion::common::Result<Self> {
        Ok(*unit)
    }
}

/// The area within `distance` of the geometry, in the CRS's unit. A negative distance shrinks
/// polygons. `style` is any of `quad_segs=8` (segments to a quarter circle), `endcap=round|flat|square`,
/// `join=round|mitre|bevel`, `mitre_limit=5` and `side=both|left|right`, with spaces between.
/// A polygon's left is its outside.
#[sql_function(
    names("ST_Buffer"),
    example("ST_NPoints(ST_Buffer(ST_Point(0, 0), 1))", "33"),
    example("ST_Area(ST_Buffer('LINESTRING(0 0, 4 0)', 1, 'endcap=flat'))", "8.0")
)]
fn st_buffer(
    geometry: Geometry<'_>,
    distance: f64,
    style: Option<Parsed<Style>>,
    unit: Unit,
) -> Result<Wkb> {
    if distance.abs() > 180.0 && unit == Unit::Degree {
        return Err(GeometryError::new(format!(
            "the geometry is in longitude and latitude, so {distance} would be in degrees\n\
             help: give the distance a unit, as in '{distance} m'"
        )));
    }
    buffer::buffer(geometry, distance, style.unwrap_or_default().0)
}

/// The same with `quad_segs` segments to a quarter circle.
#[sql_function(
    names("ST_Buffer"),
    example("ST_Buffer(ST_Point(0, 0), 1, 1)", "POLYGON((1 0,0 -1,-1 0,0 1,1 0))")
)]
fn st_buffer_segments(
    geometry: Geometry<'_>,
    distance: f64,
    quad_segs: i64,
    unit: Unit,
) -> Result<Wkb> {
    st_buffer(geometry, distance, Some(Parsed(Style::default().with_quad_segs(quad_segs)?)), unit)
}

/// The same with the style as DuckDB spells it.
#[sql_function(
    names("ST_Buffer"),
    example("ST_Area(ST_Buffer(ST_Point(0, 0), 1, 8, 'CAP_SQUARE', 'JOIN_MITRE', 5))", "4.0")
)]
fn st_buffer_spelled_out(
    geometry: Geometry<'_>,
    distance: f64,
    quad_segs: i64,
    cap: &str,
    join: &str,
    mitre_limit: f64,
    unit: Unit,
) -> Result<Wkb> {
    let [cap, join] = [cap, join].map(|name| name.split_once('_').map_or(name, |(_, word)| word));
    let style = format!("quad_segs={quad_segs} endcap={cap} join={join} mitre_limit={mitre_limit}");
    st_buffer(geometry, distance, Some(Parsed(style.parse()?)), unit)
}

/// The lines moved `distance` to their left, or to their right if it is negative. `style` is as for
/// `ST_Buffer`.
#[sql_function(
    names("ST_OffsetCurve"),
    example("ST_OffsetCurve('LINESTRING(0 0, 4 0)', 1)", "LINESTRING(0 1,4 1)")
)]
fn st_offsetcurve(lines: Geometry<'_>, distance: f64, style: Option<Parsed<Style>>) -> Result<Wkb> {
    buffer::offset_curve(lines, distance, style.unwrap_or_default().0)
}

/// The bounding box as a polygon, grown by `distance` on every side, in Z and M too.
#[sql_function(
    names("ST_Expand"),
    example("ST_Expand(ST_Point(1, 1), 1)", "POLYGON((0 0,0 2,2 2,2 0,0 0))")
)]
fn st_expand(geometry: Geometry<'_>, distance: f64, out: &mut Vec<u8>) {
    st_expand_each(geometry, distance, distance, Some(distance), Some(distance), out);
}

/// The same with a distance for each ordinate.
#[sql_function(
    names("ST_Expand"),
    example("ST_Expand(ST_Point(1, 1), 1, 0.5)", "POLYGON((0 0.5,0 1.5,2 1.5,2 0.5,0 0.5))")
)]
fn st_expand_each(
    geometry: Geometry<'_>,
    dx: f64,
    dy: f64,
    dz: Option<f64>,
    dm: Option<f64>,
    out: &mut Vec<u8>,
) {
    let (bounds @ Bounds { min, max }, dimensions) =
        (Bounded::new(geometry).bounds, geometry.dimensions());
    if bounds.is_empty() {
        return out.extend_from_slice(geometry.bytes());
    }
    if dimensions == Dimensions::Xy {
        return construct::append_rectangle(
            [min[0] - dx, min[1] - dy],
            [max[0] + dx, max[1] + dy],
            out,
        );
    }
    let corner = |[x, y]: [f64; 2], choose, sign: f64| {
        let end = |is_present: bool, ordinate: fn(Coord) -> f64, by: Option<f64>| {
            let end = is_present.then(|| extreme(geometry, ordinate, choose)).flatten();
            end.unwrap_or(0.0) + sign * by.unwrap_or(0.0)
        };
        let (z, m) = (
            end(dimensions.has_z(), |coord| coord.z, dz),
            end(dimensions.has_m(), |coord| coord.m, dm),
        );
        Coord { x: x + sign * dx, y: y + sign * dy, z, m }
    };
    let (low, high) =
        (corner(min, f64::min as fn(f64, f64) -> f64, -1.0), corner(max, f64::max, 1.0));
    let corners = [low, Coord { y: high.y, ..low }, high, Coord { y: low.y, ..high }, low];
    out.extend(Wkb::polygon(dimensions, corners).0);
}
