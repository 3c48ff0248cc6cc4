//! Ordering inner joins so that none is a cross join while a spatial condition could link it.

use std::sync::Arc;

use craton_functions::condition::is_indexable;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Join, JoinConstraint, LogicalPlan, Operator, Projection,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// DataFusion reorders `FROM a, b, c` only by equalities. With `ST_Contains(a.g, c.g) AND
/// ST_Contains(b.g, c.g)` it would first pair every row of `a` with every row of `b`.
#[derive(Debug)]
pub(crate) struct AvoidCrossJoins;

impl OptimizerRule for AvoidCrossJoins {
    fn name(&self) -> &str {
        "avoid_cross_joins"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut graph = JoinGraph::default();
        graph.add(&plan);
        if graph.unlinked_joins == 0 || !graph.conditions.iter().any(is_indexable) {
            return Ok(Transformed::no(plan));
        }
        let unlinked_before = graph.unlinked_joins;
        match graph.rejoin()? {
            (joined, unlinked) if unlinked < unlinked_before => {
                let projection =
                    Projection::new_from_schema(Arc::new(joined), Arc::clone(plan.schema()));
                Ok(Transformed::yes(LogicalPlan::Projection(projection)))
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

/// The inputs and conditions of a tree of inner joins.
#[derive(Default)]
struct JoinGraph<'a> {
    inputs: Vec<&'a LogicalPlan>,
    conditions: Vec<Expr>,
    unlinked_joins: usize,
}

impl<'a> JoinGraph<'a> {
    fn add(&mut self, plan: &'a LogicalPlan) {
        let LogicalPlan::Join(
            join @ Join {
                join_type: JoinType::Inner,
                null_equality: NullEquality::NullEqualsNothing,
                ..
            },
        ) = plan
        else {
            return self.inputs.push(plan);
        };
        self.add(&join.left);
        self.add(&join.right);
        let mut conditions: Vec<Expr> =
            join.filter.iter().flat_map(split_conjunction).cloned().collect();
        conditions.extend(join.on.iter().map(|(left, right)| left.clone().eq(right.clone())));
        self.unlinked_joins += usize::from(!conditions.iter().any(is_link));
        self.conditions.extend(conditions);
    }

    /// Joins the inputs in their order, but each time takes the first that a condition links to
    /// those already joined. Also returns how often there was none.
    fn rejoin(mut self) -> Result<(LogicalPlan, usize)> {
        let mut joined = self.inputs.remove(0).clone();
        let mut unlinked = 0;
        while !self.inputs.is_empty() {
            let links = |input: &&LogicalPlan| {
                let is_ready =
                    |condition: &&Expr| is_within(condition, joined.schema(), input.schema());
                self.conditions.iter().filter(is_ready).any(is_link)
            };
            let next = self.inputs.iter().position(links);
            unlinked += usize::from(next.is_none());
            let input = self.inputs.remove(next.unwrap_or(0));
            let is_last = self.inputs.is_empty();
            let ready = (self.conditions).extract_if(.., |condition| {
                is_last || is_within(condition, joined.schema(), input.schema())
            });
            let filter = conjunction(ready);
            joined = LogicalPlan::Join(Join::try_new(
                Arc::new(joined),
                Arc::new(input.clone()),
                Vec::new(),
                filter,
                JoinType::Inner,
                JoinConstraint::On,
                NullEquality::NullEqualsNothing,
                false,
            )?);
        }
        Ok((joined, unlinked))
    }
}

fn is_within(condition: &Expr, left: &DFSchema, right: &DFSchema) -> bool {
    let is_known = |column: &&Column| left.has_column(column) || right.has_column(column);
    condition.column_refs().iter().all(is_known)
}

fn is_link(condition: &Expr) -> bool {
    is_indexable(condition)
        || matches!(condition, Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. }))
}
