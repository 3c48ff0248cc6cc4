//! The join when its build side does not fit in memory.
//!
//! The build side is cut into cells. If its files have a spatial layout, their row groups are the
//! cells, and are read where they are ([`in_place`]). Otherwise it is written to disk cell by cell
//! ([`partitioning`]). It is the partitioned side of [`routing`](super::routing), and the probe side
//! is replicated to the cells on disk. The partitions then share out the cells ([`team`]), and join
//! each with the in-memory join ([`probe`]).

mod blocks;
mod build;
mod in_place;
mod merge_nearest;
mod partitioning;
mod placement;
mod probe;
mod team;

pub(super) use build::{Budget, SpilledBuildSide};
pub(super) use partitioning::FirstRows;
pub(super) use probe::SpilledJoin;
pub(super) use team::Team;
