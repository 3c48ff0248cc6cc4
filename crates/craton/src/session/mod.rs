//! A session: its settings, its tables and views, and the statements run in it.

mod builder;
mod prepared;
mod statements;
mod tables;
mod transactions;

use std::sync::{Arc, Mutex};

use craton_catalog::Catalog;
use craton_formats::ReadOptions;
use craton_storage::Listing;
use craton_types::sink::Sink;
use craton_types::{AccessPolicy, Collection, Executor, OptionValue, QueryContext, RowCondition};
use datafusion::common::plan_datafusion_err;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::FutureExt;

pub use self::builder::SessionBuilder;
use self::prepared::PreparedStatements;
pub use self::statements::Description;
pub use self::tables::{ColumnSummary, TableSummary};
use crate::connectors;
use crate::context::StatementContext;
use crate::error::Result;
use crate::planner::{FILTERED_TABLE, may_leave_unopened};
use crate::query::{PlanFactory, Query};
use crate::registered::RegisteredFrames;
use crate::registry::Registry;
use crate::resolver::{InstalledResolver, TableResolver};
use crate::statement::Statement;
use crate::table_functions::list_files;

/// Runs SQL. Clones share their tables, views, settings and transaction.
#[derive(Clone)]
pub struct Session {
    context: Arc<SessionContext>,
    catalog: Arc<Catalog>,
    prepared: Arc<Mutex<PreparedStatements>>,
    registry: Arc<Registry>,
    registered: Arc<RegisteredFrames>,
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
        self.execute(Statement::parse(sql)?).await
    }

    /// Plans a query, which runs when its rows are asked for. Any other statement runs at once.
    /// Dropping the future stops the statement.
    pub async fn execute(&self, statement: Statement) -> Result<Query> {
        self.execute_over(statement, Vec::new()).await
    }

    /// Does as [`Self::execute`], with `inputs` as tables that hide any others of their names.
    pub(crate) async fn execute_over(
        &self,
        statement: Statement,
        inputs: Vec<(String, Query)>,
    ) -> Result<Query> {
        let context = self.begin_statement();
        let query = context.query.clone();
        query.run(self.clone().plan_and_run(context, statement, inputs)).await?
    }

    /// Plans the reading of files, folders or globs as one table, or of a service's collection.
    pub async fn read(&self, paths: &[String], options: ReadOptions) -> Result<Query> {
        if let [address] = paths
            && let Some(opened) = self.open_collection(address, &options, &[]).await
        {
            return Ok(self.query_of(opened?.plan));
        }
        self.read_listed(vec![list_files(paths, &self.access_policy()).await?], options).await
    }

    /// The tables of `listings`, one after another, with their columns matched by name.
    pub(crate) async fn read_listed(
        &self,
        listings: Vec<Listing>,
        options: ReadOptions,
    ) -> Result<Query> {
        self.read_listed_for(listings, options, None).await
    }

    /// Like [`Self::read_listed`], for rows that will be filtered by `condition`, which is SQL. The
    /// partitions that it rules out may be left out.
    pub(crate) async fn read_listed_for(
        &self,
        listings: Vec<Listing>,
        options: ReadOptions,
        condition: Option<&str>,
    ) -> Result<Query> {
        let context = self.begin_statement();
        let query = context.query.clone();
        let filter = condition.map(|sql| {
            Statement::parse(&format!("SELECT * FROM {FILTERED_TABLE} WHERE ({sql}\n)"))
        });
        let filter =
            filter.transpose()?.map(|statement| self.planner(&context, statement, Vec::new()));
        let listings = Arc::new(listings);
        let factory: PlanFactory = Arc::new(move |inference| {
            let state = context.state();
            let listings = Arc::clone(&listings);
            let mut options = options.clone();
            options.inference = options.inference.max(inference);
            options.every_column_used = true;
            let filter = filter.clone().filter(|_| may_leave_unopened(inference));
            async move {
                let condition = filter.as_deref().map(|filter| filter as &dyn RowCondition);
                let mut all: Option<DataFrame> = None;
                for listing in listings.iter() {
                    let table = DataFrame::new(
                        state.clone(),
                        craton_formats::open_table_where(listing, &options, condition, &state)
                            .await?,
                    );
                    all = Some(match all {
                        Some(all) => all.union_by_name(table)?,
                        None => table,
                    });
                }
                Ok(all.ok_or_else(|| plan_datafusion_err!("there are no files to read"))?)
            }
            .boxed()
        });
        Query::plan(query, factory).await
    }

    /// Opens the collection at `address`, if that is a service's and no file format is named.
    pub(crate) async fn open_collection(
        &self,
        address: &str,
        read: &ReadOptions,
        options: &[(String, String)],
    ) -> Option<Result<Collection>> {
        if read.format.is_some() {
            return None;
        }
        let state = || self.begin_statement().state();
        let opened = connectors::open_collection(address, options, state).await?;
        Some(opened.map_err(Into::into))
    }

    /// Whether `COPY ... TO 'address'` writes to something other than a file, such as a table of PostGIS.
    pub fn has_sink_for(&self, address: &str) -> bool {
        self.registry.sinks.iter().any(|factory| factory.claims_address(address))
    }

    /// What `COPY` would write to, given this address and these options.
    pub(crate) async fn open_sink(
        &self,
        address: &str,
        options: &[(String, OptionValue)],
    ) -> Result<Arc<dyn Sink>> {
        Ok(self
            .registry
            .sink_factory(address)
            .open(address, options, &self.context.state())
            .await?)
    }

    /// Starts a statement that reads a collection which is open.
    pub(crate) fn query_of(&self, plan: LogicalPlan) -> Query {
        Query::fixed(plan, self.datafusion(), self.begin_query())
    }

    pub(crate) fn registered(&self) -> &RegisteredFrames {
        &self.registered
    }

    /// The context that each query's own is made from.
    pub(crate) fn base_context(&self) -> QueryContext {
        QueryContext::of(self.datafusion().state_ref().read().config())
    }

    /// The context of a new statement, whose progress the session shows from now on.
    pub(crate) fn begin_query(&self) -> QueryContext {
        let context = self.base_context().next_query();
        context.mark_latest();
        context
    }

    fn begin_statement(&self) -> StatementContext {
        let catalog = Arc::clone(&self.catalog);
        StatementContext { session: self.datafusion().clone(), catalog, query: self.begin_query() }
    }

    /// The threads that its queries run on.
    pub fn executor(&self) -> Executor {
        self.base_context().executor()
    }

    /// Has `resolver` find the tables that the session does not hold. Its siblings do not inherit it.
    pub fn set_table_resolver(&self, resolver: Arc<dyn TableResolver>) {
        let installed = Arc::new(InstalledResolver(resolver));
        self.datafusion().state_ref().write().config_mut().set_extension(installed);
    }

    /// Which files and hosts its queries may reach.
    pub fn access_policy(&self) -> AccessPolicy {
        self.base_context().access()
    }

    /// How much of its files the latest statement has read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.base_context().session_progress()
    }

    /// Removes and returns the warnings of the queries that have run. Each is a line of cause, and
    /// perhaps a line of help. [`Query::warnings`] gives those of one query.
    pub fn take_warnings(&self) -> Vec<String> {
        self.base_context().take_session_warnings()
    }

    /// The DataFusion session underneath, in which geometry has its internal type.
    pub fn datafusion(&self) -> &SessionContext {
        &self.context
    }
}
