//! Moving what lies on one side of a vertical line to the other edge of a map.

use super::{Operand, split, unary_union};
use crate::{
    Bounds, Coord, Dimensions, Geometry, InvalidGeometry, Kind, Result, Shape, Wkb, construct,
    edit, limit,
};

/// The geometry with all that is left of `x` moved right by `shift`, or, if that is negative, with all
/// that is right of `x` moved left. A part that spans `x` is cut there.
pub fn wrap_x(geometry: Geometry<'_>, x: f64, shift: f64, policy: InvalidGeometry) -> Result<Wkb> {
    let Bounds { min, max } = limit::coordinates(geometry)?.bounds;
    if shift == 0.0 || geometry.is_empty() {
        return Ok(geometry.into());
    }
    if let Shape::Collection(members) = geometry.shape() {
        let moved = members.map(|member| wrap_x(member, x, shift, policy));
        let moved = moved.collect::<Result<Vec<_>>>()?;
        let moved = moved.iter().map(Wkb::view).collect::<Result<Vec<_>>>()?;
        let fits = moved.iter().all(|member| Some(member.kind()) == geometry.kind().member());
        let kind = if fits { geometry.kind() } else { Kind::GeometryCollection };
        return Ok(construct::collect_as(kind, geometry.dimensions(), &moved));
    }
    if !(min[0] < x && x < max[0]) {
        return Ok(move_whole(geometry, x, shift));
    }
    let margin = 1.0 + min[1].abs().max(max[1].abs());
    let blade = Wkb::line(Dimensions::Xy, [-margin, margin].map(|y| Coord::xy(x, y)));
    let pieces = split(&Operand::new(geometry, policy)?, &Operand::new(blade.view()?, policy)?)?;
    let pieces = pieces.view()?;
    let moved: Vec<_> = pieces.parts().into_iter().map(|it| move_whole(it, x, shift)).collect();
    let moved = Wkb::collection(Kind::GeometryCollection, pieces.dimensions(), &moved);
    unary_union(moved.view()?, None, policy)
}

/// The same for a part that does not span `x`. Its middle decides, since a cut end may be rounded.
fn move_whole(part: Geometry<'_>, x: f64, shift: f64) -> Wkb {
    let Bounds { min, max } = crate::Bounded::new(part).bounds;
    let middle = min[0].midpoint(max[0]);
    let is_moved =
        if middle == x { part.kind() != Kind::Point } else { (middle < x) == (shift > 0.0) };
    let shift = if is_moved { shift } else { 0.0 };
    edit::map(part, |coord| Coord { x: coord.x + shift, ..coord })
}
