//! Joining a flattened subquery to the outer rows.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, JoinType, Result, ScalarValue};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit, when};

use super::domain::{Unnester, equality_keys};
use super::flat::{FlatSubquery, LastStep};
use super::operators::first_rows;
use super::references::{Renaming, has, inline, resolve};
use super::single_value::single_value;
use crate::plans::{self, all_named, columns, new_column};

/// The rows to which a subquery is joined.
#[derive(Clone)]
pub(super) struct Outer<'a> {
    pub plan: LogicalPlan,
    /// The columns that the subquery's outer references mean, where those have been renamed.
    pub columns: &'a Renaming,
}

impl Outer<'_> {
    pub fn resolve_all(&self, exprs: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| resolve(expr, self.columns)).collect()
    }
}

/// A plan with all the outer columns and more, and the subquery's columns as expressions over it.
pub(super) struct Attached {
    pub plan: LogicalPlan,
    pub outputs: Vec<Expr>,
}

impl Unnester<'_> {
    /// `flat` with its last step carried out.
    pub fn apply_last_step(&mut self, flat: FlatSubquery) -> Result<FlatSubquery> {
        match flat.last_step {
            LastStep::None => Ok(flat),
            LastStep::Limit { skip, fetch } if self.is_keyed_cheaply(&flat)? => {
                self.limit(flat, skip, fetch)
            }
            _ => {
                let is_single = flat.is_single;
                let mut domain = self.domain()?;
                let outer = Outer { plan: domain.plan, columns: &domain.outer };
                Attached { plan: domain.plan, outputs: domain.outputs } =
                    self.attach(outer, flat, JoinType::Inner)?;
                Ok(FlatSubquery { is_single, ..domain.into_flat() })
            }
        }
    }

    /// Whether the last step can be keyed without keeping the outer rows to join them again.
    fn is_keyed_cheaply(&self, flat: &FlatSubquery) -> Result<bool> {
        let used = match &flat.last_step {
            LastStep::Aggregate(aggregates) => aggregates.clone(),
            _ => flat.order.iter().map(|key| key.expr.clone()).collect(),
        };
        Ok(self.is_by_value || equality_keys(flat, &used)?.is_some())
    }

    /// The inner or left join of each outer row with the subquery's rows for it.
    pub fn attach(
        &mut self,
        outer: Outer<'_>,
        flat: FlatSubquery,
        join_type: JoinType,
    ) -> Result<Attached> {
        if let Some(attached) = self.nearest(&outer, &flat, join_type)? {
            return Ok(attached);
        }
        let is_keyed = self.is_keyed_cheaply(&flat)?;
        match flat.last_step.clone() {
            LastStep::None => self.join(outer, flat, join_type),
            LastStep::Aggregate(aggregates) if is_keyed => {
                self.aggregate_first(outer, flat, aggregates)
            }
            LastStep::Aggregate(aggregates) => self.aggregate_last(outer, flat, aggregates),
            LastStep::Limit { skip, fetch } => {
                // The row that a left join makes for no match would be skipped too.
                let may_lose_row = join_type == JoinType::Left && (skip > 0 || fetch == Some(0));
                if is_keyed || may_lose_row {
                    let flat = self.limit(flat, skip, fetch)?;
                    return self.join(outer, flat, join_type);
                }
                self.limit_last(outer, flat, join_type, skip, fetch)
            }
        }
    }

    /// The value of a subquery that has one column. It is an error if that has several rows.
    pub fn value(&mut self, outer: Outer<'_>, mut flat: FlatSubquery) -> Result<Attached> {
        let any = |value: &Expr| {
            first_value(value.clone(), vec![value.clone().is_null().sort(true, true)])
        };
        if matches!(flat.last_step, LastStep::Limit { skip: 0, fetch: Some(1) })
            && flat.order.is_empty()
        {
            // Grouping is cheaper than numbering, and any row will do.
            flat.aggregate(flat.outputs.iter().map(any).collect());
        } else if !flat.is_single {
            flat = self.apply_last_step(flat)?;
            flat.aggregate(flat.outputs.iter().map(any).chain([count(lit(1))]).collect());
            flat.outputs = vec![single_value().call(flat.outputs)];
        }
        self.attach(outer, flat, JoinType::Left)
    }

    /// A join of any kind with a subquery that has no last step. A mark join's one output is its mark.
    pub fn join(
        &mut self,
        outer: Outer<'_>,
        flat: FlatSubquery,
        join_type: JoinType,
    ) -> Result<Attached> {
        let is_one_row = flat.inputs.is_empty() && flat.conditions.is_empty();
        if join_type == JoinType::Inner || (join_type == JoinType::Left && is_one_row) {
            let conditions = outer.resolve_all(flat.conditions)?;
            let outputs = outer.resolve_all(flat.outputs)?;
            let pairs = plans::product([outer.plan].into_iter().chain(flat.inputs))?;
            return Ok(Attached { plan: plans::filter(pairs, conditions)?, outputs });
        }
        let flat = self.linked(flat)?;
        let (rows, conditions) = flat.rows()?;
        let conditions = outer.resolve_all(conditions)?;
        // A mark join needs a column on its right too, and the subquery may have none.
        let (rows, is_matched) = with_match_mark(rows)?;
        if join_type == JoinType::LeftMark {
            return mark_join(outer.plan, rows, &conditions);
        }
        let outputs = outer.resolve_all(flat.outputs)?;
        let outputs = null_unless(&is_matched, outputs, &rows)?;
        let plan = LogicalPlan::Join(plans::join(outer.plan, rows, join_type, conditions)?);
        Ok(Attached { plan, outputs })
    }

    /// Aggregates by the keys, and joins the results to the outer rows.
    fn aggregate_first(
        &mut self,
        outer: Outer<'_>,
        flat: FlatSubquery,
        aggregates: Vec<Expr>,
    ) -> Result<Attached> {
        let keyed = self.keyed_rows(&flat, &aggregates, false)?;
        let aggregates = aggregates.into_iter().map(|call| resolve(call, &keyed.outer));
        let aggregates = aggregates.collect::<Result<Vec<_>>>()?;
        let conditions = outer.resolve_all(keyed.conditions())?;
        let groups = plans::aggregate(keyed.plan.clone(), keyed.key_columns(), aggregates.clone())?;

        // An outer row without a group gets the aggregates of no rows, of which a count is not NULL.
        let mut outputs = outer.resolve_all(flat.outputs)?;
        for call in aggregates {
            let result = Expr::Column(Column::new_unqualified(call.schema_name().to_string()));
            let data_type = result.get_type(groups.schema())?;
            let Expr::AggregateFunction(call) = call.unalias() else { continue };
            let of_nothing = match call.func.name() {
                "regr_count" => ScalarValue::new_zero(&data_type)?,
                _ => call.func.default_value(&data_type)?,
            };
            if !of_nothing.is_null() {
                let total = coalesce(vec![result.clone(), lit(of_nothing)]);
                outputs = replaced(outputs, &result, &total)?;
            }
        }
        let plan = LogicalPlan::Join(plans::join(outer.plan, groups, JoinType::Left, conditions)?);
        Ok(Attached { plan, outputs })
    }

    /// Numbers the outer rows, joins them to their matches, and groups by that number.
    fn aggregate_last(
        &mut self,
        outer: Outer<'_>,
        flat: FlatSubquery,
        aggregates: Vec<Expr>,
    ) -> Result<Attached> {
        let flat = self.linked(flat)?;
        let (rows, conditions) = flat.rows()?;
        let (rows, is_matched) = with_match_mark(rows)?;
        let (numbered, number) = plans::numbered(outer.plan.clone())?;
        let number = Expr::from(number);
        let pairs = plans::join(numbered, rows, JoinType::Left, outer.resolve_all(conditions)?)?;

        // As aggregates, and not as keys, the outer columns cost nothing where they are not used.
        let carry = |column| first_value(column, vec![number.clone().sort(true, false)]);
        let (mut calls, carried) = all_named(columns(outer.plan.schema()).into_iter().map(carry));
        for call in outer.resolve_all(aggregates)? {
            calls.push(of_matches(call, &is_matched)?);
        }
        let groups = plans::aggregate(LogicalPlan::Join(pairs), vec![number], calls)?;
        let results = columns(groups.schema()).split_off(1 + carried.len());
        let restored = carried.into_iter().zip(outer.plan.schema().columns());
        let restored = restored.map(|(value, own)| value.alias_qualified(own.relation, own.name));
        let plan = plans::project(groups, restored.chain(results))?;
        Ok(Attached { plan, outputs: outer.resolve_all(flat.outputs)? })
    }

    /// Numbers the outer rows, joins them to their matches, and keeps the first of each number.
    fn limit_last(
        &mut self,
        mut outer: Outer<'_>,
        mut flat: FlatSubquery,
        join_type: JoinType,
        skip: usize,
        fetch: Option<usize>,
    ) -> Result<Attached> {
        let number;
        (outer.plan, number) = plans::numbered(outer.plan)?;
        let width = flat.outputs.len();
        let order = std::mem::take(&mut flat.order);
        flat.outputs.extend(order.iter().map(|key| key.expr.clone()));
        flat.last_step = LastStep::None;
        let Attached { plan, mut outputs } = self.join(outer, flat, join_type)?;
        let order = order.iter().zip(outputs.split_off(width)).map(|(key, it)| key.with_expr(it));
        Ok(Attached {
            plan: first_rows(plan, vec![number.into()], order.collect(), skip, fetch)?,
            outputs,
        })
    }
}

