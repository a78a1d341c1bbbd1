//! Means, variances and draws of probes of the state.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use crate::backward::{Adjoint, Purpose};
use crate::belief::{Belief, Shaker};
use crate::error::Error;
use crate::forward::{Filter, State};
use crate::hindsight::Hindsight;
use crate::kernel::Rows;
use crate::matrix::Matrix;
use crate::model::{Model, Probe, Run, Schedule};
use crate::moments::{Later, Spread, smooth};
use crate::problem::{Move, Problem, check_probes};
use crate::repeats::{Repeats, Shared};
use crate::replay::{there_and_back, waiting_stops};
use crate::tape::Frame;

/// The multiplications that are worth handing to another thread.
const TASK: usize = 1 << 19;

#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub probes: &'a [Probe],
    /// Given all readings, and not only those up to and including each stop.
    pub smoothed: bool,
    pub variances: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Estimates {
    /// For each run.
    pub log_likelihood: Vec<f64>,
    /// For each run, shaped stop by probe.
    pub means: Vec<Vec<f64>>,
    /// Shaped stop by probe; empty if variances are not wanted.
    pub variances: Vec<f64>,
    /// For each run and reading: probe · x + offset.
    pub reading_means: Vec<Vec<f64>>,
    /// For each reading, without the sensor's noise; empty if variances are not wanted.
    pub reading_variances: Vec<f64>,
    /// After the last stop.
    pub end: State,
}

/// Takes a stop, the probes' means there (shaped run by probe), and their variances if wanted.
pub type Keep<'a> = &'a mut (dyn FnMut(usize, &[f64], &[f64]) + Send);

/// Filtered or smoothed estimates of the probes at every stop, and of every reading's signal.
pub fn estimate(
    model: &Model,
    schedule: &Schedule,
    runs: &[Run],
    wanted: &Wanted,
) -> Result<Estimates, Error> {
    collect(&Problem::new(model, schedule, runs, wanted.variances)?, wanted, None)
}

/// As `estimate`, for a record too long to hold: the probes' results go to `keep`, a stop at a
/// time. Filtered ones come in order, and smoothed ones perhaps in reverse.
pub fn stream(
    model: &Model,
    schedule: &Schedule,
    runs: &[Run],
    wanted: &Wanted,
    keep: Keep,
) -> Result<Estimates, Error> {
    solve(&Problem::new(model, schedule, runs, wanted.variances)?, wanted, None, keep)
}

/// Joint draws from the posterior, each shaped stop by probe.
pub fn draw(
    model: &Model,
    schedule: &Schedule,
    run: &Run,
    probes: &[Probe],
    count: usize,
    rng: &mut impl rand::Rng,
) -> Result<Vec<Vec<f64>>, Error> {
    let problem = Problem::new(model, schedule, std::iter::repeat_n(run, count), false)?;
    let shaker = Shaker::new(model, Xoshiro256PlusPlus::from_rng(rng));
    Ok(collect(&problem, &Wanted { probes, smoothed: true, variances: false }, Some(shaker))?.means)
}

fn collect(problem: &Problem, wanted: &Wanted, shaker: Option<Shaker>) -> Result<Estimates, Error> {
    let width = wanted.probes.len();
    let count = problem.schedule.stops.len() * width;
    let mut means: Vec<_> = problem.runs.iter().map(|_| vec![0.0; count]).collect();
    let mut variances = vec![0.0; if wanted.variances { count } else { 0 }];
    let rest = solve(problem, wanted, shaker, &mut |stop, found, spreads| {
        for (run, means) in means.iter_mut().enumerate() {
            means[stop * width..][..width].copy_from_slice(&found[run * width..][..width]);
        }
        variances[stop * spreads.len()..][..spreads.len()].copy_from_slice(spreads);
    })?;
    Ok(Estimates { means, variances, ..rest })
}

