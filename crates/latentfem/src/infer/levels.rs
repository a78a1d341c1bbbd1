//! A size for each unknown noise level, in the problem's own units.

use latentfem_kalman::Wanted;
use latentfem_lang::Prior;

use super::Coordinates;
use crate::error::Result;
use crate::input::{Channel, Record, Study};
use crate::linalg::{mean, variance};
use crate::resolution::Resolution;
use crate::statespace::{Choice, StateSpace};

/// The stops over which a noise may build up: under the exact filter, and where chaos may swell it.
const HORIZONS: [usize; 2] = [100, 5];

/// For each unknown that is a noise level, the value at which that noise alone would give the
/// readings it reaches this standard deviation.
pub(crate) fn levels(
    study: &Study,
    channels: &[Channel],
    records: &[Record],
    resolution: Resolution,
    sd: f64,
) -> Result<Vec<f64>> {
    let unknowns = &study.problem().unknowns;
    let is_level = |index: &usize| unknowns[*index].prior == Prior::NoiseLevel;
    let mut levels = vec![1.0; unknowns.len()];
    let Some(longest) = records.iter().max_by_key(|record| record.values.len()) else {
        return Ok(levels);
    };
    if !(0..unknowns.len()).any(|index| is_level(&index)) {
        return Ok(levels);
    }
    let choice = Choice::of(study, resolution.cells).tangent();
    let horizon = HORIZONS[usize::from(choice != Choice::Exact)];
    let mut unread = longest.stretch(0..longest.times.len().min(horizon));
    unread.values.fill(f64::NAN);
    let unseen = longest.times.len().min(HORIZONS[0]) as f64 / unread.times.len() as f64;
    let space = StateSpace::under(choice, study, channels, &[unread], resolution)?;
    let spread = |noisy: Option<(usize, f64)>| {
        let mut values = Coordinates::typical(study.problem());
        (0..values.len()).filter(is_level).for_each(|index| values[index] = 0.0);
        noisy.into_iter().for_each(|(index, level)| values[index] = level);
        let moments = space
            .estimate(&values, &Wanted { probes: &[], smoothed: false, variances: true })?
            .remove(0);
        let totals = moments.reading_variances.iter().zip(&moments.reading_noises);
        Ok::<Vec<f64>, crate::Error>(totals.map(|(signal, noise)| signal + noise).collect())
    };
    let quiet = match spread(None) {
        // The middle of the priors may be where a non-linear equation blows up.
        Err(_) if choice != Choice::Exact => return Ok(vec![sd; unknowns.len()]),
        found => found?,
    };
    for index in (0..unknowns.len()).filter(is_level) {
        // So loud that nothing else in the model hides it, in any units.
        const LOUD: f64 = 1e20;
        let added =
            spread(Some((index, LOUD)))?.into_iter().zip(&quiet).map(|(loud, quiet)| loud - quiet);
        let added = mean(added.filter(|&added| added > 0.0));
        // A noise in the equations builds up as a random walk does, over the stops that were left out.
        let added = added * if unknowns[index].is_in_equation() { unseen } else { 1.0 };
        levels[index] = if added > 0.0 { sd * LOUD / added.sqrt() } else { sd };
    }
    Ok(levels)
}

/// How much the readings vary: within each sensor if they do, and else across them.
pub(crate) fn spread_of_readings(records: &[Record], channels: usize) -> f64 {
    let mut sums = vec![(0.0, 0.0); channels];
    let readings = records.iter().flat_map(Record::readings).filter(|reading| !reading.2.is_nan());
    for (_, channel, value) in readings.clone() {
        sums[channel] = (sums[channel].0 + value, sums[channel].1 + 1.0);
    }
    let within = readings
        .clone()
        .map(|(_, channel, value)| (value - sums[channel].0 / sums[channel].1).powi(2));
    let values = readings.map(|reading| reading.2);
    let candidates =
        [mean(within), variance(values.clone()), mean(values.map(|value| value * value))];
    candidates.into_iter().find(|&square| square > 1e-20 * candidates[2]).unwrap_or(1.0).sqrt()
}
