//! Converting arrays to and from text, and to arrays of another type.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, ListBuilder, StringViewArray, StringViewBuilder,
};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::{self as logical, Expr, lit};

use super::elementwise::{cast_values, zone_of};
use super::lists::{Lists, Picks, array_of, as_array, leaf_of};
use super::literal;
use crate::families::family::Scope;
use crate::kernel::untyped;
use crate::kernel::{Kernel, TEXT, fixed};

pub(super) static KERNELS: [&Kernel; 4] = [&CAST, &PRINT, &JOIN, &SPLIT];

/// Casts a text or an array to the type of the second argument, in a time zone.
static CAST: Kernel = Kernel::new(
    "array_cast(value, NULL::type, zone)",
    |given| {
        let [from, to, _] = given else { return None };
        let from = if from.is_string() { TEXT } else { as_array(from)? };
        Some((vec![from, as_array(to)?, TEXT], as_array(to)?))
    },
    |args| {
        let (leaf, dimensions) = leaf_of(&args.result);
        let mut array = Arc::clone(args.array(0));
        if array.data_type().is_string() {
            array = literal::parse(&array, dimensions)?;
        }
        cast_leaves(&array, leaf, args.text(2, 0))
    },
);

fn cast_leaves(values: &ArrayRef, to: &DataType, zone: Option<&str>) -> Result<ArrayRef> {
    if values.as_list_opt::<i32>().is_none() {
        return cast_values(values, to, zone);
    }
    // A slice of an array keeps the members of other rows, which need not be fit for the cast.
    let lists = Lists::new(values);
    let mut own = Picks::default();
    (0..values.len()).for_each(|row| own.push(lists.range(row).map(|all| all.map(|at| (0, at)))));
    let own = own.finish(&[lists.values()])?;
    with_members(own.as_list(), cast_leaves(own.as_list::<i32>().values(), to, zone)?)
}

/// The type in which an array is printed: of texts, or of booleans, which print as `t` and `f` and
/// not as their casts do.
fn printable(array: &DataType) -> Option<DataType> {
    let array = as_array(array)?;
    let (leaf, dimensions) = leaf_of(&array);
    Some(array_of(if *leaf == DataType::Boolean { leaf } else { &TEXT }, dimensions))
}

fn printed(array: &ArrayRef) -> Result<ArrayRef> {
    let Some(lists) = array.as_list_opt::<i32>() else {
        let Some(booleans) = array.as_boolean_opt() else { return Ok(Arc::clone(array)) };
        let letters = booleans.iter().map(|value| value.map(|value| if value { "t" } else { "f" }));
        return Ok(Arc::new(letters.collect::<StringViewArray>()));
    };
    with_members(lists, printed(lists.values())?)
}

/// The cast of an array to text.
static PRINT: Kernel = Kernel::new(
    "array_print(array)",
    |given| Some((vec![printable(given.first()?)?], TEXT)),
    |args| {
        let array = printed(args.array(0))?;
        args.write_texts(|row, out| Ok(literal::print(&array, row, out)))
    },
);

pub(crate) static JOIN: Kernel = Kernel::new(
    "array_to_string(array, separator [, text_for_null])",
    |given| {
        let (texts, result) = fixed(given.get(1..)?, &[TEXT; 2], 1, TEXT)?;
        Some(([vec![printable(&given[0])?], texts].concat(), result))
    },
    |args| {
        let lists = Lists::of_leaves(&printed(args.array(0))?)?;
        let texts = lists.values().as_string_view();
        args.write_texts(|row, out| {
            let Some((indices, separator)) = lists.range(row).zip(args.text(1, row)) else {
                return Ok(false);
            };
            let text =
                |at| if texts.is_valid(at) { Some(texts.value(at)) } else { args.text(2, row) };
            for (count, text) in indices.filter_map(text).enumerate() {
                out.push_str(if count > 0 { separator } else { "" });
                out.push_str(text);
            }
            Ok(true)
        })
    },
);

