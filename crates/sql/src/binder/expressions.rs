//! Binding the names in expressions.

use std::ops::ControlFlow;

use craton_dialect::syntax::{call, name_of, normalized, text};
use craton_dialect::walk::Walk;
use datafusion::common::{Result, not_impl_err};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, ObjectName, OrderByExpr, Query, SelectItem,
    Value, VisitorMut,
};

use super::from::ROW_MARK;
use super::scope::{Column, ColumnSource, Relation, only_position, position, respell};
use super::{Binder, Role, windows};
use crate::derived::VALUE;
use crate::syntax::{self, derived, qualified, quoted, select_from, table_alias};
use crate::visiting::{Step, to_result, to_step};

impl Binder<'_> {
    /// Binds the expressions and queries in any piece of syntax, in the current scope.
    pub(super) fn visit(&mut self, syntax: &mut impl Walk) -> Result<()> {
        let depth = std::mem::take(&mut self.depth);
        let step = syntax.walk_mut(self);
        self.depth = depth;
        to_result(step)
    }

    /// The innermost table in scope that has this name.
    pub(super) fn relation(&mut self, name: &str) -> Option<&mut Relation> {
        self.scopes.iter_mut().rev().find_map(|scope| scope.relation(None, name))
    }

    /// What a name stands for. It may follow a schema and a table, and be followed by the fields of a
    /// struct. One that is not found is left for DataFusion to find or report.
    ///
    /// Also returns the column, as far as that is known.
    pub(super) fn column(&mut self, mut parts: Vec<Ident>) -> Result<(Expr, Column)> {
        let is_qualified = parts.len() > 1 && self.relation(&normalized(&parts[0])).is_some();
        let mut may_be_extra = !is_qualified;
        for (level, scope) in self.scopes.iter_mut().rev().enumerate() {
            for index in 1..parts.len().min(4) {
                let schema = index.checked_sub(2).map(|before| normalized(&parts[before]));
                let Some(relation) =
                    scope.relation(schema.as_deref(), &normalized(&parts[index - 1]))
                else {
                    continue;
                };
                let found = respell(&mut parts[index], relation.columns.iter())?;
                if found.is_none() {
                    relation.extras.bind(&mut parts[index])?;
                }
                let found = found.map(|found| relation.columns[found].clone()).unwrap_or_default();
                let table = quoted(&relation.alias);
                scope.used.push(normalized(&parts[index]));
                let fields = parts.split_off(index + 1);
                let column = [table].into_iter().chain(parts.pop()).collect();
                return Ok((with_fields(Expr::CompoundIdentifier(column), fields, level), found));
            }
            if is_qualified {
                continue;
            }
            if let Some(found) = only_position(&parts[0], scope.visible())? {
                let visible = &scope.visible()[found];
                let name = visible.column.name.clone();
                // A column that was found by its other name may have namesakes.
                let is_alone =
                    || scope.visible().iter().filter(|it| it.column.name == name).count() == 1;
                let value = match (&visible.source, level) {
                    (ColumnSource::Table(_), 0) if is_alone() => {
                        Expr::Identifier(Ident::with_quote_and_span('"', parts[0].span, &name))
                    }
                    _ => visible.value(),
                };
                let column = visible.column.clone();
                scope.used.push(name);
                return Ok((with_fields(value, parts.split_off(1), level), column));
            }
            if scope.visible().iter().any(|it| it.column.is_unknown()) {
                may_be_extra = false;
                break;
            }
        }
        if !is_qualified && respell(&mut parts[0], self.scope().aliases.iter())?.is_some() {
            may_be_extra = false;
        }
        let fields = parts.split_off(1);
        if may_be_extra && let Some((column, level)) = self.extra_column(&mut parts[0])? {
            return Ok((with_fields(column, fields, level), Column::unknown()));
        }
        Ok((with_fields(Expr::Identifier(parts.remove(0)), fields, 0), Column::unknown()))
    }

    /// Binds what belongs to a call itself: its window, and an argument that is a table's whole row.
    fn call(&mut self, call: &mut Function) -> Result<()> {
        if let Some(window) = &mut call.over {
            windows::write_out(window, &self.scope().windows)?;
        }
        drop_constant_keys(call);
        if may_take_rows(call) {
            return self.rows_as_structs(call);
        }
        let is_count = name_of(call) == "count";
        let FunctionArguments::List(list) = &mut call.args else { return Ok(()) };
        let Some(FunctionArg::Unnamed(first)) = list.args.first_mut() else { return Ok(()) };
        let table = match first {
            FunctionArgExpr::QualifiedWildcard(name) => name.0.last().and_then(|it| it.as_ident()),
            FunctionArgExpr::Expr(Expr::Identifier(name)) if !self.is_column(name) => Some(&*name),
            _ => None,
        };
        let Some(relation) = table.and_then(|table| self.relation(&normalized(table))) else {
            return Ok(());
        };
        if is_count && list.duplicate_treatment == Some(DuplicateTreatment::Distinct) {
            return not_impl_err!(
                "count(DISTINCT {first})\nhelp: count the rows of SELECT DISTINCT"
            );
        }
        if is_count {
            relation.is_counted = true;
            *first = qualified(&relation.name, ROW_MARK).into();
        } else if relation.alias != relation.name {
            *first = FunctionArgExpr::QualifiedWildcard(ObjectName::from(quoted(&relation.alias)));
        }
        Ok(())
    }

    /// Makes each argument that is a table's whole row into a struct of its columns.
    fn rows_as_structs(&mut self, function: &mut Function) -> Result<()> {
        let FunctionArguments::List(list) = &mut function.args else { return Ok(()) };
        for arg in &mut list.args {
            let FunctionArg::Unnamed(arg) = arg else { continue };
            let table = match &*arg {
                FunctionArgExpr::QualifiedWildcard(name) => {
                    name.0.last().and_then(|it| it.as_ident())
                }
                FunctionArgExpr::Expr(Expr::Identifier(name)) if !self.is_column(name) => {
                    Some(name)
                }
                _ => None,
            };
            let Some(relation) = table.and_then(|table| self.relation(&normalized(table))) else {
                continue;
            };
            if relation.columns.iter().any(Column::is_unknown) {
                return not_impl_err!(
                    "the row of {arg}, whose columns have no names\nhelp: name them, as in AS t(a, b)"
                );
            }
            let member =
                |column: &Column| [text(&column.name), qualified(&relation.name, &column.name)];
            let row = call("named_struct", relation.columns.iter().flat_map(member));
            // Where an outer join found no row, the whole row is NULL.
            let has_row = qualified(&relation.name, ROW_MARK);
            relation.is_counted = true;
            *arg = call("if", [has_row, row, Expr::value(Value::Null)]).into();
        }
        Ok(())
    }

    pub(super) fn is_column(&self, name: &Ident) -> bool {
        let columns = self.scopes.iter().flat_map(|scope| scope.visible()).map(|it| &it.column);
        !matches!(position(name, columns), Ok(None))
    }

    /// Makes `(a, b) IN (SELECT x, y ...)` compare one struct with another, since DataFusion allows
    /// such a subquery only one column.
    fn pack_rows(&mut self, probe: &mut Expr, subquery: &mut Query) {
        let Expr::Tuple(values) = probe else { return };
        let names: Vec<String> = (0..values.len()).map(|index| format!("c{index}")).collect();
        *probe = call("struct", std::mem::take(values));
        let alias = self.new_alias("");
        let row = call("struct", names.iter().map(|name| qualified(&alias, name)));
        let rows = derived(syntax::take_query(subquery), Some(table_alias(&alias, &names)));
        *subquery = syntax::query(select_from(vec![SelectItem::UnnamedExpr(row)], rows));
    }
}

