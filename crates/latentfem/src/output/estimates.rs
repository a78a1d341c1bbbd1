//! Smoothing every run at the estimated unknowns, with bands mixed over their uncertainty.

use latentfem_kalman::approximate::Lost;
use latentfem_kalman::{Probe, Wanted};
use rayon::prelude::*;

use super::grid::{Grid, probes};
use super::spill::Spill;
use super::{Fields, Predictions};
use crate::Options;
use crate::error::{Error, Result};
use crate::infer::Posterior;
use crate::input::{Carried, Record, Study};
use crate::options::Purpose;
use crate::resolution::{Resolution, check_memory};
use crate::statespace::{Aim, Moments, Outlook, StateSpace};

/// Runs are smoothed this many at a time, which bounds the memory beside the results.
const RUNS_AT_ONCE: usize = 256;

/// Means and sds of more than this many values at the sensors' times are kept in files.
const MOST_HELD: usize = 1 << 23;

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
    /// For each run: where it ends under the estimate, then under each scenario.
    pub ends: Vec<Vec<Carried>>,
    /// For each run, as in [`Moments`].
    pub residuals: Vec<Vec<f64>>,
    pub lost: Lost,
}

/// For each record, its moments and its ends.
type Mixed = (Vec<Moments>, Vec<Vec<Carried>>);

