//! Levenberg-Marquardt on sampled rows.
//!
//! The step δ minimises `|r(θ + δ)|² + prior + λ|δ|²`. Its first estimate is the Gauss-Newton
//! step, and corrections with the same factor follow the curved valleys that networks have. Points
//! that the step has not seen decide whether it is taken.

use faer::{ColRef, Mat};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::goal::{Goal, Rows, huber};
use crate::jacobian::{Factor, Jacobian};
use crate::journal::Trainer;
use crate::net::Net;
use crate::points::Points;
use crate::{Random, normal};

/// Leverages are estimated from so many random directions.
const PROBES: usize = 8;
const CORRECTIONS: usize = 3;
/// Two dampings are tried, this factor either side of the last. The better is then eased a little.
const SPREAD: f64 = 1.6;
const EASING: f64 = 0.85;

/// A wider network is not worth beginning with fewer than these to spend on it.
pub(crate) const FEWEST_ITERATIONS: usize = 30;

/// `Σ goals + Σ precision × (parameter - centre)²`.
pub(crate) struct Loss<'a> {
    pub goals: Vec<Goal<'a>>,
    /// The centre and the precision of each parameter, or of none.
    pub priors: Vec<[f64; 2]>,
}

#[derive(Clone, Copy)]
pub(crate) struct Stop {
    pub iterations: usize,
    /// A loss that is small enough.
    pub loss: f64,
    /// It has stalled when the loss falls by less than this share over `patience` iterations.
    pub gain: f64,
    pub patience: usize,
    /// For a loss that is a χ², the part that noise accounts for, which is left out of that share.
    pub noise: Option<f64>,
}

/// The state of a descent.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Descent {
    pub parameters: Vec<f64>,
    /// Until the first step sets it, a share of the Gram matrix's mean diagonal.
    damping: Option<f64>,
    pools: Vec<Points>,
    /// The loss after each iteration.
    pub history: Vec<f64>,
}

/// The rows of one iteration.
struct Linearised<'a> {
    loss: &'a Loss<'a>,
    net: &'a Net,
    rows: Vec<Rows>,
    jacobian: &'a Jacobian,
    gram: Mat<f64>,
}

struct Step {
    damping: f64,
    factor: Factor,
    /// Where it leads before its corrections, and after them.
    straight: Vec<f64>,
    end: Vec<f64>,
}

impl Step {
    /// The parameters this share of the way along its curve.
    fn partway(&self, origin: &[f64], share: f64) -> Vec<f64> {
        let along = |((origin, straight), end): ((&f64, &f64), &f64)| {
            origin + share * (straight - origin + share * (end - straight))
        };
        origin.iter().zip(&self.straight).zip(&self.end).map(along).collect()
    }
}

pub(crate) fn squares<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum()
}

impl Loss<'_> {
    pub fn residuals<'a>(
        &self,
        net: &Net,
        parameters: &[f64],
        points: impl IntoIterator<Item = &'a Points>,
    ) -> Vec<Vec<f64>> {
        let parts = self.goals.iter().zip(points);
        parts.map(|(goal, points)| goal.residuals(&net.mlp, parameters, points)).collect()
    }

    pub fn prior(&self, parameters: &[f64]) -> f64 {
        parameters
            .iter()
            .zip(&self.priors)
            .map(|(x, [centre, precision])| precision * (x - centre).powi(2))
            .sum()
    }

    pub fn pools(&self, net: &Net, random: &mut Random) -> Vec<Points> {
        self.goals.iter().map(|goal| goal.pool(&net.frame, None, random)).collect()
    }

    /// Of the Gauss-Newton matrix on these points.
    pub fn factor(&self, net: &Net, pools: &[Points]) -> Result<Factor> {
        let mut jacobian = Jacobian::default();
        jacobian.fill(net, self.goals.iter().map(|goal| &goal.term).zip(pools));
        let gram = jacobian.gram();
        // Rounding in the Gram matrix can outweigh the prior.
        let factor = |share: f64| Factor::new(&gram, |i| self.precision(i) + share * gram[(i, i)]);
        [0.0, 1e-14, 1e-12, 1e-9].into_iter().find_map(factor).ok_or(Error::Diverged)
    }

    pub fn precision(&self, parameter: usize) -> f64 {
        self.priors.get(parameter).map_or(0.0, |prior| prior[1])
    }
}

