//! The table function `jobs(folder, tiles => true)`.

use async_trait::async_trait;
use craton_types::{PlanContext, TableCall, TableFunction};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;

use super::report::ledger_table;

/// The ledger of a job's folder, as a table.
pub struct JobsFunction;

#[async_trait]
impl TableFunction for JobsFunction {
    fn names(&self) -> &[&str] {
        &["jobs"]
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        let (Ok([folder]), Ok(())) =
            (<[String; 1]>::try_from(call.paths()?), call.check_option_names(&["tiles"]))
        else {
            return plan_err!("jobs takes one folder, and perhaps tiles => true");
        };
        let by_tile = call.option("tiles").map_or(Ok(false), |option| option.flag())?;
        ledger_table(&folder, by_tile, &context.access()).await
    }
}
