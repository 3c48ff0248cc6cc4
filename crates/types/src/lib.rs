//! What every layer of the engine shares: the geometry and JSON types, coordinate reference
//! systems, GeoArrow, the session's settings, and what belongs to a running query.

pub mod builders;
mod collection;
mod context;
mod crs;
pub mod decode;
mod error;
pub mod executor;
pub mod geoarrow;
mod geometry_type;
mod inference;
mod json_type;
mod length;
pub mod memory;
pub mod network;
pub mod node_codec;
mod options;
mod plan_size;
pub mod plans;
mod settings;
pub mod sink;
mod size;
pub mod spatial_layout;
mod table_function;
mod type_modifier;
mod type_name;
pub mod views;
pub mod worker_task;
pub mod workers;

pub use collection::Collection;
pub use context::{AccessPolicy, Progress, QueryContext, Warnings};
pub use craton_geometry::interrupt;
pub use craton_index::ThreadPool;
pub use crs::{Crs, CrsKind, Transformation};
pub use error::{gdal_error, geometry_error, query_error};
pub use executor::Executor;
pub use geometry_type::{Edges, GeometryType, unwrap_wkb};
pub use inference::Inference;
pub use json_type::{JSON_MARK, JsonType};
pub use length::parse_length;
pub use options::{GeometryValue, NamedOption, OptionValue};
pub use plan_size::check_plan_size;
pub use settings::{Device, InvalidGeometry, Settings};
pub use size::parse_size;
pub use table_function::{
    ArgumentKind, Parameter, PlanCache, PlanContext, READ_FUNCTION, RowCondition, TableCall,
    TableFunction, TableFunctions,
};
pub use type_modifier::TypeModifier;
pub use type_name::type_name;
