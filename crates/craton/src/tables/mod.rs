//! The tables that `CREATE TABLE` makes, which live in memory.
//!
//! A statement that changes one does so wholly or not at all. A query reads the rows as they were when
//! its physical plan was made.

mod alter;
mod change;
mod change_node;
mod column;
mod insert;
mod keys;
mod numbered;
mod sequence;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use craton_sql::NotesByColumn;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{
    Constraint, Constraints, Result, TableReference, exec_err, not_impl_err, plan_datafusion_err,
    plan_err,
};
use datafusion::datasource::TableType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{CreateMemoryTable, Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;

pub(crate) use self::alter::AlterPlan;
pub(crate) use self::change::{plan_change, truncate};
pub(crate) use self::change_node::ChangePlanner;
use self::column::Column;
use self::insert::Inserter;
pub(crate) use self::insert::plan_insert;
use self::keys::Keys;
use crate::context::StatementContext;
use crate::memory;

/// A table. Its clones share its rows.
#[derive(Debug, Clone)]
pub(crate) struct Table {
    /// Its primary and unique keys.
    constraints: Vec<Constraint>,
    /// The primary key alone. DataFusion would take a `UNIQUE` column for one that has no two NULLs.
    primary_key: Constraints,
    columns: Vec<Column>,
    /// In the clone that is the target of an `INSERT`, the positions of the columns that it leaves out.
    omitted: Vec<usize>,
    contents: Arc<Contents>,
}

#[derive(Debug)]
struct Contents {
    schema: SchemaRef,
    batches: Mutex<Vec<RecordBatch>>,
    /// How many times the rows have been changed.
    version: AtomicU64,
    /// Whoever changes the rows holds this from before they are read until they are replaced.
    keys: futures::lock::Mutex<Keys>,
    /// Whether `ALTER TABLE` has replaced this table with another. It is used only under `keys`.
    is_replaced: AtomicBool,
}

impl Table {
    /// An empty table. The columns of its primary key become `NOT NULL`.
    fn new(
        mut columns: Vec<Column>,
        constraints: Vec<Constraint>,
        metadata: HashMap<String, String>,
    ) -> Result<Self> {
        let primary = constraints.iter().filter(|key| matches!(key, Constraint::PrimaryKey(_)));
        let primary_key = Constraints::new_unverified(primary.cloned().collect());
        for index in primary_key.iter().flat_map(keys::columns_of) {
            columns[*index].field.set_nullable(false);
        }
        let fields: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        let keys = Keys::new(&schema, &constraints)?;
        let contents = Arc::new(Contents {
            schema,
            batches: Mutex::default(),
            version: AtomicU64::new(0),
            keys: keys.into(),
            is_replaced: AtomicBool::new(false),
        });
        Ok(Self { constraints, primary_key, columns, omitted: Vec::new(), contents })
    }

    /// The table of this name, for a statement that changes it.
    pub(crate) async fn find(context: &SessionContext, name: &TableReference) -> Result<Self> {
        let provider = context.table_provider(name.clone()).await;
        let provider =
            provider.map_err(|_| plan_datafusion_err!("there is no table {name} to change"))?;
        let Some(table) = provider.downcast_ref::<Self>() else {
            return not_impl_err!(
                "changing {name}, which is not a table\nhelp: copy it into one with CREATE TABLE name AS SELECT"
            );
        };
        Ok(table.clone())
    }
}

impl Contents {
    /// Waits for the right to change the rows.
    async fn lock(&self) -> Result<futures::lock::MutexGuard<'_, Keys>> {
        let keys = self.keys.lock().await;
        if self.is_replaced.load(Ordering::Relaxed) {
            return exec_err!("another statement has altered the table\nhelp: run this one again");
        }
        Ok(keys)
    }

    /// The rows as they are now.
    fn snapshot(&self) -> Vec<RecordBatch> {
        self.batches.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Changes the rows. The caller holds the [lock](Self::lock).
    fn edit(&self, change: impl FnOnce(&mut Vec<RecordBatch>)) {
        change(&mut self.batches.lock().unwrap_or_else(PoisonError::into_inner));
        // The version goes up afterwards, so that whoever sees the new version sees the new rows too.
        self.version.fetch_add(1, Ordering::Release);
    }

    fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// `batch` with the table's own schema. It is an error if it has a NULL where none may be.
    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            if !field.is_nullable() && column.logical_null_count() > 0 {
                return exec_err!("the column {} cannot be NULL", field.name());
            }
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            batch.columns().to_vec(),
            &rows,
        )?)
    }
}

/// The columns of any table, as the binder should see them.
pub(crate) fn noted_schema(provider: &Arc<dyn TableProvider>) -> SchemaRef {
    let Some(table) = provider.downcast_ref::<Table>() else { return provider.schema() };
    Arc::new(Schema::new(table.columns.iter().map(Column::noted_field).collect::<Vec<_>>()))
}

/// Carries out `CREATE TABLE`.
pub(crate) async fn create(
    context: &StatementContext,
    create: CreateMemoryTable,
    notes: &NotesByColumn,
) -> Result<()> {
    let CreateMemoryTable {
        name,
        constraints,
        input,
        if_not_exists,
        or_replace,
        column_defaults,
        ..
    } = create;
    if !or_replace && context.session.table_exist(name.clone())? {
        return if if_not_exists { Ok(()) } else { plan_err!("the table {name} already exists") };
    }
    let is_declared = matches!(*input, LogicalPlan::EmptyRelation(_));
    let rows = context.frame(Arc::unwrap_or_clone(input));
    let task = Arc::new(rows.task_ctx());
    let plan = rows.create_physical_plan().await?;

    let mut columns: Vec<Column> = Vec::new();
    for field in plan.schema().fields() {
        if columns.iter().any(|earlier| earlier.name() == field.name()) {
            return plan_err!("a table cannot have two columns called {}", field.name());
        }
        let default = column_defaults.iter().find(|(name, _)| name == field.name());
        columns.push(Column::new(
            Field::clone(field).with_nullable(field.is_nullable() || !is_declared),
            default.map(|(_, value)| value.clone()),
            notes.get(field.name()),
        ));
    }
    let table = Table::new(columns, constraints.to_vec(), plan.schema().metadata().clone())?;
    table
        .contents
        .append(craton_formats::execute_in_order(plan, task)?.try_collect().await?)
        .await?;

    context.session.deregister_table(name.clone())?;
    context.session.register_table(name, Arc::new(table)).map(drop)
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.contents.schema)
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.primary_key)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.columns.iter().find(|it| it.name() == column)?.default.as_ref()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let partitions = memory::partitions(&self.contents.snapshot(), session.config());
        Ok(MemorySourceConfig::try_new_exec(&partitions, self.schema(), projection.cloned())?)
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if operation != InsertOp::Append {
            return not_impl_err!("{operation}\nhelp: DELETE the rows, and INSERT the new ones");
        }
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(Inserter::new(self.clone())), None)))
    }
}
