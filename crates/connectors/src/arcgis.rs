//! The layers of ArcGIS feature and map services.

use async_trait::async_trait;
use craton_formats::{ColumnType, FeatureId, Grammar};
use craton_types::Crs;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use url::Url;

use crate::access::{Access, Address, AuthScheme, url_under};
use crate::api::{
    AnyApi, Api, ApiKind, Capabilities, Comparability, Cursor, Description, Field, PageReply,
    PageRequest, SelectionCount, Time, count, extent,
};
use crate::client::{Client, FetchError, FetchResult, Request};
use crate::filter::{Comparison, Constant, Filter, Selection, Test, as_sql, is_plain_name};
use crate::options::{Options, Signature};

const DEFAULT_CONCURRENCY: usize = 8;
/// The cap of a server too old to declare one.
const DEFAULT_CAP: u64 = 1000;
const MAX_DEFAULT_CHUNK: u64 = 5000;
/// A longer request is sent as a form.
const MAX_URL_BYTES: usize = 2000;
const DAY_SECONDS: i64 = 86_400;
/// The years 1753 to 9999, which every database behind a layer can hold.
const SAFE_TIMES: std::ops::Range<i64> = -6_847_000_000..253_402_000_000;
/// The only messages that a server gives when a reply is too large for it.
const TOO_LARGE: [&str; 3] = ["error performing query operation", "too large", "timed out"];

#[derive(Clone, Serialize, Deserialize)]
pub struct ArcGis {
    query_url: Address,
    object_id: Option<String>,
    /// The most features in a reply.
    cap: u64,
    has_pages: bool,
    has_statistics: bool,
    has_z: bool,
    has_m: bool,
    /// Whether its dates are in no known time zone, which each query must say that it expects.
    has_local_times: bool,
    /// The code of the table's CRS.
    wkid: i32,
}

/// The access to the layer, and its name in messages.
pub fn access(address: &str, options: &Options) -> Result<(Access, String), String> {
    let mut access = Access::new(address, &["f"], AuthScheme::Esri, options, DEFAULT_CONCURRENCY)?;
    if access.url().path().ends_with("/query") {
        return Err("the address is that of a query\n\
                    help: end it at the layer's number, and filter with WHERE"
            .to_owned());
    }
    access.too_large = TOO_LARGE.map(str::to_owned).into();
    let name = access.url().into();
    Ok((access, name))
}

/// The metadata of the layer at `url`, or of the only layer of the service there.
async fn find_layer(client: &Client, url: Url) -> FetchResult<(Url, Value)> {
    let metadata = async |url: &Url| client.json(ask(url, Vec::new())).await;
    let found = metadata(&url).await?;
    if found["fields"].is_array() {
        return Ok((url, found));
    }
    let lists = ["layers", "tables"].map(|list| found[list].as_array());
    match lists.into_iter().flatten().flatten().collect::<Vec<_>>()[..] {
        [] => Err("it is no layer of features or table".into()),
        [layer] => {
            let url = url_under(&url, &[&layer["id"].to_string()]);
            Ok((url.clone(), metadata(&url).await?))
        }
        ref layers => {
            let layers: Vec<_> =
                layers.iter().map(|it| format!("/{} for {}", it["id"], it["name"])).collect();
            Err(format!("it has several layers\nhelp: add {}", layers.join(", ")).into())
        }
    }
}

