//! Growing, shrinking and offsetting in the plane.

use craton_geometry::buffer::{self, Style};
use craton_geometry::{
    Bounded, Bounds, Coord, Dimensions, Geometry, GeometryError, Result, Wkb, boxes, construct,
    limit,
};
use craton_macros::sql_function;

use super::accessors::extreme;
use crate::declare::{Degrees, Parsed};
use crate::distance::Distance;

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
    degrees: Degrees,
) -> Result<Wkb> {
    if distance.abs() > 180.0 && degrees.0 {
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
    degrees: Degrees,
) -> Result<Wkb> {
    st_buffer(
        geometry,
        distance,
        Some(Parsed(Style::default().with_quad_segs(quad_segs)?)),
        degrees,
    )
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
    degrees: Degrees,
) -> Result<Wkb> {
    let [cap, join] = [cap, join].map(|name| name.split_once('_').map_or(name, |(_, word)| word));
    let style = format!("quad_segs={quad_segs} endcap={cap} join={join} mitre_limit={mitre_limit}");
    st_buffer(geometry, distance, Some(Parsed(style.parse()?)), degrees)
}

/// The lines moved `distance` to their left, or to their right if it is negative. `params` is the style of
/// `ST_Buffer`. With a unit, the CRS's scale must not change by over 1% across the result.
#[sql_function(
    names("ST_OffsetCurve"),
    example("ST_OffsetCurve('LINESTRING(0 0, 4 0)', 1)", "LINESTRING(0 1,4 1)")
)]
fn st_offsetcurve(
    lines: Geometry<'_>,
    distance: Distance<'_>,
    params: Option<Parsed<Style>>,
) -> Result<Wkb> {
    let style = params.unwrap_or_default().0;
    distance.as_offset(lines, |[lines], distance| buffer::offset_curve(lines, distance, style))
}

/// The bounding box as a polygon, grown by `distance` on every side, in Z and M too. With a unit it is
/// flat, and holds all that is within the distance on the ground; its longitudes may run past ±180.
#[sql_function(
    names("ST_Expand"),
    example("ST_Expand(ST_Point(1, 1), 1)", "POLYGON((0 0,0 2,2 2,2 0,0 0))"),
    example(
        "ST_AsText(ST_Expand(ST_Point(10, 60, 4326), '1 km'), 3)",
        "POLYGON((9.982 59.991,9.982 60.009,10.018 60.009,10.018 59.991,9.982 59.991))"
    )
)]
fn st_expand(geometry: Geometry<'_>, distance: Distance<'_>, out: &mut Vec<u8>) -> Result<()> {
    match distance {
        Distance::Bare(by) => st_expand_each(geometry, by, by, Some(by), Some(by), out),
        _ if geometry.is_empty() => out.extend_from_slice(geometry.bytes()),
        Distance::OnGround(metres, geodetic) => {
            let metres = limit::not_negative("a distance with a unit", metres)?;
            let Bounds { min, max } =
                geodetic.expand(limit::coordinates(geometry)?.bounds, metres)?;
            construct::append_rectangle(min, max, out);
        }
    }
    Ok(())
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
    let bounds @ Bounds { min, max } = Bounded::new(geometry).bounds;
    let dimensions = geometry.dimensions();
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
        let z = end(dimensions.has_z(), |coord| coord.z, dz);
        let m = end(dimensions.has_m(), |coord| coord.m, dm);
        Coord { x: x + sign * dx, y: y + sign * dy, z, m }
    };
    let low = corner(min, f64::min as fn(f64, f64) -> f64, -1.0);
    let high = corner(max, f64::max, 1.0);
    out.extend(Wkb::polygon(dimensions, boxes::sloping_ring([low, high])).0);
}
