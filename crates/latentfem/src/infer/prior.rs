//! The prior as a [`Posterior`] that has seen no data.

use latentfem_lang::{Prior, Problem};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Coordinates, Posterior};
use crate::linalg::{mean, quantiles};
use crate::options::{Random, normal};

const SAMPLE_SIZE: usize = 1024;
const SCENARIOS: usize = 64;

fn draw(prior: Prior, random: &mut Random) -> Option<f64> {
    Some(match prior {
        Prior::Normal { mean, sd } => mean + sd * normal(random),
        Prior::Uniform { low, high } => random.random_range(low..high),
        Prior::LogUniform { low, high } => low * (high / low).powf(random.random()),
        Prior::Gamma { shape, rate } => {
            random.sample(rand_distr::Gamma::new(shape, 1.0 / rate).ok()?)
        }
        Prior::Learn { .. } | Prior::NoiseLevel | Prior::NoiseLength => return None,
    })
}

impl Posterior {
    /// The scenarios take each unknown at evenly spaced quantiles, in a random order.
    pub fn prior(problem: &Problem, random: &mut Random) -> Self {
        let mut prior = Self::exactly(Coordinates::typical(problem));
        let mut sample = vec![prior.estimate.clone(); SAMPLE_SIZE];
        let mut scenarios = vec![(1.0 / SCENARIOS as f64, prior.estimate.clone()); SCENARIOS];
        for (index, unknown) in problem.unknowns.iter().enumerate() {
            let draws = (0..16 * SAMPLE_SIZE).map(|_| draw(unknown.prior, random));
            let Some(draws) = draws.collect::<Option<Vec<f64>>>() else { continue };
            sample.iter_mut().zip(&draws).for_each(|(values, draw)| values[index] = *draw);
            prior.intervals[index] = Some(quantiles(draws.clone(), [0.025, 0.975]));
            let mut sorted = draws;
            sorted.sort_by(f64::total_cmp);
            scenarios.shuffle(random);
            for ((_, values), stratum) in
                scenarios.iter_mut().zip(sorted.chunks(sorted.len() / SCENARIOS))
            {
                values[index] = mean(stratum.iter().copied());
            }
        }
        if prior.intervals.iter().any(Option::is_some) {
            (prior.sample, prior.scenarios) = (sample, scenarios);
        }
        prior
    }
}
