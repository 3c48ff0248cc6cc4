//! Finding where runs of equal keys start, in rows that come a batch at a time.

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{concat, partition};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;

pub(super) struct Boundaries {
    keys: Vec<PhysicalExprRef>,
    /// The keys of the last row so far.
    last: Option<Vec<ArrayRef>>,
}

impl Boundaries {
    /// With no `keys`, all rows are one run.
    pub fn new(keys: Vec<PhysicalExprRef>) -> Self {
        Self { keys, last: None }
    }

    /// The rows of the next batch, which is not empty, at which a run starts.
    pub fn starts(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
        let last = keys.iter().map(|key| key.slice(key.len() - 1, 1)).collect();
        let Some(previous) = self.last.replace(last) else { return starts_in(&keys) };
        let across =
            previous.iter().zip(&keys).map(|(last, key)| concat(&[last, &key.slice(0, 1)]));
        let continues = starts_in(&across.collect::<Result<Vec<_>, _>>()?)?.len() == 1;
        Ok(starts_in(&keys)?.split_off(usize::from(continues)))
    }
}

fn starts_in(keys: &[ArrayRef]) -> Result<Vec<usize>> {
    if keys.is_empty() {
        return Ok(vec![0]);
    }
    Ok(partition(keys)?.ranges().iter().map(|run| run.start).collect())
}
