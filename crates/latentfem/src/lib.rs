//! Physical fields, unknown constants and forecasts, with intervals, from an equation and a video
//! or a sensor log.
//!
//! ```
//! use latentfem::{Options, Problem};
//!
//! let problem = Problem::from_text(
//!     r#"
//!     domain.t = [0, 1]
//!     fields.u = { equation = "u_t = -2*u", initial = 1 }
//!     output.t = [1]
//!     "#,
//!     ".",
//! );
//! let outcome = latentfem::simulate(&problem, &Options::default())?;
//! let u = outcome.array("u_mean").expect("each field has a mean");
//! assert!((u.values[0] - (-2f64).exp()).abs() < 1e-4);
//! # Ok::<(), latentfem::Error>(())
//! ```

mod array;
mod check;
mod checkpoint;
mod checks;
pub mod cli;
mod device;
mod error;
pub mod examples;
mod fit;
mod guard;
mod infer;
mod input;
mod linalg;
mod live;
mod neural;
mod options;
mod output;
mod parts;
mod predict;
mod progress;
mod resolution;
mod saved;
mod simulate;
mod statespace;
mod update;
mod video;

pub use array::Array;
pub use check::check;
pub use device::Device;
pub use error::Error;
pub use fit::fit;
pub use input::Problem;
pub use latentfem_data::{Arrays, Data};
pub use latentfem_interrupt::Interrupt;
pub use live::Live;
pub use options::Options;
pub use output::{Destination, Files, Interval, Outcome, Summary, Trust, Verdict, Warning};
pub use parts::{
    Estimate, KalmanFilter, LinearModel, Matrices, Matrix, Standing, Step, Wanted, matrices,
};
pub use predict::predict;
pub use progress::Progress;
pub use saved::SavedRun;
pub use simulate::simulate;
pub use update::update;

// A link to the manual's page, of which a package holds a copy.
#[cfg(doctest)]
#[doc = include_str!("rust.md")]
struct Manual;
