//! Google Earth Engine's REST API.

mod expression;

use async_trait::async_trait;
use craton_formats::ColumnType;
use craton_storage::google::default_google_credentials;
use expression::{Expression, call, constant};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::{Access, Address, AuthScheme, url_under};
use crate::api::{
    AnyApi, Api, ApiKind, Capabilities, Cursor, Description, Field, PageReply, PageRequest,
    SelectionCount, count,
};
use crate::client::{Client, FetchResult, Request};
use crate::earth_engine_login;
use crate::filter::{Comparison, Filter, Selection, Test};
use crate::options::{Options, Signature};

/// What makes a path the name of an asset.
pub const SCHEME: &str = "ee://";
/// A project's quota on each endpoint.
const MAX_CONCURRENCY: u64 = 40;
const MAX_REQUESTS_PER_SECOND: f64 = 100.0;
const DEFAULT_CONCURRENCY: usize = 16;
/// The service computes for up to five minutes, and then says itself that it has timed out.
const DEFAULT_TIMEOUT_SECONDS: u64 = 330;
const ENDPOINT: &str = "https://earthengine.googleapis.com";
/// The metadata lists this as a column, though each feature has it as its `id`.
const INDEX: &str = "system:index";
const TOO_LARGE: [&str; 5] =
    ["too large", "memory limit", "timed out", "accumulating over", "exceeds limit"];

#[derive(Clone, Serialize, Deserialize)]
pub struct EarthEngine {
    project_url: Address,
    collection: Expression,
    workload_tag: Option<String>,
}

/// The asset that `address` names, unless it is an expression.
fn asset(address: &str) -> Option<&str> {
    let address = address.strip_prefix(SCHEME).unwrap_or(address);
    (!address.trim_start().starts_with('{')).then_some(address)
}

fn default_project() -> Option<String> {
    let saved = || Some(earth_engine_login::saved().ok()?.get("project")?.as_str()?.to_owned());
    let variable = |name| std::env::var(name).ok().filter(|project| !project.is_empty());
    saved()
        .or_else(|| variable("GOOGLE_CLOUD_PROJECT"))
        .or_else(|| variable("GOOGLE_CLOUD_QUOTA_PROJECT"))
        .or_else(|| Some(default_google_credentials()?["quota_project_id"].as_str()?.to_owned()))
}

/// The access to the project's API, and the collection's name in messages.
pub fn access(address: &str, options: &Options) -> Result<(Access, String), String> {
    let project = options.project.clone().or_else(default_project).ok_or(
        "it needs a Google Cloud project\n\
         help: set the option project, or run earthengine set_project",
    )?;
    let is_fit = |letter: char| letter.is_ascii_alphanumeric() || "-_.:".contains(letter);
    if !project.starts_with(char::is_alphanumeric) || !project.chars().all(is_fit) {
        return Err(format!("{project:?} is no project's id"));
    }
    let endpoint = options.endpoint.as_deref().unwrap_or(ENDPOINT).trim_end_matches('/');
    let url = format!("{endpoint}/v1/projects/{project}");
    let scheme = AuthScheme::Google(project);
    let mut access = Access::new(&url, &[], scheme, options, DEFAULT_CONCURRENCY)?;
    access.limits.requests_per_second = Some(MAX_REQUESTS_PER_SECOND);
    access.limits.timeout = options.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    access.too_large = TOO_LARGE.map(str::to_owned).into();
    Ok((access, asset(address).unwrap_or("earth_engine").to_owned()))
}

pub async fn describe(
    client: &Client,
    address: &str,
    options: &Options,
) -> FetchResult<Description> {
    let collection = match asset(address) {
        Some(name) => Expression::of_asset(name),
        None => Expression::parse(address.trim_start_matches(SCHEME))?,
    };
    let nothing = collection.clone().then("Collection.limit", [("limit", constant(0))]);
    let project_url = Address(client.access.url());
    let workload_tag = options.workload_tag.clone();
    let api = EarthEngine { project_url, collection, workload_tag };
    let metadata = api.compute(client, nothing).await?;
    let columns = metadata["columns"].as_object().into_iter().flatten();
    let columns = columns.filter(|(name, _)| *name != INDEX);
    let fields: Vec<_> =
        columns.map(|(name, declared)| Field::declared(name, column_type(declared))).collect();
    let label = asset(address).and_then(|name| name.rsplit('/').next()).unwrap_or("collection");
    Ok(Description {
        // A computed collection declares none, whatever its features hold.
        properties: (!fields.is_empty()).then_some(fields),
        id_name: Some(INDEX),
        ..Description::new(AnyApi::new(SIGNATURE.function, api), label)
    })
}

