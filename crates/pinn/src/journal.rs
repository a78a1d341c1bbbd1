//! The course of training, kept so that an interrupted one ends where it would have.
//!
//! Training is a fixed sequence of stages. Run again, a stage that the journal holds is taken up
//! where it stopped, which for a finished one is its end.

use rand::SeedableRng;
use serde::{Deserialize, Serialize};

use crate::Random;
use crate::adversarial::Contest;
use crate::descent::Descent;
use crate::error::{Error, Result};

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    pub(crate) descents: Vec<Descent>,
    pub(crate) contest: Option<Contest>,
    #[serde(skip)]
    begun: usize,
}

/// Is shown the journal and a line of progress after each step, and says whether to go on.
pub type Watcher<'a> = &'a mut dyn FnMut(&Journal, String) -> bool;

pub(crate) struct Trainer<'a> {
    pub journal: Journal,
    pub iterations: usize,
    watcher: Watcher<'a>,
    streams: Random,
}

impl Journal {
    /// The index of the next descent, which is `fresh` unless it has been begun before.
    pub(crate) fn descent(&mut self, fresh: Descent) -> usize {
        if self.begun == self.descents.len() {
            self.descents.push(fresh);
        }
        self.begun += 1;
        self.begun - 1
    }
}

impl<'a> Trainer<'a> {
    pub fn new(seed: u64, journal: Journal, watcher: Watcher<'a>) -> Self {
        Self {
            journal: Journal { begun: 0, ..journal },
            iterations: 0,
            watcher,
            streams: Random::seed_from_u64(seed),
        }
    }

    /// A stream of its own for the next task.
    pub fn random(&mut self) -> Random {
        Random::from_rng(&mut self.streams)
    }

    pub fn report(&mut self, progress: String) -> Result<()> {
        if (self.watcher)(&self.journal, progress) { Ok(()) } else { Err(Error::Stopped) }
    }
}
