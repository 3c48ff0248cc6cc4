//! The one model for geodetic distance: the ellipsoid that coordinates lie on, and the curves that
//! their edges follow.

use std::fmt;
use std::sync::Arc;

use super::arc::{self, Box3, NO_BOX, unit_vector};
use super::arc_index::{self, AXES, ArcIndex, is_clear_of_axes};
use super::edge_model::check_width;
use super::edge_tree::EdgeTree;
use super::straight::{Chart, Piece};
use super::{Ellipsoid, check};
use crate::{
    Bounded, Geometry, Indexes, Kind, Location, Operand, Predicate, Result, Xy, locate, measure,
};

/// The coordinate operations between a CRS and longitude and latitude.
pub trait Projection: Send + Sync {
    /// The names of the CRS and of that longitude and latitude.
    fn systems(&self) -> [&str; 2];

    /// Turns positions of the CRS into longitude and latitude.
    fn unproject(&self, path: &mut [Xy]) -> Result<()>;

    /// The position in the CRS of a longitude and latitude, if it has one.
    fn project(&self, lon_lat: Xy) -> Option<Xy>;
}

/// How the geometries of one type lie on the ground.
#[derive(Clone)]
pub struct Surface {
    /// The ellipsoid that they are measured on.
    pub ellipsoid: Ellipsoid,
    /// Whether edges are straight in the geometries' own coordinates, and not shortest paths.
    pub has_straight_edges: bool,
    /// It is `None` where the coordinates are longitude and latitude.
    pub projection: Option<Arc<dyn Projection>>,
}

/// A geometry on a [`Surface`], with the indexes that measuring it has built. Keep it to measure
/// from it again.
pub struct SurfaceOperand<'a> {
    own: Bounded<'a>,
    lon_lat: Geometry<'a>,
    in_plane: Indexes,
    arcs: Option<ArcIndex<'a>>,
    straight_edges: Option<EdgeTree<Piece>>,
}

impl<'a> SurfaceOperand<'a> {
    /// `lon_lat` is `own` with its vertices in longitude and latitude.
    #[inline]
    pub fn new(own: Bounded<'a>, lon_lat: Geometry<'a>) -> Self {
        Self { own, lon_lat, in_plane: Indexes::default(), arcs: None, straight_edges: None }
    }

    /// What [`Surface::bounds`] gives for it.
    pub fn bounds(&self, surface: &Surface) -> Result<Box3> {
        surface.bounds(&self.own, self.lon_lat)
    }

    fn arcs(&mut self) -> Result<&ArcIndex<'a>> {
        let arcs = self.arcs.take().map_or_else(|| ArcIndex::new(self.lon_lat), Ok)?;
        Ok(self.arcs.insert(arcs))
    }

    fn straight_edges(&mut self, chart: Chart<'_>) -> Result<Option<&EdgeTree<Piece>>> {
        if self.straight_edges.is_none() {
            let mut pieces = Vec::with_capacity(self.lon_lat.coord_count());
            chart.for_each_piece(self.own.geometry, self.lon_lat, |piece| pieces.push(piece))?;
            self.straight_edges = EdgeTree::new(pieces, Piece::bounds);
        }
        Ok(self.straight_edges.as_ref())
    }
}

impl Surface {
    /// Longitude and latitude on `ellipsoid`, joined by shortest paths.
    pub const fn of_geography(ellipsoid: Ellipsoid) -> Self {
        Self { ellipsoid, has_straight_edges: false, projection: None }
    }

