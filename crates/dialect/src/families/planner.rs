//! Consulting the type families while DataFusion plans SQL.
//!
//! A result's columns are typed as its SQL is planned, so a rule that changes a type must run then.
//! The only hook of DataFusion's that sees both a planned expression and its operands' types is the
//! one for binary operators. So each expression is wrapped in a dummy operator, which this planner
//! removes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Value};

use crate::families::FAMILIES;
use crate::families::family::Scope;
use crate::syntax::{call, take};

/// The dummy operator. `expr OP NULL` is planned as `expr`, rewritten by the type families.
const PLANNED: &str = "as planned";

/// Wraps an expression so that a [`DialectPlanner`] sees it. Nothing may read the syntax afterwards.
pub fn mark_for_planning(expr: &mut ast::Expr) {
    use ast::Expr::*;
    // DataFusion plans the members of an array literal where no enclosing query is in sight.
    if let Array(array) = expr
        && !array.elem.is_empty()
    {
        *expr = call("make_array", std::mem::take(&mut array.elem));
    }
    let is_structure = matches!(
        expr,
        Identifier(_)
            | CompoundIdentifier(_)
            | Value(_)
            | Nested(_)
            | Tuple(_)
            | Lambda(_)
            | Rollup(_)
            | Cube(_)
            | GroupingSets(_)
            | Wildcard(_)
            | QualifiedWildcard(..)
            | Subquery(_)
            | Exists { .. }
            | BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }
    );
    if !is_structure {
        *expr = Nested(Box::new(BinaryOp {
            left: Box::new(take(expr)),
            op: BinaryOperator::Custom(PLANNED.to_owned()),
            right: Box::new(ast::Expr::value(self::Value::Null)),
        }));
    }
}

/// Plans the expressions of one statement, under the session's settings.
#[derive(Debug, Clone)]
pub struct DialectPlanner {
    options: Arc<ConfigOptions>,
}

impl DialectPlanner {
    /// A planner for a session with these settings.
    pub fn new(options: Arc<ConfigOptions>) -> Self {
        Self { options }
    }

    /// The session's settings, with its time zone.
    pub(crate) fn options(&self) -> &ConfigOptions {
        &self.options
    }

    /// Gives the outermost operation of `expr` PostgreSQL's meaning.
    pub fn plan_expr(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let scope = Scope::new(schema, self);
        FAMILIES.iter().try_fold(expr, |expr, family| family.plan_expr(expr, &scope))
    }
}

impl ExprPlanner for DialectPlanner {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        match &raw.op {
            BinaryOperator::Custom(name) if name == PLANNED => {
                let is_call =
                    matches!(raw.left, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
                let mut planned = self.plan_expr(raw.left, schema)?;
                if is_call {
                    planned = planned.transform_up(with_own_name)?.data;
                }
                Ok(PlannerResult::Planned(planned))
            }
            _ => Ok(PlannerResult::Original(raw)),
        }
    }
}

/// Gives an aggregate or a window call a name that no different call has. DataFusion's names for them
/// show no casts, and nothing of a subquery.
fn with_own_name(mut call: Expr) -> Result<Transformed<Expr>> {
    let is_unshown = |part: &Expr| {
        Ok(matches!(
            part,
            Expr::Cast(_)
                | Expr::TryCast(_)
                | Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
        ))
    };
    if !matches!(call, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
        || !call.exists(is_unshown)?
    {
        return Ok(Transformed::no(call));
    }
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&call);
    let first = match &mut call {
        Expr::AggregateFunction(call) => call.params.args.first_mut(),
        Expr::WindowFunction(call) => call.params.args.first_mut(),
        _ => None,
    };
    if let Some(first) = first {
        let name = format!("{} #{:x}", first.schema_name(), hash as u32);
        *first = std::mem::take(first).alias(name);
    }
    Ok(Transformed::yes(call))
}
