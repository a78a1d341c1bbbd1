//! The encoder's own error, which the filter cannot see: it travels with the field, so no number of
//! frames averages it out. It is measured where the truth is known, at a known start and at point
//! sensors, by smoothing the video with those withheld.

use latentfem_kalman::Wanted;
use serde::{Deserialize, Serialize};

use super::anchors::is_transport;
use super::bend::levels;
use super::coder::Coder;
use super::excerpt::vague_state;
use super::known::unaided;
use super::{Footage, cost};
use crate::Warning;
use crate::error::Result;
use crate::infer::Z95;
use crate::input::Record;
use crate::linalg::{mean, quantile, quantiles, variance};
use crate::options::{Random, normal};
use crate::output::{Fields, Grid, percent, probes};
use crate::resolution::Resolution;
use crate::statespace::{Moments, StateSpace};

/// The cost of the runs that are smoothed.
const BUDGET: f64 = 0.5;
const MOST_RUNS: usize = 48;
/// A start is known if its sd is below this share of the field's spread.
pub(super) const KNOWN: f64 = 0.15;
const FEWEST_ANCHORS: usize = 16;
/// Some values are read better than others, so the anchors are sorted into levels by their value.
const MOST_LEVELS: usize = 16;
const FEWEST_AT_A_LEVEL: usize = 150;
/// Shapes that training never saw are read a little worse than its anchors are.
const MARGIN: f64 = 1.15;
/// About this many numbers describe how an encoder bends the field's values.
const FREEDOMS: f64 = 8.0;
/// The error at a known start from which the field is rough, and from which it is wrong.
const MISREAD: [f64; 2] = [0.1, 0.3];

/// A standard deviation to add to a field's, for each level of its value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FieldError {
    field: String,
    /// The values between the levels.
    edges: Vec<f64>,
    sds: Vec<f64>,
    /// The values that the encoder was taught. Beyond them its error grows.
    range: [f64; 2],
}

#[derive(Default)]
pub(super) struct Calibration {
    pub errors: Vec<FieldError>,
    /// How far the video alone is from the known starts, as a share of the field's spread.
    pub start_error: Option<f64>,
}

impl Calibration {
    /// That the video alone misses the known starts.
    pub fn doubt(&self) -> Option<Warning> {
        let error = self.start_error.filter(|&error| error >= MISREAD[0])?;
        let message = format!(
            "read from the video alone, the field misses its known start by {} of how much it varies, and may be further off later; check `initial` against the first frames, or leave the networks and the noise of `decode` to their defaults",
            percent(error)
        );
        Some(Warning::new(if error < MISREAD[1] { "rough-field" } else { "wrong-field" }, message))
    }
}

/// An estimate from the video beside the truth, both measured in the estimates' sds.
struct Anchor {
    value: f64,
    /// The sd that must be added for the band to reach the truth.
    lacking: f64,
    /// The variance of a sensor's reading.
    noise: Option<f64>,
}

impl FieldError {
    fn at(&self, value: f64) -> f64 {
        let beyond = (self.range[0] - value).max(value - self.range[1]).max(0.0);
        self.sds[self.edges.partition_point(|&edge| edge < value)] + 0.5 * beyond
    }

    pub fn widen(&self, fields: &mut Fields, random: &mut Random) {
        let Some(layout) = fields.layouts.iter().find(|layout| layout.name == self.field) else {
            return;
        };
        // Layers come in pairs: a mean, then its sd.
        for [(_, means), (_, sds)] in fields.layers.as_chunks_mut().0 {
            let rows = means.iter().zip(sds).flat_map(|(means, sds)| {
                means.chunks(fields.width).zip(sds.chunks_mut(fields.width))
            });
            for (means, sds) in rows {
                for column in layout.columns.clone() {
                    sds[column] = (sds[column].powi(2) + self.at(means[column]).powi(2)).sqrt();
                }
            }
        }
        // Each draw takes one error, the same at all times and places.
        for draw in &mut fields.draws {
            let size = normal(random);
            for row in draw.iter_mut().flat_map(|run| run.chunks_mut(fields.width)) {
                row[layout.columns.clone()]
                    .iter_mut()
                    .for_each(|value| *value += size * self.at(*value));
            }
        }
    }
}

