//! First weights for the geometric networks, so that their codes follow the field before training.

use latentfem_data::Frames;
use latentfem_lang::schema;
use latentfem_nn::{Adam, Layer, Network, Trace};
use rand::RngExt;
use rayon::prelude::*;

use super::coder::Coder;
use super::series::{explained, series, whitening};
use crate::error::Result;
use crate::linalg::{dot, eigen, mean, mix, variance};
use crate::options::Random;

/// The encoder's first sd, as a share of the code's.
const FIRST_SD: f32 = 0.1;
/// Weights and a bias that make a value of unit variance.
type Readout = (Vec<f64>, f64);

/// Also gives the part of the encoder that comes before the readout.
pub(super) fn aim(coder: &mut Coder, frames: &Frames, random: &mut Random) -> Result<Network> {
    let (design, sample) = (&coder.design, coder.pixels(frames).sample());
    let (depth, along_mesh) = (design.depth, design.network == schema::Network::Mesh);
    // The pixels of a column are its features; an object's are its keypoints.
    let layers = &design.encoder[..if along_mesh { 0 } else { design.encoder.len() - 1 }];
    let mut trunk = Network::new(design.frame(), layers, random)?;
    let shared = trunk.weights().len();
    trunk.weights_mut().copy_from_slice(&coder.networks[0].weights()[..shared]);
    let features = trunk.forward(sample.len(), coder.input(frames, &sample));
    let (features, places) =
        (series(&features, trunk.output().channels), design.code().len() / design.code().channels);
    let readouts = smoothest(&features, places, depth);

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
    } else if let Some((weights, _)) =
        readouts.first().filter(|_| coder.design.ordinates.is_empty())
        && let Layer::Conv { kernel, .. } = &mut coder.design.decoder[0]
    {
        kernel[1] = 2 * reach(&features, &mix(&features, weights)).min(places / 2) + 1;
        coder.networks[1] = Network::new(coder.design.code(), &coder.design.decoder, random)?;
    }
    Ok(trunk)
}

/// Trains the encoder to give these codes, in the networks' units, for these frames. NaN is any.
pub(super) fn imitate(
    coder: &mut Coder,
    frames: &Frames,
    (list, codes): (&[usize], &[f64]),
    rate: f32,
    random: &mut Random,
) {
    const STEPS: usize = 600;
    const BATCH: usize = 16;
    let (latent, group) = (coder.design.latent(), coder.design.code().channels);
    let mut gradient = vec![0.0; coder.networks[0].weights().len()];
    let (mut adam, mut trace) = (Adam::new(gradient.len()), Trace::default());
    for step in 0..STEPS {
        let chosen: [usize; BATCH] = std::array::from_fn(|_| random.random_range(0..list.len()));
        let batch = chosen.map(|index| list[index]);
        let (encoder, input) = (&coder.networks[0], coder.input(frames, &batch));
        let mut outputs = encoder.forward_traced(BATCH, input, &mut trace);
        let targets =
            chosen.iter().flat_map(|index| codes[index * latent..][..latent].chunks(group));
        for (place, targets) in outputs.chunks_mut(2 * group).zip(targets) {
            for (output, &target) in place.iter_mut().zip(targets) {
                *output =
                    if target.is_nan() { 0.0 } else { (*output - target as f32).clamp(-1.0, 1.0) };
            }
            place[group..].fill(0.0);
        }
        encoder.backward(&mut trace, input, &outputs, &mut gradient);
        adam.step(
            coder.networks[0].weights_mut(),
            &gradient,
            rate * (1.0 - step as f32 / STEPS as f32),
        );
    }
}

/// The mixtures of features whose changes over time agree best between neighbouring
/// places (slow feature analysis). Whether a curve is filled in, drawn as a line or shown as
/// brightness, that is a monotone function of its height. With one place they are the principal
/// components.
fn smoothest(features: &[Vec<f64>], places: usize, wanted: usize) -> Vec<Readout> {
    let change = |feature: &Vec<f64>| -> Vec<f64> {
        let usual = |place: usize| mean(feature[place..].iter().step_by(places).copied());
        let usual: Vec<f64> = (0..places).map(usual).collect();
        feature.iter().zip(usual.iter().cycle()).map(|(value, usual)| value - usual).collect()
    };
    let changes: Vec<Vec<f64>> = features.iter().map(change).collect();
    let basis = whitening(&changes);
    let scores: Vec<Vec<f64>> = basis.iter().map(|direction| mix(&changes, direction)).collect();
    let lag = usize::from(places > 1);
    let agreement = |i: usize, j: usize| {
        let frames = scores[i].chunks(places).zip(scores[j].chunks(places));
        frames.map(|(a, b)| dot(a, &b[lag..]) + dot(&a[lag..], b)).sum()
    };
    let mut least = 1e-12;
    let readout = |(_, weights): (f64, Vec<f64>)| {
        let direction = mix(&basis, &weights);
        let along = mix(features, &direction).into_iter();
        let sd = variance(along.clone()).sqrt().max(least);
        // A direction with nothing in it is not blown up to the size of the others.
        least = least.max(0.1 * sd);
        (direction.iter().map(|weight| weight / sd).collect(), -mean(along) / sd)
    };
    eigen(basis.len(), agreement).into_iter().flatten().rev().take(wanted).map(readout).collect()
}

/// How many columns away a row of the picture may show the field. A decoder that sees no further
/// than it must cannot learn the shapes that it was shown.
fn reach(rows: &[Vec<f64>], code: &[f64]) -> usize {
    const FURTHEST: usize = 6;
    let shifted = |shift: usize| {
        let (mut code, length) = (code.to_vec(), code.len());
        code.rotate_left((shift + FURTHEST * (length - 1)) % length);
        rows.iter().map(|row| explained(&code, std::slice::from_ref(row))).collect()
    };
    let fits: Vec<Vec<f64>> = (0..=2 * FURTHEST).into_par_iter().map(shifted).collect();
    let within = |reach: usize| -> f64 {
        let best = |row: usize| {
            fits[FURTHEST - reach..=FURTHEST + reach]
                .iter()
                .fold(0.0, |best, fit| fit[row].max(best))
        };
        (0..rows.len()).map(best).sum()
    };
    (0..FURTHEST).find(|&reach| within(reach) >= 0.97 * within(FURTHEST)).unwrap_or(FURTHEST)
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
