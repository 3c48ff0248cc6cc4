//! Copies of a geometry with other dimensions, order or vertices.

use craton_geometry::edit::{self, Grid, Winding};
use craton_geometry::extract::{self, SIMPLE_KINDS};
use craton_geometry::topology::{self, Geom};
use craton_geometry::{
    Coord, Dimensions, Geometry, GeometryError, Kind, Result, Shape, Wkb, WkbWriter, limit, overlay,
};
use craton_macros::sql_function;
use craton_types::Settings;

use crate::declare::{Defaulted, Edited};
use crate::distance::Distance;

/// The geometry without Z or M.
#[sql_function(names("ST_Force2D", "ST_Force_2D"), edges = Any, example("ST_Force2D('POINT(1 2 3)')", "POINT(1 2)"))]
fn st_force2d(geometry: Geometry<'_>) -> Edited<'_> {
    match geometry.dimensions() {
        Dimensions::Xy => Edited::Same(geometry),
        _ => Edited::New(edit::flatten(geometry)),
    }
}

/// The geometry with Z but no M. If it had no heights they are `z_value`, 0 by default.
#[sql_function(names("ST_Force3D", "ST_Force3DZ"), edges = Any, example("ST_Force3D('POINT(1 2)', 3)", "POINT Z (1 2 3)"))]
fn st_force3d(geometry: Geometry<'_>, z_value: Option<f64>, out: &mut Vec<u8>) {
    WkbWriter::new(out, Dimensions::Xyz).filling(z_value.unwrap_or(0.0), 0.0).geometry(geometry);
}

/// The geometry with M but no Z. If it had no measures they are `m_value`, 0 by default.
#[sql_function(names("ST_Force3DM"), edges = Any, example("ST_Force3DM('POINT(1 2 3)')", "POINT M (1 2 0)"))]
fn st_force3dm(geometry: Geometry<'_>, m_value: Option<f64>, out: &mut Vec<u8>) {
    WkbWriter::new(out, Dimensions::Xym).filling(0.0, m_value.unwrap_or(0.0)).geometry(geometry);
}

/// The geometry with Z and M. Those that it lacked are `z_value` and `m_value`, 0 by default.
#[sql_function(names("ST_Force4D"), edges = Any, example("ST_Force4D('POINT(1 2 3)', 8, 9)", "POINT ZM (1 2 3 9)"))]
fn st_force4d(
    geometry: Geometry<'_>,
    z_value: Option<f64>,
    m_value: Option<f64>,
    out: &mut Vec<u8>,
) {
    WkbWriter::new(out, Dimensions::Xyzm)
        .filling(z_value.unwrap_or(0.0), m_value.unwrap_or(0.0))
        .geometry(geometry);
}

/// The geometry with each line and ring running the other way.
#[sql_function(names("ST_Reverse"), edges = Any, example("ST_Reverse('LINESTRING(0 0, 1 2)')", "LINESTRING(1 2,0 0)"))]
fn st_reverse(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    edit::append_reversed(geometry, out);
}

/// The geometry with its shells clockwise and its holes counterclockwise.
#[sql_function(
    names("ST_ForcePolygonCW", "ST_ForceRHR"),
    example("ST_ForcePolygonCW('POLYGON((0 0, 1 0, 0 1, 0 0))')", "POLYGON((0 0,0 1,1 0,0 0))")
)]
fn st_forcepolygoncw(geometry: Geometry<'_>) -> Wkb {
    Winding::Clockwise.apply(geometry)
}

/// The geometry with its shells counterclockwise and its holes clockwise, as GeoJSON has them.
#[sql_function(
    names("ST_ForcePolygonCCW"),
    example("ST_ForcePolygonCCW('POLYGON((0 0, 0 1, 1 0, 0 0))')", "POLYGON((0 0,1 0,0 1,0 0))")
)]
fn st_forcepolygonccw(geometry: Geometry<'_>) -> Wkb {
    Winding::Counterclockwise.apply(geometry)
}

