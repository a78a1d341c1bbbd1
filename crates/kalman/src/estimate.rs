//! Means, variances and draws of probes of the state.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use crate::backward::Adjoint;
use crate::error::Error;
use crate::forward::{Belief, Filter, Shaker};
use crate::matrix::Matrix;
use crate::model::{Model, Probe, Run, Schedule};
use crate::problem::{Move, Problem, check_probes};
use crate::spread::Spread;
use crate::tape::{Frame, there_and_back};

/// The multiplications at one stop that are worth handing to another thread.
const TASK: usize = 1 << 20;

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
    let mut writer = Writer::new(problem, wanted, shaker.is_none());
    let start = Belief::new(problem, shaker);
    let log_likelihood = if wanted.smoothed && !problem.schedule.sensors.is_empty() {
        let mut adjoint = Adjoint::new(problem, 1.0, wanted.variances);
        there_and_back(problem, start, false, |made, tape| match made {
            Move::Step(place) => adjoint.unstep(place, |_, _, _| {}),
            Move::Stop(stop) => {
                let frame = tape.pop_frame();
                adjoint.follow(frame.root);
                adjoint.smooth(frame, &mut writer.smoothed);
                writer.write(stop, frame, Some(&adjoint));
                adjoint.unstop(stop, tape, |_| {});
                Ok(())
            }
        })?
    } else {
        let mut filter = Filter::new(problem, start);
        while let Some(made) = filter.advance(None)? {
            if let Move::Stop(stop) = made {
                writer.write(stop, Frame::of(&filter.belief), None);
            }
        }
        filter.belief.log_likelihood()
    };
    Ok(Estimates { log_likelihood, ..writer.estimates })
}

struct Writer<'a> {
    problem: &'a Problem<'a>,
    wanted: &'a Wanted<'a>,
    /// Whether the readings' signals are estimated too.
    signals: bool,
    estimates: Estimates,
    /// The means, when there is an adjoint.
    smoothed: Matrix,
    /// The wanted probes, then those of the stop's readings.
    probes: Vec<&'a Probe>,
    variances: Vec<f64>,
    /// One for each task.
    spreads: Vec<Spread>,
}

impl<'a> Writer<'a> {
    fn new(problem: &'a Problem<'a>, wanted: &'a Wanted<'a>, signals: bool) -> Self {
        let values = problem.schedule.stops.len() * wanted.probes.len();
        let readings = if signals { problem.schedule.sensors.len() } else { 0 };
        let means = |count| problem.runs.iter().map(|_| vec![0.0; count]).collect();
        let variances = |count| vec![0.0; if wanted.variances { count } else { 0 }];
        let estimates = Estimates {
            log_likelihood: Vec::new(),
            means: means(values),
            variances: variances(values),
            reading_means: means(readings),
            reading_variances: variances(readings),
        };
        let smoothed = Matrix::zeros(problem.square, problem.runs.len());
        let probes = wanted.probes.iter().collect();
        Self {
            problem,
            wanted,
            signals,
            estimates,
            smoothed,
            probes,
            variances: Vec::new(),
            spreads: Vec::new(),
        }
    }

    fn write(&mut self, stop: usize, frame: Frame, adjoint: Option<&Adjoint>) {
        let (problem, count) = (self.problem, self.wanted.probes.len());
        let places = stop * count..(stop + 1) * count;
        let readings = if self.signals { problem.readings(stop) } else { 0..0 };
        let sensors = readings.clone().map(|reading| problem.sensor(reading));
        let state = adjoint.map_or(frame.state.from(0, problem.square), |_| self.smoothed.rows());
        for run in 0..problem.runs.len() {
            let mean =
                |probe: &Probe| probe.iter().map(|&(i, h)| h * state.row(i)[run]).sum::<f64>();
            let means = &mut self.estimates.means[run][places.clone()];
            means.iter_mut().zip(self.wanted.probes).for_each(|(out, probe)| *out = mean(probe));
            let means = &mut self.estimates.reading_means[run][readings.clone()];
            means
                .iter_mut()
                .zip(sensors.clone())
                .for_each(|(out, sensor)| *out = mean(&sensor.probe) + sensor.offset);
        }
        if self.wanted.variances {
            self.probes.truncate(count);
            self.probes.extend(sensors.map(|sensor| &sensor.probe));
            self.spread(frame, adjoint);
            let (of_probes, of_readings) = self.variances.split_at(count);
            self.estimates.variances[places].copy_from_slice(of_probes);
            self.estimates.reading_variances[readings].copy_from_slice(of_readings);
        }
    }

    /// Fills `variances` for `probes`.
    fn spread(&mut self, frame: Frame, adjoint: Option<&Adjoint>) {
        let Self { probes, variances, spreads, .. } = self;
        let size = self.problem.model.size;
        variances.resize(probes.len(), 0.0);
        let worth = adjoint.map_or(0, |_| probes.len() * size * size / TASK);
        let tasks = if worth > 1 { worth.min(rayon::current_num_threads()) } else { 1 };
        spreads.resize_with(spreads.len().max(tasks), || Spread::new(size));
        if tasks == 1 {
            spreads[0].variances(probes, frame, adjoint, variances);
        } else {
            let share = probes.len().div_ceil(tasks).next_multiple_of(4);
            (probes.par_chunks(share).zip(variances.par_chunks_mut(share)).zip(spreads))
                .for_each(|((probes, out), spread)| spread.variances(probes, frame, adjoint, out));
        }
        variances.iter_mut().for_each(|variance| *variance = variance.max(0.0));
    }
}
