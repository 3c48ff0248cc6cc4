//! A grouped accumulator where there is no `GROUP BY`: over a whole table, or a window's frame.

use std::fmt::Debug;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

/// What [`OneGroup`] needs of a grouped accumulator.
pub(super) trait Grouped: GroupsAccumulator + Clone + Debug + Sync {
    /// Makes sure that there are `count` groups, though no row may have come.
    fn hold_groups(&mut self, count: usize);

    /// Whether it still has each value as it came, and so can [`Self::forget`] some.
    fn can_forget(&self) -> bool {
        false
    }

    /// Drops the oldest `count` values that were not NULL.
    fn forget(&mut self, _count: usize) {}
}

#[derive(Debug)]
pub(super) struct OneGroup<A>(pub A);

impl<A: Grouped> Accumulator for OneGroup<A> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.hold_groups(1);
        let states = self.0.state(EmitTo::All)?;
        states.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    /// This evaluates a copy, because a window asks again after adding rows.
    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.0.hold_groups(1);
        ScalarValue::try_from_array(&self.0.clone().evaluate(EmitTo::All)?, 0)
    }

    fn supports_retract_batch(&self) -> bool {
        self.0.can_forget()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.forget(values[0].len() - values[0].logical_null_count());
        Ok(())
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