/// Whether every shell is clockwise and every hole counterclockwise.
#[sql_function(
    names("ST_IsPolygonCW"),
    example("ST_IsPolygonCW('POLYGON((0 0, 0 1, 1 0, 0 0))')", "true")
)]
fn st_ispolygoncw(geometry: Geometry<'_>) -> bool {
    Winding::Clockwise.holds_for(geometry)
}

/// Whether every shell is counterclockwise and every hole clockwise.
#[sql_function(
    names("ST_IsPolygonCCW"),
    example("ST_IsPolygonCCW('POLYGON((0 0, 0 1, 1 0, 0 0))')", "false")
)]
fn st_ispolygonccw(geometry: Geometry<'_>) -> bool {
    Winding::Counterclockwise.holds_for(geometry)
}

/// The geometry with its members, rings and vertices in a standard order, for comparing.
#[sql_function(
    names("ST_Normalize"),
    example("ST_Normalize('LINESTRING(2 2, 1 1)')", "LINESTRING(1 1,2 2)")
)]
fn st_normalize(geometry: Geometry<'_>) -> Result<Wkb> {
    topology::apply(geometry, |mut geometry| geometry.normalize().map(|()| geometry))
}

/// The geometry with x and y swapped.
#[sql_function(
    names("ST_FlipCoordinates"),
    example("ST_FlipCoordinates('POINT(1 2)')", "POINT(2 1)")
)]
fn st_flipcoordinates(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    edit::append_mapped(geometry, out, |coord| Coord { x: coord.y, y: coord.x, ..coord });
}

/// The geometry with 360 added to each negative longitude, and taken from each above 180.
#[sql_function(
    names("ST_ShiftLongitude"),
    example("ST_ShiftLongitude('POINT(-170 2)')", "POINT(190 2)")
)]
pub(super) fn st_shiftlongitude(geometry: Geometry<'_>) -> Wkb {
    edit::map(geometry, |coord| match coord.x {
        x if x < 0.0 => Coord { x: x + 360.0, ..coord },
        x if x > 180.0 => Coord { x: x - 360.0, ..coord },
        _ => coord,
    })
}

/// A point, line or polygon as a `Multi` geometry. A collection is returned as it is.
#[sql_function(names("ST_Multi"), edges = Any, example("ST_Multi('POINT(1 2)')", "MULTIPOINT((1 2))"))]
fn st_multi(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    let mut writer = WkbWriter::new(out, geometry.dimensions());
    match geometry.kind() {
        kind if kind.is_collection() => writer.geometry(geometry),
        kind => writer
            .collection(kind.collection(), (!geometry.is_empty()).then_some(geometry).as_slice()),
    }
}

/// A collection's points (`kind` 1), lines (2) or polygons (3) as a `Multi` geometry; by default
/// those of the highest dimension. Any other geometry is returned as it is, or as an empty one.
#[sql_function(
    names("ST_CollectionExtract"),
    edges = Any,
    example("ST_CollectionExtract('GEOMETRYCOLLECTION(POINT(1 2), LINESTRING(0 0, 1 1))', 1)", "MULTIPOINT((1 2))")
)]
fn st_collectionextract(geometry: Geometry<'_>, kind: Option<i64>) -> Result<Edited<'_>> {
    let wanted = match limit::between("the kind", kind.unwrap_or(0), 0, 3)? {
        0 if !geometry.kind().is_collection() => None,
        0 => {
            let mut highest = None;
            geometry.for_each_part(&mut |part| highest = highest.max(Some(part.dimension())));
            highest.map(|dimension| SIMPLE_KINDS[dimension])
        }
        code => Some(SIMPLE_KINDS[code as usize - 1]),
    };
    Ok(match wanted {
        Some(kind) if geometry.kind().is_collection() => {
            Edited::New(extract::parts_of_kind(geometry, kind))
        }
        Some(kind) if geometry.kind() != kind => {
            Edited::New(Wkb::empty(kind, geometry.dimensions()))
        }
        _ => Edited::Same(geometry),
    })
}

/// The same parts in the simplest type that can hold them.
#[sql_function(
    names("ST_CollectionHomogenize"),
    edges = Any,
    example("ST_CollectionHomogenize('GEOMETRYCOLLECTION(POINT(1 2), MULTIPOINT(3 4))')", "MULTIPOINT((1 2),(3 4))")
)]
fn st_collectionhomogenize(geometry: Geometry<'_>) -> Wkb {
    extract::simplest(&geometry.parts())
        .unwrap_or_else(|| Wkb::empty(geometry.kind(), geometry.dimensions()))
}

