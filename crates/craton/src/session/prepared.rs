//! `PREPARE`, `EXECUTE` and `DEALLOCATE`.
//!
//! A prepared statement is kept as syntax and planned at each use, so it reads the tables as they are then.

use std::collections::HashMap;
use std::sync::{MutexGuard, PoisonError};

use craton_dialect::syntax::{cast, normalized};
use datafusion::common::{not_impl_datafusion_err, plan_datafusion_err};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, Expr};
use futures::FutureExt;

use super::Session;
use crate::error::Result;
use crate::statement::{Statement, position_of};

/// The statements by their names, each with the number of its parameters.
pub(super) type PreparedStatements = HashMap<String, (ast::Statement, usize)>;

impl Session {
    fn prepared(&self) -> MutexGuard<'_, PreparedStatements> {
        self.prepared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If `statement` is or explains an `EXECUTE`, the same with the prepared statement in its place.
    pub(super) fn with_prepared(&self, statement: Statement) -> Result<Statement> {
        let Some(ast::Statement::Execute { name: Some(name), parameters, .. }) =
            craton_sql::explained(statement.ast())
        else {
            return Ok(statement);
        };
        let name =
            name.0.last().and_then(|part| part.as_ident()).map(normalized).unwrap_or_default();
        let found = self.prepared().get(&name).cloned();
        let (mut prepared, count) =
            found.ok_or_else(|| plan_datafusion_err!("there is no prepared statement {name}"))?;
        if parameters.len() != count {
            let given = parameters.len();
            return Err(plan_datafusion_err!(
                "the parameters of {name} number {count}, and its values {given}"
            )
            .into());
        }
        craton_sql::replace_parameters(&mut prepared, &|name, _| {
            parameters.get(position_of(name)? - 1).cloned()
        });
        Ok(craton_sql::with_explained(statement.ast(), prepared).into())
    }

    /// Carries out `statement` if it is a `PREPARE` or a `DEALLOCATE`, and returns whether it was.
    pub(super) async fn control_prepared(&self, statement: &Statement) -> Result<bool> {
        match statement.standard() {
            Some(ast::Statement::Prepare { name, data_types, statement }) => {
                self.prepare(normalized(name), data_types, ast::Statement::clone(statement))
                    .boxed()
                    .await?;
            }
            Some(ast::Statement::Deallocate { name, .. })
                if name.quote_style.is_none() && normalized(name) == "all" =>
            {
                self.prepared().clear();
            }
            Some(ast::Statement::Deallocate { name, .. }) => {
                let removed = self.prepared().remove(&normalized(name));
                removed
                    .ok_or_else(|| plan_datafusion_err!("there is no prepared statement {name}"))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn prepare(
        &self,
        name: String,
        types: &[ast::DataType],
        mut inner: ast::Statement,
    ) -> Result<()> {
        if self.prepared().contains_key(&name) {
            return Err(plan_datafusion_err!("the prepared statement {name} already exists").into());
        }
        if !matches!(inner, ast::Statement::Query(_)) && craton_sql::change_verb(&inner).is_none() {
            return Err(not_impl_datafusion_err!(
                "preparing other than a query or a change of rows"
            )
            .into());
        }
        let typed = |name: &str, parameter: &Expr| {
            Some(cast(parameter.clone(), types.get(position_of(name)? - 1)?.clone()))
        };
        craton_sql::replace_parameters(&mut inner, &typed);
        let statement = Statement::from(parser::Statement::Statement(Box::new(inner.clone())));
        let count = statement.parameter_count().max(types.len());
        self.describe(statement).await?;
        self.prepared().insert(name, (inner, count));
        Ok(())
    }
}
