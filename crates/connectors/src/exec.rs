//! The operator that scans a service, and its serialization.

use std::fmt;
use std::sync::Arc;

use craton_types::QueryContext;
use craton_types::node_codec::NodeCodec;
use craton_types::plans::plain_properties;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{
    DataFusionError, Result, Statistics, internal_datafusion_err, internal_err,
};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};

use crate::client::{Client, Counts};
use crate::fetch;
use crate::filter::as_sql;
use crate::planning::{PartitionWork, Scan};

/// A guess at the bytes of one value, by which joins choose their sides.
const VALUE_BYTES: usize = 32;

type Plan = Arc<dyn ExecutionPlan>;

/// Fetches the [`PartitionWork`] that its input gives, each as one row of JSON.
///
/// The partitions' work is an input, and not a field, because a cluster knows how to give each task
/// its part of a table in memory.
pub struct ServiceScanExec {
    scan: Arc<Scan>,
    shares: Plan,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// The error does not quote the plan, which may hold a token.
fn damaged(cause: serde_json::Error) -> DataFusionError {
    internal_datafusion_err!("the plan of a service's scan is damaged at byte {}", cause.column())
}

impl ServiceScanExec {
    pub fn over_shares(scan: Scan, shares: &[PartitionWork]) -> Result<Plan> {
        let schema = Arc::new(Schema::new(vec![Field::new("share", DataType::Utf8, false)]));
        let partition = |share| {
            let text = StringArray::from(vec![serde_json::to_string(share).map_err(damaged)?]);
            Ok(vec![RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(text) as ArrayRef])?])
        };
        let partitions = shares.iter().map(partition).collect::<Result<Vec<_>>>()?;
        Self::over(Arc::new(scan), MemorySourceConfig::try_new_exec(&partitions, schema, None)?)
    }

    fn over(scan: Arc<Scan>, shares: Plan) -> Result<Plan> {
        let schema = Arc::new(scan.table.schema()?.project(&scan.column_indices)?);
        let properties = plain_properties(schema, shares.output_partitioning().partition_count());
        Ok(Arc::new(Self { scan, shares, properties, metrics: ExecutionPlanMetricsSet::new() }))
    }
}

inventory::submit!(NodeCodec { name: "service scan", encode, decode });

/// The bytes of `plan`, if it is the scan of a service, for another process of the same version.
///
/// They hold a token that was given as an option, but no credentials that were found.
fn encode(plan: &Arc<dyn ExecutionPlan>) -> Option<Result<Vec<u8>>> {
    Some(serde_json::to_vec(&*plan.downcast_ref::<ServiceScanExec>()?.scan).map_err(damaged))
}

/// The scan that [`encode`] gave the bytes of, over its one input.
fn decode(bytes: &[u8], inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Arc<dyn ExecutionPlan>> {
    let [shares] = inputs else { return internal_err!("a service's scan has one input") };
    let scan = serde_json::from_slice(bytes).map_err(damaged)?;
    ServiceScanExec::over(Arc::new(scan), Arc::clone(shares))
}

impl fmt::Debug for ServiceScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for ServiceScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scan = &*self.scan;
        let filters = Some(&scan.selection.filters).filter(|filters| !filters.is_empty());
        let columns = scan.properties().map(|mut names| {
            names.extend(scan.needs_geometry().then(|| "geometry".to_owned()));
            format!("[{}]", names.join(", "))
        });
        let facts = [
            ("source", Some(scan.table.name.clone())),
            ("pushed_filter", filters.map(|filters| as_sql(filters, ""))),
            ("pushed_box", scan.selection.window_text().map(|text| format!("[{text}]"))),
            ("pushed_columns", columns),
            ("pushed_limit", scan.limit.map(|rows| rows.to_string())),
            ("counted", scan.rows.map(|rows| rows.to_string())),
            ("chunks", Some(scan.chunks.clone())),
            ("concurrency", Some(scan.table.access.limits.concurrency.to_string())),
            ("timeout", Some(format!("{}s", scan.table.access.limits.timeout))),
        ];
        let facts = facts.into_iter().filter_map(|(name, fact)| Some(format!("{name}={}", fact?)));
        let facts: Vec<String> = facts.collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&facts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

impl ExecutionPlan for ServiceScanExec {
    fn name(&self) -> &str {
        "ServiceScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.shares]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Self::over(Arc::clone(&self.scan), children.swap_remove(0))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if let Some(rows) = self.scan.rows.into_iter().chain(self.scan.limit).min() {
            let partitions = self.properties.partitioning.partition_count().max(1);
            let rows = rows as usize / args.partition().map_or(1, |_| partitions);
            statistics.num_rows = Precision::Inexact(rows);
            statistics.total_byte_size = Precision::Inexact(
                rows.saturating_mul(VALUE_BYTES * self.scan.column_indices.len()),
            );
        }
        Ok(Arc::new(statistics))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let scan = Arc::clone(&self.scan);
        let schema = self.schema();
        let metrics = self.metrics.clone();
        let texts = self.shares.execute(partition, Arc::clone(&context))?.map_ok(|batch| {
            let texts = batch.column(0).as_string::<i32>().iter().flatten();
            let shares =
                texts.map(|text| serde_json::from_str::<PartitionWork>(text).map_err(damaged));
            futures::stream::iter(shares.collect::<Vec<_>>())
        });
        let policy = QueryContext::of(context.session_config()).access();
        let read = move |share: Result<PartitionWork>| {
            let share = share?;
            let mut client = Client::new(&scan.table.access, share.limits, &policy)?;
            let [requests, retries, bytes] = ["requests", "retries", "bytes_fetched"]
                .map(|name| MetricBuilder::new(&metrics).counter(name, partition));
            client.counts = Counts { requests, retries, bytes };
            fetch::rows(Arc::clone(&scan), share, client, Arc::clone(&schema), &context)
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = texts.try_flatten().map(read).try_flatten();
        let batches = batches.inspect_ok(move |batch| baseline.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
