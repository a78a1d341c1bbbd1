//! `update`: new rows joined to a saved run, from the filter's state at its end.

use indexmap::IndexMap;
use toml::Value;

use crate::error::{Error, Fault, Result};
use crate::fit::{Fitted, conclude};
use crate::infer::Inference;
use crate::input::{Evidence, Needs, Record, Study};
use crate::output::{Grid, Request, Timer};
use crate::predict::check_until;
use crate::{Options, Outcome, Problem, SavedRun, Warning};

/// Adds the rows that a run has not seen, with its parameters frozen, and forecasts to `until`.
///
/// The tables that `problem` mentions are read, or else all of the run's own, and each may hold
/// only new rows or all rows so far. The results are at the new rows, and equal those of one pass
/// over the whole record.
pub fn update(
    run: &SavedRun,
    problem: &Problem,
    until: Option<f64>,
    options: &Options,
) -> Result<Outcome> {
    let _gpu = options.device.claim()?;
    let (timer, recent) = (Timer::start(), &run.ending.recent);
    let names = Some(problem.tables()?).filter(|names| !names.is_empty());
    let names = names.unwrap_or_else(|| recent.files.keys().cloned().collect());
    let problem = problem.following(run.open_ended()?, run);
    let study = Study::read(&problem, Needs::Sequel(recent, &names))?;
    study.refuse_networks()?;
    let Study { table, evidence, hashes, .. } = study;
    Sequel { run, table, fresh: evidence, hashes }.solve(until, timer, options)
}

/// Rows that follow a run, with the problem that they are read under.
pub(crate) struct Sequel<'a> {
    pub run: &'a SavedRun,
    pub table: toml::Table,
    pub fresh: Evidence,
    pub hashes: IndexMap<String, String>,
}

impl SavedRun {
    /// The run's problem with no end in time, and with its files where they were last read.
    pub(crate) fn open_ended(&self) -> Result<toml::Table> {
        if self.trained.is_some() {
            let message = "only sensor runs can be updated; give a video's new clips to `predict`";
            return Err(Fault::Unsuited(message).at_key(&["data"]));
        }
        if self.networks.is_some() {
            let message = "a neural run cannot be updated; fit anew, or use the finite elements";
            return Err(Fault::Unsuited(message).at_key(&["method", "engine"]));
        }
        let mut table = Value::Table(self.table()?);
        if let Some(end) =
            table.get_mut("domain").and_then(|domain| domain.get_mut("t")?.get_mut(1))
        {
            *end = 1e300.into();
        }
        for (name, path) in &self.ending.recent.files {
            let file = table.get_mut("data").and_then(|data| data.get_mut(name)?.get_mut("file"));
            file.into_iter().for_each(|file| *file = path.clone().into());
        }
        Ok(table.try_into().expect("it is a table"))
    }
}

