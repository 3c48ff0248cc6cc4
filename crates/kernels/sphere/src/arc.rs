//! Great-circle arcs between canonical positions, and how two of them meet.

use std::cmp::Ordering::{self, Equal};

use craton_geometry::geodesy::arc::{self as vectors, add_scaled};
use craton_geometry::geodesy::ring::is_pole;
use craton_geometry::{Bounds, Xy};

use crate::bounds::{all_longitudes, bounds_of_vertices, with_bulge};
use crate::orientation::{Vertex, crossing_share, side, side_of_vertices};
use crate::position::canonical;

/// The shorter way between two canonical positions, which may be the same. It passes through no pole, though it may end
/// at one. So it either follows a meridian or meets each meridian at most once.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Arc {
    pub start: Xy,
    pub end: Xy,
}

/// The way that an arc runs. `North` and `South` are along a meridian.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heading {
    East,
    West,
    North,
    South,
}

/// How two arcs meet.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Meeting {
    /// At one point, which is the end of neither.
    Cross,
    /// At this position alone, which is the end of one or both.
    Touch(Xy),
    /// Along a stretch of some length.
    Overlap,
}

impl Arc {
    pub fn new(start: Xy, end: Xy) -> Self {
        Self { start, end }
    }

    pub fn ends(self) -> [Xy; 2] {
        [self.start, self.end]
    }

    pub fn reversed(self) -> Self {
        Self::new(self.end, self.start)
    }

    pub fn is_point(self) -> bool {
        self.start == self.end
    }

    /// The longitude of the meridian that it follows, if it follows one.
    #[inline]
    pub fn meridian(self) -> Option<f64> {
        if is_pole(self.start) {
            Some(self.end[0])
        } else {
            (is_pole(self.end) || self.start[0] == self.end[0]).then_some(self.start[0])
        }
    }

    #[inline]
    pub fn heading(self) -> Heading {
        let east = self.end[0] - self.start[0];
        match self.meridian() {
            Some(_) if self.end[1] > self.start[1] => Heading::North,
            Some(_) => Heading::South,
            None if (east > 0.0) == (east.abs() < 180.0) => Heading::East,
            None => Heading::West,
        }
    }

    /// The arc from its western end to its eastern, unless it follows a meridian.
    #[inline]
    pub fn eastward(self) -> Option<Self> {
        match self.heading() {
            Heading::East => Some(self),
            Heading::West => Some(self.reversed()),
            Heading::North | Heading::South => None,
        }
    }

    /// A box that covers it.
    #[inline]
    pub fn bounds(self) -> Bounds {
        let ends = Bounds::of_segment(self.ends());
        let width = ends.max[0] - ends.min[0];
        if width < 180.0 {
            bounds_of_vertices(&ends)
        } else {
            all_longitudes(with_bulge(ends, 360.0 - width))
        }
    }

    pub fn side(self, point: Xy) -> Ordering {
        side(self.start, self.end, point)
    }

    /// Orders two positions on the arc, from its start.
    pub fn compare(self, a: Xy, b: Xy) -> Ordering {
        let from = self.start[0];
        match self.heading() {
            Heading::North => a[1].total_cmp(&b[1]),
            Heading::South => b[1].total_cmp(&a[1]),
            Heading::East => (a[0] < from).cmp(&(b[0] < from)).then(a[0].total_cmp(&b[0])),
            Heading::West => (a[0] > from).cmp(&(b[0] > from)).then(b[0].total_cmp(&a[0])),
        }
    }

    /// Whether a point of its great circle lies strictly between its ends.
    pub fn spans(self, point: Xy) -> bool {
        self.meridian().is_none_or(|longitude| longitude == point[0])
            && self.compare(self.start, point).is_lt()
            && self.compare(point, self.end).is_lt()
    }

    /// Whether `point` lies on it, strictly between its ends.
    pub fn passes_through(self, point: Xy) -> bool {
        self.spans(point) && self.side(point).is_eq()
    }

    /// Whether `point` lies on it.
    pub fn holds(self, point: Xy) -> bool {
        self.ends().contains(&point) || self.passes_through(point)
    }

    /// Whether another arc from the same start runs along it.
    #[inline]
    pub fn sets_out_with(self, other: Self) -> bool {
        self.heading() == other.heading()
            && self.meridian() == other.meridian()
            && self.side(other.end).is_eq()
    }

    /// How it meets `other`, exactly.
    pub fn meeting(self, other: Self) -> Option<Meeting> {
        for (point, arc) in [(self, other), (other, self)] {
            if point.is_point() {
                return arc.holds(point.start).then_some(Meeting::Touch(point.start));
            }
        }
        for ours in [self, self.reversed()] {
            for theirs in [other, other.reversed()] {
                if ours.start == theirs.start {
                    let overlaps = ours.sets_out_with(theirs);
                    return Some(if overlaps {
                        Meeting::Overlap
                    } else {
                        Meeting::Touch(ours.start)
                    });
                }
            }
        }
        let ours = self.ends().map(Vertex::from);
        let theirs = other.ends().map(Vertex::from);
        let sides = |[a, b]: &[Vertex; 2], points: &[Vertex; 2]| {
            let sides = points.each_ref().map(|point| side_of_vertices(a, b, point));
            (sides[0] != sides[1] || sides[0] == Equal).then_some(sides)
        };
        let of_theirs = sides(&ours, &theirs)?;
        let of_ours = sides(&theirs, &ours)?;
        if !of_theirs.contains(&Equal) && !of_ours.contains(&Equal) {
            // Otherwise each crosses the other's great circle, but at opposite points.
            return (of_theirs[0] == of_ours[1]).then_some(Meeting::Cross);
        }
        let end_on = |arc: Self, ends: Self, sides: [Ordering; 2]| {
            ends.ends().into_iter().zip(sides).find(|(end, side)| side.is_eq() && arc.spans(*end))
        };
        let (position, _) =
            end_on(self, other, of_theirs).or_else(|| end_on(other, self, of_ours))?;
        Some(if of_theirs == [Equal; 2] { Meeting::Overlap } else { Meeting::Touch(position) })
    }

    /// Where it crosses `other`, rounded. A crossing of a meridian or the equator is exactly on that.
    pub fn crossing(self, other: Self) -> Xy {
        // The result does not depend on the order or the directions of the two.
        let mut arcs =
            [self, other].map(|arc| if arc.start < arc.end { arc } else { arc.reversed() });
        if arcs[1].ends() < arcs[0].ends() {
            arcs.reverse();
        }
        let [first, second] = arcs.map(|arc| arc.ends().map(Vertex::from));
        let chord = add_scaled(first[1].vector, -1.0, first[0].vector);
        let point = add_scaled(first[0].vector, crossing_share(&first, &second), chord);
        let [longitude, latitude] = vectors::position(point);
        let is_on_equator = arcs.iter().any(|arc| arc.start[1] == 0.0 && arc.end[1] == 0.0);
        canonical([
            arcs.into_iter().find_map(Self::meridian).unwrap_or(longitude),
            if is_on_equator { 0.0 } else { latitude },
        ])
    }
}
