//! Which objects are areas, by the conventions of OpenStreetMap's tags.

use super::block::{Kind, Object, Strings};
use super::wire::Decoded;

/// Whether a closed way that has this tag is an area.
fn implies_area(key: &str, value: &str) -> bool {
    let is_any = |values: &[&str]| values.contains(&value);
    let is_implied = match key {
        "amenity" | "area" | "area:highway" | "boundary" | "building" | "building:part"
        | "craft" | "healthcare" | "historic" | "landuse" | "office" | "place"
        | "public_transport" | "ruins" | "shop" | "tourism" | "water" => true,
        "aeroway" => !is_any(&["jet_bridge", "parking_position", "runway", "taxiway"]),
        "golf" => !is_any(&["cartpath", "hole", "path"]),
        "indoor" => value != "wall",
        "leisure" => !is_any(&["slipway", "track"]),
        "man_made" => !is_any(&["cutline", "dyke", "embankment", "pipeline"]),
        "military" => value != "trench",
        "natural" => !is_any(&["arete", "cliff", "coastline", "ridge", "tree_row"]),
        "highway" => is_any(&["elevator", "platform", "rest_area", "services"]),
        "power" => is_any(&["generator", "plant", "substation", "transformer"]),
        "railway" => is_any(&["platform", "roundhouse", "station", "turntable"]),
        "waterway" => is_any(&["boatyard", "dam", "dock", "riverbank"]),
        _ => false,
    };
    is_implied && value != "no"
}

/// Whether a relation is an area, or a way would be one if it were closed.
pub(super) fn is_area(object: &Object<'_>, strings: &Strings<'_>) -> Decoded<bool> {
    let is_relation = object.kind() == Kind::Relation;
    let mut is_implied = false;
    let mut is_denied = false;
    object.for_each_tag(|key, value| {
        let tag = (strings.get(key)?, strings.get(value)?);
        if is_relation {
            is_implied |= matches!(tag, ("type", "multipolygon" | "boundary"));
        } else {
            is_implied = is_implied || implies_area(tag.0, tag.1);
            is_denied |= tag == ("area", "no");
        }
        Ok(())
    })?;
    Ok(is_implied && !is_denied)
}
