//! The vector kernels. Widths and strides are multiples of `LANES`.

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
        // Only the widest vectors come with enough registers for sixteen sums.
        while (M == 1 || lanes == LANES) && column + 4 * lanes <= self.width {
            self.tile::<S, M, 4>(simd, out, stride, first, column);
            column += 4 * lanes;
        }
        while column + 2 * lanes <= self.width {
            self.tile::<S, M, 2>(simd, out, stride, first, column);
            column += 2 * lanes;
        }
        if lanes == LANES && column < self.width {
            self.tile::<S, M, 1>(simd, out, stride, first, column);
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops keep the sums in registers")]
    fn tile<S: Simd, const M: usize, const V: usize>(
        &self,
        simd: S,
        out: &mut [f64],
        stride: usize,
        first: usize,
        column: usize,
    ) {
        let (lanes, Self { weights, sources, .. }) = (S::f64s::LEN, self);
        let mut sums = [[S::f64s::splat(simd, 0.0); V]; M];
        if self.keep != 0.0 {
            for m in 0..M {
                let row = &out[(first + m) * stride + column..][..V * lanes];
                for v in 0..V {
                    sums[m][v] = load(simd, row, v * lanes) * self.keep;
                }
            }
        }
        for term in 0..self.terms {
            let source = &sources.data[term * sources.stride + column..][..V * lanes];
            for m in 0..M {
                let weight = weights.data[(first + m) * weights.row + term * weights.term];
                for v in 0..V {
                    sums[m][v] = load(simd, source, v * lanes).mul_add(weight, sums[m][v]);
                }
            }
        }
        for m in 0..M {
            let row = &mut out[(first + m) * stride + column..][..V * lanes];
            for v in 0..V {
                sums[m][v].store_slice(&mut row[v * lanes..][..lanes]);
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, row: &[f64], at: usize) -> S::f64s {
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
fn mix_many<S: Simd, const T: usize>(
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

type Block<S> = [f64x8<S>; LANES];

#[inline(always)]
fn load_transposed<S: Simd>(simd: S, data: &[f64], stride: usize) -> Block<S> {
    let mut block = [f64x8::splat(simd, 0.0); LANES];
    for i in 0..LANES {
        block[i] = f64x8::from_slice(simd, &data[i * stride..][..LANES]);
    }
    for _ in 0..LANES.ilog2() {
        let before = block;
        for i in 0..LANES / 2 {
            (block[2 * i], block[2 * i + 1]) = before[i].interleave(before[i + LANES / 2]);
        }
    }
    block
}

#[inline(always)]
fn store<S: Simd>(block: Block<S>, data: &mut [f64], stride: usize) {
    for i in 0..LANES {
        block[i].store_slice(&mut data[i * stride..][..LANES]);
    }
}

/// Transposes the leading square of `side` rows in place.
pub fn transpose(data: &mut [f64], stride: usize, side: usize) {
    vectorized!(simd => for i in (0..side).step_by(LANES) {
        for j in (0..=i).step_by(LANES) {
            let lower = load_transposed(simd, &data[i * stride + j..], stride);
            if j < i {
                let upper = load_transposed(simd, &data[j * stride + i..], stride);
                store(upper, &mut data[i * stride + j..], stride);
            }
            store(lower, &mut data[j * stride + i..], stride);
        }
    })
}

/// Makes the leading square symmetric, from the blocks on and above its diagonal. No reading damps
/// an antisymmetric rounding error, so an unstable step would grow it without bound.
pub fn symmetrize(data: &mut [f64], stride: usize, side: usize) {
    vectorized!(simd => for i in (0..side).step_by(LANES) {
        for j in (i..side).step_by(LANES) {
            let mut block = load_transposed(simd, &data[i * stride + j..], stride);
            if j == i {
                for k in 0..LANES {
                    let row = f64x8::from_slice(simd, &data[(i + k) * stride + i..][..LANES]);
                    block[k] = (block[k] + row) * 0.5;
                }
            }
            store(block, &mut data[j * stride + i..], stride);
        }
    })
}
