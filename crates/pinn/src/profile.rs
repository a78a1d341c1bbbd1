//! The posterior of a loosely held unknown, which may be far from the Gaussian at the mode.
//!
//! The unknown is pinned at a value and all else is fitted anew. Its density there is taken to be
//! exp(-χ²/2), priors included, times the volume that is left to the other unknowns.
//! Two sds to either side, a Gaussian's χ² has risen by 4.

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::descent::{Loss, Stop, squares};
use crate::error::Result;
use crate::inverse::{Inverse, Linear};
use crate::journal::Trainer;
use crate::net::Net;

const MOST_PINNED: usize = 4;
/// An unknown is loosely held if it keeps this share of its prior's sd.
const LOOSE: f64 = 0.05;
/// The rises of χ² that pass for a Gaussian's.
const GAUSSIAN: std::ops::Range<f64> = 3.0..5.5;
/// A walk ends at this rise, or after so many steps.
const FAR: f64 = 9.0;
const MOST_STEPS: usize = 12;
/// A stride that adds this much to the root of the rise is taken again, shorter.
const CLIFF: f64 = 3.0;
const QUANTILES: usize = 512;

/// Equally likely steps from the mode in one of the unknowns' coordinates, ascending.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub coordinate: usize,
    steps: Vec<f64>,
}

impl Profile {
    /// From (step, χ²), in order of step. The root of χ²'s rise is straight for a Gaussian, so
    /// that is what is interpolated.
    fn new(coordinate: usize, knots: &[[f64; 2]]) -> Self {
        const PARTS: usize = 200;
        let least = knots.iter().fold(f64::INFINITY, |least, knot| knot[1].min(least));
        let (mut below, mut total) = (vec![], 0.0);
        for &[[from, before], [to, after]] in knots.array_windows() {
            let [before, after] = [before, after].map(|own| (own - least).sqrt());
            for share in (0..PARTS).map(|part| (part as f64 + 0.5) / PARTS as f64) {
                total += (to - from) * (-0.5 * (before + share * (after - before)).powi(2)).exp();
                below.push([total, from + share * (to - from)]);
            }
        }
        let step = |index: usize| {
            let wanted = total * (index as f64 + 0.5) / QUANTILES as f64;
            below[below.partition_point(|own| own[0] < wanted)][1]
        };
        Self { coordinate, steps: (0..QUANTILES).map(step).collect() }
    }

    /// Gives draws this distribution. They keep their order, and so their ties to other unknowns.
    pub fn reshape(&self, draws: &mut [f64]) {
        let (mut order, count) = (Vec::from_iter(0..draws.len()), draws.len());
        order.sort_by(|&a, &b| draws[a].total_cmp(&draws[b]));
        for (rank, draw) in order.into_iter().enumerate() {
            draws[draw] = self.steps[(2 * rank + 1) * self.steps.len() / (2 * count)];
        }
    }
}

struct Pinning<'a, 'b> {
    trainer: &'a mut Trainer<'b>,
    loss: Loss<'a>,
    mode: &'a Net,
    /// How many of the loss's goals, which come last, are of readings.
    groups: usize,
    /// The coordinates whose priors count.
    pinned: &'a [usize],
    /// The part of the loss that noise accounts for.
    noise: f64,
}

/// The parts of χ².
#[derive(Clone, Copy)]
struct Misfit {
    readings: f64,
    priors: f64,
    /// Minus twice the logarithm of the volume.
    sharpness: f64,
}

impl Misfit {
    /// With the readings' sds multiplied.
    fn total(self, inflation: f64) -> f64 {
        self.readings / (inflation * inflation) + self.priors + self.sharpness
    }
}