fn solve(
    problem: &Problem,
    wanted: &Wanted,
    shaker: Option<Shaker>,
    keep: Keep,
) -> Result<Estimates, Error> {
    check_probes(problem.model, wanted.probes)?;
    let request = Request { problem, wanted, signals: shaker.is_none() };
    let readings = if request.signals { problem.schedule.sensors.len() } else { 0 };
    let estimates = Estimates {
        reading_means: problem.runs.iter().map(|_| vec![0.0; readings]).collect(),
        reading_variances: vec![0.0; if wanted.variances { readings } else { 0 }],
        ..Estimates::default()
    };
    let (start, mut results) =
        (Belief::new(problem, shaker), Results { estimates, keep, row: vec![] });
    let last = if wanted.smoothed && !problem.schedule.sensors.is_empty() {
        request.smoothed(start, &mut results)?
    } else {
        request.filtered(start, &mut results)?
    };
    let log_likelihood = last.log_likelihood();
    let end = if request.signals { last.into_state(problem) } else { State::default() };
    Ok(Estimates { log_likelihood, end, ..results.estimates })
}

struct Request<'a> {
    problem: &'a Problem<'a>,
    wanted: &'a Wanted<'a>,
    /// Whether the readings' signals are estimated too.
    signals: bool,
}

struct Results<'a> {
    estimates: Estimates,
    keep: Keep<'a>,
    row: Vec<f64>,
}

/// A stop that waits for its variances.
struct Waiting<'a> {
    stop: usize,
    frame: Frame<'a>,
    variances: Shared,
    /// Whether they are those of an earlier stop.
    repeats: bool,
}

/// The adjoint as it was at a stop, and room for the means. Stops are independent given these.
struct Snapshot {
    adjoint: Matrix,
    hindsight: Option<Hindsight>,
    means: Matrix,
}

