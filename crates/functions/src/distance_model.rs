//! The metric by which one call measures distance, and its use on whole columns.
//!
//! Joins take their metric from here too, so an index and a row-by-row test give the same answer.

use std::sync::Arc;

use craton_geometry::geodesy::{self, Box3, Ellipsoid, Surface, SurfaceOperand};
use craton_geometry::{Bounded, Bounds, Geometry, Indexes, Operand, Xy, distance, wkb};
use craton_index::{DistanceProbes, Metric, Probes};
use craton_types::{Crs, GeometryType, Transformation, query_error};
use datafusion::arrow::array::{Array, ArrayRef, BinaryViewArray, BooleanArray, Float64Array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::common::Result;

use crate::declare::{Flag, Geometries};
use crate::geodetic::GeodeticContext;
use crate::radius::RadiusRule;

/// The figure of the Earth that a function such as `ST_DistanceSphere` is named for. Such a function
/// joins vertices by shortest paths whatever their type, as in PostGIS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    /// The mean sphere of the CRS's ellipsoid.
    Sphere,
    /// The WGS 84 spheroid, whatever the CRS.
    Spheroid,
}

/// A batch of geometries with the longitudes and latitudes that `metric` needs, if it needs any.
pub fn distance_probes(own: Probes, metric: &Metric) -> Result<DistanceProbes> {
    let Some(systems) = metric.surface().and_then(Surface::systems) else { return Ok(own.into()) };
    let own = own.to_wkb();
    let lon_lat = Transformation::between(systems)?.geometries(&own)?;
    Ok(DistanceProbes { own: Probes::Wkb(own), lon_lat: Probes::Wkb(lon_lat) })
}

/// A metric, and the rule that a radius in it must keep.
#[derive(Debug, Clone)]
pub(crate) struct DistanceModel {
    pub metric: Metric,
    pub radius_rule: RadiusRule,
}

impl DistanceModel {
    pub const PLANAR: Self = Self { metric: Metric::Planar, radius_rule: RadiusRule::Length };

    pub fn in_plane(input: &GeometryType) -> Self {
        if input.crs.as_ref().is_some_and(Crs::is_geographic) {
            Self { radius_rule: RadiusRule::Degrees, metric: Metric::Planar }
        } else {
            Self::PLANAR
        }
    }

    fn on(surface: Surface) -> Self {
        Self { metric: Metric::Geodetic(surface), radius_rule: RadiusRule::Length }
    }

    /// Measures along the type's own edges, on its CRS's ellipsoid or on the mean sphere of that.
    pub fn on_ground(input: &GeometryType, use_spheroid: Option<Flag>) -> Result<Self> {
        let geodetic = GeodeticContext::of(input)?;
        let ellipsoid = geodetic.ellipsoid_or_sphere(use_spheroid.map(|flag| flag.0));
        Ok(Self::on(Surface { ellipsoid, ..geodetic.surface() }))
    }

    pub fn on_figure(figure: Figure, input: &GeometryType) -> Result<Self> {
        let surface = match figure {
            Figure::Sphere => {
                let own = GeodeticContext::of(input)?.surface();
                Surface { ellipsoid: own.ellipsoid.as_sphere(), has_straight_edges: false, ..own }
            }
            Figure::Spheroid => {
                let projected = input.crs.as_ref().filter(|crs| !crs.is_geographic());
                let projection = projected.map(Transformation::to_lon_lat).transpose()?;
                let projection = projection.map(|operation| Arc::new(operation) as _);
                Surface { projection, ..Surface::of_geography(Ellipsoid::WGS84) }
            }
        };
        Ok(Self::on(surface))
    }

    /// Measures on the ground for a distance with a unit, which needs a known CRS.
    pub fn with_unit(input: &GeometryType) -> Result<Self> {
        Ok(Self::on(GeodeticContext::for_unit(input)?.surface()))
    }

    /// The distance in each row. A column of one row is a constant.
    pub fn distances(&self, a: &Geometries, b: &Geometries) -> Result<Float64Array> {
        let distances = self.measure(a, b, rows_of([a.0.len(), b.0.len()]), |_| f64::INFINITY)?;
        let present = BooleanBuffer::collect_bool(distances.len(), |row| !distances[row].is_nan());
        Ok(Float64Array::new(
            distances.into(),
            Some(NullBuffer::new(present)).filter(|nulls| nulls.null_count() > 0),
        ))
    }

