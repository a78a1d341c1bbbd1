//! Smoothing every run at the estimated unknowns, with bands mixed over their uncertainty.

use latentfem_kalman::{Probe, Wanted};
use rayon::prelude::*;

use super::grid::{Grid, probes};
use super::{Fields, Predictions};
use crate::Options;
use crate::error::Result;
use crate::infer::Posterior;
use crate::input::{Record, Study};
use crate::options::Purpose;
use crate::resolution::{Resolution, check_memory};
use crate::statespace::{Moments, StateSpace};

/// Runs are smoothed this many at a time, which bounds the memory beside the results.
const RUNS_AT_ONCE: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub study: &'a Study,
    pub posterior: &'a Posterior,
    pub resolution: Resolution,
    pub grid: &'a Grid,
    /// Carry each run on to this time.
    pub until: Option<f64>,
}

pub(crate) struct Estimates {
    pub fields: Fields,
    pub predictions: Predictions,
    pub log_likelihood: f64,
}

impl Request<'_> {
    /// The record with the times that are wanted, and the stop of each of those.
    fn extended(&self, record: &Record) -> (Record, Vec<usize>) {
        let times = match (&self.grid.t, self.until) {
            (Some(times), _) => times
                .iter()
                .copied()
                .filter(|&time| time >= record.start - 1e-9 * time.abs())
                .collect(),
            (None, Some(until)) => {
                [&record.times[..], &forecast_times(self.study, record, until)].concat()
            }
            (None, None) => return (record.clone(), (0..record.times.len()).collect()),
        };
        let sensors: indexmap::IndexSet<u32> = record.channels.iter().copied().collect();
        let mut sensors = Vec::from_iter(sensors);
        sensors.sort_unstable();
        // Sensors that move have no known place in the future.
        let stay = (0..record.times.len()).any(|stop| 2 * record.at(stop).len() >= sensors.len())
            || sensors.len() <= 256;
        record.with_times(&times, if stay { &sensors } else { &[] })
    }

    pub fn check_memory(&self) -> Result<()> {
        let records = &self.study.evidence.records;
        let outputs = self.grid.outputs(self.study, self.resolution.cells)
            * (1 + usize::from(self.study.file.output.filtered));
        let more = |record: &Record| {
            self.until.map_or(0.0, |until| (until - record.end()) / self.resolution.dt)
        };
        let own = |record: &Record| {
            self.grid
                .t
                .as_ref()
                .map_or(record.times.len() as f64 + more(record), |t| t.len() as f64)
        };
        let results = 16.0 * outputs as f64 * records.iter().map(own).sum::<f64>();
        check_memory(results + self.resolution.memory(self.study, records, 0, true))
    }

    pub fn estimate(&self, options: &Options) -> Result<Estimates> {
        self.check_memory()?;
        let (study, values) = (self.study, &self.posterior.estimate);
        let mut fields = Fields::new(study, self.grid.places(study, self.resolution.cells));
        fields.draws = vec![vec![]; options.draws];
        let (mut predictions, mut log_likelihood) = (Predictions::new(study), 0.0);
        for chunk in study.evidence.records.chunks(RUNS_AT_ONCE) {
            let (records, stops): (Vec<_>, Vec<_>) =
                chunk.iter().map(|record| self.extended(record)).unzip();
            study.check_inputs(&records)?;
            let space =
                StateSpace::new(study, &study.evidence.channels, &records, self.resolution)?;
            let probes = probes(study, &space.discretisation, &fields.places);
            let mut smoothed = self.mixed(&space, &probes, true)?;
            // Stops between the readings change the steps, and with them the likelihood a little.
            log_likelihood += match self.grid.t {
                Some(_) => {
                    StateSpace::new(study, &study.evidence.channels, chunk, self.resolution)?
                        .log_likelihood(values)?
                }
                None => smoothed.iter().map(|moments| moments.log_likelihood).sum(),
            };
            add_layers(&mut fields, ["mean", "sd"], &mut smoothed, &stops);
            if study.file.output.filtered {
                add_layers(
                    &mut fields,
                    ["filtered_mean", "filtered_sd"],
                    &mut self.mixed(&space, &probes, false)?,
                    &stops,
                );
            }
            for (index, ((record, moments), stops)) in
                records.into_iter().zip(smoothed).zip(&stops).enumerate()
            {
                for (draw, layer) in self
                    .draws(&space, index, record.run, &probes, options)?
                    .into_iter()
                    .zip(&mut fields.draws)
                {
                    layer.push(rows(draw, probes.len(), stops));
                }
                fields.times.push(stops.iter().map(|&stop| record.times[stop]).collect());
                predictions.add(record, moments);
            }
        }
        Ok(Estimates { fields, predictions, log_likelihood })
    }

    fn mixed(&self, space: &StateSpace, probes: &[Probe], smoothed: bool) -> Result<Vec<Moments>> {
        let mut moments = space
            .estimate(&self.posterior.estimate, &Wanted { probes, smoothed, variances: true })?;
        let wanted = Wanted { probes, smoothed, variances: false };
        for scenarios in self.posterior.scenarios.chunks(rayon::current_num_threads()) {
            let others: Vec<_> =
                scenarios.par_iter().map(|(_, values)| space.estimate(values, &wanted)).collect();
            for (&(weight, _), others) in scenarios.iter().zip(others) {
                let widen = |variances: &mut [f64], means: &[f64], others: &[f64]| {
                    let changes = means
                        .iter()
                        .zip(others)
                        .map(|(mean, other)| weight * (other - mean).powi(2));
                    variances
                        .iter_mut()
                        .zip(changes)
                        .for_each(|(variance, change)| *variance += change);
                };
                for (own, other) in moments.iter_mut().zip(others?) {
                    widen(&mut own.variances, &own.means, &other.means);
                    widen(&mut own.reading_variances, &own.reading_means, &other.reading_means);
                }
            }
        }
        Ok(moments)
    }

    /// Joint draws. Where there are unknowns, each draw takes its own values of them.
    fn draws(
        &self,
        space: &StateSpace,
        record: usize,
        run: usize,
        probes: &[Probe],
        options: &Options,
    ) -> Result<Vec<Vec<f64>>> {
        let (sample, count) = (&self.posterior.sample, options.draws);
        if count == 0 {
            return Ok(vec![]);
        }
        if sample.is_empty() {
            return space.draw(
                &self.posterior.estimate,
                record,
                probes,
                count,
                &mut options.random(Purpose::Draws, run),
            );
        }
        let draw = |index: usize| {
            let random = &mut options.random(Purpose::Draws, run * count + index);
            Ok(space.draw(&sample[index % sample.len()], record, probes, 1, random)?.remove(0))
        };
        (0..count).into_par_iter().map(draw).collect()
    }
}

