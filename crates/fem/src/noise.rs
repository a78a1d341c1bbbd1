//! The covariance that noise terms give to a set of rows.
//!
//! A noise ξ enters row i as amplitude_i ξ(node_i), so the rows covary as
//! Σ amplitude_i amplitude_j k(node_i, node_j). White noise has k = δ_ij / volume_i, which is the
//! lumped diffusion matrix of statFEM.

use std::collections::{BTreeMap, HashMap};

use latentfem_kalman::Sparse;
use latentfem_lang::{Affine, Expr, Function, Kernel, Symbol};

use crate::space::Space;

#[derive(Default)]
pub(crate) struct Noises {
    /// (row, node, amplitude) for each noise.
    entries: BTreeMap<Symbol, Vec<(usize, usize, Expr)>>,
}

impl Noises {
    /// Adds the noise terms of a form to a row, with their amplitudes passed through `weigh`.
    pub fn add(&mut self, form: &Affine, row: usize, node: usize, weigh: impl Fn(&Expr) -> Expr) {
        let noises = form.terms.iter().filter(|(symbol, _)| matches!(symbol, Symbol::Noise { .. }));
        for (symbol, amplitude) in noises {
            self.entries.entry(*symbol).or_default().push((row, node, weigh(amplitude)));
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.entries.keys().any(|symbol| other.entries.contains_key(symbol))
    }

    /// The lower triangle.
    pub fn covariance(self, space: &Space) -> Sparse<Expr> {
        let mut covariance = Sparse::new();
        for (symbol, mut entries) in self.entries {
            let Symbol::Noise { source, .. } = symbol else { unreachable!("only noise is added") };
            let kernel = &space.system.problem.noises[source];
            let local = matches!(kernel, Kernel::White | Kernel::Pointwise);
            entries.sort_by_key(|entry| entry.1);
            let (nodes, mut known) = (&space.mesh.nodes, HashMap::new());
            let mut correlation = |i: usize, j: usize| match kernel {
                Kernel::White => (1.0 / space.volumes[i]).into(),
                Kernel::Pointwise | Kernel::Uniform => Expr::ONE,
                // An even mesh has few distinct distances, once rounding is ignored.
                _ => {
                    let distance = (nodes[i] - nodes[j]).abs();
                    let key = (distance / space.volumes[0] * 1e9).round() as u64;
                    let value = || wrapped(kernel, distance, space.mesh.period);
                    known.entry(key).or_insert_with(value).clone()
                }
            };
            for related in entries.chunk_by(|a, b| !local || a.1 == b.1) {
                for (row, i, a) in related {
                    let lower = related.iter().filter(|(column, ..)| column <= row);
                    let terms =
                        lower.map(|(column, j, b)| (*row, *column, a * b * correlation(*i, *j)));
                    covariance.extend(terms.filter(|term| !term.2.is_zero()));
                }
            }
        }
        covariance
    }
}

/// On a ring, the kernel of the shorter distance is not a covariance; the sum over all turns is.
fn wrapped(kernel: &Kernel, distance: f64, period: Option<f64>) -> Expr {
    let Some(period) = period else { return correlation(kernel, distance) };
    let reach = |length: &Expr, lengths: f64| length.number().map_or(1.0, |l| l / period) * lengths;
    let turns = match kernel {
        Kernel::SquaredExponential { length } => reach(length, 9.0),
        Kernel::Matern { length, .. } => reach(length, 36.0),
        _ => 0.0,
    };
    let turns = turns.min(1e3) as i32 + 1;
    let sum = |distance: f64| {
        let image = |turn| correlation(kernel, (distance + f64::from(turn) * period).abs());
        (-turns..=turns).map(image).sum::<Expr>()
    };
    sum(distance) / sum(0.0)
}

fn correlation(kernel: &Kernel, distance: f64) -> Expr {
    match kernel {
        Kernel::SquaredExponential { length } => {
            ((Expr::from(distance) / length).pow(2.0) * -0.5).call(Function::Exp)
        }
        Kernel::Matern { length, order } => {
            let r = Expr::from(distance * f64::from(2 * order + 1).sqrt()) / length;
            let terms = [Expr::ONE, r.clone(), &r * &r / 3.0];
            terms.into_iter().take(usize::from(*order) + 1).sum::<Expr>() * (-r).call(Function::Exp)
        }
        _ => unreachable!("the other kernels have no length"),
    }
}
