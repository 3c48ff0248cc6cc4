//! The collections of OGC API Features.
//!
//! The core of the standard has only `bbox`, `limit` and links to the next page. Anything more is
//! used where the server declares it, or its own links show it.

use async_trait::async_trait;
use craton_formats::{ColumnType, FeatureId};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::access::{Access, Address, AuthScheme, url_under};
use crate::api::{
    AnyApi, Api, ApiKind, Capabilities, Cursor, Description, Field, PageReply, PageRequest,
    SelectionCount, count, extent,
};
use crate::client::{Client, FetchResult, Request};
use crate::filter::{Comparison, Constant, Filter, Selection, Test, as_sql, is_plain_name};
use crate::options::{Options, Signature};

const DEFAULT_CONCURRENCY: usize = 8;
/// Basic CQL2 has no `IN`, and a filter must fit in a URL.
const MAX_ALTERNATIVES: usize = 40;
const OFFSET_NAMES: [&str; 2] = ["offset", "startindex"];
/// Parameters that mean something else than a property of the same name.
const RESERVED: &str = "bbox crs datetime f filter lang limit offset properties q resulttype \
                        skipgeometry sortby startindex";

#[derive(Clone, Serialize, Deserialize)]
pub struct Ogc {
    items_url: Address,
    /// The properties that filters may name.
    queryables: Vec<String>,
    /// Whether filters are written in CQL2. If not, each is a parameter that tests equality.
    has_cql: bool,
    selects_properties: bool,
}

/// The access to the collection, and its name in messages.
pub fn access(address: &str, options: &Options) -> Result<(Access, String), String> {
    // Another CRS may come with its axes in either order.
    let dropped = ["f", "limit", "crs", OFFSET_NAMES[0], OFFSET_NAMES[1]];
    let mut access =
        Access::new(address, &dropped, AuthScheme::Bearer, options, DEFAULT_CONCURRENCY)?;
    if !access.url().path().ends_with("/collections/items") {
        access.strip("items");
    }
    let is_filter = |name: &&str| ["bbox", "filter"].contains(name);
    if let Some(name) = access.query_names().find(is_filter) {
        return Err(format!("the address has the parameter {name}\nhelp: filter with WHERE"));
    }
    if !access.url().path().contains("/collections/") {
        return Err(
            "the address is no collection's\nhelp: end it with /collections/NAME".to_owned()
        );
    }
    access.too_large = vec!["limit".to_owned(), "too large".to_owned()];
    let name = access.url().into();
    Ok((access, name))
}

pub async fn describe(client: &Client) -> FetchResult<Description> {
    let url = client.access.url();
    let (root, name) = url.path().rsplit_once("/collections/").unwrap_or_default();
    let mut conformance_url = url.clone();
    conformance_url.set_path(&format!("{root}/conformance"));
    let collection = client.json(Request::get(url.clone())).await?;
    // A server can do without any of these documents.
    let optional = async |url: Option<Url>| match url {
        Some(url) => client.json(Request::get(url)).await.unwrap_or_default(),
        None => Value::Null,
    };
    let conformance = optional(Some(conformance_url)).await;
    let conforms = |class: &str| {
        let mut classes = conformance["conformsTo"].as_array().into_iter().flatten();
        classes.any(|uri| uri.as_str().is_some_and(|uri| uri.ends_with(&format!("/conf/{class}"))))
    };
    let has_cql = conforms("features-filter") && conforms("cql2-text");
    let has_filters = has_cql || conforms("queryables-query-parameters");
    let (schema, queryables) = futures::join!(
        optional(conforms("schemas").then(|| url_under(&url, &["schema"]))),
        optional(has_filters.then(|| url_under(&url, &["queryables"]))),
    );
    let api = Ogc {
        items_url: Address(url_under(&url, &["items"])),
        queryables: properties(&queryables).map(|(name, _)| name.clone()).collect(),
        has_cql,
        selects_properties: conforms("properties-features"),
    };
    let fields: Vec<_> =
        properties(&schema).map(|(name, it)| Field::declared(name, column_type(it))).collect();
    let mut description = Description::new(AnyApi::new(SIGNATURE.function, api), name);
    if let Some((id, _)) = properties(&schema).find(|(_, declared)| declared["x-ogc-role"] == "id")
    {
        description.id = FeatureId::Fills(id.clone());
    }
    let sides = &collection["extent"]["spatial"]["bbox"][0];
    let east = if sides.get(5).is_some() { 3 } else { 2 };
    description.extent = extent([0, 1, east, east + 1].map(|index| &sides[index]));
    description.properties = (!fields.is_empty()).then_some(fields);
    Ok(description)
}

