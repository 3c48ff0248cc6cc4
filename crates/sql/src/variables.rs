//! DuckDB's variables: `SET VARIABLE name = value`, and `getvariable('name')`.
//!
//! A variable is replaced by its value as a parameter is, so it can name a file, and scans prune by it.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use craton_dialect::syntax::{argument_of, text_of};
use craton_dialect::walk::visit_expressions_mut;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Statement};

use crate::parameters::literal;
use crate::visiting::{to_result, to_step};

/// The variables of one session.
#[derive(Debug, Default)]
pub struct Variables(Mutex<HashMap<String, ScalarValue>>);

impl Variables {
    fn values(&self) -> MutexGuard<'_, HashMap<String, ScalarValue>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets the variable that [`variable_assignment`](crate::variable_assignment) named.
    pub fn set(&self, name: String, value: ScalarValue) {
        self.values().insert(name, value);
    }

    /// Replaces each call of `getvariable` in `statement` with the variable's value.
    pub fn bind(&self, statement: &mut Statement) -> Result<()> {
        to_result(visit_expressions_mut(statement, |expr: &mut Expr| {
            let Some(name) = argument_of("getvariable", expr) else {
                return ControlFlow::Continue(());
            };
            let value = self.value_of(text_of(name));
            to_step(value.map(|value| *expr = value))
        }))
    }

    fn value_of(&self, name: Option<&str>) -> Result<Expr> {
        let Some(name) = name else { return plan_err!("getvariable takes a name in quotes") };
        match self.values().get(&name.to_lowercase()) {
            Some(value) => literal(value),
            None => plan_err!("there is no variable {name}\nhelp: set it with SET VARIABLE"),
        }
    }
}
