//! A session: its settings, its tables and views, and the statements run in it.

use std::sync::Arc;

use async_trait::async_trait;
use craton_formats::{Inference, ReadOptions, WriteOptions};
use craton_sql::{Alteration, CHANGED_TABLE, Change, CopyTarget, Notes};
use craton_storage::Listing;
use craton_types::QueryContext;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;

use crate::planner::{Found, Inputs, Planner};
use crate::registered::Registered;
use crate::{Query, Result, SessionBuilder, Statement, memory, tables, type_names};

/// Runs SQL. Clones share their tables, views and settings.
#[derive(Clone)]
pub struct Session {
    planner: Arc<Planner>,
    registered: Arc<Registered>,
}

impl Session {
    pub(crate) fn over(context: SessionContext) -> Self {
        Self { planner: Arc::new(Planner::new(context)), registered: Arc::default() }
    }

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
    pub async fn execute(&self, statement: Statement) -> Result<Query> {
        self.execute_over(statement, Vec::new()).await
    }

    /// Does as [`Self::execute`], with `inputs` as tables that hide any others of their names.
    pub(crate) async fn execute_over(
        &self,
        statement: Statement,
        inputs: Vec<(String, Query)>,
    ) -> Result<Query> {
        let context = self.begin_query();
        let (names, inputs): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        let planner = Arc::clone(&self.planner);
        let found = Arc::new(Found::new(&self.registered, context.clone()));
        let is_query = statement.is_query();
        let query = Query::derive(context.clone(), inputs, move |plans, inference| {
            let planner = Arc::clone(&planner);
            let found = Arc::clone(&found);
            let sql = statement.sql.clone();
            let inputs: Inputs = names.iter().cloned().zip(plans).collect();
            async move { start(&planner, sql, inputs, inference, &found).await }
        });
        let Some(CopyTarget { path, options: named }) = statement.copy else {
            let query = query.await?;
            self.registered.forget_dropped();
            // To plan anything but a query again would be to do it twice.
            return Ok(if is_query { query } else { query.into_fixed() });
        };
        let mut options = WriteOptions::default();
        named.iter().try_for_each(|(name, value)| options.set(name, value))?;
        craton_formats::Target::check(&path, &options)?;
        let count = count_of(query.await?.write(&path, options).await?)?;
        Ok(Query::fixed(
            memory::table(self.datafusion(), count.schema(), &[count])?,
            self.datafusion(),
            context,
        ))
    }

    /// Plans the reading of files, folders or globs as one table, or of a service's collection.
    pub async fn read(&self, paths: &[String], options: ReadOptions) -> Result<Query> {
        if let [address] = paths
            && let Some(opened) = self.open_collection(address, &options, &[]).await
        {
            return Ok(self.query_of(opened?.plan));
        }
        self.read_listed(vec![crate::sources::list(paths).await?], options).await
    }

    /// The tables of `listings`, one after another, with their columns matched by name.
    pub(crate) async fn read_listed(
        &self,
        listings: Vec<Listing>,
        options: ReadOptions,
    ) -> Result<Query> {
        let query = self.begin_query();
        let context = self.datafusion().clone();
        let listings = Arc::new(listings);
        Query::plan(
            query.clone(),
            Arc::new(move |inference| {
                let state = query.attach(context.state());
                let listings = Arc::clone(&listings);
                let mut options = options.clone();
                (options.inference, options.every_column_used) =
                    (options.inference.max(inference), true);
                async move {
                    let mut all: Option<DataFrame> = None;
                    for listing in listings.iter() {
                        let table = DataFrame::new(
                            state.clone(),
                            craton_formats::open_table(listing, &options, &state).await?,
                        );
                        all = Some(match all {
                            Some(all) => all.union_by_name(table)?,
                            None => table,
                        });
                    }
                    all.ok_or_else(|| plan_datafusion_err!("there are no files to read"))
                }
                .boxed()
            }),
        )
        .await
    }

    pub(crate) fn registered(&self) -> &Registered {
        &self.registered
    }

    /// The context that each query's own is made from.
    pub(crate) fn base_context(&self) -> Arc<QueryContext> {
        QueryContext::of(self.datafusion().state_ref().read().config())
    }

