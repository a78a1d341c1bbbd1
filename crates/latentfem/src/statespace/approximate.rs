//! Records under an extended, low-rank or ensemble filter. Each has a covariance of its own.

use std::sync::Arc;

use indexmap::map::{Entry, IndexMap};
use latentfem_fem::{Dynamics, Reading, Timeline};
use latentfem_kalman::approximate::{self, Cloud, Crossing, Found, Kind, Method, Patches, Task};
use latentfem_kalman::{self as kalman, Keep, Probe, Stop, Wanted};
use latentfem_lang::{Kinds, Observation};
use rayon::prelude::*;

use super::care::Care;
use super::explicit::Explicit;
use super::flow::{Flow, Notes};
use super::{Innovations, Moments, Origin, blame, holds, in_order, is_noisy, residuals};
use crate::error::{Error, Result};
use crate::input::{Carried, Channel, Record, Study};
use crate::options::Random;
use crate::resolution::Resolution;

pub(crate) struct Approximate {
    pub dynamics: Dynamics,
    pub(super) members: Vec<Member>,
    explicit: Option<Explicit>,
    method: Method,
    groups: Vec<u32>,
    patches: Option<Patches>,
    sensors: Vec<Reading>,
    is_noisy: bool,
    pub(super) care: Care,
    pub(super) seed: u64,
}

pub(super) struct Member {
    run: usize,
    timeline: Timeline,
    times: Vec<f64>,
    stops: Vec<Stop>,
    /// The sensors that it reads.
    sensors: Vec<usize>,
    /// For each reading: its place among those, and whether it is missing.
    sources: Vec<(u32, bool)>,
    pub readings: Vec<f64>,
    pub origin: Origin,
}

/// What a pass decided on its way, for another to repeat.
#[derive(Default)]
pub(super) struct Course {
    /// The iterations at each stop.
    rounds: Vec<u8>,
    crossed: Vec<Crossing>,
    beliefs: Vec<[f64; 2]>,
}

impl Approximate {
    pub fn new(
        study: &Study,
        channels: &[Channel],
        records: &[Record],
        resolution: Resolution,
        method: Method,
    ) -> Result<Self> {
        let dynamics = Dynamics::new(study.system().clone(), resolution.cells)?;
        let (problem, space) = (study.problem(), dynamics.space());
        let varies = [Kinds::TIME, Kinds::RUN]
            .map(|kinds| Vec::from_iter(channels.iter().map(|own| holds(problem, own, kinds))));
        let (mut sensors, mut members) = (IndexMap::new(), vec![]);
        for record in records {
            let (mut own, mut sources) = (vec![], Vec::with_capacity(record.values.len()));
            // Each channel's place among those, and the time for which that holds.
            let mut latest = vec![None; channels.len()];
            for (stop, channel, value) in record.readings() {
                let (time, run) = (record.times[stop], record.run);
                let when = varies[0][channel].then_some(time.to_bits());
                if latest[channel].is_none_or(|(_, known)| known != when) {
                    let entry = sensors.entry((channel, when, varies[1][channel].then_some(run)));
                    latest[channel] = Some((own.len() as u32, when));
                    own.push(entry.index());
                    if let Entry::Vacant(entry) = entry {
                        let channel = channels[channel];
                        let Observation { values, place, .. } =
                            &problem.observations[channel.observation];
                        let at = (time, run, channel.site());
                        entry.insert(space.reading(&values[channel.value], place, at)?);
                    }
                }
                sources.extend(latest[channel].map(|(place, _)| (place, value.is_nan())));
            }
            let stepping = resolution.stepping(study);
            let timeline =
                dynamics.space().timeline(record.start, &record.times, stepping, record.continues);
            let stops = timeline.stops.iter().zip(&record.ends);
            members.push(Member {
                run: record.run,
                stops: stops.map(|(&steps, &readings)| Stop { steps, readings }).collect(),
                timeline,
                times: record.times.clone(),
                sensors: own,
                sources,
                readings: record.values.iter().map(|&y| if y.is_nan() { 0.0 } else { y }).collect(),
                origin: Origin::of(record, space.size)?,
            });
        }
        let radius =
            study.method().localisation.filter(|_| matches!(method.kind, Kind::Ensemble { .. }));
        let patches = radius.map(|radius| {
            // With no space the states stand on a ring, in their order.
            let (mut periods, is_ring) = ([f64::INFINITY; 3], problem.axes.is_empty());
            for (period, axis) in
                periods.iter_mut().zip(&problem.axes).filter(|pair| pair.1.periodic)
            {
                *period = axis.high - axis.low;
            }
            periods[0] = if is_ring { space.size as f64 } else { periods[0] };
            let place =
                |i: usize| if is_ring { Some([i as f64, 0.0, 0.0]) } else { space.place(i) };
            Patches::new(&Vec::from_iter((0..space.size).map(place)), periods, radius.0)
        });
        Ok(Self {
            members,
            explicit: Explicit::new(study, space),
            method,
            groups: (0..space.size).map(|i| space.group(i) as u32).collect(),
            patches,
            sensors: sensors.into_values().collect(),
            is_noisy: is_noisy(problem),
            care: Care::default(),
            seed: study.evidence.seed,
            dynamics,
        })
    }

