//! The encoder's own error, which the filter cannot see: it travels with the field, so no number of
//! frames averages it out. It is measured where the truth is known, at a known start and at point
//! sensors, by smoothing the video with those withheld.

use latentfem_kalman::{State, Wanted};

use super::coder::Coder;
use super::{Footage, cost};
use crate::error::Result;
use crate::infer::Z95;
use crate::input::Record;
use crate::linalg::{quantile, variance};
use crate::output::{Fields, probes};
use crate::resolution::Resolution;
use crate::statespace::{Moments, StateSpace};

const MOST_RUNS: usize = 48;
/// A start is known if its sd is below this share of the field's spread.
const KNOWN: f64 = 0.15;
const FEWEST_ANCHORS: usize = 16;

/// A standard deviation to add to each field's. None if nothing was there to measure it by.
pub(super) fn encoder_error(footage: Footage, coder: &Coder, unknowns: &[f64], resolution: Resolution) -> Result<Option<Vec<f64>>> {
    let Footage { study, reel, .. } = footage;
    let (all, channels) = (&study.evidence.records, &study.evidence.channels);
    // The last runs are those that training left out.
    let runs = &all[all.len().saturating_sub(MOST_RUNS)..];
    let share = (1.0 / cost::gradients(study, runs, resolution).sum::<f64>()).min(1.0);
    let part = |record: &Record| record.stretch(0..(record.times.len() as f64 * share) as usize + 1 - usize::from(share == 1.0));
    let runs: Vec<Record> = match runs.len() {
        1 => runs.iter().map(part).collect(),
        count => runs[count - (count as f64 * share).ceil() as usize..].to_vec(),
    };
    let unread = |keep: bool, record: &Record| {
        let mut record = record.clone();
        let readings = record.values.iter_mut().zip(&record.channels);
        readings.filter(|(_, channel)| !keep || !reel.is_latent(**channel)).for_each(|(value, _)| *value = f64::NAN);
        record
    };
    let firsts: Vec<Record> = runs.iter().map(|record| unread(false, &record.stretch(0..record.times.len().min(1)))).collect();
    let starts = StateSpace::new(study, channels, &firsts, resolution)?.estimate(unknowns, &Wanted { probes: &[], smoothed: false, variances: true })?;
    let spread = |channel: u32| coder.scales[(channel as usize - reel.channels.start) % coder.scales.len()].spread.abs();
    let is_known = |channel: u32, variance: f64| reel.is_latent(channel) && variance.sqrt() < KNOWN * spread(channel);
    let known = |(first, start): (&Record, &Moments)| first.channels.iter().zip(&start.reading_variances).filter(|(channel, variance)| is_known(**channel, **variance)).count();
    let has_start = 2 * firsts.iter().zip(&starts).map(known).sum::<usize>() > reel.channels.len() * runs.len();
    if !has_start && reel.channels.start == 0 {
        return Ok(None);
    }

    let mut space = StateSpace::new(study, channels, &Vec::from_iter(runs.iter().map(|record| unread(true, record))), resolution)?;
    if has_start {
        let size = study.system.size(resolution.cells);
        let reach = coder.scales.iter().fold(0.0, |reach, scale| (scale.centre.abs() + scale.spread.abs()).max(reach));
        let vague = (0..size).map(|index| (index, index, (100.0 * reach).powi(2))).collect();
        let start = State { means: vec![vec![0.0; size]], covariance: vague };
        (0..runs.len()).for_each(|run| space.set_start(run, start.clone()));
    }
    let layout = Fields::new(study, study.system.mesh(resolution.cells).nodes);
    let probes = &probes(study, &space.discretisation, &layout.places);
    let smoothed = space.estimate(unknowns, &Wanted { probes, smoothed: true, variances: true })?;

    // For each anchor, the added variance that would just cover it, relative to the field's.
    let mut needed = vec![];
    for ((record, start), moments) in runs.iter().zip(&starts).zip(&smoothed) {
        let mut spreads = vec![vec![]; reel.channels.start];
        record.channels.iter().zip(&moments.reading_means).filter(|pair| !reel.is_latent(*pair.0)).for_each(|(&channel, &mean)| spreads[channel as usize].push(mean));
        let sensed = variance(spreads.iter().flatten().copied());
        for (index, (stop, channel, value)) in record.readings().enumerate() {
            let (truth, noise, size) = match channel as u32 {
                channel if !reel.is_latent(channel) && !value.is_nan() => (value, moments.reading_noises[index], sensed),
                // The start's own noise is counted as the encoder's, for it is often overstated.
                channel if has_start && stop == 0 && is_known(channel, start.reading_variances[index]) => (start.reading_means[index], 0.0, spread(channel).powi(2)),
                _ => continue,
            };
            let miss = ((moments.reading_means[index] - truth) / Z95).powi(2);
            needed.push((miss - moments.reading_variances[index] - noise).max(0.0) / size);
        }
    }
    needed.retain(|variance| variance.is_finite());
    if needed.len() < FEWEST_ANCHORS {
        return Ok(None);
    }
    // As in conformal prediction, few anchors call for a higher quantile.
    let share = (0.95 * (1.0 + 1.0 / needed.len() as f64)).min(1.0);
    let relative = quantile(needed, share);
    let rows = smoothed.iter().flat_map(|moments| moments.means.chunks(layout.width));
    let error = |columns: std::ops::Range<usize>| (relative * variance(rows.clone().flat_map(|row| &row[columns.clone()]).copied())).sqrt();
    Ok(Some(layout.layouts.iter().map(|field| error(field.columns.clone())).collect()))
}
