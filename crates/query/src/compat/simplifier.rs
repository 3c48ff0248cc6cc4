//! The rule that rewrites expressions into forms which the simplifier's faulty rules leave alone.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use super::in_lists::keep_apart;
use super::lazy_case::keep_lazy;
use super::{long_conjunctions, nested_coalesce};
use crate::plans::rewrite_expressions;

#[derive(Debug)]
pub(crate) struct GuardSimplifier;

impl AnalyzerRule for GuardSimplifier {
    fn name(&self) -> &str {
        "guard_simplifier"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(long_conjunctions::gather)?.data;
        let plan = rewrite_expressions(plan, nested_coalesce::keep_small)?;
        rewrite_expressions(plan, |expr, schema| {
            keep_lazy(expr, schema)?.transform_data(|expr| keep_apart(expr, schema))
        })
    }
}

/// The first value of a query of plain DataFusion, whose table `t` has a nullable column `x` with
/// 0, 1 and NULL, and `y` with the same.
#[cfg(test)]
pub(super) async fn plain_answer(columns: &str) -> Result<datafusion::common::ScalarValue> {
    let sql = format!("SELECT {columns} FROM (VALUES (0, 0), (1, 1), (NULL, NULL)) AS t(x, y)");
    let batches = datafusion::prelude::SessionContext::new().sql(&sql).await?.collect().await?;
    datafusion::common::ScalarValue::try_from_array(batches[0].column(0), 0)
}
