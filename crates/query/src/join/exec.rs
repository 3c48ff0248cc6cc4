//! The spatial join as a node of a physical plan.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{JoinSide, Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, Partitioning, PhysicalExprRef,
};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use futures::{FutureExt, TryFutureExt};

use super::indexed_side::{IndexedSide, SharedIndexedSide};
use super::prober::Prober;
use super::spec::JoinSpec;
use super::stream;

/// Joins on a spatial predicate, by indexing the left input and streaming the right past it.
///
/// It keeps no order. `EXPLAIN ANALYZE` shows how many `exact_tests` the index could not spare.
#[derive(Debug)]
pub struct SpatialJoinExec {
    left: Arc<dyn ExecutionPlan>,
    right: Arc<dyn ExecutionPlan>,
    spec: Arc<JoinSpec>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    indexed: OnceLock<SharedIndexedSide>,
}

impl SpatialJoinExec {
    pub(crate) fn new(
        left: Arc<dyn ExecutionPlan>,
        right: Arc<dyn ExecutionPlan>,
        spec: JoinSpec,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&spec.schema)),
            Partitioning::UnknownPartitioning(right.output_partitioning().partition_count()),
            if spec.lone_rows(JoinSide::Left).is_some() {
                EmissionType::Both
            } else {
                right.pipeline_behavior()
            },
            right.boundedness(),
        );
        let (spec, properties) = (Arc::new(spec), Arc::new(properties));
        Self {
            left,
            right,
            spec,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
            indexed: OnceLock::new(),
        }
    }

    pub(crate) fn spec(&self) -> &JoinSpec {
        &self.spec
    }

    pub(crate) fn left(&self) -> &Arc<dyn ExecutionPlan> {
        &self.left
    }

    pub(crate) fn right(&self) -> &Arc<dyn ExecutionPlan> {
        &self.right
    }

    /// The index, which the first partition to ask starts to build, and a prober for `partition`.
    pub(super) fn start(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<impl Future<Output = Result<Prober>> + use<>> {
        let partitions = self.properties.partitioning.partition_count();
        let indexed = self.indexed.get_or_init(|| {
            let (left, spec, context) =
                (Arc::clone(&self.left), Arc::clone(&self.spec), Arc::clone(context));
            IndexedSide::build(left, spec, partitions, context)
                .map_ok(Arc::new)
                .map_err(Arc::new)
                .boxed()
                .shared()
        });
        let statistics =
            StatisticsContext::new().compute(self.right.as_ref(), &StatisticsArgs::new())?;
        let expected_rows = statistics.num_rows.get_value().map_or(0, |rows| rows / partitions);
        let (indexed, spec, metrics) =
            (indexed.clone(), Arc::clone(&self.spec), self.metrics.clone());
        let context = Arc::clone(context);
        Ok(async move {
            let indexed = indexed.await.map_err(datafusion::error::DataFusionError::Shared)?;
            Ok(Prober::new(indexed, spec, expected_rows, &context, &metrics, partition))
        })
    }
}

impl DisplayAs for SpatialJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let JoinSpec { predicate, left, right, filter, join_type, schema, .. } = &*self.spec;
        let list = |exprs: &[PhysicalExprRef]| {
            exprs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        };
        let mut parts = vec![
            format!("join_type={join_type}"),
            format!("predicate={predicate:?}"),
            format!("indexed=[{}]", list(&left.geometry)),
            format!("streamed=[{}]", list(&right.geometry)),
        ];
        parts.extend(filter.iter().map(|filter| format!("filter={}", filter.expression())));
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        parts.push(format!("output=[{}]", names.join(", ")));
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", parts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), parts.join(", ")),
        }
    }
}

impl EmbeddedProjection for SpatialJoinExec {
    fn with_projection(&self, places: Option<Vec<usize>>) -> Result<Self> {
        let spec = self.spec().clone();
        let spec = match places {
            Some(places) => spec.projected(&places)?,
            None => spec,
        };
        Ok(Self::new(Arc::clone(&self.left), Arc::clone(&self.right), spec))
    }
}

impl ExecutionPlan for SpatialJoinExec {
    fn name(&self) -> &str {
        "SpatialJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![
            Distribution::SinglePartition,
            Distribution::UnspecifiedDistribution,
        ])
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.left, &self.right]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let JoinSpec { left, right, filter, .. } = &*self.spec;
        let keys =
            [left, right].into_iter().flat_map(|side| side.geometry.iter().chain(&side.equal));
        keys.chain(filter.iter().map(|filter| filter.expression())).apply_until_stop(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Ok([left, right]) = <[_; 2]>::try_from(children) else {
            return internal_err!("a join has two inputs");
        };
        Ok(Arc::new(Self::new(left, right, self.spec().clone())))
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        try_embed_projection(projection, self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let prober = self.start(partition, &context)?;
        let batch_size = context.session_config().batch_size();
        Ok(stream::joined_rows(
            prober,
            self.right.execute(partition, context)?,
            self.schema(),
            batch_size,
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None); 2]
    }

    /// Assumes that each row of the larger input matches about one of the smaller.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = match self.spec.emits_pairs() {
            true => inputs[0].num_rows.max(&inputs[1].num_rows),
            false => inputs[usize::from(self.spec.lone_rows(JoinSide::Left).is_none())].num_rows,
        };
        let num_rows: Precision<usize> = rows.to_inexact();
        Ok(Arc::new(Statistics { num_rows, ..Statistics::new_unknown(&self.spec.schema) }))
    }
}