/// `rows` with a column that is true in each, and so NULL where a left join matched none.
pub(super) fn with_match_mark(rows: LogicalPlan) -> Result<(LogicalPlan, Expr)> {
    let (rows, mut added) = plans::extend(rows, [lit(true)])?;
    Ok((rows, added.remove(0)))
}

/// `outputs`, each NULL where a left join matched none of `rows`.
pub(super) fn null_unless(
    is_matched: &Expr,
    outputs: Vec<Expr>,
    rows: &LogicalPlan,
) -> Result<Vec<Expr>> {
    let guard = |output: Expr| match &output {
        Expr::Column(column) if has(rows.schema(), column) => Ok(output),
        _ => when(is_matched.clone(), output).end(),
    };
    outputs.into_iter().map(guard).collect()
}

/// An aggregate that passes over the row which stands for no match, and cannot fail on it.
fn of_matches(call: Expr, is_matched: &Expr) -> Result<Expr> {
    call.transform_up(|mut expr| {
        let Expr::AggregateFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
        let params = &mut call.params;
        let keys = params.order_by.iter_mut().map(|key| &mut key.expr);
        for value in params.args.iter_mut().chain(keys).chain(params.filter.as_deref_mut()) {
            if value.any_column_refs() && !matches!(value, Expr::Column(_)) {
                *value = when(is_matched.clone(), std::mem::take(value)).end()?;
            }
        }
        let own = params.filter.take().map(|filter| *filter);
        params.filter = conjunction([is_matched.clone()].into_iter().chain(own)).map(Box::new);
        Ok(Transformed::yes(expr))
    })
    .data()
}

fn mark_join(outer: LogicalPlan, rows: LogicalPlan, conditions: &[Expr]) -> Result<Attached> {
    // The mark is always called `mark`, and takes the name of the table that it marks.
    let own = columns(outer.schema());
    let unaliased = outer.schema().join(rows.schema())?;
    let rows = LogicalPlanBuilder::from(rows).alias(new_column().name)?.build()?;
    let values = [own.clone(), columns(rows.schema())].concat();
    let conditions = conditions.iter().map(|condition| inline(condition, &unaliased, &values));
    let join =
        plans::join(outer, rows, JoinType::LeftMark, conditions.collect::<Result<Vec<_>>>()?)?;
    let (marks, outputs) = all_named(columns(&join.schema).pop());
    Ok(Attached { plan: plans::project(LogicalPlan::Join(join), [own, marks].concat())?, outputs })
}

/// `exprs`, with `new` wherever they have `old`.
pub(super) fn replaced(exprs: Vec<Expr>, old: &Expr, new: &Expr) -> Result<Vec<Expr>> {
    let replace = |part: Expr| {
        Ok(if part == *old { Transformed::yes(new.clone()) } else { Transformed::no(part) })
    };
    exprs.into_iter().map(|expr| expr.transform_up(replace).data()).collect()
}
