//! The arithmetic of a pass. A block holds one stream of one layer at a group of points, as
//! `[neuron][point]`; a group fills two vectors.

#![expect(clippy::needless_range_loop, reason = "plain loops keep the vectors in registers")]

use fearless_simd::prelude::*;

use super::algebra::Product;
use crate::Real;
use crate::real::tanh;

type Vector<T, S> = <T as fearless_simd::SimdFloatElement>::Native<S>;

/// A slice whose length has been checked once, so that a loop need not check each access.
#[derive(Clone, Copy)]
struct Checked<'a, T>(&'a [T]);

impl<'a, T: Real> Checked<'a, T> {
    #[inline(always)]
    fn new(values: &'a [T], reach: usize) -> Self {
        Self(&values[..reach])
    }

    /// # Safety
    /// A whole vector must lie within the reach at this offset.
    #[inline(always)]
    #[expect(useless_ptr_null_checks, reason = "the optimiser loses sight of it in a loop")]
    unsafe fn vector<S: Simd>(self, simd: S, offset: usize) -> Vector<T, S> {
        // SAFETY: the caller's promise.
        let values = unsafe { self.0.get_unchecked(offset..offset + Vector::<T, S>::LEN) };
        // SAFETY: a reference is not null. Told so, the compiler drops a test from each load.
        unsafe { std::hint::assert_unchecked(!values.as_ptr().is_null()) };
        Vector::<T, S>::from_slice(simd, values)
    }
}

/// The weight of term t in row r is at `r * row + t * term`.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T> {
    pub values: &'a [T],
    pub row: usize,
    pub term: usize,
}

/// `out[r] = Σ_t matrix[r, t] source[t]`, for one block.
#[inline(always)]
pub(super) fn multiply<T: Real, S: Simd>(simd: S, matrix: Matrix<T>, source: &[T], out: &mut [T]) {
    let group = 2 * Vector::<T, S>::LEN;
    let (rows, mut first) = (out.len() / group, 0);
    while first < rows {
        let (own, out) = (
            Matrix { values: &matrix.values[first * matrix.row..], ..matrix },
            &mut out[first * group..],
        );
        // Fewer than four rows leave the multipliers idle, so the last tiles share what remains.
        first += match rows - first {
            1 | 2 => multiply_tile::<T, S, 1>(simd, own, source, out),
            3 => multiply_tile::<T, S, 3>(simd, own, source, out),
            4 | 7 | 8 => multiply_tile::<T, S, 4>(simd, own, source, out),
            left if left % 6 != 0 => multiply_tile::<T, S, 5>(simd, own, source, out),
            _ => multiply_tile::<T, S, 6>(simd, own, source, out),
        };
    }
}

#[inline(always)]
fn multiply_tile<T: Real, S: Simd, const M: usize>(
    simd: S,
    matrix: Matrix<T>,
    source: &[T],
    out: &mut [T],
) -> usize {
    let lanes = Vector::<T, S>::LEN;
    let terms = source.len() / (2 * lanes);
    assert!(terms > 0 && (M - 1) * matrix.row + (terms - 1) * matrix.term < matrix.values.len());
    let mut sums = [[Vector::<T, S>::splat(simd, T::of(0.0)); 2]; M];
    let mut weights = matrix.values.as_ptr();
    for pair in source.chunks_exact(2 * lanes) {
        let low = Vector::<T, S>::from_slice(simd, &pair[..lanes]);
        let high = Vector::<T, S>::from_slice(simd, &pair[lanes..]);
        for m in 0..M {
            // SAFETY: the assertion covers the last row at the last term.
            let weight = Vector::<T, S>::splat(simd, unsafe { *weights.add(m * matrix.row) });
            sums[m] = [weight.mul_add(low, sums[m][0]), weight.mul_add(high, sums[m][1])];
        }
        weights = weights.wrapping_add(matrix.term);
    }
    let out = &mut out[..2 * M * lanes];
    for m in 0..M {
        sums[m][0].store_slice(&mut out[2 * m * lanes..][..lanes]);
        sums[m][1].store_slice(&mut out[(2 * m + 1) * lanes..][..lanes]);
    }
    M
}

