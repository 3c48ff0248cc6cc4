//! The parameters of lambdas, which hide any column of their name.

use std::ops::ControlFlow;

use craton_dialect::syntax::{call, normalized, text};
use craton_dialect::walk::visit_expressions_mut;
use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, LambdaFunction, OneOrManyWithParens};

use super::Binder;
use crate::syntax::quoted;

impl Binder<'_> {
    /// Gives the parameter a name that nothing else has.
    pub(super) fn rename_parameter(&mut self, lambda: &mut LambdaFunction) {
        let OneOrManyWithParens::One(parameter) = &mut lambda.params else { return };
        let old = normalized(&parameter.name);
        let new = quoted(&self.new_alias(&old));
        parameter.name = new.clone();
        let _ = visit_expressions_mut(&mut lambda.body, |part| {
            match part {
                Expr::Identifier(name) if normalized(name) == old => *name = new.clone(),
                Expr::CompoundIdentifier(parts)
                    if parts.first().is_some_and(|it| normalized(it) == old) =>
                {
                    let field = |record, name| call("get_field", [record, text(normalized(name))]);
                    *part = parts[1..].iter().fold(Expr::Identifier(new.clone()), field);
                }
                // A field of that name and the parameter of an inner lambda were passed on the way here.
                Expr::CompoundFieldAccess { access_chain, .. } => {
                    for access in access_chain {
                        if matches!(access, AccessExpr::Dot(Expr::Identifier(name)) if *name == new)
                        {
                            *access = AccessExpr::Dot(text(&old));
                        }
                    }
                }
                Expr::Lambda(LambdaFunction {
                    params: OneOrManyWithParens::One(inner), ..
                }) if normalized(&inner.name) == old => {
                    inner.name = new.clone();
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    }
}
