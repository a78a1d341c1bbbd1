//! Seeded random networks of awkward sizes, with inputs for them.

use fearless_simd::Level;
use latentfem_nn::{Activation, Layer, Network, Padding, Shape};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::reference;

pub type Random = Xoshiro256PlusPlus;

pub struct Case {
    pub layers: Vec<Layer>,
    pub network: Network,
    pub count: usize,
    pub inputs: Vec<f32>,
    pub rng: Random,
}

impl Case {
    pub fn random(level: Level, seed: u64) -> Self {
        let rng = &mut Random::seed_from_u64(seed);
        let (height, width) = (pick(rng, &[1, 1, 3, 6]), pick(rng, &[1, 2, 5, 9, 24]));
        let input = Shape { height, width, channels: pick(rng, &CHANNELS) };
        let mut layers = Vec::new();
        for _ in 0..rng.random_range(1..5) {
            let shape = Network::new(input, &layers, rng).unwrap().output();
            layers.push(random_layer(shape, rng));
        }
        Self::new(level, input, layers, pick(rng, &[1, 2, 7, 13]), seed)
    }

    pub fn new(level: Level, input: Shape, layers: Vec<Layer>, count: usize, seed: u64) -> Self {
        let mut rng = Random::seed_from_u64(!seed);
        let mut network = Network::with_level(level, input, &layers, &mut rng).unwrap();
        // Biases of zero would leave some ReLUs exactly on their corner.
        network.weights_mut().iter_mut().for_each(|w| *w += rng.random_range(-0.02..0.02));
        let inputs = noise(&mut rng, count * input.len());
        Self { layers, network, count, inputs, rng }
    }

    pub fn reference(&self, weights: &[f64], inputs: &[f64]) -> Vec<f64> {
        let shape = self.network.input();
        let frame = |x| reference::forward(shape, &self.layers, weights, x);
        inputs.chunks(shape.len()).flat_map(frame).collect()
    }
}

const CHANNELS: [usize; 12] = [1, 1, 2, 3, 4, 6, 8, 16, 19, 32, 40, 70];

fn random_layer(shape: Shape, rng: &mut Random) -> Layer {
    let activation = pick(rng, &[Activation::Relu, Activation::Relu, Activation::Identity]);
    let channels = pick(rng, &CHANNELS);
    let kernel = pick(rng, &[[1, 1], [1, 1], [3, 3], [1, 5], [2, 3], [1, 7]]);
    let stride = pick(rng, &[[1, 1], [1, 1], [2, 2], [1, 3]]);
    let sides = [shape.height, shape.width];
    match rng.random_range(0..10) {
        0 => Layer::Dense { outputs: channels, activation },
        1 => Layer::Keypoints,
        2 => Layer::Offset,
        3 => Layer::Reshape(Shape { height: shape.width, width: shape.height, ..shape }),
        4 | 5 if shape.len() < 1000 => {
            let limit = |i: usize| sides[i] * stride[i] + kernel[i];
            let size = [0, 1].map(|i| limit(i).saturating_sub(rng.random_range(1..5)).max(1));
            Layer::ConvTranspose { channels, kernel, stride, size, activation }
        }
        _ => {
            let fits = kernel[0] <= sides[0] && kernel[1] <= sides[1];
            let paddings = [Padding::Same, Padding::Wrap, Padding::Valid];
            let padding = pick(rng, &paddings[..2 + usize::from(fits)]);
            Layer::Conv { channels, kernel, stride, padding, activation }
        }
    }
}

fn pick<T: Copy>(rng: &mut Random, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

pub fn noise(rng: &mut Random, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

pub fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// Hands out the frames of `values`.
pub fn frames(values: &[f32]) -> impl Fn(usize, &mut [f32]) + Sync {
    |i, frame| frame.copy_from_slice(&values[i * frame.len()..][..frame.len()])
}
