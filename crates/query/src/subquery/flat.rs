//! Pulling a subquery's references to the outer row up to its top.

use craton_functions::condition::as_nearest;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, Distinct, EmptyRelation, Expr, FetchType, Limit, LogicalPlan, SkipType, SortExpr,
    lit,
};

use super::domain::{Unnester, varies_between_equal_rows};
use super::references::{free_in_expr, inline, is_correlated, needs_join, reads_outer};
use super::values;
use crate::compat::empty_subquery::Nullable;
use crate::plans::{self, all_named, columns, product};
use crate::shared::Shared;

/// A subquery as `SELECT outputs FROM inputs WHERE conditions ORDER BY order`, and a last step.
///
/// The inputs are not correlated, and their columns' names are unique in the whole statement. Only the
/// expressions refer to the outer row. None of them has a subquery that needs a join.
#[derive(Clone, Default)]
pub(super) struct FlatSubquery {
    /// With no inputs, the subquery has one row.
    pub inputs: Vec<LogicalPlan>,
    pub conditions: Vec<Expr>,
    pub order: Vec<SortExpr>,
    pub last_step: LastStep,
    pub outputs: Vec<Expr>,
    /// Whether it never has two rows for one outer row.
    pub is_single: bool,
}

/// A last step, which is put off because there are better ways to run it if nothing comes after.
#[derive(Clone, Default)]
pub(super) enum LastStep {
    #[default]
    None,
    /// Aggregates over all the rows, each with an alias. The outputs are over those.
    Aggregate(Vec<Expr>),
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
}

impl FlatSubquery {
    /// All the rows of a plan, with its columns renamed.
    pub fn of(plan: LogicalPlan) -> Result<Self> {
        if let LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema }) = &plan
            && schema.fields().is_empty()
        {
            return Ok(Self { is_single: true, ..Self::default() });
        }
        let (renamed, outputs) = all_named(columns(plan.schema()));
        Ok(Self { inputs: vec![plans::project(plan, renamed)?], outputs, ..Self::default() })
    }

    /// Aggregates all its rows, and makes the results its outputs.
    pub fn aggregate(&mut self, aggregates: Vec<Expr>) {
        let (aggregates, results) = all_named(aggregates);
        self.last_step = LastStep::Aggregate(aggregates);
        self.outputs = results;
        self.order.clear();
        self.is_single = true;
    }

    /// The rows that pass the conditions which do not read the outer row, and the other conditions.
    pub fn rows(&self) -> Result<(LogicalPlan, Vec<Expr>)> {
        let (correlated, own): (Vec<_>, Vec<_>) =
            self.conditions.iter().cloned().partition(reads_outer);
        Ok((plans::filter(product(self.inputs.iter().cloned())?, own)?, correlated))
    }
}

/// Whether `expr` must be evaluated where it stands, once for each row, and so cannot be pulled up.
pub(super) fn is_fixed(expr: &Expr) -> bool {
    expr.is_volatile() || needs_join(expr)
}

