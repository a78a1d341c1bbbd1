//! Square roots of covariances that may be singular, by pivoted Cholesky on sparse columns.

use crate::model::{Probe, Sparse};

/// Columns c with Σ c cᵀ equal to the matrix with this lower triangle. Pivots are ranked by the
/// share of a state's own variance that is left, so units do not matter.
pub fn root(size: usize, lower: &Sparse) -> Vec<Probe> {
    let mut variances = vec![0.0; size];
    let mut neighbours = vec![Probe::new(); size];
    for &(i, j, value) in lower {
        if i == j {
            variances[i] += value;
        } else {
            neighbours[i].push((j, value));
            neighbours[j].push((i, value));
        }
    }
    let mut shares: Vec<f64> = variances.iter().map(|&v| if v > 0.0 { 1.0 } else { 0.0 }).collect();
    let mut columns: Vec<Probe> = Vec::new();
    let mut rows = vec![Probe::new(); size];
    let mut sums = vec![0.0; size];
    loop {
        let pivot = (0..size).fold(0, |best, i| if shares[i] > shares[best] { i } else { best });
        if size == 0 || shares[pivot] <= 8.0 * (rows[pivot].len() as f64) * f64::EPSILON {
            return columns;
        }
        let deviation = (shares[pivot] * variances[pivot]).sqrt();
        shares[pivot] = 0.0;
        for &(i, value) in &neighbours[pivot] {
            sums[i] += value;
        }
        for &(earlier, weight) in &rows[pivot] {
            for &(i, value) in &columns[earlier] {
                sums[i] -= weight * value;
            }
        }
        let mut column = vec![(pivot, deviation)];
        for (i, sum) in sums.iter_mut().enumerate() {
            if *sum != 0.0 && shares[i] > 0.0 {
                let value = *sum / deviation;
                shares[i] -= value * value / variances[i];
                rows[i].push((columns.len(), value));
                column.push((i, value));
            }
            *sum = 0.0;
        }
        columns.push(column);
    }
}
