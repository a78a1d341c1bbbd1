//! Values of the constants under which other fields fit the readings, as a frequency's aliases do.
//!
//! A network finds the smoothest such field and cannot be led to the others. With time alone the
//! filter is cheap enough to scan the priors for them.

use rayon::prelude::*;

use crate::Options;
use crate::infer::{FIRST_CELLS, Posterior, RULED_OUT, Trial, Values, physical};
use crate::input::Study;
use crate::options::Purpose;
use crate::resolution::Resolution;
use crate::statespace::expense;

const MOST_CONSTANTS: usize = 4;
const MOST_READINGS: usize = 500;
/// In seconds, by the count of its arithmetic.
const DEAREST_PASS: f64 = 5e-3;
/// Of a pass, roughly.
const STEPS: usize = 2048;
const SCANNED: usize = 256;
const CLIMBED: usize = 16;

/// The same problem for the filter, if that takes it and is quick.
fn filtered(study: &Study) -> Option<Trial> {
    if !study.problem().axes.is_empty() || study.evidence.readings() > MOST_READINGS {
        return None;
    }
    let mut table = study.table.clone();
    table.remove("method");
    let study = Study::restore(table, study.evidence.clone()).ok()?;
    let first = Resolution::first(&study, &study.evidence.records, FIRST_CELLS);
    // An alias turns at least half way round between two readings.
    let parts = (STEPS / study.evidence.readings().max(1)).clamp(8, 128);
    let resolution = Resolution { dt: first.dt / parts as f64, ..first };
    let is_quick = expense(&study, resolution, &study.evidence.records) <= DEAREST_PASS;
    is_quick.then(|| Trial::new(study, resolution, &Values::new()).ok())?
}

/// Stretches the posterior over any such answers that lie well outside it, and gives the best.
pub(super) fn allow_for(
    study: &Study,
    posterior: &mut Posterior,
    options: &Options,
) -> Option<Vec<f64>> {
    let trial = filtered(study)?;
    let (objective, coordinates) = (trial.objective(), &trial.coordinates);
    let mut open = physical(&trial.study, coordinates);
    open.retain(|&i| !coordinates.free[i].1.is_free());
    if !(1..=MOST_CONSTANTS).contains(&open.len()) {
        return None;
    }
    let names = study.problem().unknowns.iter().map(|unknown| unknown.name.clone());
    let found = trial.point_of(&names.zip(posterior.estimate.iter().copied()).collect());
    let random = &mut options.random(Purpose::Starts, 0);
    let mut starts = objective.scan(&found, &open, SCANNED, random).ok()?;
    starts.truncate(CLIMBED);
    let mut peaks: Vec<_> =
        starts.into_par_iter().map(|start| objective.approach(start, 25, |_, _| false)).collect();
    peaks.sort_by(|a, b| b.0.value.total_cmp(&a.0.value));
    let (least, own) = (peaks[0].0.value - RULED_OUT, posterior.intervals.clone());
    let mut best = None;
    for (peak, axes) in peaks.into_iter().filter(|own| own.0.value > least) {
        let values = coordinates.values(&peak.point);
        let is_apart = |index: usize| {
            own[index]
                .is_some_and(|[low, high]| (values[index] - low.midpoint(high)).abs() > high - low)
        };
        if let Some(axes) = axes
            && open.iter().any(|&i| is_apart(coordinates.free[i].0))
        {
            posterior.allow_for(Posterior::gaussian(coordinates, &peak.point, &axes, &[], random));
            best.get_or_insert(values);
        }
    }
    best
}
