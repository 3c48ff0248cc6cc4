//! Cutting lines and polygons with a blade.

use geos::Geom;

use super::Operand;
use crate::measure::{nearest_fraction, squared_offset};
use crate::topology::{from_geos_as, to_geos};
use crate::{
    Coord, Coords, Dimensions, Geometry, GeometryError, Kind, Result, Wkb, construct, measure,
};

/// The pieces into which `blade` cuts each line and polygon, as a collection.
///
/// Lines are cut by points, lines and the rings of polygons. Polygons are cut by lines.
pub fn split(input: &Operand<'_>, blade: &Operand<'_>) -> Result<Wkb> {
    let valid = input.to_wkb()?;
    let kind = blade.geometry().kind();
    let mut results = Vec::new();
    for part in valid.view()?.parts() {
        match (part.as_line(), part.kind(), kind.member().unwrap_or(kind)) {
            (Some(line), _, Kind::Point) => {
                results.extend(at_points(line, &blade.geometry().coords()))
            }
            (Some(line), _, Kind::LineString) => results.extend(line_by(line, blade.in_geos()?)?),
            (Some(line), _, Kind::Polygon) => {
                results.extend(line_by(line, &blade.in_geos()?.boundary()?)?)
            }
            (_, Kind::Polygon, Kind::LineString) => {
                results.extend(polygon_by(part, blade.in_geos()?)?)
            }
            _ => {
                let part = part.kind().name();
                let blade = kind.name();
                return Err(GeometryError::new(format!("a {part} cannot be split by a {blade}")));
            }
        }
    }
    let mut pieces = Vec::new();
    for result in &results {
        pieces.extend(result.view()?.parts());
    }
    let dimensions =
        if pieces.is_empty() { input.geometry().dimensions() } else { construct::widest(&pieces) };
    Ok(construct::collect_as(Kind::GeometryCollection, dimensions, &pieces))
}

/// Cuts a line at each point that lies on it, to within rounding, so that a point found by
/// `ST_ClosestPoint` or `ST_LineInterpolatePoint` does cut it.
fn at_points(line: Coords<'_>, points: &[Coord]) -> Vec<Wkb> {
    let mut pieces = Vec::new();
    let mut open = Vec::from_iter(line.get(0));
    for (start, end) in line.segments() {
        let a = start.position();
        let b = end.position();
        let rounding =
            4.0 * f64::EPSILON * [a, b].as_flattened().iter().map(|value| value.abs()).sum::<f64>();
        let on_segment = points
            .iter()
            .filter(|point| squared_offset(a, b, point.position()) <= rounding * rounding);
        let mut cuts: Vec<_> =
            on_segment.map(|point| (nearest_fraction(a, b, point.position()), point)).collect();
        cuts.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (fraction, point) in cuts.into_iter().filter(|(fraction, _)| *fraction > 0.0) {
            let cut = Coord { x: point.x, y: point.y, ..start.toward(end, fraction) };
            open.push(cut);
            pieces.push(std::mem::replace(&mut open, vec![cut]));
        }
        if open.last() != Some(&end) {
            open.push(end);
        }
    }
    pieces.push(open);
    pieces.retain(|piece| {
        piece.iter().any(|coord| measure::distance(coord.position(), piece[0].position()) > 0.0)
    });
    pieces.into_iter().map(|piece| Wkb::line(line.dimensions(), piece)).collect()
}

fn line_by(line: Coords<'_>, blade: &geos::Geometry) -> Result<Vec<Wkb>> {
    let crossings = to_geos(construct::line(line).view()?)?.intersection(blade)?;
    let crossings = from_geos_as(&crossings, Dimensions::Xy)?;
    if measure::length(crossings.view()?) > 0.0 {
        return Err(GeometryError::new(
            "the blade runs along the line, so it has no one place to cut",
        ));
    }
    Ok(at_points(line, &crossings.view()?.coords()))
}

fn polygon_by(polygon: Geometry<'_>, blade: &geos::Geometry) -> Result<Vec<Wkb>> {
    let copy = to_geos(polygon)?;
    let faces = geos::Geometry::polygonize(&[copy.boundary()?.union(blade)?])?;
    let inside = copy.to_prepared_geom()?;
    let mut pieces = Vec::new();
    for index in 0..faces.get_num_geometries()? {
        let face = faces.get_geometry_n(index)?;
        if inside.contains(&face.point_on_surface()?)? {
            pieces.push(from_geos_as(&face, polygon.dimensions())?);
        }
    }
    Ok(pieces)
}
