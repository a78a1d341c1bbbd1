//! The log posterior density over the coordinates, and its curvature.

use std::cmp::Ordering;
use std::f64::consts::SQRT_2;

use rayon::prelude::*;

use super::Coordinates;
use crate::error::Result;
use crate::linalg::{dot, eigen, moved};
use crate::statespace::{Innovations, StateSpace, in_order};

#[derive(Clone, Copy)]
pub(crate) struct Objective<'a> {
    pub space: &'a StateSpace,
    pub coordinates: &'a Coordinates,
}

/// How the filter's innovations v, of variance S, move with each coordinate.
pub(crate) struct Sensitivity {
    pub log_likelihood: f64,
    /// At the point itself.
    pub(super) found: Vec<Innovations>,
    /// v / √S, for each reading of each record in turn.
    pub residuals: Vec<f64>,
    /// For each coordinate and reading, dv / √S and dS / (√2 S), interleaved. The Fisher
    /// information is the inner products of these.
    pub slopes: Vec<Vec<f64>>,
}

/// A Gaussian's shape: directions one standard deviation long, uncorrelated with each other.
pub(crate) type Axes = Vec<Vec<f64>>;

impl Objective<'_> {
    pub fn value(&self, point: &[f64]) -> Result<f64> {
        Ok(self.space.log_likelihood(&self.coordinates.values(point))?
            + self.coordinates.log_prior(point))
    }

    pub fn gradient(&self, point: &[f64]) -> Result<(f64, Vec<f64>)> {
        let Some(exact) = self.space.exact() else {
            return self.gradient_beside(point, &self.sensitivity(point)?);
        };
        let score = exact.score(&self.coordinates.values(point), &self.space.all())?;
        let value = score.log_likelihood + self.coordinates.log_prior(point);
        Ok((value, self.coordinates.gradient(point, &score.by_unknown, 1.0)))
    }

    /// The same, where the sensitivity is at hand. It spares the passes of a filter with no gradient.
    pub fn gradient_beside(
        &self,
        point: &[f64],
        sensitivity: &Sensitivity,
    ) -> Result<(f64, Vec<f64>)> {
        if self.space.exact().is_some() {
            return self.gradient(point);
        }
        Ok((
            sensitivity.log_likelihood + self.coordinates.log_prior(point),
            self.slopes(point, sensitivity),
        ))
    }

    /// The gradient, from the innovations' own.
    pub fn slopes(&self, point: &[f64], sensitivity: &Sensitivity) -> Vec<f64> {
        let priors = self.coordinates.prior_gradient(point).into_iter().enumerate();
        priors.map(|(i, prior)| prior + sensitivity.scores(i).sum::<f64>()).collect()
    }

    pub fn sensitivity(&self, point: &[f64]) -> Result<Sensitivity> {
        // Newton's tolerance leaves more noise than rounding does.
        let least_step = if self.space.exact().is_some() { 1e-6 } else { 1e-4 };
        let pairs = |records: &[Innovations]| -> Vec<(f64, f64)> {
            let pairs = records.iter().flat_map(|own| own.errors.iter().zip(&own.variances));
            pairs.map(|(&error, &variance)| (error, variance)).collect()
        };
        let found = self.space.filter(&self.coordinates.values(point), &self.space.all())?;
        let innovations = |point: &[f64]| {
            self.space.filter_near(&self.coordinates.values(point), &found).map(|near| pairs(&near))
        };
        let (centre, log_likelihood) =
            (pairs(&found), found.iter().map(|own| own.log_likelihood).sum());
        let slopes = (0..point.len()).into_par_iter().map(|coordinate| {
            let mut moved = point.to_vec();
            let step = least_step * point[coordinate].abs().max(1.0);
            moved[coordinate] += step;
            let slope = |((v, s), &(v0, s0)): ((f64, f64), &(f64, f64))| match s0 {
                0.0 => [0.0; 2],
                _ => [(v - v0) / s0.sqrt() / step, (s - s0) / s0 / SQRT_2 / step],
            };
            Ok(innovations(&moved)?.into_iter().zip(&centre).flat_map(slope).collect())
        });
        let slopes = in_order(slopes)?;
        let residuals =
            centre.iter().map(|&(v, s)| if s > 0.0 { v / s.sqrt() } else { 0.0 }).collect();
        Ok(Sensitivity { log_likelihood, found, residuals, slopes })
    }

    /// The Gaussian whose precision is the Fisher information plus the prior's, plus `damping`.
    pub fn axes(&self, point: &[f64], sensitivity: &Sensitivity, damping: f64) -> Axes {
        let slopes = &sensitivity.slopes;
        self.axes_of(point, |i, j| dot(&slopes[i], &slopes[j]), damping)
    }

    /// The same, for any information.
    pub fn axes_of(
        &self,
        point: &[f64],
        information: impl Fn(usize, usize) -> f64,
        damping: f64,
    ) -> Axes {
        let size = point.len();
        let diagonal = |i: usize| match (self.coordinates.free[i].1, information(i, i)) {
            (transform, own) if transform.is_free() && own > 0.0 => {
                own + 1e-3 * damping * own.min(1.0)
            }
            (transform, own) => own + transform.log_prior(point[i])[2] + damping,
        };
        // Scaling first keeps the small eigenvalues accurate.
        let scales: Vec<f64> = (0..size).map(|i| diagonal(i).sqrt().recip()).collect();
        let scaled = |i: usize, j: usize| match i.cmp(&j) {
            Ordering::Less => 0.0,
            Ordering::Equal => 1.0,
            Ordering::Greater => information(i, j) * scales[i] * scales[j],
        };
        let unit = |i| (1.0, (0..size).map(|j| f64::from(i == j)).collect());
        let parts = eigen(size, scaled).unwrap_or_else(|| (0..size).map(unit).collect());
        let axis = |(value, vector): (f64, Vec<f64>)| {
            let length = value.max(1e-14).sqrt().recip();
            vector.iter().zip(&scales).map(|(entry, scale)| entry * scale * length).collect()
        };
        parts.into_iter().map(axis).collect()
    }
}

impl Sensitivity {
    /// Each reading's part of the likelihood's derivative along a coordinate.
    pub fn scores(&self, coordinate: usize) -> impl Iterator<Item = f64> {
        let parts = self.residuals.iter().zip(self.slopes[coordinate].chunks(2));
        parts.map(|(e, slope)| -e * slope[0] + (e * e - 1.0) * slope[1] / SQRT_2)
    }
}

pub(crate) fn covariance(axes: &Axes, i: usize, j: usize) -> f64 {
    axes.iter().map(|axis| axis[i] * axis[j]).sum()
}

/// The step to the top of a Gaussian with these axes, from where it has this gradient.
pub(crate) fn newton_step(axes: &Axes, gradient: &[f64]) -> Vec<f64> {
    axes.iter()
        .fold(vec![0.0; gradient.len()], |step, axis| moved(&step, axis, dot(axis, gradient)))
}