static SPLIT: Kernel = Kernel::new(
    "string_to_array(text, separator [, text_for_null])",
    |given| fixed(given, &[TEXT; 3], 2, DataType::new_list(TEXT, true)),
    |args| {
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        for row in 0..args.rows {
            let null = args.text(2, row);
            let append = |part| {
                lists.values().append_option(if null == Some(part) { None } else { Some(part) })
            };
            match (args.text(0, row), args.text(1, row)) {
                (None | Some(""), _) => {}
                (Some(text), None) => text.split_inclusive(|_| true).for_each(append),
                (Some(text), Some("")) => [text].into_iter().for_each(append),
                (Some(text), Some(separator)) => text.split(separator).for_each(append),
            }
            lists.append(args.text(0, row).is_some());
        }
        Ok(Arc::new(lists.finish()))
    },
);

/// Plans a cast to or from an array, or gives `None` to leave it to Arrow.
pub(super) fn plan_cast(value: &Expr, to: &DataType, scope: &Scope<'_>) -> Result<Option<Expr>> {
    let (to_leaf, to_dimensions) = leaf_of(to);
    if to_dimensions == 0 && !to.is_string() {
        return Ok(None);
    }
    let from = scope.value_type(value);
    let (from_leaf, from_dimensions) = leaf_of(&from);
    if to.is_string() {
        if from_dimensions == 0 {
            return Ok(None);
        }
        return Ok(Some(logical::cast(PRINT.call([as_printable(value, scope)?]), to.clone())));
    }
    // The members of `ARRAY[...]` are cast one by one, so that literals are read as they are written.
    if let Expr::ScalarFunction(call) = value
        && call.name() == "make_array"
        && (from_dimensions, to_dimensions) == (1, 1)
        && !call.args.is_empty()
    {
        let mut members = call.args.clone();
        members.iter_mut().try_for_each(|member| scope.convert(member, to_leaf))?;
        return Ok(Some(logical::cast(call.func.call(members), to.clone())));
    }
    // As in PostgreSQL, the name of a type does not settle an array's number of dimensions.
    let dimensions = match untyped(value) {
        Some(text) if text.contains(|next: char| !"{ }".contains(next)) => {
            literal::dimensions_of(text)
        }
        _ if from.is_string() => to_dimensions,
        _ if from_dimensions == 0 => return Ok(None),
        _ if from_leaf.is_null() => from_dimensions.max(to_dimensions),
        _ => from_dimensions,
    };
    let target = array_of(to_leaf, dimensions);
    // Geometries are cast where their CRSs are checked.
    let is_plain = from_leaf.is_null() || from_leaf.is_nested() || to_leaf.is_nested();
    let converted = if from_dimensions > 0 && (is_plain || from_leaf == to_leaf) {
        logical::cast(value.clone(), target)
    } else {
        CAST.call([value.clone(), lit(ScalarValue::try_new_null(&target)?), zone_of(scope)])
    };
    Ok(Some(if dimensions == to_dimensions {
        logical::cast(converted, to.clone())
    } else {
        converted
    }))
}

/// Casts the members of an array to text, unless they are texts or booleans.
pub(super) fn as_printable(array: &Expr, scope: &Scope<'_>) -> Result<Expr> {
    let from = scope.value_type(array);
    let mut array = array.clone();
    let leaf = leaf_of(&from).0;
    if leaf.is_nested() {
        return not_impl_err!(
            "an array of geometries or structs cannot be cast to text\nhelp: cast each of its members"
        );
    }
    if !leaf.is_string()
        && let Some(to) = printable(&from)
    {
        scope.convert(&mut array, &to)?;
    }
    Ok(array)
}

fn with_members(lists: &ListArray, members: ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(members.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        lists.offsets().clone(),
        members,
        lists.nulls().cloned(),
    )?))
}
