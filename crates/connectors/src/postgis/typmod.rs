//! The modifiers of PostGIS's types, as in `geometry(PolygonZ, 4326)`.

use craton_geometry::{Dimensions, Geometry, Kind};
use craton_types::{query_error, unwrap_wkb};
use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;

/// The SRID in a column's type modifier, which is the 21 bits above the low eight.
pub fn declared_srid(modifier: i32) -> Option<i32> {
    let srid = (modifier >> 8) & 0x1f_ffff;
    (modifier >= 0 && srid > 0).then_some(srid)
}

/// What the geometries of a column have in common so far, which is all that its type may declare.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CommonShape {
    /// There has been no geometry.
    #[default]
    Unseen,
    /// They have these dimensions, and this kind if one is given.
    Alike(Option<Kind>, Dimensions),
    /// Their dimensions differ, which no modifier allows.
    Mixed,
}

impl CommonShape {
    /// What these geometries have in common with those so far.
    pub fn with(mut self, geometries: &ArrayRef) -> Result<Self> {
        for bytes in unwrap_wkb(geometries)?.iter().flatten() {
            let geometry = Geometry::reopen(bytes).map_err(query_error)?;
            self = match self {
                Self::Unseen => Self::Alike(Some(geometry.kind()), geometry.dimensions()),
                Self::Alike(kind, dimensions) if dimensions == geometry.dimensions() => {
                    Self::Alike(kind.filter(|kind| *kind == geometry.kind()), dimensions)
                }
                _ => Self::Mixed,
            };
        }
        Ok(self)
    }

    /// The modifiers as SQL, with their brackets.
    pub fn modifiers(self, srid: Option<i32>) -> String {
        let (kind, dimensions) = match (self, srid) {
            (Self::Mixed, _) | (Self::Unseen, None) => return String::new(),
            (Self::Unseen, _) => (None, Dimensions::Xy),
            (Self::Alike(kind, dimensions), _) => (kind, dimensions),
        };
        let z = if dimensions.has_z() { "Z" } else { "" };
        let m = if dimensions.has_m() { "M" } else { "" };
        format!("({}{z}{m}, {})", kind.map_or("Geometry", Kind::name), srid.unwrap_or_default())
    }
}
