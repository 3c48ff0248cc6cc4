//! A session's catalog, and its transaction.
//!
//! A transaction reads the snapshot of the database that was the latest at its first statement, along
//! with its own changes. Those reach the database all at once, when it commits.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use craton_query::BatchStore;
use datafusion::common::{Result, exec_err};
use datafusion::error::DataFusionError;

use crate::contents::{Contents, Lifetime, Stored};
use crate::error::CatalogError;
use crate::lake::Database;

/// Whether a session is inside `BEGIN` and `COMMIT`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionState {
    /// No transaction is open, so each statement commits by itself.
    Idle,
    /// A transaction is open.
    Open,
    /// A statement of the open transaction has failed, and it can only be rolled back.
    Failed,
}

/// What one session can name, and its open transaction.
pub struct Catalog {
    database: Option<Arc<Database>>,
    /// Whether the session may change the database.
    is_writable: bool,
    state: Mutex<State>,
    writer: tokio::sync::Mutex<()>,
}

struct State {
    current: Contents,
    transaction: Option<Transaction>,
}

struct Transaction {
    start: Contents,
    savepoints: Vec<(String, Contents)>,
    is_read_only: bool,
    is_failed: bool,
    /// Whether it has taken its snapshot of the database.
    has_snapshot: bool,
}

impl State {
    /// Makes `contents` the current ones, and every earlier copy stale.
    fn set(&mut self, contents: Contents) {
        let generation = self.current.generation + 1;
        self.current = contents;
        self.current.generation = generation;
    }

    fn open_transaction(&mut self, statement: &str) -> Result<&mut Transaction> {
        self.transaction.as_mut().ok_or_else(|| {
            let message = format!("{statement} needs a transaction\nhelp: start one with BEGIN");
            CatalogError::raise(CatalogError::NO_TRANSACTION, message)
        })
    }

    fn check_not_failed(&self) -> Result<()> {
        if self.transaction.as_ref().is_some_and(|open| open.is_failed) {
            let message = "a statement of this transaction has failed\nhelp: end it with ROLLBACK";
            return Err(CatalogError::raise(CatalogError::FAILED_TRANSACTION, message));
        }
        Ok(())
    }

    fn take_snapshot(&mut self, latest: Stored) {
        if let Some(open) = &mut self.transaction {
            open.has_snapshot = true;
            for (_, saved) in &mut open.savepoints {
                saved.stored = Some(latest.clone());
            }
        }
        self.current.stored = Some(latest);
    }

    fn needs_snapshot(&self) -> bool {
        self.transaction.as_ref().is_none_or(|open| !open.has_snapshot)
    }
}

impl Transaction {
    fn savepoint_position(&self, name: &str) -> Result<usize> {
        self.savepoints.iter().rposition(|(own, _)| own == name).ok_or_else(|| {
            CatalogError::raise(CatalogError::NO_SAVEPOINT, format!("there is no savepoint {name}"))
        })
    }
}

impl Catalog {
    /// The catalog of a new session, whose own tables go to `store`.
    pub fn new(store: BatchStore, database: Option<Arc<Database>>, is_writable: bool) -> Self {
        let state = State { current: Contents::new(store), transaction: None };
        Self { database, is_writable, state: Mutex::new(state), writer: Default::default() }
    }

