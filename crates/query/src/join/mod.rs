//! The indexed spatial join.
//!
//! The left input is read whole and indexed, once for all partitions. Each partition of the right
//! input then streams past that index. The planner puts the cheaper input on the left.

mod exec;
mod indexed_side;
mod keys;
mod point_columns;
mod prober;
mod rule;
mod spec;
mod stream;

pub use exec::SpatialJoinExec;
pub(crate) use rule::PlanSpatialJoins;
pub(crate) use spec::{JoinSpec, SideKeys};
