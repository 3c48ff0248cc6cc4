//! Parquet and GeoParquet files as tables.
//!
//! Planning reads every footer once. The scan is DataFusion's, with geometry as plain binary; a
//! projection above it makes that geometry, and filters still reach the scan.

mod geometry_columns;
mod provider;
mod reader;
mod schema;

use std::sync::Arc;

use craton_functions::expr;
use datafusion::common::{Column, Result, TableReference};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};

use crate::ReadOptions;

const CONCURRENT_FOOTERS: usize = 32;

/// A file and its footer.
#[derive(Debug)]
struct ParquetFile {
    object: ObjectMeta,
    footer: Arc<ParquetMetaData>,
}

/// A plan that reads `files` as one table, whose qualifier is `name`.
pub(crate) async fn table(
    name: &str,
    store_url: ObjectStoreUrl,
    store: Arc<dyn ObjectStore>,
    files: Vec<ObjectMeta>,
    options: &ReadOptions,
) -> Result<LogicalPlan> {
    let footers = files.into_iter().map(|object| read_footer(Arc::clone(&store), object));
    let files: Vec<_> = stream::iter(footers.collect::<Vec<_>>())
        .buffered(CONCURRENT_FOOTERS)
        .try_collect()
        .await?;
    let (schema, geometries) = schema::merge(&files, options.crs.as_ref())?;

    let qualifier = TableReference::bare(name);
    let table = provider::ParquetTable { schema: Arc::clone(&schema), store_url, store, files };
    let scan =
        LogicalPlanBuilder::scan(qualifier.clone(), provider_as_source(Arc::new(table)), None)?;
    if geometries.iter().all(Option::is_none) {
        return scan.build();
    }
    let columns = schema.fields().iter().zip(geometries).map(|(field, geometry)| {
        let column = Expr::Column(Column::new(Some(qualifier.clone()), field.name()));
        match geometry {
            Some(geometry) => expr::decode(column, &geometry).alias(field.name()),
            None => column,
        }
    });
    scan.project(columns)?.alias(qualifier.clone())?.build()
}

async fn read_footer(store: Arc<dyn ObjectStore>, object: ObjectMeta) -> Result<ParquetFile> {
    let reader = DFParquetMetadata::new(&*store, &object)
        .with_page_index_policy(Some(PageIndexPolicy::Skip));
    match reader.fetch_metadata().await {
        Ok(footer) => Ok(ParquetFile { object, footer }),
        Err(cause) => Err(in_file(
            &object,
            format!("it is cut off, damaged or not Parquet ({})", cause.message()),
        )),
    }
}

/// An error that names its file.
fn in_file(object: &ObjectMeta, cause: impl std::fmt::Display) -> DataFusionError {
    DataFusionError::Execution(format!("/{}: {cause}", object.location))
}
