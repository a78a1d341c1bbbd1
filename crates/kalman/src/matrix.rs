//! Dense matrices by rows, aligned and padded with zeros for the kernels.

use std::ops::{Index, IndexMut};

use crate::kernel::{self, LANES, Rows, Weights, padded};
use crate::model::Sparse;

pub struct Matrix {
    pub stride: usize,
    storage: Vec<f64>,
    first: usize,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let stride = padded(columns);
        let storage = vec![0.0; padded(rows) * stride + LANES];
        let first = 1 + Self::misalignment(&storage[1..]).min(LANES - 1);
        Self { stride, storage, first }
    }

    /// How many numbers lie before the first whole vector.
    pub fn misalignment(storage: &[f64]) -> usize {
        storage.as_ptr().align_offset(LANES * size_of::<f64>()).min(LANES)
    }

    #[inline(always)]
    pub fn data(&self) -> &[f64] {
        &self.storage[self.first..][..self.storage.len() - LANES]
    }

    #[inline(always)]
    pub fn data_mut(&mut self) -> &mut [f64] {
        let length = self.storage.len() - LANES;
        &mut self.storage[self.first..][..length]
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.storage[self.first + i * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.storage[self.first + i * self.stride..][..self.stride]
    }

    /// Row `i` with the number that is stored before it.
    #[inline(always)]
    pub fn shifted_row(&self, i: usize) -> &[f64] {
        &self.storage[self.first + i * self.stride - 1..][..=self.stride]
    }

    /// The first `rows` rows.
    #[inline(always)]
    pub fn top(&self, rows: usize) -> &[f64] {
        &self.data()[..rows * self.stride]
    }

    #[inline(always)]
    pub fn rows(&self) -> Rows<'_> {
        Rows { data: self.data(), stride: self.stride }
    }

    /// Fills `count` columns from `first` on with the source's first ones.
    pub fn copy_columns(&mut self, first: usize, source: Rows, count: usize) {
        let stride = self.stride;
        for (row, source) in
            self.data_mut().chunks_mut(stride).zip(source.data.chunks(source.stride))
        {
            row[first..][..count].copy_from_slice(&source[..count]);
        }
    }

    pub fn transpose(&mut self, side: usize) {
        let stride = self.stride;
        kernel::transpose(self.data_mut(), stride, side);
    }

    pub fn symmetrize(&mut self, side: usize) {
        let stride = self.stride;
        kernel::symmetrize(self.data_mut(), stride, side);
    }

    /// Adds the symmetric matrix with this lower triangle.
    pub fn add_symmetric(&mut self, weight: f64, lower: &Sparse) {
        for &(i, j, value) in lower {
            self[(i, j)] += weight * value;
            if i != j {
                self[(j, i)] += weight * value;
            }
        }
    }

    /// Adds `weight` times `factor`'s product with its own transpose to the leading square.
    pub fn add_gram(
        &mut self,
        weight: f64,
        factor: Rows,
        size: usize,
        rank: usize,
        spare: &mut Matrix,
    ) {
        for i in 0..size {
            for (j, value) in factor.row(i)[..rank].iter().enumerate() {
                spare[(j, i)] = weight * value;
            }
        }
        self.add(factor.weights(), spare.rows(), [size, rank, padded(size)]);
    }

    /// Adds weights · sources, of the shape [rows, terms, width], at the top left.
    #[inline(always)]
    pub fn add(&mut self, weights: Weights, sources: Rows, [rows, terms, width]: [usize; 3]) {
        let stride = self.stride;
        kernel::Product { keep: 1.0, weights, sources, terms, width }.onto(
            self.data_mut(),
            stride,
            rows,
        );
    }
}

impl Clone for Matrix {
    /// A copy of the storage would lose its alignment.
    fn clone(&self) -> Self {
        let rows = (self.storage.len() - LANES).checked_div(self.stride).unwrap_or(0);
        let mut copy = Self::zeros(rows, self.stride);
        copy.data_mut().copy_from_slice(self.data());
        copy
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.storage[self.first + i * self.stride + j]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.storage[self.first + i * self.stride + j]
    }
}
