//! How well the model predicts readings that it is not shown.

use latentfem_kalman::Wanted;

use crate::error::Result;
use crate::guard::roughness;
use crate::infer::Z95;
use crate::input::{Record, Study};
use crate::linalg::{mean, quantile, variance};
use crate::resolution::Resolution;
use crate::statespace::{Aim, Moments, StateSpace};

/// One hidden reading, and what was expected of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guess {
    pub record: usize,
    pub index: usize,
    pub time: f64,
    pub reading: f64,
    pub mean: f64,
    pub sd: f64,
    /// The baselines, where they are worked out: the equation alone, and the last reading shown.
    pub alone: f64,
    pub stale: f64,
}

/// The hidden readings of one sensor.
#[derive(Clone, Default)]
pub(crate) struct Trace(pub Vec<Guess>);

/// Root mean squares over a trace.
pub(crate) struct Miss {
    /// The error without its mean, which an offset explains.
    pub error: f64,
    /// Without its white part as well.
    pub systematic: f64,
    /// How much the expected values vary.
    pub expected_variation: f64,
    /// The error that the model expects of itself.
    pub expected_error: f64,
}

fn smooth(
    study: &Study,
    records: &[Record],
    resolution: Resolution,
    values: &[f64],
) -> Result<Vec<Moments>> {
    let space =
        StateSpace::serving(Aim::Checks, study, &study.evidence.channels, records, resolution)?;
    space.estimate(values, &Wanted { probes: &[], smoothed: true, variances: true })
}

/// The mean and sd of each reading of each record, given those that are present.
pub(crate) fn expected(
    study: &Study,
    records: &[Record],
    resolution: Resolution,
    values: &[f64],
) -> Result<Vec<Vec<(f64, f64)>>> {
    let pairs = |Moments { reading_means, reading_variances, reading_noises, .. }| {
        let sds = reading_variances
            .into_iter()
            .zip(reading_noises)
            .map(|(a, b): (f64, f64)| (a + b).sqrt());
        reading_means.into_iter().zip(sds).collect()
    };
    Ok(smooth(study, records, resolution, values)?.into_iter().map(pairs).collect())
}

/// Hides the readings for which `hidden(record, stop, channel)` holds, and gives a trace for each
/// channel.
pub(crate) fn held_out(
    study: &Study,
    records: &[Record],
    resolution: Resolution,
    values: &[f64],
    hidden: impl Fn(&Record, usize, usize) -> bool,
) -> Result<Vec<Trace>> {
    let hide = |record: &Record| record.hiding(|stop, channel| hidden(record, stop, channel));
    let smoothed = smooth(study, &Vec::from_iter(records.iter().map(hide)), resolution, values)?;
    let mut traces = vec![Trace::default(); study.evidence.channels.len()];
    for (record, (own, moments)) in records.iter().zip(smoothed).enumerate() {
        for (index, (stop, channel, reading)) in own.readings().enumerate() {
            if hidden(own, stop, channel) && !reading.is_nan() {
                let (mean, signal) =
                    (moments.reading_means[index], moments.reading_variances[index]);
                let sd = (signal + moments.reading_noises[index]).sqrt();
                let time = own.times[stop];
                traces[channel].0.push(Guess {
                    record,
                    index,
                    time,
                    reading,
                    mean,
                    sd,
                    ..Guess::default()
                });
            }
        }
    }
    Ok(traces)
}

pub(super) fn rms(values: impl Iterator<Item = f64>) -> f64 {
    mean(values.map(|value| value * value)).sqrt()
}

/// The sd of the white part of a series.
fn white_part(values: impl Iterator<Item = f64>) -> f64 {
    let knots: Vec<_> = values.enumerate().map(|(i, value)| (i as f64, value)).collect();
    quantile(roughness(&knots), 0.5).max(0.0)
}

/// The variance of a series without its white part, and that of the white part.
fn parts(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let white = white_part(values.clone()).powi(2);
    (variance(values) - white, white)
}

/// An error, and its share of the signal. Neither counts white noise, nor a constant offset.
#[derive(Clone, Copy)]
pub(super) struct Misfit {
    pub error: f64,
    pub share: f64,
}

impl Misfit {
    /// `None` if the readings hold more noise than signal.
    pub fn of(trace: &Trace, readings: impl Iterator<Item = f64> + Clone) -> Option<Self> {
        let (error, (signal, noise)) = (parts(trace.errors()).0.max(0.0).sqrt(), parts(readings));
        (signal > noise).then(|| Self { error, share: error / signal.sqrt() })
    }

    /// The one with the median share.
    pub fn typical(all: impl Iterator<Item = Self>) -> Option<Self> {
        let all = Vec::from_iter(all.filter(|own| own.share.is_finite()));
        let median = quantile(all.iter().map(|own| own.share).collect(), 0.5);
        all.into_iter().find(|own| own.share == median)
    }
}

/// The error in a typical trace, as a share of the signal in it.
pub(crate) fn misfit(traces: &[Trace]) -> Option<f64> {
    let own = |trace: &Trace| Misfit::of(trace, trace.0.iter().map(|guess| guess.reading));
    Misfit::typical(traces.iter().filter_map(own)).map(|misfit| misfit.share)
}

impl Trace {
    pub fn errors(&self) -> impl Iterator<Item = f64> + Clone {
        self.0.iter().map(|guess| guess.reading - guess.mean)
    }

    /// The share of the readings inside their 95% bands.
    pub fn coverage(&self) -> f64 {
        mean(
            self.0
                .iter()
                .map(|guess| f64::from((guess.reading - guess.mean).abs() <= Z95 * guess.sd)),
        )
    }

    /// `None` if it is too short to tell noise from the rest.
    pub fn miss(&self) -> Option<Miss> {
        let (square, white) = (variance(self.errors()), white_part(self.errors()));
        (self.0.len() >= 10).then(|| Miss {
            error: square.sqrt(),
            systematic: (square - white * white).max(0.0).sqrt(),
            expected_variation: variance(self.0.iter().map(|guess| guess.mean)).sqrt(),
            expected_error: rms(self.0.iter().map(|guess| guess.sd)),
        })
    }
}