impl Unnester<'_> {
    pub fn flatten(&mut self, plan: &LogicalPlan) -> Result<FlatSubquery> {
        if !is_correlated(plan) {
            return FlatSubquery::of(plan.clone());
        }
        match plan {
            LogicalPlan::Subquery(subquery) => self.flatten(&subquery.subquery),
            LogicalPlan::SubqueryAlias(aliased) => self.flatten(&aliased.input),
            LogicalPlan::Values(rows) => self.flatten(&values::as_union(rows)?),
            LogicalPlan::Projection(projection) => {
                let flat = self.flatten(&projection.input)?;
                let (flat, outputs) = self.compute(flat, &projection.input, &projection.expr)?;
                Ok(FlatSubquery { outputs, ..flat })
            }
            LogicalPlan::Filter(filter) => self.filter(&filter.input, &filter.predicate),
            LogicalPlan::Sort(sort) => {
                let flat = self.flatten_fully(&sort.input)?;
                let keys: Vec<Expr> = sort.expr.iter().map(|key| key.expr.clone()).collect();
                let (flat, keys) = self.compute(flat, &sort.input, &keys)?;
                let order = sort.expr.iter().zip(keys).map(|(key, expr)| key.with_expr(expr));
                Ok(limited(FlatSubquery { order: order.collect(), ..flat }, 0, sort.fetch))
            }
            LogicalPlan::Limit(limit) => {
                let (skip, fetch) = bounds(limit)?;
                let mut flat = self.flatten(&limit.input)?;
                if flat.is_single && skip == 0 && fetch != Some(0) {
                    return Ok(flat);
                }
                flat = self.apply_last_step(flat)?;
                Ok(limited(flat, skip, fetch))
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Distinct(Distinct::All(input)) => self.distinct(input),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.distinct_on(distinct),
            LogicalPlan::Unnest(unnest) => self.unnest(unnest),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Join(join) => self.join_within(join),
            other if Shared::of(other).is_some() && varies_between_equal_rows(other)? => {
                not_impl_err!(
                    "a common table that is used twice, calls a function such as random(), and reads the row \
                 of an enclosing query"
                )
            }
            other => match Shared::of(other).map(Shared::input).or(Nullable::inside(other)) {
                Some(input) => self.flatten(input),
                None => not_impl_err!(
                    "a recursive query or a table function that reads the row of an enclosing query"
                ),
            },
        }
    }

    /// Does as [`Self::flatten`], and leaves no last step.
    pub fn flatten_fully(&mut self, plan: &LogicalPlan) -> Result<FlatSubquery> {
        let flat = self.flatten(plan)?;
        self.apply_last_step(flat)
    }

    /// `exprs`, which are over `input`, in terms of `flat`, which stands for `input`.
    fn compute(
        &mut self,
        flat: FlatSubquery,
        input: &LogicalPlan,
        exprs: &[Expr],
    ) -> Result<(FlatSubquery, Vec<Expr>)> {
        if !exprs.iter().any(is_fixed) {
            let values = exprs.iter().map(|expr| inline(expr, input.schema(), &flat.outputs));
            let values = values.collect::<Result<_>>()?;
            return Ok((flat, values));
        }
        let is_single = flat.is_single;
        let (mut keyed, exprs) = self.keyed_for(flat, &[input], exprs)?;
        let values;
        (keyed.plan, values) = plans::extend(keyed.plan, exprs)?;
        Ok((FlatSubquery { is_single, ..keyed.into_flat() }, values))
    }

    fn filter(&mut self, input: &LogicalPlan, predicate: &Expr) -> Result<FlatSubquery> {
        let mut conditions: Vec<Expr> = split_conjunction(predicate).into_iter().cloned().collect();
        let nearest = conditions.iter().position(|condition| as_nearest(condition).is_some());
        let flat = match nearest {
            Some(position) if reads_outer(&conditions[position]) => {
                self.nearest_pairs(input, &conditions.remove(position))?
            }
            _ if is_correlated(input) => self.flatten_fully(input)?,
            _ => {
                let is_own =
                    |it: &mut Expr| !it.is_volatile() && free_in_expr(it, &[input]).is_empty();
                let own: Vec<Expr> = conditions.extract_if(.., is_own).collect();
                FlatSubquery::of(plans::filter(input.clone(), own)?)?
            }
        };
        self.restrict(flat, &[input], conditions)
    }

    /// `flat`, which stands for the pairs of `inputs` and has no last step, where `conditions` hold.
    pub fn restrict(
        &mut self,
        mut flat: FlatSubquery,
        inputs: &[&LogicalPlan],
        conditions: Vec<Expr>,
    ) -> Result<FlatSubquery> {
        let schema = joined_schema(inputs)?;
        let (fixed, movable): (Vec<_>, Vec<_>) = conditions.into_iter().partition(is_fixed);
        for condition in &movable {
            flat.conditions.push(inline(condition, &schema, &flat.outputs)?);
        }
        if fixed.is_empty() {
            return Ok(flat);
        }
        let is_single = flat.is_single;
        let (mut keyed, fixed) = self.keyed_for(flat, inputs, &fixed)?;
        keyed.plan = plans::filter(keyed.plan, fixed)?;
        Ok(FlatSubquery { is_single, ..keyed.into_flat() })
    }

    fn aggregate(&mut self, aggregate: &Aggregate) -> Result<FlatSubquery> {
        let Aggregate { input, group_expr, aggr_expr, .. } = aggregate;
        // Such an aggregate belongs to the enclosing query, and groups that query's rows.
        if let Some(call) = aggr_expr.iter().find(|it| reads_outer(it) && !it.any_column_refs()) {
            let name = match call.clone().unalias() {
                Expr::AggregateFunction(call) => call.func.name().to_owned(),
                _ => "an aggregate".to_owned(),
            };
            return not_impl_err!(
                "{name} in a subquery, of nothing but an enclosing query's columns\n\
                 help: compute it in that query"
            );
        }
        if !group_expr.is_empty() {
            return self.grouped(aggregate);
        }
        let mut flat = self.flatten_fully(input)?;
        let aggregates;
        if aggr_expr.iter().any(is_fixed) {
            let keyed;
            (keyed, aggregates) = self.keyed_for(flat, &[input], aggr_expr)?;
            flat = keyed.into_flat();
        } else {
            (flat, aggregates) = self.compute(flat, input, aggr_expr)?;
        }
        flat.aggregate(aggregates);
        Ok(flat)
    }
}

/// The columns of all `inputs`, one after another.
pub(super) fn joined_schema(inputs: &[&LogicalPlan]) -> Result<DFSchema> {
    inputs.iter().try_fold(DFSchema::empty(), |all, input| all.join(input.schema()))
}

fn limited(flat: FlatSubquery, skip: usize, fetch: Option<usize>) -> FlatSubquery {
    if skip == 0 && fetch.is_none() {
        return flat;
    }
    let is_single = flat.is_single || fetch.is_some_and(|rows| rows <= 1);
    FlatSubquery { last_step: LastStep::Limit { skip, fetch }, is_single, ..flat }
}

/// How many rows a limit skips, and how many it then takes.
pub(super) fn bounds(limit: &Limit) -> Result<(usize, Option<usize>)> {
    let as_integer = |bound: &Option<Box<Expr>>| {
        let mut bound = bound.as_deref()?;
        while let Expr::Cast(cast) = bound {
            bound = &cast.expr;
        }
        let value = bound.as_literal().filter(|it| it.is_null() || it.data_type().is_integer());
        let value = value.and_then(|it| it.cast_to(&DataType::Int64).ok());
        Some(Box::new(value.map_or_else(|| bound.clone(), lit)))
    };
    let limit =
        Limit { skip: as_integer(&limit.skip), fetch: as_integer(&limit.fetch), ..limit.clone() };
    match (limit.get_skip_type()?, limit.get_fetch_type()?) {
        (SkipType::Literal(skip), FetchType::Literal(fetch)) => Ok((skip, fetch)),
        _ => not_impl_err!(
            "a LIMIT or OFFSET that is not a number, in a correlated subquery\n\
             help: compare row_number() with it"
        ),
    }
}
