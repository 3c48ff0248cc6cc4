//! Arrays and row values.

mod calls;
mod casts;
mod compare;
mod elementwise;
mod lists;
mod literal;
mod members;
mod ordered_sets;
mod rows;
mod shape;
mod syntax;

use datafusion::common::{Result, not_impl_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::Operator::{Gt, GtEq, Lt, LtEq};
use datafusion::logical_expr::{Cast, Expr, TryCast};
use datafusion::sql::sqlparser::ast;

pub(crate) use self::casts::JOIN;
pub use self::elementwise::cast_values;
pub(crate) use self::elementwise::{evaluate, zone_of};
pub(crate) use self::lists::{Lists, element_of};
pub(crate) use self::syntax::innermost;
pub use self::syntax::rewrite_table;
use crate::families::family::{Scope, TypeFamily};
use crate::kernel::{Kernel, register};

/// `||` beside a literal that may be an array. DataFusion would take that for a member before the
/// dialect saw it. Every such call is planned as something else.
static CONCATENATE: Kernel = Kernel::placeholder("concatenate(a, b)");

pub(crate) struct Arrays;

impl TypeFamily for Arrays {
    fn install(&self, builder: &mut SessionStateBuilder) {
        register(builder, &casts::KERNELS);
        register(builder, &compare::KERNELS);
        register(builder, &members::KERNELS);
        register(builder, &shape::KERNELS);
        register(builder, &ordered_sets::KERNELS);
        register(builder, &[&CONCATENATE, &crate::sets::ARRAY_OF_ROWS]);
    }

    fn rewrite_syntax(&self, expr: &mut ast::Expr) -> Result<()> {
        syntax::rewrite(expr)
    }

    fn plan_expr(&self, expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
        match expr {
            Expr::Cast(Cast { expr: ref value, ref field }) => {
                Ok(casts::plan_cast(value, field.data_type(), scope)?.unwrap_or(expr))
            }
            Expr::TryCast(TryCast { expr: ref value, ref field })
                if scope.value_type(value).is_string()
                    && (element_of(field.data_type()).is_some()
                        || field.data_type().is_binary()) =>
            {
                not_impl_err!("TRY_CAST of a text to an array or to bytes\nhelp: use CAST")
            }
            Expr::ScalarFunction(call) => calls::plan_call(call, scope),
            Expr::BinaryExpr(comparison) if matches!(comparison.op, Lt | LtEq | Gt | GtEq) => {
                calls::plan_ordering(comparison, scope)
            }
            Expr::Between(range) => calls::plan_between(range, scope),
            // A function that was called by one of its aliases has that as its name.
            Expr::Alias(mut alias) if matches!(*alias.expr, Expr::ScalarFunction(_)) => {
                *alias.expr = self.plan_expr(*alias.expr, scope)?;
                Ok(Expr::Alias(alias))
            }
            other => Ok(other),
        }
    }
}
