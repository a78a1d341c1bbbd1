//! The band solver on plain slices, for callers that step a model themselves.

use crate::band::Reach;
use crate::factors::Factors;
use crate::kernel::Rows;
use crate::matrix::Matrix;

#[derive(Default)]
pub struct BandSolver {
    factors: Factors,
}

impl BandSolver {
    /// Takes (row, column, value) that lie within `below` and `above` of the diagonal. False if
    /// the matrix is singular.
    pub fn factor(
        &mut self,
        size: usize,
        [below, above]: [usize; 2],
        entries: impl Iterator<Item = (usize, usize, f64)>,
    ) -> bool {
        self.factors.reset(size, Reach { below, above });
        entries.for_each(|(i, j, value)| *self.factors.band.entry(i, j) += value);
        self.factors.factor()
    }

    /// Solves for `width` columns, stored by rows.
    pub fn solve(&self, x: &mut [f64], width: usize) {
        if width == 1 {
            return self.factors.solve_one(x);
        }
        let mut padded = Matrix::zeros(self.factors.band.size, width);
        padded.copy_columns(0, Rows { data: x, stride: width }, width);
        let stride = padded.stride;
        self.factors.solve(false, &mut padded, stride);
        for (i, row) in x.chunks_exact_mut(width).enumerate() {
            row.copy_from_slice(&padded.row(i)[..width]);
        }
    }
}
