//! Grids over the plane, map tiles, and the Hilbert curve.

use craton_geometry::overlay::TileSpace;
use craton_geometry::{
    Bounded, Bounds, Coord, Geometry, GeometryError, Result, Wkb, Xy, edit, limit, tiling,
};
use craton_index::hilbert_index;
use craton_macros::sql_function;
use craton_types::{Crs, GeometryType};

use crate::declare::{List, Output, ResultType, record};
use crate::distance::Distance;

record!(Cell in CellColumn as "{geom geometry, i integer, j integer}" { geom: Wkb, i: i32, j: i32 });

#[inline]
fn finite_bounds(geometry: Geometry<'_>) -> Result<Option<Bounds>> {
    let bounded = Bounded::new(geometry);
    bounded.check_finite()?;
    Ok(Some(bounded.bounds).filter(|bounds| !bounds.is_empty()))
}

fn grid(
    size: Distance<'_>,
    bounds: Geometry<'_>,
    cells: fn(f64, Bounds) -> Result<Vec<tiling::Cell>>,
) -> Result<List<Cell>> {
    let size = limit::positive("the size", size.in_units(bounds)?)?;
    let cells = finite_bounds(bounds)?.map(|bounds| cells(size, bounds)).transpose()?;
    Ok(List(cells.into_iter().flatten().map(|(geom, i, j)| Cell { geom, i, j }).collect()))
}

/// The squares of side `size` that meet the bounding box of `bounds`, each with its column and row in a
/// grid that starts at the origin. A size with a unit needs a projected CRS whose scale is true.
/// It gives a row for each.
#[sql_function(
    names("ST_SquareGrid"),
    example(
        "ST_SquareGrid(2, 'LINESTRING(1 1, 3 1)')[2]['geom']",
        "POLYGON((2 0,2 2,4 2,4 0,2 0))"
    )
)]
fn st_squaregrid(size: Distance<'_>, bounds: Geometry<'_>) -> Result<List<Cell>> {
    grid(size, bounds, tiling::squares)
}

/// As `ST_SquareGrid`, for flat-topped hexagons of side `size`, one of which is centred on the origin.
#[sql_function(
    names("ST_HexagonGrid"),
    example("cardinality(ST_HexagonGrid(1, ST_MakeEnvelope(0, 0, 3, 3)))", "8")
)]
fn st_hexagongrid(size: Distance<'_>, bounds: Geometry<'_>) -> Result<List<Cell>> {
    grid(size, bounds, tiling::hexagons)
}

fn one_cell(
    size: &Distance<'_>,
    [i, j]: [i64; 2],
    origin: Option<Geometry<'_>>,
    cell: fn(f64, f64, f64) -> Wkb,
) -> Result<Wkb> {
    let cell =
        |size: f64| limit::positive("the size", size).map(|size| cell(size, i as f64, j as f64));
    let Some(origin) = origin else { return cell(size.metres()) };
    let at = origin.expect_point()?.ok_or_else(|| GeometryError::new("the origin is empty"))?;
    let cell = cell(size.in_units(origin)?)?;
    Ok(edit::map(cell.view()?, |corner| Coord::xy(corner.x + at.x, corner.y + at.y)))
}

/// The square in column `cell_i` and row `cell_j` of `ST_SquareGrid`, in a grid that starts at `origin`.
#[sql_function(names("ST_Square"), example("ST_Square(2, 1, 0)", "POLYGON((2 0,2 2,4 2,4 0,2 0))"))]
fn st_square(
    size: Distance<'_>,
    cell_i: i64,
    cell_j: i64,
    origin: Option<Geometry<'_>>,
) -> Result<Wkb> {
    one_cell(&size, [cell_i, cell_j], origin, tiling::square)
}

/// The hexagon in column `cell_i` and row `cell_j` of `ST_HexagonGrid`, in a grid that is centred on `origin`.
#[sql_function(names("ST_Hexagon"), example("ST_XMax(ST_Hexagon(2, 1, 0))", "5.0"))]
fn st_hexagon(
    size: Distance<'_>,
    cell_i: i64,
    cell_j: i64,
    origin: Option<Geometry<'_>>,
) -> Result<Wkb> {
    one_cell(&size, [cell_i, cell_j], origin, tiling::hexagon)
}

/// A geometry result in EPSG:3857, whatever the arguments.
struct WebMercator(Wkb);

impl Output for WebMercator {
    const TYPE: ResultType = ResultType {
        data_type: |_| GeometryType::planar(Crs::from_srid(3857)).data_type(),
        ..ResultType::GEOMETRY
    };
    type Column = <Wkb as Output>::Column;

