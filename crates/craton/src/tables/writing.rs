//! Writing the rows of a query to a table. Every statement that gives a table rows ends here.

use std::sync::{Arc, Mutex, PoisonError};

use craton_catalog::{CatalogError, Definition, RowSet, Table};
use craton_formats::scan::Batches;
use craton_query::{BatchStore, StoredBatch};
use craton_sql::ActionKind;
use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, SchemaRef, UInt64Type};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::constraints::{KeyCheck, check_values};
use super::sequence::fill_nulls;
use crate::context::StatementContext;

/// What to do with the rows of a query.
#[derive(Debug, Clone, Default)]
pub(super) struct Instructions {
    /// The query's column of the numbers of the rows to replace or delete.
    pub row_number: Option<usize>,
    /// Its column that has the index of each row's step, if it must choose.
    pub choice: Option<usize>,
    pub steps: Vec<Step>,
    /// The positions of the keys that the new rows could break.
    pub keys: Vec<usize>,
    /// Whether the changed rows are kept for `RETURNING`.
    pub is_returning: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Step {
    pub kind: ActionKind,
    /// The first of the query's columns that hold the row's values, in the table's order.
    pub first_value: usize,
    /// The table's columns in which NULL stands for the next number of a sequence.
    pub drawn: Vec<usize>,
}

impl Instructions {
    /// Adds rows that have just the table's columns, and checks all keys.
    pub fn insert_all(definition: &Definition, drawn: Vec<usize>) -> Self {
        Self {
            steps: vec![Step { kind: ActionKind::Insert, first_value: 0, drawn }],
            keys: (0..definition.keys.len()).collect(),
            ..Self::default()
        }
    }
}

/// A table after a change.
pub(super) struct Written {
    pub table: Table,
    /// How many rows were added, replaced or deleted.
    pub count: u64,
    pub returned: Vec<StoredBatch>,
}

/// Changes `table` by the rows of a query, and checks its constraints.
pub(super) async fn write(
    context: &StatementContext,
    task: &TaskContext,
    table: &Table,
    instructions: &Instructions,
    found: Batches,
) -> Result<Written> {
    let definition = &table.definition;
    let keys = instructions.keys.iter().map(|key| KeyCheck::new(table, &definition.keys[*key]));
    let writer = Arc::new(Mutex::new(RowWriter {
        instructions: instructions.clone(),
        definition: definition.clone(),
        schema: definition.schema(),
        keys: keys.collect::<Result<_>>()?,
        deleted: RowSet::default(),
        count: 0,
        store: BatchStore::new(task.runtime_env(), "RETURNING"),
        returned: Vec::new(),
    }));
    let shared = Arc::clone(&writer);
    let added = found
        .map(move |batch| shared.lock().unwrap_or_else(PoisonError::into_inner).apply(&batch?))
        .map_ok(|batches| stream::iter(batches).map(Ok))
        .try_flatten();
    let writer = || writer.lock().unwrap_or_else(PoisonError::into_inner);
    let deleted = || std::mem::take(&mut writer().deleted);
    let rows = table.rows.change(added.boxed(), &deleted, task).await?;

    let (written, keys) = {
        let mut writer = writer();
        let table = Table { definition: writer.definition.clone(), rows };
        let returned = std::mem::take(&mut writer.returned);
        (Written { table, count: writer.count, returned }, std::mem::take(&mut writer.keys))
    };
    for key in keys {
        key.run(context, &written.table).await?;
    }
    Ok(written)
}

struct RowWriter {
    instructions: Instructions,
    /// The table's definition, whose sequences advance as rows are written.
    definition: Definition,
    schema: SchemaRef,
    keys: Vec<KeyCheck>,
    deleted: RowSet,
    count: u64,
    store: BatchStore,
    returned: Vec<StoredBatch>,
}

impl RowWriter {
    /// Notes the rows that a batch of the query deletes, and gives those that it adds.
    fn apply(&mut self, found: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut added = Vec::new();
        for (index, step) in self.instructions.steps.clone().iter().enumerate() {
            let mut rows = self.chosen(found, index)?;
            if step.kind != ActionKind::Insert {
                rows = self.delete(&rows)?;
            }
            self.count += rows.num_rows() as u64;
            let is_needed = step.kind != ActionKind::Delete || self.instructions.is_returning;
            if rows.num_rows() == 0 || !is_needed {
                continue;
            }
            let values = self.values(&rows, step)?;
            if self.instructions.is_returning {
                self.returned.push(self.store.keep(&values)?);
            }
            if step.kind != ActionKind::Delete {
                self.keys.iter_mut().try_for_each(|key| key.add(values.columns()))?;
                added.push(values);
            }
        }
        Ok(added)
    }

    /// The rows that are for the step at `index`.
    fn chosen(&self, found: &RecordBatch, index: usize) -> Result<RecordBatch> {
        let Some(choice) = self.instructions.choice else { return Ok(found.clone()) };
        let choices = cast(found.column(choice), &DataType::UInt64)?;
        let is_chosen =
            BooleanArray::from_unary(choices.as_primitive::<UInt64Type>(), |it| it == index as u64);
        Ok(filter_record_batch(found, &is_chosen)?)
    }

    /// Notes the numbers of `rows`, and leaves out those that a join has found before.
    fn delete(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let Some(column) = self.instructions.row_number else { return Ok(rows.clone()) };
        let numbers = rows.column(column).as_primitive::<UInt64Type>().values().iter();
        let is_first: BooleanArray =
            numbers.map(|number| Some(self.deleted.insert(*number))).collect();
        if self.instructions.choice.is_some() && is_first.false_count() > 0 {
            let message = "the statement would change a row twice\nhelp: let only one of its source's rows match each";
            return Err(CatalogError::raise(CatalogError::CARDINALITY, message));
        }
        Ok(filter_record_batch(rows, &is_first)?)
    }

    /// The step's values in `rows`, as a checked batch of the table.
    fn values(&mut self, rows: &RecordBatch, step: &Step) -> Result<RecordBatch> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let mut arrays: Vec<ArrayRef> = Vec::new();
        for (index, column) in self.definition.columns.iter_mut().enumerate() {
            let mut values = cast_with_options(
                rows.column(step.first_value + index),
                column.field.data_type(),
                &strict,
            )?;
            if step.drawn.contains(&index) {
                values = fill_nulls(column, &values)?;
            }
            check_values(column, &values)?;
            arrays.push(values);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?)
    }
}
