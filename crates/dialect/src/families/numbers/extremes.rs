//! The least or greatest float of each group, where NaN is greater than any number.
//!
//! DataFusion's answer for a group that holds a NaN depends on the order of its rows, and for a group
//! of infinities it is the largest finite float.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray,
};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use super::sum::selection;

pub(super) struct Extremes<T: ArrowPrimitiveType> {
    is_max: bool,
    values: Vec<T::Native>,
    nulls: NullState,
}

impl<T: ArrowPrimitiveType> Extremes<T> {
    pub fn new(is_max: bool) -> Self {
        Self { is_max, values: Vec::new(), nulls: NullState::new() }
    }
}

impl<T> GroupsAccumulator for Extremes<T>
where
    T: ArrowPrimitiveType<Native: From<f32> + Into<f64>> + Send,
{
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let is_max = self.is_max;
        self.values.resize(group_count, (if is_max { f32::NEG_INFINITY } else { f32::NAN }).into());
        let values = values[0].as_primitive::<T>();
        self.nulls.accumulate(groups, values, filter, group_count, |group, value| {
            let best = &mut self.values[group];
            let (low, high) = if is_max { (*best, value) } else { (value, *best) };
            let low: f64 = low.into();
            let high: f64 = high.into();
            if low < high || high.is_nan() {
                *best = value;
            }
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let values = emit_to.take_needed(&mut self.values);
        Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), self.nulls.build(emit_to))))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let floats = values[0].as_primitive::<T>().values().clone();
        Ok(vec![Arc::new(PrimitiveArray::<T>::new(floats, selection(&values[0], filter)))])
    }

    fn size(&self) -> usize {
        self.values.capacity() * size_of::<T::Native>() + self.nulls.size()
    }
}
