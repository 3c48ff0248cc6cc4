//! The table of [`TypedFile`]s, whose readers are synchronous.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use craton_storage::{CONCURRENT_OPENS, StoredFile, run_blocking};
use craton_types::Inference;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::pruning::PrunableStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::metrics::MetricBuilder;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use super::UnifiedSchema;
use crate::columns::FileColumn;
use crate::input::Input;
use crate::scan::{
    self, BboxFilter, GeometryStorage, ItemReader, Pruner, Request, Table, WorkItem,
};

/// The batches of one part of a file.
pub type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// One file, whose header has been read.
pub trait TypedFile: Debug + Send + Sync + 'static {
    /// The format's name in a plan.
    const FORMAT: &str;

    /// The file that holds the rows.
    fn stored(&self) -> &Arc<StoredFile>;

    /// The columns that the file declares.
    fn columns(&self) -> &[FileColumn];

    /// Whether a column of this type may raise a [`SchemaMismatch`](crate::SchemaMismatch), unless
    /// all its rows were read when the file was opened.
    fn may_mismatch(_: &DataType) -> bool {
        false
    }

    /// About how many rows the file has, if that is known.
    fn rows(&self) -> Option<u64>;

    /// The ranges of rows that can be read independently. A file that is read in one go gives
    /// `0..0`.
    fn parts(&self) -> Vec<Range<u64>>;

    /// The minimum and maximum of some columns in a part, for pruning. None of those columns may
    /// hold NaN.
    fn ranges(&self, _part: &Range<u64>) -> Vec<(&str, [ScalarValue; 2])> {
        Vec::new()
    }

    /// Reads one part. `columns` are indices in ascending order. This may block if the file is
    /// remote.
    fn read(
        self: Arc<Self>,
        part: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<BatchIterator>;
}

/// Opens the files of `input`, several at a time.
pub async fn open_each<'a, F: Send + Sync>(
    input: &'a Input<'_>,
    open: impl Fn(Arc<StoredFile>) -> BoxFuture<'a, Result<F>>,
) -> Result<Vec<Arc<F>>> {
    let opening: Vec<_> =
        input.sources.iter().map(|source| open(Arc::clone(&source.file))).collect();
    stream::iter(opening).buffered(CONCURRENT_OPENS).map_ok(Arc::new).try_collect().await
}

/// A plan that reads `files`, which are those of `input`, as one table.
pub fn plan<F: TypedFile>(files: Vec<Arc<F>>, input: &Input<'_>) -> Result<LogicalPlan> {
    let columns = files.iter().map(|file| (file.stored().name.as_str(), file.columns()));
    let unified = UnifiedSchema::new(columns, input)?;
    let is_sampled =
        input.options.inference != Inference::AllRows && !input.options.relies_on_sample;
    let table = Arc::new(TypedTable { files, unified, is_sampled });
    table.unified.visible(scan::plan(Arc::clone(&table) as _, input)?)
}

#[derive(Debug)]
struct TypedTable<F> {
    files: Vec<Arc<F>>,
    unified: UnifiedSchema,
    /// Whether the types have not been checked against all rows, and the user has not chosen to do
    /// without that.
    is_sampled: bool,
}

