//! Draws from the whole posterior by the No-U-Turn sampler, in coordinates that the Laplace
//! approximation makes round.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};
use rayon::prelude::*;
use serde::Serialize;

use super::objective::{Axes, Objective};
use super::{Posterior, Trial};
use crate::error::{Error, Result};
use crate::linalg::{dot, mean, moved, quantile, variance};
use crate::options::{Purpose, normal};
use crate::progress::Stage;
use crate::{Options, Warning};

const CHAINS: usize = 4;
const WARM_UP: u64 = 200;
const SAMPLES: usize = 2000;
const SCENARIOS: usize = 32;

/// The worst over the unknowns.
#[derive(Serialize)]
pub(super) struct Diagnostics {
    chains: usize,
    samples: usize,
    divergences: usize,
    r_hat: f64,
    effective_samples: f64,
}

impl Diagnostics {
    pub fn warning(&self) -> Option<Warning> {
        let Self { samples, divergences, r_hat, effective_samples, .. } = *self;
        let message = format!(
            "the sampler has not settled (R-hat {r_hat:.3}, {effective_samples:.0} effective samples, {divergences} divergences); raise method.samples or narrow the priors"
        );
        let sound = r_hat < 1.05 && effective_samples > 100.0 && divergences * 100 <= samples;
        (!sound).then(|| Warning::new("sampler", message))
    }
}

#[derive(Clone, Copy)]
struct Density<'a> {
    objective: Objective<'a>,
    origin: &'a [f64],
    axes: &'a Axes,
}

/// The model has no likelihood there, which ends a trajectory.
#[derive(Debug, thiserror::Error)]
#[error("the model breaks down")]
struct Breakdown;

impl LogpError for Breakdown {
    fn is_recoverable(&self) -> bool {
        true
    }
}

impl Density<'_> {
    fn point(&self, position: &[f64]) -> Vec<f64> {
        let steps = self.axes.iter().zip(position);
        steps.fold(self.origin.to_vec(), |point, (axis, &step)| moved(&point, axis, step))
    }
}

impl HasDims for Density<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        [("unconstrained_parameter".into(), self.dim() as u64)].into()
    }
}

impl CpuLogpFunc for Density<'_> {
    type LogpError = Breakdown;
    type ExpandedVector = Vec<f64>;
    type FlowParameters = ();

    fn dim(&self) -> usize {
        self.axes.len()
    }

    fn logp(
        &mut self,
        position: &[f64],
        slopes: &mut [f64],
    ) -> std::result::Result<f64, Breakdown> {
        let (value, gradient) =
            self.objective.gradient(&self.point(position)).or(Err(Breakdown))?;
        slopes.iter_mut().zip(self.axes).for_each(|(slope, axis)| *slope = dot(axis, &gradient));
        Ok(value)
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> std::result::Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}

impl Trial {
    /// Replaces the Gaussian intervals and draws with the sampler's. The sampler believes the
    /// model, so where its errors are not white the widened intervals are kept as well.
    pub(super) fn sample(
        &self,
        axes: &Axes,
        posterior: &mut Posterior,
        options: &Options,
    ) -> Result<Diagnostics> {
        let density = Density { objective: self.objective(), origin: &self.peak.point, axes };
        let wanted = self.study.method().samples.map_or(SAMPLES, |samples| samples.0);
        let length = wanted.div_ceil(CHAINS).max(8);
        let stage = Stage::new(options, "sampling", Some(CHAINS * (WARM_UP as usize + length)));
        let done = AtomicUsize::new(0);
        let chain = |index: usize| -> Result<Vec<(Vec<f64>, bool)>> {
            let failed = |error: &dyn ToString| Error::Sampler(error.to_string());
            let random = &mut options.random(Purpose::Posterior, 1 + index);
            let settings =
                DiagNutsSettings { num_tune: WARM_UP, maxdepth: 8, ..Default::default() };
            let mut chain = (settings.new_chain(index as u64, CpuMath::new(density), random))
                .map_err(|error| failed(&error))?;
            let mut start = |spread: f64| {
                chain.set_position(&Vec::from_iter(axes.iter().map(|_| spread * normal(random))))
            };
            start(1.0).or_else(|_| start(1e-3)).map_err(|error| failed(&error))?;
            let draws = (0..WARM_UP as usize + length).map(|_| {
                let (position, progress) = chain.draw().map_err(|error| failed(&error))?;
                stage.show(done.fetch_add(1, Ordering::Relaxed) + 1, String::new());
                Ok((density.point(&position), progress.diverging))
            });
            Ok(draws.collect::<Result<Vec<_>>>()?.split_off(WARM_UP as usize))
        };
        let chains: Vec<_> = (0..CHAINS).into_par_iter().map(chain).collect::<Result<_>>()?;
        let draws = chains.concat();
        let (adequate, mut mixing) = (self.whiteness()?.is_adequate(), vec![]);
        for (i, &(index, transform)) in self.coordinates.free.iter().enumerate() {
            let trace: Vec<f64> = draws.iter().map(|draw| draw.0[i]).collect();
            let [low, high] =
                [0.025, 0.975].map(|share| transform.value(quantile(trace.clone(), share)).0);
            let kept = posterior.intervals[index].filter(|_| !adequate).unwrap_or([low, high]);
            posterior.intervals[index] = Some([low.min(kept[0]), high.max(kept[1])]);
            mixing.push(mixing_of(&trace, length / 2));
        }
        posterior.include(&posterior.estimate.clone());
        if adequate {
            posterior.sample = draws.iter().map(|draw| self.coordinates.values(&draw.0)).collect();
            let some: Vec<_> = posterior.sample.iter().step_by(draws.len() / SCENARIOS).collect();
            posterior.scenarios =
                some.iter().map(|&values| (1.0 / some.len() as f64, values.clone())).collect();
        }
        Ok(Diagnostics {
            chains: CHAINS,
            samples: draws.len(),
            divergences: draws.iter().filter(|draw| draw.1).count(),
            r_hat: mixing.iter().map(|pair| pair.0).fold(0.0, f64::max),
            effective_samples: mixing.iter().map(|pair| pair.1).fold(f64::INFINITY, f64::min),
        })
    }
}

/// Split R-hat and the effective sample size, from a trace cut in pieces of this length.
fn mixing_of(trace: &[f64], length: usize) -> (f64, f64) {
    let pieces = trace.chunks_exact(length);
    let spread = mean(pieces.clone().map(|piece| variance(piece.iter().copied())));
    let count = pieces.len() as f64;
    let between = variance(pieces.clone().map(|piece| mean(piece.iter().copied())));
    let total = spread + between * count / (count - 1.0);
    let correlation = |lag: usize| {
        let pairs = pieces.clone().flat_map(|piece| piece.iter().zip(&piece[lag..]));
        1.0 - mean(pairs.map(|(a, b)| (a - b).powi(2))) / (2.0 * total)
    };
    let pairs = (0..length / 2).map(|pair| correlation(2 * pair) + correlation(2 * pair + 1));
    let time = 2.0 * pairs.take_while(|&sum| sum > 0.0).sum::<f64>() - 1.0;
    let within = spread * length as f64 / (length as f64 - 1.0);
    ((total / within).sqrt(), trace.len() as f64 / time.max(0.3))
}