pub async fn describe(client: &Client, options: &Options) -> FetchResult<Description> {
    let (url, layer) = find_layer(client, client.access.url()).await?;
    let declared = layer["fields"].as_array().ok_or("it is no layer of features or table")?;
    let object_id = declared.iter().find(|field| field["type"] == "esriFieldTypeOID");
    let object_id = object_id.map_or(&layer["objectIdField"], |field| &field["name"]).as_str();
    let object_id = object_id.filter(|name| is_plain_name(name)).map(str::to_owned);
    let advanced = &layer["advancedQueryCapabilities"];
    let crs = options.crs.clone().unwrap_or_else(Crs::lon_lat);
    let api = ArcGis {
        query_url: Address(url_under(&url, &["query"])),
        object_id: object_id.clone(),
        cap: count(&layer["maxRecordCount"]).filter(|cap| *cap > 0).unwrap_or(DEFAULT_CAP),
        has_pages: advanced["supportsPagination"] == true,
        has_statistics: advanced["supportsStatistics"] == true
            || layer["supportsStatistics"] == true,
        has_z: layer["hasZ"] == true,
        has_m: layer["hasM"] == true,
        // Esri's manual has both spellings.
        has_local_times: layer["datesInUnknownTimezone"] == true
            || layer["datesInUnknownTimeZone"] == true,
        wkid: crs.srid().unwrap_or_default(),
    };
    let kinds: &[&str] = match layer["geometryType"].as_str().unwrap_or_default() {
        "esriGeometryPoint" => &["Point"],
        "esriGeometryMultipoint" => &["MultiPoint"],
        "esriGeometryPolyline" => &["LineString", "MultiLineString"],
        "esriGeometryPolygon" => &["MultiPolygon", "Polygon"],
        _ => &[],
    };
    let sides = &layer["extent"];
    let has_geometry = layer["geometryType"].is_string();
    let is_in_crs =
        ["wkid", "latestWkid"].iter().any(|name| sides["spatialReference"][name] == api.wkid);
    let time = if api.has_local_times { Time::Local } else { Time::Instant };
    Ok(Description {
        grammar: Grammar::Esri { has_z: api.has_z, has_m: api.has_m },
        properties: Some(declared.iter().filter_map(|it| field(it, time)).collect()),
        id: FeatureId::None,
        key: object_id,
        crs: has_geometry.then_some(crs),
        kinds: kinds.iter().map(|kind| (*kind).to_owned()).collect(),
        extent: if is_in_crs {
            extent(["xmin", "ymin", "xmax", "ymax"].map(|side| &sides[side]))
        } else {
            None
        },
        ..Description::new(
            AnyApi::new(SIGNATURE.function, api),
            layer["name"].as_str().unwrap_or("layer"),
        )
    })
}

fn field(declared: &Value, time: Time) -> Option<Field> {
    let name = declared["name"].as_str()?;
    let of = |column_type| Field::declared(name, Some(column_type));
    Some(match declared["type"].as_str()?.trim_start_matches("esriFieldType") {
        "Geometry" => return None,
        "OID" | "SmallInteger" | "Integer" | "BigInteger" => of(ColumnType::Integer),
        "Double" => of(ColumnType::Double),
        // The server compares in single precision, and writes a decimal that only comes near.
        "Single" => Field { comparability: Comparability::None, ..of(ColumnType::Double) },
        "String" => of(ColumnType::Text),
        "Date" => Field { time: Some(time), ..of(ColumnType::Integer) },
        "DateOnly" => Field { time: Some(Time::Day), ..Field::declared(name, None) },
        _ => Field::declared(name, None),
    })
}

