//! Snapping rings together where they nearly meet, as JTS's snapping noder does.

use craton_geometry::geodesy::arc::{self as vectors, chord};
use craton_geometry::geodesy::unit_vector;
use craton_geometry::{Bounds, Xy};

use crate::bounds::all_longitudes;
use crate::geography::{Edge, Geography};
use crate::position::{Map, key};

/// The rings of `area`, in which vertices within `tolerance` radians of each other are merged, and a vertex that is
/// as near to an edge is added to it.
pub(crate) fn snap(area: &Geography, tolerance: f64) -> Vec<Vec<Xy>> {
    let mut merged: Map<[u64; 2], Xy> = Map::default();
    let mut added: Map<u32, Vec<Xy>> = Map::default();
    for &vertex in &area.vertices {
        if merged.contains_key(&key(vertex)) {
            continue;
        }
        merged.insert(key(vertex), vertex);
        let vector = unit_vector(vertex);
        for_each_edge_near(area, vertex, tolerance, |edge| {
            let ends = area.arc(edge.start).ends();
            let mut is_near_end = false;
            for end in ends.into_iter().filter(|end| chord(unit_vector(*end), vector) <= tolerance)
            {
                merged.entry(key(end)).or_insert(vertex);
                is_near_end = true;
            }
            let nearest = vectors::Arc(unit_vector(ends[0]), unit_vector(ends[1])).nearest(vector);
            if !is_near_end && chord(nearest, vector) <= tolerance {
                added.entry(edge.start).or_default().push(vertex);
            }
        });
    }
    let mut rings = Vec::new();
    for chain in &area.chains {
        let mut ring = Vec::new();
        for edge in chain.edges.clone() {
            let start = area.arc(edge).start;
            let mut inner = added.remove(&edge).unwrap_or_default();
            let from_start = |vertex: &Xy| chord(unit_vector(start), unit_vector(*vertex));
            inner.sort_by(|a, b| from_start(a).total_cmp(&from_start(b)));
            ring.push(merged[&key(start)]);
            ring.extend(inner);
        }
        ring.extend(ring.first().copied());
        ring.dedup();
        if ring.len() >= 4 {
            rings.push(ring);
        }
    }
    rings
}

fn for_each_edge_near(area: &Geography, vertex: Xy, tolerance: f64, mut visit: impl FnMut(Edge)) {
    let margin = 2.0 * tolerance.to_degrees();
    let Bounds { min, max } = Bounds::of_point(vertex).widened(margin);
    let width = margin / vertex[1].to_radians().cos();
    let window = Bounds { min: [min[0] - width, min[1]], max: [max[0] + width, max[1]] };
    let wraps = window.min[0] < -180.0 || window.max[0] >= 180.0;
    let window = if wraps { all_longitudes(window) } else { window };
    area.tree.for_each_run(&window, &mut |run| {
        area.edges_in(run, &window).for_each(|(edge, _)| visit(edge));
    });
}
