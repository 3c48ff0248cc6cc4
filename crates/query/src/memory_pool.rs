//! The memory that a session and its siblings share, and the turns that their queries take at it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, human_readable_size, resources_err};
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::LogicalPlan;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::anonymous_file::AnonymousFiles;

/// The memory for each thread with which a query that holds rows runs well.
const WORKING_BYTES: usize = 64 << 20;
/// The fewest such queries that run at once.
const LEAST_TURNS: usize = 2;
/// How long the first query in line waits before it starts without a turn. So long queries only slow
/// the line down, and a query that waits for one that is in the line cannot deadlock.
const PATIENCE: Duration = Duration::from_secs(3);
/// A consumer that cannot spill may always have this part of the limit.
const SMALL_SHARE: usize = 64;

/// A runtime whose queries, each on `threads` threads, hold `limit` bytes between them and spill the
/// rest to anonymous files.
pub fn limited_runtime(limit: usize, threads: usize) -> Result<Arc<RuntimeEnv>> {
    let turns = (limit / WORKING_BYTES / threads).max(LEAST_TURNS);
    let pool = SharedMemory {
        limit,
        usage: Mutex::default(),
        turns: Arc::new(Semaphore::new(turns)),
        line: tokio::sync::Mutex::default(),
    };
    let disk = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(AnonymousFiles));
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(pool))
        .with_disk_manager_builder(disk)
        .build_arc()
}

/// A query's right to run. It passes to the next query in line when it is dropped.
#[derive(Debug)]
pub struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

/// Waits until few enough queries are running for `plan` to have a useful share of the memory. A plan
/// that holds no rows never waits.
///
/// Drop the turn before waiting for a client, so that one that stalls holds up no other.
pub async fn wait_for_turn(runtime: &RuntimeEnv, plan: &LogicalPlan) -> Turn {
    let pool = runtime.memory_pool.downcast_ref::<SharedMemory>();
    let Some(pool) = pool.filter(|_| holds_rows(plan)) else { return Turn { _permit: None } };
    if let Ok(_first) = pool.line.try_lock()
        && let Ok(permit) = Arc::clone(&pool.turns).try_acquire_owned()
    {
        return Turn { _permit: Some(permit) };
    }
    let _first = pool.line.lock().await;
    let permit = tokio::time::timeout(PATIENCE, Arc::clone(&pool.turns).acquire_owned()).await;
    Turn { _permit: permit.ok().and_then(Result::ok) }
}

fn holds_rows(plan: &LogicalPlan) -> bool {
    let outcome = plan.apply_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::Aggregate(all) if all.group_expr.is_empty() => TreeNodeRecursion::Continue,
            LogicalPlan::Aggregate(_)
            | LogicalPlan::Distinct(_)
            | LogicalPlan::Extension(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Window(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    });
    matches!(outcome, Ok(TreeNodeRecursion::Stop))
}

/// A pool in which those that came first cannot starve those that come later.
///
/// Nothing can take memory back from its holder, which may be the query of a client that has stalled.
/// So every consumer is granted a little even when the pool is full.
#[derive(Debug)]
struct SharedMemory {
    limit: usize,
    usage: Mutex<Usage>,
    turns: Arc<Semaphore>,
    /// Held by the first of the queries that wait for a turn.
    line: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct Usage {
    spilling_consumers: usize,
    spillable: usize,
    unspillable: usize,
}

impl Usage {
    fn bytes_of(&mut self, reservation: &MemoryReservation) -> &mut usize {
        if reservation.consumer().can_spill() { &mut self.spillable } else { &mut self.unspillable }
    }
}

impl SharedMemory {
    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a limit of {}", human_readable_size(self.limit))
    }
}

impl MemoryPool for SharedMemory {
    fn name(&self) -> &str {
        "shared"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.usage().spilling_consumers += usize::from(consumer.can_spill());
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.usage().spilling_consumers -= usize::from(consumer.can_spill());
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        *self.usage().bytes_of(reservation) += additional;
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        *self.usage().bytes_of(reservation) -= shrink;
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let mut usage = self.usage();
        let wanted = reservation.size().saturating_add(additional);
        let most = if reservation.consumer().can_spill() {
            let divided = self.limit.saturating_sub(usage.unspillable).max(self.limit / 2);
            divided / usage.spilling_consumers.max(1)
        } else {
            let free = self.limit.saturating_sub(usage.spillable + usage.unspillable);
            reservation.size().saturating_add(free).max(self.limit / SMALL_SHARE)
        };
        if wanted > most {
            return resources_err!(
                "{} needs {} or more, and can have {} under {self}",
                reservation.consumer().name(),
                human_readable_size(wanted),
                human_readable_size(most)
            );
        }
        *usage.bytes_of(reservation) += additional;
        Ok(())
    }

    fn reserved(&self) -> usize {
        let usage = self.usage();
        usage.spillable + usage.unspillable
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
