//! How long training lasts, how much it takes at a step, and its learning rate along the way.

use latentfem_lang::schema::Network;
use serde::{Deserialize, Serialize};

use super::Design;
use crate::input::Study;

/// Losses are compared between stretches of this many steps.
const PATIENCE: usize = 250;
/// A smaller gain than this, in nats for each latent value, is a plateau.
const LEAST_GAIN: f64 = 0.003;
const STRICT_STEPS: usize = 500;

/// The windows in a batch, where each has about `length` frames.
pub(super) fn batch(study: &Study, design: &Design, length: f64) -> usize {
    // A frame of a plane holds many times the places of one of a line.
    let frames = if design.ordinates.is_empty() { 160.0 } else { 40.0 };
    let usual = if study.is_timed() { (frames / length).round().max(1.0) as usize } else { 64 };
    study.method().video.batch.map_or(usual, |batch| batch.0)
}

pub(super) fn learning_rate(study: &Study, design: &Design) -> f64 {
    let usual = if design.is_geometric() { 3e-3 } else { 1e-3 };
    study.method().video.learning_rate.map_or(usual, |rate| rate.0)
}

/// The rate is steady for two thirds of the steps, then falls to zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Schedule {
    pub steps: usize,
    /// The steps between looks at the loss.
    pub round: usize,
    /// Whether a plateau may bring the end forward.
    open: bool,
    losses: Vec<f64>,
}

impl Schedule {
    pub fn exactly(steps: usize) -> Self {
        Self { steps, round: (steps / 50).clamp(20, 100), open: false, losses: vec![] }
    }

    /// Where each round costs a pass of a dear filter.
    pub fn in_rounds(network: Network) -> Self {
        Self { round: if network == Network::Objects { 15 } else { 25 }, ..Self::exactly(1200) }
    }

    /// At most as many steps of this cost as are worth waiting for.
    pub fn within_budget(network: Network, cost: f64) -> Self {
        let budget = match network {
            Network::Objects => 25.0,
            Network::Mesh => 40.0,
            Network::Cnn | Network::Mlp | Network::Linear => 150.0,
        };
        Self { open: true, ..Self::exactly(((budget / cost) as usize).clamp(600, 6000)) }
    }

    /// The share of the full learning rate at a step.
    pub fn rate(&self, step: usize) -> f64 {
        (3.0 * (1.0 - step as f64 / self.steps as f64)).min(1.0)
    }

    /// At first the equation is taken nearly as exact, so that it teaches the encoder. Were its
    /// noise free from the start, it would excuse any code that is smooth.
    pub fn is_strict(&self, step: usize) -> bool {
        step < STRICT_STEPS.min(self.steps / 3)
    }

    /// Takes the mean loss of the round that ends at `step`.
    pub fn note(&mut self, step: usize, loss: f64) {
        self.losses.push(loss);
        let mut means = self
            .losses
            .rchunks_exact(PATIENCE.div_ceil(self.round))
            .map(|losses| crate::linalg::mean(losses.iter().copied()));
        if let (true, Some(latest), Some(earlier)) = (self.open, means.next(), means.next())
            && step >= STRICT_STEPS + PATIENCE
            && earlier - latest < LEAST_GAIN
        {
            (self.steps, self.open) = (self.steps.min(step * 3 / 2), false);
        }
    }
}
