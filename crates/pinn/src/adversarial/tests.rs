//! Each network's gradient against central differences of the losses, written out plainly.

use latentfem_lang::schema::Count;
use latentfem_lang::{Derivative, Expr, Function, Symbol};

use super::*;
use crate::net::{Level, Variable};
use crate::points::Region;
use crate::term::{Term, output};

fn perceptron(mlp: &Mlp, weights: &[f64], inputs: &[f64]) -> f64 {
    let outputs = mlp.layers().fold(inputs.to_vec(), |below, layer| {
        let rows = weights[layer.matrix].chunks(layer.inputs).zip(&weights[layer.biases]);
        let sums =
            rows.map(|(row, bias)| row.iter().zip(&below).map(|(w, x)| w * x).sum::<f64>() + bias);
        sums.map(|sum| if layer.outputs == 1 { sum } else { sum.tanh() }).collect()
    });
    outputs[0]
}

#[test]
fn the_gradients_are_those_of_the_published_losses() {
    check_gradients(&Processor::default());
}

#[test]
#[cfg(feature = "gpu")]
fn they_are_so_on_a_gpu() {
    check_gradients(&Processor::gpu(None).unwrap());
}

fn check_gradients(processor: &Processor) {
    let (random, level) = (&mut Random::seed_from_u64(1), Level { centre: 0.5, scale: 2.0 });
    let variables = vec![Variable { low: -1.0, high: 1.0, periodic: false }];
    let frame = Frame { variables, axes: 1, latents: 1, latent_scale: 1.0, levels: vec![level] };
    let mlps = [(); 3].map(|()| Mlp::new(2, &[5, 4], 1));
    let weights = mlps.each_ref().map(|mlp| mlp.start(0.5, random));
    let [mut read, inside] = [70, 90].map(|count| Region::Inside.draw(&frame, count, random));
    read.targets.fill_with(|| normal(random));
    let slope = Expr::from(Symbol::Field(Derivative { space: [1, 0, 0], ..Derivative::default() }));
    let lesson = |formula, points: &crate::points::Points, penalty| Lesson {
        term: Term::new(&formula, &frame),
        context: vec![points.coordinates[0].clone()],
        points: points.clone(),
        penalty,
        level,
    };
    let lessons =
        vec![lesson(output(0, 0), &read, None), lesson(slope * output(0, 0), &inside, Some(3.0))];

    let losses = |weights: &[Vec<f64>; 3]| {
        let u = |x, z| 0.5 + 2.0 * perceptron(&mlps[0], &weights[0], &[x, z]);
        let see = |which: usize, x, u: f64| {
            perceptron(&mlps[which], &weights[which], &[(u - 0.5) / 2.0, x])
        };
        let [mut generator, mut discriminator] = [0.0; 2];
        for (i, &reading) in read.targets.iter().enumerate() {
            let [x, z] = [0, 1].map(|column| read.coordinates[column][i]);
            let (made, real) = (see(DISCRIMINATOR, x, u(x, z)), see(DISCRIMINATOR, x, reading));
            discriminator += ((1.0 + (-made).exp()) * (1.0 + real.exp())).ln() / 70.0;
            generator += (made + 0.7 * (z - see(ENCODER, x, u(x, z))).powi(2)) / 70.0;
        }
        for (&x, &z) in inside.coordinates[0].iter().zip(&inside.coordinates[1]) {
            generator +=
                3.0 * (u(x, z) * (u(x + 1e-4, z) - u(x - 1e-4, z)) / 2e-4 / 2.0).powi(2) / 90.0;
        }
        [generator, generator, discriminator]
    };

    let mut arena = Arena::new(lessons, (&mlps, processor), &frame, &[], 1.7);
    arena.restore(&weights.each_ref().map(|own| single(own)));
    arena.differentiate(&[GENERATOR, ENCODER]);
    arena.differentiate(&[DISCRIMINATOR]);
    let found = arena.networks.map(|network| network.gradient().unwrap());
    for (network, gradient) in found.iter().enumerate() {
        for (index, &found) in gradient.iter().enumerate() {
            let [above, below] = [1e-5, -1e-5].map(|step| {
                let mut moved = weights.clone();
                moved[network][index] += step;
                losses(&moved)[network]
            });
            let expected = (above - below) / 2e-5;
            assert!(
                (f64::from(found) - expected).abs() < 1e-4 * (1.0 + expected.abs()),
                "{network} {index}"
            );
        }
    }
}

/// With all weights at zero only the generator's last bias moves, and Adam moves it by the rate at
/// each step. The residual pulls it toward a wall, beyond which a root has no value.
#[test]
fn a_contest_that_diverges_goes_back_and_halves_its_rate() {
    let (random, level) = (&mut Random::seed_from_u64(1), Level { centre: 0.0, scale: 1.0 });
    let variables = vec![Variable { low: -1.0, high: 1.0, periodic: false }];
    let frame = Frame { variables, axes: 1, latents: 1, latent_scale: 1.0, levels: vec![level] };
    let points = Region::Inside.draw(&frame, 8, random);
    let settings = Neural {
        hidden: Some(vec![Count(2)]),
        iterations: Some(Count(STRETCH)),
        ..Neural::default()
    };
    let play = |wall: f64| {
        let lesson = |formula, penalty| {
            let (term, context) =
                (Term::new(&formula, &frame), vec![points.coordinates[0].clone()]);
            Lesson { term, context, points: points.clone(), penalty, level }
        };
        let root = (output(0, 0) - wall).call(Function::Sqrt);
        let lessons = vec![lesson(output(0, 0), None), lesson(root, Some(1.0))];
        let networks = [(); 3].map(|()| single(&vec![0.0; Mlp::new(2, &[2], 1).size()]));
        let mut journal = crate::Journal::default();
        journal.contest = Some(Contest { networks, round: 0, retreats: 0, history: vec![] });
        let (watcher, choose) = (&mut |_: &_, _| true, &mut |_, _| Ok(Processor::default()));
        let played = Trainer::new(0, journal, watcher).compete(
            lessons,
            frame.clone(),
            &[],
            &settings,
            choose,
        );
        played.map(|(net, _)| net.values(&output(0, 0), &points)[0])
    };
    let whole = -f64::from(RATE) * (STRETCH * GENERATOR_STEPS) as f64;
    for (wall, share) in [(2.0, 1.0), (0.4, 0.25)] {
        assert!((play(wall * whole).unwrap() / whole - share).abs() < 1e-3, "{wall}");
    }
    assert!(matches!(play(1e-3 * whole), Err(Error::Diverged)));
}
