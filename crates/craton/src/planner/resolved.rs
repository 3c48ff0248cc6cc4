//! The tables that a statement resolved when it was first planned.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use craton_types::PlanCache;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;

use crate::query::Query;
use crate::registered::RegisteredFrames;

/// The files and the frames that a statement's names stood for at first. When the statement is planned
/// again after a schema mismatch, the names must stand for the same ones.
pub(super) struct ResolvedTables {
    pub cache: PlanCache,
    frames: Mutex<HashMap<TableReference, Query>>,
    /// It is weak because a registered frame's query holds this struct.
    registered: Weak<RegisteredFrames>,
}

impl ResolvedTables {
    pub fn new(registered: &Arc<RegisteredFrames>) -> Self {
        Self {
            cache: PlanCache::default(),
            frames: Mutex::default(),
            registered: Arc::downgrade(registered),
        }
    }

    /// Remembers that `name` stands for `table`, if that is a registered frame's view, and returns the
    /// frame's query. By the next time, the name may stand for a frame that reads this very statement.
    pub fn remember_frame(
        &self,
        name: &TableReference,
        table: &Arc<dyn TableProvider>,
    ) -> Option<Query> {
        let query = self.registered.upgrade()?.query_of(table)?;
        self.frames().insert(name.clone(), query.clone());
        Some(query)
    }

    /// The query of the frame that `name` stood for.
    pub fn frame(&self, name: &TableReference) -> Option<Query> {
        self.frames().get(name).cloned()
    }

    fn frames(&self) -> MutexGuard<'_, HashMap<TableReference, Query>> {
        self.frames.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
