//! Two ways to give a root fewer columns: with no loss, or by keeping its leading directions.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, Par, Side};
use rayon::prelude::*;

use super::Failure;
use super::block::{Block, PART};
use super::link::Link;
use crate::kernel::{dot, mix, vectorized};

/// A variance is spent when this share of it is left.
const SPENT: f64 = 1e-13;

/// Leaves as many columns as the root's numerical rank, by Gram-Schmidt on its rows. Pivots are
/// ranked by the share of a state's own variance that is left, so units do not matter.
pub fn compact(root: &mut Block, link: Option<&mut Link>) {
    let (size, variances) = (root.rows, root.variances());
    let mut rest = root.padded();
    if let Some(link) = &link {
        rest.data.extend(link.gain.padded().data);
        rest.rows += link.gain.rows;
    }
    let mut shares = Vec::from_iter(variances.iter().map(|&variance| f64::from(variance > 0.0)));
    let mut open = Vec::from_iter((0..rest.rows).filter(|&i| i >= size || shares[i] > 0.0));
    let (mut out, mut rank) = (Block::zeros(rest.rows, root.width.min(size)), 0);
    let mut unit = vec![0.0; rest.width];
    vectorized!(simd => while rank < out.width {
        let pivot = (0..size).fold(0, |best, i| if shares[i] > shares[best] { i } else { best });
        if shares[pivot] <= SPENT {
            break;
        }
        let length = dot(simd, rest.row(pivot), rest.row(pivot)).sqrt();
        shares[pivot] = 0.0;
        open.retain(|&i| i != pivot);
        if length == 0.0 {
            continue;
        }
        mix(simd, &mut unit, 0.0, 1.0 / length, rest.row(pivot));
        out.row_mut(pivot)[rank] = length;
        for &i in &open {
            let along = dot(simd, rest.row(i), &unit);
            mix(simd, rest.row_mut(i), 1.0, -along, &unit);
            out.row_mut(i)[rank] = along;
            if i < size {
                shares[i] -= along * along / variances[i];
            }
        }
        rank += 1;
    });
    *root = out.resized(rank);
    let below = |block: &mut Block| {
        let (rows, data) = (block.rows - size, block.data.split_off(size * block.width));
        block.rows = size;
        Block { rows, width: block.width, data }
    };
    let (gain, dropped) = (below(root), below(&mut rest));
    if let Some(link) = link {
        link.gain = gain;
        link.residual.add_outer(1.0, &dropped, &dropped);
    }
}

/// The orthonormal directions in z that hold most of the variance of root · transform, and the
/// share that they lose. Each group of states counts equally, so units do not matter.
pub fn leading(
    root: &Block,
    transform: Option<&Block>,
    groups: &[u32],
    rank: usize,
) -> Result<(Block, f64), Failure> {
    let mut gram = gram(root, &weights(root, groups));
    if let Some(transform) = transform {
        gram = Block::of(transform.view().transpose()).times(gram.times(transform.view()).view());
    }
    let parts = gram.view().is_all_finite().then(|| gram.view().self_adjoint_eigen(Side::Lower));
    let parts = parts.and_then(Result::ok).ok_or(Failure)?;
    let values = Vec::from_iter((0..root.width).rev().map(|i| parts.S()[i].max(0.0)));
    let rank = values.iter().take(rank).take_while(|&&value| value > SPENT * values[0]).count();
    let lost = values[rank..].iter().sum::<f64>() / values.iter().sum::<f64>();
    Ok((Block::of(parts.U().reverse_cols().subcols(0, rank)), lost.max(0.0)))
}

/// For each state, the factor that gives its group a total variance of one.
fn weights(root: &Block, groups: &[u32]) -> Vec<f64> {
    let mut totals = vec![0.0; groups.iter().max().map_or(0, |&last| last as usize + 1)];
    groups.iter().zip(root.variances()).for_each(|(&group, own)| totals[group as usize] += own);
    let weight = |total: f64| if total > 0.0 { total.sqrt().recip() } else { 0.0 };
    groups.iter().map(|&group| weight(totals[group as usize])).collect()
}

fn gram(root: &Block, weights: &[f64]) -> Block {
    const SUMS: usize = 16;
    const ROWS: usize = 256;
    let (width, length) = (root.width, root.rows.div_ceil(SUMS).max(PART));
    let sum = |(part, weights): (usize, &[f64])| {
        let (mut sum, mut scaled) = (Mat::zeros(width, width), Block::zeros(ROWS, width));
        for (first, weights) in (part * length..).step_by(ROWS).zip(weights.chunks(ROWS)) {
            for (i, weight) in weights.iter().enumerate() {
                let pairs = scaled.row_mut(i).iter_mut().zip(root.row(first + i));
                pairs.for_each(|(out, value)| *out = weight * value);
            }
            let (rows, whole) =
                (scaled.view().subrows(0, weights.len()), BlockStructure::Rectangular);
            let lower = BlockStructure::TriangularLower;
            matmul(
                &mut sum,
                lower,
                Accum::Add,
                rows.transpose(),
                whole,
                rows,
                whole,
                1.0,
                Par::Seq,
            );
        }
        sum
    };
    let sums: Vec<Mat<f64>> = weights.par_chunks(length).enumerate().map(sum).collect();
    Block::from_fn(width, width, |i, j| sums.iter().map(|sum| sum[(i.max(j), i.min(j))]).sum())
}
