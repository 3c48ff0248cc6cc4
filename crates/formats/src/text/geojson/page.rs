//! The replies of web services: an object whose `features` are one page of a collection.

use std::hash::BuildHasher;
use std::sync::Arc;

use craton_geometry::Dimensions;
use craton_geometry::geojson::Json;
use craton_types::Crs;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::decode::Decoder;
use super::esri;
use super::feature::{self, FeatureVisitor};
use super::inferrer::SchemaInferrer;
use crate::error::ParseError;
use crate::text::batch::Projection;
use crate::text::columns::{ColumnType, Columns};
use crate::text::inference::InferredSchema;

/// How features are written.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Grammar {
    /// As GeoJSON.
    GeoJson,
    /// As Esri's JSON.
    Esri {
        /// Whether positions have a height.
        has_z: bool,
        /// Whether positions have a measure.
        has_m: bool,
    },
}

/// What to do with the features' own `id` members.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum FeatureId {
    /// The features have no ids.
    None,
    /// The ids are the first column, of this type.
    Column(ColumnType),
    /// The id fills this property in the features that lack it.
    Fills(String),
}

/// The columns of a collection: any id, then the properties, then any geometry.
#[derive(Debug, Clone)]
pub struct FeatureLayout {
    /// How the features are written.
    pub grammar: Grammar,
    /// What to do with the features' ids.
    pub id: FeatureId,
    /// The name and type of each property.
    pub properties: Vec<(String, ColumnType)>,
    /// The CRS of the geometry, or `None` if there is no such column.
    pub crs: Option<Crs>,
}

impl FeatureLayout {
    /// The columns.
    pub fn schema(&self) -> Result<Schema> {
        Ok(self.columns()?.schema())
    }

    /// A reader of the columns at `column_indices`. If `every_column_used`, a property that has no
    /// column is an error.
    pub fn reader(
        &self,
        column_indices: Vec<usize>,
        every_column_used: bool,
        batch_rows: usize,
    ) -> Result<PageReader> {
        let columns = Arc::new(self.columns()?);
        let projection = Projection::new(columns, column_indices, every_column_used, batch_rows)?;
        let filled = if let FeatureId::Fills(name) = &self.id { Some(name.clone()) } else { None };
        Ok(PageReader { projection, grammar: self.grammar, filled })
    }

    fn columns(&self) -> Result<Columns> {
        let mut inferred = InferredSchema::default();
        for (index, (name, _)) in self.properties.iter().enumerate() {
            if inferred.index_of(name, index) != index {
                return plan_err!("the column {name:?} is declared twice");
            }
        }
        let mut columns = Columns::named(&inferred)?;
        for (column, (_, column_type)) in columns.list.iter_mut().zip(&self.properties) {
            column.column_type = *column_type;
        }
        if let FeatureId::Column(column_type) = self.id {
            columns.add_feature_id(column_type, 0);
        }
        if self.crs.is_some() {
            columns.add_feature_geometry(0);
        }
        columns.crs.clone_from(&self.crs);
        columns.crs_is_given = true;
        Ok(columns)
    }
}

/// Infers the layout of a collection from one page of its GeoJSON.
pub fn infer_layout(text: &str) -> Result<FeatureLayout, String> {
    let mut inferrer = SchemaInferrer::new(true);
    top_level_members(text, |json| json.array(|json| feature::read(json, &mut inferrer, false)))?;
    let InferredSchema { names, profiles, feature_ids: ids, .. } = inferrer.inferred;
    let types = profiles.iter().map(|profile| profile.column_type(true));
    Ok(FeatureLayout {
        grammar: Grammar::GeoJson,
        id: if ids.is_empty() { FeatureId::None } else { FeatureId::Column(ids.column_type(true)) },
        properties: names.iter().map(str::to_owned).zip(types).collect(),
        crs: Some(Crs::lon_lat()),
    })
}

/// What one reply holds.
#[derive(Debug, Default)]
pub struct Page {
    /// The features, as rows.
    pub batches: Vec<RecordBatch>,
    /// A hash of the text of each feature that has an id. Two equal hashes mean that the service
    /// repeated a feature.
    pub fingerprints: Vec<u64>,
    /// The reply's other members, such as the link to the next page.
    pub members: Value,
}

impl Page {
    /// The number of features.
    pub fn rows(&self) -> u64 {
        self.batches.iter().map(|batch| batch.num_rows() as u64).sum()
    }
}

/// Parses pages straight into Arrow.
#[derive(Debug)]
pub struct PageReader {
    projection: Projection,
    grammar: Grammar,
    filled: Option<String>,
}

