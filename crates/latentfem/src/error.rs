//! What can go wrong, and whether the input or the computation is to blame.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use latentfem_lang::Place;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something about one key of the problem file.
    #[error("{place}: {fault}")]
    At { place: Place, fault: Box<Fault> },
    #[error("{}: {source}", .path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{0}")]
    ProblemFile(#[from] latentfem_data::Error),
    #[error("cannot write {}: {source}{}", .path.display(), remedy(.source))]
    Write { path: PathBuf, source: std::io::Error },
    #[error("{} exists already; choose another folder, or replace it with --force", .0.display())]
    Exists(PathBuf),
    #[error("{} is a file; give a folder for the results", .0.display())]
    NotAFolder(PathBuf),
    #[error("{} is not a whole latentfem run ({reason}); give a folder that `fit` wrote", .path.display())]
    NotARun { path: PathBuf, reason: String },
    #[error("{} has format {found}, which is newer than this program; upgrade latentfem", .path.display())]
    NewerFormat { path: PathBuf, found: u64 },
    #[error("there is no example `{name}`; {choices}")]
    NoExample { name: String, choices: String },
    #[error("there is no device `{0}`; choose auto, cpu or gpu")]
    NoDevice(String),
    #[error("--until {until} is not after the last reading, at t = {last}; give a later time")]
    Until { until: f64, last: f64 },
    #[error(
        "`{0}` is no time of this run; give a number, or if its data had timestamps a date such as \"2026-05-21 06:00\""
    )]
    NoTime(String),
    #[error("there is nothing new after t = {}, where the run ends; give later rows, within domain.t", time(*.0))]
    NothingNew(f64),
    #[error("`{name}` is not a sensor with a fixed place or an input; {choices}")]
    NoSensor { name: String, choices: String },
    #[error("{name} {fault}")]
    Matrix { name: &'static str, fault: String },
    #[error("{0}")]
    Filter(#[from] latentfem_kalman::Error),
    #[error("{0}")]
    Step(#[from] latentfem_fem::Failure),
    #[error("the filter's estimate is no longer finite at t = {}; shorten method.dt, narrow the priors, or add `noise()` to the equations", time(*.0))]
    FilterLost(f64),
    #[error("no values of the unknowns that were tried give a finite likelihood: {0}")]
    NoStart(Box<Error>),
    #[error("the sampler failed: {0}; narrow the priors, or leave method.posterior unset")]
    Sampler(String),
    #[error("training diverged in epoch {0}; lower method.video.learning_rate")]
    Diverged(usize),
    #[error("{0}")]
    Training(latentfem_pinn::Error),
    #[error("{0}")]
    Network(#[from] latentfem_nn::Error),
    #[error("{0}")]
    Report(#[from] latentfem_report::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Language(#[from] latentfem_lang::Fault),
    #[error("{0}")]
    Elements(#[from] latentfem_fem::Fault),
    #[error("{0}")]
    Networks(#[from] latentfem_pinn::Fault),
    #[error("{0}")]
    Data(#[from] latentfem_data::Error),
    #[error("{}: {fault}", .file.display())]
    Mesh { file: PathBuf, fault: latentfem_fem::MeshFault },
    #[error("{} has no column `{name}`; {choices}", .file.display())]
    NoColumn { file: PathBuf, name: String, choices: String },
    #[error("{} has no time column; name it with rename.t = \"header\", or set `dt`; its columns are {headers}", .file.display())]
    NoTime { file: PathBuf, headers: String },
    #[error("{} line {line} has a reading but no {coordinate}; fill it in or remove the row", .file.display())]
    Blank { file: PathBuf, line: usize, coordinate: String },
    #[error("`{0}` has no value, or lacks one for some run; fill it in")]
    EmptyInput(String),
    #[error(
        "`{0}` has several values for one run and time; give its table a `t` or `run` column \
             and no more than one coordinate"
    )]
    AmbiguousInput(String),
    #[error("`{name}` is known from t = {} to {}, but is needed from {} to {}; give it for those \
             times. A forecast takes its future values with --set data.{table}.file=FILE, a \
             table of later times and of each input's column",
             time(.known[0]), time(.known[1]), time(.needed[0]), time(.needed[1]))]
    Uncovered { name: String, table: String, known: [f64; 2], needed: [f64; 2] },
    #[error(
        "the runs `{0}` and `{1}` are spelt almost alike; spell one run one way, or rename the other"
    )]
    RunSpelling(String, String),
    #[error("the data have {0} runs, so this table needs a `run` column")]
    NoRunColumn(usize),
    #[error(
        "run `{label}` is not among the {count} clips; number the runs from 0, or use the clips' names"
    )]
    UnknownRun { label: String, count: usize },
    #[error(
        "there are no readings to fit; add a [data.NAME] table with `observe`, check domain.t, \
             or use `simulate`"
    )]
    NoReadings,
    #[error("several tables are observed ({0}); give the data under their tables' names")]
    WhichTable(String),
    #[error("the frames have no times; set `dt` to the time between them")]
    NoFrameTimes,
    #[error(
        "a problem can hold one video, as its table's only column: observe.frames = \"decode(...)\""
    )]
    OneVideo,
    #[error("{0}")]
    Unsuited(&'static str),
    #[error(
        "the run was trained on {trained} and this problem has {given}; make them agree, or fit anew"
    )]
    Differs { trained: String, given: String },
    #[error("this needs a span of time; set domain.t = [start, end]")]
    NoSpan,
    #[error(
        "`simulate` has no data from which to work out `noise()`; give its level, as in noise(0.1)"
    )]
    UnknownNoise,
    #[error("{value} lies outside [{low}, {high}]; keep within the domain")]
    OutsideDomain { value: f64, low: f64, high: f64 },
    #[error(
        "this needs about {} GB of memory and {available:.1} GB is free; raise method.dt, \
         ask for fewer results or draws, or on a mesh lower method.cells",
        latentfem_report::number(*.needed, 3)
    )]
    Memory { needed: f64, available: f64 },
    #[error(
        "explicit Euler is unstable at dt = {0}: errors would grow a millionfold; lower method.dt \
             or use crank-nicolson"
    )]
    Unstable(f64),
    #[error(
        "a dense filter on {states} states would hold {needed:.1} GB for each covariance; leave this \
         key out, use `low-rank` or `ensemble`, or lower method.cells"
    )]
    DenseFilter { states: usize, needed: f64 },
    #[error(
        "these equations do not determine the field; look for one that repeats another, and in a \
         steady problem fix the value somewhere"
    )]
    Singular,
    #[error(
        "the exact readings contradict each other or the model; add `+ noise()` to each sensor"
    )]
    Contradiction,
    #[error(
        "a coefficient, start or noise level is not a finite number; look for a division by zero or \
             the root of a negative"
    )]
    NotFinite,
}

