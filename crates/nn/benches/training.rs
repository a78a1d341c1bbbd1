//! Whole training steps of four autoencoders, beside the processor's multiply-add peak.
//!
//! `cargo bench -p latentfem-nn -- [WORD...]` runs the workloads named (all by default);
//! the word `narrow` picks the second-best instruction set. `RAYON_NUM_THREADS` sets the threads.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::{Level, dispatch, prelude::*};
use latentfem_nn::Activation::{self, Identity, Relu};
use latentfem_nn::{Adam, Layer, Likelihood, Network, Padding, Shape, Trace, simd_levels};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

struct Workload {
    name: &'static str,
    frame: Shape,
    latent: Shape,
    encoder: Vec<Layer>,
    decoder: Vec<Layer>,
    likelihood: Likelihood,
    batch: usize,
}

fn shape(height: usize, width: usize, channels: usize) -> Shape {
    Shape { height, width, channels }
}

fn dense(outputs: usize, activation: Activation) -> Layer {
    Layer::Dense { outputs, activation }
}

fn conv(channels: usize, kernel: [usize; 2], padding: Padding, activation: Activation) -> Layer {
    Layer::Conv { channels, kernel, stride: [1, 1], padding, activation }
}

fn cnn() -> Workload {
    let (channels, kernel, stride, activation) = (32, [3, 3], [2, 2], Relu);
    let down = Layer::Conv { channels, kernel, stride, padding: Padding::Valid, activation };
    let up = |side| Layer::ConvTranspose { channels, kernel, stride, size: [side; 2], activation };
    let (seed, pixels) =
        (Layer::Reshape(shape(3, 3, 32)), conv(1, [1, 1], Padding::Valid, Identity));
    Workload {
        name: "cnn",
        frame: shape(32, 32, 1),
        latent: shape(1, 1, 32),
        encoder: vec![down.clone(), down.clone(), down, dense(64, Identity)],
        decoder: vec![dense(288, Identity), seed, up(7), up(15), up(32), pixels],
        likelihood: Likelihood::Squared,
        batch: 1280,
    }
}

fn mesh(name: &'static str, width: usize, rows: usize) -> Workload {
    let along = |channels, activation| conv(channels, [1, 1], Padding::Wrap, activation);
    Workload {
        name,
        frame: shape(1, width, rows),
        latent: shape(1, width, 1),
        encoder: vec![along(32, Relu), along(32, Relu), along(2, Identity)],
        decoder: vec![along(32, Relu), along(32, Relu), along(rows, Identity), Layer::Offset],
        likelihood: Likelihood::Bernoulli,
        batch: 160,
    }
}

fn objects() -> Workload {
    let (kernel, padding) = ([3, 3], Padding::Same);
    let first = Layer::Conv { channels: 16, kernel, stride: [2, 2], padding, activation: Relu };
    Workload {
        name: "objects",
        frame: shape(36, 64, 3),
        latent: shape(1, 1, 1),
        encoder: vec![
            first,
            conv(16, kernel, padding, Identity),
            Layer::Keypoints,
            dense(2, Identity),
        ],
        decoder: vec![dense(64, Relu), dense(64, Relu), dense(6912, Identity)],
        likelihood: Likelihood::Bernoulli,
        batch: 200,
    }
}

fn mlp() -> Workload {
    Workload {
        name: "mlp",
        encoder: vec![dense(1024, Relu), dense(64, Identity)],
        decoder: vec![dense(32, Relu), dense(1024, Identity)],
        ..cnn()
    }
}

/// The shortest of repeated runs, in seconds.
fn fastest(mut run: impl FnMut()) -> f64 {
    let (began, mut best) = (Instant::now(), f64::INFINITY);
    while began.elapsed().as_secs_f64() < 1.5 {
        let start = Instant::now();
        run();
        best = best.min(start.elapsed().as_secs_f64());
    }
    best
}

/// Frames a second, and the floating-point operations in the products of one frame.
fn measure(level: Level, workload: &Workload) -> (f64, f64) {
    let &Workload { frame, latent, likelihood, batch, .. } = workload;
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    let mut build = |input, layers| Network::with_level(level, input, layers, rng).unwrap();
    // The encoder's first layer needs no gradient at its input.
    let spared = build(frame, &workload.encoder[..1]).multiply_adds();
    let mut networks = [build(frame, &workload.encoder), build(latent, &workload.decoder)];
    let products = 3 * networks.iter().map(Network::multiply_adds).sum::<usize>() - spared;

    let bytes: Vec<u8> = (0..batch * frame.len()).map(|_| rng.random()).collect();
    let fill = |i: usize, values: &mut [f32]| {
        let pixels = values.iter_mut().zip(&bytes[i * frame.len()..]);
        pixels.for_each(|(value, &byte)| *value = f32::from(byte) * (1.0 / 255.0));
    };
    let mut traces = [Trace::default(), Trace::default()];
    let mut gradients = networks.each_ref().map(|network| vec![0.0; network.weights().len()]);
    let mut adams = gradients.each_ref().map(|gradient| Adam::new(gradient.len()));
    let seconds = fastest(|| {
        let ([encoder, decoder], n) = (&networks, latent.len());
        let codes = encoder.forward_traced(batch, fill, &mut traces[0]);
        let means: Vec<f32> = codes.chunks(2 * n).flat_map(|code| &code[..n]).copied().collect();
        let fit = decoder.reconstruct(&means, likelihood, fill, &mut traces[1], &mut gradients[1]);
        let d_codes: Vec<f32> = fit.d_inputs.chunks(n).flat_map(|d| d.repeat(2)).collect();
        encoder.backward(&mut traces[0], fill, &d_codes, &mut gradients[0]);
        for i in 0..2 {
            adams[i].step(networks[i].weights_mut(), &gradients[i], 1e-5);
        }
    });
    (batch as f64 / seconds, 2.0 * products as f64)
}

/// Runs independent multiply-adds, and returns how many operations they make.
#[inline(always)]
fn spin<S: Simd>(simd: S) -> f64 {
    const ROUNDS: usize = 1 << 20;
    let x = black_box(S::f32s::splat(simd, 0.5));
    let mut sums = black_box([x; 12]);
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(x, x);
        }
    }
    (2 * ROUNDS * black_box(sums).len() * S::f32s::LEN) as f64
}

fn main() {
    let mut words: Vec<String> = std::env::args().skip(1).filter(|w| w != "--bench").collect();
    let narrow = words.extract_if(.., |word| word == "narrow").count() > 0;
    let level = *simd_levels().get(usize::from(narrow)).expect("no second instruction set");
    let (threads, mut operations) = (rayon::current_num_threads(), 0.0);
    let seconds = fastest(|| operations = dispatch!(level, simd => spin(simd)));
    let peak = threads as f64 * operations / seconds / 1e9;
    println!("{level:?}, threads: {threads}, peak: {peak:.0} GFLOP/s");
    let (small, large) = (mesh("mesh-grey", 32, 32), mesh("mesh-colour", 64, 108));
    for workload in [cnn(), small, large, objects(), mlp()] {
        if words.is_empty() || words.iter().any(|word| workload.name.contains(word)) {
            let (rate, operations) = measure(level, &workload);
            let speed = rate * operations / 1e9;
            let (name, share) = (workload.name, 100.0 * speed / peak);
            println!("{name:12} {rate:8.0} frames/s {speed:5.0} GFLOP/s {share:3.0}% of peak");
        }
    }
}
