//! Finding out whether a statement uses columns that it does not name.

use std::ops::ControlFlow;

use craton_dialect::walk::Walk;
use datafusion::sql::sqlparser::ast::{
    Expr, Join, JoinConstraint, Select, SelectItem, Statement, Visitor,
};

use super::expressions::may_take_rows;
use super::from::constraint_of;

/// Whether the statement could use a column without naming it: by `*`, a whole row or a natural join.
pub fn uses_every_column(statement: &Statement) -> bool {
    struct Finder;
    impl Visitor for Finder {
        type Break = ();

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            let takes_row = matches!(expr, Expr::Function(call) if may_take_rows(call));
            if takes_row { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }

        fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
            let is_wildcard = |item| {
                matches!(item, &SelectItem::Wildcard(_) | &SelectItem::QualifiedWildcard(..))
            };
            let is_natural = |join: &Join| {
                matches!(
                    constraint_of(&mut join.join_operator.clone()),
                    Some(JoinConstraint::Natural)
                )
            };
            let joins_naturally = select.from.iter().flat_map(|from| &from.joins).any(is_natural);
            if select.projection.is_empty()
                || select.projection.iter().any(is_wildcard)
                || joins_naturally
            {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
    }
    statement.walk(&mut Finder).is_break()
}
