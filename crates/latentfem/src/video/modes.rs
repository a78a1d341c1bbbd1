//! Which of the things that change in a film obeys the equation.
//!
//! The largest change may be the light, the camera or a passer-by. So for each of many values of
//! the constants, the mixture of the film's features that the filter predicts best is found by an
//! eigenproblem. A harmonic is predicted as well as the motion itself, but tells less about the
//! rest of the picture, and so is passed over.

use faer::Mat;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::coder::Coder;
use super::pixels::Pixels;
use super::readings::frames_of;
use super::series::{bins, principal, recurring, series, standardised};
use super::{Footage, Guess, is_model_noise};
use crate::Options;
use crate::error::Result;
use crate::infer::physical;
use crate::input::Record;
use crate::linalg::{dot, eigen, mix, moved};
use crate::options::Purpose;
use crate::statespace::StateSpace;

const COMPONENTS: usize = 24;
const TRIALS: usize = 160;
/// The share of its variance by which a mixture may be mispredicted because no trial is exact.
const SLACK: f64 = 0.03;

/// For a `decode` of one value: the frames that these records read, and a first code for each.
pub(super) fn motion(
    footage: Footage,
    coder: &Coder,
    keypoints: &latentfem_nn::Network,
    records: &[Record],
    guess: &Guess,
    options: &Options,
) -> Result<Option<(Vec<usize>, Vec<f64>)>> {
    let Footage { study, film, reel } = footage;
    let (mut frames, mut unsensed) = (vec![], vec![]);
    for record in records {
        let latent = record.readings().filter(|reading| reel.channels.contains(&reading.1));
        let shots = frames_of(record, film).into_iter().zip(latent);
        frames.extend(shots.filter(|(_, reading)| !reading.2.is_nan()).map(|(frame, _)| frame));
        unsensed.push(record.hiding(|_, channel| !reel.channels.contains(&channel)).present());
    }
    if frames.len() < 12 {
        return Ok(None);
    }
    let points = keypoints.forward(frames.len(), coder.input(&film.frames, &frames));
    let points = series(&points, keypoints.output().len());
    // With too many features for the frames, some mixture would obey any equation.
    let mut parts = [standardised(&components(footage, coder, &frames)), standardised(&points)];
    parts.iter_mut().for_each(|part| part.truncate(frames.len() / 6));
    let features = standardised(&parts.concat());
    if features.is_empty() {
        return Ok(None);
    }

    // Readings of zero and of one show what the start, the sources and an offset would explain.
    let (scale, constants) = (coder.scales[0], [0.0, 1.0].map(|value| vec![value; frames.len()]));
    let mut runs = vec![];
    for series in constants.iter().chain(&features) {
        let (first, mut values) = (runs.len(), series.iter());
        runs.extend(unsensed.iter().cloned());
        let readings = runs[first..].iter_mut().flat_map(|record: &mut Record| &mut record.values);
        readings
            .zip(&mut values)
            .for_each(|(reading, value)| *reading = scale.centre + scale.spread * value);
    }
    let space = StateSpace::new(study, &study.evidence.channels, &runs, guess.resolution)?;
    let trial = |point: Vec<f64>| {
        let mut values = guess.coordinates.values(&point);
        // Less model noise makes the filter choosier about the frequency.
        let unknowns = values.iter_mut().zip(&study.problem().unknowns);
        unknowns.filter(|pair| is_model_noise(pair.1)).for_each(|(level, _)| *level *= 0.2);
        let filtered = space.filter(&values, &space.all()).ok()?;
        let errors = filtered.chunks(unsensed.len()).map(|records| {
            records
                .iter()
                .flat_map(|record| {
                    record
                        .errors
                        .iter()
                        .zip(&record.variances)
                        .map(|(error, variance)| error / variance.sqrt())
                })
                .collect()
        });
        let (misfit, weights) = best_predicted(errors.collect())?;
        let usual = filtered.iter().find_map(|record| record.variances.last())?;
        Some((
            misfit * usual / scale.spread.powi(2) / frames.len() as f64,
            mix(&features, &weights),
        ))
    };
    let trials: Vec<(f64, Vec<f64>)> =
        spread_through_priors(footage, guess, options).into_par_iter().filter_map(trial).collect();
    let least = trials.iter().fold(f64::INFINITY, |least, trial| trial.0.min(least));
    let candidates = trials.into_iter().filter(|trial| trial.0 <= 3.0 * least + SLACK);
    let best = candidates
        .map(|(_, code)| (recurring(&code, &features), code))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    Ok(best.map(|(_, code)| (frames, code)))
}

