//! The little dense algebra that inference over a few unknowns needs.

use faer::{Mat, Side};

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `origin + scale × direction`.
pub(crate) fn moved(origin: &[f64], direction: &[f64], scale: f64) -> Vec<f64> {
    origin.iter().zip(direction).map(|(origin, direction)| origin + scale * direction).collect()
}

/// Σ weight × vector.
pub(crate) fn mix(vectors: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let zero = vec![0.0; vectors[0].len()];
    vectors.iter().zip(weights).fold(zero, |total, (vector, &weight)| moved(&total, vector, weight))
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
    sum / count
}

pub(crate) fn variance(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let centre = mean(values.clone());
    mean(values.map(|value| (value - centre).powi(2)))
}

/// The value below which this share of them lies. NaN if there are none.
pub(crate) fn quantile(values: Vec<f64>, share: f64) -> f64 {
    quantiles(values, [share])[0]
}

pub(crate) fn quantiles<const N: usize>(mut values: Vec<f64>, shares: [f64; N]) -> [f64; N] {
    let Some(last) = values.len().checked_sub(1) else { return [f64::NAN; N] };
    let ranks = shares.map(|share| (share * last as f64).round() as usize);
    ranks.map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// The eigenvalues of a symmetric matrix, ascending, each with its unit vector.
pub(crate) fn eigen(
    size: usize,
    entry: impl Fn(usize, usize) -> f64,
) -> Option<Vec<(f64, Vec<f64>)>> {
    let matrix = Mat::from_fn(size, size, entry);
    let parts = matrix.is_all_finite().then(|| matrix.self_adjoint_eigen(Side::Lower))?.ok()?;
    Some((0..size).map(|k| (parts.S()[k], parts.U().col(k).iter().copied().collect())).collect())
}
