//! What the approximate filters ask of a model.

use super::block::{self, Block};
use crate::Sensor;

/// A model that steps and is read. Steps and readings are named by their place in the record.
pub trait Dynamics {
    /// The start's mean, and a root of its covariance with at most `most` columns.
    fn start(&mut self, most: usize) -> Result<(Vec<f64>, Root), Failure>;

    /// Takes `state` through a step without noise, and the columns of `block` through its tangent.
    fn linearise(
        &mut self,
        step: usize,
        state: &mut [f64],
        block: &mut Block,
    ) -> Result<(), Failure>;

    /// Takes each column through a step without noise.
    fn advance(&mut self, step: usize, members: &mut Block) -> Result<(), Failure>;

    /// Takes each column through a step, with a noise of its own from these standard normal numbers.
    /// A column that cannot take it becomes NaN.
    fn shake(
        &mut self,
        step: usize,
        members: &mut Block,
        normal: &mut dyn FnMut() -> f64,
    ) -> Result<(), Failure> {
        self.advance(step, members)?;
        let root = &self.noise(step, members.rows)?.columns;
        let white = Block::from_fn(root.width, members.width, |_, _| normal());
        block::add(&mut members.data, 1.0, &root.times(white.view()).data);
        Ok(())
    }

    /// A root of the noise that the step just taken adds, with at most `most` columns.
    fn noise(&mut self, step: usize, most: usize) -> Result<&Root, Failure>;

    /// The roots of the start and the noise end with this many columns that sketch what they leave
    /// out. Only a low-rank filter takes them.
    fn shadows(&self) -> usize {
        0
    }

    /// Whether members must be shaken, since no one root gives the noise of all.
    fn noise_varies(&self) -> bool {
        false
    }

    /// Whether a noise passes through a non-linear solve, so that the tangent at the step's quiet
    /// end misjudges it.
    fn solves_noise(&self) -> bool {
        false
    }

    /// As `linearise`, but by the tangent of the step's equations at this `end`.
    fn linearise_at(
        &mut self,
        step: usize,
        _end: &[f64],
        state: &mut [f64],
        block: &mut Block,
    ) -> Result<(), Failure> {
        self.linearise(step, state, block)
    }

    /// A reading's sensor, linearised at `state`.
    fn sensor(&mut self, reading: usize, state: &[f64]) -> &Sensor;

    /// Whether every sensor is the same at every state.
    fn reads_linearly(&self) -> bool;

    /// Drops whatever makes a step depend on those before it, so that a stretch replays to the bit.
    fn forget(&mut self) {}
}

/// A step that could not be taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure;

/// The leading columns of a covariance's root.
#[derive(Clone, Debug, Default)]
pub struct Root {
    pub columns: Block,
    /// The share of the variance that they leave out.
    pub lost: f64,
}
