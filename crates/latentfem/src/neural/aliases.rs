//! Values of the constants under which other fields fit the readings, as a frequency's aliases do.
//!
//! A network finds the smoothest such field and cannot be led to the others, so the filter seeks them.

use crate::Options;
use crate::infer::{FIRST_CELLS, Posterior, RULED_OUT, Trial, Values, physical};
use crate::input::Study;
use crate::options::Purpose;
use crate::resolution::Resolution;

/// The same problem for the filter, if it has time alone and the filter takes it.
fn filtered(study: &Study) -> Option<Trial> {
    let mut table = study.problem().axes.is_empty().then(|| study.table.clone())?;
    table.remove("method");
    let study = Study::restore(table, study.evidence.clone()).ok()?;
    let first = Resolution::first(&study, &study.evidence.records, FIRST_CELLS);
    Trial::new(study, first, &Values::new()).ok()
}

/// Stretches the posterior over any such answers that lie well outside it, and gives the best.
pub(super) fn allow_for(
    study: &Study,
    posterior: &mut Posterior,
    options: &Options,
) -> Option<Vec<f64>> {
    let mut trial = filtered(study)?;
    let names = study.problem().unknowns.iter().map(|unknown| unknown.name.clone());
    trial.settle(trial.point_of(&names.zip(posterior.estimate.iter().copied()).collect()));
    let (trial, modes) = trial.aliases(options)?;
    let (coordinates, random) = (&trial.coordinates, &mut options.random(Purpose::Starts, 0));
    let (least, own) = (modes[0].0.value - RULED_OUT, posterior.intervals.clone());
    let mut best = None;
    for (peak, axes) in modes.into_iter().filter(|own| own.0.value > least) {
        let values = coordinates.values(&peak.point);
        let is_apart = |index: usize| {
            own[index]
                .is_some_and(|[low, high]| (values[index] - low.midpoint(high)).abs() > high - low)
        };
        if let Some(axes) = axes
            && physical(&trial.study, coordinates).iter().any(|&i| is_apart(coordinates.free[i].0))
        {
            posterior.allow_for(Posterior::gaussian(coordinates, &peak.point, &axes, &[], random));
            best.get_or_insert(values);
        }
    }
    best
}
