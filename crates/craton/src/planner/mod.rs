//! Planning a statement. Planning may read files and catalogs, but it changes nothing, so a statement
//! can be explained or planned again at any time.

mod commands;
mod condition;
mod outside;
mod pipeline;
mod resolved;
mod srs;
mod stored;

use std::sync::Arc;

use craton_catalog::Contents;
use craton_sql::{CopyTarget, ParsedStatement};
use craton_types::Inference;
use craton_types::sink::write_plan;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, PlanType, ToStringifiedPlan};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use futures::FutureExt;

pub(crate) use self::condition::{FILTERED_TABLE, may_leave_unopened};
use self::pipeline::{Inputs, Pipeline};
use self::resolved::ResolvedTables;
use crate::command::Command;
use crate::context::StatementContext;
use crate::describe::describe;
use crate::error::Error;
use crate::query::{Query, with_exported_types};
use crate::registered::RegisteredFrames;
use crate::registry::Registry;

/// A planned statement.
pub(crate) enum Plan {
    /// A query, which runs when its rows are asked for. `EXPLAIN`, `DESCRIBE` and `SHOW` are queries too.
    Query(Box<DataFrame>),
    /// A statement that changes something when it is run.
    Command(Box<Command>),
}

/// Plans one statement, as often as it is asked to.
pub(crate) struct StatementPlanner {
    context: StatementContext,
    registry: Arc<Registry>,
    statement: ParsedStatement,
    /// Tables that this statement alone can see, by their names.
    inputs: Vec<(String, Query)>,
    resolved: ResolvedTables,
}

impl StatementPlanner {
    pub fn new(
        context: StatementContext,
        registry: Arc<Registry>,
        frames: &Arc<RegisteredFrames>,
        statement: ParsedStatement,
        inputs: Vec<(String, Query)>,
    ) -> Self {
        for (_, input) in &inputs {
            input.pass_warnings_to(&context.query);
        }
        Self { context, registry, statement, inputs, resolved: ResolvedTables::new(frames) }
    }

    /// The tables and views as the session's latest statement left them.
    pub fn current_contents(&self) -> Contents {
        self.context.catalog.current()
    }

    fn pipeline<'a>(&'a self, contents: &'a Contents, inference: Inference) -> Pipeline<'a> {
        Pipeline::new(
            &self.context,
            contents,
            &self.registry.table_functions,
            &self.resolved,
            inference,
        )
    }

    /// Plans the stored views among `contents`, so that a listing of them has their columns.
    pub async fn plan_stored_views(&self, contents: &Contents) {
        self.pipeline(contents, Inference::Sample).plan_stored_views(0).await;
    }

    /// The plan over `contents`, with the schemas of its files inferred as thoroughly as `inference` says.
    pub async fn plan(&self, contents: &Contents, inference: Inference) -> Result<Plan, Error> {
        let pipeline = self.pipeline(contents, inference);
        let mut inputs = Inputs::new();
        for (name, query) in &self.inputs {
            let plan = query.plan_at(inference).await?;
            pipeline.note_samples(&plan);
            inputs.push((name.clone(), plan));
        }
        let planned = self.plan_statement(&pipeline, inputs).await;
        planned.map_err(|cause| Error::from(cause).with_retry(pipeline.inference_to_try()))
    }

    async fn plan_statement(&self, pipeline: &Pipeline<'_>, inputs: Inputs) -> Result<Plan> {
        let ParsedStatement { ast: statement, copy_target } = self.statement.clone();
        if let Some(target) = copy_target {
            return self.plan_copy(pipeline, statement, &target, &inputs).await;
        }
        if let Some((name, query)) = craton_sql::variable_assignment(&statement) {
            let (value, _) = pipeline.plan(query, &inputs, 0).await?;
            return Ok(Command::SetVariable { name, value }.into());
        }
        if let Some(notice) = craton_sql::no_op_notice(&statement) {
            return Ok(Command::Nothing(Some(notice.to_owned())).into());
        }
        if let Statement::Statement(inner) = &statement
            && let Some(command) = pipeline.plan_definition(inner, &inputs).boxed().await?
        {
            return Ok(command.into());
        }
        if let Some(plan) = pipeline.plan_change(&statement, &inputs).boxed().await? {
            return Ok(plan);
        }
        let (plan, _) = pipeline.plan(statement, &inputs, 0).await?;
        match plan {
            LogicalPlan::Ddl(DdlStatement::CreateFunction(_)) => not_impl_err!("CREATE FUNCTION"),
            LogicalPlan::Ddl(other) => not_impl_err!("this form of {}", other.name()),
            LogicalPlan::DescribeTable(table) => Ok(Plan::Query(Box::new(
                self.context.session.read_batch(describe(&table.schema)?)?,
            ))),
            LogicalPlan::Statement(_) => Ok(Command::DataFusion(plan).into()),
            _ => Ok(Plan::Query(Box::new(self.context.frame(plan)))),
        }
    }

    async fn plan_copy(
        &self,
        pipeline: &Pipeline<'_>,
        query: Statement,
        target: &CopyTarget,
        inputs: &Inputs,
    ) -> Result<Plan> {
        let state = craton_sql::with_dialect(self.context.state())?;
        let mut options = target.evaluate_options(&state)?;
        let crs = srs::take(&mut options)?;
        let factory = self.registry.sink_factory(&target.path);
        let sink = factory.open(&target.path, &options, &state).await?;
        let (plan, _) = pipeline.plan(query, inputs, 0).await?;
        let write = |rows| async move {
            crs.iter().try_for_each(|crs| srs::check(&rows, crs))?;
            sink.check(&rows).await?;
            Ok((write_plan(with_exported_types(rows)?, sink)?, ()))
        };
        Ok(match with_write(plan, write).await?.0 {
            plan @ (LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) => {
                Plan::Query(Box::new(self.context.frame(plan)))
            }
            plan => Command::Write(plan).into(),
        })
    }
}

impl From<Command> for Plan {
    fn from(command: Command) -> Self {
        Self::Command(Box::new(command))
    }
}

/// Puts the node that `write` makes above the query of `plan`, and so beneath any `EXPLAIN`. Also gives
/// whatever else `write` made.
async fn with_write<T, F: Future<Output = Result<(LogicalPlan, T)>>>(
    mut plan: LogicalPlan,
    write: impl FnOnce(LogicalPlan) -> F,
) -> Result<(LogicalPlan, T)> {
    let query = match &mut plan {
        LogicalPlan::Explain(explain) => &mut explain.plan,
        LogicalPlan::Analyze(analyze) => &mut analyze.input,
        _ => return write(plan).await,
    };
    let (node, other) = write(LogicalPlan::clone(query)).await?;
    *query = Arc::new(node);
    if let LogicalPlan::Explain(explain) = &mut plan {
        explain.stringified_plans = vec![explain.plan.to_stringified(PlanType::InitialLogicalPlan)];
    }
    Ok((plan, other))
}
