//! How one call measures distance, and that measure on whole columns.

use craton_geometry::geodesy::Outline;
use craton_geometry::{Bounded, Bounds, Geometry, Indexes, Kind, Operand, distance, geodesy, wkb};
use craton_index::Metric;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Float64Array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};

use crate::declare::{Flag, Geometries, ParameterType};
use crate::{Crs, GeometryType, Transformation, parse_length, query_error};

/// No two longitudes or latitudes are further apart than this many degrees, in any useful sense.
const MAX_DEGREES: f64 = 180.0;

/// What the radius of a distance condition must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RadiusRule {
    /// Not negative.
    Length,
    /// Not negative, and not too large to be degrees.
    Degrees,
    /// Anything: it comes from a comparison, which is made again.
    Compared,
}

impl RadiusRule {
    /// Every rule.
    pub const ALL: [Self; 3] = [Self::Length, Self::Degrees, Self::Compared];

    /// Reads numbers, or text with a unit as metres. NULL stays NULL.
    pub fn read(self, radii: &ArrayRef) -> Result<Float64Array> {
        let radii: Float64Array = match is_text(radii.data_type()) {
            true => {
                let texts = cast(radii, &DataType::Utf8View)?;
                texts
                    .as_string_view()
                    .iter()
                    .map(|text| text.map(parse_length).transpose())
                    .collect::<Result<_>>()?
            }
            false => {
                let strict = CastOptions { safe: false, ..CastOptions::default() };
                cast_with_options(radii, &DataType::Float64, &strict)?.as_primitive().clone()
            }
        };
        if self == Self::Compared {
            // SQL ranks NaN above every number.
            return Ok(
                radii.unary(|radius: f64| if radius.is_nan() { f64::INFINITY } else { radius })
            );
        }
        radii.iter().flatten().try_for_each(|radius| self.check(radius))?;
        Ok(radii)
    }

    /// Refuses a radius that breaks the rule.
    pub fn check(self, radius: f64) -> Result<()> {
        match self {
            Self::Length | Self::Degrees if radius < 0.0 || radius.is_nan() => {
                exec_err!("the distance must be zero or more, not {radius}")
            }
            Self::Degrees if radius > MAX_DEGREES => exec_err!(
                "the distance {radius} would be in degrees, since the CRS is longitude and latitude\n\
                 help: for metres on the ground, write ST_DWithin(a, b, '{radius} m')"
            ),
            _ => Ok(()),
        }
    }
}

pub(crate) fn is_text(data_type: &DataType) -> bool {
    ParameterType::Text.fit(data_type) == crate::declare::Fit::Exact && !data_type.is_null()
}

/// A metric, and what must be done to a call's operands for it.
#[derive(Debug, Clone)]
pub(crate) struct Measuring {
    pub metric: Metric,
    pub radius_rule: RadiusRule,
    /// The CRS from which the operands are first taken to longitude and latitude.
    pub projected: Option<Crs>,
}

impl Measuring {
    pub const PLANAR: Self =
        Self { metric: Metric::Planar, radius_rule: RadiusRule::Length, projected: None };

    pub fn in_plane(input: &GeometryType) -> Self {
        match input.crs.as_ref().is_some_and(Crs::is_geographic) {
            true => Self { radius_rule: RadiusRule::Degrees, ..Self::PLANAR },
            false => Self::PLANAR,
        }
    }

    pub fn on_globe(metric: Metric, input: &GeometryType) -> Self {
        Self {
            metric,
            projected: input.crs.clone().filter(|crs| !crs.is_geographic()),
            ..Self::PLANAR
        }
    }

    /// For a distance with a unit, which does not say what the coordinates are.
    pub fn with_unit(input: &GeometryType) -> Result<Self> {
        if input.crs.is_none() {
            return plan_err!(
                "a distance with a unit needs a known CRS\nhelp: name it with ST_SetSRID, as in ST_SetSRID(geometry, 4326)"
            );
        }
        Ok(Self::on_globe(Metric::Spheroid, input))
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

    /// NaN where an operand is NULL or empty. A distance that boxes show to be beyond the row's
    /// `radius` is given as infinity.
    fn measure(
        &self,
        a: &Geometries,
        b: &Geometries,
        rows: usize,
        radius: impl Fn(usize) -> f64,
    ) -> Result<Vec<f64>> {
        let convert = |wkb: &BinaryViewArray| match &self.projected {
            Some(crs) => Transformation::to_lon_lat(crs)?.geometries(wkb),
            None => Ok(wkb.clone()),
        };
        let (a, b) = (convert(&a.0)?, convert(&b.0)?);
        let (mut a, mut b) = (Side::new(&a), Side::new(&b));
        let mut distances = Vec::with_capacity(rows);
        for row in 0..rows {
            let distance = measure_row(self.metric, [&mut a, &mut b], row, radius(row))
                .map_err(query_error)?;
            distances.push(distance.unwrap_or(f64::NAN));
        }
        Ok(distances)
    }
}

fn rows_of<const N: usize>(lengths: [usize; N]) -> usize {
    lengths.into_iter().find(|length| *length != 1).unwrap_or(1)
}

/// One operand's column, with what has been built for its current value.
struct Side<'a> {
    column: &'a BinaryViewArray,
    current: Option<Bounded<'a>>,
    indexes: Indexes,
    outline: Option<Outline<'a>>,
}