    /// Whether the distance in each row is at most its radius.
    pub fn are_within(
        &self,
        a: &Geometries,
        b: &Geometries,
        radii: &ArrayRef,
    ) -> Result<BooleanArray> {
        let radii = self.radius_rule.read(radii)?;
        let rows = rows_of([a.0.len(), b.0.len(), radii.len()]);
        let radius = |row: usize| radii.value(if radii.len() == 1 { 0 } else { row });
        let distances = self.measure(a, b, rows, radius)?;
        let columns =
            [&a.0 as &dyn Array, &b.0, &radii].into_iter().filter(|column| column.len() == rows);
        let nulls =
            columns.fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
        Ok(BooleanArray::new(
            BooleanBuffer::collect_bool(rows, |row| distances[row] <= radius(row)),
            nulls,
        ))
    }

    /// The distance in each row, or NaN where an operand is NULL or empty. Where the row's `radius`
    /// is finite, the result is only sure to be on the correct side of it.
    fn measure(
        &self,
        a: &Geometries,
        b: &Geometries,
        rows: usize,
        radius: impl Fn(usize) -> f64,
    ) -> Result<Vec<f64>> {
        let Metric::Geodetic(surface) = &self.metric else {
            let mut a = PlanarOperandColumn::new(&a.0);
            let mut b = PlanarOperandColumn::new(&b.0);
            return each_row(rows, |row| in_plane([&mut a, &mut b], row, radius(row)));
        };
        let lon_lat = |own: &Geometries| -> Result<_> {
            Ok(distance_probes(Probes::Wkb(own.0.clone()), &self.metric)?.lon_lat.to_wkb())
        };
        let a_lon_lat = lon_lat(a)?;
        let b_lon_lat = lon_lat(b)?;
        let mut a = GeodeticOperandColumn::new(&a.0, &a_lon_lat);
        let mut b = GeodeticOperandColumn::new(&b.0, &b_lon_lat);
        each_row(rows, |row| on_ground((&self.metric, surface), [&mut a, &mut b], row, radius(row)))
    }
}

#[inline(always)]
fn each_row(
    rows: usize,
    mut measure: impl FnMut(usize) -> craton_geometry::Result<Option<f64>>,
) -> Result<Vec<f64>> {
    let mut distances = Vec::with_capacity(rows);
    for row in 0..rows {
        distances.push(measure(row).map_err(query_error)?.unwrap_or(f64::NAN));
    }
    Ok(distances)
}

fn rows_of<const N: usize>(lengths: [usize; N]) -> usize {
    lengths.into_iter().find(|length| *length != 1).unwrap_or(1)
}

/// The WKB in `row`, unless it is NULL. A column of one row is a constant.
#[inline(always)]
fn bytes_at(column: &BinaryViewArray, row: usize) -> Option<&[u8]> {
    let row = if column.len() == 1 { 0 } else { row };
    column.is_valid(row).then(|| column.value(row))
}

/// One operand's column in the plane, with what has been built for its current value.
struct PlanarOperandColumn<'a> {
    column: &'a BinaryViewArray,
    current: Option<Bounded<'a>>,
    indexes: Indexes,
}

impl<'a> PlanarOperandColumn<'a> {
    fn new(column: &'a BinaryViewArray) -> Self {
        Self { column, current: None, indexes: Indexes::default() }
    }

    /// The geometry in `bytes`. A constant, or a value that a join has repeated, is scanned once.
    #[inline(always)]
    fn load(&mut self, bytes: &'a [u8]) -> craton_geometry::Result<Bounded<'a>> {
        if let Some(current) =
            self.current.filter(|current| std::ptr::eq(current.geometry.bytes(), bytes))
        {
            return Ok(current);
        }
        self.indexes.clear();
        Ok(*self.current.insert(Bounded::new(Geometry::reopen(bytes)?)))
    }
}

#[inline(always)]
fn in_plane(
    [a, b]: [&mut PlanarOperandColumn<'_>; 2],
    row: usize,
    radius: f64,
) -> craton_geometry::Result<Option<f64>> {
    let Some((a_bytes, b_bytes)) = bytes_at(a.column, row).zip(bytes_at(b.column, row)) else {
        return Ok(None);
    };
    let finite_point = |bytes| wkb::read_plain_point(bytes).filter(|[x, y]| (x + y).is_finite());
    let (point, shape) = match (finite_point(a_bytes), finite_point(b_bytes)) {
        (Some(a), Some(b)) => return Ok(Some(distance::squared_between(a, b).sqrt())),
        (Some(point), None) => (Bounds::of_point(point), b.load(b_bytes)?),
        (None, Some(point)) => (Bounds::of_point(point), a.load(a_bytes)?),
        (None, None) => (a.load(a_bytes)?.bounds, b.load(b_bytes)?),
    };
    if point.squared_gap(&shape.bounds) > Metric::Planar.search_radius(radius).powi(2) {
        return Ok(Some(f64::INFINITY));
    }
    let mut a = Operand { bounded: a.load(a_bytes)?, indexes: &mut a.indexes };
    let mut b = Operand { bounded: b.load(b_bytes)?, indexes: &mut b.indexes };
    distance::between_operands(&mut a, &mut b)
}

/// One operand's column on the ellipsoid, with what has been built for its current value.
struct GeodeticOperandColumn<'a> {
    own: &'a BinaryViewArray,
    lon_lat: &'a BinaryViewArray,
    current: Option<(&'a [u8], SurfaceOperand<'a>)>,
    /// The box of the current value on the unit sphere, once that value has been repeated.
    bounds: Option<Box3>,
}

impl<'a> GeodeticOperandColumn<'a> {
    fn new(own: &'a BinaryViewArray, lon_lat: &'a BinaryViewArray) -> Self {
        Self { own, lon_lat, current: None, bounds: None }
    }