fn spread_through_priors(footage: Footage, guess: &Guess, options: &Options) -> Vec<Vec<f64>> {
    let (mut points, random) =
        (vec![guess.point.clone(); TRIALS], &mut options.random(Purpose::Starts, 1));
    for coordinate in physical(footage.study, &guess.coordinates) {
        points.shuffle(random);
        for (stratum, point) in points.iter_mut().enumerate() {
            point[coordinate] =
                guess.coordinates.free[coordinate].1.spread((stratum as f64 + 0.5) / TRIALS as f64);
        }
    }
    points.dedup();
    points
}

/// The frames' leading principal components, each as a series over the frames.
fn components(footage: Footage, coder: &Coder, frames: &[usize]) -> Vec<Vec<f64>> {
    let pictures = |list: &[usize]| {
        let mut values = vec![0.0; coder.design.frame().len() * list.len()];
        let pictures = values.chunks_mut(coder.design.frame().len()).enumerate();
        pictures
            .for_each(|(index, picture)| coder.input(&footage.film.frames, list)(index, picture));
        faer::MatRef::from_row_major_slice(&values, list.len(), coder.design.frame().len())
            .to_owned()
    };
    let sample: Mat<f32> = pictures(&super::pixels::spread_through(frames));
    let products = &sample * sample.transpose();
    let mut parts = eigen(sample.nrows(), |i, j| f64::from(products[(i, j)])).unwrap_or_default();
    parts.reverse();
    parts.retain(|part| part.0 > 1e-3);
    let weights = Mat::from_fn(sample.nrows(), parts.len().min(COMPONENTS), |i, k| {
        (parts[k].1[i] / parts[k].0.sqrt()) as f32
    });
    let directions = sample.transpose() * weights;
    let scores: Vec<Mat<f32>> =
        frames.chunks(200).map(|list| pictures(list) * &directions).collect();
    let series = |k: usize| {
        scores
            .iter()
            .flat_map(|scores| scores.col(k).iter().map(|&score| f64::from(score)))
            .collect()
    };
    (0..directions.ncols()).map(series).collect()
}

/// The least sum of squared errors of a unit mixture of the features, and that mixture. The errors
/// of the readings of zero and of one come first.
fn best_predicted(mut errors: Vec<Vec<f64>>) -> Option<(f64, Vec<f64>)> {
    let forced = errors[0].clone();
    errors[1..].iter_mut().for_each(|errors| *errors = moved(errors, &forced, -1.0));
    for nuisance in 0..2 {
        let (direction, size) =
            (errors[nuisance].clone(), dot(&errors[nuisance], &errors[nuisance]));
        for errors in errors[nuisance + 1..].iter_mut().filter(|_| size > 1e-12) {
            *errors = moved(errors, &direction, -dot(errors, &direction) / size);
        }
    }
    principal(&errors[2..]).into_iter().next()
}

/// The values of a frame that change mostly for other reasons than the code. Were they
/// reconstructed too, the code would be drawn to them.
pub(super) fn unrelated(pixels: Pixels, frames: &[usize], code: &[f64]) -> Vec<usize> {
    // For each value: the count, the sum, the sum of squares, and that of the bins' means.
    let mut totals = vec![[0.0; 4]; pixels.design.frame().len()];
    for bin in bins(code) {
        let mut sums = vec![[0.0; 3]; totals.len()];
        for frame in bin {
            for (sums, value) in
                sums.iter_mut().zip(pixels.frame(frames[frame])).filter(|pair| !pair.1.is_nan())
            {
                (0..).zip(sums).for_each(|(power, sum)| *sum += f64::from(value).powi(power));
            }
        }
        for (totals, [count, sum, squares]) in totals.iter_mut().zip(sums) {
            totals
                .iter_mut()
                .zip([count, sum, squares, sum * sum / count.max(1.0)])
                .for_each(|(total, part)| *total += part);
        }
    }
    let share = |&[count, sum, squares, between]: &[f64; 4]| {
        let level = sum * sum / count.max(1.0);
        (between - level) / (squares - level + 1e-6)
    };
    let least = 0.35 * totals.iter().map(share).fold(0.0, f64::max);
    (0..totals.len()).filter(|&index| share(&totals[index]) < least).collect()
}
