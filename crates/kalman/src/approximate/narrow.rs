//! Two ways to give a root fewer columns: with no loss, or by keeping its leading directions.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatRef, Par, Side};
use rayon::prelude::*;

use super::Failure;
use super::block::{self, Block, PART};
use super::link::Link;
use crate::kernel::{dot, padded, vectorized};

/// A variance is spent when this share of it is left.
const SPENT: f64 = 2e-13;

/// Leaves as many columns as the root's numerical rank, by Cholesky's method on root · rootᵀ. Pivots
/// are ranked by the share of a state's own variance that is left, so units do not matter.
pub fn compact(root: &mut Block, link: Option<&mut Link>) {
    let (out, pivots) = factor(root);
    if let Some(link) = link {
        link.project(&basis(&out, root, &pivots, link.is_whole()));
    }
    *root = out;
}

/// The same, giving the orthonormal directions in z that remain.
pub fn spanned(root: &mut Block) -> Block {
    let (out, pivots) = factor(root);
    let onto = basis(&out, root, &pivots, true);
    *root = out;
    onto
}

/// With the rows in which it is a triangle.
fn factor(root: &Block) -> (Block, Vec<usize>) {
    let (size, most, variances) = (root.rows, root.width.min(root.rows), root.variances());
    // A tall root needs few of the products.
    let products = (size <= 4 * root.width).then(|| {
        let mut products = Mat::zeros(size, size);
        add_products(&mut products, root.view());
        products
    });
    let mut shares = Vec::from_iter(variances.iter().map(|&variance| f64::from(variance > 0.0)));
    let mut open = Vec::from_iter((0..size).filter(|&i| shares[i] > 0.0));
    let (mut out, mut pivots) = (Block::zeros(size, padded(most)), vec![]);
    vectorized!(simd => for rank in 0..most {
        let best = open.iter().copied().reduce(|best, i| if shares[i] > shares[best] { i } else { best });
        let Some(pivot) = best.filter(|&pivot| shares[pivot] > SPENT) else { break };
        let (known, length) = (out.row(pivot)[..padded(rank)].to_vec(), (shares[pivot] * variances[pivot]).sqrt());
        open.retain(|&i| i != pivot);
        for &i in &open {
            let product = match &products {
                Some(products) => products[(i.max(pivot), i.min(pivot))],
                None => block::dot(root.row(i), root.row(pivot)),
            };
            let along = (product - dot(simd, &out.row(i)[..known.len()], &known)) / length;
            out.row_mut(i)[rank] = along;
            shares[i] -= along * along / variances[i];
        }
        out.row_mut(pivot)[rank] = length;
        pivots.push(pivot);
    });
    (out.resized(pivots.len()), pivots)
}

/// factor = root · basis. Rounding leaves faint columns a little askew, which one Newton step mends.
fn basis(factor: &Block, root: &Block, pivots: &[usize], mend: bool) -> Block {
    let [triangle, mut rows] = [factor, root].map(|block| block.picked(pivots));
    solve_lower_triangular_in_place(triangle.view(), rows.view_mut(), Par::Seq);
    let columns = Block::of(rows.view().transpose());
    if !mend {
        return columns;
    }
    let mut change = Block::identity(rows.rows);
    change.scale(1.5);
    change.add_outer(-0.5, &rows, &rows);
    columns.times(change.view())
}

/// The lower triangle of sum += rows · rowsᵀ.
fn add_products(sum: &mut Mat<f64>, rows: MatRef<f64>) {
    let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(sum, lower, Accum::Add, rows, whole, rows.transpose(), whole, 1.0, Par::Seq);
}

