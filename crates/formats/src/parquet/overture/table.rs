//! The files of one type as a table. A work item is a file, which is opened when it is read.

use std::collections::HashSet;
use std::sync::Arc;

use craton_storage::{Location, StoredFile, join_task};
use craton_types::memory::limit_of;
use craton_types::{AccessPolicy, type_name};
use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{Column, Result, ScalarValue, Statistics};
use datafusion::physical_plan::metrics::{Count, MetricBuilder};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::catalog::Item;
use crate::columns::FileColumn;
use crate::input::Input;
use crate::parquet::file::{ParquetFile, column_name, decoded_size};
use crate::parquet::members::StructMembers;
use crate::parquet::nan_cases::NanCases;
use crate::parquet::{pruning, reader};
use crate::scan::{
    self, Batches, BboxFilter, GeometryStorage, ItemReader, Pruner, Request, UsedMembers, WorkItem,
};
use crate::typed::UnifiedSchema;

/// The Hive folders of a release, which become columns as they do for `read`.
const FOLDER_KEYS: [&str; 2] = ["theme", "type"];
/// A file's extent is widened by this many degrees, since its rows' boxes are rounded outwards.
const EXTENT_MARGIN: f64 = 1e-3;
/// Row groups are fetched ahead of the decoder, up to this many of them and about this many bytes.
const GROUPS_AHEAD: usize = 16;
const BYTES_AHEAD: usize = 64 << 20;

pub(super) struct Table {
    items: Vec<Item>,
    access: AccessPolicy,
    /// The first file, whose columns are the table's.
    first: Arc<ParquetFile>,
    /// The name and the value of each column that comes from the folders.
    constants: Vec<(&'static str, ScalarValue)>,
    pub unified: UnifiedSchema,
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} files of Overture", self.items.len())
    }
}

async fn open_file(item: &Item, access: &AccessPolicy) -> Result<Arc<ParquetFile>> {
    let location = Location::parse(&item.address, access).await?;
    let file = StoredFile::find(&location).await?.map_err(|cause| location.error(cause))?;
    Ok(Arc::new(ParquetFile::open(Arc::new(file)).await?))
}

impl Table {
    /// Opens the first of `items`, of which there must be one.
    pub async fn open(items: Vec<Item>, access: AccessPolicy, input: &Input<'_>) -> Result<Self> {
        let first = open_file(&items[0], &access).await?;
        let mut columns = first.columns.clone();
        let mut constants = Vec::new();
        for key in FOLDER_KEYS {
            let mut folders = first.stored.name.rsplit('/');
            if let Some(value) = folders.find_map(|it| it.strip_prefix(key)?.strip_prefix('='))
                && first.schema().index_of(key).is_err()
            {
                columns.push(FileColumn::plain(key, DataType::Utf8View));
                constants.push((key, ScalarValue::Utf8View(Some(value.to_owned()))));
            }
        }
        let unified = UnifiedSchema::new([(input.name, &columns[..])].into_iter(), input)?;
        Ok(Self { items, access, first, constants, unified })
    }

    async fn file(&self, item: usize) -> Result<Arc<ParquetFile>> {
        if item == 0 {
            return Ok(Arc::clone(&self.first));
        }
        let file = open_file(&self.items[item], &self.access).await?;
        let is_known = |field: &Field| {
            let known = self.first.schema().field_with_name(field.name());
            known.is_ok_and(|known| type_name(known.data_type()) == type_name(field.data_type()))
        };
        match file.schema().fields().iter().find(|field| !is_known(field)) {
            Some(field) => Err(file.stored.error(format!(
                "its column {} is missing or of another type in the first file\n\
                 help: read the type's folder with read(...), which opens every file first",
                field.name()
            ))),
            None => Ok(file),
        }
    }

    fn with_constants(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let schema = batch.schema();
        let mut columns = batch.columns().to_vec();
        for (name, value) in &self.constants {
            if let Ok(index) = schema.index_of(name) {
                columns[index] = value.to_array_of_size(batch.num_rows())?;
            }
        }
        Ok(if columns.is_empty() { batch } else { RecordBatch::try_new(schema, columns)? })
    }
}

