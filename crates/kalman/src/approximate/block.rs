//! Tall matrices, by rows. Large ones are worked on in fixed parts, so threads change no number.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::kernel::padded;
use crate::model::Sparse;

/// The rows in a part.
pub const PART: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub rows: usize,
    pub width: usize,
    pub data: Vec<f64>,
}

impl Block {
    pub(super) fn zeros(rows: usize, width: usize) -> Self {
        Self { rows, width, data: vec![0.0; rows * width] }
    }

    pub fn from_fn(rows: usize, width: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut block = Self::zeros(rows, width);
        for i in 0..rows {
            block.row_mut(i).iter_mut().enumerate().for_each(|(j, value)| *value = entry(i, j));
        }
        block
    }

    /// A root of the covariance with this lower triangle.
    pub fn root_of(size: usize, lower: &Sparse) -> Self {
        let columns = crate::root::root(size, lower);
        let mut block = Self::zeros(size, columns.len());
        for (j, column) in columns.iter().enumerate() {
            column.iter().for_each(|&(i, value)| block.row_mut(i)[j] = value);
        }
        block
    }

    pub(super) fn identity(size: usize) -> Self {
        let mut block = Self::zeros(size, size);
        block.data.iter_mut().step_by(size + 1).for_each(|value| *value = 1.0);
        block
    }

    pub(super) fn normal(rows: usize, width: usize, rng: &mut impl rand::Rng) -> Self {
        Self::from_fn(rows, width, |_, _| rng.sample(StandardNormal))
    }

    pub(super) fn of(matrix: MatRef<f64>) -> Self {
        Self::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
    }

    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.data[i * self.width..][..self.width]
    }

    #[inline]
    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.data[i * self.width..][..self.width]
    }

    pub(super) fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.data, self.rows, self.width)
    }

    pub(super) fn view_mut(&mut self) -> MatMut<'_, f64> {
        MatMut::from_row_major_slice_mut(&mut self.data, self.rows, self.width)
    }

    pub(super) fn scale(&mut self, factor: f64) {
        self.data.iter_mut().for_each(|value| *value *= factor);
    }

    /// With zeros up to a whole number of vector lanes, or without them.
    pub(super) fn resized(&self, width: usize) -> Self {
        let (mut block, shared) = (Self::zeros(self.rows, width), width.min(self.width));
        (0..self.rows)
            .for_each(|i| block.row_mut(i)[..shared].copy_from_slice(&self.row(i)[..shared]));
        block
    }

    pub(super) fn picked(&self, rows: &[usize]) -> Self {
        let data = rows.iter().flat_map(|&i| self.row(i)).copied().collect();
        Self { rows: rows.len(), width: self.width, data }
    }

    pub fn columns(&self, columns: &[usize]) -> Self {
        Self::from_fn(self.rows, columns.len(), |i, j| self.row(i)[columns[j]])
    }

    pub fn column(&self, j: usize) -> Vec<f64> {
        (0..self.rows).map(|i| self.row(i)[j]).collect()
    }

    pub fn set_column(&mut self, j: usize, values: &[f64]) {
        values.iter().enumerate().for_each(|(i, &value)| self.row_mut(i)[j] = value);
    }

    pub(super) fn padded(&self) -> Self {
        self.resized(padded(self.width))
    }

    /// Takes a shape, keeping its memory, and has `fill(first row, rows)` write each part.
    pub(super) fn refill(
        &mut self,
        (rows, width): (usize, usize),
        fill: impl Fn(usize, &mut [f64]) + Sync,
    ) {
        if self.data.capacity() < rows * width {
            *self = Self::zeros(rows, width);
        }
        (self.rows, self.width) = (rows, width);
        self.data.resize(rows * width, 0.0);
        match rows {
            _ if width == 0 => {}
            ..=PART => fill(0, &mut self.data),
            _ => (self.data.par_chunks_mut(PART * width).enumerate())
                .for_each(|(part, out)| fill(part * PART, out)),
        }
    }

    /// self ← [self | the first `count` columns of more].
    pub(super) fn append(&mut self, more: &Self, count: usize, spare: &mut Self) {
        let width = self.width + count;
        spare.refill((self.rows, width), |first, out| {
            for (i, row) in (first..).zip(out.chunks_exact_mut(width)) {
                row[..self.width].copy_from_slice(self.row(i));
                row[self.width..].copy_from_slice(&more.row(i)[..count]);
            }
        });
        std::mem::swap(self, spare);
    }

    /// self ← self · right.
    pub(super) fn transform(&mut self, right: &Self, spare: &mut Self) {
        spare.become_product(self, right.view());
        std::mem::swap(self, spare);
    }

    fn become_product(&mut self, left: &Self, right: MatRef<f64>) {
        let width = right.ncols();
        self.refill((left.rows, width), |first, out| {
            let rows = out.len() / width;
            let out = MatMut::from_row_major_slice_mut(out, rows, width);
            matmul(out, Accum::Replace, left.view().subrows(first, rows), right, 1.0, Par::Seq);
        });
    }

    pub(super) fn times(&self, right: MatRef<f64>) -> Self {
        let mut product = Self::default();
        product.become_product(self, right);
        product
    }

    /// self += weight · a · bᵀ.
    pub(super) fn add_outer(&mut self, weight: f64, a: &Self, b: &Self) {
        matmul(self.view_mut(), Accum::Add, a.view(), b.view().transpose(), weight, Par::Seq);
    }

    /// out += weight · self · z.
    pub(super) fn push(&self, weight: f64, z: &[f64], out: &mut [f64]) {
        let part = |(part, out): (usize, &mut [f64])| {
            (part * PART..).zip(out).for_each(|(i, out)| *out += weight * dot(self.row(i), z));
        };
        match self.rows {
            ..=PART => part((0, out)),
            _ => out.par_chunks_mut(PART).enumerate().for_each(part),
        }
    }

    /// selfᵀ · x.
    pub(super) fn pull(&self, x: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; self.width];
        x.iter().enumerate().for_each(|(i, &weight)| add(&mut out, weight, self.row(i)));
        out
    }

    /// Takes each row's mean out of it.
    pub(super) fn centre(&mut self) -> Vec<f64> {
        let (rows, width) = (self.rows, self.width as f64);
        let centre = |i| {
            let row = self.row_mut(i);
            let mean = row.iter().sum::<f64>() / width;
            row.iter_mut().for_each(|value| *value -= mean);
            mean
        };
        (0..rows).map(centre).collect()
    }

    /// The sum of squares of each row.
    pub(super) fn variances(&self) -> Vec<f64> {
        let rows = (0..self.rows).into_par_iter().with_min_len(PART);
        rows.map(|i| dot(self.row(i), self.row(i))).collect()
    }
}

/// Eight sums side by side, which the compiler turns into vector code.
#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>();
    (0..4).map(|lane| sums[lane] + sums[lane + 4]).sum::<f64>() + rest
}

/// out += weight · source.
#[inline]
pub fn add(out: &mut [f64], weight: f64, source: &[f64]) {
    out.iter_mut().zip(source).for_each(|(out, source)| *out += weight * source);
}
