//! Subqueries that ask for nearest neighbours.

use craton_functions::condition::{as_distance, as_nearest, nearest_by};
use datafusion::common::{Column, JoinType, Result, plan_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::attach::{Attached, Outer, null_unless, replaced, with_match_mark};
use super::domain::Unnester;
use super::flat::{FlatSubquery, LastStep};
use super::references::{inline, is_correlated, reads_outer, resolve};
use crate::nearest::fencing::fenced_join;
use crate::plans;

impl Unnester<'_> {
    /// A join on the nearest neighbours, if the subquery takes the first rows by their distance from
    /// the outer row, or the least such distance.
    pub fn nearest(
        &mut self,
        outer: &Outer<'_>,
        flat: &FlatSubquery,
        join_type: JoinType,
    ) -> Result<Option<Attached>> {
        match (&flat.last_step, &flat.order[..]) {
            (&LastStep::Limit { skip: 0, fetch: Some(k @ 1..) }, [key])
                if key.asc && !key.nulls_first =>
            {
                self.nearest_by(outer, flat, &key.expr, k, join_type)
            }
            (LastStep::Aggregate(aggregates), _) => {
                let Some((distance, result)) = only_minimum(aggregates) else { return Ok(None) };
                let least = FlatSubquery { outputs: vec![distance.clone()], ..flat.clone() };
                let Some(found) = self.nearest_by(outer, &least, &distance, 1, JoinType::Left)?
                else {
                    return Ok(None);
                };
                let outputs = outer.resolve_all(flat.outputs.clone())?;
                Ok(Some(Attached {
                    outputs: replaced(outputs, &result, &found.outputs[0])?,
                    ..found
                }))
            }
            _ => Ok(None),
        }
    }

    fn nearest_by(
        &mut self,
        outer: &Outer<'_>,
        flat: &FlatSubquery,
        distance: &Expr,
        k: usize,
        join_type: JoinType,
    ) -> Result<Option<Attached>> {
        let Some(([a, b, ..], _)) = as_distance(distance) else { return Ok(None) };
        let (query, object) = if reads_outer(a) { (a, b) } else { (b, a) };
        let is_across = reads_outer(query) && !query.any_column_refs();
        if !is_across || reads_outer(object) || !object.any_column_refs() {
            return Ok(None);
        }
        let (rows, conditions) = flat.rows()?;
        let (rows, is_matched) = with_match_mark(rows)?;
        let mut outputs = outer.resolve_all(flat.outputs.clone())?;
        if join_type == JoinType::Left {
            outputs = null_unless(&is_matched, outputs, &rows)?;
        }
        let unjoined = plans::join(outer.plan.clone(), rows, join_type, [])?;
        let query = resolve(query.clone(), outer.columns)?;
        let Some(nearest) = nearest_by(distance, [&query, object], k, &unjoined.schema) else {
            return Ok(None);
        };
        let plan = fenced_join(unjoined, nearest, conjunction(outer.resolve_all(conditions)?))?;
        Ok(Some(Attached { plan, outputs }))
    }

    /// The rows of `input` that `ST_KNN` pairs with each outer row. As in a join, it chooses among all
    /// the rows of its second argument's table, before any other condition.
    pub fn nearest_pairs(&mut self, input: &LogicalPlan, nearest: &Expr) -> Result<FlatSubquery> {
        let are_objects_outer = as_nearest(nearest).is_some_and(|args| reads_outer(&args[1]));
        let is_table =
            if are_objects_outer { self.is_table } else { !matches!(input, LogicalPlan::Join(_)) };
        if !is_table || is_correlated(input) {
            return plan_err!(
                "it is not clear among which rows ST_KNN chooses in this subquery\n\
                 help: write FROM queries q JOIN objects o ON ST_KNN(q.geometry, o.geometry, k)"
            );
        }
        let flat = FlatSubquery::of(input.clone())?;
        let mut keyed = self.domain()?;
        let nearest = resolve(inline(nearest, input.schema(), &flat.outputs)?, &keyed.outer)?;
        keyed.plan =
            plans::filter(plans::product([keyed.plan].into_iter().chain(flat.inputs))?, [nearest])?;
        keyed.outputs = flat.outputs;
        Ok(keyed.into_flat())
    }
}

/// The argument of `min` and the column of its result, if that is the only aggregate.
fn only_minimum(aggregates: &[Expr]) -> Option<(Expr, Expr)> {
    let [Expr::Alias(aliased)] = aggregates else { return None };
    let Expr::AggregateFunction(call) = &*aliased.expr else { return None };
    let ("min", [value], None) = (call.func.name(), &call.params.args[..], &call.params.filter)
    else {
        return None;
    };
    Some((value.clone().unalias(), Column::new_unqualified(&aliased.name).into()))
}
