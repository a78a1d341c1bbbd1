//! Means, variances and draws of probes of the state.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use crate::backward::{Adjoint, Purpose};
use crate::belief::{Belief, Shaker};
use crate::error::Error;
use crate::forward::Filter;
use crate::hindsight::Hindsight;
use crate::kernel::Rows;
use crate::matrix::Matrix;
use crate::model::{Model, Probe, Run, Schedule};
use crate::moments::{Later, Spread, smooth};
use crate::problem::{Move, Problem, check_probes};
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
}

/// Filtered or smoothed estimates of the probes at every stop, and of every reading's signal.
pub fn estimate(
    model: &Model,
    schedule: &Schedule,
    runs: &[Run],
    wanted: &Wanted,
) -> Result<Estimates, Error> {
    solve(&Problem::new(model, schedule, runs, wanted.variances)?, wanted, None)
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
    Ok(solve(&problem, &Wanted { probes, smoothed: true, variances: false }, Some(shaker))?.means)
}

fn solve(problem: &Problem, wanted: &Wanted, shaker: Option<Shaker>) -> Result<Estimates, Error> {
    check_probes(problem.model, wanted.probes)?;
    let request = Request { problem, wanted, signals: shaker.is_none() };
    let start = Belief::new(problem, shaker);
    if wanted.smoothed && !problem.schedule.sensors.is_empty() {
        request.smoothed(start)
    } else {
        request.filtered(start)
    }
}

struct Request<'a> {
    problem: &'a Problem<'a>,
    wanted: &'a Wanted<'a>,
    /// Whether the readings' signals are estimated too.
    signals: bool,
}

/// The adjoint as it was at a stop, and room for the results. Stops are independent given these.
struct Snapshot {
    adjoint: Matrix,
    hindsight: Option<Hindsight>,
    means: Matrix,
    variances: Vec<f64>,
}

