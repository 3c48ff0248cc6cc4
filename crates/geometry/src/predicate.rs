//! The named spatial predicates, and the cases of them that need no general topology.

use crate::topology::Prepared;
use crate::{Bounded, Bounds, Location, Result, locate};

/// A named relation between two geometries, as PostGIS defines it.
///
/// Z and M take no part. An empty geometry is disjoint from everything and equals any other empty
/// geometry; no other predicate holds for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Predicate {
    Intersects,
    Disjoint,
    Contains,
    Within,
    ContainsProperly,
    WithinProperly,
    Covers,
    CoveredBy,
    Touches,
    Crosses,
    Overlaps,
    Equals,
}

impl Predicate {
    /// Every predicate.
    pub const ALL: [Predicate; 12] = [
        Self::Intersects,
        Self::Disjoint,
        Self::Contains,
        Self::Within,
        Self::ContainsProperly,
        Self::WithinProperly,
        Self::Covers,
        Self::CoveredBy,
        Self::Touches,
        Self::Crosses,
        Self::Overlaps,
        Self::Equals,
    ];

    /// The predicate that gives the same answer with the operands swapped.
    pub fn converse(self) -> Self {
        match self {
            Self::Contains => Self::Within,
            Self::Within => Self::Contains,
            Self::ContainsProperly => Self::WithinProperly,
            Self::WithinProperly => Self::ContainsProperly,
            Self::Covers => Self::CoveredBy,
            Self::CoveredBy => Self::Covers,
            symmetric => symmetric,
        }
    }

    /// Whether it holds between an area, first, and a point at `location` in it.
    #[inline]
    pub fn holds_at(self, location: Location) -> bool {
        match self {
            Self::Intersects | Self::Covers => location != Location::Exterior,
            Self::Contains | Self::ContainsProperly => location == Location::Interior,
            Self::Touches => location == Location::Boundary,
            Self::Disjoint => location == Location::Exterior,
            _ => false,
        }
    }

    /// Whether it holds between `a` and `b`.
    pub fn holds(self, a: &Bounded<'_>, b: &Bounded<'_>) -> Result<bool> {
        match self.settle(a, b)? {
            Some(answer) => Ok(answer),
            None if a.geometry.bytes().len() >= b.geometry.bytes().len() => {
                Prepared::new(a.geometry)?.holds(self, b.geometry)
            }
            None => Prepared::new(b.geometry)?.holds(self.converse(), a.geometry),
        }
    }

    /// The answer where boxes or point location give it; `None` where it takes a [`Prepared`].
    ///
    /// A NaN or infinite coordinate is an error, unless the boxes alone settle the answer.
    #[inline]
    pub fn settle(self, a: &Bounded<'_>, b: &Bounded<'_>) -> Result<Option<bool>> {
        if a.bounds.is_empty() && b.bounds.is_empty() {
            return Ok(Some(matches!(self, Self::Equals | Self::Disjoint)));
        }
        if !self.boxes_allow(&a.bounds, &b.bounds) {
            return Ok(Some(self == Self::Disjoint));
        }
        a.check_finite()?;
        b.check_finite()?;
        Ok(match (a.geometry.as_point(), b.geometry.as_point()) {
            // Their boxes meet, so they are the same point.
            (Some(_), Some(_)) => Some(!matches!(
                self,
                Self::Disjoint | Self::Touches | Self::Crosses | Self::Overlaps
            )),
            (None, Some(point)) if a.geometry.kind().is_area() => {
                Some(self.holds_at(locate::in_area(a.geometry, [point.x, point.y])))
            }
            (Some(point), None) if b.geometry.kind().is_area() => {
                Some(self.converse().holds_at(locate::in_area(b.geometry, [point.x, point.y])))
            }
            _ => None,
        })
    }

    /// False when the boxes show the predicate to fail or, for `Disjoint`, to hold.
    #[inline]
    fn boxes_allow(self, a: &Bounds, b: &Bounds) -> bool {
        a.intersects(b)
            && match self {
                Self::Contains | Self::ContainsProperly | Self::Covers => a.covers(b),
                Self::Within | Self::WithinProperly | Self::CoveredBy => b.covers(a),
                Self::Equals => a == b,
                _ => true,
            }
    }
}
