//! The derivatives of residuals by the parameters, and the normal equations that they give.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use latentfem_nn::jet::{Pass, Sink, TILE};
use latentfem_nn::pieces;
use rayon::prelude::*;

use crate::net::Net;
use crate::points::Points;
use crate::term::{Term, Work};

/// The rows in a slab: few enough for the cache, and enough for a fast product.
const SLAB: usize = 4 * TILE;

/// Slabs of consecutive rows, which keep their memory from one use to the next.
#[derive(Default)]
pub(crate) struct Jacobian {
    slabs: Vec<Slab>,
    columns: usize,
}

#[derive(Default)]
struct Slab {
    values: Vec<f64>,
    first: usize,
    rows: usize,
}

/// One more cache line keeps the columns out of each other's cache sets.
const STRIDE: usize = SLAB + 8;

impl Slab {
    fn matrix(&self, columns: usize) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice_with_stride(&self.values, self.rows, columns, STRIDE)
    }
}

impl Jacobian {
    /// Takes the weighted derivatives of each term at its points, one term after another.
    pub fn fill<'a>(&mut self, net: &Net, parts: impl IntoIterator<Item = (&'a Term, &'a Points)>) {
        let split = |(term, points): (&'a Term, &'a Points)| {
            pieces(points.len(), SLAB).map(move |range| (term, points, range))
        };
        let (tasks, mut next): (Vec<_>, _) = (parts.into_iter().flat_map(split).collect(), 0);
        self.columns = net.parameters.len();
        self.slabs.resize_with(tasks.len(), Slab::default);
        for (slab, (.., range)) in self.slabs.iter_mut().zip(&tasks) {
            (slab.first, slab.rows) = (next, range.len());
            next += range.len();
        }
        let fill = |(pass, work): &mut (Pass<f64>, Work),
                    (slab, (term, points, range)): (
            &mut Slab,
            (&Term, &Points, std::ops::Range<usize>),
        )| {
            let of_weights = net.mlp.size() * STRIDE;
            slab.values.truncate(if term.slots.is_empty() { 0 } else { of_weights });
            slab.values.resize(self.columns * STRIDE, 0.0);
            let (by_weight, by_unknown) = slab.values.split_at_mut(of_weights);
            let sweep = &mut pass.with(&term.jets, net.weights());
            for rows in pieces(range.len(), TILE) {
                let tile = range.start + rows.start..range.start + rows.end;
                term.forward((&mut *sweep, net.unknowns()), (points, tile.clone()), true, work);
                let sink = Sink::Rows { values: &mut by_weight[rows.start..], stride: STRIDE };
                term.backward(sweep, &points.weights[tile], sink, work, |unknown, column| {
                    by_unknown[unknown * STRIDE..][rows.clone()].copy_from_slice(column);
                });
            }
        };
        let memory = || (Pass::new(&net.mlp), Work::default());
        self.slabs.par_iter_mut().zip(tasks).for_each_init(memory, fill);
    }

    pub fn rows(&self) -> usize {
        self.slabs.last().map_or(0, |slab| slab.first + slab.rows)
    }

    /// The lower triangle of JᵀJ. Its bands do not depend on the number of threads.
    pub fn gram(&self) -> Mat<f64> {
        let size = self.columns;
        let (mut gram, mut bands) = (Mat::zeros(size, size), vec![]);
        let (count, mut rest, mut first) = (2 * size.div_ceil(700), gram.as_mut(), 0);
        for left in (0..count).rev() {
            // Equal areas of the triangle.
            let end = size - (size as f64 * (left as f64 / count as f64).sqrt()) as usize;
            let (band, after) = rest.split_at_col_mut(end - first);
            bands.push((first, band.subrows_mut(first, size - first)));
            (rest, first) = (after, end);
        }
        bands.into_par_iter().for_each(|(first, band)| {
            let width = band.ncols();
            let (mut corner, mut below) = band.split_at_row_mut(width);
            for slab in &self.slabs {
                let (own, later) =
                    slab.matrix(size).subcols(first, size - first).split_at_col(width);
                let (whole, lower) = (BlockStructure::Rectangular, BlockStructure::TriangularLower);
                triangular::matmul(
                    corner.as_mut(),
                    lower,
                    Accum::Add,
                    own.transpose(),
                    whole,
                    own,
                    whole,
                    1.0,
                    Par::Seq,
                );
                matmul(below.as_mut(), Accum::Add, later.transpose(), own, 1.0, Par::Seq);
            }
        });
        gram
    }

    /// Jᵀ × columns.
    pub fn transposed_times(&self, columns: MatRef<f64>) -> Mat<f64> {
        let parts: Vec<Mat<f64>> = (self.slabs.par_iter())
            .map(|slab| {
                slab.matrix(self.columns).transpose() * columns.subrows(slab.first, slab.rows)
            })
            .collect();
        parts.into_iter().fold(Mat::zeros(self.columns, columns.ncols()), |sum, part| sum + part)
    }

    /// J × columns.
    pub fn times(&self, columns: MatRef<f64>) -> Mat<f64> {
        self.by_slab(columns.ncols(), |slab| slab * columns)
    }

    /// Stacks what each slab gives.
    fn by_slab(&self, width: usize, work: impl Fn(MatRef<f64>) -> Mat<f64> + Sync) -> Mat<f64> {
        let parts: Vec<_> =
            self.slabs.par_iter().map(|slab| work(slab.matrix(self.columns))).collect();
        let mut all = Mat::zeros(self.rows(), width);
        for (slab, part) in self.slabs.iter().zip(parts) {
            all.subrows_mut(slab.first, slab.rows).copy_from(part);
        }
        all
    }
}