    /// The context of a new statement, whose progress the session shows from now on.
    pub(crate) fn begin_query(&self) -> QueryContext {
        let context = self.base_context().next_query();
        context.mark_latest();
        context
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
        self.planner.context()
    }
}

/// Plans a statement, and returns its rows. Whatever is not a query is carried out now.
async fn start(
    planner: &Planner,
    sql: parser::Statement,
    mut inputs: Inputs,
    inference: Inference,
    found: &Found,
) -> Result<DataFrame, DataFusionError> {
    let context = planner.context();
    let no_rows = || Ok(DataFrame::new(context.state(), LogicalPlanBuilder::empty(false).build()?));
    if let Some(note) = craton_sql::needless_note(&sql) {
        found.query.warnings().push(note.to_owned());
        return no_rows();
    }
    if let parser::Statement::Statement(inner) = &sql
        && let Some(change) = Change::of(inner)?
    {
        let query = parser::Statement::Statement(Box::new(change.query.clone()));
        let plan = |table| async move {
            inputs.push((CHANGED_TABLE.to_owned(), table));
            let (plan, _) = planner.plan(query, &inputs, inference, found).await?;
            craton_formats::write_rejects(&plan).await?;
            Ok(plan)
        };
        return context.read_batch(count_of(tables::apply(context, &change, plan).await?)?);
    }
    if let parser::Statement::Statement(inner) = &sql {
        if let ast::Statement::AlterTable(alter) = &**inner {
            let steps = AlterPlanner { planner, inputs, inference, found };
            tables::alter(context, Alteration::of(alter)?, &steps).await?;
            return no_rows();
        }
        if let ast::Statement::Truncate(truncate) = &**inner {
            let names = craton_sql::truncated_tables(truncate)?;
            let restarts = truncate.identity == Some(ast::TruncateIdentityOption::Restart);
            tables::truncate(context, &names, restarts).await?;
            return no_rows();
        }
    }
    let (plan, notes) = planner.plan(sql, &inputs, inference, found).await?;
    if matches!(plan, LogicalPlan::Dml(_) | LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_))) {
        craton_formats::write_rejects(&plan).await?;
    }
    match plan {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
            tables::create(context, create, &notes).await?;
            no_rows()
        }
        LogicalPlan::DescribeTable(table) => context.read_batch(describe(&table.schema)?),
        // The result of a change to a table is its count of rows.
        plan @ LogicalPlan::Dml(_) => context.execute_logical_plan(plan).await?.cache().await,
        plan => context.execute_logical_plan(plan).await,
    }
}

/// Plans the steps of an `ALTER TABLE` as [`start`] plans a whole statement.
struct AlterPlanner<'a> {
    planner: &'a Planner,
    inputs: Inputs,
    inference: Inference,
    found: &'a Found,
}

#[async_trait]
impl tables::StepPlanner for AlterPlanner<'_> {
    async fn plan(
        &self,
        statement: ast::Statement,
        table: LogicalPlan,
    ) -> Result<(LogicalPlan, Notes), DataFusionError> {
        let mut inputs = self.inputs.clone();
        inputs.push((CHANGED_TABLE.to_owned(), table));
        let statement = parser::Statement::Statement(Box::new(statement));
        let (plan, notes) =
            self.planner.plan(statement, &inputs, self.inference, self.found).await?;
        craton_formats::write_rejects(&plan).await?;
        Ok((plan, notes))
    }
}

/// The result of a statement that wrote or changed this many rows.
fn count_of(rows: u64) -> Result<RecordBatch, DataFusionError> {
    let count: ArrayRef = Arc::new(UInt64Array::from(vec![rows]));
    Ok(RecordBatch::try_from_iter([("count", count)])?)
}

/// The name and type of each column.
fn describe(schema: &Schema) -> Result<RecordBatch, DataFusionError> {
    let (names, types): (Vec<_>, Vec<_>) = type_names::of_columns(schema).into_iter().unzip();
    let [names, types] = [names, types].map(StringArray::from);
    Ok(RecordBatch::try_from_iter([
        ("column_name", Arc::new(names) as ArrayRef),
        ("data_type", Arc::new(types)),
    ])?)
}
