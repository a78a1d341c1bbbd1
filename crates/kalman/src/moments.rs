//! Smoothed means a + P r, and variances hᵀ P h - (P h)ᵀ N (P h): the one part that is cubic.

use crate::hindsight::Hindsight;
use crate::kernel::{Product, Rows, dot, gather, padded, sample, vectorized};
use crate::matrix::Matrix;
use crate::model::Probe;
use crate::problem::Problem;
use crate::tape::Frame;

/// Rows of a frame read together. More would outrun the prefetcher.
const STREAMS: usize = 8;

/// Probes worked on together.
const GROUP: usize = 32;

/// Columns of N worked on together.
const PANEL: usize = 32;

/// What later readings say.
#[derive(Clone, Copy)]
pub struct Later<'a> {
    /// [-m N | r]
    pub adjoint: &'a Matrix,
    pub hindsight: Option<&'a Hindsight>,
}

/// Puts a + P r in `means`, a column for each run. `spare` needs a row of states for each run.
pub fn smooth(
    problem: &Problem,
    frame: Frame,
    later: Later,
    means: &mut Matrix,
    spare: &mut Matrix,
) {
    let (size, square, runs) = (problem.model.size, problem.square, problem.runs.len());
    for first in (0..size).step_by(STREAMS) {
        let (weights, sources) =
            (later.adjoint.rows().from(first, square).transposed(), frame.state.from(first, 0));
        let (keep, terms) = (f64::from(first > 0), STREAMS.min(size - first));
        Product { keep, weights, sources, terms, width: square }.onto(
            spare.data_mut(),
            square,
            runs,
        );
    }
    for i in 0..size {
        let (filtered, smoothed) = (&frame.state.row(i)[square..], means.row_mut(i));
        for run in 0..runs {
            smoothed[run] = filtered[run] + spare[(run, i)];
        }
    }
    if let Some((hindsight, root)) = later.hindsight.zip(frame.root) {
        hindsight.correct_means(root, means);
    }
}

/// The room in which one thread works.
pub struct Spread {
    size: usize,
    /// B h for each probe of a group.
    projected: Matrix,
    panel: Matrix,
    /// Uᵀ h for each probe of a group, and the same by columns.
    seen: Matrix,
    seen_columns: Matrix,
    spare: Matrix,
}

impl Spread {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            projected: Matrix::zeros(GROUP, size),
            panel: Matrix::zeros(GROUP, PANEL),
            seen: Matrix::zeros(GROUP, size),
            seen_columns: Matrix::zeros(size, GROUP),
            spare: Matrix::zeros(GROUP, size),
        }
    }

    /// Smoothed variances given `later`, or else filtered ones.
    pub fn variances<'a>(
        &mut self,
        mut probes: impl Iterator<Item = &'a Probe>,
        frame: Frame,
        later: Option<Later>,
        out: &mut [f64],
    ) {
        for out in out.chunks_mut(GROUP) {
            let mut group = [&[][..]; GROUP];
            group.iter_mut().zip(&mut probes).for_each(|(slot, probe)| *slot = probe);
            self.project(&group[..out.len()], frame, later.is_some(), out);
            if let Some(later) = later {
                self.shrink(later.adjoint.rows(), out);
                if let Some((hindsight, root)) = later.hindsight.zip(frame.root) {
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
            let projected = self.projected.row_mut(row);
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

    /// N is symmetric: the blocks above its diagonal count twice, and those below not at all.
    fn shrink(&mut self, adjoint: Rows, out: &mut [f64]) {
        let projected = self.projected.rows();
        // From the right, so that a narrow and slow panel is also the shortest.
        for end in (1..=padded(self.size)).rev().step_by(PANEL) {
            let first = end.saturating_sub(PANEL);
            let width = end - first;
            for (keep, from, to) in [(0.0, 0, first), (2.0, first, end.min(self.size))] {
                let (weights, sources) =
                    (projected.from(0, from).weights(), adjoint.from(from, first));
                let product = Product { keep, weights, sources, terms: to - from, width };
                product.onto(self.panel.data_mut(), PANEL, out.len());
            }
            vectorized!(simd => for (row, variance) in out.iter_mut().enumerate() {
                *variance += dot(simd, &self.panel.row(row)[..width], &projected.row(row)[first..]);
            });
        }
    }
}
