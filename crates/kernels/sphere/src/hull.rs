//! Convex hulls, by Andrew's monotone chain.

use std::hash::BuildHasher;

use craton_geometry::geodesy::arc::{Vector, add_scaled, cross, dot, normalize, position};
use craton_geometry::geodesy::world;
use craton_geometry::{Coord, Dimensions, Geometry, Location, Result, Wkb};

use crate::geography::Geography;
use crate::orientation::{Vertex, side_of_vertices};
use crate::overlay::point_or_line;
use crate::position::{canonical, key};
use crate::rings::written;

/// How far inside a hemisphere a vertex must be, in radians, for rounding to leave no doubt.
const MARGIN: f64 = 1e-9;

/// The smallest convex geography that covers `geometry`, or `None` if that is empty. It is the whole globe if no
/// open hemisphere holds the geometry, and a line or a point if it has no area. It has neither Z nor M.
pub fn convex_hull(geometry: Geometry<'_>) -> Result<Option<Wkb>> {
    let geography = Geography::new(geometry)?;
    if geography.bounds.is_empty() {
        return Ok(None);
    }
    let mut positions = geography.vertices.clone();
    positions.sort_unstable_by_key(|position| key(*position));
    positions.dedup();
    let mut vertices: Vec<Vertex> = positions.into_iter().map(Vertex::from).collect();
    // A polygon is either within the hull of its vertices or holds all that is outside it.
    let is_outside =
        |centre: &Vector| geography.locate(position(centre.map(|at| -at))) == Location::Exterior;
    let Some(centre) = hemisphere(&mut vertices).filter(is_outside) else {
        return Ok(Some(world()));
    };

    // Seen from a point on the hemisphere's rim, the vertices are in a strict order from right to left.
    let across = [[0.31, 0.57, 0.76], [0.83, -0.49, 0.27]].map(|skew| cross(centre, skew));
    let across = if dot(across[0], across[0]) > 0.1 { across[0] } else { across[1] };
    let viewpoint = Vertex::from(canonical(position(across)));
    vertices.sort_by(|a, b| side_of_vertices(&viewpoint, b, a));
    let mut ring = half_hull(vertices.iter());
    ring.pop();
    ring.extend(half_hull(vertices.iter().rev()));
    let mut ring: Vec<_> = ring.into_iter().map(|vertex| vertex.position).collect();
    if ring.len() < 4 {
        ring.truncate(2);
        return Ok(Some(point_or_line(ring)));
    }
    let coords = written(ring).into_iter().map(|[x, y]| Coord::xy(x, y));
    Ok(Some(Wkb::polygon(Dimensions::Xy, coords)))
}

/// The vertices at which a path through `vertices` must turn left to keep all of them on its left.
fn half_hull<'a>(vertices: impl Iterator<Item = &'a Vertex>) -> Vec<&'a Vertex> {
    let mut path: Vec<&Vertex> = Vec::new();
    for vertex in vertices {
        while let [.., a, b] = path[..]
            && side_of_vertices(a, b, vertex).is_le()
        {
            path.pop();
        }
        path.push(vertex);
    }
    path
}

/// The centre of an open hemisphere that holds all the vertices, if there is one.
fn hemisphere(vertices: &mut [Vertex]) -> Option<Vector> {
    let holds_all =
        |vertices: &[Vertex], centre| vertices.iter().all(|it| dot(it.vector, centre) > MARGIN);
    let mean = normalize(vertices.iter().fold([0.0; 3], |sum, it| add_scaled(sum, 1.0, it.vector)));
    if mean.is_some_and(|mean| holds_all(vertices, mean)) {
        return mean;
    }
    let shuffler = foldhash::fast::FixedState::default();
    vertices.sort_by_cached_key(|vertex| shuffler.hash_one(key(vertex.position)));
    let (centre, _) = smallest_cap(vertices, &[])?;
    holds_all(vertices, centre).then_some(centre)
}

/// The smallest cap that holds `vertices` and has `rim` on its rim, by Welzl's method: its centre, and the cosine of its
/// radius. It is `None` as soon as the cap would be a hemisphere.
fn smallest_cap(vertices: &[Vertex], rim: &[Vector]) -> Option<(Vector, f64)> {
    let centre = match *rim {
        [] => vertices.first()?.vector,
        [only] => only,
        [a, b] => normalize(add_scaled(a, 1.0, b))?,
        [a, b, c, ..] => {
            let normal = normalize(cross(add_scaled(b, -1.0, a), add_scaled(c, -1.0, a)))?;
            normal.map(|part| part * dot(normal, a).signum())
        }
    };
    let mut cap = (centre, rim.first().map_or(1.0, |first| dot(centre, *first)));
    for (index, vertex) in vertices.iter().enumerate() {
        if rim.len() < 3 && dot(vertex.vector, cap.0) < cap.1 - 1e-13 {
            cap = smallest_cap(&vertices[..index], &[rim, &[vertex.vector]].concat())?;
        }
    }
    (cap.1 > MARGIN).then_some(cap)
}
