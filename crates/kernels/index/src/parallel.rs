//! Sharing one call's work among a given number of threads.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Runs both, at once if there are two threads. Each is told how many it may use.
pub fn join<T: Send>(
    threads: usize,
    first: impl FnOnce(usize) -> T + Send,
    second: impl FnOnce(usize) -> T,
) -> [T; 2] {
    if threads < 2 {
        return [first(1), second(1)];
    }
    thread::scope(|scope| {
        let first = scope.spawn(|| first(threads / 2));
        let second = second(threads.div_ceil(2));
        [first.join().unwrap_or_else(|panic| resume_unwind(panic)), second]
    })
}

/// `work` of each item, in order. A thread takes the next item as soon as it is free.
pub fn map<I: Sync, T: Send>(threads: usize, items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let take = || {
        let place = next.fetch_add(1, Ordering::Relaxed);
        items.get(place).map(|item| (place, work(item)))
    };
    let mut done = on_each_thread(threads.min(items.len()), &|| std::iter::from_fn(take).collect());
    done.sort_by_key(|(place, _)| *place);
    done.into_iter().map(|(_, result)| result).collect()
}

fn on_each_thread<T: Send>(threads: usize, work: &(impl Fn() -> Vec<T> + Sync)) -> Vec<T> {
    if threads < 2 {
        return work();
    }
    let share = |threads| on_each_thread(threads, work);
    let [mut first, second] = join(threads, share, share);
    first.extend(second);
    first
}
