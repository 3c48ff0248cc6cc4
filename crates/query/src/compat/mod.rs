//! Workarounds for bugs in DataFusion.
//!
//! Each has a test that runs plain DataFusion and expects the bug. When an upgrade makes that test
//! fail, the workaround can go. Each links its upstream issue, where one is known.

#[cfg(test)]
mod aggregates;
pub(crate) mod call_names;
pub(crate) mod computed_keys;
pub(crate) mod empty_subquery;
pub(crate) mod equal_windows;
pub(crate) mod false_keys;
pub(crate) mod filter_pushdown;
pub(crate) mod filters_under_limits;
pub(crate) mod guards;
pub(crate) mod hidden_orders;
mod in_lists;
pub(crate) mod interleaving;
pub(crate) mod lambda_variables;
mod lazy_case;
mod leading_literals;
mod long_conjunctions;
pub(crate) mod lost_orders;
pub(crate) mod nested_coalesce;
pub(crate) mod nested_top_k;
pub(crate) mod null_safe_keys;
pub(crate) mod padded_constants;
pub(crate) mod repeated_keys;
pub(crate) mod screens;
pub(crate) mod serialization;
pub(crate) mod simplifier;
pub(crate) mod spanning_keys;
pub(crate) mod tiny_batches;
pub(crate) mod unread_partitions;
pub(crate) mod window_keys;
pub(crate) mod zoned_literals;
