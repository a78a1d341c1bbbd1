//! The GPU back end against the CPU's, which the other modules hold to their references. With no
//! GPU these need a software driver, and fail without one.

use std::sync::LazyLock;

use fearless_simd::Level;
use latentfem_nn::jet::{Jets, Mlp, Sink};
use latentfem_nn::{
    Activation::*, Batch, Error, GpuFailure, Layer, Likelihood, Padding, Processor, Restraint,
    Shape, State,
};
use rand::SeedableRng;

use crate::cases::{Case, Random, frames, noise, widen};
use crate::gradients::LIKELIHOODS;

static GPU: LazyLock<Processor> =
    LazyLock::new(|| Processor::gpu(None).expect("these tests need a Vulkan driver"));

/// Named results of some work.
type Found = Vec<(String, Vec<f32>)>;

/// Each result is within `tolerance` of the CPU's, as a share of its largest value.
#[track_caller]
fn assert_agree(gpu: &Processor, tolerance: f32, what: &str, work: impl Fn(&Processor) -> Found) {
    for ((name, found), (_, expected)) in work(gpu).iter().zip(work(&Processor::default())) {
        assert_eq!(found.len(), expected.len(), "{name} of {what}");
        let scale = expected.iter().fold(0.1, |largest, value| value.abs().max(largest));
        for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
            let is_close = (found - expected).abs() <= tolerance * scale;
            assert!(is_close, "{name}[{index}] is {found} and not {expected} in {what}");
        }
    }
}

/// The case as an encoder and then as a decoder, on frames from a film twice as long.
fn both_ways(case: &Case, likelihood: Likelihood, processor: &Processor) -> Found {
    let (Case { network, count, inputs, .. }, rng) = (case, &mut case.rng.clone());
    let list = Vec::from_iter((0..*count).map(|i| if i % 3 == 0 { 2 * count - i } else { i }));
    let mut learner = processor.learner(network, 2 * count + 1);
    let batch = Batch { frames: &list, fill: &frames(inputs) };
    let outputs = learner.forward(batch).unwrap();
    assert_eq!(outputs, processor.forward(network, *count, batch.fill).unwrap());
    learner.backward(batch, &noise(rng, outputs.len())).unwrap();
    let encoding = learner.gradient().unwrap();

    let has_pairs = network.output().channels % 2 == 0;
    let likelihood = if has_pairs { likelihood } else { LIKELIHOODS[likelihood as usize % 3] };
    let targets = noise(rng, outputs.len() / likelihood.outputs_per_value());
    let targets =
        Vec::from_iter(targets.iter().map(|&y| if y < -0.8 { f32::NAN } else { y.abs() }));
    let (batch, mut calls) = (Batch { frames: &list, fill: &frames(&targets) }, 0);
    let fit = learner.reconstruct(inputs, likelihood, batch, &mut || calls += 1).unwrap();
    assert_eq!(calls, 1);

    let mut found = vec![("outputs".into(), outputs), ("d_inputs".into(), fit.d_inputs)];
    found.push(("loss".into(), vec![fit.loss as f32]));
    for (role, gradient) in [("encoder", encoding), ("decoder", learner.gradient().unwrap())] {
        let tensors = network.tensors().into_iter();
        found.extend(
            tensors.map(|own| (format!("{role} {}", own.name), gradient[own.range].into())),
        );
    }
    found
}

fn check(gpu: &Processor, case: &Case, likelihood: Likelihood) {
    let what = format!("{:?} on {} of {}", case.layers, case.count, case.network.input());
    assert_agree(gpu, 1e-4, &what, |processor| both_ways(case, likelihood, processor));
}

fn conv(channels: usize, side: usize, stride: usize, padding: Padding) -> Layer {
    Layer::Conv { channels, kernel: [side; 2], stride: [stride; 2], padding, activation: Relu }
}

/// An encoder and a decoder in one, with every kind of layer.
fn whole_model(count: usize) -> Case {
    let spread = |size| Layer::ConvTranspose {
        channels: 9,
        kernel: [3, 3],
        stride: [2, 2],
        size,
        activation: Relu,
    };
    let layers = vec![
        conv(11, 3, 2, Padding::Valid),
        conv(10, 3, 1, Padding::Wrap),
        Layer::Keypoints,
        Layer::Dense { outputs: 42, activation: Identity },
        Layer::Reshape(Shape { height: 2, width: 3, channels: 7 }),
        spread([5, 7]),
        spread([12, 15]),
        conv(2, 1, 1, Padding::Same),
        Layer::Offset,
    ];
    Case::new(Level::new(), Shape { height: 12, width: 15, channels: 3 }, layers, count, 1)
}

#[test]
fn random_networks_of_awkward_sizes_agree() {
    for seed in 0..80 {
        check(&GPU, &Case::random(Level::new(), seed), LIKELIHOODS[seed as usize % 4]);
    }
}

#[test]
fn each_loss_agrees_on_a_picture_that_a_dense_layer_makes() {
    let picture = Shape { height: 5, width: 7, channels: 6 };
    let dense = Layer::Dense { outputs: picture.len(), activation: Identity };
    let code = Shape { height: 1, width: 1, channels: 3 };
    let case = Case::new(Level::new(), code, vec![dense, Layer::Reshape(picture)], 11, 3);
    LIKELIHOODS.into_iter().for_each(|likelihood| check(&GPU, &case, likelihood));
}

