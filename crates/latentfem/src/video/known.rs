//! An encoder's first lesson and its last correction, from frames that show a known start.
//!
//! The first codes are some bent function of the field. A linear equation still finds its constants
//! from those, but a non-linear one takes the bend for other constants.

use latentfem_kalman::Wanted;
use latentfem_kalman::approximate::Kind;
use latentfem_lang::Kinds;
use latentfem_lang::schema::{Network, Scheme};

use super::aim::imitate;
use super::bend::Bend;
use super::calibrate::KNOWN;
use super::coder::{Coder, Scale};
use super::{Footage, Guess};
use crate::error::Result;
use crate::input::{Record, Study};
use crate::linalg::{mean, variance};
use crate::options::Random;
use crate::resolution::Resolution;
use crate::statespace::{Choice, Moments, StateSpace, is_dear};

const MOST_RUNS: usize = 64;

/// What the starts and the equation alone say of these records' readings. In space the means are
/// those of a finer mesh and step, or the scheme's error would pass for the truth.
pub(super) fn unaided(
    study: &Study,
    records: &[Record],
    unknowns: &[f64],
    resolution: Resolution,
) -> Result<Vec<Moments>> {
    let unread = Vec::from_iter(records.iter().map(|record| record.hiding(|_, _| true)));
    let estimate = |choice, resolution, variances| {
        StateSpace::under(choice, study, &study.evidence.channels, &unread, resolution)?
            .estimate(unknowns, &Wanted { probes: &[], smoothed: false, variances })
    };
    let mut priors = estimate(Choice::of(study, resolution.cells), resolution, true)?;
    if !study.problem().axes.is_empty() {
        let stable = Resolution { scheme: Scheme::CrankNicolson, ..resolution };
        let directions = Resolution::directions(study).into_iter();
        let finer = directions.fold(stable, |own, direction| own.refined(direction, 2));
        let paths = estimate(Choice::plain(Kind::LowRank { rank: 1 }), finer, false)?;
        for (prior, path) in priors.iter_mut().zip(paths) {
            prior.reading_means = path.reading_means;
        }
    }
    Ok(priors)
}

/// First frames, and each of their latent values as the start gives it, or NaN.
struct Starts {
    frames: Vec<usize>,
    truths: Vec<f64>,
    /// For each argument of `decode`, the [code, truth] of those that are known.
    pairs: Vec<Vec<[f64; 2]>>,
}

/// None unless training goes in lessons, which meet few starts, and the encoder reads each place
/// alike, so that what it learns from the starts holds for other shapes.
fn starts(footage: Footage, coder: &Coder, guess: &Guess) -> Result<Option<Starts>> {
    let Footage { study, film, reel } = footage;
    if coder.design.network != Network::Mesh || !is_dear(study, guess.resolution.cells) {
        return Ok(None);
    }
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
        return Ok(None);
    }
    let priors = unaided(study, &firsts, &guess.values(), guess.resolution)?;
    let mut truths = vec![];
    for (record, prior) in firsts.iter().zip(&priors) {
        let latent = (0..record.values.len()).filter(|&i| reel.is_latent(record.channels[i]));
        truths.extend(latent.zip(coder.each_scale()).map(|(i, scale)| {
            let is_known = prior.reading_variances[i] < (KNOWN * scale.spread).powi(2)
                && !record.values[i].is_nan();
            if is_known { prior.reading_means[i] } else { f64::NAN }
        }));
    }
    let (codes, depth) = (coder.encode(&film.frames, &frames)?, coder.design.depth);
    let pairs = Vec::from_iter((0..depth).map(|value| {
        let pairs = codes.iter().zip(&truths).skip(value).step_by(depth);
        Vec::from_iter(pairs.filter(|pair| !pair.1.is_nan()).map(|(&code, &truth)| [code, truth]))
    }));
    // A start that is flat, or unknown, teaches nothing.
    let teaches = |(pairs, scale): (&Vec<_>, &Scale)| {
        let (_, [of_codes, of_truths], agreement) = moments(pairs);
        agreement * agreement > 0.25 * of_codes * of_truths
            && of_truths > (KNOWN * scale.spread).powi(2)
    };
    Ok(pairs.iter().zip(&coder.scales).all(teaches).then_some(Starts { frames, truths, pairs }))
}

/// The means, the variances and the covariance.
fn moments(pairs: &[[f64; 2]]) -> ([f64; 2], [f64; 2], f64) {
    let sides = [0, 1].map(|side| pairs.iter().map(move |pair| pair[side]));
    let means = sides.clone().map(mean);
    let products = pairs.iter().map(|[a, b]| (a - means[0]) * (b - means[1]));
    (means, sides.map(variance), mean(products))
}

pub(super) fn teach(
    footage: Footage,
    coder: &mut Coder,
    guess: &Guess,
    random: &mut Random,
) -> Result<()> {
    let Some(Starts { frames, truths, pairs }) = starts(footage, coder, guess)? else {
        return Ok(());
    };
    // A straight line comes first, for it also holds beyond the values that the starts show.
    for (scale, pairs) in coder.scales.iter_mut().zip(&pairs) {
        let ([code, truth], [of_codes, _], agreement) = moments(pairs);
        let slope = agreement / of_codes;
        *scale =
            Scale { centre: truth + slope * (scale.centre - code), spread: slope * scale.spread };
    }
    let targets = truths.iter().zip(coder.each_scale()).map(|(&truth, scale)| scale.inner(truth));
    let targets = Vec::from_iter(targets);
    imitate(coder, &footage.film.frames, (&frames, &targets), 0.003, random);
    Ok(())
}

/// Makes the trained encoder's codes agree with the starts again.
pub(super) fn straighten(footage: Footage, coder: &mut Coder, guess: &Guess) -> Result<()> {
    let Some(Starts { pairs, .. }) = starts(footage, coder, guess)? else { return Ok(()) };
    let bend = |(pairs, scale): (&Vec<[f64; 2]>, &Scale)| {
        Bend::through(pairs.iter().map(|pair| pair.map(|value| scale.inner(value))).collect())
    };
    coder.bends = pairs.iter().zip(&coder.scales).map(bend).collect();
    Ok(())
}