/// L, where L Lᵀ is a Gram matrix with an addition to its diagonal.
pub(crate) struct Factor(Mat<f64>);

impl Factor {
    /// `None` if rounding leaves the sum indefinite.
    pub fn new(gram: &Mat<f64>, diagonal: impl Fn(usize) -> f64) -> Option<Self> {
        let mut sum = gram.clone();
        (0..sum.nrows()).for_each(|i| sum[(i, i)] += diagonal(i));
        let scratch = cholesky_in_place_scratch::<f64>(sum.nrows(), Par::Seq, Default::default());
        let memory = &mut MemBuffer::new(scratch);
        cholesky_in_place(
            sum.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(memory),
            Default::default(),
        )
        .ok()?;
        Some(Self(sum))
    }

    /// The logarithm of the determinant of the marginal precision of the parameters from `first` on.
    pub fn sharpness(&self, first: usize) -> f64 {
        (first..self.0.nrows()).map(|i| 2.0 * self.0[(i, i)].ln()).sum()
    }

    /// Its lower triangle, by rows.
    pub fn rows(&self) -> Vec<f64> {
        (0..self.0.nrows())
            .flat_map(|row| (0..=row).map(move |column| self.0[(row, column)]))
            .collect()
    }

    pub fn from_rows(size: usize, rows: &[f64]) -> Self {
        Self(Mat::from_fn(size, size, |row, column| {
            if column <= row { rows[row * (row + 1) / 2 + column] } else { 0.0 }
        }))
    }

    /// What `reduce` makes of the rows of J L⁻ᵀ, whose squares sum to each term's variance.
    pub fn whitened_rows<'a>(
        &self,
        net: &Net,
        parts: impl IntoIterator<Item = (&'a Term, &'a Points)>,
        width: usize,
        reduce: impl Fn(MatRef<f64>) -> Mat<f64> + Sync,
    ) -> Mat<f64> {
        let mut jacobian = Jacobian::default();
        jacobian.fill(net, parts);
        jacobian.by_slab(width, |slab| {
            let mut rows = slab.to_owned();
            self.whiten(rows.as_mut().transpose_mut());
            reduce(rows.as_ref())
        })
    }

    /// Applies L⁻¹.
    pub fn whiten(&self, columns: MatMut<f64>) {
        solve_lower_triangular_in_place(self.0.as_ref(), columns, Par::Seq);
    }

    /// Applies L⁻ᵀ, which turns white noise into draws whose precision is L Lᵀ.
    pub fn colour(&self, columns: MatMut<f64>) {
        solve_upper_triangular_in_place(self.0.transpose(), columns, Par::Seq);
    }
}
