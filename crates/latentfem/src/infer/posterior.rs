//! What is known of the unknowns after a fit.

use serde::{Deserialize, Serialize};

use super::Coordinates;
use super::objective::{Axes, Sensitivity};
use crate::linalg::{dot, eigen, moved};
use crate::options::{Random, normal};

pub(crate) const Z95: f64 = 1.959_963_984_540_054;
const SAMPLE_SIZE: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Posterior {
    /// A value for each unknown.
    pub estimate: Vec<f64>,
    /// 95%, for those unknowns that have one.
    pub intervals: Vec<Option<[f64; 2]>>,
    /// (weight, values). A result's variance grows by Σ weight × (its change at those values)².
    pub scenarios: Vec<(f64, Vec<f64>)>,
    /// Draws, for what is cheap to work out many times.
    pub sample: Vec<Vec<f64>>,
}

impl Posterior {
    pub fn exactly(estimate: Vec<f64>) -> Self {
        Self { intervals: vec![None; estimate.len()], estimate, ..Self::default() }
    }

    /// The Gaussian in the coordinates with this centre and these axes, of which there may be
    /// more than coordinates. Fields are mixed over the coordinates that are `physical`.
    pub fn gaussian(
        coordinates: &Coordinates,
        point: &[f64],
        axes: &Axes,
        physical: &[usize],
        random: &mut Random,
    ) -> Self {
        let mut posterior = Self::exactly(coordinates.values(point));
        if axes.is_empty() {
            return posterior;
        }
        let covariance =
            |i: usize, j: usize| axes.iter().map(|axis| axis[i] * axis[j]).sum::<f64>();
        for (i, &(index, transform)) in coordinates.free.iter().enumerate() {
            let reach = Z95 * covariance(i, i).sqrt();
            posterior.intervals[index] =
                Some([-reach, reach].map(|side| transform.value(point[i] + side).0));
        }
        let parts =
            eigen(physical.len(), |i, j| covariance(physical[i], physical[j])).unwrap_or_default();
        for ((variance, direction), side) in
            parts.iter().flat_map(|part| [(part, -1.0), (part, 1.0)])
        {
            let mut shifted = point.to_vec();
            physical
                .iter()
                .zip(direction)
                .for_each(|(&i, entry)| shifted[i] += side * variance.max(0.0).sqrt() * entry);
            posterior.scenarios.push((0.5, coordinates.values(&shifted)));
        }
        let mut draw =
            || axes.iter().fold(point.to_vec(), |draw, axis| moved(&draw, axis, normal(random)));
        posterior.sample = (0..SAMPLE_SIZE).map(|_| coordinates.values(&draw())).collect();
        posterior
    }
}

impl Sensitivity {
    /// Widens the axes wherever the gradient varies between `blocks` of readings more than the
    /// model allows, as it does when the residuals are correlated (the sandwich estimate).
    pub fn widened(&self, axes: &Axes, blocks: usize) -> Axes {
        let length = self.residuals.len().div_ceil(blocks).max(1);
        let block_scores = |slopes: &Vec<f64>| -> Vec<f64> {
            let score =
                |(e, slope): (&f64, &[f64])| -e * slope[0] + (e * e - 1.0) * slope[1] / 2f64.sqrt();
            let blocks = self.residuals.chunks(length).zip(slopes.chunks(2 * length));
            blocks
                .map(|(residuals, slopes)| residuals.iter().zip(slopes.chunks(2)).map(score).sum())
                .collect()
        };
        let scores: Vec<Vec<f64>> = self.slopes.iter().map(block_scores).collect();
        let along = |axis: &Vec<f64>| {
            let zero = vec![0.0; scores[0].len()];
            scores
                .iter()
                .zip(axis)
                .fold(zero, |total, (scores, &weight)| moved(&total, scores, weight))
        };
        let projected: Vec<Vec<f64>> = axes.iter().map(along).collect();
        let Some(parts) = eigen(axes.len(), |i, j| dot(&projected[i], &projected[j])) else {
            return axes.clone();
        };
        let axis = |(variance, mix): (f64, Vec<f64>)| {
            let scale = variance.max(1.0).sqrt();
            axes.iter().zip(mix).fold(vec![0.0; axes.len()], |total, (axis, weight)| {
                moved(&total, axis, scale * weight)
            })
        };
        parts.into_iter().map(axis).collect()
    }
}
