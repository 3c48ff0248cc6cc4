//! Evaluating a statement's conditions on the partition columns of files that are not open yet.

use std::sync::Arc;

use async_trait::async_trait;
use craton_sql::{KNOWN_COLUMNS, KNOWN_ROW, TableUse};
use craton_types::{Inference, RowCondition};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::sql::parser::Statement;

use super::StatementPlanner;
use super::pipeline::Pipeline;
use crate::context::StatementContext;
use crate::memory;

/// Whether an attempt to plan with `inference` may leave partitions unopened. A late one may be for a
/// column that only those have.
pub(crate) fn may_leave_unopened(inference: Inference) -> bool {
    inference < Inference::UntilComplete
}

/// The conditions on one table. They are planned as a statement of their own, and so have the meaning
/// that they will have in the whole.
pub(super) struct Condition<'a> {
    pub pipeline: &'a Pipeline<'a>,
    pub context: &'a StatementContext,
    pub table_use: TableUse<'a>,
}

#[async_trait]
impl RowCondition for Condition<'_> {
    /// An error is ignored here. The statement itself raises it again if it is one of its own.
    async fn rows_that_may_pass(&self, known: RecordBatch) -> Option<Vec<usize>> {
        let schema = known.schema();
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let query = craton_sql::rows_that_may_pass(&self.table_use, &names)?;

        let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values(0..known.num_rows() as u64));
        let columns = names.iter().copied().zip(known.columns().iter().cloned());
        let numbered = RecordBatch::try_from_iter(columns.chain([(KNOWN_ROW, numbers)])).ok()?;
        let table = memory::table(&self.context.session, numbered.schema(), &[numbered]).ok()?;
        let inputs = [(KNOWN_COLUMNS.to_owned(), table)];
        let plan = self.pipeline.plan_query(Box::new(query), &inputs, 0).await.ok()?;
        if may_change(&plan).ok()? {
            return None;
        }
        let batches = self.context.frame(plan).collect().await.ok()?;
        let numbers =
            batches.iter().flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values());
        let mut rows: Vec<usize> = numbers.map(|number| *number as usize).collect();
        rows.sort_unstable();
        Some(rows)
    }
}

/// The name of the table in a query that stands only for its conditions.
pub(crate) const FILTERED_TABLE: &str = "this";

/// The conditions that the planner's query puts on [`FILTERED_TABLE`].
#[async_trait]
impl RowCondition for StatementPlanner {
    async fn rows_that_may_pass(&self, known: RecordBatch) -> Option<Vec<usize>> {
        let Statement::Statement(statement) = &self.statement.ast else { return None };
        let table_use = TableUse { statement, table: FILTERED_TABLE, outer: None };
        let contents = self.current_contents();
        let pipeline = &self.pipeline(&contents, Inference::Sample);
        Condition { pipeline, context: &self.context, table_use }.rows_that_may_pass(known).await
    }
}

/// Whether `plan` calls a function such as `random` or `now`, which may give another value when the
/// statement runs.
fn may_change(plan: &LogicalPlan) -> Result<bool> {
    let is_changing = |expr: &Expr| {
        Ok(
            matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    plan.exists(|node| {
        node.expressions()
            .iter()
            .try_fold(false, |found, expr| Ok(found || expr.exists(is_changing)?))
    })
}
