//! Tables that run a plan of their own, and the walk that finds the scans of files inside them too.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;

/// A table whose rows come from `plan`, which the plan round it does not show.
#[derive(Debug)]
pub struct NestedPlan {
    /// What it runs.
    pub plan: LogicalPlan,
    /// The table itself.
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
