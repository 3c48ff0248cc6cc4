//! Copies of a geometry with its coordinates changed. Z and M go with their vertices.

mod affine;
mod reshape;
mod simplify;
mod vertices;

pub use affine::Affine;
pub use reshape::{chaikin, extend, quantize, remove_small_parts};
pub use simplify::{douglas_peucker, douglas_peucker_by, remove_repeated, visvalingam};
pub use vertices::{Grid, remove_non_finite, segmentize, segmentize_by, snap_to_grid};

use crate::{Coord, Coords, Dimensions, Geometry, Kind, Shape, Wkb, WkbWriter, measure};

/// What a run of coordinates is to its geometry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Role {
    Point,
    Line,
    Shell,
    Hole,
}

impl Role {
    fn of_ring(index: usize) -> Self {
        if index == 0 { Self::Shell } else { Self::Hole }
    }

    /// The fewest vertices that it can have.
    fn least(self) -> usize {
        match self {
            Self::Point => 1,
            Self::Line => 2,
            Self::Shell | Self::Hole => 4,
        }
    }
}

/// Visits each point, line and ring that is not empty.
#[inline]
fn for_each_path<'a>(geometry: Geometry<'a>, mut visit: impl FnMut(Role, Coords<'a>)) {
    let mut visit = |role, coords: Coords<'a>| {
        if !coords.is_empty() {
            visit(role, coords);
        }
    };
    geometry.for_each_part(&mut |part| match part.shape() {
        Shape::Point(coords) => visit(Role::Point, coords),
        Shape::LineString(coords) => visit(Role::Line, coords),
        Shape::Polygon(rings) => {
            rings.enumerate().for_each(|(index, ring)| visit(Role::of_ring(index), ring));
        }
        Shape::Collection(_) => {}
    });
}

/// Appends a copy in which `edit` has overwritten the bytes of each point, line and ring.
#[inline]
fn append_overwritten(
    geometry: Geometry<'_>,
    out: &mut Vec<u8>,
    mut edit: impl FnMut(Role, Coords<'_>, &mut [u8]),
) {
    let start = out.len();
    out.extend_from_slice(geometry.bytes());
    let copy = &mut out[start..];
    for_each_path(geometry, |role, coords| {
        let start = coords.bytes().as_ptr().addr() - geometry.bytes().as_ptr().addr();
        edit(role, coords, &mut copy[start..][..coords.bytes().len()]);
    });
}

/// A copy with `change` applied to every coordinate. An ordinate that the geometry lacks is 0 going
/// in, and ignored coming out.
pub fn map(geometry: Geometry<'_>, change: impl Fn(Coord) -> Coord) -> Wkb {
    Wkb::appended(|out| append_mapped(geometry, out, change))
}

/// Appends what [`map`] returns.
#[inline(always)]
pub fn append_mapped(geometry: Geometry<'_>, out: &mut Vec<u8>, change: impl Fn(Coord) -> Coord) {
    if let Some(point) = geometry.as_point() {
        return WkbWriter::new(out, geometry.dimensions()).point(change(point));
    }
    append_overwritten(geometry, out, |_, coords, bytes| match coords.dimensions() {
        Dimensions::Xy => map_ordinates(bytes, |[x, y]| change(Coord::xy(x, y)).position()),
        Dimensions::Xyz => map_ordinates(bytes, |[x, y, z]| {
            let Coord { x, y, z, .. } = change(Coord { x, y, z, m: 0.0 });
            [x, y, z]
        }),
        Dimensions::Xym => map_ordinates(bytes, |[x, y, m]| {
            let Coord { x, y, m, .. } = change(Coord { x, y, z: 0.0, m });
            [x, y, m]
        }),
        Dimensions::Xyzm => map_ordinates(bytes, |[x, y, z, m]| {
            let Coord { x, y, z, m } = change(Coord { x, y, z, m });
            [x, y, z, m]
        }),
    })
}

#[inline]
fn map_ordinates<const N: usize>(bytes: &mut [u8], change: impl Fn([f64; N]) -> [f64; N]) {
    for coord in bytes.as_chunks_mut::<8>().0.as_chunks_mut::<N>().0 {
        *coord = change(coord.map(f64::from_le_bytes)).map(f64::to_le_bytes);
    }
}

fn reverse_path(bytes: &mut [u8], dimensions: Dimensions) {
    match dimensions {
        Dimensions::Xy => bytes.as_chunks_mut::<16>().0.reverse(),
        Dimensions::Xyz | Dimensions::Xym => bytes.as_chunks_mut::<24>().0.reverse(),
        Dimensions::Xyzm => bytes.as_chunks_mut::<32>().0.reverse(),
    }
}

/// Appends a copy with each line and ring running the other way.
#[inline]
pub fn append_reversed(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    append_overwritten(geometry, out, |_, coords, bytes| reverse_path(bytes, coords.dimensions()));
}

/// The way that a polygon's shell runs. Its holes run the other way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Winding {
    Clockwise,
    Counterclockwise,
}