impl scan::Table for Table {
    fn format(&self) -> &str {
        "overture"
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.unified.schema)
    }

    fn declared_columns(&self) -> &[FileColumn] {
        &self.unified.columns
    }

    /// Takes all rows to be like those of the first row group.
    fn statistics(&self) -> Statistics {
        let usual_rows = self.first.group_starts.last().copied().unwrap_or_default();
        let rows = self.items.iter().map(|item| item.rows.unwrap_or(usual_rows));
        let rows = rows.fold(0, u64::saturating_add).min(1 << 40) as usize;
        let mut statistics = Statistics::new_unknown(&self.unified.schema);
        let columns = self.unified.schema.fields().iter().zip(&mut statistics.column_statistics);
        for (field, column) in columns {
            let width = self.first.groups().first().map_or(0, |group| {
                let chunks = group.columns().iter().filter(|it| column_name(it) == field.name());
                chunks.map(decoded_size).sum::<usize>() / group.num_rows().max(1) as usize
            });
            column.byte_size = Precision::Inexact(rows * width.clamp(1, 1 << 16));
        }
        statistics.with_num_rows(Precision::Inexact(rows))
    }

    fn work_items(&self, _: &[usize], _: usize) -> Vec<WorkItem> {
        (0..self.items.len() as u64)
            .map(|item| WorkItem { file: 0, range: item..item + 1 })
            .collect()
    }

    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader> {
        let counter = |name| MetricBuilder::new(request.metrics).counter(name, request.partition);
        let [files_read, files_pruned] = ["files_read", "files_pruned"].map(counter);
        let group_counts = ["row_groups_read", "row_groups_pruned"].map(counter);
        let (members, filters) = StructMembers::extract(&self.unified.schema, request.filters)?;
        let reader = Arc::new(Reader {
            table: self,
            pruner: Pruner::new(Arc::clone(&members.schema), filters),
            members,
            column_indices: request.column_indices,
            used: request.members.clone(),
            batch_rows: request.batch_rows,
            memory_limit: limit_of(&request.context.memory_pool),
            group_counts,
        });
        Ok(Box::new(move |WorkItem { range, .. }| {
            let item = range.start as usize;
            if !reader.may_match(&reader.table.items[item]) {
                files_pruned.add(1);
                return Ok(stream::empty().boxed());
            }
            files_read.add(1);
            Ok(Arc::clone(&reader).read_file(item).try_flatten_stream().boxed())
        }))
    }
}

/// What one partition of a scan reads from each file.
struct Reader {
    table: Arc<Table>,
    members: StructMembers,
    pruner: Pruner,
    column_indices: Vec<usize>,
    used: UsedMembers,
    batch_rows: usize,
    memory_limit: usize,
    /// The row groups that were read, and those that were pruned.
    group_counts: [Count; 2],
}

impl Reader {
    /// Whether some row of a file may pass the filters, by its extent in the index.
    fn may_match(&self, item: &Item) -> bool {
        let geo = &self.table.first.geo;
        let widened = |[min, max]: [f64; 2]| [min - EXTENT_MARGIN, max + EXTENT_MARGIN];
        let extent = item.extent.map(|range| range.filter(|[min, max]| min <= max).map(widened));
        let meets = |filter: &BboxFilter| match &filter.stored {
            GeometryStorage::Wkb(name) if geo.is_primary(name) => filter.meets(|axis| extent[axis]),
            _ => true,
        };
        let statistics = |floats: &[String]| ExtentStatistics {
            members: &self.members,
            extent,
            cases: NanCases::new(floats, &self.members, geo),
        };
        self.pruner.may_match(meets, statistics)
    }

    async fn read_file(self: Arc<Self>, item: usize) -> Result<Batches> {
        let file = self.table.file(item).await?;
        let sizes = file.groups().iter().map(|group| group.compressed_size().max(1) as usize);
        let ahead = (BYTES_AHEAD / sizes.max().unwrap_or(1)).clamp(1, GROUPS_AHEAD);
        let groups = 0..file.groups().len();
        let start = move |group: usize| {
            let is_read = pruning::may_match(&self.pruner, &self.members, &file, group);
            self.group_counts[usize::from(!is_read)].add(1);
            let fetch = || Arc::clone(&self).fetch_group(Arc::clone(&file), group);
            is_read.then(|| join_task(SpawnedTask::spawn(fetch())))
        };
        Ok(stream::iter(groups.filter_map(start)).buffered(ahead).try_flatten().boxed())
    }

    /// Fetches a row group, and gives the batches that decode it.
    async fn fetch_group(self: Arc<Self>, file: Arc<ParquetFile>, group: usize) -> Result<Batches> {
        let rows = file.group_starts[group]..file.group_starts[group + 1];
        if rows.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let unified = &self.table.unified;
        let adapter = unified.adapter(&self.column_indices, &file.stored, &file.columns)?;
        let mut batches =
            reader::read(file, adapter, &self.used, rows, self.batch_rows, self.memory_limit)?;
        let first = batches.next().await;
        let batches = stream::iter(first).chain(batches);
        Ok(batches.map(move |batch| self.table.with_constants(batch?)).boxed())
    }
}

/// A file's extent, as the ranges of the members of its column `bbox`.
struct ExtentStatistics<'a> {
    members: &'a StructMembers,
    extent: [Option<[f64; 2]>; 2],
    cases: NanCases,
}

impl ExtentStatistics<'_> {
    /// The least value of a column if `end` is 0, and the greatest if it is 1.
    fn end(&self, column: &Column, end: usize) -> Option<ArrayRef> {
        let axis = match self.members.paths.get(&column.name)?.each_ref().map(String::as_str) {
            ["bbox", "xmin" | "xmax"] => 0,
            ["bbox", "ymin" | "ymax"] => 1,
            _ => return None,
        };
        let data_type = self.members.schema.field_with_name(&column.name).ok()?.data_type();
        let value = Float64Array::from(vec![self.extent[axis]?[end]]);
        self.cases.spread(column, &cast(&value, data_type).ok()?)
    }
}

impl PruningStatistics for ExtentStatistics<'_> {
    fn num_containers(&self) -> usize {
        self.cases.count()
    }

    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.end(column, 0)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.end(column, 1)
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
