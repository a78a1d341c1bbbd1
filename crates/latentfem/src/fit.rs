//! `fit`: the fields and the unknowns, given the data.

use crate::SavedRun;
use crate::checks::folds::Fold;
use crate::error::{Fault, Result};
use crate::infer::{Coordinates, FIRST_CELLS, Inference, Posterior};
use crate::input::{Needs, Study};
use crate::output::{Estimates, Findings, Grid, Lead, Request, Timer, page};
use crate::progress::Stage;
use crate::resolution::Resolution;
use crate::statespace::Choice;
use crate::video::{self, Trained};
use crate::{Options, Outcome, Problem, Summary, checks, guard};

/// Infers the fields and the unknown parameters from the problem's data.
pub fn fit(problem: &Problem, options: &Options) -> Result<Outcome> {
    options.on_device(|options| {
        let timer = Timer::start();
        let mut study = Study::read(problem, Needs::Readings(None))?;
        let fold = Fold::hide(&mut study)?;
        let mut outcome = solve(study, timer, options)?;
        fold.into_iter().for_each(|fold| fold.score(&mut outcome));
        Ok(outcome)
    })
}

fn solve(mut study: Study, mut timer: Timer, options: &Options) -> Result<Outcome> {
    if study.is_neural() {
        return crate::neural::solve("fit", study, None, timer, options);
    }
    study.evidence.seed = options.seed;
    check_ready(&study)?;
    timer.lap("read");
    let mut suspects = None;
    let (inference, trained) = if study.film.is_some() {
        let (mut inference, trained) = video::fit(&mut study, options, &mut timer)?;
        inference.warnings.extend(inference.posterior.at_bounds(study.problem()));
        (inference, Some(trained))
    } else {
        let (clean, inference, kept) = guard::fit(study, options)?;
        (study, suspects) = (clean, Some(kept));
        (inference, None)
    };
    timer.lap("infer");
    let fitted = Fitted { command: "fit", study, inference, trained, until: None, suspects };
    conclude(fitted, timer, options)
}

/// Finds, before any work, what would stop a study from being fitted.
pub(crate) fn check_ready(study: &Study) -> Result<()> {
    let records = &study.evidence.records;
    let has_frames = study.film.is_some() && records.iter().any(|record| !record.times.is_empty());
    if study.evidence.readings() == 0 && !has_frames {
        return Err(Fault::NoReadings.at_key(&["data"]));
    }
    study.check_inputs(records)?;
    let posterior = &Posterior::exactly(Coordinates::typical(study.problem()));
    study.system().check_inflow(&posterior.estimate, records[0].start)?;
    let resolution = Resolution::first(study, records, FIRST_CELLS);
    Choice::of(study, resolution.cells).check(study, resolution.cells)?;
    Request { study, posterior, resolution, grid: &Grid::requested(study)?, until: None }
        .check_memory()
}

/// A study whose unknowns and networks are settled.
pub(crate) struct Fitted {
    pub command: &'static str,
    pub study: Study,
    pub inference: Inference,
    pub trained: Option<Trained>,
    pub until: Option<f64>,
    /// Those that a fit to sensors has kept. Such a fit alone is checked.
    pub suspects: Option<guard::Suspects>,
}

/// Smooths the fields and gathers the results.
pub(crate) fn conclude(fitted: Fitted, mut timer: Timer, options: &Options) -> Result<Outcome> {
    let Fitted { command, study, mut inference, mut trained, until, suspects } = fitted;
    let stage = Stage::new(options, "smoothing", None);
    let (posterior, resolution, grid) =
        (&inference.posterior, inference.resolution, &Grid::requested(&study)?);
    let request = Request { study: &study, posterior, resolution, grid, until };
    let Estimates { mut fields, predictions, log_likelihood, ends, residuals, lost } =
        request.estimate(options)?;
    let (mut findings, mut animation) = (Findings::default(), None);
    if let Some(trained) = &trained {
        trained.widen(&mut fields, options);
        (findings, animation) = trained.illustrate(&request, &fields, &predictions)?;
    }
    drop(stage);
    timer.lap("smooth");
    let (filter, dropped) = Choice::of(&study, resolution.cells).report(&study, lost);
    inference.checks.insert("filter".into(), filter);
    inference.warnings.retain(|warning| warning.code != "variance-dropped");
    inference.warnings.extend(dropped);
    if let Some(suspects) = suspects {
        let _stage = Stage::new(options, "checking", None);
        guard::name_suspects(suspects, &study, &mut inference, &residuals)?;
        findings.checks = checks::run(&study, &mut inference, log_likelihood, &residuals)?;
        timer.lap("check");
    }
    let summary = Summary::new(command, &study, &inference, timer, options);
    let mut summary = Summary { log_likelihood: Some(log_likelihood), ..summary };
    let used = trained.as_mut().map(Trained::release).unwrap_or_default();
    summary.note_device(options.device, &used);
    let predictions = predictions.has_sensors().then_some(predictions);
    let page = page(&study, &summary, &fields, predictions.as_ref(), Lead::Posterior, findings);
    let run = Some(SavedRun::new(study, inference, trained, ends));
    Ok(Outcome { summary, fields, predictions, page, animation, run })
}
