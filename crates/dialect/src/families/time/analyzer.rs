//! The rule that sees a whole plan once DataFusion has coerced it.
//!
//! It gives the casts that coercion added PostgreSQL's meaning, and makes every operator that
//! compares intervals compare their lengths.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinConstraint, Result};
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, merge_schema};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, GroupingSet, LogicalPlan, Projection, SortExpr, Subquery, when,
};
use datafusion::optimizer::AnalyzerRule;

use super::kernel::is_kernel;
use super::moment::Kind;
use super::operands::{Operand, Planner};
use super::order::{FROM_RANK, LENGTH, LENGTHS, RANK};

#[derive(Debug)]
pub(super) struct CoerceTimes;

impl AnalyzerRule for CoerceTimes {
    fn name(&self) -> &str {
        "coerce_times"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        if !has_times(&plan)? {
            return Ok(plan);
        }
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            let schema = merge_schema(&plan.inputs());
            let planner = Planner { schema: &schema, options };
            let names = NamePreserver::new(&plan);
            let is_named = !matches!(plan, LogicalPlan::Sort(_) | LogicalPlan::Values(_));
            let plan = plan.map_expressions(|expr| {
                let name = is_named.then(|| names.save(&expr));
                let rewritten =
                    expr.transform_up(|expr| planner.coerced(expr).map(Transformed::yes))?;
                Ok(rewritten.update_data(|expr| match name {
                    Some(name) => name.restore(expr),
                    None => expr,
                }))
            })?;
            planner.by_lengths(plan.data).map(Transformed::yes)
        });
        Ok(rewritten?.data)
    }
}

