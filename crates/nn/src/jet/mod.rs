//! Networks whose derivatives by their inputs are wanted: Taylor jets go forward with the points
//! in the vector lanes, and one reverse pass gives the gradient, or each point's own.

pub(crate) mod algebra;
#[allow(unsafe_code)]
mod kernel;
mod mlp;
mod pass;
mod sweep;

pub use algebra::{Combination, Jets, Orders};
pub use mlp::{Dense, Mlp};
pub use pass::{Pass, Sink, TILE};
pub use sweep::{Bound, Sweep};
