//! The published recipe (Yang and Perdikaris, 2019): a generator u(x, z), an encoder e(x, u) and a
//! discriminator T(x, u), trained by Adam in single precision. They minimise
//!
//! - T: `mean softplus(-T(x, u(x, z))) + mean softplus(T(x, reading))`, so that T is the logarithm
//!   of the ratio of the two densities, and its loss is ln 4 when they are the same;
//! - u and e: `mean T(x, u) + (λ - 1) mean |z - e(x, u)|² + β mean residual²`.

mod lessons;
#[cfg(test)]
mod tests;

use std::ops::Range;

use latentfem_lang::schema::Neural;
use latentfem_nn::jet::{Jets, Mlp, Sink, Sweep};
use latentfem_nn::{Perceptron, Processor, Restraint, State, pieces};
use rand::SeedableRng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::journal::Trainer;
use crate::net::{Frame, Net};
use crate::term::Work;
use crate::{Choose, Random, normal};
use lessons::Lesson;

pub(crate) const ROUNDS: usize = 30_000;
const GENERATOR_STEPS: usize = 5;
const RATE: f32 = 1e-4;
const HIDDEN: [usize; 4] = [50; 4];
/// Every so many rounds the losses are noted, and the state is kept to go back to.
const STRETCH: usize = 50;
const MOST_RETREATS: i32 = 6;

const GENERATOR: usize = 0;
const ENCODER: usize = 1;
const DISCRIMINATOR: usize = 2;

/// The state of training.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Contest {
    networks: [State; 3],
    round: usize,
    /// How often it has diverged, each of which halves the rate.
    retreats: i32,
    history: Vec<Losses>,
}

/// Means over the rounds up to this one, since the last entry.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Losses {
    pub round: usize,
    pub discriminator: f64,
    pub encoder: f64,
    pub physics: f64,
}

/// A fixed share of one lesson's points, so that sums do not depend on the threads.
struct Share {
    lesson: usize,
    points: Range<usize>,
    work: Work,
    /// Two values for each point of a tile.
    columns: [Vec<f64>; 2],
    losses: Losses,
}

/// A share's ways through the networks.
struct Sweeps<'a> {
    generator: Box<dyn Sweep<f32> + 'a>,
    /// The encoder's and the discriminator's, if its values are judged.
    judges: Option<[Box<dyn Sweep<f32> + 'a>; 2]>,
}

/// What every share of a step reads.
struct Step<'a> {
    unknowns: &'a [f64],
    lessons: &'a [Lesson],
    /// The number of points that the discriminator sees.
    judged: f64,
    entropy_weight: f64,
    variables: usize,
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn single(weights: &[f64]) -> State {
    State::new(weights.iter().map(|&weight| weight as f32).collect())
}

impl Lesson {
    fn is_judged(&self) -> bool {
        self.penalty.is_none()
    }

    /// Shows values to the encoder or the discriminator. They are its first input.
    fn show(&self, judge: &mut dyn Sweep<f32>, tile: Range<usize>, values: &[f64]) {
        judge.begin(tile.len());
        let scaled = values.iter().map(|value| (value - self.level.centre) / self.level.scale);
        judge.set_input(0, 0, &Vec::from_iter(scaled));
        for (input, column) in self.context.iter().enumerate() {
            judge.set_input(1 + input, 0, &column[tile.clone()]);
        }
        judge.forward();
    }
}

impl Share {
    fn tiles(&self, sweeps: &Sweeps) -> impl Iterator<Item = Range<usize>> + use<> {
        let judges = sweeps.judges.iter().flatten().map(|judge| judge.tile());
        let (first, size) = (self.points.start, judges.fold(sweeps.generator.tile(), usize::min));
        pieces(self.points.len(), size).map(move |tile| first + tile.start..first + tile.end)
    }

    fn discriminate(&mut self, step: &Step, sweeps: Sweeps) {
        let (lesson, tiles) = (&step.lessons[self.lesson], self.tiles(&sweeps));
        let Sweeps { mut generator, judges: Some([_, mut discriminator]) } = sweeps else { return };
        for tile in tiles {
            let (network, at) = ((&mut *generator, step.unknowns), (&lesson.points, tile.clone()));
            let made = lesson.term.forward(network, at, false, &mut self.work);
            let [column, _] = &mut self.columns;
            column.resize(tile.len(), 0.0);
            for (values, sign) in [(made, -1.0), (&lesson.points.targets[tile.clone()], 1.0)] {
                lesson.show(&mut *discriminator, tile.clone(), values);
                discriminator.output(0, 0, column);
                for logit in column.iter_mut() {
                    self.losses.discriminator += softplus(sign * *logit) / step.judged;
                    *logit = sign / (1.0 + (-sign * *logit).exp()) / step.judged;
                }
                discriminator.set_adjoint(0, 0, column);
                discriminator.backward(Sink::Gradient);
            }
        }
        discriminator.finish();
    }

