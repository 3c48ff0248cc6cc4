//! The functions that look into JSON. Each takes `json`, `jsonb` or text, and what it takes out of
//! `jsonb` is `jsonb`.

use std::borrow::Cow;
use std::sync::Arc;

use craton_types::JsonType;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Int32Array, ListArray,
    NullBufferBuilder, StringViewArray, StringViewBuilder, StructArray,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_err, internal_err};

use super::document::{Kind, Value};
use crate::families::arrays::{Lists, element_of};
use crate::kernel::{Args, INTEGER, Kernel, TEXT, Types, fixed};

pub(super) static KERNELS: [&Kernel; 15] = [
    &GET,
    &GET_TEXT,
    &TYPE_OF,
    &LENGTH,
    &CONTAINS,
    &HAS_ANY,
    &HAS_ALL,
    &KEY,
    &VALID,
    &ELEMENTS,
    &ELEMENT_TEXTS,
    &KEYS,
    &EACH,
    &EACH_TEXT,
    &TEXT_OF,
];

/// The types of a call whose first argument is JSON. `result` is given the type of its parts.
pub(super) fn on_json(
    given: &[DataType],
    others: &[DataType],
    result: fn(DataType) -> DataType,
) -> Types {
    let (first, rest) = given.split_first()?;
    let json = JsonType::of(first);
    let first =
        json.map_or(fixed(&given[..1], &[TEXT], 1, TEXT).map(|_| TEXT), |_| Some(first.clone()))?;
    let parts = json.unwrap_or(JsonType::Json).data_type();
    (rest.len() == others.len()).then(|| ([&[first], others].concat(), result(parts)))
}

/// The type of the second argument: a key, an index, or a path.
pub(super) fn selector(given: &[DataType]) -> Option<DataType> {
    match given.get(1)? {
        index if index.is_integer() => Some(INTEGER),
        key if key.is_string() || key.is_null() => Some(TEXT),
        path => element_of(path).map(|_| list_of(TEXT)),
    }
}

fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

fn pairs_with(value: DataType) -> DataType {
    let fields = vec![Field::new("key", TEXT, true), Field::new("value", value, true)];
    list_of(DataType::Struct(fields.into()))
}

/// The JSON of one argument.
pub(super) struct Documents(StringViewArray);

impl Documents {
    pub fn new(args: &Args, position: usize) -> Result<Self> {
        JsonType::unwrap(args.array(position)).map(Self)
    }

    pub fn get(&self, row: usize) -> Result<Option<Value<'_>>> {
        let row = if self.0.len() == 1 { 0 } else { row };
        self.0.is_valid(row).then(|| Value::parse(self.0.value(row))).transpose()
    }
}

/// The texts of a row's list, or `None` if it is NULL.
pub(super) fn texts_at(lists: &Lists, row: usize) -> Option<impl Iterator<Item = Option<&str>>> {
    let texts = lists.values().as_string_view();
    Some(
        lists
            .range(row)?
            .map(move |position| texts.is_valid(position).then(|| texts.value(position))),
    )
}

/// `texts` as a column of `data_type`, which is text or a type of JSON.
pub(super) fn typed(texts: ArrayRef, data_type: &DataType) -> ArrayRef {
    JsonType::of(data_type)
        .map_or(Arc::clone(&texts), |json| json.wrap(texts.as_string_view().clone()))
}

/// A value for a column of `data_type`: as it is written for JSON, and otherwise as SQL text.
fn shown<'a>(value: Value<'a>, data_type: &DataType) -> Option<Cow<'a, str>> {
    if data_type.is_string() { value.text() } else { Some(value.json().into()) }
}

fn each_document<A: Array + FromIterator<Option<T>> + 'static, T>(
    args: &Args,
    answer: impl Fn(Value<'_>, usize) -> Result<Option<T>>,
) -> Result<ArrayRef> {
    let documents = Documents::new(args, 0)?;
    args.collect::<A, T>(|row| documents.get(row)?.map_or(Ok(None), |value| answer(value, row)))
}

