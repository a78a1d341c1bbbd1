//! Forecasting frames that neither the networks nor the filter have seen.

use latentfem_kalman::Wanted;
use serde::{Deserialize, Serialize};

use super::coder::Coder;
use super::pixels::squared_error;
use super::{Footage, windows};
use crate::error::Result;
use crate::infer::Z95;
use crate::input::Record;
use crate::linalg::mean;
use crate::resolution::Resolution;
use crate::statespace::StateSpace;

const MOST_RUNS: usize = 8;
/// The frames read before the forecast, and those forecast, at most.
const LEAD: usize = 400;
const HORIZON: usize = 200;

/// Root mean square errors of the pixels, which run from 0 to 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct HeldOut {
    pub frames: usize,
    pub forecast: f64,
    /// From the equation and its start, with no readings.
    pub physics_only: f64,
    /// The last frame seen.
    pub persistence: f64,
    pub mean_frame: f64,
    /// Each frame encoded and decoded: the least that these networks can reach.
    pub reconstruction: f64,
    /// The share of the frames' latent values inside the forecast's 95% band.
    pub coverage: f64,
}

impl HeldOut {
    /// Whether the forecast gains under a tenth of what the networks could over a still picture.
    pub fn is_poor(&self) -> bool {
        let still = self.persistence.min(self.mean_frame);
        self.forecast >= still - 0.1 * (still - self.reconstruction).max(0.0)
    }
}

/// The latent means, and their sds with the readings' noise, at some of a record's stops.
pub(super) struct Path {
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
}

/// The latent values at the last stops of a record, from `first` on, given only the readings
/// before `unread`. `first` is no earlier than `unread`.
pub(super) fn forecast(
    footage: Footage,
    record: &Record,
    [unread, first]: [usize; 2],
    unknowns: &[f64],
    resolution: Resolution,
) -> Result<Path> {
    let (study, mut joined) = (footage.study, record.emptied());
    for (stop, &time) in record.times.iter().enumerate() {
        let readings = record.copy_of(stop);
        let read = (stop < unread && stop + LEAD >= unread)
            .then(|| readings.clone().filter(|reading| !reading.1.is_nan()));
        let asked = readings.filter(|reading| stop >= first && footage.reel.is_latent(reading.0));
        joined.push(
            time,
            read.into_iter().flatten().chain(asked.map(|reading| (reading.0, f64::NAN))),
        );
    }
    let skipped = joined.values.iter().take_while(|value| !value.is_nan()).count();
    let space = StateSpace::new(study, &study.evidence.channels, &[joined], resolution)?;
    let mut moments = space
        .estimate(unknowns, &Wanted { probes: &[], smoothed: false, variances: unread > 0 })?
        .remove(0);
    let variances = moments.reading_variances.iter().zip(&moments.reading_noises).skip(skipped);
    Ok(Path {
        sds: variances.map(|(signal, noise)| (signal + noise).sqrt()).collect(),
        means: moments.reading_means.split_off(skipped),
    })
}

/// Of clips held out whole, the second half is forecast from the first.
pub(super) fn check(
    footage: Footage,
    coder: &Coder,
    unknowns: &[f64],
    resolution: Resolution,
) -> Result<Option<HeldOut>> {
    let Footage { study, film, reel } = footage;
    let pixels = coder.pixels(&film.frames);
    let (mut errors, mut inside) = (<[Vec<f64>; 5]>::default(), vec![]);
    for record in study.evidence.records.iter().rev().take(MOST_RUNS).filter(|_| study.is_timed()) {
        let split = windows::first_held_out(study, record).max(record.times.len() / 2);
        let record = &record.stretch(0..record.times.len().min(split + HORIZON));
        let frames = reel.frames(record.run, split..record.times.len());
        let seen = reel
            .frames(record.run, 0..split)
            .into_iter()
            .rfind(|&frame| !film.frames.is_missing(frame));
        let Some(last) = seen.filter(|_| !frames.is_empty()).map(|frame| pixels.frame(frame))
        else {
            continue;
        };
        let [ahead, physics] = [split, 0]
            .map(|unread| forecast(footage, record, [unread, split], unknowns, resolution));
        let (ahead, codes) = (ahead?, coder.encode(&film.frames, &frames)?);
        let [forecasts, physics, rebuilt] =
            [&ahead.means, &physics?.means, &codes].map(|codes| coder.decode(codes));
        let [forecasts, physics, rebuilt] = [forecasts?, physics?, rebuilt?];
        let later = record.readings().filter(|own| own.0 >= split && reel.is_latent(own.1 as u32));
        let read = later.enumerate().filter(|(_, reading)| !reading.2.is_nan());
        inside.extend(
            read.map(|(at, _)| {
                f64::from((codes[at] - ahead.means[at]).abs() <= Z95 * ahead.sds[at])
            }),
        );
        for (index, &frame) in
            frames.iter().enumerate().filter(|(_, frame)| !film.frames.is_missing(**frame))
        {
            let mut truth = pixels.frame(frame);
            coder.scene.mask(&mut truth);
            let guesses =
                [&forecasts[index], &physics[index], &last, &coder.scene.mean, &rebuilt[index]];
            for (errors, guess) in errors.iter_mut().zip(guesses) {
                errors.push(squared_error(&truth, guess));
            }
        }
    }
    let frames = errors[0].len();
    let [forecast, physics_only, persistence, mean_frame, reconstruction] =
        errors.map(|squares| mean(squares).sqrt());
    Ok((frames > 0).then_some(HeldOut {
        frames,
        forecast,
        physics_only,
        persistence,
        mean_frame,
        reconstruction,
        coverage: mean(inside),
    }))
}
