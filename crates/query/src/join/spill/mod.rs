//! The join when its build side does not fit in memory.
//!
//! The build side is written to disk and cut into cells by a partitioner made from a sample. It is
//! the partitioned side of [`routing`](super::routing), and the probe side is replicated. Each
//! partition then joins its own probe rows to one cell after another with the in-memory join, so it
//! never waits for another partition.

mod build;
mod merge_nearest;
mod probe;

pub(super) use build::SpilledBuildSide;
pub(super) use probe::SpilledJoin;
