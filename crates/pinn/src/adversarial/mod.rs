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
use latentfem_nn::Adam;
use latentfem_nn::jet::{Jets, Mlp, Pass, Sink, TILE};
use rand::SeedableRng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Fault, Result};
use crate::journal::Trainer;
use crate::net::{Frame, Net};
use crate::term::{Parameters, Work, pieces};
use crate::{Random, normal};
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

/// The state of training. Its lists are by network.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Contest {
    weights: [Vec<f32>; 3],
    optimisers: [Adam; 3],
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
    generator: Work<f32>,
    encoder: Pass<f32>,
    discriminator: Pass<f32>,
    gradients: [Vec<f32>; 3],
    losses: Losses,
}

/// What every share of a step reads.
struct Step<'a> {
    weights: &'a [Vec<f32>; 3],
    unknowns: &'a [f64],
    lessons: &'a [Lesson],
    /// The number of points that the discriminator sees.
    judged: f64,
    entropy_weight: f64,
    variables: usize,
    plain: &'a Jets,
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

impl Step<'_> {
    fn generator(&self) -> Parameters<'_, f32> {
        Parameters { weights: &self.weights[GENERATOR], unknowns: self.unknowns }
    }

    /// Shows values to the encoder or the discriminator. They are its first input.
    fn show(
        &self,
        pass: &mut Pass<f32>,
        network: usize,
        lesson: &Lesson,
        tile: Range<usize>,
        values: &[f64],
    ) {
        pass.begin(self.plain, tile.len());
        let scaled = Vec::from_iter(
            values.iter().map(|value| (value - lesson.level.centre) / lesson.level.scale),
        );
        pass.set_input(0, 0, &scaled);
        for (input, column) in lesson.context.iter().enumerate() {
            pass.set_input(1 + input, 0, &column[tile.clone()]);
        }
        pass.forward(self.plain, &self.weights[network]);
    }
}

impl Share {
    fn tiles(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let first = self.points.start;
        pieces(self.points.len(), TILE).map(move |tile| first + tile.start..first + tile.end)
    }

    fn discriminate(&mut self, step: &Step) {
        let lesson = &step.lessons[self.lesson];
        for tile in self.tiles() {
            let made = lesson.term.forward(
                step.generator(),
                (&lesson.points, tile.clone()),
                false,
                &mut self.generator,
            );
            for (values, sign) in [(made, -1.0), (&lesson.points.targets[tile.clone()], 1.0)] {
                let column = &mut [0.0; TILE][..tile.len()];
                step.show(&mut self.discriminator, DISCRIMINATOR, lesson, tile.clone(), values);
                self.discriminator.output(0, 0, column);
                for logit in column.iter_mut() {
                    self.losses.discriminator += softplus(sign * *logit) / step.judged;
                    *logit = sign / (1.0 + (-sign * *logit).exp()) / step.judged;
                }
                self.discriminator.set_adjoint(0, 0, column);
                self.discriminator.backward(
                    step.plain,
                    &step.weights[DISCRIMINATOR],
                    Sink::Gradient,
                );
            }
        }
        self.discriminator.take_gradient(&mut self.gradients[DISCRIMINATOR]);
    }

    /// The derivative of the generator's loss by each value that it made.
    fn judge(&mut self, step: &Step, tile: Range<usize>, values: &mut [f64]) {
        let (lesson, column) =
            (&step.lessons[self.lesson], &mut [1.0 / step.judged; TILE][..tile.len()]);
        step.show(&mut self.discriminator, DISCRIMINATOR, lesson, tile.clone(), values);
        self.discriminator.set_adjoint(0, 0, column);
        self.discriminator.backward(step.plain, &step.weights[DISCRIMINATOR], Sink::Inputs);
        step.show(&mut self.encoder, ENCODER, lesson, tile.clone(), values);
        for (output, latents) in lesson.points.coordinates[step.variables..].iter().enumerate() {
            self.encoder.output(output, 0, column);
            for (guess, latent) in column.iter_mut().zip(&latents[tile.clone()]) {
                self.losses.encoder +=
                    (*guess - latent).powi(2) / step.judged / GENERATOR_STEPS as f64;
                *guess = 2.0 * (step.entropy_weight - 1.0) * (*guess - latent) / step.judged;
            }
            self.encoder.set_adjoint(output, 0, column);
        }
        self.encoder.backward(step.plain, &step.weights[ENCODER], Sink::GradientAndInputs);
        self.encoder.input_adjoint(0, column);
        self.discriminator.input_adjoint(0, values);
        values
            .iter_mut()
            .zip(column)
            .for_each(|(value, more)| *value = (*value + *more) / lesson.level.scale);
    }

