//! First weights for the geometric networks, so that their codes follow the field before training.

use latentfem_data::Frames;
use latentfem_lang::schema;
use latentfem_nn::Network;
use rand::SeedableRng;

use super::coder::Coder;
use crate::error::Result;
use crate::linalg::{dot, eigen, mean, moved, variance};
use crate::options::Random;

/// The encoder's first sd, as a share of the code's.
const FIRST_SD: f32 = 0.1;
/// A direction with less than this share of the largest variance is taken for noise.
const RIDGE: f64 = 0.003;

/// Weights and a bias that make a value of unit variance.
type Readout = (Vec<f64>, f64);

pub(super) fn aim(coder: &mut Coder, frames: &Frames) -> Result<()> {
    let (design, sample) = (&coder.design, coder.pixels(frames).sample());
    let (depth, along_mesh) = (design.depth, design.network == schema::Network::Mesh);
    // The pixels of a column are its features; an object's are its keypoints.
    let layers = &design.encoder[..if along_mesh { 0 } else { design.encoder.len() - 1 }];
    let mut trunk = Network::new(design.frame(), layers, &mut Random::seed_from_u64(0))?;
    let shared = trunk.weights().len();
    trunk.weights_mut().copy_from_slice(&coder.networks[0].weights()[..shared]);
    let features = trunk.forward(sample.len(), coder.input(frames, &sample));
    let readouts = smoothest(&features, design.code().width, trunk.output().channels, depth);

    let mut tensors = coder.networks[0].tensors();
    tensors.retain(|tensor| tensor.range.start >= shared);
    let (all, layers) = (coder.networks[0].weights_mut(), tensors.as_chunks::<2>().0);
    for (index, [weights, biases]) in layers.iter().enumerate() {
        let (outputs, is_last) = (biases.range.len(), index + 1 == layers.len());
        let (matrix, biases) =
            all[weights.range.start..biases.range.end].split_at_mut(weights.range.len());
        let inputs = matrix.len() / outputs;
        if is_last {
            matrix.fill(0.0);
            biases[depth..].fill(2.0 * FIRST_SD.ln());
        }
        // A pair of ReLUs carries each value through a hidden layer, as relu(v) − relu(−v).
        let signs: &[f64] = if is_last { &[1.0] } else { &[1.0, -1.0] };
        for (value, readout) in readouts.iter().enumerate() {
            let carried =
                |input: usize| if input / 2 == value { [1.0, -1.0][input % 2] } else { 0.0 };
            let (row, bias) = if index == 0 {
                readout.clone()
            } else {
                ((0..inputs).map(carried).collect(), 0.0)
            };
            for (output, sign) in (signs.len() * value..outputs).zip(signs) {
                biases[output] = (sign * bias) as f32;
                matrix
                    .chunks_mut(outputs)
                    .zip(&row)
                    .for_each(|(line, weight)| line[output] = (sign * weight) as f32);
            }
        }
    }
    if !along_mesh {
        start_from_the_mean_frame(coder);
    }
    Ok(())
}

/// The mixtures of `count` features whose changes over time agree best between neighbouring
/// places (slow feature analysis). Whether a curve is filled in, drawn as a line or shown as
/// brightness, that is a monotone function of its height. With one place they are the principal
/// components.
fn smoothest(values: &[f32], places: usize, count: usize, wanted: usize) -> Vec<Readout> {
    let feature = |index: usize| {
        values[index..].iter().step_by(count).map(|&value| f64::from(value)).collect()
    };
    let features: Vec<Vec<f64>> = (0..count).map(feature).collect();
    let change = |feature: &Vec<f64>| -> Vec<f64> {
        let usual = |place: usize| mean(feature[place..].iter().step_by(places).copied());
        let usual: Vec<f64> = (0..places).map(usual).collect();
        feature.iter().zip(usual.iter().cycle()).map(|(value, usual)| value - usual).collect()
    };
    let changes: Vec<Vec<f64>> = features.iter().map(change).collect();
    let mix = |parts: &[Vec<f64>], weights: &[f64]| {
        parts
            .iter()
            .zip(weights)
            .fold(vec![0.0; parts[0].len()], |sum, (part, &weight)| moved(&sum, part, weight))
    };
    let components = eigen(count, |i, j| if i < j { 0.0 } else { dot(&changes[i], &changes[j]) })
        .unwrap_or_default();
    let ridge = components.last().map_or(0.0, |largest| RIDGE * largest.0) + 1e-30;
    let whiten = |(variance, direction): &(f64, Vec<f64>)| {
        direction.iter().map(|entry| entry / (variance + ridge).sqrt()).collect()
    };
    let basis: Vec<Vec<f64>> = components.iter().rev().take(32).map(whiten).collect();
    let scores: Vec<Vec<f64>> = basis.iter().map(|direction| mix(&changes, direction)).collect();
    let lag = usize::from(places > 1);
    let agreement = |i: usize, j: usize| {
        let frames = scores[i].chunks(places).zip(scores[j].chunks(places));
        frames.map(|(a, b)| dot(a, &b[lag..]) + dot(&a[lag..], b)).sum()
    };
    let mut least = 1e-12;
    let readout = |(_, weights): (f64, Vec<f64>)| {
        let direction = mix(&basis, &weights);
        let along = mix(&features, &direction).into_iter();
        let sd = variance(along.clone()).sqrt().max(least);
        // A direction with nothing in it is not blown up to the size of the others.
        least = least.max(0.1 * sd);
        (direction.iter().map(|weight| weight / sd).collect(), -mean(along) / sd)
    };
    eigen(basis.len(), agreement).into_iter().flatten().rev().take(wanted).map(readout).collect()
}

/// Otherwise the decoder would spend long on the background before it noticed a small object.
fn start_from_the_mean_frame(coder: &mut Coder) {
    let [.., weights, biases] = &coder.networks[1].tensors()[..] else { return };
    let (all, colours) = (coder.networks[1].weights_mut(), coder.design.framing.colours);
    all[weights.range.clone()].fill(0.0);
    let pixels =
        all[biases.range.clone()].chunks_mut(colours * coder.design.likelihood.outputs_per_value());
    for (bias, mean) in pixels.flat_map(|pixel| &mut pixel[..colours]).zip(&coder.scene.mean) {
        let mean = mean.clamp(1e-3, 1.0 - 1e-3);
        *bias = (mean / (1.0 - mean)).ln();
    }
}
