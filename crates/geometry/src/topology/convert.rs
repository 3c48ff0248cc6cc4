//! Copying geometries into GEOS and back.

use std::borrow::Cow;

use geos::{GResult, Geom};

use crate::{Bounded, Coords, Dimensions, Geometry, Result, Shape, Wkb, WkbWriter};

const LEAST_IN_LINE: usize = 2;
const LEAST_IN_RING: usize = 4;

/// Copies `geometry` into GEOS.
///
/// Empty members and rings, which can crash GEOS, are left out. A line or a ring with too few
/// vertices for GEOS to hold repeats its last.
pub fn to_geos(geometry: Geometry<'_>) -> Result<geos::Geometry> {
    Ok(geos::Geometry::new_from_wkb(&acceptable_wkb(geometry))?)
}

/// As [`to_geos`], but a NaN or an infinity, on which GEOS may never return, is an error.
pub fn finite_to_geos(geometry: Geometry<'_>) -> Result<geos::Geometry> {
    Bounded::new(geometry).check_finite()?;
    to_geos(geometry)
}

/// Copies a geometry out of GEOS, with whatever Z and M it has.
pub fn from_geos(geometry: &impl Geom) -> Result<Wkb> {
    let mut writer = geos::WKBWriter::new()?;
    writer.set_output_dimension(geos::CoordDimensions::FourD);
    canonical(&writer.write_wkb(geometry)?)
}

/// Copies a result out of GEOS, with those of its inputs' `dimensions` that every vertex still has.
pub fn from_geos_as(geometry: &impl Geom, dimensions: Dimensions) -> Result<Wkb> {
    narrow(from_geos(geometry)?, dimensions)
}

/// The result of a GEOS operation on `geometry`.
pub fn apply(
    geometry: Geometry<'_>,
    operation: impl FnOnce(geos::Geometry) -> GResult<geos::Geometry>,
) -> Result<Wkb> {
    from_geos_as(&operation(finite_to_geos(geometry)?)?, geometry.dimensions())
}

pub(super) fn canonical(foreign_wkb: &[u8]) -> Result<Wkb> {
    let mut bytes = Vec::with_capacity(foreign_wkb.len());
    crate::wkb::read(foreign_wkb, &mut bytes)?;
    Ok(Wkb(bytes))
}

/// GEOS marks an ordinate that it could not work out with NaN.
pub(super) fn narrow(result: Wkb, wanted: Dimensions) -> Result<Wkb> {
    let view = result.view()?;
    let (mut has_z, mut has_m) = (wanted.has_z(), wanted.has_m());
    if wanted != Dimensions::Xy {
        view.for_each_sequence(|coords| {
            for coord in coords.iter() {
                has_z &= view.dimensions().has_z() && !coord.z.is_nan();
                has_m &= view.dimensions().has_m() && !coord.m.is_nan();
            }
        });
    }
    match Dimensions::new(has_z, has_m) {
        kept if kept == view.dimensions() => Ok(result),
        kept => Ok(Wkb::build(kept, |writer| writer.geometry(view))),
    }
}

pub(super) fn acceptable_wkb(geometry: Geometry<'_>) -> Cow<'_, [u8]> {
    if is_acceptable(geometry) {
        return Cow::Borrowed(geometry.bytes());
    }
    Cow::Owned(Wkb::build(geometry.dimensions(), |writer| write_acceptable(geometry, writer)).0)
}

fn is_acceptable(geometry: Geometry<'_>) -> bool {
    match geometry.shape() {
        Shape::Point(_) => true,
        Shape::LineString(coords) => coords.len() != 1,
        Shape::Polygon(mut rings) => rings.all(|ring| ring.len() >= LEAST_IN_RING),
        Shape::Collection(mut members) => {
            members.all(|member| !member.is_empty() && is_acceptable(member))
        }
    }
}

fn write_acceptable(geometry: Geometry<'_>, writer: &mut WkbWriter<'_>) {
    match geometry.shape() {
        Shape::Point(_) => writer.geometry(geometry),
        Shape::LineString(coords) => {
            writer.header(geometry.kind());
            write_padded(coords, LEAST_IN_LINE, writer);
        }
        Shape::Polygon(rings) => {
            let kept = rings.filter(|ring| !ring.is_empty());
            writer.header(geometry.kind());
            writer.count(kept.clone().count());
            kept.for_each(|ring| write_padded(ring, LEAST_IN_RING, writer));
        }
        Shape::Collection(members) => {
            let kept = members.filter(|member| !member.is_empty());
            writer.header(geometry.kind());
            writer.count(kept.clone().count());
            kept.for_each(|member| write_acceptable(member, writer));
        }
    }
}

fn write_padded(coords: Coords<'_>, least: usize, writer: &mut WkbWriter<'_>) {
    let last = coords.iter().next_back().into_iter().cycle();
    writer.path(coords.iter().chain(last).take(least.max(coords.len())));
}
