//! Binding the keys of `ORDER BY`, `DISTINCT ON` and `GROUP BY`.
//!
//! To sort, a bare name is first a column of the result, and a name inside an expression is first a
//! column of the input. DataFusion takes the result's column in both cases.

use std::ops::ControlFlow;

use craton_dialect::syntax::call;
use craton_dialect::walk::visit_expressions;
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, OrderBy, OrderByExpr, OrderByKind, Select, SelectItem, Value,
};

use super::Binder;
use super::scope::{Column, position};
use super::select_list::{Output, Purpose};
use crate::syntax::{named, number, qualified, quoted};

impl Binder<'_> {
    /// To group, a bare name is first a column of the input, and then one of the result.
    pub(super) fn group_by(&mut self, clause: &mut GroupByExpr, outputs: &[Output]) -> Result<()> {
        let GroupByExpr::Expressions(keys, _) = clause else { return Ok(()) };
        for key in keys {
            let inputs = self.scope().visible().iter().map(|visible| &visible.column);
            let is_input = match key {
                Expr::Identifier(name) => position(name, inputs)?.is_some(),
                _ => true,
            };
            match output_of(key, outputs)? {
                Some(index) if !is_input && are_all_known(outputs) => *key = number(index + 1),
                _ => self.visit(key)?,
            }
        }
        Ok(())
    }

    /// Binds the keys, and marks the outputs whose names would capture an input's among them.
    pub(super) fn ordering(
        &mut self,
        distinct_on: &mut [Expr],
        mut order_by: Option<&mut OrderBy>,
        outputs: &mut Vec<Output>,
    ) -> Result<()> {
        if let Some(OrderBy { kind, .. }) = order_by.as_deref_mut()
            && let OrderByKind::All(options) = *kind
            && are_all_known(outputs)
        {
            let key = |index| OrderByExpr { expr: number(index), options, with_fill: None };
            *kind = OrderByKind::Expressions((1..=outputs.len()).map(key).collect());
        }
        // The keys of `DISTINCT ON` become the expressions that they name, with any input in them.
        if distinct_on.is_empty() {
            self.scope().used.clear();
        }
        for key in distinct_on.iter_mut() {
            match output_of(key, outputs)? {
                Some(index) => *key = outputs[index].value.clone(),
                None => self.visit(key)?,
            }
        }
        let are_all_known = are_all_known(outputs);
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by {
            for key in keys.iter_mut().map(|key| &mut key.expr) {
                match output_of(key, outputs)? {
                    Some(index) if are_all_known => *key = number(index + 1),
                    Some(index) if matches!(key, Expr::Identifier(_)) => {
                        *key = Expr::Identifier(quoted(&outputs[index].column.name));
                    }
                    // DataFusion would not keep the input's columns for a subquery to read.
                    None if are_all_known && has_subquery(key) => {
                        self.visit(key)?;
                        let value = std::mem::replace(key, number(outputs.len() + 1));
                        // The planner's own columns are numbered too, and have no stem.
                        let name = self.new_alias("key");
                        let output = Output::new(Column::named(name), value, None);
                        outputs.push(Output { purpose: Purpose::SortKey, ..output });
                    }
                    _ => self.visit(key)?,
                }
            }
            // DataFusion wants the keys of `DISTINCT ON` in the order in which they are sorted by.
            let sorts_by = |key: &Expr, value: &Expr| match output_of(key, outputs) {
                Ok(Some(index)) => outputs[index].value == *value,
                _ => key == value,
            };
            distinct_on.sort_by_key(|value| keys.iter().position(|key| sorts_by(&key.expr, value)));
        }
        let used = &self.scope().used;
        for output in outputs {
            if are_all_known && !output.is_plain && used.contains(&output.column.name) {
                output.purpose = Purpose::ShadowsInput;
            }
        }
        Ok(())
    }

    /// Renames the outputs that shadow an input. Returns an outer select list, which restores their names
    /// and leaves out the sort keys, and the alias by which that list reads this query.
    pub(super) fn hide_aliases(
        &mut self,
        select: &mut Select,
        outputs: &[Output],
    ) -> Option<(Vec<SelectItem>, String)> {
        if select.into.is_some() || outputs.iter().all(Output::is_ordinary) {
            return None;
        }
        let alias = self.new_alias("");
        let mut restored = Vec::new();
        for (output, item) in outputs.iter().zip(&mut select.projection) {
            let name = &output.column.name;
            match output.purpose {
                Purpose::Ordinary => {
                    restored.push(SelectItem::UnnamedExpr(qualified(&alias, name)))
                }
                Purpose::ShadowsInput => {
                    let other = self.new_alias(name);
                    *item = named(output.value.clone(), &other);
                    restored.push(named(qualified(&alias, &other), name));
                }
                Purpose::SortKey => {}
            }
        }
        Some((restored, alias))
    }
}

/// Whether each output is one column, so that its position is that column's.
fn are_all_known(outputs: &[Output]) -> bool {
    !outputs.iter().any(|output| output.column.is_unknown())
}

/// The output that a key stands for: by its name, its number, or the same expression.
fn output_of(key: &Expr, outputs: &[Output]) -> Result<Option<usize>> {
    if let Expr::Nested(inner) = key
        && let Some(index) = output_of(inner, outputs)?
    {
        return Ok(Some(index));
    }
    if let Expr::Identifier(name) = key
        && let Some(index) = position(name, outputs.iter().map(|output| &output.column))?
    {
        return Ok(Some(index));
    }
    if let Expr::Value(value) = key {
        let Value::Number(digits, _) = &value.value else { return Ok(None) };
        let index = digits.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        return Ok(index.filter(|index| *index < outputs.len()));
    }
    Ok(outputs.iter().position(|output| output.written.as_ref() == Some(key)))
}

fn has_subquery(key: &Expr) -> bool {
    let found = visit_expressions(key, |part| match part {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// Makes all rows one group if there is `HAVING` but no `GROUP BY`. DataFusion does so only for an aggregate.
pub(super) fn group_for_having(select: &mut Select) {
    let is_grouped =
        !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    if !is_grouped && let Some(condition) = select.having.take() {
        let is_counted = Expr::IsNotNull(Box::new(call("count", [number(1)])));
        let [left, right] = [Expr::Nested(Box::new(condition)), is_counted].map(Box::new);
        select.having = Some(Expr::BinaryOp { left, op: BinaryOperator::And, right });
    }
}
