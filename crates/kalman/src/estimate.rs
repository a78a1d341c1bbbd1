//! Means, variances and draws of probes of the state.

use std::ops::Range;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::belief::{Belief, Shaker};
use crate::check::check_probes;
use crate::error::Error;
use crate::form::Form;
use crate::forward::{Filter, State};
use crate::hindsight::Hindsight;
use crate::kernel::Rows;
use crate::matrix::Matrix;
use crate::model::{Model, Probe, Run, Schedule};
use crate::moments::Spread;
use crate::problem::{Move, Problem};
use crate::smoother::Smoother;
use crate::tape::Frame;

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
    /// After the last stop. Filtered means alone may leave its covariance empty.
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
        Smoother::run(&request, start, &mut results)?
    } else {
        request.filtered(start, &mut results)?
    };
    let log_likelihood = last.log_likelihood();
    let end = if request.signals { last.into_state(problem) } else { State::default() };
    Ok(Estimates { log_likelihood, end, ..results.estimates })
}

pub struct Request<'a> {
    pub problem: &'a Problem<'a>,
    pub wanted: &'a Wanted<'a>,
    /// Whether the readings' signals are estimated too.
    signals: bool,
}

pub struct Results<'a> {
    estimates: Estimates,
    keep: Keep<'a>,
    row: Vec<f64>,
}

impl Request<'_> {
    fn filtered(&self, start: Belief, results: &mut Results) -> Result<Belief, Error> {
        let problem = self.problem;
        let (mut filter, mut spread) = (Filter::new(problem, start), Spread::new(problem.square));
        let (mut variances, stops) = (vec![], problem.schedule.stops.len());
        // Once no reading is left to weigh, the means have no use for the covariance.
        let counts = |reading| problem.sensor(reading).variance.is_finite();
        let needed = match self.wanted.variances || problem.square == 0 {
            true => stops,
            false => (1..=stops).rfind(|end| problem.readings(end - 1).any(counts)).unwrap_or(0),
        };
        while filter.belief.at.stops < needed {
            if let Some(Move::Stop(stop)) = filter.advance(None)? {
                let frame = Frame::of(&filter.belief);
                self.variances(stop, frame, None, &mut spread, &mut variances);
                self.write(stop, frame.state.from(0, problem.square), &variances, results);
            }
        }
        if needed < stops { self.unread(&filter.belief, results) } else { Ok(filter.belief) }
    }

    /// Carries the means alone to the end.
    fn unread(&self, start: &Belief, results: &mut Results) -> Result<Belief, Error> {
        let (problem, narrow) = (self.problem, &self.problem.narrowed());
        let mut filter = Filter::new(narrow, start.narrowed(problem));
        while let Some(made) = narrow.next(&mut filter.belief.at) {
            latentfem_interrupt::poll();
            match made {
                Move::Step(place) => filter.step(place)?,
                Move::Stop(stop) => {
                    filter.check(stop)?;
                    self.write(stop, filter.belief.state.rows(), &[], results);
                }
            }
        }
        Ok(filter.belief.widened(problem, Matrix::zeros(problem.model.size, problem.width)))
    }

    fn readings(&self, stop: usize) -> Range<usize> {
        if self.signals { self.problem.readings(stop) } else { 0..0 }
    }

    /// Of the wanted probes, then of the stop's readings.
    pub fn variances(
        &self,
        stop: usize,
        frame: Frame,
        later: Option<(&Form, Option<&Hindsight>)>,
        spread: &mut Spread,
        out: &mut Vec<f64>,
    ) {
        if self.wanted.variances {
            let sensors = self.readings(stop).map(|reading| &self.problem.sensor(reading).probe);
            out.resize(self.wanted.probes.len() + sensors.len(), 0.0);
            spread.variances(self.wanted.probes.iter().chain(sensors), frame, later, out);
        }
    }

    pub fn write(&self, stop: usize, state: Rows, variances: &[f64], results: &mut Results) {
        let (probes, readings) = (self.wanted.probes, self.readings(stop));
        let Results { estimates, keep, row } = results;
        row.clear();
        for (run, means) in estimates.reading_means.iter_mut().enumerate() {
            let mean =
                |probe: &Probe| probe.iter().map(|&(i, h)| h * state.row(i)[run]).sum::<f64>();
            row.extend(probes.iter().map(mean));
            for reading in readings.clone() {
                let sensor = self.problem.sensor(reading);
                means[reading] = mean(&sensor.probe) + sensor.offset;
            }
        }
        let (of_probes, of_readings) = variances.split_at(probes.len().min(variances.len()));
        if self.wanted.variances {
            estimates.reading_variances[readings].copy_from_slice(of_readings);
        }
        keep(stop, row, of_probes);
    }
}
