//! The domain of a subquery: the outer values for which it must be evaluated.
//!
//! An operator such as an aggregate must treat each outer row's rows apart. It is given *keys* that
//! tell them apart: the inner sides of the subquery's equalities where those are all that ties it to
//! the outer row, and otherwise the columns of the domain, which is joined in beneath it.

use std::collections::HashMap;

use craton_dialect::DialectPlanner;
use craton_functions::condition::as_nearest;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, Result, not_impl_err};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr,
};

use super::flat::{FlatSubquery, LastStep, joined_schema};
use super::references::{
    Redirect, Renaming, as_outer, free_in_expr, free_references, has, inline, reads_outer, resolve,
};
use crate::plans::{self, contains, is_fallible, new_column, product};
use crate::shared::{Shared, is_repeatable, is_work_table};

/// Unnests the subqueries of one operator.
pub(super) struct Unnester<'a> {
    pub dialect: &'a DialectPlanner,
    /// The operator's input, from which domains are taken.
    source: LogicalPlan,
    /// The source's column of row numbers, if it has been numbered and shared.
    number: Option<Column>,
    /// Whether a domain was wanted that only a numbered source can give.
    lacks_numbers: bool,
    /// Whether the source is one whole table, and not a join or a filter.
    pub is_table: bool,
    /// The outer columns that the current subquery reads.
    references: Vec<Column>,
    /// Whether the domain is the distinct values of those columns, and not one row for each outer
    /// row.
    pub is_by_value: bool,
    /// If the subquery is in a branch of a `CASE`, the conditions under which that branch is taken.
    pub guards: Vec<Expr>,
    /// The value of each subquery that has been joined, by that subquery, its guards, and whether it was
    /// a condition. Windows that share their keys must go on sharing them.
    pub joined: HashMap<(Expr, Vec<Expr>, bool), Expr>,
}

/// A column, and how it must compare with a value of the outer row.
#[derive(Clone)]
pub(super) struct Key {
    pub column: Expr,
    operator: Operator,
    outer: Expr,
}

/// The rows of a subquery for all outer rows at once. Nothing in it is correlated.
pub(super) struct KeyedRows {
    pub plan: LogicalPlan,
    pub keys: Vec<Key>,
    pub outputs: Vec<Expr>,
    /// The columns that hold the outer row's values, if the domain has been joined in.
    pub outer: Renaming,
}

impl KeyedRows {
    pub fn key_columns(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.column.clone()).collect()
    }

    pub fn conditions(&self) -> Vec<Expr> {
        let condition =
            |key: &Key| binary_expr(key.outer.clone(), key.operator, key.column.clone());
        self.keys.iter().map(condition).collect()
    }

    pub fn into_flat(self) -> FlatSubquery {
        let conditions = self.conditions();
        FlatSubquery {
            inputs: vec![self.plan],
            conditions,
            outputs: self.outputs,
            ..FlatSubquery::default()
        }
    }

    /// `expr`, which is over `schema` and the outer row, in terms of these rows' `values`.
    pub fn rewrite(&self, expr: &Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
        let expr = resolve(inline(expr, schema, values)?, &self.outer)?;
        Redirect { schema, values, outer: &self.outer }.subqueries(expr)
    }
}

impl<'a> Unnester<'a> {
    /// Runs `unnest` on `input`, or if that proves necessary on `input` with its rows numbered.
    pub fn over<T>(
        input: LogicalPlan,
        dialect: &'a DialectPlanner,
        unnest: impl Fn(&mut Self, LogicalPlan) -> Result<T>,
    ) -> Result<T> {
        let mut unnester = Self {
            dialect,
            is_table: !matches!(input, LogicalPlan::Join(_) | LogicalPlan::Filter(_)),
            source: input.clone(),
            number: None,
            lacks_numbers: false,
            references: Vec::new(),
            is_by_value: true,
            guards: Vec::new(),
            joined: HashMap::new(),
        };
        let unnested = unnest(&mut unnester, input.clone())?;
        if !unnester.lacks_numbers {
            return Ok(unnested);
        }
        let (numbered, number) = plans::numbered(input)?;
        let shared = Shared::around(numbered, true);
        unnester.source = shared.clone();
        unnester.number = Some(number);
        unnester.joined.clear();
        unnest(&mut unnester, shared)
    }

