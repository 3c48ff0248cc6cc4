//! Polygons with straight edges that keep within a known margin of a geography's arcs.
//!
//! A point that is further than the margin from every straight edge is inside the polygon in the plane just if it is inside
//! the geography. So an index of the plane can locate nearly all points, with no trigonometry.

use craton_geometry::geodesy::arc::{Arc, position};
use craton_geometry::geodesy::ring::edges;
use craton_geometry::geodesy::{unit_vector, wrap_longitude};
use craton_geometry::{Bounded, Bounds, Coord, Geometry, Wkb, Xy, edit};

/// Nearer to a pole, arcs bend too sharply on the map.
const MAX_LATITUDE: f64 = 85.0;

/// The polygons of a geography that lies on the map as it is written.
#[derive(Debug, Clone, Copy)]
pub struct Chords<'a> {
    area: Geometry<'a>,
    /// The tangent of the greatest latitude that it reaches.
    tangent: f64,
}

impl<'a> Chords<'a> {
    /// Whether the rings of an area stay clear of the poles, and do not cross the antimeridian. `bounds` must cover its arcs.
    pub fn can_follow(area: &Bounded<'_>, bounds: &Bounds) -> bool {
        let Bounds { min, max } = area.bounds;
        let mut is_on_map =
            min[0] >= -180.0 && max[0] <= 180.0 && greatest_latitude(bounds) <= MAX_LATITUDE;
        area.geometry.for_each_sequence(|ring| {
            let is_short = |(from, to): (Xy, Xy)| (to[0] - from[0]).abs() < 180.0;
            is_on_map &= ring.len() >= 4 && (max[0] - min[0] < 180.0 || edges(ring).all(is_short));
        });
        is_on_map
    }

    /// The arguments must pass [`Self::can_follow`].
    pub fn new(area: Geometry<'a>, bounds: &Bounds) -> Self {
        Self { area, tangent: greatest_latitude(bounds).to_radians().tan() }
    }

    /// The greatest deviation of any edge in degrees, and the sum of the square roots of all. Keeping within a margin adds
    /// at most that sum, over the square root of the margin, in vertices.
    pub fn deviations(self) -> (f64, f64) {
        let mut greatest = 0.0_f64;
        let mut sum = 0.0;
        self.area.for_each_sequence(|ring| {
            for deviation in edges(ring).map(|(from, to)| self.deviation(from, to)) {
                greatest = greatest.max(deviation);
                sum += deviation.sqrt();
            }
        });
        (greatest, sum)
    }

    /// The polygons with enough vertices added that no arc is over `margin` degrees from its edge, along either axis.
    pub fn within(self, margin: f64) -> Wkb {
        edit::rebuild(self.area, |_, ring, out| {
            out.extend(ring.get(0));
            for (start, end) in ring.segments() {
                let [from, to] = [start, end].map(Coord::position);
                let pieces = (self.deviation(from, to) / margin).sqrt().ceil();
                if pieces > 1.0 {
                    let arc = Arc(unit_vector(from), unit_vector(to));
                    out.extend((1..pieces as usize).map(|piece| {
                        let [x, y] = position(arc.at(piece as f64 / pieces));
                        Coord::xy(from[0] + wrap_longitude(x - from[0]), y)
                    }));
                }
                out.push(end);
            }
        })
    }

    /// A bound on how far an arc strays from its straight edge. That of one of `n` equal pieces is `n` squared times less.
    ///
    /// Along a great circle that is followed at a steady speed from 0 to 1, the longitude's second derivative is
    /// `2 tan(lat) lon' lat'` and the latitude's is `-sin(lat) cos(lat) lon'^2`. Neither strays from the straight
    /// line by over an eighth of that. `lon'` goes as the inverse square of `cos(lat)`.
    #[inline]
    fn deviation(self, from: Xy, to: Xy) -> f64 {
        let east = (to[0] - from[0]).abs();
        let length = east + (to[1] - from[1]).abs();
        let stretch = 1.0 + self.tangent * length.to_radians();
        let speed_east = (east * stretch * stretch).min(length * (1.0 + self.tangent));
        (speed_east * (self.tangent * length / 4.0 + speed_east / 16.0)).to_radians()
    }
}

fn greatest_latitude(bounds: &Bounds) -> f64 {
    bounds.max[1].max(-bounds.min[1])
}
