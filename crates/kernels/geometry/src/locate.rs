//! Exact point-in-polygon location by the crossing-number (even-odd) rule, with a ray towards +x.
//!
//! A point is inside a polygon when the ray crosses its rings an odd number of times, and inside a
//! multipolygon when it is inside any part, even where parts overlap. An edge counts when exactly
//! one of its ends lies above the ray. Coordinates must be finite.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use crate::{Coords, Geometry, Shape, Xy, orientation};

/// Where a point lies relative to an area. The greatest over its parts is that of the whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Location {
    Exterior,
    Boundary,
    Interior,
}

/// What a ray has met along some of a polygon's edges.
#[derive(Debug, Clone, Copy, Default)]
pub struct Crossings {
    /// Whether it crossed an odd number of them.
    pub is_odd: bool,
    /// Whether it starts on one of them.
    pub touches: bool,
}

impl Crossings {
    /// Adds the edges between successive coordinates of `chain`, for the ray from `point`.
    #[inline]
    pub fn add(&mut self, chain: Coords<'_>, point: Xy) {
        // On a short chain a mispredicted branch costs more than estimating every edge.
        const SHORT_CHAIN_BYTES: usize = 10 * 16;
        if chain.bytes().len() > SHORT_CHAIN_BYTES || !self.add_estimated(chain, point) {
            self.add_exactly(chain, point);
        }
    }

    /// Adds the chain without branching, unless floating point leaves an edge in doubt.
    #[inline]
    fn add_estimated(&mut self, chain: Coords<'_>, point: Xy) -> bool {
        let mut positions = chain.positions();
        let Some(mut a) = positions.next() else { return true };
        let mut is_odd = false;
        let mut is_certain = true;
        for b in positions {
            let (area, is_sure) = orientation::estimate(a, b, point);
            let rises = b[1] > point[1];
            is_odd ^= ((a[1] > point[1]) != rises) & ((area > 0.0) == rises);
            is_certain &= is_sure;
            a = b;
        }
        self.is_odd ^= is_odd & is_certain;
        is_certain
    }

    fn add_exactly(&mut self, chain: Coords<'_>, point: Xy) {
        let mut positions = chain.positions();
        let Some(mut a) = positions.next() else { return };
        let y = point[1];
        for b in positions {
            if !(((a[1] > y) & (b[1] > y)) | ((a[1] < y) & (b[1] < y))) {
                self.add_level_edge(a, b, point);
            }
            a = b;
        }
    }

    /// Adds an edge whose range of y includes the point's.
    fn add_level_edge(&mut self, a: Xy, b: Xy, point: Xy) {
        let rises = b[1] > point[1];
        let straddles = (a[1] > point[1]) != rises;
        if a[0] > point[0] && b[0] > point[0] {
            self.is_odd ^= straddles;
        } else if a[0] >= point[0] || b[0] >= point[0] {
            match orientation::side(a, b, point) {
                Ordering::Equal => self.touches = true,
                side => self.is_odd ^= straddles && (side == Ordering::Greater) == rises,
            }
        }
    }

    /// The point's location, once every edge of the polygon is accounted for.
    #[inline]
    pub fn location(self) -> Location {
        let off_edges = select_unpredictable(self.is_odd, Location::Interior, Location::Exterior);
        select_unpredictable(self.touches, Location::Boundary, off_edges)
    }
}

/// Locates `point` in the polygons of `area` by scanning every edge.
pub fn in_area(area: Geometry<'_>, point: Xy) -> Location {
    let mut location = Location::Exterior;
    area.for_each_part(&mut |part| {
        if let Shape::Polygon(rings) = part.shape() {
            let mut crossings = Crossings::default();
            rings.for_each(|ring| crossings.add(ring, point));
            location = location.max(crossings.location());
        }
    });
    location
}
