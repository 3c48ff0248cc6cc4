//! Set operations, and what is built on them. Operands are held to the policy for invalid geometry.

mod crossing;
mod points;
mod split;
mod subdivide;
#[cfg(test)]
mod tests;
mod tile;
mod wrap;

use std::cell::OnceCell;
use std::cmp::Ordering;

use geos::{Geom, GeometryTypes};
pub use split::split;
pub use subdivide::subdivide;
pub use tile::TileSpace;
pub use wrap::wrap_x;

use self::crossing::Area;
use crate::edge_index::EdgeIndex;
use crate::extract::SIMPLE_KINDS;
use crate::topology::{self, from_geos_as};
use crate::{
    Bounded, Bounds, Dimensions, Geometry, InvalidGeometry, Result, Wkb, limit, tiling, validity,
};

/// A geometry that is checked, indexed and copied into GEOS at most once, however often it is used.
pub struct Operand<'a> {
    bounded: Bounded<'a>,
    policy: InvalidGeometry,
    copy: OnceCell<Result<geos::Geometry>>,
    area: OnceCell<Option<Box<Area<'a>>>>,
}

impl<'a> Operand<'a> {
    /// `geometry` under `policy`. It must be finite.
    pub fn new(geometry: Geometry<'a>, policy: InvalidGeometry) -> Result<Self> {
        Ok(Self {
            bounded: limit::coordinates(geometry)?,
            policy,
            copy: OnceCell::new(),
            area: OnceCell::new(),
        })
    }

    /// The geometry as it was given.
    pub fn geometry(&self) -> Geometry<'a> {
        self.bounded.geometry
    }

    /// The valid geometry in GEOS.
    pub fn in_geos(&self) -> Result<&geos::Geometry> {
        let copy = self.copy.get_or_init(|| match self.area.get() {
            Some(Some(_)) => topology::to_geos(self.geometry()),
            _ => validity::operand(self.geometry(), self.policy),
        });
        copy.as_ref().map_err(Clone::clone)
    }

    /// The valid geometry.
    pub fn to_wkb(&self) -> Result<Wkb> {
        match validity::invalid_reason(self.geometry())? {
            None => Ok(self.geometry().into()),
            Some(_) => from_geos_as(self.in_geos()?, self.geometry().dimensions()),
        }
    }

    /// Its rings and their index, if it is polygons with neither Z nor M that need no repair.
    fn area(&self) -> Result<Option<&Area<'a>>> {
        let geometry = self.geometry();
        if !geometry.kind().is_area() || geometry.dimensions() != Dimensions::Xy || self.is_empty()
        {
            return Ok(None);
        }
        let area = self.area.get_or_init(|| {
            let edge_index = EdgeIndex::new(geometry);
            let is_plain = validity::is_provably_valid_area(geometry, &edge_index);
            let is_valid = is_plain || validity::is_valid_in_geos(geometry);
            is_valid.then(|| Box::new(Area::new(geometry, edge_index, is_plain)))
        });
        if area.is_none() {
            self.in_geos()?;
        }
        Ok(area.as_deref())
    }

    fn is_empty(&self) -> bool {
        self.bounded.bounds.is_empty()
    }

    /// The size of the grid that a result is snapped to. One of 0 or less stands for no grid.
    fn grid(&self, size: Option<f64>) -> Result<Option<f64>> {
        let size = size.map(|size| limit::finite("the grid size", size)).transpose()?;
        let Bounds { min, max } = self.bounded.bounds;
        let magnitude =
            [min, max].as_flattened().iter().fold(1.0, |magnitude, end| end.abs().max(magnitude));
        // A grid finer than doubles changes nothing, and scaling to it would overflow.
        Ok(size.filter(|size| *size > magnitude * 1e-100))
    }
}

/// An operation on the points of two geometries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Overlay {
    Intersection,
    Union,
    Difference,
    SymDifference,
}

