//! The start's share of the covariance, kept as a square root U while it dwarfs the rest, B.
//!
//! The covariance is B + U Uᵀ. A reading reflects U's columns so that one of them alone is seen,
//! and scales that one down. Nothing large is subtracted, so a vague start costs no digits.

use crate::kernel::{dot, gather, mix, padded, vectorized};
use crate::matrix::Matrix;
use crate::model::{Probe, Sparse};
use crate::root::root;

/// U joins B once no state's variance in U is more than this many times that in B.
const DWARFS: f64 = 1e3;

/// What is left of a number, as a share of it, when that is only rounding.
pub const ROUNDING: f64 = 1e-12;

#[derive(Clone)]
pub struct Vague {
    pub size: usize,
    pub rank: usize,
    pub root: Matrix,
    /// The last reflection is I - m mᵀ for this m.
    pub mirror: Vec<f64>,
}

/// What a reading does to U.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    /// The column that the sensor sees after the reflection.
    pub column: usize,
    /// What it sees of it: s.
    pub seen: f64,
    /// The factor by which that column shrinks: g.
    pub shrink: f64,
}

impl Vague {
    pub fn new(size: usize, start: &Sparse) -> Option<Self> {
        let columns = root(size, start);
        let rank = columns.len();
        let mut root = Matrix::zeros(size, rank);
        for (j, column) in columns.iter().enumerate() {
            column.iter().for_each(|&(i, value)| root[(i, j)] = value);
        }
        (rank > 0).then(|| Self { size, rank, root, mirror: vec![0.0; padded(rank)] })
    }

    pub fn variance(&self, i: usize) -> f64 {
        vectorized!(simd => dot(simd, self.root.row(i), self.root.row(i)))
    }

    pub fn dwarfs(&self, rest: &Matrix) -> bool {
        (0..self.size).any(|i| self.variance(i) > DWARFS * rest[(i, i)])
    }

    /// Adds U Uᵀ to `covariance`.
    pub fn add_to(&self, covariance: &mut Matrix) {
        let spare = &mut Matrix::zeros(self.rank, self.size);
        covariance.add_gram(1.0, self.root.rows(), self.size, self.rank, spare);
    }

    /// Reflects the columns so that `probe` sees only one. An `exact` sensor does not see rounding.
    pub fn face(&mut self, probe: &Probe, exact: bool) -> Turn {
        let norm = self.look(probe).sqrt();
        let bulk = || probe.iter().map(|&(i, h)| h.abs() * self.variance(i).sqrt()).sum::<f64>();
        let blind = norm < f64::MIN_POSITIVE.sqrt() || exact && norm <= ROUNDING * bulk();
        let mirror = &mut self.mirror;
        if blind {
            mirror.fill(0.0);
            return Turn { column: 0, seen: 0.0, shrink: 1.0 };
        }
        let larger =
            |best: usize, j: usize| if mirror[j].abs() > mirror[best].abs() { j } else { best };
        let column = (0..self.rank).fold(0, larger);
        let mut seen = mirror[column];
        if mirror.iter().filter(|&&u| u != 0.0).count() == 1 {
            mirror[column] = 0.0;
        } else {
            seen = -norm.copysign(seen);
            mirror[column] -= seen;
            let scale = 1.0 / (norm * mirror[column].abs()).sqrt();
            mirror.iter_mut().for_each(|m| *m *= scale);
            reflect(&mut self.root, self.size, mirror);
        }
        Turn { column, seen, shrink: 1.0 }
    }

    /// The variance of `probe` that U holds. Leaves Uᵀ probe in `mirror`.
    pub fn look(&mut self, probe: &Probe) -> f64 {
        vectorized!(simd => {
            gather(simd, &mut self.mirror, probe, self.root.rows());
            dot(simd, &self.mirror, &self.mirror)
        })
    }

    /// Conditions the column in sight, given B's own gain, and turns `gain` into the whole gain.
    /// `rest` is the reading's variance without U.
    pub fn condition(&mut self, turn: &mut Turn, rest: f64, own: &[f64], gain: &mut [f64]) {
        let Turn { column, seen, .. } = *turn;
        let total = rest + seen * seen;
        turn.shrink = (rest / total).sqrt();
        for i in 0..self.size {
            let before = self.root[(i, column)];
            gain[i] = own[i] * (rest / total) + before * seen / total;
            self.root[(i, column)] = (before - own[i] * seen) * turn.shrink;
            if rest == 0.0 && self.variance(i).sqrt() <= ROUNDING * before.abs() {
                self.root.row_mut(i).fill(0.0);
            }
        }
    }
}

pub fn reflect(matrix: &mut Matrix, rows: usize, mirror: &[f64]) {
    if mirror.iter().all(|&m| m == 0.0) {
        return;
    }
    vectorized!(simd => for i in 0..rows {
        let row = matrix.row_mut(i);
        let along = dot(simd, row, mirror);
        mix(simd, row, 1.0, -along, mirror);
    })
}
