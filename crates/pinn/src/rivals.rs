//! Other values of the unknowns that suit the same fields, as -k does where only k² enters.
//!
//! With the network held, the loss is a cheap function of a few numbers, and is descended from
//! starts that are spread through the priors.

use faer::{Col, Mat};
use rayon::prelude::*;

use crate::Random;
use crate::descent::{Loss, squares};
use crate::inverse::Inverse;
use crate::jacobian::Factor;
use crate::net::Net;
use crate::points::{Points, spread_normals};

const MOST_SOUGHT: usize = 8;
const STARTS: usize = 16;
/// The starts are descended on so many points of each goal.
const FEW: usize = 32;
const MOST_STEPS: usize = 30;
/// A rise in χ² that leaves an answer no weight.
const RULED_OUT: f64 = 12.0;

pub(crate) struct Search<'a> {
    loss: Loss<'a>,
    mode: Net,
    pools: Vec<Points>,
    /// The parameters that move, and whether each has a prior.
    free: Vec<(usize, bool)>,
}

impl<'a> Search<'a> {
    pub fn new(inverse: &mut Inverse<'a>, sds: &[f64], random: &mut Random) -> Option<Self> {
        let (first, priors) = (inverse.net.mlp.size(), &inverse.statement.priors);
        let free = Vec::from_iter(inverse.constants().map(|own| (first + own, priors[own])));
        (free.len() <= MOST_SOUGHT && free.iter().any(|own| own.1)).then(|| {
            let (loss, mode) = (inverse.loss(sds), inverse.net.clone());
            Self { pools: loss.pools(&mode, random), loss, mode, free }
        })
    }

    /// Levenberg-Marquardt, which gives the χ² and the parameters that it ends on. The residuals
    /// count for little at first, so that the priors can draw it along a narrow ridge.
    fn descend(&self, mut parameters: Vec<f64>, pools: &[Points]) -> (f64, Vec<f64>) {
        const NUDGE: f64 = 1e-6;
        let residuals = |at: &[f64]| self.loss.residuals(&self.mode, at, pools).concat();
        let mut now = residuals(&parameters);
        let (mut share, mut damping) = ((100.0 / squares(&now)).min(1.0), 10.0);
        for _ in 0..MOST_STEPS {
            let mut slopes = Mat::zeros(now.len(), self.free.len());
            for (column, &(at, _)) in self.free.iter().enumerate() {
                let mut nudged = parameters.clone();
                nudged[at] += NUDGE;
                for (row, moved) in residuals(&nudged).into_iter().enumerate() {
                    slopes[(row, column)] = (moved - now[row]) / NUDGE;
                }
            }
            let precision = |i: usize| self.loss.precision(self.free[i].0);
            let gram = slopes.transpose() * &slopes * share;
            let mut step = slopes.transpose() * Col::from_iter(now.iter().map(|own| own * share))
                + Col::from_fn(self.free.len(), |i| precision(i) * parameters[self.free[i].0]);
            let Some(factor) = Factor::new(&gram, |i| precision(i) + damping) else { break };
            factor.whiten(step.as_mat_mut());
            let is_there = share == 1.0 && step.squared_norm_l2() < 0.01;
            factor.colour(step.as_mat_mut());
            let mut next = parameters.clone();
            self.free.iter().zip(step.iter()).for_each(|(own, step)| next[own.0] -= step);
            let (then, value) =
                (residuals(&next), |own, at| share * squares(own) + self.loss.prior(at));
            if is_there {
                break;
            } else if value(&then, &next) < value(&now, &parameters) {
                (parameters, now, damping) = (next, then, damping / 4.0);
            } else {
                damping = 8.0 * damping.max(0.1);
            }
            share = (3.0 * share).min(1.0);
        }
        (squares(&now) + self.loss.prior(&parameters), parameters)
    }

    /// The parameters at which the starts end, if they do about as well as the mode. The best are first.
    pub fn candidates(&self, random: &mut Random) -> Vec<Vec<f64>> {
        let thinned = |pool: &Points| {
            let count = pool.len().min(FEW);
            let factor = (pool.len() as f64 / count as f64).sqrt();
            let chosen = rand::seq::index::sample(random, pool.len(), count);
            pool.select(chosen.into_iter().map(|index| (index, factor)))
        };
        let few = &Vec::from_iter(self.pools.iter().map(thinned));
        let standard = spread_normals(self.free.len(), STARTS, random);
        let end = |start: usize| {
            let mut parameters = self.mode.parameters.clone();
            for (&(at, _), column) in self.free.iter().zip(&standard).filter(|own| own.0.1) {
                parameters[at] = column[start];
            }
            self.descend(parameters, few)
        };
        let mut ends: Vec<_> = (0..STARTS).into_par_iter().map(end).collect();
        let least = self.descend(self.mode.parameters.clone(), few).0;
        ends.retain(|end| end.0 < least + RULED_OUT);
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        ends.into_iter().map(|end| end.1).collect()
    }

    /// A candidate refined on all the points, with its χ² less the mode's, unless that rules it out.
    pub fn confirm(&self, candidate: Vec<f64>) -> Option<(f64, Vec<f64>)> {
        let [(least, _), (own, parameters)] =
            [self.mode.parameters.clone(), candidate].map(|own| self.descend(own, &self.pools));
        (own < least + RULED_OUT).then_some((own - least, parameters))
    }
}
