//! Joint draws of any formula from a solution.

use faer::Mat;
use latentfem_lang::{Expr, Point, Symbol};
use rand::SeedableRng;
use rayon::prelude::*;

use crate::doubt::Doubt;
use crate::error::Result;
use crate::jacobian::Jacobian;
use crate::net::Net;
use crate::points::{Points, spread_normals};
use crate::readings::Reading;
use crate::scales::{mean, sd};
use crate::solution::{Solution, Uncertainty};
use crate::statement::{Mode, Statement};
use crate::term::{Parameters, Term};
use crate::{Random, Task};

/// A solution with a fixed set of draws, so that all formulas are sampled jointly.
pub struct Draws<'a> {
    solution: &'a Solution,
    statement: Statement<'a>,
    /// By latent and draw.
    latents: Vec<Vec<f64>>,
    doubt: Option<Steps<'a>>,
    count: usize,
}

/// Draws of a posterior, as steps away from its fit.
struct Steps<'a> {
    fit: &'a Net,
    statement: Statement<'a>,
    /// A column for each draw, for formulas that are linearised.
    all: Mat<f64>,
    /// By unknown and draw, for those that need not be.
    unknowns: Vec<Vec<f64>>,
}

/// What the solution says of one reading.
#[derive(Clone, Default)]
pub struct Expected {
    pub mean: f64,
    /// With the reading's own noise.
    pub sd: f64,
    /// The mean of the generator's latents, among the draws that give this value.
    pub latents: Vec<f64>,
}

impl Solution {
    pub fn draws<'a>(&'a self, task: &Task<'a>) -> Result<Draws<'a>> {
        let task = &Task { runs: self.runs, span: self.span(), ..*task };
        let count = if self.uncertainty == Uncertainty::None { 1 } else { task.samples };
        let random = &mut Random::seed_from_u64(task.seed);
        let mut statement = Statement::new(task, self.mode)?;
        statement.frame = self.nets[0].frame.clone();
        statement.frame.variables = Statement::variables(task);
        let latents = spread_normals(statement.frame.latents, count, random);
        let doubt = |doubt: &'a Doubt| {
            let (all, unknowns) = doubt.steps(count, random);
            Ok(Steps {
                fit: &doubt.net,
                statement: Statement::new(task, Mode::Inverse)?,
                all,
                unknowns,
            })
        };
        Ok(Draws {
            solution: self,
            statement,
            latents,
            doubt: self.doubt.as_ref().map(doubt).transpose()?,
            count,
        })
    }
}

