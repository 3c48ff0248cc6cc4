//! `percentile_disc` and `mode`, as functions of the list of a group's values.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt64Array, make_comparator};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};

use super::lists::{Lists, element_of};
use crate::kernel::{Args, Kernel, Types};

pub(super) static KERNELS: [&Kernel; 2] = [&PERCENTILE, &MODE];

static PERCENTILE: Kernel = Kernel::new(
    "percentile_of(values, descending, fraction), or percentile_disc(fraction) WITHIN GROUP (ORDER BY value)",
    |given| of_values(given, &[DataType::Boolean, DataType::Float64]),
    |args| {
        let fractions = args.array(2).as_primitive::<Float64Type>();
        pick(args, |indices, row, order| {
            let fraction = fractions.value(args.index(2, row));
            if !(0.0..=1.0).contains(&fraction) {
                return exec_err!("the percentile {fraction} is not between 0 and 1");
            }
            let rank = ((fraction * indices.len() as f64).ceil() as usize).max(1) - 1;
            Ok(*indices.select_nth_unstable_by(rank, order).1)
        })
    },
);

static MODE: Kernel = Kernel::new(
    "mode_of(values, descending), or mode() WITHIN GROUP (ORDER BY value)",
    |given| of_values(given, &[DataType::Boolean]),
    |args| {
        pick(args, |indices, _, order| {
            indices.sort_unstable_by(order);
            // Of equally long runs, the first wins.
            let runs = indices.chunk_by(|a, b| order(a, b).is_eq()).rev();
            Ok(runs.max_by_key(|run| run.len()).map_or(0, |run| run[0]))
        })
    },
);

fn of_values(given: &[DataType], others: &[DataType]) -> Types {
    let value = element_of(given.first()?)?.clone();
    let types = [&[DataType::new_list(value.clone(), true)], others].concat();
    (given.len() == types.len()).then_some((types, value))
}

type Order<'a> = &'a dyn Fn(&usize, &usize) -> Ordering;

/// The value that `choose` picks from each row's list, given the indices of the list's members.
fn pick(
    args: &Args,
    choose: impl Fn(&mut [usize], usize, Order<'_>) -> Result<usize>,
) -> Result<ArrayRef> {
    let lists = Lists::new(args.array(0));
    let descending = args.array(1).as_boolean().true_count() > 0;
    let compare = make_comparator(
        lists.values(),
        lists.values(),
        SortOptions { descending, nulls_first: false },
    )?;
    let chosen = args.collect::<UInt64Array, _>(|row| {
        let mut indices: Vec<usize> = lists.range(row).unwrap_or_default().collect();
        indices.retain(|position| lists.values().is_valid(*position));
        if indices.is_empty() || args.has_null(row) {
            return Ok(None);
        }
        Ok(Some(choose(&mut indices, row, &|a, b| compare(*a, *b))? as u64))
    })?;
    Ok(take(lists.values(), &chosen, None)?)
}
