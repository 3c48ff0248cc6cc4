//! The trait that each web service implements, and the types that it exchanges with the shared
//! scan.

use std::sync::Arc;

use async_trait::async_trait;
use craton_formats::{ColumnType, FeatureId, Grammar, infer_layout};
use craton_types::Crs;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::client::{Client, FetchError, FetchResult, Request};
use crate::filter::{Filter, Selection, Test};
use crate::options::Options;

/// The number of features that schema inference samples, where the service declares no columns.
const DEFAULT_SAMPLE: u64 = 100;

/// Builds the requests for one collection, and interprets its replies.
#[async_trait]
pub trait Api: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// A filter that the server takes, and that passes every row whose `field` passes `test`.
    fn superset_filter(&self, field: &Field, test: Test) -> Option<Filter>;

    async fn count_selection(
        &self,
        client: &Client,
        selection: &Selection,
    ) -> FetchResult<SelectionCount>;

    /// The least and greatest number in the column `key`, if the server can tell. None is NULL.
    async fn key_span(
        &self,
        client: &Client,
        selection: &Selection,
        key: &str,
    ) -> FetchResult<Option<[f64; 2]>>;

    fn request(&self, page: &PageRequest<'_>) -> Request;

    /// The cursor of the page after the one that `request` gave, unless that was the last.
    fn next(&self, request: &PageRequest<'_>, reply: &PageReply<'_>)
    -> FetchResult<Option<Cursor>>;
}

/// The entry by which a worker finds the code of an [`Api`]. Register it with `inventory::submit!`.
pub struct ApiKind {
    name: &'static str,
    decode: fn(Value) -> serde_json::Result<Arc<dyn Api>>,
}

inventory::collect!(ApiKind);

impl ApiKind {
    pub const fn of<T: Api + DeserializeOwned + 'static>(name: &'static str) -> Self {
        Self { name, decode: |state| Ok(Arc::new(serde_json::from_value::<T>(state)?)) }
    }
}

/// An [`Api`] that is serialized as the name of its kind and its own state.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "(String, Value)", into = "(String, Value)")]
pub struct AnyApi {
    api: Arc<dyn Api>,
    message: (String, Value),
}

impl AnyApi {
    /// `kind` is the name under which the type of `api` is registered.
    pub fn new(kind: &str, api: impl Api + Serialize + 'static) -> Self {
        let message = (kind.to_owned(), serde_json::json!(api));
        Self { api: Arc::new(api), message }
    }

    pub fn get(&self) -> &dyn Api {
        &*self.api
    }
}

impl From<AnyApi> for (String, Value) {
    fn from(any: AnyApi) -> Self {
        any.message
    }
}

impl TryFrom<(String, Value)> for AnyApi {
    type Error = serde_json::Error;

    fn try_from(message: (String, Value)) -> serde_json::Result<Self> {
        let kind = inventory::iter::<ApiKind>().find(|kind| kind.name == message.0);
        let kind = kind.ok_or_else(|| serde_json::Error::custom("the service is unknown here"))?;
        Ok(Self { api: (kind.decode)(message.1.clone())?, message })
    }
}

pub struct Capabilities {
    /// Whether a filter may have `OR`.
    pub tests_alternatives: bool,
    /// Whether a selection that is too large for one reply can be had in pages.
    pub has_pages: bool,
    /// Whether the server holds every feature before an offset in memory. A slice that is too large
    /// for it then stays so when it is halved.
    pub holds_skipped_features: bool,
    /// Whether asking for only some columns is known to save time.
    pub gains_by_fewer_columns: bool,
    /// The features to ask for at once, unless the user says.
    pub chunk_size: u64,
    /// The most that may be asked for at once.
    pub max_chunk_size: u64,
}

/// What a service says of a selection before it is read.
pub struct SelectionCount {
    /// Its number of features, if the service tells.
    pub rows: Option<u64>,
    /// What the service calls an offset, if reading can start at one.
    pub offset_name: Option<String>,
}

/// A run of features by their offsets in a selection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub offset: u64,
    pub rows: u64,
}

/// Where a page starts.
#[derive(Debug, Clone, PartialEq)]
pub enum Cursor {
    /// After this many features of the chunk.
    After(u64),
    /// After this many of the chunk's features whose object ids are greater than `id`.
    Beyond { id: i64, skipped: u64 },
    /// Where the service's own token or link says.
    Token(String),
}

pub struct PageRequest<'a> {
    pub selection: &'a Selection,
    /// The part of the selection, and what the service calls its offset.
    pub slice: Option<(&'a Slice, &'a str)>,
    /// The column in whose order slices are cut, if the page is one of those features.
    pub order: Option<&'a str>,
    /// The most features that the whole scan needs.
    pub limit: Option<u64>,
    /// The properties to ask for, if not all.
    pub properties: Option<&'a [String]>,
    pub needs_geometry: bool,
    /// The most features in the page.
    pub size: u64,
    /// `None` for a chunk's first page.
    pub cursor: Option<&'a Cursor>,
}

impl<'a> PageRequest<'a> {
    /// The first `size` features, whole.
    pub fn first(selection: &'a Selection, size: u64) -> Self {
        let limit = Some(size);
        let needs_geometry = true;
        let slice = None;
        let order = None;
        let properties = None;
        let cursor = None;
        Self { selection, slice, order, limit, properties, needs_geometry, size, cursor }
    }

    /// The features of the chunk that come before the page, if it is found by an offset.
    pub fn skipped(&self) -> u64 {
        match self.cursor {
            Some(Cursor::After(skipped) | Cursor::Beyond { skipped, .. }) => *skipped,
            _ => 0,
        }
    }

