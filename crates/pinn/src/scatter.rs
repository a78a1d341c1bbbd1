//! A generator for exact readings that scatter, each from another realisation.
//!
//! The adversarial method learns the readings' distribution through a discriminator. Here it is
//! estimated outright, so the generator has a target for every draw z and least squares applies:
//!
//! `u(x_i, z) = mean_i + Q_i(a_i · z)`.
//!
//! Q_i turns a standard normal variable into the residuals near reading i. The unit vectors a_i
//! say which readings move together.

use std::f64::consts::FRAC_PI_2;

use faer::{Col, ColRef, Mat, MatRef, RowRef, Side};
use latentfem_lang::schema::Neural;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use crate::Random;
use crate::descent::{Budget, FEWEST_ITERATIONS, Loss, Stop, squares};
use crate::error::Result;
use crate::goal::{Goal, Source};
use crate::inverse::{Inverse, Linear};
use crate::journal::Trainer;
use crate::march::{Marched, difference, ladder};
use crate::marginal::{Marginal, distribution, smooth_steps};
use crate::net::Net;
use crate::points::{Region, spread_normals};
use crate::readings::{Group, Reading};
use crate::scales::sd;
use crate::statement::Statement;
use crate::term::Term;

const MOST_LATENTS: usize = 4;
/// The most readings that each one is compared with.
const NEIGHBOURS: usize = 2000;
/// Readings this near each other, in halves of the domain, speak for the points between them too.
const CLOSE: f64 = 0.25;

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

/// As many leading eigenvectors of XᵀX as hold nearly all of it, with their eigenvalues.
fn leading(x: MatRef<f64>) -> Option<(Vec<f64>, Mat<f64>)> {
    let (mut variances, modes) = principal(x)?;
    let total: f64 = variances.iter().sum();
    let is_enough = |&count: &usize| variances[..count].iter().sum::<f64>() > 0.95 * total;
    variances
        .truncate((1..MOST_LATENTS.min(variances.len())).find(is_enough).unwrap_or(MOST_LATENTS));
    let modes = modes.subcols(0, variances.len()).to_owned();
    Some((variances, modes))
}

/// With b_i the row of a reading in the hat matrix's root, each run's departure from the mean is
/// Σ b_i r_i, in the shapes that the equation allows.
fn loadings_of_runs(rows: MatRef<f64>, standardised: &[f64], runs: &[usize]) -> Option<Mat<f64>> {
    let mut sums = Mat::zeros(runs.iter().max()? + 1, rows.ncols());
    for (i, &run) in runs.iter().enumerate() {
        let mut sum = sums.row_mut(run);
        sum += rows.row(i) * standardised[i];
    }
    let (variances, modes) = leading(sums.as_ref())?;
    Some(rows * modes * Col::from_iter(variances.iter().map(|own| own.sqrt())).as_diagonal())
}

/// Without runs, nothing shows what moves together. Neighbours are taken to, which errs on the
/// wide side, while opposite ends of the domain are independent.
fn loadings_of_waves(fit: &Inverse, deviations: &[f64], random: &mut Random) -> Option<Mat<f64>> {
    const WAVES: usize = 128;
    /// Of the correlation, in halves of the domain.
    const LENGTH: f64 = 0.75;
    let features = fit.net.frame.features();
    let rates = spread_normals(features.len(), WAVES, random);
    let mut angles = Mat::<f64>::zeros(deviations.len(), WAVES);
    for (feature, rates) in features.iter().zip(&rates) {
        let inputs =
            Col::from_iter(fit.groups.iter().flat_map(|group| feature.values(&group.points)));
        angles += inputs * RowRef::from_slice(rates) / LENGTH;
    }
    let wave = |i, k: usize| (angles[(i, k / 2)] + FRAC_PI_2 * (k % 2) as f64).sin();
    let waves = Mat::from_fn(deviations.len(), 2 * WAVES, wave);
    let modes = leading((ColRef::from_slice(deviations).as_diagonal() * &waves).as_ref())?.1;
    Some(waves * modes)
}

impl Scatter {
    /// `None` if the equation and its conditions leave the fields no freedom to scatter.
    pub fn new(
        fit: &Inverse,
        linear: &Linear,
        readings: &[Reading],
        random: &mut Random,
    ) -> Option<Self> {
        // The factor's leading block is the posterior with the unknowns held.
        let weights = fit.net.mlp.size();
        let rows = fit.whitened(&linear.factor, &linear.sds, weights, |rows| {
            rows.subcols(0, weights).to_owned()
        });
        let (shares, directions) =
            principal(rows.as_ref()).filter(|(shares, _)| shares[0] > 0.5)?;
        let free = shares.iter().take_while(|&&share| share > 0.02).count();
        let runs = Vec::from_iter(
            fit.groups.iter().flat_map(|group| &group.indices).map(|&index| readings[index].run),
        );
        let deviation =
            |i: usize| -linear.residuals[i] / (1.0 - linear.leverages[i]).max(0.05).sqrt();
        let loadings = if runs.iter().any(|&run| run != runs[0]) {
            let standardised =
                Vec::from_iter((0..runs.len()).map(|i| deviation(i) / linear.sds[i]));
            loadings_of_runs((rows * directions.subcols(0, free)).as_ref(), &standardised, &runs)
        } else {
            loadings_of_waves(fit, &Vec::from_iter((0..runs.len()).map(deviation)), random)
        }?;

        let (steps, mut marginals) = (smooth_steps(), vec![]);
        for group in fit.groups {
            let own = marginals.len()..marginals.len() + group.points.len();
            let mut others = Vec::from_iter(own.clone().step_by(own.len().div_ceil(NEIGHBOURS)));
            others.sort_by(|&a, &b| deviation(a).total_cmp(&deviation(b)));
            let deviations = Vec::from_iter(others.iter().map(|&j| deviation(j)));
            let (first, nearest) =
                (own.start, ((others.len() as f64).sqrt() as usize).max(12).min(others.len() - 1));
            let marginal = |i: usize| {
                let distances = others
                    .iter()
                    .map(|j| group.points.distance(&fit.net.frame, [i - first, j - first]));
                let mut nearness = Vec::from_iter(distances);
                let reach =
                    *nearness.clone().select_nth_unstable_by(nearest, f64::total_cmp).1 + 1e-12;
                let close =
                    others.iter().zip(&nearness).filter(|own| *own.1 <= reach.min(CLOSE * CLOSE));
                let neighbours =
                    close.map(|own| own.0 - first).take(nearest).chain([i - first]).collect();
                nearness.iter_mut().for_each(|own| *own = (-1.5 * *own / reach).exp());
                let (sd, shape) = distribution(&deviations, &nearness, &steps);
                let direction = unit(loadings.row(i).iter().copied().collect());
                Marginal { sd, shape, direction, neighbours }
            };
            marginals.par_extend(own.into_par_iter().map(marginal));
        }
        Some(Self { marginals })
    }

