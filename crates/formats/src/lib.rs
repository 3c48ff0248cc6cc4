//! Files as tables, and results as files or text.
//!
//! Each format has one module, which holds its reader and its writer and registers them: see
//! [`FormatReader`]. All readers share one [`scan`], and all writers share one [`Target`].

mod arrow_ipc;
pub mod by_name;
mod code_page;
mod columns;
mod dxf;
mod error;
mod export;
mod flatten;
mod geo_metadata;
mod gpx;
mod hive;
mod input;
mod kml;
mod names;
mod ogr;
mod open;
mod options;
mod orc;
mod osm;
mod parquet;
mod rejects;
pub mod scan;
mod shapefile;
mod text;
pub mod typed;
mod value;
mod write;
mod xlsx;

pub use columns::{BATCH_BYTES, FileColumn};
pub use error::SchemaMismatch;
pub use export::{nested_as_text, readable};
pub use input::{FormatReader, Input};
pub use names::{free_name, with_distinct_names};
pub use open::{open_table, open_table_where};
pub use options::ReadOptions;
pub use parquet::overture::OvertureFunction;
pub use parquet::{OWN_FIELD_ID, OpenParquet};
pub use scan::{
    InheritedMetadata, NestedPlan, PruneStructMembers, ScanCodec, TableDescriptor,
    execute_in_order, filter_bounds, relies_on_sample, sample_checks, with_coverings,
    write_rejects,
};
pub use text::columns::ColumnType;
#[doc(hidden)]
pub use text::geojson::fuzzing::fuzz_features;
pub use text::geojson::page::{FeatureId, FeatureLayout, Grammar, Page, PageReader, infer_layout};
pub use text::print::{TextFormat, TextWriter};
pub use typed::import_geometry;
pub use write::{
    CsvGeometry, Target, TargetAddress, WriteOptions, Written, cell_numbers, in_spatial_layout,
};
