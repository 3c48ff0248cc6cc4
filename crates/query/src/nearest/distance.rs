//! Handing the distances that a nearest-neighbour join has found to `ST_Distance` above it.

use craton_functions::condition::{as_distance, as_nearest};
use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::optimizer::AnalyzerRule;

use super::fencing::{fenced_join, reads_only};
use super::placeholders::NearestMeasure;
use crate::fence::Fence;
use crate::plans;

/// Applies to a select list or an aggregate directly above a planar nearest-neighbour join.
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
    // A projection that only restores the order of the join's columns may stand between them.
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
    // A further select list would hide the placeholders that the table already has.
    let has_placeholders =
        [left, right].into_iter().any(|input| NearestMeasure::positions_in(input) != [None; 2]);
    if !is_used || nearest.is_volatile() || !is_in_plane(call, join)? || has_placeholders {
        return Ok(None);
    }

    let distance = NearestMeasure::Distance.new_column_name();
    let mut inputs = [left.clone(), right.clone()];
    let objects = &mut inputs[usize::from(reads_only(object, right))];
    let columns = objects
        .schema()
        .columns()
        .into_iter()
        .map(Expr::from)
        .chain([NearestMeasure::Distance.placeholder().alias(&distance)]);
    *objects = LogicalPlanBuilder::from(objects.clone()).project(columns)?.build()?;
    let [left, right] = inputs;
    let join = plans::join(left, right, join.join_type, [])?;
    let names = NamePreserver::new_for_projection();
    let replace = |expr: Expr| {
        let name = names.save(&expr);
        let expr = expr.transform_down(|part| {
            Ok(if is_that_distance(&part) {
                Transformed::yes(ident(&distance))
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
