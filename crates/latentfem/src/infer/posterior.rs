//! What is known of the unknowns after a fit.

use serde::{Deserialize, Serialize};

use super::Coordinates;
use super::objective::{Axes, covariance};
use crate::linalg::{eigen, moved};
use crate::options::{Random, normal};

pub(crate) const Z95: f64 = 1.959_963_984_540_054;
const SAMPLE_SIZE: usize = 1000;
/// The data rule out an answer whose log density is this far below the best.
pub(crate) const RULED_OUT: f64 = 3.0;
/// The weight of a scenario whose results the bands are just to hold: a little over 1 / 1.96².
const RIVAL_WEIGHT: f64 = 0.3;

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

    /// The same over other unknowns, each with its index here if it has one. The rest are as in
    /// `fresh`.
    pub fn rearranged(&self, sources: &[Option<usize>], fresh: &Self) -> Self {
        fn pick<T: Copy>(sources: &[Option<usize>], own: &[T], fresh: &[T]) -> Vec<T> {
            let sources = sources.iter().enumerate();
            sources.map(|(index, source)| source.map_or_else(|| fresh[index], |s| own[s])).collect()
        }
        let others = fresh.sample.iter().chain(std::iter::repeat(&fresh.estimate));
        let values = |own: &Vec<f64>| pick(sources, own, &fresh.estimate);
        Self {
            estimate: values(&self.estimate),
            intervals: pick(sources, &self.intervals, &fresh.intervals),
            scenarios: self.scenarios.iter().map(|(weight, own)| (*weight, values(own))).collect(),
            sample: self
                .sample
                .iter()
                .zip(others)
                .map(|(own, other)| pick(sources, own, other))
                .collect(),
        }
    }

    /// Stretches each interval to hold these values.
    pub fn include(&mut self, values: &[f64]) {
        for (interval, &value) in self.intervals.iter_mut().zip(values) {
            *interval = interval.map(|[low, high]| [low.min(value), high.max(value)]);
        }
    }

    /// Makes the intervals, bands and draws hold another answer as well.
    pub fn allow_for(&mut self, other: Self) {
        for (own, other) in self.intervals.iter_mut().zip(other.intervals) {
            *own = own.zip(other).map(|([a, b], [c, d])| [a.min(c), b.max(d)]).or(*own);
        }
        self.scenarios.push((RIVAL_WEIGHT, other.estimate));
        self.sample.extend(other.sample);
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
        let covariance = |i, j| covariance(axes, i, j);
        for (i, &(index, transform)) in coordinates.free.iter().enumerate() {
            let reach = Z95 * covariance(i, i).sqrt();
            posterior.intervals[index] =
                Some([-reach, reach].map(|side| transform.value(point[i] + side).0));
        }
        let parts =
            eigen(physical.len(), |i, j| covariance(physical[i], physical[j])).unwrap_or_default();
        // Each scenario costs a pass of the smoother.
        let sides: &[f64] = if parts.len() > 3 { &[1.0] } else { &[-1.0, 1.0] };
        for ((variance, direction), side) in
            parts.iter().flat_map(|part| sides.iter().map(move |side| (part, side)))
        {
            let mut step = vec![0.0; point.len()];
            let reach = side * variance.max(0.0).sqrt();
            physical.iter().zip(direction).for_each(|(&i, entry)| step[i] = reach * entry);
            // A step that leaves a prior is shortened, and counts for more.
            let shortened = [1.0, 0.5, 0.2, 0.05].into_iter().find_map(|share: f64| {
                let values = coordinates
                    .stepped(point, &Vec::from_iter(step.iter().map(|dz| share * dz)))?;
                Some((1.0 / (share * share * sides.len() as f64), values))
            });
            posterior.scenarios.extend(shortened);
        }
        let mut draw = |_| {
            const TRIES: usize = 20;
            let zero = vec![0.0; point.len()];
            let mut step =
                || axes.iter().fold(zero.clone(), |sum, axis| moved(&sum, axis, normal(random)));
            let inside = (0..TRIES).find_map(|_| coordinates.stepped(point, &step()));
            inside.unwrap_or_else(|| coordinates.values(&moved(point, &step(), 1.0)))
        };
        posterior.sample = (0..SAMPLE_SIZE).map(&mut draw).collect();
        posterior
    }
}
