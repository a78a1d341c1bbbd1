//! `predict`: a fitted run applied to other data, or carried on in time.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use latentfem_lang::Unknown;
use toml::Value;

use crate::error::{Error, Fault, Result};
use crate::fit::{Fitted, conclude};
use crate::infer::{Inference, Posterior, infer};
use crate::input::{Evidence, Needs, Study};
use crate::output::Timer;
use crate::video::Trained;
use crate::{Options, Outcome, Problem, SavedRun};

impl SavedRun {
    /// The time on the run's clock that a number or a date stands for.
    pub fn time(&self, text: &str) -> Result<f64> {
        let dated = || Some(latentfem_data::seconds_of(text)? - self.ending.recent.origin?);
        text.trim().parse().ok().or_else(dated).ok_or_else(|| Error::NoTime(text.into()))
    }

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
        // In discrete time, the last row's input drives the first step of the forecast.
        let early = f64::from(read.problem().discrete) * self.resolution.dt / 2.0;
        let mut inputs = saved.inputs.clone();
        for planned in read.evidence.inputs {
            match inputs.iter_mut().find(|own| own.series.name == planned.series.name) {
                Some(own) => *own = own.followed_by(planned, &saved.records, early),
                None => inputs.push(planned),
            }
        }
        self.study(read.table, Evidence { inputs, ..saved.clone() }).map(Some)
    }

    /// A study whose laws are not the run's, with those holding only after the readings.
    fn keeping_the_past(&self, ahead: Study) -> Result<Study> {
        let (mut table, fitted) = (ahead.table.clone(), self.table()?);
        if let (Some(Value::Table(own)), Some(Value::Table(fitted))) =
            (table.get_mut("parameters"), fitted.get("parameters"))
        {
            own.extend(fitted.clone());
        }
        for (name, field) in
            table.get_mut("fields").and_then(Value::as_table_mut).into_iter().flatten()
        {
            for key in ["equation", "boundary"] {
                let law = fitted.get("fields").and_then(|all| all.get(name)?.get(key));
                field
                    .as_table_mut()
                    .zip(law)
                    .map(|(field, law)| field.insert(key.into(), law.clone()));
            }
        }
        if table == ahead.table {
            return Ok(ahead);
        }
        let past = self.study(table, ahead.evidence.clone())?;
        if laws(&past) == laws(&ahead) {
            return Ok(ahead);
        }
        let names = past.names().0;
        if let Some(new) = ahead.problem().unknowns.iter().find(|own| !names.contains(&own.name)) {
            return Err(unfitted(new));
        }
        Ok(Study { ahead: Some(ahead.into()), ..past })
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

/// Numbers that tell one problem's equations and boundaries from another's.
fn laws(study: &Study) -> Vec<u64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let value = |symbol| 1.0 + hasher.hash_one(symbol) as f64 / u64::MAX as f64;
    study.problem().terms().map(|term| term.fingerprint(&value).to_bits()).collect()
}

fn unfitted(unknown: &Unknown) -> Error {
    let (trained, given) = (format!("no unknown `{}`", unknown.name), "one".into());
    Fault::Differs { trained, given }.at(&unknown.place)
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
/// that states only the inputs of the forecast. Changed equations, boundaries and inputs then hold
/// from the last reading on.
pub fn predict(
    run: &SavedRun,
    problem: &Problem,
    until: Option<f64>,
    options: &Options,
) -> Result<Outcome> {
    options.on_device(|options| apply(run, problem, until, options))
}

fn apply(
    run: &SavedRun,
    problem: &Problem,
    until: Option<f64>,
    options: &Options,
) -> Result<Outcome> {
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
    if is_planned {
        study = crate::guard::screened_plan(study, &mut warnings)?;
    }
    let mut checks = serde_json::Map::new();
    if data.is_none() && until.is_some() {
        study = run.keeping_the_past(study)?;
        let ahead = study.ahead.iter();
        checks.extend(ahead.map(|own| ("forecast_problem".into(), serde_json::json!(own.table))));
    }
    timer.lap("read");

    let mut sources = vec![];
    for unknown in &study.problem().unknowns {
        sources.push(run.unknowns.iter().position(|name| *name == unknown.name));
        if sources.last() == Some(&None) && !unknown.prior.is_noise() {
            return Err(unfitted(unknown));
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
    let mut inference = Inference { posterior, resolution, checks, warnings };
    if data.is_some() && study.film.is_none() {
        study = crate::guard::screened(study, None, &mut inference)?;
    }
    timer.lap("infer");
    let fitted = Fitted { command: "predict", study, inference, trained, until, suspects: None };
    let mut outcome = conclude(fitted, timer, options)?;
    if let Some(next) = outcome.run.as_mut().filter(|_| data.is_none()) {
        next.ending.follow(&run.ending);
    }
    Ok(outcome)
}
