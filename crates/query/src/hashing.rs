//! Hashes of rows that are the same in every run and in every process.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};

/// 2^64 divided by the golden ratio, which is the multiplier of Fibonacci hashing.
pub(crate) const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hash of each row of `columns`.
pub(crate) fn hash_columns(columns: &[ArrayRef]) -> Result<Vec<u64>> {
    let mut hashes = vec![0; columns.first().map_or(0, |column| column.len())];
    create_hashes(columns, &RandomState::with_seed(0), &mut hashes)?;
    Ok(hashes)
}
