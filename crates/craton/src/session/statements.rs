//! Running one statement: as a transaction of its own, or as a part of the open one.

use std::sync::Arc;
use std::time::Duration;

use craton_catalog::{CatalogError, Contents, TransactionState};
use craton_types::Inference;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::plan_datafusion_err;
use futures::FutureExt;

use super::Session;
use crate::command::{Command, Outcome};
use crate::context::StatementContext;
use crate::error::{Error, Result};
use crate::planner::{Plan, StatementPlanner};
use crate::query::{PlanFactory, Query, catch_panic, in_parameter_order, plan_with_retries};
use crate::statement::Statement;

/// How often a statement that is its own transaction is run before a conflict is reported.
const MAX_ATTEMPTS: u32 = 50;
/// The wait after a conflict is random, and up to this long for each attempt so far.
const BACKOFF: Duration = Duration::from_millis(5);

/// What a statement would give and take.
#[derive(Debug, Clone)]
pub struct Description {
    /// The columns of its rows, with geometry in its internal type. A change without `RETURNING` has none.
    pub schema: SchemaRef,
    /// The types that `$1` to `$n` must have. A type is `None` where nothing decides it.
    pub parameter_types: Vec<Option<DataType>>,
}

impl Session {
    /// Plans a statement whose parameters need not be bound, and runs nothing.
    pub async fn describe(&self, statement: Statement) -> Result<Description> {
        let context = self.begin_statement();
        let query = context.query.clone();
        query.run(self.clone().plan_to_describe(context, statement)).await?
    }

    async fn plan_to_describe(
        self,
        context: StatementContext,
        statement: Statement,
    ) -> Result<Description> {
        let mut description =
            Description { schema: Arc::new(Schema::empty()), parameter_types: Vec::new() };
        let statement = self.with_prepared(statement)?;
        if !statement.is_planned_to_describe() {
            return Ok(description);
        }
        let planner = self.planner(&context, statement, Vec::new());
        let contents = self.catalog.contents().await?;
        match plan_with_retries(|inference| planner.plan(&contents, inference)).await?.0 {
            Plan::Query(frame) => {
                description.schema = Arc::clone(frame.schema().inner());
                description.parameter_types =
                    in_parameter_order(frame.logical_plan().get_parameter_types()?);
            }
            Plan::Command(command) => match *command {
                Command::Change(change) => {
                    description.schema = change.schema().unwrap_or(description.schema);
                    description.parameter_types = in_parameter_order(change.parameter_types());
                }
                Command::Sequence(call) => description.schema = call.schema(),
                _ => {}
            },
        }
        Ok(description)
    }

    pub(super) fn planner(
        &self,
        context: &StatementContext,
        statement: Statement,
        inputs: Vec<(String, Query)>,
    ) -> Arc<StatementPlanner> {
        let registry = Arc::clone(&self.registry);
        Arc::new(StatementPlanner::new(
            context.clone(),
            registry,
            &self.registered,
            statement.parsed,
            inputs,
        ))
    }

    /// Plans a query, or runs any other statement.
    pub(super) async fn plan_and_run(
        self,
        context: StatementContext,
        statement: Statement,
        inputs: Vec<(String, Query)>,
    ) -> Result<Query> {
        let statement = self.with_prepared(statement)?;
        if self.control_transaction(&statement).await? || self.control_prepared(&statement).await? {
            return Ok(Query::fixed(Outcome::nothing()?.plan, &context.session, context.query));
        }
        let changes_tables = statement.command_tag().is_some();
        let planner = self.planner(&context, statement, inputs);
        if !changes_tables {
            return self.attempt(&context, &planner, false).await;
        }
        let _writer = self.catalog.lock().await;
        let failure = FailUnlessDone(Some(&self));
        let mut attempts = 1;
        let query = loop {
            match self.attempt(&context, &planner, true).await {
                Err(error) if self.may_retry(&error) && attempts < MAX_ATTEMPTS => {
                    tokio::time::sleep(BACKOFF.mul_f64(rand::random::<f64>()) * attempts).await;
                    attempts += 1;
                }
                outcome => break outcome?,
            }
        };
        failure.done();
        Ok(query)
    }

    /// A statement outside a transaction has shown its caller nothing, so after a conflict it can
    /// run again on the newer snapshot, as if it had waited for the other writer.
    fn may_retry(&self, error: &Error) -> bool {
        let is_conflict = error
            .external::<CatalogError>()
            .is_some_and(|it| it.sqlstate == CatalogError::CONFLICT);
        is_conflict && self.transaction_state() == TransactionState::Idle
    }

    async fn attempt(
        &self,
        context: &StatementContext,
        planner: &Arc<StatementPlanner>,
        changes_tables: bool,
    ) -> Result<Query> {
        let before = self.catalog.contents().await?;
        let (plan, inference) =
            plan_with_retries(|inference| planner.plan(&before, inference)).await?;
        let command = match plan {
            Plan::Query(frame) => {
                let factory = factory_of(Arc::clone(planner));
                return Ok(Query::new(context.query.clone(), factory, inference, *frame));
            }
            Plan::Command(command) => *command,
        };
        let (outcome, after) = run_command(command, context, planner, &before, inference).await?;
        if changes_tables {
            self.catalog.publish(before, after).await?;
            self.registered.forget_dropped();
        }
        let query = Query::fixed(outcome.plan, &context.session, context.query.clone());
        Ok(query.with_changed_rows(outcome.changed_rows))
    }
}

/// Fails the open transaction if a change ends in an error, or is stopped.
struct FailUnlessDone<'a>(Option<&'a Session>);

impl FailUnlessDone<'_> {
    fn done(mut self) {
        self.0 = None;
    }
}

impl Drop for FailUnlessDone<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.0 {
            session.fail_transaction();
        }
    }
}

/// Runs a command that `planner` made with `inference`, on a copy of `before`. After a schema mismatch
/// it is planned from all rows and run once more.
async fn run_command(
    command: Command,
    context: &StatementContext,
    planner: &StatementPlanner,
    before: &Contents,
    inference: Inference,
) -> Result<(Outcome, Contents)> {
    command.write_rejects().await?;
    let run = |command: Command| {
        catch_panic(async move {
            let mut after = before.clone();
            Ok((command.run(context, &mut after).boxed().await?, after))
        })
    };
    match run(command).await {
        Err(error) if error.is_schema_mismatch() && inference != Inference::AllRows => {
            match catch_panic(planner.plan(before, Inference::AllRows)).await? {
                Plan::Command(command) => run(*command).await,
                Plan::Query(_) => Err(error),
            }
        }
        result => result,
    }
}

/// Plans again a statement that `planner` has found to be a query. The factory holds no contents of
/// its own, since they would keep every table's rows alive for as long as the query.
fn factory_of(planner: Arc<StatementPlanner>) -> PlanFactory {
    Arc::new(move |inference| {
        let planner = Arc::clone(&planner);
        async move {
            match planner.plan(&planner.current_contents(), inference).await? {
                Plan::Query(frame) => Ok(*frame),
                Plan::Command(_) => {
                    Err(plan_datafusion_err!("the statement is no longer a query").into())
                }
            }
        }
        .boxed()
    })
}