    /// The page's offset in the selection, and the most features that it may have.
    pub fn offset_and_size(&self) -> (u64, u64) {
        self.slice.map_or((self.skipped(), self.size), |(slice, _)| {
            (slice.offset + self.skipped(), self.size.min(slice.rows - self.skipped()))
        })
    }

    /// The cursor `rows` further on, unless that is the end of the slice.
    pub fn after(&self, rows: u64) -> Option<Cursor> {
        let skipped = self.skipped() + rows;
        if let Some(Cursor::Beyond { id, .. }) = self.cursor {
            return Some(Cursor::Beyond { id: *id, skipped });
        }
        self.slice.is_none_or(|(slice, _)| skipped < slice.rows).then_some(Cursor::After(skipped))
    }
}

pub struct PageReply<'a> {
    /// The reply's members, with `true` in place of its features.
    pub members: &'a Value,
    pub rows: u64,
    pub url: &'a Url,
    /// The whole reply.
    pub text: &'a str,
}

impl PageReply<'_> {
    pub fn check_features(&self) -> FetchResult<()> {
        self.members.get("features").map(drop).ok_or("the reply has no features member".into())
    }
}

/// How reliably the server compares a column's values as the table does, which decides what can be
/// pushed down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparability {
    Declared,
    Sampled,
    /// No test of it goes to the server.
    None,
}

/// What a column is turned into once it is parsed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Time {
    /// A timestamp, from milliseconds since 1970.
    Instant,
    /// A timestamp in no known zone, from milliseconds since 1970 by its own clock.
    Local,
    /// A date, from text.
    Day,
}

/// A column other than the geometry.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Field {
    /// What the service calls it.
    pub name: String,
    pub column_type: ColumnType,
    pub time: Option<Time>,
    pub comparability: Comparability,
}

impl Field {
    /// A column of a declared type, or of text if the type is one that Craton lacks.
    pub fn declared(name: &str, column_type: Option<ColumnType>) -> Self {
        let is_plain = column_type.is_some_and(|column_type| column_type != ColumnType::Json);
        Self {
            name: name.to_owned(),
            column_type: column_type.unwrap_or(ColumnType::Text),
            time: None,
            comparability: if is_plain { Comparability::Declared } else { Comparability::None },
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self.column_type, ColumnType::Integer | ColumnType::Double) && self.time.is_none()
    }
}

/// What a collection's metadata says.
pub struct Description {
    pub api: AnyApi,
    pub label: String,
    pub grammar: Grammar,
    /// `None` if the service declares none.
    pub properties: Option<Vec<Field>>,
    pub id: FeatureId,
    /// The name by which a filter can test the features' ids.
    pub id_name: Option<&'static str>,
    /// A column of unique integers, by which the collection can be cut.
    pub key: Option<String>,
    /// `None` if there is no geometry.
    pub crs: Option<Crs>,
    pub kinds: Vec<String>,
    pub extent: Option<[f64; 4]>,
}

impl Description {
    /// The description of GeoJSON features with text ids, of which nothing else is known.
    pub fn new(api: AnyApi, label: &str) -> Self {
        let is_unfit = |letter: char| !(letter.is_alphanumeric() || "-_".contains(letter));
        Self {
            api,
            label: label.replace(is_unfit, "_"),
            grammar: Grammar::GeoJson,
            properties: None,
            id: FeatureId::Column(ColumnType::Text),
            id_name: None,
            key: None,
            crs: Some(Crs::lon_lat()),
            kinds: Vec::new(),
            extent: None,
        }
    }

    /// Takes the columns from a sample if need be, and then applies those that the user gave.
    pub async fn complete_columns(
        &mut self,
        client: &Client,
        options: &Options,
    ) -> FetchResult<()> {
        if self.properties.is_none() || options.sample.is_some() {
            let everything = Selection::default();
            let size = options.sample.unwrap_or(DEFAULT_SAMPLE);
            let mut page = PageRequest::first(&everything, size);
            let reply = loop {
                match client.call(&self.api.get().request(&page), page.size > 1).await {
                    Err(FetchError::TooLarge(_)) if page.size > 1 => page.size /= 2,
                    reply => break reply?,
                }
            };
            let found = infer_layout(&reply.text)?;
            let field = |(name, column_type): &(String, ColumnType)| {
                let field = Field::declared(name, Some(*column_type));
                let is_plain = field.comparability == Comparability::Declared;
                Field {
                    comparability: if is_plain {
                        Comparability::Sampled
                    } else {
                        Comparability::None
                    },
                    ..field
                }
            };
            self.properties = Some(found.properties.iter().map(field).collect());
            // An id of any type can be held as text, and has no option to set its type by.
            self.id = match found.id {
                FeatureId::None => FeatureId::None,
                _ => FeatureId::Column(ColumnType::Text),
            };
        }
        let properties = self.properties.get_or_insert_default();
        for (name, column_type) in &options.columns {
            let mut given = Field::declared(name, Some(*column_type));
            let Some(known) = properties.iter_mut().find(|field| field.name == *name) else {
                properties.push(Field { comparability: Comparability::None, ..given });
                continue;
            };
            let is_alike = (known.is_number() && given.is_number())
                || (known.column_type, known.time) == (given.column_type, None);
            given.comparability = if is_alike { known.comparability } else { Comparability::None };
            *known = given;
        }
        Ok(())
    }
}

/// The four numbers of a box, if all are there.
pub fn extent(sides: [&Value; 4]) -> Option<[f64; 4]> {
    let [west, south, east, north] = sides.map(Value::as_f64);
    Some([west?, south?, east?, north?])
}

/// A count, which some servers write as a double or as text.
pub fn count(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (0.0..1e15).contains(&number).then_some(number as u64)
}
