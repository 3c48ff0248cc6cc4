//! The ellipsoid of a call's geometry, and the conversion of its coordinates to longitude and latitude.
//!
//! Every function that measures on the ground gets both from here, so all use one model of the Earth.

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

/// What is needed to work with a call's geometry on the ellipsoid of its own datum. Geometry whose
/// CRS is unknown is taken to be in EPSG:4326. As a parameter, it must follow the SQL parameters.
#[derive(Debug, Clone)]
pub(crate) struct GeodeticContext<'a> {
    /// The ellipsoid of the datum.
    pub ellipsoid: Ellipsoid,
    input: &'a GeometryType,
    is_projected: bool,
    /// The metres in the unit of a projection.
    unit: f64,
    /// The geographic CRS and the coordinate operation to it, unless the geometry is in it already.
    operation: Option<(Crs, Transformation)>,
}

/// As [`GeodeticContext`], but on the datum of EPSG:4326, on which the global grids are defined.
#[derive(Debug, Clone)]
pub(crate) struct Wgs84Context<'a>(pub GeodeticContext<'a>);

impl<'a> GeodeticContext<'a> {
    /// The context of geometries of this type.
    pub fn of(input: &'a GeometryType) -> datafusion::common::Result<Self> {
        Self::new(input, true)
    }

