//! The LU factors of a band matrix, applied to the rows of a dense one.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::band::{Band, Reach};
use crate::kernel::{Product, Rows, Weights, load, mix, mix_many, mix_rows, padded, vectorized};
use crate::matrix::Matrix;

/// Columns are solved in strips whose rows within the band hold so many numbers, and so stay in the
/// nearest cache. A strip has this many columns at least.
const CACHED: usize = 3072;
const NARROWEST: usize = 64;

/// The rows of a wide band that are solved together.
const TOGETHER: usize = 4;

/// Gaussian elimination with row exchanges. The band holds minus the multipliers below its
/// diagonal, the pivots' reciprocals on it, and minus the rows over their pivots above it.
#[derive(Default)]
pub struct Factors {
    pub band: Band,
    exchanges: Vec<usize>,
    /// How far the upper factor reaches, fill included.
    above: usize,
    is_exchanged: bool,
    /// With no exchanges, as linear elements on a line give.
    is_tridiagonal: bool,
    scales: Vec<f64>,
    /// The sum of the sizes of all that went into each entry.
    bulk: Vec<f64>,
}

impl Factors {
    /// Clears `band`, with room for fill, to take a matrix of this reach.
    pub fn reset(&mut self, size: usize, reach: Reach) {
        self.band.reset(size, Reach { above: reach.above + reach.below, ..reach });
        self.above = reach.above;
    }

    /// False if a pivot is lost in the rounding of its own terms, a test that knows no units.
    pub fn factor(&mut self) -> bool {
        let Self { band, exchanges, scales, bulk, .. } = self;
        let (size, below, above) = (band.size, band.reach.below, self.above);
        bulk.clear();
        bulk.extend(band.values.iter().map(|value| value.abs()));
        scales.clear();
        let largest = |row: &[f64]| row.iter().fold(0.0, |a, &b| if b > a { b } else { a });
        scales.extend(bulk.chunks_exact(band.breadth() + 1).map(|row| 1.0 / largest(row)));
        exchanges.clear();
        let mut end = 0;
        for j in 0..size {
            let rows = j + 1..size.min(j + below + 1);
            let merit = |i: usize| band.get(i, j).abs() * scales[i];
            let best =
                rows.clone().fold(j, |best, i| if merit(i) > merit(best) { i } else { best });
            exchanges.push(best);
            end = end.max(size.min(best + above + 1));
            self.above = self.above.max(end - j - 1);
            let pivot_row = band.place(j, 0);
            if best != j {
                let other = band.place(best, 0);
                scales.swap(j, best);
                for k in j..end {
                    band.values.swap(pivot_row + k, other + k);
                    bulk.swap(pivot_row + k, other + k);
                }
            }
            let pivot = band.values[pivot_row + j];
            if pivot.abs() <= 4.0 * size as f64 * f64::EPSILON * bulk[pivot_row + j] {
                return false;
            }
            let reciprocal = 1.0 / pivot;
            for i in rows {
                let row = band.place(i, 0);
                let multiplier = -band.values[row + j] * reciprocal;
                band.values[row + j] = multiplier;
                for k in j + 1..end {
                    let term = multiplier * band.values[pivot_row + k];
                    band.values[row + k] += term;
                    bulk[row + k] += term.abs();
                }
            }
            band.values[pivot_row + j] = reciprocal;
            band.values[pivot_row + j + 1..pivot_row + end]
                .iter_mut()
                .for_each(|u| *u *= -reciprocal);
        }
        self.is_exchanged = !exchanges.iter().copied().eq(0..size);
        self.is_tridiagonal = size > 1 && (below, above) == (1, 1) && !self.is_exchanged;
        true
    }

