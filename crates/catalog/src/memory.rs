//! The rows of a table that ends with its session.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use craton_formats::scan::Batches;
use craton_geometry::Bounds;
use craton_query::{BatchStore, StoredBatch, scan_stored, scan_stored_numbered};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, TableReference};
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;

use crate::definition::Definition;
use crate::row_set::RowSet;
use crate::table::{Deleted, ROW_NUMBER, Rows, without_rows};

/// Neighbouring batches are joined while they have no more rows and bytes than this, so that a
/// table which is filled row by row does not become a batch for each.
const SMALL_ROWS: usize = 256;
const SMALL_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct MemoryRows {
    /// What all versions of one table share, and no other table has.
    pub identity: u64,
    store: BatchStore,
    schema: SchemaRef,
    column_ids: Vec<i64>,
    batches: Vec<StoredBatch>,
}

impl MemoryRows {
    /// A table with no columns yet.
    pub fn new(store: BatchStore) -> Self {
        static TABLES: AtomicU64 = AtomicU64::new(0);
        Self {
            identity: TABLES.fetch_add(1, Ordering::Relaxed),
            store,
            schema: Arc::new(Schema::empty()),
            column_ids: Vec::new(),
            batches: Vec::new(),
        }
    }

    /// Plans a scan of these very rows.
    pub fn physical_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        scan_stored(&self.batches, Arc::clone(&self.schema), projection, session.config())
    }

    fn with_batches(&self, batches: Vec<StoredBatch>) -> Self {
        Self {
            identity: self.identity,
            store: self.store.clone(),
            schema: Arc::clone(&self.schema),
            column_ids: self.column_ids.clone(),
            batches,
        }
    }

    fn without(&self, numbers: &RowSet) -> Result<Self> {
        let mut kept = Vec::new();
        let mut start = 0;
        for batch in &self.batches {
            let length = batch.num_rows() as u64;
            let deleted = numbers.offsets_in(start..start + length);
            start += length;
            if deleted.is_empty() {
                kept.push(batch.clone());
            } else if deleted.len() < batch.num_rows() {
                kept.push(self.store.keep(&without_rows(batch.load()?, 0..length, &deleted)?)?);
            }
        }
        Ok(self.with_batches(kept))
    }

    fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        if let Some(last) = self.batches.last()
            && last.num_rows() + batch.num_rows() <= SMALL_ROWS
        {
            let pair = [last.load()?, batch.clone()];
            if pair.iter().all(|batch| batch.get_array_memory_size() <= SMALL_BYTES) {
                batch = concat_batches(&self.schema, &pair)?;
                self.batches.pop();
            }
        }
        self.batches.push(self.store.keep(&batch)?);
        Ok(())
    }
}

impl std::fmt::Debug for MemoryRows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} batches", self.batches.len())
    }
}

#[async_trait]
impl Rows for MemoryRows {
    async fn scan(&self, name: &str, is_numbered: bool) -> Result<LogicalPlan> {
        let mut fields = self.schema.fields().to_vec();
        if is_numbered {
            fields.push(Arc::new(Field::new(ROW_NUMBER, DataType::UInt64, false)));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        let scan = MemoryScan { rows: self.clone(), schema, is_numbered };
        let source = provider_as_source(Arc::new(scan));
        LogicalPlanBuilder::scan(TableReference::bare(name), source, None)?.build()
    }

    async fn change(
        &self,
        mut added: Batches,
        deleted: Deleted<'_>,
        _: &TaskContext,
    ) -> Result<Arc<dyn Rows>> {
        let mut new = self.with_batches(Vec::new());
        while let Some(batch) = added.try_next().await? {
            if batch.num_rows() > 0 {
                new.push(batch)?;
            }
        }
        let mut rows = self.without(&deleted())?;
        match &new.batches[..] {
            [only] if only.num_rows() < SMALL_ROWS => rows.push(only.load()?)?,
            _ => rows.batches.append(&mut new.batches),
        }
        Ok(Arc::new(rows))
    }

    fn clear(&self) -> Arc<dyn Rows> {
        Arc::new(self.with_batches(Vec::new()))
    }

    fn reshape(&self, definition: &mut Definition) -> Result<Arc<dyn Rows>> {
        let mut last_id = self.column_ids.iter().copied().max().unwrap_or(0);
        let mut rows = self.with_batches(Vec::new());
        rows.column_ids.clear();
        for column in &mut definition.columns {
            last_id += i64::from(column.id.is_none());
            rows.column_ids.push(*column.id.get_or_insert(last_id));
        }
        rows.schema = definition.schema();
        if rows.column_ids == self.column_ids && rows.schema == self.schema {
            return Ok(Arc::new(self.clone()));
        }
        for stored in &self.batches {
            let batch = stored.load()?;
            let column = |(id, field): (&i64, &Arc<Field>)| match self
                .column_ids
                .iter()
                .position(|own| own == id)
            {
                Some(position) => Arc::clone(batch.column(position)),
                None => new_null_array(field.data_type(), batch.num_rows()),
            };
            let columns = rows.column_ids.iter().zip(rows.schema.fields()).map(column).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let schema = Arc::clone(&rows.schema);
            let batch = RecordBatch::try_new_with_options(schema, columns, &options)?;
            rows.batches.push(self.store.keep(&batch)?);
        }
        Ok(Arc::new(rows))
    }

    async fn count(&self) -> Result<u64> {
        Ok(self.batches.iter().map(|batch| batch.num_rows() as u64).sum())
    }

    async fn extent(&self, _: usize) -> Result<Option<Bounds>> {
        Ok(None)
    }

    async fn is_fragmented(&self) -> Result<bool> {
        Ok(false)
    }
}

/// One version of the rows, as DataFusion's table.
#[derive(Debug)]
struct MemoryScan {
    rows: MemoryRows,
    schema: SchemaRef,
    is_numbered: bool,
}

#[async_trait]
impl TableProvider for MemoryScan {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !self.is_numbered {
            return self.rows.physical_scan(session, projection);
        }
        scan_stored_numbered(&self.rows.batches, self.schema(), projection, session.config())
    }
}
