//! Streamline-upwind Petrov-Galerkin terms. With the equations divided by their inertia, written
//! as R = u_t + Σ A_a ∂_a u − ν Δu + …, each gains
//!
//! ```text
//! Σ_a ∫ ∂_a φ  τ A_a R,     τ = max(0, √(Σ h_a² tr A_a²)/2 − ν) / Σ tr A_a²
//! ```
//!
//! This vanishes on the true solution, and wherever the cells resolve the diffusion.

use std::collections::BTreeMap;

use latentfem_lang::schema::Element;
use latentfem_lang::{Derivative, Expr, Function, Kinds, Symbol};

use super::weak::{Term, merge, peeled};
use super::{VALUE, along, derivatives, field, up_to};
use crate::System;

/// One equation, divided by its inertia.
struct Transport {
    inertia: Expr,
    /// By axis and component.
    speeds: BTreeMap<(usize, usize), Expr>,
    diffusivity: Expr,
    residual: Expr,
}

/// The fields as they stood before the step. In the weights that spares Newton's method their
/// kinks, and costs no order.
fn lagged(expr: &Expr) -> Expr {
    expr.substitute(Kinds::FIELD, &mut |symbol| match symbol {
        Symbol::Field(own) => Some(Symbol::Field(Derivative { site: Some(0), ..own }).into()),
        _ => None,
    })
}

impl Transport {
    fn new(system: &System, component: usize) -> Option<Self> {
        let (problem, strong) = (&system.problem, &system.equations[component].strong);
        let (axes, rate) = (0..problem.axes.len(), field(component, 1, VALUE));
        let curvature = |axis| field(component, 0, along(axis).map(|count| 2 * count));
        let spread = axes.clone().map(|axis| strong.derivative(curvature(axis))).sum::<Expr>();
        let spread = -up_to(&spread, 1) / axes.len() as f64;
        let inertia = match system.orders[component] {
            0 if !spread.is_zero() => spread.clone().call(Function::Step) * 2.0 - 1.0,
            0 => Expr::ONE,
            1 => strong.derivative(rate),
            _ => return None,
        };
        let is_foreign = |own: Derivative| own.time > 0 && Symbol::Field(own) != rate;
        if derivatives(strong).any(is_foreign) || inertia.symbols().contains(&rate) {
            return None;
        }
        let written = problem.components[component].equation.as_ref()?.expr.quiet();
        let mut speeds = BTreeMap::<_, Expr>::new();
        for symbol in written.symbols() {
            let Some((axis, inside)) = peeled(problem, symbol) else { continue };
            let (factor, inside) = (written.derivative(symbol), up_to(&problem.expand(&inside), 0));
            for own in derivatives(&inside).filter(|own| own.component < system.equations.len()) {
                let speed =
                    up_to(&problem.expand(&factor), 1) * inside.derivative(Symbol::Field(own));
                *speeds.entry((axis, own.component)).or_default() += speed / &inertia;
            }
        }
        // A steady equation is not carried by another field.
        speeds.retain(|key, _| {
            key.1 == component || system.orders[component].min(system.orders[key.1]) > 0
        });
        let kept = if system.element == Element::Linear { 1 } else { 2 };
        let residual = up_to(strong, kept) / &inertia;
        Some(Self { speeds, diffusivity: spread / &inertia, residual, inertia })
    }
}

/// Unless it is `asked` for, this leaves alone a smooth linear wave on a ring, which has no layer to
/// ring at, and a steady equation with no diffusion, whose sign does not show its direction.
pub(crate) fn stabilise(system: &mut System, asked: bool) {
    let all = Vec::from_fn(system.equations.len(), |own| Transport::new(system, own));
    let axes = &system.problem.axes;
    let is_smooth = !system.each_start().any(|start| start.2.formula.has(Kinds::JUMP));
    let is_plain = axes.len() == 1 && axes[0].periodic && system.is_affine && is_smooth;
    let speed = |i: usize, axis, j| all[i].as_ref()?.speeds.get(&(axis, j));
    for (component, own) in all.iter().enumerate() {
        let Some(own) = own else { continue };
        let is_spared = is_plain || own.diffusivity.is_zero() && system.orders[component] == 0;
        // The equations that carry each other share one τ.
        let carries = |i, j| (0..axes.len()).any(|axis| speed(i, axis, j).is_some());
        let (mut group, mut next) = (vec![component], 0);
        while let Some(&i) = group.get(next) {
            let more =
                (0..all.len()).filter(|&j| carries(i, j) && carries(j, i) && !group.contains(&j));
            group.extend(Vec::from_iter(more));
            next += 1;
        }
        let pairs = || group.iter().flat_map(|&i| group.iter().map(move |&j| (i, j)));
        let square = |axis| {
            let products =
                pairs().filter_map(|(i, j)| Some(speed(i, axis, j)? * speed(j, axis, i)?));
            products.sum::<Expr>().call(Function::Abs)
        };
        let squares = Vec::from_fn(axes.len(), square);
        if is_spared && !asked || squares.iter().all(Expr::is_zero) {
            continue;
        }
        let spaced =
            |(axis, square): (usize, &Expr)| Expr::from(Symbol::Spacing(axis)).pow(2.0) * square;
        let sweep =
            (squares.iter().enumerate().map(spaced).sum::<Expr>() + 1e-100).call(Function::Sqrt);
        let members = group.iter().filter_map(|&i| all[i].as_ref());
        let diffusivity =
            members.map(|own| own.diffusivity.clone()).reduce(Expr::max).unwrap_or_default();
        let tau =
            (sweep / 2.0 - diffusivity).max(0.0) / (squares.into_iter().sum::<Expr>() + 1e-100);
        for (&(axis, other), speed) in own.speeds.iter().filter(|own| group.contains(&own.0.1)) {
            let residual = &all[other].as_ref().expect("it carries this one").residual;
            let integrand = lagged(&(&tau * speed * &own.inertia)) * residual;
            let terms = &mut system.equations[component].terms;
            merge(terms, Term { test: along(axis), scale: None, integrand });
        }
    }
}
