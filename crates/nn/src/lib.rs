//! Small neural networks on portable SIMD kernels.
//!
//! A [`Network`] is a chain of [`Layer`]s over `f32` frames stored channels last. Its batch calls run on
//! rayon's current pool and give the same bits at any thread count. They panic when a slice has
//! the wrong length for the network.

mod adam;
mod batch;
mod error;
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
pub use batch::{Reconstruction, Trace};
pub use error::Error;
pub use layer::{Activation, Layer, Padding, Shape};
pub use likelihood::Likelihood;
pub use network::{Network, Tensor};
pub use real::Real;
pub use storage::{save, save_perceptrons};
pub use vector::simd_levels;
