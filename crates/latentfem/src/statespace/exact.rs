//! Records of a linear problem, under the exact filter.
//!
//! Records with the same times share a model. Those that also read the same sensors share a
//! schedule, and so one covariance recursion.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use latentfem_fem::{Discretisation, Timeline};
use latentfem_kalman::{
    self as kalman, Estimates, Filtered, Keep, Model, Probe, Run, Schedule, Sensor, Stop, Wanted,
};
use latentfem_lang::{Expr, Kinds, Tape};
use rayon::prelude::*;

use super::{Innovations, Moments, Origin, Score, blame, holds, in_order};
use crate::error::{Fault, Result};
use crate::input::{Carried, Channel, Record, Study};
use crate::options::Random;
use crate::resolution::Resolution;

/// Runs on one schedule are split into tasks of this many.
const RUNS_PER_TASK: usize = 64;

pub(crate) struct Exact {
    pub discretisation: Discretisation,
    models: Vec<(Model<Expr>, Tape)>,
    /// Each with the index of its model.
    schedules: IndexSet<(usize, Schedule)>,
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    schedule: usize,
    pub run: Run<Expr>,
    tape: Tape,
    pub origin: Origin,
}

/// The records that share a model, while it is being built.
struct Family {
    timeline: Timeline,
    model: Model<Expr>,
    path: Vec<u32>,
    /// By channel, and by stop if it varies. Each sensor is followed by a twin that only predicts.
    sensors: HashMap<(usize, Option<usize>), u32>,
}

/// Members evaluated together, with their numbers filled in.
struct Batch<'a> {
    members: &'a [usize],
    model: Model,
    schedule: &'a Schedule,
    runs: Vec<Run>,
}

impl Exact {
    pub fn new(
        study: &Study,
        channels: &[Channel],
        records: &[Record],
        resolution: Resolution,
    ) -> Result<Self> {
        let discretisation = Discretisation::new(study.system().clone(), resolution.cells)?;
        let (problem, stepping) = (study.problem(), resolution.stepping(study));
        let apart = discretisation.differs_between_runs()
            || channels.iter().any(|c| holds(problem, c, Kinds::RUN));
        let varies: Vec<bool> =
            channels.iter().map(|channel| holds(problem, channel, Kinds::TIME)).collect();
        let (mut families, mut schedules, mut members) = (IndexMap::new(), IndexSet::new(), vec![]);
        for record in records {
            let times: Vec<u64> =
                [&record.start].into_iter().chain(&record.times).map(|t| t.to_bits()).collect();
            let entry = families.entry((times, record.continues, apart.then_some(record.run)));
            let index = entry.index();
            let family = entry.or_insert_with(|| {
                let timeline = discretisation.space().timeline(
                    record.start,
                    &record.times,
                    stepping,
                    record.continues,
                );
                let (model, path) = discretisation.model(&timeline, record.run);
                Family { timeline, model, path, sensors: HashMap::new() }
            });
            let mut sensors = Vec::with_capacity(record.values.len());
            for (stop, channel, value) in record.readings() {
                let key = (channel, varies[channel].then_some(stop));
                if !family.sensors.contains_key(&key) {
                    let Channel { observation, value, .. } = channels[channel];
                    let site = channels[channel].site();
                    let (observation, at) = (
                        &problem.observations[observation],
                        (record.times[stop], record.run, site),
                    );
                    let sensor = discretisation.sensor(
                        &observation.values[value],
                        &observation.place,
                        at,
                    )?;
                    family.sensors.insert(key, family.model.sensors.len() as u32);
                    let twin = Sensor { variance: f64::INFINITY.into(), ..sensor.clone() };
                    family.model.sensors.extend([sensor, twin]);
                }
                sensors.push(family.sensors[&key] + u32::from(value.is_nan()));
            }
            let stops = family.timeline.stops.iter().zip(&record.ends);
            let stops = stops.map(|(&steps, &readings)| Stop { steps, readings }).collect();
            let (schedule, _) = schedules
                .insert_full((index, Schedule { path: family.path.clone(), sensors, stops }));
            let readings =
                record.values.iter().map(|&value| if value.is_nan() { 0.0 } else { value });
            let run = Run {
                readings: readings.collect(),
                ..discretisation.run(&family.timeline, record.run)
            };
            let (tape, origin) = (Tape::new(run.numbers()), Origin::of(record, run.start.len())?);
            members.push(Member { schedule, tape, run, origin });
        }
        let compiled = |Family { model, .. }| {
            let tape = Tape::new(model.numbers());
            (model, tape)
        };
        Ok(Self {
            discretisation,
            models: families.into_values().map(compiled).collect(),
            schedules,
            members,
        })
    }