impl Overlay {
    /// The result for `a` and `b`, snapped to a grid if `grid_size` is above 0.
    pub fn apply(self, a: &Operand<'_>, b: &Operand<'_>, grid_size: Option<f64>) -> Result<Wkb> {
        let dimensions = self.dimensions(a.geometry(), b.geometry());
        if a.is_empty() || b.is_empty() {
            let is_b = match self {
                Self::Intersection => b.is_empty(),
                Self::Difference => false,
                Self::Union => a.is_empty(),
                Self::SymDifference => !b.is_empty(),
            };
            return if is_b { b.to_wkb() } else { a.to_wkb() };
        }
        let grid = a.grid(grid_size)?.and(b.grid(grid_size)?);
        let are_apart = grid.is_none() && !a.bounded.bounds.intersects(&b.bounded.bounds);
        if are_apart && self == Self::Intersection {
            let dimension = a.geometry().dimension().min(b.geometry().dimension());
            return Ok(Wkb::empty(SIMPLE_KINDS[dimension], dimensions));
        }
        if grid.is_none()
            && let Some(result) = self.without_geos(a, b)?
        {
            return Ok(result);
        }
        from_geos_as(&self.in_geos(a.in_geos()?, b.in_geos()?, grid)?, dimensions)
    }

    /// The result for points, or for areas whose edges only cross.
    fn without_geos(self, a: &Operand<'_>, b: &Operand<'_>) -> Result<Option<Wkb>> {
        let first = a.geometry();
        let second = b.geometry();
        if points::are_points(first) && points::are_points(second) {
            return Ok(Some(points::overlay(self, first, second)));
        }
        if !(first.kind().is_area() && second.kind().is_area()) {
            return Ok(None);
        }
        Ok(a.area()?.zip(b.area()?).and_then(|(a, b)| crossing::overlay(self, [a, b])))
    }

    /// GEOS makes up the ordinates that one operand lacks. PostGIS has it do so for Z, but M is kept
    /// only where it comes from the geometry that a vertex lies on.
    fn dimensions(self, a: Geometry<'_>, b: Geometry<'_>) -> Dimensions {
        let in_a = a.dimensions().has_m();
        let in_b = b.dimensions().has_m();
        let has_m = match (self, a.dimension().cmp(&b.dimension())) {
            (Self::Difference, _) | (Self::Intersection, Ordering::Less) => in_a,
            (Self::Intersection, Ordering::Greater) => in_b,
            _ => in_a && in_b,
        };
        Dimensions::new(a.dimensions().union(b.dimensions()).has_z(), has_m)
    }

    fn in_geos(
        self,
        a: &geos::Geometry,
        b: &geos::Geometry,
        grid: Option<f64>,
    ) -> Result<geos::Geometry> {
        let is_mixed = |operand: &geos::Geometry| {
            operand.geometry_type() == Ok(GeometryTypes::GeometryCollection)
        };
        if self == Self::SymDifference && (is_mixed(a) || is_mixed(b)) {
            // GEOS's own symmetric difference loses the points and lines of a collection.
            let only_a = Self::Difference.in_geos(a, b, grid)?;
            let only_b = Self::Difference.in_geos(b, a, grid)?;
            return Self::Union.in_geos(&only_a, &only_b, grid);
        }
        Ok(match (self, grid) {
            (Self::Intersection, None) => a.intersection(b),
            (Self::Intersection, Some(size)) => a.intersection_prec(b, size),
            (Self::Union, None) => a.union(b),
            (Self::Union, Some(size)) => a.union_prec(b, size),
            (Self::Difference, None) => a.difference(b),
            (Self::Difference, Some(size)) => a.difference_prec(b, size),
            (Self::SymDifference, None) => a.sym_difference(b),
            (Self::SymDifference, Some(size)) => a.sym_difference_prec(b, size),
        }?)
    }
}

