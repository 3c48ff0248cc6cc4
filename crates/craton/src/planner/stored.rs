//! Planning the reading of a database's tables and views, as they are now or in an earlier snapshot.

use std::sync::Arc;

use craton_catalog::{Entry, Found, Moment};
use craton_sql::EarlierTable;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, ScalarValue, TableReference, plan_err};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::pipeline::{Inputs, Pipeline};
use crate::{tables, views};

impl Pipeline<'_> {
    /// The table or view that `name` stands for.
    pub(super) fn find(&self, name: &TableReference) -> Option<Found> {
        self.contents.find(&self.context.full_name(name).ok()?)
    }

    /// Plans the tables that `statement` reads in earlier snapshots, and returns `inputs` with them added.
    pub(super) async fn plan_earlier_tables(
        &self,
        statement: &mut ast::Statement,
        inputs: &[(String, LogicalPlan)],
    ) -> Result<Inputs> {
        let mut inputs = inputs.to_vec();
        for earlier in craton_sql::extract_earlier_tables(statement, inputs.len())? {
            let EarlierTable { placeholder, name, is_time, value } = earlier;
            let moment = if is_time {
                Moment::Time(self.evaluate_time(value).await?)
            } else {
                Moment::Version(self.evaluate(value, &DataType::Int64).await?)
            };
            let found = self.contents.at(moment).await?.find(&self.context.full_name(&name)?);
            let Some(Entry::Table(table)) = found.map(|found| found.entry) else {
                return plan_err!("the database had no table {name} in that snapshot");
            };
            let scan = table.scan(name.table(), false).await?;
            inputs.push((placeholder, tables::with_primary_key(scan, &table.definition)?));
        }
        Ok(inputs)
    }

    /// The instant that a constant stands for, in microseconds since 1970.
    pub(super) async fn evaluate_time(&self, value: ast::Expr) -> Result<i64> {
        self.evaluate(value, &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))).await
    }

    /// The integer by which `data_type` holds the value of a constant.
    async fn evaluate(&self, value: ast::Expr, data_type: &DataType) -> Result<i64> {
        let query = ast::Statement::Query(Box::new(craton_sql::select_value(value)));
        let (plan, _) = self.plan(Statement::Statement(Box::new(query)), &[], 0).await?;
        let rows = self.context.frame(plan).collect().await?;
        if let [row] = &rows[..]
            && row.num_rows() == 1
            && let ScalarValue::Int64(Some(number)) = ScalarValue::try_from_array(row.column(0), 0)?
                .cast_to(data_type)?
                .cast_to(&DataType::Int64)?
        {
            return Ok(number);
        }
        plan_err!("a snapshot is picked by one value, which must not be NULL")
    }

    /// Plans the stored views that have not been planned yet, so that listings have their columns.
    /// One that cannot be planned is listed without any, and reports its error when it is read.
    pub(super) async fn plan_stored_views(&self, depth: usize) {
        // A view that reads a listing must not list itself.
        if depth > 0 {
            return;
        }
        for Found { name, entry, .. } in self.contents.entries() {
            if let Entry::View(view) = entry
                && view.first_plan.get().is_none()
                && let Ok(statement) = views::statement_of(self.contents, &name, &view)
                && let Ok((plan, _)) = self.plan(Statement::Statement(statement), &[], 1).await
                && let LogicalPlan::Ddl(DdlStatement::CreateView(create)) = plan
                && let Ok(listed) =
                    views::listed(Arc::unwrap_or_clone(create.input), Some(view.sql.clone()))
            {
                view.first_plan.get_or_init(|| listed);
            }
        }
    }
}
