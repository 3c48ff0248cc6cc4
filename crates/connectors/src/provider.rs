//! A collection as a DataFusion table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use craton_types::QueryContext;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExecBuilder;

use crate::client::Client;
use crate::exec::ServiceScanExec;
use crate::planning::{PartitionWork, Planner, Scan};
use crate::pushdown::Pushdown;
use crate::table::Table;

pub struct Provider {
    table: Table,
    schema: SchemaRef,
}

impl Provider {
    pub fn new(table: Table) -> Result<Self> {
        Ok(Self { schema: Arc::new(table.schema()?), table })
    }

    async fn fetch(&self, mut scan: Scan, state: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let limits = self.table.access.limits;
        let partitions = state.config().target_partitions();
        let client =
            &Client::new(&self.table.access, limits, &QueryContext::of(state.config()).access())?;
        // One partition fetches and parses on all cores, and keeps the service's order. More are
        // needed only where DataFusion may not repartition its batches, as on a cluster.
        let repartitions = state.config_options().optimizer.enable_round_robin_repartition;
        let most = if repartitions || scan.may_stop_early { 1 } else { partitions };
        let shares = Planner { scan: &mut scan, client }.shares(most).await;
        let mut shares = shares.map_err(|error| error.into_error(&self.table.name))?;
        // Round-robin repartitioning reads far ahead of a limit. Adding idle partitions keeps
        // DataFusion from planning it.
        if repartitions && scan.may_stop_early && scan.limit.is_none() {
            shares.resize_with(partitions, || PartitionWork {
                chunks: Vec::new(),
                rows: None,
                limits,
            });
        }
        let progress = QueryContext::of(state.config()).progress();
        progress.expect(shares.iter().map(|share| share.chunks.len()).sum());
        ServiceScanExec::over_shares(scan, &shares)
    }
}

/// Whether a filter can be tested with nothing but the table's own rows.
fn stands_alone(filter: &Expr) -> bool {
    let needs_more = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
        ))
    };
    matches!(filter.exists(needs_more), Ok(false))
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table.name)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The scan's own plan tests the filters, for only then is it told of a limit above them.
    fn supports_filters_pushdown(&self, all: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            if stands_alone(filter) {
                TableProviderFilterPushDown::Exact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(all.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Self { table, schema } = self;
        let shown = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let mut column_indices = shown.clone();
        for column in filters.iter().flat_map(Expr::column_refs) {
            column_indices.push(schema.index_of(&column.name)?);
        }
        column_indices.sort_unstable();
        column_indices.dedup();
        let condition = conjunction(filters.iter().cloned());
        let selection = Pushdown { table, schema }.selection(filters, state);
        let read = if condition.is_some() { &column_indices } else { &shown };
        let mut scan = Scan::new(table.clone(), read.clone(), selection);
        scan.limit = if condition.is_none() { limit.map(|rows| rows as u64) } else { None };
        scan.may_stop_early = limit.is_some();
        let rows = self.fetch(scan, state).await?;

        let Some(condition) = condition else { return Ok(rows) };
        let condition =
            state.create_physical_expr(condition, &DFSchema::try_from(rows.schema())?)?;
        let kept = shown.iter().map(|index| column_indices.partition_point(|other| other < index));
        let filter = FilterExecBuilder::new(condition, rows)
            .with_batch_size(state.config().batch_size())
            .apply_projection(Some(kept.collect()))?;
        Ok(Arc::new(filter.build()?))
    }
}