/// The place of the vertex at `index`, counting from 0, among `count` places.
fn checked_index(index: i64, count: usize) -> Result<usize> {
    if count == 0 {
        return Err(GeometryError::new("the line is empty"));
    }
    Ok(limit::between("the index", index, 0, count as i64 - 1)? as usize)
}

/// The line with `point` put before the vertex at `index`, counting from 0. By default, or at -1, it
/// goes at the end.
#[sql_function(
    names("ST_AddPoint"),
    edges = Any,
    example("ST_AddPoint('LINESTRING(0 0, 2 0)', 'POINT(1 1)', 1)", "LINESTRING(0 0,1 1,2 0)")
)]
fn st_addpoint(line: Geometry<'_>, point: Geometry<'_>, index: Option<i64>) -> Result<Wkb> {
    let mut coords: Vec<_> = line.expect_line()?.iter().collect();
    let index = index.filter(|index| *index != -1).unwrap_or(coords.len() as i64);
    let at = checked_index(index, coords.len() + 1)?;
    coords.splice(at..at, point.expect_point()?);
    Ok(Wkb::line(line.dimensions(), coords))
}

/// The line without the vertex at `index`, counting from 0.
#[sql_function(
    names("ST_RemovePoint"),
    edges = Any,
    example("ST_RemovePoint('LINESTRING(0 0, 1 1, 2 0)', 1)", "LINESTRING(0 0,2 0)")
)]
fn st_removepoint(line: Geometry<'_>, index: i64) -> Result<Wkb> {
    let mut coords: Vec<_> = line.expect_line()?.iter().collect();
    coords.remove(checked_index(index, coords.len())?);
    if coords.len() < 2 {
        return Err(GeometryError::new("a line must keep at least two vertices"));
    }
    Ok(Wkb::line(line.dimensions(), coords))
}

/// The line with `point` for the vertex at `index`, counting from 0, or from the end if negative.
#[sql_function(
    names("ST_SetPoint"),
    edges = Any,
    example("ST_SetPoint('LINESTRING(0 0, 2 0)', -1, 'POINT(1 1)')", "LINESTRING(0 0,1 1)")
)]
fn st_setpoint(line: Geometry<'_>, index: i64, point: Geometry<'_>) -> Result<Wkb> {
    let mut coords: Vec<_> = line.expect_line()?.iter().collect();
    let at =
        checked_index(if index < 0 { index + coords.len() as i64 } else { index }, coords.len())?;
    coords[at] = point.expect_point()?.ok_or_else(|| GeometryError::new("the point is empty"))?;
    Ok(Wkb::line(line.dimensions(), coords))
}

/// The geometry without the vertices that repeat the one before or lie within `tolerance` of it.
/// Lines and rings keep their ends and enough vertices, and a multipoint loses its duplicates.
#[sql_function(
    names("ST_RemoveRepeatedPoints"),
    example("ST_RemoveRepeatedPoints('LINESTRING(0 0, 0 0, 1 1)')", "LINESTRING(0 0,1 1)")
)]
fn st_removerepeatedpoints(geometry: Geometry<'_>, tolerance: Option<Distance<'_>>) -> Result<Wkb> {
    tolerance.unwrap_or(Distance::Bare(0.0)).as_tolerance([geometry], |[geometry], tolerance| {
        Ok(edit::remove_repeated(geometry, limit::not_negative("the tolerance", tolerance)?))
    })
}

