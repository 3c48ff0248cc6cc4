//! A capsule: all the positions within some distance of a segment. Unlike a box, it fits a long
//! diagonal shape closely.

use craton_geometry::{Bounded, Bounds, Coords, Xy};

/// Room for rounding, relative to the largest coordinate. Errors are some million times smaller.
const SLACK: f64 = 1e-9;
/// Squares of lengths between this and its inverse neither overflow nor underflow.
const LARGEST: f64 = 1e100;
/// The most pieces that a line is cut into.
const MAX_PIECES: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Capsule {
    /// The ends of the segment, of which the first is never further east.
    pub axis: [Xy; 2],
    pub radius: f64,
}

impl Capsule {
    const EVERYWHERE: Self = Self { axis: [[0.0; 2]; 2], radius: f64::INFINITY };

    /// The capsule on the axis from `a` to `b` that holds some discs, and so their convex hull.
    pub fn around([a, b]: [Xy; 2], discs: impl Iterator<Item = (Xy, f64)>) -> Self {
        let axis = if a[0] <= b[0] { [a, b] } else { [b, a] };
        let reach = |(centre, radius)| squared_distance(centre, axis).sqrt() + radius;
        let radius = discs.map(reach).fold(0.0, f64::max);
        let size = axis.as_flattened().iter().fold(radius, |size, at| size.max(at.abs()));
        if size < LARGEST {
            Self { axis, radius: radius + SLACK * size + 1.0 / LARGEST }
        } else {
            Self::EVERYWHERE
        }
    }

    /// Whether the two may share a position.
    #[inline]
    pub fn may_meet(&self, other: &Self) -> bool {
        let reach = (self.radius + other.radius).powi(2);
        let is_near =
            |ends: [Xy; 2], axis| ends.iter().any(|end| squared_distance(*end, axis) <= reach);
        if other.axis[0] == other.axis[1] {
            return squared_distance(other.axis[0], self.axis) <= reach;
        }
        // Rounding can hide a crossing only where an end is within the slack of the other segment.
        (straddles(self.axis, other.axis) && straddles(other.axis, self.axis))
            || is_near(other.axis, self.axis)
            || is_near(self.axis, other.axis)
    }
}

/// The square of the distance from a position to a segment.
#[inline]
fn squared_distance([x, y]: Xy, [[ax, ay], [bx, by]]: [Xy; 2]) -> f64 {
    let (dx, dy) = (bx - ax, by - ay);
    let squared_length = dx * dx + dy * dy;
    let along = ((x - ax) * dx + (y - ay) * dy) / squared_length.max(f64::MIN_POSITIVE);
    let along = along.clamp(0.0, 1.0);
    (x - ax - along * dx).powi(2) + (y - ay - along * dy).powi(2)
}

/// Whether two positions lie on opposite sides of the line through a segment.
#[inline]
fn straddles(ends: [Xy; 2], [[ax, ay], [bx, by]]: [Xy; 2]) -> bool {
    let [first, second] = ends.map(|[x, y]| (bx - ax) * (y - ay) > (by - ay) * (x - ax));
    first != second
}

/// Part of a geometry, which lies in both the box and the capsule.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Piece {
    pub bounds: Bounds,
    pub capsule: Capsule,
}

/// Appends pieces that cover all within `margin` of a geometry, which must not be empty.
pub(crate) fn cover(shape: &Bounded<'_>, margin: f64, pieces: &mut Vec<Piece>) {
    let piece = |bounds: Bounds, capsule| Piece { bounds: widened(bounds, margin), capsule };
    let Bounds { min, max } = shape.bounds;
    if !shape.is_finite || [min, max].as_flattened().iter().any(|at| at.abs() >= LARGEST) {
        return pieces.push(piece(shape.bounds, Capsule::EVERYWHERE));
    }
    let around = |axis, coords: Coords<'_>| {
        Capsule::around(axis, coords.positions().map(|position| (position, margin)))
    };
    if min == max {
        return pieces
            .push(piece(shape.bounds, Capsule::around([min; 2], [(min, margin)].into_iter())));
    }
    // An area's interior needs the convex hull of its whole outline, so only lines can be cut.
    let mut sequences = Vec::new();
    shape
        .geometry
        .for_each_sequence(|coords| sequences.extend((!coords.is_empty()).then_some(coords)));
    if shape.geometry.dimension() < 2 && sequences.len() <= MAX_PIECES {
        let share = MAX_PIECES / sequences.len().max(1);
        for line in sequences {
            let last = line.len() - 1;
            let step = last.div_ceil(share).max(1);
            for start in (0..last.max(1)).step_by(step) {
                let end = last.min(start + step);
                let run = line.slice(start..end + 1);
                pieces.push(piece(run.bounds(), around([line.xy(start), line.xy(end)], run)));
            }
        }
        return;
    }
    let [rising, falling] = [[min, max], [[min[0], max[1]], [max[0], min[1]]]].map(|axis| {
        let positions = sequences.iter().flat_map(|coords| coords.positions());
        Capsule::around(axis, positions.map(|position| (position, margin)))
    });
    pieces
        .push(piece(shape.bounds, if rising.radius <= falling.radius { rising } else { falling }));
}

/// A box that holds every position within `margin` of `bounds`, however that is rounded.
fn widened(Bounds { min, max }: Bounds, margin: f64) -> Bounds {
    Bounds {
        min: min.map(|end| (end - margin).next_down()),
        max: max.map(|end| (end + margin).next_up()),
    }
}