impl Pinning<'_, '_> {
    /// Fits `net` anew, with the parameter `at`, whose sd is given, held a step from the mode.
    fn pin(&mut self, net: &mut Net, at: usize, sd: f64, step: f64) -> Result<Misfit> {
        let held = [self.mode.parameters[at] + step, 1e4 / (sd * sd)];
        let prior = std::mem::replace(&mut self.loss.priors[at], held);
        if step != 0.0 {
            let noise = Some(self.noise);
            let stop = Stop { iterations: 40, loss: 0.0, gain: 0.15, patience: 6, noise };
            self.trainer.descend(&self.loss, net, stop)?;
        }
        let pools = self.loss.pools(net, &mut rand::SeedableRng::seed_from_u64(0));
        let residuals = self.loss.residuals(net, &net.parameters, &pools);
        let misfit = Misfit {
            readings: squares(residuals[residuals.len() - self.groups..].iter().flatten()),
            priors: squares(self.pinned.iter().map(|&index| &net.unknowns()[index])),
            sharpness: self.loss.factor(net, &pools)?.sharpness(net.mlp.size()),
        };
        self.loss.priors[at] = prior;
        Ok(misfit)
    }

    /// (step, χ²) out to both sides, in strides that each add about one to the root of the rise.
    fn walk(&mut self, at: usize, sd: f64, least: f64, inflation: f64) -> Result<Vec<[f64; 2]>> {
        let mut knots = vec![[0.0, least]];
        for side in [-1.0, 1.0] {
            let (mut net, mut stride) = (self.mode.clone(), (0.5 * sd * inflation).min(0.3));
            let (mut step, mut root) = (0.0, 0.0);
            for _ in 0..MOST_STEPS {
                let (mut moved, next) = (net.clone(), step + side * stride);
                let misfit = self.pin(&mut moved, at, sd, next)?.total(inflation);
                let reached = (misfit - least).max(0.0).sqrt();
                // A stride over a cliff says nothing of where its edge is.
                if reached > root + CLIFF {
                    stride /= 2.0;
                    continue;
                }
                knots.push([next, misfit]);
                stride = (stride / (reached - root).abs().clamp(0.5, 2.0)).min(1.0);
                (net, step, root) = (moved, next, reached);
                if root * root > FAR {
                    break;
                }
            }
        }
        knots.sort_by(|a, b| a[0].total_cmp(&b[0]));
        Ok(knots)
    }
}

impl Inverse<'_> {
    /// How much further than the Gaussian the readings let any unknown go, and the profiles of
    /// those that it does not describe. `inflation` is the factor on the readings' sds.
    pub fn profiles(
        &mut self,
        trainer: &mut Trainer,
        linear: &Linear,
        inflation: f64,
    ) -> Result<(f64, Vec<Profile>)> {
        let priors = &self.statement.priors;
        let pinned = &Vec::from_iter(self.constants().filter(|&index| priors[index]));
        let (mut stretch, mut profiles) = (1.0f64, vec![]);
        if pinned.len() > MOST_PINNED
            || self.statement.conditions.is_empty()
            || self.settings.iterations.is_some()
        {
            return Ok((stretch, profiles));
        }
        let (loss, mode, groups) = (self.loss(&linear.sds), &self.net, self.groups.len());
        let noise = squares(&linear.standardised());
        let mut pinning = Pinning { trainer, loss, mode, groups, pinned, noise };
        for &coordinate in pinned {
            let at = mode.mlp.size() + coordinate;
            let mut unit = Mat::from_fn(mode.parameters.len(), 1, |row, _| f64::from(row == at));
            linear.factor.whiten(unit.as_mut());
            let (sd, mut is_gaussian) = (unit.norm_l2(), true);
            if sd < LOOSE {
                continue;
            }
            let least = pinning.pin(&mut mode.clone(), at, sd, 0.0)?;
            for side in [-2.0, 2.0] {
                let misfit = pinning.pin(&mut mode.clone(), at, sd, side * sd)?;
                let rise = misfit.total(1.0) - least.total(1.0);
                let of_volume = misfit.sharpness - least.sharpness;
                stretch = stretch.max((4.0 / (rise - of_volume).max(0.04)).sqrt());
                is_gaussian &= GAUSSIAN.contains(&rise);
            }
            if !is_gaussian {
                let knots = pinning.walk(at, sd, least.total(inflation), inflation)?;
                profiles.extend((knots.len() > 1).then(|| Profile::new(coordinate, &knots)));
            }
        }
        Ok((stretch, profiles))
    }
}
