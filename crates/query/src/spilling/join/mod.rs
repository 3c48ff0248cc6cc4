//! Hash, nested-loop and cross joins whose build side may not fit in memory.
//!
//! If it does not, both sides are divided into buckets on disk, and each pair of buckets is joined by
//! itself. A join without keys has one bucket.

mod bucket_pairs;
mod spec;

use std::sync::{Arc, Mutex};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::common::{DataFusionError, JoinSide, Result};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};

use self::spec::{BUILD_COST, JoinSpec, numbered};
use super::buckets::Bucket;
use super::budget::{Budget, HeldRows, Share};
use super::task::{Batches, Task, forward, generate, lock, stream_of, with_schema};
use super::{Plan, sort};

type PendingBuild = Shared<BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>>;

enum Build {
    /// The first partition to run the operator takes the batches.
    InMemory {
        batches: Mutex<Vec<RecordBatch>>,
        _budget: Budget,
    },
    Spilled(Vec<Bucket>),
}

pub(super) struct Join {
    /// The join on disk. If `keeps_order`, each side has its rows' numbers as a last column.
    spec: JoinSpec,
    /// Where the operator's columns are among those of the join on disk.
    output: Vec<usize>,
    /// Whether the plan may rely on the rows coming in the order of the probe side.
    keeps_order: bool,
    /// Whether all partitions have the same build side.
    is_shared: bool,
    shared_build: Mutex<Option<PendingBuild>>,
    /// The probe sides of the partitions that have left their join to the last one.
    handed_over: Mutex<Vec<Vec<Bucket>>>,
}

impl Join {
    pub fn of(operator: &Plan) -> Option<Self> {
        let [left, right] = operator.children()[..] else { return None };
        let mut spec = JoinSpec::cross(left.schema(), right.schema());
        let mut projection = None;
        let mut is_shared = true;
        // No join is null-aware, since `NOT IN` is unnested into plain joins before DataFusion sees it.
        if let Some(join) = operator.downcast_ref::<HashJoinExec>().filter(|it| !it.null_aware) {
            spec.keys = join.on.clone();
            spec.null_equality = join.null_equality;
            spec.filter = join.filter.clone();
            spec.kind = join.join_type;
            projection = join.projection.clone();
            is_shared = join.mode != PartitionMode::Partitioned;
        } else if let Some(join) = operator.downcast_ref::<NestedLoopJoinExec>() {
            spec.filter = join.filter().cloned();
            spec.kind = *join.join_type();
            projection = join.projection().clone();
        } else if !operator.is::<CrossJoinExec>() {
            return None;
        }
        let (_, columns) = spec.output();
        let keeps_order = operator.output_ordering().is_some();
        if keeps_order {
            spec = spec.with_numbers(JoinSide::Left).with_numbers(JoinSide::Right);
        }
        let (_, on_disk) = spec.output();
        let chosen = projection.map_or_else(|| (0..columns.len()).collect(), |it| it.to_vec());
        let position = |index: usize| on_disk.iter().position(|column| *column == columns[index]);
        Some(Self {
            output: chosen.into_iter().map(position).collect::<Option<_>>()?,
            spec,
            keeps_order,
            is_shared,
            shared_build: Mutex::default(),
            handed_over: Mutex::default(),
        })
    }

    pub fn run(self: Arc<Self>, left: &Plan, right: &Plan, task: Task) -> Result<Batches> {
        let build = if self.is_shared {
            let mut shared = lock(&self.shared_build);
            match &*shared {
                Some(build) => build.clone(),
                None => shared.insert(self.read_build(left, 0, task.alone())?).clone(),
            }
        } else {
            self.read_build(left, task.partition, task.clone())?
        };
        let probe = right.execute(task.partition, Arc::clone(&task.context))?.boxed();
        Ok(generate(move |mut out| async move {
            let build = build.await.map_err(DataFusionError::Shared)?;
            let joined = match &*build {
                Build::InMemory { .. } => task.run_fed(vec![held_rows(&build), probe])?,
                Build::Spilled(buckets) => self.join_on_disk(buckets.clone(), probe, task).await?,
            };
            forward(joined, &mut out).await
        }))
    }