    /// Replaces each value that the generator made by the derivative of its loss.
    fn judge(
        &mut self,
        step: &Step,
        tile: Range<usize>,
        judges: &mut [Box<dyn Sweep<f32> + '_>; 2],
    ) {
        let (lesson, [encoder, discriminator]) = (&step.lessons[self.lesson], judges);
        let [column, values] = &mut self.columns;
        column.clear();
        column.resize(tile.len(), 1.0 / step.judged);
        lesson.show(&mut **discriminator, tile.clone(), values);
        discriminator.set_adjoint(0, 0, column);
        discriminator.backward(Sink::Inputs);
        lesson.show(&mut **encoder, tile.clone(), values);
        for (output, latents) in lesson.points.coordinates[step.variables..].iter().enumerate() {
            encoder.output(output, 0, column);
            for (guess, latent) in column.iter_mut().zip(&latents[tile.clone()]) {
                self.losses.encoder +=
                    (*guess - latent).powi(2) / step.judged / GENERATOR_STEPS as f64;
                *guess = 2.0 * (step.entropy_weight - 1.0) * (*guess - latent) / step.judged;
            }
            encoder.set_adjoint(output, 0, column);
        }
        encoder.backward(Sink::GradientAndInputs);
        encoder.input_adjoint(0, column);
        discriminator.input_adjoint(0, values);
        values
            .iter_mut()
            .zip(column)
            .for_each(|(value, more)| *value = (*value + *more) / lesson.level.scale);
    }

    fn generate(&mut self, step: &Step, sweeps: Sweeps) {
        let (lesson, tiles) = (&step.lessons[self.lesson], self.tiles(&sweeps));
        let Sweeps { mut generator, mut judges } = sweeps;
        for tile in tiles {
            let (network, at) = ((&mut *generator, step.unknowns), (&lesson.points, tile.clone()));
            lesson.term.forward(network, at, true, &mut self.work).clone_into(&mut self.columns[1]);
            if let Some(judges) = &mut judges {
                self.judge(step, tile, judges);
            } else if let Some(weight) = lesson.penalty {
                let share = 1.0 / (lesson.level.scale.powi(2) * lesson.points.len() as f64);
                for value in &mut self.columns[1] {
                    self.losses.physics += share * *value * *value / GENERATOR_STEPS as f64;
                    *value *= 2.0 * weight * share;
                }
            }
            let (slopes, work) = (&self.columns[1], &mut self.work);
            lesson.term.backward(&mut *generator, slopes, Sink::Gradient, work, |_, _| {});
        }
        generator.finish();
        if let Some([encoder, _]) = &mut judges {
            encoder.finish();
        }
    }
}

struct Arena<'a> {
    lessons: Vec<Lesson>,
    shares: Vec<Share>,
    networks: [Box<dyn Perceptron>; 3],
    frame: &'a Frame,
    unknowns: &'a [f64],
    entropy_weight: f64,
}

impl<'a> Arena<'a> {
    fn new(
        lessons: Vec<Lesson>,
        (mlps, processor): (&[Mlp; 3], &Processor),
        frame: &'a Frame,
        unknowns: &'a [f64],
        entropy_weight: f64,
    ) -> Self {
        let (mut shares, mut all, mut judged, plain) = (vec![], vec![], vec![], &Jets::none());
        for (lesson, own) in lessons.iter().enumerate() {
            for points in processor.shares(own.points.len()) {
                all.push((&own.term.jets, points.len()));
                judged.extend(own.is_judged().then_some((plain, points.len())));
                let (work, columns, losses) = Default::default();
                shares.push(Share { lesson, points, work, columns, losses });
            }
        }
        let networks = [GENERATOR, ENCODER, DISCRIMINATOR].map(|network| {
            processor.perceptron(&mlps[network], if network == GENERATOR { &all } else { &judged })
        });
        Self { lessons, shares, networks, frame, unknowns, entropy_weight }
    }

    fn restore(&mut self, states: &[State; 3]) {
        self.networks.iter_mut().zip(states).for_each(|(network, state)| network.restore(state));
    }

    /// Finds the gradients of the generator and the encoder, or that of the discriminator.
    fn differentiate(&mut self, networks: &[usize]) {
        let judged = self.lessons.iter().filter(|own| own.is_judged());
        let step = &Step {
            unknowns: self.unknowns,
            lessons: &self.lessons,
            judged: judged.map(|own| own.points.len()).sum::<usize>() as f64,
            entropy_weight: self.entropy_weight,
            variables: self.frame.variables.len(),
        };
        let [generators, encoders, discriminators] =
            self.networks.each_mut().map(|own| own.sweeps());
        let mut judges = encoders.into_iter().zip(discriminators).map(Into::into);
        let tasks = self.shares.iter_mut().zip(generators).filter_map(|(share, generator)| {
            let judges = step.lessons[share.lesson].is_judged().then(|| judges.next()).flatten();
            (networks[0] == GENERATOR || judges.is_some())
                .then_some((share, Sweeps { generator, judges }))
        });
        let work = |(share, sweeps): (&mut Share, Sweeps)| match networks[0] {
            GENERATOR => share.generate(step, sweeps),
            _ => share.discriminate(step, sweeps),
        };
        match Vec::from_iter(tasks) {
            one if one.len() == 1 => one.into_iter().for_each(work),
            many => many.into_iter().par_bridge().for_each(work),
        }
    }

