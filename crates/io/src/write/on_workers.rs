//! A folder that a cluster's workers write in parallel, and the client commits once.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::protobuf;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::folder::{DIGITS, FolderDraft, PART};
use super::{Target, WriteOptions};
use crate::location::Place;
use crate::wire::{Errand, Workers, address_of, unseen};

/// A folder that the client has made, and how its files are written.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TargetAddress {
    address: String,
    options: WriteOptions,
}

impl TargetAddress {
    pub fn new(target: &Target) -> Result<Self> {
        let options = WriteOptions { format: Some(target.format), ..target.options.clone() };
        Ok(Self {
            address: format!("{}/", address_of(&target.place)?.trim_end_matches('/')),
            options,
        })
    }

    pub async fn find(&self) -> Result<Target> {
        let target = Target::new(&self.address, self.options.clone()).await?;
        match &target.place {
            Place::Local(path) if !path.is_dir() => Err(unseen(&self.address, "no such folder")),
            _ => Ok(target),
        }
    }
}

/// Writes one partition's rows as files of a folder's draft.
#[derive(Serialize, Deserialize)]
pub(crate) struct PartsErrand {
    draft: TargetAddress,
    /// A serialized plan loses the metadata of computed columns, so the schema goes beside it.
    schema: Vec<u8>,
}

impl PartsErrand {
    /// Gives each file's name and rows.
    pub async fn run(
        &self,
        rows: SendableRecordBatchStream,
        partition: usize,
        context: &TaskContext,
    ) -> Result<Vec<(String, u64)>> {
        let schema = protobuf::Schema::decode(&self.schema[..])
            .map_err(|_| internal_datafusion_err!("a schema is damaged"))?;
        let schema = Arc::new(Schema::try_from(&schema)?);
        let target = self.draft.find().await?.parts_of(partition);
        let own = Arc::clone(&schema);
        let rows = rows.map(move |batch| {
            Ok(RecordBatch::try_new(Arc::clone(&own), batch?.columns().to_vec())?)
        });
        let mut rows = target.cut(rows.boxed());
        let Some(first) = rows.try_next().await? else { return Ok(Vec::new()) };
        target.write_exported(&schema, stream::iter([Ok(first)]).chain(rows).boxed(), context).await
    }
}

impl Target {
    /// Names the files so that they sort as their rows come.
    fn parts_of(&self, partition: usize) -> Self {
        Self { stem: Some((format!("{PART}{partition:0DIGITS$}"), DIGITS)), ..self.clone() }
    }

    pub(super) async fn write_on(
        &self,
        workers: &dyn Workers,
        plan: Arc<dyn ExecutionPlan>,
        schema: &SchemaRef,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<(String, u64)>> {
        let folder = FolderDraft::new(&self.place).await?;
        let draft = Self { place: folder.place.clone(), ..self.clone() };
        let errand = PartsErrand {
            draft: TargetAddress::new(&draft)?,
            schema: protobuf::Schema::try_from(&**schema)?.encode_to_vec(),
        };
        let written = Errand::Parts(Box::new(errand)).send::<Vec<_>>(Some(plan), workers, context);
        let mut files: Vec<(String, u64)> = written.await?.concat();
        if files.is_empty() {
            files =
                draft.parts_of(0).write_exported(schema, stream::empty().boxed(), context).await?;
        }
        folder.keep_only(&files.iter().map(|(name, _)| name.as_str()).collect()).await?;
        folder.commit().await?;
        Ok(files)
    }
}