impl Linearised<'_> {
    fn step(&self, damping: f64) -> Option<Step> {
        latentfem_interrupt::poll();
        let factor = Factor::new(&self.gram, |i| damping + self.loss.precision(i))?;
        let (origin, mut first) = (&self.net.parameters, None);
        let mut residuals: Vec<f64> =
            self.rows.iter().flat_map(|rows| rows.residuals.clone()).collect();
        let (mut end, mut least) = (origin.clone(), f64::INFINITY);
        for _ in 0..=CORRECTIONS {
            let mut change =
                self.jacobian.transposed_times(ColRef::from_slice(&residuals).as_mat());
            for (i, (now, before)) in end.iter().zip(origin).enumerate() {
                let [centre, precision] = self.loss.priors.get(i).copied().unwrap_or_default();
                change[(i, 0)] += precision * (now - centre) + damping * (now - before);
            }
            factor.whiten(change.as_mut());
            factor.colour(change.as_mut());
            let next: Vec<f64> =
                end.iter().zip(change.col_as_slice(0)).map(|(x, dx)| x - dx).collect();
            let own = self
                .loss
                .residuals(self.net, &next, self.rows.iter().map(|rows| &rows.points))
                .concat();
            let distance: f64 = next.iter().zip(origin).map(|(a, b)| (a - b).powi(2)).sum();
            let value = squares(&own) + self.loss.prior(&next) + damping * distance;
            let gain = 1.0 - value / least;
            first.get_or_insert_with(|| next.clone());
            if gain > 0.0 {
                (end, residuals, least) = (next, own, value);
            }
            if gain.is_nan() || gain < 0.002 {
                break;
            }
        }
        Some(Step { damping, factor, straight: first.filter(|_| least.is_finite())?, end })
    }

    /// New pools, bred from the rows.
    fn pools(&self, factor: &Factor, random: &mut Random) -> Vec<Points> {
        let mut directions = Mat::from_fn(self.gram.nrows(), PROBES, |_, _| normal(random));
        factor.colour(directions.as_mut());
        let changes = self.jacobian.times(directions.as_ref());
        let mut leverages = changes.row_iter().map(|row| squares(row.iter()));
        let pool = |(goal, rows): (&Goal, &Rows)| {
            let leverages: Vec<f64> = leverages.by_ref().take(rows.points.len()).collect();
            goal.pool(&self.net.frame, Some((rows, &leverages)), random)
        };
        self.loss.goals.iter().zip(&self.rows).map(pool).collect()
    }
}

impl Descent {
    /// The loss of the last few iterations, each of which measures it on other points.
    pub fn loss(&self) -> f64 {
        typical(&self.history[self.history.len().saturating_sub(5)..])
    }

    fn is_over(&self, stop: Stop) -> bool {
        let mut recent = self.history.rchunks_exact(stop.patience).map(typical);
        let least = |before: f64| {
            stop.noise.map_or(stop.gain * before, |noise| (stop.gain * (before - noise)).max(0.5))
        };
        let stalled = recent
            .next()
            .zip(recent.next())
            .is_some_and(|(now, before)| before - now < least(before));
        stalled
            || self.history.len() >= stop.iterations
            || self.history.last().is_some_and(|&loss| loss.is_nan() || loss < stop.loss)
    }

