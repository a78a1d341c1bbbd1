//! Where the schedule repeats, P settles into a cycle, and so does N on the way back. From then on
//! the gains and variances are known, and only the means need to be carried.

use std::ops::Range;

use crate::backward::Adjoint;
use crate::belief::Belief;
use crate::error::Error;
use crate::forward::{Filter, Filtered};
use crate::kernel::{Product, Rows, Weights, gather, mix, vectorized};
use crate::matrix::Matrix;
use crate::problem::{Move, Position, Problem};
use crate::replay::length;
use crate::tape::{Reading, Tape};

/// In stops: the longest period that is noticed, and the shortest lap.
const LONGEST: usize = 64;
const SHORTEST_LAP: usize = 24;

/// A regular stretch of fewer stops would gain little.
const WORTHWHILE: usize = 400;

/// A matrix has settled if a lap changes it by this share of the states' variances at most.
const SETTLED: f64 = 1e-12;

/// The numbers that all stretches may keep.
const MOST_KEPT: usize = 1 << 22;

/// Stops over which P repeats, cut into laps of whole periods.
pub struct Stretch {
    pub period: usize,
    lap: usize,
    pub first: Belief,
    /// The means alone at the start of each lap, and at the end.
    pub marks: Vec<Belief>,
}

/// One period of P and of the gains.
pub struct Cycle<'a> {
    /// The problem without its covariance.
    narrow: &'a Problem<'a>,
    first: Position,
    covariances: Vec<Rows<'a>>,
    readings: Vec<Option<Reading<'a>>>,
}

/// What the way back needs of a lap.
#[derive(Default)]
pub struct Trail {
    means: Vec<f64>,
    /// v / f
    surprises: Vec<f64>,
}

/// The numbers that the stretches of a record keep at most, with frames of this length.
pub fn kept(frame: f64, stops: usize) -> f64 {
    let frames = if stops < WORTHWHILE { 0 } else { stops / WORTHWHILE + LONGEST };
    (frame * frames as f64).min(2.0 * MOST_KEPT as f64)
}

/// Whether two stops are reached by the same steps and read the same sensors.
fn alike(problem: &Problem, a: usize, b: usize) -> bool {
    let schedule = problem.schedule;
    let steps = |stop: usize| problem.after(stop).steps..problem.after(stop + 1).steps;
    schedule.path[steps(a)] == schedule.path[steps(b)]
        && schedule.sensors[problem.readings(a)] == schedule.sensors[problem.readings(b)]
}

/// The period that best fits the middle of the record, and the long stretches that have it.
fn regular(problem: &Problem) -> (usize, Vec<Range<usize>>) {
    let count = problem.schedule.stops.len();
    if count < WORTHWHILE {
        return (1, vec![]);
    }
    let sample = count / 2..count / 2 + 3 * LONGEST;
    let misfits = |&period: &usize| {
        sample.clone().filter(|&stop| !alike(problem, stop - period, stop)).count()
    };
    let period = (1..=LONGEST).min_by_key(misfits).expect("there are periods");
    if problem.model.size * problem.width * period > MOST_KEPT {
        return (period, vec![]);
    }
    let breaks = (period..count).filter(|&stop| !alike(problem, stop - period, stop));
    let mut first = 0;
    let stretch = |end: usize| std::mem::replace(&mut first, end + 1 - period)..end;
    (period, breaks.chain([count]).map(stretch).filter(|own| own.len() >= WORTHWHILE).collect())
}

/// Whether two matrices agree, in units where each state's entry is to be multiplied by its scale.
pub fn has_settled(before: &Matrix, after: &Matrix, scales: &[f64]) -> bool {
    scales.iter().enumerate().all(|(i, own)| {
        let mut entries = before.row(i).iter().zip(after.row(i)).zip(&scales[..=i]);
        entries.all(|((a, b), other)| (a - b).abs() * own * other <= SETTLED)
    })
}

/// Takes a filter that will not be gone back over through the record's regular stretches.
pub fn coast(problem: &Problem, filter: &mut Filter) -> Result<(), Error> {
    let (period, stretches) = regular(problem);
    for stops in stretches {
        Stretch::within(problem, filter, stops.clone(), period, stops.end)?;
    }
    Ok(())
}

