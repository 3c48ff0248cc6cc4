//! Polygons whose inside is on the left of their rings, as a file may declare.
//!
//! Elsewhere the direction of a ring means nothing. So such a polygon is rewritten once, as it is
//! read, into one that has the same inside by the [usual rule](super::ring).

use super::map::world;
use super::ring::encloses_left;
use crate::{Coords, Geometry, Kind, Result, Shape, WkbWriter};

/// Appends a copy of `geometry` whose polygons hold what lies to the left of their rings.
///
/// A polygon none of whose rings encloses its left side becomes the whole globe with holes in it.
/// One that has several such rings is not oriented consistently, and stays as it is.
pub fn append_left_of_rings(geometry: Geometry<'_>, out: &mut Vec<u8>) -> Result<()> {
    let mut writer = WkbWriter::new(out, geometry.dimensions());
    match geometry.shape() {
        Shape::Collection(mut members) => {
            writer.header(geometry.kind());
            writer.count(members.len());
            members.try_for_each(|member| append_left_of_rings(member, out))?;
        }
        Shape::Polygon(rings) if !geometry.is_empty() => {
            let (mut shells, holes): (Vec<Coords<'_>>, _) =
                rings.partition(|ring| encloses_left(*ring));
            let whole_globe = world();
            if shells.is_empty() {
                shells.extend(whole_globe.view()?.rings().into_iter().flatten());
            }
            if shells.len() > 1 {
                writer.geometry(geometry);
                return Ok(());
            }
            writer.header(Kind::Polygon);
            writer.count(1 + holes.len());
            shells.into_iter().chain(holes).for_each(|ring| writer.sequence(ring));
        }
        _ => writer.geometry(geometry),
    }
    Ok(())
}
