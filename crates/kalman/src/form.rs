//! Quadratic forms zᵀ S z of a symmetric matrix, which take most of the smoother's time.

use fearless_simd::prelude::*;

use crate::kernel::{LANES, Product, Rows, lanes, load, vectorized};
use crate::matrix::Matrix;

/// The rows z that are worked on together.
pub const FORMS: usize = 6;

/// Rows z need room for this many columns of zeros past their own.
pub const MARGIN: usize = LANES;

/// S in panels two vectors wide, one after another, each down to its block on the diagonal. The
/// rows above that block are doubled, to stand for those below it.
pub struct Form {
    size: usize,
    panels: Matrix,
}

impl Form {
    pub fn new(size: usize) -> Self {
        Self { size, panels: Matrix::zeros(size / 2 + 2 * LANES, size + 2 * LANES) }
    }

    /// Takes the leading square.
    pub fn fill(&mut self, square: &Matrix) {
        let (size, panels, mut at) = (self.size, self.panels.data_mut(), 0);
        vectorized!(simd => for first in (0..size).step_by(2 * lanes(simd)) {
            for i in 0..size.min(first + 2 * lanes(simd)) {
                for column in [first, first + lanes(simd)] {
                    if column < size {
                        let values = load(simd, square.row(i), column) * if i < first { 2.0 } else { 1.0 };
                        values.store_slice(&mut panels[at..][..lanes(simd)]);
                    }
                    at += lanes(simd);
                }
            }
        })
    }

    /// For each of the first `FORMS` rows.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops keep the sums in registers")]
    pub fn of<S: Simd>(&self, simd: S, z: Rows) -> [f64; FORMS] {
        let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
        let (mut totals, mut data) = ([zero; FORMS], self.panels.data());
        for first in (0..self.size).step_by(2 * lanes) {
            let (terms, width) = (self.size.min(first + 2 * lanes), 2 * lanes);
            let (sources, mut sums) = (Rows { data, stride: width }, [[zero; 2]; FORMS]);
            Product { keep: 0.0, weights: z.weights(), sources, terms, width }
                .accumulate(simd, &mut sums, 0, 0);
            for m in 0..FORMS {
                for v in 0..2 {
                    totals[m] =
                        load(simd, z.row(m), first + v * lanes).mul_add(sums[m][v], totals[m]);
                }
            }
            data = &data[terms * width..];
        }
        let mut forms = [0.0; FORMS];
        for m in 0..FORMS {
            forms[m] = totals[m].reduce_sum();
        }
        forms
    }
}
