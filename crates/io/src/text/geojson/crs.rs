//! The `crs` member of GeoJSON before RFC 7946.

use craton_functions::Crs;
use serde_json::Value;

use crate::text::fault::{Fault, excerpt};

/// Reads `crs` members, which some programs repeat in every geometry.
pub struct CrsMembers {
    is_overridden: bool,
    last: String,
}

impl CrsMembers {
    pub fn new(is_overridden: bool) -> Self {
        Self { is_overridden, last: String::new() }
    }

    /// The CRS that a member's JSON text names, unless it is null, overridden or the same as last.
    pub fn read_if_new(&mut self, member: &str) -> Result<Option<Crs>, Fault> {
        if self.is_overridden || member == "null" || member == self.last {
            return Ok(None);
        }
        member.clone_into(&mut self.last);
        let crs = name(member).and_then(|name| Crs::parse(&name).ok().flatten()).ok_or_else(|| {
            Fault::new(format!("the crs member {} names no known CRS", excerpt(member)))
                .help("name the CRS yourself, as in read(..., crs => 'EPSG:27700')")
        });
        crs.map(Some)
    }
}

/// The name in a member of the form of 2008, or of the drafts before it.
fn name(member: &str) -> Option<String> {
    let member: Value = serde_json::from_str(member).ok()?;
    let properties = &member["properties"];
    if let Some(code) = properties["code"].as_u64() {
        return Some(format!("{}:{code}", member["type"].as_str()?));
    }
    properties["name"].as_str().or(member.as_str()).map(str::to_owned)
}
