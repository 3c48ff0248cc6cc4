//! Choosing the task of the next stage that each row goes to.

use std::sync::Arc;

use craton_query::parts::Routes;
use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::{Partitioning, PhysicalExprRef};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;

use super::Outlet;
use crate::Plan;
use crate::plan::{Role, RouteExec};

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

/// For each of `tasks`, a key that Ballista's hash shuffle sends to it. It has no other kind of
/// shuffle, and with these it sends rows wherever they are told to go.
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

enum Choice {
    Hash(Vec<PhysicalExprRef>, usize),
    Home(Routes, bool),
    Visit(Routes),
}

/// Deals out the rows of one task.
pub(super) struct Dealer {
    choice: Choice,
    /// The key of each partition of the exchange.
    keys: Vec<u32>,
}

impl Dealer {
    pub fn new(exchange: &Plan, outlet: Outlet) -> Result<Self> {
        let choice = match (exchange.downcast_ref::<RouteExec>(), exchange.output_partitioning()) {
            (Some(RouteExec { locator, layout: Some(layout), role, .. }), _) => {
                let routes = Routes::new(locator.clone(), layout.clone());
                match *role {
                    Role::Visiting => Choice::Visit(routes),
                    role => Choice::Home(routes, role == Role::HomeInFixedOrder),
                }
            }
            (None, Partitioning::Hash(keys, partitions)) => Choice::Hash(keys.clone(), *partitions),
            _ => return internal_err!("{} cannot deal out rows", exchange.name()),
        };
        Ok(Self {
            choice,
            keys: task_keys(outlet.tasks as usize)?.split_off(outlet.first_task as usize),
        })
    }

    /// The rows, of which some may be repeated or left out, and the key of each.
    pub fn deal(&mut self, batch: RecordBatch) -> Result<(RecordBatch, ArrayRef)> {
        let (batch, partitions): (_, Vec<u32>) = match &mut self.choice {
            Choice::Hash(keys, partitions) => {
                let values =
                    keys.iter().map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
                let partitions = partitions_of(
                    &values.collect::<Result<Vec<_>>>()?,
                    batch.num_rows(),
                    *partitions,
                )?;
                (batch, partitions.collect())
            }
            Choice::Home(routes, in_fixed_order) => {
                let parts = routes.home(&batch, *in_fixed_order)?;
                (batch, parts)
            }
            Choice::Visit(routes) => {
                let (rows, parts): (Vec<u32>, _) = routes.visits(&batch)?.into_iter().unzip();
                (take_record_batch(&batch, &UInt32Array::from(rows))?, parts)
            }
        };
        let keys = partitions.into_iter().map(|partition| self.keys[partition as usize]);
        Ok((batch, Arc::new(UInt32Array::from_iter_values(keys))))
    }
}
