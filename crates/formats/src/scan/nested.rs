//! Tables that run a plan of their own, and walks over a plan that look inside them too.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::physical_plan::ExecutionPlan;

use super::Provider;

/// A table whose rows come from `plan`, which the enclosing plan does not show as an input.
#[derive(Debug)]
pub struct NestedPlan {
    /// The plan that the table runs.
    pub plan: LogicalPlan,
    /// The provider that runs it.
    pub table: Arc<dyn TableProvider>,
}

#[async_trait]
impl TableProvider for NestedPlan {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.table.scan(state, projection, filters, limit).await
    }
}

/// Visits each node of `plan`, of its subqueries and of its nested plans.
pub(crate) fn for_each_node(plan: &LogicalPlan, visit: &mut dyn FnMut(&LogicalPlan)) -> Result<()> {
    let walked = plan.apply_with_subqueries(|node| {
        visit(node);
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(source) = source_as_provider(&scan.source)
            && let Some(nested) = source.downcast_ref::<NestedPlan>()
        {
            for_each_node(&nested.plan, visit)?;
        }
        if let Some(query) = craton_types::sink::written_query(node) {
            for_each_node(query, visit)?;
        }
        Ok(TreeNodeRecursion::Continue)
    });
    walked.map(drop)
}

/// The scans of files in `plan` and in its subqueries.
pub(super) fn scans(plan: &LogicalPlan) -> Result<Vec<(TableScan, Provider)>> {
    let mut found = Vec::new();
    for_each_node(plan, &mut |node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(source) = source_as_provider(&scan.source)
            && let Some(provider) = source.downcast_ref::<Provider>()
        {
            found.push((scan.clone(), provider.clone()));
        }
    })?;
    Ok(found)
}
