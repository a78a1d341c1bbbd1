//! Pixel losses of an output `z` against a target `y`, and their derivatives.

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use crate::real::exp;
use crate::vector::LINE;

/// `ln (1 / 255)^2`: no pixel is known better than one step of a byte.
pub(crate) const LEAST_LOG_VARIANCE: f32 = -11.082_527;
pub(crate) const LN_TAU: f32 = 1.837_877;

/// How a decoder's output is compared with a frame. A NaN target is masked and costs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Likelihood {
    /// `(sigmoid(z) - y)^2`.
    Squared,
    /// The cross-entropy `ln(1 + exp(z)) - y z`.
    Bernoulli,
    /// `(z - y)^2`.
    Linear,
    /// The negative log density of a normal. Each pixel of the output holds its C values `z`, then
    /// C values `s`; the mean is `sigmoid(z)` and the variance `exp(s) + (1 / 255)^2`.
    Gaussian,
}

impl Likelihood {
    /// The expected pixels, of `channels` channels each, for a decoder's raw `outputs`.
    pub fn picture(self, outputs: &[f32], channels: usize) -> Vec<f32> {
        let sigmoid = |z: &f32| 1.0 / (1.0 + (-z).exp());
        match self {
            Self::Linear => outputs.to_vec(),
            Self::Squared | Self::Bernoulli => outputs.iter().map(sigmoid).collect(),
            Self::Gaussian => {
                outputs.chunks(2 * channels).flat_map(|z| &z[..channels]).map(sigmoid).collect()
            }
        }
    }

    /// The decoder's outputs for each value of a frame.
    pub fn outputs_per_value(self) -> usize {
        if self == Self::Gaussian { 2 } else { 1 }
    }

    /// Returns the loss of one frame, and replaces its `outputs` by their gradient.
    pub(crate) fn differentiate(
        self,
        level: Level,
        outputs: &mut [f32],
        target: &[f32],
        channels: usize,
        scratch: &mut [f32],
    ) -> f64 {
        let (z, s) = scratch[..outputs.len()].split_at_mut(target.len());
        if self != Self::Gaussian {
            return self.sweep(level, outputs, z, target);
        }
        exchange(outputs, z, s, channels);
        let loss = self.sweep(level, z, s, target);
        exchange(outputs, z, s, channels);
        loss
    }

    /// The three slices are equally long. Only the Gaussian uses `s`.
    fn sweep(self, level: Level, z: &mut [f32], s: &mut [f32], y: &[f32]) -> f64 {
        // Short sums in f32 keep the total accurate.
        const BLOCK: usize = 64 * LINE;
        // Naming the variant gives each its own loop.
        let block = |z: &mut [f32], s: &mut [f32], y: &[f32]| {
            f64::from(dispatch!(level, simd => match self {
                Self::Squared => Self::Squared.vectors(simd, z, s, y),
                Self::Bernoulli => Self::Bernoulli.vectors(simd, z, s, y),
                Self::Linear => Self::Linear.vectors(simd, z, s, y),
                Self::Gaussian => Self::Gaussian.vectors(simd, z, s, y),
            }))
        };
        let (whole, rest) = (y.len() / LINE * LINE, y.len() % LINE);
        let blocks = z.chunks_mut(BLOCK).zip(s.chunks_mut(BLOCK)).zip(y[..whole].chunks(BLOCK));
        let mut loss = blocks.map(|((z, s), y)| block(z, s, y)).sum();
        if rest > 0 {
            let [mut last_z, mut last_s, last_y] = [&*z, &*s, y].map(|values| {
                std::array::from_fn::<_, LINE, _>(|i| *values.get(whole + i).unwrap_or(&f32::NAN))
            });
            loss += block(&mut last_z, &mut last_s, &last_y);
            z[whole..].copy_from_slice(&last_z[..rest]);
            s[whole..].copy_from_slice(&last_s[..rest]);
        }
        loss
    }

    #[inline(always)]
    fn vectors<S: Simd>(self, simd: S, zs: &mut [f32], ss: &mut [f32], ys: &[f32]) -> f32 {
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        let mut sum = zero;
        let outputs = zs.chunks_exact_mut(lanes).zip(ss.chunks_exact_mut(lanes));
        for ((zs, ss), ys) in outputs.zip(ys.chunks_exact(lanes)) {
            let (z, y) = (S::f32s::from_slice(simd, zs), S::f32s::from_slice(simd, ys));
            let seen = y.simd_eq(y);
            let Logistic { p, slope, softplus } = Logistic::at(simd, z);
            let (loss, dz) = match self {
                Self::Linear => ((z - y) * (z - y), (z - y) * 2.0),
                Self::Squared => ((p - y) * (p - y), (p - y) * slope * 2.0),
                Self::Bernoulli => (softplus - y * z, p - y),
                Self::Gaussian => {
                    let s = S::f32s::from_slice(simd, ss);
                    let excess = Logistic::at(simd, s - LEAST_LOG_VARIANCE);
                    let log_variance = excess.softplus + LEAST_LOG_VARIANCE;
                    let pull = (p - y) * exp::<f32, S>(simd, -log_variance);
                    let misfit = pull * (p - y);
                    seen.select((misfit - 1.0) * excess.p * -0.5, zero).store_slice(ss);
                    ((misfit + log_variance + LN_TAU) * 0.5, pull * slope)
                }
            };
            sum += seen.select(loss, zero);
            seen.select(dz, zero).store_slice(zs);
        }
        sum.reduce_sum()
    }
}

/// Swaps the two halves of every pixel with the planes `z` and `s`.
fn exchange(pixels: &mut [f32], z: &mut [f32], s: &mut [f32], channels: usize) {
    #[inline(always)]
    fn swap(pixels: &mut [f32], z: &mut [f32], s: &mut [f32], channels: usize) {
        let planes = z.chunks_exact_mut(channels).zip(s.chunks_exact_mut(channels));
        for (pixel, (z, s)) in pixels.chunks_exact_mut(2 * channels).zip(planes) {
            pixel[..channels].swap_with_slice(z);
            pixel[channels..].swap_with_slice(s);
        }
    }
    // Grey and colour pixels are too short to repay a loop of unknown length.
    match channels {
        1 => swap(pixels, z, s, 1),
        3 => swap(pixels, z, s, 3),
        _ => swap(pixels, z, s, channels),
    }
}

/// The sigmoid `p`, its derivative and its integral, all from `exp(-|z|)`, which cannot overflow.
struct Logistic<S: Simd> {
    p: S::f32s,
    slope: S::f32s,
    softplus: S::f32s,
}

impl<S: Simd> Logistic<S> {
    #[inline(always)]
    fn at(simd: S, z: S::f32s) -> Self {
        let e = exp::<f32, S>(simd, -z.abs());
        let larger = (e + 1.0).recip();
        let smaller = e * larger;
        // ln(1 + e) = 2 atanh(u), and u is at most 1/3.
        let u = e / (e + 2.0);
        let mut series = S::f32s::splat(simd, 2.0 / 11.0);
        for coefficient in [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0f32] {
            series = series.mul_add(u * u, coefficient);
        }
        Self {
            p: z.simd_gt(0.0).select(larger, smaller),
            slope: larger * smaller,
            softplus: series.mul_add(u, z.max(0.0)),
        }
    }
}
