//! The parts of a fit, for use on their own.

mod follow;
mod layout;
mod linear;
mod matrices;

pub use follow::{KalmanFilter, Standing};
pub use linear::{Estimate, LinearModel, Wanted};
pub use matrices::{Matrices, Matrix, Step, matrices};
