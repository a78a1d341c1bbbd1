//! A network that samples a posterior: θ = f(z), for standard normal z.
//!
//! Training raises `E log p(θ, data)` plus the entropy of θ. Here f is a chain of couplings, each of
//! which shifts and scales some coordinates by a perceptron of the others. So f has an exact
//! inverse for an encoder, with which the bound on the entropy is met: it is Σ log scale.

use faer::Mat;
use latentfem_nn::Adam;
use latentfem_nn::jet::{Jets, Mlp, Pass, Sink};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::density::Density;
use crate::descent::squares;
use crate::error::{Error, Result};
use crate::journal::Trainer;
use crate::{Random, normal};

const BATCH: usize = 16;
const STEPS: usize = 5000;
const PAIRS: usize = 4;
const WIDTH: usize = 48;
/// Draws begin well inside the Laplace approximation, whose edges may be far off a curved ridge.
const START: f64 = 0.2;

/// A column for each coordinate, and a row for each draw.
type Batch = Mat<f64>;

struct Coupling {
    /// The coordinates that it reads, and those that it moves.
    read: Vec<usize>,
    moved: Vec<usize>,
    /// Gives the shifts, then the logarithms of the scales.
    weights: Vec<f32>,
    pass: Pass<f32>,
    optimiser: Adam,
    /// From the last batch: each scale, and its product with the coordinate.
    scales: [Batch; 2],
}

impl Coupling {
    fn new(read: &[usize], moved: &[usize], random: &mut Random) -> Self {
        let mlp = Mlp::new(read.len().max(1), &[WIDTH], 2 * moved.len());
        let mut weights =
            Vec::from_iter(mlp.start(0.3, random).into_iter().map(|weight| weight as f32));
        mlp.layers().last().into_iter().for_each(|last| weights[last.matrix].fill(0.0));
        let scales = [(); 2].map(|()| Mat::zeros(BATCH, moved.len()));
        Self {
            read: read.into(),
            moved: moved.into(),
            weights,
            pass: Pass::new(&mlp),
            optimiser: Adam::new(mlp.size()),
            scales,
        }
    }

    fn forward(&mut self, values: &mut Batch, plain: &Jets) {
        self.pass.begin(plain, BATCH);
        self.read
            .iter()
            .enumerate()
            .for_each(|(input, &own)| self.pass.set_input(input, 0, values.col_as_slice(own)));
        self.pass.forward(plain, &self.weights);
        let [shifts, logs] = &mut [[0.0; BATCH]; 2];
        for (index, &own) in self.moved.iter().enumerate() {
            self.pass.output(index, 0, shifts);
            self.pass.output(self.moved.len() + index, 0, logs);
            for (draw, value) in values.col_as_slice_mut(own).iter_mut().enumerate() {
                let scale = logs[draw].exp();
                (self.scales[0][(draw, index)], self.scales[1][(draw, index)]) =
                    (scale, scale * *value);
                *value = scale * *value + shifts[draw];
            }
        }
    }

    /// Takes the loss's derivatives by what it gave, learns, and leaves those by what it was given.
    fn learn(&mut self, slopes: &mut Batch, plain: &Jets, rate: f32) {
        let column = &mut [0.0; BATCH];
        for (index, &own) in self.moved.iter().enumerate() {
            self.pass.set_adjoint(index, 0, slopes.col_as_slice(own));
            for (draw, slope) in slopes.col_as_slice_mut(own).iter_mut().enumerate() {
                column[draw] = *slope * self.scales[1][(draw, index)] - 1.0;
                *slope *= self.scales[0][(draw, index)];
            }
            self.pass.set_adjoint(self.moved.len() + index, 0, column);
        }
        self.pass.backward(plain, &self.weights, Sink::GradientAndInputs);
        for (input, &own) in self.read.iter().enumerate() {
            self.pass.input_adjoint(input, column);
            slopes
                .col_as_slice_mut(own)
                .iter_mut()
                .zip(&*column)
                .for_each(|(slope, more)| *slope += more);
        }
        let mut gradient = vec![0.0; self.weights.len()];
        self.pass.take_gradient(&mut gradient);
        self.optimiser.step(&mut self.weights, &gradient, rate);
    }
}

fn draw(
    couplings: &mut [Coupling],
    size: usize,
    plain: &Jets,
    random: &mut Random,
) -> Vec<Vec<f64>> {
    let mut values = Mat::from_fn(BATCH, size, |_, _| normal(random));
    couplings.iter_mut().for_each(|coupling| coupling.forward(&mut values, plain));
    values.row_iter().map(|row| row.iter().map(|value| START * value).collect()).collect()
}

impl Trainer<'_> {
    /// Draws in the density's coordinates.
    pub(crate) fn sample(
        &mut self,
        density: &Density,
        steps: Option<usize>,
        count: usize,
    ) -> Result<Vec<Vec<f64>>> {
        let (random, size, plain) = (&mut self.random(), density.size(), &Jets::none());
        let (mut order, mut couplings) = (Vec::from_iter(0..size), vec![]);
        for _ in 0..PAIRS {
            order.shuffle(random);
            let (a, b) = order.split_at(size / 2);
            let pairs = [(a, b), (b, a)].into_iter().filter(|pair| !pair.1.is_empty());
            couplings.extend(pairs.map(|(read, moved)| Coupling::new(read, moved, random)));
        }
        let steps = steps.unwrap_or(STEPS);
        for step in 0..steps {
            let slope = |position: &Vec<f64>| {
                let slopes = density.log(position).1;
                // A draw on a cliff would otherwise undo all that was learned.
                let excess = squares(&slopes).sqrt() / (100.0 * (size as f64).sqrt());
                Vec::from_iter(slopes.iter().map(|slope| {
                    if excess.is_finite() { -START * slope / excess.max(1.0) } else { 0.0 }
                }))
            };
            let slopes: Vec<_> = draw(&mut couplings, size, plain, random)
                .par_iter()
                .with_min_len(4)
                .map(slope)
                .collect();
            let mut slopes = Mat::from_fn(BATCH, size, |draw, index| slopes[draw][index]);
            let rate = 2e-3 * (1.0 - step as f32 / steps as f32).min(step as f32 / 100.0);
            couplings
                .iter_mut()
                .rev()
                .for_each(|coupling| coupling.learn(&mut slopes, plain, rate));
            if step % 100 == 0 {
                self.report(format!("sampler, step {step} of {steps}"))?;
            }
        }
        self.iterations += steps;
        let batches = std::iter::repeat_with(|| draw(&mut couplings, size, plain, random));
        let draws = Vec::from_iter(batches.flatten().take(count));
        if draws.iter().flatten().all(|value| value.is_finite()) {
            Ok(draws)
        } else {
            Err(Error::Diverged)
        }
    }
}
