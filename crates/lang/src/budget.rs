//! A bound on the time and memory that lowering one problem takes.
//!
//! A short text can ask for much, through arrays, derivatives and definitions that build on each
//! other. Operators cannot fail, so they only note their work, and loops over entries check it.

use std::cell::Cell;

use crate::Fault;

/// Costs, in products of two numbers: an entry of an array, and an operation that is kept.
pub(crate) const ENTRY: usize = 4;
pub(crate) const OPERATION: usize = 32;
const MOST: usize = 8_000_000 * OPERATION;

thread_local!(static SPENT: Cell<usize> = const { Cell::new(0) });

pub(crate) fn open() {
    SPENT.set(0);
}

pub(crate) fn note(cost: usize) {
    SPENT.set(SPENT.get().saturating_add(cost));
}

pub(crate) fn spend(cost: usize) -> Result<(), Fault> {
    note(cost);
    (SPENT.get() <= MOST).ok_or(Fault::TooLarge("8 million operations in all"))
}
