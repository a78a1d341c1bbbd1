//! Statistical finite elements: a stochastic equation to a state-space model.
//!
//! [`System`] puts a problem's equations in weak form, and [`Space`] numbers their states on a
//! [`Mesh`]. One assembler then serves two ways of stepping along a [`Timeline`]:
//!
//! - [`Discretisation`] writes a linear problem out as matrices whose every entry is a formula of
//!   the unknowns, so one assembly serves every evaluation of the likelihood and its gradient.
//! - [`Dynamics`] steps any problem at given unknowns, by Newton's method, with its tangent.

mod assembly;
mod basis;
mod discretisation;
mod error;
mod form;
mod mesh;
mod noise;
mod operators;
mod reading;
mod seams;
mod size;
mod solver;
mod space;
mod step;
mod system;
mod timeline;

pub use discretisation::{Balance, Discretisation};
pub use error::{Cause, Error, Failure, Fault, MeshFault};
pub use mesh::{Cell, Locator, Mesh, Shape};
pub use reading::{Gauge, Reading};
pub use space::Space;
pub use step::{Dynamics, Root, Stepper};
pub use system::{Choices, System};
pub use timeline::{Stepping, Tick, Timeline};
