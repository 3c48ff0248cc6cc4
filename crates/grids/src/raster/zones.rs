//! Validating a zone, and reprojecting it to a raster's CRS. Its straight edges are curves there,
//! so it is densified first.

use craton_geometry::{
    Bounded, Bounds, Coord, Geometry, InvalidGeometry, Kind, Wkb, Xy, edit, measure, overlay,
    validity,
};
use craton_types::{Crs, Transformation, query_error};
use datafusion::common::{Result, exec_err};

use super::Raster;

/// A densified edge is off by at most this share of a pixel.
const TOLERANCE: f64 = 0.001;
/// How far along an edge its deviation is sampled. An edge that bends like an S has no error in its
/// middle.
const PROBE: f64 = 0.3;
/// Near a pole an edge bends without end, so a zone gains no more than about this many vertices.
const MAX_NEW_VERTICES: f64 = 50_000.0;
/// A projection is trusted for this far beyond the raster.
const NEAR_DEGREES: f64 = 5.0;

/// An edge's start, its sampled point, and its end.
type EdgeSample = [Xy; 3];

/// Refuses or repairs an invalid zone, as `policy` says, since the lobes of a ring that crosses
/// itself would cancel. `None` if the zone can be used as it is.
pub(super) fn valid_zone(zone: &[u8], policy: InvalidGeometry) -> Result<Option<Wkb>> {
    let zone = Geometry::parse(zone).map_err(query_error)?;
    if zone.is_empty() {
        return Ok(None);
    }
    if zone.dimension() < 2 {
        return exec_err!(
            "a zone must be a polygon, not a {}\nhelp: for points, use RS_Value",
            zone.kind().name()
        );
    }
    let mended = if zone.kind() == Kind::GeometryCollection {
        // The members of a valid collection may overlap, and a pixel must count only once.
        overlay::unary_union(zone, None, policy)
    } else if validity::invalid_reason(zone).map_err(query_error)?.is_some() {
        overlay::Operand::new(zone, policy).and_then(|operand| operand.to_wkb())
    } else {
        return Ok(None);
    };
    mended.map(Some).map_err(query_error)
}

/// The transformation from the CRS of some zones to that of a raster.
pub(super) struct ZoneTransform<'a> {
    raster: &'a Raster,
    pub way: Transformation,
    /// A box of longitudes and latitudes that holds the raster, if the zones have those and it has not.
    footprint: Option<Bounds>,
}

impl<'a> ZoneTransform<'a> {
    /// `None` if zones in `from` need not move.
    pub fn new(from: Option<&Crs>, raster: &'a Raster) -> Result<Option<Self>> {
        let Some((from, to)) = from.zip(raster.crs.as_ref()).filter(|(from, to)| from != to) else {
            return Ok(None);
        };
        let has_rotated_pole = || to.to_gdal().is_ok_and(|it| it.is_derived_geographic());
        let is_projection = from.is_geographic() && (!to.is_geographic() || has_rotated_pole());
        let footprint = is_projection.then(|| footprint(raster, to, from)).flatten();
        Ok(Some(Self { raster, way: Transformation::new(from, to)?, footprint }))
    }

    /// What matters of `zone`, in the raster's CRS. Far from its own area a projection folds over or
    /// fails, so what lies there is cut off first.
    pub fn apply(&self, zone: &[u8]) -> Result<Wkb> {
        let Bounded { geometry, bounds, .. } =
            Bounded::new(Geometry::parse(zone).map_err(query_error)?);
        let extends_far = |footprint: &Bounds| {
            let has_usual_longitudes = -181.0 <= bounds.min[0] && bounds.max[0] <= 181.0;
            !bounds.is_empty()
                && has_usual_longitudes
                && !footprint.widened(NEAR_DEGREES).covers(&bounds)
        };
        match self.footprint.filter(|footprint| geometry.dimension() == 2 && extends_far(footprint))
        {
            Some(footprint) => {
                let near = overlay::clip(geometry, footprint).map_err(query_error)?;
                densify(&near.0, &self.way, self.raster)
            }
            None => densify(zone, &self.way, self.raster),
        }
    }
}

