//! One geometry in an overlay, and its relation to another.

use std::cell::RefCell;

use craton_geometry::overlay::{self, Overlay};
use craton_geometry::{
    Bounded, Geometry, Indexes, InvalidGeometry, Kind, Location, Operand, Predicate, Result, Wkb,
    Xy,
};

/// A valid geometry, with the indexes that testing and overlaying it have built so far.
pub(super) struct Shape<'a> {
    pub bounded: Bounded<'a>,
    operand: overlay::Operand<'a>,
    indexes: RefCell<Indexes>,
}

/// How a shape relates to another that it intersects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    /// The other covers it.
    Inside,
    /// It covers the other.
    Around,
    /// Both are areas, and only their boundaries meet.
    Touching,
    /// None of those, so only an overlay can tell what they share.
    Crossing,
}

impl<'a> Shape<'a> {
    pub fn new(geometry: Geometry<'a>) -> Result<Self> {
        // Inputs have been checked already. The policy is for results that are overlaid again.
        let operand = overlay::Operand::new(geometry, InvalidGeometry::Repair)?;
        Ok(Self { bounded: Bounded::new(geometry), operand, indexes: RefCell::default() })
    }

    pub fn geometry(&self) -> Geometry<'a> {
        self.bounded.geometry
    }

    pub fn is_area(&self) -> bool {
        self.geometry().kind().is_area()
    }

    /// Whether `predicate` holds between it and `other`.
    pub fn holds(&self, predicate: Predicate, other: &Shape<'_>) -> Result<bool> {
        let mut own = self.indexes.borrow_mut();
        let mut others = other.indexes.borrow_mut();
        predicate.holds_between(
            &mut Operand { bounded: self.bounded, indexes: &mut own },
            &mut Operand { bounded: other.bounded, indexes: &mut others },
        )
    }

    /// Where a point lies in its polygons.
    pub fn locate(&self, point: Xy) -> Location {
        Operand { bounded: self.bounded, indexes: &mut self.indexes.borrow_mut() }.locate(point)
    }

    /// How it relates to `other`, which it must intersect.
    pub fn relation(&self, other: &Shape<'_>) -> Result<Relation> {
        if self.geometry().kind() == Kind::Point || other.holds(Predicate::Covers, self)? {
            return Ok(Relation::Inside);
        }
        if other.geometry().kind() == Kind::Point || self.holds(Predicate::Covers, other)? {
            return Ok(Relation::Around);
        }
        if self.is_area() && other.is_area() && self.holds(Predicate::Touches, other)? {
            return Ok(Relation::Touching);
        }
        Ok(Relation::Crossing)
    }

    /// Its intersection with `other`, given their `relation`.
    pub fn intersection(&self, other: &Shape<'_>, relation: Relation) -> Result<Wkb> {
        match relation {
            Relation::Inside if !self.takes_z_from(other) => Ok(self.geometry().into()),
            Relation::Around if !other.takes_z_from(self) => Ok(other.geometry().into()),
            _ => self.overlay(Overlay::Intersection, other),
        }
    }

    /// Whether an overlay with `other` gives it heights that it does not have.
    pub fn takes_z_from(&self, other: &Shape<'_>) -> bool {
        other.geometry().dimensions().has_z() && !self.geometry().dimensions().has_z()
    }

    pub fn overlay(&self, operation: Overlay, other: &Shape<'_>) -> Result<Wkb> {
        operation.apply(&self.operand, &other.operand, None)
    }
}
