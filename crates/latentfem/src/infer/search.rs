//! Finding the posterior's highest mode.

use std::cell::RefCell;
use std::convert::Infallible;

use basin::{CostFunction, Executor, FirstOrderState, Gradient, Lbfgs};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::objective::{Axes, Objective};
use crate::error::{Error, Result};
use crate::linalg::{dot, moved};
use crate::options::Random;

/// With more unknowns than this, the curvature costs more than it saves.
pub(crate) const MOST_FOR_CURVATURE: usize = 300;
/// The search ends this many standard deviations from the mode.
const TOLERANCE: f64 = 0.01;

#[derive(Clone)]
pub(crate) struct Peak {
    pub point: Vec<f64>,
    pub value: f64,
}

impl Objective<'_> {
    /// Tries `count` points spread through the priors of the `open` coordinates, with the others
    /// as in `centre`, and returns those with a finite value, best first.
    pub fn scan(
        &self,
        centre: &[f64],
        open: &[usize],
        count: usize,
        random: &mut Random,
    ) -> Result<Vec<Peak>> {
        let mut points = vec![centre.to_vec(); if open.is_empty() { 1 } else { count + 1 }];
        for &coordinate in open {
            let mut strata: Vec<usize> = (0..count).collect();
            strata.shuffle(random);
            for (point, stratum) in points[1..].iter_mut().zip(strata) {
                point[coordinate] = self.coordinates.free[coordinate]
                    .1
                    .spread((stratum as f64 + 0.5) / count as f64);
            }
        }
        let tried: Vec<Result<Peak>> = points
            .into_par_iter()
            .map(|point| Ok(Peak { value: self.value(&point)?, point }))
            .collect();
        let (mut peaks, mut failure) = (vec![], None);
        for result in tried {
            match result {
                Ok(peak) => peaks.push(peak),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        peaks.sort_by(|a, b| b.value.total_cmp(&a.value));
        match failure {
            Some(error @ Error::At { .. }) if peaks.is_empty() => Err(error),
            Some(error) if peaks.is_empty() => Err(Error::NoStart(Box::new(error))),
            _ => Ok(peaks),
        }
    }

    /// Quasi-Newton steps in coordinates that the Fisher information makes round, which is
    /// measured again after each of at most `rounds` stretches.
    pub fn climb(&self, start: &[f64], rounds: usize) -> Result<Peak> {
        let mut peak = Peak { value: self.value(start)?, point: start.to_vec() };
        for _ in 0..if start.is_empty() { 0 } else { rounds } {
            let axes = (start.len() <= MOST_FOR_CURVATURE).then(|| {
                self.sensitivity(&peak.point)
                    .map(|sensitivity| self.axes(&peak.point, &sensitivity, 0.25))
            });
            let (before, iterations) = (peak.value, 10 + start.len().min(200) as u64);
            let rounded = Rounded {
                objective: self,
                origin: peak.point.clone(),
                axes: axes.transpose()?,
                best: RefCell::new(peak),
            };
            let solver = Lbfgs::new().with_absolute_gradient_l2_tolerance(TOLERANCE);
            let Ok(_) =
                Executor::new(&rounded, solver, FirstOrderState::new(vec![0.0; start.len()]))
                    .max_iter(iterations)
                    .run();
            peak = rounded.best.into_inner();
            if peak.value - before < TOLERANCE {
                break;
            }
        }
        Ok(peak)
    }
}

/// Minus the objective at origin + Σ step × axis. It remembers the best point that it was shown.
struct Rounded<'a> {
    objective: &'a Objective<'a>,
    origin: Vec<f64>,
    axes: Option<Axes>,
    best: RefCell<Peak>,
}

impl CostFunction for &Rounded<'_> {
    type Param = Vec<f64>;
    type Output = f64;
    type Error = Infallible;

    fn cost(&self, step: &Vec<f64>) -> std::result::Result<f64, Infallible> {
        Ok(self.cost_and_gradient(step)?.0)
    }
}

impl Gradient for &Rounded<'_> {
    type Gradient = Vec<f64>;

    fn gradient(&self, step: &Vec<f64>) -> std::result::Result<Vec<f64>, Infallible> {
        Ok(self.cost_and_gradient(step)?.1)
    }

    fn cost_and_gradient(
        &self,
        step: &Vec<f64>,
    ) -> std::result::Result<(f64, Vec<f64>), Infallible> {
        let point = match &self.axes {
            Some(axes) => axes
                .iter()
                .zip(step)
                .fold(self.origin.clone(), |point, (axis, &step)| moved(&point, axis, step)),
            None => moved(&self.origin, step, 1.0),
        };
        let mut best = self.best.borrow_mut();
        let usable =
            |(value, gradient): &(f64, Vec<f64>)| (value + dot(gradient, gradient)).is_finite();
        let Some((value, gradient)) = self.objective.gradient(&point).ok().filter(usable) else {
            // A wall that slopes back toward the origin, where the model broke down.
            return Ok((1.0 - best.value + best.value.abs() + dot(step, step), step.clone()));
        };
        if value > best.value {
            *best = Peak { point, value };
        }
        Ok((
            -value,
            match &self.axes {
                Some(axes) => axes.iter().map(|axis| -dot(axis, &gradient)).collect(),
                None => gradient.iter().map(|slope| -slope).collect(),
            },
        ))
    }
}
