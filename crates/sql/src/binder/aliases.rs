//! An alias that is used later in its select list, or in `WHERE`, as DuckDB allows.
//!
//! A column of any table in scope comes first, so no statement of PostgreSQL's changes its meaning.

use std::ops::ControlFlow;

use craton_dialect::syntax::{name_of, normalized};
use craton_dialect::walk::{Walk, visit_expressions};
use datafusion::common::{Result, plan_err};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{Expr, Query, Select, SelectItem, VisitorMut};

use super::Binder;
use crate::visiting::{Step, to_result, to_step};

/// The most nodes that may be copied for one select list. Aliases that each use the one before twice
/// would otherwise grow without bound.
const MAX_COPIED: usize = 100_000;

impl Binder<'_> {
    /// Replaces each use of an alias with its expression.
    pub(super) fn substitute_aliases(&mut self, select: &mut Select) -> Result<()> {
        let columns = self.scopes.iter().flat_map(|scope| scope.visible());
        if columns.into_iter().any(|it| it.column.is_unknown()) {
            return Ok(());
        }
        let mut substitute = Substitute { aliases: Vec::new(), hidden: 0, copied: 0 };
        for item in &mut select.projection {
            if !substitute.aliases.is_empty() {
                to_result(item.walk_mut(&mut substitute))?;
            }
            // A name that was made up from the item's SQL has no position in the statement's text.
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && alias.span.start.line > 0
                && !self.is_column(alias)
            {
                substitute.aliases.push((normalized(alias), expr.clone()));
            }
        }
        to_result(select.selection.walk_mut(&mut substitute))
    }
}

struct Substitute {
    aliases: Vec<(String, Expr)>,
    /// How many subqueries and lambdas, which have names of their own, are around the current expression.
    hidden: usize,
    copied: usize,
}

impl Substitute {
    fn replace(&mut self, expr: &mut Expr) -> Result<()> {
        let Expr::Identifier(name) = expr else { return Ok(()) };
        let name = normalized(name);
        let Some((_, value)) = self.aliases.iter().rfind(|(alias, _)| *alias == name) else {
            return Ok(());
        };
        let is_unrepeatable = visit_expressions(value, |part| {
            self.copied += 1;
            let is_drawn = matches!(part, Expr::Function(call)
                if matches!(name_of(call).as_str(), "random" | "rand" | "uuid" | "gen_random_uuid"));
            if is_drawn || self.copied > MAX_COPIED {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        if is_unrepeatable.is_break() {
            return plan_err!(
                "the alias {name} cannot be used in its own query, as its value is random or too long to repeat\n\
                 help: compute it in a subquery"
            );
        }
        *expr = Expr::Nested(Box::new(value.clone()));
        Ok(())
    }
}

impl VisitorMut for Substitute {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> Step {
        self.hidden += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Step {
        self.hidden -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Step {
        // The names after a dot are those of fields.
        self.hidden +=
            usize::from(matches!(expr, Expr::Lambda(_) | Expr::CompoundFieldAccess { .. }));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Step {
        self.hidden -=
            usize::from(matches!(expr, Expr::Lambda(_) | Expr::CompoundFieldAccess { .. }));
        to_step(match expr {
            _ if self.hidden > 0 => Ok(()),
            Expr::CompoundFieldAccess { root, .. } => match &mut **root {
                Expr::Nested(inner) => self.replace(inner),
                root => self.replace(root),
            },
            other => self.replace(other),
        })
    }
}
