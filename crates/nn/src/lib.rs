//! Small neural networks on portable SIMD kernels, or on a GPU.
//!
//! A [`Network`] is a chain of [`Layer`]s over `f32` frames stored channels last. Its batch calls run on
//! rayon's current pool and give the same bits at any thread count. They panic when a slice has
//! the wrong length for the network. A [`Processor`] makes the same calls on the CPU or, with the
//! feature `gpu`, on a GPU.

mod adam;
mod backend;
mod batch;
mod cpu;
mod error;
#[cfg(feature = "gpu")]
mod gpu;
pub mod jet;
#[allow(unsafe_code)]
mod kernel;
mod keypoints;
mod layer;
mod likelihood;
mod linear;
mod network;
mod packing;
mod pointwise;
mod real;
mod stage;
mod stencil;
mod storage;
mod vector;

pub use adam::Adam;
pub use backend::{
    Adapter, Backend, Batch, Fill, Learner, Perceptron, Processor, RESIDENT_VALUES, Restraint,
    State, Trainee,
};
pub use batch::{Reconstruction, Trace, pieces};
pub use error::{Error, GpuFailure};
pub use layer::{Activation, Layer, Padding, Shape};
pub use likelihood::Likelihood;
pub use network::{Network, Tensor};
pub use real::Real;
pub use storage::{save, save_perceptrons};
pub use vector::simd_levels;
