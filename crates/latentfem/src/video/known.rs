//! An encoder's first lesson, from frames that show a known start.
//!
//! The first codes are some bent function of the field. A linear equation still finds its constants
//! from those, but a non-linear one takes the bend for other constants.

use latentfem_kalman::Wanted;
use latentfem_lang::Kinds;

use super::aim::imitate;
use super::calibrate::KNOWN;
use super::coder::{Coder, Scale};
use super::{Footage, Guess};
use crate::error::Result;
use crate::linalg::{mean, variance};
use crate::options::Random;
use crate::statespace::StateSpace;

const MOST_RUNS: usize = 64;

pub(super) fn teach(
    footage: Footage,
    coder: &mut Coder,
    guess: &Guess,
    random: &mut Random,
) -> Result<()> {
    let Footage { study, film, reel } = footage;
    let mut starts = study.problem().components.iter().flat_map(|own| &own.initial[0]);
    let (mut frames, mut firsts) = (vec![], vec![]);
    for record in study.evidence.records.iter().take(MOST_RUNS) {
        if let [frame] = reel.frames(record.run, 0..1)[..]
            && record.times[0] == record.start
            && !film.frames.is_missing(frame)
        {
            frames.push(frame);
            firsts.push(record.stretch(0..1));
        }
    }
    if frames.is_empty() || starts.any(|start| start.expr.has(Kinds::UNKNOWN)) {
        return Ok(());
    }
    let unread = Vec::from_iter(firsts.iter().map(|record| record.hiding(|_, _| true)));
    let space = StateSpace::new(study, &study.evidence.channels, &unread, guess.resolution)?;
    let priors = space
        .estimate(&guess.values(), &Wanted { probes: &[], smoothed: false, variances: true })?;
    let mut truths = vec![];
    for (record, prior) in firsts.iter().zip(&priors) {
        let latent = (0..record.values.len()).filter(|&i| reel.is_latent(record.channels[i]));
        truths.extend(latent.zip(coder.each_scale()).map(|(i, scale)| {
            let is_known = prior.reading_variances[i] < (KNOWN * scale.spread).powi(2)
                && !record.values[i].is_nan();
            if is_known { prior.reading_means[i] } else { f64::NAN }
        }));
    }
    // A straight line comes first, for it also holds beyond the values that the starts show.
    let (codes, depth, mut scales) =
        (coder.encode(&film.frames, &frames)?, coder.design.depth, coder.scales.clone());
    for (value, scale) in scales.iter_mut().enumerate() {
        let pairs =
            codes.iter().zip(&truths).skip(value).step_by(depth).filter(|pair| !pair.1.is_nan());
        let (codes, truths): (Vec<f64>, Vec<f64>) = pairs.unzip();
        let [code, truth] = [&codes, &truths].map(|own| mean(own.iter().copied()));
        let agreement = mean(codes.iter().zip(&truths).map(|(a, b)| (a - code) * (b - truth)));
        let [of_codes, of_truths] = [codes, truths].map(|own| variance(own.into_iter()));
        // A start that is flat, or unknown, teaches nothing.
        if !(agreement * agreement > 0.25 * of_codes * of_truths
            && of_truths > (KNOWN * scale.spread).powi(2))
        {
            return Ok(());
        }
        let slope = agreement / of_codes;
        *scale =
            Scale { centre: truth + slope * (scale.centre - code), spread: slope * scale.spread };
    }
    coder.scales = scales;
    let targets = truths
        .iter()
        .zip(coder.each_scale())
        .map(|(truth, scale)| (truth - scale.centre) / scale.spread);
    let targets = Vec::from_iter(targets);
    imitate(coder, &film.frames, (&frames, &targets), 0.003, random);
    Ok(())
}