    /// Whether `row` repeats the current value, and the box of that is over `chord` from `position`.
    #[inline(always)]
    fn is_beyond(&mut self, surface: &Surface, row: usize, position: Xy, chord: f64) -> bool {
        let Some((current, operand)) = &self.current else { return false };
        if !bytes_at(self.own, row).is_some_and(|own| std::ptr::eq(*current, own)) {
            return false;
        }
        if self.bounds.is_none() {
            self.bounds = operand.bounds(surface).ok();
        }
        // An empty geometry has no distance, and its box is inside out.
        let Some([min, max]) = self.bounds.filter(|[min, max]| min[0] <= max[0]) else {
            return false;
        };
        let point = geodesy::unit_vector(position);
        let gap = |axis: usize| (min[axis] - point[axis]).max(point[axis] - max[axis]).max(0.0);
        (0..3).map(|axis| gap(axis).powi(2)).sum::<f64>() > chord.powi(2)
    }

    /// The geometry in `row`, whose longitudes and latitudes are `lon_lat`.
    fn load(
        &mut self,
        row: usize,
        lon_lat: &'a [u8],
    ) -> craton_geometry::Result<&mut SurfaceOperand<'a>> {
        let own = bytes_at(self.own, row).unwrap_or(lon_lat);
        if self.current.take_if(|(bytes, _)| !std::ptr::eq(*bytes, own)).is_some() {
            self.bounds = None;
        }
        let own = Geometry::reopen(own)?;
        let lon_lat = Geometry::reopen(lon_lat)?;
        let operand = || (own.bytes(), SurfaceOperand::new(Bounded::new(own), lon_lat));
        Ok(&mut self.current.get_or_insert_with(operand).1)
    }
}

#[inline(always)]
fn on_ground(
    (metric, surface): (&Metric, &Surface),
    [a, b]: [&mut GeodeticOperandColumn<'_>; 2],
    row: usize,
    radius: f64,
) -> craton_geometry::Result<Option<f64>> {
    let Some((a_bytes, b_bytes)) = bytes_at(a.lon_lat, row).zip(bytes_at(b.lon_lat, row)) else {
        return Ok(None);
    };
    let position =
        |bytes| wkb::read_plain_point(bytes).filter(|at| geodesy::check_position(*at).is_ok());
    let chord = metric.search_radius(radius);
    let (from, to) = match (position(a_bytes), position(b_bytes)) {
        (Some(from), Some(to)) => (from, to),
        (Some(point), None) if radius.is_finite() && b.is_beyond(surface, row, point, chord) => {
            return Ok(Some(f64::INFINITY));
        }
        (None, Some(point)) if radius.is_finite() && a.is_beyond(surface, row, point, chord) => {
            return Ok(Some(f64::INFINITY));
        }
        _ => return surface.distance(a.load(row, a_bytes)?, b.load(row, b_bytes)?, radius),
    };
    if radius.is_finite() {
        // The search radius bounds the angle too, and a difference of latitude needs no trigonometry.
        if (from[1] - to[1]).abs().to_radians() > chord {
            return Ok(Some(f64::INFINITY));
        }
        let [from, to] = [from, to].map(geodesy::unit_vector);
        let squared_chord: f64 = (0..3).map(|axis| (from[axis] - to[axis]).powi(2)).sum();
        if squared_chord > chord.powi(2) {
            return Ok(Some(f64::INFINITY));
        }
    }
    Ok(Some(surface.ellipsoid.distance(from, to)))
}
