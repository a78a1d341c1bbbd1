//! The vector kernels. Widths and strides are multiples of `LANES`.

#![expect(clippy::needless_range_loop, reason = "plain loops keep the vectors in registers")]

use fearless_simd::{f64x8, prelude::*};

pub const LANES: usize = 8;

#[inline(always)]
pub fn padded(count: usize) -> usize {
    (count + LANES - 1) & !(LANES - 1)
}

/// Rows that lie `stride` apart.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub data: &'a [f64],
    pub stride: usize,
}

/// The weight of term t in row i is at `i * row + t * term`.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub data: &'a [f64],
    pub row: usize,
    pub term: usize,
}

impl<'a> Rows<'a> {
    /// Row `i` and all that follows it.
    #[inline(always)]
    pub fn row(self, i: usize) -> &'a [f64] {
        &self.data[i * self.stride..]
    }

    /// The part from row `i` and column `j` on.
    #[inline(always)]
    pub fn from(self, i: usize, j: usize) -> Self {
        Self { data: &self.data[(i * self.stride + j).min(self.data.len())..], ..self }
    }

    #[inline(always)]
    pub fn weights(self) -> Weights<'a> {
        Weights { data: self.data, row: self.stride, term: 1 }
    }

    #[inline(always)]
    pub fn transposed(self) -> Weights<'a> {
        Weights { data: self.data, row: 1, term: self.stride }
    }
}

impl<'a> Weights<'a> {
    #[inline(always)]
    pub fn across(data: &'a [f64]) -> Self {
        Self { data, row: 0, term: 1 }
    }
}

/// out ← keep · out + weights · sources, over `terms` sources and `width` columns.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub keep: f64,
    pub weights: Weights<'a>,
    pub sources: Rows<'a>,
    pub terms: usize,
    pub width: usize,
}

impl Product<'_> {
    pub fn onto(&self, out: &mut [f64], stride: usize, rows: usize) {
        vectorized!(simd => {
            let mut first = 0;
            while !is_widest(simd) && first + 6 <= rows && first + 8 != rows {
                self.strip::<_, 6>(simd, out, stride, first);
                first += 6;
            }
            while first + 4 <= rows {
                self.strip::<_, 4>(simd, out, stride, first);
                first += 4;
            }
            for row in first..rows {
                self.strip::<_, 1>(simd, out, stride, row);
            }
        })
    }

    /// The `M` rows from `first` on.
    #[inline(always)]
    fn strip<S: Simd, const M: usize>(
        &self,
        simd: S,
        out: &mut [f64],
        stride: usize,
        first: usize,
    ) {
        let lanes = S::f64s::LEN;
        let mut column = 0;
        while (M == 1 || is_widest(simd)) && column + 4 * lanes <= self.width {
            self.tile::<S, M, 4>(simd, out, stride, first, column);
            column += 4 * lanes;
        }
        while column + 2 * lanes <= self.width {
            self.tile::<S, M, 2>(simd, out, stride, first, column);
            column += 2 * lanes;
        }
        if is_widest(simd) && column < self.width {
            self.tile::<S, M, 1>(simd, out, stride, first, column);
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const M: usize, const V: usize>(
        &self,
        simd: S,
        out: &mut [f64],
        stride: usize,
        first: usize,
        column: usize,
    ) {
        let lanes = S::f64s::LEN;
        let mut sums = [[S::f64s::splat(simd, 0.0); V]; M];
        if self.keep != 0.0 {
            for m in 0..M {
                let row = &out[(first + m) * stride + column..][..V * lanes];
                for v in 0..V {
                    sums[m][v] = load(simd, row, v * lanes) * self.keep;
                }
            }
        }
        self.accumulate(simd, &mut sums, first, column);
        for m in 0..M {
            let row = &mut out[(first + m) * stride + column..][..V * lanes];
            for v in 0..V {
                sums[m][v].store_slice(&mut row[v * lanes..][..lanes]);
            }
        }
    }

    /// Adds the tile of weights · sources that starts at this row and column.
    #[inline(always)]
    #[expect(unsafe_code, reason = "a bounds check for each weight halves the speed")]
    pub fn accumulate<S: Simd, const M: usize, const V: usize>(
        &self,
        simd: S,
        sums: &mut [[S::f64s; V]; M],
        first: usize,
        column: usize,
    ) {
        let (lanes, Self { weights, sources, .. }) = (S::f64s::LEN, self);
        let Some(last) = self.terms.checked_sub(1) else { return };
        let values = &sources.data[column..][..last * sources.stride + V * lanes];
        let factors = &weights.data[first * weights.row..];
        let factors = &factors[..=(M - 1) * weights.row + last * weights.term];
        for term in 0..self.terms {
            let at = term * sources.stride;
            // SAFETY: both indices grow with `term` and `m`, and the slices were cut to the last.
            let source = unsafe { values.get_unchecked(at..at + V * lanes) };
            for m in 0..M {
                let weight =
                    unsafe { *factors.get_unchecked(m * weights.row + term * weights.term) };
                for v in 0..V {
                    sums[m][v] = load(simd, source, v * lanes).mul_add(weight, sums[m][v]);
                }
            }
        }
    }
}

/// Only the widest vectors come with enough registers for sixteen sums.
#[inline(always)]
fn is_widest<S: Simd>(_: S) -> bool {
    S::f64s::LEN == LANES
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, row: &[f64], at: usize) -> S::f64s {
    S::f64s::from_slice(simd, &row[at..][..S::f64s::LEN])
}

/// Runs `work`, which must be inlined, with the widest vectors that the processor has.
macro_rules! vectorized {
    ($simd:pat => $work:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $work)
    };
}
pub(crate) use vectorized;

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    lanewise(simd, a, b).reduce_sum()
}

