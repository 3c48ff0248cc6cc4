//! Validity, repair, and the one policy for invalid geometry in overlay and dissolve.

use std::cmp::Ordering;
use std::str::FromStr;

use geos::{Geom, MakeValidMethod, MakeValidParams};

use crate::topology::{finite_to_geos, from_geos_as, to_geos};
use crate::{
    Bounded, Coords, Geometry, GeometryError, Kind, Result, Shape, Wkb, construct, edit, measure,
    options, orientation,
};

/// What overlay and dissolve do with a geometry that is not valid.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum InvalidGeometry {
    /// Fail, with the reason and the place.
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
    if is_plainly_valid(geometry) || copy.is_valid()? {
        return Ok(copy);
    }
    match policy {
        InvalidGeometry::Error => {
            let fix = "repair it with ST_MakeValid, or SET craton.invalid_geometry = 'repair'";
            Err(refusal(geometry, &copy.is_valid_reason()?, fix))
        }
        InvalidGeometry::Repair => {
            Repair { method: MakeValidMethod::Structure, keeps_collapsed: false }.in_geos(&copy)
        }
    }
}

/// Refuses a geometry that is not valid, whatever the policy.
pub fn check(geometry: Geometry<'_>) -> Result<()> {
    fault(geometry)?
        .map_or(Ok(()), |fault| Err(refusal(geometry, &fault, "repair it with ST_MakeValid")))
}

fn refusal(geometry: Geometry<'_>, fault: &str, fix: &str) -> GeometryError {
    let fault = match fault.trim_end_matches(']').split_once('[') {
        Some((reason, place)) => format!("{} at ({place})", reason.to_lowercase()),
        None => fault.to_lowercase(),
    };
    GeometryError::new(format!("a {} is not valid: {fault}\nhelp: {fix}", geometry.kind().name()))
}

/// Why and where `geometry` is not valid, as in `Self-intersection[1 1]`.
pub fn fault(geometry: Geometry<'_>) -> Result<Option<String>> {
    if Bounded::new(geometry).is_finite && is_plainly_valid(geometry) {
        return Ok(None);
    }
    Ok(Some(to_geos(geometry)?.is_valid_reason()?).filter(|report| report != "Valid Geometry"))
}

/// Whether one pass proves a finite geometry valid. `false` proves nothing.
fn is_plainly_valid(geometry: Geometry<'_>) -> bool {
    match geometry.shape() {
        Shape::Point(_) => true,
        Shape::LineString(line) => line.positions().any(|position| position != line.xy(0)),
        Shape::Polygon(mut rings) => {
            rings.len() == 1 && rings.all(|shell| is_star_shaped(shell, geometry))
        }
        Shape::Collection(mut members) => {
            (geometry.kind() != Kind::MultiPolygon || members.len() == 1)
                && members.all(is_plainly_valid)
        }
    }
}

/// Whether the shell goes round the polygon's centroid exactly once and never turns back, in which
/// case no two of its edges can meet but at their shared vertex.
fn is_star_shaped(shell: Coords<'_>, polygon: Geometry<'_>) -> bool {
    let center =
        measure::centroid(polygon).filter(|center| center.iter().all(|value| value.is_finite()));
    let Some(center) = center else { return false };
    let (mut direction, mut rises) = (None, 0);
    for (a, b) in shell.positions().zip(shell.positions().skip(1)).filter(|(a, b)| a != b) {
        let side = orientation::side(a, b, center);
        if side == Ordering::Equal || *direction.get_or_insert(side) != side {
            return false;
        }
        rises += usize::from(a[1] <= center[1] && center[1] < b[1]);
    }
    rises == 1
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
    /// A valid form of `geometry`, which is itself if it is valid. A collection stays a collection.
    pub fn apply(self, geometry: Geometry<'_>) -> Result<Wkb> {
        if fault(geometry)?.is_none() {
            return Ok(geometry.into());
        }
        let finite = edit::remove_non_finite(geometry);
        let repaired =
            from_geos_as(&self.in_geos(&finite_to_geos(finite.view()?)?)?, geometry.dimensions())?;
        let view = repaired.view()?;
        let has_lost_collection = geometry.kind().is_collection() && !view.kind().is_collection();
        Ok(if has_lost_collection { construct::collect(&[view]) } else { repaired })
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
    use crate::{Coord, Dimensions};

    #[test]
    fn geos_agrees_with_every_proof_of_validity() {
        let (mut random, mut proved) = (StdRng::seed_from_u64(2), 0);
        for _ in 0..20_000 {
            let count = random.random_range(1..9);
            let mut ordinate = || f64::from(random.random_range(0..5));
            let ring: Vec<_> = (0..count).map(|_| Coord::xy(ordinate(), ordinate())).collect();
            let polygon = Wkb::polygon(Dimensions::Xy, ring.iter().chain(&ring[..1]).copied());
            let polygon = polygon.view().unwrap();
            if is_plainly_valid(polygon) {
                assert!(to_geos(polygon).unwrap().is_valid().unwrap(), "{ring:?}");
                proved += 1;
            }
        }
        assert!(proved > 1000);
    }
}
