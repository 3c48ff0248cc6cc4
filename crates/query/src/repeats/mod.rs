//! Large values that a join repeats.
//!
//! A join gives a polygon of 30 MB once for each point in it, as views of the same bytes. DataFusion
//! would compute on, hash, compare and spill each of those rows apart. So the finished plan is
//! rewritten in three ways, none of which changes a result:
//!
//! - An expression is evaluated once for each distinct value, and remembers its results (`once`).
//! - Where each row does have a large result of its own, the batches are cut beforehand (`once`, too).
//! - Beneath an operator that holds rows or compares them, large values are swapped for short tokens,
//!   and above it they are swapped back (`stash`).

mod allocations;
mod allowance;
mod condition;
mod exec;
mod expressions;
mod keys;
mod label;
mod mapped_file;
mod once;
mod rewrite;
mod stash;

pub(crate) use rewrite::UnshareRepeats;
pub use rewrite::share_repeats;
