//! Earth Engine's expressions: graphs of function calls, as JSON.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::filter::{Comparison, Constant, Filter, Selection, Test};

/// The largest integer that a JSON number is sure to carry.
const MAX_PLAIN_INTEGER: u64 = 1 << 53;
const MAPPED: &str = "_MAPPING_VAR_0_0";

/// A node, and the nodes that it refers to by name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Expression {
    pub root: Value,
    named: Map<String, Value>,
}

pub fn constant(value: impl Into<Value>) -> Value {
    json!({"constantValue": value.into()})
}

pub fn call<const N: usize>(function: &str, arguments: [(&str, Value); N]) -> Value {
    let arguments: Map<_, _> =
        arguments.map(|(name, node)| (name.to_owned(), node)).into_iter().collect();
    json!({"functionInvocationValue": {"functionName": function, "arguments": arguments}})
}

fn array(nodes: impl IntoIterator<Item = Value>) -> Value {
    json!({"arrayValue": {"values": Value::from_iter(nodes)}})
}

impl Expression {
    pub fn of_asset(name: &str) -> Self {
        Self {
            root: call("Collection.loadTable", [("tableId", constant(name))]),
            named: Map::new(),
        }
    }

    /// Reads what the official client's `serialize(for_cloud_api=True)` gives.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Serialized {
            result: String,
            values: Map<String, Value>,
        }
        let invalid = |cause: &dyn std::fmt::Display| {
            format!(
                "the expression is not valid: {cause}\n\
                 help: pass the text of a FeatureCollection's serialize(for_cloud_api=True)"
            )
        };
        let Serialized { result, values } =
            serde_json::from_str(text).map_err(|cause| invalid(&cause))?;
        if !values.contains_key(&result) {
            return Err(invalid(&"its result is not among its values"));
        }
        Ok(Self { root: json!({"valueReference": result}), named: values })
    }

    /// The result of a function that takes this as its `collection`.
    pub fn then<const N: usize>(mut self, function: &str, more: [(&str, Value); N]) -> Self {
        let collection = std::mem::replace(&mut self.root, call(function, more));
        self.root["functionInvocationValue"]["arguments"]["collection"] = collection;
        self
    }

    pub fn filtered(self, selection: &Selection) -> Self {
        let mut parts = conjuncts(&selection.filters);
        parts.extend(selection.window.map(meets));
        if parts.is_empty() {
            self
        } else {
            self.then("Collection.filter", [("filter", all(parts))])
        }
    }

    pub fn sliced(self, offset: u64, rows: u64) -> Self {
        let list = self
            .then("Collection.toList", [("count", constant(rows)), ("offset", constant(offset))]);
        Self { root: call("Collection", [("features", list.root)]), ..list }
    }

    pub fn selected(mut self, properties: &[String], keeps_geometry: bool) -> Self {
        let selectors: Vec<String> = properties.iter().map(|name| as_pattern(name)).collect();
        let body = self.name(call(
            "Feature.select",
            [
                ("input", json!({"argumentReference": MAPPED})),
                ("propertySelectors", constant(selectors)),
                ("retainGeometry", constant(keeps_geometry)),
            ],
        ));
        let function =
            json!({"functionDefinitionValue": {"argumentNames": [MAPPED], "body": body}});
        self.then("Collection.map", [("baseAlgorithm", function)])
    }

    /// Gives `node` a name that no other has.
    fn name(&mut self, node: Value) -> String {
        let mut names = (self.named.len()..).map(|number| number.to_string());
        let name = names.find(|name| !self.named.contains_key(name)).unwrap_or_default();
        self.named.insert(name.clone(), node);
        name
    }

    pub fn into_json(mut self) -> Value {
        let root = self.root.take();
        json!({"result": self.name(root), "values": self.named})
    }
}

/// The regular expression that matches only `name`.
fn as_pattern(name: &str) -> String {
    let escaped = |letter: char| r"\.+*?()|[]{}^$".contains(letter).then_some('\\');
    name.chars().flat_map(|letter| escaped(letter).into_iter().chain([letter])).collect()
}

fn node(value: &Constant) -> Value {
    match value {
        Constant::Boolean(value) => constant(*value),
        Constant::Integer(value) if value.unsigned_abs() > MAX_PLAIN_INTEGER => {
            json!({"integerValue": value.to_string()})
        }
        Constant::Integer(value) | Constant::Time(value) => constant(*value),
        Constant::Double(value) => constant(*value),
        Constant::Text(text) => constant(text.as_str()),
    }
}

fn all(mut filters: Vec<Value>) -> Value {
    if filters.len() == 1 {
        filters.remove(0)
    } else {
        call("Filter.and", [("filters", array(filters))])
    }
}

fn not(filter: Value) -> Value {
    call("Filter.not", [("filter", filter)])
}

/// Filters that together pass just what all of `filters` do.
///
/// `Filter.not` passes whatever its operand fails, NULL included. So each negation comes after a
/// test that its column is not NULL.
fn conjuncts(filters: &[Filter]) -> Vec<Value> {
    let mut nodes = Vec::new();
    for filter in filters {
        let (name, test) = match filter {
            Filter::Test(name, test) => (name.as_str(), test),
            Filter::All(parts) => {
                nodes.extend(conjuncts(parts));
                continue;
            }
            Filter::Any(parts) => {
                let parts = parts.chunks(1).map(|part| all(conjuncts(part)));
                nodes.push(call("Filter.or", [("filters", array(parts))]));
                continue;
            }
        };
        let present = call("Filter.notNull", [("properties", constant(vec![name]))]);
        let (tested, is_negated) = match test {
            Test::IsNull => (not(present.clone()), false),
            Test::IsNotNull => (present.clone(), false),
            Test::In(list) | Test::NotIn(list) => {
                let arguments =
                    [("leftValue", array(list.iter().map(node))), ("rightField", constant(name))];
                (call("Filter.listContains", arguments), matches!(test, Test::NotIn(_)))
            }
            Test::Compare(how, value) => {
                let (function, is_negated) = match how {
                    Comparison::Equal => ("Filter.equals", false),
                    Comparison::Unequal => ("Filter.equals", true),
                    Comparison::Less => ("Filter.lessThan", false),
                    Comparison::AtLeast => ("Filter.lessThan", true),
                    Comparison::Greater => ("Filter.greaterThan", false),
                    Comparison::AtMost => ("Filter.greaterThan", true),
                };
                (
                    call(function, [("leftField", constant(name)), ("rightValue", node(value))]),
                    is_negated,
                )
            }
        };
        if is_negated && !nodes.contains(&present) {
            nodes.push(present);
        }
        nodes.push(if is_negated { not(tested) } else { tested });
    }
    nodes
}

fn meets(window: [f64; 4]) -> Value {
    let crs = call("Projection", [("crs", constant("EPSG:4326"))]);
    let corners = [("coordinates", constant(window)), ("crs", crs), ("geodesic", constant(false))];
    let feature = call("Feature", [("geometry", call("GeometryConstructors.Rectangle", corners))]);
    call("Filter.intersects", [("leftField", constant(".all")), ("rightValue", feature)])
}
