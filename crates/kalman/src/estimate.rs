//! Means, variances and draws of probes of the state.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::backward::Adjoint;
use crate::error::Error;
use crate::forward::{Belief, Filter, Shaker};
use crate::kernel::{Product, dot, gather, mix, padded, sample, vectorized};
use crate::matrix::Matrix;
use crate::model::{Model, Probe, Run, Schedule};
use crate::problem::{Move, Problem, check_probes};
use crate::tape::{Frame, there_and_back};

/// Probes worked on together.
const GROUP: usize = 64;

/// Columns of N worked on together.
const PANEL: usize = 32;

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
        let mut adjoint = Adjoint::new(problem, 1.0);
        there_and_back(problem, start, false, |made, tape| match made {
            Move::Step(place) => adjoint.unstep(place, |_, _| {}),
            Move::Stop(stop) => {
                let frame = tape.pop_frame();
                adjoint.follow(frame.root);
                writer.write(stop, frame, Some(&mut adjoint));
                for index in problem.readings(stop).rev() {
                    if let Some(reading) = tape.pop_reading() {
                        adjoint.unread(&problem.sensor(index).probe, &reading);
                    }
                }
                adjoint.follow(tape.pop_root());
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
    /// probe · [B | a] for a group of probes.
    projected: Matrix,
    panel: Matrix,
    /// Uᵀ probe
    seen: Vec<f64>,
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
        let (projected, panel) = (Matrix::zeros(GROUP, problem.width), Matrix::zeros(GROUP, PANEL));
        Self {
            problem,
            wanted,
            signals,
            estimates,
            projected,
            panel,
            seen: vec![0.0; problem.square],
        }
    }

    fn write(&mut self, stop: usize, frame: Frame, mut adjoint: Option<&mut Adjoint>) {
        let (problem, probes, readings) =
            (self.problem, self.wanted.probes, self.problem.readings(stop));
        let count = probes.len() + if self.signals { readings.len() } else { 0 };
        let reading = |item: usize| readings.start + item - probes.len();
        for first in (0..count).step_by(GROUP) {
            let items = first..count.min(first + GROUP);
            let mut group = [&[][..]; GROUP];
            for (probe, item) in group.iter_mut().zip(items.clone()) {
                *probe = probes.get(item).unwrap_or_else(|| &problem.sensor(reading(item)).probe);
            }
            let variances = self.moments(&group[..items.len()], frame, adjoint.as_deref_mut());
            let out = &mut self.estimates;
            for (row, item) in items.enumerate() {
                let (all_means, all_variances, place, offset) = if item < probes.len() {
                    (&mut out.means, &mut out.variances, stop * probes.len() + item, 0.0)
                } else {
                    let offset = problem.sensor(reading(item)).offset;
                    (&mut out.reading_means, &mut out.reading_variances, reading(item), offset)
                };
                for (means, mean) in
                    all_means.iter_mut().zip(&self.projected.row(row)[problem.square..])
                {
                    means[place] = mean + offset;
                }
                if self.wanted.variances {
                    all_variances[place] = variances[row].max(0.0);
                }
            }
        }
    }

    /// Returns the probes' variances, if wanted, and leaves their means in `projected`.
    fn moments(
        &mut self,
        probes: &[&[(usize, f64)]],
        frame: Frame,
        mut adjoint: Option<&mut Adjoint>,
    ) -> [f64; GROUP] {
        let (&Problem { square, width, .. }, size) = (self.problem, self.problem.model.size);
        let mut variances = [0.0; GROUP];
        vectorized!(simd => for (row, probe) in probes.iter().enumerate() {
            let projected = self.projected.row_mut(row);
            gather(simd, projected, probe, frame.state);
            let (rest, means) = projected.split_at_mut(square);
            let rest = self.wanted.variances.then_some(&*rest);
            variances[row] = rest.map_or(0.0, |rest| sample(probe, rest));
            if let Some(root) = frame.root {
                let seen = &mut self.seen[..padded(root.rank)];
                gather(simd, seen, probe, root.rows);
                variances[row] += match adjoint.as_mut().and_then(|adjoint| adjoint.hindsight.as_mut()) {
                    Some(hindsight) => hindsight.correct(seen, means, rest),
                    None => dot(simd, seen, seen),
                };
            }
        });
        let Some(adjoint) = adjoint.map(|adjoint| adjoint.state.rows()) else { return variances };
        for first in (square..width).step_by(PANEL) {
            let (weights, sources) = (self.projected.rows().weights(), adjoint.from(0, first));
            let product = Product {
                keep: 0.0,
                weights,
                sources,
                terms: size,
                width: PANEL.min(width - first),
            };
            product.onto(self.panel.data_mut(), PANEL, probes.len());
            vectorized!(simd => for row in 0..probes.len() {
                mix(simd, &mut self.projected.row_mut(row)[first..], 1.0, 1.0, self.panel.row(row));
            });
        }
        // N is symmetric: the blocks above its diagonal count twice, and those below not at all.
        for first in (0..square).step_by(PANEL).filter(|_| self.wanted.variances) {
            let (projected, width) = (self.projected.rows(), PANEL.min(square - first));
            for (keep, from, terms) in [(0.0, 0, first), (2.0, first, PANEL.min(size - first))] {
                let (weights, sources) =
                    (projected.from(0, from).weights(), adjoint.from(from, first));
                Product { keep, weights, sources, terms, width }.onto(
                    self.panel.data_mut(),
                    PANEL,
                    probes.len(),
                );
            }
            vectorized!(simd => for (row, variance) in variances[..probes.len()].iter_mut().enumerate() {
                *variance += dot(simd, &self.panel.row(row)[..width], &projected.row(row)[first..]);
            });
        }
        variances
    }
}