impl Request<'_> {
    /// The record with the times that are wanted, and the stop of each of those.
    fn extended(&self, record: &Record) -> (Record, Vec<usize>) {
        let mut times = match &self.grid.t {
            Some(times) => {
                let begun = |&time: &f64| time >= record.start - 1e-9 * time.abs();
                times.iter().copied().filter(begun).collect()
            }
            None if self.until.is_some() => record.times.clone(),
            None => return (record.clone(), (0..record.times.len()).collect()),
        };
        let last = times.last().copied().unwrap_or(f64::MIN);
        let ahead =
            self.until.into_iter().flat_map(|until| forecast_times(self.study, record, until));
        times.extend(ahead.filter(|&time| time > last));
        let sensors: indexmap::IndexSet<u32> = record.channels.iter().copied().collect();
        let mut sensors = Vec::from_iter(sensors);
        sensors.sort_unstable();
        // Sensors that move have no known place in the future.
        let stay = (0..record.times.len()).any(|stop| 2 * record.at(stop).len() >= sensors.len())
            || sensors.len() <= 256;
        record.with_times(&times, if stay { &sensors } else { &[] })
    }

    fn is_long(&self) -> bool {
        let (study, records) = (self.study, &self.study.evidence.records);
        let stops: usize = records.iter().map(|record| record.times.len()).sum();
        !study.has_video() && stops * self.grid.outputs(study, self.resolution.cells) > MOST_HELD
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
        let results = if self.is_long() { 0.0 } else { results };
        check_memory(results + self.resolution.memory(self.study, records, 0, true))
    }

    pub fn estimate(&self, options: &Options) -> Result<Estimates> {
        self.check_memory()?;
        let study = self.study;
        let mut fields = Fields::new(study, self.grid.places(study, self.resolution.cells));
        let stops: usize = study.evidence.records.iter().map(|record| record.times.len()).sum();
        check_memory(16.0 * options.draws as f64 * (stops * fields.width) as f64)?;
        fields.draws = vec![vec![]; options.draws];
        let (mut predictions, mut log_likelihood, mut ends) =
            (Predictions::new(study), 0.0, vec![]);
        let (mut residuals, mut lost) = (vec![], Lost::default());
        let layers = [(true, ["mean", "sd"]), (false, ["filtered_mean", "filtered_sd"])];
        let layers = &layers[..1 + usize::from(study.file.output.filtered)];
        let scratch = &options.scratch.clone().unwrap_or_else(std::env::temp_dir);
        let spills = (0..2 * layers.len()).filter(|_| self.is_long());
        let spills =
            spills.map(|_| Spill::new(scratch, fields.width).map_err(Error::writing(scratch)));
        let mut spills = spills.collect::<Result<Vec<_>>>()?;
        for chunk in study.evidence.records.chunks(if self.is_long() { 1 } else { RUNS_AT_ONCE }) {
            let (records, stops): (Vec<_>, Vec<_>) =
                chunk.iter().map(|record| self.extended(record)).unzip();
            // A distant time adds one stop, but any number of steps.
            check_memory(self.resolution.memory(study, &records, 0, false))?;
            let space = Outlook::new(study, chunk, &records, self.resolution)?;
            let probes = probes(study, space.space(), &fields.places);
            let wanted = |smoothed| Wanted { probes: &probes, smoothed, variances: true };
            let mut found: Vec<Result<Mixed>> = if self.is_long() {
                let first = fields.times.iter().map(Vec::len).sum();
                let pairs = layers.iter().zip(spills.as_chunks_mut().0);
                pairs
                    .map(|(layer, pair)| {
                        self.spilled(&space, wanted(layer.0), pair, first, &stops[0])
                    })
                    .collect()
            } else {
                layers.par_iter().map(|layer| self.mixed(&space, wanted(layer.0))).collect()
            };
            for (layer, (moments, _)) in
                layers.iter().zip(found.iter_mut().flatten()).filter(|_| !self.is_long())
            {
                add_layers(&mut fields, layer.1, moments, &stops);
            }
            let (smoothed, mut reached) =
                found.into_iter().collect::<Result<Vec<_>>>()?.swap_remove(0);
            // Other stops change the steps, and with them the likelihood a little.
            if records.iter().zip(chunk).any(|(more, own)| more.times.len() != own.times.len()) {
                reached = self.ends(chunk)?;
            }
            log_likelihood += reached.iter().map(|ends| ends[0].log_likelihood).sum::<f64>();
            ends.extend(reached.into_iter().filter(|_| !study.has_video()));
            for (index, ((record, mut moments), stops)) in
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
                residuals
                    .extend((!study.has_video()).then(|| std::mem::take(&mut moments.residuals)));
                lost = lost.max(moments.lost);
                predictions.add(record, moments);
            }
        }
        if self.is_long() {
            spills.iter_mut().try_for_each(Spill::finish).map_err(Error::writing(scratch))?;
            fields.adopt(layers.iter().flat_map(|layer| layer.1).zip(spills).collect());
        }
        Ok(Estimates { fields, predictions, log_likelihood, ends, residuals, lost })
    }

    /// Where these records end under the estimate, then under each scenario.
    pub fn ends(&self, records: &[Record]) -> Result<Vec<Vec<Carried>>> {
        let Posterior { estimate, scenarios, .. } = self.posterior;
        let space = StateSpace::serving(
            Aim::Results,
            self.study,
            &self.study.evidence.channels,
            records,
            self.resolution,
        )?;
        let scenarios = scenarios.iter().filter(|_| !self.study.has_video());
        let mut ends = vec![vec![]; records.len()];
        for values in [estimate].into_iter().chain(scenarios.map(|scenario| &scenario.1)) {
            ends.iter_mut().zip(space.ends(values)?).for_each(|(all, end)| all.push(end));
        }
        Ok(ends)
    }

    fn mixed(&self, space: &Outlook, wanted: Wanted) -> Result<Mixed> {
        let mut moments = space.estimate(&self.posterior.estimate, &wanted)?;
        let mut ends = Vec::from_iter(moments.iter().map(|own| vec![own.end.clone()]));
        let wanted = Wanted { variances: false, ..wanted };
        for scenarios in self.posterior.scenarios.chunks(rayon::current_num_threads()) {
            let others: Vec<_> =
                scenarios.par_iter().map(|(_, values)| space.estimate(values, &wanted)).collect();
            for (&(weight, _), others) in scenarios.iter().zip(others) {
                for ((own, ends), other) in moments.iter_mut().zip(&mut ends).zip(others?) {
                    widen(&mut own.variances, &own.means, &other.means, weight);
                    widen(
                        &mut own.reading_variances,
                        &own.reading_means,
                        &other.reading_means,
                        weight,
                    );
                    ends.push(other.end);
                }
            }
        }
        Ok((moments, ends))
    }

    /// As `mixed` for one record, with the fields at `stops` going to files, from row `first` on.
    fn spilled(
        &self,
        space: &Outlook,
        wanted: Wanted,
        [means, spreads]: &mut [Spill; 2],
        first: usize,
        stops: &[usize],
    ) -> Result<Mixed> {
        let row = |stop: usize| stops.binary_search(&stop).map(|row| first + row);
        let mut own =
            space.stream(&self.posterior.estimate, &wanted, &mut |stop, found, variances| {
                if let Ok(row) = row(stop) {
                    means.row(row).copy_from_slice(found);
                    spreads.row(row).copy_from_slice(variances);
                }
            })?;
        let (wanted, mut ends) = (Wanted { variances: false, ..wanted }, vec![own.end.clone()]);
        for (weight, values) in &self.posterior.scenarios {
            let other = space.stream(values, &wanted, &mut |stop, found, _| {
                if let Ok(row) = row(stop) {
                    widen(spreads.row(row), means.row(row), found, *weight);
                }
            })?;
            widen(&mut own.reading_variances, &own.reading_means, &other.reading_means, *weight);
            ends.push(other.end);
        }
        (first..first + stops.len()).for_each(|row| take_roots(spreads.row(row)));
        Ok((vec![own], vec![ends]))
    }

    /// Joint draws. Where there are unknowns, each draw takes its own values of them.
    fn draws(
        &self,
        space: &Outlook,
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

/// Adds the weighted squares of the changes in the means to the variances.
fn widen(variances: &mut [f64], means: &[f64], others: &[f64], weight: f64) {
    let changes = means.iter().zip(others).map(|(mean, other)| weight * (other - mean).powi(2));
    variances.iter_mut().zip(changes).for_each(|(variance, change)| *variance += change);
}

fn take_roots(variances: &mut [f64]) {
    variances.iter_mut().for_each(|variance| *variance = variance.sqrt());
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
        take_roots(&mut sds);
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
