//! Joining a flattened subquery to the rows that it is correlated with.

use std::sync::Arc;

use craton_functions::condition::as_distance;
use craton_functions::{Edges, GeometryType, expr};
use craton_index::Metric;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, JoinType, NullEquality, Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, JoinConstraint, LogicalPlan, LogicalPlanBuilder, lit, when,
};

use super::flat::Flat;
use crate::nearest_join::fenced_join;

/// A plan with all the outer columns and more, and the subquery's columns as expressions over it.
pub(super) struct Attached {
    pub plan: LogicalPlan,
    pub outputs: Vec<Expr>,
}

/// Rewrites the subqueries of one statement. Each method gives `None` for one that it cannot.
#[derive(Default)]
pub(super) struct Attacher {
    subqueries: usize,
}

impl Attacher {
    fn name(&self) -> String {
        format!("__subquery_{}", self.subqueries)
    }

    /// The subquery, if it reads `outer`'s rows, and no others, in a spatial function.
    fn flatten(&mut self, outer: &LogicalPlan, subquery: &LogicalPlan) -> Result<Option<Flat>> {
        self.subqueries += 1;
        let is_outer = |expr: &Expr| matches!(expr, Expr::OuterReferenceColumn(_, column) if outer.schema().has_column(column));
        let references = subquery.all_out_ref_exprs();
        if references.is_empty() || !references.iter().all(is_outer) {
            return Ok(None);
        }
        let is_spatial = |expr: &Expr| {
            Ok(matches!(expr, Expr::ScalarFunction(call) if call.name().starts_with("st_")))
        };
        let is_correlated_itself = |expr: &Expr| match expr {
            Expr::ScalarSubquery(subquery)
            | Expr::Exists(Exists { subquery, .. })
            | Expr::InSubquery(InSubquery { subquery, .. }) => {
                Ok(!subquery.outer_ref_columns.is_empty())
            }
            _ => Ok(false),
        };
        Ok(Flat::of(subquery, &self.name())?.filter(|flat| {
            let tests = || flat.conditions.iter().chain(flat.order.iter().map(|key| &key.expr));
            let all = tests().chain(&flat.aggregates).chain(&flat.outputs);
            let is_nested =
                all.into_iter().any(|expr| expr.exists(is_correlated_itself).unwrap_or(true));
            tests().any(|test| test.exists(is_spatial).unwrap_or(false)) && !is_nested
        }))
    }

    /// A subquery of one column that has at most one row.
    pub fn value(
        &mut self,
        outer: &LogicalPlan,
        subquery: &LogicalPlan,
    ) -> Result<Option<Attached>> {
        let Some(mut flat) = self.flatten(outer, subquery)? else { return Ok(None) };
        if flat.limit == Some(1) && flat.order.is_empty() {
            flat.aggregate(
                vec![first_value(
                    flat.outputs[0].clone(),
                    vec![flat.present.clone().sort(true, false)],
                )],
                &self.name(),
            );
        }
        match flat.limit {
            _ if !flat.aggregates.is_empty() => self.aggregated(outer, flat).map(Some),
            Some(1) => nearest(outer, flat, JoinType::Left),
            _ => Ok(None),
        }
    }

    /// A `LATERAL` subquery.
    pub fn rows(
        &mut self,
        outer: &LogicalPlan,
        subquery: &LogicalPlan,
        join_type: JoinType,
    ) -> Result<Option<Attached>> {
        match self.flatten(outer, subquery)? {
            Some(flat) if !flat.aggregates.is_empty() => self.aggregated(outer, flat).map(Some),
            Some(flat) if flat.limit.is_some() => nearest(outer, flat, join_type),
            _ => Ok(None),
        }
    }

    /// Whether a subquery has a row or, if `is_negated`, has none.
    pub fn exists(
        &mut self,
        outer: &LogicalPlan,
        subquery: &LogicalPlan,
        is_negated: bool,
    ) -> Result<Option<Attached>> {
        let Some(flat) = self
            .flatten(outer, subquery)?
            .filter(|flat| flat.aggregates.is_empty() && flat.limit != Some(0))
        else {
            return Ok(None);
        };
        let plan = LogicalPlan::Join(join(
            outer.clone(),
            flat.base,
            conjunction(flat.conditions),
            JoinType::LeftMark,
        )?);
        let mark = plan.schema().columns().pop().map(Expr::Column).unwrap_or_default();
        Ok(Some(Attached { plan, outputs: vec![if is_negated { !mark } else { mark }] }))
    }