impl<'a> Side<'a> {
    fn new(column: &'a BinaryViewArray) -> Self {
        Self { column, current: None, indexes: Indexes::default(), outline: None }
    }

    #[inline(always)]
    fn bytes(&self, row: usize) -> Option<&'a [u8]> {
        let row = if self.column.len() == 1 { 0 } else { row };
        self.column.is_valid(row).then(|| self.column.value(row))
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
        self.outline = None;
        Ok(*self.current.insert(Bounded::new(Geometry::reopen(bytes)?)))
    }

    fn outline(&mut self, geometry: Geometry<'a>) -> craton_geometry::Result<&Outline<'a>> {
        let outline = self.outline.take().map_or_else(|| Outline::new(geometry), Ok)?;
        Ok(self.outline.insert(outline))
    }
}

#[inline(always)]
fn measure_row(
    metric: Metric,
    [a, b]: [&mut Side<'_>; 2],
    row: usize,
    radius: f64,
) -> craton_geometry::Result<Option<f64>> {
    let (Some(a_bytes), Some(b_bytes)) = (a.bytes(row), b.bytes(row)) else { return Ok(None) };
    if metric == Metric::Planar {
        let finite_point =
            |bytes| wkb::read_plain_point(bytes).filter(|[x, y]| (x + y).is_finite());
        let (point, shape) = match (finite_point(a_bytes), finite_point(b_bytes)) {
            (Some(a), Some(b)) => return Ok(Some(distance::squared_between(a, b).sqrt())),
            (Some(point), None) => (Bounds::of_point(point), b.load(b_bytes)?),
            (None, Some(point)) => (Bounds::of_point(point), a.load(a_bytes)?),
            (None, None) => (a.load(a_bytes)?.bounds, b.load(b_bytes)?),
        };
        if point.squared_gap(&shape.bounds) > metric.reach(radius).powi(2) {
            return Ok(Some(f64::INFINITY));
        }
    }
    if let (Some(globe), Some(a), Some(b)) =
        (metric.globe(), wkb::read_plain_point(a_bytes), wkb::read_plain_point(b_bytes))
        && radius == f64::INFINITY
        && geodesy::check_position(a).and(geodesy::check_position(b)).is_ok()
    {
        return Ok(Some(globe.distance(a, b)));
    }
    measure_shapes(metric, (a.load(a_bytes)?, a), (b.load(b_bytes)?, b), radius)
}

fn measure_shapes<'a, 'b>(
    metric: Metric,
    (first, a): (Bounded<'a>, &mut Side<'a>),
    (second, b): (Bounded<'b>, &mut Side<'b>),
    radius: f64,
) -> craton_geometry::Result<Option<f64>> {
    let Some(globe) = metric.globe() else {
        let mut a = Operand { bounded: first, indexes: &mut a.indexes };
        return distance::between_operands(
            &mut a,
            &mut Operand { bounded: second, indexes: &mut b.indexes },
        );
    };
    if [first, second].iter().any(|side| side.geometry.kind() != Kind::Point) {
        return Ok(a.outline(first.geometry)?.distance(b.outline(second.geometry)?, globe));
    }
    if radius.is_finite() {
        let ([from, _], [to, _]) = (metric.corners(&first)?, metric.corners(&second)?);
        if (0..3).map(|axis| (from[axis] - to[axis]).powi(2)).sum::<f64>()
            > metric.reach(radius).powi(2)
        {
            return Ok(Some(f64::INFINITY));
        }
    }
    globe.distance_between(first.geometry, second.geometry)
}

impl Flag {
    pub fn globe(use_spheroid: Option<Self>) -> Metric {
        if use_spheroid.is_none_or(|flag| flag.0) { Metric::Spheroid } else { Metric::Sphere }
    }
}
