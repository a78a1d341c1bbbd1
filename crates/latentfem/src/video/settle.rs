//! The constants and their intervals, from the trained encoder's readings.

use latentfem_lang::Prior;

use super::coder::Coder;
use super::gauge::Gauge;
use super::refine::{Aim, Refined, refine};
use super::{Footage, Guess, cost, knob};
use crate::Options;
use crate::error::Result;
use crate::infer::{Posterior, physical};
use crate::input::Record;
use crate::options::Purpose;
use crate::resolution::Resolution;

/// The cost of one gradient. More readings would not narrow the intervals, which the encoder's and
/// the scheme's errors then set.
const BUDGET: f64 = 0.04;

pub(super) fn settle(
    footage: Footage,
    coder: &mut Coder,
    guess: &Guess,
    options: &Options,
) -> Result<(Posterior, Resolution)> {
    let (study, trained) = (footage.study, guess.values());
    let unknowns = &study.problem().unknowns;
    let is_learned =
        |unknown: &latentfem_lang::Unknown| matches!(unknown.prior, Prior::Learn { .. });
    if unknowns.is_empty()
        || unknowns.len() > super::gauge::MOST_LEARNED && unknowns.iter().all(is_learned)
    {
        return Ok((Posterior::exactly(trained), guess.resolution));
    }
    let mut records = cost::affordable(study, guess.resolution, BUDGET);
    for record in &mut records {
        footage.reel.encode(record, coder, footage.film);
        *record = Record::present(record);
    }
    let signs = vec![
        1.0;
        if coder.design.is_geometric() && knob("regauge", 1.0) > 0.0 {
            coder.scales.len()
        } else {
            0
        }
    ];
    let gauge = Gauge::new(footage, &records, guess, &coder.scales, &signs)?;
    let before = gauge.point(&trained);
    let peak = gauge.objective(&gauge.space(guess.resolution)?).climb(&before, 4)?;
    let mut constants = physical(&gauge.study, &gauge.coordinates);
    constants.retain(|&coordinate| coordinate < gauge.own());
    // The encoder was shaped by the constants of training, so it may be off by as much as they were.
    let drift = |coordinate: usize| {
        if constants.contains(&coordinate) {
            peak.point[coordinate] - before[coordinate]
        } else {
            0.0
        }
    };
    let drift: Vec<f64> = (0..before.len()).map(drift).collect();
    if knob("verbose", 0.0) > 0.0 {
        eprintln!(
            "settle on {} records {:.5?} drift {drift:.5?}",
            records.len(),
            gauge.coordinates.values(&peak.point)
        );
    }
    let Refined { point, resolution, mut axes } =
        refine(&gauge, peak.point, guess.resolution, Aim::Intervals)?;
    axes.push(drift);
    gauge.apply(&point, &mut coder.scales);

    let mut posterior = Posterior::gaussian(
        &gauge.coordinates,
        &point,
        &axes,
        &constants,
        &mut options.random(Purpose::Posterior, 0),
    );
    let Posterior { estimate, intervals, scenarios, sample, .. } = &mut posterior;
    intervals.truncate(unknowns.len());
    let others = scenarios.iter_mut().map(|scenario| &mut scenario.1).chain(sample);
    others.chain([estimate]).for_each(|values| values.truncate(unknowns.len()));
    Ok((posterior, resolution))
}
