//! OpenStreetMap's PBF files, as one table of their tagged nodes, ways and relations.
//!
//! A work item is a block. A way holds only the ids of its nodes, and a relation those of its ways.
//! So the first geometry of either that a scan needs starts a pass over the whole file, which builds
//! an [`index`] of both. The order of the objects in the file then does not matter.

mod areas;
mod block;
mod columns;
mod file;
mod filters;
mod geometry;
mod id_map;
mod index;
mod paths;
mod reader;
mod rings;
mod scratch;
mod wire;

use std::sync::Arc;

use craton_storage::{Format, SourceFile, StoredFile, run_blocking};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::metrics::MetricBuilder;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::{FutureExt, StreamExt};

use self::columns::Column;
use self::file::PbfFile;
use self::reader::{BlockReader, FileScan};
use crate::columns::FileColumn;
use crate::input::{FormatReader, Input};
use crate::options::ReadOptions;
use crate::scan::{self, ItemReader, Request, WorkItem};
use crate::typed::{UnifiedSchema, open_each};

/// About how many bytes of a file there are for each tagged object.
const FILE_BYTES_PER_ROW: usize = 60;

inventory::submit!(FormatReader {
    families: &[Format::OsmPbf],
    can_skip_rows: false,
    open: |input| Box::pin(table(input)),
});

async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    if is_for_gdal(input).await? {
        let options = &ReadOptions { format: None, ..input.options.clone() };
        return (FormatReader::of(Format::Other)?.open)(&Input { options, ..input.clone() }).await;
    }
    let open = |file: Arc<StoredFile>| {
        async move {
            // The blocks can be found only one after another, and most scans read them twice.
            let file = match file.local_path() {
                Some(_) => file,
                None => Arc::new(file.localized().await?),
            };
            run_blocking(move || PbfFile::open(file)).await
        }
        .boxed()
    };
    let files = open_each(input, open).await?;
    let columns = Column::ALL.map(Column::declaration);
    let unified = Arc::new(UnifiedSchema::new([(input.name, &columns[..])].into_iter(), input)?);
    let table = Table::new(files.into_iter(), Arc::clone(&unified));
    unified.visible(scan::plan(Arc::new(table), input)?)
}

/// Whether the options name one of GDAL's layers, or the file is some other kind of `.pbf`.
async fn is_for_gdal(input: &Input<'_>) -> Result<bool> {
    let Some(first) = input.sources.first() else { return Ok(false) };
    if let Some(layer) = &input.options.layer {
        let is_member = |source: &SourceFile| source.archive.is_some() && source.stem() == layer;
        return Ok(!is_member(first));
    }
    let is_declared = input.options.format.is_some()
        || first.file.file_name.to_ascii_lowercase().ends_with(".osm.pbf");
    Ok(!is_declared && !file::has_signature(&first.file).await?)
}

#[derive(Debug)]
struct Table {
    files: Vec<Arc<FileScan>>,
    unified: Arc<UnifiedSchema>,
}

impl Table {
    fn new(files: impl Iterator<Item = Arc<PbfFile>>, unified: Arc<UnifiedSchema>) -> Self {
        Self { files: files.map(|file| Arc::new(FileScan::new(file))).collect(), unified }
    }
}

impl scan::Table for Table {
    fn format(&self) -> &str {
        "osm"
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.unified.schema)
    }

    fn declared_columns(&self) -> &[FileColumn] {
        &self.unified.columns
    }

    fn statistics(&self) -> Statistics {
        let bytes: u64 = self.files.iter().map(|scan| scan.file.stored.size).sum();
        let rows = bytes as usize / FILE_BYTES_PER_ROW;
        let mut statistics = Statistics::new_unknown(&self.unified.schema);
        for (column, statistics) in Column::ALL.iter().zip(&mut statistics.column_statistics) {
            let width = match column {
                Column::Geometry => 160,
                Column::Tags | Column::Nodes => 80,
                _ => 8,
            };
            statistics.byte_size = Precision::Inexact(rows * width);
        }
        statistics.with_num_rows(Precision::Inexact(rows))
    }

    fn work_items(&self, _: &[usize], _: usize) -> Vec<WorkItem> {
        let mut items = Vec::new();
        for (file, scan) in self.files.iter().enumerate() {
            let blocks = scan.file.blocks.iter().cloned();
            items.extend(blocks.map(|range| WorkItem { file, range }));
        }
        items
    }

    fn for_one_scan(&self) -> Option<Arc<dyn scan::Table>> {
        let files = self.files.iter().map(|scan| Arc::clone(&scan.file));
        Some(Arc::new(Self::new(files, Arc::clone(&self.unified))))
    }

    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader> {
        let built = MetricBuilder::new(request.metrics);
        let reader = Arc::new(BlockReader {
            schema: Arc::new(self.unified.schema.project(&request.column_indices)?),
            columns: request.column_indices.iter().map(|index| Column::ALL[*index]).collect(),
            kinds: filters::passing_kinds(&request.filters),
            filters: request.filters,
            batch_rows: request.batch_rows,
            context: request.context.clone(),
            geometries_built: built.counter("geometries_built", request.partition),
        });
        Ok(Box::new(move |WorkItem { file, range }| {
            let mut task = RecordBatchReceiverStreamBuilder::new(Arc::clone(&reader.schema), 1);
            let out = task.tx();
            let reader = Arc::clone(&reader);
            let scan = Arc::clone(&self.files[file]);
            task.spawn(async move { reader.read(&scan, range, out).await });
            Ok(task.build().boxed())
        }))
    }
}
