//! `percentile_cont`, for which DataFusion interpolates with a weight that is cut to six decimals.
//!
//! Its accumulators still collect the values. Only the last step is replaced.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::expressions::Literal;

#[derive(Debug)]
pub(super) struct Percentile<C> {
    /// DataFusion's accumulator, whose state is a list of each group's values.
    collector: C,
    fraction: f64,
    is_descending: bool,
}

impl<C> Percentile<C> {
    pub fn new(collector: C, args: &AccumulatorArgs) -> Result<Self> {
        let literal = args.exprs.get(1).and_then(|arg| arg.downcast_ref::<Literal>());
        let Some(&ScalarValue::Float64(Some(fraction))) = literal.map(Literal::value) else {
            return plan_err!("the fraction of percentile_cont must be a constant");
        };
        let is_descending = args.order_bys.first().is_some_and(|key| key.options.descending);
        Ok(Self { collector, fraction, is_descending })
    }

    fn of_lists(&self, lists: &ArrayRef) -> ArrayRef {
        let percentiles = lists.as_list::<i32>().iter().map(|list| self.of_list(&list?));
        Arc::new(percentiles.collect::<Float64Array>())
    }

    fn of_list(&self, list: &ArrayRef) -> Option<f64> {
        let mut values = list.as_primitive::<Float64Type>().values().to_vec();
        let rank = self.fraction * values.len().checked_sub(1)? as f64;
        let order =
            |a: &f64, b: &f64| if self.is_descending { b.total_cmp(a) } else { a.total_cmp(b) };
        let (_, &mut first, rest) = values.select_nth_unstable_by(rank as usize, order);
        let second = if rank.fract() > 0.0 { rest.iter().copied().min_by(order) } else { None };
        Some(second.map_or(first, |second| first + rank.fract() * (second - first)))
    }
}

impl Accumulator for Percentile<Box<dyn Accumulator>> {
    fn evaluate(&mut self) -> Result<ScalarValue> {
        let lists = self.collector.state()?[0].to_array()?;
        // A window asks again after more rows, and the state has been taken.
        self.collector.merge_batch(std::slice::from_ref(&lists))?;
        ScalarValue::try_from_array(&self.of_lists(&lists), 0)
    }

    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.collector.update_batch(args)
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.collector.retract_batch(args)
    }

    fn supports_retract_batch(&self) -> bool {
        self.collector.supports_retract_batch()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.collector.merge_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.collector.state()
    }

    fn size(&self) -> usize {
        self.collector.size()
    }
}

impl GroupsAccumulator for Percentile<Box<dyn GroupsAccumulator>> {
    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let state = self.collector.state(emit_to)?;
        Ok(self.of_lists(&state[0]))
    }

    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.collector.update_batch(args, groups, filter, group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.collector.merge_batch(states, groups, count)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.collector.state(emit_to)
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        // The collector would panic at the fraction and the sort key that follow the values.
        self.collector.convert_to_state(&args[..1], filter)
    }

    fn size(&self) -> usize {
        self.collector.size()
    }
}
