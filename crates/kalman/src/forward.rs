//! The filter. It carries [B | a], the covariance beside every run's mean, so that one row
//! operation serves them all. Readings at a stop are taken one at a time.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::belief::{Belief, Shaker, push, shake};
use crate::cycle::coast;
use crate::error::Error;
use crate::kernel::{Rows, Weights, gather, mix, mix_rows, sample, vectorized};
use crate::matrix::Matrix;
use crate::model::{Model, Probe, Run, Schedule, Sparse};
use crate::problem::{Move, Position, Problem};
use crate::tape::{Reading, Tape};
use crate::transition::Transitions;
use crate::vague::{ROUNDING, Turn, Vague};

/// Readings whose updates wait to be applied in one sweep over the covariance.
const BATCH: usize = 12;

/// A reading that leaves less than this share of a variance has its update refined.
const SHARP: f64 = 1e-4;

/// Exact values agree if they differ by no more than this share of their terms.
const AGREEMENT: f64 = 1e-8;

#[derive(Clone, Debug, Default)]
pub struct Filtered {
    /// For each run, constants included.
    pub log_likelihood: Vec<f64>,
    /// For each run and reading: the reading minus its prediction from all earlier readings.
    pub innovations: Vec<Vec<f64>>,
    /// For each reading. For a sensor of infinite variance, the variance of its signal.
    pub innovation_variances: Vec<f64>,
    /// After the last stop.
    pub end: State,
}

impl Filtered {
    /// Notes the next reading.
    #[inline(always)]
    pub(crate) fn add(&mut self, innovations: &[f64], variance: f64) {
        self.innovations.iter_mut().zip(innovations).for_each(|(all, &v)| all.push(v));
        self.innovation_variances.push(variance);
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    /// For each run.
    pub means: Vec<Vec<f64>>,
    /// The lower triangle, which can serve as `Model::start`.
    pub covariance: Sparse,
}

/// The likelihood, the innovations and the last state.
pub fn filter(model: &Model, schedule: &Schedule, runs: &[Run]) -> Result<Filtered, Error> {
    let problem = Problem::new(model, schedule, runs, true)?;
    let mut filter = Filter::new(&problem, Belief::new(&problem, None));
    let innovations = runs.iter().map(|run| Vec::with_capacity(run.readings.len())).collect();
    filter.report = Some(Filtered { innovations, ..Filtered::default() });
    coast(&problem, &mut filter)?;
    while filter.advance(None)?.is_some() {}
    let log_likelihood = filter.belief.log_likelihood();
    let end = filter.belief.into_state(&problem);
    Ok(Filtered { log_likelihood, end, ..filter.report.unwrap_or_default() })
}

pub struct Filter<'a> {
    problem: &'a Problem<'a>,
    pub belief: Belief,
    pub report: Option<Filtered>,
    transitions: Transitions,
    spare: Matrix,
    spare_root: Matrix,
    amounts: Vec<f64>,
    /// The state still lacks Σ gains[l] shifts[l]ᵀ over the first `pending` rows.
    gains: Matrix,
    /// [-B h | v]
    shifts: Matrix,
    pending: usize,
}

impl<'a> Filter<'a> {
    pub fn new(problem: &'a Problem<'a>, belief: Belief) -> Self {
        let size = problem.model.size;
        Self {
            problem,
            report: None,
            transitions: Transitions::new(problem),
            spare: Matrix::zeros(size, problem.width),
            spare_root: Matrix::zeros(size, belief.vague.as_ref().map_or(0, |vague| vague.rank)),
            amounts: vec![0.0; problem.width - problem.square],
            gains: Matrix::zeros(BATCH + 2, problem.square),
            shifts: Matrix::zeros(BATCH + 2, problem.width),
            pending: 0,
            belief,
        }
    }

    /// Makes the next move, if there is one, and notes on `tape` what going back over it needs.
    pub fn advance(&mut self, mut tape: Option<&mut Tape>) -> Result<Option<Move>, Error> {
        latentfem_interrupt::poll();
        let next = self.problem.next(&mut self.belief.at);
        match next {
            Some(Move::Step(place)) => {
                self.step(place)?;
                if let Some(tape) = tape {
                    tape.after_step(&self.belief);
                }
            }
            Some(Move::Stop(stop)) => {
                self.check(stop)?;
                let Belief { state, vague, .. } = &mut self.belief;
                let joined = vague.take_if(|vague| !vague.dwarfs(state));
                joined.iter().for_each(|vague| vague.add_to(state));
                if let Some(tape) = &mut tape {
                    tape.push_root(joined.as_ref());
                }
                for reading in self.problem.readings(stop) {
                    self.read(reading, tape.as_deref_mut())?;
                }
                self.flush();
                if !self.belief.misfits.iter().all(|misfit| misfit.is_finite()) {
                    return Err(Error::Diverged { stop });
                }
                if let Some(tape) = tape {
                    tape.push_belief(&self.belief);
                }
            }
            None => {}
        }
        Ok(next)
    }

