//! The identity of a coordinate reference system.

mod cache;
mod file_ban;
mod kind;
mod proj;
mod projection;

mod transformation;
mod wgs84;

use std::fmt;
use std::sync::Arc;

use craton_gdal::SpatialRef;
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err, plan_err};
use serde_json::Value;

use cache::Cache;

pub(crate) use file_ban::FileBan;
pub use kind::CrsKind;
pub use transformation::Transformation;

const LON_LAT: &str = "EPSG:4326";

/// A known coordinate reference system, in which x is always longitude or easting.
///
/// It is `AUTHORITY:CODE` where PROJ knows of such a code, and otherwise the whole definition. Two
/// are the same CRS when these texts are equal. `OGC:CRS84` is `EPSG:4326`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Crs(Arc<str>);

impl Crs {
    /// WGS 84 longitude and latitude.
    pub fn lon_lat() -> Self {
        Self(LON_LAT.into())
    }

    /// The CRS that PostGIS numbers `srid`. Zero and below are the unknown CRS.
    pub fn from_srid(srid: i64) -> Option<Self> {
        let authority = match srid {
            ..=0 => return None,
            37_001..=37_999 | 53_000..=54_999 | 102_000..=104_999 => "ESRI",
            _ => "EPSG",
        };
        Some(Self(format!("{authority}:{srid}").into()))
    }

    /// Reads an SRID, `AUTHORITY:CODE` in any letter case, an OGC URN or URL, PROJJSON, WKT or a
    /// PROJ string. SRID 0 gives `None`.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let text = text.trim();
        if let Ok(srid) = text.parse() {
            return Ok(Self::from_srid(srid));
        }
        if text.starts_with('{') {
            return match serde_json::from_str(text) {
                Ok(projjson) => Self::from_projjson(&projjson),
                Err(cause) => plan_err!("the CRS is not valid PROJJSON: {cause}"),
            };
        }
        if text.starts_with('+') || text.ends_with(']') {
            return Self::from_definition(text);
        }
        let upper = text.to_ascii_uppercase();
        // URNs and URLs put a version, which may be blank, between the authority and the code.
        let name = ["URN:OGC:DEF:CRS:", "/DEF/CRS/"].iter().find_map(|lead| upper.split_once(lead));
        let mut parts = name.map_or(upper.as_str(), |(_, name)| name).split([':', '/']);
        let is_word = |part: &&str| {
            !part.is_empty()
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        match (parts.next().filter(is_word), parts.next_back().filter(is_word)) {
            (Some(authority), Some(code)) => Ok(Self::from_code(authority, code)),
            _ => {
                plan_err!("{text:?} is not a CRS\nhelp: write an SRID such as 4326, or 'EPSG:4326'")
            }
        }
    }

    /// The CRS of a PROJJSON object: its own identifier, unless PROJ knows no such code or knows
    /// it as another projection.
    pub fn from_projjson(projjson: &Value) -> Result<Option<Self>> {
        if let Some(text) = projjson.as_str() {
            return Self::parse(text);
        }
        let id = projjson.get("id").unwrap_or(&projjson["ids"][0]);
        let named = match (id["authority"].as_str(), &id["code"]) {
            (Some(authority), Value::String(code)) => Self::from_code(authority, code),
            (Some(authority), Value::Number(code)) => Self::from_code(authority, &code.to_string()),
            _ => return Self::from_definition(&projjson.to_string()),
        };
        match named {
            // Opening PROJ's database would take longer than reading a small file does.
            Some(code) if !code.is_lon_lat() && projjson.get("type").is_some() => {
                code.checked(projjson)
            }
            named => Ok(named),
        }
    }

    /// This code if it stands for `projjson`, and otherwise what that defines.
    fn checked(self, projjson: &Value) -> Result<Option<Self>> {
        static KNOWN: Cache<Crs, Option<Crs>> = Cache::new();
        let written = Self(projjson.to_string().into());
        KNOWN.get(&written, || {
            let mut unnamed = projjson.as_object().cloned().unwrap_or_default();
            unnamed.retain(|key, _| key != "id" && key != "ids");
            let unnamed = Self(Value::from(unnamed).to_string().into());
            proj::require(&self)?;
            let Ok(defined) = proj::open(&unnamed) else { return Ok(Some(self)) };
            // Versions of the database name datums differently, so only the numbers are compared.
            let parameters = proj::parameters(&defined);
            if proj::open(&self).is_ok_and(|known| proj::parameters(&known) == parameters) {
                return Ok(Some(self));
            }
            Ok(proj::identify(&defined).or_else(|| Some(written.clone())))
        })
    }

    /// The CRS that a GeoJSON `crs` member names, in the form of 2008 or of the drafts before it.
    pub fn from_geojson(member: &str) -> Option<Self> {
        let member: Value = serde_json::from_str(member).ok()?;
        let properties = &member["properties"];
        if let Some(code) = properties["code"].as_u64() {
            return Self::parse(&format!("{}:{code}", member["type"].as_str()?)).ok()?;
        }
        Self::parse(properties["name"].as_str().or(member.as_str())?).ok()?
    }

    /// The CRS that GML's `srsName` names, and whether that spelling puts its axes in their official order.
    pub fn from_srs_name(name: &str) -> Result<(Self, bool)> {
        let upper = name.trim().to_ascii_uppercase();
        let code = upper
            .replace("HTTP://WWW.OPENGIS.NET/GML/SRS/EPSG.XML#", "EPSG:")
            .replace("URN:X-OGC:", "URN:OGC:")
            .replace("URN:EPSG:GEOGRAPHICCRS:", "EPSG:");
        // A compound CRS lists its parts with commas.
        let crs = if code.contains([',', '&']) { None } else { Self::parse(&code).ok().flatten() };
        let crs =
            crs.ok_or_else(|| plan_datafusion_err!("the srsName {name:.80} names no known CRS"))?;
        let is_official = upper.starts_with("URN:") || upper.contains("/DEF/CRS/");
        Ok((crs, is_official && !upper.ends_with("CRS84")))
    }

