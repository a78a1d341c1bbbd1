//! What later readings say about a vague start: the products of r and N with its root U. They have
//! recursions of their own, because forming them would cancel.

use crate::kernel::{Product, Rows, Weights, dot, mix, padded, vectorized};
use crate::matrix::Matrix;
use crate::model::Probe;
use crate::problem::Problem;
use crate::root::root;
use crate::tape::{Reading, Root};
use crate::vague::{Turn, reflect};

#[derive(Clone)]
pub struct Hindsight {
    size: usize,
    runs: usize,
    /// W = -m N U
    pub cross: Matrix,
    /// After a step: L⁻ᵀ W.
    pub halfway: Matrix,
    /// A row rᵀ U for each run, then the rows of Y, where Yᵀ Y = I - Uᵀ N U.
    posterior: Matrix,
    height: usize,
    spare: Vec<f64>,
}

impl Hindsight {
    /// From the adjoint at the place where U joined B. Y, which needs m = 1, serves `variances`
    /// alone.
    pub fn new(
        problem: &Problem,
        Root { rows: u, rank }: Root,
        adjoint: &Matrix,
        variances: bool,
    ) -> Self {
        let (size, runs, width) = (problem.model.size, problem.runs.len(), padded(rank));
        let (mut cross, mut posterior) =
            (Matrix::zeros(size, rank), Matrix::zeros(runs + rank, rank));
        cross.add(adjoint.rows().weights(), u, [size, size, width]);
        posterior.add(adjoint.rows().from(0, problem.square).transposed(), u, [runs, size, width]);
        let mut height = runs;
        if variances {
            let mut shrunk = Matrix::zeros(rank, rank);
            shrunk.add(u.transposed(), cross.rows(), [rank, size, width]);
            let entry = |i: usize, j: usize| (i, j, shrunk[(i, j)] + f64::from(i == j));
            let lower = (0..rank).flat_map(|i| (0..=i).map(move |j| entry(i, j))).collect();
            for row in root(rank, &lower) {
                row.iter().for_each(|&(j, value)| posterior[(height, j)] = value);
                height += 1;
            }
        }
        let halfway = Matrix::zeros(size, rank);
        Self { size, runs, cross, halfway, posterior, height, spare: vec![0.0; width] }
    }

    /// Goes back over a reading, for the weight m.
    pub fn unread(&mut self, probe: &Probe, reading: &Reading, weight: f64) {
        let Reading { gain, innovations, variance, turn: Turn { column, seen, shrink }, mirror } =
            *reading;
        let Self { size, runs, height, cross, posterior, spare, .. } = self;
        (0..*size).for_each(|i| cross[(i, column)] *= shrink);
        (0..*height).for_each(|i| posterior[(i, column)] *= shrink);
        (0..*runs).for_each(|run| posterior[(run, column)] += seen * innovations[run] / variance);
        let (weights, sources, width) = (Weights::across(gain), cross.rows(), cross.stride);
        Product { keep: 0.0, weights, sources, terms: *size, width }.onto(spare, width, 1);
        spare[column] += weight * seen / variance;
        vectorized!(simd => for &(i, h) in probe {
            mix(simd, cross.row_mut(i), 1.0, -h, spare);
        });
        reflect(cross, *size, mirror);
        reflect(posterior, *height, mirror);
    }

    /// Adds U Uᵀ r to `means`.
    pub fn correct_means(&self, root: Root, means: &mut Matrix) {
        vectorized!(simd => for i in 0..self.size {
            for run in 0..self.runs {
                means[(i, run)] += dot(simd, self.posterior.row(run), root.rows.row(i));
            }
        })
    }

    /// The rows of Y, and their number.
    pub fn root(&self) -> (Rows<'_>, usize) {
        (self.posterior.rows().from(self.runs, 0), self.height - self.runs)
    }
}
