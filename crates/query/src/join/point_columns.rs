//! Handing a join the x and y of points that a view or subquery builds with `ST_Point`.

use std::collections::HashSet;
use std::sync::Arc;

use craton_functions::condition::as_xy;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::SpatialJoinExec;

/// The join with its streamed points read as x and y, where they are built from those.
pub(super) fn pass_as_xy(join: &SpatialJoinExec) -> Result<Arc<dyn ExecutionPlan>> {
    let mut spec = join.spec().clone();
    let mut right = Arc::clone(join.right());
    if let [geometry] = &spec.right.geometry[..] {
        if let Some(xy) = as_xy(geometry) {
            spec.right.geometry = xy.into();
        } else if let Some(column) = geometry.downcast_ref::<Column>()
            && let Some((mut exprs, input)) = merged_projection(&right)?
            && let Some([x, y]) = as_xy(&exprs[column.index()].expr)
        {
            let point = column.index();
            let is_key =
                spec.right.all().skip(1).flat_map(collect_columns).any(|key| key.index() == point);
            let mut add_column = |expr, name: &str, reused: Option<usize>| -> PhysicalExprRef {
                let index = reused.unwrap_or(exprs.len());
                exprs.splice(index..exprs.len().min(index + 1), [ProjectionExpr::new(expr, name)]);
                Arc::new(Column::new(name, index))
            };
            // If nothing else reads the point, x replaces it, so that no other column moves.
            let unread = (!is_key && !spec.reads(JoinSide::Right, point)).then_some(point);
            spec.right.geometry =
                vec![add_column(x, "__point_x", unread), add_column(y, "__point_y", None)];
            right = Arc::new(ProjectionExec::try_new(exprs, input)?);
        }
    }
    Ok(Arc::new(SpatialJoinExec::new(Arc::clone(join.left()), right, spec)))
}

type Projection = (Vec<ProjectionExpr>, Arc<dyn ExecutionPlan>);

/// The expressions and input of a projection, seen through any above it that only pick columns.
fn merged_projection(plan: &Arc<dyn ExecutionPlan>) -> Result<Option<Projection>> {
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return Ok(None) };
    let picked = |item: &ProjectionExpr| item.expr.downcast_ref::<Column>().map(Column::index);
    let picks: Option<Vec<usize>> = projection.expr().iter().map(picked).collect();
    let picks = picks.filter(|picks| picks.iter().collect::<HashSet<_>>().len() == picks.len());
    Ok(Some(match (picks, merged_projection(projection.input())?) {
        (Some(picks), Some((below, input))) => {
            let rename = |(pick, item): (usize, &ProjectionExpr)| {
                ProjectionExpr::new(Arc::clone(&below[pick].expr), &item.alias)
            };
            (picks.into_iter().zip(projection.expr()).map(rename).collect(), input)
        }
        _ => (projection.expr().to_vec(), Arc::clone(projection.input())),
    }))
}
