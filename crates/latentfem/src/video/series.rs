//! Features of a film, each a series of values, and their linear mixtures.

use crate::linalg::{dot, eigen, mean, mix, moved};

/// A direction with less than this share of the largest variance is taken for noise.
const RIDGE: f64 = 0.003;
const BINS: usize = 16;
const MOST_DIRECTIONS: usize = 48;

/// From values that hold `count` features in turn.
pub(super) fn series(values: &[f32], count: usize) -> Vec<Vec<f64>> {
    let feature = |index: usize| {
        values.iter().skip(index).step_by(count).map(|&value| f64::from(value)).collect()
    };
    (0..count).map(feature).collect()
}

/// The eigenvalues and eigenvectors of the series' inner products, ascending.
pub(super) fn principal(series: &[Vec<f64>]) -> Vec<(f64, Vec<f64>)> {
    eigen(series.len(), |i, j| if i < j { 0.0 } else { dot(&series[i], &series[j]) })
        .unwrap_or_default()
}

/// Weights for orthogonal mixtures of the series, whose norm is one unless they are faint.
pub(super) fn whitening(series: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let components = principal(series);
    let ridge = components.last().map_or(0.0, |largest| RIDGE * largest.0) + 1e-30;
    let whiten = |(variance, direction): &(f64, Vec<f64>)| {
        direction.iter().map(|entry| entry / (variance + ridge).sqrt()).collect()
    };
    components.iter().rev().take(MOST_DIRECTIONS).map(whiten).collect()
}

/// Uncorrelated mixtures of mean zero and variance one, without the very faint.
pub(super) fn standardised(series: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let centre =
        |series: &Vec<f64>| moved(series, &vec![1.0; series.len()], -mean(series.iter().copied()));
    let centred: Vec<Vec<f64>> = series.iter().map(centre).collect();
    let unit = |mixture: Vec<f64>| {
        let (square, length) = (dot(&mixture, &mixture), mixture.len() as f64);
        (square > 0.03)
            .then(|| mixture.iter().map(|value| value * (length / square).sqrt()).collect())
    };
    whitening(&centred).iter().filter_map(|direction| unit(mix(&centred, direction))).collect()
}

/// The indices of a series, in groups of like value.
pub(super) fn bins(code: &[f64]) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..code.len()).collect();
    order.sort_by(|&a, &b| code[a].total_cmp(&code[b]));
    order.chunks(code.len().div_ceil(BINS)).map(<[usize]>::to_vec).collect()
}

/// How much of the features' sums of squares is a function of the code.
pub(super) fn explained(code: &[f64], features: &[Vec<f64>]) -> f64 {
    let in_bin = |bin: &Vec<usize>| {
        let centre = |feature: &Vec<f64>| mean(bin.iter().map(|&index| feature[index]));
        features.iter().map(|feature| centre(feature).powi(2)).sum::<f64>() * bin.len() as f64
    };
    bins(code).iter().map(in_bin).sum()
}

/// The same, as far as it holds from one stretch of the film to another. Otherwise a slow code
/// would explain whatever drifts, as a compressed background does, by telling the time.
pub(super) fn recurring(code: &[f64], features: &[Vec<f64>]) -> f64 {
    const STRETCHES: usize = 8;
    // Of the pairs of a bin's members that lie in different stretches: the sum of their products.
    let across = |bin: &[usize], value: &dyn Fn(usize) -> f64| {
        let mut sums = [0.0; STRETCHES];
        bin.iter().for_each(|&index| sums[index * STRETCHES / code.len()] += value(index));
        sums.iter().sum::<f64>().powi(2) - dot(&sums, &sums)
    };
    let in_bin = |bin: &Vec<usize>| {
        let pairs = across(bin, &|_| 1.0);
        // A motion that never comes back has nothing to be compared with.
        let square = |feature: &Vec<f64>| match pairs {
            0.0 => mean(bin.iter().map(|&index| feature[index])).powi(2),
            _ => across(bin, &|index| feature[index]) / pairs,
        };
        features.iter().map(square).sum::<f64>() * bin.len() as f64
    };
    bins(code).iter().map(in_bin).sum()
}