    /// Numbers the outer rows, joins them to their matches, and groups by that number.
    fn aggregated(&self, outer: &LogicalPlan, flat: Flat) -> Result<Attached> {
        let column = |name: String| Expr::Column(Column::new_unqualified(name));
        let number = column(format!("{} row", self.name()));
        let numbered = LogicalPlanBuilder::from(outer.clone())
            .window([row_number().alias(number.to_string())])?
            .build()?;

        let (mut aggregates, mut columns) = (Vec::new(), Vec::new());
        // As aggregates, not keys, the outer columns cost nothing where they are not used.
        for (place, own) in outer.schema().columns().into_iter().enumerate() {
            let name = format!("{} outer {place}", self.name());
            aggregates.push(
                first_value(Expr::Column(own.clone()), vec![number.clone().sort(true, false)])
                    .alias(&name),
            );
            columns.push(column(name).alias_qualified(own.relation, own.name));
        }
        for (place, mut aggregate) in flat.aggregates.into_iter().enumerate() {
            // The row that stands for no match must not be counted.
            if let Expr::AggregateFunction(call) = &mut aggregate {
                let filter = conjunction(
                    call.params
                        .filter
                        .take()
                        .map(|own| *own)
                        .into_iter()
                        .chain([flat.present.clone()]),
                );
                call.params.filter = filter.map(Box::new);
                // Nor may an argument fail on it, as a division by one of the outer columns could.
                for argument in &mut call.params.args {
                    if argument.any_column_refs() && !matches!(argument, Expr::Column(_)) {
                        *argument = when(flat.present.clone(), argument.clone()).end()?;
                    }
                }
            }
            let name = format!("{} {place}", self.name());
            aggregates.push(aggregate.alias(&name));
            columns.push(column(name));
        }
        let joined = LogicalPlan::Join(join(
            numbered,
            flat.base,
            conjunction(flat.conditions),
            JoinType::Left,
        )?);
        let plan = LogicalPlanBuilder::from(joined)
            .aggregate([number], aggregates)?
            .project(columns)?
            .build()?;
        Ok(Attached { plan, outputs: flat.outputs })
    }
}

fn nearest(outer: &LogicalPlan, flat: Flat, join_type: JoinType) -> Result<Option<Attached>> {
    let ([key], Some(k)) = (&flat.order[..], flat.limit) else { return Ok(None) };
    let Some(([a, b, options @ ..], globe)) = as_distance(&key.expr).filter(|_| key.asc) else {
        return Ok(None);
    };
    let reads = |expr: &Expr, plan: &LogicalPlan| {
        let columns = expr.column_refs();
        !columns.is_empty() && columns.iter().all(|column| plan.schema().has_column(column))
    };
    let is_across = |[query, object]: &[&Expr; 2]| reads(query, outer) && reads(object, &flat.base);
    let Some(operands) = [[a, b], [b, a]].into_iter().find(is_across) else { return Ok(None) };
    let [query, object] = operands.map(Expr::clone);
    let unjoined = join(outer.clone(), flat.base, None, join_type)?;
    let is_geography = |expr: &Expr| {
        let geometry = expr.get_type(&unjoined.schema).ok().as_ref().and_then(GeometryType::of);
        geometry.is_some_and(|geometry| geometry.edges == Edges::Spherical)
    };
    let condition = match (globe, options.first().map(Expr::as_literal)) {
        // A constant radius changes no ranking.
        (Some(Metric::Sphere), None | Some(Some(_))) => {
            let geography = GeometryType { crs: None, edges: Edges::Spherical };
            expr::nearest(
                expr::decode(query, &geography),
                expr::decode(object, &geography),
                k,
                false,
            )
        }
        (Some(_), None) => expr::nearest(query, object, k, true),
        (None, None) => expr::nearest(
            query.clone(),
            object.clone(),
            k,
            is_geography(&query) || is_geography(&object),
        ),
        (None, Some(Some(ScalarValue::Boolean(Some(use_spheroid))))) => {
            expr::nearest(query, object, k, *use_spheroid)
        }
        _ => return Ok(None),
    };
    let guard = |output: Expr| match (&output, join_type) {
        (_, JoinType::Inner) => Ok(output),
        _ => when(flat.present.clone(), output).end(),
    };
    let outputs = flat.outputs.into_iter().map(guard).collect::<Result<_>>()?;
    Ok(Some(Attached {
        plan: fenced_join(unjoined, condition, conjunction(flat.conditions))?,
        outputs,
    }))
}

fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    filter: Option<Expr>,
    join_type: JoinType,
) -> Result<Join> {
    let (left, right, filter) = (Arc::new(left), Arc::new(right), filter.or(Some(lit(true))));
    Join::try_new(
        left,
        right,
        Vec::new(),
        filter,
        join_type,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )
}
