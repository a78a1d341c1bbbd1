//! Pixel losses of an output `z` against a target `y`, and their derivatives.

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use crate::vector::{exp, load, store};

/// `ln (1 / 255)^2`: no pixel is known better than one step of a byte.
const LEAST_LOG_VARIANCE: f32 = -11.082_527;
const LN_TAU: f32 = 1.837_877;

/// How a decoder's output is compared with a frame. A NaN target is masked and costs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        if self != Self::Gaussian {
            return dispatch!(level, simd => self.sweep(simd, outputs, &mut [], target));
        }
        let (z, s) = scratch[..outputs.len()].split_at_mut(target.len());
        exchange(outputs, z, s, channels);
        let loss = dispatch!(level, simd => self.sweep(simd, z, s, target));
        exchange(outputs, z, s, channels);
        loss
    }

    #[inline(always)]
    fn sweep<S: Simd>(self, simd: S, zs: &mut [f32], ss: &mut [f32], target: &[f32]) -> f64 {
        // Short sums in f32 keep the total accurate.
        const BLOCK: usize = 1024;
        let zero = S::f32s::splat(simd, 0.0);
        let mut total = 0.0;
        for start in (0..target.len()).step_by(BLOCK) {
            let mut sum = zero;
            for i in (start..target.len().min(start + BLOCK)).step_by(S::f32s::LEN) {
                let (z, y) = (load(simd, &zs[i..]), load(simd, &target[i..]));
                let seen = y.simd_eq(y);
                let (loss, dz) = match self {
                    Self::Linear => ((z - y) * (z - y), (z - y) * 2.0),
                    Self::Squared => {
                        let Logistic { p, slope, .. } = Logistic::at(simd, z);
                        ((p - y) * (p - y), (p - y) * slope * 2.0)
                    }
                    Self::Bernoulli => {
                        let Logistic { p, softplus, .. } = Logistic::at(simd, z);
                        (softplus - y * z, p - y)
                    }
                    Self::Gaussian => {
                        let Logistic { p, slope, .. } = Logistic::at(simd, z);
                        let excess = Logistic::at(simd, load(simd, &ss[i..]) - LEAST_LOG_VARIANCE);
                        let log_variance = excess.softplus + LEAST_LOG_VARIANCE;
                        let pull = (p - y) * exp(simd, -log_variance);
                        let misfit = pull * (p - y);
                        let ds = (misfit - 1.0) * excess.p * -0.5;
                        store::<S>(seen.select(ds, zero), &mut ss[i..]);
                        ((misfit + log_variance + LN_TAU) * 0.5, pull * slope)
                    }
                };
                sum += seen.select(loss, zero);
                store::<S>(seen.select(dz, zero), &mut zs[i..]);
            }
            total += f64::from(sum.reduce_sum());
        }
        total
    }
}

/// Swaps the two halves of every pixel with the planes `z` and `s`.
fn exchange(pixels: &mut [f32], z: &mut [f32], s: &mut [f32], channels: usize) {
    let planes = z.chunks_exact_mut(channels).zip(s.chunks_exact_mut(channels));
    for (pixel, (z, s)) in pixels.chunks_exact_mut(2 * channels).zip(planes) {
        pixel[..channels].swap_with_slice(z);
        pixel[channels..].swap_with_slice(s);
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
        let e = exp(simd, -z.abs());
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