    pub fn run_to(&mut self, end: Position, mut tape: Option<&mut Tape>) -> Result<(), Error> {
        while self.belief.at != end {
            self.advance(tape.as_deref_mut())?;
        }
        Ok(())
    }

    pub fn check(&self, stop: usize) -> Result<(), Error> {
        let (Belief { state, vague, .. }, square) = (&self.belief, self.problem.square);
        let finite = (0..self.problem.model.size).all(|i| {
            state.row(i)[square..].iter().fold(true, |finite, mean| finite & mean.is_finite())
                && (square == 0 || state[(i, i)].is_finite())
                && vague.as_ref().is_none_or(|vague| vague.variance(i).is_finite())
        });
        if finite { Ok(()) } else { Err(Error::Diverged { stop }) }
    }

    pub fn step(&mut self, place: usize) -> Result<(), Error> {
        let problem = self.problem;
        let Problem { model, square, width, .. } = *problem;
        let step = problem.schedule.path[place] as usize;
        let transition = self.transitions.get(problem, step)?;
        let Belief { state, vague, shaker, .. } = &mut self.belief;
        transition.multiply(false, problem, state, &mut self.spare, false);
        for (input, load) in (place * model.loads.len()..).zip(&model.loads) {
            self.amounts
                .iter_mut()
                .zip(&problem.runs)
                .for_each(|(amount, run)| *amount = run.inputs[input]);
            push(problem, state, load, 1.0, &self.amounts);
        }
        for &(noise, weight) in &model.steps[step].noise {
            if let Some(dense) = &problem.dense[noise] {
                vectorized!(simd => for i in 0..model.size {
                    mix(simd, &mut state.row_mut(i)[..square], 1.0, weight, dense.row(i));
                });
            } else if square > 0 {
                state.add_symmetric(weight, &model.covariances[noise]);
            }
            if let Some(Shaker { rng, roots }) = shaker {
                shake(problem, state, &roots[noise], weight, rng);
            }
        }
        if let Some(left) = &transition.left {
            left.solve(false, state, width);
            if square > 0 {
                state.transpose(square);
                left.solve(false, state, square);
            }
        }
        if let Some(Vague { root, .. }) = vague {
            transition.carry(false, root, &mut self.spare_root);
        }
        Ok(())
    }

    fn flush(&mut self) {
        if self.pending > 0 {
            let shape = [self.problem.model.size, self.pending, self.problem.width];
            self.belief.state.add(self.gains.rows().transposed(), self.shifts.rows(), shape);
            self.pending = 0;
        }
    }

    /// Puts -probe · [B | a], waiting updates included, in the next row of `shifts`.
    fn project(&mut self, probe: &Probe) {
        let (pending, width) = (self.pending, self.problem.width);
        let (waiting, row) = self.shifts.data_mut().split_at_mut(pending * width);
        let mut overlaps = [0.0; BATCH];
        vectorized!(simd => {
            for (l, overlap) in overlaps[..pending].iter_mut().enumerate() {
                *overlap = -sample(probe, self.gains.row(l));
            }
            gather(simd, &mut row[..width], probe, self.belief.state.rows());
            let sources = Rows { data: waiting, stride: width };
            mix_rows(simd, &mut row[..width], -1.0, Weights::across(&overlaps), sources, pending);
        })
    }