impl Stretch {
    /// Filters from `start` through each stretch on which P settles.
    pub fn all(problem: &Problem, start: &Belief) -> Result<Vec<Self>, Error> {
        let (period, mut candidates) = regular(problem);
        let frame = problem.model.size * problem.width;
        candidates.retain(|_| start.shaker.is_none());
        candidates.truncate(MOST_KEPT / frame.max(1));
        let (mut stretches, mut filter) = (vec![], Filter::new(problem, start.clone()));
        for stops in candidates {
            // Filtering up to a short stretch twice would cost more than it saves.
            if stops.start > filter.belief.at.stops + stops.len() {
                break;
            }
            let latest = stops.start + stops.len() / 3;
            let found = Self::within(problem, &mut filter, stops, period, latest)?;
            let Some(stretch) = found else { break };
            stretches.push(stretch);
        }
        Ok(stretches)
    }

    /// Filters these stops until P settles, if it does by the `latest`, and then their whole laps.
    fn within(
        problem: &Problem,
        filter: &mut Filter,
        stops: Range<usize>,
        period: usize,
        latest: usize,
    ) -> Result<Option<Self>, Error> {
        let lap = (stops.len().isqrt() / 2).max(SHORTEST_LAP).next_multiple_of(period);
        filter.run_to(problem.after(stops.start.max(filter.belief.at.stops)), None)?;
        loop {
            let before = filter.belief.clone();
            if before.at.stops > latest.min(stops.end - 2 * lap) {
                return Ok(None);
            }
            filter.run_to(problem.after(before.at.stops + lap), None)?;
            let scales = Vec::from_iter(filter.belief.sds(problem).map(|sd| 1.0 / sd.max(1e-150)));
            if before.vague.is_none() && has_settled(&before.state, &filter.belief.state, &scales) {
                break;
            }
        }
        let (first, narrow) = (filter.belief.clone(), &problem.narrowed());
        let mut stretch = Self { period, lap, marks: vec![first.narrowed(problem)], first };
        let tape = stretch.tape(problem)?;
        let Some(cycle) = stretch.cycle(problem, narrow, &tape) else { return Ok(None) };
        for index in 0..(stops.end - stretch.first.at.stops) / lap {
            let mark = stretch.run(&cycle, index, None, filter.report.as_mut())?;
            stretch.marks.push(mark);
        }
        filter.belief = stretch.belief(problem, stretch.marks.len() - 1);
        Ok(Some(stretch))
    }

    /// The whole belief at a mark.
    pub fn belief(&self, problem: &Problem, mark: usize) -> Belief {
        self.marks[mark].widened(problem, self.first.state.clone())
    }

    /// The first period.
    pub fn tape(&self, problem: &Problem) -> Result<Tape, Error> {
        let end = problem.after(self.first.at.stops + self.period);
        let room = length(problem, false, end) - length(problem, false, self.first.at);
        let mut tape = Tape::new(problem.model.size, false, room);
        Filter::new(problem, self.first.clone()).run_to(end, Some(&mut tape))?;
        Ok(tape)
    }

