//! Keeps the physical constants clear of model error and bad readings.
//!
//! Suspect readings are set aside, the model is fitted to the rest on a thinned record, and it
//! gains the [`Additions`] that those readings call for. A model whose noise levels are all numbers
//! is fitted as written, and its suspects are only named, unless they are a logger's codes.

mod additions;
mod discord;
mod discrepancy;
mod inputs;
mod lone;
mod naming;
mod plain;
mod screen;
mod select;
mod suspects;

pub(crate) use additions::{Additions, Process, SensorId, is_added, without_losses};
pub(crate) use discrepancy::field_probe;
pub(crate) use screen::{is_sure_code, roughness};
pub(crate) use suspects::{Rejected, Suspects};

use crate::error::Result;
use crate::infer::{Inference, Ladder, MOST_FOR_CURVATURE, Role, Trial, Values, infer, roles};
use crate::input::{Ending, Study};
use crate::progress::Stage;
use crate::{Options, Warning};

/// Whether there is a noise to estimate, and something to guard. Named levels with no constant
/// beside them are a textbook exercise, which wants the textbook's answer.
fn is_wanted(study: &Study) -> bool {
    let (problem, roles) = (study.problem(), roles(study.problem()));
    let left_open = problem.unknowns.iter().any(|unknown| unknown.prior.is_noise());
    let mixed = roles.contains(&Role::Noise) && roles.iter().any(|&role| role != Role::Noise);
    (left_open || mixed)
        && roles.len() <= MOST_FOR_CURVATURE / 2
        && study.method().guard != Some(false)
}

/// The suspects that are left out, and those that are only named.
fn sorted(study: &Study, suspects: Suspects) -> (Suspects, Suspects) {
    let (all, codes) = (is_wanted(study), study.method().guard != Some(false));
    suspects.split(|value| all || codes && is_sure_code(value))
}

/// The inference, the study that it holds for (with its additions, and without bad readings), and
/// the suspects that are still in that study.
pub(crate) fn fit(study: Study, options: &Options) -> Result<(Study, Inference, Suspects)> {
    let study = study.bridged()?;
    let found = Suspects::find(&study.evidence);
    found.check_inputs(&study.evidence)?;
    let (mut left_out, mut kept) = sorted(&study, found);
    let (study, mut inference) = if is_wanted(&study) {
        let (mut clean, inference) = fit_guarded(&study, &mut left_out, options)?;
        clean.evidence.additions.ignored = left_out.failed_sensors(&study);
        (clean, inference)
    } else {
        let clean = left_out.taken_from(study)?;
        if !left_out.is_empty() {
            // An input without its codes has its other values in new places.
            kept = Suspects::find(&clean.evidence);
        }
        let inference = infer(&clean, &vec![None; clean.problem().unknowns.len()], options)?;
        (clean, inference)
    };
    left_out.report(&study, true, &mut inference);
    inference.warnings.extend(inputs::gaps(&study));
    Ok((study, inference, kept))
}

/// Names the suspects that a fit kept, unless it expects them. The records' `residuals`, if the
/// smoother gave them, spare a pass.
pub(crate) fn name_suspects(
    mut suspects: Suspects,
    study: &Study,
    inference: &mut Inference,
    residuals: &[Vec<f64>],
) -> Result<()> {
    match residuals.iter().all(Vec::is_empty) {
        true => suspects.review(study, inference)?,
        false => suspects.clear_unsurprising(residuals),
    }
    suspects.report(study, false, inference);
    Ok(())
}

/// Treats new readings as the fit treated its own. They may follow an `earlier` run's.
pub(crate) fn screened(
    study: Study,
    earlier: Option<&Ending>,
    inference: &mut Inference,
) -> Result<Study> {
    let study = study.bridged()?;
    let evidence = &study.evidence;
    let mut suspects = earlier.map_or_else(
        || Suspects::find(evidence),
        |earlier| Suspects::find_after(evidence, earlier),
    );
    let fit = |suspects: &Suspects| {
        let clean = suspects.without(&study)?;
        inference.judge(&clean, &clean.evidence.records)
    };
    if let Some(trusting) = suspects.trusting_inputs()
        && fit(&trusting)? > fit(&suspects)? - 3.0
    {
        suspects = trusting;
    }
    suspects.review(&study, inference)?;
    inference
        .warnings
        .retain(|warning| !["spike", "sentinel", "input-gap"].contains(&&warning.code[..]));
    inference.checks.remove(naming::LIST);
    let (left_out, named) = sorted(&study, suspects);
    named.report(&study, false, inference);
    left_out.report(&study, true, inference);
    let study = left_out.taken_from(study)?;
    inference.warnings.extend(inputs::gaps(&study));
    Ok(study)
}