/// The properties of a JSON Schema, other than the geometry.
fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten().filter(|(name, declared)| {
        let format = declared["format"].as_str().unwrap_or_default();
        let is_unmarked = *name == "geometry" && declared.get("type").is_none();
        !(declared["x-ogc-role"] == "primary-geometry"
            || format.starts_with("geometry-")
            || is_unmarked)
    })
}

fn column_type(declared: &Value) -> Option<ColumnType> {
    let names =
        declared["type"].as_array().map_or(std::slice::from_ref(&declared["type"]), Vec::as_slice);
    let [name] = names.iter().filter(|name| *name != "null").collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(match name.as_str()? {
        // The server compares dates and the like as such, and the table holds them as text.
        "string" if declared.get("format").is_none() => ColumnType::Text,
        "integer" => ColumnType::Integer,
        "number" => ColumnType::Double,
        "boolean" => ColumnType::Boolean,
        "array" | "object" => ColumnType::Json,
        _ => return None,
    })
}

fn next_link(members: &Value, base: &Url) -> FetchResult<Option<Url>> {
    let is_json = |link: &&Value| link["type"].as_str().is_none_or(|name| name.contains("json"));
    let links =
        || members["links"].as_array().into_iter().flatten().filter(|it| it["rel"] == "next");
    let Some(link) = links().find(is_json).or(links().next()) else { return Ok(None) };
    let url = link["href"].as_str().and_then(|href| base.join(href).ok());
    Ok(Some(url.ok_or("the link to the next page is no URL")?))
}

impl Ogc {
    fn url(&self, selection: &Selection, limit: u64) -> Url {
        let mut url = self.items_url.0.clone();
        let mut query = url.query_pairs_mut();
        query.append_pair("limit", &limit.to_string());
        query.extend_pairs(selection.window_text().map(|window| ("bbox", window)));
        if self.has_cql && !selection.filters.is_empty() {
            query.append_pair("filter", &as_sql(&selection.filters, "\""));
        }
        let mut named = Vec::new();
        let as_parameters = if self.has_cql { &[] } else { &selection.filters[..] };
        for filter in as_parameters {
            if let Filter::Test(name, Test::Compare(_, value)) = filter
                && !named.contains(&name)
            {
                named.push(name);
                match value {
                    Constant::Text(text) => query.append_pair(name, text),
                    number => query.append_pair(name, &number.to_string()),
                };
            }
        }
        drop(query);
        url
    }
}

pub const SIGNATURE: Signature = Signature {
    function: "ogc_features",
    own_options: &[],
    max_concurrency: 256,
    can_sample: true,
};

inventory::submit!(ApiKind::of::<Ogc>(SIGNATURE.function));

