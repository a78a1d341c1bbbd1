//! The leading modes of a noise at the sites, with no matrix over all pairs of them.
//!
//! By Nyström's method: with landmarks m that each stand for the volume W, and W½ K_mm W½ = V Λ Vᵀ,
//! the modes are K_sm W½ V Λ^-½. The landmarks depend on the mesh alone, so the modes change
//! smoothly with the kernel's length.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use latentfem_lang::{Axis, Batch, Expr, Kernel, Point, Symbol};
use rayon::prelude::*;

use super::kernel::{correlation, gaps};
use super::local_variance;
use super::rest::{Rest, Spectrum};
use crate::assembly::Assembler;
use crate::mesh::shape::dot;

/// Modes of less than this share of the first one's variance are rounding.
const NEGLIGIBLE: f64 = 1e-12;
/// Modes that hold this share of the variance stand for the whole noise.
const ENOUGH: f64 = 0.99;

pub(crate) struct Modes {
    /// Of the whole variance, for each mode, descending.
    pub shares: Vec<f64>,
    /// By site, then mode; or else each site's deviation, if each is a mode of its own.
    values: Vec<f64>,
    is_local: bool,
    rest: Option<Rest>,
}

impl Modes {
    pub(super) fn single(values: Vec<f64>) -> Self {
        Self { shares: vec![1.0], values, is_local: false, rest: None }
    }

    pub(super) fn new(
        assembler: &Assembler,
        kernel: &Kernel,
        unknowns: &[f64],
        most: usize,
    ) -> Self {
        let (axes, basis) = (&assembler.space.system.problem.axes, &assembler.space.basis);
        let count = basis.sites.len();
        let bulks = Vec::from_iter(assembler.sites.bulks.iter().copied().step_by(basis.stride));
        let deviations =
            (0..count).map(|site| local_variance(assembler, kernel, site).map(f64::sqrt));
        let Some(deviations) = deviations.collect::<Option<Vec<_>>>() else {
            return Self::smooth(axes, (&basis.sites, &bulks), (kernel, unknowns), most);
        };
        if count <= most {
            return Self {
                shares: vec![1.0 / count as f64; count],
                values: deviations,
                is_local: true,
                rest: None,
            };
        }
        // What is kept of a rough noise is its smoothest part, which the equation damps least.
        let volume: f64 = bulks.iter().sum();
        let length = (volume / most as f64).powf(1.0 / axes.len() as f64).into();
        let mut modes = Self::smooth(
            axes,
            (&basis.sites, &bulks),
            (&Kernel::SquaredExponential { length }, &[]),
            most,
        );
        for ((row, deviation), bulk) in
            modes.values.chunks_mut(modes.shares.len()).zip(&deviations).zip(bulks)
        {
            row.iter_mut()
                .zip(&modes.shares)
                .for_each(|(own, share)| *own *= deviation * (bulk / (share * volume)).sqrt());
        }
        modes.shares.fill(1.0 / count as f64);
        Self { rest: Some(Rest::Local(deviations)), ..modes }
    }

    fn smooth(
        axes: &[Axis],
        (sites, bulks): (&[Point], &[f64]),
        (kernel, unknowns): (&Kernel, &[f64]),
        most: usize,
    ) -> Self {
        const SITES_AT_ONCE: usize = 256;
        let (marks, volumes) = landmarks(axes, sites, bulks, most.saturating_mul(3).max(256));
        let landmarks = Vec::from_iter(marks.iter().map(|&site| sites[site]));
        let symbols = [0, 1, 2].map(|axis| Expr::from(Symbol::Axis(axis)));
        let (batch, count) =
            (Batch::new([&correlation(kernel, Some(unknowns), axes, &symbols)]), marks.len());
        let correlations = |places: &[Point]| {
            let (mut rows, mut scratch) = (Vec::with_capacity(places.len() * count), vec![]);
            for &place in places {
                let gaps = Vec::from_iter(landmarks.iter().map(|&mark| gaps(axes, place, mark)));
                let fill = |symbol, values: &mut [f64]| {
                    let axis =
                        (0..3).find(|&axis| symbol == Symbol::Axis(axis)).unwrap_or_default();
                    values.iter_mut().zip(&gaps).for_each(|(value, gaps)| *value = gaps[axis]);
                };
                batch
                    .evaluate(count, &mut scratch, fill)
                    .for_each(|row| rows.extend_from_slice(row));
            }
            rows
        };
        let (own, roots) =
            (correlations(&landmarks), Vec::from_iter(volumes.iter().map(|own| own.sqrt())));
        let weighted = Mat::from_fn(count, count, |i, j| roots[i] * own[i * count + j] * roots[j]);
        let Ok(eigen) = weighted.self_adjoint_eigen(Side::Lower) else {
            return Self::single(vec![f64::NAN; sites.len()]);
        };
        let power = |mode: usize| eigen.S()[count - 1 - mode];
        let width = (0..count.min(most))
            .take_while(|&mode| power(mode) > NEGLIGIBLE * power(0))
            .count()
            .max(1);
        let mixing = Mat::from_fn(count, width, |i, mode| {
            roots[i] * eigen.U()[(i, count - 1 - mode)] / power(mode).sqrt()
        });
        let mut values = vec![0.0; sites.len() * width];
        values.par_chunks_mut(SITES_AT_ONCE * width).zip(sites.par_chunks(SITES_AT_ONCE)).for_each(
            |(out, places)| {
                let (rows, out) = (
                    correlations(places),
                    MatMut::from_row_major_slice_mut(out, places.len(), width),
                );
                matmul(
                    out,
                    Accum::Replace,
                    MatRef::from_row_major_slice(&rows, places.len(), count),
                    &mixing,
                    1.0,
                    Par::Seq,
                );
            },
        );
        let (mut shares, volume) = (vec![0.0; width], volumes.iter().sum::<f64>());
        for (row, bulk) in values.chunks(width).zip(bulks) {
            shares
                .iter_mut()
                .zip(row)
                .for_each(|(share, value)| *share += value * value * bulk / volume);
        }
        let spectrum =
            Spectrum::new(kernel, unknowns, axes).filter(|_| shares.iter().sum::<f64>() < ENOUGH);
        let rest =
            spectrum.map(|spectrum| Rest::Waves { spectrum, sites: sites.into(), marks, mixing });
        Self { shares, values, is_local: false, rest }
    }