    fn iterate(
        &mut self,
        loss: &Loss,
        net: &mut Net,
        jacobian: &mut Jacobian,
        random: &mut Random,
    ) {
        let measured = loss.residuals(net, &net.parameters, &self.pools);
        let parts = loss.goals.iter().zip(&self.pools).zip(&measured);
        let rows: Vec<Rows> =
            parts.clone().map(|((goal, pool), own)| goal.rows(pool, own, random)).collect();
        let knees: Vec<f64> = parts.map(|((goal, pool), own)| goal.knee(pool, own)).collect();
        jacobian.fill(
            net,
            loss.goals.iter().map(|goal| &goal.term).zip(rows.iter().map(|rows| &rows.points)),
        );
        let gram = jacobian.gram();
        let diagonal = gram.diagonal().column_vector().sum() / gram.nrows() as f64;
        let damping =
            self.damping.unwrap_or(1e-3 * diagonal).max(1e-15 * diagonal).min(1e6 * diagonal);
        let linearised = Linearised { loss, net, rows, jacobian, gram };
        let measure = |parameters: &[f64], pools: &[Points]| {
            let parts = loss.residuals(net, parameters, pools).into_iter().zip(pools).zip(&knees);
            parts.map(|((own, pool), &knee)| huber(&own, pool, knee)).sum::<f64>()
                + loss.prior(parameters)
        };
        let tried = [damping / SPREAD, damping * SPREAD].into_par_iter();
        let steps: Vec<Step> = tried.filter_map(|damping| linearised.step(damping)).collect();
        if let Some(step) = steps.first() {
            self.pools = linearised.pools(&step.factor, random);
        }
        let mut least = measure(&net.parameters, &self.pools);
        let mut next = 2.0 * damping;
        for step in &steps {
            // The rows are a sample, and a shorter step takes on less of its noise.
            let mut before = f64::INFINITY;
            for share in [1.0, 0.5, 0.25, 0.1] {
                let parameters = step.partway(&net.parameters, share);
                let value = measure(&parameters, &self.pools);
                if value > before {
                    break;
                }
                if value < least {
                    (least, self.parameters, next) = (value, parameters, step.damping * EASING);
                }
                before = value;
            }
        }
        self.damping = Some(next);
        self.history.push(least);
        net.parameters.clone_from(&self.parameters);
    }
}

fn typical(losses: &[f64]) -> f64 {
    (losses.iter().map(|loss| loss.max(1e-300).ln()).sum::<f64>() / losses.len() as f64).exp()
}

impl Trainer<'_> {
    /// Lowers the loss until the rule says stop, and returns it with the iterations taken.
    pub(crate) fn descend(
        &mut self,
        loss: &Loss,
        net: &mut Net,
        stop: Stop,
    ) -> Result<(f64, usize)> {
        let random = &mut self.random();
        let pools = loss.pools(net, random);
        let fresh =
            Descent { parameters: net.parameters.clone(), damping: None, pools, history: vec![] };
        let (stage, mut jacobian) = (self.journal.descent(fresh), Jacobian::default());
        net.parameters.clone_from(&self.journal.descents[stage].parameters);
        let seed = rand::Rng::next_u64(random);
        while let descent = &mut self.journal.descents[stage]
            && !descent.is_over(stop)
        {
            let random = &mut rand::SeedableRng::seed_from_u64(seed ^ descent.history.len() as u64);
            descent.iterate(loss, net, &mut jacobian, random);
            let (iteration, loss) = (descent.history.len(), descent.loss());
            self.report(format!("{} weights, step {iteration}, loss {loss:.2e}", net.mlp.size()))?;
        }
        let descent = &mut self.journal.descents[stage];
        if descent.history.last().is_some_and(|loss| loss.is_nan()) {
            return Err(Error::Diverged);
        }
        descent.pools.clear();
        self.iterations += descent.history.len();
        Ok((descent.loss(), descent.history.len()))
    }
}

/// The arithmetic that training may still spend. Unlike a clock, it gives the same on any machine.
pub(crate) struct Budget(f64);

impl Budget {
    pub fn new(operations: f64) -> Self {
        Self(operations)
    }

    fn cost(net: &Net, readings: usize) -> f64 {
        let size = net.parameters.len() as f64;
        size * size * (3.0 * size + readings as f64)
    }

    pub fn iterations(&self, net: &Net, readings: usize) -> usize {
        (self.0 / Self::cost(net, readings)) as usize
    }

    pub fn spend(&mut self, net: &Net, readings: usize, iterations: usize) {
        self.0 -= Self::cost(net, readings) * iterations as f64;
    }
}

impl Stop {
    pub fn after(iterations: usize) -> Self {
        Self { iterations, loss: 0.0, gain: 0.0, patience: usize::MAX, noise: None }
    }
}
