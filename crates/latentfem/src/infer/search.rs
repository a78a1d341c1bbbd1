//! Finding the posterior's highest mode.

use std::cell::RefCell;

use basin::{CostFunction, Executor, FirstOrderState, Gradient, Lbfgs};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::Transform;
use super::objective::{Axes, Objective, Sensitivity, newton_step};
use crate::error::{Error, Result};
use crate::linalg::{dot, moved};
use crate::options::Random;

/// With more unknowns than this, the curvature costs more than it saves.
pub(crate) const MOST_FOR_CURVATURE: usize = 300;
/// The search ends this many standard deviations from the mode.
pub(super) const TOLERANCE: f64 = 0.1;
/// A gain in log density that is not worth measuring the curvature again for.
pub(super) const CLOSE: f64 = 0.5;
/// How far a logarithm may move in one step.
const LONGEST_STEP: f64 = 2.0;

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
        // A flat prior from zero may span many powers of ten.
        for &coordinate in open {
            if let Transform::Logistic { low, high, log: false } =
                self.coordinates.free[coordinate].1
                && low.abs() < 1e-3 * high
            {
                let near_zero = |z: f64| {
                    let mut point = centre.to_vec();
                    point[coordinate] = z;
                    point
                };
                points.extend([-6.0, -9.0, -12.0, -15.0].map(near_zero));
            }
        }
        let tried: Vec<Result<Peak>> = points.into_par_iter().map(|point| self.at(point)).collect();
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

    /// Fisher scoring, whose long steps suit a poor start. It ends after `steps`, close to a mode,
    /// or when `enough` says so. Also gives the last curvature that it measured.
    pub fn approach(
        &self,
        mut peak: Peak,
        steps: usize,
        enough: impl Fn(&Peak, f64) -> bool,
    ) -> (Peak, Option<Axes>) {
        let mut last = None;
        for _ in 0..if (1..=MOST_FOR_CURVATURE).contains(&peak.point.len()) { steps } else { 0 } {
            let Ok(sensitivity) = self.sensitivity(&peak.point) else { break };
            let (before, axes) =
                (peak.value, last.insert(self.axes(&peak.point, &sensitivity, 0.1)));
            peak = self.step(peak, axes, &sensitivity);
            if peak.value - before < CLOSE || enough(&peak, peak.value - before) {
                break;
            }
        }
        (peak, last)
    }

    /// One step of Fisher scoring, damped more and more if it fails.
    pub fn step(&self, mut peak: Peak, axes: &Axes, sensitivity: &Sensitivity) -> Peak {
        let (before, gradient) = (peak.value, self.slopes(&peak.point, sensitivity));
        let step = newton_step(axes, &gradient);
        peak = self.along(peak, &step);
        for damping in [1e1, 1e3, 1e5] {
            if peak.value == before && dot(&step, &gradient) > CLOSE {
                let axes = self.axes(&peak.point, sensitivity, damping);
                peak = self.along(peak, &newton_step(&axes, &gradient));
            }
        }
        peak
    }

    /// The best of a few multiples of a step, or the start if none gains.
    fn along(&self, start: Peak, step: &[f64]) -> Peak {
        let bent = |i: &usize| !matches!(self.coordinates.free[*i].1, Transform::Linear { .. });
        let at = |scale: f64| {
            let mut point = moved(&start.point, step, scale);
            for i in (0..step.len()).filter(bent) {
                let reach = LONGEST_STEP * scale.min(1.0);
                point[i] = point[i].clamp(start.point[i] - reach, start.point[i] + reach);
            }
            Peak { value: self.value(&point).unwrap_or(f64::NEG_INFINITY), point }
        };
        let mut best = at(1.0);
        for scale in if best.value > start.value { [2.0, 4.0] } else { [0.3, 0.05] } {
            let other = at(scale);
            if other.value > best.value {
                best = other;
            } else if best.value > start.value {
                break;
            }
        }
        if best.value > start.value { best } else { start }
    }

    /// At most `steps` quasi-Newton steps on the exact gradient, in coordinates that `axes` make
    /// round, until the mode is within `tolerance` standard deviations.
    pub fn polish(&self, peak: Peak, axes: Option<Axes>, steps: usize, tolerance: f64) -> Peak {
        let (origin, size) = (peak.point.clone(), peak.point.len());
        if size == 0 {
            return peak;
        }
        if self.space.exact().is_none() {
            // Here a gradient costs as much as the curvature, which gives the better step.
            return self.approach(peak, steps.min(3), |_, _| false).0;
        }
        let rounded = Rounded { objective: self, origin, axes, best: RefCell::new(peak) };
        let solver = Lbfgs::new().with_absolute_gradient_l2_tolerance(tolerance);
        let start = FirstOrderState::new(vec![0.0; size]);
        let Ok(_) = Executor::new(&rounded, solver, start).max_iter(steps as u64).run();
        rounded.best.into_inner()
    }

    pub fn at(&self, point: Vec<f64>) -> Result<Peak> {
        Ok(Peak { value: self.value(&point)?, point })
    }

    /// Climbs to a mode, measuring the curvature afresh in each of at most `rounds` stretches.
    pub fn climb(&self, start: &[f64], rounds: usize) -> Result<Peak> {
        let mut peak = self.at(start.to_vec())?;
        if self.space.exact().is_none() {
            return Ok(self.approach(peak, 4 * rounds, |_, _| false).0);
        }
        for _ in 0..rounds {
            let (near, axes) = self.approach(peak, 3, |_, _| false);
            let before = near.value;
            peak = self.polish(near, axes, 10 + start.len().min(200) / 2, TOLERANCE);
            if peak.value - before < CLOSE {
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
    type Error = !;

    fn cost(&self, step: &Vec<f64>) -> std::result::Result<f64, !> {
        Ok(self.cost_and_gradient(step)?.0)
    }
}

impl Gradient for &Rounded<'_> {
    type Gradient = Vec<f64>;

    fn gradient(&self, step: &Vec<f64>) -> std::result::Result<Vec<f64>, !> {
        Ok(self.cost_and_gradient(step)?.1)
    }

    fn cost_and_gradient(&self, step: &Vec<f64>) -> std::result::Result<(f64, Vec<f64>), !> {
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
