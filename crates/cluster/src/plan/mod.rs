//! From a plan for one process to stages for a cluster.

mod inputs;
mod joins;
mod stages;

pub(crate) use joins::{ClusterSize, distribute_joins};
pub(crate) use stages::StagePlanner;
