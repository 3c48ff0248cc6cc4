//! The edges of polygons, for finding those that neighbours share vertex for vertex.

use craton_geometry::orientation::is_clockwise;
use craton_geometry::segment::Segment;
use craton_geometry::{Bounds, Geometry};

use crate::key_of;

/// An edge of a ring, which has a length.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    /// Its ends, in an order that is the same whichever way its ring runs.
    key: [[u64; 2]; 2],
    /// Whether its polygon is on the right when going from the first end of `key` to the second.
    pub has_inside_on_right: bool,
}

impl Edge {
    /// A key that is equal for edges between the same two vertices.
    pub fn key(&self) -> [[u64; 2]; 2] {
        self.key
    }

    pub fn ends(&self) -> Segment {
        self.key.map(|end| end.map(f64::from_bits))
    }
}

/// Appends the edges of a geometry's polygons whose boxes meet `window`.
pub(crate) fn append_near(geometry: Geometry<'_>, window: &Bounds, edges: &mut Vec<Edge>) {
    geometry.for_each_part(&mut |part| {
        for (index, ring) in part.rings().into_iter().flatten().enumerate() {
            let mut runs_clockwise = None;
            for (from, to) in ring.positions().zip(ring.positions().skip(1)) {
                if from == to || !window.intersects(&Bounds::of_segment([from, to])) {
                    continue;
                }
                let runs_clockwise = *runs_clockwise.get_or_insert_with(|| is_clockwise(ring));
                let has_inside_on_right = runs_clockwise == (index == 0);
                let from = key_of(from);
                let to = key_of(to);
                edges.push(if from < to {
                    Edge { key: [from, to], has_inside_on_right }
                } else {
                    Edge { key: [to, from], has_inside_on_right: !has_inside_on_right }
                });
            }
        }
    });
}
