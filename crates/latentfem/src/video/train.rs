//! One training loop for the static VAE, the Kalman VAE and statFEM-KVAE.

use std::collections::BTreeMap;
use std::time::Instant;

use latentfem_nn::{Layer, Restraint, State};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::coder::Coder;
use super::elbo::{Elbo, Terms};
use super::lessons::Lessons;
use super::schedule::{self, Schedule};
use super::walker::Walker;
use super::{Design, Footage, Guess, cost, windows};
use crate::Options;
use crate::checkpoint::Checkpoint;
use crate::error::{Error, Result};
use crate::infer::Coordinates;
use crate::input::{Carried, Study};
use crate::linalg::mean;
use crate::options::Purpose;
use crate::progress::Stage;
use crate::statespace::StateSpace;

/// An encoder that starts well waits this many steps for the decoder, and then eases in.
const WARM_UP: usize = 100;
/// How much the pixels count against the physics, for each latent value. More bends the field to
/// suit the decoder; less leaves the codes too noisy to learn from.
const EMPHASIS: f64 = 0.7;
/// Each round of lessons goes only a little of the way, so this share of its move is made again.
const MOMENTUM: f64 = 0.6;
/// The frames on which the final bounds are measured.
const FRAMES_SCORED: usize = 2000;

/// The bound for each frame as training went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    pub epochs: Vec<f64>,
    pub train: Vec<f64>,
    pub test: Vec<f64>,
}

pub(super) struct Training {
    pub history: History,
    /// Of the finished networks: on training frames, and on those held out.
    pub elbos: [f64; 2],
    pub frames_per_second: f64,
}

/// All that changes as training goes, besides the networks.
#[derive(Clone, Serialize, Deserialize)]
struct Course {
    step: usize,
    schedule: Schedule,
    walker: Walker,
    /// A running mean of the pixels' loss for each frame.
    pixels: Option<f64>,
    /// Where each window starts, if it carries on from another.
    starts: BTreeMap<usize, Carried>,
    history: History,
    /// The encoder's weights a round ago.
    before: Vec<f32>,
}

struct Trainer<'a> {
    coder: &'a mut Coder,
    study: &'a Study,
    coordinates: &'a Coordinates,
    options: &'a Options,
    elbo: Elbo<'a>,
    course: Course,
    /// The windows to train on, in this epoch's order.
    order: Vec<usize>,
    held_out: Vec<usize>,
    batch: usize,
    rate: f64,
    /// The pixels' loss of a blind decoder and of a perfect one, if that loss is to be balanced.
    loss_range: Option<[f64; 2]>,
}

/// Trains the networks and the unknowns together.
pub(super) fn train(
    footage: Footage,
    coder: &mut Coder,
    guess: &mut Guess,
    options: &Options,
) -> Result<Training> {
    // A mask is in no table's hash, but it shows in the mean frame.
    let mut checkpoint = Checkpoint::new(footage.study, options).with(&coder.scene.mean);
    let mut trainer = Trainer::new(footage, coder, guess, options)?;
    match checkpoint.read() {
        Some((course, states)) => trainer.resume(course, states),
        None => trainer.prime()?,
    }
    let name = if trainer.course.step > 0 { "training, from the checkpoint" } else { "training" };
    let stage = Stage::new(options, name, Some(1000));
    let (began, mut frames) = (Instant::now(), 0.0);
    while trainer.course.step < trainer.course.schedule.steps {
        let terms = trainer.round()?;
        frames += terms.frames;
        let Course { step, schedule, .. } = &trainer.course;
        stage.show(1000 * step / schedule.steps, format!("ELBO {:.2}", terms.elbo()));
        // The last bounds need a round's lessons and order, which a checkpoint does not hold.
        if *step < schedule.steps && checkpoint.is_due() {
            checkpoint.write(&(&trainer.course, trainer.states()?))?;
        }
    }
    for (index, state) in trainer.states()?.iter().enumerate() {
        trainer.coder.networks[index].weights_mut().copy_from_slice(&state.weights);
    }
    let frames_per_second = frames / began.elapsed().as_secs_f64();
    let scored = if trainer.held_out.is_empty() { 0 } else { FRAMES_SCORED };
    let elbos = [trainer.score(false, scored)?, trainer.score(true, scored)?];
    let Course { walker, history, .. } = trainer.course;
    guess.point = walker.point;
    Ok(Training { history, elbos, frames_per_second })
}

