//! Keeping the meaning of `ST_KNN` while the plan is optimized.
//!
//! In `ST_KNN(query, object, k)`, the *queries* are the rows that seek neighbours, and the
//! *objects* are the rows among which they choose. The result for a pair depends on which other
//! objects there are. So the table of objects is joined as it stands, and all other conditions and
//! inner joins apply to the pairs that have been chosen.

use std::sync::Arc;

use craton_functions::condition::as_nearest;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{JoinType, Result, plan_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use crate::fence::Fence;
use crate::plans::{self, conditions_of, with_columns_of};

/// Fences in each join on `ST_KNN`, whether that is written in `ON` or in `WHERE`.
#[derive(Debug)]
pub(crate) struct FenceNearestJoins;

impl AnalyzerRule for FenceNearestJoins {
    fn name(&self) -> &str {
        "fence_nearest_joins"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let has_nearest = |condition: &Expr| {
            split_conjunction(condition).into_iter().any(|it| as_nearest(it).is_some())
        };
        plan.transform_down_with_subqueries(|node| {
            let mut tree = JoinTree::default();
            match &node {
                LogicalPlan::Filter(Filter { predicate, input, .. })
                    if has_nearest(predicate) && as_inner_join(input).is_some() =>
                {
                    tree.add_conditions([predicate.clone()]);
                    tree.add_tables(input);
                }
                LogicalPlan::Join(join @ Join { filter: Some(filter), .. })
                    if has_nearest(filter) && !Fence::is_open(&join.left) =>
                {
                    if join.join_type != JoinType::Inner {
                        return outer_join(join).map(Transformed::yes);
                    }
                    tree.add_join(join);
                }
                _ => return Ok(Transformed::no(node)),
            }
            with_columns_of(&node, tree.rejoin()?).map(Transformed::yes)
        })
        .data()
    }
}

fn as_inner_join(plan: &LogicalPlan) -> Option<&Join> {
    let LogicalPlan::Join(join) = plan else { return None };
    (join.join_type == JoinType::Inner).then_some(join)
}

fn reads(expr: &Expr, plan: &LogicalPlan) -> bool {
    expr.column_refs().iter().any(|column| plan.schema().has_column(column))
}

pub(crate) fn reads_only(expr: &Expr, plan: &LogicalPlan) -> bool {
    let columns = expr.column_refs();
    !columns.is_empty() && columns.iter().all(|column| plan.schema().has_column(column))
}

/// The tables and conditions of a tree of inner joins.
#[derive(Default)]
struct JoinTree {
    tables: Vec<LogicalPlan>,
    /// The calls of `ST_KNN`, each with its query and its object.
    nearest: Vec<(Expr, [Expr; 2])>,
    others: Vec<Expr>,
}

impl JoinTree {
    fn add_conditions(&mut self, conditions: impl IntoIterator<Item = Expr>) {
        for condition in conditions {
            for part in split_conjunction(&condition) {
                match as_nearest(part) {
                    Some([query, object, ..]) => {
                        self.nearest.push((part.clone(), [query.clone(), object.clone()]));
                    }
                    _ => self.others.push(part.clone()),
                }
            }
        }
    }

    fn add_join(&mut self, join: &Join) {
        self.add_conditions(conditions_of(join));
        self.add_tables(&join.left);
        self.add_tables(&join.right);
    }

    /// A join that has its own conditions and holds no objects stays whole.
    fn add_tables(&mut self, plan: &LogicalPlan) {
        let has_objects = self.nearest.iter().any(|(_, [_, object])| reads(object, plan));
        match as_inner_join(plan) {
            Some(join) if has_objects || conditions_of(join).is_empty() => self.add_join(join),
            _ => self.tables.push(plan.clone()),
        }
    }

    /// Joins each table of objects to its queries, and then everything else.
    fn rejoin(mut self) -> Result<LogicalPlan> {
        while !self.nearest.is_empty() {
            // A table serves as objects before it serves as queries, while it still stands alone.
            let is_ready = |(_, [query, _]): &(Expr, [Expr; 2])| {
                let mut tables = self.tables.iter().filter(|table| reads(query, table));
                tables
                    .all(|table| !self.nearest.iter().any(|(_, [_, object])| reads(object, table)))
            };
            let position = self.nearest.iter().position(is_ready).ok_or_else(not_two_tables)?;
            let (nearest, [query, object]) = self.nearest.remove(position);
            let objects = self.tables.iter().position(|table| reads_only(&object, table));
            let objects = self.tables.remove(objects.ok_or_else(not_two_tables)?);
            check_objects(&objects)?;
            if self.nearest.iter().any(|(_, [_, object])| reads(object, &objects)) {
                return plan_err!(
                    "two calls of ST_KNN choose among the rows of one table\n\
                     help: join that table once for each, and compare its keys"
                );
            }
            let queries = self.tables.extract_if(.., |table| reads(&query, table));
            let join = plans::join(plans::product(queries)?, objects, JoinType::Inner, [])?;
            self.tables.insert(0, fenced_join(join, nearest, None)?);
        }
        plans::filter(plans::product(self.tables)?, self.others)
    }
}

fn outer_join(join: &Join) -> Result<LogicalPlan> {
    let [nearest] = &conditions_of(join)[..] else {
        return plan_err!(
            "an outer join on ST_KNN can have no other condition\n\
             help: filter the table in a subquery to choose among fewer rows, or the result with WHERE"
        );
    };
    let fenced = fenced_join(Join { filter: None, ..join.clone() }, nearest.clone(), None)?;
    check_objects(if join.join_type == JoinType::Left { &join.right } else { &join.left })?;
    Ok(fenced)
}

/// Refuses objects that come from a join which cannot be postponed, since it would repeat or drop
/// candidates.
fn check_objects(objects: &LogicalPlan) -> Result<()> {
    if matches!(objects, LogicalPlan::Join(_)) {
        return plan_err!(
            "ST_KNN chooses among the rows of one table, which here is first joined to another\n\
             help: write the join on ST_KNN first, or make the other join a subquery to choose among its rows"
        );
    }
    Ok(())
}

fn not_two_tables() -> DataFusionError {
    plan_datafusion_err!(
        "ST_KNN must join two tables, with one geometry from each, and an outer join must keep the table of the first\n\
         help: write FROM queries q [LEFT] JOIN objects o ON ST_KNN(q.geometry, o.geometry, k)"
    )
}

/// `join`, which has no conditions, on `nearest` among the pairs that pass `before`.
pub(crate) fn fenced_join(join: Join, nearest: Expr, before: Option<Expr>) -> Result<LogicalPlan> {
    let Some([query, object, ..]) = as_nearest(&nearest) else { return Err(not_two_tables()) };
    let links = |queries, objects| reads_only(query, queries) && reads_only(object, objects);
    let objects = match join.join_type {
        JoinType::Inner | JoinType::Left if links(&join.left, &join.right) => &join.right,
        JoinType::Inner | JoinType::Right if links(&join.right, &join.left) => &join.left,
        _ => return Err(not_two_tables()),
    };
    let guarded = objects.schema().fields().iter().map(|field| field.name().clone()).collect();
    let [left, right] = [&join.left, &join.right]
        .map(|input| Arc::new(Fence::around(LogicalPlan::clone(input), Vec::new())));
    let filter = conjunction([nearest].into_iter().chain(before));
    Ok(Fence::around(LogicalPlan::Join(Join { left, right, filter, ..join }), guarded))
}
