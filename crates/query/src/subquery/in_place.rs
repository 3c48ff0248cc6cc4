//! Lateral subqueries that read no table, such as a set-returning function of the outer row.
//!
//! They need no join. Their steps are applied to the outer rows themselves.

use datafusion::common::Result;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan};

use super::attach::Attached;
use super::references::{Renaming, inline, resolve, subquery_of};
use crate::plans::{self, contains};

/// Each row of `outer` with each row that `subquery` gives for it, if that only computes, filters
/// and unnests.
pub(super) fn apply(outer: &LogicalPlan, subquery: &LogicalPlan) -> Result<Option<Attached>> {
    let input = match (subquery, &subquery.inputs()[..]) {
        (LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema }), _)
            if schema.fields().is_empty() =>
        {
            return Ok(Some(Attached { plan: outer.clone(), outputs: Vec::new() }));
        }
        (LogicalPlan::Subquery(inner), _) => return apply(outer, &inner.subquery),
        (LogicalPlan::SubqueryAlias(aliased), _) => return apply(outer, &aliased.input),
        (LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_), [input]) => {
            *input
        }
        _ => return Ok(None),
    };
    let has_subquery = |expr: &Expr| contains(expr, |part| subquery_of(part).is_some());
    if subquery.expressions().iter().any(has_subquery) {
        return Ok(None);
    }
    let Some(Attached { plan, outputs }) = apply(outer, input)? else { return Ok(None) };
    let over_rows =
        |expr: &Expr| resolve(inline(expr, input.schema(), &outputs)?, &Renaming::new());
    Ok(Some(match subquery {
        LogicalPlan::Projection(projection) => {
            let values = projection.expr.iter().map(over_rows).collect::<Result<Vec<_>>>()?;
            let (plan, outputs) = plans::extend(plan, values)?;
            Attached { plan, outputs }
        }
        LogicalPlan::Filter(filter) => {
            Attached { plan: plans::filter(plan, [over_rows(&filter.predicate)?])?, outputs }
        }
        LogicalPlan::Unnest(unnest)
            if unnest.struct_type_columns.is_empty()
                && unnest.schema.fields().len() == outputs.len()
                && unnest.list_type_columns.iter().all(|(_, list)| list.depth == 1) =>
        {
            let lists = unnest
                .list_type_columns
                .iter()
                .filter_map(|(position, _)| outputs[*position].try_as_col());
            let mut options = unnest.options.clone();
            options.recursions.clear();
            Attached {
                plan: unnest_with_options(plan, lists.cloned().collect(), options)?,
                outputs,
            }
        }
        _ => return Ok(None),
    }))
}