/// `None` if some of the raster lies off the globe.
fn footprint(raster: &Raster, own: &Crs, geographic: &Crs) -> Option<Bounds> {
    const CELLS: u32 = 16;
    let along =
        |axis: usize, step: u32| f64::from(raster.size[axis]) * f64::from(step) / f64::from(CELLS);
    let pixels = (0..=CELLS)
        .flat_map(|row| (0..=CELLS).map(move |column| [along(0, column), along(1, row)]));
    let (mut x, mut y): (Vec<f64>, Vec<f64>) =
        pixels.map(|pixel| <(f64, f64)>::from(raster.grid.to_world(pixel))).unzip();
    Transformation::new(own, geographic).ok()?.points(&mut x, &mut y).ok()?;
    let points = x.into_iter().zip(y).map(|(x, y)| Bounds::of_point([x, y]));
    let Bounds { min, max } = points.fold(Bounds::EMPTY, |all, point| all.union(&point));
    // The margin takes in what lies between the samples, a pole too.
    let margin = |axis: usize| (max[axis] - min[axis]) / 4.0;
    Some(Bounds {
        min: [0, 1].map(|axis| min[axis] - margin(axis)),
        max: [0, 1].map(|axis| max[axis] + margin(axis)),
    })
}

/// `zone` in the raster's CRS, with as many more vertices as it takes to follow its edges there.
fn densify(zone: &[u8], way: &Transformation, raster: &Raster) -> Result<Wkb> {
    let shortest =
        measure::perimeter(Geometry::parse(zone).map_err(query_error)?) / MAX_NEW_VERTICES;
    let mut zone = Wkb(zone.to_vec());
    let has_longitudes = raster.crs.as_ref().is_some_and(Crs::is_geographic);
    let is_torn = |sample: &EdgeSample| has_longitudes && crosses_antimeridian(sample);
    let samples = loop {
        let geometry = Geometry::parse(&zone.0).map_err(query_error)?;
        let mut own: Vec<EdgeSample> = Vec::new();
        geometry.for_each_sequence(|ring| {
            let sample = |(a, b): (Coord, Coord)| [a, a.toward(b, PROBE), b].map(Coord::position);
            own.extend(ring.segments().map(sample));
        });
        let samples = transformed(&own, way)?;
        let mut max_length = f64::INFINITY;
        for ([start, _, end], sample) in own.iter().zip(&samples).filter(|(_, it)| !is_torn(it)) {
            // An edge of half the length strays a quarter as far.
            let pieces = (deviation(sample.map(|at| raster.grid.to_pixel(at))) / TOLERANCE).sqrt();
            let length = (end[0] - start[0]).hypot(end[1] - start[1]);
            if pieces > 1.0 && length > 2.0 * shortest && shortest > 0.0 {
                max_length = max_length.min(length / (1.2 * pieces)).max(shortest);
            }
        }
        if max_length.is_infinite() {
            break samples;
        }
        zone = edit::segmentize(geometry, max_length).map_err(query_error)?;
    };
    let moved = way.geometry(Geometry::parse(&zone.0).map_err(query_error)?)?;
    if !samples.iter().any(is_torn) {
        return Ok(moved);
    }
    let eastward = |x: f64| x.rem_euclid(360.0);
    if samples.iter().any(|[start, _, end]| (eastward(start[0]) - eastward(end[0])).abs() > 180.0) {
        return exec_err!(
            "a zone goes round a pole or most of the globe, and the raster has longitudes\n\
             help: cut it into smaller zones, or give it in longitude and latitude"
        );
    }
    let moved = Geometry::parse(&moved.0).map_err(query_error)?;
    Ok(edit::map(moved, |coord| Coord { x: eastward(coord.x), ..coord }))
}

fn transformed(samples: &[EdgeSample], way: &Transformation) -> Result<Vec<EdgeSample>> {
    let (mut x, mut y): (Vec<f64>, Vec<f64>) =
        samples.as_flattened().iter().map(|&[x, y]| (x, y)).unzip();
    way.points(&mut x, &mut y)?;
    let sample = |edge: usize| [0, 1, 2].map(|point| [x[3 * edge + point], y[3 * edge + point]]);
    Ok((0..samples.len()).map(sample).collect())
}

/// How far the sampled point is from the line through the ends.
fn deviation([start, tried, end]: EdgeSample) -> f64 {
    let [along, across] = [end, tried].map(|point| [point[0] - start[0], point[1] - start[1]]);
    match along[0].hypot(along[1]) {
        // A parallel may close into a circle.
        ..TOLERANCE => across[0].hypot(across[1]),
        length => (along[0] * across[1] - along[1] * across[0]).abs() / length,
    }
}

/// Whether the ends have longitudes far apart, and the sampled point does not lie between them.
fn crosses_antimeridian([start, tried, end]: &EdgeSample) -> bool {
    let share = (tried[0] - start[0]) / (end[0] - start[0]);
    (end[0] - start[0]).abs() > 180.0 && !(0.0..=1.0).contains(&share)
}
