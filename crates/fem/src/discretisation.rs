//! A linear problem as a state-space model. A step of the theta method reads
//!
//! ```text
//! (mass + θh stiffness + h implicit + constraint) x' = (mass - (1-θ)h stiffness) x + sources + e
//! ```

use std::collections::HashMap;
use std::sync::Arc;

use latentfem_kalman::{Blend, Model, Run, Sensor, Sparse, Step};
use latentfem_lang::{Expr, Kinds, Place, Series, Symbol};

use crate::assembly::{Assembler, Class};
use crate::error::Result;
use crate::operators::{Operator, Operators};
use crate::timeline::{Kind, Tick, corners};
use crate::{Space, System, Timeline};

#[derive(Clone, Debug)]
pub struct Discretisation {
    space: Space,
    assembly: Operators,
}

/// mass dx/dt + stiffness x = load + noise. A row with no mass is a constraint.
pub struct Balance {
    pub mass: Sparse<Expr>,
    pub stiffness: Sparse<Expr>,
    pub load: Vec<Expr>,
    /// The noise's lower triangle.
    pub covariance: Sparse<Expr>,
}

fn holds(matrix: &Sparse<Expr>, kinds: Kinds) -> bool {
    matrix.iter().any(|entry| entry.2.has(kinds))
}

pub(crate) fn evaluate(expr: &Expr, time: f64, run: usize) -> Expr {
    expr.substitute(Kinds::TIME | Kinds::RUN, &mut |symbol| {
        Some(if symbol == Symbol::Time { time } else { run as f64 }.into())
    })
}

fn evaluate_matrix(matrix: &Sparse<Expr>, time: f64, run: usize) -> Sparse<Expr> {
    matrix.iter().map(|(i, j, entry)| (*i, *j, evaluate(entry, time, run))).collect()
}

/// Lengths that differ by the rounding of their times alone are one, and share a factorisation.
fn usual_length(tick: &Tick, seen: &mut Vec<f64>) -> f64 {
    const MOST_SEEN: usize = 32;
    let length = tick.to - tick.from;
    seen.iter().copied().find(|&usual| tick.lasts(usual)).unwrap_or_else(|| {
        seen.extend((seen.len() < MOST_SEEN).then_some(length));
        length
    })
}

/// A source over a step.
fn integral(source: &Expr, tick: &Tick, corners: &[f64], run: usize) -> Expr {
    let part = |[from, to]: [f64; 2]| {
        let spread = source.spread_jumps(Symbol::Time, [from, to]);
        evaluate(&spread, from + 0.5 * (to - from), run) * (to - from)
    };
    tick.stretches(corners).map(part).sum()
}

/// The series through which alone a matrix depends on the time, if it does so in no other way.
fn inputs(matrix: &Sparse<Expr>) -> Option<Vec<Arc<Series>>> {
    let mut inputs = vec![];
    let note = &mut |series: &Arc<Series>| {
        inputs.extend((!inputs.iter().any(|own| Arc::ptr_eq(own, series))).then(|| series.clone()));
        Some(Symbol::Run.into())
    };
    let moves = matrix.iter().any(|entry| entry.2.substitute_inputs(note).has(Kinds::TIME));
    (!moves).then_some(inputs)
}

/// The model's matrices: one copy of each for each time, or for each set of its inputs' values.
struct Pool<'a> {
    originals: &'a [Sparse<Expr>],
    inputs: Vec<Option<Vec<Arc<Series>>>>,
    run: usize,
    indices: HashMap<(usize, Vec<u64>), usize>,
    matrices: Vec<Sparse<Expr>>,
}

impl<'a> Pool<'a> {
    fn new(originals: &'a [Sparse<Expr>], run: usize) -> Self {
        let inputs = originals.iter().map(inputs).collect();
        Self { originals, inputs, run, indices: HashMap::new(), matrices: vec![] }
    }

    fn varies(&self) -> bool {
        self.inputs.iter().any(|own| own.as_ref().is_none_or(|own| !own.is_empty()))
    }

    /// From (original, time, weight).
    fn blend(&mut self, terms: &[(usize, f64, f64)]) -> Blend {
        let mut blend = Blend::new();
        for &(original, time, weight) in terms {
            let matrix = &self.originals[original];
            if weight != 0.0 && !matrix.is_empty() {
                let key = match &self.inputs[original] {
                    Some(all) => {
                        all.iter().map(|own| own.value(self.run, time).to_bits()).collect()
                    }
                    None => vec![time.to_bits()],
                };
                let index = self.indices.entry((original, key)).or_insert_with(|| {
                    self.matrices.push(evaluate_matrix(matrix, time, self.run));
                    self.matrices.len() - 1
                });
                blend.push((*index, weight));
            }
        }
        blend
    }
}