impl Draws<'_> {
    pub fn count(&self) -> usize {
        self.count
    }

    /// By point and draw.
    fn block(&self, net: &Net, [term, of_fit]: &[Term; 2], points: &Points) -> Vec<f64> {
        if let Some(steps) = self.doubt.as_ref().filter(|_| term.slots.is_empty()) {
            // With no network in it, a formula need not be linearised.
            let (mut values, mut parameters) =
                (vec![0.0; points.len() * self.count], net.parameters.clone());
            for draw in 0..self.count {
                for (index, value) in net.unknowns().iter().enumerate() {
                    parameters[net.mlp.size() + index] = value + steps.unknowns[index][draw];
                }
                let latents = Vec::from_iter(self.latents.iter().map(|column| vec![column[draw]]));
                let own =
                    term.values(&net.mlp, &parameters, &points.with_latents(&net.frame, &latents));
                values[draw..]
                    .iter_mut()
                    .step_by(self.count)
                    .zip(own)
                    .for_each(|(value, own)| *value = own);
            }
            return values;
        }
        let mut values = if self.latents.is_empty() {
            let values = term.values(&net.mlp, &net.parameters, points).into_iter();
            values.flat_map(|value| std::iter::repeat_n(value, self.count)).collect()
        } else {
            // A generator is far less accurate than single precision.
            let weights = &Vec::from_iter(net.weights().iter().map(|&weight| weight as f32));
            let parameters = Parameters { weights, unknowns: net.unknowns() };
            term.values_in(&net.mlp, parameters, &points.with_latents(&net.frame, &self.latents))
        };
        if let Some(Steps { fit, all, .. }) = &self.doubt {
            let mut jacobian = Jacobian::default();
            jacobian.fill(fit, [(of_fit, points)]);
            let changes = jacobian.times(all.as_ref());
            for (values, changes) in values.chunks_mut(self.count).zip(changes.row_iter()) {
                values.iter_mut().zip(changes.iter()).for_each(|(value, change)| *value += change);
            }
        }
        values
    }

    /// `formulas` are in the terms of the generator and of the fit.
    fn reduce<T: Send>(
        &self,
        formulas: [&Expr; 2],
        points: &Points,
        reduce: impl Fn(usize, &mut [f64]) -> T + Sync,
    ) -> Vec<T> {
        let (nets, mut found) = (&self.solution.nets, vec![]);
        let mut members = vec![vec![]; nets.len()];
        let time = |net: &Net, index: usize| points.coordinates[net.frame.axes][index];
        for index in 0..points.len() {
            let is_past =
                |net: &Net| net.frame.time().is_some_and(|own| own.high < time(net, index));
            members[nets.partition_point(is_past).min(nets.len() - 1)].push(index);
        }
        for (net, members) in nets.iter().zip(members).filter(|(_, members)| !members.is_empty()) {
            let fit = self.doubt.as_ref().map_or(net, |doubt| doubt.fit);
            let terms = [Term::new(formulas[0], &net.frame), Term::new(formulas[1], &fit.frame)];
            let size = if self.count == 1 { 1024 } else { 64 };
            found.par_extend(members.par_chunks(size).flat_map_iter(|members| {
                let mut values = self.block(
                    net,
                    &terms,
                    &points.select(members.iter().map(|&index| (index, 1.0))),
                );
                let pairs = members.iter().zip(values.chunks_mut(self.count));
                Vec::from_iter(pairs.map(|(&index, values)| (index, reduce(index, values))))
            }));
        }
        found.sort_by_key(|own| own.0);
        found.into_iter().map(|own| own.1).collect()
    }

    fn of_fit(&self) -> &Statement<'_> {
        self.doubt.as_ref().map_or(&self.statement, |doubt| &doubt.statement)
    }

    /// What `reduce` makes of the draws of a problem's formula, at each place and time.
    pub fn at<T: Send>(
        &self,
        formula: &Expr,
        run: usize,
        places: impl IntoIterator<Item = (Point, f64)>,
        reduce: impl Fn(&mut [f64]) -> T + Sync,
    ) -> Vec<T> {
        let (frame, mut points) = (&self.statement.frame, Points::new(&self.statement.frame));
        for (place, time) in places {
            points.push(
                place.into_iter().take(frame.axes).chain(frame.time().map(|_| time)),
                0.0,
                1.0,
            );
        }
        let formulas =
            [&self.statement, self.of_fit()].map(|statement| statement.translate(formula, run));
        self.reduce(formulas.each_ref(), &points, |_, values| reduce(values))
    }

    /// The estimate of one of the problem's unknowns, and its draws.
    pub fn unknown(&self, index: usize) -> (f64, Vec<f64>) {
        let mut origin = Points::new(&self.statement.frame);
        origin.push([], 0.0, 1.0);
        let estimate = self.solution.nets[0].values(&self.statement.unknowns[index], &origin)[0];
        let draws = self
            .at(&Symbol::Unknown(index).into(), 0, [Default::default()], |values| values.to_vec());
        (estimate, draws.concat())
    }

    pub fn expect(&self, readings: &[Reading]) -> Result<Vec<Expected>> {
        let mut all = vec![Expected::default(); readings.len()];
        for (group, of_fit) in
            self.statement.groups(readings)?.into_iter().zip(self.of_fit().groups(readings)?)
        {
            let noises = match &self.doubt {
                Some(Steps { fit, .. }) if self.solution.uncertainty == Uncertainty::Posterior => {
                    fit.values(&of_fit.sd, &of_fit.points)
                }
                _ => vec![0.0; group.points.len()],
            };
            let expected = |index: usize, values: &mut [f64]| {
                let (centre, sd) = (mean(values), sd(values));
                let latents = self.encode(values, group.points.targets[index], sd);
                Expected { mean: centre, sd: sd.hypot(noises[index]), latents }
            };
            let found = self.reduce([&group.formula, &of_fit.formula], &group.points, expected);
            group.indices.iter().zip(found).for_each(|(&index, own)| all[index] = own);
        }
        Ok(all)
    }

    fn encode(&self, values: &[f64], reading: f64, sd: f64) -> Vec<f64> {
        if self.latents.is_empty() {
            return vec![];
        }
        let distances = Vec::from_iter(
            values.iter().map(|value| ((value - reading) / (0.15 * sd)).powi(2) / 2.0),
        );
        let least = distances.iter().copied().fold(f64::INFINITY, f64::min);
        let weights = Vec::from_iter(distances.iter().map(|distance| (least - distance).exp()));
        let total: f64 = weights.iter().sum();
        self.latents
            .iter()
            .map(|column| column.iter().zip(&weights).map(|(z, weight)| z * weight / total).sum())
            .collect()
    }
}
