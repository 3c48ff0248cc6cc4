//! The H3 cells of many points, mostly without the library's trigonometry.
//!
//! H3 projects each face of an icosahedron onto a plane, and lays a lattice of hexagons on it. A few
//! products and a division tell which hexagon holds a point, and the cell that the library gave for
//! one point of a hexagon is remembered for the others. A point that is near the edge of its hexagon
//! or its face always goes to the library, so every answer is the library's own.

use std::cell::RefCell;
use std::f64::consts::PI;
use std::sync::LazyLock;

use craton_geometry::{Result, Xy};
use h3o::{LatLng, Resolution};
use multiversion::multiversion;

use super::h3;

/// How near to an edge a point may be before the library decides, in radians. It is under a
/// millimetre, and many times the error here and in the library.
const MARGIN: f64 = 1e-10;
/// The cosine of the angle from a face's centre within which the library's arc cosine loses digits.
const NEAR_CENTRE: f64 = 1.0 - 1e-8;
/// A square of `1 << SIDE_BITS` hexagons a side can be remembered whole.
const SIDE_BITS: u32 = 8;
const CHUNK: usize = 256;

/// Identifies a hexagon of a face at a resolution. It is 0 for a point that is too near an edge.
type Key = u64;
type Vector = [f64; 3];

thread_local! {
    static KNOWN_CELLS: RefCell<Vec<(Key, i64)>> = RefCell::new(vec![(0, 0); 1 << (2 * SIDE_BITS)]);
}

/// The lattices of the twenty faces, for each resolution.
static LATTICES: LazyLock<Vec<Vec<Lattice>>> = LazyLock::new(|| {
    let faces = faces();
    let of_level = |level| (0..).zip(&faces).map(|face| Lattice::new(face, level)).collect();
    (0..=u8::from(Resolution::Fifteen)).map(of_level).collect()
});