pub(super) fn encoder_error(
    footage: Footage,
    coder: &Coder,
    unknowns: &[f64],
    resolution: Resolution,
) -> Result<Calibration> {
    let Footage { study, reel, .. } = footage;
    // The last runs are those that training left out.
    let (all, channels) = (&study.evidence.records, &study.evidence.channels);
    let most = if study.problem().axes.len() > 1 { MOST_RUNS / 8 } else { MOST_RUNS };
    let runs = cost::affordable(study, all.iter().rev().take(most), resolution, BUDGET);
    let openings = runs.iter().map(|record| record.stretch(0..record.times.len().div_ceil(4)));
    let priors = unaided(study, &Vec::from_iter(openings), unknowns, resolution)?;
    let spread =
        coder.scales.iter().fold(f64::INFINITY, |least, scale| scale.spread.abs().min(least));
    let known = (KNOWN * spread).powi(2);
    let at_first = runs[0]
        .channels
        .iter()
        .zip(&priors[0].reading_variances)
        .filter(|pair| reel.is_latent(*pair.0));
    let has_start =
        quantile(at_first.take(reel.channels.len()).map(|pair| *pair.1).collect(), 0.5) < known;

    let filmed =
        runs.iter().map(|record| record.hiding(|_, channel| !reel.channels.contains(&channel)));
    let mut space = StateSpace::new(study, channels, &Vec::from_iter(filmed), resolution)?;
    if has_start {
        let vague = vague_state(study, &coder.scales, resolution);
        (0..runs.len()).for_each(|run| space.set_start(run, vague.clone()));
    }
    let layout = Fields::new(study, Grid::default().places(study, resolution.cells));
    let probes = &probes(study, space.space(), &layout.places);
    let smoothed = space.estimate(unknowns, &Wanted { probes, smoothed: true, variances: true })?;

    let known = if has_start { known } else { 0.0 };
    let start_error = start_error(footage, coder.scales.len(), (&runs, &priors, &smoothed), known);
    // An encoder that misreads the starts is no better elsewhere, whatever the filter's own band.
    let least = start_error.filter(|&error| error >= MISREAD[0]).unwrap_or_default();
    let (anchors, scatter) = anchors(footage, &runs, &priors, &smoothed, known);
    let met = (is_transport(study) && anchors.len() >= FEWEST_ANCHORS)
        .then(|| quantiles(anchors.iter().map(|anchor| anchor.value).collect(), [0.0, 1.0]));
    // With nothing to compare with, the field is taken to be no better than a single frame.
    let (edges, shares) = if anchors.len() < FEWEST_ANCHORS {
        (vec![], vec![scatter])
    } else {
        by_level(anchors, scatter)
    };
    let rows = smoothed.iter().flat_map(|moments| moments.means.chunks(layout.width));
    let errors = layout.layouts.iter().map(|field| {
        let values = rows.clone().flat_map(|row| &row[field.columns.clone()]).copied();
        let (centre, sd) = centre_and_sd(values.clone());
        FieldError {
            field: field.name.clone(),
            edges: edges.iter().map(|edge| centre + edge * sd).collect(),
            sds: shares.iter().map(|share| share.max(least) * sd).collect(),
            range: match met {
                Some(met) => met.map(|end| centre + end * sd),
                // These few runs may not hold the extremes of them all.
                None => {
                    let [low, high] = quantiles(values.collect(), [0.0, 1.0]);
                    [low - sd, high + sd]
                }
            },
        }
    });
    let errors = errors.filter(|error| error.sds.iter().all(|sd| sd.is_finite())).collect();
    Ok(Calibration { errors, start_error })
}

/// The error, in frames that show the start, of the values whose prior variance is below `known`,
/// beyond that variance. It is a share of how much they vary, for the worst of `depth` arguments.
fn start_error(
    Footage { study, reel, .. }: Footage,
    depth: usize,
    (runs, priors, smoothed): (&[Record], &[Moments], &[Moments]),
    known: f64,
) -> Option<f64> {
    let error = |argument: usize| {
        let is_own = |record: &Record, at: usize| {
            let channel = record.channels[at];
            reel.is_latent(channel)
                && (channel as usize - reel.channels.start) % depth == argument
                && !record.values[at].is_nan()
        };
        let (mut truths, mut estimates, mut excesses) = (vec![], vec![], vec![]);
        for ((record, prior), moments) in runs.iter().zip(priors).zip(smoothed) {
            for at in (0..record.values.len()).filter(|&at| is_own(record, at)) {
                estimates.push(moments.reading_means[at]);
                let is_start = record.at(0).contains(&at) && record.times[0] == record.start;
                if is_start && prior.reading_variances[at] < known {
                    let (truth, doubt) = (prior.reading_means[at], prior.reading_variances[at]);
                    truths.push(truth);
                    excesses.push((moments.reading_means[at] - truth).powi(2) - doubt);
                }
            }
        }
        // These runs may be cut short before a flat start has come to life.
        let codes = study.evidence.records.iter().flat_map(|record| {
            let own = (0..record.values.len()).filter(move |&at| is_own(record, at));
            own.map(|at| record.values[at])
        });
        let [of_truths, of_estimates] = [truths, estimates].map(|own| variance(own.into_iter()));
        let square = mean(excesses) / of_truths.max(of_estimates).max(0.25 * variance(codes));
        square.is_finite().then(|| square.max(0.0).sqrt())
    };
    (0..depth).filter_map(error).reduce(f64::max)
}

