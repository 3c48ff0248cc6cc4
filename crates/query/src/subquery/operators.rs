//! Operators of a subquery that must see each outer row's rows apart, by their keys.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, Result, internal_err, not_impl_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, Join, LogicalPlan, Operator, SortExpr, Union, Unnest,
    Window, binary_expr, lit,
};

use super::domain::Unnester;
use super::flat::{FlatSubquery, joined_schema};
use super::references::{Redirect, free_in_expr, free_references, has, resolve};
use crate::plans::{self, all_named, columns, conditions_of, named};

impl Unnester<'_> {
    pub fn grouped(&mut self, aggregate: &Aggregate) -> Result<FlatSubquery> {
        let Aggregate { input, group_expr, aggr_expr, .. } = aggregate;
        if let [Expr::GroupingSet(_)] = group_expr[..] {
            return not_impl_err!("GROUPING SETS, ROLLUP or CUBE in a correlated subquery");
        }
        // A key that is repeated makes only one column.
        let group_expr: Vec<Expr> =
            grouping_set_to_exprlist(group_expr)?.into_iter().cloned().collect();
        let flat = self.flatten(input)?;
        let (mut keyed, exprs) =
            self.keyed_for(flat, &[input], &[&group_expr[..], aggr_expr].concat())?;
        let (groups, aggregates) = exprs.split_at(group_expr.len());
        let (rows, groups) = plans::extend(keyed.plan.clone(), groups.to_vec())?;
        let (aggregates, results) = all_named(aggregates.to_vec());
        keyed.plan =
            plans::aggregate(rows, [keyed.key_columns(), groups.clone()].concat(), aggregates)?;
        keyed.outputs = [groups, results].concat();
        Ok(keyed.into_flat())
    }

    pub fn window(&mut self, window: &Window) -> Result<FlatSubquery> {
        let flat = self.flatten(&window.input)?;
        let (mut keyed, mut calls) = self.keyed_for(flat, &[&window.input], &window.window_expr)?;
        for call in &mut calls {
            let Expr::WindowFunction(call) = call else {
                return internal_err!("{call} is not a window function");
            };
            call.params.partition_by.splice(..0, keyed.key_columns());
        }
        let (calls, results) = all_named(calls);
        keyed.plan = plans::window(keyed.plan, calls)?;
        keyed.outputs.extend(results);
        Ok(keyed.into_flat())
    }

    /// Carries out the limit that is the last step of `flat`.
    pub fn limit(
        &mut self,
        mut flat: FlatSubquery,
        skip: usize,
        fetch: Option<usize>,
    ) -> Result<FlatSubquery> {
        let used: Vec<Expr> = flat.order.iter().map(|key| key.expr.clone()).collect();
        let keyed = self.keyed_rows(&flat, &used, false)?;
        let order = std::mem::take(&mut flat.order).into_iter();
        let order = order.map(|key| Ok(key.with_expr(resolve(key.expr.clone(), &keyed.outer)?)));
        let conditions = keyed.conditions();
        let keys = keyed.key_columns();
        let rows = first_rows(keyed.plan, keys, order.collect::<Result<_>>()?, skip, fetch)?;
        Ok(FlatSubquery { inputs: vec![rows], conditions, last_step: Default::default(), ..flat })
    }

    pub fn distinct(&mut self, input: &LogicalPlan) -> Result<FlatSubquery> {
        let flat = self.flatten(input)?;
        if flat.is_single {
            return Ok(flat);
        }
        let mut keyed = self.keyed(flat, false)?;
        let kept = [keyed.key_columns(), keyed.outputs.clone()].concat();
        keyed.plan =
            LogicalPlan::Distinct(Distinct::All(Arc::new(plans::project(keyed.plan, kept)?)));
        Ok(keyed.into_flat())
    }

    pub fn distinct_on(&mut self, distinct: &DistinctOn) -> Result<FlatSubquery> {
        let DistinctOn { on_expr, select_expr, sort_expr, input, .. } = distinct;
        let order = sort_expr.as_deref().unwrap_or_default();
        let sorted_by: Vec<Expr> = order.iter().map(|key| key.expr.clone()).collect();
        let flat = self.flatten(input)?;
        let all = [&on_expr[..], select_expr, &sorted_by].concat();
        let (mut keyed, all) = self.keyed_for(flat, &[input], &all)?;
        let (rows, mut on) = plans::extend(keyed.plan.clone(), all)?;
        let sorted_by = on.split_off(on_expr.len() + select_expr.len());
        keyed.outputs = on.split_off(on_expr.len());
        let order = order.iter().zip(sorted_by).map(|(key, column)| key.with_expr(column));
        let order: Vec<SortExpr> = order.collect();
        keyed.plan =
            first_rows(rows, [keyed.key_columns(), on].concat(), order.clone(), 0, Some(1))?;
        Ok(FlatSubquery { order, ..keyed.into_flat() })
    }

    pub fn unnest(&mut self, unnest: &Unnest) -> Result<FlatSubquery> {
        let flat = self.flatten(&unnest.input)?;
        let mut keyed = self.keyed(flat, false)?;
        let renamed = |column: &Column| {
            let position = unnest.input.schema().index_of_column(column)?;
            match keyed.outputs[position].try_as_col() {
                Some(column) => Ok(column.clone()),
                None => internal_err!("an output is not a column"),
            }
        };
        let lists = unnest.exec_columns.iter().map(renamed).collect::<Result<_>>()?;
        let mut options = unnest.options.clone();
        for recursion in &mut options.recursions {
            let position =
                unnest.exec_columns.iter().find(|it| it.name == recursion.input_column.name);
            recursion.input_column = renamed(position.unwrap_or(&recursion.input_column))?;
            recursion.output_column = plans::new_column();
        }
        let kept = [keyed.key_columns(), keyed.outputs.clone()].concat();
        keyed.plan = unnest_with_options(plans::project(keyed.plan, kept)?, lists, options)?;
        keyed.outputs = columns(keyed.plan.schema()).split_off(keyed.keys.len());
        Ok(keyed.into_flat())
    }

    pub fn union(&mut self, union: &Union) -> Result<FlatSubquery> {
        let mut operands: Vec<Arc<LogicalPlan>> = Vec::new();
        let mut first = None;
        for input in &union.inputs {
            let flat = self.flatten(input)?;
            let keyed = self.keyed(flat, true)?;
            let kept = [keyed.key_columns(), keyed.outputs.clone()].concat();
            operands.push(Arc::new(match operands.first() {
                Some(first) => plans::project_as(keyed.plan.clone(), kept, first.schema())?,
                None => plans::project(keyed.plan.clone(), kept)?,
            }));
            first.get_or_insert(keyed);
        }
        let Some(mut keyed) = first else { return internal_err!("a union has no inputs") };
        keyed.plan = LogicalPlan::Union(Union::try_new_with_loose_types(operands)?);
        Ok(keyed.into_flat())
    }

    /// A join inside the subquery.
    pub fn join_within(&mut self, join: &Join) -> Result<FlatSubquery> {
        let conditions = conditions_of(join);
        let left = &*join.left;
        let right = &*join.right;
        let is_lateral = free_references(right).iter().any(|column| has(left.schema(), column));
        match join.join_type {
            JoinType::Inner if !is_lateral => {
                let mut flat = self.flatten_fully(left)?;
                let other = self.flatten_fully(right)?;
                flat.inputs.extend(other.inputs);
                flat.conditions.extend(other.conditions);
                flat.outputs.extend(other.outputs);
                flat.is_single &= other.is_single;
                self.restrict(flat, &[left, right], conditions)
            }
            JoinType::Full => self.full_join(left, right, &conditions),
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => {
                let mut flat = self.left_join(right, left, join.join_type.swap(), &conditions)?;
                flat.outputs.rotate_left(right.schema().fields().len());
                Ok(flat)
            }
            join_type => self.left_join(left, right, join_type, &conditions),
        }
    }

    /// Keys the left side, from which the right then takes the outer row's values. That may leave a
    /// lateral join, which is unnested in its turn.
    fn left_join(
        &mut self,
        left: &LogicalPlan,
        right: &LogicalPlan,
        join_type: JoinType,
        conditions: &[Expr],
    ) -> Result<FlatSubquery> {
        let needs_domain = free_references(right).iter().any(|column| !has(left.schema(), column))
            || conditions.iter().any(|it| !free_in_expr(it, &[left, right]).is_empty());
        let flat = self.flatten(left)?;
        let mut keyed = self.keyed(flat, needs_domain)?;
        let redirect =
            Redirect { schema: left.schema(), values: &keyed.outputs, outer: &keyed.outer };
        let (renamed, right_outputs) = all_named(columns(right.schema()));
        let right_rows = plans::project(redirect.plan(right.clone())?, renamed)?;

        let schema = joined_schema(&[left, right])?;
        let values = [keyed.outputs.clone(), right_outputs].concat();
        let conditions = conditions.iter().map(|it| keyed.rewrite(it, &schema, &values));
        let conditions = conditions.collect::<Result<Vec<_>>>()?;
        keyed.plan = LogicalPlan::Join(plans::join(keyed.plan, right_rows, join_type, conditions)?);
        if matches!(join_type, JoinType::Inner | JoinType::Left) {
            keyed.outputs = values;
        }
        Ok(keyed.into_flat())
    }

    fn full_join(
        &mut self,
        left: &LogicalPlan,
        right: &LogicalPlan,
        conditions: &[Expr],
    ) -> Result<FlatSubquery> {
        let flat = self.flatten(left)?;
        let mut keyed = self.keyed(flat, true)?;
        let flat = self.flatten(right)?;
        let other = self.keyed(flat, true)?;

        let schema = joined_schema(&[left, right])?;
        keyed.outputs.extend(other.outputs.iter().cloned());
        let conditions = conditions.iter().map(|it| keyed.rewrite(it, &schema, &keyed.outputs));
        let mut conditions = conditions.collect::<Result<Vec<_>>>()?;
        let mut merged = Vec::new();
        for (one, another) in keyed.key_columns().into_iter().zip(other.key_columns()) {
            conditions.push(binary_expr(one.clone(), Operator::IsNotDistinctFrom, another.clone()));
            merged.push(coalesce(vec![one, another]));
        }
        let pairs = plans::join(keyed.plan, other.plan, JoinType::Full, conditions)?;
        (keyed.plan, merged) = plans::extend(LogicalPlan::Join(pairs), merged)?;
        keyed.keys.iter_mut().zip(merged).for_each(|(key, column)| key.column = column);
        Ok(keyed.into_flat())
    }
}

/// `OFFSET skip LIMIT fetch` among the rows of each value of `keys`.
pub(super) fn first_rows(
    rows: LogicalPlan,
    keys: Vec<Expr>,
    order: Vec<SortExpr>,
    skip: usize,
    fetch: Option<usize>,
) -> Result<LogicalPlan> {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.partition_by = keys;
    call.params.order_by = order;
    let (call, number) = named(call.into());
    let after_skipped = (skip > 0).then(|| number.clone().gt(lit(skip as u64)));
    let among_fetched = fetch.map(|fetch| number.lt_eq(lit(skip.saturating_add(fetch) as u64)));
    plans::filter(plans::window(rows, vec![call])?, after_skipped.into_iter().chain(among_fetched))
}