    /// Flattens one of the operator's subqueries.
    pub fn start(&mut self, subquery: &LogicalPlan) -> Result<FlatSubquery> {
        self.references = free_references(subquery);
        let schema = self.source.schema();
        if let Some(missing) = self.references.iter().find(|column| !has(schema, column)) {
            return not_impl_err!(
                "a subquery that reads {} where that is not a column of the rows\n\
                 help: group by the column itself, or compute the value in a subquery in FROM",
                missing.name
            );
        }
        let is_key =
            |column| schema.field_from_column(column).is_ok_and(|it| is_key(it.data_type()));
        self.is_by_value = self.references.iter().all(is_key)
            && !varies_between_equal_rows(subquery)?
            && may_copy(&self.source);
        let mut flat = self.flatten(subquery)?;
        if !self.is_by_value && !matches!(flat.last_step, LastStep::None) {
            for guard in &self.guards {
                self.references.extend(guard.column_refs().into_iter().cloned());
                flat.conditions.push(as_outer(guard.clone(), self.source.schema())?);
            }
            self.references.sort();
            self.references.dedup();
        }
        Ok(flat)
    }

    /// A new copy of the domain, with no outputs.
    pub fn domain(&mut self) -> Result<KeyedRows> {
        let schema = self.source.schema();
        let number = if self.is_by_value { None } else { self.number.as_ref() };
        let mut outer = Renaming::new();
        let mut copies = Vec::new();
        let mut keys = Vec::new();
        for column in self.references.iter().chain(number) {
            let copy = new_column();
            copies.push(Expr::from(column.clone()).alias(&copy.name));
            let is_number = Some(column) == self.number.as_ref();
            if self.is_by_value || is_number {
                keys.push(Key {
                    column: copy.clone().into(),
                    operator: if is_number { Operator::Eq } else { Operator::IsNotDistinctFrom },
                    outer: as_outer(column.clone().into(), schema)?,
                });
            }
            outer.insert(column.clone(), copy);
        }
        if self.number.is_none() && !(self.is_by_value && is_repeatable(&self.source)) {
            self.lacks_numbers = true;
        }
        let mut plan =
            plans::project(plans::filter(self.source.clone(), self.guards.clone())?, copies)?;
        if self.is_by_value && !keys.is_empty() {
            let all = plans::columns(plan.schema());
            plan = plans::aggregate(plan, all, Vec::new())?;
        }
        Ok(KeyedRows { plan, keys, outputs: Vec::new(), outer })
    }

    /// The rows of `flat`, before its last step. They keep all its inputs' columns, and have no outputs.
    ///
    /// `used` are the expressions that will be evaluated on them.
    pub fn keyed_rows(
        &mut self,
        flat: &FlatSubquery,
        used: &[Expr],
        needs_domain: bool,
    ) -> Result<KeyedRows> {
        if !needs_domain && let Some(mut keys) = equality_keys(flat, used)? {
            let (rows, _) = flat.rows()?;
            let (plan, columns) = plans::extend(rows, keys.iter().map(|key| key.column.clone()))?;
            keys.iter_mut().zip(columns).for_each(|(key, column)| key.column = column);
            return Ok(KeyedRows { plan, keys, outputs: Vec::new(), outer: Renaming::new() });
        }
        let mut keyed = self.domain()?;
        let conditions = flat.conditions.iter().map(|it| resolve(it.clone(), &keyed.outer));
        let conditions = conditions.collect::<Result<Vec<_>>>()?;
        let pairs = product([keyed.plan].into_iter().chain(flat.inputs.iter().cloned()))?;
        keyed.plan = plans::filter(pairs, conditions)?;
        Ok(keyed)
    }

    /// The rows of `flat`, with each of its outputs as a column.
    pub fn keyed(&mut self, flat: FlatSubquery, needs_domain: bool) -> Result<KeyedRows> {
        let flat = self.apply_last_step(flat)?;
        let mut keyed = self.keyed_rows(&flat, &flat.outputs, needs_domain)?;
        let outputs = flat.outputs.into_iter().map(|output| resolve(output, &keyed.outer));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        (keyed.plan, keyed.outputs) = plans::extend(keyed.plan, outputs)?;
        Ok(keyed)
    }