impl Discretisation {
    pub fn new(system: Arc<System>, cells: usize) -> Result<Self> {
        let assembler = Assembler::new(Space::new(system, cells));
        Ok(Self { assembly: Operators::new(&assembler)?, space: assembler.space })
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Whether runs differ in more than their starting mean and their inputs.
    pub fn differs_between_runs(&self) -> bool {
        let Operators { operators, covariances, start_covariance, .. } = &self.assembly;
        operators.iter().chain(covariances).chain([start_covariance]).any(|m| holds(m, Kinds::RUN))
    }

    /// Whether a step must carry the noise of the algebraic rows over from the step before.
    fn is_held(&self, tick: &Tick) -> bool {
        tick.is_held() && !self.assembly.covariances[Class::Algebraic as usize].is_empty()
    }

    /// The model, as yet without sensors, and the step taken at each tick.
    pub fn model(&self, timeline: &Timeline, run: usize) -> (Model<Expr>, Vec<u32>) {
        let Operators { operators, covariances, loads, start_covariance, .. } = &self.assembly;
        let (mut operators, mut covariances) =
            (Pool::new(operators, run), Pool::new(covariances, run));
        let varies = operators.varies() || covariances.varies();
        let (mut steps, mut known, mut lengths) = (vec![], HashMap::new(), vec![]);
        let path = timeline.ticks.iter().map(|tick| {
            let length = usual_length(tick, &mut lengths).to_bits();
            let mut step = || self.step(tick, &mut operators, &mut covariances);
            let own = varies.then(&mut step);
            let blends = own.iter().flat_map(|own| [&own.left, &own.right, &own.noise]);
            let matrices = Vec::from_iter(blends.flatten().map(|term| term.0));
            let key = (length, tick.theta().to_bits(), self.is_held(tick), matrices);
            *known.entry(key).or_insert_with(|| {
                steps.push(own.unwrap_or_else(step));
                steps.len() as u32 - 1
            })
        });
        let path = path.collect();
        let model = Model {
            size: self.space.size,
            start: evaluate_matrix(start_covariance, timeline.start, run),
            operators: operators.matrices,
            covariances: covariances.matrices,
            loads: loads.iter().map(|load| load.direction.clone()).collect(),
            sensors: vec![],
            steps,
        };
        (model, path)
    }

    fn step(&self, tick: &Tick, operators: &mut Pool, covariances: &mut Pool) -> Step {
        use Operator::{Constraint, Implicit, Keep, Mass, Stiffness};
        let ([left, right, h], middle) = (tick.weights(), tick.middle());
        let (inertia, held) =
            (if tick.kind == Kind::Settle { Keep } else { Mass }, self.is_held(tick));
        let carried = f64::from(tick.kind != Kind::Discrete);
        Step {
            left: operators.blend(&[
                (inertia as usize, middle, 1.0),
                (Stiffness as usize, middle, left),
                (Implicit as usize, middle, h),
                (Constraint as usize, tick.to, 1.0),
            ]),
            right: operators.blend(&[
                (inertia as usize, middle, carried),
                (Stiffness as usize, middle, right),
                (Constraint as usize, tick.from, f64::from(held)),
            ]),
            noise: covariances.blend(&[
                (Class::Differential as usize, middle, h),
                (Class::Algebraic as usize, tick.to, f64::from(!held)),
            ]),
        }
    }

    /// The first run's equations at a time, before any step is taken.
    pub fn balance(&self, time: f64) -> Balance {
        let Operators { operators, covariances, loads, .. } = &self.assembly;
        let sum = |parts: &[Sparse<Expr>]| evaluate_matrix(&parts.concat(), time, 0);
        let mut load = vec![Expr::ZERO; self.space.size];
        for own in loads {
            for (row, weight) in &own.direction {
                load[*row] += weight.clone() * evaluate(&own.input, time, 0);
            }
        }
        let (mass, rest) =
            operators[..Operator::Keep as usize].split_at(Operator::Stiffness as usize);
        Balance { mass: sum(mass), stiffness: sum(rest), load, covariance: sum(covariances) }
    }

    /// The start and the inputs of a run, as yet without readings.
    pub fn run(&self, timeline: &Timeline, run: usize) -> Run<Expr> {
        let Operators { loads, start_mean, .. } = &self.assembly;
        let mut inputs = Vec::with_capacity(timeline.ticks.len() * loads.len());
        let sources = loads.iter().filter(|load| load.class == Class::Differential);
        let corners = corners(sources.map(|load| &load.input), run);
        for tick in &timeline.ticks {
            inputs.extend(loads.iter().map(|load| {
                let at = |time| evaluate(&load.input, time, run);
                match load.class {
                    Class::Differential if tick.theta() == 0.5 => {
                        integral(&load.input, tick, &corners, run)
                    }
                    Class::Differential => at(tick.middle()) * tick.weights()[2],
                    _ if self.is_held(tick) => at(tick.to) - at(tick.from),
                    _ => at(tick.to),
                }
            }));
        }
        let start = start_mean.iter().map(|mean| evaluate(mean, timeline.start, run)).collect();
        Run { start, inputs, readings: vec![] }
    }

    /// The sensor that a formula describes; see [`Space::reading`].
    pub fn sensor(
        &self,
        formula: &Expr,
        place: &Place,
        at: (f64, usize, [Option<f64>; 3]),
    ) -> Result<Sensor<Expr>> {
        self.space.reading(formula, place, at)?.sensor()
    }
}
