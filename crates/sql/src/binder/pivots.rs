//! `PIVOT` and `UNPIVOT`, as ordinary subqueries.

use std::ops::ControlFlow;

use craton_dialect::sets::ROWS_OF;
use craton_dialect::syntax::{call, name_of, normalized, text, text_of};
use craton_dialect::walk::{Walk, visit_expressions, visit_expressions_mut};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, ExprWithAlias, GroupByExpr, Ident, NullInclusion, PivotValueSource,
    Select, SelectItem, SetExpr, TableFactor,
};

use super::Binder;
use super::expansions::first_columns_call;
use super::from::binary;
use super::scope::{Column, Scope, position};
use crate::syntax::{self, derived, named, quoted, select_from, star, unjoined};

/// The name and the value of a column that `UNPIVOT` makes a row of.
type Stacked = (String, Expr);

impl Binder<'_> {
    /// Takes the `GROUP BY` that follows DuckDB's `PIVOT t ON ...` for that pivot's own.
    pub(super) fn grouped_pivot(&mut self, select: &mut Select) -> Result<()> {
        if let ([SelectItem::Wildcard(_)], [from]) = (&select.projection[..], &mut select.from[..])
            && let (TableFactor::Pivot { .. }, []) = (&from.relation, &from.joins[..])
            && let GroupByExpr::Expressions(keys, _) = &mut select.group_by
            && !keys.is_empty()
        {
            self.reshape(&mut from.relation, Some(std::mem::take(keys)))?;
        }
        Ok(())
    }

    /// Rewrites a pivot or an unpivot. Without `groups`, a pivot groups by the columns that it does not use.
    pub(super) fn reshape(
        &mut self,
        factor: &mut TableFactor,
        groups: Option<Vec<Expr>>,
    ) -> Result<()> {
        let (rows, alias) = match factor {
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias,
            } => {
                let ([column], PivotValueSource::List(values), None) =
                    (&value_column[..], value_source, default_on_null)
                else {
                    return not_impl_err!(
                        "this form of PIVOT\nhelp: pivot on one expression, such as a || '_' || b"
                    );
                };
                let groups = match groups {
                    Some(groups) => groups,
                    None => {
                        let columns = self.columns_within(table, &[])?.0;
                        let used = [names_in(aggregate_functions), names_in(column)].concat();
                        other_columns(&columns, &used)?
                    }
                };
                let mut items: Vec<_> =
                    groups.iter().cloned().map(SelectItem::UnnamedExpr).collect();
                let is_aggregate = |name: &str| self.catalog.is_aggregate(name);
                for value in values.iter() {
                    items.extend(aggregate_functions.iter().map(|it| {
                        cell(it, column, value, aggregate_functions.len(), &is_aggregate)
                    }));
                }
                let mut rows = select_from(items, syntax::take_table(table));
                if let SetExpr::Select(select) = &mut rows {
                    select.group_by = GroupByExpr::Expressions(groups, Vec::new());
                }
                (rows, alias.take())
            }
            TableFactor::Unpivot { table, value, name, columns: listed, null_inclusion, alias } => {
                let Expr::Identifier(value) = value else {
                    return not_impl_err!("UNPIVOT into several values");
                };
                let (columns, stacked) = self.columns_within(table, listed)?;
                let used: Vec<Ident> =
                    stacked.iter().flat_map(|(_, value)| names_in(value)).collect();
                let mut items: Vec<_> = other_columns(&columns, &used)?
                    .into_iter()
                    .map(SelectItem::UnnamedExpr)
                    .collect();
                let (names, values): (Vec<_>, Vec<_>) =
                    stacked.into_iter().map(|(name, value)| (text(name), value)).unzip();
                items.push(named(call(ROWS_OF, [call("make_array", names)]), &normalized(name)));
                items.push(named(call(ROWS_OF, [call("make_array", values)]), &normalized(value)));
                let all =
                    derived(syntax::query(select_from(items, syntax::take_table(table))), None);
                let has_value = Expr::IsNotNull(Box::new(Expr::Identifier(value.clone())));
                let condition =
                    (*null_inclusion != Some(NullInclusion::IncludeNulls)).then_some(has_value);
                (syntax::select(vec![star()], vec![unjoined(all)], condition), alias.take())
            }
            _ => return Ok(()),
        };
        *factor = derived(syntax::query(rows), alias);
        Ok(())
    }

    /// The columns of a table that has not been bound, and the name and value of each that is `listed`.
    fn columns_within(
        &mut self,
        table: &TableFactor,
        listed: &[ExprWithAlias],
    ) -> Result<(Vec<Column>, Vec<Stacked>)> {
        let uses: Vec<usize> = self.common_tables.iter().map(|table| table.uses).collect();
        self.scopes.push(Scope::default());
        self.joined_tables(&mut unjoined(table.clone()))?;
        let mut chosen = Vec::new();
        for ExprWithAlias { expr, alias } in listed {
            match (first_columns_call(expr), alias) {
                (Some(columns), _) => {
                    let names = self.chosen_by(&columns)?.into_iter().map(|it| it.column.name);
                    chosen
                        .extend(names.map(|name| (name.clone(), Expr::Identifier(quoted(&name)))));
                }
                (None, Some(alias)) => chosen.push((alias.value.clone(), expr.clone())),
                (None, None) => {
                    let first = names_in(expr).into_iter().take(1).collect::<Vec<_>>();
                    let name = if first.is_empty() {
                        expr.to_string()
                    } else {
                        self.column(first)?.1.name
                    };
                    chosen.push((name, expr.clone()));
                }
            }
        }
        let scope = self.scopes.pop().unwrap_or_default();
        self.common_tables.iter_mut().zip(uses).for_each(|(table, uses)| table.uses = uses);
        Ok((scope.columns.into_iter().map(|visible| visible.column).collect(), chosen))
    }
}

