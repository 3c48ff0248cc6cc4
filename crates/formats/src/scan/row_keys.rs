//! A key for each row of a table of files, which is the same in every scan until the files change.
//!
//! The high bits of a key count the table's work items, and the low bits count the item's rows from 1.
//! So a reader needs nothing of the items before its own, and a filter on keys skips the other items.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::pruning::PrunableStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Result, ScalarValue, Statistics, exec_err};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::utils::collect_columns;
use futures::{StreamExt, stream};

use super::{ItemReader, Provider, Pruner, Request, Table, WorkItem};
use crate::columns::FileColumn;

/// Keys fit PostgreSQL's `tid`.
const KEY_BITS: u32 = 48;

/// Adds the keys of a table's rows to the end of its plan, as the `BIGINT` column `name`. It gives
/// `None` unless the plan only filters and projects one scan of files.
pub fn with_row_keys(plan: &LogicalPlan, name: &str) -> Result<Option<LogicalPlan>> {
    if plan.schema().has_column_with_unqualified_name(name) {
        return Ok(None);
    }
    let key_of = |keyed: &LogicalPlan| {
        keyed.schema().qualified_field_with_unqualified_name(name).map(Expr::from)
    };
    if let LogicalPlan::TableScan(scan) = plan {
        let source = source_as_provider(&scan.source).ok();
        let Some(provider) = source.as_ref().and_then(|it| it.downcast_ref::<Provider>()) else {
            return Ok(None);
        };
        let keyed = provider_as_source(Arc::new(keyed(provider, name)));
        let keyed = LogicalPlanBuilder::scan(scan.table_name.clone(), keyed, None)?;
        let key = key_of(keyed.plan())?;
        let columns = plan.schema().iter().map(Expr::from).chain([key]);
        return keyed.project(columns)?.build().map(Some);
    }
    let [input] = plan.inputs()[..] else { return Ok(None) };
    let Some(keyed) = with_row_keys(input, name)? else { return Ok(None) };
    let key = key_of(&keyed)?;
    let keyed = LogicalPlanBuilder::from(keyed);
    let keyed = match plan {
        LogicalPlan::Projection(shown) => keyed.project(shown.expr.iter().cloned().chain([key]))?,
        LogicalPlan::Filter(filter) => keyed.filter(filter.predicate.clone())?,
        LogicalPlan::SubqueryAlias(named) => keyed.alias(named.alias.clone())?,
        _ => return Ok(None),
    };
    keyed.build().map(Some)
}

/// The same files with a column of keys. It has no descriptor, so a cluster leaves it to the client.
fn keyed(provider: &Provider, name: &str) -> Provider {
    let mut fields = provider.table.schema().fields().to_vec();
    fields.push(Arc::new(Field::new(name, DataType::Int64, false)));
    let schema = Arc::new(Schema::new(fields));
    // Items that are cut for no columns and one partition do not depend on the query.
    let items = provider.table.work_items(&[], 1).into();
    let table =
        KeyedTable { table: Arc::clone(&provider.table), schema: Arc::clone(&schema), items };
    let path_columns = provider.schema.table_partition_cols().clone();
    Provider {
        table: Arc::new(table),
        schema: TableSchema::builder(schema).with_table_partition_cols(path_columns).build(),
        describe: Arc::default(),
        ..provider.clone()
    }
}

#[derive(Debug, Clone)]
struct KeyedTable {
    table: Arc<dyn Table>,
    /// The columns of `table`, and then the key.
    schema: SchemaRef,
    items: Arc<[WorkItem]>,
}

impl KeyedTable {
    fn key_index(&self) -> usize {
        self.schema.fields().len() - 1
    }

    fn stored(&self, column_indices: &[usize]) -> Vec<usize> {
        column_indices.iter().copied().filter(|index| *index != self.key_index()).collect()
    }

    /// The least and the greatest key that the item at `index` may have.
    fn keys_of(&self, index: u64) -> [i64; 2] {
        let row_bits = KEY_BITS - self.items.len().next_power_of_two().ilog2();
        [(index << row_bits) + 1, ((index + 1) << row_bits) - 1].map(|key| key as i64)
    }

    fn may_match(&self, pruner: &Pruner, keys: [i64; 2]) -> bool {
        let statistics = |_: &[String]| {
            let mut statistics = Statistics::new_unknown(&self.schema);
            let column = &mut statistics.column_statistics[self.key_index()];
            [column.min_value, column.max_value] =
                keys.map(|key| Precision::Exact(ScalarValue::from(key)));
            PrunableStatistics::new(vec![Arc::new(statistics)], Arc::clone(&self.schema))
        };
        pruner.may_match(|_| true, statistics)
    }
}

impl Table for KeyedTable {
    fn format(&self) -> &str {
        self.table.format()
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn statistics(&self) -> Statistics {
        let mut statistics = self.table.statistics();
        let byte_size = statistics.num_rows.map(|rows| rows.saturating_mul(size_of::<i64>()));
        statistics.column_statistics.push(ColumnStatistics { byte_size, ..Default::default() });
        statistics
    }

    fn is_sampled(&self, column: &Field) -> bool {
        self.table.is_sampled(column)
    }

    fn declared_columns(&self) -> &[FileColumn] {
        self.table.declared_columns()
    }

    fn for_one_scan(&self) -> Option<Arc<dyn Table>> {
        Some(Arc::new(Self { table: self.table.for_one_scan()?, ..self.clone() }))
    }

    /// The range of an item is its index among those of the inner table.
    fn work_items(&self, _: &[usize], _: usize) -> Vec<WorkItem> {
        let numbered = (0..).zip(self.items.iter());
        numbered
            .map(|(index, item)| WorkItem { file: item.file, range: index..index + 1 })
            .collect()
    }

    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader> {
        let has_key = request.column_indices.contains(&self.key_index());
        let schema = Arc::new(self.schema.project(&request.column_indices)?);
        let column_indices = self.stored(&request.column_indices);
        let (on_keys, mut filters): (Vec<_>, Vec<_>) =
            request.filters.iter().cloned().partition(|filter| {
                collect_columns(filter).iter().any(|column| column.index() == self.key_index())
            });
        if !self.table.prunes_whole_items() {
            filters.clear();
        }
        let pruner = Pruner::new(Arc::clone(&self.schema), on_keys);
        let read =
            Arc::clone(&self.table).reader(Request { column_indices, filters, ..request })?;
        Ok(Box::new(move |WorkItem { range, .. }| {
            let [mut next, last] = self.keys_of(range.start);
            if !self.may_match(&pruner, [next, last]) {
                return Ok(stream::empty().boxed());
            }
            let batches = read(self.items[range.start as usize].clone())?;
            if !has_key {
                return Ok(batches);
            }
            let schema = Arc::clone(&schema);
            let add_keys = move |batch: Result<RecordBatch>| {
                let (_, mut columns, rows) = batch?.into_parts();
                let keys = next..next + rows as i64;
                if keys.end - 1 > last {
                    return exec_err!("the table has too many rows for each to have a key");
                }
                next = keys.end;
                columns.push(Arc::new(Int64Array::from_iter_values(keys)));
                Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
            };
            Ok(batches.map(add_keys).boxed())
        }))
    }
}
