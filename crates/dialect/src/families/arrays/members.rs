//! Picking, finding and replacing the members of arrays. NULL is found as any other value is.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, ListArray, UInt64Array, make_comparator};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{DataType, Int32Type};
use datafusion::common::{Result, exec_err};

use super::lists::{Lists, Picks, as_array, element_of, leaf_of, unify};
use crate::kernel::{Args, INTEGER, Kernel, Types, fixed};

pub(super) static KERNELS: [&Kernel; 8] =
    [&SUBSCRIPT, &SECTION, &LEAVES, &OR_EMPTY, &REMOVE, &REPLACE, &POSITION, &POSITIONS];

/// `array[index]`, which is NULL outside the array.
pub(super) static SUBSCRIPT: Kernel = Kernel::new(
    "array_subscript(array, integer)",
    |given| {
        let array = as_array(given.first()?)?;
        with_integers(vec![array.clone()], &given[1..], 1..=1, element_of(&array)?.clone())
    },
    |args| {
        let lists = Lists::new(args.array(0));
        let at = |row| {
            let index = usize::try_from(args.integer(1, row)?).ok()?.checked_sub(1)?;
            lists.range(row)?.nth(index).map(|at| at as u64)
        };
        Ok(take(lists.values(), &(0..args.rows).map(at).collect::<UInt64Array>(), None)?)
    },
);

/// `array[first:last]`, which has the members that are within both the bounds and the array.
pub(super) static SECTION: Kernel = Kernel::new(
    "array_section(array, integer, integer)",
    |given| {
        let array = as_array(given.first()?)?;
        with_integers(vec![array.clone()], &given[1..], 2..=2, array)
    },
    |args| {
        let lists = Lists::new(args.array(0));
        let section = |row| {
            let skipped = args.integer(1, row)?.max(1) as usize - 1;
            let last = args.integer(2, row)?.max(0) as usize;
            Some(lists.range(row)?.take(last).skip(skipped).map(|at| (0, at)))
        };
        let mut picks = Picks::default();
        (0..args.rows).for_each(|row| picks.push(section(row)));
        picks.finish(&[lists.values()])
    },
);

/// The values beneath all of an array's dimensions, as an array of one dimension.
pub(super) static LEAVES: Kernel = Kernel::new(
    "array_leaves(array)",
    |given| {
        let [array] = given else { return None };
        let leaves = DataType::new_list(leaf_of(array).0.clone(), true);
        Some((vec![as_array(array)?], leaves))
    },
    |args| Ok(Lists::of_leaves(args.array(0))?.into_array()),
);

/// The array itself, or an empty one for NULL.
pub(super) static OR_EMPTY: Kernel = Kernel::new(
    "array_or_empty(array)",
    |given| with_values(given, 0).map(|types| (types.clone(), types[0].clone())),
    |args| {
        let lists = Lists::new(args.array(0));
        let mut picks = Picks::default();
        for row in 0..args.rows {
            picks.push(Some(lists.range(row).unwrap_or_default().map(|at| (0, at))));
        }
        picks.finish(&[lists.values()])
    },
);

static REMOVE: Kernel = Kernel::new(
    "array_remove(array, value)",
    |given| with_values(given, 1).map(|types| (types.clone(), types[0].clone())),
    |args| {
        let (lists, is_sought) = search(args)?;
        let mut picks = Picks::default();
        for row in 0..args.rows {
            let kept = lists.range(row).map(|indices| indices.filter(|&at| !is_sought(row, at)));
            picks.push(kept.map(|kept| kept.map(|at| (0, at))));
        }
        picks.finish(&[lists.values()])
    },
);

static REPLACE: Kernel = Kernel::new(
    "array_replace(array, value, replacement)",
    |given| with_values(given, 2).map(|types| (types.clone(), types[0].clone())),
    |args| {
        let (lists, is_sought) = search(args)?;
        let mut picks = Picks::default();
        for row in 0..args.rows {
            let pick = |at| if is_sought(row, at) { (1, args.index(2, row)) } else { (0, at) };
            picks.push(lists.range(row).map(|indices| indices.map(pick)));
        }
        picks.finish(&[lists.values(), args.array(2)])
    },
);

static POSITION: Kernel = Kernel::new(
    "array_position(array, value [, start])",
    |given| with_integers(with_values(given.get(..2)?, 1)?, &given[2..], 0..=1, DataType::Int32),
    |args| {
        let (lists, is_sought) = search(args)?;
        args.collect::<Int32Array, _>(|row| {
            let Some(indices) = lists.range(row) else { return Ok(None) };
            let start = if args.count() > 2 { args.integer(2, row) } else { Some(1) };
            let Some(start) = start else {
                return exec_err!("the start of array_position must not be NULL");
            };
            let mut members = (1..).zip(indices).skip(start.max(1) as usize - 1);
            Ok(members.find(|&(_, at)| is_sought(row, at)).map(|(position, _)| position))
        })
    },
);

static POSITIONS: Kernel = Kernel::new(
    "array_positions(array, value)",
    |given| Some((with_values(given, 1)?, DataType::new_list(DataType::Int32, true))),
    |args| {
        let (lists, is_sought) = search(args)?;
        let is_sought = &is_sought;
        let positions = (0..args.rows).map(|row| {
            let found = (1..).zip(lists.range(row)?).filter(move |&(_, at)| is_sought(row, at));
            Some(found.map(|(position, _)| Some(position)))
        });
        Ok(Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(positions)) as ArrayRef)
    },
);

/// The types of an array and of `count` values, which must be of its members' type.
fn with_values(given: &[DataType], count: usize) -> Option<Vec<DataType>> {
    let (array, values) = given.split_first().filter(|(_, values)| values.len() == count)?;
    let unified = unify(&[&[as_array(array)?], values].concat())?;
    let element = element_of(&unified[0])?;
    let fits = |(given, unified): (&DataType, &DataType)| given.is_null() || unified == element;
    let types = [vec![unified[0].clone()], vec![element.clone(); count]].concat();
    values.iter().zip(&unified[1..]).all(fits).then_some(types)
}

/// The types of a call whose `first` arguments are followed by some integers.
pub(super) fn with_integers(
    first: Vec<DataType>,
    rest: &[DataType],
    count: RangeInclusive<usize>,
    result: DataType,
) -> Types {
    let (integers, result) = fixed(rest, &vec![INTEGER; *count.end()], *count.start(), result)?;
    Some(([first, integers].concat(), result))
}

/// The arrays of a call, and a test of whether the member at an index equals the row's second
/// argument.
fn search(args: &Args) -> Result<(Lists, impl Fn(usize, usize) -> bool)> {
    let lists = Lists::new(args.array(0));
    let compare = make_comparator(lists.values(), args.array(1), SortOptions::default())?;
    Ok((lists, move |row, at| compare(at, args.index(1, row)).is_eq()))
}