/// Consecutive blocks of a layer of this width.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'a, T> {
    pub values: &'a [T],
    pub width: usize,
}

/// `sums[r][t] += Σ left[r] right[t]` over all blocks, with a vector of lanes for each sum.
#[inline(always)]
pub(super) fn correlate<T: Real, S: Simd>(
    simd: S,
    left: Blocks<T>,
    right: Blocks<T>,
    sums: &mut [T],
) {
    let mut row = 0;
    while row < left.width {
        row += match left.width - row {
            1..=3 => correlate_rows::<T, S, 1, 5>(simd, left, right, sums, row),
            left_over if left_over % 5 != 0 => {
                correlate_rows::<T, S, 4, 2>(simd, left, right, sums, row)
            }
            _ => correlate_rows::<T, S, 5, 2>(simd, left, right, sums, row),
        };
    }
}

#[inline(always)]
fn correlate_rows<T: Real, S: Simd, const M: usize, const N: usize>(
    simd: S,
    left: Blocks<T>,
    right: Blocks<T>,
    sums: &mut [T],
    row: usize,
) -> usize {
    let whole = right.width / N * N;
    for term in (0..whole).step_by(N) {
        correlate_tile::<T, S, M, N>(simd, left, right, sums, [row, term]);
    }
    for term in whole..right.width {
        correlate_tile::<T, S, M, 1>(simd, left, right, sums, [row, term]);
    }
    M
}

#[inline(always)]
fn correlate_tile<T: Real, S: Simd, const M: usize, const N: usize>(
    simd: S,
    left: Blocks<T>,
    right: Blocks<T>,
    sums: &mut [T],
    [row, term]: [usize; 2],
) {
    let lanes = Vector::<T, S>::LEN;
    let group = 2 * lanes;
    assert!(row + M <= left.width && term + N <= right.width);
    let at = |m: usize| ((row + m) * right.width + term) * lanes;
    let mut tile = [[Vector::<T, S>::splat(simd, T::of(0.0)); N]; M];
    let (mut a, mut b) = (left.values, right.values);
    while a.len() >= left.width * group && b.len() >= right.width * group {
        for half in [0, lanes] {
            let mut columns = tile[0];
            for n in 0..N {
                // SAFETY: the tile lies within a block, and a whole block remains.
                columns[n] = unsafe { Checked(b).vector(simd, (term + n) * group + half) };
            }
            for m in 0..M {
                // SAFETY: as above.
                let x = unsafe { Checked(a).vector(simd, (row + m) * group + half) };
                for n in 0..N {
                    tile[m][n] = x.mul_add(columns[n], tile[m][n]);
                }
            }
        }
        (a, b) = (&a[left.width * group..], &b[right.width * group..]);
    }
    for m in 0..M {
        let sums = &mut sums[at(m)..][..N * lanes];
        for n in 0..N {
            let sum = &mut sums[n * lanes..][..lanes];
            (Vector::<T, S>::from_slice(simd, sum) + tile[m][n]).store_slice(sum);
        }
    }
}

/// `out = constant + Σ products`, of streams whose blocks are each as long as `out`.
#[inline(always)]
pub(super) fn combine<T: Real, S: Simd>(
    simd: S,
    products: &[Product],
    factors: [&[T]; 2],
    constant: f64,
    out: &mut [T],
) {
    let mut start = Some(constant);
    for products in products.chunks(3) {
        match products.len() {
            1 => combine_some::<T, S, 1>(simd, products, factors, start.take(), out),
            2 => combine_some::<T, S, 2>(simd, products, factors, start.take(), out),
            _ => combine_some::<T, S, 3>(simd, products, factors, start.take(), out),
        }
    }
}

