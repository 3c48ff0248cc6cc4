//! Columns of a file that can be named but are no part of `*`, as GeoParquet's covering column is.
//!
//! A table one of whose extra columns is named reads a wider plan of its file, and the wildcards
//! beside it are spelled out. A name means an extra column only if it can mean nothing else.

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Expr, Ident, TableFactor};

use super::scope::{Column, Relation, respell};
use super::{Binder, Catalog};
use crate::placeholders::placeholder;
use crate::syntax::{only_ident, qualified};

/// The extra columns of one table.
#[derive(Default)]
pub(super) struct Extras {
    columns: Vec<Column>,
    pub are_named: bool,
}

impl Extras {
    /// Quotes `name` as the extra column that it means, and returns whether there is one.
    pub fn bind(&mut self, name: &mut Ident) -> Result<bool> {
        let is_found = respell(name, self.columns.iter())?.is_some();
        self.are_named |= is_found;
        Ok(is_found)
    }
}

fn wide_key(key: &str) -> String {
    format!("{key} with its extra columns")
}

impl Catalog {
    /// Adds the plan of a table function's call, and any `wide` one that has extra columns after the others.
    pub fn add_call(&mut self, key: String, plan: LogicalPlan, wide: Option<LogicalPlan>) {
        self.planned.0.extend(wide.map(|wide| (wide_key(&key), wide)));
        self.planned.0.insert(key, plan);
    }

    /// Does as [`Self::add_view`], for a table that may also have a `wide` plan.
    pub fn add_wide_view(
        &mut self,
        name: TableReference,
        plan: LogicalPlan,
        wide: Option<LogicalPlan>,
    ) -> Result<()> {
        self.add_view(name.clone(), plan)?;
        if let Some(wide) = wide {
            let key = wide_key(&self.views[&name]);
            self.planned.0.insert(key, LogicalPlanBuilder::from(wide).alias(name)?.build()?);
        }
        Ok(())
    }

    /// The extra columns of `factor`, which has none if its alias renames its columns.
    pub(super) fn extras_of(&self, factor: &TableFactor) -> Option<Extras> {
        let TableFactor::Table { name, alias, .. } = factor else { return None };
        let shown = self.planned.get(name)?.schema().fields().len();
        let wide = self.planned.0.get(&wide_key(&only_ident(name)?.value))?;
        let fields = wide.schema().fields()[shown..].iter();
        let columns = fields.map(|field| Column::named(field.name().clone())).collect();
        let is_renamed = alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
        (!is_renamed).then_some(Extras { columns, are_named: false })
    }
}

impl Binder<'_> {
    /// The extra column that a bare `name` means, and how many queries further out its table is.
    pub(super) fn extra_column(&mut self, name: &mut Ident) -> Result<Option<(Expr, usize)>> {
        for (level, scope) in self.scopes.iter_mut().rev().enumerate() {
            let mut found = None;
            for relation in &mut scope.relations[scope.hidden.relations..] {
                if relation.extras.bind(name)?
                    && found.replace(qualified(&relation.alias, &name.value)).is_some()
                {
                    let name = &name.value;
                    return plan_err!(
                        "the column {name} is ambiguous, as several tables have one\n\
                         help: write its table before it, as in t.{name}"
                    );
                }
            }
            if let Some(column) = found {
                return Ok(Some((column, level)));
            }
        }
        Ok(None)
    }
}

/// Points `factor` at the wide plan of its file, if an extra column of its `relation` is named.
pub(super) fn widen(factor: &mut TableFactor, relation: &Relation) {
    if relation.extras.are_named
        && let TableFactor::Table { name, .. } = factor
        && let Some(key) = only_ident(name)
    {
        *name = placeholder(&wide_key(&key.value));
    }
}
