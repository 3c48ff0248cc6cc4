//! Copying geometries into GEOS and back.

use std::borrow::Cow;

use geos::{CoordSeq, CoordType, GResult, Geom, GeometryTypes};

use crate::{
    Coord, Coords, Dimensions, Geometry, GeometryError, Kind, Result, Rings, Shape, Wkb, WkbWriter,
    edit, limit,
};

const LEAST_IN_LINE: usize = 2;
const LEAST_IN_RING: usize = 4;

/// Copies `geometry` into GEOS.
///
/// Empty members and rings, which can crash GEOS, are left out. A line or a ring with too few
/// vertices for GEOS to hold repeats its last.
pub fn to_geos(geometry: Geometry<'_>) -> Result<geos::Geometry> {
    let wkb = acceptable_wkb(geometry);
    let geometry = Geometry::reopen(&wkb)?;
    // GEOS reads WKB a number at a time, but copies a whole ring or line at once.
    Ok(match geometry.shape() {
        _ if geometry.dimensions() != Dimensions::Xy || geometry.is_empty() => {
            geos::Geometry::new_from_wkb(&wkb)
        }
        Shape::LineString(line) => geos::Geometry::create_line_string(sequence(line)?),
        Shape::Polygon(rings) => polygon(rings),
        Shape::Collection(members) if geometry.kind().is_area() => {
            let polygons = members.filter_map(Geometry::rings).map(polygon);
            geos::Geometry::create_multipolygon(polygons.collect::<GResult<_>>()?)
        }
        _ => geos::Geometry::new_from_wkb(&wkb),
    }?)
}

fn sequence(coords: Coords<'_>) -> GResult<CoordSeq> {
    let ordinates: Vec<_> =
        coords.bytes().as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
    CoordSeq::new_from_buffer(&ordinates, coords.len(), CoordType::XY)
}

fn polygon(rings: Rings<'_>) -> GResult<geos::Geometry> {
    let mut rings = rings.map(|ring| geos::Geometry::create_linear_ring(sequence(ring)?));
    match rings.next() {
        Some(shell) => geos::Geometry::create_polygon(shell?, rings.collect::<GResult<_>>()?),
        None => geos::Geometry::create_empty_polygon(),
    }
}

/// As [`to_geos`], but a coordinate beyond [`limit::coordinates`] is an error.
pub fn finite_to_geos(geometry: Geometry<'_>) -> Result<geos::Geometry> {
    limit::coordinates(geometry)?;
    to_geos(geometry)
}

/// Copies a geometry out of GEOS, with whatever Z and M it has.
pub fn from_geos(geometry: &impl Geom) -> Result<Wkb> {
    from_geos_as(geometry, Dimensions::new(geometry.has_z()?, geometry.has_m()?))
}

/// Copies a result out of GEOS, with those of its inputs' `dimensions` that it still has.
pub fn from_geos_as(geometry: &impl Geom, dimensions: Dimensions) -> Result<Wkb> {
    // Not through GEOS's own WKB, which is slower, and lets members differ in their dimensions.
    let mut bytes = Vec::with_capacity(32 + geometry.get_num_coordinates()? * dimensions.stride());
    write_geometry(geometry, &mut WkbWriter::new(&mut bytes, dimensions))?;
    narrow(Wkb(bytes), dimensions)
}

fn write_geometry(geometry: &impl Geom, writer: &mut WkbWriter<'_>) -> Result<()> {
    let kind = match geometry.geometry_type()? {
        GeometryTypes::Point => Kind::Point,
        GeometryTypes::LineString | GeometryTypes::LinearRing => Kind::LineString,
        GeometryTypes::Polygon => Kind::Polygon,
        GeometryTypes::MultiPoint => Kind::MultiPoint,
        GeometryTypes::MultiLineString => Kind::MultiLineString,
        GeometryTypes::MultiPolygon => Kind::MultiPolygon,
        GeometryTypes::GeometryCollection => Kind::GeometryCollection,
        other => return Err(GeometryError::new(format!("GEOS returned a {other:?}"))),
    };
    writer.header(kind);
    match kind {
        Kind::Point if geometry.is_empty()? => writer.coord(Coord::EMPTY),
        Kind::Point => writer.ordinates(&ordinates(geometry, writer.dimensions())?),
        Kind::LineString => write_path(geometry, writer)?,
        Kind::Polygon if geometry.is_empty()? => writer.count(0),
        Kind::Polygon => {
            let holes = geometry.get_num_interior_rings()?;
            writer.count(1 + holes);
            write_path(&geometry.get_exterior_ring()?, writer)?;
            for hole in 0..holes {
                write_path(&geometry.get_interior_ring_n(hole)?, writer)?;
            }
        }
        _ => {
            let members = geometry.get_num_geometries()?;
            writer.count(members);
            for member in 0..members {
                write_geometry(&geometry.get_geometry_n(member)?, writer)?;
            }
        }
    }
    Ok(())
}

fn write_path(path: &impl Geom, writer: &mut WkbWriter<'_>) -> Result<()> {
    let ordinates = ordinates(path, writer.dimensions())?;
    writer.count(ordinates.len() / writer.dimensions().count());
    writer.ordinates(&ordinates);
    Ok(())
}

fn ordinates(path: &impl Geom, dimensions: Dimensions) -> GResult<Vec<f64>> {
    let wanted = CoordType::try_from((dimensions.has_z(), dimensions.has_m()))?;
    path.get_coord_seq()?.as_buffer(Some(wanted))
}

/// The result of a GEOS operation on `geometry`.
pub fn apply(
    geometry: Geometry<'_>,
    operation: impl FnOnce(geos::Geometry) -> GResult<geos::Geometry>,
) -> Result<Wkb> {
    from_geos_as(&operation(finite_to_geos(geometry)?)?, geometry.dimensions())
}

/// GEOS marks an ordinate that it could not work out with NaN. Missing heights are filled in, so that
/// one new vertex does not cost the others theirs. A measure cannot be guessed, so a gap drops M.
pub(super) fn narrow(result: Wkb, wanted: Dimensions) -> Result<Wkb> {
    let view = result.view()?;
    let mut has_z = wanted.has_z();
    let mut has_m = wanted.has_m();
    let mut height_sum = 0.0;
    let mut height_count = 0.0;
    let mut lacks_height = false;
    if wanted != Dimensions::Xy {
        view.for_each_sequence(|coords| {
            for coord in coords.iter() {
                if view.dimensions().has_z() && !coord.z.is_nan() {
                    height_sum += coord.z;
                    height_count += 1.0;
                } else {
                    lacks_height = true;
                }
                has_m &= view.dimensions().has_m() && !coord.m.is_nan();
            }
        });
    }
    has_z &= !lacks_height || height_count > 0.0;
    let result = if has_z && lacks_height {
        edit::fill_heights(view, height_sum / height_count)
    } else {
        result
    };
    let view = result.view()?;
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
