//! A correlated subquery as one uncorrelated table, and expressions over it and the outer row.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    Expr, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType, SortExpr, lit,
};

/// The name of the base's column that is true in every row, and so NULL where a join matched none.
const PRESENT: &str = "present";

/// `SELECT outputs FROM base WHERE conditions`, aggregated or ordered and limited.
pub(super) struct Flat {
    /// Has a name of its own, so that no column clashes with an outer one.
    pub base: LogicalPlan,
    pub present: Expr,
    pub conditions: Vec<Expr>,
    /// Aggregates over all the rows. If there are any, `outputs` are over their results.
    pub aggregates: Vec<Expr>,
    pub order: Vec<SortExpr>,
    pub limit: Option<usize>,
    pub outputs: Vec<Expr>,
}

impl Flat {
    /// Flattens `plan`, unless it has another shape. References to the outer row become columns.
    pub fn of(plan: &LogicalPlan, name: &str) -> Result<Option<Self>> {
        if plan.all_out_ref_exprs().is_empty() && !matches!(plan, LogicalPlan::Subquery(_)) {
            let columns = plan.schema().columns().into_iter().enumerate();
            let columns =
                columns.map(|(place, column)| Expr::Column(column).alias(place.to_string()));
            let base = LogicalPlanBuilder::from(plan.clone())
                .project(columns.chain([lit(true).alias(PRESENT)]))?;
            let base = base.alias(name)?.build()?;
            let mut outputs: Vec<Expr> =
                base.schema().columns().into_iter().map(Expr::Column).collect();
            let (present, (conditions, aggregates, order, limit)) =
                (outputs.pop().unwrap_or_default(), Default::default());
            return Ok(Some(Self { base, present, conditions, aggregates, order, limit, outputs }));
        }
        let input = match (plan, &plan.inputs()[..]) {
            (LogicalPlan::Subquery(subquery), _) => &*subquery.subquery,
            (_, [input]) => input,
            _ => return Ok(None),
        };
        let Some(mut flat) = Self::of(input, name)? else { return Ok(None) };
        let inline =
            |expr: &Expr| inline(expr.clone().unalias_nested().data, input.schema(), &flat.outputs);
        let is_plain = flat.aggregates.is_empty() && flat.limit.is_none();
        match plan {
            LogicalPlan::Subquery(_) | LogicalPlan::SubqueryAlias(_) => {}
            LogicalPlan::Projection(projection) => {
                flat.outputs = projection.expr.iter().map(inline).collect::<Result<_>>()?
            }
            LogicalPlan::Filter(filter) if is_plain => {
                flat.conditions.push(inline(&filter.predicate)?)
            }
            LogicalPlan::Sort(sort) if is_plain && sort.fetch.is_none() => {
                flat.order = sort
                    .expr
                    .iter()
                    .map(|key| Ok(key.with_expr(inline(&key.expr)?)))
                    .collect::<Result<_>>()?;
            }
            LogicalPlan::Limit(limit) if is_plain => {
                match (limit.get_skip_type()?, literal_fetch(limit)) {
                    (SkipType::Literal(0), Some(rows)) => flat.limit = Some(rows),
                    _ => return Ok(None),
                }
            }
            LogicalPlan::Aggregate(aggregate)
                if is_plain && aggregate.group_expr.is_empty() && flat.order.is_empty() =>
            {
                let aggregates = aggregate.aggr_expr.iter().map(inline).collect::<Result<_>>()?;
                flat.aggregate(aggregates, name);
            }
            _ => return Ok(None),
        }
        Ok(Some(flat))
    }

    /// Makes the outputs the results of `aggregates`.
    pub fn aggregate(&mut self, aggregates: Vec<Expr>, name: &str) {
        let result = |place| {
            Expr::Column(datafusion::common::Column::new_unqualified(format!("{name} {place}")))
        };
        self.outputs = (0..aggregates.len()).map(result).collect();
        self.aggregates = aggregates;
    }
}

/// A limit's number of rows. Type coercion may have left a cast round it.
fn literal_fetch(limit: &datafusion::logical_expr::Limit) -> Option<usize> {
    match (limit.get_fetch_type().ok()?, limit.fetch.as_deref()?) {
        (FetchType::Literal(rows), _) => rows,
        (_, Expr::Cast(cast)) => cast.expr.as_literal()?.to_string().parse().ok(),
        _ => None,
    }
}

/// `expr`, over a plan with `schema`, in terms of the expressions that are that plan's `outputs`.
fn inline(expr: Expr, schema: &DFSchema, outputs: &[Expr]) -> Result<Expr> {
    expr.transform_up(|expr| match expr {
        Expr::Column(column) => {
            Ok(Transformed::yes(outputs[schema.index_of_column(&column)?].clone()))
        }
        Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(Expr::Column(column))),
        other => Ok(Transformed::no(other)),
    })
    .data()
}
