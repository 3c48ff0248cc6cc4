//! Lines whose M is time, along which something moves at a steady speed between vertices.

use crate::space::{Xyz, squared_distance};
use crate::{Coord, Coords, Geometry, GeometryError, Result, limit};

/// Whether `geometry` is a line whose measures rise from each vertex to the next.
pub fn is_valid(geometry: Geometry<'_>) -> bool {
    let rises = |line: Coords<'_>| line.segments().all(|(from, to)| to.m > from.m);
    geometry.dimensions().has_m() && geometry.as_line().is_some_and(rises)
}

/// The earliest time at which two trajectories are nearest, and their distance then. Heights count if
/// both have them. It is `None` if they share no time.
pub fn closest_approach(a: Geometry<'_>, b: Geometry<'_>) -> Result<Option<(f64, f64)>> {
    let has_z = a.dimensions().has_z() && b.dimensions().has_z();
    let mut a = Walker::new(a)?;
    let mut b = Walker::new(b)?;
    let mut time = a.time(0).max(b.time(0));
    let end = a.end().min(b.end());
    if time > end {
        return Ok(None);
    }
    let offset = |a: Coord, b: Coord| [b.x - a.x, b.y - a.y, if has_z { b.z - a.z } else { 0.0 }];
    let size = |offset: Xyz| squared_distance([[0.0; 3], offset]);
    let mut before = offset(a.advance_to(time), b.advance_to(time));
    let mut closest = (time, size(before));
    while time < end {
        let next = a.time(a.ahead).min(b.time(b.ahead));
        let after = offset(a.advance_to(next), b.advance_to(next));
        // Until the next vertex of either, the offset between the two changes steadily.
        let change = [0, 1, 2].map(|axis| after[axis] - before[axis]);
        let closing: f64 = (0..3).map(|axis| -before[axis] * change[axis]).sum();
        if closing > 0.0 {
            let share = (closing / size(change)).min(1.0);
            let squared = size([0, 1, 2].map(|axis| before[axis] + share * change[axis]));
            if squared < closest.1 {
                closest = (time + share * (next - time), squared);
            }
        }
        time = next;
        before = after;
    }
    Ok(Some((closest.0, closest.1.sqrt())))
}

/// A trajectory that is followed forwards in time.
struct Walker<'a> {
    line: Coords<'a>,
    /// The first vertex that has not been reached, or else the last.
    ahead: usize,
}

impl<'a> Walker<'a> {
    fn new(geometry: Geometry<'a>) -> Result<Self> {
        let line = geometry.expect_line()?;
        if !is_valid(geometry) || line.len() < 2 {
            return Err(GeometryError::new(
                "a trajectory must have two or more vertices, and an M that rises from each to the next\n\
                 help: give a line its times with ST_AddMeasure, and check it with ST_IsValidTrajectory",
            ));
        }
        for ordinate in line.iter().flat_map(|coord| coord.ordinates(line.dimensions())) {
            limit::finite("a coordinate", ordinate)?;
        }
        Ok(Self { line, ahead: 1 })
    }

    fn vertex(&self, index: usize) -> Coord {
        self.line.get(index).unwrap_or_default()
    }

    fn time(&self, index: usize) -> f64 {
        self.vertex(index).m
    }

    fn end(&self) -> f64 {
        self.time(self.line.len() - 1)
    }

    /// Where it is at `time`, which must not be before the last that was asked for.
    fn advance_to(&mut self, time: f64) -> Coord {
        while self.ahead + 1 < self.line.len() && self.time(self.ahead) <= time {
            self.ahead += 1;
        }
        let from = self.vertex(self.ahead - 1);
        let to = self.vertex(self.ahead);
        from.toward(to, (time - from.m) / (to.m - from.m))
    }
}
