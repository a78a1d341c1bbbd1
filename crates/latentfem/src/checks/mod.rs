//! Judges a fit without knowing the truth.

mod discrepancy;
mod held_out;
mod section;
mod whiteness;

use held_out::{Guess, Trace, rms};
pub(crate) use held_out::{Miss, expected, held_out, misfit};
use indexmap::IndexMap;
use latentfem_report::{Section, number};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;
pub(crate) use whiteness::Whiteness;

use crate::Warning;
use crate::error::Result;
use crate::guard::SensorId;
use crate::infer::{Inference, beginnings};
use crate::input::{Record, Study};
use crate::linalg::{quantile, variance};
use crate::statespace::StateSpace;

/// Longer records are judged on their beginning.
const MOST_STOPS: usize = 5000;
const FOLDS: usize = 8;
/// The share of a record that is held out at its end, and that starts the equation alone.
const FINAL: f64 = 0.2;
const OPENING: f64 = 0.1;
/// A model with structured errors does not fit if they exceed this share of the signal.
const TOLERABLE: f64 = 1.0 / 6.0;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Fits,
    Approximate,
    DoesNotFit,
}

/// Errors in predicting some readings, as root mean squares in their own units.
#[derive(Serialize)]
struct Score {
    sensor: String,
    readings: usize,
    error: f64,
    /// Of the equation alone, started from the first readings.
    physics_only_error: f64,
    /// Of repeating the last reading that was shown, or the first of a sensor that is held out.
    persistence_error: f64,
    /// The sd of the sensor's readings.
    variation: f64,
    coverage: f64,
    #[serde(skip)]
    trace: Trace,
}

#[derive(Default)]
struct HeldOut {
    sensors: Vec<Score>,
    final_block: Vec<Score>,
    /// What the equation alone expects of each reading of each record.
    alone: Vec<Vec<(f64, f64)>>,
}

fn sensor_label(study: &Study, name: &str, x: Option<f64>) -> String {
    match x.zip(study.problem().axes.first()) {
        Some((x, axis)) => format!("{name} at {} = {}", axis.name, number(x, 6)),
        None => name.into(),
    }
}

pub(crate) fn sensor_name(study: &Study, channel: usize) -> String {
    let SensorId { table, column, x } = SensorId::of(study, channel);
    sensor_label(study, &format!("{table}.{column}"), x)
}

fn is_beyond(record: &Record, stop: usize, share: f64) -> bool {
    stop >= (share * record.times.len() as f64) as usize
}

/// With only the readings that start the equation alone.
fn opening(record: &Record) -> Record {
    record.hiding(|stop, _| is_beyond(record, stop, OPENING))
}

/// Adds the checks and their warnings to an inference, and puts them in words.
pub(crate) fn run(study: &Study, inference: &mut Inference) -> Result<Vec<Section>> {
    let (thorough, all) = (study.method().checks != Some(false), &study.evidence.records);
    let stops: usize = all.iter().map(|record| record.times.len()).sum();
    let quick = !thorough && study.problem().unknowns.is_empty();
    let records =
        beginnings(all, if quick { (stops / 25).max(100).min(MOST_STOPS) } else { MOST_STOPS });
    let evidence = study.evidence.with_records(records.iter().map(Record::present).collect());
    let space =
        StateSpace::new(study, &evidence.channels, &evidence.records, inference.resolution)?;
    let whiteness = Whiteness::of(&space, &evidence, &inference.posterior.estimate)?;
    let held_out = match thorough {
        true => HeldOut::new(study, &evidence.records, inference)?,
        false => HeldOut::default(),
    };
    let misfit = held_out.misfit();
    let verdict = match misfit {
        _ if whiteness.spread > 3.0 => Verdict::DoesNotFit,
        _ if whiteness.is_adequate()
            && (evidence.additions.is_empty() || !evidence.additions.evident) =>
        {
            Verdict::Fits
        }
        Some(misfit) if misfit > TOLERABLE => Verdict::DoesNotFit,
        _ if inference.warnings.iter().any(|warning| warning.code == "at-bound") => {
            Verdict::DoesNotFit
        }
        _ => Verdict::Approximate,
    };
    let findings = section::Findings { study, whiteness, held_out, misfit, verdict };
    findings.record(inference);
    let mut sections = vec![findings.section(inference)];
    if thorough {
        sections.push(discrepancy::section(study, &evidence.records[0], inference)?);
    }
    Ok(sections)
}

