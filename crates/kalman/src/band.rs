//! Band matrices, and their products with a dense one.

use std::ops::Range;

use fearless_simd::Simd;

use crate::kernel::{LANES, Product, Rows, Weights, gather, mix_rows, padded, vectorized};
use crate::matrix::Matrix;
use crate::model::Probe;

/// How far a matrix's entries lie below and above its diagonal.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub below: usize,
    pub above: usize,
}

impl Reach {
    pub fn max(self, other: Self) -> Self {
        Self { below: self.below.max(other.below), above: self.above.max(other.above) }
    }
}

/// The columns wanted in row i of a product: before `width` and before i + `margin`, and if `upper`
/// from i on. Both ends move out to whole vectors.
#[derive(Clone, Copy)]
pub struct Columns {
    pub upper: bool,
    pub margin: usize,
    pub width: usize,
}

#[derive(Default)]
pub struct Band {
    pub size: usize,
    pub reach: Reach,
    pub values: Vec<f64>,
    /// The entries of each row and of each column, if the band is mostly empty.
    lines: Option<[Vec<Probe>; 2]>,
}

impl Band {
    pub fn reset(&mut self, size: usize, reach: Reach) {
        (self.size, self.reach, self.lines) = (size, reach, None);
        self.values.clear();
        self.values.resize(size * (self.breadth() + 1), 0.0);
    }

    /// The diagonals besides the main one, which is also how far an entry is from the one below it.
    #[inline(always)]
    pub fn breadth(&self) -> usize {
        self.reach.below + self.reach.above
    }

    #[inline(always)]
    pub fn place(&self, i: usize, j: usize) -> usize {
        i * self.breadth() + self.reach.below + j
    }

    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> f64 {
        self.values[self.place(i, j)]
    }

    #[inline(always)]
    pub fn entry(&mut self, i: usize, j: usize) -> &mut f64 {
        let place = self.place(i, j);
        &mut self.values[place]
    }

    #[inline(always)]
    fn around(&self, i: usize, before: usize, after: usize) -> Range<usize> {
        i.saturating_sub(before)..self.size.min(i + after + 1)
    }

    #[inline(always)]
    pub fn columns(&self, i: usize) -> Range<usize> {
        self.around(i, self.reach.below, self.reach.above)
    }

    /// Row `i`, or column `i` if `transposed`, from its entry `first` on.
    #[inline(always)]
    pub fn line(&self, transposed: bool, i: usize, first: usize) -> Weights<'_> {
        let (place, term) = if transposed {
            (self.place(first, i), self.breadth())
        } else {
            (self.place(i, first), 1)
        };
        Weights { data: &self.values[place.min(self.values.len())..], row: 0, term }
    }

    /// Whether looking for its zeros can pay.
    pub fn is_wide(&self) -> bool {
        self.breadth() >= 16
    }

    /// Lets products pass over the zeros of a wide band, such as a plane's. Call it once filled.
    pub fn list_entries(&mut self) {
        let count = || self.values.iter().filter(|&&value| value != 0.0).count();
        if !self.is_wide() || 3 * count() > self.size * self.size.min(self.breadth()) {
            return;
        }
        let [mut rows, mut columns] = [(); 2].map(|()| vec![Probe::new(); self.size]);
        for (i, row) in rows.iter_mut().enumerate() {
            row.extend(self.columns(i).map(|j| (j, self.get(i, j))).filter(|entry| entry.1 != 0.0));
            row.iter().for_each(|&(j, value)| columns[j].push((i, value)));
        }
        self.lines = Some([rows, columns]);
    }

    /// out ← A source, or Aᵀ source.
    pub fn multiply(&self, transposed: bool, source: &Matrix, out: &mut Matrix, columns: Columns) {
        let (sources, stride, out) = (source.rows(), out.stride, out.data_mut());
        if self.lines.is_none() && self.reach.below.min(self.reach.above) + 1 == self.size {
            let row = if transposed { 1 } else { self.breadth() };
            let weights = Weights { row, ..self.line(transposed, 0, 0) };
            let product =
                Product { keep: 0.0, weights, sources, terms: self.size, width: columns.width };
            return product.onto(out, stride, self.size);
        }
        vectorized!(simd => self.sweep(simd, transposed, sources, out, columns))
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        transposed: bool,
        sources: Rows,
        out: &mut [f64],
        columns: Columns,
    ) {
        let Reach { below, above } = self.reach;
        let (before, after) = if transposed { (above, below) } else { (below, above) };
        for i in 0..self.size {
            let first = if columns.upper { i - i % LANES } else { 0 };
            let row = &mut out[i * sources.stride..]
                [first..columns.width.min(padded(i + columns.margin))];
            if let Some(lines) = &self.lines {
                gather(simd, row, &lines[usize::from(transposed)][i], sources.from(0, first));
                continue;
            }
            let span = self.around(i, before, after);
            let rows = Rows { data: &sources.row(span.start)[first..], ..sources };
            mix_rows(simd, row, 0.0, self.line(transposed, i, span.start), rows, span.len());
        }
    }
}
