//! `summary.json`.

use std::time::Instant;

use indexmap::IndexMap;
use latentfem_lang::schema::Element;
use latentfem_lang::{Expr, Kinds, Symbol};
use latentfem_report::number;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Places, Verdict};
use crate::Options;
use crate::infer::{Inference, Posterior};
use crate::input::Study;
use crate::linalg::quantile;
use crate::resolution::Resolution;

/// The version of the files in a run's folder.
pub(crate) const FORMAT: u64 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub format: u64,
    pub version: &'static str,
    pub command: &'static str,
    pub seed: u64,
    /// Where the networks ran: `cpu`, or `gpu` with its name.
    pub device: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    pub verdict: Verdict,
    /// The entries of `[parameters]` that depend on the unknowns, then the noise levels.
    pub parameters: IndexMap<String, Interval>,
    pub log_likelihood: Option<f64>,
    pub checks: Map<String, Value>,
    pub warnings: Vec<Warning>,
    /// The neural engine has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    /// Of the finite elements, where there is space.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub element: Option<Element>,
    /// Seconds spent on each stage.
    pub timing: IndexMap<&'static str, f64>,
    /// The runs' names, in the order of the run axis.
    pub runs: Option<Vec<String>>,
    /// The timestamp that is t = 0, in seconds since 1970.
    pub origin: Option<f64>,
    /// The problem file with its settings applied.
    pub problem: toml::Table,
    /// The SHA-256 of each data file.
    pub data: IndexMap<String, String>,
}

/// An estimate with its 95% interval: numbers, or nested lists for an array. A bound is null
/// where there is none.
#[derive(Clone, Debug, Serialize)]
pub struct Interval {
    pub estimate: Value,
    pub low: Value,
    pub high: Value,
    /// The places of the values, for a function of space.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub x: Option<Vec<f64>>,
    /// With further axes, the values are on the grid of `x`, `y` and `z`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub y: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub z: Option<Vec<f64>>,
    /// For a function of a field, its name and its values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Vec<f64>>,
}

impl Interval {
    /// From an estimate and its bounds.
    pub fn of<T: Into<Value>>(three: [T; 3]) -> Self {
        let [estimate, low, high] = three.map(Into::into);
        Self { estimate, low, high, x: None, y: None, z: None, of: None, at: None }
    }

    /// Whether it varies with the place or with a field.
    pub(super) fn is_function(&self) -> bool {
        self.x.is_some() || self.at.is_some()
    }

    /// A single number with its interval, in words.
    pub fn describe(&self) -> Option<String> {
        let [estimate, low, high] = self.texts()?;
        Some(if low.is_empty() { estimate } else { format!("{estimate} (95%: {low} to {high})") })
    }

