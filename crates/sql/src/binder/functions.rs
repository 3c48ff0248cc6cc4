//! Functions in `FROM`, which may read the tables before them.

use craton_dialect::sets::{self, ROWS_OF};
use craton_dialect::syntax::{call, normalized, text};
use craton_dialect::walk::visit_expressions;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArguments, SelectItem, SetExpr, TableFactor,
};

use super::Binder;
use super::from::last_part;
use crate::syntax::{self, derived, named, number, qualified, select_from, table_alias};

const ORDINALITY: &str = "ordinality";

impl Binder<'_> {
    /// Makes a call into a lateral subquery with the call in its select list, where DataFusion has no
    /// table for it. Returns another name for its first column, if that has one.
    pub(super) fn function_as_subquery(
        &mut self,
        factor: &mut TableFactor,
    ) -> Result<Option<String>> {
        let (name, calls, alias, has_ordinality) = match factor {
            TableFactor::UNNEST { array_exprs, alias, with_ordinality: true, .. } => {
                let unnest = |list: &Expr| call(ROWS_OF, [call("array_leaves", [list.clone()])]);
                ("unnest".to_owned(), array_exprs.iter().map(unnest).collect(), alias, true)
            }
            TableFactor::Table { name, args: Some(args), alias, with_ordinality, .. } => (
                last_part(name),
                vec![with_arguments(&last_part(name), &args.args)],
                alias,
                *with_ordinality,
            ),
            TableFactor::Function { name, args, alias, with_ordinality, .. } => (
                last_part(name),
                vec![with_arguments(&last_part(name), args)],
                alias,
                *with_ordinality,
            ),
            _ => return Ok(None),
        };
        if self.catalog.table_functions.contains(&name) {
            // DataFusion's series is streamed, but takes only constants.
            let is_series = matches!(name.as_str(), "generate_series" | "range");
            if !is_series || !(has_ordinality || calls.iter().any(reads_rows)) {
                return Ok(None);
            }
        }
        let alias = alias.take().unwrap_or_else(|| table_alias(&name, &[]));
        if alias.columns.iter().any(|column| column.data_type.is_some()) {
            return plan_err!(
                "the columns of {name} cannot be given types\nhelp: cast them in the select list"
            );
        }
        let calls: Vec<Expr> = match name.as_str() {
            "range" => calls.into_iter().map(|list| call(ROWS_OF, [list])).collect(),
            _ => calls,
        };
        let gives_rows = matches!(name.as_str(), "unnest" | "range") || sets::returns_rows(&name);
        let inner = self.new_alias(&name);
        let rows = if has_ordinality && gives_rows {
            self.numbered(calls.clone())
        } else {
            let ordinality = has_ordinality.then(|| named(number(1), ORDINALITY));
            syntax::select(values(calls.clone()).chain(ordinality).collect(), Vec::new(), None)
        };

        let own_name = normalized(&alias.name);
        let first_name = sets::fixed_column(&name).unwrap_or(&own_name);
        let value = |index: usize| qualified(&inner, &value_name(index));
        let mut columns: Vec<SelectItem> = match sets::record_fields(&name) {
            Some(fields) => {
                fields.iter().map(|it| named(call("get_field", [value(0), text(it)]), it)).collect()
            }
            None => (0..calls.len()).map(|index| named(value(index), first_name)).collect(),
        };
        let alternate = match name.as_str() {
            "generate_series" | "range" => Some("value".to_owned()),
            _ => (columns.len() == 1).then_some(own_name),
        };
        columns.extend(has_ordinality.then(|| named(qualified(&inner, ORDINALITY), ORDINALITY)));
        let rows = derived(syntax::query(rows), Some(table_alias(&inner, &[])));
        let subquery = Box::new(syntax::query(select_from(columns, rows)));
        *factor =
            TableFactor::Derived { lateral: true, subquery, alias: Some(alias), sample: None };
        Ok(alternate)
    }

    /// The rows of set-returning `calls`, side by side, and their numbers from 1.
    fn numbered(&mut self, calls: Vec<Expr>) -> SetExpr {
        let alias = self.new_alias("");
        let lists: Vec<Expr> =
            (0..calls.len()).map(|index| qualified(&alias, &value_name(index))).collect();
        let whole = values(calls.into_iter().map(|rows| call("array_of_rows", [rows])).collect());
        let whole = syntax::query(syntax::select(whole.collect(), Vec::new(), None));
        let longest = call("greatest", lists.iter().map(|list| call("len", [list.clone()])));
        let ordinality = named(call("generate_series", [number(1), longest]), ORDINALITY);
        let members = values(lists.into_iter().map(|list| call(ROWS_OF, [list])).collect());
        select_from(
            members.chain([ordinality]).collect(),
            derived(whole, Some(table_alias(&alias, &[]))),
        )
    }
}

fn value_name(index: usize) -> String {
    format!("value {index}")
}

fn values(calls: Vec<Expr>) -> impl Iterator<Item = SelectItem> {
    calls.into_iter().enumerate().map(|(index, call)| named(call, &value_name(index)))
}

fn with_arguments(name: &str, args: &[FunctionArg]) -> Expr {
    let mut called = call(name, []);
    if let Expr::Function(function) = &mut called
        && let FunctionArguments::List(list) = &mut function.args
    {
        list.args = args.to_vec();
    }
    called
}

/// Whether a call names a column or has a subquery.
fn reads_rows(call: &Expr) -> bool {
    use std::ops::ControlFlow::{Break, Continue};
    let found = visit_expressions(call, |part| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_) => Break(()),
        _ => Continue(()),
    });
    found.is_break()
}