fn remedy(failure: &std::io::Error) -> &'static str {
    match failure.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "; free some space, or choose another disk"
        }
        _ => "",
    }
}

fn time(value: f64) -> String {
    latentfem_report::number(value, 10)
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Fault {
    pub fn at(self, place: &Place) -> Error {
        Error::At { place: place.clone(), fault: Box::new(self) }
    }

    pub fn at_key(self, key: &[&str]) -> Error {
        self.at(&Place::of(key))
    }
}

impl Error {
    /// 2 if the input is wrong, 1 if the computation failed.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::NoStart(cause) => cause.exit_status(),
            Self::Write { .. }
            | Self::Filter(_)
            | Self::FilterLost(_)
            | Self::Step(_)
            | Self::Sampler(_)
            | Self::Diverged(_)
            | Self::Training(_)
            | Self::Network(latentfem_nn::Error::Gpu(_))
            | Self::Report(_) => 1,
            _ => 2,
        }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |source| Self::Read { path: path.into(), source }
    }

    pub(crate) fn not_a_run<E: ToString>(folder: &Path, name: &str) -> impl Fn(E) -> Self {
        move |cause| Self::NotARun {
            path: folder.into(),
            reason: format!("{name}: {}", cause.to_string()),
        }
    }

    pub(crate) fn writing<E: Into<std::io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        |source| Self::Write { path: path.into(), source: source.into() }
    }
}

impl From<latentfem_lang::Error> for Error {
    fn from(error: latentfem_lang::Error) -> Self {
        Fault::Language(*error.fault).at(&error.place)
    }
}

impl From<Box<latentfem_fem::Error>> for Error {
    fn from(error: Box<latentfem_fem::Error>) -> Self {
        Fault::Elements(error.fault).at(&error.place)
    }
}
