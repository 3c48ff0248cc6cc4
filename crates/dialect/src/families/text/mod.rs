//! Texts and bytes.

mod aggregates;
mod bytes;
mod calls;
mod case;
mod casts;
mod floats;
mod format;
mod pad;
mod patterns;
mod regex;
mod syntax;
mod type_of;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Cast, Expr, TryCast};
use datafusion::sql::sqlparser::ast;

use self::casts::type_literals;
use crate::families::family::{Scope, TypeFamily};
use crate::kernel::{Kernel, TEXT, register};

static TYPE_OF: Kernel = Kernel::placeholder("typeof(value)");

static PG_TYPE_OF: Kernel = Kernel::placeholder("pg_typeof(value)");

pub(crate) struct Texts;

impl TypeFamily for Texts {
    fn install(&self, builder: &mut SessionStateBuilder) {
        register(builder, &bytes::KERNELS);
        register(builder, &case::KERNELS);
        register(builder, &format::KERNELS);
        register(builder, &pad::KERNELS);
        register(builder, &regex::KERNELS);
        register(builder, &[&patterns::LIKE_ESCAPE, &patterns::SIMILAR_TO_ESCAPE]);
        register(builder, &[&TYPE_OF, &PG_TYPE_OF]);
        register(builder, &[&floats::FLOAT_OUT, &floats::NUMERIC_OUT, &aggregates::JOIN_PAIRS]);
    }

    fn rewrite_syntax(&self, expr: &mut ast::Expr) -> Result<()> {
        syntax::rewrite(expr)
    }

    fn plan_type(&self, sql_type: &ast::DataType) -> Result<Option<DataType>> {
        use ast::DataType::{CharVarying, Character, CharacterVarying, Custom};
        let is_text = match sql_type {
            Character(_) | CharVarying(_) | CharacterVarying(_) => true,
            Custom(name, modifiers) if modifiers.is_empty() => {
                name.to_string().eq_ignore_ascii_case("bpchar")
            }
            _ => false,
        };
        Ok(is_text.then_some(TEXT))
    }

    fn plan_expr(&self, mut expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
        match &mut expr {
            Expr::Cast(Cast { expr: value, field }) => {
                casts::plan_cast(value, field.data_type(), scope);
            }
            Expr::TryCast(TryCast { expr: value, field }) if field.data_type().is_string() => {
                casts::plan_cast(value, field.data_type(), scope);
            }
            Expr::Case(case) => {
                let (tests, results): (Vec<_>, Vec<_>) = case
                    .when_then_expr
                    .iter_mut()
                    .map(|(test, result)| (&mut **test, &mut **result))
                    .unzip();
                type_literals(tests.into_iter().chain(case.expr.as_deref_mut()), scope)?;
                type_literals(results.into_iter().chain(case.else_expr.as_deref_mut()), scope)?;
            }
            Expr::InList(test) => {
                type_literals(test.list.iter_mut().chain([&mut *test.expr]), scope)?;
            }
            Expr::Between(test) => {
                type_literals([&mut *test.expr, &mut *test.low, &mut *test.high], scope)?;
            }
            Expr::Like(like) if scope.value_type(&like.expr).is_binary() => {
                calls::bytes_as_characters([&mut *like.expr, &mut *like.pattern], scope)?;
            }
            // A function that was called by one of its aliases has that as its name.
            Expr::Alias(alias) if matches!(*alias.expr, Expr::ScalarFunction(_)) => {
                *alias.expr = self.plan_expr(std::mem::take(&mut alias.expr), scope)?;
            }
            _ => {}
        }
        match expr {
            Expr::ScalarFunction(call) => calls::plan_call(call, scope),
            Expr::BinaryExpr(operation) => calls::plan_operator(operation, scope),
            other => aggregates::plan_aggregate(other, scope),
        }
    }
}
