//! References from a subquery to the rows round it.
//!
//! A reference belongs to the nearest enclosing operator that has such a column. It is *free* in a
//! plan if no operator inside that plan has. A plan with free references is *correlated*.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, ExprSchema, Result};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};

use crate::plans::contains;

/// Maps columns to the columns that replace them.
pub(super) type Renaming = HashMap<Column, Column>;

pub(super) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

fn subquery_of_mut(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// The columns that `plan` refers to and does not have, each once.
pub(crate) fn free_references(plan: &LogicalPlan) -> Vec<Column> {
    let mut all = Vec::new();
    let inputs = plan.inputs();
    let _ = plan.apply_expressions(|expr| {
        all.extend(free_in_expr(expr, &inputs));
        Ok(TreeNodeRecursion::Continue)
    });
    for (index, input) in inputs.iter().enumerate() {
        // A lateral subquery sees the left side of its join.
        let is_bound = |column: &Column| {
            index == 1 && matches!(plan, LogicalPlan::Join(_)) && has(inputs[0].schema(), column)
        };
        all.extend(free_references(input).into_iter().filter(|column| !is_bound(column)));
    }
    all.sort();
    all.dedup();
    all
}

/// The free references of an expression over `inputs`, with those of its subqueries.
pub(super) fn free_in_expr(expr: &Expr, inputs: &[&LogicalPlan]) -> Vec<Column> {
    let mut all = Vec::new();
    let _ = expr.apply(|part| {
        if let Expr::OuterReferenceColumn(_, column) = part {
            all.push(column.clone());
        } else if let Some(subquery) = subquery_of(part) {
            let is_free = |column: &Column| !inputs.iter().any(|it| has(it.schema(), column));
            all.extend(free_references(&subquery.subquery).into_iter().filter(is_free));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    all
}

pub(crate) fn is_correlated(plan: &LogicalPlan) -> bool {
    !free_references(plan).is_empty()
}

pub(super) fn has(schema: &DFSchema, column: &Column) -> bool {
    position(schema, column).is_some()
}

fn position(schema: &DFSchema, column: &Column) -> Option<usize> {
    schema.index_of_column_by_name(column.relation.as_ref(), &column.name)
}

/// Whether `expr` itself, and not a subquery of it, refers to the outer row.
pub(super) fn reads_outer(expr: &Expr) -> bool {
    contains(expr, |part| matches!(part, Expr::OuterReferenceColumn(..)))
}

/// Whether `expr` has a subquery that needs a join. A value that is computed once needs none.
pub(super) fn needs_join(expr: &Expr) -> bool {
    contains(expr, |part| match part {
        Expr::ScalarSubquery(subquery) => is_correlated(&subquery.subquery),
        other => subquery_of(other).is_some(),
    })
}

/// `expr`, with each reference to the outer row as the column that `renaming` has for it, or else as
/// the column of that very name.
pub(super) fn resolve(expr: Expr, renaming: &Renaming) -> Result<Expr> {
    expr.transform_up(|part| match part {
        Expr::OuterReferenceColumn(_, column) => {
            Ok(Transformed::yes(renaming.get(&column).cloned().unwrap_or(column).into()))
        }
        other => Ok(Transformed::no(other)),
    })
    .data()
}

/// `expr`, with each column that `schema` has as a reference to the outer row.
pub(super) fn as_outer(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    expr.transform_up(|part| match part {
        Expr::Column(column) if has(schema, &column) => {
            let field = Arc::clone(schema.field_from_column(&column)?);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        other => Ok(Transformed::no(other)),
    })
    .data()
}

/// `expr`, which is over `schema`, in terms of the expressions that are that schema's `values`.
pub(super) fn inline(expr: &Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    (expr.clone().unalias())
        .transform_up(|part| match part {
            Expr::Column(column) => {
                Ok(Transformed::yes(values[schema.index_of_column(&column)?].clone()))
            }
            other => Ok(Transformed::no(other)),
        })
        .data()
}

/// Points the free references of subqueries at other columns.
pub(super) struct Redirect<'a> {
    /// A schema whose columns are now `values`, where those are columns.
    pub schema: &'a DFSchema,
    pub values: &'a [Expr],
    /// What stands for the columns of the outer row.
    pub outer: &'a Renaming,
}

impl Redirect<'_> {
    pub fn plan(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.within(plan, &[])
    }

    /// Redirects the free references of each subquery in `expr`.
    pub fn subqueries(&self, expr: Expr) -> Result<Expr> {
        self.in_subqueries(expr, &[])
    }

    fn in_subqueries(&self, expr: Expr, bound: &[DFSchemaRef]) -> Result<Expr> {
        expr.transform_up(|mut part| {
            let Some(subquery) = subquery_of_mut(&mut part) else {
                return Ok(Transformed::no(part));
            };
            subquery.subquery = Arc::new(self.within((*subquery.subquery).clone(), bound)?);
            Ok(Transformed::yes(part))
        })
        .data()
    }

    fn within(&self, plan: LogicalPlan, bound: &[DFSchemaRef]) -> Result<LogicalPlan> {
        let inputs: Vec<_> = plan.inputs().iter().map(|it| Arc::clone(it.schema())).collect();
        let inside = [bound, &inputs].concat();
        let names = NamePreserver::new(&plan);
        let plan = plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = self.in_subqueries(expr, &inside)?.transform_up(|part| match part {
                Expr::OuterReferenceColumn(field, column)
                    if !bound.iter().any(|schema| has(schema, &column)) =>
                {
                    Ok(Transformed::yes(Expr::OuterReferenceColumn(field, self.column(column))))
                }
                other => Ok(Transformed::no(other)),
            })?;
            Ok(Transformed::yes(name.restore(expr.data)))
        })?;
        let is_join = matches!(plan.data, LogicalPlan::Join(_));
        let mut seen = bound.len();
        plan.data
            .map_children(|input| {
                let input = self.within(input, &inside[..seen])?;
                seen += usize::from(is_join);
                Ok(Transformed::yes(input))
            })
            .data()
    }

    fn column(&self, column: Column) -> Column {
        let own = position(self.schema, &column).and_then(|index| self.values[index].try_as_col());
        own.or(self.outer.get(&column)).cloned().unwrap_or(column)
    }
}
