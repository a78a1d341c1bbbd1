//! Extended, low-rank and ensemble filters, with their smoother, for any [`Dynamics`].
//!
//! All three hold the state as x = mean + root · z, with z ~ N(0, I). They differ in how the root
//! is carried between stops and kept narrow. Readings and the smoother act on z alone, so they are
//! written once. `docs/filters.md` derives the recursions.

mod analysis;
mod block;
mod forecast;
mod guide;
mod link;
mod narrow;
mod note;
mod patches;
mod shadow;
mod smoother;
mod swarm;
mod sweep;

pub use block::Block;
pub use guide::guide;
pub use patches::Patches;
pub use smoother::{draw, hindsight, memory, stream};
pub use swarm::{Crossing, Gaps, Swarm};
pub use sweep::filter;

use crate::{Error, Sensor, Stop};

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

/// x = mean + root · z. An ensemble's members are mean + √(width − 1) × each column.
#[derive(Clone, Debug, Default)]
pub struct Cloud {
    pub mean: Vec<f64>,
    pub root: Block,
    /// How many of the root's first columns stand for the variance that a low rank has dropped.
    pub shadows: usize,
    /// The members that it stands for, within a gap.
    pub swarm: Option<Swarm>,
    /// The logarithm of how much the steps have stretched an ensemble's variance, since its lowest.
    pub stretch: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Extended,
    LowRank { rank: usize },
    Ensemble { members: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Method {
    pub kind: Kind,
    /// Multiplies the root after each stop that has a reading. Without it, the factor follows
    /// from the length of that stop's update.
    pub inflation: Option<f64>,
    /// The most times that the way to a stop is linearised. One is the plain filter.
    pub iterations: usize,
}

/// One record, and how to filter it.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub method: Method,
    pub stops: &'a [Stop],
    pub readings: &'a [f64],
    /// For each state, a label that it shares with the states of the same units.
    pub groups: &'a [u32],
    /// Localises an ensemble, which is then not iterated.
    pub patches: Option<&'a Patches>,
    pub gaps: Gaps<'a>,
    /// The states at the start and the first stops, about which the steps from them are linearised.
    pub guide: &'a [Vec<f64>],
    /// In place of the dynamics' own.
    pub start: Option<&'a Cloud>,
    pub seed: u64,
    /// Those of an earlier pass, so that a small change to the model changes the results smoothly.
    pub rounds: Option<&'a [u8]>,
}

/// The largest share of a variance that was dropped to keep the root narrow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lost {
    pub start: f64,
    pub noise: f64,
    pub state: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Found {
    pub log_likelihood: f64,
    /// For each reading: itself minus its prediction from all earlier readings.
    pub innovations: Vec<f64>,
    /// For a sensor of infinite variance, the variance of its signal.
    pub innovation_variances: Vec<f64>,
    /// Of each reading's signal, from `stream` alone.
    pub reading_means: Vec<f64>,
    pub reading_variances: Vec<f64>,
    pub lost: Lost,
    /// For each stop, how many times the way to it was linearised again.
    pub rounds: Vec<u8>,
    /// From `filter` alone.
    pub crossed: Vec<Crossing>,
    /// After the last stop.
    pub end: Cloud,
}

impl Kind {
    /// The most columns that the root of `size` states has at a stop.
    pub fn width(self, size: usize) -> usize {
        match self {
            Self::Extended => size,
            Self::LowRank { rank } => rank.min(size),
            Self::Ensemble { members } => members,
        }
    }

    /// The most columns that are asked of a start or a noise.
    fn sources(self, size: usize) -> usize {
        const NUMBERS: usize = 1 << 21;
        match self {
            // Members draw from many more directions than they span.
            Self::Ensemble { members } => members.max((NUMBERS / size.max(1)).min(1024)),
            _ => self.width(size),
        }
    }
}

impl Lost {
    pub fn max(self, other: Self) -> Self {
        Self {
            start: self.start.max(other.start),
            noise: self.noise.max(other.noise),
            state: self.state.max(other.state),
        }
    }
}

impl Task<'_> {
    /// Its first stops, up to that with the last of so many sets of readings.
    pub fn opening(&self, sets: usize, is_read: impl Fn(usize) -> bool) -> Self {
        let read = (0..self.stops.len()).filter(|&stop| self.read(stop).any(&is_read));
        Self { stops: &self.stops[..read.take(sets).last().map_or(0, |last| last + 1)], ..*self }
    }

    fn size(&self) -> usize {
        self.groups.len()
    }

    fn before(&self, stop: usize) -> Stop {
        stop.checked_sub(1).map_or(Stop::default(), |last| self.stops[last])
    }

    fn steps(&self, stop: usize) -> std::ops::Range<usize> {
        self.before(stop).steps..self.stops[stop].steps
    }

    fn read(&self, stop: usize) -> std::ops::Range<usize> {
        self.before(stop).readings..self.stops[stop].readings
    }
}

fn diverged(stop: usize) -> impl Fn(Failure) -> Error {
    move |_| Error::Diverged { stop }
}
