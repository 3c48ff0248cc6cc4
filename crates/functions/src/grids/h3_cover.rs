//! The H3 cells of a geometry.
//!
//! The cells that the edges pass through are found by walking along them. They wall the others into
//! regions that are wholly inside or wholly outside, so only the wall and the cells beside it are
//! located in the polygons. The rest of the inside is flooded from there.

use std::sync::Arc;

use craton_geometry::geodesy::{self, Course, Globe, wrap_longitude};
use craton_geometry::{Coords, Geometry, Kind, Predicate, Result, Xy};
use craton_index::{GeometryIndex, Matcher, Probes, Tuning};
use datafusion::arrow::array::BinaryViewArray;
use datafusion::common::HashSet;
use h3o::{CellIndex, Resolution};

use super::h3::{cell_at, center, check_count};

/// An edge that cuts less than this share of a cell's side off the cell may miss it.
const PRECISION: f64 = 1e-5;
const FIX: &str = "use a coarser resolution, or cut the geometry into pieces with ST_Subdivide";

/// The cells that the points and lines meet, and those whose centres the polygons cover, in order.
/// With `is_full`, they are all the cells that the geometry meets.
pub fn cover(
    geometry: Geometry<'_>,
    course: Course<'_>,
    resolution: Resolution,
    is_full: bool,
) -> Result<Vec<CellIndex>> {
    check_size(course.trace(geometry, 1000.0)?.view()?, resolution)?;
    let traced = course.trace(geometry, PRECISION * resolution.edge_length_m())?;
    let traced = traced.view()?;
    let (mut cells, mut wall) = (HashSet::new(), HashSet::new());
    for part in traced.parts() {
        let met = if part.kind() == Kind::Polygon { &mut wall } else { &mut cells };
        let mut paths = Vec::new();
        part.for_each_sequence(|path| paths.push(path));
        paths.into_iter().try_for_each(|path| walk(path, resolution, met))?;
    }
    let mut cells: Vec<CellIndex> = cells.into_iter().collect();
    if !wall.is_empty() {
        cells.extend(wall.iter().filter(|_| is_full));
        cells.extend(fill(geodesy::on_map(traced)?.view()?, wall)?);
    }
    cells.sort_unstable();
    cells.dedup();
    Ok(cells)
}

/// Refuses a geometry with too many cells, from its size and before any is found.
fn check_size(rough: Geometry<'_>, resolution: Resolution) -> Result<()> {
    let length = |kind| Globe::SPHERE.length_of(rough, kind, false);
    let length = length(Kind::LineString)? + length(Kind::Polygon)?;
    check_count(length / resolution.edge_length_m(), FIX)?;
    check_count(Globe::SPHERE.area(rough)? / resolution.area_m2(), FIX)
}

/// Adds the cells that a path of short edges passes through.
fn walk(path: Coords<'_>, resolution: Resolution, met: &mut HashSet<CellIndex>) -> Result<()> {
    let least_degrees = PRECISION * resolution.edge_length_rads().to_degrees();
    // The ends of the stretches that are still to be walked, the nearest last.
    let mut ahead: Vec<(Xy, CellIndex)> = Vec::new();
    let mut here: Option<(Xy, CellIndex)> = None;
    for vertex in path.positions() {
        ahead.push((vertex, cell_at(vertex, resolution)?));
        while let Some(&(to, cell)) = ahead.last() {
            let (from, last_cell) = *here.get_or_insert((to, cell));
            let step = [wrap_longitude(to[0] - from[0]), to[1] - from[1]];
            // Cells are convex, so a stretch whose ends are in one stays in it.
            if cell == last_cell || step[0].abs().max(step[1].abs()) < least_degrees {
                met.insert(cell);
                here = ahead.pop();
            } else {
                let halfway = [wrap_longitude(from[0]) + step[0] / 2.0, from[1] + step[1] / 2.0];
                ahead.push((halfway, cell_at(halfway, resolution)?));
            }
        }
    }
    Ok(())
}

/// The cells whose centres `polygons` cover, given every cell that their rings pass through.
fn fill(polygons: Geometry<'_>, wall: HashSet<CellIndex>) -> Result<Vec<CellIndex>> {
    let (mut candidates, mut seen) = (Vec::from_iter(wall.iter().copied()), wall);
    let wall_length = candidates.len();
    for place in 0..wall_length {
        add_neighbours(candidates[place], &mut seen, &mut candidates);
    }
    let (x, y): (Vec<_>, Vec<_>) =
        candidates.iter().map(|cell| center(*cell)).map(|at| (at.x, at.y)).unzip();
    let index = GeometryIndex::new(&BinaryViewArray::from_iter_values([polygons.bytes()]))?;
    let tuning = Tuning { expected_probes: candidates.len(), memory_limit: 64 << 20 };
    let is_inside = Matcher::new(Arc::new(index), Predicate::Intersects, tuning)
        .find_any(&Probes::Points(x.into(), y.into()))?;
    let mut inside: Vec<_> = is_inside.set_indices().map(|place| candidates[place]).collect();
    let mut next = is_inside.slice(0, wall_length).count_set_bits();
    while let Some(&cell) = inside.get(next) {
        add_neighbours(cell, &mut seen, &mut inside);
        check_count(inside.len() as f64, FIX)?;
        next += 1;
    }
    Ok(inside)
}

fn add_neighbours(cell: CellIndex, seen: &mut HashSet<CellIndex>, found: &mut Vec<CellIndex>) {
    // The fast way gives up beside a pentagon.
    for neighbour in cell.grid_ring_fast(1) {
        match neighbour {
            Some(neighbour) => found.extend(seen.insert(neighbour).then_some(neighbour)),
            None => return found.extend(cell.grid_disk_safe(1).filter(|cell| seen.insert(*cell))),
        }
    }
}
