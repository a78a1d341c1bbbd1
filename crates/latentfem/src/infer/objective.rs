//! The log posterior density over the coordinates, and its curvature.

use rayon::prelude::*;

use super::Coordinates;
use crate::error::Result;
use crate::linalg::{dot, eigen};
use crate::statespace::StateSpace;

#[derive(Clone, Copy)]
pub(crate) struct Objective<'a> {
    pub space: &'a StateSpace,
    pub coordinates: &'a Coordinates,
}

/// How the filter's innovations v, of variance S, move with each coordinate.
pub(crate) struct Sensitivity {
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
        let score = self.space.score(&self.coordinates.values(point), &self.space.all())?;
        let value = score.log_likelihood + self.coordinates.log_prior(point);
        Ok((value, self.coordinates.gradient(point, &score.by_unknown, 1.0)))
    }

    pub fn sensitivity(&self, point: &[f64]) -> Result<Sensitivity> {
        const STEP: f64 = 1e-6;
        let innovations = |point: &[f64]| -> Result<Vec<(f64, f64)>> {
            let records = self.space.filter(&self.coordinates.values(point), &self.space.all())?;
            Ok(records
                .into_iter()
                .flat_map(|record| record.errors.into_iter().zip(record.variances))
                .collect())
        };
        let centre = innovations(point)?;
        let slopes = (0..point.len()).into_par_iter().map(|coordinate| {
            let mut moved = point.to_vec();
            moved[coordinate] += STEP;
            let slope = |((v, s), &(v0, s0)): ((f64, f64), &(f64, f64))| match s0 {
                0.0 => [0.0; 2],
                _ => [(v - v0) / s0.sqrt() / STEP, (s - s0) / s0 / 2f64.sqrt() / STEP],
            };
            Ok(innovations(&moved)?.into_iter().zip(&centre).flat_map(slope).collect())
        });
        let slopes = slopes.collect::<Result<_>>()?;
        let residuals =
            centre.iter().map(|&(v, s)| if s > 0.0 { v / s.sqrt() } else { 0.0 }).collect();
        Ok(Sensitivity { residuals, slopes })
    }

    /// The Gaussian whose precision is the Fisher information plus the prior's, plus `damping`.
    pub fn axes(&self, point: &[f64], sensitivity: &Sensitivity, damping: f64) -> Axes {
        let (slopes, size) = (&sensitivity.slopes, point.len());
        let prior = |i: usize| self.coordinates.free[i].1.log_prior(point[i])[2] + damping;
        let precision =
            |i: usize, j: usize| dot(&slopes[i], &slopes[j]) + if i == j { prior(i) } else { 0.0 };
        // Scaling first keeps the small eigenvalues accurate.
        let scales: Vec<f64> = (0..size).map(|i| precision(i, i).sqrt().recip()).collect();
        let scaled = |i, j| if i < j { 0.0 } else { precision(i, j) * scales[i] * scales[j] };
        let unit = |i| (1.0, (0..size).map(|j| f64::from(i == j)).collect());
        let parts = eigen(size, scaled).unwrap_or_else(|| (0..size).map(unit).collect());
        let axis = |(value, vector): (f64, Vec<f64>)| {
            vector
                .iter()
                .zip(&scales)
                .map(|(entry, scale)| entry * scale / value.max(1e-14).sqrt())
                .collect()
        };
        parts.into_iter().map(axis).collect()
    }
}
