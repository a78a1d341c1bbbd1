//! Outputs against the f64 reference, and gradients against its central differences.

use std::ops::Range;

use fearless_simd::Level;
use latentfem_nn::{Activation::*, Layer, Likelihood, Padding, Shape, Trace, simd_levels};

use crate::cases::{Case, Random, frames, noise, widen};
use crate::reference;

pub const LIKELIHOODS: [Likelihood; 4] =
    [Likelihood::Squared, Likelihood::Bernoulli, Likelihood::Linear, Likelihood::Gaussian];

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Compares the slope along a random direction within `range`; `None` when it agrees.
fn slope_error(
    loss: impl Fn(&[f64]) -> f64,
    at: &[f64],
    gradient: &[f32],
    range: Range<usize>,
    rng: &mut Random,
) -> Option<(f64, f64)> {
    const STEP: f64 = 1e-7;
    let direction = widen(&noise(rng, range.len()));
    let moved = |step: f64| {
        let mut point = at.to_vec();
        point[range.clone()].iter_mut().zip(&direction).for_each(|(x, d)| *x += step * d);
        loss(&point)
    };
    let (ahead, behind) = (moved(STEP), moved(-STEP));
    let expected = (ahead - behind) / (2.0 * STEP);
    let gradient = widen(&gradient[range]);
    let found = dot(&gradient, &direction);
    let tolerance = 2e-4 * dot(&gradient, &gradient).sqrt() + 1e-7 * ahead.abs() + 1e-5;
    (found.is_nan() || (found - expected).abs() > tolerance).then_some((found, expected))
}

fn check_encoder(mut case: Case, trace: &mut Trace) {
    let (network, layers) = (case.network.clone(), case.layers.clone());
    let (weights, inputs) = (widen(network.weights()), widen(&case.inputs));
    let outputs = network.forward_traced(case.count, frames(&case.inputs), trace);
    assert_eq!(outputs, network.forward(case.count, frames(&case.inputs)));
    let expected = case.reference(&weights, &inputs);
    assert_eq!(outputs.len(), expected.len());
    for (found, expected) in widen(&outputs).iter().zip(expected) {
        assert!((found - expected).abs() < 5e-5, "{found} for {expected} in {layers:?}");
    }

    let d_outputs = noise(&mut case.rng, outputs.len());
    let mut gradient = vec![f32::NAN; weights.len()];
    network.backward(trace, frames(&case.inputs), &d_outputs, &mut gradient);
    let mut rng = case.rng.clone();
    let loss = |weights: &[f64]| dot(&case.reference(weights, &inputs), &widen(&d_outputs));
    for tensor in network.tensors() {
        let error = slope_error(loss, &weights, &gradient, tensor.range, &mut rng);
        assert_eq!(error, None, "{} of {layers:?} on {}", tensor.name, network.input());
    }
}

fn check_decoder(case: Case, likelihood: Likelihood, trace: &mut Trace) {
    let (network, layers, mut rng) = (&case.network, &case.layers, case.rng.clone());
    let (weights, inputs) = (widen(network.weights()), widen(&case.inputs));
    let channels = network.output().channels / likelihood.outputs_per_value();
    let len = case.count * network.output().len() / likelihood.outputs_per_value();
    let mask = |y: f32| if y < -0.8 { f32::NAN } else { y.abs() };
    let targets: Vec<f32> = noise(&mut rng, len).into_iter().map(mask).collect();
    let mut gradient = vec![f32::NAN; weights.len()];
    let found =
        network.reconstruct(&case.inputs, likelihood, frames(&targets), trace, &mut gradient);

    let loss = |weights: &[f64], inputs: &[f64]| {
        reference::loss(likelihood, &case.reference(weights, inputs), &widen(&targets), channels)
    };
    let expected = loss(&weights, &inputs);
    assert!((found.loss - expected).abs() < 1e-5 * (expected.abs() + 1.0), "{layers:?}");
    for tensor in network.tensors() {
        let error = slope_error(|w| loss(w, &inputs), &weights, &gradient, tensor.range, &mut rng);
        assert_eq!(error, None, "{} of {layers:?} with {likelihood:?}", tensor.name);
    }
    let all = 0..inputs.len();
    let error = slope_error(|x| loss(&weights, x), &inputs, &found.d_inputs, all, &mut rng);
    assert_eq!(error, None, "the inputs of {layers:?} with {likelihood:?}");
}

#[test]
fn random_encoders_match_the_reference() {
    let trace = &mut Trace::default();
    for level in simd_levels() {
        (0..80).for_each(|seed| check_encoder(Case::random(level, seed), trace));
    }
}

#[test]
fn random_decoders_match_the_reference() {
    let trace = &mut Trace::default();
    for level in simd_levels() {
        for seed in 100..180 {
            let case = Case::random(level, seed);
            let choices = if case.network.output().channels.is_multiple_of(2) { 4 } else { 3 };
            check_decoder(case, LIKELIHOODS[seed as usize % choices], trace);
        }
    }
}

/// An upsampling decoder that ends in a pointwise convolution to `channels`.
pub fn upsampler(level: Level, channels: usize, count: usize) -> Case {
    let (kernel, stride, padding) = ([3, 3], [2, 2], Padding::Valid);
    let layers = vec![
        Layer::Dense { outputs: 192, activation: Identity },
        Layer::Reshape(Shape { height: 2, width: 3, channels: 32 }),
        Layer::ConvTranspose { channels: 32, kernel, stride, size: [5, 7], activation: Relu },
        Layer::ConvTranspose { channels: 32, kernel, stride, size: [12, 15], activation: Relu },
        Layer::Conv { channels, kernel: [1, 1], stride: [1, 1], padding, activation: Identity },
    ];
    Case::new(level, Shape { height: 1, width: 1, channels: 5 }, layers, count, 1)
}

#[test]
fn upsampling_decoders_match_the_reference_over_many_chunks() {
    for level in simd_levels() {
        for (channels, likelihood) in (1..).zip(LIKELIHOODS) {
            let count = if channels == 1 { 31 } else { 3 };
            check_decoder(upsampler(level, channels, count), likelihood, &mut Trace::default());
        }
        check_encoder(upsampler(level, 2, 31), &mut Trace::default());
    }
}

#[test]
fn extreme_logits_have_finite_losses_and_the_right_pictures() {
    let shape = Shape { height: 1, width: 3, channels: 2 };
    let network = Case::new(Level::new(), shape, vec![], 0, 0).network;
    let logits = [-500.0, -500.0, 500.0, 500.0, 0.0, 0.0];
    for likelihood in LIKELIHOODS {
        let half = |_, frame: &mut [f32]| frame.fill(0.5);
        let found = network.reconstruct(&logits, likelihood, half, &mut Trace::default(), &mut []);
        assert!(found.loss.is_finite() && found.d_inputs.iter().all(|d| d.is_finite()));
    }
    assert_eq!(Likelihood::Gaussian.picture(&logits, 1), [0.0, 1.0, 0.5]);
    assert_eq!(Likelihood::Bernoulli.picture(&logits, 2), [0.0, 0.0, 1.0, 1.0, 0.5, 0.5]);
    assert_eq!(Likelihood::Linear.picture(&logits, 2), logits);
}
