//! Densification: turning edges of any kind into short steps in longitude and latitude, by adaptive
//! subdivision.

use super::arc::{self, Arc, unit_vector};
use super::arc_index::check_edges;
use super::ring::{eastward, is_pole};
use super::{Ellipsoid, check};
use crate::{Bounded, Bounds, Coord, Geometry, GeometryError, Result, Wkb, Xy, edit, measure};

/// The most vertices that densifying one geometry may add.
const MAX_ADDED: usize = 5_000_000;

/// The curve that an edge follows between its two vertices.
#[derive(Clone, Copy)]
pub enum EdgeModel<'a> {
    /// The great circle.
    Arc,
    /// Straight in longitude and latitude.
    Straight,
    /// Straight in a projection, whose positions the function turns into longitude and latitude.
    Projected(&'a dyn Fn(&mut [Xy]) -> Result<()>),
}

impl EdgeModel<'_> {
    /// The geometry in longitude and latitude, without Z or M, in edges so short that taking them
    /// as arcs or as straight moves them by no more than about `tolerance` metres.
    pub fn densify(self, geometry: Geometry<'_>, tolerance: f64) -> Result<Wkb> {
        match self {
            Self::Arc => check_edges(geometry)?,
            Self::Straight => {
                check(geometry).and_then(|()| check_width(&Bounded::new(geometry).bounds))?
            }
            Self::Projected(_) => Bounded::new(geometry).check_finite()?,
        }
        let flat = edit::flatten(geometry);
        let mut budget = MAX_ADDED;
        let mut first_error = None;
        let densified = edit::rebuild(flat.view()?, |_, path, out| {
            if first_error.is_none() {
                match self.densify_path(path.positions().collect(), tolerance, &mut budget) {
                    Ok(steps) => out.extend(steps.into_iter().map(|[x, y]| Coord::xy(x, y))),
                    Err(error) => first_error = Some(error),
                }
            }
        });
        first_error.map_or(Ok(densified), Err)
    }

    /// The position `fraction` of the way along an edge, in the edge's own coordinates.
    pub(super) fn between(self, from: Xy, to: Xy, fraction: f64) -> Xy {
        let linear = |axis: usize| from[axis] + fraction * (to[axis] - from[axis]);
        match self {
            Self::Arc if from[0] == to[0] || is_pole(from) => [to[0], linear(1)],
            Self::Arc if is_pole(to) => [from[0], linear(1)],
            Self::Arc => arc::position(Arc(unit_vector(from), unit_vector(to)).at(fraction)),
            _ => [linear(0), linear(1)],
        }
    }

    /// Cuts edges in rounds, so that each round's new vertices are unprojected together.
    fn densify_path(
        self,
        mut path: Vec<Xy>,
        tolerance: f64,
        budget: &mut usize,
    ) -> Result<Vec<Xy>> {
        // An edge through a pole never looks straight, but is microscopic after this many rounds.
        const ROUNDS: usize = 12;
        let mut lon_lat = self.to_lon_lat(&path)?;
        for _ in 0..ROUNDS {
            let ends = path.array_windows().zip(lon_lat.array_windows());
            let pieces: Vec<usize> =
                ends.map(|(own, lon_lat)| self.pieces(*own, *lon_lat, tolerance)).collect();
            let added = pieces.iter().sum::<usize>() - pieces.len();
            if added == 0 {
                break;
            }
            *budget = budget.checked_sub(added).ok_or_else(too_long)?;
            let mut finer = Vec::with_capacity(path.len() + added);
            for (&[from, to], count) in path.array_windows().zip(pieces) {
                finer.push(from);
                finer.extend((1..count).map(|at| self.between(from, to, at as f64 / count as f64)));
            }
            finer.extend(path.last());
            lon_lat = self.to_lon_lat(&finer)?;
            path = finer;
        }
        Ok(lon_lat)
    }

    fn to_lon_lat(self, path: &[Xy]) -> Result<Vec<Xy>> {
        let mut lon_lat = path.to_vec();
        if let Self::Projected(unproject) = self {
            unproject(&mut lon_lat)?;
        }
        Ok(lon_lat)
    }

    /// The number of pieces to cut an edge into in this round, given its ends in its own CRS and in
    /// longitude and latitude.
    fn pieces(self, [start, end]: [Xy; 2], [from, to]: [Xy; 2], tolerance: f64) -> usize {
        // The ends of an edge that goes right round the globe look close together.
        let longest = match self {
            Self::Arc => f64::INFINITY,
            Self::Straight => 45.0,
            Self::Projected(_) => 1e6,
        };
        let east = eastward(from, to).to_radians().abs();
        let parallel = from[1].abs().min(to[1].abs()).to_radians().cos();
        let angle = measure::distance([0.0; 2], [east * parallel, (to[1] - from[1]).to_radians()]);
        // An edge bends as the meridians converge and as the globe curves.
        let deviation = Ellipsoid::SPHERE.equatorial_radius * angle * (east + angle) / 4.0;
        let count = (deviation / tolerance).sqrt().max(measure::distance(start, end) / longest);
        (count.ceil() as usize).clamp(1, 16)
    }
}

/// Straight edges between wild longitudes would wind round the globe without end.
pub(super) fn check_width(Bounds { min, max }: &Bounds) -> Result<()> {
    if max[0] - min[0] <= 720.0 {
        return Ok(());
    }
    Err(GeometryError::new(format!(
        "longitudes from {} to {} go round the globe more than twice\n\
         help: if the coordinates are projected, name their CRS with ST_SetSRID",
        min[0], max[0]
    )))
}

fn too_long() -> GeometryError {
    GeometryError::new(format!(
        "following the edges closely enough would take over {MAX_ADDED} vertices\n\
         help: cut the geometry into pieces with ST_Subdivide, or work at a coarser scale"
    ))
}