    /// None if an exact reading has to be checked against the state, which the filter does.
    pub fn cycle<'a>(
        &self,
        problem: &'a Problem,
        narrow: &'a Problem,
        tape: &'a Tape,
    ) -> Option<Cycle<'a>> {
        let (first, mut covariances, mut readings) = (self.first.at, vec![], vec![]);
        let mut tape = tape.unwind(problem, first, problem.after(first.stops + self.period));
        for stop in (first.stops..first.stops + self.period).rev() {
            covariances.push(tape.pop_frame().state);
            for index in problem.readings(stop).rev() {
                let reading = tape.pop_reading();
                readings.push(reading);
                (reading.is_some() || problem.sensor(index).variance > 0.0).then_some(())?;
            }
            tape.pop_root();
        }
        covariances.reverse();
        readings.reverse();
        Some(Cycle { narrow, first, covariances, readings })
    }

    /// Filters the means over a lap. A `report` must hold all the readings before it.
    fn run(
        &self,
        cycle: &Cycle,
        lap: usize,
        mut trail: Option<&mut Trail>,
        mut report: Option<&mut Filtered>,
    ) -> Result<Belief, Error> {
        let (problem, mut filter) =
            (cycle.narrow, Filter::new(cycle.narrow, self.marks[lap].clone()));
        let (size, end) = (problem.model.size, filter.belief.at.stops + self.lap);
        let mut innovations = vec![0.0; problem.width];
        while filter.belief.at.stops < end {
            let stop = match problem.next(&mut filter.belief.at).expect("the lap is in the record")
            {
                Move::Step(place) => {
                    filter.step(place)?;
                    continue;
                }
                Move::Stop(stop) => stop,
            };
            let belief = &mut filter.belief;
            vectorized!(simd => for (index, reading) in cycle.at(stop) {
                let sensor = problem.sensor(index);
                gather(simd, &mut innovations, &sensor.probe, belief.state.rows());
                for (innovation, run) in innovations.iter_mut().zip(&problem.runs) {
                    *innovation = run.readings[index] - sensor.offset - *innovation;
                }
                if let Some(report) = &mut report {
                    let earlier = report.innovation_variances[index - cycle.readings.len()];
                    report.add(&innovations, reading.map_or(earlier, |own| own.variance));
                }
                let Some(Reading { gain, variance, .. }) = reading else { continue };
                belief.score(&innovations, variance);
                for (row, &k) in belief.state.data_mut().chunks_exact_mut(problem.width).zip(gain) {
                    mix(simd, row, 1.0, k, &innovations);
                }
                if let Some(trail) = &mut trail {
                    trail.surprises.extend(innovations.iter().map(|v| v / variance));
                }
            });
            if !belief.misfits.iter().all(|misfit| misfit.is_finite()) {
                return Err(Error::Diverged { stop });
            }
            if let Some(trail) = &mut trail {
                trail.means.extend_from_slice(belief.state.top(size));
            }
        }
        Ok(filter.belief)
    }

    /// Takes r back over a lap, showing `watch` each stop with its P, filtered means and r.
    pub fn unrun(
        &self,
        cycle: &Cycle,
        lap: usize,
        trail: &mut Trail,
        adjoint: &mut Adjoint,
        mut watch: impl FnMut(usize, [Rows; 3]),
    ) -> Result<(), Error> {
        trail.means.clear();
        trail.surprises.clear();
        let (problem, mut at) = (cycle.narrow, self.run(cycle, lap, Some(trail), None)?.at);
        let (size, width, mut pull) = (problem.model.size, problem.width, vec![0.0; problem.width]);
        let (mut means, mut surprises) =
            (trail.means.rchunks(size * width), trail.surprises.rchunks(width));
        while at != self.marks[lap].at {
            let stop = match problem.previous(&mut at) {
                Move::Step(place) => {
                    adjoint.unstep(place, |_, _, _| {})?;
                    continue;
                }
                Move::Stop(stop) => stop,
            };
            let filtered = Rows { data: means.next().expect("one for each stop"), stride: width };
            let covariance = cycle.covariances[(stop - cycle.first.stops) % self.period];
            watch(stop, [covariance, filtered, adjoint.state.rows()]);
            let used = cycle.at(stop).filter_map(|(index, reading)| Some((index, reading?)));
            for ((index, reading), surprise) in used.rev().zip(&mut surprises) {
                pull.copy_from_slice(surprise);
                let (weights, sources) = (Weights::across(reading.gain), adjoint.state.rows());
                Product { keep: -1.0, weights, sources, terms: size, width }
                    .onto(&mut pull, width, 1);
                vectorized!(simd => for &(i, h) in &problem.sensor(index).probe {
                    mix(simd, adjoint.state.row_mut(i), 1.0, -h, &pull);
                });
            }
        }
        Ok(())
    }
}

impl<'a> Cycle<'a> {
    /// A stop's readings, each with its gain and variance if it counts.
    fn at(&self, stop: usize) -> impl DoubleEndedIterator<Item = (usize, Option<Reading<'a>>)> {
        latentfem_interrupt::poll();
        let first = self.narrow.readings(self.first.stops).start;
        let reading = move |index: usize| self.readings[(index - first) % self.readings.len()];
        self.narrow.readings(stop).map(move |index| (index, reading(index)))
    }
}
