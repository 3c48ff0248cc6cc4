//! A predicate against a constant, as a node of a physical plan.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use craton_functions::{PredicateUdf, read_probes};
use craton_geometry::Predicate;
use craton_index::{GeometryIndex, Matcher, Probes, Tuning};
use craton_types::{Edges, query_error};
use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryFutureExt, stream};

use super::{Batches, DeviceMetrics, Located, Offload, Upload};

/// The matcher sees only the few points that the GPU cannot decide.
const TUNING: Tuning = Tuning { expected_probes: 0, memory_limit: 16 << 20 };

/// Passes its input on in order, with one more column that holds the predicate's answers.
#[derive(Debug)]
pub(crate) struct GpuPredicateExec {
    input: Arc<dyn ExecutionPlan>,
    test: Arc<ConstantPredicate>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// A predicate split into its constant operand and its per-row operand. All copies of the node
/// share it, as when each work item has its own plan.
struct ConstantPredicate {
    call: PhysicalExprRef,
    /// The predicate of the constant and a row, in that order. `Disjoint` is stored as
    /// `Intersects`, negated.
    predicate: Predicate,
    is_negated: bool,
    edges: Edges,
    constant: Vec<PhysicalExprRef>,
    rows: Vec<PhysicalExprRef>,
    /// The index of the constant's latest value.
    indexed: Mutex<Option<(Arc<GeometryIndex>, Upload)>>,
}

impl GpuPredicateExec {
    pub const COLUMN: &str = "__gpu_predicate";

    /// The node for `call`, if that is a named predicate between a constant and the rows.
    pub fn new(input: &Arc<dyn ExecutionPlan>, call: &PhysicalExprRef) -> Option<Self> {
        ConstantPredicate::of(call).map(|test| Self::over(Arc::clone(input), Arc::new(test)))
    }

    fn over(input: Arc<dyn ExecutionPlan>, test: Arc<ConstantPredicate>) -> Self {
        let mut fields = input.schema().fields().to_vec();
        fields.push(Arc::new(Field::new(Self::COLUMN, DataType::Boolean, true)));
        let schema = Schema::new_with_metadata(fields, input.schema().metadata().clone());
        let orderings = input.equivalence_properties().oeq_class().iter().cloned();
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(Arc::new(schema), orderings),
            input.output_partitioning().clone(),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        let metrics = ExecutionPlanMetricsSet::new();
        Self { input, test, properties: Arc::new(properties), metrics }
    }

    pub fn call(&self) -> &PhysicalExprRef {
        &self.test.call
    }
}

impl ConstantPredicate {
    fn of(call: &PhysicalExprRef) -> Option<Self> {
        if is_volatile(call) {
            return None;
        }
        let function = call.downcast_ref::<ScalarFunctionExpr>()?;
        let (predicate, edges) = PredicateUdf::predicate_of(function.fun())?;
        let (first, second) = function.args().split_at_checked(1)?;
        let is_constant = |side: &[_]| side.iter().all(|expr| collect_columns(expr).is_empty());
        let (predicate, constant, rows) = match (is_constant(first), is_constant(second)) {
            (true, false) => (predicate, first, second),
            (false, true) if second.len() == 1 => (predicate.converse(), second, first),
            _ => return None,
        };
        let is_negated = predicate == Predicate::Disjoint;
        Some(Self {
            call: Arc::clone(call),
            predicate: if is_negated { Predicate::Intersects } else { predicate },
            is_negated,
            edges,
            constant: constant.to_vec(),
            rows: rows.to_vec(),
            indexed: Mutex::default(),
        })
    }

    /// The index of the constant, which may be a subquery and so is known only as the plan runs.
    fn indexed(&self) -> Result<(Arc<GeometryIndex>, Upload)> {
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let one_row =
            RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &options)?;
        let wkb = probes_of(&self.constant, &one_row)?.to_wkb();
        let mut held = self.indexed.lock().unwrap_or_else(PoisonError::into_inner);
        let indexed = match held.take().filter(|(index, _)| *index.wkb() == wkb) {
            Some(indexed) => indexed,
            None => (PredicateUdf::index_of(&wkb, self.edges)?, Upload::default()),
        };
        Ok(held.insert(indexed).clone())
    }

    fn answers(&self, located: &Located, matcher: &mut Matcher) -> Result<ArrayRef> {
        let Located { batch, probes, gpu_results } = located;
        let Some(gpu_results) = gpu_results else {
            return self.call.evaluate(batch)?.into_array(batch.num_rows());
        };
        let matches = gpu_results.find_any(matcher, probes).map_err(query_error)?;
        let answers = if self.is_negated { !&matches } else { matches };
        Ok(Arc::new(BooleanArray::new(answers, probes.nulls())))
    }
}

fn probes_of(operand: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Probes> {
    let values = operand.iter().map(|expr| expr.evaluate(batch));
    read_probes(&values.collect::<Result<Vec<_>>>()?, batch.num_rows())
}

impl fmt::Debug for ConstantPredicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call.fmt(f)
    }
}

/// One partition as it runs.
struct Partition {
    test: Arc<ConstantPredicate>,
    input: Batches,
    offload: Offload,
    matcher: Matcher,
    schema: Arc<Schema>,
    baseline: BaselineMetrics,
}

impl Partition {
    async fn step(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let rows = &self.test.rows;
        let located = self.offload.next(&mut self.input, |batch| probes_of(rows, batch)).await?;
        let Some(located) = located else { return Ok(None) };
        let timer = self.baseline.elapsed_compute().timer();
        let mut columns = located.batch.columns().to_vec();
        columns.push(self.test.answers(&located, &mut self.matcher)?);
        timer.done();
        self.baseline.record_output(located.batch.num_rows());
        Ok(Some((RecordBatch::try_new(Arc::clone(&self.schema), columns)?, self)))
    }
}

impl DisplayAs for GpuPredicateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "predicate={}", self.call()),
            _ => write!(f, "{}: {}", self.name(), self.call()),
        }
    }
}

impl ExecutionPlan for GpuPredicateExec {
    fn name(&self) -> &str {
        "GpuPredicateExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        visit(self.call())
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Ok([input]) = <[_; 1]>::try_from(children) else {
            return internal_err!("a predicate has one input");
        };
        Ok(Arc::new(Self::over(input, Arc::clone(&self.test))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut offload = Offload::new(&context, DeviceMetrics::new(&self.metrics, partition));
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let input = self.input.execute(partition, context)?.boxed();
        let test = Arc::clone(&self.test);
        let schema = self.schema();
        let batches = async move {
            let (index, upload) = test.indexed()?;
            offload.consider_gpu(&index, test.predicate, &upload, 0);
            let matcher = Matcher::new(index, test.predicate, TUNING);
            let partition = Partition { test, input, offload, matcher, schema, baseline };
            Ok(stream::try_unfold(partition, Partition::step))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let statistics = Statistics::clone(&inputs[0]);
        Ok(Arc::new(statistics.add_column_statistics(ColumnStatistics::new_unknown())))
    }
}

inventory::submit!(craton_types::plans::PipelineStep(|node| node.is::<GpuPredicateExec>()));
