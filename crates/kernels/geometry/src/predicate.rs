//! The named spatial predicates, and the cases of them that need no general topology.

use std::cmp::Ordering;

use crate::edge_index::Contact;
use crate::{Bounded, Bounds, Indexes, Kind, Location, Operand, Result, limit, topology};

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

    /// Whether it holds between two geometries that are not empty, and whose DE-9IM matrix this is.
    fn holds_in(self, matrix: &str) -> bool {
        // Each is the dimension in which two sets meet, or `None` if they do not.
        let [ii, ib, ie, bi, bb, be, ei, eb] =
            std::array::from_fn(|place| matrix.chars().nth(place)?.to_digit(3));
        let meet = ii.or(ib).or(bi).or(bb).is_some();
        let is_covered = ie.or(be).is_none();
        let covers = ei.or(eb).is_none();
        let dimensions = [ii.max(ib).max(ie), ii.max(bi).max(ei)];
        match self {
            Self::Intersects => meet,
            Self::Disjoint => !meet,
            Self::Contains => ii.is_some() && covers,
            Self::Within => ii.is_some() && is_covered,
            Self::ContainsProperly => ii.is_some() && covers && bi.or(bb).is_none(),
            Self::WithinProperly => ii.is_some() && is_covered && ib.or(bb).is_none(),
            Self::Covers => meet && covers,
            Self::CoveredBy => meet && is_covered,
            Self::Touches => meet && ii.is_none(),
            Self::Crosses => match dimensions[0].cmp(&dimensions[1]) {
                Ordering::Less => ii.and(ie).is_some(),
                Ordering::Greater => ii.and(ei).is_some(),
                Ordering::Equal => dimensions[0] == Some(1) && ii == Some(0),
            },
            Self::Overlaps => {
                let only_cross = dimensions[0] == Some(1) && ii == Some(0);
                dimensions[0] == dimensions[1] && !only_cross && ii.and(ie).and(ei).is_some()
            }
            Self::Equals => ii.is_some() && covers && is_covered,
        }
    }

    /// Whether it holds between `a` and `b`.
    pub fn holds(self, a: &Bounded<'_>, b: &Bounded<'_>) -> Result<bool> {
        let mut a_indexes = Indexes::default();
        let mut b_indexes = Indexes::default();
        let mut a = Operand { bounded: *a, indexes: &mut a_indexes };
        self.holds_between(&mut a, &mut Operand { bounded: *b, indexes: &mut b_indexes })
    }

    /// As [`Self::holds`], reusing indexes. It tries boxes, then point location or the contact of
    /// edges, and only then GEOS.
    ///
    /// A NaN or infinite coordinate is an error, unless the boxes alone settle the answer.
    #[inline]
    pub fn holds_between(self, a: &mut Operand<'_>, b: &mut Operand<'_>) -> Result<bool> {
        let first = a.bounded;
        let second = b.bounded;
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
        let first = a.bounded.geometry;
        let second = b.bounded.geometry;
        let contact = a.indexed_edges().contact(b.indexed_edges());
        let are_apart = contact != Contact::EdgesMeet;
        let is_either = |kind| first.kind() == kind || second.kind() == kind;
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
            _ if are_apart && second.kind() == Kind::Point => Ok(self.holds_at(Location::Interior)),
            _ if are_apart && first.kind() == Kind::Point => {
                Ok(self.converse().holds_at(Location::Interior))
            }
            _ if is_either(Kind::GeometryCollection) => {
                limit::coordinates(first).and(limit::coordinates(second))?;
                Ok(self.holds_in(&a.indexed_edges().relate(b.indexed_edges())))
            }
            // Where parts overlap, GEOS's prepared predicates locate points otherwise than its matrix.
            _ if is_either(Kind::MultiPoint) && is_either(Kind::MultiPolygon) => {
                Ok(self.holds_in(&topology::relate(first, second)?))
            }
            _ if !are_apart && a.indexed_edges().edges_only_cross(b.indexed_edges()) => {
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
