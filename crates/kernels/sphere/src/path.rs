//! Lines and rings as canonical vertices.

use std::collections::VecDeque;

use craton_geometry::geodesy::ring::{eastward, edges, enclosed_pole, is_pole};
use craton_geometry::geodesy::{antipodal_edge, check_position};
use craton_geometry::{Coords, Result, Xy, interrupt};

use crate::arc::Arc;
use crate::position::{canonical, canonical_longitude};

/// Appends the vertices of a path so that each two in turn are an [`Arc`] of some length. Returns whether the path
/// reaches a pole or crosses the antimeridian.
pub(crate) fn append_vertices(path: Coords<'_>, vertices: &mut Vec<Xy>) -> Result<bool> {
    let mut positions = path.positions();
    let Some(mut from) = positions.next() else { return Ok(false) };
    check_position(from)?;
    let mut last = canonical(from);
    let mut leaves_map = is_pole(from);
    vertices.push(last);
    for to in positions {
        check_position(to)?;
        let next = canonical(to);
        if is_pole(to) || is_pole(from) || (next[0] - last[0]).abs() > 179.0 {
            leaves_map = true;
            if is_pole(from) && from[1] == -to[1] {
                vertices.push([canonical_longitude(to[0]), 0.0]);
            } else if !is_pole(from)
                && !is_pole(to)
                && let Some(pole) = turning_pole(from, to)
            {
                if last[1] == -next[1] {
                    return Err(antipodal_edge(from, to));
                }
                vertices.push([0.0, pole]);
            }
        }
        if next != last {
            vertices.push(next);
        }
        from = to;
        last = next;
    }
    Ok(leaves_map)
}

/// The latitude of the pole at which an edge makes all of its change of longitude, if it does. An edge passes over a
/// pole if its longitudes differ by 180 either as they are written or as canonical ones.
fn turning_pole(from: Xy, to: Xy) -> Option<f64> {
    craton_geometry::geodesy::ring::turning_pole(from, to).or_else(|| {
        let east = canonical_longitude(to[0]) - canonical_longitude(from[0]);
        (east.abs() == 180.0).then(|| 90.0_f64.copysign(from[1] + to[1]))
    })
}

/// Removes the seams of the closed ring that begins at `start`: stretches that go along a meridian and back, as the
/// outline of Antarctica does on a map. They bound nothing. Of the ring round the whole map, nothing is left.
pub(crate) fn remove_polar_seams(vertices: &mut Vec<Xy>, start: usize) {
    if !vertices[start..].iter().any(|vertex| is_pole(*vertex)) {
        return;
    }
    let mut ring: VecDeque<Xy> = vertices.drain(start..).skip(1).collect();
    let mut unchanged = 0;
    while ring.len() >= 3 && unchanged < ring.len() {
        interrupt::check();
        let back = Arc::new(ring[1], ring[0]);
        let onward = Arc::new(ring[1], ring[2]);
        let is_tip = !onward.is_point() && back.meridian().is_some() && back.sets_out_with(onward);
        if back.is_point() || is_tip {
            ring.remove(1);
            ring.rotate_right(1);
            unchanged = 0;
        } else {
            ring.rotate_left(1);
            unchanged += 1;
        }
    }
    if ring.len() >= 3 {
        vertices.extend(ring.iter().chain(ring.front()));
    }
}

/// The longitudes at which a ring encloses the surroundings of the north pole.
#[derive(Debug, Default)]
pub(crate) struct NorthCap {
    /// Whether it does just west of the antimeridian.
    pub starts_inside: bool,
    /// The longitudes at which that changes.
    pub meridians: Vec<f64>,
}

impl NorthCap {
    /// The cap of a ring, unless the ring is clear of the pole and does not enclose it.
    pub fn of(ring: Coords<'_>) -> Option<Self> {
        let mut cap = Self { starts_inside: enclosed_pole(ring) == Some(90.0), ..Self::default() };
        for (from, to) in edges(ring).filter(|(from, to)| turning_pole(*from, *to) == Some(90.0)) {
            let [start, end] = [from[0], to[0]].map(canonical_longitude);
            let laps = ((start + eastward(from, to) - end) / 360.0).round();
            cap.starts_inside ^= laps % 2.0 != 0.0;
            cap.meridians.extend([start, end]);
        }
        (cap.starts_inside || !cap.meridians.is_empty()).then_some(cap)
    }

    /// Whether it is inside just east of `longitude`, or else just west of it.
    pub fn is_inside(&self, longitude: f64, is_east: bool) -> bool {
        let is_passed = |at: &&f64| **at < longitude || (is_east && **at == longitude);
        self.starts_inside != (self.meridians.iter().filter(is_passed).count() % 2 == 1)
    }
}
