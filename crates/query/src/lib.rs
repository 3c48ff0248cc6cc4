//! Planner rules and operators for spatial SQL.
//!
//! A statement passes through `craton_sql`, which rewrites its syntax tree; the analyzer, which unnests
//! subqueries and guards CRSs; the logical optimizer, which orders joins; and the physical optimizer,
//! which replaces every join that has a spatial condition with a [`SpatialJoinExec`]. `rules.rs` lists
//! the rules of each step in order.

pub mod analysis;
mod anonymous_file;
mod as_of_join;
mod cast_guard;
mod codec;
mod compaction;
mod compat;
mod degree_guard;
mod fence;
mod gpu;
mod hashing;
mod interruptible;
mod join;
mod join_order;
mod memory_pool;
mod nearest;
mod nested_nulls;
mod order;
mod physical_planner;
mod plans;
mod record_batches;
mod repeats;
mod rules;
mod shared;
mod spill_file;
mod spilling;
mod stored;
mod subquery;
#[cfg(test)]
mod tests;
mod windows;

pub use codec::PlanCodec;
pub use compat::empty_subquery::nullable;
pub use compat::false_keys::without_keys;
pub use compat::guards::Guarded;
pub use compat::serialization::{LogicalWindowCalls, bare_series};
pub use interruptible::make_interruptible;
pub use join::{ObservedExtents, SpatialJoinExec, cost_to_index, partitioned};
pub use memory_pool::{Turn, limited_runtime, wait_for_turn};
pub use nearest::placeholders::NearestMeasure;
pub use physical_planner::prepare_for_execution;
pub use repeats::share_repeats;
pub use rules::with_spatial_sql;
pub use shared::share;
pub use spilling::with_spilling;
pub use stored::{
    BatchStore, StoredBatch, contiguous_partitions, scan_stored, scan_stored_numbered,
};