/// The names of the columns that a piece of syntax reads.
fn names_in(syntax: &impl Walk) -> Vec<Ident> {
    let mut names = Vec::new();
    let _ = visit_expressions(syntax, |part| {
        match part {
            Expr::Identifier(name) => names.push(name.clone()),
            Expr::CompoundIdentifier(parts) => names.extend(parts.last().cloned()),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    names
}

/// The columns that none of `names` refers to.
fn other_columns(columns: &[Column], names: &[Ident]) -> Result<Vec<Expr>> {
    if columns.iter().any(Column::is_unknown) {
        return plan_err!(
            "the columns of this table have no names to pivot by\nhelp: name them, as in AS t(a, b)"
        );
    }
    let used =
        names.iter().map(|name| position(name, columns.iter())).collect::<Result<Vec<_>>>()?;
    let others = columns.iter().enumerate().filter(|(index, _)| !used.contains(&Some(*index)));
    Ok(others.map(|(_, column)| Expr::Identifier(quoted(&column.name))).collect())
}

/// The column of one aggregate, of the rows in which `column` has one value.
fn cell(
    aggregate: &ExprWithAlias,
    column: &Expr,
    value: &ExprWithAlias,
    aggregates: usize,
    is_aggregate: &dyn Fn(&str) -> bool,
) -> SelectItem {
    // DuckDB reads a bare word among the values as text.
    let label = match &value.expr {
        Expr::Identifier(word) => text(&word.value),
        other => other.clone(),
    };
    let mut name = match &value.alias {
        Some(alias) => alias.value.clone(),
        None => text_of(&label).map_or_else(|| label.to_string(), str::to_owned),
    };
    match &aggregate.alias {
        Some(alias) => name += &format!("_{}", alias.value),
        None if aggregates > 1 => name += &format!("_{}", aggregate.expr),
        None => {}
    }
    let is_value =
        Expr::IsNotDistinctFrom(Box::new(Expr::Nested(Box::new(column.clone()))), Box::new(label));
    let mut expr = aggregate.expr.clone();
    let _ = visit_expressions_mut(&mut expr, |part| {
        if let Expr::Function(call) = part
            && is_aggregate(&name_of(call))
        {
            let own = call.filter.take().map(Expr::Nested).into_iter();
            let both = own.fold(is_value.clone(), |a, b| binary(a, BinaryOperator::And, b));
            call.filter = Some(Box::new(both));
        }
        ControlFlow::<()>::Continue(())
    });
    named(expr, &name)
}
