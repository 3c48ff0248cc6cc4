//! `width_bucket`, which numbers the bars of a histogram.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};

use super::digits::snap;
use crate::families::arrays::{Lists, element_of};
use crate::kernel::{Args, Kernel};

pub(super) static WIDTH_BUCKET: Kernel = Kernel::new(
    "width_bucket(number, low, high, count), or width_bucket(number, thresholds)",
    |given| {
        let is_number = |of: &DataType| of.is_numeric() || of.is_null();
        let types = match given {
            [_, _, _, _] if given.iter().all(is_number) => vec![DataType::Float64; 4],
            [value, list] if is_number(value) && element_of(list).is_some_and(is_number) => {
                vec![DataType::Float64, DataType::new_list(DataType::Float64, true)]
            }
            _ => return None,
        };
        Some((types, DataType::Int32))
    },
    |args| if args.count() == 2 { among_thresholds(args) } else { among_equal_widths(args) },
);

fn number(args: &Args, position: usize, row: usize) -> f64 {
    args.array(position).as_primitive::<Float64Type>().value(args.index(position, row))
}

fn among_equal_widths(args: &Args) -> Result<ArrayRef> {
    args.collect::<Int32Array, _>(|row| {
        if args.has_null(row) {
            return Ok(None);
        }
        let [value, low, high, count] = [0, 1, 2, 3].map(|position| number(args, position, row));
        if value.is_nan()
            || !(high - low).is_normal()
            || !(1.0..f64::from(i32::MAX)).contains(&count)
        {
            return exec_err!(
                "width_bucket needs a number, two different finite bounds and a count above 0"
            );
        }
        let buckets_before = count * (value - low) / (high - low);
        // A decimal that lies on a boundary belongs to the bucket that starts there.
        let buckets_before = snap(buckets_before, buckets_before.abs());
        Ok(Some((buckets_before.floor() + 1.0).clamp(0.0, count + 1.0) as i32))
    })
}

fn among_thresholds(args: &Args) -> Result<ArrayRef> {
    let lists = Lists::new(args.array(1));
    let thresholds = lists.values().as_primitive::<Float64Type>();
    if lists.values().null_count() > 0 {
        return exec_err!("the thresholds of width_bucket cannot be NULL");
    }
    let bucket = |row| {
        if args.has_null(row) {
            return None;
        }
        let indices = lists.range(row)?;
        let value = number(args, 0, row);
        Some(thresholds.values()[indices].partition_point(|it| *it <= value || value.is_nan())
            as i32)
    };
    Ok(Arc::new((0..args.rows).map(bucket).collect::<Int32Array>()))
}
