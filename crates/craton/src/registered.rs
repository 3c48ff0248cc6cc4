//! Frames that have names in SQL.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use datafusion::catalog::TableProvider;
use datafusion::datasource::ViewTable;

use crate::Query;

type Views = Vec<(Weak<dyn TableProvider>, Query)>;

/// The query behind each frame's view, by which it can be planned again.
///
/// A query holds its session's catalog and planner. If either held the query, none would be freed.
#[derive(Default)]
pub(crate) struct RegisteredFrames(Mutex<Views>);

impl RegisteredFrames {
    /// A view of the plan that `query` has now.
    pub fn view_of(&self, query: Query) -> Arc<dyn TableProvider> {
        let plan = query.logical_plan().clone();
        let view: Arc<dyn TableProvider> = Arc::new(ViewTable::new(plan, None));
        self.forget_dropped();
        self.views().push((Arc::downgrade(&view), query));
        view
    }

    /// The query behind `table`, if that is a frame's view.
    pub fn query_of(&self, table: &Arc<dyn TableProvider>) -> Option<Query> {
        let views = self.views();
        let table = Arc::downgrade(table);
        views.iter().find(|(view, _)| view.ptr_eq(&table)).map(|(_, query)| query.clone())
    }

    /// Frees the queries whose views have left the catalog.
    pub fn forget_dropped(&self) {
        let mut views = self.views();
        let dropped: Views = views.extract_if(.., |(view, _)| view.strong_count() == 0).collect();
        // Freeing a table may run its producer's code, which must not find this locked.
        drop(views);
        drop(dropped);
    }

    fn views(&self) -> MutexGuard<'_, Views> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
