//! Settings of one call that are not part of the problem.

use std::path::PathBuf;
use std::sync::mpsc::Sender;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub seed: u64,
    pub device: crate::Device,
    /// How many joint samples of the fields to return.
    pub draws: usize,
    /// Whether to show progress on stderr.
    pub progress: bool,
    /// Where to send progress, for those who show it themselves.
    pub listener: Option<Sender<crate::Progress>>,
    /// A file in which training keeps its state, to carry on after an interruption.
    pub checkpoint: Option<PathBuf>,
    /// A folder for results that are too large for memory. By default, the system's temporary one.
    pub scratch: Option<PathBuf>,
}

pub(crate) type Random = Xoshiro256PlusPlus;

/// What a stream of random numbers is for. Each task has its own, so threads change nothing.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Example,
    Draws,
    Starts,
    Posterior,
    Weights,
    Epoch,
    Codes,
}

impl Options {
    pub(crate) fn random(&self, purpose: Purpose, task: usize) -> Random {
        let base = rand::Rng::next_u64(&mut Random::seed_from_u64(self.seed));
        Random::seed_from_u64(base ^ ((purpose as u64) << 56) ^ task as u64)
    }
}

pub(crate) fn normal(random: &mut Random) -> f64 {
    rand::RngExt::sample(random, rand_distr::StandardNormal)
}
