//! The theta method, as a state-space model. A step of length h reads
//!
//! ```text
//! (mass + θh stiffness + h implicit + constraint) x' = (mass - (1-θ)h stiffness) x + sources + e
//! ```
//!
//! where e has covariance hG on the differential rows and G on the algebraic ones.

use std::collections::HashMap;
use std::sync::Arc;

use latentfem_kalman::{Blend, Model, Probe, Run, Sensor, Sparse, Step};
use latentfem_lang::{Derivative, Expr, Kinds, Place, Symbol};

use crate::assembly::{Assembly, Load, Operator, Rows, assemble};
use crate::error::{Fault, Result};
use crate::space::Space;
use crate::system::{X, derivatives, pointwise};
use crate::timeline::{Kind, Tick};
use crate::{Mesh, Stepping, System, Timeline};

#[derive(Clone, Debug)]
pub struct Discretisation {
    space: Space,
    assembly: Assembly,
}

fn holds(matrix: &Sparse<Expr>, kinds: Kinds) -> bool {
    matrix.iter().any(|entry| entry.2.has(kinds))
}

fn evaluate(expr: &Expr, time: f64, run: usize) -> Expr {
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
    let rounding = 4.0 * f64::EPSILON * tick.to.abs().max(tick.from.abs()) + 2e-12 * length;
    seen.iter().copied().find(|usual| (usual - length).abs() <= rounding).unwrap_or_else(|| {
        seen.extend((seen.len() < MOST_SEEN).then_some(length));
        length
    })
}

/// The times of the rows of the columns that the differential sources look up, ascending.
fn corners(loads: &[Load], run: usize) -> Vec<f64> {
    let sources = loads.iter().filter(|load| load.rows == Rows::Differential);
    let mut series: Vec<_> = sources.flat_map(|load| load.input.series_in_time()).collect();
    series.sort_by_key(|series| Arc::as_ptr(series));
    series.dedup_by_key(|series| Arc::as_ptr(series));
    let knots = series.into_iter().flat_map(|series| series.knots(run));
    let mut times: Vec<f64> = knots.map(|knot| knot.0).collect();
    times.sort_by(f64::total_cmp);
    times
}

/// A source over a step, by the midpoint rule between its corners, so that no short pulse is lost.
fn integral(source: &Expr, tick: &Tick, corners: &[f64], run: usize) -> Expr {
    let part = |(from, to): (f64, f64)| {
        let spread = source.spread_jumps(Symbol::Time, [from, to]);
        evaluate(&spread, from + 0.5 * (to - from), run) * (to - from)
    };
    let later = &corners[corners.partition_point(|&time| time <= tick.from)..];
    let inside = later.iter().copied().take_while(|&time| time < tick.to);
    let starts = [tick.from].into_iter().chain(inside.clone());
    starts.zip(inside.chain([tick.to])).map(part).sum()
}

/// The model's matrices: one copy of each that is constant, and one for each time of the others.
struct Pool<'a> {
    originals: &'a [Sparse<Expr>],
    varies: Vec<bool>,
    run: usize,
    indices: HashMap<(usize, u64), usize>,
    matrices: Vec<Sparse<Expr>>,
}

impl<'a> Pool<'a> {
    fn new(originals: &'a [Sparse<Expr>], run: usize) -> Self {
        let varies = originals.iter().map(|matrix| holds(matrix, Kinds::TIME)).collect();
        Self { originals, varies, run, indices: HashMap::new(), matrices: vec![] }
    }

