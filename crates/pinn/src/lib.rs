//! Physics-informed networks for a latentfem problem: one solution, a generator of solutions, or a
//! posterior given readings.
//!
//! A [`Task`] is checked into a [`Plan`], which trains a [`Solution`], whose [`Draws`] give any
//! formula at any points.

mod adversarial;
mod complete;
mod conditions;
mod density;
mod descent;
mod doubt;
mod draws;
mod error;
mod fit;
mod goal;
mod inverse;
mod jacobian;
mod journal;
mod march;
mod marginal;
mod net;
mod noise;
mod plan;
mod points;
mod profile;
mod pulses;
mod readings;
mod rivals;
mod sampler;
mod scales;
mod scatter;
mod solution;
mod statement;
mod term;
mod train;

pub use adversarial::Losses;
pub use density::Density;
pub use draws::{Draws, Expected};
pub use error::{Error, Fault};
pub use journal::{Journal, Watcher};
pub use march::UNSOLVED;
pub use net::Net;
pub use plan::{Plan, Task};
pub use readings::Reading;
pub use solution::{Diagnostics, Solution, Uncertainty};
pub use train::{Chains, Choose};

type Random = rand_xoshiro::Xoshiro256PlusPlus;

fn normal(random: &mut Random) -> f64 {
    rand::RngExt::sample(random, rand_distr::StandardNormal)
}
