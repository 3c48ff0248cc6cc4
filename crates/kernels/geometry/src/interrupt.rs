//! Stopping a long computation from another thread.
//!
//! Whoever runs a query's work does so [`within`] its [`Interrupt`], and long loops call [`check`].
//! Once the interrupt is raised, the next check unwinds the stack as a panic would, but silently.
//! So a kernel that cannot fail needs no error path, and no fallback can take the interruption for
//! a bad value. GEOS is told too, and returns early from the operations that ask.
//!
//! ```
//! use craton_geometry::interrupt::{self, Interrupt};
//!
//! let own = Interrupt::default();
//! own.raise();
//! let endless = || loop { interrupt::check() };
//! assert!(std::panic::catch_unwind(|| interrupt::within(Some(&own), endless)).is_err());
//! ```

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};

const RUNNING: u8 = 0;
const RAISED: u8 = 1;
const COMMITTED: u8 = 2;

/// How many raised interrupts exist. It is nearly always zero, so that a check is a single load.
static RAISED_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// The signal by which one run of a query is stopped. Clones are the same signal, and are equal.
#[derive(Debug, Clone, Default)]
pub struct Interrupt(Arc<State>);

#[derive(Debug, Default)]
struct State(AtomicU8);

impl State {
    /// Moves from running to `end`, and tells whether that is the state now.
    fn settle(&self, end: u8) -> bool {
        match self.0.compare_exchange(RUNNING, end, SeqCst, SeqCst) {
            Ok(_) => {
                RAISED_COUNT.fetch_add(usize::from(end == RAISED), SeqCst);
                true
            }
            Err(earlier) => earlier == end,
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if *self.0.get_mut() == RAISED {
            RAISED_COUNT.fetch_sub(1, SeqCst);
        }
    }
}

impl Interrupt {
    /// The interrupt that this thread is working within.
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Stops the work at its next [`check`]. Returns false, and does nothing, if it has called [`commit`].
    pub fn raise(&self) -> bool {
        self.0.settle(RAISED)
    }
}

impl PartialEq for Interrupt {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Runs `work` on this thread, so that `interrupt` stops it and no other does.
pub fn within<T>(interrupt: Option<&Interrupt>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Interrupt>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    let _outer = Restore(CURRENT.replace(interrupt.cloned()));
    register_with_geos();
    work()
}

/// Unwinds if this thread's work has been interrupted.
///
/// It must not be called between two changes that belong together, while a static is initialized,
/// or from a function that C calls.
#[inline(always)]
pub fn check() {
    if RAISED_COUNT.load(Relaxed) != 0 {
        unwind_if_raised();
    }
}

/// A last [`check`] before a change becomes visible. After it, the work cannot be interrupted, so
/// a statement that is reported as stopped has changed nothing.
pub fn commit() {
    if Interrupt::current().is_some_and(|own| !own.0.settle(COMMITTED)) {
        unwind_if_raised();
    }
}

/// The payload with which an interrupted thread unwinds.
#[derive(Debug)]
pub struct Interrupted;

#[cold]
#[inline(never)]
fn unwind_if_raised() {
    if is_raised() {
        std::panic::resume_unwind(Box::new(Interrupted));
    }
}

/// A thread that cannot unwind, or is unwinding already, is never interrupted.
fn is_raised() -> bool {
    let state =
        |current: &RefCell<Option<Interrupt>>| Some(current.borrow().as_ref()?.0.0.load(SeqCst));
    cfg!(panic = "unwind")
        && CURRENT.try_with(state) == Ok(Some(RAISED))
        && !std::thread::panicking()
}

/// Has GEOS ask [`is_raised`] during its calls on this thread. An interrupted call fails, and the
/// conversion of its error then unwinds.
///
/// The C interface sets this callback only through a context, which the `geos` crate keeps private.
/// GEOS is bundled, so the function that the context would call is linked by its C++ name.
#[allow(unsafe_code)]
fn register_with_geos() {
    type Callback = extern "C" fn(*mut c_void) -> c_int;
    extern "C" fn must_stop(_: *mut c_void) -> c_int {
        c_int::from(RAISED_COUNT.load(Relaxed) != 0 && is_raised())
    }
    unsafe extern "C" {
        /// `geos::util::CurrentThreadInterrupt::registerCallback`
        #[link_name = "_ZN4geos4util22CurrentThreadInterrupt16registerCallbackEPFiPvES2_"]
        fn register_callback(callback: Callback, data: *mut c_void) -> Option<Callback>;
    }
    // SAFETY: the name encodes these parameters, and the function only stores them in thread-locals.
    unsafe { register_callback(must_stop, std::ptr::null_mut()) };
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use geos::Geom;

    use super::*;

    fn is_stopped(interrupt: &Interrupt, work: impl FnOnce()) -> bool {
        catch_unwind(AssertUnwindSafe(|| within(Some(interrupt), work)))
            .is_err_and(|payload| payload.is::<Interrupted>())
    }

    fn raised() -> Interrupt {
        let interrupt = Interrupt::default();
        assert!(interrupt.raise());
        interrupt
    }

    #[test]
    fn only_the_innermost_interrupt_stops_work() {
        let stopped = raised();
        assert!(is_stopped(&stopped, check));
        assert!(!is_stopped(&stopped, || within(Some(&Interrupt::default()), check)));
        assert_eq!(Interrupt::current(), None);
    }

    #[test]
    fn work_either_commits_or_is_stopped() {
        assert!(is_stopped(&raised(), commit));
        let committed = Interrupt::default();
        assert!(!is_stopped(&committed, commit));
        assert!(!committed.raise());
        assert!(!is_stopped(&committed, check));
    }

    #[test]
    fn geos_gives_up_and_then_works_again() {
        let line = geos::Geometry::new_from_wkt("LINESTRING(0 0, 4 0, 4 4)").unwrap();
        assert!(!is_stopped(&raised(), || assert!(line.buffer(1.0, 8).is_err())));
        assert!(line.buffer(1.0, 8).is_ok());
    }
}