/// The geometry with each segment cut into equal pieces no longer than `max_segment_length`. The edges stay
/// straight in the CRS, with a unit too.
#[sql_function(
    names("ST_Segmentize"),
    example("ST_Segmentize('LINESTRING(0 0, 4 0)', 3)", "LINESTRING(0 0,2 0,4 0)")
)]
fn st_segmentize(geometry: Geometry<'_>, max_segment_length: Distance<'_>) -> Result<Wkb> {
    let longest = max_segment_length.metres();
    match max_segment_length.greatest_scale(geometry)? {
        Some(scale) => edit::segmentize_by(geometry, longest, |from, to| scale.metres(from, to)),
        None => edit::segmentize(geometry, longest),
    }
}

/// The geometry with its vertices moved to a grid, and without the parts that collapse. A size of 0
/// leaves that ordinate alone. The result may be invalid: see `ST_ReducePrecision`. A size with a unit needs a
/// projected CRS whose scale is true.
#[sql_function(
    names("ST_SnapToGrid"),
    example("ST_SnapToGrid('POINT(1.3 2.6)', 0.5)", "POINT(1.5 2.5)")
)]
fn st_snaptogrid(
    geometry: Geometry<'_>,
    size: Distance<'_>,
    y_size: Option<Distance<'_>>,
) -> Result<Wkb> {
    let size = size.in_units(geometry)?;
    let y_size = y_size.map_or(Ok(size), |y_size| y_size.in_units(geometry))?;
    st_snaptogrid_from(geometry, 0.0, 0.0, size, y_size)
}

/// The same for a grid through `x` and `y`.
#[sql_function(
    names("ST_SnapToGrid"),
    example("ST_SnapToGrid('POINT(1.3 2.6)', 0.5, 0.5, 1, 1)", "POINT(1.5 2.5)")
)]
fn st_snaptogrid_from(
    geometry: Geometry<'_>,
    x: f64,
    y: f64,
    x_size: f64,
    y_size: f64,
) -> Result<Wkb> {
    edit::snap_to_grid(geometry, Grid { origin: Coord::xy(x, y), size: Coord::xy(x_size, y_size) })
}

/// The same for a grid through the point `origin`, in Z and M too.
#[sql_function(
    names("ST_SnapToGrid"),
    example("ST_SnapToGrid('POINT(1.3 2.6 17)', 'POINT(0 0)', 1, 1, 10, 0)", "POINT Z (1 3 20)")
)]
fn st_snaptogrid_zm(
    geometry: Geometry<'_>,
    origin: Geometry<'_>,
    x_size: f64,
    y_size: f64,
    z_size: f64,
    m_size: f64,
) -> Result<Wkb> {
    let size = Coord { x: x_size, y: y_size, z: z_size, m: m_size };
    edit::snap_to_grid(geometry, Grid { origin: origin.expect_point()?.unwrap_or_default(), size })
}

/// The geometry with its vertices and segments drawn to the vertices of `reference` that are within
/// `tolerance`.
#[sql_function(
    names("ST_Snap"),
    example("ST_Snap('LINESTRING(0 0, 4 0)', 'POINT(2 0.1)', 0.5)", "LINESTRING(0 0,2 0.1,4 0)")
)]
fn st_snap(
    geometry: Geometry<'_>,
    reference: Geometry<'_>,
    tolerance: Distance<'_>,
) -> Result<Wkb> {
    tolerance.as_tolerance([geometry, reference], |[geometry, reference], tolerance| {
        let reference = topology::finite_to_geos(reference)?;
        let tolerance = limit::finite("the tolerance", tolerance)?;
        topology::apply(geometry, |geometry| geometry.snap(&reference, tolerance))
    })
}

