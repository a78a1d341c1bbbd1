//! What a fit may add to a model that its readings contradict.
//!
//! ```text
//! a loss:          u_t + ... + rate × (u - level) = source      (for u_tt: + rate × u_t)
//! a discrepancy:   true field = u + Σ a_k(t) φ_k(x)
//! drift:           reading = true field + d_i(t) + noise,       for each sensor i
//! ```
//!
//! The a_k and d_i are Ornstein-Uhlenbeck processes: further states, whose size and memory are
//! unknowns. Everything is kept by name, so that it applies to a later problem with other data.

use indexmap::IndexMap;
pub(super) use latentfem_lang::derivatives;
use latentfem_lang::{
    Component, Derivative, Expr, Field, Formula, Function, Kernel, Kinds, Observation, Place,
    Prior, Problem, Quantity, Symbol, Unknown, Wander,
};
use serde::{Deserialize, Serialize};

use super::Suspects;
use super::discrepancy::{MODES, add_to_sensors};
use crate::error::Result;
use crate::input::{Evidence, Study};

/// How far a discrepancy and a drift may differ in size.
const RATIO: f64 = 5.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Additions {
    pub losses: Vec<Loss>,
    /// The components that have a discrepancy.
    pub discrepancies: Vec<String>,
    pub drifting: Vec<SensorId>,
    /// Sensors that failed, whose readings are not used.
    pub ignored: Vec<SensorId>,
    /// The shortest and longest memory of a process. Without time there is none.
    pub memory: Option<[f64; 2]>,
    /// The sd of the column that each boundary condition, named by its key, is taken from.
    pub boundary_noise: Vec<(Vec<String>, f64)>,
    /// Whether the equations lose their own noise.
    pub quiet: bool,
    /// Whether the readings prove the need for these, and do not just suggest it.
    pub evident: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub component: String,
    pub level: f64,
    /// The sd of the rate's prior and of the source's, where there is one.
    pub rate: Option<f64>,
    pub source: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SensorId {
    pub table: String,
    pub column: String,
    pub x: Option<f64>,
    #[serde(default)]
    pub y: Option<f64>,
    #[serde(default)]
    pub z: Option<f64>,
}

impl SensorId {
    pub fn of(study: &Study, channel: usize) -> Self {
        let channel = study.evidence.channels[channel];
        let Observation { table, column, .. } = &study.problem().observations[channel.observation];
        Self {
            table: table.clone(),
            column: column.clone(),
            x: channel.x,
            y: channel.y,
            z: channel.z,
        }
    }
}

/// What a sensor mainly reads.
pub(super) fn subject(observation: &Observation) -> Option<Derivative> {
    derivatives(&observation.values[0]).next()
}

/// Whether a field or an unknown is an addition, which no name in a problem file can be.
pub(crate) fn is_added(name: &str) -> bool {
    let kinds = [".loss", ".source", ".discrepancy", ".drift", ".gap"];
    kinds
        .iter()
        .any(|kind| name.trim_end_matches("_memory").trim_end_matches("_ratio").ends_with(kind))
}

/// These values of the unknowns, with the equations as the user wrote them.
pub(crate) fn without_losses(problem: &Problem, values: &[f64]) -> Vec<f64> {
    let is_loss = |name: &str| name.ends_with(".loss") || name.ends_with(".source");
    let pairs = problem.unknowns.iter().zip(values);
    pairs.map(|(unknown, &value)| if is_loss(&unknown.name) { 0.0 } else { value }).collect()
}

pub(super) fn state(component: usize, time: u8) -> Symbol {
    Symbol::Field(Derivative { component, time, ..Derivative::default() })
}

fn find(problem: &Problem, name: &str) -> Option<usize> {
    problem.components.iter().position(|component| component.name == name)
}

fn unknown(problem: &mut Problem, name: String, prior: Prior) -> Expr {
    problem.unknowns.push(Unknown { name, prior, place: Place::of(&["fields"]) });
    Symbol::Unknown(problem.unknowns.len() - 1).into()
}

/// Lists a formula among the parameters that are reported.
fn shown(problem: &mut Problem, name: String, value: Expr) -> Expr {
    problem.quantities.push(Quantity { name, shape: vec![], values: vec![value.clone()] });
    value
}

fn stated(problem: &mut Problem, name: String, prior: Prior) -> Expr {
    let value = unknown(problem, name.clone(), prior);
    shown(problem, name, value)
}

fn noise(problem: &mut Problem) -> Expr {
    problem.noises.push(Kernel::Pointwise);
    Symbol::Noise { source: problem.noises.len() - 1, element: None }.into()
}

impl Study {
    /// The same study with these additions to its model.
    pub(crate) fn adding(self, additions: &Additions) -> Result<Self> {
        if *additions == self.evidence.additions {
            return Ok(self);
        }
        let channels = 0..self.evidence.channels.len();
        let failed =
            channels.filter(|&channel| additions.ignored.contains(&SensorId::of(&self, channel)));
        let mut suspects = Suspects::default();
        failed.for_each(|channel| suspects.add_discordant(&self.evidence, channel));
        self.with(Evidence {
            additions: additions.clone(),
            ..suspects.removed_from(&self.evidence)
        })
    }
}

impl Additions {
    pub fn is_empty(&self) -> bool {
        self.losses.is_empty() && self.discrepancies.is_empty() && self.drifting.is_empty()
    }

    pub fn apply(&self, problem: &mut Problem) {
        let equations = problem.components.iter_mut().flat_map(|component| &mut component.equation);
        for Formula { expr, .. } in equations.filter(|_| self.quiet) {
            *expr = expr.quiet();
        }
        for loss in &self.losses {
            loss.apply(problem);
        }
        let mut kinds = IndexMap::new();
        for (name, sensors) in self.drift_groups(problem) {
            let kind = kinds.entry(name.clone()).or_insert(self.kind(problem, &name));
            let states = kind.processes(problem, name, &vec![1.0; sensors.len()]);
            for ((index, sensor), drift) in sensors.into_iter().zip(states) {
                let site = problem.axes.iter().zip([sensor.x, sensor.y, sensor.z]).enumerate();
                let near = site.filter_map(|(index, (axis, at))| {
                    let distance = (Expr::from(Symbol::Axis(index)) - at?).call(Function::Abs);
                    Some((-distance + 1e-12 * (axis.high - axis.low)).call(Function::Step))
                });
                let here = near.fold(Expr::ONE, |all, near| all * near);
                let observation = &mut problem.observations[index];
                let read = subject(observation).expect("only such sensors are grouped");
                let gain = observation.values[0].derivative(Symbol::Field(read));
                observation.values[0] += gain * here * drift;
            }
        }
        for own in &self.discrepancies {
            let Some(component) = find(problem, own) else { continue };
            let name = format!("{own}.discrepancy");
            // A few sensors cannot tell their own drift from an error in the field. Sizes that are
            // tied keep both in play, where free ones would leave all to the likelier.
            let kind = match kinds.get(&format!("{own}.drift")) {
                Some(Process { sd, rate }) => {
                    let ratio = Prior::LogUniform { low: 1.0 / RATIO, high: RATIO };
                    let sd = sd * unknown(problem, format!("{name}_ratio"), ratio);
                    Process { sd: shown(problem, name.clone(), sd), rate: rate.clone() }
                }
                None => self.kind(problem, &name),
            };
            let sizes: Vec<f64> = (1..=MODES).map(|k| 1.0 / k as f64).collect();
            let weights = kind.processes(problem, name, &sizes);
            add_to_sensors(problem, component, &weights);
        }
        for (key, sd) in &self.boundary_noise {
            let term = noise(problem) * *sd;
            let boundaries = problem.fields.iter_mut().flat_map(|field| &mut field.boundaries);
            let mut conditions = boundaries.flat_map(|boundary| &mut boundary.conditions);
            if let Some(condition) =
                conditions.find(|law| law.place.key == *key && !law.expr.has(Kinds::NOISE))
            {
                condition.expr += term;
            }
        }
    }

    /// The drifting sensors with their observations, by the name of the drift that they share in
    /// size and memory.
    pub fn drift_groups(&self, problem: &Problem) -> IndexMap<String, Vec<(usize, &SensorId)>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for sensor in &self.drifting {
            let own = |o: &Observation| o.table == sensor.table && o.column == sensor.column;
            let Some(index) = problem.observations.iter().position(own) else { continue };
            let Some(read) = subject(&problem.observations[index]) else { continue };
            let marks = "_t".repeat(read.time.into()) + &"_x".repeat(read.space[0].into());
            let name = format!("{}{marks}.drift", problem.components[read.component].name);
            groups.entry(name).or_default().push((index, sensor));
        }
        groups
    }

    fn kind(&self, problem: &mut Problem, name: &str) -> Process {
        let sd = unknown(problem, name.into(), Prior::NoiseLevel);
        let rate = self.memory.map(|[low, high]| {
            Expr::ONE / stated(problem, format!("{name}_memory"), Prior::LogUniform { low, high })
        });
        Process { sd, rate }
    }
}

