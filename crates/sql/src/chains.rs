//! Balancing long chains of `AND`, `OR` and `UNION`. They print and mean the same afterwards.

use std::ops::ControlFlow;

use craton_dialect::balanced::balanced;
use craton_dialect::syntax::take;
use craton_dialect::walk::Walk;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, SetExpr, SetOperator, SetQuantifier, Statement, VisitorMut,
};

use crate::syntax::take_body;

/// A chain of more terms is balanced. No branch of a balanced tree is as long.
const LONG_CHAIN: usize = 32;

pub(crate) fn balance(statement: &mut Statement) {
    let _ = statement.walk_mut(&mut Balancer);
}

struct Balancer;

impl VisitorMut for Balancer {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr {
            let op = op.clone();
            balance_conditions(expr, &op);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        // The last operand stays apart from the others, since it may be the recursive one.
        let mut rest = &mut *query.body;
        while let SetExpr::SetOperation { left, .. } = rest {
            balance_unions(left);
            rest = left;
        }
        ControlFlow::Continue(())
    }
}

fn balance_conditions(chain: &mut Expr, operator: &BinaryOperator) {
    let links = std::iter::successors(Some(&*chain), |link| match link {
        Expr::BinaryOp { left, op, .. } if op == operator => Some(left),
        _ => None,
    });
    if links.count() <= LONG_CHAIN {
        return;
    }
    let mut terms = Vec::new();
    let mut rest = take(chain);
    loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == *operator => {
                terms.push(*right);
                rest = *left;
            }
            first => break terms.push(first),
        }
    }
    terms.reverse();
    let join = |left, right| Expr::BinaryOp {
        left: Box::new(left),
        op: operator.clone(),
        right: Box::new(right),
    };
    if let Some(tree) = balanced(terms, &join) {
        *chain = tree;
    }
}

/// The quantifier of a union by position.
fn union_quantifier(body: &SetExpr) -> Option<SetQuantifier> {
    use SetQuantifier::{All, Distinct, None as Plain};
    match body {
        SetExpr::SetOperation {
            op: SetOperator::Union,
            set_quantifier: quantifier @ (All | Distinct | Plain),
            ..
        } => Some(*quantifier),
        _ => None,
    }
}

fn balance_unions(chain: &mut SetExpr) {
    let Some(set_quantifier) = union_quantifier(chain) else { return };
    let is_link = |body: &SetExpr| union_quantifier(body) == Some(set_quantifier);
    let links = std::iter::successors(Some(&*chain), |link| match link {
        SetExpr::SetOperation { left, .. } if is_link(link) => Some(left),
        _ => None,
    });
    if links.count() <= LONG_CHAIN {
        return;
    }
    let mut operands = Vec::new();
    let mut rest = Box::new(take_body(chain));
    while is_link(&rest)
        && let SetExpr::SetOperation { left, right, .. } = &mut *rest
    {
        operands.push(take_body(right));
        *rest = take_body(left);
    }
    operands.push(*rest);
    operands.reverse();
    let join = |left, right| SetExpr::SetOperation {
        op: SetOperator::Union,
        set_quantifier,
        left: Box::new(left),
        right: Box::new(right),
    };
    if let Some(tree) = balanced(operands, &join) {
        *chain = tree;
    }
}
