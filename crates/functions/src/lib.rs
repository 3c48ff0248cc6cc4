//! The `ST_` functions.
//!
//! Each function is one declaration in [`library`](self), from which its DataFusion function, its
//! entry in the reference and its tests all come. Other crates declare theirs in the same way: see
//! [`declare`].

// `#[sql_function]` names this crate, here as elsewhere.
extern crate self as craton_functions;

pub mod aggregate;
pub mod condition;
pub mod declare;
mod distance;
mod distance_model;
mod geodetic;
mod grids;
mod length;
mod library;
mod radius;
pub mod reference;
pub mod signatures;
mod udf;

pub use declare::Function;
pub use library::statistics::metric_between_rows;
pub use udf::{
    ConstantRole, PredicateUdf, constant_role, expr, read_probes, reads_files, scalar_functions,
};
