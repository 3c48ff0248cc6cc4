//! `BEGIN`, `COMMIT`, `ROLLBACK` and savepoints.

use craton_catalog::TransactionState;
use craton_dialect::syntax::normalized;
use datafusion::common::not_impl_datafusion_err;
use datafusion::sql::sqlparser::ast::{self, TransactionAccessMode, TransactionMode};
use futures::FutureExt;

use super::Session;
use crate::error::Result;
use crate::statement::Statement;

impl Session {
    /// Opens a transaction, unless one is open. It reads one snapshot of the database, which is taken
    /// at its first statement, and no other session sees its changes until it commits.
    pub fn begin(&self, is_read_only: bool) -> Result<()> {
        Ok(self.catalog.begin(is_read_only)?)
    }

    /// Ends the open transaction, and keeps its changes. If that is an error, it has been rolled back.
    pub async fn commit(&self) -> Result<()> {
        let session = self.clone();
        self.begin_query().run(async move { session.commit_here().await }).await?
    }

    /// Commits as a part of the statement that is running.
    async fn commit_here(&self) -> Result<()> {
        let committed = self.catalog.commit().boxed().await;
        self.registered.forget_dropped();
        Ok(committed?)
    }

    /// Ends the open transaction, if there is one, and undoes its changes.
    pub fn rollback(&self) -> Result<()> {
        self.catalog.rollback();
        self.registered.forget_dropped();
        Ok(())
    }

    /// Marks a point to which the open transaction can roll back.
    pub fn savepoint(&self, name: &str) -> Result<()> {
        Ok(self.catalog.savepoint(name)?)
    }

    /// Forgets a savepoint and those after it.
    pub fn release(&self, name: &str) -> Result<()> {
        Ok(self.catalog.release(name).inspect_err(|_| self.fail_transaction())?)
    }

    /// Undoes the changes since a savepoint, and any failure of the transaction.
    pub fn rollback_to(&self, name: &str) -> Result<()> {
        Ok(self.catalog.rollback_to(name).inspect_err(|_| self.fail_transaction())?)
    }

    /// Whether a transaction is open.
    pub fn transaction_state(&self) -> TransactionState {
        self.catalog.transaction_state()
    }

    /// Makes the open transaction, if there is one, refuse all but a rollback. A change that fails
    /// does so itself, whereas a query that fails does not.
    pub fn fail_transaction(&self) {
        self.catalog.fail();
    }

    /// Carries out `statement` if it is about transactions, and returns whether it was.
    pub(super) async fn control_transaction(&self, statement: &Statement) -> Result<bool> {
        use ast::Statement as Sql;
        match statement.standard() {
            Some(Sql::StartTransaction { modes, statements, .. }) if statements.is_empty() => {
                self.begin(
                    modes.contains(&TransactionMode::AccessMode(TransactionAccessMode::ReadOnly)),
                )?;
            }
            Some(Sql::Commit { chain: true, .. } | Sql::Rollback { chain: true, .. }) => {
                return Err(
                    not_impl_datafusion_err!("AND CHAIN\nhelp: follow it with BEGIN").into()
                );
            }
            Some(Sql::Commit { .. }) => self.commit_here().await?,
            Some(Sql::Rollback { savepoint: None, .. }) => self.rollback()?,
            Some(Sql::Rollback { savepoint: Some(name), .. }) => {
                self.rollback_to(&normalized(name))?
            }
            Some(Sql::Savepoint { name }) => self.savepoint(&normalized(name))?,
            Some(Sql::ReleaseSavepoint { name }) => self.release(&normalized(name))?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
