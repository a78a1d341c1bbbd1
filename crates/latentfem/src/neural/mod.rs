//! The neural engine's part in each command.

mod aliases;
mod results;
mod verdict;

use latentfem_lang::Kinds;
use latentfem_nn::Processor;
use latentfem_pinn::{Journal, Reading, Solution, Task};

use crate::checkpoint::Checkpoint;
use crate::error::{Error, Fault, Result};
use crate::infer::chains::{Density, Diagnostics};
use crate::input::{Needs, Study};
use crate::output::{Grid, Places, Timer};
use crate::progress::Stage;
use crate::resolution::check_memory;
use crate::{Options, Outcome, Problem, SavedRun};
use results::Results;

const SAMPLES: usize = 1024;

/// With the sampler's diagnostics, if Markov chains were run, and where the training was done.
type Trained = (Solution, Option<Diagnostics>, Processor);

/// A study in the terms that the networks take.
struct Setting<'a> {
    study: &'a Study,
    /// Where and when the fields are wanted.
    places: Places,
    times: Vec<f64>,
    span: Option<[f64; 2]>,
    /// Record after record, the missing ones too.
    all: Vec<Reading>,
    present: Vec<Reading>,
}

impl<'a> Setting<'a> {
    fn new(study: &'a Study, until: Option<f64>) -> Result<Self> {
        let refuse =
            |what, key| Err(Fault::from(latentfem_pinn::Fault::NeedsElements(what)).at_key(&[key]));
        if study.file.outline.is_some() {
            return refuse("a mesh", "domain");
        } else if study.has_video() {
            return refuse("a video to decode", "data");
        } else if study.file.output.filtered {
            return refuse("filtered estimates", "output");
        }
        let (evidence, grid, mut all) = (&study.evidence, Grid::requested(study)?, vec![]);
        for record in &evidence.records {
            all.extend(record.readings().map(|(stop, channel, value)| {
                let (channel, time) = (evidence.channels[channel], record.times[stop]);
                let place = channel.site().map(Option::unwrap_or_default);
                Reading { run: record.run, observation: channel.observation, place, time, value }
            }));
        }
        let start = evidence.records.iter().map(|record| record.start).fold(f64::MAX, f64::min);
        let has_start = study
            .problem()
            .components
            .iter()
            .any(|own| own.equation.is_some() && own.initial[0].is_some());
        if has_start && evidence.records.iter().any(|record| record.start != start) {
            let message = "the neural engine needs the runs to start together; count each one's times from its own start, or set domain.t";
            return Err(Fault::Unsuited(message).at_key(&["data"]));
        }
        let ends = evidence.records.iter().map(|record| record.end()).chain(until);
        let ends = ends
            .chain(study.problem().span.map(|span| span[1]))
            .chain(grid.t.iter().flatten().copied());
        let span = study.is_timed().then(|| [start, ends.fold(start, f64::max)]);
        if let Some([start, end]) = span {
            if start >= end {
                return Err(Fault::NoSpan.at_key(&["domain"]));
            }
            let whole =
                evidence.records.iter().map(|record| record.emptied().with_times(&[end], &[]).0);
            study.check_inputs(&Vec::from_iter(whole))?;
        }
        let present = all.iter().copied().filter(|reading| !reading.value.is_nan()).collect();
        let (places, times) = results::grid(study, grid, span);
        Ok(Self { study, places, times, span, all, present })
    }

    fn task(&self, options: &Options) -> Task<'_> {
        let (problem, settings) = (self.study.problem(), &self.study.method().neural);
        // With no readings, runs differ only by their inputs.
        let starts = problem.starts();
        let differ =
            problem.terms().chain(starts.map(|start| &start.expr)).any(|own| own.has(Kinds::RUN));
        Task {
            problem,
            span: self.span,
            runs: if differ || !self.present.is_empty() {
                self.study.evidence.records.len()
            } else {
                1
            },
            readings: &self.present,
            settings,
            samples: settings.samples.map_or(SAMPLES, |count| count.0).max(options.draws),
            seed: options.seed,
        }
    }

    fn train(&self, options: &Options) -> Result<Trained> {
        let plan = self.task(options).plan()?;
        check_memory(plan.memory() + self.memory(options))?;
        let (stage, mut failure, mut sampled) =
            (Stage::new(options, "training", None), None, Ok(None));
        let mut checkpoint =
            Checkpoint::new(self.study, options).with(&(self.span, self.present.len()));
        let journal = checkpoint.read().unwrap_or_default();
        let watcher = &mut |journal: &Journal, progress| {
            stage.show(0, progress);
            failure = checkpoint.write(journal).err();
            failure.is_none()
        };
        let chains = &mut |density: &latentfem_pinn::Density, count| {
            let log =
                &|position: &[f64]| Some(density.log(position)).filter(|own| own.0.is_finite());
            let chains = Density { size: density.size(), log }.sample(count, 9, options);
            let chains = chains.map_err(|error| sampled = Err(error)).ok()?;
            // Unknowns may swap their parts from chain to chain, which leaves the density the same.
            let trace = chains.draws.iter().map(|draw| density.log(draw).0).collect();
            sampled = Ok(Some(chains.diagnose([trace].into_iter())));
            Some(chains.draws)
        };
        let mut used = Processor::default();
        let choose = &mut |step, steps| {
            options.device.choose(step, steps).inspect(|chosen| used = chosen.clone())
        };
        let solution = plan.train(journal, watcher, chains, choose);
        let sampler = failure.map_or(sampled, Err)?;
        Ok((solution?, sampler, used))
    }
}