pub(super) static GET: Kernel = Kernel::new(
    "json_get(json, key, index or path), or json -> key",
    |given| on_json(given, &[selector(given)?], |parts| parts),
    get,
);

pub(super) static GET_TEXT: Kernel = Kernel::new(
    "json_get_text(json, key, index or path), or json ->> key",
    |given| on_json(given, &[selector(given)?], |_| TEXT),
    get,
);

fn get(args: &Args) -> Result<ArrayRef> {
    let documents = Documents::new(args, 0)?;
    let selector = args.array(1).data_type();
    let paths = element_of(selector).map(|_| Lists::new(args.array(1)));
    let texts = args.write_texts(|row, out| {
        let found = documents.get(row)?.and_then(|value| match &paths {
            Some(paths) => texts_at(paths, row)?.try_fold(value, |value, step| value.child(step?)),
            None if *selector == INTEGER => value.element(args.integer(1, row)?),
            None => value.member(args.text(1, row)?),
        });
        let found = found.and_then(|value| shown(value, &args.result));
        Ok(found.map(|text| out.push_str(&text)).is_some())
    })?;
    Ok(typed(texts, &args.result))
}

/// The cast to text.
pub(super) static TEXT_OF: Kernel = Kernel::new(
    "json_out(json)",
    |given| on_json(given, &[], |_| TEXT),
    |args| Ok(Arc::new(JsonType::unwrap(args.array(0))?)),
);

static TYPE_OF: Kernel = Kernel::new(
    "json_typeof(json)",
    |given| on_json(given, &[], |_| TEXT),
    |args| each_document::<StringViewArray, _>(args, |value, _| Ok(Some(value.kind().name()))),
);

static LENGTH: Kernel = Kernel::new(
    "json_array_length(json)",
    |given| on_json(given, &[], |_| DataType::Int32),
    |args| {
        each_document::<Int32Array, _>(args, |value, _| {
            Ok(Some(require(value, Kind::Array)?.elements().count() as i32))
        })
    },
);

pub(super) static CONTAINS: Kernel = Kernel::new(
    "json_contains(json, part), or json @> part",
    |given| on_json(given, &on_json(given.get(1..)?, &[], |_| TEXT)?.0, |_| DataType::Boolean),
    |args| {
        let parts = Documents::new(args, 1)?;
        each_document::<BooleanArray, _>(args, |whole, row| {
            Ok(parts.get(row)?.map(|part| match part.kind() {
                Kind::Array | Kind::Object => whole.contains(part),
                // At the top, an array also contains each of its scalars.
                _ => whole.contains(part) || whole.elements().any(|own| own.contains(part)),
            }))
        })
    },
);

pub(super) static HAS_ANY: Kernel = Kernel::new(
    "json_has_any(json, keys), or json ? key",
    |given| on_json(given, &[selector(given).filter(|it| *it != INTEGER)?], |_| DataType::Boolean),
    |args| has_keys(args, false),
);

pub(super) static HAS_ALL: Kernel = Kernel::new(
    "json_has_all(json, keys), or json ?& keys",
    |given| on_json(given, &[list_of(TEXT)], |_| DataType::Boolean),
    |args| has_keys(args, true),
);

fn has_keys(args: &Args, needs_all: bool) -> Result<ArrayRef> {
    let lists = element_of(args.array(1).data_type()).map(|_| Lists::new(args.array(1)));
    each_document::<BooleanArray, _>(args, |value, row| {
        let has = |key: &str| {
            let is_key =
                |it: Value<'_>| it.kind() == Kind::String && it.text().as_deref() == Some(key);
            value.member(key).is_some() || is_key(value) || value.elements().any(is_key)
        };
        let Some(lists) = &lists else { return Ok(args.text(1, row).map(has)) };
        let keys = texts_at(lists, row).map(Iterator::flatten);
        Ok(keys.map(|mut keys| if needs_all { keys.all(has) } else { keys.any(has) }))
    })
}

