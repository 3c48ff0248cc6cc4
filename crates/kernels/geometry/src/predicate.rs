//! The named spatial predicates, and their definitions in terms of the DE-9IM matrix.

use std::cmp::Ordering;

use crate::Location;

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
    pub fn holds_in(self, matrix: &str) -> bool {
        // Each is the dimension in which two sets meet, or `None` if they do not.
        let [ii, ib, ie, bi, bb, be, ei, eb] =
            std::array::from_fn(|index| matrix.chars().nth(index)?.to_digit(3));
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
}
