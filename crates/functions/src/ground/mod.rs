//! How a call's geometry lies on the globe, for the functions that work there.

mod scale;

use std::sync::Arc;

use craton_geometry::buffer::Style;
use craton_geometry::geodesy::{self, EdgeModel, Ellipsoid, Surface};
use craton_geometry::overlay::unary_union;
use craton_geometry::{
    Geometry, GeometryError, InvalidGeometry, Result, Wkb, Xy, measure, validity,
};
use craton_types::{Crs, Edges, GeometryType, Transformation, geometry_error};
use datafusion::common::plan_err;

use crate::declare::{Argument, Call, ParameterType};

pub(crate) use scale::Scale;

/// The way from a call's geometry to longitude and latitude on its own datum. Geometry whose CRS is
/// unknown is taken to be in EPSG:4326. It must follow the SQL parameters.
#[derive(Debug, Clone)]
pub(crate) struct Ground<'a> {
    /// The spheroid that the longitude and latitude are on.
    pub globe: Ellipsoid,
    input: &'a GeometryType,
    is_projected: bool,
    /// The metres in the unit of a projection.
    unit: f64,
    /// Where the geometry is not in those already: their CRS, and the way to it.
    way: Option<(Crs, Transformation)>,
}

/// As [`Ground`], but to EPSG:4326, on which the global grids are drawn.
#[derive(Debug, Clone)]
pub(crate) struct Wgs84<'a>(pub Ground<'a>);

impl<'a> Ground<'a> {
    /// The ground of geometries of this type.
    pub fn of(input: &'a GeometryType) -> datafusion::common::Result<Self> {
        Self::new(input, true)
    }

    /// The same for a distance with a unit, which does not say what the coordinates are.
    pub fn for_unit(input: &'a GeometryType) -> datafusion::common::Result<Self> {
        if input.crs.is_none() {
            return plan_err!(
                "a distance with a unit needs a known CRS\nhelp: name it with ST_SetSRID, as in ST_SetSRID(geometry, 4326)"
            );
        }
        Self::of(input)
    }

    fn new(input: &'a GeometryType, keeps_datum: bool) -> datafusion::common::Result<Self> {
        let Some(crs) = input.crs.as_ref().filter(|crs| !crs.is_lon_lat()) else {
            return Ok(Self {
                globe: Ellipsoid::WGS84,
                input,
                is_projected: false,
                unit: 1.0,
                way: None,
            });
        };
        let nature = crs.nature()?;
        if nature.is_geocentric {
            return plan_err!(
                "{crs} is geocentric, not a map\nhelp: use ST_Transform(geometry, 4326) first"
            );
        }
        let own = if nature.is_geographic { Some(crs.clone()) } else { nature.base };
        let lon_lat = own.filter(|_| keeps_datum).unwrap_or_else(Crs::lon_lat);
        let globe = lon_lat.globe()?;
        let there = Transformation::new(crs, &lon_lat)?;
        let way = (!there.is_identity()).then_some((lon_lat, there));
        Ok(Self { globe, input, is_projected: !nature.is_geographic, unit: nature.unit, way })
    }

    /// The same ground, for measuring distances on.
    pub fn surface(self) -> Surface {
        Surface {
            ellipsoid: self.globe,
            has_straight_edges: self.input.edges == Edges::Planar,
            projection: self.way.map(|(_, there)| Arc::new(there) as _),
        }
    }

    /// The spheroid, or with `Some(false)` its mean sphere.
    pub fn globe_if(&self, use_spheroid: Option<bool>) -> Ellipsoid {
        if use_spheroid == Some(false) { self.globe.as_sphere() } else { self.globe }
    }

    /// Gives `work` the geometry with its vertices in longitude and latitude.
    #[inline]
    pub fn in_lon_lat<T>(
        &self,
        geometry: Geometry<'_>,
        work: impl FnOnce(Geometry<'_>) -> Result<T>,
    ) -> Result<T> {
        match &self.way {
            Some((_, there)) => work(there.geometry(geometry).map_err(geometry_error)?.view()?),
            None => work(geometry),
        }
    }

    /// Whether the geometry's CRS is known.
    pub fn has_crs(&self) -> bool {
        self.input.crs.is_some()
    }

    /// The CRS that the geometry is taken to be in.
    fn crs(&self) -> Crs {
        self.input.crs.clone().unwrap_or_else(Crs::lon_lat)
    }

    /// Turns positions into longitude and latitude.
    fn unproject(&self, positions: &mut [Xy]) -> Result<()> {
        self.way.iter().try_for_each(|(_, there)| there.path(positions))?;
        positions.iter().copied().try_for_each(geodesy::check_position)
    }

    /// A longitude and latitude in the geometry's own CRS.
    pub fn in_own_crs(&self, position: Xy) -> Result<Xy> {
        let mut path = [position];
        if let Some((lon_lat, _)) = &self.way {
            Transformation::new(lon_lat, &self.crs()).map_err(geometry_error)?.path(&mut path)?;
        }
        Ok(path[0])
    }

    /// Whether every point of `a` is within `metres` of every point of `b`, neither being empty.
    pub fn are_fully_within(&self, a: Geometry<'_>, b: Geometry<'_>, metres: f64) -> Result<bool> {
        let all_within =
            |a: Geometry<'_>, b: Geometry<'_>| self.globe.are_vertices_within(a, b, metres);
        // The vertices settle most pairs. They also show that the edges are short enough to follow closely.
        if !self.in_lon_lat(a, |a| self.in_lon_lat(b, |b| all_within(a, b)))? {
            return Ok(false);
        }
        let tolerance = 1e-4 * metres.max(1.0);
        let trace = |shape: Geometry<'_>| {
            self.along_edges(shape, |shape, course| course.densify(shape, tolerance))
        };
        all_within(trace(a)?.view()?, trace(b)?.view()?)
    }

