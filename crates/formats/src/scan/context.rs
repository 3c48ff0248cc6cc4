//! What a scan's readers may use of the query that runs it.

use std::sync::Arc;

use craton_types::QueryContext;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;

/// The query that a scan was planned for. DataFusion gives a file source no context when it runs.
#[derive(Clone)]
pub struct ScanContext {
    /// Where the scan's warnings and progress go.
    pub query: QueryContext,
    /// Where a reader counts the memory that it holds beyond its batches.
    pub memory_pool: Arc<dyn MemoryPool>,
    /// How many threads the query may use.
    pub threads: usize,
}

impl ScanContext {
    pub(super) fn new(config: &SessionConfig, runtime: &RuntimeEnv) -> Self {
        Self {
            query: QueryContext::of(config),
            memory_pool: Arc::clone(&runtime.memory_pool),
            threads: config.target_partitions(),
        }
    }
}
