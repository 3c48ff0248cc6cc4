//! Finding the joins that have a spatial condition, and choosing which input to index.

use std::collections::BTreeSet;
use std::sync::Arc;

use craton_functions::PredicateUdf;
use craton_geometry::Predicate;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{
    PhysicalExprRef, ScalarFunctionExpr, conjunction_opt, split_conjunction,
};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::{ProjectionExec, try_embed_projection};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::spec::{JoinSpec, SideKeys};
use super::{SpatialJoinExec, point_columns};

/// Puts a [`SpatialJoinExec`] in place of each join whose condition has an indexable predicate.
#[derive(Debug)]
pub(crate) struct PlanSpatialJoins;

impl PhysicalOptimizerRule for PlanSpatialJoins {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replace = |node: Arc<dyn ExecutionPlan>, new: Option<Arc<dyn ExecutionPlan>>| {
            Ok(new.map_or(Transformed::no(node), Transformed::yes))
        };
        let plan = plan.transform_up(|node| {
            let new = match node.downcast_ref::<ProjectionExec>() {
                Some(projection) => embed(projection)?,
                None => PlainJoin::of(&node).map(PlainJoin::into_spatial).transpose()?.flatten(),
            };
            replace(node, new)
        });
        // Only now is it known which columns each join must output.
        let plan = plan.data()?.transform_up(|node| {
            let new = node.downcast_ref().map(point_columns::pass_as_xy).transpose()?;
            replace(node, new)
        });
        plan.data()
    }

    fn name(&self) -> &str {
        "plan_spatial_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn embed(projection: &ProjectionExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    match projection.input().downcast_ref::<SpatialJoinExec>() {
        Some(join) => try_embed_projection(projection, join),
        None => Ok(None),
    }
}

/// One of DataFusion's own joins, as its physical planner leaves it.
struct PlainJoin<'a> {
    left: &'a Arc<dyn ExecutionPlan>,
    right: &'a Arc<dyn ExecutionPlan>,
    join_type: JoinType,
    filter: &'a JoinFilter,
    equal: &'a [(PhysicalExprRef, PhysicalExprRef)],
    equality: Operator,
}

impl<'a> PlainJoin<'a> {
    fn of(node: &'a Arc<dyn ExecutionPlan>) -> Option<Self> {
        if let Some(join) =
            node.downcast_ref::<NestedLoopJoinExec>().filter(|join| !join.contains_projection())
        {
            let (left, right, join_type) = (join.left(), join.right(), *join.join_type());
            return Some(Self {
                left,
                right,
                join_type,
                filter: join.filter()?,
                equal: &[],
                equality: Operator::Eq,
            });
        }
        let join = node
            .downcast_ref::<HashJoinExec>()
            .filter(|join| !join.null_aware && !join.contains_projection())?;
        let equality = match join.null_equality() {
            NullEquality::NullEqualsNothing => Operator::Eq,
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        };
        let (left, right, join_type) = (join.left(), join.right(), *join.join_type());
        Some(Self { left, right, join_type, filter: join.filter()?, equal: join.on(), equality })
    }

    fn into_spatial(self) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let mut conditions = split_conjunction(self.filter.expression());
        let found = conditions
            .iter()
            .enumerate()
            .find_map(|(place, condition)| Some((place, self.spatial(condition)?)));
        let Some((place, (predicate, [left, right]))) = found else { return Ok(None) };
        conditions.remove(place);