    /// Whether its official order of axes has latitude or northing first.
    pub fn has_north_first(&self) -> Result<bool> {
        let projjson = self.to_projjson()?;
        let horizontal = projjson["components"].get(0).unwrap_or(&projjson);
        let first = &horizontal["coordinate_system"]["axis"][0]["name"];
        Ok(first == "Geodetic latitude" || first == "Northing")
    }

    /// A definition that PROJ cannot read is kept as it is, and refused when it is needed.
    fn from_definition(text: &str) -> Result<Option<Self>> {
        static KNOWN: Cache<Crs, Option<Crs>> = Cache::new();
        if wgs84::is_its_wkt(text) {
            return Ok(Some(Self::lon_lat()));
        }
        let written = Self(text.into());
        // These change the range of longitudes, which PROJ ignores when it compares.
        if text.contains("+lon_wrap") || text.contains("+over") {
            return Ok(Some(written));
        }
        KNOWN.get(&written, || {
            proj::require(&written)?;
            let code = proj::open(&written).ok().and_then(|defined| proj::identify(&defined));
            Ok(code.or_else(|| Some(written.clone())))
        })
    }

    fn from_code(authority: &str, code: &str) -> Option<Self> {
        match (authority.to_ascii_uppercase().as_str(), code.parse()) {
            ("SRID", Ok(srid)) => Self::from_srid(srid),
            ("OGC" | "CRS", _) if matches!(code, "CRS84" | "84") => Some(Self::lon_lat()),
            (authority, Ok(number)) => Some(Self(format!("{authority}:{number}").into())),
            (authority, Err(_)) => Some(Self(format!("{authority}:{code}").into())),
        }
    }

    /// A CRS from text that [`Self::as_str`] gave.
    pub fn from_canonical(text: &str) -> Self {
        Self(text.into())
    }

    /// Its code or definition.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// GDAL's form of it, in which x is longitude or easting.
    pub fn to_gdal(&self) -> Result<SpatialRef> {
        proj::open(self)
    }

    /// Its definition in Esri's dialect of WKT, as a Shapefile's `.prj` holds it.
    pub fn to_esri_wkt(&self) -> Result<String> {
        if self.is_lon_lat() {
            return Ok(wgs84::ESRI_WKT.to_owned());
        }
        let text = proj::open(self)?.into_esri_wkt();
        text.ok_or_else(|| exec_datafusion_err!("a .prj cannot hold the CRS {self}"))
    }

    /// Its whole definition as PROJJSON.
    pub fn to_projjson(&self) -> Result<Value> {
        static WRITTEN: Cache<Crs, String> = Cache::new();
        let unwritable = || plan_datafusion_err!("the CRS {self} cannot be written as PROJJSON");
        if self.is_lon_lat() {
            return Ok(wgs84::projjson());
        }
        let text = if self.0.starts_with('{') {
            self.0.to_string()
        } else {
            WRITTEN.get(self, || proj::open(self)?.to_projjson().ok_or_else(unwritable))?
        };
        serde_json::from_str(&text).map_err(|_| unwritable())
    }

    /// Whether it is EPSG:4326.
    pub fn is_lon_lat(&self) -> bool {
        self.as_str() == LON_LAT
    }

    /// Its authority and code, unless it is a definition.
    pub fn code(&self) -> Option<(&str, &str)> {
        let is_definition = self.0.starts_with(['{', '+']) || self.0.ends_with(']');
        if is_definition { None } else { self.0.split_once(':') }
    }

    /// The number by which PostGIS knows it.
    pub fn srid(&self) -> Option<i32> {
        let srid: i32 = self.0.split_once(':')?.1.parse().ok()?;
        (Self::from_srid(srid.into()).as_ref() == Some(self)).then_some(srid)
    }
}

/// The code, or the name or start of a definition.
impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let projjson: Value = serde_json::from_str(&self.0).unwrap_or_default();
        match (projjson["name"].as_str(), self.0.char_indices().nth(60)) {
            (Some(name), _) => write!(f, "{name:?}"),
            (None, Some((end, _))) => write!(f, "{}...", &self.0[..end]),
            (None, None) => f.write_str(&self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Crs;

    #[test]
    fn spellings_of_one_crs_are_equal() {
        for text in [
            "4326",
            " epsg:4326",
            "OGC:CRS84",
            "srid:4326",
            "urn:ogc:def:crs:OGC:1.3:CRS84",
            "urn:ogc:def:crs:EPSG::4326",
            "http://www.opengis.net/def/crs/EPSG/0/4326",
            r#"{"name": "WGS 84", "id": {"authority": "OGC", "code": "CRS84"}}"#,
        ] {
            assert_eq!(Crs::parse(text).unwrap(), Some(Crs::lon_lat()), "{text}");
        }
        assert_eq!(Crs::parse("ESRI:54009").unwrap().unwrap().srid(), Some(54009));
        assert_eq!(Crs::parse("IAU_2015:30100").unwrap().unwrap().srid(), None);
        assert_eq!(Crs::parse("0").unwrap(), None);
        assert!(Crs::parse("mercator").is_err());
    }
}
