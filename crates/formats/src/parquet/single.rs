//! One Parquet file by itself, for a database that puts a table together from files of its own choice.

use std::sync::Arc;

use craton_geometry::Bounds;
use craton_storage::{Format, StoredFile};
use craton_types::{AccessPolicy, Crs, QueryContext};
use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use datafusion::execution::memory_pool::UnboundedMemoryPool;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::basic::LogicalType;

use super::Table;
use super::file::ParquetFile;
use crate::input::Input;
use crate::options::ReadOptions;
use crate::scan::{self, Batches, Request, ScanContext, Table as _, UsedMembers};
use crate::typed::UnifiedSchema;

const BATCH_ROWS: usize = 8192;

/// A Parquet file whose footer has been read. Its clones share the footer.
#[derive(Clone)]
pub struct OpenParquet {
    table: Arc<Table>,
    footer_bytes: u64,
    column_bytes: Arc<[usize]>,
}

impl OpenParquet {
    /// Reads the file's footer.
    pub async fn open(stored: Arc<StoredFile>) -> Result<Self> {
        let file = Arc::new(ParquetFile::open(stored).await?);
        let input = Input {
            name: &file.stored.name,
            sources: Vec::new(),
            format: Format::Parquet,
            options: &ReadOptions::default(),
            warnings: Arc::default(),
        };
        let unified = UnifiedSchema::new([(input.name, &file.columns[..])].into_iter(), &input)?;
        let footer_bytes = file.footer_bytes;
        let table = Arc::new(Table { files: vec![file], unified });
        let columns = table.statistics().column_statistics.into_iter();
        let column_bytes =
            columns.map(|it| it.byte_size.get_value().copied().unwrap_or(0)).collect();
        Ok(Self { table, footer_bytes, column_bytes })
    }

    fn file(&self) -> &ParquetFile {
        &self.table.files[0]
    }

    /// The file as a table of the shared scan, with geometry as checked WKB.
    pub fn table(&self) -> Arc<dyn scan::Table> {
        Arc::clone(&self.table) as _
    }

    /// Its path or URL, for messages.
    pub fn name(&self) -> &str {
        &self.file().stored.name
    }

    /// Its columns, with any field ids in their metadata.
    pub fn fields(&self) -> &Fields {
        self.file().schema().fields()
    }

    /// The number of its rows.
    pub fn rows(&self) -> u64 {
        self.file().group_starts.last().copied().unwrap_or(0)
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.file().stored.size
    }

    /// The size of its footer.
    pub fn footer_bytes(&self) -> u64 {
        self.footer_bytes
    }

    /// About how many bytes each column takes once it is decoded.
    pub fn column_bytes(&self) -> &[usize] {
        &self.column_bytes
    }

    /// Whether the file declares the column at `position` to be geometry.
    pub fn is_geometry(&self, position: usize) -> bool {
        self.file().columns[position].geometry.is_some()
    }

    /// The CRS of the column at `position`, if the file names one. Parquet's default does not count,
    /// since DuckDB also writes that for geometry whose CRS is unknown.
    pub fn named_crs(&self, position: usize) -> Option<Crs> {
        let root = &self.file().metadata.parquet_schema().root_schema().get_fields()[position];
        match root.get_basic_info().logical_type_ref() {
            Some(LogicalType::Geometry(geometry)) if geometry.crs.is_none() => None,
            _ => self.file().columns[position].geometry.as_ref()?.crs.clone(),
        }
    }

    /// The box round the geometries of the column at `position`, if the file records one.
    pub fn extent(&self, position: usize) -> Option<Bounds> {
        let name = self.fields()[position].name();
        let [x, y] = [0, 1].map(|axis| self.file().geo.extent(name, axis));
        let ([west, east], [south, north]) = x.zip(y)?;
        Some(Bounds { min: [west, south], max: [east, north] })
    }

    /// Reads one whole column.
    pub fn read_column(&self, position: usize) -> Result<Batches> {
        let context = ScanContext {
            query: QueryContext::new(AccessPolicy::NOTHING),
            memory_pool: Arc::new(UnboundedMemoryPool::default()),
            threads: 1,
        };
        let read = Arc::clone(&self.table).reader(Request {
            column_indices: vec![position],
            batch_rows: BATCH_ROWS,
            filters: Vec::new(),
            metrics: &ExecutionPlanMetricsSet::new(),
            partition: 0,
            members: &UsedMembers::new(),
            context: &context,
        })?;
        Ok(stream::iter(self.table.work_items(&[position], 1)).map(read).try_flatten().boxed())
    }
}
