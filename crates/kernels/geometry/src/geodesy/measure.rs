//! Lengths and areas of geometries on the globe.

use std::f64::consts::{PI, TAU};

use geographiclib_rs::capability;

use super::arc_index::check_edges;
use super::ring::{area_to_equator, circles_pole, edges, turning_pole};
use super::{EdgeModel, Ellipsoid, check};
use crate::{Coord, Coords, Geometry, Kind, Result, Wkb, edit, limit};

impl Ellipsoid {
    /// The length of the lines, or of the rings of the polygons, as `kind` says. Heights count if
    /// `with_z`.
    pub fn length_of(self, geometry: Geometry<'_>, kind: Kind, with_z: bool) -> Result<f64> {
        check(geometry)?;
        let with_z = with_z && geometry.dimensions().has_z();
        let mut length = 0.0;
        let mut add = |(from, to): (Coord, Coord)| {
            let level = self.distance(from.position(), to.position());
            length += if with_z { level.hypot(to.z - from.z) } else { level };
        };
        geometry.for_each_part(&mut |part| {
            if part.kind() == kind {
                part.for_each_sequence(|path| path.segments().for_each(&mut add));
            }
        });
        Ok(length)
    }

    /// The area of the polygons in square metres.
    pub fn area(self, geometry: Geometry<'_>) -> Result<f64> {
        check_edges(geometry)?;
        let mut area = 0.0;
        geometry.for_each_part(&mut |part| {
            for (index, ring) in part.rings().into_iter().flatten().enumerate() {
                area += if index == 0 { 1.0 } else { -1.0 } * self.ring_area(ring);
            }
        });
        Ok(area)
    }

    fn ring_area(self, ring: Coords<'_>) -> f64 {
        let geodesic = (!self.is_sphere()).then(|| self.geodesic());
        let steradian = (geodesic.as_ref())
            .map_or(self.equatorial_radius.powi(2), |geodesic| geodesic.area() / (4.0 * PI));
        let to_equator = edges(ring).map(|(from, to)| match &geodesic {
            Some(geodesic) if turning_pole(from, to).is_none() => {
                self.short_area_to_equator(from, to).unwrap_or_else(|| {
                    geodesic._gen_inverse(from[1], from[0], to[1], to[0], capability::AREA).9
                })
            }
            _ => steradian * area_to_equator(from, to),
        });
        let between = to_equator.sum::<f64>().abs();
        // A ring that comes to its pole twice can turn there by more than a whole lap.
        if circles_pole(ring) { (TAU * steradian - between).abs() } else { between }
    }

    /// A copy with each edge halved until no piece is longer than `max_length`.
    pub fn segmentize(self, geometry: Geometry<'_>, max_length: f64) -> Result<Wkb> {
        let max_length = limit::positive("the segment length", max_length)?;
        check_edges(geometry)?;
        let length = |kind| self.length_of(geometry, kind, false);
        let most = 2.0 * (length(Kind::LineString)? + length(Kind::Polygon)?) / max_length;
        limit::vertices(most, "allow longer segments")?;
        Ok(edit::rebuild(geometry, |_, path, out| {
            out.extend(path.get(0));
            for (start, end) in path.segments() {
                let from = start.position();
                let to = end.position();
                let pieces = (self.distance(from, to) / max_length).ceil() as usize;
                let pieces = pieces.next_power_of_two();
                out.extend((1..pieces).map(|piece| {
                    let fraction = piece as f64 / pieces as f64;
                    let [x, y] = EdgeModel::Arc.between(from, to, fraction);
                    Coord { x, y, ..start.toward(end, fraction) }
                }));
                out.push(end);
            }
        }))
    }
}