/// The sensors' readings, and the latent values whose prior variance is below `known`. Also gives
/// the sd of a latent reading's noise, measured as the anchors are.
fn anchors(
    footage: Footage,
    runs: &[Record],
    priors: &[Moments],
    smoothed: &[Moments],
    known: f64,
) -> (Vec<Anchor>, f64) {
    let of_kind = |latent: bool, part: fn(&Moments) -> &[f64]| {
        let readings = runs
            .iter()
            .zip(smoothed)
            .flat_map(move |(record, moments)| record.channels.iter().zip(part(moments)));
        readings.filter(move |pair| footage.reel.is_latent(*pair.0) == latent).map(|pair| *pair.1)
    };
    let [sensed, filmed] = [false, true]
        .map(|latent| centre_and_sd(of_kind(latent, |moments| &moments.reading_means)));
    // A sensor whose values lie among the latent ones is taken to share their units.
    let [low, high] =
        quantiles(of_kind(true, |moments| &moments.reading_means).collect(), [0.0, 1.0]);
    let sensed = if (low..high).contains(&sensed.0) && (0.1..3.0).contains(&(sensed.1 / filmed.1)) {
        filmed
    } else {
        sensed
    };
    let mut anchors = vec![];
    for ((record, prior), moments) in runs.iter().zip(priors).zip(smoothed) {
        let mut at_first = vec![None; footage.reel.channels.end];
        for (index, (_, channel, value)) in record.readings().enumerate() {
            let (noise, is_latent) =
                (moments.reading_noises[index], footage.reel.is_latent(channel as u32));
            let doubt = prior.reading_variances.get(index).copied().unwrap_or(f64::INFINITY);
            // The equation carries the start on for as long as it adds less error than a reading has.
            // That error is often the encoder's own, and the start's noise overstated, so both count.
            let added = (doubt - *at_first[channel].get_or_insert(doubt)).max(0.0);
            let (truth, its_variance, (centre, sd)) = match is_latent {
                false => (value, noise, sensed),
                true if doubt < known && added <= 0.25 * noise => {
                    (prior.reading_means[index], 0.0, filmed)
                }
                true => continue,
            };
            let estimate = moments.reading_means[index];
            let lacking = ((estimate - truth) / Z95).powi(2)
                - moments.reading_variances[index]
                - its_variance;
            if (lacking / sd).is_finite() {
                let (value, noise) =
                    ((estimate - centre) / sd, (!is_latent).then_some(noise / (sd * sd)));
                anchors.push(Anchor { value, lacking: lacking.max(0.0).sqrt() / sd, noise });
            }
        }
    }
    (anchors, mean(of_kind(true, |moments| &moments.reading_noises)).sqrt() / filmed.1)
}

/// The edges between the levels, and the sd that covers 95% of the anchors at each. Values
/// within a reading's `scatter` look alike, however well a flat start is read, and so share a level.
fn by_level(mut anchors: Vec<Anchor>, scatter: f64) -> (Vec<f64>, Vec<f64>) {
    let covering = |anchors: &[Anchor]| {
        // As in conformal prediction, few anchors call for a higher quantile.
        let coverage = 0.95 * (1.0 + 1.0 / anchors.len() as f64);
        quantile(anchors.iter().map(|anchor| anchor.lacking).collect(), coverage.min(1.0))
    };
    // An error that hides in the sensors' noise cannot be ruled out.
    let information: f64 =
        anchors.iter().map(|anchor| anchor.noise.unwrap_or_default().recip()).sum();
    let least = (0.25 * covering(&anchors)).max((FREEDOMS / information).sqrt());
    let fewest = (anchors.len() / MOST_LEVELS).max(FEWEST_AT_A_LEVEL);
    let levels = levels(&mut anchors, |anchor| anchor.value, fewest, scatter).into_iter();
    (
        levels.clone().skip(1).map(|level| level[0].value).collect(),
        levels.map(|level| (MARGIN * covering(level)).max(least)).collect(),
    )
}

fn centre_and_sd(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    (mean(values.clone()), variance(values).sqrt())
}
