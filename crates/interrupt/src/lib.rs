//! Threads whose work can be interrupted from outside.
//!
//! Long loops call [`poll`], which unwinds the stack once the interrupt is raised. An error value
//! would not do: a search takes a failed evaluation for a bad point, and goes on.

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local!(static WATCHED: OnceCell<Interrupt> = const { OnceCell::new() });

/// A flag that its clones share.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

struct Interrupted;

impl Interrupt {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Does the work on threads of its own, by default one for each core, or on one if the system
    /// refuses so many. Gives `None` if the interrupt cut it short.
    pub fn run<T: Send>(
        &self,
        threads: Option<NonZeroUsize>,
        work: impl FnOnce() -> T + Send,
    ) -> Option<T> {
        let mut work = Some(work);
        let mut attempt = |threads: usize| {
            let watch = |thread: rayon::ThreadBuilder| {
                WATCHED.with(|watched| drop(watched.set(self.clone())));
                thread.run();
            };
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20);
            pool.build_scoped(watch, |pool| {
                let work = work.take().expect("one pool is built");
                catch_unwind(AssertUnwindSafe(|| pool.install(work)))
            })
        };
        // A limit on processes or memory may refuse so many, and their number changes no result.
        let done =
            attempt(threads.map_or(0, |threads| threads.get().min(1024))).or_else(|_| attempt(1));
        match done.expect("a thread can be started") {
            Ok(done) => Some(done),
            Err(_) if self.is_raised() => None,
            Err(panic) => resume_unwind(panic),
        }
    }
}

/// Leaves the work of [`Interrupt::run`] if its interrupt is raised. Elsewhere it does nothing.
#[inline]
pub fn poll() {
    if WATCHED.with(|watched| watched.get().is_some_and(Interrupt::is_raised)) {
        resume_unwind(Box::new(Interrupted));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupt_ends_the_work_on_every_thread_of_its_own_pool_alone() {
        let (interrupt, other) = (Interrupt::default(), Interrupt::default());
        let endless = || std::iter::repeat_with(poll).any(|()| false);
        let work = || rayon::join(endless, || (interrupt.raise(), endless()));
        assert_eq!(interrupt.run(NonZeroUsize::new(2), work), None);
        assert_eq!(other.run(None, poll), Some(()));
    }
}
