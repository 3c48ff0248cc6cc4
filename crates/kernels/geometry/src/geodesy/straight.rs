//! The least distance on the ground between edges that are straight in their own coordinates.
//!
//! Such an edge is a curve in space, which keeps within a known distance of its chord. So two
//! chords bound the distance between two edges from both sides, and halving an edge quarters the
//! error bound. The search is a branch and bound: it halves only the edges that may hold the
//! nearest points, so a short edge costs no more than its chord, and a long one about as much as
//! twenty.
//!
//! Points are compared by the straight line between them, which ranks them as geodesics do to within
//! a hundred-thousandth at 1,000 km. The distance is then the geodesic between the two that are found.

use super::arc::{self, Box3, ROUNDING, Vector, add_scaled, chord, cross, dot};
use super::edge_tree::EdgeTree;
use super::{Ellipsoid, Projection};
use crate::{Geometry, Result, Xy, interrupt, limit, measure};

/// Distances are found to within this many metres, and less than this is no distance at all.
const PRECISION: f64 = 1e-4;
/// The same as a share of the distance, where that is more.
const RELATIVE_PRECISION: f64 = 1e-7;

/// The map from a geometry's own coordinates to geocentric coordinates on an ellipsoid.
#[derive(Clone, Copy)]
pub(super) struct Chart<'a> {
    pub ellipsoid: Ellipsoid,
    /// It is `None` where the coordinates are longitude and latitude.
    pub projection: Option<&'a dyn Projection>,
}

/// An edge, or a part of one. A lone vertex is a piece of no length.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    own: [Xy; 2],
    ends: [Vector; 2],
    /// No point of it is further than this from the matching point of its chord.
    deviation: f64,
}

impl Piece {
    pub fn bounds(&self) -> Box3 {
        let [min, max] = arc::union(&[self.ends[0]; 2], &[self.ends[1]; 2]);
        [min.map(|low| low - self.deviation), max.map(|high| high + self.deviation)]
    }

    /// The point `fraction` of the way along its chord. It is exact at both ends.
    fn at(&self, fraction: f64) -> Vector {
        add_scaled(self.ends[0].map(|part| part * (1.0 - fraction)), fraction, self.ends[1])
    }

    fn along(&self) -> Vector {
        add_scaled(self.ends[1], -1.0, self.ends[0])
    }

    /// How far along its chord the point nearest to `point` lies.
    fn fraction_at(&self, point: Vector) -> f64 {
        let along = self.along();
        share(dot(add_scaled(point, -1.0, self.ends[0]), along), dot(along, along))
    }

    /// How far along each of the two chords their nearest points lie.
    fn nearest_fractions(&self, other: &Self) -> [f64; 2] {
        let normal = cross(self.along(), other.along());
        let apart = add_scaled(other.ends[0], -1.0, self.ends[0]);
        let of_lines = share(dot(cross(apart, other.along()), normal), dot(normal, normal));
        let theirs = other.fraction_at(self.at(of_lines));
        [self.fraction_at(other.at(theirs)), theirs]
    }
}

/// A quotient, kept from 0 to 1.
fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}

