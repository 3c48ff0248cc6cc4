//! Keeping the parameters of lambdas apart from the columns of their input.
//!
//! DataFusion numbers a parameter as if it were the input's next column. If the expression later moves
//! onto a wider input, that number is a real column's, and the query fails.
//!
//! Upstream: <https://github.com/apache/datafusion/issues/24372>.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::LambdaVariable;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;

type Plan = Arc<dyn ExecutionPlan>;

/// A number that no column has.
const BEYOND_COLUMNS: usize = 1 << 24;

/// Must come before any rule that moves expressions.
#[derive(Debug)]
pub(crate) struct RenumberLambdaVariables;

impl PhysicalOptimizerRule for RenumberLambdaVariables {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| {
            Ok(renumber(&plan)?.map_or(Transformed::no(plan), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "renumber_lambda_variables"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn renumber(plan: &Plan) -> Result<Option<Plan>> {
    let has_lambda =
        |expr: &PhysicalExprRef| expr.exists(|it| Ok(it.is::<LambdaVariable>())).unwrap_or(false);
    if let Some(filter) = plan.downcast_ref::<FilterExec>().filter(|it| has_lambda(it.predicate()))
    {
        let predicate = renumbered(filter.predicate())?;
        return Ok(Some(Arc::new(
            FilterExecBuilder::from(filter).with_predicate(predicate).build()?,
        )));
    }
    let projection = plan.downcast_ref::<ProjectionExec>();
    let Some(projection) = projection.filter(|it| it.expr().iter().any(|it| has_lambda(&it.expr)))
    else {
        return Ok(None);
    };
    let mut exprs = projection.expr().to_vec();
    for column in &mut exprs {
        column.expr = renumbered(&column.expr)?;
    }
    Ok(Some(Arc::new(ProjectionExec::try_new(exprs, Arc::clone(projection.input()))?)))
}

fn renumbered(expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
    let moved = Arc::clone(expr).transform_up(|part| {
        let Some(old) = part.downcast_ref::<LambdaVariable>() else {
            return Ok(Transformed::no(part));
        };
        let new = LambdaVariable::new(old.index() + BEYOND_COLUMNS, Arc::clone(old.field()));
        Ok(Transformed::yes(Arc::new(new) as PhysicalExprRef))
    });
    moved.data()
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_takes_a_column_for_a_parameter() {
    use datafusion::prelude::{SessionConfig, SessionContext};
    let config = SessionConfig::new().set_str("datafusion.sql_parser.dialect", "duckdb");
    let sql = "SELECT list_transform([1, 2], x -> x + a) FROM (VALUES (10, 5)) t(a, b)";
    let rows = SessionContext::new_with_config(config).sql(sql).await.unwrap();
    assert!(rows.collect().await.unwrap_err().message().contains("LambdaVariable"));
}
