//! The blocks of a cell, which several threads have written to files of their own.

use std::sync::Arc;

use craton_index::IndexBuilder;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

use crate::spill_file::{Block, SpilledBatches};

/// One batch in a spill file.
#[derive(Clone)]
pub(super) struct SpilledBlock {
    file: Arc<SpilledBatches>,
    block: Block,
}

impl SpilledBlock {
    /// The blocks of each of the first `groups` groups, from all of `files`.
    pub fn by_group(files: &[Arc<SpilledBatches>], groups: usize) -> Vec<Vec<Self>> {
        let mut all = vec![Vec::new(); groups];
        for file in files {
            let in_file = |block: &Block| Self { file: Arc::clone(file), block: block.clone() };
            for (group, blocks) in all.iter_mut().zip(&file.groups) {
                group.extend(blocks.iter().map(in_file));
            }
        }
        all
    }

    pub fn rows(&self) -> usize {
        self.block.rows
    }

    /// The bytes that it takes in memory, with its index.
    pub fn cost(&self) -> usize {
        let Block { bytes, rows } = &self.block;
        (bytes.end - bytes.start) as usize + rows * IndexBuilder::BYTES_PER_ROW
    }
}

/// Reads `blocks` one at a time. It yields between them, so that the query can be stopped.
pub(super) fn read(blocks: Vec<SpilledBlock>) -> BoxStream<'static, Result<RecordBatch>> {
    let batches = blocks.into_iter().flat_map(|SpilledBlock { file, block }| file.read(&[block]));
    let after_yielding = async |batch| {
        tokio::task::yield_now().await;
        batch
    };
    stream::iter(batches).then(after_yielding).boxed()
}

/// Cuts `items` into stretches whose weights add up to at most `limit`, or that have one item.
pub(super) fn stretches<T>(
    mut items: &[T],
    weight: impl Fn(&T) -> usize,
    limit: usize,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = items.iter().take_while(|item| {
            total += weight(item);
            total <= limit
        });
        items.split_off(..fitting.count().max(1))
    })
}
