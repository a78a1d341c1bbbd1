//! A generator for exact readings that scatter, each from another realisation.
//!
//! The adversarial method learns the readings' distribution through a discriminator. Here it is
//! estimated outright, so the generator has a target for every draw z and least squares applies:
//!
//! `u(x_i, z) = mean_i + Q_i(a_i · z)`.
//!
//! Q_i turns a standard normal variable into the residuals near reading i. The unit vectors a_i
//! say which readings move together: those that the equation ties, and those seen to do so within
//! a run. With b_i the row of reading i in the hat matrix's root, both follow from Σ b_i r_i.

use std::collections::BTreeMap;

use faer::{Mat, MatRef, Side};
use latentfem_lang::schema::Neural;
use latentfem_lang::{Expr, Function, normal_quantile};
use rand::RngExt;
use rayon::prelude::*;

use crate::descent::{Budget, Loss, Stop, squares};
use crate::error::Result;
use crate::goal::{Goal, Source};
use crate::inverse::{Inverse, Linear};
use crate::journal::Trainer;
use crate::march::{Marched, difference, ladder};
use crate::net::Net;
use crate::points::{Region, spread_normals};
use crate::readings::{Group, Reading};
use crate::scales::{mean, root_mean_square};
use crate::statement::Statement;
use crate::term::Term;
use crate::{Random, knob};

const MOST_LATENTS: usize = 4;
/// The directions of the hat matrix that are kept, and the readings that each one is compared with.
const DIRECTIONS: usize = 64;
const NEIGHBOURS: usize = 2000;
/// A distribution is held as the means of so many equally likely parts.
const PARTS: usize = 32;
/// Q is tabulated at so many values, from -REACH to REACH.
const KNOTS: usize = 81;
const REACH: f64 = 5.0;

/// What the generator should give at one reading.
#[derive(Clone)]
struct Marginal {
    mean: f64,
    sd: f64,
    /// Q, for an sd of one.
    shape: [f32; KNOTS],
    direction: Vec<f64>,
}

pub(crate) struct Scatter {
    /// For all readings, group after group.
    marginals: Vec<Marginal>,
}

/// The eigenvalues and eigenvectors of XᵀX, the largest first.
fn principal(x: MatRef<f64>) -> Option<(Vec<f64>, Mat<f64>)> {
    let eigen = (x.transpose() * x).self_adjoint_eigen(Side::Lower).ok()?;
    Some((
        eigen.S().column_vector().iter().rev().copied().collect(),
        eigen.U().reverse_cols().to_owned(),
    ))
}

fn unit(vector: Vec<f64>) -> Vec<f64> {
    let length = squares(&vector).sqrt().max(f64::MIN_POSITIVE);
    vector.into_iter().map(|entry| entry / length).collect()
}

fn knot(index: usize) -> f64 {
    REACH * (2.0 * index as f64 / (KNOTS - 1) as f64 - 1.0)
}

/// For each knot, how far it has climbed the step between each part and the next.
fn smooth_steps() -> Vec<Vec<f64>> {
    let climbed = |knot: f64, part: usize| {
        let beyond = (knot - normal_quantile(part as f64 / PARTS as f64)) / 0.3;
        Expr::from(beyond).call(Function::Erf).number().unwrap_or(0.0)
    };
    (0..KNOTS).map(|index| (1..PARTS).map(|part| climbed(knot(index), part)).collect()).collect()
}

/// Shifts and scales values at the knots to a mean of zero and a variance of one.
fn standardised(values: Vec<f64>) -> Vec<f64> {
    let densities = Vec::from_iter((0..KNOTS).map(|index| (-0.5 * knot(index).powi(2)).exp()));
    let expect = |of: &dyn Fn(f64) -> f64| {
        values.iter().zip(&densities).map(|(&value, density)| of(value) * density).sum::<f64>()
            / densities.iter().sum::<f64>()
    };
    let centre = expect(&|value| value);
    let sd = expect(&|value| (value - centre).powi(2)).sqrt().max(f64::MIN_POSITIVE);
    values.iter().map(|value| (value - centre) / sd).collect()
}

