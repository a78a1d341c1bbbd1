//! Gauss-Newton at one stop: the sensors and the way to them are linearised again at the estimate.

use super::analysis::{Analysis, Readings};
use super::block::{Block, add, dot};
use super::forecast::Guess;
use super::link::Link;
use super::narrow::relative_size;
use super::sweep::{Attempt, Sweep};
use super::{Cloud, Failure};
use crate::Error;

/// Iterations end when they move an estimate by this many of its standard deviations.
const SETTLED: f64 = 0.1;

impl Attempt {
    /// The state's mean, given the readings.
    fn estimate(&self) -> Vec<f64> {
        let mut mean = self.cloud.mean.clone();
        self.cloud.root.push(1.0, &self.analyses[0].shift, &mut mean);
        mean
    }

    fn variances(&self) -> Vec<f64> {
        self.cloud.root.times(self.analyses[0].transform.view()).variances()
    }
}

impl Sweep<'_> {
    /// Gauss-Newton on the sensors alone, which costs no steps.
    pub fn reread(&mut self, stop: usize, attempt: &mut Attempt) -> Result<(), Error> {
        const MOST: usize = 20;
        let (mut shift, mut last) = (vec![0.0; attempt.cloud.root.width], f64::INFINITY);
        let mut stride = 1.0;
        for _ in 0..MOST {
            let Analysis { shift: next, transform, .. } = &attempt.analyses[0];
            let change = Vec::from_iter(next.iter().zip(&shift).map(|(next, own)| next - own));
            let (moved, mut at) = (dot(&change, &change), attempt.cloud.mean.clone());
            let least = transform.variances().into_iter().fold(1.0, f64::min);
            if moved <= 1e-10 * least.max(1e-12) {
                break;
            }
            // Steps that do not shrink are overshooting.
            stride *= if moved > last { 0.5 } else { 1.0 };
            last = moved;
            add(&mut shift, stride, &change);
            attempt.cloud.root.push(1.0, &shift, &mut at);
            let readings = Readings::new(self.dynamics, self.task, stop, &attempt.cloud, &at);
            let analysis = readings.analyse()?;
            if !dot(&analysis.shift, &analysis.shift).is_finite() {
                break;
            }
            (attempt.analyses[0], attempt.readings) = (analysis, readings);
        }
        Ok(())
    }

    /// Gauss-Newton on the last stop's coefficients. A try that fails leaves the one before.
    pub fn iterate(&mut self, stop: usize, before: &Cloud, linked: bool) -> Result<Attempt, Error> {
        let fresh = || Some(Link::identity(before.root.width, linked));
        let mut attempt = self.attempt(stop, before.clone(), None, fresh())?;
        let mut last = Guess::default();
        for round in 1..self.task.method.iterations.min(u8::MAX.into()) {
            let (link, Analysis { shift, transform, .. }) =
                (attempt.link.as_ref().expect("it was asked for"), &attempt.analyses[0]);
            let mean = link.mean_before(shift).into_iter().map(|z| attempt.share * z).collect();
            let end =
                (self.dynamics.solves_noise() && !self.is_ensemble()).then(|| attempt.estimate());
            let guess = Guess { mean, root: transform.clone(), end };
            let is_settled = match (self.task.rounds, self.is_ensemble()) {
                (Some(rounds), _) => round > rounds[stop].into(),
                (None, true) => {
                    let moved = guess.mean.iter().zip(&last.mean).map(|(a, b)| (a - b).powi(2));
                    round > 1 && moved.sum::<f64>() < (SETTLED * SETTLED).powi(2)
                }
                (None, false) if guess.end.is_some() => {
                    let ends = guess.end.as_ref().zip(last.end.as_ref());
                    ends.is_some_and(|(end, last)| self.is_near(end, last, &attempt))
                }
                (None, false) => !self.bends(stop, before, &attempt, &guess).unwrap_or(false),
            };
            let next =
                (!is_settled).then(|| self.attempt(stop, before.clone(), Some(&guess), fresh()));
            let is_finite = |next: &Attempt| next.analyses[0].shift.iter().all(|z| z.is_finite());
            let Some(next) = next.and_then(Result::ok).filter(is_finite) else { break };
            (attempt, last, self.found.rounds[stop]) = (next, guess, round as u8);
        }
        Ok(attempt)
    }

    /// Whether two estimates differ by far less than an attempt's standard deviations.
    fn is_near(&self, own: &[f64], other: &[f64], attempt: &Attempt) -> bool {
        let variances = attempt.variances();
        let squares =
            |i: usize| [(own[i] - other[i]).powi(2), variances[i] + (1e-8 * own[i]).powi(2)];
        relative_size(self.task.groups, squares) < SETTLED * SETTLED
    }

    /// Whether the dynamics take the guess somewhere else than their tangent does.
    fn bends(
        &mut self,
        stop: usize,
        before: &Cloud,
        attempt @ Attempt { cloud, link, .. }: &Attempt,
        guess: &Guess,
    ) -> Result<bool, Failure> {
        let size = self.task.size();
        let mut gap = Block { rows: size, width: 1, data: before.mean.clone() };
        before.root.push(1.0, &guess.mean, &mut gap.data);
        self.task.steps(stop).try_for_each(|step| self.dynamics.advance(step, &mut gap))?;
        let along = link.as_ref().expect("it was asked for").gain.pull(&guess.mean);
        cloud.root.push(-1.0, &along, &mut gap.data);
        let (variances, mut sum) = (attempt.variances(), 0.0);
        for ((found, mean), variance) in gap.data.iter().zip(&cloud.mean).zip(variances) {
            sum += if variance > 0.0 { (found - mean).powi(2) / variance } else { 0.0 };
        }
        Ok(sum > SETTLED * SETTLED * size as f64)
    }
}
