//! Planning a statement. Planning may read files and catalogs, but it changes nothing, so a statement
//! can be explained or planned again at any time.

mod condition;
mod pipeline;
mod resolved;
mod srs;

use std::sync::Arc;

use craton_sql::{Alteration, CHANGED_TABLE, CopyTarget, ParsedStatement, RowChange};
use craton_types::Inference;
use craton_types::sink::write_plan;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{
    self as logical, DdlStatement, LogicalPlan, PlanType, ToStringifiedPlan,
};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use self::pipeline::{Inputs, Pipeline};
use self::resolved::ResolvedTables;
use crate::command::Command;
use crate::context::StatementContext;
use crate::describe::describe;
use crate::error::Error;
use crate::query::{Query, with_exported_types};
use crate::registered::RegisteredFrames;
use crate::registry::Registry;
use crate::tables::{self, Table};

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

    /// The plan, with the schemas of its files inferred as thoroughly as `inference` says.
    pub async fn plan(&self, inference: Inference) -> Result<Plan, Error> {
        let pipeline =
            Pipeline::new(&self.context, &self.registry.table_functions, &self.resolved, inference);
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
        let mut view_statement = None;
        if let Statement::Statement(inner) = &statement {
            match &**inner {
                ast::Statement::AlterTable(alter) => {
                    return self.plan_alter(pipeline, Alteration::of(alter)?, inputs).await;
                }
                ast::Statement::Truncate(truncate) => {
                    let names = craton_sql::truncated_tables(truncate)?;
                    let restarts = truncate.identity == Some(ast::TruncateIdentityOption::Restart);
                    return Ok(Command::Truncate { names, restarts }.into());
                }
                // A view of this statement's own inputs could not find them again, so it keeps its first plan.
                ast::Statement::CreateView(_) if inputs.is_empty() => {
                    view_statement = Some(inner.clone());
                }
                _ => {}
            }
        }
        if let Some((query, change)) = as_row_change(&statement)? {
            return self.plan_row_change(pipeline, query, change, inputs).await;
        }
        let (plan, notes) = pipeline.plan(statement, &inputs, 0).await?;
        match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
                Ok(Command::CreateTable { create, notes }.into())
            }
            LogicalPlan::Ddl(DdlStatement::CreateView(create)) => {
                Ok(Command::CreateView { create, statement: view_statement }.into())
            }
            LogicalPlan::Ddl(DdlStatement::CreateFunction(_)) => not_impl_err!("CREATE FUNCTION"),
            LogicalPlan::DescribeTable(table) => Ok(Plan::Query(Box::new(
                self.context.session.read_batch(describe(&table.schema)?)?,
            ))),
            LogicalPlan::Statement(logical::Statement::Execute(_)) => {
                // For `EXECUTE`, this only looks the prepared plan up and fills in its parameters.
                let prepared = self.context.session.execute_logical_plan(plan).await?;
                Ok(self.query_or_insert(prepared.into_unoptimized_plan()))
            }
            LogicalPlan::Ddl(_) | LogicalPlan::Statement(_) => Ok(Command::DataFusion(plan).into()),
            _ => Ok(self.query_or_insert(plan)),
        }
    }

    fn query_or_insert(&self, plan: LogicalPlan) -> Plan {
        match plan {
            LogicalPlan::Dml(_) => Command::Write(plan).into(),
            _ => Plan::Query(Box::new(self.context.frame(plan))),
        }
    }

    /// Puts the node that `write` makes above the query of `plan`, and so beneath any `EXPLAIN`.
    async fn plan_write<F: Future<Output = Result<LogicalPlan>>>(
        &self,
        mut plan: LogicalPlan,
        write: impl FnOnce(LogicalPlan) -> F,
    ) -> Result<Plan> {
        match &mut plan {
            LogicalPlan::Explain(explain) => {
                let node = write(LogicalPlan::clone(&explain.plan)).await?;
                explain.stringified_plans = vec![node.to_stringified(PlanType::InitialLogicalPlan)];
                explain.plan = Arc::new(node);
            }
            LogicalPlan::Analyze(analyze) => {
                analyze.input = Arc::new(write(LogicalPlan::clone(&analyze.input)).await?);
            }
            _ => return Ok(Command::Write(write(plan).await?).into()),
        }
        Ok(self.query_or_insert(plan))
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
            write_plan(with_exported_types(rows)?, sink)
        };
        self.plan_write(plan, write).await
    }

    async fn plan_row_change(
        &self,
        pipeline: &Pipeline<'_>,
        query: Statement,
        change: RowChange,
        mut inputs: Inputs,
    ) -> Result<Plan> {
        let table = Table::find(&self.context.session, &change.table).await?;
        inputs.push((CHANGED_TABLE.to_owned(), table.numbered_scan()?));
        let (plan, _) = pipeline.plan(query, &inputs, 0).await?;
        let write =
            |rows| std::future::ready(tables::plan_change(&self.context, table, change, rows));
        self.plan_write(plan, write).await
    }

    async fn plan_alter(
        &self,
        pipeline: &Pipeline<'_>,
        alteration: Alteration,
        mut inputs: Inputs,
    ) -> Result<Plan> {
        let Alteration { table: name, if_exists, steps, statements } = alteration;
        if if_exists && !self.context.session.table_exist(name.clone())? {
            return Ok(Command::Nothing(None).into());
        }
        let table = Table::find(&self.context.session, &name).await?;
        inputs.push((CHANGED_TABLE.to_owned(), table.numbered_scan()?));
        let mut plans = Vec::new();
        for statement in statements {
            plans.push(pipeline.plan(Statement::Statement(Box::new(statement)), &inputs, 0).await?);
        }
        Ok(Command::AlterTable(tables::AlterPlan { name, table, steps, plans }).into())
    }
}

impl From<Command> for Plan {
    fn from(command: Command) -> Self {
        Self::Command(Box::new(command))
    }
}

/// If `statement` is or explains an `UPDATE` or a `DELETE`: the same with the query that finds the
/// rows in its place, and the change to make to those rows.
fn as_row_change(statement: &Statement) -> Result<Option<(Statement, RowChange)>> {
    match statement {
        Statement::Statement(inner) => Ok(RowChange::of(inner)?.map(|(query, change)| {
            (Statement::Statement(Box::new(ast::Statement::Query(Box::new(query)))), change)
        })),
        Statement::Explain(explain) => {
            Ok(as_row_change(&explain.statement)?.map(|(query, change)| {
                let mut explain = explain.clone();
                *explain.statement = query;
                (Statement::Explain(explain), change)
            }))
        }
        _ => Ok(None),
    }
}
