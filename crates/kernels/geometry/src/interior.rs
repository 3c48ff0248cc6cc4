//! Interior points: GEOS's scan-line point on surface, and the pole of inaccessibility for labels.

use std::f64::consts::PI;

use geos::Geom;
use smallvec::SmallVec;

use crate::{
    Coord, Dimensions, Geometry, GeometryError, Location, Result, Rings, Wkb, Xy, circle, limit,
    locate, measure, point_distance, topology,
};

/// The point that GEOS would choose. Of points it is one of them, with its Z and M.
pub fn point_on_surface(geometry: Geometry<'_>) -> Result<Wkb> {
    let bounds = limit::coordinates(geometry)?.bounds;
    if geometry.as_point().is_some() {
        return Ok(geometry.into());
    }
    if geometry.kind().is_area() && !bounds.is_empty() {
        let mut widest = (-1.0, bounds.min);
        geometry.for_each_part(&mut |polygon| {
            let span = polygon.rings().and_then(widest_span);
            widest = span.filter(|(width, _)| *width > widest.0).unwrap_or(widest);
        });
        return Ok(Wkb::point(Dimensions::Xy, Coord::xy(widest.1[0], widest.1[1])));
    }
    let point = topology::apply(geometry, |geometry| geometry.point_on_surface())?;
    if geometry.dimension() > 0 || geometry.dimensions() == Dimensions::Xy {
        return Ok(point);
    }
    let position = point.view()?.as_point().map(Coord::position);
    let whole = geometry.coords().into_iter().find(|coord| Some(coord.position()) == position);
    Ok(whole.map_or(point, |coord| Wkb::point(geometry.dimensions(), coord)))
}

/// A position for a label inside the largest polygon. It is empty if the geometry is.
///
/// `clearance` and `tolerance` are shares of the radius of a circle that has the polygon's area.
/// The position is the centroid, if that is inside and at least `clearance` from every edge.
/// Otherwise it is the pole of inaccessibility, found to within `tolerance`.
pub fn label_point(geometry: Geometry<'_>, clearance: f64, tolerance: f64) -> Result<Coord> {
    limit::coordinates(geometry)?;
    if geometry.is_empty() {
        return Ok(Coord::EMPTY);
    }
    let parts = geometry.parts().into_iter().map(|part| (measure::area(part), part));
    let largest = parts.filter(|(area, _)| *area > 0.0).max_by(|a, b| a.0.total_cmp(&b.0));
    let Some((area, polygon)) = largest else {
        return Err(GeometryError::new(
            "the geometry has no area\nhelp: for points and lines, use ST_PointOnSurface",
        ));
    };
    let radius = (area / PI).sqrt();
    if let Some(centroid) = measure::centroid(polygon)
        && locate::in_area(polygon, centroid) == Location::Interior
        && distance_to_rings(polygon, centroid) >= clearance * radius
    {
        return Ok(Coord::xy(centroid[0], centroid[1]));
    }
    let (center, _, _) = circle::inscribed(polygon, Some(tolerance * radius))?;
    Ok(center)
}

fn distance_to_rings(polygon: Geometry<'_>, point: Xy) -> f64 {
    let mut least = f64::INFINITY;
    polygon
        .for_each_sequence(|ring| least = least.min(point_distance::squared_to_path(ring, point)));
    least.sqrt()
}

/// The width and the middle of a polygon's widest span along a level line, which lies halfway between
/// the vertices just below and just above the middle of its height. One with no area gives its start.
fn widest_span(rings: Rings<'_>) -> Option<(f64, Xy)> {
    let shell = rings.clone().next().filter(|shell| !shell.is_empty())?;
    let bounds = shell.bounds();
    let mut below = bounds.min[1];
    let mut above = bounds.max[1];
    let middle = (below + above) / 2.0;
    for ring in rings.clone() {
        for [_, y] in ring.positions() {
            below = if (y <= middle) & (y > below) { y } else { below };
            above = if (y > middle) & (y < above) { y } else { above };
        }
    }
    let level = (below + above) / 2.0;
    let mut crossings = SmallVec::<[f64; 16]>::new();
    for (a, b) in rings.flat_map(|ring| ring.positions().zip(ring.positions().skip(1))) {
        if (a[1] > level) != (b[1] > level) {
            crossings.push(a[0] + (level - a[1]) / ((b[1] - a[1]) / (b[0] - a[0])));
        }
    }
    crossings.sort_unstable_by(f64::total_cmp);
    let spans =
        crossings.as_chunks().0.iter().map(|[from, to]| (to - from, [(from + to) / 2.0, level]));
    Some(
        spans
            .fold((0.0, shell.xy(0)), |widest, span| if span.0 > widest.0 { span } else { widest }),
    )
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::scenes::valid_area;

    #[test]
    fn is_the_point_that_geos_chooses() {
        let random = &mut StdRng::seed_from_u64(4);
        for _ in 0..1000 {
            let area = valid_area(random);
            let area = area.view().unwrap();
            let expected = topology::apply(area, |area| area.point_on_surface()).unwrap();
            assert_eq!(point_on_surface(area).unwrap(), expected);
        }
    }
}
