//! One version of a table, and the trait by which statements change its rows wherever they are held.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use craton_formats::scan::Batches;
use craton_geometry::Bounds;
use datafusion::arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;

use crate::definition::Definition;
use crate::row_set::RowSet;

/// The last column of a numbered scan. Its numbers tell the rows of one version apart, and may have gaps.
pub const ROW_NUMBER: &str = "__row_number";

/// Gives the numbers of the rows that a change deletes.
pub type Deleted<'a> = &'a (dyn Fn() -> RowSet + Sync);

/// One version of a table.
#[derive(Debug, Clone)]
pub struct Table {
    /// Its columns and keys. Where the columns change, use [`Table::redefined`].
    pub definition: Definition,
    /// Its rows.
    pub rows: Arc<dyn Rows>,
}

/// One version of a table's rows. Each change gives another version, and leaves this one as it is.
///
/// No constraint is checked here. That is left to the statements.
#[async_trait]
pub trait Rows: Any + Debug + Send + Sync {
    /// A plan that reads the rows as the table `name`, with [`ROW_NUMBER`] if `is_numbered`.
    async fn scan(&self, name: &str, is_numbered: bool) -> Result<LogicalPlan>;

    /// These rows without some, and then `added`, which have the table's schema. An empty batch marks
    /// a good place to end a file. Once `added` has ended, `deleted` gives the numbers that the rows
    /// to leave out have in a numbered scan.
    async fn change(
        &self,
        added: Batches,
        deleted: Deleted<'_>,
        context: &TaskContext,
    ) -> Result<Arc<dyn Rows>>;

    /// The same table with no rows.
    fn clear(&self) -> Arc<dyn Rows>;

    /// The rows with the columns of `definition`. It gives each new column an id, and the type in
    /// which its values will be read back.
    fn reshape(&self, definition: &mut Definition) -> Result<Arc<dyn Rows>>;

    /// The number of rows.
    async fn count(&self) -> Result<u64>;

    /// A box round the geometries of the column at `position`, if one is known without reading them.
    async fn extent(&self, position: usize) -> Result<Option<Bounds>>;

    /// Whether writing the rows again would make them faster to read.
    async fn is_fragmented(&self) -> Result<bool>;
}

impl Table {
    /// A plan that reads the table as `name`, with [`ROW_NUMBER`] if `is_numbered`.
    pub async fn scan(&self, name: &str, is_numbered: bool) -> Result<LogicalPlan> {
        self.rows.scan(name, is_numbered).await
    }

    /// The table with other columns. Those that keep their ids keep their values, and must keep their types.
    pub fn redefined(&self, mut definition: Definition) -> Result<Self> {
        let rows = self.rows.reshape(&mut definition)?;
        Ok(Self { definition, rows })
    }
}

/// `batch`, which holds the rows at `positions`, without those that are in the sorted list `deleted`.
pub(crate) fn without_rows(
    batch: RecordBatch,
    positions: Range<u64>,
    deleted: &[u64],
) -> Result<RecordBatch> {
    let [start, end] =
        [positions.start, positions.end].map(|limit| deleted.partition_point(|row| *row < limit));
    if start == end {
        return Ok(batch);
    }
    let mut is_kept = BooleanBufferBuilder::new(batch.num_rows());
    is_kept.append_n(batch.num_rows(), true);
    for row in &deleted[start..end] {
        is_kept.set_bit((row - positions.start) as usize, false);
    }
    Ok(filter_record_batch(&batch, &BooleanArray::from(is_kept.finish()))?)
}