    /// The session's database.
    pub fn database(&self) -> Option<&Arc<Database>> {
        self.database.as_ref()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The contents as the latest statement left them.
    pub fn current(&self) -> Contents {
        self.state().current.clone()
    }

    /// Changes the current contents at once, and outside any statement.
    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> T {
        change(&mut self.state().current)
    }

    /// The contents for a new statement, with the latest snapshot unless its transaction has one.
    pub async fn contents(&self) -> Result<Contents> {
        loop {
            let needs_snapshot = self.state().needs_snapshot();
            let latest = match &self.database {
                Some(database) if needs_snapshot => {
                    Some(Stored::new(database, database.latest_snapshot().await?))
                }
                _ => None,
            };
            let mut state = self.state();
            state.check_not_failed()?;
            if self.database.is_some() && state.needs_snapshot() {
                // Another task has just ended the transaction whose snapshot this would have used.
                let Some(latest) = latest else { continue };
                state.take_snapshot(latest);
            }
            return Ok(state.current.clone());
        }
    }

    /// Waits for the session's other statements that change something. Such a statement holds the
    /// guard from before it takes its [contents](Self::contents) until it has published them.
    pub async fn lock(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.writer.lock().await
    }

    /// Refuses to change something of this lifetime, if the session or its transaction may not.
    pub fn check_writable(&self, lifetime: Lifetime) -> Result<()> {
        let is_read_only = self.state().transaction.as_ref().is_some_and(|open| open.is_read_only);
        let is_temporary = lifetime == Lifetime::Session && self.database.is_some();
        let message = if is_read_only && !is_temporary {
            "the transaction is read-only"
        } else if lifetime == Lifetime::Stored && !self.is_writable {
            "this server does not let its clients change the database\n\
             help: start it with --allow-writes, or use CREATE TEMP TABLE"
        } else {
            return Ok(());
        };
        Err(CatalogError::raise(CatalogError::READ_ONLY, message))
    }

    /// Takes the changes that a statement made to `before`. Outside a transaction, it commits them.
    pub async fn publish(&self, before: Contents, after: Contents) -> Result<()> {
        if self.state().current.generation != before.generation {
            return exec_err!("the session's transaction began or ended while this statement ran");
        }
        let mut stored = after.stored;
        if self.transaction_state() == TransactionState::Idle {
            stored = commit_stored(stored).await?;
        } else {
            craton_types::interrupt::commit();
        }
        let mut state = self.state();
        let mut contents = state.current.clone();
        // A frame may have been registered meanwhile, so only the statement's own changes are taken.
        Arc::make_mut(&mut contents.session).replay(&before.session, &after.session);
        contents.stored = stored;
        state.set(contents);
        Ok(())
    }

    /// Whether a transaction is open.
    pub fn transaction_state(&self) -> TransactionState {
        match &self.state().transaction {
            None => TransactionState::Idle,
            Some(open) if open.is_failed => TransactionState::Failed,
            Some(_) => TransactionState::Open,
        }
    }

    /// Marks the open transaction, if there is one, as one that can only be rolled back.
    pub fn fail(&self) {
        if let Some(open) = &mut self.state().transaction {
            open.is_failed = true;
        }
    }

    /// Opens a transaction. If one is open already, it goes on, as in PostgreSQL.
    pub fn begin(&self, is_read_only: bool) -> Result<()> {
        let mut state = self.state();
        state.check_not_failed()?;
        if state.transaction.is_none() {
            let start = state.current.clone();
            state.set(start.clone());
            state.transaction = Some(Transaction {
                start,
                savepoints: Vec::new(),
                is_read_only,
                is_failed: false,
                has_snapshot: false,
            });
        }
        Ok(())
    }

    /// Ends the open transaction, and keeps its changes. If that fails, it has been rolled back.
    pub async fn commit(&self) -> Result<()> {
        let _writer = self.lock().await;
        match self.transaction_state() {
            TransactionState::Idle => return Ok(()),
            TransactionState::Open => {}
            TransactionState::Failed => {
                self.rollback();
                return Err(rolled_back());
            }
        }
        // The guard also ends the transaction if this future is dropped or its thread is interrupted.
        let _end = RollbackIfOpen(self);
        let stored = commit_stored(self.current().stored).await?;
        let mut state = self.state();
        state.transaction = None;
        state.current.stored = stored;
        state.current.generation += 1;
        Ok(())
    }

    /// Ends the open transaction, and undoes its changes.
    pub fn rollback(&self) {
        let mut state = self.state();
        if let Some(open) = state.transaction.take() {
            state.set(open.start);
        }
    }

    /// Marks a point to which the transaction can roll back.
    pub fn savepoint(&self, name: &str) -> Result<()> {
        let mut state = self.state();
        state.check_not_failed()?;
        let contents = state.current.clone();
        state.open_transaction("SAVEPOINT")?.savepoints.push((name.to_owned(), contents));
        Ok(())
    }

    /// Forgets a savepoint and those after it.
    pub fn release(&self, name: &str) -> Result<()> {
        let mut state = self.state();
        state.check_not_failed()?;
        let open = state.open_transaction("RELEASE")?;
        open.savepoints.truncate(open.savepoint_position(name)?);
        Ok(())
    }

    /// Undoes the changes since a savepoint, and any failure.
    pub fn rollback_to(&self, name: &str) -> Result<()> {
        let mut state = self.state();
        let open = state.open_transaction("ROLLBACK TO")?;
        let position = open.savepoint_position(name)?;
        open.savepoints.truncate(position + 1);
        open.is_failed = false;
        let contents = open.savepoints[position].1.clone();
        state.set(contents);
        Ok(())
    }
}

struct RollbackIfOpen<'a>(&'a Catalog);

impl Drop for RollbackIfOpen<'_> {
    fn drop(&mut self) {
        self.0.rollback();
    }
}

fn rolled_back() -> DataFusionError {
    let message = "the transaction was rolled back, because one of its statements failed";
    CatalogError::raise(CatalogError::FAILED_TRANSACTION, message)
}

/// Writes any changes to the database, and gives the snapshot that has them.
async fn commit_stored(stored: Option<Stored>) -> Result<Option<Stored>> {
    match stored {
        Some(stored) if stored.is_changed() => {
            let snapshot = stored.database.commit(&stored.base, &stored.names).await?;
            Ok(Some(Stored::new(&stored.database, snapshot)))
        }
        unchanged => {
            craton_types::interrupt::commit();
            Ok(unchanged)
        }
    }
}
