//! Held-out sensors and a held-out final block, beside two baselines.

use indexmap::IndexMap;
use latentfem_kalman::Wanted;
use rayon::prelude::*;
use serde::Serialize;

use super::held_out::{Misfit, Trace, held_out, rms};
use super::sample::Sample;
use super::sensor_name;
use crate::error::Result;
use crate::guard::without_losses;
use crate::infer::stops;
use crate::input::{Record, Study};
use crate::linalg::{quantile, variance};
use crate::statespace::{StateSpace, in_order};

/// The groups of sensors that are hidden in turn: usually, and where a pass is dear.
const FOLDS: [usize; 2] = [8, 3];
/// A lone sensor has each of its middle fifths hidden in turn.
const MIDDLE_FIFTHS: usize = 3;
/// The share of a record that is held out at its end, and that starts the equation alone.
const FINAL: f64 = 0.2;
const OPENING: f64 = 0.1;

/// Errors in predicting some readings, as root mean squares in their own units.
#[derive(Serialize)]
pub(super) struct Score {
    pub sensor: String,
    pub readings: usize,
    pub error: f64,
    /// Of the equation alone, started from the first readings.
    pub physics_only_error: f64,
    /// Of repeating the last reading that was shown, or the first of a sensor that is held out.
    pub persistence_error: f64,
    /// The sd of all the sensor's readings.
    pub variation: f64,
    pub coverage: f64,
    #[serde(skip)]
    pub trace: Trace,
    #[serde(skip)]
    pub misfit: Option<Misfit>,
}

#[derive(Default)]
pub(super) struct HeldOut {
    pub sensors: Vec<Score>,
    pub final_block: Vec<Score>,
    /// From which readings were hidden.
    pub rows: usize,
    pub is_beginning: bool,
    pub is_lone: bool,
}

fn is_beyond(record: &Record, stop: usize, share: f64) -> bool {
    stop >= (share * record.times.len() as f64) as usize
}

/// With only the readings that start the equation alone.
pub(super) fn opening(record: &Record) -> Record {
    record.hiding(|stop, _| is_beyond(record, stop, OPENING))
}

/// The same sensor's reading before the first that is hidden, or else that one.
fn last_shown(record: &Record, first: usize) -> f64 {
    let before = record.channels[..first].iter().rposition(|&own| own == record.channels[first]);
    record.values[before.unwrap_or(first)]
}

impl HeldOut {
    /// The unknowns keep their fitted values.
    pub fn new(study: &Study, sample: &Sample, values: &[f64]) -> Result<Self> {
        let (records, resolution) = (&sample.records[..], sample.resolution);
        let channels = &study.evidence.channels;
        let is_lone = channels.len() == 1;
        let most = FOLDS[usize::from(sample.is_dear(study))];
        let folds = if is_lone { MIDDLE_FIFTHS } else { channels.len().min(most) };
        let fold = |fold: usize| {
            let hidden = |record: &Record, stop, channel: usize| match record.times.len() {
                _ if fold < folds && !is_lone => channel % folds == fold,
                ..10 => false,
                _ if fold == folds => is_beyond(record, stop, 1.0 - FINAL),
                _ => {
                    let [from, to] = [1, 2].map(|next| (fold + next) as f64 * FINAL);
                    is_beyond(record, stop, from) && !is_beyond(record, stop, to)
                }
            };
            let mut traces = held_out(study, records, resolution, values, hidden)?;
            let shown =
                |record| opening(record).hiding(|stop, channel| hidden(record, stop, channel));
            let space = StateSpace::new(
                study,
                channels,
                &Vec::from_iter(records.iter().map(shown)),
                resolution,
            )?;
            let wanted = Wanted { probes: &[], smoothed: false, variances: false };
            let alone = space.estimate(&without_losses(study.problem(), values), &wanted)?;
            let runs = traces.iter_mut().map(|own| own.0.chunk_by_mut(|a, b| a.record == b.record));
            for run in runs.flatten() {
                let stale = last_shown(&records[run[0].record], run[0].index);
                for guess in run {
                    guess.alone = alone[guess.record].reading_means[guess.index];
                    guess.stale = stale;
                }
            }
            Ok(traces)
        };
        let mut traces = in_order((0..=folds).into_par_iter().map(fold))?;
        let (final_block, scorer) = (traces.pop().expect("the last fold"), Scorer::new(study));
        let sensors = (0..channels.len()).map(|channel| {
            let mut all = Vec::from_iter(
                traces.iter_mut().flat_map(|own| std::mem::take(&mut own[channel].0)),
            );
            all.sort_by_key(|guess| guess.record);
            Trace(all)
        });
        Ok(Self {
            sensors: scorer.scores(sensors.collect()),
            final_block: scorer.scores(final_block),
            rows: stops(records),
            is_beginning: sample.is_beginning,
            is_lone,
        })
    }