impl section::Findings<'_> {
    fn record(&self, inference: &mut Inference) {
        let (HeldOut { sensors, final_block, .. }, checks) =
            (&self.held_out, &mut inference.checks);
        checks.insert("verdict".into(), json!(self.verdict));
        checks.insert("whiteness".into(), json!(self.whiteness));
        for (key, scores) in [("held_out_sensors", sensors), ("held_out_final_block", final_block)]
        {
            checks.extend((!scores.is_empty()).then(|| (key.into(), json!(scores))));
        }
        checks.extend(self.misfit.map(|misfit| ("misfit".into(), misfit.into())));
        checks.extend(self.held_out.coverage().map(|share| ("coverage".into(), share.into())));
        let warnings: Vec<Warning> = self.warnings(inference);
        inference.warnings.splice(0..0, warnings);
    }
}

impl HeldOut {
    /// The unknowns keep their fitted values.
    fn new(study: &Study, records: &[Record], inference: &Inference) -> Result<Self> {
        let (resolution, values) = (inference.resolution, &inference.posterior.estimate);
        let alone =
            expected(study, &Vec::from_iter(records.iter().map(opening)), resolution, values)?;
        let channels = study.evidence.channels.len();
        let folds = if channels > 1 { channels.min(FOLDS) } else { 0 };
        let fold = |fold: usize| {
            let hidden = |record: &Record, stop, channel: usize| match fold < folds {
                true => channel % folds == fold,
                false => record.times.len() >= 10 && is_beyond(record, stop, 1.0 - FINAL),
            };
            held_out(study, records, resolution, values, hidden)
        };
        let mut traces: Vec<_> = (0..=folds).into_par_iter().map(fold).collect::<Result<_>>()?;
        let (final_block, scorer) =
            (traces.pop().expect("the last fold"), Scorer::new(study, records, &alone));
        let sensors =
            (0..channels).filter(|_| folds > 0).map(|c| std::mem::take(&mut traces[c % folds][c]));
        let (sensors, final_block) = (scorer.scores(sensors.collect()), scorer.scores(final_block));
        Ok(Self { sensors, final_block, alone })
    }

    fn coverage(&self) -> Option<f64> {
        let scores = self.sensors.iter().chain(&self.final_block);
        let readings: usize = scores.clone().map(|score| score.readings).sum();
        let inside: f64 = scores.map(|score| score.coverage * score.readings as f64).sum();
        (readings > 0).then(|| inside / readings as f64)
    }

    /// The error of the equation alone at a typical sensor, as a share of its variation.
    fn missed_alone(&self) -> Option<f64> {
        let shares =
            self.final_block.iter().map(|score| score.physics_only_error / score.variation);
        Some(quantile(shares.collect(), 0.5)).filter(|share| share.is_finite())
    }

    /// With one sensor it is that of the final block.
    fn misfit(&self) -> Option<f64> {
        let scores = if self.sensors.is_empty() { &self.final_block } else { &self.sensors };
        misfit(scores.iter().map(|score| &score.trace))
    }
}

/// Sets traces beside the baselines.
struct Scorer<'a> {
    study: &'a Study,
    records: &'a [Record],
    alone: &'a [Vec<(f64, f64)>],
    readings: Vec<Vec<f64>>,
}

impl<'a> Scorer<'a> {
    fn new(study: &'a Study, records: &'a [Record], alone: &'a [Vec<(f64, f64)>]) -> Self {
        let mut readings = vec![vec![]; study.evidence.channels.len()];
        records
            .iter()
            .flat_map(Record::readings)
            .for_each(|(_, channel, value)| readings[channel].push(value));
        Self { study, records, alone, readings }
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
        let stale = |(channel, trace): &(usize, Trace)| -> Vec<f64> {
            let runs = trace.0.chunk_by(|a, b| a.record == b.record).flat_map(|run| {
                let (Guess { index, reading, .. }, record) = (run[0], &self.records[run[0].record]);
                let before =
                    record.channels[..index].iter().rposition(|&own| own as usize == *channel);
                let kept = before.map_or(reading, |before| record.values[before]);
                run.iter().map(move |guess| guess.reading - kept)
            });
            runs.collect()
        };
        let persistence_error = rms(traces.iter().flat_map(stale));
        let readings = traces.iter().flat_map(|(channel, _)| &self.readings[*channel]).copied();
        let variation = variance(readings).sqrt();
        let trace = Trace(traces.into_iter().flat_map(|(_, trace)| trace.0).collect());
        let alone =
            trace.0.iter().map(|guess| guess.reading - self.alone[guess.record][guess.index].0);
        Score {
            sensor,
            readings: trace.0.len(),
            error: rms(trace.errors()),
            physics_only_error: rms(alone),
            persistence_error: if self.study.is_timed() { persistence_error } else { f64::NAN },
            variation,
            coverage: trace.coverage(),
            trace,
        }
    }
}
