//! The one pool of threads on which a session's kernels work in parallel.
//!
//! A task in the pool must only compute. If it waited for input or for a reader, it could hold the
//! very workers that are needed to produce that input. Nor may a worker call the pool while it holds
//! a lock: as it waits it steals other tasks, and one of those may want the same lock.
//!
//! The workers serve one query at a time. Another query does its work on its own threads meanwhile,
//! since it could otherwise wait behind tasks that take minutes.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak, mpsc};

use craton_geometry::interrupt::{self, Interrupt};
use rayon::prelude::*;

/// A worker that waits runs stolen tasks on top of its own stack. Unused pages cost no memory.
const STACK_BYTES: usize = 16 << 20;
/// How many tasks of a stream are queued for each worker, so that none runs out while the caller is busy.
const QUEUED_PER_THREAD: usize = 4;

/// A handle to a work-stealing pool with a fixed number of workers. Its clones share those workers,
/// however many threads call it at once.
///
/// The workers start when there is first work to share, and end when the last handle is dropped.
/// The default is [`Self::SERIAL`].
#[derive(Debug, Clone, Default)]
pub struct ThreadPool(Option<Arc<Shared>>);

#[derive(Debug)]
struct Shared {
    threads: usize,
    /// The process that made the pool. A fork of it has none of the workers.
    process: u32,
    /// It holds `None` if the system refused to start the threads.
    workers: OnceLock<Option<rayon::ThreadPool>>,
    /// The query that has tasks in the pool, if any has.
    user: Mutex<Weak<User>>,
}

/// The query that the workers serve for as long as this lives, known by its interrupt.
#[derive(Debug)]
struct User(Option<Interrupt>);

impl User {
    /// Runs one of the query's tasks, unless the query has been stopped.
    fn run<T>(&self, task: impl FnOnce() -> T) -> T {
        interrupt::within(self.0.as_ref(), || checked(task))
    }
}

fn checked<T>(task: impl FnOnce() -> T) -> T {
    interrupt::check();
    task()
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Stopping the workers takes locks, which they may have held at the moment of a fork.
        if self.process != std::process::id() {
            std::mem::forget(self.workers.take());
        }
    }
}

impl ThreadPool {
    /// A pool with no workers, which runs everything on the calling thread.
    pub const SERIAL: &Self = &Self(None);

    /// A pool of `threads` workers. With fewer than two, it is serial.
    pub fn new(threads: usize) -> Self {
        let shared = || Shared {
            threads,
            process: std::process::id(),
            workers: OnceLock::new(),
            user: Mutex::default(),
        };
        Self((threads > 1).then(|| Arc::new(shared())))
    }

    /// The most tasks that it runs at once.
    pub fn threads(&self) -> usize {
        self.0.as_ref().map_or(1, |shared| shared.threads)
    }

    /// How many workers have been started.
    pub fn started_threads(&self) -> usize {
        let workers = self.0.as_ref().and_then(|shared| shared.workers.get()?.as_ref());
        workers.map_or(0, rayon::ThreadPool::current_num_threads)
    }

    /// This pool if the work is large enough to be worth sharing, and otherwise the serial one.
    pub fn only_if(&self, is_worth_sharing: bool) -> &Self {
        if is_worth_sharing { self } else { Self::SERIAL }
    }

    /// The pool to call while holding a lock. On a worker, that is the serial one.
    pub(crate) fn under_lock(&self) -> &Self {
        self.only_if(!is_on_worker())
    }

    /// The workers, which are started if need be, or `None` if the caller must do the work itself.
    fn workers(&self) -> Option<&rayon::ThreadPool> {
        let shared = self.0.as_ref()?;
        if !is_on_worker() && shared.process != std::process::id() {
            return None;
        }
        let start = || {
            rayon::ThreadPoolBuilder::new()
                .num_threads(shared.threads)
                .stack_size(STACK_BYTES)
                .thread_name(|_| "craton-pool".to_owned())
                .build()
                .ok()
        };
        shared.workers.get_or_init(start).as_ref()
    }

    /// The workers and the right to use them, unless they are serving another query.
    fn claim(&self) -> Option<(&rayon::ThreadPool, Arc<User>)> {
        let workers = self.workers()?;
        let own = Interrupt::current();
        let mut current = self.0.as_ref()?.user.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(user) = current.upgrade() {
            return (user.0 == own).then_some((workers, user));
        }
        let user = Arc::new(User(own));
        *current = Arc::downgrade(&user);
        Some((workers, user))
    }

