//! The H3 cells of a geometry.
//!
//! The cells that the edges pass through are found by walking along them. They divide the others into
//! regions that are wholly inside or wholly outside, so only they and their neighbours are
//! located in the polygons. The rest of the inside is found by a flood fill.

use std::sync::Arc;

use craton_geometry::geodesy::{self, EdgeModel};
use craton_geometry::{Geometry, Predicate, Result};
use craton_index::{GeometryIndex, Matcher, Probes, Tuning};
use craton_types::interrupt;
use datafusion::arrow::array::BinaryViewArray;
use datafusion::common::HashSet;
use h3o::{CellIndex, Resolution};

use super::h3::{cell_at, center, check_count};
use super::walk::{self, FIX, Met, Size};

/// The cells that the points and lines meet, and those whose centres the polygons cover, in order.
/// With `is_full`, they are all the cells that the geometry meets.
pub fn cover(
    geometry: Geometry<'_>,
    edge_model: EdgeModel<'_>,
    resolution: Resolution,
    is_full: bool,
) -> Result<Vec<CellIndex>> {
    let size = Size { side: resolution.edge_length_m(), area: resolution.area_m2() };
    let Met { by_points_and_lines, by_rings: boundary_cells, densified } =
        walk::along_edges(geometry, edge_model, size, |position| cell_at(position, resolution))?;
    let mut cells: Vec<CellIndex> = by_points_and_lines.into_iter().collect();
    if !boundary_cells.is_empty() {
        if is_full {
            cells.extend(&boundary_cells);
        }
        cells.extend(fill(geodesy::on_map(densified.view()?)?.view()?, boundary_cells)?);
    }
    cells.sort_unstable();
    cells.dedup();
    Ok(cells)
}

/// The cells whose centres `polygons` cover, given every cell that their rings pass through.
fn fill(polygons: Geometry<'_>, boundary_cells: HashSet<CellIndex>) -> Result<Vec<CellIndex>> {
    let mut candidates = Vec::from_iter(boundary_cells.iter().copied());
    let mut seen = boundary_cells;
    let boundary_length = candidates.len();
    for index in 0..boundary_length {
        add_neighbours(candidates[index], &mut seen, &mut candidates);
    }
    let (x, y): (Vec<_>, Vec<_>) =
        candidates.iter().map(|cell| center(*cell)).map(|at| (at.x, at.y)).unzip();
    let index = GeometryIndex::new(&BinaryViewArray::from_iter_values([polygons.bytes()]))?;
    let tuning = Tuning { expected_probes: candidates.len(), memory_limit: 64 << 20 };
    let is_inside = Matcher::new(Arc::new(index), Predicate::Intersects, tuning)
        .find_any(&Probes::Points(x.into(), y.into()))?;
    let mut inside: Vec<_> = is_inside.set_indices().map(|index| candidates[index]).collect();
    let mut next = is_inside.slice(0, boundary_length).count_set_bits();
    while let Some(&cell) = inside.get(next) {
        interrupt::check();
        add_neighbours(cell, &mut seen, &mut inside);
        check_count(inside.len() as f64, FIX)?;
        next += 1;
    }
    Ok(inside)
}

fn add_neighbours(cell: CellIndex, seen: &mut HashSet<CellIndex>, found: &mut Vec<CellIndex>) {
    // The fast traversal of the neighbours gives up beside a pentagon.
    for neighbour in cell.grid_ring_fast(1) {
        match neighbour {
            Some(neighbour) => found.extend(seen.insert(neighbour).then_some(neighbour)),
            None => return found.extend(cell.grid_disk_safe(1).filter(|cell| seen.insert(*cell))),
        }
    }
}
