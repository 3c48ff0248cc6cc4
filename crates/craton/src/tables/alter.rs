//! `ALTER TABLE`. Its steps change a copy, which replaces the table once all its constraints hold.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use craton_dialect::DialectPlanner;
use craton_dialect::syntax::normalized;
use craton_sql::{AlterStep, NotesByColumn, ROW_NUMBER, StatementIndex};
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::compute::interleave;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{
    Constraint, ResolvedTableReference, Result, TableReference, internal_err, not_impl_err,
    plan_datafusion_err, plan_err,
};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, col};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::Ident;

use super::Table;
use super::column::{Column, position};
use super::keys::columns_of;
use super::numbered::locate_rows;
use crate::catalogs;
use crate::context::StatementContext;

/// A planned `ALTER TABLE`.
pub(crate) struct AlterPlan {
    pub name: TableReference,
    pub table: Table,
    pub steps: Vec<AlterStep>,
    /// The plan of each statement that the steps refer to, with the notes on the column that it declares.
    pub plans: Vec<(LogicalPlan, NotesByColumn)>,
}

impl AlterPlan {
    /// Alters the table.
    pub async fn run(self, context: &StatementContext) -> Result<()> {
        let session = &context.session;
        let Self { name, table: old, steps, plans } = self;
        refuse_dependent_views(session, &name).await?;
        let _keys = old.contents.lock().await?;
        let mut batches = old.contents.snapshot();
        batches.retain(|batch| batch.num_rows() > 0);
        let mut altered = AlteredTable {
            context,
            plans,
            scan: old.numbered_scan()?,
            lengths: batches.iter().map(RecordBatch::num_rows).collect(),
            new_name: None,
            columns: old.columns.clone(),
            constraints: old.constraints.clone(),
            arrays: batches.iter().map(|batch| batch.columns().to_vec()).collect(),
        };
        for step in steps {
            altered.apply(step).await?;
        }

        let AlteredTable { new_name, columns, constraints, arrays, .. } = altered;
        if columns.is_empty() {
            return not_impl_err!("a table without columns\nhelp: use DROP TABLE");
        }
        let mut rows = Vec::new();
        for arrays in arrays {
            rows.push(RecordBatch::try_from_iter(columns.iter().map(Column::name).zip(arrays))?);
        }
        let new = Table::new(columns, constraints, old.contents.schema.metadata().clone())?;
        new.contents.append(rows).await?;

        let mut target = name.clone();
        if let Some(new_name) = new_name {
            let ResolvedTableReference { catalog, schema, .. } = qualified_name(session, &name);
            target = TableReference::full(catalog, schema, new_name.as_str());
            if session.table_exist(target.clone())? {
                return plan_err!("the table {new_name} already exists");
            }
        }
        old.contents.is_replaced.store(true, Ordering::Relaxed);
        session.deregister_table(name)?;
        session.register_table(target, Arc::new(new)).map(drop)
    }
}

fn qualified_name(context: &SessionContext, name: &TableReference) -> ResolvedTableReference {
    let config = context.copied_config();
    let defaults = &config.options().catalog;
    name.clone().resolve(&defaults.default_catalog, &defaults.default_schema)
}

