//! Cascaded union: polygons are split in halves recursively and near ones are overlaid first, so
//! that inner edges vanish early.
//!
//! A *layer* is a set of polygons that would be a valid multipolygon.

use craton_geometry::topology::{from_geos, to_geos};
use craton_geometry::{Bounds, Result};
use craton_index::ThreadPool;
use geos::Geom;

use super::Polygon;
use crate::box_index::BoxIndex;
use crate::disjoint_sets::DisjointSets;

/// The layer that covers what `polygons` do.
pub(super) fn union<'a>(
    mut polygons: Vec<Polygon<'a>>,
    pool: &ThreadPool,
) -> Result<Vec<Polygon<'a>>> {
    if polygons.len() < 2 {
        return Ok(polygons);
    }
    let Bounds { min, max } =
        polygons.iter().fold(Bounds::EMPTY, |all, polygon| all.union(&polygon.bounds));
    let axis = usize::from(max[1] - min[1] > max[0] - min[0]);
    let middle =
        |polygon: &Polygon<'_>| polygon.bounds.min[axis].midpoint(polygon.bounds.max[axis]);
    let half = polygons.len() / 2;
    polygons.select_nth_unstable_by(half, |a, b| middle(a).total_cmp(&middle(b)));
    let upper = polygons.split_off(half);
    let (lower, upper) = pool.join(|| union(polygons, pool), || union(upper, pool));
    overlay(lower?, upper?, pool)
}

/// The layer that covers two layers.
///
/// Polygons are overlaid in groups whose boxes are connected. Rounding may move an edge, but not
/// out of its box, so groups cannot come to overlap.
pub(super) fn overlay<'a>(
    mut polygons: Vec<Polygon<'a>>,
    second: Vec<Polygon<'a>>,
    pool: &ThreadPool,
) -> Result<Vec<Polygon<'a>>> {
    let first_count = polygons.len();
    polygons.extend(second);
    if first_count == 0 || first_count == polygons.len() {
        return Ok(polygons);
    }
    let members = connected_boxes(&polygons);
    let groups = members.chunk_by(|a, b| a.0 == b.0);
    let sides = groups.map(|group| group.split_at(group.partition_point(|m| m.1 < first_count)));
    let mixed: Vec<_> = sides.filter(|(a, b)| !a.is_empty() && !b.is_empty()).collect();
    let in_geos = |side: &[(u32, usize)]| -> Result<geos::Geometry> {
        let copies = side.iter().map(|(_, index)| to_geos(polygons[*index].view()?));
        Ok(geos::Geometry::create_multipolygon(copies.collect::<Result<_>>()?)?)
    };
    let unions = pool
        .map(&mixed, |(a, b)| Polygon::parts_of(&from_geos(&in_geos(a)?.union(&in_geos(b)?)?)?));
    let mut is_kept = vec![true; polygons.len()];
    for (_, index) in mixed.iter().flat_map(|(a, b)| a.iter().chain(*b)) {
        is_kept[*index] = false;
    }
    let mut is_kept = is_kept.into_iter();
    polygons.retain(|_| is_kept.next() == Some(true));
    for union in unions {
        polygons.extend(union?);
    }
    Ok(polygons)
}

/// The group and the index of each polygon, sorted.
fn connected_boxes(polygons: &[Polygon<'_>]) -> Vec<(u32, usize)> {
    let boxes: Vec<_> = polygons.iter().map(|polygon| polygon.bounds).collect();
    let tree = BoxIndex::new(&boxes);
    let mut groups = DisjointSets::new(boxes.len());
    let mut found = Vec::new();
    for (index, bounds) in (0..).zip(&boxes) {
        tree.search(bounds, &mut found);
        found.drain(..).filter(|other| *other > index).for_each(|other| groups.join(index, other));
    }
    let mut members: Vec<_> = (0..boxes.len()).map(|at| (groups.find(at as u32), at)).collect();
    members.sort_unstable();
    members
}
