//! A S Aᵀ for a tridiagonal A, in one pass over S and with no transposition.

use fearless_simd::{f64x8, prelude::*};

use crate::band::Band;
use crate::kernel::{LANES, mix, mix_many, vectorized};
use crate::matrix::Matrix;

/// For each block of rows, the entries before, on and after the diagonal.
#[derive(Default)]
pub struct Stencil(Vec<[[f64; LANES]; 3]>);

impl Stencil {
    /// From a band that reaches one place each way, or from its transpose.
    pub fn fill(&mut self, band: &Band, transposed: bool) {
        self.0.clear();
        self.0.resize(band.size.div_ceil(LANES), Default::default());
        for i in 0..band.size {
            for j in band.columns(i) {
                let value = if transposed { band.get(j, i) } else { band.get(i, j) };
                self.0[i / LANES][j + 1 - i][i % LANES] = value;
            }
        }
    }

    /// [S | x] ← [A S Aᵀ | A x], in the blocks on and above the diagonal. With `whole`, `spare` is
    /// left with [S Aᵀ | x]. Otherwise three of its rows take turns, and stay in the cache.
    pub fn apply(&self, size: usize, state: &mut Matrix, spare: &mut Matrix, whole: bool) {
        let slot = |i: usize| if whole { i } else { i % 3 };
        vectorized!(simd => {
            self.spread(simd, state, 0, 0, spare.row_mut(0));
            for i in 0..size {
                let (block, lane, next) = (i / LANES, i % LANES, (i + 1).min(size - 1));
                self.spread(simd, state, next, if whole { 0 } else { block }, spare.row_mut(slot(next)));
                let ([before, own, after], first) = (&self.0[block], block * LANES);
                let row = |i: usize| &spare.row(slot(i))[first..];
                let sources = [row(i.saturating_sub(1)), row(i), row(next)];
                let weights = [before[lane], own[lane], after[lane]];
                mix_many(simd, &mut state.row_mut(i)[first..], 0.0, weights, sources);
            }
        })
    }

    /// Row `i` of [S Aᵀ | x], from the block `first` on.
    #[inline(always)]
    fn spread<S: Simd>(&self, simd: S, state: &Matrix, i: usize, first: usize, out: &mut [f64]) {
        let (start, square) = (first * LANES, self.0.len() * LANES);
        mix(simd, &mut out[square..], 0.0, 1.0, &state.row(i)[square..]);
        // What lies beside the row's ends has no weight.
        let (near, weights) = (state.shifted_row(i), &self.0[first..]);
        let shifted = |shift: usize| &near[start + shift..].as_chunks::<LANES>().0[..weights.len()];
        let sources = [shifted(0), shifted(1), shifted(2)];
        let out = &mut out[start..].as_chunks_mut::<LANES>().0[..weights.len()];
        for block in 0..weights.len() {
            let mut sum = f64x8::splat(simd, 0.0);
            for shift in 0..3 {
                let values = f64x8::load_array(simd, sources[shift][block]);
                sum = values.mul_add(f64x8::load_array(simd, weights[block][shift]), sum);
            }
            sum.store_array(&mut out[block]);
        }
    }
}