/// The orthonormal directions in z that hold most of the variance of root · transform, and the
/// share that they lose: at `most` so many, and no more than leave a `spare` share.
/// Each group of states counts equally, so units do not matter.
pub fn leading(
    root: &Block,
    transform: Option<&Block>,
    groups: &[u32],
    (most, spare): (usize, f64),
) -> Result<(Block, f64), Failure> {
    let mut gram = gram(root, &weighted_rows(root, groups));
    if let Some(transform) = transform {
        gram = Block::of(transform.view().transpose()).times(gram.times(transform.view()).view());
    }
    let parts = gram.view().is_all_finite().then(|| gram.view().self_adjoint_eigen(Side::Lower));
    let parts = parts.and_then(Result::ok).ok_or(Failure)?;
    let values = Vec::from_iter((0..gram.rows).rev().map(|i| parts.S()[i].max(0.0)));
    let lost = |rank: usize| values[rank..].iter().sum::<f64>() / values.iter().sum::<f64>();
    let is_needed = |&rank: &usize| values[rank] > SPENT * values[0] && lost(rank) > spare;
    let rank = (0..most.min(gram.rows)).take_while(is_needed).count();
    Ok((Block::of(parts.U().reverse_cols().subcols(0, rank)), lost(rank).max(0.0)))
}

/// The rows that stand for the root, each with the factor that gives its group a total variance of
/// one. Of a group with far more states than there are columns, an even sample is enough.
fn weighted_rows(root: &Block, groups: &[u32]) -> Vec<(usize, f64)> {
    const GOLDEN: f64 = 0.618_033_988_749_895;
    let mut counts = vec![0.0; groups.iter().max().map_or(0, |&last| last as usize + 1)];
    groups.iter().for_each(|&group| counts[group as usize] += 1.0);
    let (enough, mut turns) = (32.0 * root.width.max(256) as f64, vec![0.0; counts.len()]);
    let is_taken = |&i: &usize| {
        let (turn, count) = (&mut turns[groups[i] as usize], counts[groups[i] as usize]);
        *turn += GOLDEN - f64::from(*turn + GOLDEN >= 1.0);
        *turn * count < enough
    };
    let (rows, mut totals) =
        (Vec::from_iter((0..root.rows).filter(is_taken)), vec![0.0; counts.len()]);
    rows.iter().for_each(|&i| totals[groups[i] as usize] += block::dot(root.row(i), root.row(i)));
    let weight = |total: f64| if total > 0.0 { total.sqrt().recip() } else { 0.0 };
    rows.into_iter().map(|i| (i, weight(totals[groups[i] as usize]))).collect()
}

fn gram(root: &Block, rows: &[(usize, f64)]) -> Block {
    const SUMS: usize = 8;
    const ROWS: usize = 256;
    let (width, length) = (root.width, rows.len().div_ceil(SUMS).max(PART));
    let sum = |rows: &[(usize, f64)]| {
        let (mut sum, mut scaled) = (Mat::zeros(width, width), Block::zeros(ROWS, width));
        for rows in rows.chunks(ROWS) {
            for (i, &(row, weight)) in rows.iter().enumerate() {
                scaled
                    .row_mut(i)
                    .iter_mut()
                    .zip(root.row(row))
                    .for_each(|(out, value)| *out = weight * value);
            }
            add_products(&mut sum, scaled.view().subrows(0, rows.len()).transpose());
        }
        sum
    };
    let sums: Vec<Mat<f64>> = rows.par_chunks(length).map(sum).collect();
    Block::from_fn(width, width, |i, j| sums.iter().map(|sum| sum[(i.max(j), i.min(j))]).sum())
}

/// From two squares for each state: the size of the first against the second, in the group where
/// that is largest. It is infinite if either is not a number.
pub fn relative_size(groups: &[u32], squares: impl Fn(usize) -> [f64; 2]) -> f64 {
    let mut sums = vec![[0.0; 2]; groups.iter().max().map_or(0, |&last| last as usize + 1)];
    for (state, &group) in groups.iter().enumerate() {
        block::add(&mut sums[group as usize], 1.0, &squares(state));
    }
    let ratios = sums.into_iter().filter(|sum| sum[0] != 0.0).map(|[own, other]| own / other);
    ratios
        .map(|ratio| if ratio.is_nan() { f64::INFINITY } else { ratio.sqrt() })
        .fold(0.0, f64::max)
}
