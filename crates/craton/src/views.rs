//! Views. A view is planned from its statement at each use, so that it sees its files as they are then.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, exec_err};
use datafusion::datasource::{TableType, ViewTable};
use datafusion::logical_expr::{CreateView, Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::Statement;

/// A view's entry in the catalog.
#[derive(Debug)]
pub(crate) struct View {
    /// Its `CREATE VIEW`, with any parameters bound and before any other rewrite.
    statement: Box<Statement>,
    /// The plan that it had when it was created, which listings of the catalog read.
    first_plan: ViewTable,
}

impl View {
    /// The statement that created `table`, if that is a view which is planned again at each use.
    pub fn statement_of(table: &Arc<dyn TableProvider>) -> Option<Box<Statement>> {
        table.downcast_ref::<Self>().map(|view| view.statement.clone())
    }
}

/// Carries out `CREATE VIEW`. A view that has no `statement` keeps the plan that it has now.
pub(crate) fn create(
    context: &SessionContext,
    create: CreateView,
    statement: Option<Box<Statement>>,
) -> Result<()> {
    let CreateView { name, input, or_replace, .. } = create;
    if !or_replace && context.table_exist(name.clone())? {
        return exec_err!("Table '{name}' already exists");
    }
    let plan =
        TypeCoercion::new().analyze(Arc::unwrap_or_clone(input), &ConfigOptions::default())?;
    plan.schema().as_ref().clone().strip_qualifiers().check_names()?;
    let first_plan = ViewTable::new(plan, statement.as_ref().map(ToString::to_string));
    let view: Arc<dyn TableProvider> = match statement {
        Some(statement) => Arc::new(View { statement, first_plan }),
        None => Arc::new(first_plan),
    };
    context.deregister_table(name.clone())?;
    context.register_table(name, view).map(drop)
}

#[async_trait]
impl TableProvider for View {
    fn schema(&self) -> SchemaRef {
        self.first_plan.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.first_plan.get_table_definition()
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        self.first_plan.get_logical_plan()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.first_plan.scan(state, projection, filters, limit).await
    }
}
