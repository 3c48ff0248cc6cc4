//! `UPDATE`, `DELETE` and `TRUNCATE`.
//!
//! An ordinary query finds the numbers of the rows to change and their new values, so it may have any shape.

use std::fmt;
use std::sync::Arc;

use craton_dialect::DialectPlanner;
use craton_sql::RowChange;
use datafusion::arrow::array::{Array, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, interleave};
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::Ident;
use futures::TryStreamExt;

use super::Table;
use super::change_node::ChangeNode;
use super::column::position;
use super::numbered::locate_rows;
use crate::context::StatementContext;

/// The plan of an `UPDATE` or a `DELETE` of `table`, given the plan of the query that finds its rows.
pub(crate) fn plan_change(
    context: &StatementContext,
    table: Table,
    change: RowChange,
    query: LogicalPlan,
) -> Result<LogicalPlan> {
    let assigned = change.assigned.as_deref().unwrap_or_default();
    let (query, columns) = with_table_types(&context.session, &table, query, assigned)?;
    ChangeNode::plan(PlannedChange {
        name: change.table,
        planned_version: table.contents.version(),
        table,
        assigned: change.assigned.map(|_| columns),
        query,
        context: context.clone(),
    })
}

/// An `UPDATE` or a `DELETE` that is ready to run.
pub(super) struct PlannedChange {
    name: TableReference,
    table: Table,
    /// The positions of the columns to set. `None` deletes the rows.
    assigned: Option<Vec<usize>>,
    /// Gives the number of each row to change, and then its new values.
    pub query: LogicalPlan,
    /// The version of the table's rows before any physical plan of `query` was made.
    planned_version: u64,
    context: StatementContext,
}

impl PlannedChange {
    /// Changes the table, and returns how many rows changed. `found` has the rows of the query.
    pub async fn apply(&self, found: SendableRecordBatchStream) -> Result<u64> {
        let contents = &self.table.contents;
        let mut keys = contents.lock().await?;
        let found: Vec<RecordBatch> = if contents.version() == self.planned_version {
            found.try_collect().await?
        } else {
            // Another statement has changed the table, so `found` may number rows that are gone.
            // Under the lock, a new physical plan reads the rows as they will stay.
            drop(found);
            self.context.frame(self.query.clone()).collect().await?
        };
        let old = contents.snapshot();
        let locations = locate_rows(&found, old.iter().map(RecordBatch::num_rows).sum());

        let mut new = Vec::new();
        let mut start = 0;
        for batch in old {
            let own = &locations[start..start + batch.num_rows()];
            start += own.len();
            new.push(if own.iter().all(Option::is_none) {
                batch
            } else if let Some(columns) = &self.assigned {
                contents.conform(&updated(&batch, own, &found, columns)?)?
            } else {
                let is_kept: BooleanArray = own.iter().map(|it| Some(it.is_none())).collect();
                filter_record_batch(&batch, &is_kept)?
            });
        }
        craton_types::interrupt::commit();
        keys.replace(&new)?;
        contents.edit(|batches| *batches = new);
        Ok(locations.iter().flatten().count() as u64)
    }
}

/// The change as `EXPLAIN` shows it.
impl fmt::Display for PlannedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(assigned) = &self.assigned else {
            return write!(f, "Delete: table={}", self.name);
        };
        let names: Vec<_> =
            assigned.iter().map(|index| self.table.columns[*index].name()).collect();
        write!(f, "Update: table={}, columns=[{}]", self.name, names.join(", "))
    }
}

impl fmt::Debug for PlannedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Carries out `TRUNCATE`. If `restarts`, the tables' sequences count from 1 again.
pub(crate) async fn truncate(
    context: &SessionContext,
    names: &[TableReference],
    restarts: bool,
) -> Result<()> {
    let mut tables: Vec<Table> = Vec::new();
    for name in names {
        tables.push(Table::find(context, name).await?);
    }
    // Each is locked once, and in an order on which all statements agree.
    tables.sort_by_key(|table| Arc::as_ptr(&table.contents));
    tables.dedup_by_key(|table| Arc::as_ptr(&table.contents));
    let mut locked = Vec::new();
    for table in &tables {
        locked.push(table.contents.lock().await?);
    }
    for (table, keys) in tables.iter().zip(&mut locked) {
        keys.replace(&[])?;
        table.contents.edit(Vec::clear);
        if restarts {
            for sequence in table.columns.iter().filter_map(|column| column.sequence.as_ref()) {
                sequence.restart();
            }
        }
    }
    Ok(())
}

/// The query with each new value in its column's type, and the positions of those columns.
fn with_table_types(
    context: &SessionContext,
    table: &Table,
    query: LogicalPlan,
    assigned: &[(Ident, bool)],
) -> Result<(LogicalPlan, Vec<usize>)> {
    let dialect = DialectPlanner::new(Arc::clone(context.copied_config().options()));
    let mut values: Vec<Expr> = query.schema().columns().into_iter().map(Expr::from).collect();
    let mut columns = Vec::new();
    for ((name, is_default), value) in assigned.iter().zip(&mut values[1..]) {
        let Some(column) = position(&table.columns, name) else {
            return plan_err!("there is no column {name} to set");
        };
        if columns.contains(&column) {
            return plan_err!("the column {name} is set twice");
        }
        columns.push(column);
        let column = &table.columns[column];
        if *is_default && column.sequence.is_some() {
            return not_impl_err!(
                "setting {name} to the next number of its sequence\nhelp: INSERT the row anew"
            );
        }
        column.check_writable()?;
        let given = if *is_default { column.default_or_null() } else { value.clone() };
        *value = column.assign(given, &dialect, query.schema())?.alias(column.name());
    }
    Ok((LogicalPlanBuilder::from(query).project(values)?.build()?, columns))
}

/// `batch` with new values in `columns`. `found` has them in that order, after the rows' numbers.
fn updated(
    batch: &RecordBatch,
    locations: &[Option<(usize, usize)>],
    found: &[RecordBatch],
    columns: &[usize],
) -> Result<RecordBatch> {
    let picks =
        locations.iter().enumerate().map(|(row, location)| location.unwrap_or((found.len(), row)));
    let picks: Vec<(usize, usize)> = picks.collect();
    let mut arrays = batch.columns().to_vec();
    for (index, column) in columns.iter().enumerate() {
        let new = found.iter().map(|values| values.column(index + 1).as_ref());
        let all: Vec<&dyn Array> = new.chain([batch.column(*column).as_ref()]).collect();
        arrays[*column] = interleave(&all, &picks)?;
    }
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    Ok(RecordBatch::try_from_iter(names.zip(arrays))?)
}
