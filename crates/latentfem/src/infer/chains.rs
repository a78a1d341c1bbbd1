//! Draws from any density by the No-U-Turn sampler, and whether they can be trusted.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};
use rayon::prelude::*;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::linalg::{mean, variance};
use crate::options::{Purpose, normal};
use crate::progress::Stage;
use crate::statespace::in_order;
use crate::{Options, Warning};

const CHAINS: usize = 4;
const WARM_UP: u64 = 200;

/// The worst over the unknowns.
#[derive(Serialize)]
pub(crate) struct Diagnostics {
    chains: usize,
    samples: usize,
    divergences: usize,
    r_hat: f64,
    effective_samples: f64,
}

impl Diagnostics {
    pub fn warning(&self, setting: &str) -> Option<Warning> {
        let Self { samples, divergences, r_hat, effective_samples, .. } = *self;
        let message = format!(
            "the sampler has not settled (R-hat {r_hat:.3}, {effective_samples:.0} effective samples, {divergences} divergences); raise {setting} or narrow the priors"
        );
        let sound = r_hat < 1.05 && effective_samples > 100.0 && divergences * 100 <= samples;
        (!sound).then(|| Warning::new("sampler", message))
    }
}

/// A logarithm and its gradient, where there is one.
type Log<'a> = &'a (dyn Fn(&[f64]) -> Option<(f64, Vec<f64>)> + Sync);

/// In coordinates that are roughly standard normal.
#[derive(Clone, Copy)]
pub(crate) struct Density<'a> {
    pub size: usize,
    pub log: Log<'a>,
}

/// Chain after chain.
pub(crate) struct Chains {
    pub draws: Vec<Vec<f64>>,
    divergences: usize,
}

/// The model has no likelihood there, which ends a trajectory.
#[derive(Debug, thiserror::Error)]
#[error("the model breaks down")]
pub(crate) struct Breakdown;

impl LogpError for Breakdown {
    fn is_recoverable(&self) -> bool {
        true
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
        self.size
    }

    fn logp(
        &mut self,
        position: &[f64],
        slopes: &mut [f64],
    ) -> std::result::Result<f64, Breakdown> {
        let (value, gradient) = (self.log)(position).ok_or(Breakdown)?;
        slopes.copy_from_slice(&gradient);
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

impl Density<'_> {
    /// A trajectory has at most 2^`depth` steps.
    pub fn sample(self, wanted: usize, depth: u64, options: &Options) -> Result<Chains> {
        let length = wanted.div_ceil(CHAINS).max(8);
        let stage = Stage::new(options, "sampling", Some(CHAINS * (WARM_UP as usize + length)));
        let done = AtomicUsize::new(0);
        let chain = |index: usize| -> Result<Vec<(Vec<f64>, bool)>> {
            let failed = |error: &dyn ToString| Error::Sampler(error.to_string());
            let random = &mut options.random(Purpose::Posterior, 1 + index);
            let settings =
                DiagNutsSettings { num_tune: WARM_UP, maxdepth: depth, ..Default::default() };
            let mut chain = (settings.new_chain(index as u64, CpuMath::new(self), random))
                .map_err(|error| failed(&error))?;
            let mut start = |spread: f64| {
                chain.set_position(&Vec::from_iter((0..self.size).map(|_| spread * normal(random))))
            };
            start(1.0).or_else(|_| start(1e-3)).map_err(|error| failed(&error))?;
            let draws = (0..WARM_UP as usize + length).map(|_| {
                let (position, progress) = chain.draw().map_err(|error| failed(&error))?;
                stage.show(done.fetch_add(1, Ordering::Relaxed) + 1, String::new());
                Ok((position.into_vec(), progress.diverging))
            });
            Ok(draws.collect::<Result<Vec<_>>>()?.split_off(WARM_UP as usize))
        };
        let chains = in_order((0..CHAINS).into_par_iter().map(chain))?;
        let draws = chains.concat();
        let divergences = draws.iter().filter(|draw| draw.1).count();
        Ok(Chains { draws: draws.into_iter().map(|draw| draw.0).collect(), divergences })
    }
}

impl Chains {
    /// By quantities that each have a value for every draw.
    pub fn diagnose(&self, traces: impl Iterator<Item = Vec<f64>>) -> Diagnostics {
        let mixing =
            Vec::from_iter(traces.map(|trace| mixing_of(&trace, trace.len() / CHAINS / 2)));
        Diagnostics {
            chains: CHAINS,
            samples: self.draws.len(),
            divergences: self.divergences,
            r_hat: mixing.iter().map(|pair| pair.0).fold(0.0, f64::max),
            effective_samples: mixing.iter().map(|pair| pair.1).fold(f64::INFINITY, f64::min),
        }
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