/// The size of a stationary process, and the rate at which it forgets.
pub(crate) struct Process {
    pub sd: Expr,
    pub rate: Option<Expr>,
}

impl Process {
    /// Adds a process for each of `sizes`, which multiply the sd.
    pub fn processes(&self, problem: &mut Problem, name: String, sizes: &[f64]) -> Vec<Expr> {
        let Self { sd, rate } = self;
        let (first, place) = (problem.components.len(), Place::of(&["fields"]));
        for (index, &size) in sizes.iter().enumerate() {
            let start = Formula { expr: sd * size * noise(problem), place: place.clone() };
            let wander = rate.clone().map(|rate| Wander {
                noise: sd * size * (&rate * 2.0).call(Function::Sqrt) * noise(problem),
                rate,
            });
            let (name, initial) = (format!("{name}[{index}]"), [Some(start), None]);
            problem.components.push(Component { name, equation: None, initial, wander });
        }
        let (components, size) = (first..problem.components.len(), Some(sizes.len()));
        let states = components.clone().map(|component| state(component, 0).into()).collect();
        problem.fields.push(Field {
            name,
            size,
            components,
            random: true,
            boundaries: vec![],
            place,
        });
        states
    }
}

impl Loss {
    fn apply(&self, problem: &mut Problem) -> Option<()> {
        let (name, component) = (&self.component, find(problem, &self.component)?);
        let equation = problem.components[component].equation.clone()?.expr;
        let own = derivatives(&equation).filter(|derivative| derivative.component == component);
        let order = own.map(|derivative| derivative.time).max().filter(|&order| order > 0)?;
        let normal = |sd| Prior::Normal { mean: 0.0, sd };
        let rate = self.rate.map(|sd| stated(problem, format!("{name}.loss"), normal(sd)));
        let source = self.source.map(|sd| stated(problem, format!("{name}.source"), normal(sd)));
        let term = rate.unwrap_or_default()
            * (Expr::from(state(component, order - 1)) - self.level)
            - source.unwrap_or_default();
        problem.components[component].equation.as_mut()?.expr +=
            equation.derivative(state(component, order)) * term;
        Some(())
    }
}
