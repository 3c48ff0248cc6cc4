//! The part of a table's definition for which DuckLake has no place: CRSs, keys, sequences and so on.
//!
//! It is JSON in one tag of the table, by column id. DuckDB refuses a whole catalog in which a column
//! has any tag but its comment.

use std::collections::{BTreeMap, HashMap};

use craton_types::{Crs, Edges, GeometryType, JsonType};
use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

use super::Fallible;
use super::columns::{FIELD_ID, StoredColumn, StoredDefault};
use crate::definition::{Column, Definition, Key, Sequence};

/// The key of the tag.
pub(super) const OWN_TAG: &str = "craton";
/// The key under which every program keeps a comment.
pub(super) const COMMENT_TAG: &str = "comment";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct TableTag {
    version: u32,
    columns: BTreeMap<i64, ColumnTag>,
    keys: Vec<KeyTag>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
struct ColumnTag {
    /// The SQL type, where DuckLake's stands for another too.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    sql_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crs: Option<String>,
    /// The SQL of a default that is no literal.
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_value: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    generated_always: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_length: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    free_scale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    alternate_name: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct KeyTag {
    name: String,
    columns: Vec<i64>,
    primary: bool,
}

/// The name of a type that DuckLake's own name would not tell from another.
fn sql_type(data_type: &DataType) -> Option<&'static str> {
    match (GeometryType::of(data_type), data_type) {
        (Some(geometry), _) if geometry.edges == Edges::Spherical => Some("geography"),
        (Some(_), _) => Some("geometry"),
        (_, DataType::Interval(_)) => Some("interval"),
        (_, DataType::Duration(_)) => Some("microseconds"),
        _ => (JsonType::of(data_type) == Some(JsonType::Jsonb)).then_some("jsonb"),
    }
}

/// The type in which SQL sees a stored column.
fn own_type(stored: &StoredColumn, sql_type: Option<&str>, crs: Option<Crs>) -> DataType {
    match (stored.type_name.as_str(), sql_type) {
        ("geometry", Some("geography")) => {
            GeometryType { crs, edges: Edges::Spherical }.data_type()
        }
        ("geometry", _) => GeometryType::planar(crs).data_type(),
        ("json", Some("jsonb")) => JsonType::Jsonb.data_type(),
        ("json", _) => JsonType::Json.data_type(),
        ("varchar", Some("interval")) => DataType::Interval(IntervalUnit::MonthDayNano),
        ("int64", Some("microseconds")) => DataType::Duration(TimeUnit::Microsecond),
        _ => stored.field(false).data_type().clone(),
    }
}

/// The type in which values of `declared` come back from `stored`.
pub(super) fn type_read_back(stored: &StoredColumn, declared: &DataType) -> DataType {
    own_type(stored, sql_type(declared), GeometryType::of(declared).and_then(|it| it.crs))
}

/// The SQL of a default that the catalog itself has.
pub(super) fn default_sql(default: &StoredDefault) -> String {
    match default {
        StoredDefault::Literal(text) => format!("'{}'", text.replace('\'', "''")),
        StoredDefault::Expression(sql) => sql.clone(),
    }
}

/// The value of `sql`, if that is a literal which every program reads alike as a value of `stored`.
pub(super) fn literal_default(sql: &str, stored: &StoredColumn) -> Option<StoredDefault> {
    let data_type = stored.field(false).data_type().clone();
    let text = match stored.type_name.as_str() {
        "varchar" => {
            let inner = sql.strip_prefix('\'')?.strip_suffix('\'')?;
            let is_one_literal = !inner.replace("''", "").contains('\'');
            (is_one_literal && inner != "NULL").then(|| inner.replace("''", "'"))?
        }
        "boolean" => sql.parse::<bool>().ok()?.to_string(),
        _ if data_type.is_integer() => sql.parse::<i64>().ok()?.to_string(),
        _ if data_type.is_floating() => sql.parse::<f64>().ok().map(|_| sql.to_owned())?,
        _ => return None,
    };
    Some(StoredDefault::Literal(text))
}

/// The tag of a table whose columns are stored as `stored`.
pub(super) fn encode(definition: &Definition, stored: &[StoredColumn]) -> Fallible<String> {
    let describe = |(column, stored): (&Column, &StoredColumn)| {
        let data_type = column.field.data_type();
        let metadata = column.field.metadata().iter().filter(|(key, _)| *key != FIELD_ID);
        let tag = ColumnTag {
            sql_type: sql_type(data_type).map(str::to_owned),
            crs: GeometryType::of(data_type).and_then(|it| Some(it.crs?.as_str().to_owned())),
            default: column.default.clone().filter(|_| stored.default.is_none()),
            last_value: column.sequence.map(|sequence| sequence.last),
            generated_always: column.sequence.is_some_and(|sequence| sequence.is_always),
            max_length: column.max_length,
            free_scale: column.has_free_scale,
            alternate_name: column.alternate.clone(),
            metadata: metadata.map(|(key, value)| (key.clone(), value.clone())).collect(),
        };
        (stored.id, tag)
    };
    let key = |key: &Key| KeyTag {
        name: key.name.clone(),
        columns: key.columns.iter().map(|position| stored[*position].id).collect(),
        primary: key.is_primary,
    };
    Ok(serde_json::to_string(&TableTag {
        version: VERSION,
        columns: definition.columns.iter().zip(stored).map(describe).collect(),
        keys: definition.keys.iter().map(key).collect(),
    })?)
}

/// A table's definition without its comments, and the positions of the geometry columns that another
/// program made. Whatever the tag says of a column that has since been dropped is left out.
pub(super) fn decode(
    tag: Option<&str>,
    stored: &[StoredColumn],
) -> Fallible<(Definition, Vec<usize>)> {
    let parsed: serde_json::Value = serde_json::from_str(tag.unwrap_or("{}"))?;
    if let Some(later) = parsed["version"].as_u64().filter(|version| *version > VERSION.into()) {
        let known = format!("this release reads version {VERSION}\nhelp: use a later release");
        return Err(
            format!("it has a table in version {later} of Craton's tags, and {known}").into()
        );
    }
    let tag: TableTag = serde_json::from_value(parsed)?;
    let mut definition = Definition::default();
    let mut untagged = Vec::new();
    for (position, column) in stored.iter().enumerate() {
        let own = tag.columns.get(&column.id).cloned().unwrap_or_default();
        if column.is_geometry() && own.sql_type.is_none() {
            untagged.push(position);
        }
        let crs = own.crs.as_deref().map(Crs::from_canonical);
        let field = column
            .field(false)
            .with_data_type(own_type(column, own.sql_type.as_deref(), crs))
            .with_nullable(column.is_nullable)
            .with_metadata(HashMap::from_iter(own.metadata));
        definition.columns.push(Column {
            id: Some(column.id),
            field,
            default: column.default.as_ref().map(default_sql).or(own.default),
            sequence: own.last_value.map(|last| Sequence { last, is_always: own.generated_always }),
            max_length: own.max_length,
            has_free_scale: own.free_scale,
            alternate: own.alternate_name,
            comment: None,
        });
    }
    for KeyTag { name, columns, primary } in tag.keys {
        let position = |id: &i64| stored.iter().position(|column| column.id == *id);
        if let Some(columns) = columns.iter().map(position).collect() {
            definition.keys.push(Key { name, columns, is_primary: primary });
        }
    }
    Ok((definition, untagged))
}