    /// As [`Self::of`], for a distance with a unit. That needs a known CRS, since the unit does not
    /// say what the coordinates are.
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
                ellipsoid: Ellipsoid::WGS84,
                input,
                is_projected: false,
                unit: 1.0,
                operation: None,
            });
        };
        let kind = crs.kind()?;
        if kind.is_geocentric {
            return plan_err!(
                "{crs} is geocentric, not a map\nhelp: use ST_Transform(geometry, 4326) first"
            );
        }
        let own = if kind.is_geographic { Some(crs.clone()) } else { kind.base };
        let lon_lat = match own {
            Some(own) if keeps_datum => own,
            _ => Crs::lon_lat(),
        };
        let ellipsoid = lon_lat.ellipsoid()?;
        let to_lon_lat = Transformation::new(crs, &lon_lat)?;
        let operation = (!to_lon_lat.is_identity()).then_some((lon_lat, to_lon_lat));
        Ok(Self { ellipsoid, input, is_projected: !kind.is_geographic, unit: kind.unit, operation })
    }

    /// The surface on which the kernels and the indexes measure distances between such geometries.
    pub fn surface(self) -> Surface {
        Surface {
            ellipsoid: self.ellipsoid,
            has_straight_edges: self.input.edges == Edges::Planar,
            projection: self.operation.map(|(_, to_lon_lat)| Arc::new(to_lon_lat) as _),
        }
    }

    /// The ellipsoid, or its mean sphere if `use_spheroid` is false.
    pub fn ellipsoid_or_sphere(&self, use_spheroid: Option<bool>) -> Ellipsoid {
        if use_spheroid == Some(false) { self.ellipsoid.as_sphere() } else { self.ellipsoid }
    }

    /// Gives `work` the geometry with its vertices in longitude and latitude.
    #[inline]
    pub fn in_lon_lat<T>(
        &self,
        geometry: Geometry<'_>,
        work: impl FnOnce(Geometry<'_>) -> Result<T>,
    ) -> Result<T> {
        match &self.operation {
            Some((_, to_lon_lat)) => {
                work(to_lon_lat.geometry(geometry).map_err(geometry_error)?.view()?)
            }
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
        self.operation.iter().try_for_each(|(_, to_lon_lat)| to_lon_lat.path(positions))?;
        positions.iter().copied().try_for_each(geodesy::check_position)
    }

    /// A longitude and latitude in the geometry's own CRS.
    pub fn in_own_crs(&self, position: Xy) -> Result<Xy> {
        let mut path = [position];
        if let Some((lon_lat, _)) = &self.operation {
            Transformation::new(lon_lat, &self.crs()).map_err(geometry_error)?.path(&mut path)?;
        }
        Ok(path[0])
    }

    /// Whether every point of `a` is within `metres` of every point of `b`, neither being empty.
    pub fn are_fully_within(&self, a: Geometry<'_>, b: Geometry<'_>, metres: f64) -> Result<bool> {
        let all_within =
            |a: Geometry<'_>, b: Geometry<'_>| self.ellipsoid.are_vertices_within(a, b, metres);
        // The vertices settle most pairs. They also show that the edges are short enough to follow closely.
        if !self.in_lon_lat(a, |a| self.in_lon_lat(b, |b| all_within(a, b)))? {
            return Ok(false);
        }
        let tolerance = 1e-4 * metres.max(1.0);
        let densify = |shape: Geometry<'_>| {
            self.along_edges(shape, |shape, edge_model| edge_model.densify(shape, tolerance))
        };
        all_within(densify(a)?.view()?, densify(b)?.view()?)
    }

    /// Whether the coordinates are longitude and latitude on the datum already.
    pub fn is_lon_lat(&self) -> bool {
        self.operation.is_none()
    }

    /// The longitude and latitude of a point, or `None` if it is empty.
    #[inline]
    pub fn position(&self, point: Geometry<'_>) -> Result<Option<Xy>> {
        self.in_lon_lat(point, |point| {
            let position = point.expect_point()?.map(|coord| coord.position());
            position.into_iter().try_for_each(geodesy::check_position).map(|()| position)
        })
    }

    /// Calls `work` with the geometry, and the model of the path that its edges take on the
    /// ellipsoid.
    pub fn along_edges<T>(
        &self,
        geometry: Geometry<'_>,
        work: impl FnOnce(Geometry<'_>, EdgeModel<'_>) -> Result<T>,
    ) -> Result<T> {
        let (Some((_, to_lon_lat)), true) = (&self.operation, self.is_projected) else {
            let is_planar = self.input.edges == Edges::Planar;
            let edge_model = if is_planar { EdgeModel::Straight } else { EdgeModel::Arc };
            return self.in_lon_lat(geometry, |geometry| work(geometry, edge_model));
        };
        work(geometry, EdgeModel::Projected(&|path| to_lon_lat.path(path)))
    }

    /// What lies within `metres` of the geometry on the ground, in its own type.
    pub fn buffer(&self, geometry: Geometry<'_>, metres: f64, style: Style) -> Result<Wkb> {
        let Some(crs) = &self.input.crs else {
            return Err(GeometryError::new(
                "a distance with a unit needs the geometry's CRS, which is unknown\n\
                 help: name it, as in ST_SetSRID(geometry, 4326)",
            ));
        };
        let buffer = self.along_edges(geometry, |geometry, edge_model| {
            self.ellipsoid.buffer(geometry, edge_model, metres, style)
        })?;
        match (&self.operation, self.input.edges) {
            (None, Edges::Spherical) => Ok(buffer),
            (None, Edges::Planar) => geodesy::on_map(buffer.view()?),
            (Some((lon_lat, _)), _) => {
                let from_lon_lat = Transformation::new(lon_lat, crs).map_err(geometry_error)?;
                let tolerance = Ellipsoid::buffer_tolerance(metres);
                self.project(buffer.view()?, &from_lon_lat, tolerance)?.ok_or_else(|| {
                    GeometryError::new(format!(
                        "the buffer runs off the edge of {crs}\n\
                         help: use ST_Transform(geometry, 4326) first"
                    ))
                })
            }
        }
    }

    /// Projects polygons whose edges are geodesics. They stay whole if the projection can show them
    /// so, and are otherwise cut at the antimeridian. The result is `None` if the projection tears
    /// them in both cases.
    fn project(
        &self,
        polygons: Geometry<'_>,
        from_lon_lat: &Transformation,
        tolerance: f64,
    ) -> Result<Option<Wkb>> {
        // No map stretches a long edge this much, in metres or in feet, unless it is torn.
        const STRETCH: f64 = 200.0;
        const LONG: f64 = 1e5;
        let untorn = |polygons: Geometry<'_>| -> Result<Option<Wkb>> {
            let densified = EdgeModel::Arc.densify(polygons, tolerance)?;
            let projected = from_lon_lat.geometry(densified.view()?).map_err(geometry_error)?;
            let mut lon_lat_edges = Vec::new();
            let mut map_edges = Vec::new();
            densified.view()?.for_each_sequence(|ring| lon_lat_edges.extend(ring.segments()));
            projected.view()?.for_each_sequence(|ring| map_edges.extend(ring.segments()));
            let is_torn =
                lon_lat_edges.into_iter().zip(map_edges).any(|((from, to), (start, end))| {
                    let length = measure::distance(start.position(), end.position());
                    length > LONG
                        && length
                            > STRETCH * self.ellipsoid.distance(from.position(), to.position())
                });
            Ok((!is_torn).then_some(projected))
        };
        if let Some(whole) = untorn(polygons)? {
            return joined(whole).map(Some);
        }
        untorn(geodesy::on_map(polygons)?.view()?)?.map(joined).transpose()
    }
}

/// Merges the parts that were cut at the antimeridian, where they meet again in the projection.
fn joined(polygons: Wkb) -> Result<Wkb> {
    match validity::invalid_reason(polygons.view()?)? {
        Some(_) => unary_union(polygons.view()?, None, InvalidGeometry::Repair),
        None => Ok(polygons),
    }
}

impl<'a> Argument<'a> for GeodeticContext<'a> {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = &'a GeometryType;

    fn column(call: &'a Call, _: usize) -> Self::Column {
        call.input_type()
    }

    fn value(input: &Self::Column, _: usize) -> datafusion::common::Result<Self> {
        Self::of(input)
    }
}

impl<'a> Argument<'a> for Wgs84Context<'a> {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = &'a GeometryType;

    fn column(call: &'a Call, _: usize) -> Self::Column {
        call.input_type()
    }

    fn value(input: &Self::Column, _: usize) -> datafusion::common::Result<Self> {
        GeodeticContext::new(input, false).map(Self)
    }
}
