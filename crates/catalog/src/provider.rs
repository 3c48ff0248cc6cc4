//! The catalog as DataFusion sees it.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{CatalogProvider, SchemaProvider, Session, TableProvider};
use datafusion::common::{Constraint, Constraints, Result, exec_err};
use datafusion::datasource::TableType;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;

use crate::contents::{Found, Lifetime};
use crate::memory::MemoryRows;
use crate::namespace::{Entry, Name, View};
use crate::table::Table;
use crate::transaction::Catalog;

/// A session's current contents, as DataFusion's catalog.
pub struct CatalogView(pub Arc<Catalog>);

impl fmt::Debug for CatalogView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CatalogView")
    }
}

impl CatalogProvider for CatalogView {
    fn schema_names(&self) -> Vec<String> {
        self.0.current().schemas()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let schema = self.0.current().find_schema(name)?.to_owned();
        Some(Arc::new(SchemaView { catalog: Self(Arc::clone(&self.0)), schema }))
    }
}

#[derive(Debug)]
struct SchemaView {
    catalog: CatalogView,
    schema: String,
}

impl SchemaView {
    fn find(&self, name: &str) -> Option<Found> {
        self.catalog.0.current().find(&Name::new(&self.schema, name))
    }

    fn provider_of(&self, Found { name, entry, .. }: Found) -> Arc<dyn TableProvider> {
        match entry {
            Entry::Registered(provider) => provider,
            Entry::View(view) => Arc::new(ViewSource(view)),
            Entry::Table(table) => Arc::new(TableSource {
                catalog: Arc::downgrade(&self.catalog.0),
                name,
                schema: table.definition.schema(),
                primary_key: primary_key(&table),
                table,
            }),
        }
    }
}

/// The primary key alone. DataFusion would take a `UNIQUE` column for one that has no two NULLs.
fn primary_key(table: &Table) -> Constraints {
    let key = table.definition.primary_key().map(|key| Constraint::PrimaryKey(key.columns.clone()));
    Constraints::new_unverified(key.into_iter().collect())
}

#[async_trait]
impl SchemaProvider for SchemaView {
    fn table_names(&self) -> Vec<String> {
        let names = self.catalog.0.current().entries().into_iter().map(|found| found.name);
        names.filter(|name| name.schema == self.schema).map(|name| name.name).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(self.find(name).map(|found| self.provider_of(found)))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let replaced = self.deregister_table(&name)?;
        let name = Name::new(&self.schema, name);
        let found = Found { name, entry: Entry::Registered(table), lifetime: Lifetime::Session };
        self.catalog.0.edit(|contents| contents.put(found));
        Ok(replaced)
    }

    /// Only a statement can drop what is in the database. A registered table merely hides it.
    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(found) = self.find(name).filter(|it| it.lifetime == Lifetime::Session) else {
            return Ok(None);
        };
        self.catalog.0.edit(|contents| contents.remove(&found));
        Ok(Some(self.provider_of(found)))
    }
}

#[derive(Debug)]
struct TableSource {
    /// It is weak because the catalog holds views, whose plans hold this.
    catalog: Weak<Catalog>,
    name: Name,
    schema: SchemaRef,
    primary_key: Constraints,
    table: Arc<Table>,
}

fn memory_rows(table: &Table) -> Option<&MemoryRows> {
    (&*table.rows as &dyn Any).downcast_ref()
}

impl TableSource {
    /// The session's current version of the table whose rows these were, if it has the same columns.
    fn current(&self, rows: &MemoryRows) -> Option<Arc<Table>> {
        let Entry::Table(table) = self.catalog.upgrade()?.current().find(&self.name)?.entry else {
            return None;
        };
        let is_same = memory_rows(&table)?.identity == rows.identity;
        (is_same && table.definition.schema() == self.schema).then_some(table)
    }
}

#[async_trait]
impl TableProvider for TableSource {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.primary_key)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A session's table is read as it is now. The planner puts a stored table's own plan in its
    /// place, so only a caller who goes round the planner scans one here.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(rows) = memory_rows(&self.table) {
            let current = self.current(rows);
            let rows = current.as_deref().and_then(memory_rows).unwrap_or(rows);
            return rows.physical_scan(session, projection);
        }
        let mut plan = LogicalPlanBuilder::from(self.table.scan(&self.name.name, false).await?);
        if let Some(positions) = projection {
            plan = plan.select(positions.iter().copied())?;
        }
        session.create_physical_plan(&plan.build()?).await
    }
}

/// A view for listings of the catalog, which read the plan that it had at first.
#[derive(Debug)]
struct ViewSource(Arc<View>);

#[async_trait]
impl TableProvider for ViewSource {
    fn schema(&self) -> SchemaRef {
        self.0.first_plan.get().map_or_else(|| Arc::new(Schema::empty()), |plan| plan.schema())
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.0.first_plan.get()?.get_table_definition()
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        self.0.first_plan.get()?.get_logical_plan()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match self.0.first_plan.get() {
            Some(plan) => plan.scan(session, projection, filters, limit).await,
            None => exec_err!("a stored view can only be read by a statement of its session"),
        }
    }
}
