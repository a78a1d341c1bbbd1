//! The smooth shapes φ_k of a discrepancy, as sensors and results see them.

use std::f64::consts::PI;

use latentfem_fem::Space;
use latentfem_kalman::Probe;
use latentfem_lang::{Expr, Formula, Function, Kinds, Point, Problem, Symbol};

use super::additions::{derivatives, state};

pub(super) const MODES: usize = 5;

/// Makes each sensor of a component's value see its discrepancy too.
pub(super) fn add_to_sensors(problem: &mut Problem, component: usize, weights: &[Expr]) {
    for index in 0..problem.observations.len() {
        let formula = problem.observations[index].values[0].clone();
        let values = derivatives(&formula)
            .filter(|read| read.component == component && read.time == 0 && read.space[0] == 0);
        for read in values {
            let x = read.site.map_or(Symbol::Axis(0).into(), |site| problem.sites[site][0].clone());
            let terms = shapes(problem, component, &x).into_iter().zip(weights);
            let sum: Expr = terms.map(|(shape, weight)| shape * weight).sum();
            problem.observations[index].values[0] += formula.derivative(Symbol::Field(read)) * sum;
        }
    }
}

/// The smoothest waves over the domain that vanish wherever a boundary states the value exactly.
fn shapes(problem: &Problem, component: usize, x: &Expr) -> Vec<Expr> {
    let axis = &problem.axes[0];
    let [low, high] = ["min", "max"].map(|end| {
        let sides = problem.field_of(component).boundaries.iter();
        let mut conditions =
            sides.filter(|side| side.name.ends_with(end)).flat_map(|side| &side.conditions);
        f64::from(conditions.any(|Formula { expr, .. }| {
            let plain = |read| Symbol::Field(read) == state(component, 0);
            !expr.has(Kinds::NOISE) && derivatives(expr).all(plain)
        }))
    });
    let shape = |k: usize| {
        let (half_waves, sine) = match axis.periodic {
            true => ((2 * k.div_ceil(2)) as f64, (k % 2) as f64),
            false => (k as f64 + (low + high) / 2.0, low),
        };
        let angle = (x - axis.low) * (PI * half_waves / (axis.high - axis.low));
        (angle - sine * PI / 2.0).call(Function::Cos)
    };
    (0..MODES).map(shape).collect()
}

/// The weights that give a component's true value at `x`: the equation's, plus any discrepancy.
pub(crate) fn field_probe(
    problem: &Problem,
    space: &Space,
    component: usize,
    point: Point,
) -> Probe {
    let mut probe = space.probe(component, point);
    let name = format!("{}.discrepancy", problem.components[component].name);
    if let Some(field) = problem.fields.iter().find(|field| field.name == name) {
        for (mode, shape) in
            field.components.clone().zip(shapes(problem, component, &point[0].into()))
        {
            probe.push((space.probe(mode, point)[0].0, shape.number().unwrap_or_default()));
        }
    }
    probe
}
