//! Coverage union: the union of polygons, found by dropping the edges that two of them share.
//!
//! Direct each edge so that its polygon is on the right. The edges of valid polygons then wind round
//! a point once for each polygon that covers it, and dropping a pair of opposite edges changes no
//! winding. If the edges that remain are the rings of valid polygons, these cover each point as many
//! times as the first did, and so have exactly the same union. Their validity is checked every time.

use craton_geometry::orientation::is_clockwise;
use craton_geometry::segment;
use craton_geometry::{Bounds, Result, Xy, construct, interrupt, validity};

use super::{Polygon, rings};
use crate::box_index::BoxIndex;
use crate::{HashMap, key_of};

/// Setting a polygon aside exposes its neighbours' edges, which may clash in their turn.
const MOST_ATTEMPTS: usize = 4;
/// This method is not tried unless one polygon in this many shares an edge with another.
const SHARING_RATIO: usize = 4;
/// This method is abandoned once one polygon in this many has edges that clash.
const CLASH_RATIO: usize = 4;
const NO_NEIGHBOUR: u32 = u32::MAX;

/// A directed edge, with its polygon on the right.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: Xy,
    pub to: Xy,
    polygon: u32,
    /// The polygon that has the opposite edge.
    neighbour: u32,
}

/// A layer that is the union of what fits together cleanly, and polygons that are left to overlay.
pub(super) fn merge(polygons: Vec<Polygon<'_>>) -> Result<(Vec<Polygon<'_>>, Vec<Polygon<'_>>)> {
    let edges = paired_edges(&polygons)?;
    let mut is_alone = vec![true; polygons.len()];
    for edge in edges.iter().filter(|edge| edge.neighbour != NO_NEIGHBOUR) {
        is_alone[edge.polygon as usize] = false;
    }
    let sharing_count = is_alone.iter().filter(|is_alone| !**is_alone).count();
    if sharing_count == 0 || sharing_count * SHARING_RATIO < polygons.len() {
        return Ok((Vec::new(), polygons));
    }
    let mut is_in = vec![true; polygons.len()];
    for _ in 0..MOST_ATTEMPTS {
        let has = |polygon: u32| is_in.get(polygon as usize) == Some(&true);
        let is_outer = |edge: &&Edge| has(edge.polygon) && !has(edge.neighbour);
        let mut boundary: Vec<Edge> = edges.iter().filter(is_outer).copied().collect();
        let union = rings::assemble(&mut boundary).map(|union| Polygon::parts_of(&union));
        let mut layer = union.transpose()?;
        let mut rest = Vec::new();
        if !layer.as_deref().map_or(Ok(false), is_layer)? {
            match set_aside_clashes(&boundary, &mut is_in) {
                None => break,
                Some(1..) => continue,
                Some(0) => {}
            }
            // No edges clash, so some polygon lies inside another.
            let Some(outer) = &mut layer else { break };
            rest = take_inner(outer);
            let is_valid = |polygon| is_layer(std::slice::from_ref(polygon));
            if !(is_layer(outer)? && rest.iter().all(|inner| matches!(is_valid(inner), Ok(true)))) {
                break;
            }
        }
        let set_aside = polygons.into_iter().zip(is_in).filter(|(_, is_in)| !is_in);
        rest.extend(set_aside.map(|(polygon, _)| polygon));
        return Ok((layer.unwrap_or_default(), rest));
    }
    Ok((Vec::new(), polygons))
}

/// Whether the polygons would be a valid multipolygon.
fn is_layer(polygons: &[Polygon<'_>]) -> Result<bool> {
    let views = polygons.iter().map(Polygon::view).collect::<Result<Vec<_>>>()?;
    Ok(validity::invalid_reason(construct::collect(&views).view()?)?.is_none())
}

/// Takes out the polygons whose box lies within another's.
fn take_inner<'a>(polygons: &mut Vec<Polygon<'a>>) -> Vec<Polygon<'a>> {
    let boxes: Vec<_> = polygons.iter().map(|polygon| polygon.bounds).collect();
    let tree = BoxIndex::new(&boxes);
    let mut found = Vec::new();
    let is_inner = |polygon: &mut Polygon<'_>| {
        tree.search(&Bounds::of_point(polygon.bounds.min), &mut found);
        found.drain(..).filter(|other| boxes[*other as usize].covers(&polygon.bounds)).count() > 1
    };
    polygons.extract_if(.., is_inner).collect()
}

