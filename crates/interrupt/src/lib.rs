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

    /// Does the work on threads of its own, by default one for each core. Gives `None` if the
    /// interrupt cut it short.
    pub fn run<T: Send>(
        &self,
        threads: Option<NonZeroUsize>,
        work: impl FnOnce() -> T + Send,
    ) -> Option<T> {
        let interrupt = self.clone();
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.map_or(0, |threads| threads.get().min(1024)))
            .stack_size(16 << 20)
            .start_handler(move |_| WATCHED.with(|watched| drop(watched.set(interrupt.clone()))))
            .build()
            .expect("threads can be started");
        match catch_unwind(AssertUnwindSafe(|| pool.install(work))) {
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
