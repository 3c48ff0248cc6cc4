//! Refusing what is within the parser's limit on depth, but would take too long to plan.

use std::ops::ControlFlow;

use craton_dialect::syntax::name_of;
use craton_dialect::walk::Walk;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, OrderByKind, Query, Select,
    SetExpr, Statement, Visitor,
};

use crate::visiting::{Step, to_result};

/// DataFusion compares each item of these lists with every other.
const MAX_LIST: usize = 10_000;
/// DataFusion orders joins in cubic time.
const MAX_TABLES: usize = 256;
/// Set operations that are not one union each add several levels to the plan.
const MAX_SET_DEPTH: usize = 250;
const MAX_CUBE: usize = 12;
/// DataFusion's work doubles with each level of [`tested_operands`].
const MAX_TESTED_DEPTH: usize = 12;

/// Checks a statement whose chains have been balanced.
pub(crate) fn check(statement: &Statement) -> Result<()> {
    to_result(statement.walk(&mut Checker::default()))
}

fn at_most(most: usize, count: usize, what: &str) -> Step {
    if count <= most {
        return ControlFlow::Continue(());
    }
    ControlFlow::Break(plan_datafusion_err!(
        "the statement has more than {most} {what}\n\
         help: do a part of it first, with CREATE TABLE name AS ..."
    ))
}

#[derive(Default)]
struct Checker {
    /// For each enclosing expression, how many tested operands it lies within, and its own.
    /// Those are addresses, which are only compared.
    enclosing: Vec<(usize, Vec<*const Expr>)>,
}

impl Visitor for Checker {
    type Break = datafusion::error::DataFusionError;

    fn pre_visit_query(&mut self, query: &Query) -> Step {
        if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|by| &by.kind) {
            at_most(MAX_LIST, keys.len(), "keys in one ORDER BY")?;
        }
        let mut unseen = vec![(&*query.body, 0)];
        while let Some((body, depth)) = unseen.pop() {
            at_most(MAX_SET_DEPTH, depth, "set operations of mixed kinds in one chain")?;
            if let SetExpr::SetOperation { left, right, .. } = body {
                unseen.extend([(&**left, depth + 1), (&**right, depth + 1)]);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> Step {
        if let GroupByExpr::Expressions(keys, _) = &select.group_by {
            at_most(MAX_LIST, keys.len(), "keys in one GROUP BY")?;
        }
        at_most(MAX_LIST, select.projection.len(), "items in one select list")?;
        let tables = select.from.iter().map(|table| 1 + table.joins.len()).sum();
        at_most(MAX_TABLES, tables, "tables in one FROM")
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> Step {
        match expr {
            Expr::Cube(sets) => at_most(MAX_CUBE, sets.len(), "keys in one CUBE")?,
            Expr::Tuple(values) => at_most(MAX_LIST, values.len(), "values in one row")?,
            _ => at_most(MAX_LIST, arguments(expr).len(), "arguments in one call")?,
        }
        let depth = self.enclosing.last().map_or(0, |(depth, tested)| {
            depth + usize::from(tested.binary_search(&std::ptr::from_ref(expr)).is_ok())
        });
        let mut tested: Vec<_> =
            tested_operands(expr).into_iter().map(std::ptr::from_ref).collect();
        tested.sort_unstable();
        self.enclosing.push((depth, tested));
        at_most(
            MAX_TESTED_DEPTH,
            depth,
            "levels of WHEN, BETWEEN, IN or coalesce that test each other",
        )
    }

    fn post_visit_expr(&mut self, _: &Expr) -> Step {
        self.enclosing.pop();
        ControlFlow::Continue(())
    }
}

fn arguments(expr: &Expr) -> Vec<&Expr> {
    let Expr::Function(call) = expr else { return Vec::new() };
    let FunctionArguments::List(list) = &call.args else { return Vec::new() };
    let values = list.args.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    values.collect()
}

fn is_coalesce(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => is_coalesce(inner),
        Expr::Function(call) => ["coalesce", "ifnull", "nvl"].contains(&name_of(call).as_str()),
        _ => false,
    }
}

/// The operands of `expr` that DataFusion copies, or walks more than once.
fn tested_operands(expr: &Expr) -> Vec<&Expr> {
    let is_plain = |value: &Expr| {
        matches!(value, Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_))
    };
    match expr {
        Expr::Case { operand: None, conditions, .. } => {
            conditions.iter().map(|branch| &branch.condition).collect()
        }
        Expr::Between { expr, .. } | Expr::InList { expr, .. } => vec![expr],
        // The planner merges a call with those that are its arguments, and need not copy an
        // argument whose fallbacks cannot fail.
        Expr::Function(_) if is_coalesce(expr) => {
            let mut values = arguments(expr);
            let last_fallible = values.iter().rposition(|value| !is_plain(value));
            values.truncate(last_fallible.unwrap_or(0));
            values.retain(|value| !is_coalesce(value));
            values
        }
        _ => Vec::new(),
    }
}
