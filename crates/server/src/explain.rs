//! `EXPLAIN (FORMAT JSON)`, in the shape of PostgreSQL's. Clients read `Plan Rows` from it.

use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};
use serde_json::{Value, json};

pub fn as_json(plan: &dyn ExecutionPlan) -> String {
    format!("{:#}", json!([{"Plan": node(plan, &StatisticsContext::new())}]))
}

fn node(plan: &dyn ExecutionPlan, context: &StatisticsContext) -> Value {
    let mut described = json!({"Node Type": plan.name()});
    let statistics = context.compute(plan, &StatisticsArgs::new()).ok();
    if let Some(rows) = statistics.and_then(|it| it.num_rows.get_value().copied()) {
        described["Plan Rows"] = rows.into();
    }
    let children: Vec<_> =
        plan.children().into_iter().map(|child| node(&**child, context)).collect();
    if !children.is_empty() {
        described["Plans"] = children.into();
    }
    described
}
