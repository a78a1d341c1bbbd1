//! Wider intervals for a model whose errors are not what it says they are.

use std::f64::consts::{PI, SQRT_2};

use super::objective::{Axes, Objective, Sensitivity, covariance, newton_step};
use super::posterior::Z95;
use crate::linalg::{dot, eigen, mix, moved, variance};

impl Sensitivity {
    /// Widens the axes wherever the gradient varies between `blocks` of readings more than the
    /// model allows, as it does when the residuals are correlated (the sandwich estimate).
    pub fn widened(&self, axes: &Axes, blocks: usize) -> Axes {
        let length = self.residuals.len().div_ceil(blocks).max(1);
        let block_scores = |coordinate| -> Vec<f64> {
            let scores: Vec<f64> = self.scores(coordinate).collect();
            scores.chunks(length).map(|block| block.iter().sum()).collect()
        };
        let scores: Vec<Vec<f64>> = (0..self.slopes.len()).map(block_scores).collect();
        let projected: Vec<Vec<f64>> = axes.iter().map(|axis| mix(&scores, axis)).collect();
        let Some(parts) = eigen(axes.len(), |i, j| dot(&projected[i], &projected[j])) else {
            return axes.clone();
        };
        let axis = |(variance, weights): (f64, Vec<f64>)| {
            mix(axes, &weights).iter().map(|entry| entry * variance.max(1.0).sqrt()).collect()
        };
        parts.into_iter().map(axis).collect()
    }

    /// Each coordinate's variance, judged from the slowest waves in the readings' pull on it. Unlike
    /// sums over blocks, those are blind to an error that repeats and so cancels over the record.
    pub(super) fn long_run_variances(&self, axes: &Axes) -> Vec<f64> {
        const WAVES: usize = 12;
        let (size, count) = (self.slopes.len(), self.residuals.len());
        let shift = |wave: usize| {
            let weight =
                |i: usize| SQRT_2 * (PI * wave as f64 * (i as f64 + 0.5) / count as f64).cos();
            let weights: Vec<f64> = (0..count).map(weight).collect();
            let pull = |i| self.scores(i).zip(&weights).map(|(score, weight)| score * weight).sum();
            newton_step(axes, &Vec::from_iter((0..size).map(pull)))
        };
        let shifts: Vec<Vec<f64>> = (1..=WAVES).map(shift).collect();
        let factor = (student(WAVES as f64) / Z95).powi(2) / WAVES as f64;
        (0..size).map(|i| factor * covariance(&shifts, i, i)).collect()
    }
}

/// Adds an axis, if one is needed, so that a coordinate has at least this variance. Each that
/// `follows` moves as it is correlated with it.
pub(crate) fn stretch(
    axes: &mut Axes,
    coordinate: usize,
    variance: f64,
    follows: impl Fn(usize) -> bool,
) {
    let own = covariance(axes, coordinate, coordinate);
    if variance > own {
        let scale = (variance - own).sqrt() / own;
        axes.push(
            (0..axes[0].len())
                .map(|i| f64::from(follows(i)) * scale * covariance(axes, i, coordinate))
                .collect(),
        );
    }
}

/// Student's 97.5% point (Cornish and Fisher's series).
pub(crate) fn student(freedom: f64) -> f64 {
    Z95 + 2.372 / freedom + 2.823 / freedom.powi(2) + 2.556 / freedom.powi(3)
}

impl Objective<'_> {
    /// Each coordinate's variance, judged from how the mode moves when one group of readings is
    /// left out. A sensor that is misplaced or slow errs alike at all times, which no comparison
    /// of times can reveal. `groups` holds the group of each reading.
    pub(super) fn jackknife(
        &self,
        point: &[f64],
        sensitivity: &Sensitivity,
        groups: &[usize],
    ) -> Vec<f64> {
        let (size, count) = (point.len(), groups.iter().max().map_or(0, |last| last + 1));
        let without = |group: usize| {
            let kept = |slopes: &Vec<f64>| -> Vec<f64> {
                let pairs = slopes.chunks(2).zip(groups).filter(|(_, own)| **own != group);
                pairs.flat_map(|(pair, _)| pair).copied().collect()
            };
            let slopes: Vec<Vec<f64>> = sensitivity.slopes.iter().map(kept).collect();
            let lost = |i| -> f64 {
                let scores = sensitivity.scores(i).zip(groups).filter(|(_, own)| **own == group);
                scores.map(|(score, _)| -score).sum()
            };
            let axes = self.axes_of(point, |i, j| dot(&slopes[i], &slopes[j]), 1e-6);
            newton_step(&axes, &Vec::from_iter((0..size).map(lost)))
        };
        let shifts: Vec<Vec<f64>> =
            (0..count).filter(|group| groups.contains(group)).map(without).collect();
        if shifts.len() < 3 {
            return vec![0.0; size];
        }
        let freedom = shifts.len() as f64 - 1.0;
        let factor = freedom * (student(freedom.max(3.0)) / Z95).powi(2);
        (0..size).map(|i| factor * variance(shifts.iter().map(|shift| shift[i]))).collect()
    }

    /// The ends of a coordinate's interval that must move out until the density has fallen as far
    /// as a Gaussian's would have. That matters where the data bound it on one side only.
    pub(super) fn reach(&self, point: &[f64], top: f64, axes: &Axes, i: usize) -> [Option<f64>; 2] {
        let sd = covariance(axes, i, i).sqrt();
        let line: Vec<f64> = (0..point.len()).map(|j| covariance(axes, i, j) / sd).collect();
        [-Z95, Z95].map(|mut distance| {
            for _ in 0..4 {
                let fall = self.value(&moved(point, &line, distance)).map(|value| top - value);
                let ratio = Z95 * Z95 / 2.0 / fall.unwrap_or(f64::INFINITY).max(0.2);
                if ratio < 1.05 {
                    break;
                }
                distance *= ratio.sqrt();
            }
            (distance.abs() > 1.1 * Z95).then_some(point[i] + distance * sd)
        })
    }
}
