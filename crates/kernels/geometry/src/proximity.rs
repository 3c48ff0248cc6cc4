//! Nearest and farthest points, and the discrete Hausdorff and Fréchet distances, in the plane.
//!
//! Each function gives `None` if either geometry is empty.

use crate::edge_index::EdgeIndex;
use crate::measure::{squared_distance, squared_offset};
use crate::{Coord, Geometry, GeometryError, Result, Wkb, Xy, hull, interrupt, limit};

/// The most pairs of vertices that one comparison may look at.
const MAX_PAIRS: f64 = 1e10;

/// A point of `a` and a point of `b` that are as near as any.
pub fn nearest_points(a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<[Coord; 2]>> {
    if a.is_empty() || b.is_empty() {
        return Ok(None);
    }
    if let (Some(a), Some(b)) = (a.as_point(), b.as_point()) {
        return Ok(Some([a, b]));
    }
    let may_meet = limit::coordinates(a)?.bounds.intersects(&limit::coordinates(b)?.bounds);
    let edge_indexes = [a, b].map(EdgeIndex::new);
    let a = edge_indexes[0].with(a);
    let b = edge_indexes[1].with(b);
    let shared = may_meet.then(|| a.shared_position(b)).flatten();
    let ends = shared.map_or_else(|| a.gap(b).ends(), |shared| [shared; 2]);
    Ok(Some(ends.map(|[x, y]| Coord::xy(x, y))))
}

/// A vertex of `a` and a vertex of `b` that are as far apart as any.
pub fn farthest_points(a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<[Coord; 2]>> {
    // Only the corners of the convex hull can be farthest, and past this size finding it pays.
    const MANY_BYTES: usize = 100 * 16;
    if let (Some(a), Some(b)) = (a.as_point(), b.as_point()) {
        for ordinate in [a.x, a.y, b.x, b.y] {
            limit::finite("a coordinate", ordinate)?;
        }
        return Ok(Some([a, b].map(|point| Coord::xy(point.x, point.y))));
    }
    let takes_hulls = a.bytes().len().min(b.bytes().len()) > MANY_BYTES;
    let candidates = |geometry: Geometry<'_>| {
        let hull = if takes_hulls { hull::convex(&[geometry])? } else { None };
        vertices(hull.as_ref().map_or(Ok(geometry), Wkb::view)?, 1)
    };
    let a = candidates(a)?;
    let b = candidates(b)?;
    check_pairs(a.len() as f64, b.len() as f64)?;
    let mut farthest = (-1.0, None);
    for from in &a {
        interrupt::check();
        for to in &b {
            let distance = squared_distance(*from, *to);
            if distance > farthest.0 {
                farthest = (distance, Some([from, to]));
            }
        }
    }
    Ok(farthest.1.map(|pair| pair.map(|[x, y]| Coord::xy(*x, *y))))
}

/// The greatest distance from a vertex of either geometry to the other's points, lines and rings.
/// With `densify`, segments are first cut into pieces of that share of their length.
pub fn hausdorff(a: Geometry<'_>, b: Geometry<'_>, densify: Option<f64>) -> Result<Option<f64>> {
    let pieces = pieces(densify)?;
    if a.is_empty() || b.is_empty() {
        return Ok(None);
    }
    check_pairs((a.coord_count() as f64) * pieces as f64, b.coord_count() as f64)?;
    let from_a = farthest_from(&vertices(a, pieces)?, b, 0.0);
    Ok(Some(farthest_from(&vertices(b, pieces)?, a, from_a).sqrt()))
}

/// The greatest of `greatest` and the squared distances from each position to `other`.
fn farthest_from(positions: &[Xy], other: Geometry<'_>, mut greatest: f64) -> f64 {
    let mut segments = Vec::new();
    other.for_each_sequence(|path| {
        segments.extend(path.positions().zip(path.positions().skip(usize::from(path.len() > 1))));
    });
    // A position is settled by any segment within the greatest distance so far. The one that
    // settled its neighbour is the likeliest, so the search starts there.
    let mut hint = 0;
    for position in positions {
        interrupt::check();
        let mut nearest = f64::INFINITY;
        for index in (hint..segments.len()).chain(0..hint) {
            let offset = squared_offset(segments[index].0, segments[index].1, *position);
            if offset < nearest {
                nearest = offset;
                hint = index;
                if nearest <= greatest {
                    break;
                }
            }
        }
        greatest = greatest.max(nearest);
    }
    greatest
}

/// The discrete Fréchet distance, by Eiter and Mannila's dynamic program. It is the shortest leash
/// that lets two walkers step through the vertices of each geometry in order. `densify` is as for
/// [`hausdorff`].
pub fn frechet(a: Geometry<'_>, b: Geometry<'_>, densify: Option<f64>) -> Result<Option<f64>> {
    let pieces = pieces(densify)?;
    let a = vertices(a, pieces)?;
    let b = vertices(b, pieces)?;
    check_pairs(a.len() as f64, b.len() as f64)?;
    // The squared leash that reaches each vertex of `b`, for the vertex of `a` in hand.
    let mut leashes = vec![f64::INFINITY; b.len()];
    for (index, from) in a.iter().enumerate() {
        interrupt::check();
        let mut diagonal = if index == 0 { 0.0 } else { f64::INFINITY };
        let mut left = f64::INFINITY;
        for (leash, to) in leashes.iter_mut().zip(&b) {
            left = leash.min(diagonal).min(left).max(squared_distance(*from, *to));
            diagonal = std::mem::replace(leash, left);
        }
    }
    Ok(if a.is_empty() { None } else { leashes.last().map(|leash| leash.sqrt()) })
}

fn pieces(densify: Option<f64>) -> Result<usize> {
    let Some(share) = densify else { return Ok(1) };
    let share = limit::positive("the fraction", limit::fraction("the fraction", share)?)?;
    Ok((1.0 / share).round() as usize)
}

/// The positions of the vertices, with each segment cut into `pieces`.
fn vertices(geometry: Geometry<'_>, pieces: usize) -> Result<Vec<Xy>> {
    limit::coordinates(geometry)?;
    let added = geometry.coord_count() as f64 * (pieces - 1) as f64;
    let added = limit::vertices(added, "give a larger fraction")?;
    let mut positions = Vec::with_capacity(geometry.bytes().len() / 16 + added);
    geometry.for_each_sequence(|path| {
        if pieces == 1 {
            return positions.extend(path.positions());
        }
        positions.extend(path.positions().next());
        for (start, end) in path.segments() {
            let along = |piece| start.toward(end, piece as f64 / pieces as f64).position();
            positions.extend((1..=pieces).map(along));
        }
    });
    Ok(positions)
}

pub(crate) fn check_pairs(a: f64, b: f64) -> Result<()> {
    if a * b <= MAX_PAIRS {
        return Ok(());
    }
    Err(GeometryError::new(format!(
        "it would compare more than {MAX_PAIRS} pairs of vertices\n\
         help: simplify the geometries first, or densify them less"
    )))
}