    fn read(&mut self, reading: usize, tape: Option<&mut Tape>) -> Result<(), Error> {
        let problem = self.problem;
        let (sensor, square, runs) = (problem.sensor(reading), problem.square, problem.runs.len());
        let (probe, noise) = (&sensor.probe, sensor.variance);
        let (exact, ignored) = (noise == 0.0, noise.is_infinite());
        if exact || self.pending >= BATCH {
            self.flush();
        }
        self.project(probe);
        let (slot, belief) = (self.pending, &mut self.belief);
        let (shift, innovations) = self.shifts.row_mut(slot).split_at_mut(square);
        for (innovation, run) in innovations.iter_mut().zip(&problem.runs) {
            *innovation += run.readings[reading] - sensor.offset;
            if let Some(shaker) = belief.shaker.as_mut().filter(|_| !ignored) {
                *innovation += noise.sqrt() * shaker.rng.sample::<f64, _>(StandardNormal);
            }
        }
        let bulk = |&(i, h): &(usize, f64)| h.abs() * belief.state[(i, i)].max(0.0).sqrt();
        let floor =
            if exact { ROUNDING * probe.iter().map(bulk).sum::<f64>().powi(2) } else { 0.0 };
        let mut signal = -sample(probe, shift);
        if signal <= floor {
            signal = 0.0;
            shift.fill(0.0);
        }
        let (mut turn, rest) = (Turn::default(), signal + noise);
        let variance = match &mut belief.vague {
            Some(vague) if ignored => signal + vague.look(probe),
            None if ignored => signal,
            Some(vague) => {
                turn = vague.face(probe, exact);
                rest + turn.seen * turn.seen
            }
            None => rest,
        };
        if let Some(report) = &mut self.report {
            report.add(innovations, variance);
        }
        if ignored || variance == 0.0 {
            if let Some(tape) = tape {
                tape.push_reading(None);
            }
            return if ignored { Ok(()) } else { self.confirm(reading, floor) };
        }

        belief.score(innovations, variance);
        let scale = if signal > 0.0 { -1.0 / rest } else { 0.0 };
        vectorized!(simd => mix(simd, self.gains.row_mut(slot), 0.0, scale, shift));
        if let Some(vague) = belief.vague.as_mut().filter(|_| turn.seen != 0.0) {
            // B is updated with its own gain, and the means with the whole gain.
            let (own, whole) = self.gains.data_mut()[slot * square..].split_at_mut(square);
            vague.condition(&mut turn, rest, own, whole);
            let (first, second) =
                self.shifts.data_mut()[slot * problem.width..].split_at_mut(problem.width);
            second[..problem.width].fill(0.0);
            first[square..].swap_with_slice(&mut second[square..problem.width]);
            self.pending += 1;
        }
        let (gain, innovations) =
            (self.gains.row(self.pending), &self.shifts.row(self.pending)[square..]);
        self.pending += 1;
        if let Some(tape) = tape {
            let mirror = belief.vague.as_ref().map_or(&[][..], |vague| &vague.mirror);
            tape.push_reading(Some(Reading { gain, innovations, variance, turn, mirror }));
        }
        if exact {
            let largest = innovations[..runs].iter().fold(0.0, |largest, v| v.abs().max(largest));
            belief
                .terms
                .iter_mut()
                .zip(gain)
                .for_each(|(term, k)| *term = term.max(k.abs() * largest));
        }
        if noise < SHARP * signal {
            self.refine(probe, noise, slot);
        }
        Ok(())
    }

    /// An exact reading of an exactly known state must agree with it, and then tells nothing.
    fn confirm(&self, reading: usize, floor: f64) -> Result<(), Error> {
        let (problem, Belief { state, terms, .. }) = (self.problem, &self.belief);
        let sensor = problem.sensor(reading);
        let agrees = (problem.square..).zip(&problem.runs).all(|(column, run)| {
            let term = |&(i, h): &(usize, f64)| h.abs() * (state[(i, column)].abs() + terms[i]);
            let bulk = run.readings[reading].abs()
                + sensor.offset.abs()
                + sensor.probe.iter().map(term).sum::<f64>();
            self.shifts[(self.pending, column)].abs() <= AGREEMENT * bulk + 10.0 * floor.sqrt()
        });
        if agrees { Ok(()) } else { Err(Error::Contradiction { reading }) }
    }

    /// Applies the update in `slot` and restores B h = k · noise, which its subtraction has rounded
    /// away. This equals Joseph's form. States that an exact reading fixes get no variance at all.
    fn refine(&mut self, probe: &Probe, noise: f64, slot: usize) {
        let (size, square) = (self.problem.model.size, self.problem.square);
        self.flush();
        let (state, gain, shift) =
            (&mut self.belief.state, self.gains.row(slot), self.shifts.row(slot));
        state.symmetrize(square);
        let excess = &mut self.spare.row_mut(0)[..square];
        vectorized!(simd => {
            gather(simd, excess, probe, state.rows());
            mix(simd, excess, 1.0, -noise, gain);
            for (i, k) in gain[..size].iter().enumerate() {
                let row = &mut state.row_mut(i)[..square];
                mix(simd, row, 1.0, -k, excess);
                mix(simd, row, 1.0, noise * k - sample(probe, row), gain);
            }
        });
        for i in 0..size {
            if noise == 0.0 && state[(i, i)] <= -ROUNDING * gain[i] * shift[i] {
                state.row_mut(i)[..square].fill(0.0);
                (0..size).for_each(|j| state[(j, i)] = 0.0);
            }
        }
    }
}