    fn chart(&self, ellipsoid: Ellipsoid) -> Chart<'_> {
        Chart { ellipsoid, projection: self.projection.as_deref() }
    }

    fn check(&self, own: &Bounded<'_>, lon_lat: Geometry<'_>) -> Result<()> {
        own.check_finite()?;
        if self.projection.is_some() {
            return Ok(());
        }
        if own.bounds.min[1] < -90.0 || own.bounds.max[1] > 90.0 {
            check(lon_lat)?;
        }
        check_width(&own.bounds)
    }

    /// A box on the unit sphere that covers a geometry's edges and the inside of its polygons.
    /// The arguments are as for [`SurfaceOperand::new`].
    pub fn bounds(&self, own: &Bounded<'_>, lon_lat: Geometry<'_>) -> Result<Box3> {
        if !self.has_straight_edges {
            return check(lon_lat).map(|()| arc_index::bounds(lon_lat));
        }
        self.check(own, lon_lat)?;
        let mut bounds = NO_BOX;
        self.chart(Ellipsoid::UNIT).for_each_piece(own.geometry, lon_lat, |piece| {
            bounds = arc::union(&bounds, &piece.bounds());
        })?;
        // A ring that looks small may be the rim of a map of the whole globe.
        let is_small = measure::distance(own.bounds.min, own.bounds.max) < Chart::LONGEST_PROJECTED;
        if own.geometry.dimension() == 2 && !(is_small && is_clear_of_axes(&bounds)) {
            for axis in AXES.into_iter().filter(|axis| self.has_inside(own, *axis)) {
                bounds = arc::union(&bounds, &[unit_vector(axis); 2]);
            }
        }
        Ok(bounds)
    }

    /// Whether a longitude and latitude lies in the polygons of a geometry with straight edges.
    fn has_inside(&self, area: &Bounded<'_>, [lon, lat]: Xy) -> bool {
        let is_inside = |position| locate::in_area(area.geometry, position) != Location::Exterior;
        if let Some(projection) = &self.projection {
            return projection.project([lon, lat]).is_some_and(is_inside);
        }
        let [min, max] = [area.bounds.min, area.bounds.max];
        let first = lon + 360.0 * ((min[0] - lon) / 360.0).ceil();
        let laps = (0..3).map(|lap| [first + 360.0 * f64::from(lap), lat]);
        (min[1]..=max[1]).contains(&lat) && laps.take_while(|at| at[0] <= max[0]).any(is_inside)
    }

    /// The least distance in metres: 0 where the two meet, and `None` if either is empty. If `radius`
    /// is finite, the result is only sure to be on the right side of it.
    pub fn distance(
        &self,
        a: &mut SurfaceOperand<'_>,
        b: &mut SurfaceOperand<'_>,
        radius: f64,
    ) -> Result<Option<f64>> {
        if a.lon_lat.kind() == Kind::Point && b.lon_lat.kind() == Kind::Point {
            return self.ellipsoid.distance_between(a.lon_lat, b.lon_lat);
        }
        if !self.has_straight_edges {
            return Ok(a.arcs()?.distance(b.arcs()?, self.ellipsoid));
        }
        if a.own.bounds.is_empty() || b.own.bounds.is_empty() {
            return Ok(None);
        }
        self.check(&a.own, a.lon_lat)?;
        self.check(&b.own, b.lon_lat)?;
        let mut first = Operand { bounded: a.own, indexes: &mut a.in_plane };
        let mut second = Operand { bounded: b.own, indexes: &mut b.in_plane };
        if Predicate::Intersects.holds_between(&mut first, &mut second)?
            || self.nest_a_lap_apart(&a.own, &b.own)
        {
            return Ok(Some(0.0));
        }
        // The search stops within a tolerance, so it is run one way round whichever way it is asked.
        let is_in_order = a.own.geometry.bytes() <= b.own.geometry.bytes();
        let chart = self.chart(self.ellipsoid);
        let edges = a.straight_edges(chart)?.zip(b.straight_edges(chart)?);
        let edges = edges.map(|(a, b)| if is_in_order { (a, b) } else { (b, a) });
        edges.map(|(a, b)| chart.distance(a, b, radius)).transpose()
    }

    /// Whether part of one lies in the other's polygons once longitudes are taken round the globe,
    /// as -175 lies between 170 and 190.
    fn nest_a_lap_apart(&self, a: &Bounded<'_>, b: &Bounded<'_>) -> bool {
        let both = a.bounds.union(&b.bounds);
        if self.projection.is_some() || both.max[0] - both.min[0] <= 360.0 {
            return false;
        }
        let holds = |area: &Bounded<'_>, other: &Bounded<'_>| {
            let mut is_inside = false;
            other.geometry.for_each_sequence(|path| {
                let start = path.positions().next();
                is_inside = is_inside || start.is_some_and(|start| self.has_inside(area, start));
            });
            is_inside
        };
        holds(a, b) || holds(b, a)
    }

    /// The names of its projection's two systems.
    pub fn systems(&self) -> Option<[&str; 2]> {
        self.projection.as_deref().map(Projection::systems)
    }
}

impl PartialEq for Surface {
    fn eq(&self, other: &Self) -> bool {
        (self.ellipsoid, self.has_straight_edges, self.systems())
            == (other.ellipsoid, other.has_straight_edges, other.systems())
    }
}

/// As `EXPLAIN` shows it.
impl fmt::Debug for Surface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figure = if self.ellipsoid.is_sphere() { "sphere" } else { "spheroid" };
        let edges = if self.has_straight_edges { "straight edges" } else { "shortest paths" };
        write!(f, "{figure}, {edges}")
    }
}
