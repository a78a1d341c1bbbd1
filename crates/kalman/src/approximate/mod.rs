//! Extended, low-rank and ensemble filters, with their smoother, for any [`Dynamics`].
//!
//! All three hold the state as x = mean + root · z, with z ~ N(0, I). They differ in how the root
//! is carried between stops and kept narrow. Readings and the smoother act on z alone, so they are
//! written once. `docs/filters.md` derives the recursions.

mod analysis;
mod block;
mod dynamics;
mod forecast;
mod guide;
mod iterate;
mod link;
mod narrow;
mod note;
mod patches;
mod shadow;
mod smoother;
mod swarm;
mod sweep;

pub use block::Block;
pub use dynamics::{Dynamics, Failure, Root};
pub use guide::guide;
pub use patches::Patches;
pub use smoother::{draw, hindsight, memory, stream};
use swarm::Swarm;
pub use swarm::{Crossing, Gaps};
pub use sweep::filter;

use crate::{Error, Stop};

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
