//! Buffers measured on the ground.
//!
//! A small geometry is buffered in the azimuthal equidistant projection about its middle, which
//! keeps every distance from there. A larger one is cut into small pieces, whose buffers are merged
//! on the map.

use std::f64::consts::PI;

use super::arc::{self, NO_BOX, unit_vector};
use super::map::{collection, combine, repaired_overlay, union, world};
use super::ring::{edges, encloses_left, is_pole};
use super::{EdgeModel, Ellipsoid, on_map};
use crate::buffer::{MAX_QUAD_SEGS, Style, buffer};
use crate::overlay::Overlay;
use crate::{
    Coord, Dimensions, Geometry, GeometryError, Kind, Result, Wkb, Xy, edit, interrupt, limit,
    measure,
};

/// The radius in radians, about 500 km, within which the projection is true to a thousandth.
const SMALL: f64 = 0.078;

/// The parameters of one buffer operation.
#[derive(Clone, Copy)]
struct Buffering {
    ellipsoid: Ellipsoid,
    distance: f64,
    style: Style,
}

impl Ellipsoid {
    /// What lies within `distance` of `geometry`, as polygons of the globe without Z or M. A negative
    /// distance shrinks polygons. [`on_map`] makes the result fit for work in the plane.
    pub fn buffer(
        self,
        geometry: Geometry<'_>,
        edge_model: EdgeModel<'_>,
        distance: f64,
        style: Style,
    ) -> Result<Wkb> {
        limit::finite("the distance", distance)?;
        // Chords stay under about 160 km, or the rim of a huge buffer would be far off.
        let quad_segs = (64.0 * distance.abs() / self.equatorial_radius).min(256.0) as i64;
        let style = style.with_quad_segs(quad_segs.clamp(style.quad_segs(), MAX_QUAD_SEGS))?;
        let buffering = Buffering { ellipsoid: self, distance, style };
        let traced = edge_model.densify(geometry, Self::buffer_tolerance(distance))?;
        let traced = traced.view()?;
        // Where a polygon was cut to fit the map, the cut is not an edge to shrink away from.
        let is_cut =
            || traced.coords().iter().any(|at| at.x.abs() == 180.0 || is_pole(at.position()));
        match middle(traced) {
            None => Ok(Wkb::empty(Kind::Polygon, Dimensions::Xy)),
            Some((_, radius)) if radius > buffering.piece_radius() => buffering.in_pieces(traced),
            Some(_) if distance < 0.0 && style.is_round() && is_cut() => {
                buffering.in_pieces(traced)
            }
            Some((center, _)) => buffering.about(center, traced),
        }
    }

    /// How far, in metres, densifying edges may move the rim of a buffer of `distance`.
    pub fn buffer_tolerance(distance: f64) -> f64 {
        (distance.abs() / 1000.0).clamp(0.01, 1000.0)
    }
}

/// The middle of the vertices, and about how many radians from it they reach.
fn middle(geometry: Geometry<'_>) -> Option<(Xy, f64)> {
    if let Some(point) = geometry.as_point() {
        return Some((point.position(), 0.0));
    }
    let vectors: Vec<_> = geometry.coords().iter().map(|at| unit_vector(at.position())).collect();
    let [min, max] = vectors.iter().fold(NO_BOX, |all, vector| arc::union(&all, &[*vector; 2]));
    let center = arc::normalize(arc::add_scaled(min, 1.0, max)).unwrap_or([1.0, 0.0, 0.0]);
    let radius = vectors.iter().map(|vector| arc::chord(center, *vector)).reduce(f64::max)?;
    Some((arc::position(center), radius))
}

impl Buffering {
    /// Whether the distance reaches every point of the globe from every other.
    fn reaches_everywhere(self) -> bool {
        let Ellipsoid { equatorial_radius, flattening } = self.ellipsoid;
        self.distance.abs() >= PI * equatorial_radius * (1.0 - 0.499 * flattening)
    }

    /// The radians that a piece may span from its middle. The projection grows worse towards the
    /// antipode, so the nearer the buffer comes to it, the smaller the piece.
    fn piece_radius(self) -> f64 {
        let Ellipsoid { equatorial_radius, flattening } = self.ellipsoid;
        let to_antipode = PI * (1.0 - flattening) - self.distance.abs() / equatorial_radius;
        if self.reaches_everywhere() { SMALL } else { SMALL.min(to_antipode / 20.0) }
    }