fn has_times(plan: &LogicalPlan) -> Result<bool> {
    let is_time = |data_type: &DataType| Kind::of(data_type).is_some();
    let mut found = false;
    plan.apply_with_subqueries(|plan| {
        found |= plan.schema().fields().iter().any(|field| is_time(field.data_type()));
        plan.apply_expressions(|expr| {
            found = found
                || expr.exists(|expr| {
                    Ok(match expr {
                        Expr::Literal(value, _) => is_time(&value.data_type()),
                        Expr::Cast(cast) => is_time(cast.field.data_type()),
                        Expr::ScalarFunction(call) => is_kernel(&call.func),
                        _ => false,
                    })
                })?;
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(found)
}

impl Planner<'_> {
    fn coerced(&self, mut expr: Expr) -> Result<Expr> {
        match &mut expr {
            Expr::Cast(cast) => {
                let to = cast.field.data_type();
                match (self.operand(&cast.expr), Operand::of(to)) {
                    (Operand::Temporal(_) | Operand::Text, Operand::Temporal(_))
                    | (Operand::Temporal(_), Operand::Text) => {
                        return self.cast(std::mem::take(&mut cast.expr), to);
                    }
                    _ => {}
                }
            }
            Expr::BinaryExpr(binary) if super::is_comparison(binary.op) => {
                self.keys([&mut *binary.left, &mut *binary.right]);
            }
            Expr::Between(it) => self.keys([&mut *it.expr, &mut *it.low, &mut *it.high]),
            Expr::InList(it) => self.keys([&mut *it.expr].into_iter().chain(&mut it.list)),
            Expr::Case(case) => {
                if let Some(operand) = &mut case.expr {
                    let values = case.when_then_expr.iter_mut().map(|(value, _)| &mut **value);
                    self.keys([&mut **operand].into_iter().chain(values));
                }
            }
            Expr::ScalarFunction(call) if call.name() == "any_member" => {
                if let [value, array, ..] = &mut call.args[..]
                    && self.key(value)
                {
                    *array = LENGTHS.call([std::mem::take(array)]);
                }
            }
            Expr::InSubquery(it) => self.key_subquery(&mut it.expr, &mut it.subquery)?,
            Expr::SetComparison(it) => self.key_subquery(&mut it.expr, &mut it.subquery)?,
            Expr::AggregateFunction(call) if !call.params.distinct => {
                self.key_each(sorted(&mut call.params.order_by));
            }
            Expr::WindowFunction(call) => {
                self.key_each(
                    call.params.partition_by.iter_mut().chain(sorted(&mut call.params.order_by)),
                );
            }
            _ => {}
        }
        Ok(expr)
    }

    /// Replaces operands that have one type with their comparison keys, if they are intervals.
    fn keys<'e>(&self, operands: impl IntoIterator<Item = &'e mut Expr>) {
        let mut operands = operands.into_iter();
        if operands.next().is_some_and(|first| self.key(first)) {
            operands.for_each(|other| *other = LENGTH.call([std::mem::take(other)]));
        }
    }

    /// Replaces those of `exprs` that are intervals with their comparison keys, and says whether
    /// any was.
    fn key_each<'e>(&self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> bool {
        exprs.into_iter().fold(false, |any, expr| self.key(expr) | any)
    }

    fn key_subquery(&self, operand: &mut Expr, subquery: &mut Subquery) -> Result<()> {
        if self.key(operand) {
            let columns = subquery.subquery.schema().columns();
            let keys = columns.into_iter().map(|column| LENGTH.call([column.into()]));
            let keyed = Projection::try_new(keys.collect(), Arc::clone(&subquery.subquery))?;
            subquery.subquery = Arc::new(LogicalPlan::Projection(keyed));
        }
        Ok(())
    }

    fn by_lengths(&self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        match &mut plan {
            LogicalPlan::Sort(sort) => {
                self.key_each(sorted(&mut sort.expr));
            }
            LogicalPlan::Join(join) => {
                let keys = join.on.iter_mut().flat_map(|(left, right)| [left, right]);
                if self.key_each(keys) {
                    join.join_constraint = JoinConstraint::On;
                }
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                let sorts = distinct.sort_expr.iter_mut().flat_map(|sorts| sorted(sorts));
                self.key_each(distinct.on_expr.iter_mut().chain(sorts));
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let columns: Vec<_> =
                    input.schema().columns().into_iter().map(Expr::from).collect();
                if self.key_each(&mut columns.clone()) {
                    return self.by_lengths(LogicalPlan::Aggregate(Aggregate::try_new(
                        Arc::clone(input),
                        columns,
                        Vec::new(),
                    )?));
                }
            }
            LogicalPlan::Aggregate(aggregate) => {
                if let Some(grouped) = self.grouped_by_lengths(aggregate)? {
                    return Ok(grouped);
                }
            }
            _ => {}
        }
        Ok(plan)
    }

    /// Groups by the lengths of intervals, and shows one of each group's intervals.
    fn grouped_by_lengths(&self, aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
        let mut groups = aggregate.group_expr.clone();
        let keys = groups.iter_mut().flat_map(|group| match group {
            Expr::GroupingSet(GroupingSet::Rollup(keys) | GroupingSet::Cube(keys)) => {
                keys.iter_mut().collect()
            }
            Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => {
                sets.iter_mut().flatten().collect()
            }
            key => vec![key],
        });
        if !self.key_each(keys) {
            return Ok(None);
        }
        let mut aggregates = aggregate.aggr_expr.clone();
        let mut shown = Vec::new();
        for (position, key) in
            grouping_set_to_exprlist(&aggregate.group_expr)?.into_iter().enumerate()
        {
            if self.key(&mut key.clone()) {
                let name = format!("__interval_{position}");
                aggregates.push(min(RANK.call([key.clone()])).alias(&name));
                shown.push((position, FROM_RANK.call([Column::from_name(name).into()])));
            }
        }
        let grouped = Aggregate::try_new(Arc::clone(&aggregate.input), groups, aggregates)?;
        let mut columns: Vec<_> = grouped.schema.columns().into_iter().map(Expr::from).collect();
        columns.truncate(aggregate.schema.fields().len());
        for (position, interval) in shown {
            let (table, field) = aggregate.schema.qualified_field(position);
            // A grouping set that leaves a key out has NULL for it.
            let value = when(columns[position].clone().is_not_null(), interval).end()?;
            columns[position] = value.alias_qualified(table.cloned(), field.name());
        }
        let projection = Projection::try_new(columns, Arc::new(LogicalPlan::Aggregate(grouped)))?;
        Ok(Some(LogicalPlan::Projection(projection)))
    }
}

fn sorted(sorts: &mut [SortExpr]) -> impl Iterator<Item = &mut Expr> {
    sorts.iter_mut().map(|sort| &mut sort.expr)
}
