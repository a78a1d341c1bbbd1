//! Joint draws of the parameters, for tools that take a posterior as samples.

use indexmap::IndexMap;
use latentfem_lang::Prior;

use super::summary::{Reported, at, reported};
use crate::error::Result;
use crate::infer::{Posterior, Transform};
use crate::input::Study;
use crate::linalg::quantile;
use crate::{Array, SavedRun};

impl SavedRun {
    /// For each parameter, its draws along the first axis. One with no interval does not vary.
    pub fn draws(&self) -> Result<IndexMap<String, Array>> {
        let study = Study::restore(self.table()?, self.ending.recent.clone())?;
        let sample = honest_sample(&study, &self.posterior);
        let draws = |Reported { name, formulas, shape, .. }| {
            let values =
                sample.iter().flat_map(|draw| formulas.iter().map(|formula| at(formula, draw)));
            (name, Array { shape: [vec![sample.len()], shape].concat(), values: values.collect() })
        };
        Ok(reported(&study).into_iter().map(draws).collect())
    }
}

/// An interval may reach further than the Gaussian that was sampled, so each side of the sample is
/// stretched to meet it.
fn honest_sample(study: &Study, posterior: &Posterior) -> Vec<Vec<f64>> {
    let mut sample = posterior.sample.clone();
    if sample.is_empty() {
        return vec![posterior.estimate.clone()];
    }
    for (index, unknown) in study.problem().unknowns.iter().enumerate() {
        let Some(ends) = posterior.intervals[index] else { continue };
        let prior = if unknown.prior.is_noise() {
            Prior::Gamma { shape: 1.0, rate: 1.0 }
        } else {
            unknown.prior
        };
        let transform = Transform::new(prior, 1.0, 1.0);
        let points = Vec::from_iter(sample.iter().map(|draw| transform.coordinate(draw[index])));
        let [low, middle, high] = [0.025, 0.5, 0.975].map(|share| quantile(points.clone(), share));
        let factors = [(ends[0], low), (ends[1], high)]
            .map(|(end, own)| (transform.coordinate(end) - middle) / (own - middle));
        for (draw, point) in sample.iter_mut().zip(points) {
            let factor = factors[usize::from(point > middle)];
            if factor.is_finite() && factor > 1.0 {
                draw[index] = transform.value(middle + factor * (point - middle)).0;
            }
        }
    }
    sample
}
