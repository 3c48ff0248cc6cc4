//! Making JSON of SQL's values, with PostgreSQL's spelling and spacing.

use std::sync::Arc;

use craton_functions::expr;
use craton_types::{GeometryType, JsonType};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{Expr, cast, col, lit};

use super::document::{Value, write_array, write_object, write_string};
use super::read::{on_json, texts_at, typed};
use crate::families::arrays::{Lists, element_of, evaluate, zone_of};
use crate::families::family::Scope;
use crate::kernel::{Args, Kernel, TEXT, Types, plain, write_texts};

pub(super) static KERNELS: [&Kernel; 6] = [&ENCODE, &OBJECT, &ARRAY, &PAIR, &JOIN, &FEATURE];

/// `to_json`, told the session's time zone.
pub(super) static ENCODE: Kernel = Kernel::new(
    "json_of(value, zone)",
    |given| Some((vec![given.first()?.clone(), TEXT], JsonType::Json.data_type())),
    |args| Ok(JsonType::Json.wrap(encode(args.array(0), args.text(1, 0))?)),
);

/// The types of a call whose arguments are all texts or JSON.
fn of_texts(given: &[DataType], result: DataType) -> Types {
    let types = given.chunks(1).map(|one| on_json(one, &[], |_| TEXT)?.0.pop());
    Some((types.collect::<Option<_>>()?, result))
}

/// The text that `write` makes of each row's arguments.
fn of_arguments(
    args: &Args,
    write: impl Fn(&[Option<&str>], &mut String) -> Result<bool>,
) -> Result<ArrayRef> {
    let columns = (0..args.count()).map(|position| JsonType::unwrap(args.array(position)));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut values = Vec::new();
    let texts = args.write_texts(|row, out| {
        values.clear();
        values.extend(
            columns
                .iter()
                .enumerate()
                .map(|(position, texts)| at(texts, args.index(position, row))),
        );
        write(&values, out)
    })?;
    Ok(typed(texts, &args.result))
}

fn at(texts: &StringViewArray, row: usize) -> Option<&str> {
    texts.is_valid(row).then(|| texts.value(row))
}

fn write_or_null(json: Option<&str>, out: &mut String) -> Result<()> {
    out.push_str(json.unwrap_or("null"));
    Ok(())
}

fn key_of(key: Option<&str>) -> Result<&str> {
    key.map_or_else(|| exec_err!("the key of a JSON object cannot be NULL"), Ok)
}

pub(super) static OBJECT: Kernel = Kernel::new(
    "json_build_object(key, value, ...)",
    |given| if given.len() % 2 == 0 { of_texts(given, JsonType::Json.data_type()) } else { None },
    |args| {
        of_arguments(args, |values, out| {
            let members = values.chunks(2).map(|pair| Ok((key_of(pair[0])?, pair[1])));
            write_object(members.collect::<Result<Vec<_>>>()?, ", ", " : ", out, write_or_null)?;
            Ok(true)
        })
    },
);

pub(super) static ARRAY: Kernel = Kernel::new(
    "json_build_array(value, ...)",
    |given| of_texts(given, JsonType::Json.data_type()),
    |args| {
        of_arguments(args, |values, out| {
            write_array(values.iter().copied(), ", ", out, write_or_null).map(|()| true)
        })
    },
);

/// One member of the object that `json_object_agg` makes.
static PAIR: Kernel = Kernel::new(
    "json_pair(key, json)",
    |given| if given.len() == 2 { of_texts(given, TEXT) } else { None },
    |args| {
        of_arguments(args, |values, out| {
            write_string(key_of(values[0])?, out)?;
            out.push_str(" : ");
            write_or_null(values[1], out).map(|()| true)
        })
    },
);

/// An aggregate's texts between two brackets.
static JOIN: Kernel = Kernel::new(
    "json_join(texts, open, close)",
    |given| (given.len() == 3).then(|| (vec![DataType::new_list(TEXT, true), TEXT, TEXT], TEXT)),
    |args| {
        let lists = Lists::new(args.array(0));
        args.write_texts(|row, out| {
            let Some(texts) = texts_at(&lists, row) else { return Ok(false) };
            out.extend(args.text(1, row));
            for (position, text) in texts.enumerate() {
                out.push_str(if position == 0 { "" } else { ", " });
                write_or_null(text, out)?;
            }
            out.extend(args.text(2, row));
            Ok(true)
        })
    },
);