    fn push(self, column: &mut Self::Column) -> datafusion::common::Result<()> {
        self.0.push(column)
    }
}

/// The square of a web map's tile, in EPSG:3857. `y` counts from the top.
#[sql_function(
    names("ST_TileEnvelope"),
    example("round(ST_XMin(ST_TileEnvelope(2, 3, 1)))", "10018754.0")
)]
fn st_tileenvelope(zoom: i64, x: i64, y: i64) -> Result<WebMercator> {
    tiling::tile(zoom, x, y, tiling::WEB_MERCATOR, 0.0).map(WebMercator)
}

/// The same for tiles that divide the bounding box of `bounds`, grown by `margin` of a tile's size.
#[sql_function(
    names("ST_TileEnvelope"),
    example(
        "ST_TileEnvelope(1, 1, 0, ST_MakeEnvelope(0, 0, 8, 8))",
        "POLYGON((4 4,4 8,8 8,8 4,4 4))"
    )
)]
fn st_tileenvelope_in(
    zoom: i64,
    x: i64,
    y: i64,
    bounds: Bounds,
    margin: Option<f64>,
) -> Result<Wkb> {
    tiling::tile(zoom, x, y, bounds, margin.unwrap_or(0.0))
}

/// The geometry as a vector tile over the bounding box of `bounds` holds it: in whole numbers from 0 to
/// `extent` (4096) with y pointing down, and unless `clip_geom` is false cut off `buffer` (256) units outside.
/// Only the parts of the highest dimension are kept, and polygons are made valid. It is NULL if nothing
/// is left.
#[sql_function(
    names("ST_AsMVTGeom"),
    example("ST_AsMVTGeom('POINT(1 1)', ST_MakeEnvelope(0, 0, 4, 4))", "POINT(1024 3072)")
)]
fn st_asmvtgeom(
    geometry: Geometry<'_>,
    bounds: Bounds,
    extent: Option<i64>,
    buffer: Option<i64>,
    clip_geom: Option<bool>,
) -> Result<Option<Wkb>> {
    let buffer = clip_geom.unwrap_or(true).then_some(buffer.unwrap_or(256));
    TileSpace::new(bounds, extent.unwrap_or(4096), buffer)?.convert(geometry)
}

#[inline]
fn center(geometry: Geometry<'_>) -> Result<Option<Xy>> {
    Ok(finite_bounds(geometry)?
        .map(|Bounds { min, max }| [0, 1].map(|axis| min[axis].midpoint(max[axis]))))
}

/// A key by which near geometries sort together: the place of its box's centre on a Hilbert curve over
/// all numbers. It is NULL for an empty geometry.
#[sql_function(
    names("ST_Hilbert"),
    example("ST_Hilbert(ST_Point(1, 2)) = ST_Hilbert('LINESTRING(0 0, 2 4)')", "true")
)]
fn st_hilbert(geometry: Geometry<'_>) -> Result<Option<i64>> {
    // The bits of a float, made to sort as it does. Their high halves choose a cell on one curve, and
    // their low halves a position on a second curve within that cell.
    let ordered = |ordinate: f64| match (ordinate as f32).to_bits() {
        bits if bits >> 31 == 0 => bits | 1 << 31,
        bits => !bits,
    };
    Ok(center(geometry)?.map(|center| {
        let [x, y] = center.map(ordered);
        let [cell, within] =
            [16, 0].map(|shift| hilbert_index((x >> shift) as u16, (y >> shift) as u16));
        i64::from(cell) << 30 | i64::from(within >> 2)
    }))
}

/// The place of its box's centre on a Hilbert curve of 65,536 by 65,536 steps over the box of `bounds`.
#[sql_function(
    names("ST_Hilbert"),
    example("ST_Hilbert(ST_Point(1, 0), ST_MakeEnvelope(0, 0, 1, 1))", "4294967295")
)]
fn st_hilbert_in(geometry: Geometry<'_>, bounds: Bounds) -> Result<Option<i64>> {
    center(geometry)?.map(|[x, y]| st_hilbert_xy(x, y, bounds)).transpose()
}

/// The same for the point at `x` and `y`.
#[sql_function(
    names("ST_Hilbert"),
    example("ST_Hilbert(0.3, 0.7, ST_MakeEnvelope(0, 0, 1, 1))", "1979053558")
)]
fn st_hilbert_xy(x: f64, y: f64, bounds: Bounds) -> Result<i64> {
    let Bounds { min, max } = tiling::check_has_area(bounds)?;
    let step = |value: f64, axis: usize| {
        ((value - min[axis]) / (max[axis] - min[axis]) * f64::from(u16::MAX)) as u16
    };
    Ok(hilbert_index(step(x, 0), step(y, 1)).into())
}