/// A dot product before its lanes are summed. The shorter side sets the length.
#[inline(always)]
pub fn lanewise<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64x8<S> {
    let (a, b) = (a.as_chunks::<LANES>().0, b.as_chunks::<LANES>().0);
    let mut sum = f64x8::splat(simd, 0.0);
    for i in 0..a.len().min(b.len()) {
        sum = f64x8::load_array(simd, a[i]).mul_add(f64x8::load_array(simd, b[i]), sum);
    }
    sum
}

/// out ← keep · out + weight · source, where a `keep` of zero clears whatever was there.
#[inline(always)]
pub fn mix<S: Simd>(simd: S, out: &mut [f64], keep: f64, weight: f64, source: &[f64]) {
    mix_many(simd, out, keep, [weight], [source]);
}

#[inline(always)]
pub fn mix_many<S: Simd, const T: usize>(
    simd: S,
    out: &mut [f64],
    keep: f64,
    weights: [f64; T],
    sources: [&[f64]; T],
) {
    let out = out.as_chunks_mut::<LANES>().0;
    let mut vectors = [&[][..]; T];
    for t in 0..T {
        vectors[t] = &sources[t].as_chunks::<LANES>().0[..out.len()];
    }
    for i in 0..out.len() {
        let mut sum = f64x8::splat(simd, 0.0);
        if keep != 0.0 {
            sum = f64x8::load_array(simd, out[i]) * keep;
        }
        for t in 0..T {
            sum = f64x8::load_array(simd, vectors[t][i]).mul_add(weights[t], sum);
        }
        sum.store_array(&mut out[i]);
    }
}