/// The sd and the shape of weighted residuals, which are in ascending order. The fewer they are,
/// the closer the shape keeps to a normal distribution.
fn distribution(residuals: &[f64], weights: &[f64], steps: &[Vec<f64>]) -> (f64, [f32; KNOTS]) {
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let (mut parts, mut below, mut variance) = ([0.0; PARTS], 0.0, 0.0);
    for (residual, weight) in residuals.iter().zip(weights) {
        let above = below + weight / total * PARTS as f64;
        for (index, part) in
            parts.iter_mut().enumerate().take(above as usize + 1).skip(below as usize)
        {
            *part += residual * (above.min(index as f64 + 1.0) - below.max(index as f64));
        }
        (below, variance) = (above, variance + weight / total * residual * residual);
    }
    let seen = |steps: &Vec<f64>| {
        parts.array_windows().zip(steps).map(|([a, b], step)| (b - a) * step).sum()
    };
    let seen = standardised(steps.iter().map(seen).collect());
    let count = total * total / squares(weights).max(f64::MIN_POSITIVE);
    let normal = (20.0 / count.max(20.0)).max(0.05);
    let shape = standardised(
        (0..KNOTS).map(|index| normal * knot(index) + (1.0 - normal) * seen[index]).collect(),
    );
    (variance.sqrt(), std::array::from_fn(|index| shape[index] as f32))
}

impl Marginal {
    fn target(&self, latents: impl Iterator<Item = f64>) -> f64 {
        let along: f64 = latents.zip(&self.direction).map(|(z, a)| z * a).sum();
        let place = (along / REACH + 1.0) / 2.0 * (KNOTS - 1) as f64;
        let below = (place as usize).min(KNOTS - 2);
        let [low, high] = [below, below + 1].map(|index| f64::from(self.shape[index]));
        self.mean + self.sd * (low + (place - below as f64) * (high - low))
    }
}

impl Scatter {
    /// `None` if the equation and its conditions leave the fields no freedom to scatter.
    pub fn new(fit: &Inverse, linear: &Linear, readings: &[Reading]) -> Option<Self> {
        // The factor's leading block is the posterior with the unknowns held.
        let weights = fit.net.mlp.size();
        let rows = fit.whitened(&linear.factor, &linear.sds, weights, |rows| {
            rows.subcols(0, weights).to_owned()
        });
        let (shares, directions) = principal(rows.as_ref())?;
        let free = shares.iter().take(DIRECTIONS).take_while(|&&share| share > 0.02).count();
        if shares[0] < 0.5 {
            return None;
        }
        let rows = rows * directions.subcols(0, free);
        let members = fit.groups.iter().flat_map(|group| &group.indices);
        let members = Vec::from_iter(members.map(|&index| readings[index]));
        let deviation =
            |i: usize| -linear.residuals[i] / (1.0 - linear.leverages[i]).max(0.05).sqrt();

        // Readings with no runs are each a run of their own.
        let has_runs = members.iter().any(|reading| reading.run != members[0].run);
        let mut sums = BTreeMap::<usize, faer::Row<f64>>::new();
        for (i, reading) in members.iter().enumerate() {
            let sum = sums
                .entry(if has_runs { reading.run } else { i })
                .or_insert_with(|| faer::Row::zeros(free));
            *sum += rows.row(i) * (deviation(i) / linear.sds[i]);
        }
        let sums = Vec::from_iter(sums.into_values());
        let (variances, modes) =
            principal(Mat::from_fn(sums.len(), free, |run, k| sums[run][k]).as_ref())?;
        let total: f64 = variances.iter().sum();
        let is_enough = |&count: &usize| variances[..count].iter().sum::<f64>() > 0.95 * total;
        let latents =
            (1..free).find(is_enough).unwrap_or(free).min(knob("ML", MOST_LATENTS as f64) as usize);
        let loadings = &rows * modes.subcols(0, latents);

        let (steps, mut marginals) = (smooth_steps(), vec![]);
        for group in fit.groups {
            let own = marginals.len()..marginals.len() + group.points.len();
            let mut others = Vec::from_iter(own.clone().step_by(own.len().div_ceil(NEIGHBOURS)));
            others.sort_by(|&a, &b| deviation(a).total_cmp(&deviation(b)));
            let deviations = Vec::from_iter(others.iter().map(|&j| deviation(j)));
            let others = Mat::from_fn(others.len(), free, |j, k| {
                rows[(others[j], k)] * linear.sds[others[j]]
            });
            let marginal = |i: usize| {
                let nearness =
                    Vec::from_iter((&others * rows.row(i).transpose()).iter().map(|hat| hat * hat));
                let (sd, shape) = distribution(&deviations, &nearness, &steps);
                let direction =
                    unit((0..latents).map(|k| loadings[(i, k)] * variances[k].sqrt()).collect());
                Marginal { mean: members[i].value + linear.residuals[i], sd, shape, direction }
            };
            marginals.par_extend(own.into_par_iter().map(marginal));
        }
        Some(Self { marginals })
    }

    pub fn latents(&self) -> usize {
        self.marginals[0].direction.len()
    }

