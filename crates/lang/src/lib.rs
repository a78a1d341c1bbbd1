//! The problem language of latentfem: text to a checked problem.
//!
//! A [`Source`] holds the TOML and gives a [`schema::ProblemFile`]. [`lower`] parses its formulas
//! and resolves their names, which gives a [`Problem`] made of scalar [`Expr`]s. A [`Tape`]
//! evaluates many of those at once, with their gradient, and a [`Batch`] at many points.
//! A [`Typesetter`] shows the file as mathematics.

mod array;
mod batch;
mod budget;
mod calculus;
mod display;
mod document;
mod error;
mod expr;
mod lower;
mod parse;
mod problem;
pub mod schema;
mod series;
mod source;
mod standard;
mod symbol;
mod tape;
mod typeset;
mod walk;

pub use batch::Batch;
pub use calculus::Affine;
pub use error::{Error, Fault, Place, choices};
pub use expr::{Expr, Function};
pub use lower::{Columns, lower};
pub use problem::{
    Axis, Boundary, Component, Field, Flux, Formula, Kernel, Observation, Point, Prior, Problem,
    Quantity, Unknown, Wander,
};
pub use series::Series;
pub use source::Source;
pub use standard::{Argument, fourier_modes, normal_quantile};
pub use symbol::{Derivative, Kinds, Symbol};
pub use tape::Tape;
pub use typeset::Typesetter;
pub use walk::derivatives;