/// The bytes by which JSON values are compared and sorted.
pub(super) static KEY: Kernel = Kernel::new(
    "json_sort_key(json)",
    |given| on_json(given, &[], |_| DataType::BinaryView),
    |args| {
        each_document::<BinaryViewArray, _>(args, |value, _| {
            let mut key = Vec::new();
            // PostgreSQL puts an empty array before everything else, but only at the top.
            if value.kind() != Kind::Array || value.elements().next().is_some() {
                value.write_key(&mut key)?;
            }
            Ok(Some(key))
        })
    },
);

static VALID: Kernel = Kernel::new(
    "json_valid(text)",
    |given| on_json(given, &[], |_| DataType::Boolean),
    |args| {
        let documents = Documents::new(args, 0)?;
        args.collect::<BooleanArray, _>(|row| {
            Ok(documents.get(row).transpose().map(|it| it.is_ok()))
        })
    },
);

static ELEMENTS: Kernel = Kernel::new(
    "json_array_elements(json)",
    |given| on_json(given, &[], list_of),
    |args| expand(args, Kind::Array),
);

static ELEMENT_TEXTS: Kernel = Kernel::new(
    "json_array_elements_text(json)",
    |given| on_json(given, &[], |_| list_of(TEXT)),
    |args| expand(args, Kind::Array),
);

static KEYS: Kernel = Kernel::new(
    "json_object_keys(json)",
    |given| on_json(given, &[], |_| list_of(TEXT)),
    |args| expand(args, Kind::Object),
);

static EACH: Kernel = Kernel::new(
    "json_each(json)",
    |given| on_json(given, &[], pairs_with),
    |args| expand(args, Kind::Object),
);

static EACH_TEXT: Kernel = Kernel::new(
    "json_each_text(json)",
    |given| on_json(given, &[], |_| pairs_with(TEXT)),
    |args| expand(args, Kind::Object),
);

pub(super) fn require(value: Value<'_>, kind: Kind) -> Result<Value<'_>> {
    if value.kind() != kind {
        return exec_err!(
            "expected a JSON {}, and found a JSON {}\nhelp: json_typeof tells them apart",
            kind.name(),
            value.kind().name()
        );
    }
    Ok(value)
}

/// The lists of an array's elements, or of an object's keys or members, as the result's type asks.
fn expand(args: &Args, kind: Kind) -> Result<ArrayRef> {
    let DataType::List(item) = &args.result else { return internal_err!("expected a list") };
    let pair = match item.data_type() {
        DataType::Struct(fields) if kind == Kind::Object => Some(fields),
        _ => None,
    };
    let value_type = pair.map_or(item.data_type(), |fields| fields[1].data_type());
    let documents = Documents::new(args, 0)?;
    let mut keys = StringViewBuilder::new();
    let mut values = StringViewBuilder::new();
    let mut lengths = Vec::new();
    let mut nulls = NullBufferBuilder::new(args.rows);
    for row in 0..args.rows {
        let document = documents.get(row)?.map(|value| require(value, kind)).transpose()?;
        nulls.append(document.is_some());
        let document = document.unwrap_or(Value::NULL);
        let members = document.members().map(|(key, value)| {
            keys.append_value(key);
            value
        });
        let children = document.elements().chain(members);
        lengths.push(children.map(|value| values.append_option(shown(value, value_type))).count());
    }
    let keys = Arc::new(keys.finish());
    let values = typed(Arc::new(values.finish()), value_type);
    let items: ArrayRef = match pair {
        Some(fields) => Arc::new(StructArray::try_new(fields.clone(), vec![keys, values], None)?),
        None if kind == Kind::Object => keys,
        None => values,
    };
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls.finish())?))
}
