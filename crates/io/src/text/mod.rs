//! CSV and GeoJSON files as tables.
//!
//! Planning reads the head of each file to find its [`Layout`], and surveys a sample of records to
//! choose the columns. The scan cuts each file into pieces of whole records, which are parsed in
//! parallel straight into Arrow arrays. Every value is checked against its column's type, and one
//! that the sample did not foresee is a [`Misfit`].

mod batch;
mod columns;
mod csv;
mod fault;
mod file;
mod geojson;
mod layout;
mod pieces;
mod provider;
mod source;
mod survey;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::LogicalPlan;
use object_store::{ObjectMeta, ObjectStore};

pub use fault::Misfit;
use layout::Layout;
use provider::{Input, Sizes};

use crate::options::{Format, ReadOptions};

/// A plan that reads `files` as one table, whose qualifier is `name`.
///
/// The files are matched by column name. Unless `options` say to infer from all rows, running the
/// plan can fail with a [`Misfit`].
pub async fn table(
    name: &str,
    format: Format,
    store_url: ObjectStoreUrl,
    store: Arc<dyn ObjectStore>,
    files: Vec<ObjectMeta>,
    options: &ReadOptions,
) -> Result<LogicalPlan> {
    plan(format, Input { name, store_url, store, files, options, sizes: Sizes::DEFAULT }).await
}

async fn plan(format: Format, input: Input<'_>) -> Result<LogicalPlan> {
    match format {
        Format::Csv => provider::plan::<csv::Csv>(input).await,
        Format::GeoJson => provider::plan::<geojson::GeoJson>(input).await,
        Format::Parquet => internal_err!("Parquet is not a text format"),
    }
}
