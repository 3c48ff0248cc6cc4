//! Identifying the kind of records in a JSON file, from the first record and the top-level members.

use std::sync::Arc;

use craton_geometry::geojson::{Json, kind_named};
use craton_storage::Format;

use super::document::{self, RECORD_SEPARATOR};
use super::esri::Header;
use super::objects::GeometryKeys;
use super::{Container, GeoJson};
use crate::error::ParseError;
use crate::options::ReadOptions;
use crate::text::file::Head;

/// The members that a GeoJSON feature or an Esri feature may have, if it does not state its type.
const FEATURE_KEYS: [&str; 5] = ["geometry", "properties", "id", "bbox", "crs"];
const ESRI_KEYS: [&str; 5] = ["attributes", "geometry", "centroid", "symbol", "popupTemplate"];

/// Esri's top-level members may follow its features. A file up to the first size is read whole to
/// find them, and one up to the second if its CRS has not been found yet.
const ESRI_HEAD_BYTES: [usize; 2] = [4 << 20, 128 << 20];

#[derive(Debug, Clone, Default)]
pub enum Records {
    /// GeoJSON's features or geometries.
    #[default]
    Features,
    /// Plain objects, whose members are the columns.
    Objects(GeometryKeys),
    Esri(Arc<Header>),
    /// The file is TopoJSON, which has no records to split it at.
    Topology,
}

/// The start of an object: its keys, with the JSON text of their values.
pub struct Members<'a> {
    list: Vec<(String, &'a str)>,
    /// Whether the head ends before the object's kind can be identified.
    is_cut: bool,
    /// Whether the list or the file ends where the object would start.
    is_absent: bool,
}

impl<'a> Members<'a> {
    /// Reads the object at `position` up to any error, or until its kind is certain.
    fn read(head: &Head<'a>, position: usize) -> Self {
        let mut json = Json::new(head.text, position);
        let mut list = Vec::new();
        while json.take(RECORD_SEPARATOR) {}
        let is_absent = matches!(json.peek(), None | Some(b']'));
        let mut is_identified = json.peek().is_some_and(|first| first != b'{');
        let outcome = json.object(|json, key| {
            // A key counts even if its value is cut off.
            list.push((key.decode(&mut String::new()).to_owned(), ""));
            let last = list.len() - 1;
            let value = json.value();
            list[last].1 = value.as_ref().map_or("", |text| *text);
            is_identified = is_identified_by(&list);
            value?;
            if is_identified { Err(ParseError::new("")) } else { Ok(()) }
        });
        let is_cut = outcome.is_err() && !is_identified && document::may_be_cut(head, &json);
        Self { list, is_cut, is_absent }
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.list.iter().find(|(own, _)| own == key).map(|(_, value)| *value)
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.list.iter().map(|(key, _)| key.as_str())
    }

    fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    fn has_only(&self, keys: &[&str]) -> bool {
        self.keys().all(|key| keys.contains(&key))
    }

    fn stated_type(&self) -> &'a str {
        self.get("type").unwrap_or_default().trim_matches('"')
    }

    fn is_feature(&self) -> bool {
        let stated = self.stated_type();
        let has_geometry = self.get("geometry").is_some_and(|value| !value.starts_with('"'));
        let has_properties = self.has("properties");
        stated == "FeatureCollection"
            || (stated.eq_ignore_ascii_case("Feature") && (has_geometry || has_properties))
            || (kind_named(stated).is_some() && (self.has("coordinates") || self.has("geometries")))
            || (has_geometry && (has_properties || self.has_only(&FEATURE_KEYS)))
    }
}

/// Whether these members identify a topology or a feature. `"type": "Feature"` alone does not: it
/// could be a ticket in an issue tracker.
fn is_identified_by(list: &[(String, &str)]) -> bool {
    let states = |stated: &str| list.iter().any(|(key, value)| key == "type" && *value == stated);
    states("\"Topology\"")
        || (states("\"Feature\"")
            && list.iter().any(|(key, _)| key == "geometry" || key == "properties"))
}

/// The layout with its kind of records, or `None` if a longer head is needed.
pub fn identify(
    head: &Head<'_>,
    mut layout: GeoJson,
    options: &ReadOptions,
) -> Result<Option<GeoJson>, ParseError> {
    let first = Members::read(head, layout.data_start);
    if first.is_cut {
        return Ok(None);
    }
    let objects = || Records::Objects(GeometryKeys::find(first.keys(), options.crs.is_some()));
    if options.reads_objects {
        return Ok(Some(GeoJson { records: objects(), ..layout }));
    }
    if first.stated_type() == "Feature" && is_identified_by(&first.list) {
        return Ok(Some(layout));
    }
    if layout.container == Container::Sequence && first.stated_type() == "Topology" {
        return Ok(Some(GeoJson { records: Records::Topology, ..layout }));
    }
    let is_collection = layout.container == Container::Collection;
    let outer = is_collection.then(|| Members::read(head, head.start));
    let has_attributes = first.has("attributes") && first.has_only(&ESRI_KEYS);
    let is_esri = match &outer {
        Some(outer) => has_attributes || outer.has("geometryType") || outer.has("fields"),
        None => has_attributes && first.has("geometry"),
    };
    let states_collection =
        outer.as_ref().is_some_and(|it| it.stated_type() == "FeatureCollection");
    if is_esri && !states_collection {
        let header = match &outer {
            Some(outer) => {
                let max_head_bytes = ESRI_HEAD_BYTES[usize::from(!outer.has("spatialReference"))];
                if outer.is_cut && head.text.len() < max_head_bytes {
                    return Ok(None);
                }
                layout.crs = Header::crs(outer, layout.crs_is_given)?;
                Header::read(outer)
            }
            None => Header::default(),
        };
        layout.records = Records::Esri(Arc::new(header));
    } else if matches!(head.format, Format::Json | Format::JsonLines)
        && !(states_collection || first.is_feature() || first.is_absent)
    {
        layout.records = objects();
    }
    Ok(Some(layout))
}
