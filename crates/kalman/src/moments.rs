//! Smoothed means a + P r, and variances hᵀ P h - (P h)ᵀ N (P h): the one part that is cubic.

use crate::form::{FORMS, Form, MARGIN};
use crate::hindsight::Hindsight;
use crate::kernel::{Product, Rows, dot, gather, padded, sample, vectorized};
use crate::matrix::Matrix;
use crate::model::Probe;
use crate::problem::Problem;
use crate::tape::Frame;

/// Rows of a frame read together. More would outrun the prefetcher.
const STREAMS: usize = 8;

/// Probes worked on together.
const GROUP: usize = 4 * FORMS;

/// What later readings say.
#[derive(Clone, Copy)]
pub struct Later<'a> {
    /// [-m N | r]
    pub adjoint: &'a Matrix,
    pub hindsight: Option<&'a Hindsight>,
}

/// Puts the smoothed means in `means`, a column for each run. `spare` needs a row of states for each.
pub fn smooth(
    problem: &Problem,
    frame: Frame,
    later: Later,
    means: &mut Matrix,
    spare: &mut Matrix,
) {
    let [a, r] = [frame.state, later.adjoint.rows()].map(|rows| rows.from(0, problem.square));
    correct(problem, [frame.state, a, r], means, spare);
    if let Some((hindsight, root)) = later.hindsight.zip(frame.root) {
        hindsight.correct_means(root, means);
    }
}

/// The same without U: a + P r.
pub fn correct(problem: &Problem, [p, a, r]: [Rows; 3], means: &mut Matrix, spare: &mut Matrix) {
    let (size, square, runs) = (problem.model.size, problem.square, problem.runs.len());
    for first in (0..size).step_by(STREAMS) {
        let (weights, sources) = (r.from(first, 0).transposed(), p.from(first, 0));
        let (keep, terms) = (f64::from(first > 0), STREAMS.min(size - first));
        let product = Product { keep, weights, sources, terms, width: square };
        product.onto(spare.data_mut(), square, runs);
    }
    for i in 0..size {
        let (filtered, smoothed) = (a.row(i), means.row_mut(i));
        for run in 0..runs {
            smoothed[run] = filtered[run] + spare[(run, i)];
        }
    }
}

/// The room in which one thread works.
pub struct Spread {
    size: usize,
    /// B h for each probe of a group.
    projected: Matrix,
    /// Uᵀ h for each probe of a group, and the same by columns.
    seen: Matrix,
    seen_columns: Matrix,
    spare: Matrix,
}

impl Spread {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            projected: Matrix::zeros(GROUP, size + MARGIN),
            seen: Matrix::zeros(GROUP, size),
            seen_columns: Matrix::zeros(size, GROUP),
            spare: Matrix::zeros(GROUP, size),
        }
    }

    /// Smoothed variances given -N and what is `later` known of U, or else filtered ones.
    pub fn variances<'a>(
        &mut self,
        mut probes: impl Iterator<Item = &'a Probe>,
        frame: Frame,
        later: Option<(&Form, Option<&Hindsight>)>,
        out: &mut [f64],
    ) {
        for out in out.chunks_mut(GROUP) {
            let mut group = [&[][..]; GROUP];
            group.iter_mut().zip(&mut probes).for_each(|(slot, probe)| *slot = probe);
            self.project(&group[..out.len()], frame, later.is_some(), out);
            if let Some((adjoint, hindsight)) = later {
                self.shrink(adjoint, out);
                if let Some((hindsight, root)) = hindsight.zip(frame.root) {
                    self.add_vague(hindsight, root.rank, out);
                }
            }
            out.iter_mut().for_each(|variance| *variance = variance.max(0.0));
        }
    }

    /// Starts each variance at hᵀ B h, with U's share unless that is to be `smoothed`.
    fn project(
        &mut self,
        probes: &[&[(usize, f64)]],
        frame: Frame,
        smoothed: bool,
        out: &mut [f64],
    ) {
        vectorized!(simd => for (row, probe) in probes.iter().enumerate() {
            let projected = &mut self.projected.row_mut(row)[..padded(self.size)];
            gather(simd, projected, probe, frame.state);
            out[row] = sample(probe, projected);
            if let Some(root) = frame.root {
                let seen = &mut self.seen.row_mut(row)[..padded(root.rank)];
                gather(simd, seen, probe, root.rows);
                if !smoothed {
                    out[row] += dot(simd, seen, seen);
                }
            }
        })
    }

    /// Adds U's share of the smoothed variances: 2 (B h)ᵀ W Uᵀ h + |Y Uᵀ h|².
    fn add_vague(&mut self, hindsight: &Hindsight, rank: usize, out: &mut [f64]) {
        let (spare, width) = (self.spare.data_mut(), padded(rank));
        let (weights, sources) = (self.projected.rows().weights(), hindsight.cross.rows());
        Product { keep: 0.0, weights, sources, terms: self.size, width }.onto(
            spare,
            width,
            out.len(),
        );
        vectorized!(simd => for (row, variance) in out.iter_mut().enumerate() {
            let seen = &self.seen.row(row)[..width];
            *variance += 2.0 * dot(simd, seen, &spare[row * width..]);
            for (j, value) in seen.iter().enumerate() {
                self.seen_columns[(j, row)] = *value;
            }
        });
        let ((root, height), sources, width) =
            (hindsight.root(), self.seen_columns.rows(), padded(out.len()));
        Product { keep: 0.0, weights: root.weights(), sources, terms: rank, width }
            .onto(spare, width, height);
        for row in spare.chunks_exact(width).take(height) {
            out.iter_mut().zip(row).for_each(|(variance, value)| *variance += value * value);
        }
    }

    /// Takes (B h)ᵀ N (B h) from each variance.
    fn shrink(&self, adjoint: &Form, out: &mut [f64]) {
        vectorized!(simd => for (block, out) in out.chunks_mut(FORMS).enumerate() {
            let rows = self.projected.rows().from(block * FORMS, 0);
            let forms = adjoint.of(simd, rows);
            out.iter_mut().zip(forms).for_each(|(variance, form)| *variance += form);
        })
    }
}