    /// x ← L⁻¹ x, or L⁻ᵀ x, in the first `width` columns.
    pub fn solve(&self, transposed: bool, x: &mut Matrix, width: usize) {
        let (stride, x) = (x.stride, x.data_mut());
        if self.is_tridiagonal {
            return vectorized!(simd => self.chase(simd, transposed, x, stride, width));
        }
        let strip = padded(CACHED / (self.band.reach.below.max(self.above) + 1)).max(NARROWEST);
        for first in (0..width).step_by(strip) {
            let (x, width) = (&mut x[first..], strip.min(width - first));
            if !self.is_exchanged && self.band.reach.below.min(self.above) >= 2 * TOGETHER {
                self.sweep_blocks(transposed, x, stride, width)
            } else if transposed {
                vectorized!(simd => self.sweep_transposed(simd, x, stride, width))
            } else {
                vectorized!(simd => self.sweep(simd, x, stride, width))
            }
        }
    }

    /// x ← L⁻¹ x for one vector.
    pub fn solve_one(&self, x: &mut [f64]) {
        let band = &self.band;
        for (j, &other) in self.exchanges.iter().enumerate() {
            let value = x[other];
            x.swap(j, other);
            let below = j + 1..band.size.min(j + band.reach.below + 1);
            below.for_each(|i| x[i] += band.get(i, j) * value);
        }
        for i in (0..band.size).rev() {
            let row = &band.values[band.place(i, i)..][..=self.above];
            let later = row[1..].iter().zip(&x[i + 1..]).rev();
            x[i] = later.fold(row[0] * x[i], |sum, (weight, value)| sum + weight * value);
        }
    }

    /// Solves a few columns at a time, which stay in the nearest cache for the way back.
    #[inline(always)]
    fn chase<S: Simd>(
        &self,
        simd: S,
        transposed: bool,
        x: &mut [f64],
        stride: usize,
        width: usize,
    ) {
        let (lanes, mut column) = (S::f64s::LEN, 0);
        while column + 4 * lanes <= width {
            self.chase_columns::<S, 4>(simd, transposed, &mut x[column..], stride);
            column += 4 * lanes;
        }
        while column + 2 * lanes <= width {
            self.chase_columns::<S, 2>(simd, transposed, &mut x[column..], stride);
            column += 2 * lanes;
        }
        if column < width {
            self.chase_columns::<S, 1>(simd, transposed, &mut x[column..], stride);
        }
    }