/// What all of `geometries` share, or `None` if there are none. It does not depend on their order.
pub fn intersect_all(geometries: &[Geometry<'_>], policy: InvalidGeometry) -> Result<Option<Wkb>> {
    let mut geometries = geometries.to_vec();
    // Small ones first, as they leave least to intersect.
    geometries.sort_unstable_by_key(|geometry| (geometry.bytes().len(), geometry.bytes()));
    let operands = geometries
        .iter()
        .map(|geometry| Operand::new(*geometry, policy))
        .collect::<Result<Vec<_>>>()?;
    let Some((first, rest)) = operands.split_first() else { return Ok(None) };
    // Each is held to the policy even if nothing is left by its turn, so that no error depends on the order.
    for operand in &operands {
        if !points::are_points(operand.geometry()) && operand.area()?.is_none() {
            operand.in_geos()?;
        }
    }
    let mut least_max = first.bounded.bounds.max;
    let mut greatest_min = first.bounded.bounds.min;
    for Bounds { min, max } in rest.iter().map(|operand| operand.bounded.bounds) {
        least_max = [0, 1].map(|axis| least_max[axis].min(max[axis]));
        greatest_min = [0, 1].map(|axis| greatest_min[axis].max(min[axis]));
    }
    if (Bounds { min: greatest_min, max: least_max }).is_empty()
        && !operands.iter().any(Operand::is_empty)
    {
        let dimension = geometries.iter().map(|geometry| geometry.dimension()).min().unwrap_or(0);
        return Ok(Some(Wkb::empty(
            SIMPLE_KINDS[dimension],
            crate::construct::widest(&geometries),
        )));
    }
    let mut shared = first.to_wkb()?;
    for next in rest {
        let result =
            Overlay::Intersection.apply(&Operand::new(shared.view()?, policy)?, next, None)?;
        shared = result;
    }
    Ok(Some(shared))
}

/// The union of a geometry's parts. Each must be valid, but they may overlap one another.
pub fn unary_union(
    geometry: Geometry<'_>,
    grid_size: Option<f64>,
    policy: InvalidGeometry,
) -> Result<Wkb> {
    if geometry.is_empty() {
        return Ok(geometry.into());
    }
    let grid = Operand::new(geometry, policy)?.grid(grid_size)?;
    let parts = geometry.parts();
    match parts[..] {
        _ if grid.is_some() => {}
        _ if points::are_points(geometry) => return Ok(points::union(geometry)),
        [only] if only.kind().is_area() && validity::is_provably_valid(only) => {
            return Ok(only.into());
        }
        _ => {}
    }
    let parts = parts.into_iter().map(|part| validity::operand(part, policy));
    let parts = geos::Geometry::create_geometry_collection(parts.collect::<Result<_>>()?)?;
    let union = grid.map_or_else(|| parts.unary_union(), |size| parts.unary_union_prec(size))?;
    from_geos_as(&union, geometry.dimensions())
}

/// The geometry with its vertices on a grid, and still valid. Parts that collapse are dropped.
pub fn reduce_precision(operand: &Operand<'_>, grid_size: f64) -> Result<Wkb> {
    let Some(size) = operand.grid(Some(limit::not_negative("the grid size", grid_size)?))? else {
        return operand.to_wkb();
    };
    let reduced = operand.in_geos()?.set_precision(size, geos::Precision::ValidOutput)?;
    from_geos_as(&reduced, operand.geometry().dimensions())
}

/// The part of `geometry` in a box, found quickly. Neither it nor the result need be valid.
pub fn clip(geometry: Geometry<'_>, window: Bounds) -> Result<Wkb> {
    let bounds = Bounded::new(geometry).bounds;
    if bounds.is_empty() || window.covers(&bounds) {
        return Ok(geometry.into());
    }
    if !window.intersects(&bounds) {
        return Ok(Wkb::empty(geometry.kind(), Dimensions::Xy));
    }
    let Bounds { min, max } = tiling::check_has_area(window)?;
    topology::apply(geometry, |whole| whole.clip_by_rect(min[0], min[1], max[0], max[1]))
}

fn rectangle_in_geos(Bounds { min, max }: Bounds) -> Result<geos::Geometry> {
    Ok(geos::Geometry::create_rectangle(min[0], min[1], max[0], max[1])?)
}
