//! Band matrices and their LU factors, applied to the rows of a dense matrix.

use std::ops::Range;

use fearless_simd::Simd;

use crate::kernel::{LANES, Product, Rows, Weights, mix, mix_rows, padded, vectorized};
use crate::matrix::Matrix;

/// How far a matrix's entries lie below and above its diagonal.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub below: usize,
    pub above: usize,
}

impl Reach {
    pub fn max(self, other: Self) -> Self {
        Self { below: self.below.max(other.below), above: self.above.max(other.above) }
    }
}

/// The columns wanted in row i of a product: before `width` and before i + `margin`, and if `upper`
/// from i on. Both ends move out to whole vectors.
#[derive(Clone, Copy)]
pub struct Columns {
    pub upper: bool,
    pub margin: usize,
    pub width: usize,
}

#[derive(Default)]
pub struct Band {
    size: usize,
    reach: Reach,
    values: Vec<f64>,
}

impl Band {
    pub fn reset(&mut self, size: usize, reach: Reach) {
        (self.size, self.reach) = (size, reach);
        self.values.clear();
        self.values.resize(size * (self.breadth() + 1), 0.0);
    }

    /// The diagonals besides the main one, which is also how far an entry is from the one below it.
    #[inline(always)]
    pub fn breadth(&self) -> usize {
        self.reach.below + self.reach.above
    }

    #[inline(always)]
    fn place(&self, i: usize, j: usize) -> usize {
        i * self.breadth() + self.reach.below + j
    }

    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> f64 {
        self.values[self.place(i, j)]
    }

    #[inline(always)]
    pub fn entry(&mut self, i: usize, j: usize) -> &mut f64 {
        let place = self.place(i, j);
        &mut self.values[place]
    }

    #[inline(always)]
    fn around(&self, i: usize, before: usize, after: usize) -> Range<usize> {
        i.saturating_sub(before)..self.size.min(i + after + 1)
    }

    #[inline(always)]
    pub fn columns(&self, i: usize) -> Range<usize> {
        self.around(i, self.reach.below, self.reach.above)
    }

    /// Row `i`, or column `i` if `transposed`, from its entry `first` on.
    #[inline(always)]
    fn line(&self, transposed: bool, i: usize, first: usize) -> Weights<'_> {
        let (place, term) = if transposed {
            (self.place(first, i), self.breadth())
        } else {
            (self.place(i, first), 1)
        };
        Weights { data: &self.values[place.min(self.values.len())..], row: 0, term }
    }

    /// out ← A source, or Aᵀ source.
    pub fn multiply(&self, transposed: bool, source: &Matrix, out: &mut Matrix, columns: Columns) {
        let (sources, stride, out) = (source.rows(), out.stride, out.data_mut());
        if self.reach.below.min(self.reach.above) + 1 == self.size {
            let row = if transposed { 1 } else { self.breadth() };
            let weights = Weights { row, ..self.line(transposed, 0, 0) };
            let product =
                Product { keep: 0.0, weights, sources, terms: self.size, width: columns.width };
            return product.onto(out, stride, self.size);
        }
        vectorized!(simd => self.sweep(simd, transposed, sources, out, columns))
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        transposed: bool,
        sources: Rows,
        out: &mut [f64],
        columns: Columns,
    ) {
        let Reach { below, above } = self.reach;
        let (before, after) = if transposed { (above, below) } else { (below, above) };
        for i in 0..self.size {
            let first = if columns.upper { i - i % LANES } else { 0 };
            let row = &mut out[i * sources.stride..]
                [first..columns.width.min(padded(i + columns.margin))];
            let span = self.around(i, before, after);
            let rows = Rows { data: &sources.row(span.start)[first..], ..sources };
            mix_rows(simd, row, 0.0, self.line(transposed, i, span.start), rows, span.len());
        }
    }
}

/// Gaussian elimination with row exchanges. The band holds minus the multipliers below its
/// diagonal, the pivots' reciprocals on it, and minus the rows over their pivots above it.
#[derive(Default)]
pub struct Factors {
    pub band: Band,
    exchanges: Vec<usize>,
    /// How far the upper factor reaches, fill included.
    above: usize,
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
        true
    }

    /// x ← L⁻¹ x, or L⁻ᵀ x, in the first `width` columns.
    pub fn solve(&self, transposed: bool, x: &mut Matrix, width: usize) {
        let (stride, x) = (x.stride, x.data_mut());
        if transposed {
            vectorized!(simd => self.sweep_transposed(simd, x, stride, width))
        } else {
            vectorized!(simd => self.sweep(simd, x, stride, width))
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(&self, simd: S, x: &mut [f64], stride: usize, width: usize) {
        let band = &self.band;
        for j in 0..band.size {
            self.exchange(j, x, stride, width);
            let (done, rest) = x.split_at_mut((j + 1) * stride);
            for i in j + 1..band.size.min(j + band.reach.below + 1) {
                let row = &mut rest[(i - j - 1) * stride..][..width];
                mix(simd, row, 1.0, band.get(i, j), &done[j * stride..]);
            }
        }
        for i in (0..band.size).rev() {
            self.substitute(simd, false, i, x, stride, width);
        }
    }

    #[inline(always)]
    fn sweep_transposed<S: Simd>(&self, simd: S, x: &mut [f64], stride: usize, width: usize) {
        for i in 1..self.band.size {
            let first = i.saturating_sub(self.above);
            let (done, row) = x.split_at_mut(i * stride);
            let sources = Rows { data: &done[first * stride..], stride };
            mix_rows(
                simd,
                &mut row[..width],
                1.0,
                self.band.line(true, i, first),
                sources,
                i - first,
            );
        }
        for j in (0..self.band.size).rev() {
            self.substitute(simd, true, j, x, stride, width);
            self.exchange(j, x, stride, width);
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
        let (rows, later) = x.split_at_mut((i + 1) * stride);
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
