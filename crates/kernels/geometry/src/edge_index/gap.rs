//! The least distance between the edges of two geometries that do not meet, by a branch-and-bound
//! search of both trees.

use super::{FAN_OUT, IndexedEdges, Node, opens_first};
use crate::measure::nearest_fraction;
use crate::point_distance::squared_to_segment;
use crate::segment::Segment;
use crate::{Bounds, Coord, Xy, interrupt};

/// Where two geometries are nearest: at a vertex of one and an edge of the other. A tie goes to the
/// earliest position in the first geometry, and then in the second.
pub(crate) struct Gap {
    /// The square of the distance.
    pub squared: f64,
    /// Where the vertex and the edge are in the first geometry's WKB and the second's.
    offsets: [usize; 2],
    vertex: Xy,
    edge: Segment,
    is_vertex_first: bool,
}

impl Gap {
    /// The position on the first geometry, and that on the second.
    pub fn ends(&self) -> [Xy; 2] {
        let [from, to] = self.edge.map(|[x, y]| Coord::xy(x, y));
        let foot =
            from.toward(to, nearest_fraction(self.edge[0], self.edge[1], self.vertex)).position();
        if self.is_vertex_first { [self.vertex, foot] } else { [foot, self.vertex] }
    }
}

impl IndexedEdges<'_> {
    pub fn gap(self, other: Self) -> Gap {
        let vertex = self.coords(0).xy(0);
        let edge = other.edge(0, 0).ends;
        let mut gap =
            Gap { squared: f64::INFINITY, offsets: [0; 2], vertex, edge, is_vertex_first: true };
        self.narrow(self.root(), other, other.root(), true, &mut gap);
        gap
    }

    fn narrow(self, node: Node, other: Self, other_node: Node, is_first: bool, gap: &mut Gap) {
        interrupt::check();
        if node.level + other_node.level == 0 {
            self.narrow_from_vertices(node, other, other_node, is_first, gap);
            other.narrow_from_vertices(other_node, self, node, !is_first, gap);
        } else if opens_first(node, other_node) {
            let mut children = [(f64::INFINITY, node); FAN_OUT];
            let mut count = 0;
            for child in self.children(node) {
                children[count] = (self.bounds(child).squared_gap(other.bounds(other_node)), child);
                count += 1;
            }
            children[..count].sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            for (least, child) in &children[..count] {
                if *least <= gap.squared {
                    self.narrow(*child, other, other_node, is_first, gap);
                }
            }
        } else {
            other.narrow(other_node, self, node, !is_first, gap);
        }
    }

    /// Tries each vertex of one run with each edge of the other.
    fn narrow_from_vertices(
        self,
        run: Node,
        other: Self,
        other_run: Node,
        is_first: bool,
        gap: &mut Gap,
    ) {
        let start = self.edge_index.runs[run.index].offset as usize;
        let stride = self.geometry.dimensions().stride();
        for (index, vertex) in self.coords(run.index).positions().enumerate() {
            let at = Bounds::of_point(vertex);
            if at.squared_gap(other.bounds(other_run)) > gap.squared {
                continue;
            }
            for edge in
                (0..other.edge_count(other_run.index)).map(|edge| other.edge(other_run.index, edge))
            {
                if at.squared_gap(&Bounds::of_segment(edge.ends)) > gap.squared {
                    continue;
                }
                let squared = squared_to_segment(vertex, edge.ends);
                let mut offsets = [start + index * stride, edge.offset];
                offsets.rotate_left(usize::from(!is_first));
                if (squared, offsets) < (gap.squared, gap.offsets) {
                    *gap = Gap {
                        squared,
                        offsets,
                        vertex,
                        edge: edge.ends,
                        is_vertex_first: is_first,
                    };
                }
            }
        }
    }
}
