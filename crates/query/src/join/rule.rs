//! Finding the joins that have a spatial condition, and choosing their build sides.

use std::collections::BTreeSet;
use std::sync::Arc;

use craton_functions::condition::{Condition, Relation};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::{ProjectionExec, try_embed_projection};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::geometry_source::seems_to_be_points;
use super::spec::{DISTANCE, JoinSpec, RANK, SideKeys};
use super::{SpatialJoinExec, point_columns};
use crate::nearest::ties::unwrap_condition;

/// Points are located in an index of small polygons much faster than those polygons search an index
/// of points. So the polygons are indexed even if they cost this many times as much to hold.
const POINTS_HANDICAP: usize = 2;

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
            let left = join.left();
            let right = join.right();
            let join_type = *join.join_type();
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
        let left = join.left();
        let right = join.right();
        let join_type = *join.join_type();
        Some(Self { left, right, join_type, filter: join.filter()?, equal: join.on(), equality })
    }

    fn into_spatial(self) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let mut conditions = split_conjunction(self.filter.expression());
        let mut links = Vec::new();
        for (position, expr) in conditions.iter().enumerate() {
            let condition = Condition::recognize(unwrap_condition(expr).0, self.filter.schema())?;
            links.extend(condition.and_then(|it| Some((position, self.side_of_first(&it)?, it))));
        }
        // Only the index can find nearest neighbours, and a named predicate has the fewest candidates.
        let best = links.into_iter().min_by_key(|(.., condition)| match condition.relation {
            Relation::Nearest(..) => 0,
            Relation::Topological(_) | Relation::Spherical(_) => 1,
            Relation::Within(..) => 2,
        });
        let Some((position, first_side, condition)) = best else { return Ok(None) };
        let (_, nearest) = unwrap_condition(conditions[position]);
        if !condition.is_only_implied() {
            conditions.remove(position);
        }

        let mut left = Arc::clone(self.left);
        let mut right = Arc::clone(self.right);
        let (schema, mut output) =
            build_join_schema(&left.schema(), &right.schema(), &self.join_type);
        for (placeholder, measure) in [(nearest.distance, DISTANCE), (nearest.rank, RANK)] {
            let Some(placeholder) = placeholder.and_then(|it| it.downcast_ref::<Column>()) else {
                continue;
            };
            let placeholder = &self.filter.column_indices()[placeholder.index()];
            if let Some(column) = output.iter_mut().find(|column| *column == placeholder) {
                *column = measure;
            }
        }
        let [left_keys, right_keys] = [JoinSide::Left, JoinSide::Right]
            .map(|side| self.keys(side, &condition, first_side, nearest.tie_break));
        let mut spec = JoinSpec {
            relation: match condition.relation.clone() {
                relation if first_side == JoinSide::Right => relation.converse(),
                relation => relation,
            },
            left: left_keys?,
            right: right_keys?,
            filter: self.remaining_filter(&conditions)?,
            join_type: self.join_type,
            output,
            schema: Arc::new(schema),
            is_partitioned: false,
        };
        let indexes_right = match (&spec.relation, cost_to_index(&left)?, cost_to_index(&right)?) {
            (Relation::Nearest(..), ..) => first_side == JoinSide::Right,
            (_, Some(left_cost), Some(right_cost)) => {
                let is_points = [
                    seems_to_be_points(&spec.left, &left)?,
                    seems_to_be_points(&spec.right, &right)?,
                ];
                match (&spec.relation, is_points) {
                    (Relation::Topological(_), [true, false]) if has_small_rows(&right)? => {
                        right_cost / POINTS_HANDICAP < left_cost
                    }
                    (Relation::Topological(_), [false, true]) if has_small_rows(&left)? => {
                        right_cost < left_cost / POINTS_HANDICAP
                    }
                    _ => right_cost < left_cost,
                }
            }
            // Without statistics, points built from x and y columns are likely to be the larger
            // input.
            _ => spec.left.geometry.len() > spec.right.geometry.len(),
        };
        if indexes_right {
            std::mem::swap(&mut left, &mut right);
            spec = spec.swapped();
        }

        // A constant radius goes on the probe side, so that indexed points remain points.
        if let Some(radius) = condition.radius.filter(|radius| collect_columns(radius).is_empty()) {
            spec.right.radius = Some(radius);
        }
        Ok(Some(Arc::new(SpatialJoinExec::new(left, right, spec))))
    }

    /// The input that the first operand reads. It is `None` unless the second operand reads the
    /// other input, and any radius reads at most one.
    fn side_of_first(&self, condition: &Condition) -> Option<JoinSide> {
        let [first, second] = condition.operands.each_ref().map(|operand| self.side_of(operand));
        let is_usable = |radius: &PhysicalExprRef| {
            collect_columns(radius).is_empty()
                || self.side_of(std::slice::from_ref(radius)).is_some()
        };
        first.filter(|first| {
            second == Some(first.negate()) && condition.radius.iter().all(is_usable)
        })
    }

    /// The keys of `side`, as expressions over that input's own columns.
    fn keys(
        &self,
        side: JoinSide,
        condition: &Condition,
        first_side: JoinSide,
        tie_break: Option<&PhysicalExprRef>,
    ) -> Result<SideKeys> {
        let in_input = |expr| renumber(expr, |index| self.filter.column_indices()[index].index);
        let radius = condition
            .radius
            .as_ref()
            .filter(|radius| self.side_of(std::slice::from_ref(radius)) == Some(side));
        let equal = self
            .equal
            .iter()
            .map(|(left, right)| Arc::clone(if side == JoinSide::Left { left } else { right }));
        let tie_break = if side == first_side { tie_break } else { None };
        Ok(SideKeys {
            geometry: condition.operands[usize::from(side != first_side)]
                .iter()
                .map(in_input)
                .collect::<Result<_>>()?,
            equal: equal.collect(),
            radius: radius.map(in_input).transpose()?,
            tie_break: tie_break.map(in_input).transpose()?,
        })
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
        let left = self.left.schema();
        let right = self.right.schema();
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

/// The cost of making `input` the build side, in bytes. Rows count too, since each is an entry in
/// the index: a few large polygons are cheaper than millions of points of fewer bytes.
pub fn cost_to_index(input: &Arc<dyn ExecutionPlan>) -> Result<Option<usize>> {
    const BYTES_A_ROW_IS_WORTH: usize = 256;
    let statistics = StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new())?;
    let Some(&rows) = statistics.num_rows.get_value() else { return Ok(None) };
    let bytes = match statistics.total_byte_size.get_value() {
        Some(bytes) => *bytes,
        None => rows.saturating_mul(widest_row(input)?),
    };
    Ok(Some(rows.saturating_mul(BYTES_A_ROW_IS_WORTH).saturating_add(bytes)))
}

/// Whether the rows of `input` are known to have at most a few dozen vertices on average.
fn has_small_rows(input: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    Ok((1..=512).contains(&widest_row(input)?))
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