    /// The rows of `flat`, which stands for the pairs of `inputs`, and `exprs` in terms of them.
    pub fn keyed_for(
        &mut self,
        flat: FlatSubquery,
        inputs: &[&LogicalPlan],
        exprs: &[Expr],
    ) -> Result<(KeyedRows, Vec<Expr>)> {
        let has_other_rows = flat.conditions.iter().any(reads_outer);
        let needs_domain = exprs.iter().any(|expr| {
            !free_in_expr(expr, inputs).is_empty()
                || expr.is_volatile()
                || (has_other_rows && contains(expr, is_fallible))
        });
        let keyed = self.keyed(flat, needs_domain)?;
        let schema = joined_schema(inputs)?;
        let exprs = exprs.iter().map(|expr| keyed.rewrite(expr, &schema, &keyed.outputs));
        let exprs = exprs.collect::<Result<_>>()?;
        Ok((keyed, exprs))
    }

    /// `flat`, with the domain joined in if its inputs are linked only through the outer row. They
    /// would otherwise be joined to each other first, pair by pair.
    pub fn linked(&mut self, flat: FlatSubquery) -> Result<FlatSubquery> {
        let reads = |condition: &Expr, input: &LogicalPlan| {
            condition.column_refs().iter().any(|column| has(input.schema(), column))
        };
        let mut apart: Vec<&LogicalPlan> = flat.inputs.iter().collect();
        let mut reached: Vec<&LogicalPlan> = apart.pop().into_iter().collect();
        while let Some(input) = reached.pop() {
            let links = flat.conditions.iter().filter(|it| !reads_outer(it) && reads(it, input));
            reached.extend(apart.extract_if(.., |other| links.clone().any(|it| reads(it, other))));
        }
        if apart.is_empty() {
            return Ok(flat);
        }
        let keyed = self.keyed_rows(&flat, &[], true)?;
        Ok(FlatSubquery { conditions: keyed.conditions(), inputs: vec![keyed.plan], ..flat })
    }
}

/// The keys of a subquery that is tied to the outer row by equalities alone.
///
/// With these, `used` is evaluated on rows that no outer row asks for, so it must not be able to fail.
pub(super) fn equality_keys(flat: &FlatSubquery, used: &[Expr]) -> Result<Option<Vec<Key>>> {
    let schema = joined_schema(&flat.inputs.iter().collect::<Vec<_>>())?;
    let mut keys = Vec::new();
    for condition in flat.conditions.iter().filter(|condition| reads_outer(condition)) {
        let Expr::BinaryExpr(BinaryExpr {
            left,
            op: operator @ (Operator::Eq | Operator::IsNotDistinctFrom),
            right,
        }) = condition
        else {
            return Ok(None);
        };
        let (outer, inner) = if reads_outer(left) { (left, right) } else { (right, left) };
        if outer.any_column_refs() || reads_outer(inner) {
            return Ok(None);
        }
        // A cast of the inner side could make two of its groups equal.
        let types = [outer.get_type(&schema)?, inner.get_type(&schema)?];
        let are_alike = types[0] == types[1]
            || types.iter().all(DataType::is_integer)
            || types.iter().all(DataType::is_string);
        if !are_alike || !is_key(&types[1]) {
            return Ok(None);
        }
        keys.push(Key { column: *inner.clone(), operator: *operator, outer: *outer.clone() });
    }
    let is_unsafe =
        |expr: &Expr| reads_outer(expr) || (!keys.is_empty() && contains(expr, is_fallible));
    Ok((!used.iter().any(is_unsafe)).then_some(keys))
}

/// Whether values of this type are cheap to hash, and are equal only if nothing can tell them apart.
fn is_key(data_type: &DataType) -> bool {
    data_type.is_integer()
        || data_type.is_string()
        || data_type.is_decimal()
        || matches!(data_type, DataType::Boolean | DataType::Date32 | DataType::Timestamp(..))
}

/// Whether a domain may be a copy of `source`. Each copy could double a plan that has some already, and
/// a recursive query can read its last round only once.
fn may_copy(source: &LogicalPlan) -> bool {
    const MOST_OPERATORS: usize = 24;
    let mut operators = 0;
    let is_too_much = |node: &LogicalPlan| {
        operators += 1;
        Ok(operators > MOST_OPERATORS || is_work_table(node))
    };
    !source.exists(is_too_much).unwrap_or(true)
}

/// Whether `subquery` can give different rows for two outer rows that have the same values.
pub(super) fn varies_between_equal_rows(subquery: &LogicalPlan) -> Result<bool> {
    let mut does = false;
    subquery.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            does |= expr.is_volatile() || contains(expr, |part| as_nearest(part).is_some());
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(does)
}
