//! Densifying segments, snapping vertices to a grid, and dropping those that are not finite.

use super::{Role, rebuild};
use crate::measure::distance;
use crate::{Bounded, Coord, Dimensions, Geometry, Result, Wkb, Xy, limit};

/// A copy with each segment cut into equal pieces no longer than `max_length`, and with no
/// vertex repeated unless a line or a ring would be too short without it.
pub fn segmentize(geometry: Geometry<'_>, max_length: f64) -> Result<Wkb> {
    segmentize_by(geometry, max_length, distance)
}

/// As [`segmentize`], where `distance` gives the length of a segment.
pub fn segmentize_by(
    geometry: Geometry<'_>,
    max_length: f64,
    distance: impl Fn(Xy, Xy) -> f64,
) -> Result<Wkb> {
    let max_length = limit::positive("the segment length", max_length)?;
    Bounded::new(geometry).check_finite()?;
    let mut length = 0.0;
    geometry.for_each_sequence(|path| {
        path.segments()
            .for_each(|(start, end)| length += distance(start.position(), end.position()));
    });
    limit::vertices(length / max_length, "allow longer segments")?;
    Ok(rebuild(geometry, |role, path, out| {
        out.extend(path.get(0));
        for (start, end) in path.segments() {
            let pieces = (distance(start.position(), end.position()) / max_length).ceil();
            out.extend((1..pieces as usize).map(|piece| start.toward(end, piece as f64 / pieces)));
            out.push(end);
        }
        out.dedup();
        out.resize(out.len().max(role.least().min(path.len())), out[0]);
    }))
}

/// A lattice of coordinates. An ordinate whose `size` is not above 0 is free.
#[derive(Debug, Clone, Copy, Default)]
pub struct Grid {
    /// One of its points.
    pub origin: Coord,
    /// The step in each ordinate.
    pub size: Coord,
}

/// A copy with each vertex at the nearest point of `grid`. Repeated vertices are dropped, and so
/// are the lines and rings that collapse.
pub fn snap_to_grid(geometry: Geometry<'_>, Grid { origin, size }: Grid) -> Result<Wkb> {
    for ordinate in [origin, size].iter().flat_map(|coord| coord.ordinates(Dimensions::Xyzm)) {
        limit::finite("the grid's origin and size", ordinate)?;
    }
    if size == Coord::default() {
        return Ok(geometry.into());
    }
    let snap = |value: f64, origin: f64, size: f64| {
        if size > 0.0 { ((value - origin) / size).round_ties_even() * size + origin } else { value }
    };
    Ok(rebuild(geometry, |role, path, out| {
        out.extend(path.iter().map(|coord| Coord {
            x: snap(coord.x, origin.x, size.x),
            y: snap(coord.y, origin.y, size.y),
            z: snap(coord.z, origin.z, size.z),
            m: snap(coord.m, origin.m, size.m),
        }));
        out.dedup();
        if out.len() < role.least() {
            out.clear();
        }
    }))
}

/// A copy without the vertices whose x or y is NaN or infinite. Rings stay closed.
pub fn remove_non_finite(geometry: Geometry<'_>) -> Wkb {
    rebuild(geometry, |role, path, out| {
        out.extend(path.iter().filter(|coord| coord.x.is_finite() && coord.y.is_finite()));
        if matches!(role, Role::Shell | Role::Hole) && out.first() != out.last() {
            out.push(out[0]);
        }
    })
}
