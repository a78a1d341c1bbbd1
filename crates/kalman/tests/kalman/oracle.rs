//! The truth: one dense Gaussian over the states at all stops, conditioned reading by reading.

use latentfem_kalman::{Blend, Model, Probe, Run, Schedule, Sparse};

type Dense = Vec<Vec<f64>>;

pub fn blend(size: usize, pool: &[Sparse], blend: &Blend, symmetric: bool) -> Dense {
    let mut sum = vec![vec![0.0; size]; size];
    for &(index, weight) in blend {
        for &(i, j, value) in &pool[index] {
            sum[i][j] += weight * value;
            if symmetric && i != j {
                sum[j][i] += weight * value;
            }
        }
    }
    sum
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn apply(matrix: &Dense, x: &[f64]) -> Vec<f64> {
    matrix.iter().map(|row| dot(row, x)).collect()
}

pub fn inverse(mut matrix: Dense) -> Dense {
    let size = matrix.len();
    for (i, row) in matrix.iter_mut().enumerate() {
        row.extend((0..size).map(|j| f64::from(i == j)));
    }
    for j in 0..size {
        let best = (j..size).max_by(|&a, &b| matrix[a][j].abs().total_cmp(&matrix[b][j].abs()));
        matrix.swap(j, best.unwrap());
        let pivot: Vec<f64> = matrix[j].iter().map(|value| value / matrix[j][j]).collect();
        for row in &mut matrix {
            let factor = row[j];
            row.iter_mut().zip(&pivot).for_each(|(value, p)| *value -= factor * p);
        }
        matrix[j] = pivot;
    }
    matrix.into_iter().map(|row| row[size..].to_vec()).collect()
}

pub struct Joint {
    size: usize,
    mean: Vec<f64>,
    covariance: Dense,
    pub log_likelihood: f64,
    /// With their variances.
    pub innovations: Vec<(f64, f64)>,
}

impl Joint {
    /// Given the readings of the first `stops` stops.
    pub fn new(model: &Model, schedule: &Schedule, run: &Run, stops: usize) -> Self {
        let mut joint = Self::prior(model, schedule, run);
        for (stop, end) in schedule.stops[..stops].iter().enumerate() {
            for reading in joint.innovations.len()..end.readings {
                let sensor = &model.sensors[schedule.sensors[reading] as usize];
                let value = run.readings[reading] - sensor.offset;
                joint.condition(stop, &sensor.probe, value, sensor.variance);
            }
        }
        joint
    }

    /// The moving state is the last block, and is copied into its own block at each stop.
    fn prior(model: &Model, schedule: &Schedule, run: &Run) -> Self {
        let (size, now) = (model.size, model.size * schedule.stops.len());
        let mean = [vec![0.0; now], run.start.clone()].concat();
        let covariance = vec![vec![0.0; now + size]; now + size];
        let mut joint = Self { size, mean, covariance, log_likelihood: 0.0, innovations: vec![] };
        joint.add_noise(&blend(size, std::slice::from_ref(&model.start), &vec![(0, 1.0)], true));
        let mut place = 0;
        for (stop, end) in schedule.stops.iter().enumerate() {
            while place < end.steps {
                let step = &model.steps[schedule.path[place] as usize];
                let right = blend(size, &model.operators, &step.right, false);
                joint.map(schedule.stops.len(), |x| apply(&right, x));
                joint.add_noise(&blend(size, &model.covariances, &step.noise, true));
                for (load, input) in
                    model.loads.iter().zip(&run.inputs[place * model.loads.len()..])
                {
                    load.iter().for_each(|&(i, value)| joint.mean[now + i] += value * input);
                }
                if !step.left.is_empty() {
                    let left = inverse(blend(size, &model.operators, &step.left, false));
                    joint.map(schedule.stops.len(), |x| apply(&left, x));
                }
                place += 1;
            }
            joint.map(stop, <[f64]>::to_vec);
        }
        joint
    }

    /// Sets a block to a linear function of the last one.
    fn map(&mut self, block: usize, function: impl Fn(&[f64]) -> Vec<f64>) {
        let (size, all) = (self.size, self.mean.len());
        let set = |x: &mut Vec<f64>| {
            let image = function(&x[all - size..]);
            x[block * size..][..size].copy_from_slice(&image);
        };
        set(&mut self.mean);
        self.covariance.iter_mut().for_each(set);
        self.covariance =
            (0..all).map(|j| self.covariance.iter().map(|row| row[j]).collect()).collect();
        self.covariance.iter_mut().for_each(set);
    }

    fn add_noise(&mut self, noise: &Dense) {
        let now = self.mean.len() - self.size;
        for (row, noise) in self.covariance[now..].iter_mut().zip(noise) {
            row[now..].iter_mut().zip(noise).for_each(|(value, noise)| *value += noise);
        }
    }

    fn condition(&mut self, stop: usize, probe: &Probe, value: f64, noise: f64) {
        let shift: Vec<f64> =
            self.covariance.iter().map(|row| self.sample(stop, probe, row)).collect();
        let (innovation, signal) =
            (value - self.mean(stop, probe), self.sample(stop, probe, &shift));
        if noise.is_infinite() {
            return self.innovations.push((innovation, signal));
        }
        let variance = signal + noise;
        self.innovations.push((innovation, variance));
        self.log_likelihood -=
            0.5 * ((std::f64::consts::TAU * variance).ln() + innovation.powi(2) / variance);
        for (i, row) in self.covariance.iter_mut().enumerate() {
            self.mean[i] += shift[i] * innovation / variance;
            row.iter_mut().zip(&shift).for_each(|(value, s)| *value -= shift[i] * s / variance);
        }
    }

    fn sample(&self, stop: usize, probe: &Probe, x: &[f64]) -> f64 {
        probe.iter().map(|&(i, weight)| weight * x[stop * self.size + i]).sum()
    }

    pub fn mean(&self, stop: usize, probe: &Probe) -> f64 {
        self.sample(stop, probe, &self.mean)
    }

    pub fn covariance(
        &self,
        (stop, probe): (usize, &Probe),
        (other_stop, other): (usize, &Probe),
    ) -> f64 {
        let row = |i: usize| self.sample(other_stop, other, &self.covariance[stop * self.size + i]);
        probe.iter().map(|&(i, weight)| weight * row(i)).sum()
    }
}