    /// out += weight × the leading modes at a site.
    #[inline(always)]
    pub fn add(&self, site: usize, weight: f64, out: &mut [f64]) {
        if !self.is_local {
            let row = &self.values[site * self.shares.len()..];
            out.iter_mut().zip(row).for_each(|(out, value)| *out += weight * value);
        } else if let Some(out) = out.get_mut(site) {
            *out += weight * self.values[site];
        }
    }

    /// So many fixed, arbitrary sums of all that the first `count` modes leave out. On average they
    /// have its covariance. Each `salt` gives other sums.
    pub fn sketch(&self, count: usize, width: usize, salt: usize) -> Self {
        let (modes, hasher) = (self.shares.len(), BuildHasherDefault::<DefaultHasher>::default());
        let sign = |at: usize| if hasher.hash_one((salt, at)) % 2 == 0 { 1.0 } else { -1.0 };
        let weights = Vec::from_fn(modes * width, |at| sign(at) / (width as f64).sqrt());
        let sites = if self.is_local { modes } else { self.values.len() / modes };
        let (mut values, mut own) = (vec![0.0; sites * width], vec![0.0; modes]);
        for (site, sums) in values.chunks_mut(width).enumerate() {
            own.fill(0.0);
            self.add(site, 1.0, &mut own);
            for (value, weights) in own.iter().zip(weights.chunks(width)).skip(count) {
                sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += value * weight);
            }
        }
        let mut signs = (modes * width..).map(|at| sign(at) / (width as f64).sqrt());
        for column in 0..width {
            let rest = self.draw_rest(&mut || signs.next().unwrap_or_default());
            values.chunks_mut(width).zip(rest).for_each(|(sums, value)| sums[column] += value);
        }
        Self { shares: vec![0.0; width], values, is_local: false, rest: None }
    }

    /// The noise at each site, from standard normal numbers.
    pub fn draw(&self, normal: &mut dyn FnMut() -> f64) -> Vec<f64> {
        if self.is_local {
            return self.values.iter().map(|deviation| deviation * normal()).collect();
        }
        let weights = Vec::from_iter(self.shares.iter().map(|_| normal()));
        let sum = |row: &[f64]| row.iter().zip(&weights).map(|(a, b)| a * b).sum::<f64>();
        let mut drawn = Vec::from_iter(self.values.chunks(weights.len()).map(sum));
        drawn.iter_mut().zip(self.draw_rest(normal)).for_each(|(own, rest)| *own += rest);
        drawn
    }

    /// It is empty where the modes are enough.
    fn draw_rest(&self, normal: &mut dyn FnMut() -> f64) -> Vec<f64> {
        self.rest.as_ref().map_or(vec![], |rest| rest.draw(&self.values, self.shares.len(), normal))
    }
}

/// Sites that each lie farthest from those before, with the volume that is nearest to each.
fn landmarks(
    axes: &[Axis],
    sites: &[Point],
    bulks: &[f64],
    count: usize,
) -> (Vec<usize>, Vec<f64>) {
    if sites.len() <= count {
        return ((0..sites.len()).collect(), bulks.into());
    }
    let (mut marks, mut nearest, mut next) = (vec![], vec![(f64::INFINITY, 0); sites.len()], 0);
    for mark in 0..count {
        marks.push(next);
        let mut farthest = 0.0;
        for (index, (own, &site)) in nearest.iter_mut().zip(sites).enumerate() {
            let gaps = gaps(axes, site, sites[marks[mark]]);
            if dot(gaps, gaps) < own.0 {
                *own = (dot(gaps, gaps), mark);
            }
            if own.0 > farthest {
                (farthest, next) = (own.0, index);
            }
        }
    }
    let mut volumes = vec![0.0; count];
    nearest.iter().zip(bulks).for_each(|(own, bulk)| volumes[own.1] += bulk);
    (marks, volumes)
}
