//! The inputs of a fragment-and-replicate join.
//!
//! Each task indexes one fragment of the build side, wherever its rows lie, and streams the whole
//! probe side past it. No row is routed, and the build side is read and indexed only once.

use std::fmt;
use std::sync::Arc;

use craton_types::plans::plain_properties;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryFutureExt, future, stream};
use prost::Message;

use crate::Plan;

/// A task reads this many of the input's partitions at once, so that it computes while it waits for
/// remote rows.
const CONCURRENT_READS: usize = 4;

/// How an input is given to the tasks of a join.
#[derive(Clone, Copy, Message)]
pub(crate) struct Fragments {
    #[prost(uint32, tag = 1)]
    pub count: u32,
    /// Whether every task gets all the rows, and not a share of them.
    #[prost(bool, tag = 2)]
    pub is_replicated: bool,
}

/// Has one partition for each fragment, which reads some or all of its input's partitions.
#[derive(Debug)]
pub(crate) struct FragmentExec {
    input: Plan,
    pub fragments: Fragments,
    properties: Arc<PlanProperties>,
}

impl FragmentExec {
    pub fn plan(input: Plan, fragments: Fragments) -> Plan {
        let properties = plain_properties(input.schema(), fragments.count as usize);
        Arc::new(Self { input, fragments, properties })
    }

    pub fn decode(bytes: &[u8], input: &Plan) -> Result<Plan> {
        let fragments =
            Fragments::decode(bytes).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        Ok(Self::plan(Arc::clone(input), fragments))
    }
}

impl DisplayAs for FragmentExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Fragments { count, is_replicated } = self.fragments;
        let rows = if is_replicated { "replicated" } else { "fragmented" };
        write!(f, "FragmentExec: rows={rows}, partitions={count}")
    }
}

impl ExecutionPlan for FragmentExec {
    fn name(&self) -> &str {
        "FragmentExec"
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
        Ok(Self::plan(children.swap_remove(0), self.fragments))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Fragments { count, is_replicated } = self.fragments;
        let own = (0..self.input.output_partitioning().partition_count())
            .filter(move |number| is_replicated || number % count as usize == partition);
        let input = Arc::clone(&self.input);
        let read = move |number| {
            future::ready(input.execute(number, Arc::clone(&context))).try_flatten_stream().boxed()
        };
        let batches = stream::iter(own).flat_map_unordered(CONCURRENT_READS, read);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    /// Those of the input, since a join above gives each of its pairs once.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::clone(&inputs[0]).to_inexact()))
    }
}
