//! Moving, scaling and turning. M is unchanged unless a function says otherwise.

use craton_geometry::edit::{self, Affine};
use craton_geometry::{Coord, Geometry, GeometryError, Result, Wkb};
use craton_macros::sql_function;

use crate::declare::Angle;

/// Maps x to `a*x + b*y + dx` and y to `d*x + e*y + dy`.
#[sql_function(
    names("ST_Affine"),
    example("ST_Affine('POINT(1 2)', 1, 1, 0, 2, 10, 0)", "POINT(13 4)")
)]
#[allow(clippy::too_many_arguments, reason = "PostGIS takes the matrix entry by entry")]
fn st_affine(
    geometry: Geometry<'_>,
    a: f64,
    b: f64,
    d: f64,
    e: f64,
    dx: f64,
    dy: f64,
    out: &mut Vec<u8>,
) {
    Affine([[a, b, 0.0, dx], [d, e, 0.0, dy], [0.0, 0.0, 1.0, 0.0]]).append(geometry, out);
}

/// Maps x to `a*x + b*y + c*z + dx`, y to `d*x + e*y + f*z + dy` and z to `g*x + h*y + i*z + dz`.
#[sql_function(
    names("ST_Affine"),
    example("ST_Affine('POINT(1 2 3)', 0, 0, 1, 0, 1, 0, 1, 0, 0, 0, 0, 10)", "POINT Z (3 2 11)")
)]
#[allow(clippy::too_many_arguments, reason = "PostGIS takes the matrix entry by entry")]
fn st_affine_3d(
    geometry: Geometry<'_>,
    a: f64,
    b: f64,
    c: f64,
    d: f64,
    e: f64,
    f: f64,
    g: f64,
    h: f64,
    i: f64,
    dx: f64,
    dy: f64,
    dz: f64,
    out: &mut Vec<u8>,
) {
    Affine([[a, b, c, dx], [d, e, f, dy], [g, h, i, dz]]).append(geometry, out);
}

/// The geometry moved by these offsets.
#[sql_function(
    names("ST_Translate"),
    example("ST_Translate('POINT(1 2)', 10, 20)", "POINT(11 22)")
)]
fn st_translate(geometry: Geometry<'_>, dx: f64, dy: f64, dz: Option<f64>, out: &mut Vec<u8>) {
    let dz = dz.unwrap_or(0.0);
    edit::append_mapped(geometry, out, |Coord { x, y, z, m }| Coord {
        x: x + dx,
        y: y + dy,
        z: z + dz,
        m,
    })
}

/// The geometry with its ordinates multiplied by these factors.
#[sql_function(names("ST_Scale"), example("ST_Scale('POINT(1 2)', 10, 20)", "POINT(10 40)"))]
fn st_scale(geometry: Geometry<'_>, x: f64, y: f64, z: Option<f64>, out: &mut Vec<u8>) {
    scale(geometry, Coord { x, y, z: z.unwrap_or(1.0), m: 1.0 }, Coord::default(), out);
}

/// The same with the factors as a point, whose M scales measures, about the point `origin`.
#[sql_function(
    names("ST_Scale"),
    example("ST_Scale('POINT(2 2)', 'POINT(10 20)', 'POINT(1 1)')", "POINT(11 21)")
)]
fn st_scale_by_point(
    geometry: Geometry<'_>,
    factors: Geometry<'_>,
    origin: Option<Geometry<'_>>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let given = coord_of(factors)?;
    let dimensions = factors.dimensions();
    let z = if dimensions.has_z() { given.z } else { 1.0 };
    let m = if dimensions.has_m() { given.m } else { 1.0 };
    let origin = origin.map(coord_of).transpose()?.unwrap_or_default();
    scale(geometry, Coord { z, m, ..given }, origin, out);
    Ok(())
}

#[inline]
fn scale(geometry: Geometry<'_>, by: Coord, origin: Coord, out: &mut Vec<u8>) {
    edit::append_mapped(geometry, out, |coord| Coord {
        x: (coord.x - origin.x) * by.x + origin.x,
        y: (coord.y - origin.y) * by.y + origin.y,
        z: (coord.z - origin.z) * by.z + origin.z,
        m: coord.m * by.m,
    })
}

fn coord_of(point: Geometry<'_>) -> Result<Coord> {
    point.expect_point()?.ok_or_else(|| GeometryError::new("the point is empty"))
}

/// The geometry moved by `dx` and `dy`, then multiplied by `x` and `y`.
#[sql_function(
    names("ST_TransScale"),
    example("ST_TransScale('POINT(1 2)', 1, 1, 10, 20)", "POINT(20 60)")
)]
fn st_transscale(geometry: Geometry<'_>, dx: f64, dy: f64, x: f64, y: f64, out: &mut Vec<u8>) {
    Affine::scale_then_move([x, y, 1.0], [dx * x, dy * y, 0.0]).append(geometry, out);
}

/// The geometry turned counterclockwise about the origin.
#[sql_function(
    names("ST_Rotate", "ST_RotateZ"),
    example("ST_AsText(ST_Rotate('POINT(1 2)', pi() / 2))", "POINT(-2 1)")
)]
fn st_rotate(geometry: Geometry<'_>, radians: Angle, out: &mut Vec<u8>) {
    st_rotate_about(geometry, radians, 0.0, 0.0, out);
}

/// The same about `x` and `y`.
#[sql_function(
    names("ST_Rotate"),
    example("ST_AsText(ST_Rotate('POINT(2 1)', pi() / 2, 1, 1))", "POINT(1 2)")
)]
fn st_rotate_about(geometry: Geometry<'_>, radians: Angle, x: f64, y: f64, out: &mut Vec<u8>) {
    Affine::rotation([0, 1], radians.0, [x, y]).append(geometry, out);
}

/// The same about the point `origin`.
#[sql_function(
    names("ST_Rotate"),
    example("ST_AsText(ST_Rotate('POINT(2 1)', pi() / 2, 'POINT(1 1)'))", "POINT(1 2)")
)]
fn st_rotate_about_point(
    geometry: Geometry<'_>,
    radians: Angle,
    origin: Geometry<'_>,
) -> Result<Option<Wkb>> {
    let rotated = |origin: Coord| {
        Wkb::appended(|out| st_rotate_about(geometry, radians, origin.x, origin.y, out))
    };
    Ok(origin.expect_point()?.map(rotated))
}

/// The geometry turned about the x axis, from y towards z.
#[sql_function(
    names("ST_RotateX"),
    example("ST_AsText(ST_RotateX('POINT(1 2 3)', pi() / 2))", "POINT Z (1 -3 2)")
)]
fn st_rotatex(geometry: Geometry<'_>, radians: Angle, out: &mut Vec<u8>) {
    Affine::rotation([1, 2], radians.0, [0.0; 2]).append(geometry, out);
}

/// The geometry turned about the y axis, from z towards x.
#[sql_function(
    names("ST_RotateY"),
    example("ST_AsText(ST_RotateY('POINT(1 2 3)', pi() / 2))", "POINT Z (3 2 -1)")
)]
fn st_rotatey(geometry: Geometry<'_>, radians: Angle, out: &mut Vec<u8>) {
    Affine::rotation([2, 0], radians.0, [0.0; 2]).append(geometry, out);
}