    /// Runs a pass over one record.
    fn pass<T>(
        &self,
        unknowns: &[f64],
        record: usize,
        like: Option<&Course>,
        work: impl FnOnce(&mut Flow, &Task) -> std::result::Result<T, kalman::Error>,
    ) -> Result<(T, Notes)> {
        let member = &self.members[record];
        let gauges = member.sensors.iter().map(|&own| (self.sensors[own].bind(unknowns), None));
        let gauges = Vec::from_iter(gauges);
        let mut flow = Flow {
            stepper: self.dynamics.bind(unknowns, member.run),
            bench: self.explicit.as_ref().map(|explicit| explicit.bind(unknowns, member.run)),
            timeline: &member.timeline,
            is_noisy: self.is_noisy,
            noise_varies: self.dynamics.noise_varies(),
            solves_noise: self.dynamics.solves_noise(),
            reads_linearly: gauges.iter().all(|gauge| gauge.0.is_linear()),
            gauges,
            sources: &member.sources,
            notes: Notes::default(),
        };
        flow.notes.noises = vec![0.0; member.readings.len()];
        let start = member.origin.start(unknowns).map(|start| Cloud {
            mean: start.mean.clone(),
            root: start.root(),
            shadows: start.shadows,
            stretch: start.stretch,
            ..Cloud::default()
        });
        let task = Task {
            method: self.method,
            stops: &member.stops,
            readings: &member.readings,
            groups: &self.groups,
            patches: self.patches.as_ref(),
            gaps: self.care.gaps(record, like.map(|like| &like.crossed[..])),
            guide: &[],
            start: start.as_ref(),
            seed: self
                .seed
                .wrapping_add(member.timeline.start.to_bits() ^ (member.run as u64) << 20),
            rounds: like.map(|like| &like.rounds[..]),
        };
        match like {
            Some(like) => flow.notes.beliefs.clone_from(&like.beliefs),
            None if start.is_none() => flow.fit_start(&task, self.dynamics.curved_numbers()),
            None => {}
        }
        flow.stepper.sketched = self.care.shadows;
        match (work(&mut flow, &task), flow.notes.failure) {
            (Ok(found), _) => Ok((found, flow.notes)),
            (Err(kalman::Error::Diverged { .. }), Some(failure)) => Err(failure.into()),
            (Err(kalman::Error::Diverged { stop }), None) => {
                Err(Error::FilterLost(member.times.get(stop).copied().unwrap_or_default()))
            }
            (Err(error), _) => Err(blame(error)),
        }
    }

    fn guide(&self, flow: &mut Flow, task: &Task) -> Vec<Vec<f64>> {
        let sets = self.care.guided.filter(|_| task.start.is_none() && !flow.solves_noise);
        let opening = sets.map(|sets| flow.opening(task, sets));
        opening.map_or(vec![], |opening| approximate::guide(flow, &opening))
    }