/// A number in an aggregate's `ORDER BY` is a constant, which must not outrank the other keys.
/// DataFusion would take it for the position of an argument.
fn drop_constant_keys(call: &mut Function) {
    let FunctionArguments::List(list) = &mut call.args else { return };
    let is_constant = |key: &OrderByExpr| matches!(key.expr, Expr::Value(_));
    for clause in &mut list.clauses {
        if let FunctionArgumentClause::OrderBy(keys) = clause
            && !keys.iter().all(is_constant)
        {
            keys.retain(|key| !is_constant(key));
        }
    }
}

/// Whether an argument of this call may be a table's whole row, which it then takes as a struct.
pub(super) fn may_take_rows(call: &Function) -> bool {
    let name = name_of(call).replacen("jsonb", "json", 1);
    let names = [
        "row_to_json",
        "to_json",
        "json_agg",
        "json_object_agg",
        "json_build_object",
        "json_build_array",
        "st_asgeojson",
    ];
    names.contains(&name.as_str())
}

/// The named fields, one inside another, of a column that is `level` queries further out.
fn with_fields(column: Expr, fields: Vec<Ident>, level: usize) -> Expr {
    match column {
        column if fields.is_empty() => column,
        Expr::Identifier(name) => Expr::CompoundIdentifier([vec![name], fields].concat()),
        Expr::CompoundIdentifier(parts) if level == 0 => {
            Expr::CompoundIdentifier([parts, fields].concat())
        }
        column => (fields.iter())
            .fold(column, |record, field| call("get_field", [record, text(normalized(field))])),
    }
}