    /// From (original, time, weight).
    fn blend(&mut self, terms: &[(usize, f64, f64)]) -> Blend {
        let mut blend = Blend::new();
        for &(original, time, weight) in terms {
            let matrix = &self.originals[original];
            if weight != 0.0 && !matrix.is_empty() {
                let key = (original, if self.varies[original] { time.to_bits() } else { 0 });
                let index = self.indices.entry(key).or_insert_with(|| {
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
        let space = Space::new(system, cells);
        Ok(Self { assembly: assemble(&space)?, space })
    }

    pub fn mesh(&self) -> &Mesh {
        &self.space.mesh
    }

    /// Whether runs differ in more than their starting mean and their inputs.
    pub fn differs_between_runs(&self) -> bool {
        let Assembly { operators, covariances, start_covariance, .. } = &self.assembly;
        operators.iter().chain(covariances).chain([start_covariance]).any(|m| holds(m, Kinds::RUN))
    }

    /// The steps from `start` through `times`. A record that `continues` another has settled.
    pub fn timeline(
        &self,
        start: f64,
        times: &[f64],
        stepping: Stepping,
        continues: bool,
    ) -> Timeline {
        let settle =
            !continues && !self.assembly.operators[Operator::Constraint as usize].is_empty();
        let stepping = Stepping { damped_start: stepping.damped_start && !continues, ..stepping };
        Timeline::new(start, times, stepping, self.space.system.problem.discrete, settle)
    }

    /// Whether a step must carry the noise of the algebraic rows over from the step before.
    fn is_held(&self, tick: &Tick) -> bool {
        matches!(tick.kind, Kind::Theta { held: true, .. })
            && !self.assembly.covariances[Rows::Algebraic as usize].is_empty()
    }

    /// The model, as yet without sensors, and the step taken at each tick.
    pub fn model(&self, timeline: &Timeline, run: usize) -> (Model<Expr>, Vec<u32>) {
        let Assembly { operators, covariances, loads, start_covariance, .. } = &self.assembly;
        let (mut operators, mut covariances) =
            (Pool::new(operators, run), Pool::new(covariances, run));
        let varies = operators.varies.contains(&true) || covariances.varies.contains(&true);
        let (mut steps, mut known, mut lengths) = (vec![], HashMap::new(), vec![]);
        let path = timeline.ticks.iter().enumerate().map(|(index, tick)| {
            let length = usual_length(tick, &mut lengths).to_bits();
            let key = (length, tick.theta().to_bits(), self.is_held(tick), varies.then_some(index));
            *known.entry(key).or_insert_with(|| {
                steps.push(self.step(tick, &mut operators, &mut covariances));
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

    /// The weights of the stiffness on the left and the right, and of the differential sources.
    fn weights(tick: &Tick) -> [f64; 3] {
        let (h, theta) = (tick.to - tick.from, tick.theta());
        match tick.kind {
            Kind::Settle => [0.0; 3],
            Kind::Discrete => [0.0, -1.0, 1.0],
            Kind::Theta { .. } => [theta * h, (theta - 1.0) * h, h],
        }
    }

    fn step(&self, tick: &Tick, operators: &mut Pool, covariances: &mut Pool) -> Step {
        use Operator::{Constraint, Implicit, Keep, Mass, Stiffness};
        let ([left, right, h], middle) = (Self::weights(tick), tick.middle());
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
                (Rows::Differential as usize, middle, h),
                (Rows::Algebraic as usize, tick.to, f64::from(!held)),
            ]),
        }
    }

    /// The start and the inputs of a run, as yet without readings.
    pub fn run(&self, timeline: &Timeline, run: usize) -> Run<Expr> {
        let Assembly { loads, start_mean, .. } = &self.assembly;
        let mut inputs = Vec::with_capacity(timeline.ticks.len() * loads.len());
        let corners = corners(loads, run);
        for tick in &timeline.ticks {
            inputs.extend(loads.iter().map(|load| {
                let at = |time| evaluate(&load.input, time, run);
                match load.rows {
                    Rows::Differential if tick.theta() == 0.5 => {
                        integral(&load.input, tick, &corners, run)
                    }
                    Rows::Differential => at(tick.middle()) * Self::weights(tick)[2],
                    Rows::Algebraic if self.is_held(tick) => at(tick.to) - at(tick.from),
                    Rows::Algebraic => at(tick.to),
                }
            }));
        }
        let start = start_mean.iter().map(|mean| evaluate(mean, timeline.start, run)).collect();
        Run { start, inputs, readings: vec![] }
    }

    /// The weights that give a component's value at `x`.
    pub fn probe(&self, component: usize, x: f64) -> Probe {
        let weights = self.mesh().interpolation(x).into_iter();
        weights.map(|(node, weight)| (self.space.index(component, 0, node), weight)).collect()
    }

    /// The sensor that a formula describes, read at this time, in this run, and at `x` unless the
    /// formula fixes the place.
    pub fn sensor(
        &self,
        formula: &Expr,
        place: &Place,
        (time, run, x): (f64, usize, Option<f64>),
    ) -> Result<Sensor<Expr>> {
        let system = &self.space.system;
        let here = |expr: &Expr| evaluate(&x.map_or(expr.clone(), |x| expr.at(X, x)), time, run);
        let form = pointwise(&here(formula), place)?;
        let mut probe = Probe::new();
        for (derivative, coefficient) in derivatives(&form) {
            if usize::from(derivative.time) >= system.levels(derivative.component) {
                return Err(Fault::TimeOrder.at(place));
            }
            let site = self.site(derivative, here).map_err(|fault| fault.at(place))?;
            let weights = self.space.probe(derivative, &site).into_iter();
            probe.extend(weights.map(|(index, weight)| (index, weight * coefficient)));
        }
        if form.terms.values().chain([&form.constant]).any(|term| term.has(Kinds::SPACE)) {
            return Err(Fault::NoPlace(system.problem.axes[0].name.clone()).at(place));
        }
        let noises = form.terms.iter().filter(|(symbol, _)| matches!(symbol, Symbol::Noise { .. }));
        let variance = noises.map(|(_, sd)| sd * sd).sum();
        Ok(Sensor { probe, offset: form.constant, variance })
    }

    fn site(
        &self,
        derivative: Derivative,
        here: impl Fn(&Expr) -> Expr,
    ) -> std::result::Result<Expr, Fault> {
        let problem = &self.space.system.problem;
        let in_space = |_: &_| !problem.field_of(derivative.component).random;
        let Some(axis) = problem.axes.first().filter(in_space) else { return Ok(Expr::ZERO) };
        let site = here(&derivative.site.map_or(X.into(), |site| problem.sites[site][0].clone()));
        let (low, high) = (axis.low, axis.high);
        // A place on the edge may have been rounded when it was written down.
        let slack = 1e-6 * (high - low);
        match site.number() {
            _ if site.has(Kinds::SPACE) => Err(Fault::NoPlace(axis.name.clone())),
            Some(at) if !axis.periodic && !(low - slack..=high + slack).contains(&at) => {
                Err(Fault::Outside { axis: axis.name.clone(), at, low, high })
            }
            _ => Ok(site),
        }
    }
}
