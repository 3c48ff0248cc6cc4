//! A table or query in a database, as a DataFusion table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use serde_json::Value;
use tokio_postgres::SimpleQueryMessage;

use super::address::Address;
use super::conditions::Conditions;
use super::connection::{BEGIN_READING, Connection, about, database_error};
use super::exec::{PostgisScanExec, Scan};
use super::relation::{Column, Relation, Source};

/// Each connection reads at least this many pages of a table, which are usually 8 MB.
const PAGES_PER_CONNECTION: i64 = 1024;
/// A server has few connections to spare.
const MAX_CONNECTIONS: usize = 8;

pub struct PostgisProvider {
    address: Address,
    relation: Relation,
    schema: SchemaRef,
}

impl PostgisProvider {
    pub fn new(address: Address, relation: Relation) -> Self {
        let field = |column: &Column| Field::new(&column.name, column.wire_type.data_type(), true);
        let schema = Arc::new(Schema::new(relation.columns.iter().map(field).collect::<Vec<_>>()));
        Self { address, relation, schema }
    }

    /// What plans and messages call it.
    pub fn name(&self) -> String {
        match &self.relation.source {
            Source::Table(table) => format!("{} {table}", self.address.name()),
            Source::Query(_) => format!("{} query", self.address.name()),
        }
    }

    async fn plan(
        &self,
        state: &dyn Session,
        indices: &[usize],
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<PostgisScanExec> {
        let connection = Connection::open(&self.address).await?;
        connection.run(BEGIN_READING).await?;
        let is_utf8 =
            connection.query_typed_one("SELECT getdatabaseencoding() = 'UTF8'", &[]).await;
        let is_utf8 = is_utf8.map_err(database_error)?.get(0);
        let columns: Vec<&Column> =
            indices.iter().map(|index| &self.relation.columns[*index]).collect();
        let mut scan = Scan {
            name: self.name(),
            address: self.address.clone(),
            values: columns.iter().map(|column| column.value()).collect(),
            columns: columns.iter().map(|it| (it.name.clone(), it.wire_type.clone())).collect(),
            from: self.relation.source.sql(),
            conditions: Conditions { relation: &self.relation, schema: &self.schema, is_utf8 }
                .of(filters, state),
            limit,
            page_cuts: Vec::new(),
            estimated_rows: 0,
        };
        let plan = explain(&connection, &scan.select(0)).await?;
        scan.estimated_rows = plan["Plan Rows"].as_f64().unwrap_or_default() as usize;
        if matches!(self.relation.source, Source::Table(_))
            && limit.is_none()
            && reads_whole_table(&plan)
        {
            let pages = divisible_pages(&connection, &scan.from).await?;
            let most = state.config().target_partitions().min(MAX_CONNECTIONS) as i64;
            let parts = (pages / PAGES_PER_CONNECTION).clamp(1, most);
            scan.page_cuts = (1..parts).map(|part| pages * part / parts).collect();
        }
        Ok(PostgisScanExec::new(scan, Arc::new(self.schema.project(indices)?)))
    }
}

/// The server's plan for a query.
async fn explain(connection: &Connection, select: &str) -> Result<Value> {
    // Preparing it proves that it is one statement, which the simple protocol does not ask.
    let explain = format!("EXPLAIN (FORMAT JSON) {select}");
    connection.prepare(&explain).await.map_err(database_error)?;
    let messages = connection.simple_query(&explain).await.map_err(database_error)?;
    let plans = messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => serde_json::from_str::<Value>(row.get(0)?).ok(),
        _ => None,
    });
    Ok(plans.map(|plans| plans[0]["Plan"].clone()).unwrap_or_default())
}

/// Whether no index serves the plan. One that does would repeat its search for each range of pages.
fn reads_whole_table(plan: &Value) -> bool {
    plan["Node Type"] == "Seq Scan"
        || plan["Plans"].as_array().is_some_and(|it| it.iter().any(reads_whole_table))
}

/// The number of pages in a table or in its largest partition. It is 0 if a range of pages cannot be
/// read by itself: in a view, before PostgreSQL 14, or where the user may read only some columns.
async fn divisible_pages(connection: &Connection, table: &str) -> Result<i64> {
    let version =
        connection.query_typed_one("SELECT current_setting('server_version_num')::int", &[]).await;
    if version.map_err(database_error)?.get::<_, i32>(0) < 140_000 {
        return Ok(0);
    }
    let sql = "SELECT CASE WHEN bool_and(relkind IN ('r', 'm', 'p')) AND has_table_privilege($1::text, 'SELECT') \
               THEN max(pg_relation_size(oid)) / current_setting('block_size')::int ELSE 0 END FROM pg_class \
               WHERE oid = $1::text::regclass OR oid IN (SELECT relid FROM pg_partition_tree($1::text::regclass))";
    Ok(connection.query_one(sql, &[&table]).await.map_err(database_error)?.get(0))
}

impl fmt::Debug for PostgisProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

#[async_trait]
impl TableProvider for PostgisProvider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, all: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; all.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let indices =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let scan = self.plan(state, &indices, filters, limit).await;
        Ok(Arc::new(scan.map_err(|cause| about(&self.name(), &cause))?))
    }
}