/// A plan of future inputs may step and pulse as it likes, but a logger's code is no plan.
pub(crate) fn screened_plan(study: Study, all: &mut Vec<Warning>) -> Result<Study> {
    let (suspects, _) = Suspects::in_inputs(&study.evidence).split(is_sure_code);
    let (warnings, _) = suspects.describe(&study, true);
    all.extend(warnings);
    suspects.taken_from(study)
}

fn fit_guarded(
    study: &Study,
    suspects: &mut Suspects,
    options: &Options,
) -> Result<(Study, Inference)> {
    const ROUNDS: usize = 4;
    let _stage = Stage::new(options, "fitting", None);
    let as_written = |suspects: &Suspects| -> Result<Trial> {
        Ladder::new(&suspects.without(study)?).first(&Values::new(), options)
    };
    let mut trial = as_written(suspects)?;
    // A pulse in an input is real if the sensors respond to it.
    if let Some(trusting) = suspects.trusting_inputs()
        && let Ok(other) = as_written(&trusting)
        && other.peak.value > trial.peak.value + 3.0
    {
        (*suspects, trial) = (trusting, other);
    }
    let mut round = 0;
    let (trial, plain) = loop {
        let extended = extend(trial, &suspects.without(study)?, options)?;
        let plain =
            if extended.whiteness()?.is_adequate() { None } else { extended.plain(options)? };
        let (before, judge) = (suspects.count(), plain.as_ref().unwrap_or(&extended));
        let clean = suspects.without(study)?.adding(&judge.study.evidence.additions)?;
        suspects.clear_expected(&clean, Ladder::new(&clean).finest(judge), &judge.values())?;
        let many_cleared = 20 * (before - suspects.count()) > study.evidence.readings();
        round += 1;
        match if round < ROUNDS { judge.discordant()? } else { None } {
            Some(sensor) => suspects.add_discordant(&study.evidence, sensor),
            None if many_cleared && round < ROUNDS => {}
            None => break (extended, plain),
        }
        trial = as_written(suspects)?;
    };
    let clean = suspects.without(study)?;
    if let Some(plain) = plain {
        return trial.beside(plain, clean, options);
    }
    let shared = trial.shared_with_drift(options)?;
    let (is_shared, trial) = (shared.is_some(), shared.unwrap_or(trial));
    let clean = clean.adding(&trial.study.evidence.additions)?;
    let mut inference = Ladder::new(&clean).ascend(trial, true, options)?;
    if is_shared {
        lone::open_levels(clean.problem(), &mut inference.posterior);
    }
    Ok((inputs::with_noisy_boundaries(clean, &inference)?, inference))
}

/// Chooses the additions on the first rung, and again on all of the time that `clean` spans if a
/// sound beginning was deceptive.
fn extend(trial: Trial, clean: &Study, options: &Options) -> Result<Trial> {
    let (extended, ladder) = (trial.extended(options)?, Ladder::new(clean));
    match ladder.above(&extended).find(|&rung| !ladder.is_denser(rung)) {
        Some(rung) if extended.may_explore() && extended.whiteness()?.is_adequate() => {
            let whole = ladder.lift(&extended, rung)?;
            if whole.whiteness()?.is_adequate() { Ok(whole) } else { whole.extended(options) }
        }
        _ => Ok(extended),
    }
}

impl Suspects {
    fn without(&self, study: &Study) -> Result<Study> {
        study.with(self.removed_from(&study.evidence))?.bridged()
    }

    fn taken_from(&self, study: Study) -> Result<Study> {
        if self.is_empty() { Ok(study) } else { self.without(&study) }
    }

    /// Clears those that a finished fit expects.
    fn review(&mut self, study: &Study, inference: &Inference) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.clear_expected(
            &self.without(study)?,
            inference.resolution,
            &inference.posterior.estimate,
        )
    }
}
