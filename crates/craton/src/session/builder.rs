//! Starting a session.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use craton_catalog::{CATALOG_NAME, Catalog, CatalogView, DEFAULT_SCHEMA, Database};
use craton_query::BatchStore;
use craton_types::sink::{SinkFactory, WritePlanner};
use craton_types::{AccessPolicy, Executor, QueryContext, Settings, TableFunction, ThreadPool};
use datafusion::common::plan_datafusion_err;
use datafusion::common::utils::get_available_parallelism;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

use super::Session;
use crate::error::Result;
use crate::registry::Registry;

/// The share of the machine's or container's memory that queries may use by default.
const DEFAULT_MEMORY_SHARE: f64 = 0.75;

/// The settings of a new [`Session`].
#[derive(Debug, Clone, Default)]
pub struct SessionBuilder {
    threads: Option<NonZeroUsize>,
    memory_limit: Option<usize>,
    settings: Vec<(String, String)>,
    cluster: Option<String>,
    tls: Option<PathBuf>,
    database: Option<PathBuf>,
    data_path: Option<String>,
    access: Option<AccessPolicy>,
    registry: Registry,
}

impl SessionBuilder {
    /// How many parts of a query run at once. The default is one for each core.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The bytes that queries and tables may hold before they spill. The default is 75% of the memory.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Does what `SET craton.name = 'value'` would, such as choosing the `device`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push((format!("craton.{name}"), value.to_owned()));
        self
    }

    /// Runs queries on the cluster whose scheduler is at `url`. It needs the `cluster` feature.
    pub fn cluster(self, url: &str) -> Self {
        Self { cluster: Some(url.to_owned()), ..self }
    }

    /// The folder of the certificates by which a cluster's members know each other.
    pub fn tls(self, folder: &Path) -> Self {
        Self { tls: Some(folder.to_owned()), ..self }
    }

    /// Keeps tables and views in the database whose catalog is at `path`, and creates that if need be.
    pub fn database(self, path: impl AsRef<Path>) -> Self {
        Self { database: Some(path.as_ref().to_owned()), ..self }
    }

    /// The folder or the object store's URL where a new [database](Self::database) keeps its files.
    /// By default they are beside its catalog.
    pub fn data_path(self, address: &str) -> Self {
        Self { data_path: Some(address.to_owned()), ..self }
    }

    /// Adds a table function, which replaces any built-in one of the same name.
    pub fn table_function(mut self, function: impl TableFunction + 'static) -> Self {
        self.registry.table_functions.register(Arc::new(function));
        self
    }

    /// Adds a kind of target for `COPY`, which takes the addresses that it claims.
    pub fn sink(mut self, factory: impl SinkFactory + 'static) -> Self {
        self.registry.sinks.push(Arc::new(factory));
        self
    }

    /// Limits the files and hosts that queries may reach. By default they reach whatever the process can.
    pub fn access_policy(self, access: AccessPolicy) -> Self {
        Self { access: Some(access), ..self }
    }

    /// Starts the session.
    pub fn build(self) -> Result<Session> {
        let threads = self.threads.map_or_else(get_available_parallelism, NonZeroUsize::get);
        let database = match (&self.database, self.data_path.as_deref()) {
            (Some(path), data_path) => Some(Arc::new(Database::open(path, data_path)?)),
            (None, Some(_)) => {
                return Err(plan_datafusion_err!("a data path needs a database").into());
            }
            (None, None) => None,
        };
        let limit = self.memory_limit.unwrap_or_else(default_memory_limit);
        let runtime = craton_query::limited_runtime(limit, threads)?;
        self.build_on(runtime, ThreadPool::new(threads), Executor::new(threads), database)
    }

    fn build_on(
        self,
        runtime: Arc<RuntimeEnv>,
        pool: ThreadPool,
        executor: Executor,
        database: Option<Arc<Database>>,
    ) -> Result<Session> {
        let protected = database.as_ref().map(|it| it.local_paths()).unwrap_or_default();
        let access =
            self.access.clone().unwrap_or(AccessPolicy::UNRESTRICTED).protecting(&protected);
        let store = BatchStore::new(Arc::clone(&runtime), "a table");
        let catalog = Arc::new(Catalog::new(store, database, access.allows_writes()));
        let mut config = SessionConfig::new()
            .with_information_schema(true)
            .with_default_catalog_and_schema(CATALOG_NAME, DEFAULT_SCHEMA)
            .with_create_default_catalog_and_schema(false)
            .with_extension(Arc::clone(&catalog))
            // The mark on JSON text is field metadata, on which the two kinds of plan may differ.
            .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true)
            .set_bool("datafusion.sql_parser.enable_subquery_sort_elimination", false)
            .with_extension(Arc::new(self.clone()))
            .with_extension(Arc::new(craton_sql::Variables::default()))
            .with_option_extension(QueryContext::on(executor, access));
        if let Some(threads) = self.threads {
            config = config.with_target_partitions(threads.get());
        }
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_type_planner(Arc::new(craton_sql::SqlTypePlanner))
            .with_default_features();
        let mut state = craton_query::with_spatial_sql(state, vec![Arc::new(WritePlanner)]);
        craton_dialect::install(&mut state);
        let mut state = state
            .with_physical_optimizer_rule(Arc::new(craton_formats::PruneStructMembers))
            .build();
        state
            .config_mut()
            .options_mut()
            .extensions
            .insert(Settings { pool, ..Settings::default() });
        for (name, value) in &self.settings {
            state.config_mut().options_mut().set(name, value)?;
        }
        if let Some(url) = &self.cluster {
            state = attach_cluster(state, url, self.tls.as_deref())?;
        }
        state
            .catalog_list()
            .register_catalog(CATALOG_NAME.to_owned(), Arc::new(CatalogView(Arc::clone(&catalog))));
        Ok(Session {
            catalog,
            prepared: Arc::default(),
            context: Arc::new(SessionContext::new_with_state(state)),
            registry: Arc::new(self.registry),
            registered: Arc::default(),
        })
    }
}

impl Session {
    /// A new session, started as this one was, with which it shares nothing but the database, the
    /// memory limit and the threads.
    pub fn sibling(&self) -> Result<Self> {
        self.sibling_with(self.access_policy())
    }

    /// As [`Self::sibling`], but under another access policy.
    pub fn sibling_with(&self, access: AccessPolicy) -> Result<Self> {
        let context = self.datafusion();
        let builder = context.copied_config().get_extension::<SessionBuilder>().unwrap_or_default();
        let pool = Settings::of(context.copied_config().options()).pool;
        SessionBuilder::clone(&builder).access_policy(access).build_on(
            context.runtime_env(),
            pool,
            self.executor(),
            self.catalog.database().cloned(),
        )
    }
}

#[cfg(feature = "cluster")]
fn attach_cluster(state: SessionState, url: &str, tls: Option<&Path>) -> Result<SessionState> {
    Ok(craton_cluster::attach(state, url, craton_cluster::Identity::read(tls)?)?)
}

#[cfg(not(feature = "cluster"))]
fn attach_cluster(_: SessionState, _: &str, _: Option<&Path>) -> Result<SessionState> {
    Err(datafusion::common::not_impl_datafusion_err!(
        "this build of Craton cannot use a cluster\nhelp: enable the craton crate's `cluster` feature"
    )
    .into())
}

fn default_memory_limit() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    match system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) {
        0 => usize::MAX,
        bytes => (bytes as f64 * DEFAULT_MEMORY_SHARE) as usize,
    }
}