    /// Runs two closures, at once if a worker is free.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        match self.claim() {
            Some((workers, user)) => workers.join(|| user.run(first), || user.run(second)),
            None => (checked(first), second()),
        }
    }

    /// The result of `work` for each item, in order. Items may differ widely in cost.
    pub fn map<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
        match self.only_if(items.len() > 1).claim() {
            Some((workers, user)) => {
                let run = |item| user.run(|| work(item));
                workers.install(|| items.par_iter().with_max_len(1).map(run).collect())
            }
            None => items.iter().map(|item| checked(|| work(item))).collect(),
        }
    }

    /// Runs `work` on each of a stream of items, and passes the results to `consume` as they finish.
    /// It stops at the first error.
    ///
    /// Only `work` runs in the pool, so `items` and `consume` may block. Each call of `work` borrows
    /// a state, such as a cache, of which there is at most one for each thread. They are returned.
    pub fn for_each_unordered<I: Send, S: Send, T: Send, E: Send>(
        &self,
        items: impl Iterator<Item = Result<I, E>>,
        new_state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, I) -> Result<T, E> + Sync,
        mut consume: impl FnMut(T),
    ) -> Result<Vec<S>, E> {
        let states = Mutex::new(Vec::new());
        let idle_states = || states.lock().unwrap_or_else(PoisonError::into_inner);
        let run = |item: I| {
            interrupt::check();
            let idle = idle_states().pop();
            let mut state = idle.unwrap_or_else(&new_state);
            let result = work(&mut state, item);
            idle_states().push(state);
            result
        };
        let mut items = items.fuse().peekable();
        let first = items.next();
        let is_shared = items.peek().is_some() && !is_on_worker();
        let mut items = first.into_iter().chain(items);
        match self.only_if(is_shared).workers() {
            None => items.try_for_each(|item| item.and_then(&run).map(&mut consume))?,
            Some(workers) => workers.in_place_scope_fifo(|scope| {
                let (sender, finished) = mpsc::channel();
                let mut unfinished = 0;
                loop {
                    if unfinished < QUEUED_PER_THREAD * self.threads()
                        && let Some(item) = items.next().transpose()?
                    {
                        let Some((_, user)) = self.claim() else {
                            consume(run(item)?);
                            continue;
                        };
                        let sender = sender.clone();
                        let run = &run;
                        scope.spawn_fifo(move |_| {
                            let task = move || user.run(|| run(item));
                            _ = sender.send(catch_unwind(AssertUnwindSafe(task)));
                        });
                        unfinished += 1;
                    } else if unfinished > 0
                        && let Ok(outcome) = finished.recv()
                    {
                        unfinished -= 1;
                        consume(outcome.unwrap_or_else(|panic| resume_unwind(panic))?);
                    } else {
                        return Ok(());
                    }
                }
            })?,
        }
        Ok(std::mem::take(&mut *idle_states()))
    }
}

fn is_on_worker() -> bool {
    rayon::current_thread_index().is_some()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn nested_calls_from_many_threads_stay_on_their_own_pools_workers() {
        let seen = [2, 3].map(|threads| {
            let pool = ThreadPool::new(threads);
            let seen = Mutex::new(HashSet::new());
            let note = || seen.lock().unwrap().insert(thread::current().id());
            // This returns only if all the workers are at work at once.
            let all_busy = Barrier::new(threads);
            pool.map(&vec![(); threads], |()| (note(), all_busy.wait()));
            thread::scope(|scope| {
                for _ in 0..8 {
                    scope.spawn(|| pool.map(&[(); 50], |()| pool.join(note, note)));
                }
            });
            seen.into_inner().unwrap()
        });
        assert_eq!(seen.each_ref().map(HashSet::len), [2, 3]);
        assert!(seen[0].is_disjoint(&seen[1]));
    }

    #[test]
    fn workers_start_only_when_there_is_work_to_share() {
        let pool = ThreadPool::new(3);
        pool.map(&[1], |_| ());
        pool.for_each_unordered([Ok::<_, ()>(1)].into_iter(), || (), |(), _| Ok(()), drop).unwrap();
        assert_eq!(pool.started_threads(), 0);
        assert_eq!(pool.map(&[1, 2], |item| item * 2), [2, 4]);
        assert_eq!(pool.started_threads(), 3);
    }

    #[test]
    fn the_ends_of_a_stream_may_wait_for_other_work_in_the_pool() {
        let pool = ThreadPool::new(2);
        let sum = |item: u32| pool.map(&[item, item], |half| *half).into_iter().sum::<u32>();
        let count = |calls: &mut usize, item| {
            *calls += 1;
            Ok::<_, ()>(item)
        };
        let mut total = 0;
        let items = (0..100).map(|item| Ok(sum(item)));
        let calls = pool.for_each_unordered(items, || 0, count, |item| total += sum(item)).unwrap();
        assert_eq!((total, calls.iter().sum()), (4 * 4950, 100));
        assert!(calls.len() <= 2);
    }

    #[test]
    fn a_query_that_holds_every_worker_blocks_no_other_and_can_be_stopped() {
        let pool = ThreadPool::new(2);
        let long = Interrupt::default();
        let all_busy = Barrier::new(3);
        let endless = |(): &()| {
            all_busy.wait();
            loop {
                interrupt::check();
            }
        };
        thread::scope(|scope| {
            let stopped = scope
                .spawn(|| interrupt::within(Some(&long), || pool.map::<_, ()>(&[(); 2], endless)));
            all_busy.wait();
            assert_eq!(pool.map(&[1, 2], |item| item * 2), [2, 4]);
            long.raise();
            assert!(stopped.join().is_err());
        });
    }

    #[test]
    fn an_error_or_a_panic_ends_an_endless_stream() {
        let pool = ThreadPool::new(2);
        let run = |work: fn(&mut (), u64) -> Result<(), u64>| {
            pool.for_each_unordered((0..).map(Ok), || (), work, drop)
        };
        assert_eq!(run(|(), item| if item == 40 { Err(item) } else { Ok(()) }), Err(40));
        let panics = || run(|(), item| if item == 40 { panic!("expected") } else { Ok(()) });
        assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    }
}
