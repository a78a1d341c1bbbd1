//! Conditions on a flux or a slope, put into the boundary's terms.

use latentfem_lang::{Derivative, Expr, Kinds, Problem, Symbol};

use super::weak::Edge;
use super::{along, arbitrary, derivatives, field, fingerprint, order, up_to};

/// `formula` is zero, and gives a component's derivative of this order along the normal.
#[derive(Clone)]
pub(super) struct Natural {
    pub component: usize,
    pub order: u8,
    pub formula: Expr,
}

/// The number r, if there is one, for which flux − r × condition holds no derivative in space. So
/// it is with a traction, or with `k*u_n = g` under `div(k*grad(u))`.
pub(super) fn ratio(flux: &Expr, condition: &Expr) -> Option<f64> {
    let is_slope = |symbol| matches!(symbol, Symbol::Field(own) if own.order() > 0);
    let change = |expr: &Expr, salt: u8| {
        let at = |shift: u8| {
            expr.fingerprint(&|own| arbitrary(own, salt + shift * u8::from(is_slope(own))))
        };
        at(0) - at(1)
    };
    let [a, b] = [1, 3].map(|salt| change(flux, salt) / change(condition, salt));
    let is_near = |b: f64| a.is_finite() && (a - b).abs() < 1e-9 * a.abs();
    is_near(b).then(|| if is_near(a.signum()) { a.signum() } else { a })
}

/// `normal` holds a formula for each axis.
pub(super) fn impose(
    problem: &Problem,
    normal: &[Expr],
    mut conditions: Vec<Natural>,
    edges: &mut [(usize, Edge)],
) {
    for (_, Edge { flux, .. }) in edges.iter_mut().filter(|edge| order(&edge.1.flux) > 0) {
        let mut formulas = conditions.iter().map(|condition| &condition.formula);
        if let Some((ratio, formula)) = formulas.find_map(|own| Some((ratio(flux, own)?, own))) {
            *flux = up_to(flux, 0) - up_to(formula, 0) * ratio;
        }
    }
    conditions.sort_by_key(|condition| condition.order);
    while let Some(condition) = conditions.pop() {
        let is_given = |own: Derivative| {
            (own.component, own.order()) == (condition.component, condition.order)
        };
        if !edges.iter().any(|edge| derivatives(&edge.1.flux).any(is_given)) {
            continue;
        }
        let values = condition.solved(normal);
        let mut value = |symbol| {
            let Symbol::Field(own) = symbol else { return None };
            let wanted = field(own.component, 0, own.space);
            let value = &values.iter().find(|value| value.0 == wanted)?.1;
            let rate = |value: Expr, _| problem.total_derivative(&value.quiet(), Symbol::Time);
            Some((0..own.time).fold(value.clone(), rate))
        };
        let fluxes = edges.iter_mut().map(|edge| &mut edge.1.flux);
        for expr in fluxes.chain(conditions.iter_mut().map(|other| &mut other.formula)) {
            *expr = expr.substitute(Kinds::FIELD, &mut value);
        }
    }
}

impl Natural {
    /// The derivatives that make up the one along the normal, each with its share.
    fn parts<'a>(&self, normal: &'a [Expr]) -> impl Iterator<Item = (Symbol, &'a Expr)> {
        let symbol = |axis| field(self.component, 0, along(axis).map(|count| count * self.order));
        (0..normal.len()).map(symbol).zip(normal).filter(|part| !part.1.is_zero())
    }

    fn pivot(&self, normal: &[Expr]) -> Expr {
        self.parts(normal).map(|(symbol, share)| self.formula.derivative(symbol) * share).sum()
    }

    pub fn is_solvable(&self, normal: &[Expr]) -> bool {
        fingerprint(&self.pivot(normal)) != 0.0
    }

    /// Those derivatives, moved along the normal by a Newton step that meets the condition.
    fn solved(&self, normal: &[Expr]) -> Vec<(Symbol, Expr)> {
        let (parts, pivot) = (Vec::from_iter(self.parts(normal)), self.pivot(normal));
        let moved = |&(symbol, share): &(Symbol, &Expr)| {
            let is_direct = parts.len() == 1 && !pivot.symbols().contains(&symbol);
            let from = if is_direct { Expr::ZERO } else { symbol.into() };
            (symbol, &from - self.formula.at(symbol, &from) * share / &pivot)
        };
        parts.iter().map(moved).collect()
    }
}