    fn ending(&self, unknowns: &[f64], record: usize, found: &mut Found) -> Carried {
        let Cloud { mean, root, shadows, stretch, .. } = std::mem::take(&mut found.end);
        let ending = self.members[record].origin.ending(unknowns, mean, found.log_likelihood);
        Carried { root: Some(Arc::new(root.data)), shadows, stretch, ..ending }
    }

    /// With the iterations of the passes that it is `like`, if any.
    pub fn filter(
        &self,
        unknowns: &[f64],
        records: &[usize],
        like: Option<&[Innovations]>,
    ) -> Result<Vec<Innovations>> {
        in_order(records.par_iter().enumerate().map(|(index, &record)| {
            let like = like.map(|like| &like[index].course);
            let (mut found, notes) =
                self.pass(unknowns, record, like, |flow, task| approximate::filter(flow, task))?;
            Ok(Innovations {
                end: self.ending(unknowns, record, &mut found),
                log_likelihood: found.log_likelihood,
                errors: found.innovations,
                variances: found.innovation_variances,
                course: Course {
                    rounds: found.rounds,
                    crossed: found.crossed,
                    beliefs: notes.beliefs,
                },
            })
        }))
    }

    pub fn estimate(&self, unknowns: &[f64], wanted: &Wanted) -> Result<Vec<Moments>> {
        let one = |record: usize| {
            let count = self.members[record].stops.len() * wanted.probes.len();
            let (mut means, mut variances) =
                (vec![0.0; count], vec![0.0; count * usize::from(wanted.variances)]);
            let moments = self.stream(unknowns, record, wanted, &mut |stop, found, spreads| {
                means[stop * found.len()..][..found.len()].copy_from_slice(found);
                variances[stop * spreads.len()..][..spreads.len()].copy_from_slice(spreads);
            })?;
            Ok(Moments { means, variances, ..moments })
        };
        in_order((0..self.members.len()).into_par_iter().map(one))
    }

    pub fn stream(
        &self,
        unknowns: &[f64],
        record: usize,
        wanted: &Wanted,
        keep: Keep,
    ) -> Result<Moments> {
        let work = |flow: &mut Flow, task: &Task| {
            let guide = &if wanted.smoothed { self.guide(flow, task) } else { vec![] };
            approximate::stream(flow, &Task { guide, ..*task }, wanted, keep)
        };
        let (mut found, notes) = self.pass(unknowns, record, None, work)?;
        Ok(Moments {
            residuals: residuals(&found.innovations, &found.innovation_variances),
            end: self.ending(unknowns, record, &mut found),
            reading_means: found.reading_means,
            reading_variances: found.reading_variances,
            reading_noises: notes.noises,
            lost: found.lost,
            ..Moments::default()
        })
    }

    pub fn draw(
        &self,
        unknowns: &[f64],
        record: usize,
        probes: &[Probe],
        count: usize,
        random: &mut Random,
    ) -> Result<Vec<Vec<f64>>> {
        let work = |flow: &mut Flow, task: &Task| {
            let guide = &self.guide(flow, task);
            approximate::draw(flow, &Task { guide, ..*task }, probes, count, random)
        };
        Ok(self.pass(unknowns, record, None, work)?.0)
    }

    /// The size of a rough change to the start, after the first record's steps.
    pub fn free_response(&self, unknowns: &[f64], start: &[f64]) -> Result<f64> {
        let Member { timeline, run, .. } = &self.members[0];
        let (mut stepper, mut change) = (self.dynamics.bind(unknowns, *run), start.to_vec());
        let (mut state, _) = stepper.start(timeline.start, 1)?;
        let mut ticks = timeline.ticks.iter();
        Ok(match ticks.try_for_each(|tick| stepper.linearise(tick, &mut state, &mut change, 1)) {
            Ok(()) => change.iter().fold(0.0, |largest, value| value.abs().max(largest)),
            Err(_) => f64::INFINITY,
        })
    }
}
