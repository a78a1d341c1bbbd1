//! `predict`: a fitted run applied to other data, or carried on in time.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Fault, Result};
use crate::fit::{Fitted, conclude};
use crate::infer::{Inference, Posterior, infer};
use crate::input::{Evidence, Needs, Study};
use crate::output::{FORMAT, STATE, SUMMARY, Timer, WEIGHTS, write_file};
use crate::resolution::Resolution;
use crate::video::Trained;
use crate::{Options, Outcome, Problem, Warning};

/// All that `predict` needs of a fit. It holds the readings, so it works without the data files.
#[derive(Serialize, Deserialize)]
pub struct SavedRun {
    /// As TOML.
    problem: String,
    evidence: Evidence,
    hashes: IndexMap<String, String>,
    /// The names of the unknowns.
    unknowns: Vec<String>,
    posterior: Posterior,
    resolution: Resolution,
    warnings: Vec<Warning>,
    trained: Option<Trained>,
}

impl SavedRun {
    pub(crate) fn new(study: Study, inference: Inference, trained: Option<Trained>) -> Self {
        let unknowns =
            study.problem().unknowns.iter().map(|unknown| unknown.name.clone()).collect();
        let (
            Study { table, evidence, hashes, .. },
            Inference { posterior, resolution, warnings, .. },
        ) = (study, inference);
        Self {
            problem: table.to_string(),
            evidence,
            hashes,
            unknowns,
            posterior,
            resolution,
            warnings,
            trained,
        }
    }

    /// Reads a folder that `fit` or `predict` wrote.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let broken = |name: &str, reason: &dyn ToString| Error::NotARun {
            path: folder.into(),
            reason: format!("{name}: {}", reason.to_string()),
        };
        let open = |name| {
            File::open(folder.join(name)).map(BufReader::new).map_err(|error| broken(name, &error))
        };
        let summary: serde_json::Value =
            serde_json::from_reader(open(SUMMARY)?).map_err(|error| broken(SUMMARY, &error))?;
        match summary["format"].as_u64() {
            Some(FORMAT) => {}
            Some(found) if found > FORMAT => {
                return Err(Error::NewerFormat { path: folder.into(), found });
            }
            _ => return Err(broken(SUMMARY, &"it has no format")),
        }
        let mut run: Self =
            rmp_serde::from_read(open(STATE)?).map_err(|error| broken(STATE, &error))?;
        if let Some(trained) = &mut run.trained {
            let weights =
                std::fs::read(folder.join(WEIGHTS)).map_err(|error| broken(WEIGHTS, &error))?;
            trained.load(&weights).map_err(|error| broken(WEIGHTS, &error))?;
        }
        Ok(run)
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        if let Some(trained) = &self.trained {
            let weights = trained.weights()?;
            write_file(folder, WEIGHTS, |file| file.write_all(&weights))?;
        }
        write_file(folder, STATE, |file| {
            rmp_serde::encode::write_named(file, self).map_err(std::io::Error::other)
        })
    }

    fn table(&self) -> Result<toml::Table> {
        Problem::from_text(&self.problem, "").table()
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

/// Applies a run, with its weights and parameters frozen, to a problem's data and start, and
/// carries it on to `until`. A problem that has no `[data]` of its own keeps the run's readings.
pub fn predict(
    run: &SavedRun,
    problem: &Problem,
    until: Option<f64>,
    options: &Options,
) -> Result<Outcome> {
    let mut timer = Timer::start();
    let data = problem.table()?.remove("data");
    let mut trained = run.trained.clone();
    let mut study = match &data {
        Some(data) => {
            let framing = trained.as_ref().map(Trained::framing);
            Study::read(&problem.with_defaults(run.defaults(data)?), Needs::Readings(framing))?
                .adding(&run.evidence.additions)?
        }
        None => {
            let table = problem.with_defaults(run.table()?).table()?;
            Study { hashes: run.hashes.clone(), ..Study::restore(table, run.evidence.clone())? }
        }
    };
    match &trained {
        Some(trained) if study.film.is_some() => trained.encode(&mut study)?,
        None if study.film.is_some() => {
            let (trained, given) = ("no video".into(), "one".into());
            return Err(Fault::Differs { trained, given }.at_key(&["data"]));
        }
        _ if data.is_some() => trained = None,
        _ => {}
    }
    let last = study.evidence.records.iter().map(|record| record.end()).fold(f64::MIN, f64::max);
    if let Some(until) =
        until.filter(|&until| !(until > last && until.is_finite() && study.is_timed()))
    {
        return Err(Error::Until { until, last });
    }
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
    let method = study.method();
    let resolution = Resolution {
        cells: method.cells.map_or(run.resolution.cells, |cells| cells.0),
        dt: method.dt.map_or(run.resolution.dt, |dt| dt.0),
        scheme: method.scheme.unwrap_or_default(),
    };
    let posterior = run.posterior.rearranged(&sources, &fresh);
    let mut inference = Inference {
        posterior,
        resolution,
        checks: Default::default(),
        warnings: run.warnings.clone(),
    };
    if data.is_some() && study.film.is_none() {
        study = crate::guard::screened(study, &mut inference)?;
    }
    timer.lap("infer");
    conclude(Fitted { command: "predict", study, inference, trained, until }, timer, options)
}
