//! A folder that a cluster's workers write in parallel, and the client commits once.

use std::sync::Arc;

use craton_storage::parts::DIGITS;
use craton_storage::{Location, address_of, not_visible_to_worker};
use craton_types::AccessPolicy;
use craton_types::worker_task::{TaskKind, WorkerTask, submit};
use craton_types::workers::Workers;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::protobuf;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::folder::FolderWrite;
use super::{Files, Target, WriteOptions, export_schema};

/// A folder that the client has made, and how its files are written.
#[derive(Clone, Serialize, Deserialize)]
pub struct TargetAddress {
    address: String,
    options: WriteOptions,
}

impl TargetAddress {
    /// The address of `target`, which does not depend on the working directory.
    pub fn new(target: &Target) -> Result<Self> {
        let options = WriteOptions { format: Some(target.format), ..target.options.clone() };
        Ok(Self {
            address: format!("{}/", address_of(&target.location)?.trim_end_matches('/')),
            options,
        })
    }

    /// Finds the folder in this process.
    pub async fn find(&self) -> Result<Target> {
        // The client has checked it against its own policy.
        let target =
            Target::new(&self.address, self.options.clone(), &AccessPolicy::UNRESTRICTED).await?;
        match &target.location {
            Location::Local(path) if !path.is_dir() => {
                Err(not_visible_to_worker(&self.address, "no such folder"))
            }
            _ => Ok(target),
        }
    }
}

/// Writes one partition's rows as files in a staged folder.
#[derive(Serialize, Deserialize)]
struct WritePartitionTask {
    staged: TargetAddress,
    /// A serialized plan loses the metadata of computed columns, so the schema goes beside it.
    schema: Vec<u8>,
    /// What the names of the files start with.
    prefix: String,
    /// For an append, the columns that the folder has.
    old_columns: Option<Vec<u8>>,
}

fn encode_schema(schema: &Schema) -> Result<Vec<u8>> {
    Ok(protobuf::Schema::try_from(schema)?.encode_to_vec())
}

fn decode_schema(bytes: &[u8]) -> Result<SchemaRef> {
    let schema = protobuf::Schema::decode(bytes);
    let schema = schema.map_err(|_| internal_datafusion_err!("a schema is damaged"))?;
    Ok(Arc::new(Schema::try_from(&schema)?))
}

inventory::submit!(TaskKind::of::<WritePartitionTask>());

impl WorkerTask for WritePartitionTask {
    const NAME: &'static str = "write partition";

    type Outcome = Files;

    async fn run(
        &self,
        rows: Option<SendableRecordBatchStream>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Self::Outcome> {
        let rows = rows.ok_or_else(|| internal_datafusion_err!("a write task has no input"))?;
        let schema = decode_schema(&self.schema)?;
        let target = Target {
            // The files are named so that they sort in the order of their rows.
            stem: Some((format!("{}{partition:0DIGITS$}", self.prefix), DIGITS)),
            old_columns: self.old_columns.as_deref().map(decode_schema).transpose()?,
            ..self.staged.find().await?
        };
        let own = Arc::clone(&schema);
        let rows = rows.map(move |batch| {
            Ok(RecordBatch::try_new(Arc::clone(&own), batch?.columns().to_vec())?)
        });
        let mut rows = target.with_boundaries(rows.boxed());
        let Some(first) = rows.try_next().await? else { return Ok(Vec::new()) };
        target
            .write_exported(&schema, stream::iter([Ok(first)]).chain(rows).boxed(), &context)
            .await
    }
}

impl Target {
    pub(super) async fn write_on(
        &self,
        workers: &dyn Workers,
        plan: Arc<dyn ExecutionPlan>,
        schema: &SchemaRef,
        context: &Arc<TaskContext>,
    ) -> Result<Files> {
        let folder = FolderWrite::begin(self, &*export_schema(schema)?).await?;
        let staged = &folder.files;
        let write = async {
            let task = WritePartitionTask {
                staged: TargetAddress::new(staged)?,
                schema: encode_schema(schema)?,
                prefix: staged.stem.clone().unwrap_or_default().0,
                old_columns: staged.old_columns.as_deref().map(encode_schema).transpose()?,
            };
            let files = submit(&task, Some(plan), workers, context).await?.concat();
            if files.is_empty() {
                return staged.write_exported(schema, stream::empty().boxed(), context).await;
            }
            Ok(files)
        };
        let written = write.await;
        folder.finish(written, true).await
    }
}
