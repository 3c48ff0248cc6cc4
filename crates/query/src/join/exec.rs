//! The spatial join as a node of a physical plan.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use craton_geometry::Bounds;
use craton_types::QueryContext;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{JoinSide, Result, Statistics, internal_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, Partitioning, PhysicalExprRef,
};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, ChildPushdownResult, FilterDescription, FilterPushdownPhase,
    FilterPushdownPropagation,
};
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::build_input::BuildInput;
use super::extent_filter;
use super::extent_observer::{ExtentObserver, ObservedExtents};
use super::metrics::JoinMetrics;
use super::prober::Prober;
use super::spec::JoinSpec;
use super::spill::{SpilledJoin, Team};
use super::stream::joined_rows;

type SharedBuildInput =
    Shared<BoxFuture<'static, Result<Arc<FinishedBuild>, Arc<DataFusionError>>>>;

type SharedTeam = Arc<OnceLock<Arc<Team>>>;

/// The build side once it has been read, with its extent.
struct FinishedBuild {
    input: BuildInput,
    extent: Bounds,
    observer: Option<Arc<ExtentObserver>>,
}

/// Joins on a spatial condition. The left input is the build side, which is indexed, and the right
/// input probes that index.
///
/// It keeps no order. `EXPLAIN ANALYZE` counts the `candidates` that the index found, the
/// `exact_tests` that it could not spare, and what was spilled.
#[derive(Debug)]
pub struct SpatialJoinExec {
    left: Arc<dyn ExecutionPlan>,
    right: Arc<dyn ExecutionPlan>,
    spec: Arc<JoinSpec>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    extent_filter: Option<Arc<DynamicFilterPhysicalExpr>>,
    build_input: OnceLock<SharedBuildInput>,
    /// All the partitions, if they share the cells of a build side on disk.
    team: SharedTeam,
    /// One for each build side that has been read, if the extents are observed.
    observers: Arc<Mutex<Vec<Arc<ExtentObserver>>>>,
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
            if spec.preserved_rows(JoinSide::Left).is_some() {
                EmissionType::Both
            } else {
                right.pipeline_behavior()
            },
            right.boundedness(),
        );
        let spec = Arc::new(spec);
        let properties = Arc::new(properties);
        Self {
            left,
            right,
            spec,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
            extent_filter: None,
            build_input: OnceLock::new(),
            team: SharedTeam::default(),
            observers: Arc::default(),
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

    /// The same join with another filter over the same columns.
    pub(crate) fn with_filter(&self, filter: JoinFilter) -> Self {
        self.rebuilt(self.inputs(), JoinSpec { filter: Some(filter), ..self.spec().clone() })
    }

    /// The same join over other inputs, or with other output columns, and without the state of any
    /// run.
    fn rebuilt(&self, [left, right]: [Arc<dyn ExecutionPlan>; 2], spec: JoinSpec) -> Self {
        Self { extent_filter: self.extent_filter.clone(), ..Self::new(left, right, spec) }
    }

    fn inputs(&self) -> [Arc<dyn ExecutionPlan>; 2] {
        [Arc::clone(&self.left), Arc::clone(&self.right)]
    }

    /// The build side of a partition. Unless the join is partitioned, the first partition to ask
    /// reads it for all.
    fn build_input(&self, partition: usize, context: &Arc<TaskContext>) -> SharedBuildInput {
        let start = || {
            let spec = Arc::clone(&self.spec);
            let filter = self.extent_filter.clone();
            let context = Arc::clone(context);
            let left = Arc::clone(&self.left);
            let is_partitioned = spec.is_partitioned;
            let partitions =
                if is_partitioned { 1 } else { self.properties.partitioning.partition_count() };
            let is_observed = self.warns_if_apart();
            let observers = Arc::clone(&self.observers);
            let read = async move {
                let only = is_partitioned.then_some(partition);
                let input =
                    BuildInput::read(left, only, Arc::clone(&spec), partitions, context).await?;
                let extent = input.extent();
                // An observer must see some probe rows before the filter skips the rest.
                if !is_observed && let Some(filter) = &filter {
                    extent_filter::narrow(filter, &spec, extent)?;
                }
                let observer =
                    is_observed.then(|| Arc::new(ExtentObserver::new(spec, extent, partitions)));
                observers.lock().unwrap_or_else(PoisonError::into_inner).extend(observer.clone());
                Ok(Arc::new(FinishedBuild { input, extent, observer }))
            };
            read.map_err(Arc::new).boxed().shared()
        };
        if self.spec.is_partitioned { start() } else { self.build_input.get_or_init(start).clone() }
    }

    /// The team that `partition` is in if the build side spills, and the partitions in that team.
    fn team_of(&self, partition: usize, context: &TaskContext) -> (SharedTeam, Range<usize>) {
        // On a cluster's worker this is off, since other partitions may run on other machines.
        let options = &context.session_config().options().execution;
        let may_pool = options.enable_file_stream_work_stealing;
        // A team ranks nearest neighbours on one thread, which costs more than indexing again.
        let gains = !self.seeks_nearest();
        // Only the whole team can tell which build rows have matched.
        let must_pool = self.spec.preserved_rows(JoinSide::Left).is_some();
        if !self.spec.is_partitioned && (must_pool || (may_pool && gains)) {
            (Arc::clone(&self.team), 0..self.properties.partitioning.partition_count())
        } else {
            (SharedTeam::default(), partition..partition + 1)
        }
    }

    /// Whether the join warns if its inputs' extents are disjoint, as it does when a CRS is
    /// unknown.
    pub fn warns_if_apart(&self) -> bool {
        ExtentObserver::is_needed(&self.spec, [&self.left.schema(), &self.right.schema()])
    }

    /// The inputs' extents as seen by the partitions that ran in this process, if they were
    /// observed.
    pub fn observed_extents(&self) -> Option<ObservedExtents> {
        let observers = self.observers.lock().unwrap_or_else(PoisonError::into_inner);
        observers.iter().map(|observer| observer.observed_extents()).reduce(ObservedExtents::merged)
    }
}

