//! The encoder's own error, which the filter cannot see: it travels with the field, so no number of
//! frames averages it out. It is measured where the truth is known, at a known start and at point
//! sensors, by smoothing the video with those withheld.

use latentfem_kalman::{State, Wanted};

use serde::{Deserialize, Serialize};

use super::coder::Coder;
use super::{Footage, cost};
use crate::error::Result;
use crate::infer::Z95;
use crate::input::Record;
use crate::linalg::{mean, quantile, variance};
use crate::output::{Fields, probes};
use crate::resolution::Resolution;
use crate::statespace::{Moments, StateSpace};

const MOST_RUNS: usize = 48;
/// A start is known if its sd is below this share of the field's spread.
const KNOWN: f64 = 0.15;
const FEWEST_ANCHORS: usize = 16;

/// Some values are read better than others, so the anchors are sorted into levels by their value.
const MOST_LEVELS: usize = 16;
const FEWEST_AT_A_LEVEL: usize = 150;
const COVERAGE: f64 = 0.95;

/// A standard deviation to add to a field's, for each level of its value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FieldError {
    pub field: String,
    /// The values between the levels.
    edges: Vec<f64>,
    sds: Vec<f64>,
}

impl FieldError {
    pub fn at(&self, value: f64) -> f64 {
        self.sds[self.edges.partition_point(|&edge| edge < value)]
    }
}

