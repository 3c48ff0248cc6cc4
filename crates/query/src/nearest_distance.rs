//! Handing the distances that a nearest-neighbour join has found to `ST_Distance` above it.

use craton_functions::condition::{as_distance, as_nearest};
use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::NEAREST_DISTANCE;
use crate::fence::Fence;
use crate::nearest_join::{fenced_join, reads_only};
use crate::plans;

/// Serves a select list or an aggregate that stands right on a join in the plane.
#[derive(Debug)]
pub(crate) struct ReuseNearestDistances;

impl AnalyzerRule for ReuseNearestDistances {
    fn name(&self) -> &str {
        "reuse_nearest_distances"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| {
            Ok(reuse(&node)?.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }
}

fn reuse(node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let (LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_), [input]) =
        (node, &node.inputs()[..])
    else {
        return Ok(None);
    };
    // One that only puts the join's columns back in the order of the tables may stand between.
    let input = match input {
        LogicalPlan::Projection(order) if order.expr.iter().all(|it| it.try_as_col().is_some()) => {
            &*order.input
        }
        _ => *input,
    };
    let Some(LogicalPlan::Join(join @ Join { filter: Some(nearest), .. })) = Fence::inside(input)
    else {
        return Ok(None);
    };
    let (Some(call @ [query, object, ..]), Some(left), Some(right)) =
        (as_nearest(nearest), Fence::inside(&join.left), Fence::inside(&join.right))
    else {
        return Ok(None);
    };
    let is_that_distance = |expr: &Expr| matches!(as_distance(expr), Some(([a, b], None)) if [a, b] == [query, object] || [b, a] == [query, object]);
    let is_used = node
        .expressions()
        .iter()
        .any(|expr| expr.exists(|part| Ok(is_that_distance(part))).unwrap_or(false));
    if !is_used
        || nearest.is_volatile()
        || !is_in_plane(call, join)?
        || join.schema.has_column_with_unqualified_name(NEAREST_DISTANCE)
    {
        return Ok(None);
    }

    let mut inputs = [left.clone(), right.clone()];
    let objects = &mut inputs[usize::from(reads_only(object, right))];
    let columns = objects
        .schema()
        .columns()
        .into_iter()
        .map(Expr::from)
        .chain([lit(0.0).alias(NEAREST_DISTANCE)]);
    *objects = LogicalPlanBuilder::from(objects.clone()).project(columns)?.build()?;
    let [left, right] = inputs;
    let join = plans::join(left, right, join.join_type, [])?;
    let names = NamePreserver::new_for_projection();
    let replace = |expr: Expr| {
        let name = names.save(&expr);
        let expr = expr.transform_down(|part| {
            Ok(if is_that_distance(&part) {
                Transformed::yes(ident(NEAREST_DISTANCE))
            } else {
                Transformed::no(part)
            })
        });
        Ok(name.restore(expr?.data))
    };
    let exprs = node.expressions().into_iter().map(replace).collect::<Result<_>>()?;
    node.with_new_exprs(exprs, vec![fenced_join(join, nearest.clone(), None)?]).map(Some)
}

/// Whether `ST_KNN` with these arguments measures as `ST_Distance` does in the plane.
fn is_in_plane(arguments: &[Expr], join: &Join) -> Result<bool> {
    let types =
        arguments[..2].iter().map(|operand| Ok(GeometryType::of(&operand.get_type(&join.schema)?)));
    let Some(types) = types.collect::<Result<Option<Vec<_>>>>()? else { return Ok(false) };
    let is_lon_lat = types.iter().any(|own| own.crs.as_ref().is_some_and(Crs::is_geographic));
    let chooses_plane = arguments
        .get(3)
        .map_or(!is_lon_lat, |flag| flag.as_literal() == Some(&ScalarValue::Boolean(Some(false))));
    Ok(chooses_plane && types.iter().all(|own| own.edges == Edges::Planar))
}
