//! Hiding the keys that DataFusion wrongly infers.
//!
//! It takes a key to stay one when `unnest` repeats its rows. And it takes a table's key, after a join, to
//! determine all the columns of an aggregate that is grouped by that key and by more. It then leaves out a
//! `DISTINCT`, or keys of a sort or of a `GROUP BY`.
//!
//! Upstream, for `unnest`: <https://github.com/apache/datafusion/pull/24787>.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Projection};
use datafusion::optimizer::AnalyzerRule;

use crate::fence::Fence;
use crate::plans::{columns, contains, keyless};

/// `plan` with no keys in its schema, for the query round it to be planned with. The SQL planner would add
/// to a `GROUP BY` whatever a false key seems to determine, before any rule could prevent it.
pub fn without_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    if plan.schema().functional_dependencies().is_empty() || !plan.exists(infers_false_key)? {
        return Ok(plan);
    }
    let schema = keyless(plan.schema());
    Projection::try_new_with_schema(columns(&schema), Arc::new(plan), schema)
        .map(LogicalPlan::Projection)
}

/// Puts a fence, which has no keys, above each operator that would infer a false one.
#[derive(Debug)]
pub(crate) struct HideFalseKeys;

impl AnalyzerRule for HideFalseKeys {
    fn name(&self) -> &str {
        "hide_false_keys"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let fence = |plan| Ok(Transformed::yes(Fence::around(plan, Vec::new())));
        let mut has_changed = false;
        plan.transform_up_with_subqueries(|mut node| {
            if has_changed {
                node = node.recompute_schema()?;
            }
            if !infers_false_key(&node)? {
                return Ok(Transformed::new_transformed(node, has_changed));
            }
            has_changed = true;
            // An aggregate of distinct values may become two aggregates, with no fence between them.
            let is_distinct =
                |it: &Expr| matches!(it, Expr::AggregateFunction(call) if call.params.distinct);
            if matches!(&node, LogicalPlan::Aggregate(it) if it.aggr_expr.iter().any(|call| contains(call, is_distinct)))
            {
                node = node.map_children(fence)?.data;
            }
            fence(node)
        })
        .data()
    }
}

fn infers_false_key(node: &LogicalPlan) -> Result<bool> {
    let (input, keys) = match node {
        LogicalPlan::Unnest(unnest) => return unnest.input.exists(may_have_key),
        LogicalPlan::Aggregate(aggregate) => (&aggregate.input, aggregate.group_expr.len()),
        LogicalPlan::Distinct(Distinct::All(input)) => (input, input.schema().fields().len()),
        LogicalPlan::Distinct(Distinct::On(distinct)) => (&distinct.input, distinct.on_expr.len()),
        _ => return Ok(false),
    };
    let is_join = |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Join(_)));
    Ok(keys > 1 && input.exists(is_join)? && input.exists(may_have_key)?)
}

/// Whether `node` has a key, or will have one once it is optimized.
fn may_have_key(node: &LogicalPlan) -> Result<bool> {
    Ok(matches!(node, LogicalPlan::Distinct(_))
        || !node.schema().functional_dependencies().is_empty())
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_keeps_a_key_through_unnest() {
    let rows =
        "SELECT id, unnest([1, 2]) AS u FROM (SELECT id FROM (VALUES (1)) v(id) GROUP BY id)";
    let count = format!("(SELECT count(*) FROM (SELECT DISTINCT id FROM ({rows})))");
    assert_eq!(super::simplifier::plain_answer(&count).await.unwrap(), 2i64.into());
}

#[cfg(test)]
#[tokio::test]
async fn datafusion_still_takes_one_key_of_a_group_for_all() {
    let ids = "SELECT id FROM (VALUES (1)) v(id) GROUP BY id";
    let groups =
        format!("SELECT id, k, count(*) FROM ({ids}), (VALUES (1), (2)) w(k) GROUP BY id, k");
    let count = format!("(SELECT count(*) FROM (SELECT DISTINCT id, k FROM ({groups})))");
    assert_eq!(super::simplifier::plain_answer(&count).await.unwrap(), 1i64.into());
}
