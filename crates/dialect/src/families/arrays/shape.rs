//! The dimensions of arrays. An empty array has none.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array, ListArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::lists::{Lists, as_array, element_of};
use super::members::with_integers;
use crate::kernel::{Args, Kernel, TEXT, Types};

pub(super) static KERNELS: [&Kernel; 6] = [
    &Kernel::new(
        "array_length(array [, dimension])",
        |given| with_integers(vec![as_array(given.first()?)?], &given[1..], 0..=1, DataType::Int32),
        |args| {
            // Without a dimension this is DuckDB's function, which gives 0 for an empty array.
            if args.count() == 1 {
                return count(args, &Lists::new(args.array(0)));
            }
            measure(args, |length| length)
        },
    ),
    &Kernel::new("array_upper(array, dimension)", with_dimension, |args| measure(args, |n| n)),
    &Kernel::new("array_lower(array, dimension)", with_dimension, |args| measure(args, |_| 1)),
    &Kernel::new(
        "cardinality(array)",
        |given| match given {
            [DataType::Map(..)] => Some((given.to_vec(), DataType::Int32)),
            _ => alone(given, DataType::Int32),
        },
        |args| count(args, &Lists::of_leaves(&entries(args.array(0)))?),
    ),
    &Kernel::new(
        "array_ndims(array)",
        |given| alone(given, DataType::Int32),
        |args| {
            let shape = Shape::of(args.array(0));
            args.collect::<Int32Array, _>(|row| {
                Ok(Some(shape.lengths(row).count() as i32).filter(|&count| count > 0))
            })
        },
    ),
    &Kernel::new(
        "array_dims(array)",
        |given| alone(given, TEXT),
        |args| {
            let shape = Shape::of(args.array(0));
            args.write_texts(|row, out| {
                shape.lengths(row).try_for_each(|length| write!(out, "[1:{length}]"))?;
                Ok(!out.is_empty())
            })
        },
    ),
];

fn alone(given: &[DataType], result: DataType) -> Types {
    let [array] = given else { return None };
    Some((vec![as_array(array)?], result))
}

fn with_dimension(given: &[DataType]) -> Types {
    with_integers(vec![as_array(given.first()?)?], &given[1..], 1..=1, DataType::Int32)
}

/// A map as the array of its entries, or else the array itself.
fn entries(array: &ArrayRef) -> ArrayRef {
    let Some(map) = array.as_map_opt() else { return ArrayRef::clone(array) };
    let (field, offsets, entries, nulls, _) = map.clone().into_parts();
    Arc::new(ListArray::new(field, offsets, Arc::new(entries), nulls))
}

fn count(args: &Args, lists: &Lists) -> Result<ArrayRef> {
    args.collect::<Int32Array, _>(|row| Ok(lists.range(row).map(|indices| indices.len() as i32)))
}

/// A function of the length of the dimension that the second argument names.
fn measure(args: &Args, of_length: fn(i32) -> i32) -> Result<ArrayRef> {
    let shape = Shape::of(args.array(0));
    let length = |row| {
        let skipped = usize::try_from(args.integer(1, row)?).ok()?.checked_sub(1)?;
        shape.lengths(row).nth(skipped)
    };
    args.collect::<Int32Array, _>(|row| Ok(length(row).map(of_length)))
}

/// The lists of each dimension, from the outermost.
struct Shape(Vec<Lists>);

impl Shape {
    fn of(array: &ArrayRef) -> Self {
        let inner = |outer: &Lists| {
            element_of(outer.values().data_type()).map(|_| Lists::new(outer.values()))
        };
        Self(std::iter::successors(Some(Lists::new(array)), inner).collect())
    }

    /// The length of each dimension of a row's array, as its first members have it.
    fn lengths(&self, row: usize) -> impl Iterator<Item = i32> {
        self.0.iter().scan(row, |first, lists| {
            let indices = lists.range(*first).filter(|indices| !indices.is_empty())?;
            *first = indices.start;
            Some(indices.len() as i32)
        })
    }
}
