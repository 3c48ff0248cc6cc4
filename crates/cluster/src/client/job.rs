//! One job on the scheduler, from its submission to the removal of its files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::client::BallistaClient;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::error::BallistaError;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::operator_metric::Metric;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    ExecuteQueryParams, GetJobMetricsParams, JobStageMetrics, KeyValuePair, PartitionLocation,
};
use ballista_core::version::insert_version_header;
use craton_types::QueryContext;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err, exec_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tonic::transport::Channel;

use super::{Cluster, POLL_INTERVAL};
use crate::Plan;
use crate::lease::Lease;
use crate::network::{MAX_MESSAGE_BYTES, root_cause, unreachable};
use crate::side_channels::{decode_error, decode_report};
use crate::stage::{StageCodec, StageReport, decode_from_shuffle};

/// How long a running job waits when all its workers are gone.
const NO_WORKERS_TIMEOUT: Duration = Duration::from_secs(15);
const PROGRESS_STEPS: usize = 1000;

/// A submitted job. Dropping it cancels the job if it is running, and removes its files from the
/// workers.
pub(super) struct Job {
    cluster: Cluster,
    name: String,
    _lease: Lease,
    files: Vec<PartitionLocation>,
    reports: Vec<StageReport>,
}

fn client(channel: Channel) -> SchedulerGrpcClient<Channel> {
    SchedulerGrpcClient::new(channel)
        .max_encoding_message_size(MAX_MESSAGE_BYTES)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

impl Job {
    /// Runs `stages` to their end.
    pub async fn run(
        cluster: Cluster,
        stages: Plan,
        context: &TaskContext,
        shows_progress: bool,
    ) -> Result<Self> {
        let plan = physical_plan_to_bytes_with_extension_codec(stages, &StageCodec::default())?;
        let query = Some(Query::PhysicalPlan(plan.into()));
        let name = uuid::Uuid::new_v4().to_string();
        let settings =
            vec![KeyValuePair { key: BALLISTA_JOB_NAME.to_owned(), value: Some(name.clone()) }];
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query,
            settings,
            session_id: context.session_id(),
            ..Default::default()
        });
        insert_version_header(request.metadata_mut());
        let mut scheduler = client(cluster.channel());
        let endpoint = cluster.0.endpoint.clone();
        let lost = |cause: tonic::Status| unreachable(&endpoint, &cause);
        let lease = Lease::take(cluster.channel(), &name).await.map_err(lost)?;
        let mut job = Self { cluster, name, _lease: lease, files: Vec::new(), reports: Vec::new() };
        let mut updates = scheduler.execute_query_push(request).await.map_err(lost)?.into_inner();

        let progress = if shows_progress {
            QueryContext::of(context.session_config()).progress()
        } else {
            Arc::default()
        };
        let mut last_had_workers = Instant::now();
        let (id, ending) = loop {
            let Ok(message) = tokio::time::timeout(POLL_INTERVAL, updates.message()).await else {
                let status = job.cluster.status(&job.name).await?;
                progress.set((status.progress * PROGRESS_STEPS as f64) as usize, PROGRESS_STEPS);
                match status.workers {
                    0 if last_had_workers.elapsed() > NO_WORKERS_TIMEOUT => {
                        return job.cluster.no_workers();
                    }
                    0 => {}
                    _ => last_had_workers = Instant::now(),
                }
                continue;
            };
            let Some(status) = message.map_err(lost)?.and_then(|message| message.status) else {
                return exec_err!("the scheduler stopped before the query ended");
            };
            match status.status {
                Some(Status::Successful(done)) => {
                    break (status.job_id, Ok(done.partition_location));
                }
                Some(Status::Failed(failed)) => {
                    break (status.job_id, Err(decode_error(&failed.error)));
                }
                _ => {}
            }
        };
        job.files = ending?;
        let metrics =
            scheduler.get_job_metrics(GetJobMetricsParams { job_id: id }).await.map_err(lost)?;
        job.reports = metrics.into_inner().stages.into_iter().map(reports_of).collect();
        let warnings = QueryContext::of(context.session_config()).warnings();
        job.reports.iter().for_each(|stage| stage.warn(&warnings));
        Ok(job)
    }

    /// The stages with their counts, if they were analyzed.
    pub fn describe(&self) -> String {
        self.reports.iter().rev().map(StageReport::describe).collect::<Vec<_>>().join("\n")
    }

    /// The size of the result on the workers.
    pub fn result_bytes(&self) -> u64 {
        let sizes = self.files.iter().filter_map(|file| file.partition_stats.as_ref());
        sizes.map(|stats| stats.num_bytes.max(0) as u64).sum()
    }

    /// The rows of one partition of the result, as they are read from the workers.
    pub fn rows(
        self: Arc<Self>,
        wanted: usize,
        schema: SchemaRef,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let partition = |file: &PartitionLocation| {
            file.partition_id.as_ref().map_or(0, |id| id.partition_id as usize)
        };
        let has_rows = |file: &PartitionLocation| {
            file.partition_stats.as_ref().is_none_or(|stats| stats.num_rows != 0)
        };
        let files: Vec<_> = self
            .files
            .iter()
            .filter(|file| partition(file) == wanted && has_rows(file))
            .cloned()
            .collect();
        let batches =
            stream::iter(files).then(move |file| Arc::clone(&self).fetch(file)).try_flatten();
        let lost = |cause| {
            exec_datafusion_err!(
                "a worker was lost while its rows were read: {}\nhelp: run the query again",
                root_cause(&cause)
            )
        };
        batches.map(move |batch| decode_from_shuffle(&batch.map_err(lost)?, &schema)).boxed()
    }

    async fn fetch(self: Arc<Self>, file: PartitionLocation) -> Result<SendableRecordBatchStream> {
        let layout = file.layout();
        let identity = &self.cluster.0.identity;
        let (Some(worker), Some(partition)) = (file.executor_meta, file.partition_id) else {
            return internal_err!("a result has no location");
        };
        let endpoints = Some(Arc::new(BallistaConfigGrpcEndpoint::new(identity.for_endpoints())));
        let fetch = async {
            let mut client = BallistaClient::try_new(
                &worker.host,
                worker.port as u16,
                MAX_MESSAGE_BYTES,
                true,
                endpoints,
                1,
                0,
                0,
                0,
            )
            .await?;
            client.fetch_partition(&worker.id, &partition.into(), file.file_id, layout, true).await
        };
        fetch.await.map_err(BallistaError::into_datafusion)
    }
}

fn reports_of(stage: JobStageMetrics) -> StageReport {
    let mut reports = StageReport { number: stage.stage_id, tasks: Vec::new() };
    for metric in stage.operators.into_iter().flat_map(|operator| operator.metrics) {
        if let Some(Metric::Count(count)) = metric.metric {
            reports.tasks.extend(decode_report(&count.name));
        }
    }
    reports
}
