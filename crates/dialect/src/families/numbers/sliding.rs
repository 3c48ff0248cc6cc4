//! Sums, means and other statistics of floats over a sliding frame.
//!
//! DataFusion subtracts each value that leaves the frame. But a large value has by then wiped out the
//! small ones, and an infinity or NaN can never be subtracted. Here the frame is a queue made of two
//! stacks, so that each result is added up from the frame's own values, in constant amortized time.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::Accumulator;

use super::moments::{Moments, Statistic, for_each_row};

#[derive(Debug)]
pub(super) struct Sliding {
    statistic: Statistic,
    /// For each older row, the moments of it and of the older rows that follow it. The oldest is last.
    older: Vec<Moments>,
    newer: Vec<Moments>,
    all_newer: Moments,
}

impl Sliding {
    pub fn new(statistic: Statistic) -> Self {
        Self { statistic, older: Vec::new(), newer: Vec::new(), all_newer: Moments::default() }
    }
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for_each_row(args, None, |_, row| {
            self.newer.push(row);
            self.all_newer = self.all_newer.merge(row);
        });
        Ok(())
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for_each_row(args, None, |_, _| {
            if self.older.is_empty() {
                let mut suffix = Moments::default();
                for row in self.newer.drain(..).rev() {
                    suffix = row.merge(suffix);
                    self.older.push(suffix);
                }
                self.all_newer = Moments::default();
            }
            self.older.pop();
        });
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let frame = self.older.last().copied().unwrap_or_default().merge(self.all_newer);
        Ok(self.statistic.of(frame).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        not_impl_err!("dividing a window's frame among partitions")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        not_impl_err!("dividing a window's frame among partitions")
    }

    fn size(&self) -> usize {
        size_of_val(self) + (self.older.capacity() + self.newer.capacity()) * size_of::<Moments>()
    }
}