/// Appends the cell that holds each longitude and latitude.
pub fn append_cells(
    x: &[f64],
    y: &[f64],
    resolution: Resolution,
    out: &mut Vec<i64>,
) -> Result<()> {
    let lattices = &LATTICES[usize::from(u8::from(resolution))];
    let mut keys = [0; CHUNK];
    let mut usual = &lattices[0];
    KNOWN_CELLS.with_borrow_mut(|known| {
        for (x, y) in x.chunks(CHUNK).zip(y.chunks(CHUNK)) {
            // Most data lies on one face, and the rest is found a point at a time.
            usual = nearest(lattices, direction([x[0], y[0]])).unwrap_or(usual);
            find_keys(usual, x, y, &mut keys);
            for ((&x, &y), &key) in x.iter().zip(y).zip(&keys) {
                let key = if key == 0 { key_on_any_face(lattices, [x, y]) } else { key };
                let slot = &mut known[slot_of(key)];
                if key == 0 || slot.0 != key {
                    *slot = (key, h3::id(h3::cell_at([x, y], resolution)?));
                }
                out.push(slot.1);
            }
        }
        Ok(())
    })
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn find_keys(lattice: &Lattice, x: &[f64], y: &[f64], keys: &mut [Key]) {
    let lattice = *lattice;
    for ((key, x), y) in keys.iter_mut().zip(x).zip(y) {
        *key = lattice.key_of(direction([*x, *y]));
    }
}

#[inline(never)]
fn key_on_any_face(lattices: &[Lattice], position: Xy) -> Key {
    let point = direction(position);
    nearest(lattices, point).map_or(0, |lattice| lattice.key_of(point))
}

/// The face that holds `point`, unless it is NaN.
fn nearest(lattices: &[Lattice], point: Vector) -> Option<&Lattice> {
    let mut nearest = None;
    let mut greatest = 0.0;
    for lattice in lattices {
        let closeness = dot(lattice.centre, point);
        if closeness > greatest {
            nearest = Some(lattice);
            greatest = closeness;
        }
    }
    nearest
}

/// The low bits of a key's two coordinates, shifted by its face and resolution.
fn slot_of(key: Key) -> usize {
    let mask = (1 << SIDE_BITS) - 1;
    let lattice = key >> 48;
    let [a, b] = [key + 37 * lattice, (key >> 24) + 101 * lattice].map(|along| along & mask);
    (a << SIDE_BITS | b) as usize
}

/// The hexagons of one face at one resolution.
#[derive(Clone, Copy)]
struct Lattice {
    /// The top bits of its keys, which are not 0.
    number: u64,
    centre: Vector,
    /// The inward normals of the face's edges.
    edges: [Vector; 3],
    /// Their products with a point of the face's plane count hexagons along two axes at 60°.
    axes: [Vector; 2],
    /// [`MARGIN`] in hexagons.
    margin: f64,
}

impl Lattice {
    /// At resolution 0, the corners lie on the lattice's axes, two hexagons from the centre. Each
    /// resolution is √7 times as fine, and the odd ones are turned to the left.
    fn new((face, corners): (u64, &[Vector; 3]), level: u8) -> Self {
        let centre = unit(sum(corners.map(|corner| (1.0, corner))));
        let to_corner = sum([(1.0 / dot(corners[0], centre), corners[0]), (-1.0, centre)]);
        let scale = 2.0 / dot(to_corner, to_corner).sqrt() * 7f64.sqrt().powi(level.into());
        let turn = f64::from(level % 2) * (3.0f64 / 28.0).sqrt().asin();
        let ahead = unit(to_corner);
        let left = cross(centre, unit(to_corner));
        let axis = |angle: f64| {
            let (sine, cosine) = (turn + angle).sin_cos();
            let length = scale / (PI / 3.0).sin();
            sum([(length * cosine, ahead), (length * sine, left)])
        };
        let edge = |side: usize| {
            let normal = unit(cross(corners[side], corners[(side + 1) % 3]));
            sum([(dot(normal, centre).signum(), normal)])
        };
        Self {
            number: u64::from(level) << 5 | (face + 1),
            centre,
            edges: [0, 1, 2].map(edge),
            axes: [axis(-PI / 6.0), axis(PI / 2.0)],
            // The projection stretches by under 2, and a hexagon's edge is half a unit from its centre.
            margin: 4.0 * MARGIN * scale,
        }
    }

    /// The key of the hexagon that holds a point. This has no branches, so that it vectorizes.
    #[inline(always)]
    fn key_of(&self, point: Vector) -> Key {
        /// Adding this constant leaves the nearest integer in the low bits.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let height = dot(self.centre, point);
        let to_plane = 1.0 / height;
        let a = dot(self.axes[0], point) * to_plane;
        let b = dot(self.axes[1], point) * to_plane;
        let c = -a - b;
        let round = |along: f64| (along + ROUNDER) - ROUNDER;
        let i = round(a);
        let j = round(b);
        let k = round(c);
        // Cube rounding: the three coordinates of a centre sum to zero, so the one that was rounded
        // most is recomputed from the others.
        let off_i = (a - i).abs();
        let off_j = (b - j).abs();
        let off_k = (c - k).abs();
        let i = if (off_i > off_j) & (off_i > off_k) { -j - k } else { i };
        let j = if (off_j > off_i) & (off_j > off_k) { -i - k } else { j };

        let a = a - i;
        let b = b - j;
        let limit = 1.0 - self.margin;
        let is_well_inside = ((a - b).abs() < limit)
            & ((a + a + b).abs() < limit)
            & ((a + b + b).abs() < limit)
            & (dot(self.edges[0], point) > MARGIN)
            & (dot(self.edges[1], point) > MARGIN)
            & (dot(self.edges[2], point) > MARGIN)
            & (height < NEAR_CENTRE);
        // A face is under 2^24 hexagons across.
        let bits = |whole: f64| (whole + ROUNDER).to_bits() & 0xff_ffff;
        if is_well_inside { self.number << 48 | bits(j) << 24 | bits(i) } else { 0 }
    }
}

/// The corners of each face. They are the centres of H3's twelve pentagons.
fn faces() -> Vec<[Vector; 3]> {
    let corner = |cell| direction([LatLng::from(cell).lng(), LatLng::from(cell).lat()]);
    let corners: Vec<Vector> = Resolution::Zero.pentagons().map(corner).collect();
    let later_neighbours = |of: usize| {
        let corners = &corners;
        (of + 1..corners.len()).filter(move |other| dot(corners[of], corners[*other]) > 0.0)
    };
    let mut faces = Vec::new();
    for a in 0..corners.len() {
        for b in later_neighbours(a) {
            let thirds = later_neighbours(b).filter(|c| dot(corners[a], corners[*c]) > 0.0);
            faces.extend(thirds.map(|c| [a, b, c].map(|index| corners[index])));
        }
    }
    faces
}

/// The unit vector of a longitude and latitude. It is NaN outside their usual ranges.
#[inline(always)]
fn direction([longitude, latitude]: Xy) -> Vector {
    let is_usual = (longitude.abs() <= 180.0) & (latitude.abs() <= 90.0);
    let (up, out) = sine_cosine(if is_usual { latitude * (PI / 180.0) } else { f64::NAN });
    let (sine, cosine) = sine_cosine(longitude * (PI / 360.0));
    [out * (cosine * cosine - sine * sine), out * 2.0 * sine * cosine, up]
}

/// Taylor's series, which up to a right angle are good to 10^-15. Unlike `sin_cos`, they vectorize.
#[inline(always)]
fn sine_cosine(angle: f64) -> (f64, f64) {
    /// The reciprocal of each factorial.
    const TERMS: [f64; 22] = {
        let mut terms = [1.0; 22];
        let mut power = 1;
        while power < terms.len() {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let mut sine = 0.0;
    let mut cosine = 0.0;
    let square = angle * angle;
    for [even, odd] in TERMS.as_chunks().0.iter().rev() {
        sine = odd - square * sine;
        cosine = even - square * cosine;
    }
    (angle * sine, cosine)
}

#[inline(always)]
fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [(1, 2), (2, 0), (0, 1)].map(|(one, other)| a[one] * b[other] - a[other] * b[one])
}

fn sum<const N: usize>(terms: [(f64, Vector); N]) -> Vector {
    [0, 1, 2].map(|axis| terms.iter().map(|(weight, vector)| weight * vector[axis]).sum())
}

fn unit(vector: Vector) -> Vector {
    sum([(1.0 / dot(vector, vector).sqrt(), vector)])
}

#[cfg(test)]
mod tests {
    use h3o::CellIndex;

    use super::*;

    fn position(location: LatLng) -> Xy {
        [location.lng(), location.lat()]
    }

    /// A cell's centre, so that it is remembered, and then points ever nearer to its corners and
    /// edges, from both sides.
    fn awkward_points(cell: CellIndex) -> Vec<Xy> {
        let centre = position(cell.into());
        let corners = cell.boundary();
        let mut points = vec![centre];
        let middle = direction(centre);
        for (from, to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            for along in [0.0, 0.3] {
                let [from, to] = [from, to].map(|corner| direction(position(*corner)));
                let edge = sum([(1.0 - along, from), (along, to)]);
                for gap in
                    [0.3, 1e-2, 1e-4, 1e-7, 1e-10, 1e-13].into_iter().flat_map(|it| [it, -it])
                {
                    let [x, y, z] = sum([(1.0 - gap, edge), (gap, middle)]);
                    points.push([y.atan2(x), z.atan2(x.hypot(y))].map(f64::to_degrees));
                }
            }
        }
        points
    }

    #[test]
    fn every_cell_is_the_one_that_the_library_gives() {
        // Base cells lie at the centres and corners of the faces, and across their edges.
        let bases = CellIndex::base_cells().map(|cell| position(cell.into()));
        let spread =
            (0..60).map(|step| [(step * 137 % 360) as f64 - 179.7, step as f64 * 3.0 - 89.0]);
        let locations: Vec<Xy> = bases.chain(spread).chain([[180.0, 0.0], [0.0, 90.0]]).collect();
        for resolution in Resolution::range(Resolution::Zero, Resolution::Fifteen) {
            let lattices = &LATTICES[usize::from(u8::from(resolution))];
            let mut total = 0;
            let mut settled = 0;
            for location in locations.iter().skip(usize::from(u8::from(resolution)) % 3).step_by(3)
            {
                let points = awkward_points(h3::cell_at(*location, resolution).unwrap());
                let (x, y): (Vec<_>, Vec<_>) = points.iter().map(|[x, y]| (*x, *y)).unzip();
                let mut found = Vec::new();
                append_cells(&x, &y, resolution, &mut found).unwrap();
                for (point, found) in points.iter().zip(found) {
                    let expected = h3::cell_at(*point, resolution).unwrap();
                    assert_eq!(found, h3::id(expected), "{point:?} at {resolution}");
                    total += 1;
                    settled += usize::from(key_on_any_face(lattices, *point) != 0);
                }
            }
            assert!(5 * settled > total, "{settled} of {total} had a key at {resolution}");
        }
    }
}
