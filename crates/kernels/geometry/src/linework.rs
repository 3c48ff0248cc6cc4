//! Merging lines, noding them, and making polygons of them.
//!
//! Most rows hold a line, or closed lines, that meet nothing. Those need no graph, and GEOS takes the rest.

use geos::Geom;

use crate::orientation::is_clockwise;
use crate::validity::{is_provably_simple, is_provably_valid};
use crate::{Dimensions, Geometry, Kind, Result, Wkb, construct, extract, limit, topology};

/// The lines of `geometry`, joined wherever just two end at a point. With `is_directed`, they must
/// also run the same way.
pub fn merge(geometry: Geometry<'_>, is_directed: bool) -> Result<Wkb> {
    if geometry.is_empty() {
        return Ok(geometry.into());
    }
    if let [only] = limit::coordinates(geometry)?.geometry.parts()[..]
        && let Some(line) =
            only.as_line().filter(|line| line.len() > 1 && line.dimensions() == Dimensions::Xy)
        && line.positions().zip(line.positions().skip(1)).fold(true, |all, (a, b)| all & (a != b))
    {
        return Ok(only.into());
    }
    let lines = extract::parts_of_kind(geometry, Kind::LineString);
    let lines = lines.view()?;
    match is_directed {
        _ if lines.is_empty() => Ok(Wkb::empty(Kind::GeometryCollection, lines.dimensions())),
        true => topology::apply(lines, |lines| lines.line_merge_directed()),
        false => topology::apply(lines, |lines| lines.line_merge()),
    }
}

/// The lines cut wherever they meet.
pub fn node(lines: Geometry<'_>) -> Result<Wkb> {
    if lines.dimension() != 1 {
        return Err(lines.is_not("lines"));
    }
    if lines.kind() == Kind::LineString
        && lines.dimensions() == Dimensions::Xy
        && is_provably_simple(lines)?
    {
        return Ok(lines.into());
    }
    let noded = topology::apply(lines, |lines| lines.node())?;
    Ok(extract::simplest(&noded.view()?.parts()).unwrap_or(noded))
}

/// The area that the lines enclose, in which inner rings make holes, or `None` if there is none.
pub fn build_area(lines: Geometry<'_>) -> Result<Option<Wkb>> {
    if lines.is_empty() {
        return Ok(Some(Wkb::empty(Kind::Polygon, lines.dimensions())));
    }
    if let Some(polygons) = filled(&[lines])? {
        return Ok(polygons.view()?.parts().pop().map(Wkb::from));
    }
    let area = topology::apply(lines, |lines| lines.build_area())?;
    Ok((!area.view()?.is_empty()).then_some(area))
}

/// The collection of the faces that the lines bound. They must be noded.
pub fn polygonize(lines: &[Geometry<'_>]) -> Result<Wkb> {
    match filled(lines)? {
        Some(polygons) => Ok(construct::collect_as(
            Kind::GeometryCollection,
            Dimensions::Xy,
            &polygons.view()?.parts(),
        )),
        None => topology::apply(construct::collect(lines).view()?, |lines| {
            geos::Geometry::polygonize(&[lines])
        }),
    }
}

/// The multipolygon whose clockwise shells are `lines`, if each is closed and outside all the others.
fn filled(lines: &[Geometry<'_>]) -> Result<Option<Wkb>> {
    let ring = |line: &Geometry<'_>| {
        line.as_line().is_some_and(|ring| {
            ring.len() >= 4 && ring.is_closed() && ring.dimensions() == Dimensions::Xy
        })
    };
    if !lines.iter().all(ring) {
        return Ok(None);
    }
    lines.iter().try_for_each(|line| limit::coordinates(*line).map(drop))?;
    let polygons = Wkb::build(Dimensions::Xy, |writer| {
        writer.header(Kind::MultiPolygon);
        writer.count(lines.len());
        for ring in lines.iter().filter_map(|line| line.as_line()) {
            writer.header(Kind::Polygon);
            writer.count(1);
            if is_clockwise(ring) { writer.sequence(ring) } else { writer.path(ring.iter().rev()) }
        }
    });
    Ok(is_provably_valid(polygons.view()?).then_some(polygons))
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::scenes::{lattice_ring, ragged_ring};

    #[test]
    fn lines_that_meet_nothing_give_the_bytes_that_geos_does() {
        let random = &mut StdRng::seed_from_u64(6);
        for case in 0..1000 {
            let ring = if case % 2 == 0 { lattice_ring(random) } else { ragged_ring(random, 6) };
            let rings = [ring, ragged_ring(random, 20)].map(|ring| Wkb::line(Dimensions::Xy, ring));
            let lines = rings.each_ref().map(|ring| ring.view().unwrap());
            let by_geos =
                |operation: fn(geos::Geometry) -> _| topology::apply(lines[0], operation).unwrap();
            if is_provably_simple(lines[0]).unwrap() {
                assert_eq!(merge(lines[0], false).unwrap(), by_geos(|line| line.line_merge()));
                assert_eq!(
                    node(lines[0]).unwrap().0,
                    by_geos(|line| line.node()).view().unwrap().parts()[0].bytes()
                );
                assert_eq!(build_area(lines[0]).unwrap(), Some(by_geos(|line| line.build_area())));
            }
            let faces = topology::apply(construct::collect(&lines).view().unwrap(), |lines| {
                geos::Geometry::polygonize(&[lines])
            });
            assert_eq!(polygonize(&lines).unwrap(), faces.unwrap(), "case {case}");
        }
    }
}
