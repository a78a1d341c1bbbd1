//! A network that samples a posterior, for problems whose fields are all given outright.
//!
//! In coordinates that the Laplace approximation makes round, a draw is `w = f(z) + A ε`. An
//! encoder `q(z | w)` bounds the entropy from below, so that training raises
//!
//! `E[log p(w, data) + log q(z | w)] + log det A`.
//!
//! Without the noise A ε the bound has no maximum: it would reward any f that can be inverted.

use faer::Mat;
use latentfem_nn::Adam;
use latentfem_nn::jet::{Jets, Mlp, Pass, Sink, TILE};
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::jacobian::Factor;
use crate::journal::Trainer;
use crate::net::Net;
use crate::readings::Group;
use crate::term::{Parameters, Term, Work, pieces};
use crate::{Random, knob, normal};

const LATENTS: usize = 8;
const HIDDEN: [usize; 2] = [48; 2];
const BATCH: usize = 16;
const STEPS: usize = 3000;

/// The posterior of the unknowns' coordinates.
pub(crate) struct Density<'a> {
    net: &'a Net,
    priors: &'a [bool],
    /// Each group, with its formula and its sd.
    groups: Vec<(&'a Group, [Term; 2])>,
    /// From the round coordinates to the steps away from the mode.
    root: Mat<f64>,
}

impl<'a> Density<'a> {
    pub fn new(net: &'a Net, priors: &'a [bool], groups: &'a [Group], factor: &Factor) -> Self {
        let mut root = Mat::identity(net.parameters.len(), net.parameters.len());
        factor.colour(root.as_mut());
        let root = root.get(net.mlp.size().., net.mlp.size()..).to_owned();
        let terms = |group: &'a Group| {
            (group, [&group.formula, &group.sd].map(|own| Term::new(own, &net.frame)))
        };
        Self { net, priors, groups: groups.iter().map(terms).collect(), root }
    }

    /// Minus its logarithm, and the gradient of that.
    fn energy(&self, unknowns: &[f64], [model, noise]: &mut [Work<f64>; 2]) -> (f64, Vec<f64>) {
        let pull = |(value, &has_prior): (&f64, &bool)| value * if has_prior { 1.0 } else { 1e-6 };
        let mut gradient = Vec::from_iter(unknowns.iter().zip(self.priors).map(pull));
        let mut energy: f64 =
            gradient.iter().zip(unknowns).map(|(pull, value)| pull * value / 2.0).sum();
        let parameters = Parameters { weights: self.net.weights(), unknowns };
        for (Group { points, .. }, [formula, sd]) in &self.groups {
            for tile in pieces(points.len(), TILE) {
                let values = formula.forward(parameters, (points, tile.clone()), true, model);
                let sds = sd.forward(parameters, (points, tile.clone()), true, noise);
                let mut factors = [[0.0; TILE]; 2];
                for (i, target) in points.targets[tile].iter().enumerate() {
                    let residual = (values[i] - target) / sds[i];
                    energy += residual * residual / 2.0 + sds[i].ln();
                    (factors[0][i], factors[1][i]) =
                        (residual / sds[i], (1.0 - residual * residual) / sds[i]);
                }
                for ((term, work), factors) in
                    [(formula, &mut *model), (sd, &mut *noise)].into_iter().zip(&factors)
                {
                    let add = |unknown: usize, column: &[f64]| {
                        gradient[unknown] += column.iter().sum::<f64>()
                    };
                    term.backward(parameters.weights, factors, Sink::Inputs, work, add);
                }
            }
        }
        (energy, gradient)
    }

    /// The energies at columns of round coordinates, and their gradients by those.
    fn energies(&self, round: &Mat<f64>) -> (Vec<f64>, Mat<f64>) {
        let steps = &self.root * round;
        let one = |works: &mut _, draw: usize| {
            let unknowns = self
                .net
                .unknowns()
                .iter()
                .zip(steps.col(draw).iter())
                .map(|(mode, step)| mode + step);
            self.energy(&Vec::from_iter(unknowns), works)
        };
        let works = || [(); 2].map(|()| Work::new(&self.net.mlp));
        let found: Vec<_> =
            (0..round.ncols()).into_par_iter().with_min_len(4).map_init(works, one).collect();
        let gradients = Mat::from_fn(round.nrows(), round.ncols(), |row, draw| found[draw].1[row]);
        (found.iter().map(|own| own.0).collect(), self.root.transpose() * gradients)
    }
}

/// A perceptron on columns of draws, with its optimiser.
struct Learner {
    mlp: Mlp,
    weights: Vec<f32>,
    pass: Pass<f32>,
    optimiser: Adam,
}

impl Learner {
    fn new(inputs: usize, outputs: usize, random: &mut Random) -> Self {
        let mlp = Mlp::new(inputs, &HIDDEN, outputs);
        let weights =
            mlp.start(0.3, random).into_iter().map(|weight| 0.5 * weight as f32).collect();
        Self { weights, pass: Pass::new(&mlp), optimiser: Adam::new(mlp.size()), mlp }
    }

    fn rows(count: usize, read: impl Fn(usize, &mut [f64])) -> Mat<f64> {
        let mut columns = Mat::zeros(BATCH, count);
        (0..count).for_each(|index| read(index, columns.col_as_slice_mut(index)));
        columns.transpose().to_owned()
    }