impl Winding {
    fn is_broken_by(self, role: Role, path: Coords<'_>) -> bool {
        let should_be_clockwise = (self == Self::Clockwise) == (role == Role::Shell);
        matches!(role, Role::Shell | Role::Hole)
            && (measure::signed_area(path) > 0.0) == should_be_clockwise
    }

    /// Whether every polygon of `geometry` is wound this way.
    pub fn holds_for(self, geometry: Geometry<'_>) -> bool {
        let mut holds = true;
        for_each_path(geometry, |role, path| holds &= !self.is_broken_by(role, path));
        holds
    }

    /// A copy with every polygon wound this way.
    pub fn apply(self, geometry: Geometry<'_>) -> Wkb {
        let wind = |role, path: Coords<'_>, bytes: &mut [u8]| {
            if self.is_broken_by(role, path) {
                reverse_path(bytes, path.dimensions());
            }
        };
        Wkb::appended(|out| append_overwritten(geometry, out, wind))
    }
}

/// A copy with neither Z nor M.
pub fn flatten(geometry: Geometry<'_>) -> Wkb {
    Wkb::build(Dimensions::Xy, |writer| writer.geometry(geometry))
}

/// A copy in which each height that is NaN lies evenly between the known ones on its line or ring,
/// or is the nearest of them at an end. Where none is known it is `default`.
pub(crate) fn fill_heights(geometry: Geometry<'_>, default: f64) -> Wkb {
    rebuild(geometry, |role, path, out| {
        out.extend(path.iter());
        let known: Vec<_> = (0..out.len()).filter(|index| !out[*index].z.is_nan()).collect();
        for (&from, &to) in known.iter().zip(known.iter().skip(1)) {
            let step = |index: usize| measure::distance(path.xy(index - 1), path.xy(index));
            let length: f64 = (from + 1..=to).map(step).sum();
            let mut along: f64 = 0.0;
            for index in from + 1..to {
                along += step(index);
                let share = if length > 0.0 { along / length } else { 0.0 };
                out[index].z = out[from].toward(out[to], share).z;
            }
        }
        let [first, last] =
            [known.first(), known.last()].map(|end| end.map_or(default, |index| out[*index].z));
        // A ring must end at the height at which it starts.
        let last = if role == Role::Line { last } else { first };
        for (index, coord) in out.iter_mut().enumerate().filter(|(_, coord)| coord.z.is_nan()) {
            coord.z = if known.first().is_some_and(|known| index < *known) { first } else { last };
        }
    })
}

/// A copy in which each point, line and ring has the coordinates that `path` appends for it.
///
/// One that is given none is gone: a polygon goes with its shell, and a collection loses the member.
pub fn rebuild(
    geometry: Geometry<'_>,
    mut path: impl FnMut(Role, Coords<'_>, &mut Vec<Coord>),
) -> Wkb {
    let mut bytes = Vec::with_capacity(geometry.bytes().len());
    let mut writer = WkbWriter::new(&mut bytes, geometry.dimensions());
    write_paths(geometry, &mut writer, &mut path);
    Wkb(bytes)
}

/// Returns whether the geometry lost all of its coordinates.
fn write_paths(
    geometry: Geometry<'_>,
    writer: &mut WkbWriter<'_>,
    path: &mut impl FnMut(Role, Coords<'_>, &mut Vec<Coord>),
) -> bool {
    let mut new_path = |role, coords: Coords<'_>| {
        let mut new = Vec::with_capacity(coords.len());
        if !coords.is_empty() {
            path(role, coords, &mut new);
        }
        new
    };
    writer.header(geometry.kind());
    let index = (geometry.kind() != Kind::Point).then(|| writer.reserve_count());
    let mut count = 0;
    match geometry.shape() {
        Shape::Point(coords) => {
            let new = new_path(Role::Point, coords);
            writer.coord(new.first().copied().unwrap_or(Coord::EMPTY));
            count = new.len();
        }
        Shape::LineString(coords) => {
            let new = new_path(Role::Line, coords);
            new.iter().for_each(|coord| writer.coord(*coord));
            count = new.len();
        }
        Shape::Polygon(rings) => {
            for (index, ring) in rings.enumerate() {
                match new_path(Role::of_ring(index), ring) {
                    new if !new.is_empty() => writer.path(new),
                    _ if index == 0 => break,
                    _ => continue,
                }
                count += 1;
            }
        }
        Shape::Collection(members) => {
            for member in members {
                let start = writer.end();
                if write_paths(member, writer, path) {
                    writer.rewind(start)
                } else {
                    count += 1;
                }
            }
        }
    }
    index.into_iter().for_each(|index| writer.set_count(index, count));
    count == 0 && !geometry.is_empty()
}
