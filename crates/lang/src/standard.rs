//! Distributions and random functions, written as formulas of standard normal variables.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, TAU};
use std::sync::Arc;

use statrs::distribution::{ContinuousCDF, Gamma, Normal};

use crate::{Expr, Function, Prior, Series};

/// The value of a standard normal variable below which it lies with this probability.
pub fn normal_quantile(share: f64) -> f64 {
    Normal::standard().inverse_cdf(share)
}

impl Prior {
    /// A formula that has this distribution when `standard` is standard normal. Those with no
    /// distribution are put on a scale on which steps of one are sensible.
    pub fn of_standard(self, standard: Expr) -> Expr {
        let share = || ((&standard * FRAC_1_SQRT_2).call(Function::Erf) + 1.0) * 0.5;
        match self {
            Self::Normal { mean, sd } => standard * sd + mean,
            Self::Uniform { low, high } => share() * (high - low) + low,
            Self::LogUniform { low, high } => {
                (share() * (high / low).ln()).call(Function::Exp) * low
            }
            Self::Gamma { shape, rate } => {
                Expr::lookup(log_gamma_quantiles(shape), standard).call(Function::Exp) / rate
            }
            Self::Learn { start } => {
                standard * if start == 0.0 { 1.0 } else { start.abs() } + start
            }
            Self::NoiseLevel | Self::NoiseLength => standard.call(Function::Exp),
        }
    }
}

/// The logarithm of a gamma variable against the standard normal one of the same rank.
fn log_gamma_quantiles(shape: f64) -> Arc<Series> {
    const KNOTS: usize = 2000;
    let gamma = Gamma::new(shape, 1.0).expect("the shape is positive");
    // Both tails are far enough out that data must be overwhelming to reach them.
    let reach = 20.0 / shape.sqrt();
    let [low, high] = [-(reach + 60.0 / shape).min(600.0), (1.0 + reach + 100.0 / shape).ln()];
    let knots = (0..=KNOTS).map(|knot| {
        let place = 2.0 * knot as f64 / KNOTS as f64 - 1.0;
        let log = shape.ln() + place * place * if place < 0.0 { low } else { high };
        let standard = match gamma.cdf(log.exp()) {
            below if below < 0.5 => normal_quantile(below),
            _ => -normal_quantile(gamma.sf(log.exp()).max(0.0)),
        };
        (standard, log)
    });
    Arc::new(Series::new("log_gamma".into(), vec![knots.collect()]).expect("the middle is finite"))
}

/// One argument of a random function.
#[derive(Clone, Debug)]
pub struct Argument {
    pub formula: Expr,
    pub range: [f64; 2],
    pub periodic: bool,
}

/// Functions whose sum, with standard normal weights, is a Gaussian process of unit variance: a
/// Fourier series whose period leaves room for opposite ends to be independent. The kernel is
/// Matérn of smoothness `order` + 1/2, or squared-exponential. Frequencies that together hold
/// the share `lost` of the variance are left out; `None` if more than `most` functions remain.
pub fn fourier_modes(
    arguments: &[Argument],
    (length, order): (f64, Option<u8>),
    lost: f64,
    most: usize,
) -> Option<Vec<Expr>> {
    let period = |argument: &Argument| {
        argument.range[1] - argument.range[0] + if argument.periodic { 0.0 } else { 4.0 * length }
    };
    let rates: Vec<f64> = arguments.iter().map(|argument| TAU / period(argument)).collect();
    let reach = [0, 2000, 100, 20][arguments.len()];
    let mut waves: Vec<Vec<i32>> = vec![vec![]];
    for _ in arguments {
        let longer = |wave: Vec<i32>| (-reach..=reach).map(move |k| [&wave[..], &[k]].concat());
        waves = waves.into_iter().flat_map(longer).collect();
    }
    // A wave and its opposite are one pair of sine and cosine.
    waves.drain(..waves.len() / 2);
    let power = |wave: &[i32]| {
        let parts = wave.iter().zip(&rates).map(|(&k, rate)| f64::from(k) * rate * length);
        let square: f64 = parts.map(|part| part * part).sum();
        let density = order.map(|order| 2.0 * f64::from(order) + 1.0).map_or_else(
            || (-0.5 * square).exp(),
            |twice| (1.0 + square / twice).powf(-0.5 * (twice + wave.len() as f64)),
        );
        density * if square == 0.0 { 1.0 } else { 2.0 }
    };
    let mut waves: Vec<_> = waves.into_iter().map(|wave| (power(&wave), wave)).collect();
    waves[1..].sort_by(|a, b| b.0.total_cmp(&a.0));
    let total: f64 = waves.iter().map(|wave| wave.0).sum();
    let mut kept = total;
    while let [_, .., (power, _)] = waves[..]
        && kept - power > (1.0 - lost) * total
    {
        kept -= power;
        waves.pop();
    }
    let modes = (1..2 * waves.len()).map(|mode| {
        let (power, wave) = &waves[mode / 2];
        let angles = arguments.iter().zip(wave).zip(&rates).map(|((argument, &k), rate)| {
            (&argument.formula - argument.range[0]) * (f64::from(k) * rate)
        });
        let phase = if mode % 2 == 0 { FRAC_PI_2 } else { 0.0 };
        (angles.sum::<Expr>() - phase).call(Function::Cos) * (power / kept).sqrt()
    });
    (2 * waves.len() - 1 <= most).then(|| modes.collect())
}
