//! Dividing rows on disk by a hash of their keys, as a Grace hash join does.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::TryStreamExt;

use super::budget::Share;
use super::task::{Batches, Task, from_disk};
use crate::hashing::{FIBONACCI_MULTIPLIER, hash_columns};
use crate::spill_file::{Block, SpilledBatches, Spiller};

/// How many bits of the hash each level of division uses.
const BITS: u32 = 5;
/// The most bytes that wait to be written. Blocks gain little from being larger.
const MOST_BUFFERED: usize = 16 << 20;

/// Rows whose keys' hashes begin alike.
#[derive(Clone)]
pub(super) struct Bucket {
    schema: SchemaRef,
    /// How many divisions made it.
    depth: u32,
    parts: Vec<(SpilledBatches, Vec<Block>)>,
    has_several_hashes: bool,
}

impl Bucket {
    /// Divides `rows`, which are from a bucket of `depth` or else from none, keeping their order.
    /// Rows with equal keys go to the bucket at the same position, whichever input they are from.
    pub async fn divide(
        mut rows: Batches,
        schema: &SchemaRef,
        keys: &[PhysicalExprRef],
        depth: u32,
        task: &Task,
    ) -> Result<Vec<Self>> {
        let count = if keys.is_empty() { 1 } else { 1 << BITS };
        let budget = task.budget(Share::Even);
        let buffered = (budget.allowance() / 2).min(MOST_BUFFERED);
        budget.hold(buffered);
        let mut spiller = Spiller::new(&task.context, buffered)?;
        let mut first_hashes = vec![None; count];
        let mut has_several_hashes = vec![false; count];
        while let Some(batch) = rows.try_next().await? {
            task.spilled_rows.add(batch.num_rows());
            if keys.is_empty() {
                spiller.append(&batch, 0)?;
                continue;
            }
            let hashes = hash_columns(&evaluate_expressions_to_arrays(keys, &batch)?)?;
            let routes = hashes.into_iter().enumerate().map(|(row, hash)| {
                let bits = hash.wrapping_mul(FIBONACCI_MULTIPLIER).rotate_left(BITS * (depth + 1));
                let bucket = bits as usize % count;
                has_several_hashes[bucket] |= *first_hashes[bucket].get_or_insert(hash) != hash;
                (row, bucket)
            });
            spiller.scatter(&batch, routes)?;
        }
        let mut file = spiller.finish(count)?;
        let groups = std::mem::take(&mut file.groups).into_iter().zip(has_several_hashes);
        let bucket = |(blocks, has_several_hashes)| Self {
            schema: Arc::clone(schema),
            depth: depth + 1,
            parts: vec![(file.clone(), blocks)],
            has_several_hashes,
        };
        Ok(groups.map(bucket).collect())
    }

    pub async fn divide_again(&self, keys: &[PhysicalExprRef], task: &Task) -> Result<Vec<Self>> {
        Self::divide(self.read(), &self.schema, keys, self.depth, task).await
    }

    /// Whether dividing it often enough would part some of its rows.
    pub fn is_divisible(&self) -> bool {
        self.has_several_hashes
    }

    /// Adds the rows of the bucket at the same position in another division.
    pub fn absorb(&mut self, other: Self) {
        self.parts.extend(other.parts);
        self.has_several_hashes = true;
    }

    pub fn rows(&self) -> usize {
        self.parts.iter().flat_map(|(_, blocks)| blocks).map(|block| block.rows).sum()
    }

    pub fn read(&self) -> Batches {
        let parts = self.parts.clone().into_iter();
        from_disk(Arc::clone(&self.schema), parts.flat_map(|(file, blocks)| file.read(&blocks)))
    }
}