/// The type for a name such as `Float` or `Long<0, 255>`.
fn column_type(declared: &Value) -> Option<ColumnType> {
    Some(match declared.as_str()?.split('<').next()? {
        "String" => ColumnType::Text,
        "Byte" | "Short" | "Integer" | "Long" => ColumnType::Integer,
        "Float" | "Double" | "Number" => ColumnType::Double,
        "Boolean" => ColumnType::Boolean,
        "List" | "Dictionary" => ColumnType::Json,
        _ => return None,
    })
}

impl EarthEngine {
    fn post(&self, method: &str, expression: Expression, mut body: Value) -> Request {
        body["expression"] = expression.into_json();
        if let Some(tag) = &self.workload_tag {
            body["workloadTag"] = tag.as_str().into();
        }
        let url = url_under(&self.project_url.0, &[method]);
        Request { url, body: Some(("application/json", body.to_string())) }
    }

    async fn compute(&self, client: &Client, expression: Expression) -> FetchResult<Value> {
        Ok(client.json(self.post("value:compute", expression, json!({}))).await?["result"].take())
    }
}

pub const SIGNATURE: Signature = Signature {
    function: "earth_engine",
    own_options: &["endpoint", "project", "workload_tag"],
    max_concurrency: MAX_CONCURRENCY,
    can_sample: true,
};

inventory::submit!(ApiKind::of::<EarthEngine>(SIGNATURE.function));

#[async_trait]
impl Api for EarthEngine {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tests_alternatives: true,
            has_pages: true,
            // `toList` fetches the offset as well as the count, and then discards it.
            holds_skipped_features: true,
            // Selecting maps a function over the features, which can cost more than it saves.
            gains_by_fewer_columns: false,
            // The most that a collection may accumulate.
            chunk_size: 5000,
            max_chunk_size: u64::MAX,
        }
    }

    fn superset_filter(&self, field: &Field, test: Test) -> Option<Filter> {
        // Beyond ASCII, the order of UTF-16 is not that of UTF-8.
        let is_ordered = |how| !matches!(how, Comparison::Equal | Comparison::Unequal);
        let is_unsure = matches!(test, Test::Compare(how, _) if is_ordered(how))
            && !test.texts().all(str::is_ascii);
        // To a filter, a name with a dot is a path.
        (!is_unsure && !field.name.contains('.')).then(|| Filter::Test(field.name.clone(), test))
    }

    async fn count_selection(
        &self,
        client: &Client,
        selection: &Selection,
    ) -> FetchResult<SelectionCount> {
        let size = self.collection.clone().filtered(selection).then("Collection.size", []);
        let rows = count(&self.compute(client, size).await?).ok_or("the size is no number")?;
        Ok(SelectionCount { rows: Some(rows), offset_name: Some("offset".to_owned()) })
    }

    async fn key_span(
        &self,
        client: &Client,
        selection: &Selection,
        key: &str,
    ) -> FetchResult<Option<[f64; 2]>> {
        let reducer = [("reducer", call("Reducer.minMax", [])), ("selectors", constant(vec![key]))];
        let ends =
            self.collection.clone().filtered(selection).then("Collection.reduceColumns", reducer);
        let ends = self.compute(client, ends).await?;
        Ok(ends["min"].as_f64().zip(ends["max"].as_f64()).map(Into::into))
    }

    fn request(&self, page: &PageRequest<'_>) -> Request {
        let mut features = self.collection.clone().filtered(page.selection);
        if let Some(key) = page.order {
            features = features.then("Collection.limit", [("key", constant(key))]);
        }
        if let Some(limit) = page.limit {
            features = features.then("Collection.limit", [("limit", constant(limit))]);
        }
        if let Some((slice, _)) = page.slice {
            features = features.sliced(slice.offset, slice.rows);
        }
        if let Some(properties) = page.properties {
            features = features.selected(properties, page.needs_geometry);
        }
        let mut body = json!({"pageSize": page.size});
        if let Some(Cursor::Token(token)) = page.cursor {
            body["pageToken"] = token.as_str().into();
        }
        self.post("table:computeFeatures", features, body)
    }

    /// A page may be short, or have no features at all. Only the lack of a token is the end.
    fn next(&self, _: &PageRequest<'_>, reply: &PageReply<'_>) -> FetchResult<Option<Cursor>> {
        let token = reply.members["nextPageToken"].as_str().filter(|token| !token.is_empty());
        Ok(token.map(|token| Cursor::Token(token.to_owned())))
    }
}
