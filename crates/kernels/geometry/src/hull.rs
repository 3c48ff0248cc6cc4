//! The exact convex hull, by Andrew's monotone chain after the Akl-Toussaint heuristic has dropped
//! most inner vertices.

use std::cmp::Ordering;

use crate::orientation::{estimate, side};
use crate::{Bounded, Coord, Dimensions, Geometry, Kind, Result, Wkb, WkbWriter, Xy, construct};

/// Below this many vertices, sorting them all is quicker than finding those that can be skipped.
const LEAST_TO_THIN: usize = 24;

#[derive(Clone, Copy)]
struct Vertex {
    xy: Xy,
    z: f64,
}

/// The smallest convex geometry that covers all of `geometries`, or `None` if they are all empty.
///
/// Its vertices are in GEOS's order: clockwise from the lowest, and the leftmost of those. It is a
/// line or a point if it has no area. It keeps Z, but not M.
pub fn convex(geometries: &[Geometry<'_>]) -> Result<Option<Wkb>> {
    let bytes: usize = geometries.iter().map(|geometry| geometry.bytes().len()).sum();
    let mut vertices = Vec::with_capacity(bytes / 16);
    for geometry in geometries {
        geometry.for_each_sequence(|coords| {
            if coords.dimensions().has_z() {
                vertices.extend(coords.iter().map(|c| Vertex { xy: [c.x, c.y], z: c.z }))
            } else {
                vertices.extend(coords.positions().map(|xy| Vertex { xy, z: 0.0 }))
            }
        });
    }
    if !vertices
        .iter()
        .fold(true, |all, Vertex { xy: [x, y], .. }| all & x.is_finite() & y.is_finite())
    {
        geometries.iter().try_for_each(|geometry| Bounded::new(*geometry).check_finite())?;
    }
    let Some(&first) = vertices.first() else { return Ok(None) };
    if vertices.len() >= LEAST_TO_THIN {
        drop_inner(&mut vertices);
    }
    // Stable, so that of equal positions the first gives the Z. It also gains from a ring's runs.
    let upwards = |Vertex { xy: [x, y], .. }: &Vertex| (*y, *x);
    vertices.sort_by(|a, b| upwards(a).partial_cmp(&upwards(b)).unwrap_or(Ordering::Equal));
    vertices.dedup_by_key(|vertex| vertex.xy);
    let (kind, corners) = match vertices[..] {
        [_] => (Kind::Point, vertices),
        [low, high] if high.xy == first.xy => (Kind::LineString, vec![high, low]),
        _ => match ring_round(&vertices) {
            ring if ring.len() > 3 => (Kind::Polygon, ring),
            there_and_back => (Kind::LineString, there_and_back[..2].to_vec()),
        },
    };
    let dimensions = Dimensions::new(construct::widest(geometries).has_z(), false);
    let mut bytes = Vec::with_capacity(13 + corners.len() * dimensions.stride());
    let mut writer = WkbWriter::new(&mut bytes, dimensions);
    writer.header(kind);
    if kind == Kind::Polygon {
        writer.count(1);
    }
    if kind != Kind::Point {
        writer.count(corners.len());
    }
    for Vertex { xy: [x, y], z } in corners {
        writer.coord(Coord { x, y, z, m: 0.0 });
    }
    Ok(Some(Wkb(bytes)))
}

/// Andrew's monotone chain: up the left side of the sorted vertices, and down the right.
fn ring_round(sorted: &[Vertex]) -> Vec<Vertex> {
    let mut ring: Vec<Vertex> = Vec::with_capacity(sorted.len() + 1);
    let mut add = |vertex: &Vertex, settled: usize| {
        while let [.., a, b] = ring[settled..]
            && side(a.xy, b.xy, vertex.xy).is_ge()
        {
            ring.pop();
        }
        ring.push(*vertex);
        ring.len() - 1
    };
    let top = sorted.iter().fold(0, |_, vertex| add(vertex, 0));
    sorted.iter().rev().skip(1).for_each(|vertex| _ = add(vertex, top));
    ring
}

/// Drops the vertices that are certainly inside the octagon of the outermost, which most are.
fn drop_inner(vertices: &mut Vec<Vertex>) {
    let mut corners = [vertices[0].xy; 8];
    let mut farthest = [f64::NEG_INFINITY; 8];
    for &Vertex { xy: xy @ [x, y], .. } in vertices.iter() {
        for (direction, extent) in
            [x, x + y, y, y - x, -x, -x - y, -y, x - y].into_iter().enumerate()
        {
            if extent > farthest[direction] {
                farthest[direction] = extent;
                corners[direction] = xy;
            }
        }
    }
    let edges = (0..8).map(|direction| [corners[direction], corners[(direction + 1) % 8]]);
    let edges: Vec<_> = edges.filter(|[a, b]| a != b).collect();
    let is_left = |[a, b]: [Xy; 2], xy| matches!(estimate(a, b, xy), (0.0.., true));
    if edges.len() > 2 {
        vertices
            .retain(|vertex| !edges.iter().fold(true, |all, edge| all & is_left(*edge, vertex.xy)));
    }
}

#[cfg(test)]
mod tests {
    use geos::Geom;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::topology;

    #[test]
    fn matches_geos_vertex_for_vertex() {
        let mut random = StdRng::seed_from_u64(1);
        for case in 0..2000 {
            // On a coarse grid, many points repeat or line up.
            let count = 1 + case % 70;
            let [columns, rows] = [(); 2].map(|()| random.random_range(1..9));
            let mut ordinate = |steps| f64::from(random.random_range(0..steps)) * 0.25;
            let points: Vec<_> =
                (0..count).map(|_| Coord::xy(ordinate(columns), ordinate(rows))).collect();
            let points = Wkb::multipoint(Dimensions::Xy, &points);
            let points = points.view().unwrap();
            let expected = topology::apply(points, |all| all.convex_hull()).unwrap();
            assert_eq!(convex(&[points]).unwrap(), Some(expected), "case {case}");
        }
    }
}