impl Request<'_> {
    fn filtered(&self, start: Belief) -> Result<Estimates, Error> {
        let (problem, mut estimates) = (self.problem, self.blank());
        let mut filter = Filter::new(problem, start);
        let (mut spread, mut variances) = (Spread::new(problem.square), Vec::new());
        while let Some(made) = filter.advance(None)? {
            if let Move::Stop(stop) = made {
                let frame = Frame::of(&filter.belief);
                self.variances(stop, frame, None, &mut spread, &mut variances);
                self.write(stop, frame.state.from(0, problem.square), &variances, &mut estimates);
            }
        }
        Ok(Estimates { log_likelihood: filter.belief.log_likelihood(), ..estimates })
    }

    fn smoothed(&self, start: Belief) -> Result<Estimates, Error> {
        let (problem, mut estimates) = (self.problem, self.blank());
        let (size, runs) = (problem.model.size, problem.runs.len());
        let purpose = if self.wanted.variances { Purpose::Variances } else { Purpose::Means };
        let (mut adjoint, mut snapshots) = (Adjoint::new(problem, purpose), Vec::new());
        let most = if self.work() < TASK / 256 { 1 } else { waiting_stops(size * problem.width) };
        let mut rooms = Vec::new();
        let log_likelihood = there_and_back(problem, start, false, |tape| {
            let mut waiting = Vec::new();
            loop {
                let made = tape.pop_move();
                if waiting.len() == most || made.is_none() {
                    self.resolve(&waiting, &mut snapshots[..waiting.len()], &mut rooms);
                    for ((stop, _), Snapshot { means, variances, .. }) in
                        waiting.drain(..).zip(&snapshots)
                    {
                        self.write(stop, means.rows(), variances, &mut estimates);
                    }
                }
                match made {
                    None => return Ok(()),
                    Some(Move::Step(place)) => adjoint.unstep(place, |_, _, _| {})?,
                    Some(Move::Stop(stop)) => {
                        let frame = tape.pop_frame();
                        adjoint.follow(frame.root);
                        if snapshots.len() == waiting.len() {
                            let (adjoint, means) =
                                (Matrix::zeros(size, problem.width), Matrix::zeros(size, runs));
                            snapshots.push(Snapshot {
                                adjoint,
                                hindsight: None,
                                means,
                                variances: Vec::new(),
                            });
                        }
                        let snapshot = &mut snapshots[waiting.len()];
                        snapshot.adjoint.data_mut().copy_from_slice(adjoint.state.data());
                        snapshot.hindsight.clone_from(&adjoint.hindsight);
                        waiting.push((stop, frame));
                        adjoint.unstop(stop, tape, |_| {});
                    }
                }
            }
        })?;
        Ok(Estimates { log_likelihood, ..estimates })
    }

    /// The multiplications that the wanted variances take at one stop.
    fn work(&self) -> usize {
        usize::from(self.wanted.variances)
            * self.wanted.probes.len()
            * self.problem.model.size.pow(2)
    }

    /// Works out the snapshots' means and variances, with a room for each thread that is worth
    /// using.
    fn resolve(
        &self,
        stops: &[(usize, Frame)],
        snapshots: &mut [Snapshot],
        rooms: &mut Vec<(Spread, Matrix)>,
    ) {
        let (problem, size) = (self.problem, self.problem.model.size);
        let worth = (stops.len() * self.work() / TASK).min(stops.len());
        let threads = if worth > 1 { worth.min(rayon::current_num_threads()) } else { 1 };
        rooms.resize_with(rooms.len().max(threads), || {
            (Spread::new(size), Matrix::zeros(problem.runs.len(), size))
        });
        let queue = Mutex::new(stops.iter().zip(snapshots));
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = |(spread, spare): &mut (Spread, Matrix)| {
            while let Some((&(stop, frame), snapshot)) = next() {
                let later =
                    Later { adjoint: &snapshot.adjoint, hindsight: snapshot.hindsight.as_ref() };
                smooth(problem, frame, later, &mut snapshot.means, spare);
                self.variances(stop, frame, Some(later), spread, &mut snapshot.variances);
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
        out: &mut Vec<f64>,
    ) {
        if self.wanted.variances {
            let sensors = self.readings(stop).map(|reading| &self.problem.sensor(reading).probe);
            out.resize(self.wanted.probes.len() + sensors.len(), 0.0);
            spread.variances(self.wanted.probes.iter().chain(sensors), frame, later, out);
        }
    }

    fn blank(&self) -> Estimates {
        let Problem { schedule, runs, .. } = self.problem;
        let values = schedule.stops.len() * self.wanted.probes.len();
        let readings = if self.signals { schedule.sensors.len() } else { 0 };
        let means = |count| runs.iter().map(|_| vec![0.0; count]).collect();
        let variances = |count| vec![0.0; if self.wanted.variances { count } else { 0 }];
        Estimates {
            log_likelihood: Vec::new(),
            means: means(values),
            variances: variances(values),
            reading_means: means(readings),
            reading_variances: variances(readings),
        }
    }

    fn write(&self, stop: usize, state: Rows, variances: &[f64], estimates: &mut Estimates) {
        let (probes, readings) = (self.wanted.probes, self.readings(stop));
        let places = stop * probes.len()..(stop + 1) * probes.len();
        for run in 0..self.problem.runs.len() {
            let mean =
                |probe: &Probe| probe.iter().map(|&(i, h)| h * state.row(i)[run]).sum::<f64>();
            let means = &mut estimates.means[run][places.clone()];
            means.iter_mut().zip(probes).for_each(|(out, probe)| *out = mean(probe));
            for reading in readings.clone() {
                let sensor = self.problem.sensor(reading);
                estimates.reading_means[run][reading] = mean(&sensor.probe) + sensor.offset;
            }
        }
        if self.wanted.variances {
            let (of_probes, of_readings) = variances.split_at(probes.len());
            estimates.variances[places].copy_from_slice(of_probes);
            estimates.reading_variances[readings].copy_from_slice(of_readings);
        }
    }
}