#[test]
fn each_loss_agrees_where_the_outputs_saturate() {
    let dense = Layer::Dense { outputs: 64, activation: Identity };
    let code = Shape { height: 1, width: 1, channels: 3 };
    let mut case = Case::new(Level::new(), code, vec![dense], 11, 3);
    case.inputs.iter_mut().for_each(|input| *input *= 300.0);
    LIKELIHOODS.into_iter().for_each(|likelihood| check(&GPU, &case, likelihood));
}

#[test]
fn an_empty_batch_gives_nothing_and_clears_the_gradient() {
    let case = whole_model(2);
    let full = Batch { frames: &[0, 1], fill: &frames(&case.inputs) };
    let (empty, mut learner) = (Batch { frames: &[], ..full }, GPU.learner(&case.network, 2));
    for is_decoder in [false, true] {
        let outputs = learner.forward(full).unwrap();
        learner.backward(full, &outputs).unwrap();
        assert!(learner.gradient().unwrap().iter().any(|&slope| slope != 0.0));
        if is_decoder {
            let mut calls = 0;
            let fit = learner.reconstruct(&[], Likelihood::Linear, empty, &mut || calls += 1);
            assert!(fit.is_ok_and(|fit| fit.loss == 0.0 && fit.d_inputs.is_empty()) && calls == 1);
        } else {
            assert!(learner.forward(empty).unwrap().is_empty());
            learner.backward(empty, &[]).unwrap();
        }
        assert!(learner.gradient().unwrap().iter().all(|&slope| slope == 0.0));
    }
}

#[test]
fn long_sums_and_long_grids_agree() {
    let dense = |outputs| Layer::Dense { outputs, activation: Identity };
    for (side, layers, count) in [
        (301, vec![dense(3), dense(70_001)], 2),
        (151, vec![dense(9), dense(20_002)], 3),
        (301, vec![conv(3, 1, 1, Padding::Same), Layer::Keypoints], 2),
        (2, vec![dense(33), dense(6)], 4099),
    ] {
        let input = Shape { height: side, width: side, channels: 1 };
        check(&GPU, &Case::new(Level::new(), input, layers, count, 2), Likelihood::Bernoulli);
    }
}

#[test]
fn a_batch_and_a_film_too_large_for_the_device_go_in_chunks() {
    // Room for three frames' activations, and for less than half of the film.
    let small = Processor::gpu(Some(56_000)).unwrap();
    check(&small, &whole_model(29), Likelihood::Gaussian);
}

#[test]
fn training_agrees_and_repeats_itself_and_carries_on_from_either_processor() {
    let case = whole_model(7);
    let targets = noise(&mut case.rng.clone(), 7 * case.network.output().len());
    let train = |processor: &Processor, state: &State| {
        let mut learner = processor.learner(&case.network, 7);
        learner.restore(state);
        for count in [5, 7, 2] {
            let batch = Batch { frames: &Vec::from_iter(0..count), fill: &frames(&targets) };
            let inputs = &case.inputs[..count * case.network.input().len()];
            learner.reconstruct(inputs, Likelihood::Linear, batch, &mut || {}).unwrap();
            learner.step(1e-3, Restraint { last: 100, precision: 30.0 });
        }
        learner.save().unwrap()
    };
    let (cpu, first) = (&Processor::default(), &State::new(case.network.weights().into()));
    assert_eq!(train(&GPU, first).weights, train(&GPU, first).weights);
    assert_agree(&GPU, 1e-3, "training", |processor| {
        let turns = [[processor, cpu], [cpu, processor]];
        let ends = turns.map(|[one, other]| train(other, &train(one, first)).weights);
        let moves =
            ends.map(|end| end.iter().zip(&first.weights).map(|(a, b)| 100.0 * (a - b)).collect());
        moves.map(|moves| ("moves".into(), moves)).into()
    });
}

