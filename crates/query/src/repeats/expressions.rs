//! Choosing the parts of an operator's expressions that are evaluated once for each value.

use std::collections::BTreeSet;
use std::sync::Arc;

use craton_types::views::is_view;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, IsNotNullExpr, IsNullExpr, LikeExpr, NotExpr,
    TryCastExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::{
    is_volatile, with_new_children_if_necessary,
};

use super::once::{Meter, OncePerValue, Shared};
use crate::compat::guards::Guarded;

/// Rewrites the expressions of one operator.
pub(super) struct ExprRewriter<'a> {
    schema: SchemaRef,
    shared: &'a Shared,
    /// The meters of the parts whose results may be large and differ from row to row.
    pub meters: Vec<Arc<Meter>>,
    pub has_changed: bool,
}

/// A part of an expression whose own parts have been rewritten.
struct Part {
    expr: PhysicalExprRef,
    columns: BTreeSet<usize>,
    /// Whether it computes on its arguments, and is the same function of them in every batch.
    is_call: bool,
    is_volatile: bool,
}

impl<'a> ExprRewriter<'a> {
    /// `schema` is that of the operator's input.
    pub fn new(schema: SchemaRef, shared: &'a Shared) -> Self {
        Self { schema, shared, meters: Vec::new(), has_changed: false }
    }

    pub fn rewrite(&mut self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        let part = self.part(expr)?;
        self.wrap(part, false)
    }

    fn part(&mut self, expr: &PhysicalExprRef) -> Result<Part> {
        let binary = expr.downcast_ref::<BinaryExpr>().map(BinaryExpr::op);
        // Connectives must stay visible to their guard.
        let is_logic = binary.is_some_and(|operator| operator.is_logic_operator())
            || expr.is::<Guarded>()
            || expr.is::<NotExpr>()
            || expr.is::<IsNullExpr>()
            || expr.is::<IsNotNullExpr>();
        let is_call = !is_logic
            && (binary.is_some()
                || expr.is::<ScalarFunctionExpr>()
                || expr.is::<CaseExpr>()
                || expr.is::<CastExpr>()
                || expr.is::<TryCastExpr>()
                || expr.is::<LikeExpr>());
        // Other kinds may evaluate their parts on other batches, as a lambda does.
        if !(is_logic || is_call) {
            let columns = collect_columns(expr).iter().map(Column::index).collect();
            return Ok(Part {
                expr: Arc::clone(expr),
                columns,
                is_call,
                is_volatile: is_volatile(expr),
            });
        }

        let parts = expr.children().into_iter().map(|child| self.part(child));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let columns: BTreeSet<usize> =
            parts.iter().flat_map(|part| &part.columns).copied().collect();
        let is_volatile = expr.is_volatile_node() || parts.iter().any(|part| part.is_volatile);
        let children = parts.into_iter().map(|part| {
            let is_covered = is_call && !is_volatile && part.columns.len() == columns.len();
            self.wrap(part, is_covered)
        });
        let expr =
            with_new_children_if_necessary(Arc::clone(expr), children.collect::<Result<_>>()?)?;
        Ok(Part { expr, columns, is_call, is_volatile })
    }

    /// A part `is_covered` if the call above it reads the same columns, and so meets no repeats.
    fn wrap(&mut self, part: Part, is_covered: bool) -> Result<PhysicalExprRef> {
        let is_view_column = |index: &usize| {
            self.schema.fields().get(*index).is_some_and(|it| is_view(it.data_type()))
        };
        if !part.is_call || part.is_volatile || !part.columns.iter().any(is_view_column) {
            return Ok(part.expr);
        }
        let result = part.expr.data_type(&self.schema)?;
        let is_small = result.primitive_width().is_some() || result == DataType::Boolean;
        let is_shared = is_view(&result) && part.columns.len() == 1;
        let meter = (!is_small && !is_shared).then(|| Arc::new(Meter::new(part.columns)));
        if is_covered && meter.is_none() {
            return Ok(part.expr);
        }
        self.meters.extend(meter.clone());
        self.has_changed = true;
        Ok(OncePerValue::around(part.expr, meter, self.shared.clone()))
    }
}
