//! Files as tables, and results as text.

mod location;
mod options;
mod output;
mod parquet;
mod text;
mod work_items;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
pub use options::{Format, Inference, ReadOptions};
pub use output::{TextFormat, TextWriter};
pub use text::Misfit;

/// A plan that reads the file, folder or glob at `path` as one table, with `path` as its qualifier.
///
/// The files are listed and their columns found now. Running the plan can fail with a [`Misfit`].
pub async fn open_table(
    path: &str,
    options: &ReadOptions,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let location::Listing { store_url, files, format } = location::list(path, options.format)?;
    let store = state.runtime_env().object_store(&store_url)?;
    match format {
        Format::Parquet => parquet::table(path, store_url, store, files, options).await,
        Format::Csv | Format::GeoJson => {
            text::table(path, format, store_url, store, files, options).await
        }
    }
}