    fn step(&mut self, networks: &[usize], rate: f32) {
        self.differentiate(networks);
        networks.iter().for_each(|&own| self.networks[own].step(rate, Restraint::default()));
    }

    /// Plays on from where the networks are, up to a round. `None` if anything ceases to be finite.
    fn play(&mut self, contest: &Contest, until: usize, seed: u64) -> Result<Option<Contest>> {
        let (rounds, rate) = ((until - contest.round) as f64, RATE / 2f32.powi(contest.retreats));
        for round in contest.round..until {
            let random = &mut Random::seed_from_u64(seed ^ round as u64);
            for lesson in &mut self.lessons {
                let latents = &mut lesson.points.coordinates[self.frame.variables.len()..];
                latents.iter_mut().for_each(|column| column.fill_with(|| normal(random)));
            }
            self.step(&[DISCRIMINATOR], rate);
            (0..GENERATOR_STEPS).for_each(|_| self.step(&[GENERATOR, ENCODER], rate));
        }
        let mut mean = Losses { round: until, ..Losses::default() };
        for own in self.shares.iter_mut().map(|share| std::mem::take(&mut share.losses)) {
            mean.discriminator += own.discriminator / rounds;
            mean.encoder += own.encoder / rounds;
            mean.physics += own.physics / rounds;
        }
        let [generator, encoder, discriminator] =
            self.networks.each_ref().map(|own| own.save().map_err(Error::Processor));
        let networks = [generator?, encoder?, discriminator?];
        let mut weights = networks.iter().flat_map(|network| &network.weights);
        let is_finite = weights.all(|weight| weight.is_finite()) && mean.physics.is_finite();
        let history = [&contest.history[..], &[mean]].concat();
        Ok(is_finite.then_some(Contest { networks, round: until, history, ..*contest }))
    }
}

impl Trainer<'_> {
    /// The generator, and the course of the losses.
    pub(crate) fn compete(
        &mut self,
        lessons: Vec<Lesson>,
        frame: Frame,
        unknowns: &[f64],
        settings: &Neural,
        choose: Choose,
    ) -> Result<(Net, Vec<Losses>)> {
        let entropy_weight = settings.entropy_weight.map_or(1.5, |weight| weight.0);
        let hidden = settings
            .hidden
            .as_ref()
            .map_or(HIDDEN.into(), |hidden| Vec::from_iter(hidden.iter().map(|width| width.0)));
        let inputs = 1 + lessons.iter().map(|lesson| lesson.context.len()).max().unwrap_or(0);
        let shallower =
            hidden.len().saturating_sub(if frame.variables.len() > 1 { 1 } else { 2 }).max(1);
        let mlps = [
            Mlp::new(frame.features().len(), &hidden, frame.levels.len()),
            Mlp::new(inputs, &hidden, frame.latents),
            Mlp::new(inputs, &hidden[..shallower], 1),
        ];
        let rounds = settings.iterations.map_or(ROUNDS, |count| count.0);
        let columns = lessons.iter().map(|own| own.points.len() * own.term.jets.streams().len());
        let step = 3.0 * (columns.sum::<usize>() * mlps[GENERATOR].size()) as f64;
        let processor =
            &choose(step, rounds.saturating_mul(GENERATOR_STEPS)).map_err(Error::Processor)?;
        let mut arena = Arena::new(lessons, (&mlps, processor), &frame, unknowns, entropy_weight);
        let random = &mut self.random();
        let networks = mlps.each_ref().map(|mlp| single(&mlp.start(0.0, random)));
        let fresh = Contest { networks, round: 0, retreats: 0, history: vec![] };
        let (mut kept, seed) =
            (self.journal.contest.take().unwrap_or(fresh), rand::Rng::next_u64(random));
        arena.restore(&kept.networks);
        while kept.round < rounds {
            if let Some(next) = arena.play(&kept, rounds.min(kept.round + STRETCH), seed)? {
                kept = next;
            } else if kept.retreats < MOST_RETREATS {
                kept.retreats += 1;
                arena.restore(&kept.networks);
            } else {
                return Err(Error::Diverged);
            }
            self.journal.contest = Some(kept.clone());
            self.report(format!("round {} of {rounds}", kept.round))?;
        }
        self.iterations += rounds;
        let parameters = kept.networks[GENERATOR]
            .weights
            .iter()
            .map(|&weight| weight.into())
            .chain(unknowns.iter().copied())
            .collect();
        let [mlp, ..] = mlps;
        Ok((Net { frame, mlp, parameters }, kept.history))
    }
}