/// Steps as long as the record's usual one, up to `until`.
fn forecast_times(study: &Study, record: &Record, until: f64) -> Vec<f64> {
    const MOST: f64 = 100_000.0;
    let (last, usual) =
        (record.end(), crate::resolution::usual_interval(std::slice::from_ref(record)));
    let step = usual.unwrap_or(if study.problem().discrete { 1.0 } else { (until - last) / 100.0 });
    let step = step * ((until - last) / step / MOST).ceil().max(1.0);
    let inner = (1..)
        .map(|count| last + f64::from(count) * step)
        .take_while(|&time| time < until - 1e-3 * step);
    inner.chain((until > last).then_some(until)).collect()
}

fn add_layers(
    fields: &mut Fields,
    [mean, sd]: [&'static str; 2],
    moments: &mut [Moments],
    stops: &[Vec<usize>],
) {
    let width = fields.width;
    for (moments, stops) in moments.iter_mut().zip(stops) {
        fields.layer_mut(mean).push(rows(std::mem::take(&mut moments.means), width, stops));
        let mut sds = rows(std::mem::take(&mut moments.variances), width, stops);
        sds.iter_mut().for_each(|variance| *variance = variance.sqrt());
        fields.layer_mut(sd).push(sds);
    }
}

/// The rows at these stops.
fn rows(all: Vec<f64>, width: usize, stops: &[usize]) -> Vec<f64> {
    if stops.iter().copied().eq(0..all.len() / width) {
        return all;
    }
    stops.iter().flat_map(|&stop| &all[stop * width..][..width]).copied().collect()
}