impl Chart<'_> {
    /// The ends of a projected edge that is longer than this may look close because it goes right
    /// round the globe.
    pub const LONGEST_PROJECTED: f64 = 1e6;

    /// Visits the edges and points of `own`, whose vertices `lon_lat` has in the same order.
    pub fn for_each_piece(
        self,
        own: Geometry<'_>,
        lon_lat: Geometry<'_>,
        mut visit: impl FnMut(Piece),
    ) -> Result<()> {
        let mut own_paths = Vec::new();
        if self.projection.is_some() {
            own.for_each_sequence(|path| own_paths.push(path));
        }
        let mut own_paths = own_paths.into_iter();
        let mut outcome = Ok(());
        lon_lat.for_each_sequence(|path| {
            let in_space = path.positions().map(|position| self.ellipsoid.in_space(position));
            let mut vertices = own_paths.next().unwrap_or(path).positions().zip(in_space);
            let Some(mut start) = vertices.next() else { return };
            if path.len() == 1 {
                visit(self.piece(start, start));
            }
            for end in vertices {
                let edge = self.piece(std::mem::replace(&mut start, end), end);
                if outcome.is_ok() {
                    outcome = self.visit_in_short_pieces(edge, &mut visit);
                }
            }
        });
        outcome
    }

    fn visit_in_short_pieces(self, piece: Piece, visit: &mut impl FnMut(Piece)) -> Result<()> {
        let count = |_| measure::distance(piece.own[0], piece.own[1]) / Self::LONGEST_PROJECTED;
        let Some(count) = self.projection.map(count).filter(|count| *count > 1.0) else {
            visit(piece);
            return Ok(());
        };
        limit::vertices(count, "check that the geometry is in the CRS that it is labelled with")?;
        self.halves(&piece)?
            .into_iter()
            .try_for_each(|half| self.visit_in_short_pieces(half, visit))
    }

    fn piece(self, start: (Xy, Vector), end: (Xy, Vector)) -> Piece {
        let radius = self.ellipsoid.least_radius();
        // A curve keeps within an eighth of its greatest second derivative of its chord.
        let bend = if self.projection.is_none() {
            let [east, north] = [0, 1].map(|axis| (end.0[axis] - start.0[axis]).abs().to_radians());
            let widest_parallel = (start.1[0].abs() + start.1[1].abs()) / radius + north;
            1.05 * (north * north + 2.0 * north * east + east * east * widest_parallel.min(1.0))
        } else {
            // Mercator's lines bend by the secant of the latitude. Four times that covers the others.
            let angle = chord(start.1, end.1) / radius;
            let [from, to] = [start.1, end.1].map(|[x, y, _]| (x * x + y * y).sqrt() / radius);
            4.0 * angle * (angle + share(angle, from.min(to).max(angle)))
        };
        let deviation = self.ellipsoid.greatest_radius() * (bend / 8.0 + ROUNDING);
        Piece { own: [start.0, end.0], ends: [start.1, end.1], deviation }
    }

    fn halves(self, piece: &Piece) -> Result<[Piece; 2]> {
        let [start, end] = [0, 1].map(|index| (piece.own[index], piece.ends[index]));
        // What is this short and still strays lies across a cut in the projection.
        let size = start.0[0].abs() + start.0[1].abs() + 1.0;
        if measure::distance(start.0, end.0) < 1e-14 * size {
            return Ok([self.piece(start, start), self.piece(end, end)]);
        }
        let own = [0, 1].map(|axis| start.0[axis].midpoint(end.0[axis]));
        let mut lon_lat = [own];
        self.projection.map_or(Ok(()), |projection| projection.unproject(&mut lon_lat))?;
        let middle = (own, self.ellipsoid.in_space(lon_lat[0]));
        Ok([self.piece(start, middle), self.piece(middle, end)])
    }

    /// The least distance between two sets of edges. If `radius` is finite, the result is only sure
    /// to be on the right side of it.
    pub fn distance(self, a: &EdgeTree<Piece>, b: &EdgeTree<Piece>, radius: f64) -> Result<f64> {
        let enough = if radius.is_finite() { self.ellipsoid.least_chord(radius) } else { 0.0 };
        let least = radius + 2.0 * tolerance(radius);
        let mut search = Search { chart: self, enough, least, nearest: None };
        let mut outcome = Ok(());
        a.visit_near(b, least, |a, b| {
            outcome = search.refine(a, b);
            if outcome.is_err() || search.is_done() { 0.0 } else { search.least }
        });
        outcome?;
        Ok(match search.nearest {
            _ if search.is_done() => 0.0,
            Some([from, to]) => {
                self.ellipsoid.distance(self.ellipsoid.below(from), self.ellipsoid.below(to))
            }
            None => f64::INFINITY,
        })
    }
}

fn tolerance(distance: f64) -> f64 {
    PRECISION.max(RELATIVE_PRECISION * distance)
}

/// The state of one branch and bound. Its distances are straight lines in space.
struct Search<'a> {
    chart: Chart<'a>,
    /// Points that are this near are within the radius.
    enough: f64,
    /// How far apart the nearest points are, or before any are found, how far it is worth looking.
    least: f64,
    nearest: Option<[Vector; 2]>,
}

impl Search<'_> {
    fn is_done(&self) -> bool {
        self.least <= self.enough.max(PRECISION)
    }

    fn refine(&mut self, a: &Piece, b: &Piece) -> Result<()> {
        interrupt::check();
        let [on_a, on_b] = a.nearest_fractions(b);
        let points = [a.at(on_a), b.at(on_b)];
        let gap = chord(points[0], points[1]);
        let doubt = a.deviation + b.deviation;
        if gap + doubt <= self.enough {
            self.least = 0.0;
        } else if doubt <= tolerance(gap) / 2.0 {
            if gap < self.least {
                self.least = gap;
                self.nearest = Some(points);
            }
        } else if gap - doubt < self.least - tolerance(gap) {
            let (longer, fraction, other) =
                if a.deviation >= b.deviation { (a, on_a, b) } else { (b, on_b, a) };
            let [first, second] = self.chart.halves(longer)?;
            for half in if fraction <= 0.5 { [first, second] } else { [second, first] } {
                if !self.is_done() {
                    self.refine(&half, other)?;
                }
            }
        }
        Ok(())
    }
}
