//! Tracing the rings that bound some faces of an arrangement.

use std::cmp::Ordering;

use craton_geometry::Xy;
use craton_geometry::geodesy::ring::is_pole;

use crate::arc::Arc;
use crate::arrangement::{Arrangement, Section};

/// A section, directed so that the area is on its left.
struct HalfEdge<'a> {
    section: &'a Section,
    is_reversed: bool,
    ends: [usize; 2],
    /// The edges that it follows away from its start, and back from its end.
    departures: [Arc; 2],
}

/// The closed rings round the faces for which `is_kept`, given whether they are in each geography. No ring passes
/// through a node twice, and each has the faces on its left.
pub(crate) fn trace(
    arrangement: &Arrangement<'_>,
    is_kept: impl Fn([bool; 2]) -> bool,
) -> Vec<Vec<Xy>> {
    let mut half_edges = Vec::new();
    for section in &arrangement.sections {
        let [left, right] = section.sides.map(&is_kept);
        if left != right {
            let mut ends = section.ends;
            let mut departures = arrangement.departures(section);
            if right {
                ends.reverse();
                departures.reverse();
            }
            half_edges.push(HalfEdge { section, is_reversed: right, ends, departures });
        }
    }
    half_edges.sort_by_key(|half_edge| half_edge.ends[0]);

    let mut rings = Vec::new();
    let mut is_used = vec![false; half_edges.len()];
    let mut walk: Vec<&HalfEdge<'_>> = Vec::new();
    // For each node on the walk, how many half-edges come before it.
    let mut reached = vec![None; arrangement.nodes.len()];
    for first in 0..half_edges.len() {
        let mut next = Some(first);
        while let Some(index) = next.filter(|index| !is_used[*index]) {
            let half_edge = &half_edges[index];
            is_used[index] = true;
            reached[half_edge.ends[0]] = Some(walk.len());
            walk.push(half_edge);
            if let Some(start) = reached[half_edge.ends[1]] {
                walk[start..].iter().for_each(|step| reached[step.ends[0]] = None);
                rings.extend(ring_along(arrangement, walk.drain(start..)));
            }
            next = successor(&half_edges, half_edge);
        }
    }
    rings
}

/// The half-edge that goes on round the same face: the first that is clockwise from the way back.
fn successor(half_edges: &[HalfEdge<'_>], arriving: &HalfEdge<'_>) -> Option<usize> {
    let node = arriving.ends[1];
    let first = half_edges.partition_point(|half_edge| half_edge.ends[0] < node);
    let leaving = (first..half_edges.len()).take_while(|index| half_edges[*index].ends[0] == node);
    // Every one of these edges passes through the node, so their order needs no rounded position.
    let back = arriving.departures[1];
    leaving.min_by(|a, b| -> Ordering {
        let [a, b] = [a, b].map(|index| half_edges[*index].departures[0]);
        back.side(a.end).cmp(&back.side(b.end)).then_with(|| a.side(b.end))
    })
}

/// The vertices of a closed walk, unless rounding has left it none to enclose anything with.
fn ring_along<'a>(
    arrangement: &Arrangement<'_>,
    walk: impl Iterator<Item = &'a HalfEdge<'a>>,
) -> Option<Vec<Xy>> {
    let mut ring = Vec::new();
    for HalfEdge { section, is_reversed, .. } in walk {
        let vertices = arrangement.vertices(section);
        if *is_reversed { ring.extend(vertices.rev()) } else { ring.extend(vertices) }
    }
    ring.dedup();
    (ring.len() >= 4).then_some(ring)
}

/// Canonical vertices as they are best written. One on the antimeridian or at a pole gets its neighbour's side or longitude.
pub(crate) fn written(mut path: Vec<Xy>) -> Vec<Xy> {
    let is_free = |vertex: Xy| vertex[0] == -180.0 || is_pole(vertex);
    let is_closed = path.len() > 1 && path.first() == path.last();
    let mut fixed = path.iter().copied().filter(|vertex| !is_free(*vertex));
    let neighbour = if is_closed { fixed.next_back() } else { fixed.next() };
    let mut longitude = neighbour.map_or(180.0, |vertex| vertex[0]);
    for vertex in &mut path {
        if is_pole(*vertex) {
            vertex[0] = longitude;
        } else if vertex[0] == -180.0 && longitude > 0.0 {
            vertex[0] = 180.0;
        }
        longitude = vertex[0];
    }
    if is_closed {
        path.pop();
        path.push(path[0]);
    }
    path
}
