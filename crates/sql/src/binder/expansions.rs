//! The items of a select list that stand for several columns: `(record).*` and DuckDB's `COLUMNS`.

use std::ops::ControlFlow;

use craton_dialect::sets::record_fields;
use craton_dialect::syntax::{argument_of, call, name_of, normalized, text, text_of, unwrapped};
use craton_dialect::walk::{visit_expressions, visit_expressions_mut};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName,
    ObjectNamePart, SelectItem, SelectItemQualifiedWildcardKind as Before,
    WildcardAdditionalOptions,
};
use regex_automata::meta::Regex;

use super::Binder;
use super::select_list::Output;
use crate::syntax::named;

impl Binder<'_> {
    /// Replaces each item that stands for several columns with one item for each.
    pub(super) fn expand_items(&mut self, items: &mut Vec<SelectItem>) -> Result<()> {
        for item in std::mem::take(items) {
            match item {
                SelectItem::QualifiedWildcard(before, options) => {
                    items.extend(self.fields_as_items(before, options)?);
                }
                SelectItem::UnnamedExpr(ref expr) | SelectItem::ExprWithAlias { ref expr, .. } => {
                    let Some(columns) = first_columns_call(expr) else {
                        items.push(item);
                        continue;
                    };
                    // A name that was made up from the item's SQL has no position in the statement's text.
                    let alias = match &item {
                        SelectItem::ExprWithAlias { alias, .. } if alias.span.start.line > 0 => {
                            Some(alias)
                        }
                        _ => None,
                    };
                    for Output { column, value, .. } in self.chosen_by(&columns)? {
                        let name = alias.map_or(column.name.clone(), |it| {
                            it.value.replace(r"\0", &column.name)
                        });
                        items.push(named(with_column(expr.clone(), &columns, &value), &name));
                    }
                }
                other => items.push(other),
            }
        }
        Ok(())
    }

    /// The fields of `x.*`, where `x` is a struct. If it is a table, the item stays.
    fn fields_as_items(
        &mut self,
        before: Before,
        options: WildcardAdditionalOptions,
    ) -> Result<Vec<SelectItem>> {
        let record = match &before {
            Before::Expr(record) => unwrapped(record).clone(),
            Before::ObjectName(name) => {
                let mut parts: Vec<Ident> =
                    name.0.iter().filter_map(ObjectNamePart::as_ident).cloned().collect();
                if parts.len() == 1 {
                    Expr::Identifier(parts.remove(0))
                } else {
                    Expr::CompoundIdentifier(parts)
                }
            }
        };
        let last = match &record {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        let table = last.filter(|name| self.relation(&normalized(name)).is_some());
        let fields = self.fields_of(&record)?;
        match (before, table) {
            (before @ Before::ObjectName(_), table) if table.is_some() || fields.is_empty() => {
                return Ok(vec![SelectItem::QualifiedWildcard(before, options)]);
            }
            (_, Some(table)) if fields.is_empty() => {
                let table = Before::ObjectName(ObjectName::from(table.clone()));
                return Ok(vec![SelectItem::QualifiedWildcard(table, options)]);
            }
            _ if fields.is_empty() || !options.to_string().is_empty() => {
                return plan_err!(
                    "cannot list the fields of ({record}).*{options}\nhelp: name each, as in ({record}).field"
                );
            }
            _ => {}
        }
        Ok(fields
            .iter()
            .map(|it| named(call("get_field", [record.clone(), text(it)]), it))
            .collect())
    }

    /// The names of the fields of an expression that has not been bound, if it is known to be a struct.
    pub(super) fn fields_of(&mut self, expr: &Expr) -> Result<Vec<String>> {
        let parts = match unwrapped(expr) {
            Expr::Identifier(name) => vec![name.clone()],
            Expr::CompoundIdentifier(parts) => parts.clone(),
            Expr::Dictionary(members) => {
                return Ok(members.iter().map(|it| it.key.value.clone()).collect());
            }
            Expr::Function(function) if name_of(function) == "unnest" => {
                let list = argument_of("unnest", &mut Expr::Function(function.clone())).cloned();
                return list.map_or(Ok(Vec::new()), |list| self.fields_of(&list));
            }
            Expr::Function(function) => {
                return Ok(record_fields(&name_of(function)).unwrap_or_default());
            }
            _ => return Ok(Vec::new()),
        };
        let last = parts.last().map(|name| name.value.clone()).unwrap_or_default();
        let (_, column) = self.column(parts)?;
        Ok(if column.name.eq_ignore_ascii_case(&last) { column.fields } else { Vec::new() })
    }

    /// The columns in scope that a call of `COLUMNS` chooses.
    pub(super) fn chosen_by(&mut self, call: &Function) -> Result<Vec<Output>> {
        let usage = || {
            plan_datafusion_err!(
                "COLUMNS takes *, * EXCLUDE (...), a regular expression or a list of names"
            )
        };
        let FunctionArguments::List(list) = &call.args else { return Err(usage()) };
        let [FunctionArg::Unnamed(choice)] = &list.args[..] else { return Err(usage()) };
        let mut options = match choice {
            FunctionArgExpr::WildcardWithOptions(options) => options.clone(),
            _ => WildcardAdditionalOptions::default(),
        };
        let visible = match choice {
            FunctionArgExpr::QualifiedWildcard(table) => self.columns_of(&mut table.clone()),
            _ => self.scope().columns.clone(),
        };
        let mut columns = self.wildcard(visible, &mut options)?;
        match choice {
            FunctionArgExpr::Expr(Expr::Array(names)) => {
                let names =
                    names.elem.iter().map(text_of).collect::<Option<Vec<_>>>().ok_or_else(usage)?;
                let is_named = |it: &Output, name: &str| it.column.name.eq_ignore_ascii_case(name);
                if let Some(missing) =
                    names.iter().find(|name| !columns.iter().any(|it| is_named(it, name)))
                {
                    return plan_err!("there is no column {missing}");
                }
                columns.retain(|it| names.iter().any(|name| is_named(it, name)));
            }
            FunctionArgExpr::Expr(pattern) => {
                let pattern = text_of(pattern).ok_or_else(usage)?;
                let invalid_pattern =
                    |_| plan_datafusion_err!("'{pattern}' is no regular expression");
                let regex = Regex::new(pattern).map_err(invalid_pattern)?;
                columns.retain(|it| regex.is_match(&it.column.name));
            }
            _ => {}
        }
        if columns.is_empty() || columns.iter().any(|it| it.column.is_unknown()) {
            return plan_err!("{call} finds no column that has a name");
        }
        Ok(columns)
    }
}

/// The first call of `COLUMNS` in `expr`, unless `expr` has a subquery, to which that may belong.
pub(super) fn first_columns_call(expr: &Expr) -> Option<Function> {
    let found = visit_expressions(expr, |part| match part {
        Expr::Function(call) if name_of(call) == "columns" => {
            ControlFlow::Break(Some(call.clone()))
        }
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => {
            ControlFlow::Break(None)
        }
        _ => ControlFlow::Continue(()),
    });
    found.break_value().flatten()
}

fn with_column(mut expr: Expr, columns: &Function, column: &Expr) -> Expr {
    let _ = visit_expressions_mut(&mut expr, |part| {
        if matches!(part, Expr::Function(call) if call == columns) {
            *part = column.clone();
        }
        ControlFlow::<()>::Continue(())
    });
    expr
}