impl<'a> Trainer<'a> {
    fn new(
        footage: Footage<'a>,
        coder: &'a mut Coder,
        guess: &'a Guess,
        options: &'a Options,
    ) -> Result<Self> {
        let (Footage { study, film, reel }, design) = (footage, &coder.design);
        let (mut windows, mut records) = windows::cut(study, film, reel);
        let lessons = Lessons::new(study, guess.resolution, &mut windows, &mut records)?;
        let space = StateSpace::new(study, &study.evidence.channels, &records, guess.resolution)?;
        let with_frames = (0..windows.len()).filter(|&window| !windows[window].frames.is_empty());
        let (held_out, order): (Vec<_>, Vec<_>) =
            with_frames.partition(|&window| windows[window].held_out);
        if order.is_empty() {
            return Err(crate::error::Fault::NoReadings.at_key(&["data", &film.table]));
        }
        let length = mean(order.iter().map(|&window| windows[window].frames.len() as f64));
        let batch = schedule::batch(study, design, length).min(order.len());
        let schedule = match study.method().video.epochs {
            Some(epochs) => Schedule::exactly(epochs.0 * order.len().div_ceil(batch)),
            None if lessons.is_some() => Schedule::in_rounds(design.network),
            None => {
                let filter: f64 =
                    cost::gradients(study, &records[order[0]..][..batch], guess.resolution).sum();
                Schedule::within_budget(
                    design.network,
                    filter + batch as f64 * length * cost::frame(coder),
                )
            }
        };
        let rate = schedule::learning_rate(study, design);
        let step = batch as f64 * length * cost::spared_training(coder, film.frames.len());
        coder.processor = options.device.choose(step, schedule.steps)?;
        let course = Course {
            step: 0,
            schedule,
            walker: Walker::new(study.problem(), guess.point.clone()),
            pixels: None,
            starts: BTreeMap::new(),
            history: History::default(),
            before: vec![],
        };
        let mut elbo = Elbo::new(coder, &film.frames, windows, space);
        elbo.lessons = lessons;
        Ok(Self {
            study,
            coordinates: &guess.coordinates,
            options,
            elbo,
            course,
            order,
            held_out,
            batch,
            rate,
            loss_range: Design::is_balanced(study, film)
                .then(|| coder.pixels(&film.frames).loss_range(&coder.scene)),
            coder,
        })
    }

    fn states(&self) -> Result<[State; 2]> {
        let [encoder, decoder] = &self.elbo.networks;
        Ok([encoder.save()?, decoder.save()?])
    }

    fn resume(&mut self, course: Course, states: [State; 2]) {
        self.elbo.networks.iter_mut().zip(&states).for_each(|(own, state)| own.restore(state));
        course.starts.iter().for_each(|(&window, start)| self.elbo.set_start(window, start));
        self.course = course;
        self.shuffle();
    }

    /// Gives each window that carries on from another its first start.
    fn prime(&mut self) -> Result<()> {
        for window in 0..self.elbo.windows.len() {
            if self.elbo.windows[window].leads_on {
                self.visit(&[window], None, window)?;
                if self.elbo.lessons.is_some() {
                    let unknowns = self.coordinates.values(&self.course.walker.point);
                    self.hand_on(self.elbo.ends(&unknowns, &[window])?);
                }
            }
        }
        Ok(())
    }

    fn steps_per_epoch(&self) -> usize {
        self.order.len().div_ceil(self.batch)
    }

    fn shuffle(&mut self) {
        let random =
            &mut self.options.random(Purpose::Epoch, self.course.step / self.steps_per_epoch());
        self.order.sort_unstable();
        self.order.shuffle(random);
    }

    /// Evaluates a batch, and hands its last states on to the windows that follow.
    fn visit(
        &mut self,
        batch: &[usize],
        weight: Option<f64>,
        task: usize,
    ) -> Result<(Terms, Vec<f64>)> {
        let unknowns = &self.coordinates.values(&self.course.walker.point);
        let random = &mut self.options.random(Purpose::Codes, task);
        let result = self.elbo.evaluate(self.coder, unknowns, batch, weight, random)?;
        if self.elbo.lessons.is_none() {
            self.hand_on(self.elbo.ends(unknowns, batch)?);
        }
        Ok(result)
    }

    fn hand_on(&mut self, ends: Vec<(usize, Carried)>) {
        for (window, end) in ends {
            if self.elbo.windows[window].leads_on {
                self.elbo.set_start(window + 1, &end);
                self.course.starts.insert(window + 1, end);
            }
        }
    }

    /// Draws every window's codes, moves the unknowns toward them, and smooths them.
    fn prepare_lessons(&mut self) -> Result<()> {
        let step = self.course.step;
        let mut encoder = self.elbo.networks[0].save()?;
        let (weights, before) = (&mut encoder.weights, &mut self.course.before);
        let momentum = (MOMENTUM * self.course.schedule.rate(step)) as f32;
        let earlier = std::mem::replace(before, weights.to_vec());
        weights
            .iter_mut()
            .zip(earlier)
            .for_each(|(weight, earlier)| *weight += momentum * (*weight - earlier));
        self.elbo.networks[0].restore(&encoder);
        for window in self.elbo.space.all() {
            self.visit(&[window], None, (1 + step) << 20 | window)?;
        }
        let Elbo { lessons: Some(lessons), space, .. } = &mut self.elbo else { return Ok(()) };
        let (point, strict) = (&mut self.course.walker.point, self.course.schedule.is_strict(step));
        let round = step / self.course.schedule.round;
        if round < 8 || round.is_multiple_of(2) {
            lessons.climb(self.study, space, self.coordinates, point, strict)?;
        }
        let ends = lessons.prepare(space, &self.coordinates.values(point))?;
        self.hand_on(ends.into_iter().enumerate().collect());
        Ok(())
    }