    fn forward(&mut self, inputs: &Mat<f64>) -> Mat<f64> {
        self.pass.begin(&Jets::none(), BATCH);
        inputs.row_iter().enumerate().for_each(|(index, row)| {
            self.pass.set_input(index, 0, &Vec::from_iter(row.iter().copied()))
        });
        self.pass.forward(&Jets::none(), &self.weights);
        Self::rows(self.mlp.widths()[HIDDEN.len() + 1], |index, out| {
            self.pass.output(index, 0, out)
        })
    }

    /// Steps down the loss whose derivatives by the outputs these are, and gives those by the inputs.
    fn learn(&mut self, adjoints: &Mat<f64>, rate: f32) -> Mat<f64> {
        adjoints.row_iter().enumerate().for_each(|(index, row)| {
            self.pass.set_adjoint(index, 0, &Vec::from_iter(row.iter().copied()))
        });
        self.pass.backward(&Jets::none(), &self.weights, Sink::GradientAndInputs);
        let mut gradient = vec![0.0; self.weights.len()];
        self.pass.take_gradient(&mut gradient);
        self.optimiser.step(&mut self.weights, &gradient, rate);
        Self::rows(self.mlp.widths()[0], |index, out| self.pass.input_adjoint(index, out))
    }
}

struct Sampler {
    generator: Learner,
    /// Gives the latents' means, then the logarithms of their sds.
    encoder: Learner,
    /// The lower triangle of A by rows, with the logarithms of its diagonal.
    noise: Vec<f32>,
    optimiser: Adam,
    size: usize,
}

fn normals(rows: usize, random: &mut Random) -> Mat<f64> {
    Mat::from_fn(rows, BATCH, |_, _| normal(random))
}

impl Sampler {
    fn noise(&self) -> Mat<f64> {
        Mat::from_fn(self.size, self.size, |row, column| {
            let entry = || f64::from(self.noise[row * (row + 1) / 2 + column]);
            if column < row {
                entry() / (self.size as f64).sqrt()
            } else if column == row {
                entry().exp()
            } else {
                0.0
            }
        })
    }

    fn draw(&mut self, latents: &Mat<f64>, white: &Mat<f64>) -> Mat<f64> {
        self.generator.forward(latents) + self.noise() * white
    }

    fn step(&mut self, density: &Density, rate: f32, random: &mut Random) -> f64 {
        let (latents, white) = (normals(LATENTS, random), normals(self.size, random));
        let draws = self.draw(&latents, &white);
        let (energies, mut slopes) = density.energies(&draws);
        for mut column in slopes.col_iter_mut() {
            // A draw on a cliff would otherwise undo all that was learned.
            let excess = column.norm_l2() / (10.0 * (self.size as f64).sqrt());
            column.as_mut().iter_mut().for_each(|slope| {
                *slope = if excess.is_finite() { *slope / excess.max(1.0) } else { 0.0 }
            });
        }
        let guesses = self.encoder.forward(&draws);
        let adjoints = Mat::from_fn(2 * LATENTS, BATCH, |output, draw| {
            let (latent, sd) =
                (output % LATENTS, guesses[(LATENTS + output % LATENTS, draw)].exp());
            let error = (guesses[(latent, draw)] - latents[(latent, draw)]) / sd;
            if output < LATENTS { error / sd } else { 1.0 - error * error }
        });
        slopes += self.encoder.learn(&adjoints, rate);
        self.generator.learn(&slopes, rate);
        let (by_noise, noise) = (slopes * white.transpose(), self.noise());
        let entries = (0..self.size).flat_map(|row| (0..=row).map(move |column| (row, column)));
        let slope = |at: (usize, usize)| if at.0 == at.1 { by_noise[at] * noise[at] - BATCH as f64 } else { by_noise[at] } as f32;
        self.optimiser.step(&mut self.noise, &Vec::from_iter(entries.map(slope)), rate);
        energies.iter().sum::<f64>() / BATCH as f64
    }
}

impl Trainer<'_> {
    /// Steps from the mode to each of `count` draws of the unknowns' coordinates.
    pub(crate) fn sample(
        &mut self,
        density: &Density,
        steps: Option<usize>,
        count: usize,
    ) -> Result<Vec<Vec<f64>>> {
        let (random, size) = (&mut self.random(), density.priors.len());
        let (generator, encoder) =
            (Learner::new(LATENTS, size, random), Learner::new(size, 2 * LATENTS, random));
        let entries =
            (0..size).flat_map(|row| (0..=row).map(move |column| -f32::from(row == column)));
        let noise = Vec::from_iter(entries);
        let mut sampler =
            Sampler { generator, encoder, optimiser: Adam::new(noise.len()), noise, size };
        let steps = steps.unwrap_or(knob("STEPS", STEPS as f64) as usize);
        for step in 0..steps {
            let energy = sampler.step(
                density,
                knob("RATE", 5e-3) as f32 * (1.0 - step as f32 / steps as f32),
                random,
            );
            if step % 100 == 0 {
                self.report(format!("sampler, step {step} of {steps}, energy {energy:.1}"))?;
            }
        }
        self.iterations += steps;
        let mut draws = vec![];
        while draws.len() < count {
            let steps =
                &density.root * sampler.draw(&normals(LATENTS, random), &normals(size, random));
            draws.extend(steps.col_iter().map(|column| Vec::from_iter(column.iter().copied())));
        }
        draws.truncate(count);
        if draws.iter().flatten().all(|value| value.is_finite()) {
            Ok(draws)
        } else {
            Err(Error::Diverged)
        }
    }
}
