//! Walking along a geometry's edges to find the cells that they pass through, in any grid of convex cells.

use std::hash::Hash;

use craton_geometry::geodesy::{EdgeModel, Ellipsoid, wrap_longitude};
use craton_geometry::{Coords, Geometry, Kind, Result, Wkb, Xy};
use craton_types::interrupt;
use datafusion::common::HashSet;

use super::h3::check_count;

/// An edge that cuts less than this share of a cell's side off the cell may miss it.
const PRECISION: f64 = 1e-5;
/// The help that tells how to ask for fewer cells.
pub const FIX: &str = "use a coarser resolution, or cut the geometry into pieces with ST_Subdivide";

/// The size of a typical cell, in metres and square metres.
#[derive(Clone, Copy)]
pub struct Size {
    pub side: f64,
    pub area: f64,
}

/// The cells that a geometry's edges meet.
pub struct Met<C> {
    pub by_points_and_lines: HashSet<C>,
    pub by_rings: HashSet<C>,
    /// The geometry in longitude and latitude, in the short edges that were walked.
    pub densified: Wkb,
}

/// Walks a geometry in the grid whose cell at each longitude and latitude is `cell_at`.
pub fn along_edges<C: Copy + Eq + Hash>(
    geometry: Geometry<'_>,
    edge_model: EdgeModel<'_>,
    size: Size,
    cell_at: impl Fn(Xy) -> Result<C>,
) -> Result<Met<C>> {
    check_size(edge_model.densify(geometry, 1000.0)?.view()?, size)?;
    let densified = edge_model.densify(geometry, PRECISION * size.side)?;
    let mut by_points_and_lines = HashSet::new();
    let mut by_rings = HashSet::new();
    for part in densified.view()?.parts() {
        let met =
            if part.kind() == Kind::Polygon { &mut by_rings } else { &mut by_points_and_lines };
        let mut paths = Vec::new();
        part.for_each_sequence(|path| paths.push(path));
        paths.into_iter().try_for_each(|path| walk(path, size, &cell_at, met))?;
    }
    Ok(Met { by_points_and_lines, by_rings, densified })
}

/// Refuses a geometry with too many cells, from its size and before any is found.
fn check_size(rough: Geometry<'_>, size: Size) -> Result<()> {
    let length = |kind| Ellipsoid::SPHERE.length_of(rough, kind, false);
    let length = length(Kind::LineString)? + length(Kind::Polygon)?;
    check_count(length / size.side, FIX)?;
    check_count(Ellipsoid::SPHERE.area(rough)? / size.area, FIX)
}

/// Adds the cells that a path of short edges passes through.
fn walk<C: Copy + Eq + Hash>(
    path: Coords<'_>,
    size: Size,
    cell_at: &impl Fn(Xy) -> Result<C>,
    met: &mut HashSet<C>,
) -> Result<()> {
    let least_degrees = PRECISION * (size.side / Ellipsoid::SPHERE.least_radius()).to_degrees();
    // The ends of the segments that are still to be walked, the nearest last.
    let mut ahead: Vec<(Xy, C)> = Vec::new();
    let mut here: Option<(Xy, C)> = None;
    for vertex in path.positions() {
        ahead.push((vertex, cell_at(vertex)?));
        while let Some(&(to, cell)) = ahead.last() {
            interrupt::check();
            let (from, last_cell) = *here.get_or_insert((to, cell));
            let step = [wrap_longitude(to[0] - from[0]), to[1] - from[1]];
            // Cells are convex, so a segment whose ends are in one cell stays in that cell.
            if cell == last_cell || step[0].abs().max(step[1].abs()) < least_degrees {
                met.insert(cell);
                here = ahead.pop();
            } else {
                let halfway = [wrap_longitude(from[0]) + step[0] / 2.0, from[1] + step[1] / 2.0];
                ahead.push((halfway, cell_at(halfway)?));
            }
        }
    }
    Ok(())
}
