//! The least distance between the edges of two geometries that do not meet.

use super::{FAN_OUT, Node, Outlined, bounds_of, opens_first};
use crate::distance::squared_to_segment;

impl Outlined<'_> {
    /// The square of that distance.
    pub fn squared_gap(self, other: Self) -> f64 {
        let mut least = f64::INFINITY;
        self.narrow(self.root(), other, other.root(), &mut least);
        least
    }

    fn narrow(self, node: Node, other: Self, other_node: Node, least: &mut f64) {
        let window = other.bounds(other_node);
        if node.level + other_node.level == 0 {
            for first in self.edges(node.place) {
                if bounds_of(first).squared_gap(window) > *least {
                    continue;
                }
                for second in other.edges(other_node.place) {
                    let ends = [
                        (first[0], second),
                        (first[1], second),
                        (second[0], first),
                        (second[1], first),
                    ];
                    *least = ends
                        .into_iter()
                        .map(|(end, edge)| squared_to_segment(end, edge))
                        .fold(*least, f64::min);
                }
            }
        } else if opens_first(node, other_node) {
            let mut children = [(f64::INFINITY, node); FAN_OUT];
            let mut count = 0;
            for child in self.children(node) {
                children[count] = (self.bounds(child).squared_gap(window), child);
                count += 1;
            }
            children[..count].sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            for (gap, child) in &children[..count] {
                if *gap <= *least {
                    self.narrow(*child, other, other_node, least);
                }
            }
        } else {
            other.narrow(other_node, self, node, least);
        }
    }
}
