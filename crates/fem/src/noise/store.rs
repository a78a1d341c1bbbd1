//! The modes that were last worked out, for the steppers of one mesh to share.

use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Mutex, PoisonError};

use latentfem_lang::Kernel;

use super::Modes;
use super::kernel::shape;
use crate::assembly::Assembler;

#[derive(Default)]
pub(crate) struct Store(Mutex<Vec<(Key, Arc<Modes>)>>);

/// The kernel, its length and order, and the number of modes.
type Key = (Discriminant<Kernel>, Option<(Option<f64>, Option<u8>)>, usize);

impl Store {
    pub fn get(
        &self,
        assembler: &Assembler,
        kernel: Option<usize>,
        unknowns: &[f64],
        most: usize,
    ) -> Arc<Modes> {
        let noises = &assembler.space.system.problem.noises;
        let Some(kernel) = kernel.map(|index| &noises[index]) else {
            return Modes::single(vec![1.0]).into();
        };
        let shape = shape(kernel).map(|(length, order)| (length.given(unknowns).number(), order));
        let key = (discriminant(kernel), shape, most);
        // The lock is not held during the work, which may run other tasks that come here.
        let held = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = held().iter().find(|own| own.0 == key).map(|own| own.1.clone());
        known.unwrap_or_else(|| {
            let (modes, mut held) =
                (Arc::new(Modes::new(assembler, kernel, unknowns, most)), held());
            held.insert(0, (key, modes.clone()));
            held.truncate(noises.len() + 1);
            modes
        })
    }
}