impl<F: TypedFile> Table for TypedTable<F> {
    fn format(&self) -> &str {
        F::FORMAT
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.unified.schema)
    }

    fn is_sampled(&self, column: &Field) -> bool {
        self.is_sampled && F::may_mismatch(column.data_type())
    }

    fn declared_columns(&self) -> &[FileColumn] {
        &self.unified.columns
    }

    fn prunes_whole_items(&self) -> bool {
        true
    }

    /// Guesses that columns of no fixed width share the files' bytes evenly.
    fn statistics(&self) -> Statistics {
        const USUAL_ROW_BYTES: u64 = 200;
        let rows_of = |file: &Arc<F>| file.rows().unwrap_or(file.stored().size / USUAL_ROW_BYTES);
        let rows = self.files.iter().map(rows_of).fold(0, u64::saturating_add) as usize;
        let bytes = self.files.iter().map(|file| file.stored().size).sum::<u64>() as usize;
        let widths =
            self.unified.schema.fields().iter().map(|field| field.data_type().primitive_width());
        let share = bytes / widths.clone().filter(Option::is_none).count().max(1);
        let mut statistics = Statistics::new_unknown(&self.unified.schema);
        for (column, width) in statistics.column_statistics.iter_mut().zip(widths) {
            column.byte_size =
                Precision::Inexact(width.map_or(share, |width| width.saturating_mul(rows)));
        }
        statistics.with_num_rows(Precision::Inexact(rows))
    }

    fn work_items(&self, _: &[usize], _: usize) -> Vec<WorkItem> {
        let items = |(file, typed): (usize, &Arc<F>)| {
            typed.parts().into_iter().map(move |range| WorkItem { file, range })
        };
        self.files.iter().enumerate().flat_map(items).collect()
    }

    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader> {
        let Request { column_indices, batch_rows, filters, metrics, partition, .. } = request;
        let [parts_read, parts_pruned] = ["parts_read", "parts_pruned"]
            .map(|name| MetricBuilder::new(metrics).counter(name, partition));
        let pruner = Pruner::new(Arc::clone(&self.unified.schema), filters);
        Ok(Box::new(move |WorkItem { file, range }| {
            let file = Arc::clone(&self.files[file]);
            if !may_match(&pruner, &self.unified.schema, &file.ranges(&range)) {
                parts_pruned.add(1);
                return Ok(stream::empty().boxed());
            }
            parts_read.add(1);
            let is_local = file.stored().local_path().is_some();
            let adapter = self.unified.adapter(&column_indices, file.stored(), file.columns())?;
            let open = move || {
                let mut row = range.start;
                let batches = file.read(range, &adapter.stored, batch_rows)?.map(move |batch| {
                    let batch = adapter.adapt(&batch?, row)?;
                    row += batch.num_rows() as u64;
                    Ok(batch)
                });
                Ok(Box::new(batches) as BatchIterator)
            };
            if is_local {
                return Ok(stream::iter(open()?).boxed());
            }
            let next = |mut batches: BatchIterator| {
                run_blocking(move || Ok(batches.next().transpose()?.map(|batch| (batch, batches))))
            };
            let opened = stream::once(run_blocking(open));
            Ok(opened
                .map_ok(move |batches| stream::try_unfold(batches, next))
                .try_flatten()
                .boxed())
        }))
    }
}

fn may_match(pruner: &Pruner, schema: &SchemaRef, ranges: &[(&str, [ScalarValue; 2])]) -> bool {
    let range_of = |name: &str| ranges.iter().find(|(own, _)| *own == name).map(|(_, range)| range);
    let numbers = |name: &str| match range_of(name)? {
        [ScalarValue::Float64(Some(min)), ScalarValue::Float64(Some(max))] => Some([*min, *max]),
        _ => None,
    };
    let meets = |bbox_filter: &BboxFilter| match &bbox_filter.stored {
        GeometryStorage::Xy(names) => bbox_filter.meets(|axis| numbers(&names[axis])),
        GeometryStorage::Wkb(_) => true,
    };
    let statistics = |_: &[String]| {
        let mut statistics = Statistics::new_unknown(schema);
        for (field, column) in schema.fields().iter().zip(&mut statistics.column_statistics) {
            if let Some(range) =
                range_of(field.name()).filter(|[min, _]| min.data_type() == *field.data_type())
            {
                [column.min_value, column.max_value] = range.clone().map(Precision::Exact);
            }
        }
        PrunableStatistics::new(vec![Arc::new(statistics)], Arc::clone(schema))
    };
    ranges.is_empty() || pruner.may_match(meets, statistics)
}
