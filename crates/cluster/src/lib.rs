//! Queries on a Ballista cluster.
//!
//! The client plans as it does for one process, and cuts the plan into stages wherever rows move
//! between partitions. Ballista schedules the stages, shuffles between them, and runs again what a
//! lost worker had done. It sees each stage as one opaque node, so it never rewrites a plan, and a
//! worker can keep one copy of a stage, with its indexes, for all the tasks that it gets.

mod client;
mod fragment;
mod lease;
mod network;
mod plan;
mod query_log;
mod route;
mod scheduler;
mod side_channels;
mod stage;
mod status;
#[cfg(test)]
mod tests;
mod worker;

pub use client::attach;
pub use network::{Identity, write_certificates};
pub use scheduler::Scheduler;
pub use worker::Worker;

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
