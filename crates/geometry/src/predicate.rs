//! The named spatial predicates, and the cases of them that need no general topology.

use crate::outline::Contact;
use crate::{Bounded, Bounds, Indexes, Kind, Location, Operand, Result};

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

    /// Whether it holds between two points, which are the same or not.
    #[inline]
    pub fn holds_for_points(self, are_same: bool) -> bool {
        match self {
            Self::Disjoint => !are_same,
            Self::Touches | Self::Crosses | Self::Overlaps => false,
            _ => are_same,
        }
    }

    /// Whether it holds between `a` and `b`.
    pub fn holds(self, a: &Bounded<'_>, b: &Bounded<'_>) -> Result<bool> {
        let (mut a_indexes, mut b_indexes) = (Indexes::default(), Indexes::default());
        let mut a = Operand { bounded: *a, indexes: &mut a_indexes };
        self.holds_between(&mut a, &mut Operand { bounded: *b, indexes: &mut b_indexes })
    }

    /// As [`Self::holds`], reusing indexes. It tries boxes, then point location or the contact of
    /// edges, and only then GEOS.
    ///
    /// A NaN or infinite coordinate is an error, unless the boxes alone settle the answer.
    #[inline]
    pub fn holds_between(self, a: &mut Operand<'_>, b: &mut Operand<'_>) -> Result<bool> {
        let (first, second) = (a.bounded, b.bounded);
        if first.bounds.is_empty() && second.bounds.is_empty() {
            return Ok(matches!(self, Self::Equals | Self::Disjoint));
        }
        if !self.boxes_allow(&first.bounds, &second.bounds) {
            return Ok(self == Self::Disjoint);
        }
        first.check_finite()?;
        second.check_finite()?;
        match (first.geometry.kind(), second.geometry.kind()) {
            // Their boxes meet, so they are the same point.
            (Kind::Point, Kind::Point) => Ok(self.holds_for_points(true)),
            (area, Kind::Point) if area.is_area() => Ok(self.holds_at(a.locate(second.bounds.min))),
            (Kind::Point, area) if area.is_area() => {
                Ok(self.converse().holds_at(b.locate(first.bounds.min)))
            }
            _ => self.holds_between_shapes(a, b),
        }
    }

    fn holds_between_shapes(self, a: &mut Operand<'_>, b: &mut Operand<'_>) -> Result<bool> {
        let (first, second) = (a.bounded.geometry, b.bounded.geometry);
        let contact = a.outlined().contact(b.outlined());
        let are_apart = contact != Contact::EdgesMeet;
        match self {
            Self::Intersects => Ok(contact.intersects()),
            Self::Disjoint => Ok(!contact.intersects()),
            _ if !contact.intersects() => Ok(false),
            Self::Touches | Self::Equals if are_apart => Ok(false),
            Self::Contains | Self::ContainsProperly | Self::Covers
                if are_apart && first.kind().is_area() =>
            {
                Ok(contact.encloses_second())
            }
            Self::Within | Self::WithinProperly | Self::CoveredBy
                if are_apart && second.kind().is_area() =>
            {
                Ok(contact.swapped().encloses_second())
            }
            _ if !are_apart
                && [first, second]
                    .iter()
                    .all(|operand| operand.kind() != Kind::GeometryCollection)
                && a.outlined().edges_only_cross(b.outlined()) =>
            {
                // Each passes from outside the other to inside it, or across it.
                let are_areas = first.kind().is_area() && second.kind().is_area();
                Ok(self == if are_areas { Self::Overlaps } else { Self::Crosses })
            }
            _ if first.bytes().len() >= second.bytes().len() => a.prepared()?.holds(self, second),
            _ => b.prepared()?.holds(self.converse(), first),
        }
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
