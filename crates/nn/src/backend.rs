//! What a processor must do for the networks. Models, losses and training loops are written once,
//! against these traits.

use std::ops::{Deref, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::jet::{Jets, Mlp, Sweep};
use crate::{Adam, Error, Likelihood, Network, Reconstruction};

/// The most values of a film that a GPU keeps. It is sent the others whenever they are wanted.
pub const RESIDENT_VALUES: usize = 1 << 27;

/// The CPU, by default, or a GPU.
#[derive(Clone)]
pub struct Processor(Arc<dyn Backend>);

/// A GPU as its driver describes it.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub name: String,
    /// Whether it is a card with memory of its own.
    pub is_discrete: bool,
    /// Whether the CPU only emulates it.
    pub is_software: bool,
}

/// `fill(i, buffer)` writes all of frame `i` of a batch.
pub type Fill<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// Frames of one film. A frame must be the same whenever it comes, for a GPU asks for it once.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The number of each in the film.
    pub frames: &'a [usize],
    pub fill: Fill<'a>,
}

/// All that training changes in one network.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub weights: Vec<f32>,
    pub optimiser: Adam,
}

/// A normal prior about zero on the last so many weights.
#[derive(Clone, Copy, Default)]
pub struct Restraint {
    pub last: usize,
    pub precision: f32,
}

pub trait Backend: Send + Sync {
    /// `None` for the CPU.
    fn adapter(&self) -> Option<&Adapter>;

    /// As [`Network::forward`].
    fn forward(&self, network: &Network, count: usize, fill: Fill) -> Result<Vec<f32>, Error>;

    /// A copy of the network, to be trained on a film of this many frames.
    fn learner(&self, network: &Network, frames: usize) -> Box<dyn Learner>;

    /// Cuts points into shares for the threads, by their number alone.
    fn shares(&self, points: usize) -> Vec<Range<usize>>;

    /// A perceptron with a sweep for each share, of these jets at this many points.
    fn perceptron(&self, mlp: &Mlp, shares: &[(&Jets, usize)]) -> Box<dyn Perceptron>;

    /// Gives up a GPU at once. All further work on it fails.
    fn close(&self) {}
}

/// Weights, their gradient and Adam's moments, which stay on their processor.
///
/// A GPU's failure is reported by the next call that can fail, and by every one after it.
pub trait Trainee: Send {
    /// Spends the gradient on one step of Adam.
    fn step(&mut self, rate: f32, restraint: Restraint);
    fn gradient(&self) -> Result<Vec<f32>, Error>;
    fn save(&self) -> Result<State, Error>;
    fn restore(&mut self, state: &State);
}

/// A [`Network`] in training. Going back replaces its gradient.
pub trait Learner: Trainee {
    fn forward(&mut self, inputs: Batch) -> Result<Vec<f32>, Error>;

    /// As [`Network::backward`], for the inputs of the last `forward`.
    fn backward(&mut self, inputs: Batch, d_outputs: &[f32]) -> Result<(), Error>;

    /// As [`Network::reconstruct`]. The CPU does `meanwhile` beside it.
    fn reconstruct(
        &mut self,
        inputs: &[f32],
        likelihood: Likelihood,
        targets: Batch,
        meanwhile: &mut (dyn FnMut() + Send),
    ) -> Result<Reconstruction, Error>;
}

/// An [`Mlp`] in training. Its gradient is the sum of its sweeps', taken in order.
pub trait Perceptron: Trainee {
    fn sweeps(&mut self) -> Vec<Box<dyn Sweep<f32> + '_>>;
}

impl Processor {
    /// The machine's best GPU, or one in software. No buffer on it will exceed `bytes`, or
    /// else the megabytes in the environment's `LATENTFEM_GPU_BUFFER_MB`.
    #[cfg(feature = "gpu")]
    pub fn gpu(bytes: Option<u64>) -> Result<Self, Error> {
        Ok(Self(Arc::new(crate::gpu::Gpu::open(bytes)?)))
    }

    /// This build has none.
    #[cfg(not(feature = "gpu"))]
    pub fn gpu(_bytes: Option<u64>) -> Result<Self, Error> {
        Err(Error::GpuLeftOut)
    }
}

impl Default for Processor {
    fn default() -> Self {
        Self(Arc::new(crate::cpu::Cpu))
    }
}

impl Deref for Processor {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl State {
    /// Before the first step.
    pub fn new(weights: Vec<f32>) -> Self {
        Self { optimiser: Adam::new(weights.len()), weights }
    }
}