impl From<latentfem_pinn::Error> for Error {
    fn from(error: latentfem_pinn::Error) -> Self {
        match error {
            latentfem_pinn::Error::At { place, fault } => Fault::Networks(fault).at(&place),
            latentfem_pinn::Error::Processor(error) => error.into(),
            other => Self::Training(other),
        }
    }
}

/// The lines of `check` about the method.
pub(crate) fn describe(study: &Study) -> Result<Vec<String>> {
    let (setting, options) = (Setting::new(study, None)?, &Options::default());
    let plan = setting.task(options).plan()?;
    let memory = plan.memory() + setting.memory(options);
    check_memory(memory)?;
    let memory = format!("memory: up to about {:.0} MB", memory / 1e6 + 10.0);
    Ok(["engine: neural".into()].into_iter().chain(plan.describe()).chain([memory]).collect())
}

/// `simulate` and `fit`, which differ only in whether the study has readings.
pub(crate) fn solve(
    command: &'static str,
    study: Study,
    until: Option<f64>,
    mut timer: Timer,
    options: &Options,
) -> Result<Outcome> {
    let setting = Setting::new(&study, until)?;
    timer.lap("read");
    let trained = setting.train(options)?;
    timer.lap("train");
    let mut results = Results::new(&setting, &trained.0, options)?;
    results.judge(&study, &trained.0, options);
    Ok(results.outcome(command, study, trained, timer, options))
}

/// The networks at other places, or beside other readings. Beyond their span they are trained anew.
pub(crate) fn predict(
    run: &SavedRun,
    solution: &Solution,
    problem: &Problem,
    until: Option<f64>,
    options: &Options,
) -> Result<Outcome> {
    let (mut timer, saved, given) = (Timer::start(), run.table()?, problem.table()?);
    let mut defaults = saved.clone();
    if until.is_some() {
        defaults
            .get_mut("output")
            .and_then(toml::Value::as_table_mut)
            .map(|output| output.remove("t"));
    }
    let problem = problem.with_defaults(defaults);
    let table = problem.table()?;
    let differs = |key: &&&str| table.get(**key) != saved.get(**key);
    if let Some(key) = ["domain", "parameters", "random", "fields"].iter().find(differs) {
        return Err(Fault::Unsuited(
            "the networks solve only the problem that they were fitted to; fit this one anew",
        )
        .at_key(&[key]));
    }
    let has_data = given.contains_key("data");
    let study = match has_data {
        true => Study::read(&problem, Needs::Readings(None))?,
        false => run.study(table, run.evidence()?.clone())?,
    };
    if !study.is_neural() {
        return Err(Fault::Unsuited("this run is of the neural engine; fit anew to change it")
            .at_key(&["method", "engine"]));
    }
    crate::predict::check_until(&study, until)?;
    let setting = Setting::new(&study, until)?;
    let goes_on =
        setting.span.zip(solution.span()).is_some_and(|(wanted, known)| wanted[1] > known[1]);
    let models = |table: &toml::Table| {
        let tables = table.get("data").and_then(toml::Value::as_table).into_iter().flatten();
        Vec::from_iter(tables.map(|(_, own)| own.get("observe").cloned()))
    };
    let same_sensors = models(&study.table) == models(&saved);
    if has_data
        && (goes_on || !same_sensors || !study.evidence.inputs.is_empty() || solution.runs() > 1)
    {
        let message = "the networks take new readings only of the same sensors, within their span, and with no inputs or runs of their own; fit anew";
        return Err(Fault::Unsuited(message).at_key(&["data"]));
    }
    if goes_on {
        return solve("predict", study, until, timer, options);
    }
    timer.lap("read");
    let mut results = Results::new(&setting, solution, options)?;
    results.recall(run);
    Ok(results.outcome(
        "predict",
        study,
        (solution.clone(), None, Processor::default()),
        timer,
        options,
    ))
}
