//! Validity, repair, and the one policy for invalid geometry in overlay and dissolve.

use geos::{Geom, MakeValidMethod, MakeValidParams};

use crate::topology::to_geos;
use crate::{Bounded, Geometry, GeometryError, Result};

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
    Bounded::new(geometry).check_finite()?;
    let copy = to_geos(geometry)?;
    if copy.is_valid()? {
        return Ok(copy);
    }
    match policy {
        InvalidGeometry::Error => Err(refusal(geometry, &copy.is_valid_reason()?)),
        InvalidGeometry::Repair => {
            let structure = MakeValidParams::builder().method(MakeValidMethod::Structure);
            Ok(copy.make_valid_with_params(&structure.keep_collapsed(false).build()?)?)
        }
    }
}

/// The error for GEOS's `report`, which reads like `Self-intersection[1 1]`.
fn refusal(geometry: Geometry<'_>, report: &str) -> GeometryError {
    let fault = match report.trim_end_matches(']').split_once('[') {
        Some((reason, place)) => format!("{} at ({place})", reason.to_lowercase()),
        None => report.to_lowercase(),
    };
    GeometryError::new(format!(
        "a {} is not valid: {fault}\n\
         help: repair it with ST_MakeValid, or SET craton.invalid_geometry = 'repair'",
        geometry.kind().name()
    ))
}
