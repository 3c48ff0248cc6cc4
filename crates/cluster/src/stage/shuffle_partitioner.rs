//! Choosing the task of the next stage that each row goes to.

use std::sync::Arc;

use craton_query::partitioned::PartitionRouter;
use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::{Partitioning, PhysicalExprRef};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;

use super::ShuffleOutput;
use crate::Plan;
use crate::route::{RouteExec, RouteMode};

/// The partition that DataFusion and Ballista give each row of `columns`.
fn partitions_of(
    columns: &[ArrayRef],
    rows: usize,
    partitions: usize,
) -> Result<impl Iterator<Item = u32> + use<>> {
    let mut hashes = vec![0; rows];
    create_hashes(columns, REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
    Ok(hashes.into_iter().map(move |hash| (hash % partitions as u64) as u32))
}

/// For each of `tasks`, a key that Ballista's hash shuffle sends to that task. Ballista can shuffle
/// only by hash, and these keys make it send each row to any chosen task.
pub(super) fn task_keys(tasks: usize) -> Result<Vec<u32>> {
    let mut tries = 16 * tasks.max(1) as u32;
    loop {
        let mut keys = vec![None; tasks];
        let all = Arc::new(UInt32Array::from_iter_values(0..tries));
        for (key, task) in (0..).zip(partitions_of(&[all], tries as usize, tasks)?) {
            keys[task as usize].get_or_insert(key);
        }
        match keys.into_iter().collect() {
            Some(keys) => return Ok(keys),
            None => tries *= 2,
        }
    }
}

enum Method {
    Hash(Vec<PhysicalExprRef>, usize),
    Partitioned(PartitionRouter, bool),
    Replicated(PartitionRouter),
}

/// Assigns the rows of one task to the tasks of the next stage.
pub(super) struct ShufflePartitioner {
    method: Method,
    /// The key of each partition of the exchange.
    keys: Vec<u32>,
}

impl ShufflePartitioner {
    pub fn new(exchange: &Plan, shuffle_output: ShuffleOutput) -> Result<Self> {
        let method = match (exchange.downcast_ref::<RouteExec>(), exchange.output_partitioning()) {
            (Some(RouteExec { reader, partition_map: Some(partition_map), mode, .. }), _) => {
                let router = PartitionRouter::new(reader.clone(), partition_map.clone());
                match *mode {
                    RouteMode::Replicated => Method::Replicated(router),
                    mode => Method::Partitioned(router, mode == RouteMode::PartitionedInFixedOrder),
                }
            }
            (None, Partitioning::Hash(keys, partitions)) => Method::Hash(keys.clone(), *partitions),
            _ => return internal_err!("{} cannot partition rows", exchange.name()),
        };
        Ok(Self {
            method,
            keys: task_keys(shuffle_output.tasks as usize)?
                .split_off(shuffle_output.first_task as usize),
        })
    }

    /// The rows, of which some may be repeated or left out, and the key of each.
    pub fn partition(&mut self, batch: RecordBatch) -> Result<(RecordBatch, ArrayRef)> {
        let (batch, partitions): (_, Vec<u32>) = match &mut self.method {
            Method::Hash(keys, partitions) => {
                let values =
                    keys.iter().map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
                let partitions = partitions_of(
                    &values.collect::<Result<Vec<_>>>()?,
                    batch.num_rows(),
                    *partitions,
                )?;
                (batch, partitions.collect())
            }
            Method::Partitioned(router, in_fixed_order) => {
                let partitions = router.partition(&batch, *in_fixed_order)?;
                (batch, partitions)
            }
            Method::Replicated(router) => {
                let (rows, partitions): (Vec<u32>, _) =
                    router.replicate(&batch)?.into_iter().unzip();
                (take_record_batch(&batch, &UInt32Array::from(rows))?, partitions)
            }
        };
        let keys = partitions.into_iter().map(|partition| self.keys[partition as usize]);
        Ok((batch, Arc::new(UInt32Array::from_iter_values(keys))))
    }
}