    /// The buffer of a geometry that lies near `center`.
    fn about(self, center: Xy, geometry: Geometry<'_>) -> Result<Wkb> {
        interrupt::check();
        let Self { ellipsoid, distance, style } = self;
        if distance > 0.0 && self.reaches_everywhere() {
            return Ok(world());
        }
        let projected = edit::map(geometry, |at| {
            let (distance, azimuth) = ellipsoid.distance_and_azimuth(center, at.position());
            Coord::xy(distance * azimuth.sin(), distance * azimuth.cos())
        });
        let unproject = |positions: &mut [Xy]| {
            for at in positions {
                *at =
                    ellipsoid.project(center, measure::distance([0.0; 2], *at), at[0].atan2(at[1]));
            }
            Ok(())
        };
        let planar = buffer(projected.view()?, distance, style)?;
        let tolerance = Ellipsoid::buffer_tolerance(distance);
        let result = EdgeModel::Projected(&unproject).densify(planar.view()?, tolerance)?;
        // A huge buffer is one polygon, whose shell may enclose the side that it does not mean.
        if distance > ellipsoid.equatorial_radius
            && let Some(drawn) = planar.view()?.rings().and_then(|mut rings| rings.next())
            && let Some(shell) = result.view()?.rings().and_then(|mut rings| rings.next())
            && encloses_left(shell) != (measure::signed_area(drawn) > 0.0)
        {
            return combine(Overlay::Difference, &world(), &on_map(result.view()?)?);
        }
        Ok(result)
    }

    /// The polygons with the buffers of short stretches of every edge added or taken away.
    fn in_pieces(self, geometry: Geometry<'_>) -> Result<Wkb> {
        let radius = self.piece_radius();
        if radius < SMALL / 10.0 {
            return Err(GeometryError::new(format!(
                "a buffer of {} m comes too near to the far side of the globe to be drawn\n\
                 help: use a distance under 19,000 km, or test distances with ST_DWithin",
                self.distance
            )));
        } else if !self.style.is_round() {
            return Err(GeometryError::new(
                "a buffer on the ground of a geometry over 1,000 km across must be round\n\
                 help: leave out endcap, join and side, or buffer in a projected CRS with a bare number",
            ));
        }
        let area = union(&[on_map(geometry)?])?;
        let (operation, rim) = match self.distance {
            0.0 => return Ok(area),
            ..0.0 => (Overlay::Difference, boundary_on_globe(area.view()?)?),
            _ => (Overlay::Union, geometry.into()),
        };
        // No edge that is densified to this tolerance is longer than the radius.
        let rim = EdgeModel::Arc
            .densify(rim.view()?, Ellipsoid::SPHERE.equatorial_radius * radius.powi(2) / 4.0)?;
        let growing = Self { distance: self.distance.abs(), ..self };
        let mut strokes = Vec::new();
        for piece in pieces(rim.view()?, radius) {
            let Some((center, _)) = middle(piece.view()?) else { continue };
            strokes.push(on_map(growing.about(center, piece.view()?)?.view()?)?);
        }
        combine(operation, &area, &union(&strokes)?)
    }
}

/// The points, lines and rings, in stretches that end once they are `radius` from their start.
fn pieces(geometry: Geometry<'_>, radius: f64) -> Vec<Wkb> {
    let mut pieces = Vec::new();
    geometry.for_each_sequence(|path| {
        if let (1, Some(point)) = (path.len(), path.get(0)) {
            pieces.push(Wkb::point(Dimensions::Xy, point));
        }
        let mut first = 0;
        for last in 1..path.len() {
            let [start, end] = [first, last].map(|index| unit_vector(path.xy(index)));
            if last + 1 == path.len() || arc::chord(start, end) >= radius {
                pieces
                    .push(Wkb::line(Dimensions::Xy, (first..=last).filter_map(|at| path.get(at))));
                first = last;
            }
        }
    });
    pieces
}

/// The rings of polygons on the map, less where they only run along a pole or meet across the
/// antimeridian.
fn boundary_on_globe(area: Geometry<'_>) -> Result<Wkb> {
    let line = |path: &[Xy]| Wkb::line(Dimensions::Xy, path.iter().map(|&[x, y]| Coord::xy(x, y)));
    let mut lines = Vec::new();
    let mut seams = [Vec::new(), Vec::new()];
    area.for_each_sequence(|ring| {
        let mut run: Vec<Xy> = Vec::new();
        for (from, to) in edges(ring) {
            if from[0].abs() == 180.0 && from[0] == to[0] {
                seams[usize::from(from[0] > 0.0)].push(line(&[[180.0, from[1]], [180.0, to[1]]]));
            } else if !(is_pole(from) && is_pole(to)) {
                if run.last() != Some(&from) {
                    lines.push(line(&std::mem::replace(&mut run, vec![from])));
                }
                run.push(to);
            }
        }
        lines.push(line(&run));
    });
    let [west, east] =
        seams.map(|side| Wkb::collection(Kind::MultiLineString, Dimensions::Xy, &side));
    lines.push(repaired_overlay(Overlay::SymDifference, &west, &east)?);
    Ok(collection(&lines))
}
