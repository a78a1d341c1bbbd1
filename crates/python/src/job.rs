//! The commands, as `latentfem._job` describes them.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::mpsc;

use latentfem::{Arrays, Data, Destination, Error, Files, Options, Outcome, Problem, SavedRun};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::attend::{InputError, attend, explained, raised};
use crate::run::Held;

/// Name, shape, type, bytes, and any names of the axes.
type Labelled = (String, Vec<usize>, String, PyBackedBytes, Option<Vec<String>>);

#[derive(FromPyObject)]
pub enum Given {
    Arrays(Vec<Labelled>),
    File(PathBuf),
}

#[derive(FromPyObject)]
pub struct Statement {
    text: String,
    name: String,
    folder: PathBuf,
    settings: Vec<String>,
    /// With no name, for the one table that is observed.
    data: Vec<(Option<String>, Given)>,
}

/// The run that a job follows.
#[derive(FromPyObject)]
enum Earlier {
    Files(Held),
    Folder(PathBuf),
}

#[derive(FromPyObject)]
pub struct Job {
    command: String,
    statement: Statement,
    run: Option<Earlier>,
    until: Option<String>,
    seed: u64,
    draws: u32,
    threads: Option<NonZeroUsize>,
    device: String,
    out: Option<PathBuf>,
    force: bool,
}

impl Given {
    pub fn data(self, table: Option<&str>) -> Result<Data, latentfem_data::Error> {
        match self {
            Self::File(path) => Ok(Data::File(path)),
            Self::Arrays(arrays) => {
                let empty = Arrays::new(format!("<{}>", table.unwrap_or("data")));
                let add = |all: Arrays, (name, shape, kind, bytes, axes): Labelled| {
                    all.with_bytes(&name, &shape, &kind, bytes).map(|all| all.along(axes))
                };
                arrays.into_iter().try_fold(empty, add).map(Data::Memory)
            }
        }
    }
}

impl Statement {
    fn problem(self, run: Option<&SavedRun>) -> PyResult<Problem> {
        let problem = Problem::from_text(&self.text, &self.folder).named(&self.name);
        self.applied(problem, run)
    }

    /// Gives a problem its settings and data.
    fn applied(self, problem: Problem, run: Option<&SavedRun>) -> PyResult<Problem> {
        let mut problem = self.settings.into_iter().fold(problem, Problem::set);
        for (table, given) in self.data {
            let data = given.data(table.as_deref()).map_err(raised)?;
            problem = match table {
                Some(table) => problem.with_data(table, data),
                None => problem
                    .clone()
                    .with_readings(data, run)
                    .map_err(|error| explained(&problem, error))?,
            };
        }
        Ok(problem)
    }

    pub fn ask<T: Send + 'static>(
        self,
        py: Python,
        question: fn(&Problem) -> Result<T, Error>,
    ) -> PyResult<T> {
        let problem = self.problem(None)?;
        attend(py, None, None, move || {
            question(&problem).map_err(|error| explained(&problem, error))
        })
    }
}

impl Earlier {
    fn open(self, destination: Option<&mut Destination>) -> Result<SavedRun, Error> {
        match (self, destination) {
            (Self::Files(files), _) => SavedRun::from_files(&Files(files)),
            (Self::Folder(folder), Some(destination)) => destination.follow(folder),
            (Self::Folder(folder), None) => SavedRun::open(folder),
        }
    }
}

impl Job {
    fn solve(self, destination: Option<&mut Destination>, options: &Options) -> PyResult<Outcome> {
        if self.command == "example" {
            return self.example(destination.as_deref(), options);
        }
        let run = self.run.map(|run| run.open(destination)).transpose().map_err(raised)?;
        let problem = &self.statement.problem(run.as_ref())?;
        let until = run.as_ref().zip(self.until).map(|(run, until)| run.time(&until));
        let until = until.transpose().map_err(raised)?;
        let outcome = match (&self.command[..], &run) {
            ("predict", Some(run)) => latentfem::predict(run, problem, until, options),
            ("update", Some(run)) => latentfem::update(run, problem, until, options),
            ("simulate", _) => latentfem::simulate(problem, options),
            _ => latentfem::fit(problem, options),
        };
        outcome.map_err(|error| explained(problem, error))
    }

    fn example(self, destination: Option<&Destination>, options: &Options) -> PyResult<Outcome> {
        let example = latentfem::examples::find(&self.statement.name).map_err(raised)?;
        let temporary = tempfile::tempdir()?;
        let folder = destination.map_or(temporary.path().into(), Destination::staging);
        let problem = example.write(&folder, options).map_err(raised)?;
        let problem = &self.statement.applied(problem, None)?;
        let outcome = match destination {
            Some(destination) => example.run_staged(problem, destination, options),
            None => example.run(problem, options),
        };
        outcome.map_err(|error| explained(problem, error))
    }
}

/// The run's files. `spare` is the checkpoint of a job that has no `out`.
#[pyfunction]
pub fn perform(
    py: Python,
    job: Job,
    spare: PathBuf,
    shows_progress: bool,
    listener: Option<Bound<PyAny>>,
) -> PyResult<BTreeMap<String, Vec<u8>>> {
    let (sender, news) = mpsc::channel();
    let mut destination =
        job.out.as_ref().map(|out| Destination::new(out, job.force)).transpose().map_err(raised)?;
    let checkpoint = destination.as_ref().map_or(spare, Destination::checkpoint);
    let options = Options {
        seed: job.seed,
        device: job.device.parse().map_err(|error: Error| raised(error))?,
        draws: job.draws as usize,
        progress: shows_progress,
        listener: listener.is_some().then_some(sender),
        checkpoint: Some(checkpoint.clone()),
        scratch: destination.as_ref().map(Destination::scratch),
    };
    attend(py, job.threads, listener.map(|listener| (news, listener)), move || {
        let files = job.solve(destination.as_mut(), &options)?.files().map_err(raised)?;
        match destination {
            Some(destination) => files.save(destination).map_err(raised)?,
            // Most runs have none.
            None => drop(std::fs::remove_file(checkpoint)),
        }
        Ok(files.0)
    })
}

#[pyfunction]
pub fn check(py: Python, statement: Statement) -> PyResult<String> {
    statement.ask(py, latentfem::check)
}

#[pyfunction]
pub fn examples() -> Vec<(&'static str, &'static str)> {
    latentfem::examples::ALL.iter().map(|example| (example.name, example.about())).collect()
}

#[pyfunction]
pub fn read_text(path: PathBuf) -> PyResult<String> {
    latentfem_data::read_text(&path).map_err(raised)
}

/// A JSON value as TOML: a whole file, or else on one line.
#[pyfunction]
pub fn to_toml(json: &str, is_file: bool) -> PyResult<String> {
    match serde_json::from_str(json) {
        Ok(toml::Value::Table(table)) if is_file => Ok(table.to_string()),
        Ok(value) => Ok(value.to_string()),
        Err(_) => {
            Err(InputError::new_err("a problem holds no None, NaN or infinity; leave that key out"))
        }
    }
}
