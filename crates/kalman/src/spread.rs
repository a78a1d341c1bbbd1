//! The variances of probes: hᵀ P h - (P h)ᵀ N (P h), the one part of smoothing that is cubic.

use crate::backward::Adjoint;
use crate::kernel::{Product, Rows, dot, gather, padded, sample, vectorized};
use crate::matrix::Matrix;
use crate::model::Probe;
use crate::tape::Frame;

/// Probes worked on together.
const GROUP: usize = 32;

/// Columns of N worked on together.
const PANEL: usize = 32;

/// The room in which one thread works.
pub struct Spread {
    size: usize,
    /// B h for each probe of a group.
    projected: Matrix,
    panel: Matrix,
    /// Uᵀ h, and a spare row.
    seen: Matrix,
}

impl Spread {
    pub fn new(size: usize) -> Self {
        let (projected, panel) = (Matrix::zeros(GROUP, size), Matrix::zeros(GROUP, PANEL));
        Self { size, projected, panel, seen: Matrix::zeros(2, size) }
    }

    /// Smoothed variances if there is an adjoint, or else filtered ones.
    pub fn variances(
        &mut self,
        probes: &[&Probe],
        frame: Frame,
        adjoint: Option<&Adjoint>,
        out: &mut [f64],
    ) {
        for (probes, out) in probes.chunks(GROUP).zip(out.chunks_mut(GROUP)) {
            self.project(probes, frame, adjoint, out);
            if let Some(adjoint) = adjoint {
                self.shrink(adjoint.state.rows(), out);
            }
        }
    }

    /// All terms but the one in B N B.
    fn project(
        &mut self,
        probes: &[&Probe],
        frame: Frame,
        adjoint: Option<&Adjoint>,
        out: &mut [f64],
    ) {
        let hindsight = adjoint.and_then(|adjoint| adjoint.hindsight.as_ref());
        vectorized!(simd => for (row, probe) in probes.iter().enumerate() {
            let projected = self.projected.row_mut(row);
            gather(simd, projected, probe, frame.state);
            out[row] = sample(probe, projected);
            if let Some(root) = frame.root {
                let (seen, spare) = self.seen.data_mut().split_at_mut(padded(root.rank));
                gather(simd, seen, probe, root.rows);
                out[row] += match hindsight {
                    Some(hindsight) => hindsight.variance(seen, projected, spare),
                    None => dot(simd, seen, seen),
                };
            }
        })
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
