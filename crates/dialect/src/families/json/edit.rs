//! The functions that give JSON in another form, or with some part changed.

use std::borrow::Cow;

use craton_types::JsonType;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use super::document::{Kind, Value, write_array, write_object};
use super::read::{Documents, on_json, selector, texts_at, typed};
use crate::families::arrays::{Lists, element_of};
use crate::kernel::{Args, INTEGER, Kernel, TEXT};

pub(super) static KERNELS: [&Kernel; 8] =
    [&JSON_IN, &JSONB_IN, &CONCATENATE, &DELETE, &DELETE_PATH, &SET, &STRIP_NULLS, &PRETTY];

fn jsonb(_: DataType) -> DataType {
    JsonType::Jsonb.data_type()
}

/// What `write` appends for each row's JSON, normalized if the result is `jsonb`. It is NULL if
/// any argument is.
fn rewrite(
    args: &Args,
    write: impl Fn(Value<'_>, usize, &mut String) -> Result<()>,
) -> Result<ArrayRef> {
    let documents = Documents::new(args, 0)?;
    let is_jsonb = JsonType::of(&args.result) == Some(JsonType::Jsonb);
    let mut written = String::new();
    let texts = args.write_texts(|row, out| {
        let Some(value) = documents.get(row)? else { return Ok(false) };
        if args.has_null(row) {
            return Ok(false);
        }
        if !is_jsonb {
            return write(value, row, out).map(|()| true);
        }
        written.clear();
        write(value, row, &mut written)?;
        Value::parse(&written)?.write_normalized(out).map(|()| true)
    })?;
    Ok(typed(texts, &args.result))
}

/// The cast to `json`.
pub(super) static JSON_IN: Kernel = Kernel::new(
    "json_in(text)",
    |given| on_json(given, &[], |_| JsonType::Json.data_type()),
    |args| {
        let texts = JsonType::unwrap(args.array(0))?;
        texts.iter().flatten().try_for_each(|text| Value::parse(text).map(drop))?;
        Ok(JsonType::Json.wrap(texts))
    },
);

/// The cast to `jsonb`.
pub(super) static JSONB_IN: Kernel = Kernel::new(
    "jsonb_in(text)",
    |given| on_json(given, &[], jsonb),
    |args| rewrite(args, |value, _, out| value.write(out)),
);

pub(super) static CONCATENATE: Kernel = Kernel::new(
    "json_concat(jsonb, jsonb), or jsonb || jsonb",
    |given| on_json(given, &on_json(given.get(1..)?, &[], jsonb)?.0, jsonb),
    |args| {
        let seconds = Documents::new(args, 1)?;
        rewrite(args, |first, row, out| {
            let second = seconds.get(row)?.unwrap_or(Value::NULL);
            if first.kind() == Kind::Object && second.kind() == Kind::Object {
                return write_object(
                    first.members().chain(second.members()),
                    ",",
                    ":",
                    out,
                    Value::write,
                );
            }
            write_array(as_elements(first).chain(as_elements(second)), ",", out, Value::write)
        })
    },
);

/// The elements of an array, or else the value alone.
fn as_elements(value: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    value.elements().chain((value.kind() != Kind::Array).then_some(value))
}

pub(super) static DELETE: Kernel = Kernel::new(
    "json_delete(jsonb, key, keys or index), or jsonb - key",
    |given| on_json(given, &[selector(given)?], jsonb),
    |args| {
        let selector = args.array(1).data_type();
        let lists = element_of(selector).map(|_| Lists::new(args.array(1)));
        rewrite(args, |value, row, out| {
            if *selector == INTEGER {
                let index = args.integer(1, row).unwrap_or_default().to_string();
                return write_changed(
                    super::read::require(value, Kind::Array)?,
                    &[&index],
                    Change::Delete,
                    out,
                );
            }
            let is_named = |name: &str| match &lists {
                Some(lists) => {
                    texts_at(lists, row).into_iter().flatten().any(|key| key == Some(name))
                }
                None => args.text(1, row) == Some(name),
            };
            match container(value)?.kind() {
                Kind::Object => {
                    let kept = value.members().filter(|(key, _)| !is_named(key));
                    write_object(kept, ",", ":", out, Value::write)
                }
                _ => {
                    let is_deleted = |it: &Value<'_>| {
                        it.kind() == Kind::String && it.text().is_some_and(|text| is_named(&text))
                    };
                    write_array(
                        value.elements().filter(|it| !is_deleted(it)),
                        ",",
                        out,
                        Value::write,
                    )
                }
            }
        })
    },
);

pub(super) static DELETE_PATH: Kernel = Kernel::new(
    "json_delete_path(jsonb, path), or jsonb #- path",
    |given| on_json(given, &[DataType::new_list(TEXT, true)], jsonb),
    |args| {
        let paths = Lists::new(args.array(1));
        rewrite(args, |value, row, out| {
            write_changed(container(value)?, &path_at(&paths, row)?, Change::Delete, out)
        })
    },
);

