//! Smoothing every run at the estimated unknowns, with bands mixed over their uncertainty.

use std::io;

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
use crate::statespace::{Aim, Moments, Outlook, StateSpace, in_order};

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
    fn is_long(&self) -> bool {
        let (study, records) = (self.study, &self.study.evidence.records);
        let stops: usize = records.iter().map(|record| record.times.len()).sum();
        !study.has_video() && stops * self.grid.outputs(study, self.resolution.cells) > MOST_HELD
    }

    pub fn check_memory(&self) -> Result<()> {
        let records = &self.study.evidence.records;
        let outputs = self.grid.outputs(self.study, self.resolution.cells) * self.layers().len();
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
        let mut found = Estimates {
            predictions: Predictions::new(study),
            fields,
            log_likelihood: 0.0,
            ends: vec![],
            residuals: vec![],
            lost: Lost::default(),
        };
        let records = &study.evidence.records;
        if !self.is_long() {
            for chunk in records.chunks(RUNS_AT_ONCE) {
                self.add(chunk, None, &mut found, options)?;
            }
            return Ok(found);
        }
        let scratch = &options.scratch.clone().unwrap_or_else(std::env::temp_dir);
        let names = || self.layers().iter().flat_map(|layer| layer.1);
        let spills = names().map(|_| Spill::new(scratch, found.fields.width));
        let mut spills = spills.collect::<io::Result<Vec<_>>>().map_err(Error::writing(scratch))?;
        let mut first = 0;
        for (run, chunk) in records.chunks(1).enumerate() {
            self.add(chunk, Some((&mut spills, first)), &mut found, options)?;
            first += found.fields.times[run].len();
        }
        spills.iter_mut().try_for_each(Spill::finish).map_err(Error::writing(scratch))?;
        found.fields.adopt(names().zip(spills).collect());
        Ok(found)
    }

    /// Whether each pass smooths, and the layers that it gives.
    fn layers(&self) -> &'static [(bool, [&'static str; 2])] {
        let all = &[(true, ["mean", "sd"]), (false, ["filtered_mean", "filtered_sd"])];
        &all[..1 + usize::from(self.study.file.output.filtered)]
    }

    /// Adds the estimates of some runs. The fields of one alone may go to files, from a row on.
    fn add(
        &self,
        chunk: &[Record],
        spills: Option<(&mut [Spill], usize)>,
        all: &mut Estimates,
        options: &Options,
    ) -> Result<()> {
        let (study, layers, fields) = (self.study, self.layers(), &mut all.fields);
        let (records, stops): (Vec<_>, Vec<_>) =
            chunk.iter().map(|record| self.grid.extended(study, record, self.until)).unzip();
        // A distant time adds one stop, but any number of steps.
        check_memory(self.resolution.memory(study, &records, 0, false))?;
        let space = Outlook::new(study, chunk, &records, self.resolution)?;
        let probes = probes(study, space.space(), &fields.places);
        let wanted = |smoothed| Wanted { probes: &probes, smoothed, variances: true };
        let mut found = vec![];
        if let Some((spills, first)) = spills {
            for (layer, pair) in layers.iter().zip(spills.as_chunks_mut().0) {
                found.push(self.spilled(&space, wanted(layer.0), pair, first, &stops[0])?);
            }
        } else {
            let passes = layers.par_iter().map(|layer| self.mixed(&space, wanted(layer.0)));
            for (layer, pass) in layers.iter().zip(passes.collect::<Vec<_>>()) {
                let (mut moments, ends) = pass?;
                add_layers(fields, layer.1, &mut moments, &stops);
                found.push((moments, ends));
            }
        }
        let (smoothed, mut ends) = found.swap_remove(0);
        // Other stops change the steps, and with them the likelihood a little.
        if records.iter().zip(chunk).any(|(more, own)| more.times.len() != own.times.len()) {
            ends = self.ends(chunk)?;
        }
        all.log_likelihood += ends.iter().map(|ends| ends[0].log_likelihood).sum::<f64>();
        all.ends.extend(ends.into_iter().filter(|_| !study.has_video()));
        let runs = records.into_iter().zip(smoothed).zip(&stops);
        for (index, ((record, mut moments), stops)) in runs.enumerate() {
            let draws = self.draws(&space, index, record.run, &probes, options)?;
            for (draw, layer) in draws.into_iter().zip(&mut fields.draws) {
                layer.push(rows(draw, probes.len(), stops));
            }
            fields.times.push(stops.iter().map(|&stop| record.times[stop]).collect());
            let residuals = std::mem::take(&mut moments.residuals);
            all.residuals.extend((!study.has_video()).then_some(residuals));
            all.lost = all.lost.max(moments.lost);
            all.predictions.add(record, moments);
        }
        Ok(())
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
        in_order((0..count).into_par_iter().map(draw))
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