    pub fn coverage(&self) -> Option<f64> {
        let scores = self.sensors.iter().chain(&self.final_block);
        let readings: usize = scores.clone().map(|score| score.readings).sum();
        let inside: f64 = scores.map(|score| score.coverage * score.readings as f64).sum();
        (readings > 0).then(|| inside / readings as f64)
    }

    /// The error of the equation alone at a typical sensor, as a share of its variation.
    pub fn missed_alone(&self) -> Option<f64> {
        let shares =
            self.final_block.iter().map(|score| score.physics_only_error / score.variation);
        Some(quantile(shares.collect(), 0.5)).filter(|share| share.is_finite())
    }

    /// With one sensor it is the worse of its middle and its final block.
    pub fn misfit(&self) -> Option<Misfit> {
        let of = |scores: &[Score]| Misfit::typical(scores.iter().filter_map(|score| score.misfit));
        let last = of(&self.final_block).filter(|_| self.is_lone);
        of(&self.sensors).into_iter().chain(last).max_by(|a, b| a.share.total_cmp(&b.share))
    }
}

/// Sets traces beside the baselines.
struct Scorer<'a> {
    study: &'a Study,
    /// Of the whole study, for each channel.
    readings: Vec<Vec<f64>>,
}

impl<'a> Scorer<'a> {
    fn new(study: &'a Study) -> Self {
        let mut readings = vec![vec![]; study.evidence.channels.len()];
        (study.evidence.records.iter().flat_map(Record::readings))
            .filter(|reading| !reading.2.is_nan())
            .for_each(|(_, channel, value)| readings[channel].push(value));
        Self { study, readings }
    }

    /// Places that are seldom read are scored together, as their column.
    fn scores(&self, traces: Vec<Trace>) -> Vec<Score> {
        let mut groups = IndexMap::<String, Vec<(usize, Trace)>>::new();
        for (channel, trace) in
            traces.into_iter().enumerate().filter(|(_, trace)| !trace.0.is_empty())
        {
            let observation = &self.study.problem().observations
                [self.study.evidence.channels[channel].observation];
            let name = match self.readings[channel].len() < 20 {
                true => format!("{}.{}", observation.table, observation.column),
                false => sensor_name(self.study, channel),
            };
            groups.entry(name).or_default().push((channel, trace));
        }
        groups.into_iter().map(|(sensor, traces)| self.score(sensor, traces)).collect()
    }

    fn score(&self, sensor: String, mut traces: Vec<(usize, Trace)>) -> Score {
        let x = |channel: usize| self.study.evidence.channels[channel].x.unwrap_or_default();
        traces.sort_by(|a, b| x(a.0).total_cmp(&x(b.0)));
        let readings = traces.iter().flat_map(|(channel, _)| &self.readings[*channel]);
        let readings = Vec::from_iter(readings.copied());
        let trace = Trace(traces.into_iter().flat_map(|(_, trace)| trace.0).collect());
        let alone = trace.0.iter().map(|guess| guess.reading - guess.alone);
        let persistence_error = rms(trace.0.iter().map(|guess| guess.reading - guess.stale));
        Score {
            sensor,
            readings: trace.0.len(),
            error: rms(trace.errors()),
            physics_only_error: rms(alone),
            persistence_error: if self.study.is_timed() { persistence_error } else { f64::NAN },
            variation: variance(readings.iter().copied()).sqrt(),
            misfit: Misfit::of(&trace, readings.iter().copied()),
            coverage: trace.coverage(),
            trace,
        }
    }
}
