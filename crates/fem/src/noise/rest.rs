//! What a noise's leading modes Φ leave out. By Matheron's rule, if η is a draw of the whole noise
//! and w the weights of the modes in it, then η − Φ w has the covariance that Φ Φᵀ lacks.
//!
//! A noise with a length is drawn whole as a sum of plane waves, whose frequencies are drawn from
//! its spectrum. That gives its covariance at any length, with no matrix.

use std::f64::consts::TAU;

use faer::Mat;
use latentfem_lang::{Axis, Kernel, Point};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use crate::mesh::shape::dot;

const WAVES: usize = 128;

pub(super) enum Rest {
    /// The deviation at each site, of a noise that is independent there.
    Local(Vec<f64>),
    Waves {
        spectrum: Spectrum,
        sites: Vec<Point>,
        /// The modes' weights are mixingᵀ times the noise at these sites.
        marks: Vec<usize>,
        mixing: Mat<f64>,
    },
}

pub(super) struct Spectrum {
    length: f64,
    /// Of Student's distribution, for Matérn's kernel. The squared exponential's is normal.
    freedom: Option<u8>,
    axes: Vec<Axis>,
}

impl Spectrum {
    pub fn new(kernel: &Kernel, unknowns: &[f64], axes: &[Axis]) -> Option<Self> {
        let (length, order) = super::kernel::shape(kernel)?;
        let (length, freedom) = (length.given(unknowns).number()?, order.map(|own| 2 * own + 1));
        Some(Self { length, freedom, axes: axes.into() })
    }

    /// Along a periodic axis, whole waves fit in the period.
    fn frequency(&self, rng: &mut impl rand::Rng) -> Point {
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let square = |count| (0..count).map(|_| normal().powi(2)).sum::<f64>() / f64::from(count);
        let (length, mut frequency) =
            (self.length * self.freedom.map_or(1.0, square).sqrt(), [0.0; 3]);
        for (own, axis) in frequency.iter_mut().zip(&self.axes) {
            let (free, lowest) = (normal() / length, TAU / (axis.high - axis.low));
            *own = if axis.periodic { (free / lowest).round() * lowest } else { free };
        }
        frequency
    }

    fn draw(&self, sites: &[Point], normal: &mut dyn FnMut() -> f64) -> Vec<f64> {
        let heights = [(); WAVES].map(|()| normal() * (2.0 / WAVES as f64).sqrt());
        // Seeded by signs alone, so that scaling the normal numbers scales the draw.
        let seed =
            heights.iter().fold(0u64, |seed, own| seed.rotate_left(1) ^ u64::from(*own > 0.0));
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let waves = heights.map(|height| (height, self.frequency(rng), TAU * rng.random::<f64>()));
        let sum = |&site: &Point| {
            let wave = |&(height, frequency, phase): &(f64, Point, f64)| {
                height * (dot(frequency, site) + phase).cos()
            };
            waves.iter().map(wave).sum()
        };
        sites.par_iter().with_min_len(4096).map(sum).collect()
    }
}

impl Rest {
    /// One draw at each site, given the modes by site.
    pub fn draw(&self, modes: &[f64], count: usize, normal: &mut dyn FnMut() -> f64) -> Vec<f64> {
        let mut weights = vec![0.0; count];
        let mut whole = match self {
            Self::Local(deviations) => {
                let site = |(row, deviation): (&[f64], &f64)| {
                    let z = normal();
                    weights
                        .iter_mut()
                        .zip(row)
                        .for_each(|(sum, mode)| *sum += mode * z / deviation);
                    z * deviation
                };
                modes.chunks(count).zip(deviations).map(site).collect()
            }
            Self::Waves { spectrum, sites, marks, mixing } => {
                let whole = spectrum.draw(sites, normal);
                for (mode, weight) in weights.iter_mut().enumerate() {
                    let terms = mixing.col_as_slice(mode).iter().zip(marks);
                    *weight = terms.map(|(share, &site)| share * whole[site]).sum();
                }
                whole
            }
        };
        for (value, row) in whole.iter_mut().zip(modes.chunks(count)) {
            *value -= row.iter().zip(&weights).map(|(mode, weight)| mode * weight).sum::<f64>();
        }
        whole
    }
}
