//! Kalman filter, smoother and likelihood gradient for sparse linear-Gaussian models.

mod model;

pub use model::{Blend, Model, Probe, Run, Schedule, Sensor, Sparse, Step, Stop};
