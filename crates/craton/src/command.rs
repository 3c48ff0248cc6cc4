//! The planned statements that change something. Running one is the only thing that does.

use std::sync::Arc;

use craton_catalog::{Contents, Found, Lifetime, TransactionState};
use craton_sql::Compaction;
use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast;

use crate::context::StatementContext;
use crate::memory;
use crate::tables::{self, AlterPlan, ChangePlan, CreatePlan, SequencePlan};

/// A planned statement that is not a query.
///
/// None changes the session's tables itself, but only a copy of them. So one that fails, as with a
/// schema mismatch or a conflict, has had no effect, and can be planned and run again.
pub(crate) enum Command {
    /// `COPY`: a plan whose root writes rows, and gives their count.
    Write(LogicalPlan),
    Change(ChangePlan),
    CreateTable(CreatePlan),
    CreateView(Found),
    AlterTable(AlterPlan),
    /// `SET VARIABLE`. `value` has one row and one column.
    SetVariable {
        name: String,
        value: LogicalPlan,
    },
    /// `DROP`, `TRUNCATE`, `COMMENT ON` or `CREATE SCHEMA`.
    Definition(Box<ast::Statement>),
    Sequence(SequencePlan),
    Compact(Compaction),
    /// Expires the snapshots that had been replaced by this time, in microseconds since 1970.
    ExpireSnapshots(i64),
    /// A statement that DataFusion carries out, such as `SET`.
    DataFusion(LogicalPlan),
    /// A statement that has nothing to do, and perhaps a notice that says why.
    Nothing(Option<String>),
}

/// What a command gives.
pub(crate) struct Outcome {
    /// The plan of its result, which may have no columns.
    pub plan: LogicalPlan,
    pub changed_rows: Option<u64>,
}

impl Outcome {
    pub fn nothing() -> Result<Self> {
        Ok(LogicalPlanBuilder::empty(false).build()?.into())
    }
}

impl From<LogicalPlan> for Outcome {
    fn from(plan: LogicalPlan) -> Self {
        Self { plan, changed_rows: None }
    }
}

impl Command {
    /// The query that it runs, if it runs one.
    fn query(&self) -> Option<&LogicalPlan> {
        Some(match self {
            Self::Write(plan) => plan,
            Self::Change(change) => &change.plan,
            Self::CreateTable(create) => &create.columns.rows,
            Self::AlterTable(alter) => &alter.query,
            Self::Sequence(call) => &call.arguments,
            _ => return None,
        })
    }

    /// Writes the lists of skipped rows that the command's files ask for by the option `rejects`.
    pub async fn write_rejects(&self) -> Result<()> {
        let Some(plan) = self.query() else { return Ok(()) };
        craton_formats::write_rejects(plan).await
    }

    /// Runs the command, and makes its changes to tables in `contents`.
    pub async fn run(self, context: &StatementContext, contents: &mut Contents) -> Result<Outcome> {
        let session = &context.session;
        let _turn = match self.query() {
            Some(plan) => Some(craton_query::wait_for_turn(&session.runtime_env(), plan).await),
            None => None,
        };
        // Planning may have taken long, and most commands change something at once.
        craton_types::interrupt::check();
        let one_batch =
            |batch: RecordBatch| Ok(memory::table(session, batch.schema(), &[batch])?.into());
        match self {
            Self::Write(plan) => {
                let schema = plan.schema().inner().clone();
                let count = context.frame(plan).collect().await?;
                return Ok(memory::table(session, schema, &count)?.into());
            }
            Self::DataFusion(plan) => {
                return Ok(session
                    .execute_logical_plan(plan)
                    .await?
                    .into_unoptimized_plan()
                    .into());
            }
            Self::Change(change) => {
                let (schema, rows, count) = change.run(context, contents).await?;
                return Ok(Outcome {
                    plan: memory::table(session, schema, &rows)?,
                    changed_rows: Some(count),
                });
            }
            Self::SetVariable { name, value } => {
                let batches = context.frame(value).collect().await?;
                let row = batches.iter().find(|batch| batch.num_rows() > 0);
                let variables = session.copied_config().get_extension::<craton_sql::Variables>();
                if let Some((row, variables)) = row.zip(variables) {
                    let value = datafusion::common::ScalarValue::try_from_array(row.column(0), 0)?;
                    variables.set(name, value);
                }
            }
            Self::CreateTable(create) => {
                let changed_rows = Some(create.run(context, contents).await?);
                return Ok(Outcome { changed_rows, ..Outcome::nothing()? });
            }
            Self::Sequence(call) => return one_batch(call.run(context, contents).await?),
            Self::ExpireSnapshots(time) => {
                return one_batch(expire_snapshots(context, time).await?);
            }
            Self::CreateView(view) => {
                context.catalog.check_writable(view.lifetime)?;
                tables::add_new(contents, view);
            }
            Self::AlterTable(alter) => alter.run(context, contents).await?,
            Self::Definition(statement) => tables::run_definition(context, contents, &statement)?,
            Self::Compact(compaction) => tables::compact(context, contents, &compaction).await?,
            Self::Nothing(None) => {}
            Self::Nothing(Some(notice)) => context.query.warnings().push(notice),
        }
        Outcome::nothing()
    }
}

async fn expire_snapshots(context: &StatementContext, time: i64) -> Result<RecordBatch> {
    let Some(database) = context.catalog.database() else {
        return plan_err!("only a database has snapshots\nhelp: open one with --database");
    };
    context.catalog.check_writable(Lifetime::Stored)?;
    if context.catalog.transaction_state() != TransactionState::Idle {
        return plan_err!(
            "expire_snapshots cannot be rolled back\nhelp: call it outside a transaction"
        );
    }
    let counts = database.expire_snapshots(time).await?;
    let counts = counts.map(|count| Arc::new(UInt64Array::from(vec![count])) as ArrayRef);
    Ok(RecordBatch::try_from_iter(["snapshots", "files"].into_iter().zip(counts))?)
}