impl Request<'_> {
    fn filtered(&self, start: Belief, results: &mut Results) -> Result<Belief, Error> {
        let problem = self.problem;
        let (mut filter, mut spread) = (Filter::new(problem, start), Spread::new(problem.square));
        while let Some(made) = filter.advance(None)? {
            if let Move::Stop(stop) = made {
                let frame = Frame::of(&filter.belief);
                let variances = self.variances(stop, frame, None, &mut spread);
                self.write(stop, frame.state.from(0, problem.square), &variances, results);
            }
        }
        Ok(filter.belief)
    }

    fn smoothed(&self, start: Belief, results: &mut Results) -> Result<Belief, Error> {
        let problem = self.problem;
        let (size, runs) = (problem.model.size, problem.runs.len());
        let purpose = if self.wanted.variances { Purpose::Variances } else { Purpose::Means };
        let (mut adjoint, mut snapshots) = (Adjoint::new(problem, purpose), Vec::new());
        let most = if self.work() < TASK / 256 { 1 } else { waiting_stops(size * problem.width) };
        let (mut rooms, mut repeats) = (Vec::new(), Repeats::default());
        let mut spare = Matrix::zeros(runs, size);
        there_and_back(problem, start, false, |tape| {
            let mut waiting = Vec::new();
            loop {
                let made = tape.pop_move();
                if waiting.len() == most || made.is_none() {
                    self.resolve(&waiting, &snapshots, &mut rooms);
                    for (Waiting { stop, variances, .. }, own) in waiting.drain(..).zip(&snapshots)
                    {
                        let variances = variances.get().map_or(&[][..], Vec::as_slice);
                        self.write(stop, own.means.rows(), variances, results);
                    }
                }
                let stop = match made {
                    None => return Ok(()),
                    Some(Move::Step(place)) => {
                        adjoint.unstep(place, |_, _, _| {})?;
                        continue;
                    }
                    Some(Move::Stop(stop)) => stop,
                };
                let frame = tape.pop_frame();
                adjoint.follow(frame.root);
                if snapshots.len() == waiting.len() {
                    let (adjoint, means) =
                        (Matrix::zeros(size, problem.width), Matrix::zeros(size, runs));
                    snapshots.push(Snapshot { adjoint, hindsight: None, means });
                }
                let snapshot = &mut snapshots[waiting.len()];
                let later =
                    Later { adjoint: &adjoint.state, hindsight: adjoint.hindsight.as_ref() };
                smooth(problem, frame, later, &mut snapshot.means, &mut spare);
                let (variances, repeats) = if self.work() >= TASK / 4 && frame.root.is_none() {
                    let sensors = &problem.schedule.sensors[self.readings(stop)];
                    repeats.find(sensors, [frame.state, adjoint.state.rows()], size)
                } else {
                    (Shared::default(), !self.wanted.variances)
                };
                if !repeats {
                    snapshot.adjoint.copy_upper_blocks(&adjoint.state, size);
                    snapshot.hindsight.clone_from(&adjoint.hindsight);
                }
                waiting.push(Waiting { stop, frame, variances, repeats });
                adjoint.unstop(stop, tape, |_| {});
            }
        })
    }

    /// The multiplications that the wanted variances take at one stop.
    fn work(&self) -> usize {
        usize::from(self.wanted.variances)
            * self.wanted.probes.len()
            * self.problem.model.size.pow(2)
    }

    /// Works out the variances that are new, with a room for each thread that is worth using.
    fn resolve(&self, stops: &[Waiting], snapshots: &[Snapshot], rooms: &mut Vec<Spread>) {
        let queue = stops.iter().zip(snapshots).filter(|(stop, _)| !stop.repeats);
        let count = queue.clone().count();
        let worth = (count * self.work() / TASK).min(count);
        let threads = if worth > 1 { worth.min(rayon::current_num_threads()) } else { 1 };
        rooms.resize_with(rooms.len().max(threads), || Spread::new(self.problem.model.size));
        let queue = Mutex::new(queue);
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = |spread: &mut Spread| {
            while let Some((Waiting { stop, frame, variances, .. }, own)) = next() {
                let later = Later { adjoint: &own.adjoint, hindsight: own.hindsight.as_ref() };
                variances.get_or_init(|| self.variances(*stop, *frame, Some(later), spread));
            }
        };
        if threads == 1 { drain(&mut rooms[0]) } else { rooms.par_iter_mut().for_each(drain) }
    }

    fn readings(&self, stop: usize) -> Range<usize> {
        if self.signals { self.problem.readings(stop) } else { 0..0 }
    }

    /// Of the wanted probes, then of the stop's readings.
    fn variances(
        &self,
        stop: usize,
        frame: Frame,
        later: Option<Later>,
        spread: &mut Spread,
    ) -> Vec<f64> {
        if !self.wanted.variances {
            return vec![];
        }
        let sensors = self.readings(stop).map(|reading| &self.problem.sensor(reading).probe);
        let mut variances = vec![0.0; self.wanted.probes.len() + sensors.len()];
        spread.variances(self.wanted.probes.iter().chain(sensors), frame, later, &mut variances);
        variances
    }

    fn write(&self, stop: usize, state: Rows, variances: &[f64], results: &mut Results) {
        let (probes, readings) = (self.wanted.probes, self.readings(stop));
        let Results { estimates, keep, row } = results;
        row.clear();
        for run in 0..self.problem.runs.len() {
            let mean =
                |probe: &Probe| probe.iter().map(|&(i, h)| h * state.row(i)[run]).sum::<f64>();
            row.extend(probes.iter().map(mean));
            for reading in readings.clone() {
                let sensor = self.problem.sensor(reading);
                estimates.reading_means[run][reading] = mean(&sensor.probe) + sensor.offset;
            }
        }
        let (of_probes, of_readings) = variances.split_at(probes.len().min(variances.len()));
        if self.wanted.variances {
            estimates.reading_variances[readings].copy_from_slice(of_readings);
        }
        keep(stop, row, of_probes);
    }
}
