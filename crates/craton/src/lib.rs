//! A spatial query engine: spatial SQL over files, in one process.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> craton::Result<()> {
//! let session = craton::Session::new()?;
//! let query = session.sql("SELECT ST_Contains(ST_MakeEnvelope(0, 0, 2, 2), ST_Point(1, 1))").await?;
//! let batches = query.collect().await?;
//! assert_eq!(batches[0].num_rows(), 1);
//! # Ok(())
//! # }
//! ```
//!
//! A [`Frame`] builds the same queries step by step.
//!
//! Queries run on the caller's Tokio runtime. Results are Arrow batches, in which geometry is
//! GeoArrow WKB with its CRS in the field's metadata.
//!
//! The cargo features `cloud`, `cluster` and `gpu` are on by default. Where one is left out, what
//! needs it gives an error that names it.

mod analysis;
#[cfg(feature = "cloud")]
mod bigquery;
mod catalogs;
mod command;
#[cfg_attr(not(feature = "cloud"), path = "connectors/without_cloud.rs")]
mod connectors;
mod context;
mod convert;
mod describe;
mod distance;
mod error;
mod file_sink;
mod frame;
mod info;
mod information_schema;
mod memory;
mod messages;
mod planner;
mod query;
mod rasters;
mod registered;
mod registry;
mod resolver;
mod session;
mod statement;
mod table_functions;
mod tables;
#[cfg(test)]
mod tests;
mod views;

pub use arrow;
pub use async_trait::async_trait;
pub use convert::{Conversion, ConversionEvent, Selection};
pub use craton_catalog::{CatalogError, Key, TransactionState};
#[cfg(feature = "cluster")]
pub use craton_cluster as cluster;
#[cfg(feature = "cloud")]
pub use craton_connectors as services;
#[cfg(feature = "cloud")]
pub use craton_connectors::{BigQueryLoad, LoadEvent};
pub use craton_formats::{ReadOptions, TextFormat, WriteOptions};
pub use craton_grids::{Job, JobSummary, PolygonizeOptions, RasterInfo};
pub use craton_query::analysis::Overlay;
pub use craton_storage::Format;
pub use craton_types::sink::{PlannedWrite, Sink, SinkFactory};
pub use craton_types::{AccessPolicy, Crs, parse_size};
pub use craton_types::{
    ArgumentKind, GeometryValue, Inference, NamedOption, OptionValue, Parameter, PlanCache,
    PlanContext, TableCall, TableFunction,
};
pub use datafusion;
pub use datafusion::scalar::ScalarValue;
pub use error::{Error, ErrorKind, Result};
pub use frame::{
    Distance, Frame, How, Keep, Merge, MergeHow, Nearest, Neighbours, Relation, SpatialJoin,
};
pub use info::{GeometryInfo, Info, TableInfo};
pub use query::{Query, Rows};
pub use resolver::{ROW_KEY, ResolvedTable, TableResolver};
pub use session::{ColumnSummary, Description, Session, SessionBuilder, TableSummary};
pub use statement::Statement;