    #[inline(always)]
    fn chase_columns<S: Simd, const V: usize>(
        &self,
        simd: S,
        transposed: bool,
        x: &mut [f64],
        stride: usize,
    ) {
        // Each row of the band: the multiplier, the pivot, the entry above, and room for fill.
        let (lanes, band) = (S::f64s::LEN, self.band.values.as_chunks::<4>().0);
        let (mut last, mut carried) = ([S::f64s::splat(simd, 0.0); V], 0.0);
        for (i, &[lower, _, upper, _]) in band.iter().enumerate() {
            let (row, weight) =
                (&mut x[i * stride..][..V * lanes], if transposed { carried } else { lower });
            for v in 0..V {
                last[v] = last[v].mul_add(weight, load(simd, row, v * lanes));
                last[v].store_slice(&mut row[v * lanes..][..lanes]);
            }
            carried = upper;
        }
        carried = 0.0;
        for (i, &[lower, pivot, upper, _]) in band.iter().enumerate().rev() {
            let (row, weight) =
                (&mut x[i * stride..][..V * lanes], if transposed { carried } else { upper });
            for v in 0..V {
                last[v] = last[v].mul_add(weight, load(simd, row, v * lanes) * pivot);
                last[v].store_slice(&mut row[v * lanes..][..lanes]);
            }
            carried = lower;
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(&self, simd: S, x: &mut [f64], stride: usize, width: usize) {
        let band = &self.band;
        if self.is_exchanged {
            for j in 0..band.size - 1 {
                self.exchange(j, x, stride, width);
                let (done, rest) = x.split_at_mut((j + 1) * stride);
                for i in j + 1..band.size.min(j + band.reach.below + 1) {
                    let row = &mut rest[(i - j - 1) * stride..][..width];
                    mix(simd, row, 1.0, band.get(i, j), &done[j * stride..]);
                }
            }
        } else {
            self.eliminate(simd, false, x, stride, width);
        }
        for i in (0..band.size).rev() {
            self.substitute(simd, false, i, x, stride, width);
        }
    }

    #[inline(always)]
    fn sweep_transposed<S: Simd>(&self, simd: S, x: &mut [f64], stride: usize, width: usize) {
        self.eliminate(simd, true, x, stride, width);
        for j in (0..self.band.size).rev() {
            self.substitute(simd, true, j, x, stride, width);
            self.exchange(j, x, stride, width);
        }
    }

    /// A few rows at a time share the loads of the finished ones. Their weights then reach a little
    /// past the band, into the room for fill, which holds zeros if no rows were exchanged.
    fn sweep_blocks(&self, transposed: bool, x: &mut [f64], stride: usize, width: usize) {
        let (band, size) = (&self.band, self.band.size);
        let take = |x: &mut [f64], rows: Range<usize>, done: Range<usize>| {
            let Ok([out, data]) = x.get_disjoint_mut(
                [&rows, &done].map(|own| own.start * stride..(own.end - 1) * stride + width),
            ) else {
                unreachable!("no row takes from itself")
            };
            let row = if transposed { 1 } else { band.breadth() };
            let weights = Weights { row, ..band.line(transposed, rows.start, done.start) };
            Product {
                keep: 1.0,
                weights,
                sources: Rows { data, stride },
                terms: done.len(),
                width,
            }
            .onto(out, stride, rows.len());
        };
        let (below, above) = (band.reach.below, self.above);
        let (before, after) = if transposed { (above, below) } else { (below, above) };
        let blocks = (0..size).step_by(TOGETHER).map(|first| (first, size.min(first + TOGETHER)));
        for (first, end) in blocks.clone() {
            if first > 0 {
                take(x, first..end, first.saturating_sub(before)..first);
            }
            (first + 1..end).for_each(|i| take(x, i..i + 1, first..i));
        }
        for (first, end) in blocks.rev() {
            vectorized!(simd => for i in first..end {
                mix_many(simd, &mut x[i * stride..][..width], band.get(i, i), [], []);
            });
            if end < size {
                take(x, first..end, end..size.min(end + after));
            }
            (first..end - 1).rev().for_each(|i| take(x, i..i + 1, i + 1..end));
        }
    }

    /// Takes the earlier rows out of each row in turn.
    #[inline(always)]
    fn eliminate<S: Simd>(
        &self,
        simd: S,
        transposed: bool,
        x: &mut [f64],
        stride: usize,
        width: usize,
    ) {
        let reach = if transposed { self.above } else { self.band.reach.below };
        for i in 1..self.band.size {
            let (first, (done, row)) = (i.saturating_sub(reach), x.split_at_mut(i * stride));
            let weights = self.band.line(transposed, i, first);
            let sources = Rows { data: &done[first * stride..], stride };
            mix_rows(simd, &mut row[..width], 1.0, weights, sources, i - first);
        }
    }

    /// Divides row `i` by its pivot and takes the later rows out of it.
    #[inline(always)]
    fn substitute<S: Simd>(
        &self,
        simd: S,
        transposed: bool,
        i: usize,
        x: &mut [f64],
        stride: usize,
        width: usize,
    ) {
        let band = &self.band;
        let terms = (band.size - i - 1).min(if transposed { band.reach.below } else { self.above });
        let (rows, later) = x.split_at_mut(x.len().min((i + 1) * stride));
        let (weights, sources) = (band.line(transposed, i, i + 1), Rows { data: later, stride });
        mix_rows(simd, &mut rows[i * stride..][..width], band.get(i, i), weights, sources, terms);
    }

    #[inline(always)]
    fn exchange(&self, j: usize, x: &mut [f64], stride: usize, width: usize) {
        if self.exchanges[j] != j {
            let (upper, lower) = x.split_at_mut(self.exchanges[j] * stride);
            upper[j * stride..][..width].swap_with_slice(&mut lower[..width]);
        }
    }
}
