//! What the records of a JSON file are, by its first one and the members round them.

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

/// Esri's members may follow its features. A file of this size is read whole to find them, and
/// a larger one if its CRS has not come yet.
const ESRI_HEAD_BYTES: [usize; 2] = [4 << 20, 128 << 20];

#[derive(Debug, Clone, Default)]
pub enum Records {
    /// GeoJSON's features or geometries.
    #[default]
    Features,
    /// Plain objects, whose members are the columns.
    Objects(GeometryKeys),
    Esri(Arc<Header>),
    /// There are none, since the file is TopoJSON.
    Topology,
}

/// The start of an object: its keys, with the JSON text of their values.
pub struct Members<'a> {
    list: Vec<(String, &'a str)>,
    /// Whether the head ends before it can be told what the object is.
    is_cut: bool,
    /// Whether the list or the file ends where the object would start.
    is_absent: bool,
}

impl<'a> Members<'a> {
    /// Reads the object at `position` up to any fault, or up to a type that settles what it is.
    fn read(head: &Head<'a>, position: usize) -> Self {
        let mut json = Json::new(head.text, position);
        let mut list = Vec::new();
        while json.take(RECORD_SEPARATOR) {}
        let is_absent = matches!(json.peek(), None | Some(b']'));
        let mut is_settled = json.peek().is_some_and(|first| first != b'{');
        let outcome = json.object(|json, key| {
            // A key counts even if its value is cut off.
            list.push((key.decode(&mut String::new()).to_owned(), ""));
            let last = list.len() - 1;
            let value = json.value();
            list[last].1 = value.as_ref().map_or("", |text| *text);
            is_settled = is_settled_by(&list);
            value?;
            if is_settled { Err(ParseError::new("")) } else { Ok(()) }
        });
        let is_cut = outcome.is_err() && !is_settled && document::may_be_cut(head, &json);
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

/// Whether these members show a topology or a feature. The type `Feature` alone may be a ticket's.
fn is_settled_by(list: &[(String, &str)]) -> bool {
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
    if first.stated_type() == "Feature" && is_settled_by(&first.list) {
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
                let patience = ESRI_HEAD_BYTES[usize::from(!outer.has("spatialReference"))];
                if outer.is_cut && head.text.len() < patience {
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
