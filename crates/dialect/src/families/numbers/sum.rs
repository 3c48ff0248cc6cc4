//! Sums of integers and decimals, which never wrap.
//!
//! They are added up in 128 bits and checked only at the end, so whether a sum of integers overflows
//! does not depend on the order of its rows or on how they were partitioned.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Int64Type, UInt64Type,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::arithmetic::bigint;

/// The type of a partial sum, which counts the units of its operand's last place.
const UNITS: DataType = DataType::Decimal128(38, 0);

pub(super) fn state_field(name: &str, is_distinct: bool) -> FieldRef {
    let state = if is_distinct { DataType::new_list(UNITS, true) } else { UNITS };
    Arc::new(Field::new(format_state_name(name, "sum"), state, true))
}

/// The rows that are not NULL and that pass `filter`, or `None` if all do.
pub(super) fn selection(values: &ArrayRef, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passed = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    let passed = NullBuffer::union(passed.as_ref(), filter.and_then(Array::nulls));
    NullBuffer::union(passed.as_ref(), values.nulls())
}

/// Visits the number and the units of each selected row.
fn for_each(values: &ArrayRef, filter: Option<&BooleanArray>, visit: impl FnMut(usize, i128)) {
    fn each<T: Copy + Into<i128>>(
        values: &[T],
        rows: Option<NullBuffer>,
        mut visit: impl FnMut(usize, i128),
    ) {
        match rows {
            Some(rows) => rows.valid_indices().for_each(|row| visit(row, values[row].into())),
            None => values.iter().enumerate().for_each(|(row, &value)| visit(row, value.into())),
        }
    }
    let rows = selection(values, filter);
    match values.data_type() {
        DataType::Int64 => each(values.as_primitive::<Int64Type>().values(), rows, visit),
        DataType::UInt64 => each(values.as_primitive::<UInt64Type>().values(), rows, visit),
        _ => each(values.as_primitive::<Decimal128Type>().values(), rows, visit),
    }
}

/// Adds to a sum, and notes whether even 128 bits were too few, as they may be for decimals.
fn add(sum: &mut i128, units: i128, has_wrapped: &mut bool) {
    let (next, wrapped) = sum.overflowing_add(units);
    *sum = next;
    *has_wrapped |= wrapped;
}

fn check(has_wrapped: bool) -> Result<()> {
    if has_wrapped {
        return exec_err!("a sum has over 38 digits\nhelp: cast its operand to double precision");
    }
    Ok(())
}

fn finish(sums: Decimal128Array, result: &DataType) -> Result<ArrayRef> {
    if *result == DataType::Int64 {
        return Ok(Arc::new(sums.try_unary::<_, Int64Type, _>(bigint)?));
    }
    check(sums.validate_decimal_precision(38).is_err())?;
    Ok(Arc::new(sums.with_data_type(result.clone())))
}

/// The sum of all rows, or of a window's frame.
#[derive(Debug)]
pub(super) struct Sum {
    result: DataType,
    sum: i128,
    count: usize,
    /// How often each value occurs, if only distinct ones count.
    occurrences: Option<HashMap<i128, usize>>,
}

impl Sum {
    pub fn new(result: &DataType, is_distinct: bool) -> Self {
        Self {
            result: result.clone(),
            sum: 0,
            count: 0,
            occurrences: is_distinct.then(HashMap::new),
        }
    }

    fn total(&self) -> Option<i128> {
        (self.count > 0).then_some(self.sum)
    }
}

impl Accumulator for Sum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut sum = self.sum;
        let mut has_wrapped = false;
        match &mut self.occurrences {
            None => for_each(&values[0], None, |_, units| add(&mut sum, units, &mut has_wrapped)),
            Some(occurrences) => for_each(&values[0], None, |_, units| {
                let count = occurrences.entry(units).or_default();
                add(&mut sum, if *count == 0 { units } else { 0 }, &mut has_wrapped);
                *count += 1;
            }),
        }
        self.sum = sum;
        self.count += values[0].len() - values[0].null_count();
        check(has_wrapped)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut has_wrapped = false;
        for_each(&values[0], None, |_, units| {
            self.count -= 1;
            if let Some(occurrences) = &mut self.occurrences
                && let Some(count @ 2..) = occurrences.remove(&units)
            {
                occurrences.insert(units, count - 1);
                return;
            }
            add(&mut self.sum, -units, &mut has_wrapped);
        });
        check(has_wrapped)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(occurrences) = &self.occurrences else {
            return Ok(vec![ScalarValue::Decimal128(self.total(), 38, 0)]);
        };
        let values = Decimal128Array::from_iter_values(occurrences.keys().copied());
        let values = Arc::new(values.with_data_type(UNITS));
        Ok(vec![SingleRowListArrayBuilder::new(values).build_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => lists.iter().flatten().try_for_each(|list| self.update_batch(&[list])),
            None => self.update_batch(states),
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.result == DataType::Int64 {
            return Ok(ScalarValue::Int64(self.total().map(bigint).transpose()?));
        }
        ScalarValue::try_from_array(&finish(vec![self.total()].into(), &self.result)?, 0)
    }

    fn size(&self) -> usize {
        let entries = self.occurrences.as_ref().map_or(0, HashMap::capacity);
        size_of_val(self) + entries * size_of::<(i128, usize)>()
    }
}

/// The sum of each group.
pub(super) struct GroupSums {
    result: DataType,
    /// [`Self::EMPTY`] for a group that has had no value.
    sums: Vec<i128>,
}

impl GroupSums {
    /// No sum of 38 digits is this low.
    const EMPTY: i128 = i128::MIN;

    pub fn new(result: &DataType) -> Self {
        Self { result: result.clone(), sums: Vec::new() }
    }

    fn to_array(sums: Vec<i128>) -> Decimal128Array {
        let nulls = sums.contains(&Self::EMPTY).then(|| sums.iter().map(|&sum| sum != Self::EMPTY));
        let nulls = nulls.map(NullBuffer::from_iter);
        Decimal128Array::new(sums.into(), nulls).with_data_type(UNITS)
    }
}

impl GroupsAccumulator for GroupSums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, Self::EMPTY);
        let mut has_wrapped = false;
        for_each(&values[0], filter, |row, units| match &mut self.sums[groups[row]] {
            sum @ &mut Self::EMPTY => *sum = units,
            sum => add(sum, units, &mut has_wrapped),
        });
        check(has_wrapped)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Self::to_array(emit_to.take_needed(&mut self.sums)))])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        finish(Self::to_array(emit_to.take_needed(&mut self.sums)), &self.result)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut sums = vec![Self::EMPTY; values[0].len()];
        for_each(&values[0], filter, |row, units| sums[row] = units);
        Ok(vec![Arc::new(Self::to_array(sums))])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>()
    }
}
