//! Validity, repair, and the one policy for invalid geometry in overlay and dissolve.

use std::str::FromStr;

use geos::{Geom, MakeValidMethod, MakeValidParams};

use crate::edge_index::EdgeIndex;
use crate::topology::{finite_to_geos, from_geos_as, to_geos};
use crate::{
    Bounded, Geometry, GeometryError, Result, Shape, Wkb, construct, edit, limit, options,
};

/// What overlay and dissolve do with a geometry that is not valid.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum InvalidGeometry {
    /// Fail, with the reason and the location.
    #[default]
    Error,
    /// Repair it first, keeping polygons polygons.
    Repair,
}

/// `geometry` as an operand of overlay or dissolve: in GEOS, and valid.
///
/// A NaN or an infinity is refused under either policy, since repair would drop the vertex.
pub fn operand(geometry: Geometry<'_>, policy: InvalidGeometry) -> Result<geos::Geometry> {
    let copy = finite_to_geos(geometry)?;
    if is_provably_valid(geometry) || copy.is_valid()? {
        return Ok(copy);
    }
    match policy {
        InvalidGeometry::Error => Err(invalid_operand(geometry, &copy.is_valid_reason()?)),
        InvalidGeometry::Repair => {
            Repair { method: MakeValidMethod::Structure, keeps_collapsed: false }.in_geos(&copy)
        }
    }
}

/// The error for an operand that is not valid, for a `reason` such as [`invalid_reason`] gives.
pub fn invalid_operand(geometry: Geometry<'_>, reason: &str) -> GeometryError {
    let fix = "repair it with ST_MakeValid, or SET craton.invalid_geometry = 'repair'";
    invalid_geometry_error(geometry, reason, fix)
}

/// Refuses a geometry that is not valid, whatever the policy.
pub fn check(geometry: Geometry<'_>) -> Result<()> {
    invalid_reason(geometry)?.map_or(Ok(()), |reason| {
        Err(invalid_geometry_error(geometry, &reason, "repair it with ST_MakeValid"))
    })
}

fn invalid_geometry_error(geometry: Geometry<'_>, reason: &str, fix: &str) -> GeometryError {
    let reason = match reason.trim_end_matches(']').split_once('[') {
        Some((reason, location)) => format!("{} at ({location})", reason.to_lowercase()),
        None => reason.to_lowercase(),
    };
    GeometryError::new(format!("a {} is not valid: {reason}\nhelp: {fix}", geometry.kind().name()))
}

/// Why and where `geometry` is not valid, as in `Self-intersection[1 1]`.
pub fn invalid_reason(geometry: Geometry<'_>) -> Result<Option<String>> {
    if Bounded::new(geometry).is_finite && is_provably_valid(geometry) {
        return Ok(None);
    }
    Ok(Some(to_geos(geometry)?.is_valid_reason()?).filter(|report| report != "Valid Geometry"))
}

pub(crate) fn is_valid_in_geos(geometry: Geometry<'_>) -> bool {
    to_geos(geometry).is_ok_and(|copy| copy.is_valid() == Ok(true))
}

/// Whether a finite geometry can be proved valid without GEOS. `false` proves nothing.
pub(crate) fn is_provably_valid(geometry: Geometry<'_>) -> bool {
    match geometry.shape() {
        Shape::Point(_) => true,
        Shape::LineString(line) => line.positions().any(|position| position != line.xy(0)),
        Shape::Collection(mut members) if !geometry.kind().is_area() => {
            members.all(is_provably_valid)
        }
        _ => !geometry.is_empty() && is_provably_valid_area(geometry, &EdgeIndex::new(geometry)),
    }
}

/// The same for polygons that are not all empty, with their edge index.
pub(crate) fn is_provably_valid_area(area: Geometry<'_>, edge_index: &EdgeIndex) -> bool {
    let mut has_whole_rings = true;
    area.for_each_sequence(|ring| has_whole_rings &= ring.len() >= 4);
    let indexed_edges = edge_index.with(area);
    has_whole_rings && indexed_edges.is_simple() && indexed_edges.are_rings_well_nested()
}

