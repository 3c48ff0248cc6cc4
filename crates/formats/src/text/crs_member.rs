//! The `crs` member of GeoJSON before RFC 7946, and Esri's `spatialReference`.

use craton_types::Crs;

use crate::error::{ParseError, excerpt};

/// Reads `crs` members, which some programs repeat in every geometry.
pub struct CrsMembers {
    is_overridden: bool,
    last: String,
}

impl CrsMembers {
    pub fn new(is_overridden: bool) -> Self {
        Self { is_overridden, last: String::new() }
    }

    /// The CRS that a member's JSON text names. Gives `None` if the member is null or repeats the
    /// previous one, or if the user has overridden the CRS.
    pub fn read_if_new(&mut self, member: &str) -> Result<Option<Crs>, ParseError> {
        if self.is_overridden || member == "null" || member == self.last {
            return Ok(None);
        }
        member.clone_into(&mut self.last);
        let crs = Crs::from_geojson(member).or_else(|| from_esri(member)).ok_or_else(|| {
            ParseError::new(format!("the crs member {} names no known CRS", excerpt(member)))
                .help("name the CRS yourself, as in read(..., crs => 'EPSG:27700')")
        });
        crs.map(Some)
    }
}

/// The CRS that an Esri `spatialReference` names.
fn from_esri(member: &str) -> Option<Crs> {
    let member: serde_json::Value = serde_json::from_str(member).ok()?;
    match member["latestWkid"].as_i64().or(member["wkid"].as_i64()) {
        // These are Esri's own numbers for Web Mercator.
        Some(102_100 | 102_113) => Crs::from_srid(3857),
        Some(srid) => Crs::from_srid(srid),
        None => Crs::parse(member["wkt"].as_str()?).ok()?,
    }
}