#[inline(always)]
fn combine_some<T: Real, S: Simd, const N: usize>(
    simd: S,
    products: &[Product],
    [left, right]: [&[T]; 2],
    start: Option<f64>,
    out: &mut [T],
) {
    let (lanes, size) = (Vector::<T, S>::LEN, out.len());
    let constant = Vector::<T, S>::splat(simd, T::of(start.unwrap_or(0.0)));
    let mut terms = [(constant, Checked(left), Checked(right)); N];
    for n in 0..N {
        let Product { coefficient, streams: [i, j] } = products[n];
        let (a, b) =
            (Checked::new(&left[i * size..], size), Checked::new(&right[j * size..], size));
        terms[n] = (Vector::<T, S>::splat(simd, T::of(coefficient)), a, b);
    }
    for (index, out) in out.chunks_exact_mut(lanes).enumerate() {
        let mut sum =
            if start.is_some() { constant } else { Vector::<T, S>::from_slice(simd, out) };
        for (coefficient, a, b) in terms {
            // SAFETY: both reach as far as `out`.
            let (a, b) = unsafe { (a.vector(simd, index * lanes), b.vector(simd, index * lanes)) };
            sum = (coefficient * a).mul_add(b, sum);
        }
        sum.store_slice(out);
    }
}

/// `out = tanh(source + bias)`, with a bias for each neuron.
#[inline(always)]
pub(super) fn squash<T: Real, S: Simd>(simd: S, source: &[T], biases: &[T], out: &mut [T]) {
    let lanes = Vector::<T, S>::LEN;
    let neurons = source.chunks_exact(2 * lanes).zip(out.chunks_exact_mut(2 * lanes));
    for ((source, out), &bias) in neurons.zip(biases) {
        for half in [0, lanes] {
            let z = Vector::<T, S>::from_slice(simd, &source[half..][..lanes]) + bias;
            tanh::<T, S>(simd, z).store_slice(&mut out[half..][..lanes]);
        }
    }
}

/// Adds each neuron's values in a block to its vector of lanes in `sums`.
#[inline(always)]
pub(super) fn fold_onto<T: Real, S: Simd>(simd: S, block: &[T], sums: &mut [T]) {
    let lanes = Vector::<T, S>::LEN;
    for (pair, sum) in block.chunks_exact(2 * lanes).zip(sums.chunks_exact_mut(lanes)) {
        let low = Vector::<T, S>::from_slice(simd, &pair[..lanes]);
        let high = Vector::<T, S>::from_slice(simd, &pair[lanes..]);
        (Vector::<T, S>::from_slice(simd, sum) + low + high).store_slice(sum);
    }
}

/// Adds the lanes of each vector in `sums` to one of `totals`, and clears them.
#[inline(always)]
pub(super) fn drain_lanes<T: Real, S: Simd>(simd: S, sums: &mut [T], totals: &mut [T]) {
    for (sum, total) in sums.chunks_exact_mut(Vector::<T, S>::LEN).zip(totals) {
        *total += Vector::<T, S>::from_slice(simd, sum).reduce_sum();
        sum.fill(T::of(0.0));
    }
}

/// `out[r][t][point] = Σ_stream left[r] right[t]`, with no sum over the points. The points of one
/// pair (r, t) lie `stride` after those of the pair before.
#[inline(always)]
pub(super) fn outer<T: Real, S: Simd>(
    simd: S,
    [left, right]: [Blocks<T>; 2],
    streams: usize,
    out: &mut [T],
    stride: usize,
) {
    let lanes = Vector::<T, S>::LEN;
    let group = 2 * lanes;
    let [left_block, right_block] = [left.width * group, right.width * group];
    let groups = left.values.len() / (streams * left_block);
    let a = Checked::new(left.values, groups * streams * left_block);
    let b = Checked::new(right.values, groups * streams * right_block);
    for row in 0..left.width {
        for term in 0..right.width {
            let out = &mut out[(row * right.width + term) * stride..][..groups * group];
            for (index, out) in out.chunks_exact_mut(group).enumerate() {
                let mut sums = [Vector::<T, S>::splat(simd, T::of(0.0)); 2];
                for block in index * streams..(index + 1) * streams {
                    for half in 0..2 {
                        // SAFETY: the block is within the reach, and the neuron within the block.
                        let (x, y) = unsafe {
                            let x = a.vector(simd, block * left_block + row * group + half * lanes);
                            (x, b.vector(simd, block * right_block + term * group + half * lanes))
                        };
                        sums[half] = x.mul_add(y, sums[half]);
                    }
                }
                sums[0].store_slice(&mut out[..lanes]);
                sums[1].store_slice(&mut out[lanes..]);
            }
        }
    }
}