/// A GeoJSON feature, from the JSON of a row, the name of its geometry and the JSON of that.
static FEATURE: Kernel = Kernel::new(
    "json_feature(row, name, geometry)",
    |given| if given.len() == 3 { of_texts(given, TEXT) } else { None },
    |args| {
        of_arguments(args, |values, out| {
            let [Some(row), Some(name), geometry] = *values else { return Ok(false) };
            out.push_str(r#"{"type": "Feature", "geometry": "#);
            write_or_null(geometry, out)?;
            out.push_str(r#", "properties": "#);
            let properties = Value::parse(row)?.members().filter(|(key, _)| key != name);
            write_object(properties, ", ", ": ", out, Value::write)?;
            out.push('}');
            Ok(true)
        })
    },
);

/// Plans `ST_AsGeoJSON(row [, geometry_column [, decimals]])`.
pub(crate) fn plan_feature(row: &Expr, options: &[Expr], scope: &Scope<'_>) -> Result<Expr> {
    let named = options.first().map(crate::kernel::quoted);
    let wanted = named.flatten().filter(|name| !name.is_empty());
    let DataType::Struct(fields) = scope.value_type(row) else {
        return plan_err!("expected a row");
    };
    let mut geometries =
        fields.iter().filter(|field| GeometryType::of(field.data_type()).is_some());
    let found = geometries.find(|field| wanted.is_none_or(|name| field.name() == name));
    let are_options_valid = named != Some(None) && options.len() <= 2;
    let (Some(found), true) = (found, are_options_valid) else {
        return plan_err!(
            "ST_AsGeoJSON of a row needs a geometry column in it\n\
             help: write ST_AsGeoJSON(t.*), or ST_AsGeoJSON(t.*, 'geom', decimals)"
        );
    };
    let geometry =
        datafusion::functions::core::expr_fn::get_field(row.clone(), found.name().as_str());
    let decimals = options.get(1).cloned().unwrap_or(lit(9));
    let geometry = expr::call("st_asgeojson", vec![geometry, decimals]);
    Ok(FEATURE.call([ENCODE.call([row.clone(), zone_of(scope)]), lit(found.name()), geometry]))
}

/// The JSON of each value. NULL stays NULL, and is `null` only inside an array or an object.
fn encode(values: &ArrayRef, zone: Option<&str>) -> Result<StringViewArray> {
    let data_type = plain(values.data_type());
    let values = &compute::cast(values, data_type)?;
    let evaluated = |operation: Expr| -> Result<StringViewArray> {
        let texts = evaluate(operation, &[("value", Arc::clone(values))], zone)?;
        Ok(compute::cast(&texts, &TEXT)?.as_string_view().clone())
    };
    let each_row = |write: &dyn Fn(usize, &mut String) -> Result<()>| {
        let texts = write_texts(0..values.len(), |row, out| {
            Ok(values.is_valid(row) && write(row, out).map(|()| true)?)
        });
        Ok(texts?.as_string_view().clone())
    };
    match data_type {
        _ if JsonType::of(data_type).is_some() => JsonType::unwrap(values),
        // As in PostGIS, the geometry names any CRS that it has.
        _ if GeometryType::of(data_type).is_some() => {
            evaluated(expr::call("st_asgeojson", vec![col("value"), lit(15), lit(2)]))
        }
        DataType::Null => Ok(StringViewArray::new_null(values.len())),
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(values.as_struct().columns());
            let columns = columns.map(|(field, column)| encode_field(field, column, zone));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            each_row(&|row, out| {
                let members =
                    fields.iter().zip(&columns).map(|(field, json)| (field.name(), at(json, row)));
                write_object(members, ",", ":", out, write_or_null)
            })
        }
        DataType::Map(..) => {
            let map = values.as_map();
            let keys = compute::cast(map.keys(), &TEXT)?;
            let members = encode(map.values(), zone)?;
            each_row(&|row, out| {
                let indices = map.offsets()[row] as usize..map.offsets()[row + 1] as usize;
                let members = indices.map(|position| {
                    (keys.as_string_view().value(position), at(&members, position))
                });
                write_object(members, ",", ":", out, write_or_null)
            })
        }
        _ if let Some(item) = element_of(data_type) => {
            let lists =
                Lists::new(&compute::cast(values, &DataType::new_list(item.clone(), true))?);
            let elements = encode(lists.values(), zone)?;
            each_row(&|row, out| {
                let indices = lists.range(row).unwrap_or_default();
                write_array(
                    indices.map(|position| at(&elements, position)),
                    ",",
                    out,
                    write_or_null,
                )
            })
        }
        _ => {
            let texts = evaluated(cast(col("value"), TEXT))?;
            each_row(&|row, out| write_scalar(texts.value(row), data_type, out))
        }
    }
}

fn encode_field(field: &Field, values: &ArrayRef, zone: Option<&str>) -> Result<StringViewArray> {
    if JsonType::is_marked(field) {
        return JsonType::unwrap(&compute::cast(values, &TEXT)?);
    }
    encode(values, zone)
}

/// Appends a value of `data_type`, given as its cast to text.
fn write_scalar(text: &str, data_type: &DataType, out: &mut String) -> Result<()> {
    match data_type {
        DataType::Timestamp(_, zone) => {
            let lacks_minutes =
                zone.is_some() && text.rfind(['+', '-']) == text.len().checked_sub(3);
            let minutes = if lacks_minutes { ":00" } else { "" };
            write_string(&(text.replacen(' ', "T", 1) + minutes), out)
        }
        DataType::Boolean => write_or_null(Some(text), out),
        // JSON has no number for NaN or infinity.
        _ if data_type.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit()) => {
            write_or_null(Some(text), out)
        }
        _ => write_string(text, out),
    }
}