/// Takes the names out of an access such as `t.list[1].field`, where they would pass for columns.
fn separate_names(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    if let Expr::Identifier(first) = root {
        let mut parts = vec![first.clone()];
        while let Some(AccessExpr::Dot(Expr::Identifier(next))) = chain.first() {
            parts.push(next.clone());
            chain.remove(0);
        }
        if parts.len() > 1 {
            *root = Expr::CompoundIdentifier(parts);
        }
    }
    for access in chain {
        if let AccessExpr::Dot(Expr::Identifier(field)) = access {
            *access = AccessExpr::Dot(text(normalized(field)));
        }
    }
}

impl VisitorMut for Binder<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        self.depth += 1;
        if self.depth > 1 {
            return ControlFlow::Continue(());
        }
        to_step(self.query(query, Role::Subquery).map(|columns| {
            self.last_subquery = columns.first().and_then(|column| column.exactness);
        }))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Step {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Step {
        if self.depth > 0 {
            return ControlFlow::Continue(());
        }
        self.mark_numerics(expr);
        match expr {
            Expr::Function(call) => return to_step(self.call(call)),
            Expr::Lambda(lambda) => self.rename_parameter(lambda),
            Expr::CompoundFieldAccess { root, access_chain } => {
                // `(t).column` is `t.column`.
                if let Expr::Nested(inner) = &**root
                    && matches!(&**inner, Expr::Identifier(name) if !self.is_column(name))
                {
                    *root = inner.clone();
                }
                separate_names(root, access_chain);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Step {
        let parts = match expr {
            _ if self.depth > 0 => return ControlFlow::Continue(()),
            Expr::Identifier(name) => vec![name.clone()],
            Expr::CompoundIdentifier(parts) => std::mem::take(parts),
            Expr::Subquery(subquery) => {
                super::mark(subquery, VALUE);
                return ControlFlow::Continue(());
            }
            Expr::Function(_) => {
                self.unmark_subquery(expr);
                return ControlFlow::Continue(());
            }
            Expr::InSubquery { expr: probe, subquery, .. } => {
                self.pack_rows(probe, subquery);
                return ControlFlow::Continue(());
            }
            Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => {
                if let Expr::Subquery(subquery) = &mut **right {
                    self.pack_rows(left, subquery);
                }
                return ControlFlow::Continue(());
            }
            _ => return ControlFlow::Continue(()),
        };
        to_step(self.column(parts).map(|(bound, _)| *expr = bound))
    }
}