    fn read_build(&self, left: &Plan, partition: usize, task: Task) -> Result<PendingBuild> {
        let mut rows = left.execute(partition, Arc::clone(&task.context))?.boxed();
        let Self { keeps_order, is_shared, .. } = *self;
        let spec = self.spec.clone();
        let read = async move {
            let mut held = HeldRows::new(task.budget(Share::AsNeeded), BUILD_COST);
            if held.fill(&mut rows).await? {
                let batches = Mutex::new(held.take());
                return Ok(Build::InMemory { batches, _budget: held.budget });
            }
            if !is_shared {
                // The partitions that fit wait for this one's keys, to make the join's dynamic filter.
                // Dropping it unread tells them that any key may match here.
                drop(task.run_fed(vec![stream_of(Vec::new()), stream_of(Vec::new())])?);
            }
            let rows = held.followed_by(rows);
            let rows = if keeps_order { numbered(rows, &spec.left) } else { rows };
            Bucket::divide(rows, &spec.left, &spec.left_keys(), 0, &task).await.map(Build::Spilled)
        };
        Ok(read.map_ok(Arc::new).map_err(Arc::new).boxed().shared())
    }

    async fn join_on_disk(
        &self,
        build: Vec<Bucket>,
        probe: Batches,
        mut task: Task,
    ) -> Result<Batches> {
        let spec = &self.spec;
        let probe = if self.keeps_order { numbered(probe, &spec.right) } else { probe };
        let mut probe = Bucket::divide(probe, &spec.right, &spec.right_keys(), 0, &task).await?;
        if self.is_shared && spec.tracks_matches(JoinSide::Left) {
            // Whether a build row has a match depends on all partitions, so one of them joins all rows.
            let mut others = lock(&self.handed_over);
            if others.len() + 1 < task.partitions {
                others.push(probe);
                return Ok(stream_of(Vec::new()));
            }
            for other in others.drain(..) {
                probe.iter_mut().zip(other).for_each(|(own, other)| own.absorb(other));
            }
            task = task.alone();
        }
        let mut joined = bucket_pairs::join(spec.clone(), build, probe, task.clone());
        if self.keeps_order {
            joined = self.in_input_order(joined, &task)?;
        }
        let output = self.output.clone();
        let joined = joined.map(move |batch| Ok(batch?.project(&output)?)).boxed();
        let unused = BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let joined = with_schema(task.fed.schema(), joined);
        Ok(LimitStream::new(joined, 0, task.fed.fetch(), unused).boxed())
    }

    /// Sorts by the numbers of the probe rows and then of the build rows, as a join in memory gives them.
    fn in_input_order(&self, joined: Batches, task: &Task) -> Result<Batches> {
        let (schema, columns) = self.spec.output();
        let number_of = |side: JoinSide| {
            let position = columns.iter().rposition(|column| column.side == side)?;
            let column = Arc::new(Column::new(schema.field(position).name(), position));
            Some(PhysicalSortExpr::new(column, SortOptions::default()))
        };
        let keys = [JoinSide::Right, JoinSide::Left].into_iter().filter_map(number_of).collect();
        sort::sorted(joined, &schema, keys, task)
    }
}

/// The batches of a build side in memory, which are taken only if the stream is read.
fn held_rows(build: &Arc<Build>) -> Batches {
    let build = Arc::clone(build);
    let take = move |()| match &*build {
        Build::InMemory { batches, .. } => stream_of(std::mem::take(&mut lock(batches))),
        Build::Spilled(_) => stream_of(Vec::new()),
    };
    stream::iter([()]).flat_map(take).boxed()
}
