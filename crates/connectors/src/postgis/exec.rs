//! The operator that reads from a database. Each partition has a connection and a range of the table's pages.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use craton_formats::BATCH_BYTES;
use craton_pgtypes::WireType;
use craton_pgtypes::copy::RowReader;
use craton_types::plans::plain_properties;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, exec_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{Stream, TryStreamExt, future, stream};
use tokio::sync::oneshot;

use super::address::Address;
use super::connection::{BEGIN_READING, Connection, about, database_error};
use super::quoting::literal;

type Plan = Arc<dyn ExecutionPlan>;
type Opened = Result<Connection, Arc<DataFusionError>>;

/// What is read.
pub struct Scan {
    pub name: String,
    pub address: Address,
    /// The SQL of each column.
    pub values: Vec<String>,
    pub columns: Vec<(String, WireType)>,
    pub from: String,
    pub conditions: Vec<String>,
    pub limit: Option<usize>,
    /// The page at which each partition but the first starts. The last has no end, so no row is
    /// missed if the table has grown.
    pub page_cuts: Vec<i64>,
    pub estimated_rows: usize,
}

impl Scan {
    fn partitions(&self) -> usize {
        self.page_cuts.len() + 1
    }

    /// The query of one partition.
    pub fn select(&self, partition: usize) -> String {
        let start = partition
            .checked_sub(1)
            .map(|before| format!("ctid >= '({},0)'", self.page_cuts[before]));
        let end = self.page_cuts.get(partition).map(|page| format!("ctid < '({page},0)'"));
        self.select_where(
            &self.conditions.iter().cloned().chain(start).chain(end).collect::<Vec<_>>(),
        )
    }

    fn select_where(&self, conditions: &[String]) -> String {
        let mut sql = format!("SELECT {} FROM {}", self.values.join(", "), self.from);
        if !conditions.is_empty() {
            sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        sql.extend(self.limit.map(|rows| format!(" LIMIT {}", rows.min(i64::MAX as usize))));
        sql
    }

    /// A connection for each partition, all in one snapshot of the database.
    async fn connect(&self) -> Result<Vec<Connection>> {
        let first = Connection::open(&self.address).await?;
        first.run(BEGIN_READING).await?;
        if self.page_cuts.is_empty() {
            return Ok(vec![first]);
        }
        // TRUNCATE would show through a snapshot. Naming the table locks it against that.
        let lock = format!("SELECT FROM {} LIMIT 0", self.from);
        first.run(&lock).await?;
        let snapshot = first.query_typed_one("SELECT pg_export_snapshot()", &[]).await;
        let snapshot = literal(snapshot.map_err(database_error)?.get(0));
        let join = |_| async {
            let connection = Connection::open(&self.address).await?;
            // Whoever waits for the first connection's lock would block this one's for ever.
            connection
                .run(&format!(
                    "{BEGIN_READING}; SET TRANSACTION SNAPSHOT {snapshot}; SET LOCAL lock_timeout = '60s'; {lock}"
                ))
                .await?;
            Result::<_>::Ok(connection)
        };
        let others = future::try_join_all(self.page_cuts.iter().map(join)).await?;
        Ok([first].into_iter().chain(others).collect())
    }

    async fn read(
        &self,
        connection: Connection,
        partition: usize,
        batch_rows: usize,
    ) -> Result<impl Stream<Item = Result<RecordBatch>> + use<>> {
        let copy = format!("COPY ({}) TO STDOUT (FORMAT binary)", self.select(partition));
        let pieces = Box::pin(connection.copy_out(&copy).await.map_err(database_error)?);
        let reading = (connection, pieces, RowReader::new(self.columns.clone()));
        Ok(stream::try_unfold(Some(reading), move |reading| async move {
            let Some((connection, mut pieces, mut reader)) = reading else { return Ok(None) };
            while let Some(piece) = pieces.try_next().await.map_err(database_error)? {
                reader.push(&piece)?;
                if reader.rows() >= batch_rows || reader.bytes() >= BATCH_BYTES {
                    return Ok(Some((reader.take_batch()?, Some((connection, pieces, reader)))));
                }
            }
            reader.check_end()?;
            // An error after the last row, such as a lost connection, must not go unseen.
            connection.run("COMMIT").await?;
            Ok(Some((reader.take_batch()?, None)))
        }))
    }
}

pub struct PostgisScanExec {
    scan: Arc<Scan>,
    properties: Arc<PlanProperties>,
    /// Where each partition that has not begun will get its connection. The first to begin fills it.
    connections: Mutex<Vec<Option<oneshot::Receiver<Opened>>>>,
}

impl PostgisScanExec {
    pub fn new(scan: Scan, schema: SchemaRef) -> Self {
        let properties = plain_properties(schema, scan.partitions());
        Self { scan: Arc::new(scan), properties, connections: Mutex::default() }
    }

    /// A partition that is dropped closes its connection with its receiver, so no lock outlives the reading.
    fn take_connection(&self, partition: usize) -> Option<oneshot::Receiver<Opened>> {
        let mut receivers = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        if receivers.iter().all(Option::is_none) {
            let (mut senders, fresh): (Vec<_>, Vec<_>) =
                (0..self.scan.partitions()).map(|_| oneshot::channel()).unzip();
            *receivers = fresh.into_iter().map(Some).collect();
            let scan = Arc::clone(&self.scan);
            tokio::spawn(async move {
                let abandoned = future::join_all(senders.iter_mut().map(oneshot::Sender::closed));
                let opened = tokio::select! {
                    opened = scan.connect() => opened.map_err(Arc::new),
                    _ = abandoned => return,
                };
                let results: Vec<Opened> = match opened {
                    Ok(connections) => connections.into_iter().map(Ok).collect(),
                    Err(cause) => senders.iter().map(|_| Err(Arc::clone(&cause))).collect(),
                };
                senders
                    .into_iter()
                    .zip(results)
                    .for_each(|(sender, result)| _ = sender.send(result));
            });
        }
        receivers.get_mut(partition)?.take()
    }
}

impl fmt::Debug for PostgisScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for PostgisScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Scan { address, conditions, .. } = &*self.scan;
        let sql = self.scan.select_where(conditions).replace('\n', " ");
        write!(
            f,
            "PostgisScanExec: {}, connections={}, sql={sql}",
            address.name(),
            self.scan.partitions()
        )
    }
}

impl ExecutionPlan for PostgisScanExec {
    fn name(&self) -> &str {
        "PostgisScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        let scan = Arc::clone(&self.scan);
        Ok(Arc::new(Self {
            scan,
            properties: Arc::clone(&self.properties),
            connections: Mutex::default(),
        }))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let shares = if partition.is_some() { self.scan.partitions() } else { 1 };
        let rows = Precision::Inexact(self.scan.estimated_rows / shares);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Some(receiver) = self.take_connection(partition) else {
            return internal_err!("partition {partition} of {} has run already", self.scan.name);
        };
        let scan = Arc::clone(&self.scan);
        let batch_rows = context.session_config().batch_size();
        let start = async move {
            let opened =
                receiver.await.map_err(|_| exec_datafusion_err!("connecting was interrupted"))?;
            scan.read(opened.map_err(DataFusionError::Shared)?, partition, batch_rows).await
        };
        let name = self.scan.name.clone();
        let batches = stream::once(start).try_flatten().map_err(move |cause| about(&name, &cause));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