    fn generate(&mut self, step: &Step) {
        let lesson = &step.lessons[self.lesson];
        for tile in self.tiles() {
            let values = &mut [0.0; TILE][..tile.len()];
            values.copy_from_slice(lesson.term.forward(
                step.generator(),
                (&lesson.points, tile.clone()),
                true,
                &mut self.generator,
            ));
            match lesson.penalty {
                None => self.judge(step, tile, values),
                Some(weight) => {
                    let share = 1.0 / (lesson.level.scale.powi(2) * lesson.points.len() as f64);
                    for value in values.iter_mut() {
                        self.losses.physics += share * *value * *value / GENERATOR_STEPS as f64;
                        *value *= 2.0 * weight * share;
                    }
                }
            }
            lesson.term.backward(
                &step.weights[GENERATOR],
                values,
                Sink::Gradient,
                &mut self.generator,
                |_, _| {},
            );
        }
        self.generator.pass.take_gradient(&mut self.gradients[GENERATOR]);
        self.encoder.take_gradient(&mut self.gradients[ENCODER]);
    }
}

/// Ranges that shrink towards the end, so that threads which take them in turn finish together.
fn shrinking(count: usize) -> impl Iterator<Item = Range<usize>> {
    let mut first = 0;
    std::iter::from_fn(move || {
        let size = ((count - first) / 6).clamp(count / 64 + 1, 32 * TILE).next_multiple_of(TILE);
        let range = first..count.min(first + size);
        first = range.end;
        (!range.is_empty()).then_some(range)
    })
}

struct Arena<'a> {
    lessons: Vec<Lesson>,
    shares: Vec<Share>,
    frame: &'a Frame,
    unknowns: &'a [f64],
    entropy_weight: f64,
    plain: Jets,
}

impl<'a> Arena<'a> {
    fn new(
        lessons: Vec<Lesson>,
        mlps: &[Mlp; 3],
        frame: &'a Frame,
        unknowns: &'a [f64],
        entropy_weight: f64,
    ) -> Self {
        let mut shares = vec![];
        for (lesson, own) in lessons.iter().enumerate() {
            shares.extend(shrinking(own.points.len()).map(|points| Share {
                lesson,
                points,
                generator: Work::new(&mlps[GENERATOR]),
                encoder: Pass::new(&mlps[ENCODER]),
                discriminator: Pass::new(&mlps[DISCRIMINATOR]),
                gradients: mlps.each_ref().map(|mlp| vec![0.0; mlp.size()]),
                losses: Losses::default(),
            }));
        }
        Self { lessons, shares, frame, unknowns, entropy_weight, plain: Jets::none() }
    }