impl Sequel<'_> {
    pub fn solve(
        mut self,
        until: Option<f64>,
        mut timer: Timer,
        options: &Options,
    ) -> Result<Outcome> {
        let run = self.run;
        let (posterior, resolution) = (run.posterior.clone(), run.resolution);
        let (checks, warnings) = (Default::default(), run.warnings.clone());
        let mut inference = Inference { posterior, resolution, checks, warnings };
        let evidence = self.joined(&mut inference)?;
        let start = evidence.records.iter().map(|record| record.start).fold(f64::MAX, f64::min);
        keep_later_outputs(&mut self.table, start);
        let study = Study { hashes: self.hashes, ..Study::restore(self.table, evidence)? };
        check_same_model(run, &study)?;
        inference.resolution = resolution.unless_stated(&study);
        check_until(&study, until)?;
        study.check_inputs(&study.evidence.records)?;
        let study = crate::guard::screened(study, Some(&run.ending), &mut inference)?;
        timer.lap("read");
        let fitted =
            Fitted { command: "update", study, inference, trained: None, until, suspects: None };
        let mut outcome = conclude(fitted, timer, options)?;
        let next = outcome.run.as_mut().expect("a fit gives a run");
        next.ending.follow(&run.ending);
        // Those about these rows would pile up.
        next.warnings.clone_from(&run.warnings);
        Ok(outcome)
    }

    /// The rows that the run has not seen, each record starting from a state that it has.
    fn joined(&self, inference: &mut Inference) -> Result<Evidence> {
        let ending = &self.run.ending;
        let records: Vec<Record> =
            self.fresh.records.iter().map(|own| ending.unseen(own)).collect();
        if records.iter().all(|record| record.times.is_empty()) {
            return Err(Error::NothingNew(records[0].start));
        }
        let Evidence { additions, bridged, .. } = ending.recent.with_records(vec![]);
        let mut evidence = Evidence { additions, bridged, ..self.fresh.with_records(records) };
        if evidence.records.iter().any(|record| record.readings_before(record.start) > 0) {
            self.rewind(&mut evidence, inference)?;
        }
        for record in evidence.records.iter_mut().filter(|record| record.times.is_empty()) {
            record.push(record.start, []);
        }
        Ok(evidence)
    }

    /// Starts the records that have late readings from before those, within the run's own rows.
    fn rewind(&self, evidence: &mut Evidence, inference: &mut Inference) -> Result<()> {
        let (run, saved) = (self.run, self.run.evidence()?);
        let study = &run.study(run.table()?, saved.with_records(vec![]))?;
        let (posterior, resolution, grid) = (&run.posterior, run.resolution, &Grid::default());
        let request = Request { study, posterior, resolution, grid, until: None };
        for (record, own) in evidence.records.iter_mut().zip(&saved.records) {
            if record.readings_before(record.start) == 0 {
                continue;
            }
            let cut = own.times.partition_point(|&time| time < record.times[0]);
            let mut rest = own.stretch(cut..own.times.len());
            if cut > 0 {
                rest.carried = request.ends(&[own.stretch(0..cut)])?.remove(0).into();
            }
            if let lost @ 1.. = record.readings_before(rest.start) {
                let message = format!(
                    "{lost} readings from before t = {} came too late and were left out; give all \
                     the rows to `predict` to use them",
                    rest.start
                );
                inference.warnings.push(Warning::new("late-readings", message));
            }
            *record = rest.merged(record);
        }
        for input in &mut evidence.inputs {
            let whole = saved.inputs.iter().find(|whole| whole.series.name == input.series.name);
            *input = whole.and_then(|whole| whole.continued(input.runs())).unwrap_or(input.clone());
        }
        Ok(())
    }
}

/// Times that `output.t` lists before the new rows belong to the earlier run.
fn keep_later_outputs(table: &mut toml::Table, start: f64) {
    let Some(output) = table.get_mut("output").and_then(Value::as_table_mut) else { return };
    let is_later =
        |time: &Value| latentfem_lang::schema::number(time).is_none_or(|time| time > start);
    let mut later =
        output.remove("t").and_then(|times| times.as_array().cloned()).unwrap_or_default();
    later.retain(is_later);
    output.extend((!later.is_empty()).then(|| ("t".to_owned(), later.into())));
}

fn check_same_model(run: &SavedRun, study: &Study) -> Result<()> {
    if !study.is_timed() {
        let message = "a problem with no time cannot be updated; give all its rows to `predict`";
        return Err(Fault::Unsuited(message).at_key(&["fields"]));
    }
    let (unknowns, sensors) = study.names();
    let differs = |what: &str, own: &[String], other: &[String], key| {
        let [trained, given] = [own, other].map(|names| format!("{what} [{}]", names.join(", ")));
        if own == other { Ok(()) } else { Err(Fault::Differs { trained, given }.at_key(&[key])) }
    };
    differs("the sensors", &run.sensors, &sensors, "data")?;
    differs("the unknowns", &run.unknowns, &unknowns, "parameters")
}