fn paired_edges(polygons: &[Polygon<'_>]) -> Result<Vec<Edge>> {
    let mut edges = Vec::<Edge>::new();
    let mut ring = Vec::new();
    // The polygons come from west to east, so few edges wait here for long.
    let mut unpaired: HashMap<[[u64; 2]; 2], usize> = HashMap::default();
    for (polygon, source) in (0..).zip(polygons) {
        interrupt::check();
        for (index, coords) in source.view()?.rings().into_iter().flatten().enumerate() {
            ring.clear();
            ring.extend(coords.positions());
            ring.dedup();
            if is_clockwise(coords) != (index == 0) {
                ring.reverse();
            }
            for &[from, to] in ring.array_windows() {
                let mut neighbour = NO_NEIGHBOUR;
                if let Some(opposite) = unpaired.remove(&[to, from].map(key_of)) {
                    edges[opposite].neighbour = polygon;
                    neighbour = edges[opposite].polygon;
                } else {
                    unpaired.insert([from, to].map(key_of), edges.len());
                }
                edges.push(Edge { from, to, polygon, neighbour });
            }
        }
    }
    Ok(edges)
}

/// Takes out the polygons whose edges clash, and counts them. It is `None` if they are many.
fn set_aside_clashes(boundary: &[Edge], is_in: &mut [bool]) -> Option<usize> {
    let boxes: Vec<_> =
        boundary.iter().map(|edge| Bounds::of_segment([edge.from, edge.to])).collect();
    let tree = BoxIndex::new(&boxes);
    let mut found = Vec::new();
    let mut count = 0;
    let mut is_out = vec![false; is_in.len()];
    for (edge, bounds) in boundary.iter().zip(&boxes) {
        if is_out[edge.polygon as usize] {
            continue;
        }
        found.clear();
        tree.search(bounds, &mut found);
        let mut others = found.iter().map(|other| &boundary[*other as usize]);
        if others.any(|other| {
            other.polygon != edge.polygon
                && segment::clash([edge.from, edge.to], [other.from, other.to])
        }) {
            is_out[edge.polygon as usize] = true;
            is_in[edge.polygon as usize] = false;
            count += 1;
            if count * CLASH_RATIO > is_in.len() {
                return None;
            }
        }
    }
    Some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many polygons a 10 by 10 grid merges into beside `extra`, and how many are left.
    fn merged_with(extra: &[[Xy; 2]]) -> (usize, usize) {
        let corner = |cell: u32| [cell % 10, cell / 10].map(f64::from);
        let squares = (0..100).map(corner).map(|min| [min, min.map(|end| end + 1.0)]);
        let rectangle = |[min, max]: [Xy; 2]| Polygon::parts_of(&construct::rectangle(min, max));
        let polygons = squares.chain(extra.iter().copied()).flat_map(|it| rectangle(it).unwrap());
        let (layer, rest) = merge(polygons.collect()).unwrap();
        (layer.len(), rest.len())
    }

    #[test]
    fn only_polygons_at_fault_are_left_to_overlay() {
        assert_eq!(merged_with(&[]), (1, 0));
        assert_eq!(merged_with(&[[[20.0, 0.0], [21.0, 1.0]]]), (2, 0));
        assert_eq!(merged_with(&[[[4.5, 4.5], [6.5, 6.5]]]), (1, 1));
        assert_eq!(merged_with(&[[[4.2, 9.5], [4.8, 10.5]]]), (1, 2));
    }
}