    /// Does `work` on each batch of these records, in parallel. It gives one result for each of
    /// the batch's members, and they come back in the order of `records`.
    fn each<T: Send>(
        &self,
        unknowns: &[f64],
        records: &[usize],
        work: impl Fn(Batch) -> std::result::Result<Vec<T>, kalman::Error> + Sync,
    ) -> Result<Vec<T>> {
        let mut groups = IndexMap::<_, Vec<usize>>::new();
        for &record in records {
            let member = &self.members[record];
            groups
                .entry((member.schedule, member.origin.exists().then_some(record)))
                .or_default()
                .push(record);
        }
        let tasks: Vec<&[usize]> =
            groups.values().flat_map(|group| group.chunks(RUNS_PER_TASK)).collect();
        let results =
            tasks.par_iter().map(|members| work(self.batch(unknowns, members)?).map_err(blame));
        let results = in_order(results)?;
        let mut by_record: HashMap<_, _> =
            tasks.concat().into_iter().zip(results.into_iter().flatten()).collect();
        Ok(records
            .iter()
            .map(|record| by_record.remove(record).expect("each record is asked for once"))
            .collect())
    }

    fn batch<'a>(&'a self, unknowns: &[f64], members: &'a [usize]) -> Result<Batch<'a>> {
        let first = &self.members[members[0]];
        let (index, schedule) = &self.schedules[first.schedule];
        let (model, tape) = &self.models[*index];
        let mut model = model.map(tape.evaluator(unknowns));
        let run = |&member: &usize| {
            self.members[member].run.map(self.members[member].tape.evaluator(unknowns))
        };
        let mut runs: Vec<Run> = members.iter().map(run).collect();
        if let Some(start) = first.origin.start(unknowns) {
            (model.start, runs[0].start) = (start.lower_triangle(), start.mean.clone());
        }
        let twins = model.sensors.len() / 2;
        if model
            .numbers()
            .chain(runs.iter().flat_map(Run::numbers))
            .filter(|x| !x.is_finite())
            .count()
            > twins
        {
            return Err(Fault::NotFinite.at_key(&["fields"]));
        }
        Ok(Batch { members, model, schedule, runs })
    }

    pub fn filter(&self, unknowns: &[f64], records: &[usize]) -> Result<Vec<Innovations>> {
        self.each(unknowns, records, |Batch { members, model, schedule, runs }| {
            let Filtered { log_likelihood, innovations, innovation_variances, end } =
                kalman::filter(&model, schedule, &runs)?;
            let ends = self.endings(unknowns, members, end, &log_likelihood);
            let record = |((log_likelihood, errors), end)| {
                let variances = innovation_variances.clone();
                Innovations { log_likelihood, errors, variances, end, course: Default::default() }
            };
            Ok(log_likelihood.into_iter().zip(innovations).zip(ends).map(record).collect())
        })
    }

    fn endings(
        &self,
        unknowns: &[f64],
        members: &[usize],
        end: kalman::State,
        gains: &[f64],
    ) -> Vec<Carried> {
        let covariance = Arc::new(end.covariance);
        let ending = |((&member, mean), &gained): ((&usize, _), _)| Carried {
            covariance: covariance.clone(),
            ..self.members[member].origin.ending(unknowns, mean, gained)
        };
        members.iter().zip(end.means).zip(gains).map(ending).collect()
    }

