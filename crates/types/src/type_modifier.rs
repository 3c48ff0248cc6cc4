//! The first modifier of PostGIS's `geometry(PointZ, 4326)`.

use std::fmt;
use std::str::FromStr;

use craton_geometry::{Dimensions, Geometry, GeometryError, Kind, Result, Wkb};

const SUFFIXES: [(&str, Dimensions); 4] = [
    ("", Dimensions::Xy),
    ("Z", Dimensions::Xyz),
    ("M", Dimensions::Xym),
    ("ZM", Dimensions::Xyzm),
];

/// A geometry type with its dimensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TypeModifier {
    /// It is `None` for any type.
    kind: Option<Kind>,
    dimensions: Dimensions,
}

impl TypeModifier {
    /// Appends a geometry that fits, and refuses any other.
    pub fn append(self, geometry: Geometry<'_>, out: &mut Vec<u8>) -> Result<()> {
        let found = Self { kind: Some(geometry.kind()), dimensions: geometry.dimensions() };
        let fits = |kind| self == Self { kind, ..found };
        if fits(found.kind) || fits(None) {
            out.extend_from_slice(geometry.bytes());
        } else if found.kind == Some(Kind::MultiPoint)
            && geometry.is_empty()
            && fits(Some(Kind::Point))
        {
            // Some programs write an empty point so, and PostGIS reads it as one.
            out.extend(Wkb::empty(Kind::Point, self.dimensions).0);
        } else {
            return Err(GeometryError::new(format!(
                "the geometry type {found} does not match the type {self}\n\
                 help: convert it first, as with ST_Multi or ST_Force2D, or use TRY_CAST to get NULL"
            )));
        }
        Ok(())
    }
}

impl FromStr for TypeModifier {
    type Err = GeometryError;

    fn from_str(text: &str) -> Result<Self> {
        let kinds = Kind::ALL.map(Some).into_iter().chain([None]);
        let mut all =
            kinds.flat_map(|kind| SUFFIXES.map(|(_, dimensions)| Self { kind, dimensions }));
        all.find(|modifier| modifier.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(
            || {
                GeometryError::new(format!(
                    "{text:?} is not a geometry type\n\
                 help: write one such as Point, MultiPolygon, LineStringZ or Geometry"
                ))
            },
        )
    }
}

impl fmt::Display for TypeModifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.map_or("Geometry", Kind::name))?;
        let suffix = SUFFIXES.iter().find(|(_, dimensions)| *dimensions == self.dimensions);
        f.write_str(suffix.map_or("", |(suffix, _)| suffix))
    }
}
