//! A geometry's pieces. Those that are declared as lists give rows in SQL.

use craton_geometry::extract::{self, for_each_part_with_path, for_each_sequence_with_path};
use craton_geometry::{Geometry, Kind, Result, Wkb, WkbWriter};
use craton_macros::sql_function;

use crate::declare::{List, record};

record!(Piece in PieceColumn as "{path integer[], geom geometry}" { path: List<i32>, geom: Wkb });

record!(Part<'a> in PartColumn as "{path integer[], geom geometry}" { path: List<i32>, geom: Geometry<'a> });

impl Piece {
    fn new(path: &[i32], last: i32, geom: Wkb) -> Self {
        Self { path: List([path, &[last]].concat()), geom }
    }
}

/// Each point, line and polygon, with its place in each collection round it, counting from 1. It
/// gives a row for each, as the other dumps do: write `(ST_Dump(g)).geom`.
#[sql_function(names("ST_Dump"), edges = Any, example("ST_Dump('MULTIPOINT(1 2, 3 4)')[2]['geom']", "POINT(3 4)"))]
fn st_dump(geometry: Geometry<'_>) -> List<Part<'_>> {
    let mut parts = Vec::with_capacity(1);
    if !geometry.is_empty() {
        for_each_part_with_path(geometry, &mut Vec::new(), &mut |path, geom| {
            parts.push(Part { path: List(path.to_vec()), geom });
        });
    }
    List(parts)
}

/// Each vertex as a point. Its path is its member, its ring and its own place, counting from 1.
#[sql_function(names("ST_DumpPoints"), edges = Any, example("ST_DumpPoints('LINESTRING(1 2, 3 4)')[2]['geom']", "POINT(3 4)"))]
fn st_dumppoints(geometry: Geometry<'_>) -> List<Piece> {
    let mut pieces = Vec::with_capacity(geometry.coord_count());
    for_each_sequence_with_path(geometry, |path, coords| {
        let points = coords.iter().map(|coord| Wkb::point(geometry.dimensions(), coord));
        pieces.extend((1..).zip(points).map(|(index, point)| Piece::new(path, index, point)));
    });
    List(pieces)
}

/// Each segment as a line, with the path that `ST_DumpPoints` gives its start.
#[sql_function(
    names("ST_DumpSegments"),
    edges = Any,
    example("ST_DumpSegments('LINESTRING(0 0, 1 2, 3 4)')[2]['geom']", "LINESTRING(1 2,3 4)")
)]
fn st_dumpsegments(geometry: Geometry<'_>) -> List<Piece> {
    let mut pieces = Vec::with_capacity(geometry.coord_count());
    for_each_sequence_with_path(geometry, |path, coords| {
        let lines =
            coords.segments().map(|(start, end)| Wkb::line(geometry.dimensions(), [start, end]));
        pieces.extend((1..).zip(lines).map(|(index, line)| Piece::new(path, index, line)));
    });
    List(pieces)
}

/// Each ring of a polygon as a polygon. The path is 0 for the shell, and counts the holes from 1.
#[sql_function(
    names("ST_DumpRings"),
    edges = Any,
    example("ST_Area(ST_DumpRings('POLYGON((0 0, 9 0, 0 9, 0 0), (1 1, 1 2, 2 1, 1 1))')[2]['geom'])", "0.5")
)]
fn st_dumprings(polygon: Geometry<'_>) -> Result<List<Piece>> {
    let rings = polygon.rings().ok_or_else(|| polygon.is_not("a Polygon"))?;
    let polygons = rings.map(|ring| Wkb::polygon(ring.dimensions(), ring.iter()));
    Ok(List((0..).zip(polygons).map(|(index, polygon)| Piece::new(&[], index, polygon)).collect()))
}

/// Every vertex, repeats included, as a multipoint.
#[sql_function(names("ST_Points"), edges = Any, example("ST_Points('LINESTRING(1 2, 3 4)')", "MULTIPOINT((1 2),(3 4))"))]
fn st_points(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    let mut writer = WkbWriter::new(out, geometry.dimensions());
    writer.header(Kind::MultiPoint);
    writer.count(geometry.coord_count());
    geometry.for_each_sequence(|coords| coords.iter().for_each(|coord| writer.point(coord)));
}

/// The rings of polygons as lines, and the points at which an odd number of lines end.
#[sql_function(names("ST_Boundary"), edges = Any, example("ST_Boundary('LINESTRING(0 0, 1 2, 3 4)')", "MULTIPOINT((0 0),(3 4))"))]
fn st_boundary(geometry: Geometry<'_>, out: &mut Vec<u8>) -> Result<()> {
    extract::append_boundary(geometry, out)
}

/// Each segment of a line. Any other geometry has none, or is an error if not `lenient`.
#[sql_function(
    names("ST_LineSegments"),
    edges = Any,
    example("ST_LineSegments('LINESTRING(0 0, 1 2, 3 4)')[2]", "LINESTRING(1 2,3 4)")
)]
fn st_linesegments(line: Geometry<'_>, lenient: Option<bool>) -> Result<List<Wkb>> {
    let coords = if lenient == Some(false) { Some(line.expect_line()?) } else { line.as_line() };
    let segments = coords.into_iter().flat_map(|coords| coords.segments());
    Ok(List(segments.map(|(start, end)| Wkb::line(line.dimensions(), [start, end])).collect()))
}
