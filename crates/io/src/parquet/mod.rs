//! Parquet and GeoParquet files as tables.
//!
//! Planning reads every footer once. The scan's work items are row groups, which it prunes by
//! their statistics and reads a page at a time, so that memory is reused while it is in the cache.
//! It yields geometry as checked WKB; a projection above it gives that its type, so that filters
//! work on plain columns.

mod file;
mod geometry_columns;
mod provider;
mod pruning;
mod reader;
mod schema;
mod source;
mod window;

use std::sync::Arc;

use craton_functions::{GeometryType, expr};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Column, Result, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use file::ParquetFile;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};

use crate::ReadOptions;

const CONCURRENT_FOOTERS: usize = 32;

/// Files, and the one schema in which they are read.
#[derive(Debug)]
struct Table {
    store_url: ObjectStoreUrl,
    files: Vec<Arc<ParquetFile>>,
    schema: SchemaRef,
    /// For each column that holds WKB, its type.
    geometries: Vec<Option<GeometryType>>,
}

/// A plan that reads `files` as one table, whose qualifier is `name`.
pub(crate) async fn table(
    name: &str,
    store_url: ObjectStoreUrl,
    store: Arc<dyn ObjectStore>,
    files: Vec<ObjectMeta>,
    options: &ReadOptions,
) -> Result<LogicalPlan> {
    let footers: Vec<_> =
        files.into_iter().map(|object| ParquetFile::open(Arc::clone(&store), object)).collect();
    let files: Vec<_> =
        stream::iter(footers).buffered(CONCURRENT_FOOTERS).map_ok(Arc::new).try_collect().await?;
    let (schema, geometries) = schema::merge(&files, options.crs.as_ref())?;
    let table = Arc::new(Table { store_url, files, schema, geometries });

    let qualifier = TableReference::bare(name);
    let source = provider_as_source(Arc::new(provider::Provider(Arc::clone(&table))));
    let scan = LogicalPlanBuilder::scan(qualifier.clone(), source, None)?;
    if table.geometries.iter().all(Option::is_none) {
        return scan.build();
    }
    let columns = table.schema.fields().iter().zip(&table.geometries).map(|(field, geometry)| {
        let column = Expr::Column(Column::new(Some(qualifier.clone()), field.name()));
        match geometry {
            Some(geometry) => expr::decode(column, geometry).alias(field.name()),
            None => column,
        }
    });
    scan.project(columns)?.alias(qualifier.clone())?.build()
}