impl DisplayAs for SpatialJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let JoinSpec { relation, left, right, filter, join_type, schema, .. } = &*self.spec;
        let list = |exprs: &[PhysicalExprRef]| {
            exprs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        };
        let mut parts = vec![
            format!("join_type={join_type}"),
            format!("relation={relation:?}"),
            format!("indexed=[{}]", list(&left.geometry)),
            format!("streamed=[{}]", list(&right.geometry)),
        ];
        parts.extend(
            left.radius.iter().chain(&right.radius).map(|radius| format!("radius={radius}")),
        );
        parts.extend(filter.iter().map(|filter| format!("filter={}", filter.expression())));
        parts.extend(self.spec.is_partitioned.then(|| "mode=Partitioned".to_owned()));
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        parts.push(format!("output=[{}]", names.join(", ")));
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", parts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), parts.join(", ")),
        }
    }
}

impl EmbeddedProjection for SpatialJoinExec {
    fn with_projection(&self, columns: Option<Vec<usize>>) -> Result<Self> {
        let spec = self.spec().clone();
        let spec = match columns {
            Some(columns) => spec.projected(&columns)?,
            None => spec,
        };
        Ok(self.rebuilt(self.inputs(), spec))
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
            if self.spec.is_partitioned {
                Distribution::UnspecifiedDistribution
            } else {
                Distribution::SinglePartition
            },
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
        let keys = [left, right].into_iter().flat_map(|side| side.all());
        keys.chain(filter.iter().map(|filter| filter.expression())).apply_until_stop(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Ok(inputs) = <[_; 2]>::try_from(children) else {
            return internal_err!("a join has two inputs");
        };
        Ok(Arc::new(self.rebuilt(inputs, self.spec().clone())))
    }

    /// The last run's extent would skip rows that the next run needs.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        self.extent_filter.iter().try_for_each(|filter| {
            filter.update(datafusion::physical_expr::expressions::lit(true))
        })?;
        Ok(Arc::new(self.rebuilt(self.inputs(), self.spec().clone())))
    }

    fn gather_filters_for_pushdown(
        &self,
        phase: FilterPushdownPhase,
        from_above: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let needs_filter = phase == FilterPushdownPhase::Post
            && self.extent_filter.is_none()
            && !self.spec.is_partitioned;
        let own = if needs_filter { extent_filter::new(&self.spec) } else { None };
        let none = || ChildFilterDescription::all_unsupported(&from_above);
        let right = none().with_self_filters(own.into_iter().map(|filter| filter as _).collect());
        Ok(FilterDescription::new().with_child(none()).with_child(right))
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        pushed: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let own = pushed
            .self_filters
            .concat()
            .pop()
            .and_then(|filter| Arc::downcast(filter.predicate).ok());
        let result = FilterPushdownPropagation::all_unsupported(pushed);
        Ok(match own {
            Some(_) => result.with_updated_node(Arc::new(Self {
                extent_filter: own,
                ..self.rebuilt(self.inputs(), self.spec().clone())
            })),
            None => result,
        })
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
        let statistics =
            StatisticsContext::new().compute(self.right.as_ref(), &StatisticsArgs::new())?;
        let expected_rows = statistics
            .num_rows
            .get_value()
            .map_or(0, |rows| rows / self.properties.partitioning.partition_count());
        let left = self.build_input(partition, &context);
        let left_schema = self.left.schema();
        let spec = Arc::clone(&self.spec);
        let right = Arc::clone(&self.right);
        let metrics = JoinMetrics::new(&self.metrics, partition);
        let baseline = metrics.baseline.clone();
        let filter = self.extent_filter.clone();
        let (team, members) = self.team_of(partition, &context);
        let batches = async move {
            let left = left.await.map_err(DataFusionError::Shared)?;
            let right_width = right.schema().fields().len();
            let start_right = {
                let (left, spec, context) = (left.clone(), spec.clone(), context.clone());
                move |partition| {
                    let batches = right.execute(partition, Arc::clone(&context))?;
                    Ok(observed(batches, left, spec, filter, &context))
                }
            };
            Ok(match left.input.clone() {
                BuildInput::InMemory(build_side) => {
                    let prober = Prober::new(build_side, spec, expected_rows, &context, metrics)?;
                    let right = start_right(partition)?;
                    joined_rows(prober, right, context.session_config().batch_size())
                }
                BuildInput::Spilled(left) => {
                    let join =
                        SpilledJoin { left, left_schema, right_width, spec, context, metrics };
                    let inputs = members.clone().map(|member| {
                        let start_right = start_right.clone();
                        move || start_right(member)
                    });
                    let team = team.get_or_init(|| Arc::new(Team::new(&join, inputs)));
                    join.rows(Arc::clone(team), partition - members.start)
                }
            })
        };
        let batches = batches
            .try_flatten_stream()
            .inspect_ok(move |batch| baseline.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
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
        let rows = if self.spec.emits_pairs() {
            inputs[0].num_rows.max(&inputs[1].num_rows)
        } else {
            inputs[usize::from(self.spec.preserved_rows(JoinSide::Left).is_none())].num_rows
        };
        let num_rows: Precision<usize> = rows.to_inexact();
        let mut statistics = Statistics { num_rows, ..Statistics::new_unknown(&self.spec.schema) };
        let bytes_of = |column: &ColumnIndex| {
            let input = match column.side {
                JoinSide::Left => &inputs[0],
                JoinSide::Right => &inputs[1],
                JoinSide::None => return None,
            };
            let bytes = input.column_statistics[column.index].byte_size.get_value()?;
            (bytes / input.num_rows.get_value()?.max(&1)).checked_mul(*num_rows.get_value()?)
        };
        for (column, own) in self.spec.output.iter().zip(&mut statistics.column_statistics) {
            own.byte_size = bytes_of(column).map_or(Precision::Absent, Precision::Inexact);
        }
        Ok(Arc::new(statistics))
    }
}

/// The probe side, with each batch shown to the extent observer if there is one.
fn observed(
    right: SendableRecordBatchStream,
    left: Arc<FinishedBuild>,
    spec: Arc<JoinSpec>,
    mut filter: Option<Arc<DynamicFilterPhysicalExpr>>,
    context: &TaskContext,
) -> SendableRecordBatchStream {
    let schema = right.schema();
    let warnings = QueryContext::of(context.session_config()).warnings();
    let batches = right.map(Some).chain(futures::stream::iter([None])).filter_map(move |batch| {
        std::future::ready(match (&left.observer, batch) {
            (Some(observer), Some(Ok(batch))) => {
                let narrowed = filter
                    .take()
                    .map_or(Ok(()), |filter| extent_filter::narrow(&filter, &spec, left.extent));
                Some(narrowed.and_then(|()| observer.observe(&batch)).map(|()| batch))
            }
            (Some(observer), None) => {
                observer.finish_partition(&warnings);
                None
            }
            (_, batch) => batch,
        })
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}