    /// The bound on about this many frames, but at least a window, of those held out or not.
    fn score(&mut self, held_out: bool, frames: usize) -> Result<f64> {
        let (windows, mut terms) =
            (if held_out { &self.held_out } else { &self.order }.clone(), Terms::default());
        for (task, batch) in windows.chunks(self.batch).enumerate() {
            terms.add(self.visit(batch, None, task)?.0);
            if terms.frames >= frames as f64 {
                break;
            }
        }
        Ok(terms.elbo())
    }

    /// The loss that the decoder saves, for each frame, by reading the codes.
    fn explained(&self, pixels: f64) -> Option<f64> {
        self.loss_range
            .map(|[blind, perfect]| (blind - pixels).max(0.05 * (blind - perfect)).max(1e-9))
    }

    /// The balanced loss is −emphasis × ln(explained), whatever the frames' size and contrast.
    fn emphasis(&self) -> f64 {
        EMPHASIS * self.coder.design.latent() as f64
    }

    fn round(&mut self) -> Result<Terms> {
        if self.elbo.lessons.is_some() {
            self.prepare_lessons()?;
        }
        let mut terms = Terms::default();
        let end = self.course.schedule.steps.min(self.course.step + self.course.schedule.round);
        while self.course.step < end {
            terms.add(self.step()?);
        }
        let pixels = terms.pixels / terms.frames;
        let balanced =
            self.explained(pixels).map_or(pixels, |explained| -self.emphasis() * explained.ln());
        let loss = (balanced + terms.physics / terms.frames) / self.coder.design.latent() as f64;
        self.course.schedule.note(end, loss);
        let (epoch, test) = (end as f64 / self.steps_per_epoch() as f64, self.score(true, 0)?);
        let History { epochs, train, test: tests } = &mut self.course.history;
        [epochs, train, tests]
            .into_iter()
            .zip([epoch, terms.elbo(), test])
            .for_each(|(list, value)| list.push(value));
        Ok(terms)
    }

    /// A prior on the decoder's offsets, which would otherwise learn that the field never goes
    /// where it has not yet been.
    fn background_restraint(&self, frames: f64) -> Restraint {
        let has_offsets = self.coder.design.decoder.last() == Some(&Layer::Offset);
        let last = if has_offsets { self.coder.networks[1].output().len() } else { 0 };
        Restraint { last, precision: 0.01 * frames as f32 }
    }

    fn step(&mut self) -> Result<Terms> {
        let (step, per_epoch) = (self.course.step, self.steps_per_epoch());
        if step.is_multiple_of(per_epoch) {
            self.shuffle();
        }
        let batch = self
            .order
            .chunks(self.batch)
            .nth(step % per_epoch)
            .expect("the epoch has this step")
            .to_vec();
        let weight = match self.course.pixels.and_then(|pixels| self.explained(pixels)) {
            Some(explained) => self.emphasis() / explained,
            None => 1.0,
        };
        let warm_up = if self.coder.design.is_geometric() {
            WARM_UP.min(self.course.schedule.steps / 10)
        } else {
            0
        };
        let diverged = Error::Diverged(step / per_epoch + 1);
        let (terms, by_unknown) =
            match self.visit(&batch, (step >= warm_up).then_some(weight), step) {
                Ok(result) if result.0.elbo().is_finite() => result,
                Err(error) if step == 0 || matches!(error, Error::Network(_)) => return Err(error),
                _ => return Err(diverged),
            };
        let pixels = terms.pixels / terms.frames;
        self.course.pixels =
            Some(self.course.pixels.map_or(pixels, |usual| usual + 0.05 * (pixels - usual)));

        let rate = self.rate * self.course.schedule.rate(step);
        let restraint = self.background_restraint(terms.frames);
        let [encoder, decoder] = &mut self.elbo.networks;
        if step >= warm_up {
            let ease = ((step + 1 - warm_up) as f64 / warm_up as f64).min(1.0);
            encoder.step((rate * ease) as f32, Restraint::default());
        }
        decoder.step(rate as f32, restraint);
        let (strict, walker) = (self.course.schedule.is_strict(step), &mut self.course.walker);
        if self.elbo.lessons.is_none() {
            let gradient =
                self.coordinates.gradient(&walker.point, &by_unknown, 1.0 / per_epoch as f64);
            walker.climb(&gradient, rate, strict);
        }
        self.course.step += 1;
        Ok(terms)
    }
}