/// Empty if nothing was there to measure it by.
pub(super) fn encoder_error(
    footage: Footage,
    coder: &Coder,
    unknowns: &[f64],
    resolution: Resolution,
) -> Result<Vec<FieldError>> {
    let Footage { study, reel, .. } = footage;
    let (all, channels) = (&study.evidence.records, &study.evidence.channels);
    // The last runs are those that training left out.
    let runs = &all[all.len().saturating_sub(MOST_RUNS)..];
    let share = (1.0 / cost::gradients(study, runs, resolution).sum::<f64>()).min(1.0);
    let part = |record: &Record| {
        record.stretch(
            0..(record.times.len() as f64 * share) as usize + 1 - usize::from(share == 1.0),
        )
    };
    let runs: Vec<Record> = match runs.len() {
        1 => runs.iter().map(part).collect(),
        count => runs[count - (count as f64 * share).ceil() as usize..].to_vec(),
    };
    let unread = |keep: bool, record: &Record| {
        let mut record = record.clone();
        let readings = record.values.iter_mut().zip(&record.channels);
        readings
            .filter(|(_, channel)| !keep || !reel.is_latent(**channel))
            .for_each(|(value, _)| *value = f64::NAN);
        record
    };
    let firsts: Vec<Record> = runs
        .iter()
        .map(|record| unread(false, &record.stretch(0..record.times.len().div_ceil(4))))
        .collect();
    let starts = StateSpace::new(study, channels, &firsts, resolution)?
        .estimate(unknowns, &Wanted { probes: &[], smoothed: false, variances: true })?;
    let spread = |channel: u32| {
        coder.scales[(channel as usize - reel.channels.start) % coder.scales.len()].spread.abs()
    };
    let is_known = |channel: u32, variance: f64| {
        reel.is_latent(channel) && variance.sqrt() < KNOWN * spread(channel)
    };
    let known = |(first, start): (&Record, &Moments)| {
        first
            .channels
            .iter()
            .zip(&start.reading_variances)
            .take(first.ends.first().copied().unwrap_or(0))
            .filter(|(channel, variance)| is_known(**channel, **variance))
            .count()
    };
    let has_start =
        2 * firsts.iter().zip(&starts).map(known).sum::<usize>() > reel.channels.len() * runs.len();
    if !has_start && reel.channels.start == 0 {
        return Ok(vec![]);
    }

    let mut space = StateSpace::new(
        study,
        channels,
        &Vec::from_iter(runs.iter().map(|record| unread(true, record))),
        resolution,
    )?;
    if has_start {
        let size = study.system.size(resolution.cells);
        let reach = coder
            .scales
            .iter()
            .fold(0.0, |reach, scale| (scale.centre.abs() + scale.spread.abs()).max(reach));
        let vague = (0..size).map(|index| (index, index, (100.0 * reach).powi(2))).collect();
        let start = State { means: vec![vec![0.0; size]], covariance: vague };
        (0..runs.len()).for_each(|run| space.set_start(run, start.clone()));
    }
    let layout = Fields::new(study, study.system.mesh(resolution.cells).nodes);
    let probes = &probes(study, &space.discretisation, &layout.places);
    let smoothed = space.estimate(unknowns, &Wanted { probes, smoothed: true, variances: true })?;

    let estimates = |latent: bool| {
        let readings = runs
            .iter()
            .zip(&smoothed)
            .flat_map(|(record, moments)| record.channels.iter().zip(&moments.reading_means));
        centre_and_sd(
            readings
                .filter(move |(channel, _)| reel.is_latent(**channel) == latent)
                .map(|(_, &mean)| mean),
        )
    };
    let (sensed, filmed) = (estimates(false), estimates(true));
    // For each anchor, its value and the added sd that would just cover it, in the field's sds.
    let mut needed = vec![];
    for ((record, start), moments) in runs.iter().zip(&starts).zip(&smoothed) {
        let mut at_first = vec![0.0; channels.len()];
        for (index, (stop, channel, value)) in record.readings().enumerate() {
            let prior = start.reading_variances.get(index).copied().unwrap_or(f64::INFINITY);
            if stop == 0 {
                at_first[channel] = prior;
            }
            // The equation carries the start on for as long as it adds less error than a reading has.
            let added = (prior - at_first[channel]).max(0.0);
            let is_carried = has_start
                && is_known(channel as u32, prior)
                && added <= 0.25 * moments.reading_noises[index];
            let (truth, noise, (centre, sd)) = match channel as u32 {
                channel if !reel.is_latent(channel) && !value.is_nan() => {
                    (value, moments.reading_noises[index], sensed)
                }
                // The start's own noise is counted as the encoder's, for it is often overstated.
                _ if is_carried => (start.reading_means[index], added, filmed),
                _ => continue,
            };
            let estimate = moments.reading_means[index];
            let lacking =
                ((estimate - truth) / Z95).powi(2) - moments.reading_variances[index] - noise;
            needed.push(((estimate - centre) / sd, lacking.max(0.0).sqrt() / sd));
        }
    }
    needed.retain(|(value, share)| (value + share).is_finite());
    if needed.len() < FEWEST_ANCHORS {
        return Ok(vec![]);
    }
    let (edges, shares) = by_level(needed);
    let rows = smoothed.iter().flat_map(|moments| moments.means.chunks(layout.width));
    let errors = layout.layouts.iter().map(|field| {
        let (centre, sd) =
            centre_and_sd(rows.clone().flat_map(|row| &row[field.columns.clone()]).copied());
        FieldError {
            field: field.name.clone(),
            edges: edges.iter().map(|edge| centre + edge * sd).collect(),
            sds: shares.iter().map(|share| share * sd).collect(),
        }
    });
    Ok(errors.collect())
}

/// The edges between the levels, and the sd that covers the anchors of each.
fn by_level(mut anchors: Vec<(f64, f64)>) -> (Vec<f64>, Vec<f64>) {
    anchors.sort_by(|a, b| a.0.total_cmp(&b.0));
    let covering = |anchors: &[(f64, f64)]| {
        // As in conformal prediction, few anchors call for a higher quantile.
        let coverage = COVERAGE * (1.0 + 1.0 / anchors.len() as f64);
        quantile(anchors.iter().map(|anchor| anchor.1).collect(), coverage.min(1.0))
    };
    let count = (anchors.len() / FEWEST_AT_A_LEVEL).clamp(1, MOST_LEVELS);
    let (levels, least) =
        (anchors.chunks(anchors.len().div_ceil(count)), 0.25 * covering(&anchors));
    (
        levels.clone().skip(1).map(|level| level[0].0).collect(),
        levels.map(|level| covering(level).max(least)).collect(),
    )
}

fn centre_and_sd(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    (mean(values.clone()), variance(values).sqrt())
}
