//! The planned statements that change something. Running one is the only thing that does.

use craton_sql::NotesByColumn;
use datafusion::common::{Result, TableReference};
use datafusion::logical_expr::{CreateMemoryTable, CreateView, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast;

use crate::context::StatementContext;
use crate::tables::{self, AlterPlan};
use crate::{memory, views};

/// A planned statement that is not a query.
///
/// Each reads all its input before it changes anything. So one that fails with a schema mismatch has
/// had no effect, and can be planned and run again.
pub(crate) enum Command {
    /// `COPY`, `INSERT`, `UPDATE` or `DELETE`: a plan whose root writes rows, and gives their count.
    Write(LogicalPlan),
    CreateTable {
        create: CreateMemoryTable,
        notes: NotesByColumn,
    },
    /// `statement` is the one from which the view is planned again at each use, if it can be.
    CreateView {
        create: CreateView,
        statement: Option<Box<ast::Statement>>,
    },
    AlterTable(AlterPlan),
    /// If `restarts`, the tables' sequences count from 1 again.
    Truncate {
        names: Vec<TableReference>,
        restarts: bool,
    },
    /// `SET VARIABLE`. `value` has one row and one column.
    SetVariable {
        name: String,
        value: LogicalPlan,
    },
    /// A statement that DataFusion carries out, such as `SET`, `DROP` or `PREPARE`.
    DataFusion(LogicalPlan),
    /// A statement that has nothing to do, and perhaps a notice that says why.
    Nothing(Option<String>),
}

impl Command {
    /// Writes the lists of skipped rows that the command's files ask for by the option `rejects`.
    pub async fn write_rejects(&self) -> Result<()> {
        let plans: Vec<&LogicalPlan> = match self {
            Self::Write(plan) => vec![plan],
            Self::CreateTable { create, .. } => vec![&create.input],
            Self::AlterTable(alter) => alter.plans.iter().map(|(plan, _)| plan).collect(),
            _ => Vec::new(),
        };
        for plan in plans {
            craton_formats::write_rejects(plan).await?;
        }
        Ok(())
    }

    /// Runs the command, and returns a plan of its result: the count of a write, or else no columns.
    pub async fn run(self, context: &StatementContext) -> Result<LogicalPlan> {
        let session = &context.session;
        // Planning may have taken long, and most commands change something at once.
        craton_types::interrupt::check();
        match self {
            Self::Write(plan) => {
                let schema = plan.schema().inner().clone();
                let count = context.frame(plan).collect().await?;
                return memory::table(session, schema, &count);
            }
            Self::DataFusion(plan) => {
                return Ok(session.execute_logical_plan(plan).await?.into_unoptimized_plan());
            }
            Self::CreateTable { create, notes } => tables::create(context, create, &notes).await?,
            Self::CreateView { create, statement } => views::create(session, create, statement)?,
            Self::AlterTable(alter) => alter.run(context).await?,
            Self::Truncate { names, restarts } => {
                tables::truncate(session, &names, restarts).await?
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
            Self::Nothing(None) => {}
            Self::Nothing(Some(notice)) => context.query.warnings().push(notice),
        }
        LogicalPlanBuilder::empty(false).build()
    }
}