static SET: Kernel = Kernel::new(
    "json_set_path(jsonb, path, value, create), or jsonb_set(jsonb, path, value)",
    |given| on_json(given, &[DataType::new_list(TEXT, true), TEXT, DataType::Boolean], jsonb),
    |args| {
        let paths = Lists::new(args.array(1));
        let new_values = Documents::new(args, 2)?;
        let creates = datafusion::arrow::array::AsArray::as_boolean(args.array(3));
        rewrite(args, |value, row, out| {
            let new = new_values.get(row)?.unwrap_or(Value::NULL);
            let change = Change::Set { new, creates: creates.value(args.index(3, row)) };
            write_changed(container(value)?, &path_at(&paths, row)?, change, out)
        })
    },
);

fn container(value: Value<'_>) -> Result<Value<'_>> {
    match value.kind() {
        Kind::Array | Kind::Object => Ok(value),
        other => exec_err!("cannot change a part of a JSON {}", other.name()),
    }
}

fn path_at(paths: &Lists, row: usize) -> Result<Vec<&str>> {
    match texts_at(paths, row).into_iter().flatten().collect() {
        Some(path) => Ok(path),
        None => exec_err!("a step of a path into JSON is NULL"),
    }
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Delete,
    /// With `creates`, a last step that finds nothing adds the value.
    Set {
        new: Value<'a>,
        creates: bool,
    },
}

/// Appends `value` with the part at `path` changed.
fn write_changed<'a>(
    value: Value<'a>,
    path: &[&'a str],
    change: Change<'a>,
    out: &mut String,
) -> Result<()> {
    let (Some((&step, rest)), Kind::Array | Kind::Object) = (path.split_first(), value.kind())
    else {
        return value.write(out);
    };
    let is_array = value.kind() == Kind::Array;
    let mut children = value.sorted_members();
    children.extend(value.elements().map(|element| (Cow::from(""), element)));
    let position = match step.parse() {
        Ok(index) if is_array => value.position_of(index),
        Err(_) if is_array => {
            return exec_err!("the step {step:?} into a JSON array is no integer");
        }
        _ => children.iter().position(|(key, _)| key == step).unwrap_or(children.len()) as i64,
    };
    let found = usize::try_from(position).ok().filter(|position| *position < children.len());
    let mut deeper = None;
    match (found, change) {
        _ if !rest.is_empty() => deeper = found,
        (Some(found), Change::Delete) => drop(children.remove(found)),
        (Some(found), Change::Set { new, .. }) => children[found].1 = new,
        (None, Change::Set { new, creates: true }) => {
            children.insert(if position < 0 { 0 } else { children.len() }, (step.into(), new));
        }
        (None, _) => {}
    }
    let write = |(position, child), out: &mut String| {
        write_changed(child, if deeper == Some(position) { rest } else { &[] }, change, out)
    };
    let children =
        children.into_iter().enumerate().map(|(position, (key, child))| (key, (position, child)));
    if is_array {
        return write_array(children.map(|(_, child)| child), ",", out, write);
    }
    write_object(children, ",", ":", out, write)
}

static STRIP_NULLS: Kernel = Kernel::new(
    "json_strip_nulls(json)",
    |given| on_json(given, &[], |same| same),
    |args| rewrite(args, |value, _, out| write_without_nulls(value, out)),
);

fn write_without_nulls(value: Value<'_>, out: &mut String) -> Result<()> {
    match value.kind() {
        Kind::Object => {
            let kept = value.members().filter(|(_, member)| member.kind() != Kind::Null);
            write_object(kept, ",", ":", out, write_without_nulls)
        }
        Kind::Array => write_array(value.elements(), ",", out, write_without_nulls),
        _ => value.write(out),
    }
}

static PRETTY: Kernel = Kernel::new(
    "json_pretty(json)",
    |given| on_json(given, &[], |_| TEXT),
    |args| rewrite(args, |value, _, out| write_indented(value, 0, out)),
);

fn write_indented(value: Value<'_>, depth: usize, out: &mut String) -> Result<()> {
    let brackets = match value.kind() {
        Kind::Object => ['{', '}'],
        Kind::Array => ['[', ']'],
        _ => return value.write(out),
    };
    let new_line = |depth: usize, out: &mut String| out.extend(["\n", &"    ".repeat(depth)]);
    let members = value.members().map(|(key, member)| (Some(key), member));
    out.push(brackets[0]);
    for (position, (key, child)) in members.chain(value.elements().map(|it| (None, it))).enumerate()
    {
        out.push_str(if position == 0 { "" } else { "," });
        new_line(depth + 1, out);
        if let Some(key) = key {
            super::document::write_string(&key, out)?;
            out.push_str(": ");
        }
        write_indented(child, depth + 1, out)?;
    }
    new_line(depth, out);
    out.push(brackets[1]);
    Ok(())
}
