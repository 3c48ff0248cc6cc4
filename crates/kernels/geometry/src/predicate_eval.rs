//! Evaluating a spatial predicate by the cheapest test that settles it: bounding boxes, then point
//! location or the edge indexes, and last GEOS.

use crate::edge_index::Contact;
use crate::{
    Bounded, Bounds, Indexes, Kind, Location, Operand, Predicate, Result, limit, topology,
};

impl Predicate {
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
