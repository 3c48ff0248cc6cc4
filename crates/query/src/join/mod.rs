//! The spatial join, which is an index nested-loop join.
//!
//! The left input is the *build side*: it is read whole and indexed, once for all partitions. The
//! right input is the *probe side*: each of its partitions streams past that index. The planner puts
//! the cheaper input on the left, or for nearest neighbours the input that holds them.
//!
//! If the build side is too large for memory, [`spill`] cuts the join into cells on disk. If it is
//! too large for one machine, [`partitioned`] spreads cells over a cluster. Both send rows to cells
//! by the scheme in [`routing`].

mod build_input;
mod build_side;
mod exec;
mod existence;
mod extent_filter;
mod extent_observer;
mod geometry_source;
mod keys;
mod metrics;
mod nearest;
mod output;
pub mod partitioned;
mod point_columns;
mod prober;
mod routing;
mod rule;
mod spec;
mod spill;
mod stream;

pub use exec::SpatialJoinExec;
pub use extent_observer::ObservedExtents;
pub(crate) use rule::PlanSpatialJoins;
pub use rule::cost_to_index;
pub(crate) use spec::{JoinSpec, SideKeys};
