//! Threads, traces, saved weights, the optimiser and refusals.

use fearless_simd::Level;
use latentfem_nn::{Activation::*, Adam, Layer, Likelihood, Network, Padding, Shape, Trace, save};
use rand::SeedableRng;

use crate::cases::{Case, Random, frames, noise};
use crate::gradients::upsampler;

#[test]
fn the_thread_count_changes_no_bit() {
    let Case { network, count, inputs, mut rng, .. } = upsampler(Level::new(), 1, 301);
    let targets = noise(&mut rng, count * network.output().len());
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let trace = &mut Trace::default();
            let [mut first, mut second] = [0, 1].map(|_| vec![0.0; network.weights().len()]);
            let outputs = network.forward_traced(count, frames(&inputs), trace);
            let found = network.reconstruct(
                &inputs,
                Likelihood::Squared,
                frames(&targets),
                trace,
                &mut first,
            );
            network.backward(trace, frames(&inputs), &targets, &mut second);
            (outputs, found.loss, found.d_inputs, first, second)
        })
    };
    assert!(run(1) == run(3));
}

#[test]
fn kept_and_recomputed_activations_give_one_gradient() {
    // The largest count overflows what a trace keeps.
    let Case { mut network, inputs, mut rng, .. } = upsampler(Level::new(), 1, 2100);
    let trace = &mut Trace::default();
    for count in [2100, 0, 9] {
        let d_outputs = noise(&mut rng, count * network.output().len());
        let gradient = |network: &Network, trace: &mut Trace| {
            let mut gradient = vec![f32::NAN; network.weights().len()];
            network.backward(trace, frames(&inputs), &d_outputs, &mut gradient);
            gradient
        };
        network.forward_traced(count, frames(&inputs), trace);
        assert!(gradient(&network, trace) == gradient(&network, &mut Trace::default()));
        network.weights_mut()[0] += 1.0;
        assert!(gradient(&network, trace) == gradient(&network, &mut Trace::default()));
    }
}

#[test]
fn saved_weights_reload_only_into_the_same_shapes() {
    let [one, mut three] = [1, 3].map(|channels| upsampler(Level::new(), channels, 2));
    let bytes = save(&[("one", &one.network), ("three", &three.network)]).unwrap();
    let mut copy = Network::new(one.network.input(), &one.layers, &mut three.rng).unwrap();
    let fresh = copy.weights().to_vec();

    let message = copy.load(&bytes, "three").unwrap_err().to_string();
    assert!(message.contains("`three.5.weight` is F32 [1, 1, 32, 3]"), "{message}");
    assert!(copy.load(&bytes, "two").is_err());
    assert!(copy.load(&bytes[..bytes.len() - 1], "one").is_err());
    assert_eq!(copy.weights(), fresh);

    copy.load(&bytes, "one").unwrap();
    assert_eq!(copy.forward(2, frames(&one.inputs)), one.network.forward(2, frames(&one.inputs)));
}

#[test]
fn adam_follows_its_formula_across_a_restart() {
    let (rng, len) = (&mut Random::seed_from_u64(0), 70_001);
    let mut weights = noise(rng, len);
    let mut exact: Vec<_> = weights.iter().map(|&w| [f64::from(w), 0.0, 0.0]).collect();
    let mut adam = Adam::new(len);
    for step in 1..=6 {
        let gradient = noise(rng, len);
        adam.step(&mut weights, &gradient, 0.01);
        for (([w, m, v], &g), &found) in exact.iter_mut().zip(&gradient).zip(&weights) {
            *m = 0.9 * *m + 0.1 * f64::from(g);
            *v = 0.999 * *v + 0.001 * f64::from(g).powi(2);
            let spread = (*v / (1.0 - 0.999f64.powi(step))).sqrt();
            *w -= 0.01 * *m / (1.0 - 0.9f64.powi(step)) / (spread + 1e-8);
            assert!((*w - f64::from(found)).abs() < 1e-6);
        }
    }
}

#[test]
fn impossible_layers_are_refused_by_number() {
    let input = Shape { height: 4, width: 4, channels: 1 };
    let (channels, activation, padding) = (2, Relu, Padding::Valid);
    let conv = |kernel, stride| Layer::Conv { channels, kernel, stride, padding, activation };
    let (kernel, stride) = ([3, 3], [2, 2]);
    for (layer, complaint) in [
        (conv([5, 1], stride), "does not fit"),
        (conv(kernel, [0, 1]), "zero"),
        (Layer::Dense { outputs: usize::MAX, activation }, "too large"),
        (Layer::Reshape(Shape { channels, ..input }), "cannot reshape"),
        (Layer::ConvTranspose { channels, kernel, stride, size: [11, 9], activation }, "enlarge"),
    ] {
        let built = Network::new(input, &[Layer::Offset, layer], &mut Random::seed_from_u64(0));
        let message = built.err().unwrap().to_string();
        assert!(message.starts_with("layer 2") && message.contains(complaint), "{message}");
    }
}
