//! `predict`: a fitted run applied to other data, or carried on in time.

use crate::error::{Error, Fault, Result};
use crate::fit::{Fitted, conclude};
use crate::infer::{Inference, Posterior, infer};
use crate::input::{Evidence, Needs, Study};
use crate::output::Timer;
use crate::video::Trained;
use crate::{Options, Outcome, Problem, SavedRun};

impl SavedRun {
    /// The run's own study, with these inputs and settings.
    pub(crate) fn study(&self, table: toml::Table, evidence: Evidence) -> Result<Study> {
        Ok(Study { hashes: self.hashes.clone(), ..Study::restore(table, evidence)? })
    }

    /// The run's study with its inputs carried on, if the problem's tables state only those.
    fn with_future_inputs(&self, problem: &Problem) -> Result<Option<Study>> {
        let (saved, names) = (self.evidence()?, problem.tables()?);
        let problem = problem.following(self.table()?, self);
        let read = Study::read(&problem, Needs::Sequel(saved, &names))?;
        let is_read = |input: &crate::input::Input| names.iter().any(|name| name == input.table());
        if read.film.is_some() || read.evidence.readings() > 0 || !read.drivers().any(is_read) {
            return Ok(None);
        }
        self.study(read.table, Evidence { inputs: read.evidence.inputs, ..saved.clone() }).map(Some)
    }

    /// What a problem with data of its own need not repeat: all but the output, the span of time
    /// and the data tables that it does not mention.
    fn defaults(&self, given: &toml::Value) -> Result<toml::Table> {
        let mut table = self.table()?;
        table.remove("output");
        if let Some(data) = table.get_mut("data").and_then(toml::Value::as_table_mut) {
            data.retain(|name, _| {
                given.get(name).is_some_and(|table| table.get("observe").is_none())
            });
        }
        if let Some(domain) = table.get_mut("domain").and_then(toml::Value::as_table_mut) {
            domain.remove("t");
        }
        Ok(table)
    }
}

pub(crate) fn check_until(study: &Study, until: Option<f64>) -> Result<()> {
    let last = study.evidence.records.iter().map(|record| record.end()).fold(f64::MIN, f64::max);
    match until.filter(|&until| !(until > last && until.is_finite())) {
        _ if until.is_some() && !study.is_timed() => {
            Err(Fault::Unsuited("this problem has no time; remove --until").at_key(&["fields"]))
        }
        Some(until) => Err(Error::Until { until, last }),
        None => Ok(()),
    }
}

/// Applies a run, with its weights and parameters frozen, to a problem's data and start, and
/// carries it on to `until`. The run keeps its own readings if the problem has no `[data]`, or if
/// that states only the inputs of the forecast.
pub fn predict(
    run: &SavedRun,
    problem: &Problem,
    until: Option<f64>,
    options: &Options,
) -> Result<Outcome> {
    let _gpu = options.device.claim()?;
    if let Some(networks) = &run.networks {
        return crate::neural::predict(run, networks, problem, until, options);
    }
    let mut timer = Timer::start();
    let mut data = problem.table()?.remove("data");
    let mut trained = run.trained.clone();
    // Tables that cannot follow the run may still stand alone.
    let ahead = data.as_ref().and(until).and_then(|_| run.with_future_inputs(problem).ok()?);
    data = data.filter(|_| ahead.is_none());
    let is_planned = ahead.is_some();
    let mut study = match (&data, ahead) {
        (_, Some(study)) => study,
        (Some(data), _) => {
            let framing = trained.as_ref().map(Trained::framing);
            Study::read(&problem.following(run.defaults(data)?, run), Needs::Readings(framing))?
                .adding(&run.ending.recent.additions)?
        }
        _ => {
            let problem = problem.following(run.table()?, run);
            let mesh = problem.mesh()?.map(|mesh| mesh.0);
            run.study(problem.table()?, Evidence { mesh, ..run.evidence()?.clone() })?
        }
    };
    study.refuse_networks()?;
    let mut warnings = run.warnings.clone();
    if let Some(trained) = &mut trained {
        trained.place(&study, options)?;
    }
    match &trained {
        Some(trained) if study.film.is_some() => warnings.extend(trained.encode(&mut study)?),
        None if study.film.is_some() => {
            let (trained, given) = ("no video".into(), "one".into());
            return Err(Fault::Differs { trained, given }.at_key(&["data"]));
        }
        _ if data.is_some() => trained = None,
        _ => {}
    }
    check_until(&study, until)?;
    timer.lap("read");

    let mut sources = vec![];
    for unknown in &study.problem().unknowns {
        sources.push(run.unknowns.iter().position(|name| *name == unknown.name));
        if sources.last() == Some(&None) && !unknown.prior.is_noise() {
            let (trained, given) = (format!("no unknown `{}`", unknown.name), "one".into());
            return Err(Fault::Differs { trained, given }.at(&unknown.place));
        }
    }
    let fixed: Vec<_> =
        sources.iter().map(|source| source.map(|source| run.posterior.estimate[source])).collect();
    let fresh = if fixed.contains(&None) {
        infer(&study, &fixed, options)?.posterior
    } else {
        Posterior::default()
    };
    let resolution = run.resolution.unless_stated(&study);
    let posterior = run.posterior.rearranged(&sources, &fresh);
    let mut inference = Inference { posterior, resolution, checks: Default::default(), warnings };
    if data.is_some() && study.film.is_none() {
        study = crate::guard::screened(study, None, &mut inference)?;
    } else if is_planned {
        study = crate::guard::screened_plan(study, &mut inference)?;
    }
    timer.lap("infer");
    let fitted = Fitted { command: "predict", study, inference, trained, until };
    let mut outcome = conclude(fitted, timer, options)?;
    if let Some(next) = outcome.run.as_mut().filter(|_| data.is_none()) {
        next.ending.follow(&run.ending);
    }
    Ok(outcome)
}