/// One row of a `Product`, quick for a few terms.
#[inline(always)]
pub fn mix_rows<S: Simd>(
    simd: S,
    out: &mut [f64],
    keep: f64,
    weights: Weights,
    rows: Rows,
    terms: usize,
) {
    let w = |t: usize| weights.data[t * weights.term];
    match terms {
        0 => mix_many(simd, out, keep, [], []),
        1 => mix_many(simd, out, keep, [w(0)], [rows.row(0)]),
        2 => mix_many(simd, out, keep, [w(0), w(1)], [rows.row(0), rows.row(1)]),
        3 => mix_many(simd, out, keep, [w(0), w(1), w(2)], [rows.row(0), rows.row(1), rows.row(2)]),
        _ => Product { keep, weights, sources: rows, terms, width: out.len() }
            .strip::<S, 1>(simd, out, 0, 0),
    }
}

/// out ← probe · rows
#[inline(always)]
pub fn gather<S: Simd>(simd: S, out: &mut [f64], probe: &[(usize, f64)], rows: Rows) {
    if probe.is_empty() {
        out.fill(0.0);
    }
    let (mut keep, (fours, rest)) = (0.0, probe.as_chunks());
    for &[a, b, c, d] in fours {
        let sources = [rows.row(a.0), rows.row(b.0), rows.row(c.0), rows.row(d.0)];
        mix_many(simd, out, keep, [a.1, b.1, c.1, d.1], sources);
        keep = 1.0;
    }
    for &(i, weight) in rest {
        mix(simd, out, keep, weight, rows.row(i));
        keep = 1.0;
    }
}

/// probe · vector
#[inline(always)]
pub fn sample(probe: &[(usize, f64)], vector: &[f64]) -> f64 {
    let mut sum = 0.0;
    for &(i, weight) in probe {
        sum += weight * vector[i];
    }
    sum
}

/// A square of the processor's own vectors. Only as many as each has lanes are used.
type Block<S> = [<S as Simd>::f64s; LANES];

#[inline(always)]
fn load_transposed<S: Simd>(simd: S, data: &[f64], stride: usize) -> Block<S> {
    let (lanes, mut block) = (S::f64s::LEN, [S::f64s::splat(simd, 0.0); LANES]);
    for i in 0..lanes {
        block[i] = load(simd, data, i * stride);
    }
    for _ in 0..lanes.ilog2() {
        let before = block;
        for i in 0..lanes / 2 {
            (block[2 * i], block[2 * i + 1]) = before[i].interleave(before[i + lanes / 2]);
        }
    }
    block
}

#[inline(always)]
fn store<S: Simd>(_: S, block: Block<S>, data: &mut [f64], stride: usize) {
    for i in 0..S::f64s::LEN {
        block[i].store_slice(&mut data[i * stride..][..S::f64s::LEN]);
    }
}

#[inline(always)]
pub fn lanes<S: Simd>(_: S) -> usize {
    S::f64s::LEN
}

/// Transposes the leading square of `side` rows in place.
pub fn transpose(data: &mut [f64], stride: usize, side: usize) {
    vectorized!(simd => for i in (0..side).step_by(lanes(simd)) {
        for j in (0..i + 1).step_by(lanes(simd)) {
            let lower = load_transposed(simd, &data[i * stride + j..], stride);
            let upper = load_transposed(simd, &data[j * stride + i..], stride);
            store(simd, upper, &mut data[i * stride + j..], stride);
            store(simd, lower, &mut data[j * stride + i..], stride);
        }
    })
}

/// Makes the leading square symmetric, from the blocks on and above its diagonal. No reading damps
/// an antisymmetric rounding error, so an unstable step would grow it without bound.
pub fn symmetrize(data: &mut [f64], stride: usize, side: usize) {
    vectorized!(simd => for i in (0..side).step_by(lanes(simd)) {
        for j in (0..i).step_by(lanes(simd)) {
            let block = load_transposed(simd, &data[j * stride + i..], stride);
            store(simd, block, &mut data[i * stride + j..], stride);
        }
        let mut block = load_transposed(simd, &data[i * stride + i..], stride);
        for k in 0..lanes(simd) {
            block[k] = (block[k] + load(simd, data, (i + k) * stride + i)) * 0.5;
        }
        store(simd, block, &mut data[i * stride + i..], stride);
    })
}