    pub fn latents(&self) -> usize {
        self.marginals[0].direction.len()
    }

    /// Its own latents are the network's last.
    fn goals<'a>(
        &'a self,
        fit: &'a Inverse,
        groups: &'a [Group],
        net: &Net,
        emphasis: f64,
    ) -> Vec<Goal<'a>> {
        let mut rest = &self.marginals[..];
        let goal = |(group, of_fit): (&'a Group, &Group)| {
            let marginals =
                rest.split_off(..group.points.len()).expect("each reading has a marginal");
            let (term, frame) = (Term::new(&group.formula, &net.frame), net.frame.clone());
            let (weight, mean) = (
                emphasis / term.size_at(net, &group.points),
                Term::new(&of_fit.formula, &fit.net.frame),
            );
            let draw = move |count, random: &mut Random| {
                let mut points = Region::Inside.draw(&frame, count, random);
                let own = points.coordinates.len() - self.latents();
                for point in 0..count {
                    // Held at the readings alone, a generator would wave about between them.
                    let (a, share) =
                        (random.random_range(0..marginals.len()), random.random::<f64>());
                    let b = *marginals[a].neighbours.choose(random).unwrap_or(&a);
                    let between =
                        |value: &dyn Fn(usize) -> f64| value(a) + share * (value(b) - value(a));
                    for (variable, read) in
                        group.points.coordinates[..frame.variables.len()].iter().enumerate()
                    {
                        points.coordinates[variable][point] = between(&|reading| read[reading]);
                    }
                    points.targets[point] = between(&|reading| {
                        marginals[reading].deviation(points.point(point).skip(own))
                    });
                    points.weights[point] *= weight;
                }
                let means = mean.values(&fit.net.mlp, &fit.net.parameters, &points);
                points.targets.iter_mut().zip(means).for_each(|(target, mean)| *target += mean);
                points
            };
            let rows = (net.parameters.len() / groups.len()).max(64);
            Goal { term, source: Source::Drawn { rows, draw: Box::new(draw) } }
        };
        groups.iter().zip(fit.groups).map(goal).collect()
    }

    /// The share of the scatter's sd that the generator has.
    fn kept(&self, groups: &[Group], net: &Net, random: &mut Random) -> f64 {
        const DRAWS: usize = 64;
        let latents = spread_normals(net.frame.latents, DRAWS, random);
        let values = groups.iter().flat_map(|own| {
            net.values(&own.formula, &own.points.with_latents(&net.frame, &latents))
        });
        let (values, sds) =
            (Vec::from_iter(values), Vec::from_iter(self.marginals.iter().map(|own| own.sd)));
        values.chunks(DRAWS).zip(&sds).map(|(values, wanted)| sd(values) * wanted).sum::<f64>()
            / squares(&sds)
    }

    /// Grows the fit's network into a generator. `statement` has room for the latents.
    pub fn generate(
        self,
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
        let (mut budget, mut emphasis, mut change) = (Budget::new(1.5e12), 1.0, None);
        for round in 0..8 {
            let before = net.clone();
            let mut goals = statement.goals(&net, 1.0, None, settings, random);
            goals.extend(self.goals(fit, groups, &net, emphasis));
            let iterations = budget.iterations(&net, 0).clamp(FEWEST_ITERATIONS, 200);
            let usual = Stop { iterations, loss: 1e-8, gain: 0.05, patience: 20, noise: None };
            let stop = settings.iterations.map_or(usual, |count| Stop::after(count.0));
            let (loss, taken) = trainer.descend(&Loss { goals, priors: vec![] }, &mut net, stop)?;
            budget.spend(&net, 0, taken);
            let (kept, moved) = (
                self.kept(groups, &net, random),
                difference(&net, &before, Region::Inside, random),
            );
            change = (round > 0).then_some(moved);
            // Too little spread is a collapse: the physics is easier to meet with none.
            let has_collapsed = kept < 0.95 && emphasis < 10.0;
            if settings.iterations.is_some() || !has_collapsed && (moved < 2e-3 || loss < 1e-7) {
                break;
            }
            if has_collapsed {
                emphasis *= 3.2;
            } else if let Some(hidden) = ladder.get(rung + 1) {
                let wider = net.grown(net.frame.clone(), hidden, random);
                if budget.iterations(&wider, 0) < FEWEST_ITERATIONS {
                    break;
                }
                (net, rung) = (wider, rung + 1);
            } else if budget.iterations(&net, 0) < FEWEST_ITERATIONS {
                break;
            }
        }
        Ok(Marched { nets: vec![net], change })
    }
}
