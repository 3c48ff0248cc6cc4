//! Linear referencing and simplification. The plane's algorithms do the work, with the globe's measures.

use craton_geometry::geodesy::arc::{Arc, Vector, chord, position};
use craton_geometry::geodesy::ring::{edges, is_pole};
use craton_geometry::geodesy::{Ellipsoid, check_edges, unit_vector};
use craton_geometry::{Bounded, Coord, Geometry, Kind, Result, Wkb, Xy, edit};

/// The result of `work`, which picks places along lines by their length in the plane, for lengths along the geodesics of
/// `ellipsoid`. It is given the lines laid out straight: x is the distance along one, and y is its number.
pub fn along_geodesics(
    lines: Geometry<'_>,
    ellipsoid: Ellipsoid,
    work: impl FnOnce(Geometry<'_>) -> Result<Option<Wkb>>,
) -> Result<Option<Wkb>> {
    check_edges(lines)?;
    // Each vertex of each line, with its distance from the start.
    let mut stations: Vec<Vec<(f64, Xy)>> = Vec::new();
    let straight = edit::rebuild(lines, |_, line, out| {
        let mut own: Vec<(f64, Xy)> = Vec::with_capacity(line.len());
        for coord in line.iter() {
            let at = coord.position();
            let x = own.last().map_or(0.0, |(before, last)| before + ellipsoid.distance(*last, at));
            own.push((x, at));
            out.push(Coord { x, y: stations.len() as f64, ..coord });
        }
        stations.push(own);
    });
    let Some(picked) = work(straight.view()?)? else { return Ok(None) };
    Ok(Some(edit::rebuild(picked.view()?, |_, path, out| {
        out.extend(path.iter().map(|coord| {
            let line = &stations[coord.y as usize];
            let passed = line.partition_point(|(distance, _)| *distance <= coord.x);
            let (start, from) = line[passed.saturating_sub(1)];
            let [x, y] = match line.get(passed) {
                Some((_, to)) if coord.x > start => {
                    let (_, azimuth) = ellipsoid.distance_and_azimuth(from, *to);
                    ellipsoid.project(from, coord.x - start, azimuth)
                }
                _ => from,
            };
            Coord { x, y, ..coord }
        }));
    })))
}

/// The share of a line's length on `ellipsoid` at which it first comes nearest to `point`, or `None` if either is empty.
pub fn locate_on_line(
    line: Geometry<'_>,
    point: Geometry<'_>,
    ellipsoid: Ellipsoid,
) -> Result<Option<f64>> {
    let path = line.expect_line()?;
    check_edges(line).and(check_edges(point))?;
    let Some(point) = point.expect_point()?.filter(|_| !path.is_empty()) else { return Ok(None) };
    let target = unit_vector(point.position());
    let mut least_offset = f64::INFINITY;
    let mut reached = 0.0;
    let mut total = 0.0;
    for (from, to) in edges(path) {
        let arc = Arc(unit_vector(from), unit_vector(to));
        let nearest = arc.nearest(target);
        let offset = chord(nearest, target);
        let length = ellipsoid.distance(from, to);
        if offset < least_offset {
            least_offset = offset;
            reached = total
                + match nearest {
                    start if start == arc.0 => 0.0,
                    end if end == arc.1 => length,
                    between => ellipsoid.distance(from, position(between)).min(length),
                };
        }
        total += length;
    }
    Ok(Some(if total > 0.0 { reached / total } else { 0.0 }))
}

/// As [`edit::douglas_peucker`], for a tolerance in metres on `ellipsoid`. A vertex at a pole is always kept.
pub fn simplify(
    geometry: Geometry<'_>,
    metres: f64,
    keeps_collapsed: bool,
    ellipsoid: Ellipsoid,
) -> Result<Wkb> {
    check_edges(geometry)?;
    let squared_offset =
        |start: (Vector, bool), end: (Vector, bool), (vertex, is_at_pole): (Vector, bool)| {
            // An edge between nearly opposite points could go any way.
            if is_at_pole || chord(start.0, end.0) > 1.999 {
                return f64::INFINITY;
            }
            let gap = chord(Arc(start.0, end.0).nearest(vertex), vertex);
            (2.0 * (gap / 2.0).min(1.0).asin() * ellipsoid.greatest_radius()).powi(2)
        };
    let prepare = |at: Xy| (unit_vector(at), is_pole(at));
    let simplified =
        edit::douglas_peucker_by(geometry, metres, keeps_collapsed, prepare, squared_offset);
    let corners = Bounded::new(geometry).bounds;
    if geometry.dimension() == 2 && corners.max[0] - corners.min[0] >= 180.0 {
        // A large ring that is moved across a pole, or past half of the globe, would enclose its other side.
        let sphere = ellipsoid.as_sphere();
        let change = (sphere.area(simplified.view()?)? - sphere.area(geometry)?).abs();
        if change > 2.0 * metres * sphere.length_of(geometry, Kind::Polygon, false)? {
            return Ok(geometry.into());
        }
    }
    Ok(simplified)
}
