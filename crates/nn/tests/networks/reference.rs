//! The layers and losses written from their definitions, in f64.

use latentfem_nn::{Activation, Layer, Likelihood, Padding, Shape};

/// One frame through `layers`, whose weights and biases follow each other in `weights`.
pub fn forward(mut shape: Shape, layers: &[Layer], mut weights: &[f64], x: &[f64]) -> Vec<f64> {
    let mut x = x.to_vec();
    for layer in layers {
        (shape, x) = match *layer {
            Layer::Dense { outputs, activation } => {
                let flat = Shape { height: 1, width: 1, channels: outputs };
                (flat, linear(&x, x.len(), flat, 1, &[[0; 3]], &mut weights, activation))
            }
            Layer::Conv { channels, kernel, stride, padding, activation } => {
                let side = |n: usize, i: usize| match padding {
                    Padding::Valid => (n - kernel[i]) / stride[i] + 1,
                    _ => n.div_ceil(stride[i]),
                };
                let out =
                    Shape { height: side(shape.height, 0), width: side(shape.width, 1), channels };
                let joins = joins(shape, out, kernel, stride, padding == Padding::Wrap);
                let taps = kernel[0] * kernel[1];
                (out, linear(&x, shape.channels, out, taps, &joins, &mut weights, activation))
            }
            Layer::ConvTranspose { channels, kernel, stride, size, activation } => {
                let out = Shape { height: size[0], width: size[1], channels };
                let mut joins = joins(out, shape, kernel, stride, false);
                joins.iter_mut().for_each(|join| join.swap(0, 2));
                let taps = kernel[0] * kernel[1];
                (out, linear(&x, shape.channels, out, taps, &joins, &mut weights, activation))
            }
            Layer::Reshape(out) => (out, x),
            Layer::Keypoints => {
                (Shape { height: 1, width: 1, channels: 2 * shape.channels }, keypoints(shape, &x))
            }
            Layer::Offset => {
                let biases = weights.split_off(..x.len()).unwrap();
                (shape, x.iter().zip(biases).map(|(x, bias)| x + bias).collect())
            }
        };
    }
    assert!(weights.is_empty());
    x
}

/// Every `[pixel of big, tap, pixel of small]` that a convolution multiplies.
fn joins(big: Shape, small: Shape, k: [usize; 2], s: [usize; 2], wrap: bool) -> Vec<[usize; 3]> {
    let place = |at: usize, tap: usize, i: usize, big: usize, small: usize| {
        let overhang = ((small - 1) * s[i] + k[i]).saturating_sub(big);
        (at * s[i] + tap) as isize - (overhang / 2) as isize
    };
    let mut joins = Vec::new();
    for pixel in 0..small.height * small.width {
        for tap in 0..k[0] * k[1] {
            let y = place(pixel / small.width, tap / k[1], 0, big.height, small.height);
            let x = place(pixel % small.width, tap % k[1], 1, big.width, small.width);
            let x = if wrap { x.rem_euclid(big.width as isize) } else { x };
            if (0..big.height as isize).contains(&y) && (0..big.width as isize).contains(&x) {
                joins.push([y as usize * big.width + x as usize, tap, pixel]);
            }
        }
    }
    joins
}

fn linear(
    x: &[f64],
    inputs: usize,
    out: Shape,
    taps: usize,
    joins: &[[usize; 3]],
    weights: &mut &[f64],
    activation: Activation,
) -> Vec<f64> {
    let outputs = out.channels;
    let w = weights.split_off(..taps * inputs * outputs).unwrap();
    let mut y = weights.split_off(..outputs).unwrap().repeat(out.height * out.width);
    for &[from, tap, to] in joins {
        for i in 0..inputs {
            for o in 0..outputs {
                y[to * outputs + o] += x[from * inputs + i] * w[(tap * inputs + i) * outputs + o];
            }
        }
    }
    y.into_iter().map(|y| if activation == Activation::Relu { y.max(0.0) } else { y }).collect()
}

fn keypoints(shape: Shape, x: &[f64]) -> Vec<f64> {
    let along =
        |i: usize, n: usize| if n > 1 { 2.0 * i as f64 / (n - 1) as f64 - 1.0 } else { 0.0 };
    let point = |channel: usize| {
        let mut sums = [0.0; 3];
        for (pixel, a) in x[channel..].iter().step_by(shape.channels).enumerate() {
            sums[0] += a.exp() * along(pixel % shape.width, shape.width);
            sums[1] += a.exp() * along(pixel / shape.width, shape.height);
            sums[2] += a.exp();
        }
        [sums[0] / sums[2], sums[1] / sums[2]]
    };
    (0..shape.channels).flat_map(point).collect()
}

/// The loss of whole frames whose pixels have `channels` channels.
pub fn loss(likelihood: Likelihood, outputs: &[f64], targets: &[f64], channels: usize) -> f64 {
    let sigmoid = |z: f64| 1.0 / (1.0 + (-z).exp());
    let term = |(i, &y): (usize, &f64)| match likelihood {
        Likelihood::Linear => (outputs[i] - y).powi(2),
        Likelihood::Squared => (sigmoid(outputs[i]) - y).powi(2),
        Likelihood::Bernoulli => {
            -y * sigmoid(outputs[i]).ln() - (1.0 - y) * sigmoid(-outputs[i]).ln()
        }
        Likelihood::Gaussian => {
            let at = i / channels * 2 * channels + i % channels;
            let variance = outputs[at + channels].exp() + 255f64.powi(-2);
            let misfit = (sigmoid(outputs[at]) - y).powi(2) / variance;
            0.5 * (misfit + (std::f64::consts::TAU * variance).ln())
        }
    };
    targets.iter().enumerate().filter(|(_, y)| !y.is_nan()).map(term).sum()
}
