//! Writing rows to a folder for each value of their partition keys.
//!
//! Rows are held until the input ends or their share of memory is full. In the second case the large
//! partitions are written out, and the rows of the others are spilled to one temporary file. So however
//! many partitions there are, few files are open, and a small partition is not cut into smaller files.
//! Within a partition, rows keep their order.

mod held_rows;
mod spill;

use std::ops::Range;
use std::sync::Arc;

use craton_storage::{Location, join_task, run_blocking};
use craton_types::{geoarrow, type_name};
use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use futures::{StreamExt, TryStreamExt, stream};

use self::held_rows::{HeldRows, RowId};
use self::spill::SpillFile;
use super::parts::{FileEncoder, PendingRows};
use super::{Files, Target, WriteOptions};
use crate::hive::PartitionKey;
use crate::scan::Batches;

/// The most bytes of rows that are held. Under a memory limit it is at most a quarter of that.
const HELD_BYTES: usize = 512 << 20;
/// A partition that has this many bytes of values is worth a file before the input ends.
const FILE_BYTES: usize = 128 << 20;
/// An upload mostly waits, so this many go on at once whatever the number of threads.
const CONCURRENT_UPLOADS: usize = 8;

/// The keys that the option `partition_by` names in `schema`. A name may be in any letter case.
pub(super) fn partition_keys(schema: &Schema, options: &WriteOptions) -> Result<Vec<PartitionKey>> {
    let mut keys: Vec<PartitionKey> = Vec::new();
    for name in &options.partition_by {
        let mut alike = schema.fields().iter().filter(|it| it.name().eq_ignore_ascii_case(name));
        let field = alike.next().ok_or_else(|| {
            let names: Vec<&str> = schema.fields().iter().map(|it| it.name().as_str()).collect();
            plan_datafusion_err!(
                "there is no column {name} to partition by\nhelp: the columns are {}",
                names.join(", ")
            )
        })?;
        if name.is_empty() || alike.next().is_some() {
            return plan_err!(
                "a reader could not tell the partition column {name:?} by its name\nhelp: rename it"
            );
        }
        let Some(key) = PartitionKey::of(field) else {
            let found =
                geoarrow::type_of(field)?.map_or(type_name(field.data_type()), |it| it.to_string());
            return plan_err!(
                "cannot partition by {name}, which is {found}\nhelp: partition by text, numbers, booleans, dates or times"
            );
        };
        if keys.contains(&key) {
            return plan_err!("partition_by names {name} twice");
        }
        keys.push(key);
    }
    if !keys.is_empty() && keys.len() == schema.fields().len() && !options.writes_partition_columns
    {
        return plan_err!(
            "partition_by leaves no column for the files\nhelp: add write_partition_columns true"
        );
    }
    Ok(keys)
}

#[derive(Default)]
struct Partition {
    /// Its path from the top of the folder, with a slash at the end.
    folder: String,
    files_written: usize,
    /// Its rows that have yet to be written: first those in the spill file, and then those held.
    spilled: Vec<Range<u64>>,
    spilled_bytes: usize,
    held: Vec<RowId>,
}

/// Divides the rows of one write among its partitions.
pub(super) struct Partitions {
    /// The columns that the files hold.
    pub stored_schema: SchemaRef,
    stored_columns: Vec<usize>,
    /// Each key, and its index among the columns.
    keys: Vec<(PartitionKey, usize)>,
    groups: Box<dyn GroupValues>,
    partitions: Vec<Partition>,
    held: HeldRows,
    spill: Option<Arc<SpillFile>>,
}

impl Partitions {
    pub fn new(schema: &Schema, options: &WriteOptions) -> Result<Self> {
        let keys = partition_keys(schema, options)?;
        let key_schema = Schema::new(keys.iter().map(PartitionKey::field).collect::<Vec<_>>());
        let with_index = |key: PartitionKey| Ok((key.clone(), schema.index_of(&key.name)?));
        let keys: Vec<_> = keys.into_iter().map(with_index).collect::<Result<_>>()?;
        let is_stored = |index: &usize| {
            options.writes_partition_columns || keys.iter().all(|(_, own)| own != index)
        };
        let stored_columns: Vec<usize> = (0..schema.fields().len()).filter(is_stored).collect();
        Ok(Self {
            stored_schema: Arc::new(schema.project(&stored_columns)?),
            stored_columns,
            keys,
            groups: new_group_values(Arc::new(key_schema), &GroupOrdering::None)?,
            partitions: Vec::new(),
            held: HeldRows::default(),
            spill: None,
        })
    }

