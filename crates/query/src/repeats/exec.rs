//! The operator that stashes, restores or cuts each batch of its input.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use craton_types::views::{SLICE_BYTES, logical_bytes_of};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::once::{Meter, metered_slices};
use super::stash::{Stash, Use};

type Plan = Arc<dyn ExecutionPlan>;
type Slices = Box<dyn Iterator<Item = RecordBatch> + Send>;

/// Columns by their positions, each with the use that its tokens serve.
pub(super) type Uses = BTreeMap<usize, Use>;

#[derive(Debug, Clone)]
pub(super) enum Step {
    Stash(Arc<Stash>, Uses),
    Restore(Arc<Stash>, Uses),
    /// Cuts batches so that the operator above is expected to make a slice's worth of bytes from each.
    Cut(Arc<[Arc<Meter>]>),
    /// Leaves batches as they are. It stands above a rewritten operator, to give its old properties.
    Pass,
    /// The same at the top of a rewritten plan, with the plan as it was.
    Top(Plan),
}

#[derive(Debug)]
pub(super) struct RepeatsExec {
    pub input: Plan,
    pub step: Step,
    /// Those of the operator that it stands for. The operators above were planned to rely on them,
    /// and DataFusion cannot see through the rewritten expressions to find them again.
    properties: Arc<PlanProperties>,
}

impl RepeatsExec {
    pub fn plan(input: Plan, step: Step, stands_for: &Plan) -> Plan {
        Arc::new(Self { input, step, properties: Arc::clone(stands_for.properties()) })
    }
}

impl Step {
    fn apply(&self, batch: RecordBatch) -> Result<Slices> {
        match self {
            Self::Pass | Self::Top(_) => Ok(Box::new(std::iter::once(batch))),
            Self::Stash(stash, uses) => {
                let tokens = |column: &ArrayRef, usage| stash.tokens(column, usage);
                Ok(Box::new(std::iter::once(with_columns(&batch, uses, tokens)?)))
            }
            Self::Restore(stash, uses) => restore(stash, uses, &batch),
            Self::Cut(meters) => Ok(Box::new(metered_slices(batch, Arc::clone(meters)))),
        }
    }
}

fn with_columns(
    batch: &RecordBatch,
    uses: &Uses,
    mut replace: impl FnMut(&ArrayRef, Use) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let mut columns = batch.columns().to_vec();
    for (index, usage) in uses {
        columns[*index] = replace(&columns[*index], *usage)?;
    }
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

/// The batch with its values back, in slices that each bring few new bytes out of the stash.
fn restore(stash: &Arc<Stash>, uses: &Uses, batch: &RecordBatch) -> Result<Slices> {
    let mut first_sights = Vec::new();
    let batch = with_columns(batch, uses, |column, _| {
        let restored = stash.restore(column);
        first_sights.extend(restored.first_sights);
        Ok(restored.column)
    })?;
    first_sights.sort_unstable();
    let mut starts = vec![0];
    let mut bytes = 0;
    for (row, size) in first_sights {
        if bytes + size > SLICE_BYTES && starts.last() != Some(&row) {
            starts.push(row);
            bytes = 0;
        }
        bytes += size;
    }
    starts.push(batch.num_rows());
    let stash = Arc::clone(stash);
    Ok(Box::new((1..starts.len()).map(move |next| {
        let slice = batch.slice(starts[next - 1], starts[next] - starts[next - 1]);
        stash.will_read(logical_bytes_of(slice.columns()));
        slice
    })))
}

impl ExecutionPlan for RepeatsExec {
    fn name(&self) -> &str {
        "RepeatsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.swap_remove(0);
        let properties = Arc::clone(&self.properties);
        Ok(Arc::new(Self { input, step: self.step.clone(), properties }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context)?;
        if matches!(self.step, Step::Pass | Step::Top(_)) {
            return Ok(input);
        }
        let step = self.step.clone();
        let slices =
            move |batch: Result<_>| Result::<_>::Ok(stream::iter(step.apply(batch?)?.map(Ok)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), input.map(slices).try_flatten())))
    }
}

impl DisplayAs for RepeatsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let names = |uses: &Uses| {
            uses.keys()
                .map(|index| schema.field(*index).name().as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        match &self.step {
            Step::Stash(_, uses) => write!(f, "RepeatsExec: stash=[{}]", names(uses)),
            Step::Restore(_, uses) => write!(f, "RepeatsExec: restore=[{}]", names(uses)),
            Step::Cut(_) => write!(f, "RepeatsExec: cut by bytes"),
            Step::Pass => write!(f, "RepeatsExec: once for each value"),
            Step::Top(_) => write!(f, "RepeatsExec"),
        }
    }
}
