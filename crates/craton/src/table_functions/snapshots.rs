//! `snapshots()`: the commits of the session's database.

use std::sync::Arc;

use async_trait::async_trait;
use craton_catalog::Catalog;
use craton_types::{PlanContext, TableCall, TableFunction};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

pub(crate) struct SnapshotsFunction;

#[async_trait]
impl TableFunction for SnapshotsFunction {
    fn names(&self) -> &[&str] {
        &["snapshots"]
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        if !call.arguments.is_empty() || !call.options.is_empty() {
            return plan_err!("snapshots() takes no arguments");
        }
        let catalog = context.state.config().get_extension::<Catalog>();
        let Some(database) = catalog.as_deref().and_then(Catalog::database) else {
            return plan_err!("only a database has snapshots\nhelp: open one with --database");
        };
        let rows = database.snapshots().await?;
        let table = MemTable::try_new(rows.schema(), vec![vec![rows]])?;
        LogicalPlanBuilder::scan(call.function, provider_as_source(Arc::new(table)), None)?.build()
    }
}
