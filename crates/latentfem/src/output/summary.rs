//! `summary.json`.

use std::time::Instant;

use indexmap::IndexMap;
use latentfem_lang::{Expr, Kinds, Symbol};
use serde::Serialize;
use serde_json::{Map, Value};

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
    /// The entries of `[parameters]` that depend on the unknowns, then the noise levels.
    pub parameters: IndexMap<String, Interval>,
    pub log_likelihood: Option<f64>,
    pub checks: Map<String, Value>,
    pub warnings: Vec<Warning>,
    pub resolution: Resolution,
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
        let mut timing = timer.stages;
        timing.insert("total", timing.values().sum());
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            command,
            seed: options.seed,
            parameters: parameters(study, inference),
            log_likelihood: None,
            checks: inference.checks.clone(),
            warnings: inference.warnings.clone(),
            resolution: inference.resolution,
            timing,
            runs: study.evidence.runs.clone(),
            origin: study.evidence.origin,
            problem: study.table.clone(),
            data: study.hashes.clone(),
        }
    }
}

fn parameters(study: &Study, inference: &Inference) -> IndexMap<String, Interval> {
    const CELLS: usize = 64;
    let (problem, posterior) = (study.problem(), &inference.posterior);
    let mut parameters = IndexMap::new();
    for quantity in &problem.quantities {
        let (mut values, mut shape, mut x) =
            (quantity.values.clone(), quantity.shape.clone(), None);
        if values.iter().any(|value| value.has(Kinds::SPACE)) {
            let nodes = study.system.mesh(CELLS).nodes;
            let at =
                |&x: &f64| quantity.values.iter().map(move |value| value.at(Symbol::Axis(0), x));
            values = nodes.iter().flat_map(at).collect();
            shape.insert(0, nodes.len());
            x = Some(nodes);
        }
        parameters
            .insert(quantity.name.clone(), Interval { x, ..interval(&values, &shape, posterior) });
    }
    for (index, unknown) in
        problem.unknowns.iter().enumerate().filter(|(_, unknown)| unknown.prior.is_noise())
    {
        parameters.insert(
            unknown.name.clone(),
            interval(&[Symbol::Unknown(index).into()], &[], posterior),
        );
    }
    parameters
}

fn interval(formulas: &[Expr], shape: &[usize], posterior: &Posterior) -> Interval {
    let at = |formula: &Expr, values: &[f64]| formula.given(values).number().unwrap_or(f64::NAN);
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
    let [estimate, low, high] = [0, 1, 2].map(|which| nested(&items, which, shape));
    Interval { estimate, low, high, x: None }
}

fn nested(items: &[[f64; 3]], which: usize, shape: &[usize]) -> Value {
    match shape.split_first() {
        None => items[0][which].into(),
        Some((&count, inner)) => {
            items.chunks(items.len() / count).map(|row| nested(row, which, inner)).collect()
        }
    }
}