/// A view is planned from its text at each use. So it would read other columns afterwards, where
/// PostgreSQL's keeps those that it had.
async fn refuse_dependent_views(context: &SessionContext, name: &TableReference) -> Result<()> {
    let tables = catalogs::all_tables(context).await?;
    let altered = qualified_name(context, name);
    for ([.., view], provider) in tables {
        let Some(plan) = provider.get_logical_plan() else { continue };
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && qualified_name(context, &scan.table_name) == altered
                && source_as_provider(&scan.source)
                    .is_ok_and(|it| it.downcast_ref::<Table>().is_some())
            {
                return not_impl_err!(
                    "altering {name}, which the view {view} reads\n\
                     help: drop the view, and create it again afterwards"
                );
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(())
}

/// The table as the steps so far have left it. Its rows keep their order and their batches.
struct AlteredTable<'a> {
    context: &'a StatementContext,
    plans: Vec<(LogicalPlan, NotesByColumn)>,
    /// The numbered rows as they were before any step. In PostgreSQL too, `USING` reads those.
    scan: LogicalPlan,
    /// The number of rows in each batch.
    lengths: Vec<usize>,
    new_name: Option<String>,
    columns: Vec<Column>,
    constraints: Vec<Constraint>,
    /// The columns of each batch.
    arrays: Vec<Vec<ArrayRef>>,
}

impl AlteredTable<'_> {
    async fn apply(&mut self, step: AlterStep) -> Result<()> {
        match step {
            AlterStep::AddColumn { name, if_not_exists, definition } => {
                if position(&self.columns, &name).is_none() {
                    self.add_column(definition).await?;
                } else if !if_not_exists {
                    return plan_err!("the column {} already exists", normalized(&name));
                }
            }
            AlterStep::DropColumn { name, if_exists } => {
                if !if_exists || position(&self.columns, &name).is_some() {
                    let index = self.index_of(&name)?;
                    self.drop_column(index);
                }
            }
            AlterStep::SetType { name, definition, query } => {
                let index = self.index_of(&name)?;
                self.set_type(index, definition, query).await?;
            }
            AlterStep::SetDefault(name, definition) => {
                let index = self.index_of(&name)?;
                let (defined, _) = self.define(definition)?;
                let column = &mut self.columns[index];
                column.default = defined.default;
                // A `serial` column's sequence was its default, and so goes with it.
                column.sequence = None;
                column.notes.identity = None;
            }
            AlterStep::SetNullable(name, is_nullable) => {
                let index = self.index_of(&name)?;
                if is_nullable && self.primary_key().is_some_and(|key| key.contains(&index)) {
                    return plan_err!(
                        "the column {name} is in the primary key, and cannot be NULL"
                    );
                }
                self.columns[index].field.set_nullable(is_nullable);
            }
            AlterStep::AddPrimaryKey(names) => {
                let key = Constraint::PrimaryKey(self.indices_of(&names)?);
                self.add_key(key)?;
            }
            AlterStep::AddUnique(names) => {
                let key = Constraint::Unique(self.indices_of(&names)?);
                self.add_key(key)?;
            }
            AlterStep::RenameColumn(name, new_name) => {
                let index = self.index_of(&name)?;
                if self.columns.iter().any(|column| column.name() == new_name) {
                    return plan_err!("the column {new_name} already exists");
                }
                let column = &mut self.columns[index];
                column.field = column.field.clone().with_name(new_name);
                column.notes.alternate = None;
            }
            AlterStep::RenameTable(new_name) => self.new_name = Some(new_name),
        }
        Ok(())
    }

    fn index_of(&self, name: &Ident) -> Result<usize> {
        position(&self.columns, name)
            .ok_or_else(|| plan_datafusion_err!("there is no column {name}"))
    }

    fn indices_of(&self, names: &[Ident]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.index_of(name)).collect()
    }

    fn primary_key(&self) -> Option<&[usize]> {
        self.constraints.iter().find(|key| matches!(key, Constraint::PrimaryKey(_))).map(columns_of)
    }

    fn add_key(&mut self, key: Constraint) -> Result<()> {
        if matches!(key, Constraint::PrimaryKey(_)) && self.primary_key().is_some() {
            return plan_err!("the table has a primary key already");
        }
        self.constraints.push(key);
        Ok(())
    }

    /// The one column that `definition` declares, and its keys.
    fn define(&self, definition: StatementIndex) -> Result<(Column, Vec<Constraint>)> {
        let (plan, notes) = &self.plans[definition];
        let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) = plan else {
            return internal_err!("the definition of a column made no table");
        };
        let field = create.input.schema().field(0).as_ref().clone();
        let default = create.column_defaults.first().map(|(_, value)| value.clone());
        let notes = notes.get(field.name());
        Ok((Column::new(field, default, notes), create.constraints.to_vec()))
    }

    async fn add_column(&mut self, definition: StatementIndex) -> Result<()> {
        let (column, keys) = self.define(definition)?;
        let added = match (column.default.clone(), &column.sequence) {
            (Some(default), _) => {
                let values = [col(ROW_NUMBER), default.alias("default")];
                let query = LogicalPlanBuilder::from(self.scan.clone()).project(values)?.build()?;
                self.compute(query, &column).await?
            }
            (None, Some(sequence)) => {
                let numbers = self.lengths.iter().map(|rows| sequence.take(*rows, &column.field));
                numbers.collect::<Result<Vec<_>>>()?
            }
            (None, None) => self.nulls(&column),
        };
        for (arrays, array) in self.arrays.iter_mut().zip(added) {
            arrays.push(array);
        }
        let index = self.columns.len();
        self.columns.push(column);
        for key in keys {
            self.add_key(match key {
                Constraint::PrimaryKey(_) => Constraint::PrimaryKey(vec![index]),
                Constraint::Unique(_) => Constraint::Unique(vec![index]),
            })?;
        }
        Ok(())
    }

    /// Drops a column, and the keys that it is in.
    fn drop_column(&mut self, index: usize) {
        self.columns.remove(index);
        for arrays in &mut self.arrays {
            arrays.remove(index);
        }
        self.constraints.retain(|key| !columns_of(key).contains(&index));
        for key in &mut self.constraints {
            let (Constraint::PrimaryKey(columns) | Constraint::Unique(columns)) = key;
            for later in columns.iter_mut().filter(|column| **column > index) {
                *later -= 1;
            }
        }
    }

    async fn set_type(
        &mut self,
        index: usize,
        definition: StatementIndex,
        query: StatementIndex,
    ) -> Result<()> {
        let (defined, _) = self.define(definition)?;
        let mut column = self.columns[index].clone();
        column.field =
            defined.field.with_name(column.name()).with_nullable(column.field.is_nullable());
        column.notes.has_free_scale = false;
        let (query, _) = &self.plans[query];
        let converted = self.compute(query.clone(), &column).await?;
        for (arrays, array) in self.arrays.iter_mut().zip(converted) {
            arrays[index] = array;
        }
        self.columns[index] = column;
        Ok(())
    }

    fn nulls(&self, column: &Column) -> Vec<ArrayRef> {
        self.lengths.iter().map(|rows| new_null_array(column.field.data_type(), *rows)).collect()
    }

    /// The values of `column` in each batch. `query` gives each row's number and its value, in any order.
    async fn compute(&self, query: LogicalPlan, column: &Column) -> Result<Vec<ArrayRef>> {
        let dialect =
            DialectPlanner::new(Arc::clone(self.context.session.copied_config().options()));
        let mut values: Vec<Expr> = query.schema().columns().into_iter().map(Expr::from).collect();
        values[1] = column.assign(values[1].clone(), &dialect, query.schema())?.alias("assigned");
        let query = LogicalPlanBuilder::from(query).project(values)?.build()?;
        let found = self.context.frame(query).collect().await?;

        let rows: usize = self.lengths.iter().sum();
        let locations: Vec<(usize, usize)> =
            locate_rows(&found, rows).into_iter().flatten().collect();
        if locations.len() != rows || found.iter().map(RecordBatch::num_rows).sum::<usize>() != rows
        {
            return plan_err!("each row needs one value for the column {}", column.name());
        }
        let all: Vec<&dyn Array> = found.iter().map(|batch| batch.column(1).as_ref()).collect();
        let mut arrays = Vec::new();
        let mut start: usize = 0;
        for length in &self.lengths {
            arrays.push(interleave(&all, &locations[start..start + length])?);
            start += length;
        }
        Ok(arrays)
    }
}
