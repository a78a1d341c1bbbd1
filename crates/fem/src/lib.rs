//! Statistical finite elements: a linear stochastic equation to a state-space model.
//!
//! [`System`] sorts the terms of a problem's equations. [`Discretisation`] assembles them on a
//! [`Mesh`], and steps them along a [`Timeline`]. Every number stays a formula of the unknowns,
//! so one assembly serves every evaluation of the likelihood and its gradient.

mod assembly;
mod boundary;
mod discretisation;
mod error;
mod mesh;
mod noise;
mod space;
mod system;
mod timeline;

pub use discretisation::Discretisation;
pub use error::{Error, Fault};
pub use mesh::Mesh;
pub use system::System;
pub use timeline::{Stepping, Timeline};