/// Every output and input adjoint of some shares, taken in tiles of 64 at most, and the gradient.
fn sweep(processor: &Processor, mlp: &Mlp, jets: &Jets, shares: &[usize], gain: f64) -> Found {
    let (rng, streams) = (&mut Random::seed_from_u64(4), jets.streams().len());
    let weights = mlp.start(0.5, rng).into_iter().map(|weight| (gain * weight) as f32).collect();
    let mut network =
        processor.perceptron(mlp, &Vec::from_iter(shares.iter().map(|&own| (jets, own))));
    network.restore(&State::new(weights));
    let (widths, mut found) = (mlp.widths(), Found::new());
    let narrow = |column: &[f64]| column.iter().map(|&value| value as f32).collect();
    for (mut sweep, &points) in network.sweeps().into_iter().zip(shares) {
        for (turn, first) in (0..points).step_by(64).enumerate() {
            let column = &mut vec![0.0; (points - first).min(64)];
            sweep.begin(column.len());
            for (input, stream) in (0..widths[0] * streams).map(|i| (i / streams, i % streams)) {
                sweep.set_input(input, stream, &widen(&noise(rng, column.len())));
            }
            sweep.forward();
            for i in 0..widths[widths.len() - 1] * streams {
                sweep.output(i / streams, i % streams, column);
                found.push((format!("output {i}"), narrow(column)));
                sweep.set_adjoint(i / streams, i % streams, &widen(&noise(rng, column.len())));
            }
            sweep.backward(match turn % 3 {
                0 => Sink::GradientAndInputs,
                1 => Sink::Gradient,
                _ => Sink::Inputs,
            });
            for input in (0..widths[0]).filter(|_| turn % 3 != 1) {
                sweep.input_adjoint(input, column);
                found.push((format!("input {input}"), narrow(column)));
            }
        }
        sweep.finish();
    }
    let gradient = network.gradient().unwrap();
    let parts = mlp.layers().flat_map(|layer| [layer.matrix, layer.biases]);
    found.extend(parts.map(|part| (format!("gradient at {part:?}"), gradient[part].into())));
    found
}

#[test]
fn jets_agree() {
    let burgers = vec![([0, 1, 0, 0], 1.0), ([2, 0, 0, 0], -0.3)];
    for jets in [
        Jets::none(),
        Jets::new(&[[1, 0, 0, 0]], &[burgers]),
        Jets::new(&[[4, 0, 0, 0], [1, 1, 0, 0]], &[]),
    ] {
        for mlp in [Mlp::new(3, &[50, 50], 1), Mlp::new(1, &[3], 2), Mlp::new(9, &[67, 5, 13], 5)] {
            let what = format!("{mlp:?} with {:?}", jets.streams());
            assert_agree(&GPU, 1e-4, &what, |own| sweep(own, &mlp, &jets, &[147, 1], 1.0));
        }
    }
}

#[test]
fn jets_agree_where_tanh_saturates() {
    let (mlp, jets) = (Mlp::new(3, &[50], 1), Jets::new(&[[1, 0, 0, 0]], &[]));
    assert_agree(&GPU, 1e-3, "steep jets", |own| sweep(own, &mlp, &jets, &[64], 200.0));
}

#[test]
fn long_tiles_in_several_shares_agree() {
    let (mlp, jets) = (Mlp::new(1, &[9, 9], 1), Jets::new(&[[1, 0, 0, 0]], &[]));
    let rng = &mut Random::seed_from_u64(5);
    let start = State::new(mlp.start(0.5, rng).into_iter().map(|weight| weight as f32).collect());
    let places = widen(&noise(rng, 40_001));
    assert_eq!(GPU.shares(places.len()).len(), 3);
    assert_agree(&GPU, 1e-4, "half the sum of squared slopes", |processor| {
        let shares = processor.shares(places.len());
        let sizes = Vec::from_iter(shares.iter().map(|share| (&jets, share.len())));
        let (mut network, mut slopes) = (processor.perceptron(&mlp, &sizes), vec![]);
        network.restore(&start);
        for (mut sweep, share) in network.sweeps().into_iter().zip(shares) {
            for tile in places[share].chunks(sweep.tile()) {
                let column = &mut vec![1.0; tile.len()];
                sweep.begin(tile.len());
                sweep.set_input(0, 0, tile);
                sweep.set_input(0, 1, column);
                sweep.forward();
                sweep.output(0, 1, column);
                sweep.set_adjoint(0, 1, column);
                sweep.backward(Sink::Gradient);
                slopes.extend(column.iter().map(|&slope| slope as f32));
            }
            sweep.finish();
        }
        vec![("slopes".into(), slopes), ("gradient".into(), network.gradient().unwrap())]
    });
}

#[test]
fn a_device_that_is_full_or_lost_gives_an_error() {
    let case = whole_model(3);
    let batch = Batch { frames: &[0, 1, 2], fill: &frames(&case.inputs) };
    let [greedy, modest] = [(); 2].map(|()| Processor::gpu(Some(5000)).unwrap());
    let full = greedy.learner(&case.network, 3).forward(batch);
    assert!(matches!(full, Err(Error::Gpu(GpuFailure::Buffer { largest: 5000, .. }))));
    let (mlp, jets) = (Mlp::new(1, &[3], 2), Jets::none());
    assert_agree(&modest, 1e-4, "a neighbour's work", |own| sweep(own, &mlp, &jets, &[5], 1.0));

    let gpu = Processor::gpu(Some(1_000_001)).unwrap();
    let mut learner = gpu.learner(&case.network, 3);
    let outputs = learner.forward(batch).unwrap();
    gpu.close();
    let _ = learner.backward(batch, &outputs);
    learner.step(1e-3, Restraint::default());
    let fresh = gpu.forward(&case.network, 3, batch.fill).err();
    for error in [learner.save().err(), learner.forward(batch).err(), fresh] {
        assert!(matches!(error, Some(Error::Gpu(GpuFailure::Lost(_)))), "{error:?}");
    }
    let again = Processor::gpu(Some(1_000_001)).unwrap();
    assert_eq!(again.forward(&case.network, 3, batch.fill).unwrap(), outputs);
}