type Parameters = Vec<(&'static str, String)>;

fn ask(url: &Url, parameters: Parameters) -> Request {
    let mut asked = url.clone();
    asked.query_pairs_mut().append_pair("f", "json").extend_pairs(parameters);
    if asked.as_str().len() <= MAX_URL_BYTES {
        return Request::get(asked);
    }
    let form = asked.query().unwrap_or_default().to_owned();
    Request { url: url.clone(), body: Some(("application/x-www-form-urlencoded", form)) }
}

impl ArcGis {
    fn query(&self, selection: &Selection, mut parameters: Parameters) -> Request {
        let is_all = selection.filters.is_empty();
        parameters
            .push(("where", if is_all { "1=1".into() } else { as_sql(&selection.filters, "") }));
        if let Some(window) = selection.window_text() {
            parameters.extend([
                ("geometry", window),
                ("geometryType", "esriGeometryEnvelope".into()),
                ("spatialRel", "esriSpatialRelIntersects".into()),
                ("inSR", self.wkid.to_string()),
            ]);
        }
        if self.has_local_times {
            parameters.push(("timeReferenceUnknownClient", "true".into()));
        }
        ask(&self.query_url.0, parameters)
    }

    /// The object id of the last feature in a reply, if the ids ascend as they were asked to.
    fn last_id(&self, reply: &str) -> Option<i64> {
        #[derive(Deserialize)]
        struct Features {
            features: Vec<Feature>,
        }
        #[derive(Deserialize)]
        struct Feature {
            attributes: Map<String, Value>,
        }
        let name = self.object_id.as_ref()?;
        let Features { features } = serde_json::from_str(reply).ok()?;
        let ids = features.iter().map(|feature| feature.attributes.get(name)?.as_i64());
        ids.collect::<Option<Vec<_>>>().filter(|ids| ids.is_sorted())?.pop()
    }
}

/// A test of times that allows for the server reading them in any time zone.
fn within_a_day(name: &str, test: Test) -> Option<Filter> {
    let Test::Compare(how, Constant::Time(time)) = test else {
        return test.constants().is_empty().then(|| Filter::Test(name.to_owned(), test));
    };
    let bound = |how, time| Filter::Test(name.to_owned(), Test::Compare(how, Constant::Time(time)));
    let time = Some(time).filter(|time| SAFE_TIMES.contains(time))?;
    let from = bound(Comparison::AtLeast, time - DAY_SECONDS);
    let to = bound(Comparison::AtMost, time + DAY_SECONDS);
    match how {
        Comparison::Greater | Comparison::AtLeast => Some(from),
        Comparison::Less | Comparison::AtMost => Some(to),
        Comparison::Equal => Some(Filter::All(vec![from, to])),
        Comparison::Unequal => None,
    }
}

pub const SIGNATURE: Signature = Signature {
    function: "arcgis",
    own_options: &["crs"],
    max_concurrency: 256,
    can_sample: false,
};

inventory::submit!(ApiKind::of::<ArcGis>(SIGNATURE.function));

#[async_trait]
impl Api for ArcGis {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tests_alternatives: true,
            has_pages: self.has_pages,
            holds_skipped_features: false,
            gains_by_fewer_columns: true,
            chunk_size: MAX_DEFAULT_CHUNK,
            // Asking for more would make every page short.
            max_chunk_size: self.cap,
        }
    }

    fn superset_filter(&self, field: &Field, test: Test) -> Option<Filter> {
        // The database behind a layer may ignore letter case, and may mangle literals beyond ASCII.
        let is_plain = |text: &str| text.bytes().all(|b| matches!(b, b' '..=b'~') && b != b'\\');
        if !(is_plain_name(&field.name) && test.survives_collation() && test.texts().all(is_plain))
        {
            return None;
        }
        match field.time {
            Some(_) => within_a_day(&field.name, test),
            None => Some(Filter::Test(field.name.clone(), test)),
        }
    }

    async fn count_selection(
        &self,
        client: &Client,
        selection: &Selection,
    ) -> FetchResult<SelectionCount> {
        let reply =
            client.json(self.query(selection, vec![("returnCountOnly", "true".into())])).await?;
        let rows = count(&reply["count"]).ok_or("the reply has no count")?;
        // A server may count offsets before it tests a box, and then slices would miss features.
        let can_slice = self.has_pages && selection.window.is_none();
        let offset_name = can_slice.then(|| "resultOffset".to_owned());
        Ok(SelectionCount { rows: Some(rows), offset_name })
    }

    async fn key_span(
        &self,
        client: &Client,
        selection: &Selection,
        key: &str,
    ) -> FetchResult<Option<[f64; 2]>> {
        if self.has_statistics {
            let statistics = ["min", "max"].map(|end| {
                json!({"statisticType": end, "onStatisticField": key, "outStatisticFieldName": format!("{end}_key")})
            });
            let asked = vec![("outStatistics", json!(statistics).to_string())];
            // Servers often fail this query, and serve the others.
            let reply =
                client.optional_json(self.query(selection, asked)).await.unwrap_or_default();
            // Some databases change the letter case of the names.
            let ends = || reply["features"][0]["attributes"].as_object().into_iter().flatten();
            let end = |name| ends().find(|(own, _)| own.eq_ignore_ascii_case(name))?.1.as_f64();
            if let Some(span) = end("min_key").zip(end("max_key")) {
                return Ok(Some(span.into()));
            }
        }
        if self.object_id.as_deref() != Some(key) {
            return Ok(None);
        }
        let request = self.query(selection, vec![("returnIdsOnly", "true".into())]);
        let reply = if self.has_pages {
            client.optional_json(request).await.unwrap_or_default()
        } else {
            client.json(request).await?
        };
        let ids = reply["objectIds"].as_array().into_iter().flatten().filter_map(Value::as_f64);
        Ok(ids.clone().reduce(f64::min).zip(ids.reduce(f64::max)).map(Into::into))
    }

    fn request(&self, page: &PageRequest<'_>) -> Request {
        // The object id keeps features distinct, whatever else is left out.
        let fields =
            page.properties.zip(self.object_id.as_ref()).map_or("*".into(), |(names, id)| {
                let others = names.iter().filter(|name| *name != id).map(String::as_str);
                [id.as_str()].into_iter().chain(others).collect::<Vec<_>>().join(",")
            });
        let mut parameters = vec![
            ("outFields", fields),
            ("returnGeometry", page.needs_geometry.to_string()),
            ("outSR", self.wkid.to_string()),
        ];
        let ordinates = [("returnZ", self.has_z), ("returnM", self.has_m)];
        parameters.extend(
            ordinates.iter().filter(|(_, has)| *has).map(|(name, _)| (*name, "true".into())),
        );
        if self.has_pages {
            let (offset, size) = page.offset_and_size();
            parameters.extend(self.object_id.clone().map(|id| ("orderByFields", id)));
            parameters.extend([
                ("resultOffset", offset.to_string()),
                ("resultRecordCount", size.to_string()),
            ]);
        }
        let (Some(Cursor::Beyond { id, .. }), Some(name)) = (page.cursor, &self.object_id) else {
            return self.query(page.selection, parameters);
        };
        let beyond = Test::Compare(Comparison::Greater, Constant::Integer(*id));
        self.query(&page.selection.narrowed(name, [beyond]), parameters)
    }

    /// A page that has `exceededTransferLimit` may be short for two reasons, and does not say
    /// which. The server may have cut it at a limit in bytes, and then the next starts after its
    /// last feature. Or it may have tested a box after cutting it, and then the next starts as if
    /// it were full. Going on from its last object id is right either way.
    fn next(
        &self,
        request: &PageRequest<'_>,
        reply: &PageReply<'_>,
    ) -> FetchResult<Option<Cursor>> {
        reply.check_features()?;
        if reply.members["exceededTransferLimit"] != true {
            return Ok(None);
        }
        if !self.has_pages {
            return Err(FetchError::TooLarge(format!(
                "the layer has no pages, and gives only {} features at once",
                self.cap
            )));
        }
        let (_, size) = request.offset_and_size();
        let has_window = request.selection.window.is_some();
        if reply.rows == size || (reply.rows == 0 && has_window) {
            return Ok(request.after(size));
        }
        if request.slice.is_none()
            && let Some(id) = self.last_id(reply.text)
        {
            return Ok(Some(Cursor::Beyond { id, skipped: 0 }));
        }
        if reply.rows > 0 && !has_window {
            return Ok(request.after(reply.rows));
        }
        Err(FetchError::TooLarge(
            "the server gives fewer features than it has, and no way on".to_owned(),
        ))
    }
}
