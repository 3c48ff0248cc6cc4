//! The `ST_` functions.
//!
//! Each function is one declaration in [`library`](self), from which its DataFusion function, its
//! entry in the reference and its tests all come.

pub mod aggregate;
pub mod condition;
mod declare;
mod distance;
pub mod expr;
mod grids;
mod ground;
mod ground_clusters;
mod length;
mod library;
mod measuring;
mod predicate;
mod radius;
pub mod reference;
pub mod signatures;
mod udf;

pub use declare::Function;
pub use library::statistics::metric_between_rows;
pub use predicate::{PredicateUdf, read_probes};
pub use udf::{ConstantRole, constant_role, scalar_functions};
