//! The distribution at one reading, as a function Q of a standard normal variable.

use latentfem_lang::{Expr, Function, normal_quantile};

use crate::descent::squares;

/// A distribution is held as the means of so many equally likely parts.
const PARTS: usize = 32;
/// Q is tabulated at so many values, from -REACH to REACH.
const KNOTS: usize = 81;
const REACH: f64 = 5.0;

/// What the generator should give at one reading.
#[derive(Clone)]
pub(crate) struct Marginal {
    pub sd: f64,
    /// Q, for an sd of one.
    pub shape: [f32; KNOTS],
    pub direction: Vec<f64>,
    /// Close readings of its group, itself among them.
    pub neighbours: Vec<usize>,
}

fn knot(index: usize) -> f64 {
    REACH * (2.0 * index as f64 / (KNOTS - 1) as f64 - 1.0)
}

/// For each knot, how far it has climbed the step between each part and the next.
pub(crate) fn smooth_steps() -> Vec<Vec<f64>> {
    let climbed = |knot: f64, part: usize| {
        let beyond = (knot - normal_quantile(part as f64 / PARTS as f64)) / 0.3;
        Expr::from(beyond).call(Function::Erf).number().unwrap_or(0.0)
    };
    (0..KNOTS).map(|index| (1..PARTS).map(|part| climbed(knot(index), part)).collect()).collect()
}

/// Shifts and scales values at the knots to a mean of zero and a variance of one.
fn standardised(values: Vec<f64>) -> Vec<f64> {
    let densities = Vec::from_iter((0..KNOTS).map(|index| (-0.5 * knot(index).powi(2)).exp()));
    let expect = |of: &dyn Fn(f64) -> f64| {
        values.iter().zip(&densities).map(|(&value, density)| of(value) * density).sum::<f64>()
            / densities.iter().sum::<f64>()
    };
    let centre = expect(&|value| value);
    let sd = expect(&|value| (value - centre).powi(2)).sqrt().max(f64::MIN_POSITIVE);
    values.iter().map(|value| (value - centre) / sd).collect()
}

/// The sd and the shape of weighted residuals, which are in ascending order. The fewer they are,
/// the closer the shape keeps to a normal distribution.
pub(crate) fn distribution(
    residuals: &[f64],
    weights: &[f64],
    steps: &[Vec<f64>],
) -> (f64, [f32; KNOTS]) {
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let (mut parts, mut below, mut variance) = ([0.0; PARTS], 0.0, 0.0);
    for (residual, weight) in residuals.iter().zip(weights) {
        let above = below + weight / total * PARTS as f64;
        for (index, part) in
            parts.iter_mut().enumerate().take(above as usize + 1).skip(below as usize)
        {
            *part += residual * (above.min(index as f64 + 1.0) - below.max(index as f64));
        }
        (below, variance) = (above, variance + weight / total * residual * residual);
    }
    let seen = |steps: &Vec<f64>| {
        parts.array_windows().zip(steps).map(|([a, b], step)| (b - a) * step).sum()
    };
    let seen = standardised(steps.iter().map(seen).collect());
    let count = total * total / squares(weights).max(f64::MIN_POSITIVE);
    let normal = (20.0 / count.max(20.0)).max(0.05);
    let shape = standardised(
        (0..KNOTS).map(|index| normal * knot(index) + (1.0 - normal) * seen[index]).collect(),
    );
    (variance.sqrt(), std::array::from_fn(|index| shape[index] as f32))
}

impl Marginal {
    pub fn deviation(&self, latents: impl Iterator<Item = f64>) -> f64 {
        let along: f64 = latents.zip(&self.direction).map(|(z, a)| z * a).sum();
        let place = (along / REACH + 1.0) / 2.0 * (KNOTS - 1) as f64;
        let below = (place as usize).min(KNOTS - 2);
        let [low, high] = [below, below + 1].map(|index| f64::from(self.shape[index]));
        self.sd * (low + (place - below as f64) * (high - low))
    }
}