    /// Whether the geometry is in that longitude and latitude already.
    pub fn is_as_given(&self) -> bool {
        self.way.is_none()
    }

    /// The longitude and latitude of a point, or `None` if it is empty.
    #[inline]
    pub fn position(&self, point: Geometry<'_>) -> Result<Option<Xy>> {
        self.in_lon_lat(point, |point| {
            let position = point.expect_point()?.map(|coord| coord.position());
            position.into_iter().try_for_each(geodesy::check_position).map(|()| position)
        })
    }

    /// Gives `work` the geometry, and the course that its edges take on the globe.
    pub fn along_edges<T>(
        &self,
        geometry: Geometry<'_>,
        work: impl FnOnce(Geometry<'_>, EdgeModel<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some((_, there)) = self.way.as_ref().filter(|_| self.is_projected) else {
            let is_planar = self.input.edges == Edges::Planar;
            let course = if is_planar { EdgeModel::Straight } else { EdgeModel::Arc };
            return self.in_lon_lat(geometry, |geometry| work(geometry, course));
        };
        work(geometry, EdgeModel::Projected(&|path| there.path(path)))
    }

    /// What lies within `metres` of the geometry on the ground, in its own type.
    pub fn buffer(&self, geometry: Geometry<'_>, metres: f64, style: Style) -> Result<Wkb> {
        let Some(crs) = &self.input.crs else {
            return Err(GeometryError::new(
                "a distance with a unit needs the geometry's CRS, which is unknown\n\
                 help: name it, as in ST_SetSRID(geometry, 4326)",
            ));
        };
        let buffer = self.along_edges(geometry, |geometry, course| {
            self.globe.buffer(geometry, course, metres, style)
        })?;
        match (&self.way, self.input.edges) {
            (None, Edges::Spherical) => Ok(buffer),
            (None, Edges::Planar) => geodesy::on_map(buffer.view()?),
            (Some((lon_lat, _)), _) => {
                let back = Transformation::new(lon_lat, crs).map_err(geometry_error)?;
                let tolerance = Ellipsoid::buffer_tolerance(metres);
                self.project(buffer.view()?, &back, tolerance)?.ok_or_else(|| {
                    GeometryError::new(format!(
                        "the buffer runs off the edge of {crs}\n\
                         help: use ST_Transform(geometry, 4326) first"
                    ))
                })
            }
        }
    }

    /// Polygons of the globe in a projection: whole if it can show them so, or else cut at the
    /// antimeridian. It is `None` if the projection tears them both ways.
    fn project(
        &self,
        polygons: Geometry<'_>,
        back: &Transformation,
        tolerance: f64,
    ) -> Result<Option<Wkb>> {
        // No map stretches a long edge this much, in metres or in feet, unless it is torn.
        const STRETCH: f64 = 200.0;
        const LONG: f64 = 1e5;
        let untorn = |polygons: Geometry<'_>| -> Result<Option<Wkb>> {
            let traced = EdgeModel::Arc.densify(polygons, tolerance)?;
            let projected = back.geometry(traced.view()?).map_err(geometry_error)?;
            let mut on_ground = Vec::new();
            let mut on_map = Vec::new();
            traced.view()?.for_each_sequence(|ring| on_ground.extend(ring.segments()));
            projected.view()?.for_each_sequence(|ring| on_map.extend(ring.segments()));
            let is_torn = on_ground.into_iter().zip(on_map).any(|((from, to), (start, end))| {
                let length = measure::distance(start.position(), end.position());
                length > LONG
                    && length > STRETCH * self.globe.distance(from.position(), to.position())
            });
            Ok((!is_torn).then_some(projected))
        };
        if let Some(whole) = untorn(polygons)? {
            return joined(whole).map(Some);
        }
        untorn(geodesy::on_map(polygons)?.view()?)?.map(joined).transpose()
    }
}

/// Merges what was cut at the antimeridian, where the projection has no cut.
fn joined(polygons: Wkb) -> Result<Wkb> {
    match validity::invalid_reason(polygons.view()?)? {
        Some(_) => unary_union(polygons.view()?, None, InvalidGeometry::Repair),
        None => Ok(polygons),
    }
}

impl<'a> Argument<'a> for Ground<'a> {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = &'a GeometryType;

    fn column(call: &'a Call, _: usize) -> Self::Column {
        call.input_type()
    }

    fn value(input: &Self::Column, _: usize) -> datafusion::common::Result<Self> {
        Self::of(input)
    }
}

impl<'a> Argument<'a> for Wgs84<'a> {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = &'a GeometryType;

    fn column(call: &'a Call, _: usize) -> Self::Column {
        call.input_type()
    }

    fn value(input: &Self::Column, _: usize) -> datafusion::common::Result<Self> {
        Ground::new(input, false).map(Self)
    }
}