#[async_trait]
impl Api for Ogc {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tests_alternatives: self.has_cql,
            has_pages: true,
            holds_skipped_features: false,
            gains_by_fewer_columns: self.selects_properties,
            chunk_size: 1000,
            max_chunk_size: u64::MAX,
        }
    }

    fn superset_filter(&self, field: &Field, test: Test) -> Option<Filter> {
        let name = &field.name;
        // Servers differ on how to escape these, or take them to separate the items of a list.
        let marks: &[char] = if self.has_cql { &['\\', '\''] } else { &[',', '|', '/'] };
        let is_plain = |text: &str| {
            !text.is_empty() && !text.contains(marks) && !text.contains(char::is_control)
        };
        let is_safe =
            is_plain_name(name) && test.survives_collation() && test.texts().all(is_plain);
        if !is_safe || !self.queryables.contains(name) {
            return None;
        }
        let each = |how, list: Vec<Constant>| {
            let one = |value| Filter::Test(name.clone(), Test::Compare(how, value));
            (list.len() <= MAX_ALTERNATIVES).then(|| list.into_iter().map(one).collect())
        };
        match (test, self.has_cql) {
            (Test::In(list), true) => each(Comparison::Equal, list).map(Filter::Any),
            (Test::NotIn(list), true) => each(Comparison::Unequal, list).map(Filter::All),
            (test, true) => Some(Filter::Test(name.clone(), test)),
            // A parameter may be compared as text, in which a double has several spellings.
            (
                test @ Test::Compare(Comparison::Equal, Constant::Text(_) | Constant::Integer(_)),
                _,
            ) => {
                let is_reserved = RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(name));
                (!is_reserved).then(|| Filter::Test(name.clone(), test))
            }
            _ => None,
        }
    }

    /// The standard has no request for the count alone, so this fetches one feature.
    async fn count_selection(
        &self,
        client: &Client,
        selection: &Selection,
    ) -> FetchResult<SelectionCount> {
        let reply = client.call(&Request::get(self.url(selection, 1)), false).await?;
        let members: Value = serde_json::from_str(&reply.text).unwrap_or_default();
        let names = |url: &Url| url.query_pairs().into_owned().collect::<Vec<_>>();
        let sent = names(&reply.url);
        let next = next_link(&members, &reply.url)?;
        // Offsets can be made up only if the link to the second feature adds nothing else.
        let mut added = next.as_ref().map(names).unwrap_or_default();
        added.retain(|(name, _)| {
            !["f", "lang"].contains(&&**name) && sent.iter().all(|it| it.0 != *name)
        });
        let offset_name = match &added[..] {
            [(name, value)] if value == "1" && OFFSET_NAMES.contains(&&*name.to_lowercase()) => {
                Some(name.clone())
            }
            _ => None,
        };
        Ok(SelectionCount { rows: count(&members["numberMatched"]), offset_name })
    }

    async fn key_span(&self, _: &Client, _: &Selection, _: &str) -> FetchResult<Option<[f64; 2]>> {
        Ok(None)
    }

    fn request(&self, page: &PageRequest<'_>) -> Request {
        if let Some(Cursor::Token(link)) = page.cursor
            && let Ok(mut url) = Url::parse(link)
        {
            // A link is followed as it is, unless it asks for more than is wanted now.
            let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
            let is_too_many = |value: &str| value.parse().is_ok_and(|rows: u64| rows > page.size);
            if let Some(limit) = pairs.iter_mut().find(|it| it.0 == "limit" && is_too_many(&it.1)) {
                limit.1 = page.size.to_string();
                url.query_pairs_mut().clear().extend_pairs(pairs);
            }
            return Request::get(url);
        }
        let (offset, size) = page.offset_and_size();
        let mut url = self.url(page.selection, size);
        if let Some((_, name)) = page.slice {
            url.query_pairs_mut().append_pair(name, &offset.to_string());
        }
        // Where the standard's way is declared, it counts the geometry among the properties.
        let can_select = !(self.selects_properties && page.needs_geometry);
        if let Some(names) = page.properties.filter(|names| can_select && !names.is_empty()) {
            url.query_pairs_mut().append_pair("properties", &names.join(","));
        }
        if !page.needs_geometry && !self.selects_properties {
            url.query_pairs_mut().append_pair("skipGeometry", "true");
        }
        Request::get(url)
    }

    fn next(
        &self,
        request: &PageRequest<'_>,
        reply: &PageReply<'_>,
    ) -> FetchResult<Option<Cursor>> {
        reply.check_features()?;
        let link = next_link(reply.members, reply.url)?;
        Ok(match request.slice {
            // A server may give fewer features than were asked for.
            Some(_) if link.is_some() && reply.rows > 0 => request.after(reply.rows),
            Some(_) => None,
            None => link.map(|link| Cursor::Token(link.into())),
        })
    }
}