    /// For the generator and the encoder, or for the discriminator.
    fn gradients(&mut self, weights: &[Vec<f32>; 3], networks: &[usize]) -> Vec<Vec<f32>> {
        let is_judged = |lesson: &Lesson| lesson.penalty.is_none();
        let judged = self
            .lessons
            .iter()
            .filter(|own| is_judged(own))
            .map(|own| own.points.len())
            .sum::<usize>();
        let step = &Step {
            weights,
            unknowns: self.unknowns,
            lessons: &self.lessons,
            judged: judged as f64,
            entropy_weight: self.entropy_weight,
            variables: self.frame.variables.len(),
            plain: &self.plain,
        };
        let takes_part = |share: &&mut Share, network| {
            network == GENERATOR || is_judged(&step.lessons[share.lesson])
        };
        let work = if networks[0] == GENERATOR { Share::generate } else { Share::discriminate };
        let shares = self.shares.iter_mut().filter(|share| takes_part(share, networks[0]));
        match Vec::from_iter(shares) {
            mut one if one.len() == 1 => work(one[0], step),
            many => many.into_iter().par_bridge().for_each(|share| work(share, step)),
        }
        let totals = networks.iter().map(|&network| {
            let mut total = vec![0.0; step.weights[network].len()];
            for share in self.shares.iter_mut().filter(|share| takes_part(share, network)) {
                total
                    .iter_mut()
                    .zip(&mut share.gradients[network])
                    .for_each(|(sum, own)| *sum += std::mem::take(own));
            }
            total
        });
        totals.collect()
    }

    fn step(&mut self, contest: &mut Contest, networks: &[usize]) {
        for (&network, total) in networks.iter().zip(self.gradients(&contest.weights, networks)) {
            contest.optimisers[network].step(
                &mut contest.weights[network],
                &total,
                RATE / 2f32.powi(contest.retreats),
            );
        }
    }

    /// Plays on up to a round, and says whether all is still finite.
    fn play(&mut self, contest: &mut Contest, until: usize, seed: u64) -> bool {
        let rounds = (until - contest.round) as f64;
        for round in contest.round..until {
            let random = &mut Random::seed_from_u64(seed ^ round as u64);
            for lesson in &mut self.lessons {
                let latents = &mut lesson.points.coordinates[self.frame.variables.len()..];
                latents.iter_mut().for_each(|column| column.fill_with(|| normal(random)));
            }
            self.step(contest, &[DISCRIMINATOR]);
            (0..GENERATOR_STEPS).for_each(|_| self.step(contest, &[GENERATOR, ENCODER]));
        }
        let mut mean = Losses { round: until, ..Losses::default() };
        for own in self.shares.iter_mut().map(|share| std::mem::take(&mut share.losses)) {
            mean.discriminator += own.discriminator / rounds;
            mean.encoder += own.encoder / rounds;
            mean.physics += own.physics / rounds;
        }
        contest.round = until;
        contest.history.push(mean);
        contest.weights.iter().flatten().all(|weight| weight.is_finite())
            && mean.physics.is_finite()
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
    ) -> Result<(Net, Vec<Losses>)> {
        let entropy_weight = settings.entropy_weight.map_or(1.5, |weight| weight.0);
        if entropy_weight < 1.0 {
            return Err(Fault::Unsuited("this must be 1 or more; 1 turns the entropy bound off")
                .at_setting("entropy_weight"));
        }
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
        let mut arena = Arena::new(lessons, &mlps, &frame, unknowns, entropy_weight);
        let random = &mut self.random();
        let weights = mlps
            .each_ref()
            .map(|mlp| mlp.start(0.0, random).into_iter().map(|weight| weight as f32).collect());
        let optimisers = mlps.each_ref().map(|mlp| Adam::new(mlp.size()));
        let fresh = Contest { weights, optimisers, round: 0, retreats: 0, history: vec![] };
        let (rounds, seed) =
            (settings.iterations.map_or(ROUNDS, |count| count.0), rand::Rng::next_u64(random));
        let mut kept = self.journal.contest.take().unwrap_or(fresh);
        while kept.round < rounds {
            let mut next = kept.clone();
            if arena.play(&mut next, rounds.min(kept.round + STRETCH), seed) {
                kept = next;
            } else if kept.retreats < MOST_RETREATS {
                kept.retreats += 1;
            } else {
                return Err(Error::Diverged);
            }
            self.journal.contest = Some(kept.clone());
            self.report(format!("round {} of {rounds}", kept.round))?;
        }
        self.iterations += rounds;
        let parameters = kept.weights[GENERATOR]
            .iter()
            .map(|&weight| weight.into())
            .chain(unknowns.iter().copied())
            .collect();
        let [mlp, ..] = mlps;
        Ok((Net { frame, mlp, parameters }, kept.history))
    }
}
