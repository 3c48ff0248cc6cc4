//! Moving a zone to a raster's CRS, where its straight edges are curves.

use craton_functions::{Crs, Transformation, query_error};
use craton_geometry::{Coord, Geometry, Wkb, Xy, edit, measure};
use datafusion::common::{Result, exec_err};

use super::Raster;

/// An edge may stray from its true course by this share of a pixel.
const TOLERANCE: f64 = 0.001;
/// How far along an edge its course is tried. One that bends like an S has no error in its middle.
const PROBE: f64 = 0.3;
/// Near a pole an edge bends without end, so a zone gains no more than about this many vertices.
const MAX_NEW_VERTICES: f64 = 50_000.0;

/// An edge's start, the point that is tried, and its end.
type Course = [Xy; 3];

/// `zone` in the raster's CRS, with as many more vertices as it takes to follow its edges there.
pub(super) fn on_raster(zone: &[u8], way: &Transformation, raster: &Raster) -> Result<Wkb> {
    let shortest =
        measure::perimeter(Geometry::parse(zone).map_err(query_error)?) / MAX_NEW_VERTICES;
    let mut zone = Wkb(zone.to_vec());
    let has_longitudes = raster.crs.as_ref().is_some_and(Crs::is_geographic);
    let is_torn = |course: &Course| has_longitudes && crosses_antimeridian(course);
    let courses = loop {
        let geometry = Geometry::parse(&zone.0).map_err(query_error)?;
        let mut own: Vec<Course> = Vec::new();
        geometry.for_each_sequence(|ring| {
            let course = |(a, b): (Coord, Coord)| [a, a.toward(b, PROBE), b].map(Coord::position);
            own.extend(ring.segments().map(course));
        });
        let courses = transformed(&own, way)?;
        let mut max_length = f64::INFINITY;
        for ([start, _, end], course) in own.iter().zip(&courses).filter(|(_, it)| !is_torn(it)) {
            // An edge of half the length strays a quarter as far.
            let pieces = (stray(course.map(|at| raster.affine.to_pixel(at))) / TOLERANCE).sqrt();
            let length = (end[0] - start[0]).hypot(end[1] - start[1]);
            if pieces > 1.0 && length > 2.0 * shortest && shortest > 0.0 {
                max_length = max_length.min(length / (1.2 * pieces)).max(shortest);
            }
        }
        if max_length.is_infinite() {
            break courses;
        }
        zone = edit::segmentize(geometry, max_length).map_err(query_error)?;
    };
    let moved = way.geometry(Geometry::parse(&zone.0).map_err(query_error)?)?;
    if !courses.iter().any(is_torn) {
        return Ok(moved);
    }
    let eastward = |x: f64| x.rem_euclid(360.0);
    if courses.iter().any(|[start, _, end]| (eastward(start[0]) - eastward(end[0])).abs() > 180.0) {
        return exec_err!(
            "a zone goes round a pole or most of the globe, and the raster has longitudes\n\
             help: cut it into smaller zones, or give it in longitude and latitude"
        );
    }
    let moved = Geometry::parse(&moved.0).map_err(query_error)?;
    Ok(edit::map(moved, |coord| Coord { x: eastward(coord.x), ..coord }))
}

fn transformed(courses: &[Course], way: &Transformation) -> Result<Vec<Course>> {
    let (mut x, mut y): (Vec<f64>, Vec<f64>) =
        courses.as_flattened().iter().map(|&[x, y]| (x, y)).unzip();
    way.points(&mut x, &mut y)?;
    let course = |edge: usize| [0, 1, 2].map(|point| [x[3 * edge + point], y[3 * edge + point]]);
    Ok((0..courses.len()).map(course).collect())
}

/// How far the tried point is from the line through the ends.
fn stray([start, tried, end]: Course) -> f64 {
    let [along, across] = [end, tried].map(|point| [point[0] - start[0], point[1] - start[1]]);
    (along[0] * across[1] - along[1] * across[0]).abs() / along[0].hypot(along[1])
}

/// Whether the ends have longitudes far apart, and the course does not lie between them.
fn crosses_antimeridian([start, tried, end]: &Course) -> bool {
    let share = (tried[0] - start[0]) / (end[0] - start[0]);
    (end[0] - start[0]).abs() > 180.0 && !(0.0..=1.0).contains(&share)
}
