//! `INSERT`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use craton_dialect::DialectPlanner;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::datasource::sink::DataSink;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures::TryStreamExt;

use super::{Contents, Table};

impl Contents {
    /// Adds all the rows or none, and returns their number.
    pub(super) async fn append(&self, rows: Vec<RecordBatch>) -> Result<u64> {
        let added = rows.iter().map(|batch| self.conform(batch)).collect::<Result<Vec<_>>>()?;
        let count = added.iter().map(RecordBatch::num_rows).sum::<usize>();
        let mut keys = self.lock().await?;
        craton_types::interrupt::commit();
        keys.add(&added)?;
        self.edit(|batches| batches.extend(added));
        Ok(count as u64)
    }
}

#[derive(Debug)]
pub(super) struct Inserter {
    table: Table,
    /// The table's schema, but with NULLs allowed, which the table itself refuses with a better message than DataFusion's.
    schema: SchemaRef,
}

impl Inserter {
    pub fn new(table: Table) -> Self {
        let fields: Vec<Field> =
            table.columns.iter().map(|column| column.field.clone().with_nullable(true)).collect();
        Self { table, schema: Arc::new(Schema::new(fields)) }
    }

    /// `batch` with the next numbers in each column that has a sequence and was left out.
    fn with_numbers(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut numbered = batch;
        for index in &self.table.omitted {
            let column = &self.table.columns[*index];
            if let Some(sequence) = &column.sequence {
                let (schema, mut arrays, rows) = numbered.into_parts();
                arrays[*index] = sequence.take(rows, &column.field)?;
                numbered = RecordBatch::try_new(schema, arrays)?;
            }
        }
        Ok(numbered)
    }
}

impl DisplayAs for Inserter {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Table")
    }
}

#[async_trait]
impl DataSink for Inserter {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> Result<u64> {
        // No number is drawn until all rows are read, so that a retry after a schema mismatch skips none.
        let rows: Vec<RecordBatch> = rows.try_collect().await?;
        let rows = rows.into_iter().map(|batch| self.with_numbers(batch)).collect::<Result<_>>()?;
        self.table.contents.append(rows).await
    }
}

/// Gives PostgreSQL's meaning to the casts of an `INSERT` to its table's types. DataFusion adds them to
/// the topmost projection, and to `VALUES` directly beneath it. Also tells the table which columns are
/// left out, so that it can tell them from those that are given NULL.
pub(crate) fn plan_insert(
    insert: &mut DmlStatement,
    is_prepared: bool,
    dialect: &DialectPlanner,
) -> Result<()> {
    let provider = source_as_provider(&insert.target)?;
    let table = provider.downcast_ref::<Table>();
    let recast = |value: &mut Expr, index: usize, schema: &DFSchema| -> Result<()> {
        let column = table.and_then(|table| table.columns.get(index));
        let unscaled = column.filter(|column| column.notes.has_free_scale);
        // `EXECUTE` would round a parameter to the column's type, before the plan could check it.
        if let Some(column) = unscaled
            && is_prepared
            && value.any_column_refs()
        {
            return not_impl_err!(
                "preparing an INSERT into the column {}, which has no declared scale\n\
                 help: declare its type with ALTER TABLE",
                column.name()
            );
        }
        let Expr::Cast(cast) = &*value else { return Ok(()) };
        *value = match unscaled {
            Some(column) => column.assign(Expr::clone(&cast.expr), dialect, schema)?,
            None => dialect.plan_expr(value.clone(), schema)?,
        };
        Ok(())
    };
    let LogicalPlan::Projection(rows) = Arc::make_mut(&mut insert.input) else { return Ok(()) };
    let schema = Arc::clone(rows.input.schema());
    let mut omitted = Vec::new();
    for (index, value) in rows.expr.iter_mut().enumerate() {
        let value = match value {
            Expr::Alias(aliased) => &mut *aliased.expr,
            other => other,
        };
        let source =
            value.column_refs().into_iter().find_map(|it| schema.maybe_index_of_column(it));
        if source.is_none() {
            omitted.push(index);
        } else if let Some(table) = table {
            table.columns[index].check_writable()?;
        }
        recast(value, index, &schema)?;
        if let (Some(source), LogicalPlan::Values(listed)) =
            (source, Arc::make_mut(&mut rows.input))
        {
            for row in &mut listed.values {
                recast(&mut row[source], index, &DFSchema::empty())?;
            }
        }
    }
    if let Some(table) = table {
        insert.target = provider_as_source(Arc::new(Table { omitted, ..table.clone() }));
    }
    Ok(())
}