impl PageReader {
    /// Reads a reply. The error is a line of cause, and perhaps one of help.
    pub fn read(&self, text: &str) -> Result<Page, String> {
        let mut page = Page::default();
        page.members = top_level_members(text, |json| self.features(text, json, &mut page))?;
        Ok(page)
    }

    fn features(&self, text: &str, json: &mut Json<'_>, page: &mut Page) -> Result<(), ParseError> {
        json.expect(b'[')?;
        let mut has_more = !json.take(b']');
        while has_more {
            let mut batch = self.projection.new_batch();
            let mut decoder = Decoder::new(&self.projection, &mut batch);
            decoder.takes_whole_doubles = true;
            let mut visitor = IdWatcher::new(decoder, self.filled.as_deref());
            while has_more && !visitor.is_full() {
                json.peek();
                let start = json.position();
                if self.feature(json, &mut visitor)? {
                    let written = &text[start..json.position()];
                    page.fingerprints.push(FixedState::default().hash_one(written));
                }
                has_more = json.continues(b']')?;
            }
            let batch = self.projection.finish(batch);
            page.batches.push(batch.map_err(|cause| ParseError::new(cause.message()))?);
        }
        Ok(())
    }

    /// Consumes a feature, and says whether it has an id. Esri's have one among their attributes.
    fn feature(
        &self,
        json: &mut Json<'_>,
        visitor: &mut IdWatcher<'_>,
    ) -> Result<bool, ParseError> {
        match self.grammar {
            Grammar::GeoJson => feature::read(json, visitor, false).and_then(|()| visitor.finish()),
            Grammar::Esri { has_z, has_m } => {
                let dimensions = Dimensions::new(has_z, has_m);
                esri::read(json, &mut visitor.decoder, |_| (dimensions, None)).map(|()| true)
            }
        }
    }
}

/// Parses the top-level members of the object in `text`. `read` consumes `features`, whose value in
/// the result is `true`.
fn top_level_members(
    text: &str,
    mut read: impl FnMut(&mut Json<'_>) -> Result<(), ParseError>,
) -> Result<Value, String> {
    let mut json = Json::new(text, 0);
    let mut members = Map::new();
    let outcome = json.object(|json, key| {
        let key = key.decode(&mut String::new()).to_owned();
        let value = match key.as_str() {
            _ if json.take_null() => return Ok(()),
            "features" => read(json).map(|()| true.into())?,
            _ => serde_json::from_str(json.value()?).unwrap_or_default(),
        };
        members.insert(key, value);
        Ok(())
    });
    outcome.and_then(|()| Ok(json.expect_end()?)).map(|()| members.into()).map_err(describe)
}

fn describe(error: ParseError) -> String {
    match (error.found(), error.into_parts()) {
        (Some(found), (column, _)) => format!(
            "column {column}: found {found}, which does not fit the table's columns\n\
             help: give its type, as in columns => '{column} DOUBLE' or '{column} TEXT'"
        ),
        (None, (column, cause)) if column.is_empty() => format!("the reply is not valid: {cause}"),
        (None, (column, cause)) => format!("column {column}: {cause}"),
    }
}

/// Passes a feature on to a decoder, and holds its id back if that is to fill a property.
struct IdWatcher<'a> {
    decoder: Decoder<'a>,
    filled: Option<&'a str>,
    has_id: bool,
    has_filled_property: bool,
    id: String,
}

impl<'a> IdWatcher<'a> {
    fn new(decoder: Decoder<'a>, filled: Option<&'a str>) -> Self {
        Self { decoder, filled, has_id: false, has_filled_property: false, id: String::new() }
    }

    /// Ends the feature, and says whether it had an id.
    fn finish(&mut self) -> Result<bool, ParseError> {
        if self.has_id
            && !self.has_filled_property
            && let Some(name) = self.filled
        {
            let id = &mut Json::new(&self.id, 0);
            self.decoder.property(name, id).map_err(|error| error.column(name))?;
        }
        self.decoder.end_feature();
        self.has_filled_property = false;
        Ok(std::mem::take(&mut self.has_id))
    }
}

impl FeatureVisitor for IdWatcher<'_> {
    fn id(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.has_id = json.peek() != Some(b'n');
        if self.filled.is_none() {
            return self.decoder.id(json);
        }
        json.value()?.clone_into(&mut self.id);
        Ok(())
    }

    #[inline]
    fn property(&mut self, key: &str, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.has_filled_property |= self.filled == Some(key);
        self.decoder.property(key, json)
    }

    fn geometry(&mut self, json: &mut Json<'_>) -> Result<(), ParseError> {
        self.decoder.geometry(json)
    }

    fn crs(&mut self, member: &str) -> Result<(), ParseError> {
        self.decoder.crs(member)
    }

    fn end_feature(&mut self) {}

    fn is_full(&self) -> bool {
        self.decoder.is_full()
    }
}
