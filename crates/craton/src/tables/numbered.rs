//! A table's rows with their numbers, by which `UPDATE`, `DELETE` and `ALTER TABLE` tell them apart.

use std::sync::Arc;

use async_trait::async_trait;
use craton_sql::ROW_NUMBER;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;

use super::column::Column;
use super::{Contents, Table};
use crate::memory;

impl Table {
    /// A scan of the table with [`ROW_NUMBER`] as a last column. It reads the rows that the table has
    /// when its physical plan is made.
    pub(crate) fn numbered_scan(&self) -> Result<LogicalPlan> {
        let mut fields: Vec<Field> = self.columns.iter().map(Column::noted_field).collect();
        fields.push(Field::new(ROW_NUMBER, DataType::UInt64, false));
        let schema = Arc::new(Schema::new(fields));
        let rows = NumberedRows { schema, contents: Arc::clone(&self.contents) };
        LogicalPlanBuilder::scan(ROW_NUMBER, provider_as_source(Arc::new(rows)), None)?.build()
    }
}

#[derive(Debug)]
struct NumberedRows {
    schema: SchemaRef,
    contents: Arc<Contents>,
}

#[async_trait]
impl TableProvider for NumberedRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut numbered = Vec::new();
        let mut start = 0;
        for batch in self.contents.snapshot() {
            let end = start + batch.num_rows() as u64;
            let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values(start..end));
            numbered
                .push(RecordBatch::try_new(self.schema(), [batch.columns(), &[numbers]].concat())?);
            start = end;
        }
        let partitions = memory::partitions(&numbered, session.config());
        Ok(MemorySourceConfig::try_new_exec(&partitions, self.schema(), projection.cloned())?)
    }
}

/// For each of a table's `rows`, the batch and the row of `found` whose first column has its number.
/// If a join found a row several times, the last one counts.
pub(super) fn locate_rows(found: &[RecordBatch], rows: usize) -> Vec<Option<(usize, usize)>> {
    let mut locations = vec![None; rows];
    for (index, batch) in found.iter().enumerate() {
        let numbers = batch.column(0).as_primitive::<UInt64Type>();
        for (row, number) in numbers.values().iter().enumerate() {
            locations[*number as usize] = Some((index, row));
        }
    }
    locations
}