    /// The log marginal likelihood of these records, with its exact gradient.
    pub fn score(&self, unknowns: &[f64], records: &[usize]) -> Result<Score> {
        let parts = self.each(unknowns, records, |Batch { members, model, schedule, runs }| {
            let mut gradient = kalman::gradient(&model, schedule, &runs)?;
            let (first, mut by_unknown) = (&self.members[members[0]], vec![0.0; unknowns.len()]);
            let (formulas, tape) = &self.models[self.schedules[first.schedule].0];
            if first.origin.exists() {
                gradient.model.start =
                    formulas.start.iter().map(|&(i, j, _)| (i, j, 0.0)).collect();
                gradient.runs[0].start.fill(0.0);
            }
            tape.pull_back(unknowns, gradient.model.numbers(), &mut by_unknown);
            for (&member, run) in members.iter().zip(&gradient.runs) {
                self.members[member].tape.pull_back(unknowns, run.numbers(), &mut by_unknown);
            }
            // The batch's gradient travels with its first member.
            let parts = gradient.log_likelihood.into_iter().zip(gradient.runs);
            Ok(parts
                .map(|(value, run)| (value, std::mem::take(&mut by_unknown), run.readings))
                .collect())
        })?;
        let mut score = Score {
            log_likelihood: 0.0,
            by_unknown: vec![0.0; unknowns.len()],
            by_reading: vec![],
        };
        for (value, by_unknown, by_reading) in parts {
            score.log_likelihood += value;
            score.by_unknown.iter_mut().zip(by_unknown).for_each(|(total, part)| *total += part);
            score.by_reading.push(by_reading);
        }
        Ok(score)
    }

    pub fn estimate(&self, unknowns: &[f64], wanted: &Wanted) -> Result<Vec<Moments>> {
        self.each(unknowns, &Vec::from_iter(0..self.members.len()), |batch| {
            let found = kalman::estimate(&batch.model, batch.schedule, &batch.runs, wanted)?;
            Ok(self.moments(unknowns, &batch, found))
        })
    }

    pub fn stream(
        &self,
        unknowns: &[f64],
        record: usize,
        wanted: &Wanted,
        keep: Keep,
    ) -> Result<Moments> {
        let members = [record];
        let batch = self.batch(unknowns, &members)?;
        let found = kalman::stream(&batch.model, batch.schedule, &batch.runs, wanted, keep);
        let found = Estimates { means: vec![vec![]], ..found.map_err(blame)? };
        Ok(self.moments(unknowns, &batch, found).remove(0))
    }

    fn moments(&self, unknowns: &[f64], batch: &Batch, found: Estimates) -> Vec<Moments> {
        let Estimates { log_likelihood, means, variances, reading_means, reading_variances, end } =
            found;
        let noises = batch.schedule.sensors.iter();
        let reading_noises =
            noises.map(|&sensor| batch.model.sensors[sensor as usize & !1].variance).collect();
        let shared = Moments { variances, reading_variances, reading_noises, ..Moments::default() };
        let ends = self.endings(unknowns, batch.members, end, &log_likelihood);
        let own = ends.into_iter().zip(means).zip(reading_means);
        own.zip(std::iter::repeat_n(shared, batch.runs.len()))
            .map(|(((end, means), reading_means), shared)| Moments {
                end,
                means,
                reading_means,
                ..shared
            })
            .collect()
    }

    pub fn draw(
        &self,
        unknowns: &[f64],
        record: usize,
        probes: &[Probe],
        count: usize,
        random: &mut Random,
    ) -> Result<Vec<Vec<f64>>> {
        let members = [record];
        let Batch { model, schedule, runs, .. } = self.batch(unknowns, &members)?;
        kalman::draw(&model, schedule, &runs[0], probes, count, random).map_err(blame)
    }

    pub fn free_response(&self, unknowns: &[f64], start: &[f64]) -> Result<f64> {
        let Batch { mut model, schedule, mut runs, .. } = self.batch(unknowns, &[0])?;
        let schedule = Schedule {
            sensors: vec![],
            stops: vec![Stop { steps: schedule.path.len(), readings: 0 }],
            ..schedule.clone()
        };
        model.loads.clear();
        runs[0] = Run { start: start.to_vec(), ..Run::default() };
        let probes: Vec<Probe> = (0..model.size).map(|index| vec![(index, 1.0)]).collect();
        match kalman::estimate(
            &model,
            &schedule,
            &runs,
            &Wanted { probes: &probes, smoothed: false, variances: false },
        ) {
            Ok(estimates) => {
                Ok(estimates.means[0].iter().fold(0.0, |largest, value| value.abs().max(largest)))
            }
            Err(kalman::Error::Diverged { .. }) => Ok(f64::INFINITY),
            Err(error) => Err(blame(error)),
        }
    }
}
