//! A connection's transaction, with the settings that end with it.

use craton::{CatalogError, Session, TransactionState};
use pgwire::messages::response::TransactionStatus;

use crate::command::Control;
use crate::error::{Result, ServerError};
use crate::settings::Settings;

pub struct Transaction {
    session: Session,
    settings: Settings,
    /// Whether the server began it, so that the statements of one exchange succeed or fail together.
    is_implicit: bool,
}

impl Transaction {
    pub fn new(session: Session, settings: Settings) -> Self {
        Self { session, settings, is_implicit: false }
    }

    pub fn status(&self) -> TransactionStatus {
        match self.session.transaction_state() {
            TransactionState::Idle => TransactionStatus::Idle,
            TransactionState::Open => TransactionStatus::Transaction,
            TransactionState::Failed => TransactionStatus::Error,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.status() == TransactionStatus::Idle
    }

    /// Refuses a statement that follows one which failed.
    pub fn check_usable(&self) -> Result<()> {
        if self.status() == TransactionStatus::Error {
            let cause = "a statement of this transaction has failed\nhelp: end it with ROLLBACK";
            return Err(ServerError::new(CatalogError::FAILED_TRANSACTION, cause));
        }
        Ok(())
    }

    /// Begins a transaction that ends with this exchange, unless one is open.
    pub fn begin_implicit(&mut self) -> Result<()> {
        if self.is_idle() {
            self.settings.begin();
            self.session.begin(self.settings.is_read_only())?;
            self.is_implicit = true;
        }
        Ok(())
    }

    pub async fn end_implicit(&mut self) -> Result<()> {
        if self.is_implicit { self.commit().await } else { Ok(()) }
    }

    /// Notes that a statement has failed.
    pub fn fail(&mut self) -> Result<()> {
        self.session.fail_transaction();
        if self.is_implicit || self.is_idle() { self.rollback() } else { Ok(()) }
    }

    async fn commit(&mut self) -> Result<()> {
        self.session.commit().await?;
        self.is_implicit = false;
        self.settings.end(true);
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        self.is_implicit = false;
        self.settings.end(false);
        Ok(self.session.rollback()?)
    }

    /// Carries out a statement about the transaction, and gives its tag.
    pub async fn control(&mut self, control: Control) -> Result<&'static str> {
        Ok(match control {
            Control::Begin(modes) => {
                self.check_usable()?;
                if self.is_idle() {
                    self.settings.begin();
                }
                for (name, value) in modes {
                    self.settings.set(&name, value, true)?;
                }
                self.is_implicit = false;
                self.session.begin(self.settings.is_read_only()).map(|()| "BEGIN")?
            }
            Control::Commit if self.is_idle() => "COMMIT",
            Control::Commit if self.status() != TransactionStatus::Error => {
                self.commit().await.map(|()| "COMMIT")?
            }
            Control::Commit | Control::Rollback => self.rollback().map(|()| "ROLLBACK")?,
            Control::Savepoint(name) => self.session.savepoint(&name).map(|()| "SAVEPOINT")?,
            Control::Release(name) => self.session.release(&name).map(|()| "RELEASE")?,
            Control::RollbackTo(name) => self.session.rollback_to(&name).map(|()| "ROLLBACK")?,
        })
    }
}
