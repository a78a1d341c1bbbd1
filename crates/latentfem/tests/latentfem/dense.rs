//! The oracle: one Gaussian over the states at all times, conditioned on all readings at once.

use std::ops::{Add, Mul};

#[derive(Clone, Debug)]
pub struct Matrix(pub Vec<Vec<f64>>);

impl Matrix {
    pub fn new(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self((0..rows).map(|i| (0..columns).map(|j| entry(i, j)).collect()).collect())
    }

    pub fn of<const N: usize>(rows: &[[f64; N]]) -> Self {
        Self::new(rows.len(), N, |i, j| rows[i][j])
    }

    pub fn column(values: &[f64]) -> Self {
        Self::new(values.len(), 1, |i, _| values[i])
    }

    pub fn diagonal(values: &[f64]) -> Self {
        Self::new(values.len(), values.len(), |i, j| if i == j { values[i] } else { 0.0 })
    }

    pub fn transposed(&self) -> Self {
        Self::new(self.0[0].len(), self.0.len(), |i, j| self.0[j][i])
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self::new(self.0.len(), self.0[0].len(), |i, j| factor * self.0[i][j])
    }

    /// A `inner` Aᵀ.
    pub fn around(&self, inner: &Self) -> Self {
        &(self * inner) * &self.transposed()
    }

    /// The inverse and the logarithm of the determinant's size, by Gauss-Jordan elimination.
    pub fn inverse(&self) -> (Self, f64) {
        let (n, mut log_determinant) = (self.0.len(), 0.0);
        let entry = |i: usize, j| self.0[i].get(j).copied().unwrap_or(f64::from(j == n + i));
        let mut rows = Self::new(n, 2 * n, entry).0;
        for k in 0..n {
            let best = (k..n).max_by(|&i, &j| rows[i][k].abs().total_cmp(&rows[j][k].abs()));
            rows.swap(k, best.unwrap());
            log_determinant += rows[k][k].abs().ln();
            let pivot: Vec<f64> = rows[k].iter().map(|value| value / rows[k][k]).collect();
            for row in &mut rows {
                let factor = row[k];
                row.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= factor * pivot);
            }
            rows[k] = pivot;
        }
        (Self::new(n, n, |i, j| rows[i][n + j]), log_determinant)
    }
}

impl Add for &Matrix {
    type Output = Matrix;
    fn add(self, other: Self) -> Matrix {
        Matrix::new(self.0.len(), self.0[0].len(), |i, j| self.0[i][j] + other.0[i][j])
    }
}

impl Mul for &Matrix {
    type Output = Matrix;
    fn mul(self, other: Self) -> Matrix {
        let entry =
            |i: usize, j: usize| self.0[i].iter().zip(&other.0).map(|(a, b)| a * b[j]).sum();
        Matrix::new(self.0.len(), other.0[0].len(), entry)
    }
}

#[derive(Clone)]
pub struct Gaussian {
    pub mean: Matrix,
    pub covariance: Matrix,
}

/// value = weights · (the state at `stop`) + noise of this `sd`.
pub struct Reading {
    pub stop: usize,
    pub weights: Vec<f64>,
    pub sd: f64,
    pub value: f64,
}

impl Gaussian {
    pub fn new(mean: &[f64], covariance: Matrix) -> Self {
        Self { mean: Matrix::column(mean), covariance }
    }

    pub fn means(&self) -> Vec<f64> {
        self.mean.0.concat()
    }

    pub fn variances(&self) -> Vec<f64> {
        self.covariance.0.iter().enumerate().map(|(i, row)| row[i]).collect()
    }

    pub fn mapped(&self, map: &Matrix) -> Self {
        Self { mean: map * &self.mean, covariance: map.around(&self.covariance) }
    }

    /// Appends the state `step` × (the last state) + `push`.
    pub fn then(&self, step: &Matrix, push: &Self) -> Self {
        let (old, n) = (self.mean.0.len(), step.0.len());
        let map = Matrix::new(old + n, old, |i, j| {
            match (i.checked_sub(old), (j + n).checked_sub(old)) {
                (Some(i), Some(j)) => step.0[i][j],
                _ => f64::from(i == j),
            }
        });
        let push = push.mapped(&Matrix::new(old + n, n, |i, j| f64::from(i == old + j)));
        let Self { mean, covariance } = self.mapped(&map);
        Self { mean: &mean + &push.mean, covariance: &covariance + &push.covariance }
    }

    /// The part that holds the states of `size` numbers at these stops.
    pub fn at(&self, stops: &[usize], size: usize) -> Self {
        let picks = |i: usize, j: usize| f64::from(j == stops[i / size] * size + i % size);
        self.mapped(&Matrix::new(stops.len() * size, self.mean.0.len(), picks))
    }

    pub fn log_density(&self, values: &[f64]) -> f64 {
        let (precision, log_determinant) = self.covariance.inverse();
        let error = &Matrix::column(values) + &self.mean.scaled(-1.0);
        let misfit = error.transposed().around(&precision).0[0][0];
        -0.5 * (misfit + log_determinant + values.len() as f64 * std::f64::consts::TAU.ln())
    }

    /// The posterior and the log likelihood. NaN is a missing reading.
    pub fn given(&self, readings: &[Reading]) -> (Self, f64) {
        let readings: Vec<_> = readings.iter().filter(|reading| !reading.value.is_nan()).collect();
        let weight = |i: usize, j: usize| {
            let Reading { stop, weights, .. } = readings[i];
            if j / weights.len() == *stop { weights[j % weights.len()] } else { 0.0 }
        };
        let design = Matrix::new(readings.len(), self.mean.0.len(), weight);
        let (values, noises): (Vec<_>, Vec<_>) =
            readings.iter().map(|r| (r.value, r.sd * r.sd)).unzip();
        let mut predicted = self.mapped(&design);
        predicted.covariance = &predicted.covariance + &Matrix::diagonal(&noises);
        let gain = &(&self.covariance * &design.transposed()) * &predicted.covariance.inverse().0;
        let error = &Matrix::column(&values) + &predicted.mean.scaled(-1.0);
        let covariance = &self.covariance + &gain.around(&predicted.covariance).scaled(-1.0);
        (Self { mean: &self.mean + &(&gain * &error), covariance }, predicted.log_density(&values))
    }
}
