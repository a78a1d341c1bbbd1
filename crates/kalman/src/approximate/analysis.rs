//! What a stop's readings say of the coefficients: z = shift + transform · z', with z' ~ N(0, I).
//!
//! Readings are taken one at a time by Potter's square-root update, which accepts exact sensors.

use rayon::prelude::*;

use super::block::{self, Block};
use super::{Cloud, Dynamics, Patches, Task};
use crate::Error;
use crate::kernel::{Rows, Weights, dot, mix, mix_rows, sample, vectorized};

/// A stop's readings, linearised: error = rows · z + noise.
pub struct Readings {
    first: usize,
    rows: Block,
    shadows: usize,
    errors: Vec<f64>,
    pub noises: Vec<f64>,
    /// The patch of each.
    homes: Vec<usize>,
}

pub struct Analysis {
    pub shift: Vec<f64>,
    pub transform: Block,
    /// For each reading that was taken: its index in the stop, its innovation and its variance.
    pub innovations: Vec<(usize, f64, f64)>,
}

impl Readings {
    /// With the sensors linearised at `at`.
    pub fn new(
        dynamics: &mut dyn Dynamics,
        task: &Task,
        stop: usize,
        cloud: &Cloud,
        at: &[f64],
    ) -> Self {
        let read = task.read(stop);
        let (first, count) = (read.start, read.len());
        let (errors, noises) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let rows = Block::zeros(count, cloud.root.width);
        let mut own = Self { first, rows, shadows: cloud.shadows, errors, noises, homes: vec![] };
        for reading in read {
            let (sensor, row) = (dynamics.sensor(reading, at), own.rows.row_mut(reading - first));
            sensor.probe.iter().for_each(|&(i, weight)| block::add(row, weight, cloud.root.row(i)));
            let (value, expected) = (task.readings[reading], sample(&sensor.probe, &cloud.mean));
            let error = value - expected - sensor.offset;
            let agrees = sensor.variance == 0.0 && error.abs() <= 1e-12 * value.abs();
            own.errors.push(if agrees { 0.0 } else { error });
            own.noises.push(sensor.variance);
            own.homes.extend(task.patches.map(|patches| patches.home(&sensor.probe)));
        }
        own
    }

    pub fn analyse(&self) -> Result<Analysis, Error> {
        self.weighted((0..self.errors.len()).map(|index| (index, 1.0)))
    }

    /// For each patch, from the readings near it. A reading's innovation is that of its own patch.
    pub fn analyse_locally(&self, patches: &Patches) -> Result<Vec<Analysis>, Error> {
        let mut residents = vec![vec![]; patches.len()];
        self.homes.iter().enumerate().for_each(|(index, &home)| residents[home].push(index));
        let local = |patch: usize| {
            let near = patches.near[patch].iter().flat_map(|&(other, weight)| {
                residents[other].iter().map(move |&index| (index, weight))
            });
            let mut near = Vec::from_iter(near);
            near.sort_by_key(|pair| pair.0);
            let mut analysis = self.weighted(near.into_iter())?;
            analysis.innovations.retain(|found| self.homes[found.0] == patch);
            Ok(analysis)
        };
        // Collected in order, so that the threads do not choose which failure is reported.
        let all: Vec<_> = (0..patches.len()).into_par_iter().with_min_len(64).map(local).collect();
        all.into_iter().collect()
    }

    /// From some of the readings, each with a factor on its precision.
    fn weighted(&self, taken: impl Iterator<Item = (usize, f64)>) -> Result<Analysis, Error> {
        /// An exact reading says nothing new once this share of its variance is left.
        const SPENT: f64 = 1e-24;
        let width = self.rows.width;
        let (mut transform, mut shift) = (Block::identity(width).padded(), vec![0.0; width]);
        let (mut along, mut innovations) = (vec![0.0; transform.width], vec![]);
        let (taken, mut contradicted) = (Vec::from_iter(taken), None);
        let mut shade = vec![0.0; self.shadows];
        vectorized!(simd => for &(index, weight) in &taken {
            let (row, noise) = (self.rows.row(index), self.noises[index] / weight);
            if width > 0 {
                let sources = Rows { data: &transform.data, stride: transform.width };
                mix_rows(simd, &mut along, 0.0, Weights { data: row, row: 0, term: 1 }, sources, width);
            }
            let error = self.errors[index] - block::dot(row, &shift);
            shade.copy_from_slice(&along[..self.shadows]);
            along[..self.shadows].fill(0.0);
            let signal = dot(simd, &along, &along);
            if noise == f64::INFINITY {
                innovations.push((index, error, signal));
                continue;
            }
            if noise == 0.0 && signal <= SPENT * block::dot(row, row) {
                if error.abs() > 1e-8 * self.errors[index].abs() {
                    contradicted = Some(self.first + index);
                }
                innovations.push((index, 0.0, 0.0));
                continue;
            }
            let variance = signal + noise;
            let (pull, shrink) = (error / variance, -1.0 / (variance + (variance * noise).sqrt()));
            for (i, shift) in shift.iter_mut().enumerate() {
                let gain = dot(simd, transform.row(i), &along);
                *shift += gain * pull;
                mix(simd, transform.row_mut(i), 1.0, gain * shrink, &along);
                if self.shadows > 0 {
                    block::add(transform.row_mut(i), -gain / variance, &shade);
                }
            }
            innovations.push((index, error, variance));
        });
        match contradicted {
            Some(reading) => Err(Error::Contradiction { reading }),
            None => Ok(Analysis { shift, transform: transform.resized(width), innovations }),
        }
    }
}

/// A random orthogonal matrix that keeps an ensemble's mean. Mixing the members stops one of them
/// from drifting off with most of the variance.
pub fn rotation(members: usize, rng: &mut impl rand::Rng) -> Block {
    const MOST_MIRRORS: usize = 32;
    let mut mirrors = Block::normal(members.min(MOST_MIRRORS), members, rng);
    mirrors.centre();
    let (mirrors, mut turn) = (mirrors.padded(), Block::identity(members).padded());
    vectorized!(simd => for j in 0..mirrors.rows {
        let mirror = mirrors.row(j);
        let factor = -2.0 / dot(simd, mirror, mirror);
        for i in 0..members {
            let along = dot(simd, turn.row(i), mirror);
            mix(simd, turn.row_mut(i), 1.0, factor * along, mirror);
        }
    });
    turn.resized(members)
}