    /// Writes `batches` to the partitions of the staged folder `target`.
    pub async fn write(
        mut self,
        target: &Target,
        encoder: Arc<dyn FileEncoder>,
        mut batches: Batches,
        context: &TaskContext,
    ) -> Result<Files> {
        let pool = context.memory_pool();
        let reservation = MemoryConsumer::new("partitioned write").register(pool);
        let room = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => HELD_BYTES.min(limit / 4),
            _ => HELD_BYTES,
        };
        let threads = context.session_config().target_partitions();
        let writer = FileWriter { target: Arc::new(target.clone()), encoder, threads };
        let mut files = Files::new();
        while let Some(batch) = batches.try_next().await? {
            self.hold(&batch)?;
            let bytes = self.held.bytes();
            // A few batches are held even if the pool is full, or each would be cut into many spills.
            if bytes > room || (reservation.try_resize(bytes).is_err() && bytes > room / 8) {
                files.append(&mut self.flush(&writer, false).await?);
                reservation.free();
            }
        }
        drop(batches);
        if self.partitions.is_empty() {
            // Even a result without rows has a file, which says what its columns are.
            let nulls = self.keys.iter().map(|(key, _)| new_null_array(key.field().data_type(), 1));
            let folder = self.folder(&nulls.collect::<Vec<_>>(), 0)?;
            return writer
                .write(&mut Partition { folder, ..Partition::default() }, stream::empty().boxed())
                .await;
        }
        files.append(&mut self.flush(&writer, true).await?);
        Ok(files)
    }

    fn folder(&self, keys: &[ArrayRef], row: usize) -> Result<String> {
        let folders =
            self.keys.iter().zip(keys).map(|((key, _), values)| key.folder(&values.slice(row, 1)));
        folders.map(|folder| Ok(folder? + "/")).collect()
    }

    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let options = CastOptions { safe: false, ..CastOptions::default() };
        let typed = |(key, index): &(PartitionKey, usize)| {
            cast_with_options(batch.column(*index), key.field().data_type(), &options)
        };
        let keys: Vec<ArrayRef> = self.keys.iter().map(typed).collect::<Result<_, _>>()?;
        let mut groups = Vec::new();
        self.groups.intern(&keys, &mut groups)?;
        self.partitions.resize_with(self.groups.len(), Partition::default);
        let ids = self.held.push(&batch.project(&self.stored_columns)?)?;
        for (row, (group, id)) in groups.into_iter().zip(ids).enumerate() {
            if self.partitions[group].folder.is_empty() {
                self.partitions[group].folder = self.folder(&keys, row)?;
            }
            self.partitions[group].held.push(id);
        }
        Ok(())
    }

    /// Frees all held rows, by writing or spilling each partition's.
    async fn flush(&mut self, writer: &FileWriter, is_last: bool) -> Result<Files> {
        if !is_last && self.spill.is_none() {
            self.spill = Some(Arc::new(SpillFile::new()?));
        }
        let held = Arc::new(std::mem::take(&mut self.held));
        let is_due = |partition: &Partition| {
            !partition.held.is_empty() || (is_last && !partition.spilled.is_empty())
        };
        let due: Vec<_> = (self.partitions.iter_mut().enumerate())
            .filter(|(_, partition)| is_due(partition))
            .map(|(index, partition)| (index, std::mem::take(partition)))
            .collect();
        let is_local = matches!(writer.target.location, Location::Local(_));
        let at_once = writer.threads.max(if is_local { 1 } else { CONCURRENT_UPLOADS });
        let spill = self.spill.clone();
        let writer = writer.clone();
        let start = move |(index, partition): (usize, Partition)| {
            let flushed =
                writer.clone().flush(partition, Arc::clone(&held), spill.clone(), is_last);
            join_task(SpawnedTask::spawn(async move { Ok((index, flushed.await?)) }))
        };
        let mut flushed = stream::iter(due).map(start).buffer_unordered(at_once).boxed();
        let mut files = Files::new();
        while let Some((index, (partition, mut written))) = flushed.try_next().await? {
            self.partitions[index] = partition;
            files.append(&mut written);
        }
        Ok(files)
    }
}

/// Writes the files of any partition.
#[derive(Clone)]
struct FileWriter {
    target: Arc<Target>,
    encoder: Arc<dyn FileEncoder>,
    threads: usize,
}

impl FileWriter {
    /// Writes the partition's rows as files if they are the last or are many, and otherwise spills them.
    async fn flush(
        self,
        mut partition: Partition,
        held: Arc<HeldRows>,
        spill: Option<Arc<SpillFile>>,
        is_last: bool,
    ) -> Result<(Partition, Files)> {
        let rows = std::mem::take(&mut partition.held);
        partition.spilled_bytes += rows.len() * held.row_bytes();
        let held = held.gather(rows);
        let spilled = match spill {
            Some(spill) if !is_last && partition.spilled_bytes < FILE_BYTES => {
                let ranges = run_blocking(move || held.map(|batch| spill.write(&batch?)).collect());
                partition.spilled.append(&mut ranges.await?);
                return Ok((partition, Files::new()));
            }
            Some(spill) => {
                let ranges = std::mem::take(&mut partition.spilled);
                stream::iter(ranges).map(move |range| spill.read(range)).boxed()
            }
            None => stream::empty().boxed(),
        };
        partition.spilled_bytes = 0;
        let files = self.write(&mut partition, spilled.chain(stream::iter(held)).boxed()).await?;
        Ok((partition, files))
    }

    async fn write(&self, partition: &mut Partition, batches: Batches) -> Result<Files> {
        let pending = PendingRows::new(self.target.with_boundaries(batches), self.threads);
        let files = self.target.write_files(
            &self.encoder,
            pending,
            &partition.folder,
            partition.files_written,
        );
        let files = files.await?;
        partition.files_written += files.len();
        Ok(files)
    }
}