    /// Its own latents are the network's last.
    fn goals<'a>(&'a self, groups: &'a [Group], net: &Net, emphasis: f64) -> Vec<Goal<'a>> {
        let mut rest = &self.marginals[..];
        let goal = |group: &'a Group| {
            let marginals =
                rest.split_off(..group.points.len()).expect("each reading has a marginal");
            let (term, frame) = (Term::new(&group.formula, &net.frame), net.frame.clone());
            let weight = emphasis / term.size_at(net, &group.points);
            let draw = move |count, random: &mut Random| {
                let mut points = Region::Inside.draw(&frame, count, random);
                let own = points.coordinates.len() - self.latents();
                for point in 0..count {
                    let reading = random.random_range(0..marginals.len());
                    for variable in 0..frame.variables.len() {
                        points.coordinates[variable][point] =
                            group.points.coordinates[variable][reading];
                    }
                    points.targets[point] =
                        marginals[reading].target(points.point(point).skip(own));
                    points.weights[point] *= weight;
                }
                points
            };
            let rows = (net.parameters.len() / groups.len()).max(64);
            Goal { term, source: Source::Drawn { rows, draw: Box::new(draw) } }
        };
        groups.iter().map(goal).collect()
    }

    /// Turns each direction to the one in which the generator moves, since the equation may not
    /// allow the first guess. Returns the share of the scatter's sd that the generator has.
    fn follow(&mut self, groups: &[Group], net: &Net, random: &mut Random) -> f64 {
        const DRAWS: usize = 64;
        let (latents, first) =
            (spread_normals(net.frame.latents, DRAWS, random), net.frame.latents - self.latents());
        let (mut marginals, mut kept, mut wanted) = (self.marginals.iter_mut(), 0.0, 0.0);
        for group in groups {
            let values =
                net.values(&group.formula, &group.points.with_latents(&net.frame, &latents));
            for (values, marginal) in values.chunks(DRAWS).zip(marginals.by_ref()) {
                let deviations = Vec::from_iter(values.iter().map(|value| value - mean(values)));
                let slope =
                    |latent: &Vec<f64>| latent.iter().zip(&deviations).map(|(z, d)| z * d).sum();
                let sd = root_mean_square(&deviations);
                if sd > 0.3 * marginal.sd {
                    marginal.direction = unit(latents[first..].iter().map(slope).collect());
                }
                (kept, wanted) = (kept + sd * marginal.sd, wanted + marginal.sd.powi(2));
            }
        }
        kept / wanted
    }

    /// Grows the fit's network into a generator. `statement` has room for the latents.
    pub fn generate(
        mut self,
        trainer: &mut Trainer,
        fit: &Inverse,
        statement: &Statement,
        groups: &[Group],
        settings: &Neural,
    ) -> Result<Marched> {
        let (random, mut frame) = (&mut trainer.random(), statement.frame.clone());
        frame.levels.clone_from(&fit.net.frame.levels);
        let ladder = ladder(settings, &frame);
        // A network no narrower than the fit's can take it over whole.
        let mut rung = fit.rung;
        let mut net = fit.net.grown(frame, &ladder[rung], random);
        let (mut budget, mut emphasis, mut change) =
            (Budget::new(knob("SBUDGET", 3e12)), knob("EMPH", 1.0), None);
        for round in 0..8 {
            let before = net.clone();
            let mut goals = statement.goals(&net, 1.0, None, settings, random);
            goals.extend(self.goals(groups, &net, emphasis));
            let iterations = budget.iterations(&net, 0).clamp(30, 200);
            let usual = Stop {
                iterations,
                loss: 1e-8,
                gain: knob("SGAIN", 0.1),
                patience: 15,
                noise: None,
            };
            let stop = settings.iterations.map_or(usual, |count| Stop::after(count.0));
            let (loss, taken) =
                trainer.descend(&Loss { goals, precisions: vec![] }, &mut net, stop)?;
            budget.spend(&net, 0, taken);
            let (kept, moved) = (
                self.follow(groups, &net, random),
                difference(&net, &before, Region::Inside, random),
            );
            change = (round > 0).then_some(moved);
            if knob("LOG", 0.0) > 0.0 {
                eprintln!(
                    "  latents {} kept {kept:.3} moved {moved:.1e} loss {:.1e}",
                    self.latents(),
                    loss.sqrt()
                );
            }
            // Too little spread is a collapse: the physics is easier to meet with none.
            let has_collapsed = kept < 0.95 && emphasis < 10.0;
            if settings.iterations.is_some() || !has_collapsed && (moved < 2e-3 || loss < 1e-7) {
                break;
            }
            if has_collapsed {
                emphasis *= 3.2;
            } else if let Some(hidden) = ladder.get(rung + 1) {
                let wider = net.grown(net.frame.clone(), hidden, random);
                if budget.iterations(&wider, 0) < 30 {
                    break;
                }
                (net, rung) = (wider, rung + 1);
            } else if budget.iterations(&net, 0) < 30 {
                break;
            }
        }
        Ok(Marched { nets: vec![net], change })
    }
}