        let in_input = |exprs: &[PhysicalExprRef]| -> Result<Vec<_>> {
            exprs
                .iter()
                .map(|expr| renumber(expr, |index| self.filter.column_indices()[index].index))
                .collect()
        };
        let (left_equal, right_equal) = self.equal.iter().cloned().unzip();
        let (schema, output) =
            build_join_schema(&self.left.schema(), &self.right.schema(), &self.join_type);
        let spec = JoinSpec {
            predicate,
            left: SideKeys { geometry: in_input(left)?, equal: left_equal },
            right: SideKeys { geometry: in_input(right)?, equal: right_equal },
            filter: self.remaining_filter(&conditions)?,
            join_type: self.join_type,
            output,
            schema: Arc::new(schema),
        };
        let (left, right) = (Arc::clone(self.left), Arc::clone(self.right));
        let is_right_cheaper = match (cost_to_index(&left)?, cost_to_index(&right)?) {
            (Some(left), Some(right)) => right < left,
            // With nothing to compare, points built from columns are likely to be the many.
            _ => spec.left.geometry.len() > spec.right.geometry.len(),
        };
        Ok(Some(Arc::new(match is_right_cheaper {
            true => SpatialJoinExec::new(right, left, spec.swapped()),
            false => SpatialJoinExec::new(left, right, spec),
        })))
    }

    /// The predicate and its left and right operands, if `condition` links the inputs by one.
    fn spatial<'c>(
        &self,
        condition: &'c PhysicalExprRef,
    ) -> Option<(Predicate, [&'c [PhysicalExprRef]; 2])> {
        let call = condition.downcast_ref::<ScalarFunctionExpr>()?;
        let predicate = PredicateUdf::indexable(call.fun())?;
        let (first, second) = call.args().split_at(1);
        match (self.side_of(first)?, self.side_of(second)?) {
            (JoinSide::Left, JoinSide::Right) => Some((predicate, [first, second])),
            (JoinSide::Right, JoinSide::Left) => Some((predicate.converse(), [second, first])),
            _ => None,
        }
    }

    /// The one input that `exprs` read.
    fn side_of(&self, exprs: &[PhysicalExprRef]) -> Option<JoinSide> {
        let columns = exprs.iter().flat_map(collect_columns);
        let mut sides = columns.map(|column| self.filter.column_indices()[column.index()].side);
        let side = sides.next()?;
        sides.all(|other| other == side).then_some(side)
    }

    /// The equalities and `conditions` as one filter, over no more columns than they read.
    fn remaining_filter(&self, conditions: &[&PhysicalExprRef]) -> Result<Option<JoinFilter>> {
        let (left, right) = (self.left.schema(), self.right.schema());
        let width = left.fields().len();
        // Columns are first numbered as in the two inputs side by side.
        let mut all: Vec<PhysicalExprRef> = Vec::new();
        for (left, right) in self.equal {
            let right = renumber(right, |index| width + index)?;
            all.push(Arc::new(BinaryExpr::new(Arc::clone(left), self.equality, right)));
        }
        for condition in conditions {
            all.push(renumber(condition, |index| match self.filter.column_indices()[index] {
                ColumnIndex { index, side: JoinSide::Left } => index,
                ColumnIndex { index, .. } => width + index,
            })?);
        }
        let Some(filter) = conjunction_opt(all) else { return Ok(None) };
        let read: BTreeSet<usize> = collect_columns(&filter).iter().map(Column::index).collect();
        let (columns, fields): (Vec<_>, Vec<_>) = (read.iter())
            .map(|&index| match index.checked_sub(width) {
                None => (ColumnIndex { index, side: JoinSide::Left }, left.field(index).clone()),
                Some(index) => {
                    (ColumnIndex { index, side: JoinSide::Right }, right.field(index).clone())
                }
            })
            .unzip();
        let filter = renumber(&filter, |index| read.range(..index).count())?;
        Ok(Some(JoinFilter::new(filter, columns, Arc::new(Schema::new(fields)))))
    }
}

fn renumber(expr: &PhysicalExprRef, new_index: impl Fn(usize) -> usize) -> Result<PhysicalExprRef> {
    let rewrite = |expr: PhysicalExprRef| match expr.downcast_ref::<Column>() {
        Some(column) => Ok(Transformed::yes(Arc::new(Column::new(
            column.name(),
            new_index(column.index()),
        )) as _)),
        None => Ok(Transformed::no(expr)),
    };
    Arc::clone(expr).transform_up(rewrite).data()
}

/// The cost of holding and indexing an input, in bytes. Rows count too, since each takes a place
/// in an index: a few large polygons are cheaper than millions of points of fewer bytes.
fn cost_to_index(input: &Arc<dyn ExecutionPlan>) -> Result<Option<usize>> {
    const BYTES_A_ROW_IS_WORTH: usize = 256;
    let statistics = StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new())?;
    let Some(&rows) = statistics.num_rows.get_value() else { return Ok(None) };
    let bytes = match statistics.total_byte_size.get_value() {
        Some(bytes) => *bytes,
        None => rows.saturating_mul(widest_row(input)?),
    };
    Ok(Some(rows.saturating_mul(BYTES_A_ROW_IS_WORTH).saturating_add(bytes)))
}

/// The bytes in a row of the nearest operator below that knows them. A projection that calls a
/// function loses that knowledge, though it often only relabels WKB as geometry.
fn widest_row(plan: &Arc<dyn ExecutionPlan>) -> Result<usize> {
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
    match (statistics.total_byte_size.get_value(), statistics.num_rows.get_value()) {
        (Some(bytes), Some(rows)) => Ok(bytes / rows.max(&1)),
        _ => plan
            .children()
            .into_iter()
            .try_fold(0, |widest, child| Ok(widest.max(widest_row(child)?))),
    }
}