/// Whether `geometry` has no point at which it crosses or touches itself, other than where lines end.
pub fn is_simple(geometry: Geometry<'_>) -> Result<bool> {
    Ok(geometry.as_point().is_some()
        || is_provably_simple(geometry)?
        || to_geos(geometry)?.is_simple()?)
}

/// Whether it can be proved without GEOS that no edges meet, except each with the next.
pub(crate) fn is_provably_simple(geometry: Geometry<'_>) -> Result<bool> {
    Ok(!limit::coordinates(geometry)?.bounds.is_empty()
        && EdgeIndex::new(geometry).with(geometry).is_simple())
}

/// A way to make geometry valid. It is read from text such as `method=structure`.
#[derive(Debug, Clone, Copy)]
pub struct Repair {
    method: MakeValidMethod,
    keeps_collapsed: bool,
}

impl Default for Repair {
    fn default() -> Self {
        Self { method: MakeValidMethod::Linework, keeps_collapsed: true }
    }
}

impl FromStr for Repair {
    type Err = GeometryError;

    fn from_str(text: &str) -> Result<Self> {
        let mut repair = Self::default();
        options::read(
            text,
            "method=linework|structure and keepcollapsed=true|false",
            |key, value| {
                match (key, value) {
                    ("method", "linework") => repair.method = MakeValidMethod::Linework,
                    ("method", "structure") => repair.method = MakeValidMethod::Structure,
                    ("keepcollapsed", _) => repair.keeps_collapsed = value.parse().ok()?,
                    _ => return None,
                }
                Some(())
            },
        )?;
        Ok(repair)
    }
}

impl Repair {
    /// A valid form of `geometry`, or `None` if it is valid. A collection stays a collection.
    pub fn apply(self, geometry: Geometry<'_>) -> Result<Option<Wkb>> {
        if invalid_reason(geometry)?.is_none() {
            return Ok(None);
        }
        let finite = edit::remove_non_finite(geometry);
        let repaired =
            from_geos_as(&self.in_geos(&finite_to_geos(finite.view()?)?)?, geometry.dimensions())?;
        let view = repaired.view()?;
        let has_lost_collection = geometry.kind().is_collection() && !view.kind().is_collection();
        Ok(Some(if has_lost_collection { construct::collect(&[view]) } else { repaired }))
    }

    fn in_geos(self, geometry: &geos::Geometry) -> Result<geos::Geometry> {
        let parameters =
            MakeValidParams::builder().method(self.method).keep_collapsed(self.keeps_collapsed);
        Ok(geometry.make_valid_with_params(&parameters.build()?)?)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::scenes::{Ring, lattice_ring, multipolygon, ragged_ring};

    #[test]
    fn geos_agrees_with_every_proof() {
        let random = &mut StdRng::seed_from_u64(2);
        let mut proved = [0; 3];
        for case in 0..30_000 {
            let ring = |random: &mut StdRng| match case % 3 {
                0 => lattice_ring(random),
                _ => ragged_ring(random, if case % 30 == 1 { 70 } else { 5 }),
            };
            let polygon = |random: &mut StdRng| -> Vec<Ring> {
                (0..random.random_range(1..3)).map(|_| ring(random)).collect()
            };
            let polygons: Vec<_> =
                (0..random.random_range(1..3)).map(|_| polygon(random)).collect();
            let area = multipolygon(&polygons);
            let area = area.view().unwrap();
            if is_provably_valid(area) {
                assert!(to_geos(area).unwrap().is_valid().unwrap(), "{polygons:?}");
                proved[polygons.concat().len().min(3) - 1] += 1;
            }
            let open = &polygons[0][0][case % 2..];
            let line = Wkb::line(crate::Dimensions::Xy, open.iter().copied());
            if is_provably_simple(line.view().unwrap()).unwrap() {
                assert!(to_geos(line.view().unwrap()).unwrap().is_simple().unwrap(), "{open:?}");
            }
        }
        assert!(proved.iter().all(|count| *count > 30), "{proved:?}");
    }
}
