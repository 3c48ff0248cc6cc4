//! Geometry as a vector tile holds it.

use geos::Geom;

use super::{Operand, Overlay, rectangle_in_geos};
use crate::edit::{self, Affine, Grid, Winding};
use crate::extract::{SIMPLE_KINDS, parts_of_kind, simplest};
use crate::topology::from_geos_as;
use crate::{
    Bounded, Bounds, Coord, Dimensions, Geometry, InvalidGeometry, Kind, Result, Wkb, construct,
    limit, tiling, validity,
};

const UNIT_GRID: Grid = Grid { origin: Coord::xy(0.0, 0.0), size: Coord::xy(1.0, 1.0) };

/// A tile's own coordinates: whole numbers from its top left corner, with y pointing down.
#[derive(Debug, Clone, Copy)]
pub struct TileSpace {
    from_world: Affine,
    window: Option<Bounds>,
}

impl TileSpace {
    /// The space in which `bounds` is `extent` units wide and high. With a `buffer`, geometry is
    /// cut off that many units outside it.
    pub fn new(bounds: Bounds, extent: i64, buffer: Option<i64>) -> Result<Self> {
        let Bounds { min, max } = tiling::check_has_area(bounds)?;
        let extent = limit::between("the extent", extent, 1, i32::MAX.into())? as f64;
        let buffer = buffer.map(|units| limit::between("the buffer", units, 0, i32::MAX.into()));
        let window = |units| Bounds { min: [-(units as f64); 2], max: [extent + units as f64; 2] };
        let [x, y] = [extent / (max[0] - min[0]), -extent / (max[1] - min[1])];
        let from_world = Affine::scale_then_move([x, y, 1.0], [-min[0] * x, -max[1] * y, 0.0]);
        Ok(Self { from_world, window: buffer.transpose()?.map(window) })
    }

    /// The parts of the highest dimension, in this space, or `None` if nothing is left of them.
    /// Polygons are valid, and wound as the tile format requires.
    pub fn convert(&self, geometry: Geometry<'_>) -> Result<Option<Wkb>> {
        let Some(dimension) = geometry.parts().iter().map(|part| part.dimension()).max() else {
            return Ok(None);
        };
        let kind = SIMPLE_KINDS[dimension];
        let flat = edit::flatten(geometry);
        let parts = parts_of_kind(flat.view()?, kind);
        let parts = parts.view()?;
        let moved = Wkb::appended(|out| self.from_world.append(parts, out));
        let Bounds { min, max } = Bounded::new(moved.view()?).bounds;
        if kind != Kind::Point && max[0] - min[0] < 0.5 && max[1] - min[1] < 0.5 {
            return Ok(None);
        }
        let snapped = edit::snap_to_grid(moved.view()?, UNIT_GRID)?;
        let mut result = edit::douglas_peucker(snapped.view()?, 0.0, false);
        let bounded = Bounded::new(result.view()?);
        bounded.check_finite()?;
        let window = self.window.filter(|window| !window.covers(&bounded.bounds));
        if bounded.bounds.is_empty()
            || window.is_some_and(|window| !window.intersects(&bounded.bounds))
        {
            return Ok(None);
        }
        if kind == Kind::Polygon {
            result =
                Winding::Counterclockwise.apply(valid_polygons(bounded.geometry, window)?.view()?);
        } else if let Some(window) = window {
            result = edit::snap_to_grid(super::clip(bounded.geometry, window)?.view()?, UNIT_GRID)?;
        }
        let mut parts = result.view()?.parts();
        parts.retain(|part| part.kind() == kind);
        Ok(simplest(&parts))
    }
}

/// Rounding can make any polygon invalid, so these are repaired whatever the policy.
fn valid_polygons(polygons: Geometry<'_>, window: Option<Bounds>) -> Result<Wkb> {
    if window.is_none() && validity::invalid_reason(polygons)?.is_none() {
        return Ok(polygons.into());
    }
    let operand = Operand::new(polygons, InvalidGeometry::Repair)?;
    if let Some(Bounds { min, max }) = window {
        let frame = construct::rectangle(min, max);
        let frame = Operand::new(frame.view()?, InvalidGeometry::Error)?;
        if let Some(cut) = Overlay::Intersection.without_geos(&operand, &frame)? {
            let snapped = edit::snap_to_grid(cut.view()?, UNIT_GRID)?;
            if validity::is_provably_valid(snapped.view()?) {
                return Ok(snapped);
            }
        }
    }
    let valid = operand.in_geos()?;
    let on_grid = match window {
        Some(window) => valid.intersection_prec(&rectangle_in_geos(window)?, 1.0)?,
        None => valid.set_precision(1.0, geos::Precision::ValidOutput)?,
    };
    from_geos_as(&on_grid, Dimensions::Xy)
}