    /// With enough digits to tell the bounds apart.
    pub(super) fn texts(&self) -> Option<[String; 3]> {
        let estimate = self.estimate.as_f64()?;
        let width = self.high.as_f64().zip(self.low.as_f64()).map(|(high, low)| high - low);
        let digits = width
            .filter(|&width| width > 0.0)
            .map_or(4.0, |width| (estimate.abs() / width).log10() + 2.5)
            .clamp(3.0, 9.0) as usize;
        let text = |value: &Value| value.as_f64().map_or_default(|value| number(value, digits));
        Some([&self.estimate, &self.low, &self.high].map(text))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    pub(crate) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

pub(crate) struct Timer {
    since: Instant,
    stages: IndexMap<&'static str, f64>,
}

impl Timer {
    pub fn start() -> Self {
        Self { since: Instant::now(), stages: IndexMap::new() }
    }

    /// Books the time since the last lap to a stage.
    pub fn lap(&mut self, stage: &'static str) {
        let since = std::mem::replace(&mut self.since, Instant::now());
        *self.stages.entry(stage).or_default() += (self.since - since).as_secs_f64();
    }
}

impl Summary {
    pub(crate) fn new(
        command: &'static str,
        study: &Study,
        inference: &Inference,
        timer: Timer,
        options: &Options,
    ) -> Self {
        let Inference { posterior, resolution, checks, warnings } = inference;
        let has_elements = !study.is_neural();
        let mut timing = timer.stages;
        timing.insert("total", timing.values().sum());
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            command,
            seed: options.seed,
            device: "cpu",
            adapter: None,
            parameters: parameters(study, posterior),
            log_likelihood: None,
            verdict: Verdict::new(command, study, checks, warnings),
            checks: checks.clone(),
            warnings: warnings.clone(),
            resolution: has_elements.then_some(*resolution),
            element: (has_elements && !study.problem().axes.is_empty())
                .then(|| study.system().element),
            timing,
            runs: study.evidence.runs.clone(),
            origin: study.evidence.origin,
            problem: study.table.clone(),
            data: study.hashes.clone(),
        }
    }
}

/// A parameter that is reported, as formulas of the unknowns.
pub(super) struct Reported {
    pub name: String,
    pub formulas: Vec<Expr>,
    pub shape: Vec<usize>,
    /// The places along each axis, for a function of space.
    axes: Vec<Vec<f64>>,
}

pub(super) fn reported(study: &Study) -> Vec<Reported> {
    /// Along each axis, by the number of axes.
    const CELLS: [usize; 4] = [0, 64, 24, 8];
    let (problem, mut reported) = (study.problem(), vec![]);
    for quantity in &problem.quantities {
        let in_space = quantity.values.iter().any(|value| value.has(Kinds::SPACE));
        let axes = problem.axes.iter().filter(|_| in_space);
        let axes = Vec::from_iter(axes.map(|axis| Places::along(axis, CELLS[problem.axes.len()])));
        let places = Places::grid(axes.clone());
        let locator =
            study.evidence.mesh.clone().filter(|_| in_space).map(latentfem_fem::Locator::new);
        let placed = |value: &Expr, point| {
            locator.as_ref().map_or_else(|| value.at_point(point), |own| own.at_point(value, point))
        };
        let at = |&point| quantity.values.iter().map(move |value| placed(value, point));
        let formulas = places.points.iter().flat_map(at).collect();
        let shape = [places.shape(), quantity.shape.clone()].concat();
        reported.push(Reported { name: quantity.name.clone(), formulas, shape, axes });
    }
    let levels =
        problem.unknowns.iter().enumerate().filter(|(_, unknown)| unknown.prior.is_noise());
    reported.extend(levels.map(|(index, unknown)| Reported {
        name: unknown.name.clone(),
        formulas: vec![Symbol::Unknown(index).into()],
        shape: vec![],
        axes: vec![],
    }));
    reported
}

fn parameters(study: &Study, posterior: &Posterior) -> IndexMap<String, Interval> {
    let estimate = |Reported { name, formulas, shape, axes }| {
        let [x, y, z] = [0, 1, 2].map(|axis| axes.get(axis).cloned());
        (name, Interval { x, y, z, ..interval(&formulas, &shape, posterior) })
    };
    reported(study).into_iter().map(estimate).collect()
}

/// A formula's value at these values of the unknowns.
pub(super) fn at(formula: &Expr, values: &[f64]) -> f64 {
    formula.given(values).number().unwrap_or(f64::NAN)
}

fn interval(formulas: &[Expr], shape: &[usize], posterior: &Posterior) -> Interval {
    let three = |formula: &Expr| {
        let [low, high] = match formula.symbol() {
            Some(Symbol::Unknown(index)) => posterior.intervals[index].unwrap_or([f64::NAN; 2]),
            _ => {
                let draws: Vec<f64> =
                    posterior.sample.iter().map(|draw| at(formula, draw)).collect();
                [0.025, 0.975].map(|share| quantile(draws.clone(), share))
            }
        };
        [at(formula, &posterior.estimate), low, high]
    };
    let items: Vec<[f64; 3]> = formulas.iter().map(three).collect();
    Interval::of([0, 1, 2].map(|which| nested(&items, which, shape)))
}

fn nested(items: &[[f64; 3]], which: usize, shape: &[usize]) -> Value {
    match shape.split_first() {
        None => items[0][which].into(),
        Some((&count, inner)) => {
            items.chunks(items.len() / count).map(|row| nested(row, which, inner)).collect()
        }
    }
}
