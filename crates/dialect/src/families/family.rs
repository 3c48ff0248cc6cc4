//! The interface through which each family of types takes part in planning.

use std::cell::RefCell;
use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast;

use crate::families::numbers::type_of_call;
use crate::families::planner::DialectPlanner;
use crate::kernel::plain;

/// The rules for one family of types. Each method leaves the expressions of other families
/// unchanged.
pub(crate) trait TypeFamily: Sync {
    /// Registers functions and plan rules. A function replaces DataFusion's of the same name.
    fn install(&self, _builder: &mut SessionStateBuilder) {}

    /// Rewrites the syntax of one expression, whose operands have been rewritten already.
    fn rewrite_syntax(&self, _expr: &mut ast::Expr) -> Result<()> {
        Ok(())
    }

    /// The Arrow type that a type's name stands for, or `None` to leave it to DataFusion.
    fn plan_type(&self, _sql_type: &ast::DataType) -> Result<Option<DataType>> {
        Ok(None)
    }

    /// Rewrites one planned expression, whose operands have been rewritten already. DataFusion has
    /// not yet coerced them.
    fn plan_expr(&self, expr: Expr, _scope: &Scope<'_>) -> Result<Expr> {
        Ok(expr)
    }
}

/// The schema and the settings under which an expression is planned.
pub(crate) struct Scope<'a> {
    pub schema: &'a DFSchema,
    pub planner: &'a DialectPlanner,
    /// A cache, since each family asks for the types of the same few operands.
    call_types: RefCell<HashMap<Expr, Option<DataType>>>,
}

impl<'a> Scope<'a> {
    pub fn new(schema: &'a DFSchema, planner: &'a DialectPlanner) -> Self {
        craton_types::interrupt::check();
        Self { schema, planner, call_types: RefCell::default() }
    }

    /// The type of `expr`, or `None` if it has an error that DataFusion will report later.
    pub fn type_of(&self, expr: &Expr) -> Option<DataType> {
        if !matches!(expr, Expr::ScalarFunction(_)) {
            return expr.get_type(self.schema).ok();
        }
        if let Some(known) = self.call_types.borrow().get(expr) {
            return known.clone();
        }
        let found = type_of_call(expr, self.schema).ok();
        self.call_types.borrow_mut().insert(expr.clone(), found.clone());
        found
    }

    /// The type of the values of `expr`. It is `Null` where that is not known yet.
    pub fn value_type(&self, expr: &Expr) -> DataType {
        self.type_of(expr).map_or(DataType::Null, |data_type| plain(&data_type).clone())
    }

    /// Casts `value` in place, as `::` would.
    pub fn convert(&self, value: &mut Expr, to: &DataType) -> Result<()> {
        let cast = logical::cast(std::mem::take(value), to.clone());
        *value = self.planner.plan_expr(cast, self.schema)?;
        Ok(())
    }
}
