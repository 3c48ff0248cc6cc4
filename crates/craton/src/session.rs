//! A session: its settings, its tables and views, and the statements run in it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use craton_query::Warnings;
use datafusion::common::plan_datafusion_err;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::{self, DFParser};

use crate::planner::Planner;
use crate::{Query, Result};

/// The share of the machine's or container's memory that queries may use by default.
const DEFAULT_MEMORY_SHARE: f64 = 0.75;

/// The settings of a new [`Session`].
#[derive(Debug, Clone, Default)]
pub struct SessionBuilder {
    threads: Option<NonZeroUsize>,
    memory_limit: Option<usize>,
}

impl SessionBuilder {
    /// How many parts of a query run at once. The default is one for each core.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The bytes that joins, sorts and aggregates may hold. The default is 75% of the memory.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Starts the session.
    pub fn build(self) -> Result<Session> {
        let mut config = SessionConfig::new()
            .with_information_schema(true)
            .with_extension(Arc::new(Warnings::default()));
        if let Some(threads) = self.threads {
            config = config.with_target_partitions(threads.get());
        }
        let pool = FairSpillPool::new(self.memory_limit.unwrap_or_else(default_memory_limit));
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(pool))
            .with_max_temp_directory_size(u64::MAX)
            .build_arc()?;
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_default_features();
        let context = SessionContext::new_with_state(craton_query::with_spatial_sql(state).build());
        Ok(Session { planner: Arc::new(Planner::new(context)) })
    }
}

fn default_memory_limit() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    match system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) {
        0 => usize::MAX,
        bytes => (bytes as f64 * DEFAULT_MEMORY_SHARE) as usize,
    }
}

/// One parsed SQL statement.
#[derive(Debug, Clone)]
pub struct Statement(pub(crate) parser::Statement);

impl Statement {
    /// Parses any number of statements, separated by semicolons.
    pub fn parse_all(script: &str) -> Result<Vec<Statement>> {
        Ok(DFParser::parse_sql(script)?.into_iter().map(Statement).collect())
    }
}

/// Runs SQL. Clones share their tables, views and settings.
#[derive(Clone)]
pub struct Session {
    planner: Arc<Planner>,
}

impl Session {
    /// A session with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// The settings for a new session.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// Parses and plans one statement: see [`Self::execute`].
    pub async fn sql(&self, sql: &str) -> Result<Query> {
        match <[Statement; 1]>::try_from(Statement::parse_all(sql)?) {
            Ok([statement]) => self.execute(statement).await,
            Err(all) => {
                Err(plan_datafusion_err!("expected one statement, found {}", all.len()).into())
            }
        }
    }

    /// Plans a query, which runs when its rows are asked for. Any other statement runs at once.
    pub async fn execute(&self, statement: Statement) -> Result<Query> {
        Query::plan(Arc::clone(&self.planner), statement).await
    }

    /// Removes and returns the warnings of the queries that have run. Each is a line of cause and
    /// a line of help.
    pub fn take_warnings(&self) -> Vec<String> {
        let warnings = self.datafusion().copied_config().get_extension::<Warnings>();
        warnings.map_or_else(Vec::new, |warnings| warnings.take())
    }

    /// The DataFusion session underneath, in which geometry has its internal type.
    pub fn datafusion(&self) -> &SessionContext {
        self.planner.context()
    }
}
