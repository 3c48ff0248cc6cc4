//! Outer and inner polygon hulls: simplifying polygons so that they only grow, or only shrink.
//!
//! Each ring in turn loses the corners on one side of it, smallest triangle first. A corner stays if
//! its triangle holds another vertex, so no ring comes to cross another.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::edit::{self, Role};
use crate::orientation::{is_clockwise, side};
use crate::{Bounds, Coord, Geometry, Result, Wkb, Xy, interrupt, limit, validity};

/// Valid polygons with about `fraction` of the vertices of each ring. With `is_outer` they cover the
/// given ones, and otherwise those cover them.
pub fn simplify(polygons: Geometry<'_>, fraction: f64, is_outer: bool) -> Result<Wkb> {
    let fraction = limit::fraction("the fraction", fraction)?;
    if !polygons.kind().is_area() && !polygons.is_empty() {
        return Err(polygons.is_not("polygons"));
    }
    if fraction == 1.0 || polygons.is_empty() {
        return Ok(polygons.into());
    }
    validity::check(limit::coordinates(polygons)?.geometry)?;
    // Each ring is turned so that the corners to cut off are those at which it turns left.
    let turned = edit::rebuild(polygons, |role, ring, out| {
        out.extend(ring.iter());
        out.dedup_by_key(|coord| coord.position());
        if is_clockwise(ring) != (is_outer == (role == Role::Shell)) {
            out.reverse();
        }
    });
    let turned = turned.view()?;
    let mut rings = Rings::new(turned);
    let mut start = 0;
    Ok(edit::rebuild(turned, |_, ring, out| {
        let indices = start..start + ring.len() - 1;
        start = indices.end;
        rings.cut_corners(indices.clone(), (fraction * indices.len() as f64).ceil() as usize);
        let kept = rings.vertices[indices].iter().filter(|vertex| vertex.is_kept);
        out.extend(kept.map(|vertex| vertex.coord));
        out.push(out[0]);
    }))
}

struct Vertex {
    coord: Coord,
    before: usize,
    after: usize,
    is_kept: bool,
}

/// The vertices of all the rings, each linked to its neighbours.
struct Rings {
    vertices: Vec<Vertex>,
    /// Their indices, sorted by x and by y.
    sorted: [Vec<usize>; 2],
}

impl Rings {
    fn new(polygons: Geometry<'_>) -> Self {
        let mut vertices = Vec::with_capacity(polygons.coord_count());
        polygons.for_each_sequence(|ring| {
            let start = vertices.len();
            let count = ring.len().saturating_sub(1);
            vertices.extend(ring.iter().take(count).enumerate().map(|(index, coord)| Vertex {
                coord,
                before: start + (index + count - 1) % count,
                after: start + (index + 1) % count,
                is_kept: true,
            }));
        });
        let sorted = [0, 1].map(|axis| {
            let ordinate = |index: &usize| vertices[*index].coord.position()[axis];
            let mut indices: Vec<_> = (0..vertices.len()).collect();
            indices.sort_unstable_by(|a, b| ordinate(a).total_cmp(&ordinate(b)));
            indices
        });
        Self { vertices, sorted }
    }

    fn position(&self, index: usize) -> Xy {
        self.vertices[index].coord.position()
    }

    /// A vertex between its neighbours.
    fn corner(&self, index: usize) -> [usize; 3] {
        [self.vertices[index].before, index, self.vertices[index].after]
    }

    /// The corner at a vertex, keyed by its area, unless the ring turns right there.
    fn candidate(&self, index: usize) -> Option<Reverse<(u64, [usize; 3])>> {
        let [a, b, c] = self.corner(index).map(|index| self.position(index));
        let area = ((c[0] - a[0]) * (b[1] - a[1]) - (b[0] - a[0]) * (c[1] - a[1])).abs();
        // The bits of a number that is not negative sort as it does.
        side(a, b, c).is_ge().then_some(Reverse((area.to_bits(), self.corner(index))))
    }

    /// Cuts corners off the ring at `indices` until it has fewer than `target` vertices.
    fn cut_corners(&mut self, indices: std::ops::Range<usize>, target: usize) {
        let mut count = indices.len();
        let mut queue: BinaryHeap<_> = indices.filter_map(|index| self.candidate(index)).collect();
        while count >= target.max(4)
            && let Some(Reverse((_, corner @ [before, index, after]))) = queue.pop()
        {
            interrupt::check();
            if self.vertices[index].is_kept && self.corner(index) == corner && self.is_clear(corner)
            {
                self.vertices[index].is_kept = false;
                self.vertices[before].after = after;
                self.vertices[after].before = before;
                queue.extend([before, after].into_iter().filter_map(|index| self.candidate(index)));
                count -= 1;
            }
        }
    }

    /// Whether no other vertex lies in a corner's triangle.
    fn is_clear(&self, corner: [usize; 3]) -> bool {
        let [a, b, c] = corner.map(|index| self.position(index));
        let bounds = Bounds::of_segment([a, b]).union(&Bounds::of_point(c));
        let [by_x, by_y] = [0, 1].map(|axis| {
            let all = &self.sorted[axis];
            let ordinate = |index: &usize| self.position(*index)[axis];
            let start = all.partition_point(|index| ordinate(index) < bounds.min[axis]);
            &all[start..all.partition_point(|index| ordinate(index) <= bounds.max[axis])]
        });
        let is_inside = |point: Xy| {
            bounds.covers(&Bounds::of_point(point))
                && [[a, b], [b, c], [c, a]]
                    .iter()
                    .all(|[p, q]| side(*p, *q, point) != Ordering::Less)
        };
        let nearby = if by_x.len() <= by_y.len() { by_x } else { by_y };
        !nearby.iter().any(|index| {
            self.vertices[*index].is_kept
                && !corner.contains(index)
                && is_inside(self.position(*index))
        })
    }
}
