//! Kalman filter, smoother and likelihood gradient for sparse linear-Gaussian models.
//!
//! Every function takes a [`Model`], a [`Schedule`] and the [`Run`]s that share them.
//! `docs/kalman.md` derives the recursions and names their symbols.

pub mod approximate;
mod backward;
mod band;
mod banded;
mod belief;
mod check;
mod cycle;
mod error;
mod estimate;
mod factors;
mod form;
mod forward;
mod gradient;
mod hindsight;
mod kernel;
mod matrix;
mod model;
mod moments;
mod problem;
mod replay;
mod root;
mod smoother;
mod stencil;
mod tape;
mod tracker;
mod transition;
mod vague;

pub use banded::BandSolver;
pub use error::Error;
pub use estimate::{Estimates, Keep, Wanted, draw, estimate, stream};
pub use forward::{Filtered, State, filter};
pub use gradient::{Gradient, gradient};
pub use model::{Blend, Model, Probe, Run, Schedule, Sensor, Sparse, Step, Stop};
pub use replay::memory;
pub use tracker::Tracker;
