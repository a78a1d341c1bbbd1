//! Draws from the whole posterior by the No-U-Turn sampler, in coordinates that the Laplace
//! approximation makes round.

use super::chains::{Density, Diagnostics};
use super::objective::Axes;
use super::{Posterior, Trial};
use crate::Options;
use crate::error::Result;
use crate::linalg::{dot, moved, quantiles};

const SAMPLES: usize = 2000;
const SCENARIOS: usize = 32;

impl Trial {
    /// Replaces the Gaussian intervals and draws with the sampler's. The sampler believes the
    /// model, so where its errors are not white the widened intervals are kept as well.
    pub(super) fn sample(
        &self,
        axes: &Axes,
        posterior: &mut Posterior,
        options: &Options,
    ) -> Result<Diagnostics> {
        let (objective, wanted) =
            (self.objective(), self.study.method().samples.map_or(SAMPLES, |samples| samples.0));
        let point = |position: &[f64]| {
            axes.iter()
                .zip(position)
                .fold(self.peak.point.clone(), |point, (axis, &step)| moved(&point, axis, step))
        };
        let log = &|position: &[f64]| {
            let (value, gradient) = objective.gradient(&point(position)).ok()?;
            Some((value, axes.iter().map(|axis| dot(axis, &gradient)).collect()))
        };
        let chains = Density { size: axes.len(), log }.sample(wanted, 8, options)?;
        let draws = Vec::from_iter(chains.draws.iter().map(|position| point(position)));
        let (adequate, trace) = (self.whiteness()?.is_adequate(), |i: usize| {
            Vec::from_iter(draws.iter().map(|draw| draw[i]))
        });
        for (i, &(index, transform)) in self.coordinates.free.iter().enumerate() {
            let [low, high] = quantiles(trace(i), [0.025, 0.975]).map(|z| transform.value(z).0);
            let kept = posterior.intervals[index].filter(|_| !adequate).unwrap_or([low, high]);
            posterior.intervals[index] = Some([low.min(kept[0]), high.max(kept[1])]);
        }
        posterior.include(&posterior.estimate.clone());
        if adequate {
            posterior.sample = draws.iter().map(|draw| self.coordinates.values(draw)).collect();
            let some: Vec<_> = posterior.sample.iter().step_by(draws.len() / SCENARIOS).collect();
            posterior.scenarios =
                some.iter().map(|&values| (1.0 / some.len() as f64, values.clone())).collect();
        }
        Ok(chains.diagnose((0..self.coordinates.free.len()).map(trace)))
    }
}