/// The geometry as a geometry collection: of its members if it has any, and otherwise of itself.
#[sql_function(
    names("ST_ForceCollection"),
    edges = Any,
    example("ST_ForceCollection('MULTIPOINT(1 2, 3 4)')", "GEOMETRYCOLLECTION(POINT(1 2),POINT(3 4))")
)]
fn st_forcecollection(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    let mut writer = WkbWriter::new(out, geometry.dimensions());
    let Shape::Collection(members) = geometry.shape() else {
        return writer.collection(Kind::GeometryCollection, &[geometry]);
    };
    writer.header(Kind::GeometryCollection);
    writer.count(members.len());
    members.for_each(|member| writer.geometry(member));
}

/// The geometry as it is, since no geometry in Craton has arcs. PostGIS leaves straight edges alone too.
#[sql_function(
    names("ST_CurveToLine"),
    example("ST_CurveToLine('LINESTRING(0 0, 1 1)')", "LINESTRING(0 0,1 1)")
)]
fn st_curvetoline(
    geometry: Geometry<'_>,
    _tol: Option<f64>,
    _tol_type: Option<i64>,
    _flags: Option<i64>,
) -> Geometry<'_> {
    geometry
}

/// The line with a vertex added `distance_forward` beyond its end and `distance_backward` before its start, on
/// the heading that it has there.
#[sql_function(
    names("ST_LineExtend"),
    example("ST_LineExtend('LINESTRING(0 0, 0 10)', 5, 6)", "LINESTRING(0 -6,0 0,0 10,0 15)")
)]
fn st_lineextend(
    line: Geometry<'_>,
    distance_forward: Distance<'_>,
    distance_backward: Option<Distance<'_>>,
) -> Result<Wkb> {
    let backward = distance_backward.unwrap_or(Distance::Bare(0.0));
    let line = limit::coordinates(line)?.geometry.expect_line()?;
    edit::extend(line, |step| backward.beyond(step), |step| distance_forward.beyond(step))
}

/// The geometry with all that is left of `wrap` moved right by `shift`, or, if that is negative, all that is
/// right of it moved left. Lines and polygons are cut at `wrap`, and joined where their pieces then meet.
#[sql_function(
    names("ST_WrapX"),
    example(
        "ST_WrapX('LINESTRING(-20 0, 10 0)', 0, 360)",
        "MULTILINESTRING((340 0,360 0),(0 0,10 0))"
    )
)]
fn st_wrapx(geometry: Geometry<'_>, wrap: f64, shift: f64, settings: &Settings) -> Result<Wkb> {
    let x = limit::finite("the place to wrap", wrap)?;
    let shift = limit::finite("the shift", shift)?;
    overlay::wrap_x(geometry, x, shift, settings.invalid_geometry)
}

/// The geometry with zeros for the bits that `prec_x` decimal places do not need, so that it compresses better.
/// The other ordinates keep as many places unless they are given their own.
#[sql_function(
    names("ST_QuantizeCoordinates"),
    edges = Any,
    example("ST_QuantizeCoordinates('POINT(100.123456 0)', 2)", "POINT(100.123046875 0)")
)]
fn st_quantizecoordinates(
    geometry: Geometry<'_>,
    prec_x: i64,
    prec_y: Defaulted<i64>,
    prec_z: Defaulted<i64>,
    prec_m: Defaulted<i64>,
    out: &mut Vec<u8>,
) {
    let cut =
        |value: f64, decimals: Defaulted<i64>| edit::quantize(value, decimals.0.unwrap_or(prec_x));
    edit::append_mapped(geometry, out, |Coord { x, y, z, m }| Coord {
        x: edit::quantize(x, prec_x),
        y: cut(y, prec_y),
        z: cut(z, prec_z),
        m: cut(m, prec_m),
    });
}
