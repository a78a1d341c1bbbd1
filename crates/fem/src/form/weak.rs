//! Integration by parts. Against a basis function φ, an equation becomes
//!
//! ```text
//! Σ ∫ Dφ × integrand + Σ ∮ Dφ × factor × flux + noise = 0
//! ```

use latentfem_lang::schema::Element;
use latentfem_lang::{Derivative, Expr, Formula, Kinds, Place, Problem, Symbol};

use super::{Order, VALUE, derivatives, fingerprint, order};
use crate::error::{Fault, Result};

#[derive(Clone, Debug)]
pub(crate) struct Term {
    /// The derivative of the basis function that it multiplies.
    pub test: Order,
    /// An index into `System::scales`: a factor that is applied to each row as a whole, as its
    /// harmonic mean around the node. That keeps second order across a jump in it.
    pub scale: Option<usize>,
    pub integrand: Expr,
}

/// A term on the boundary, whose integrand is factor × flux.
#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub test: Order,
    pub scale: Option<usize>,
    pub factor: Expr,
    /// Along the normal.
    pub flux: Expr,
}

#[derive(Clone, Debug)]
pub(crate) struct Equation {
    pub terms: Vec<Term>,
    pub edges: Vec<Edge>,
    /// Each noise, with its amplitude.
    pub noises: Vec<(Symbol, Expr)>,
    /// As written, without its noise and with its fluxes expanded.
    pub strong: Expr,
    /// In space.
    pub order: u8,
    pub place: Place,
}

/// Each noise of a formula, with its amplitude.
pub(crate) fn amplitudes(Formula { expr, place }: &Formula) -> Result<Vec<(Symbol, Expr)>> {
    let form = expr.affine(Kinds::NOISE).ok_or_else(|| Fault::NoiseForm.at(place))?;
    Ok(form.terms.into_iter().collect())
}

/// The axis and the inside of a symbol that is a derivative in space.
pub(super) fn peeled(problem: &Problem, symbol: Symbol) -> Option<(usize, Expr)> {
    match symbol {
        Symbol::Flux(index) => {
            Some((problem.fluxes[index].axis, problem.fluxes[index].written.clone()))
        }
        Symbol::Field(mut derivative) => {
            let axis = derivative.space.iter().position(|&count| count > 0)?;
            derivative.space[axis] -= 1;
            Some((axis, Symbol::Field(derivative).into()))
        }
        _ => None,
    }
}

/// The highest derivative that a basis can be given within an integral.
pub(crate) fn reach(element: Element) -> u8 {
    if element == Element::Smooth { 2 } else { 1 }
}

struct Parts<'a> {
    problem: &'a Problem,
    element: Element,
    scales: &'a mut Vec<Expr>,
    terms: Vec<Term>,
    edges: Vec<Edge>,
}

impl Equation {
    pub fn new(
        problem: &Problem,
        formula: &Formula,
        element: Element,
        scales: &mut Vec<Expr>,
    ) -> Result<Self> {
        let (noises, place) = (amplitudes(formula)?, formula.place.clone());
        let is_plain = |own: Derivative| own.order() == 0;
        if !noises.iter().all(|noise| derivatives(&problem.expand(&noise.1)).all(is_plain)) {
            return Err(Fault::NoiseForm.at(&place));
        }
        let (mut parts, expr) = (
            Parts { problem, element, scales, terms: vec![], edges: vec![] },
            formula.expr.quiet(),
        );
        parts.integrate(expr.clone(), VALUE, None);
        let Parts { terms, edges, .. } = parts;
        if terms.iter().any(|term| order(&term.integrand) > reach(element)) {
            return Err(Fault::SpaceOrder.at(&place));
        }
        let strong = problem.expand(&expr);
        Ok(Self { terms, edges, noises, order: order(&strong), strong, place })
    }

    /// Whether a slope crosses the boundary, which then needs a condition.
    pub fn is_curved(&self) -> bool {
        self.edges.iter().any(|edge| order(&edge.flux) > 0)
    }

    /// The most conditions that one boundary can take.
    pub fn room(&self) -> usize {
        self.order.div_ceil(2).max(1).into()
    }
}

/// Adds to the term that has the same test, if there is one.
pub(super) fn merge(terms: &mut Vec<Term>, new: Term) {
    match terms.iter_mut().find(|term| (term.test, term.scale) == (new.test, new.scale)) {
        _ if new.integrand.is_zero() => {}
        Some(term) => term.integrand += new.integrand,
        None => terms.push(new),
    }
}

impl Parts<'_> {
    fn integrate(&mut self, mut expr: Expr, test: Order, scale: Option<usize>) {
        let (taken, reach) = (test.iter().sum::<u8>(), reach(self.element));
        let is_high = |symbol: &Symbol| match symbol {
            Symbol::Field(derivative) => derivative.order() >= taken + 2,
            other => matches!(other, Symbol::Flux(_)),
        };
        for symbol in expr.symbols().into_iter().filter(|symbol| taken < reach && is_high(symbol)) {
            let factor = expr.derivative(symbol);
            let (expanded, is_affine) =
                (self.problem.expand(&factor), !factor.symbols().contains(&symbol));
            let is_smooth = !factor.has(Kinds::FIELD) || order(&expanded) < reach;
            if is_affine && is_smooth && !factor.is_zero() {
                expr = expr.at(symbol, 0.0);
                let (axis, inside) = peeled(self.problem, symbol).expect("it is a derivative");
                for (own, factor) in self.scaled(expanded, taken) {
                    self.shift(factor, axis, &inside, test, own.or(scale));
                }
            }
        }
        merge(&mut self.terms, Term { test, scale, integrand: self.problem.expand(&expr) });
    }

    /// A factor as a sum of scales times the rest. The product rule is of higher order than a
    /// scale, but cannot cross a jump.
    fn scaled(&mut self, factor: Expr, taken: u8) -> Vec<(Option<usize>, Expr)> {
        let in_regions = factor.symbols().iter().any(|symbol| matches!(symbol, Symbol::Region(_)));
        let suits = self.element == Element::Linear || factor.has(Kinds::JUMP) || in_regions;
        if taken > 0 || !suits || !factor.has(Kinds::SPACE) {
            return vec![(None, factor)];
        }
        let scaled = |(fixed, moving): (Expr, Expr)| {
            if !fixed.has(Kinds::SPACE) {
                return (None, fixed * moving);
            }
            let known = self.scales.iter().position(|own| fingerprint(own) == fingerprint(&fixed));
            self.scales.extend(known.is_none().then_some(fixed));
            (Some(known.unwrap_or(self.scales.len() - 1)), moving)
        };
        factor.separate(Kinds::FIELD).into_iter().map(scaled).collect()
    }

    /// ∫ φ c ∂F = ∮ φ c F n − ∫ ∂φ c F − ∫ φ ∂c F.
    fn shift(
        &mut self,
        factor: Expr,
        axis: usize,
        inside: &Expr,
        test: Order,
        scale: Option<usize>,
    ) {
        let (flux, mut raised) = (self.problem.expand(inside) * Symbol::Normal(axis), test);
        raised[axis] += 1;
        let kind = |factor: &Expr, flux: &Expr| (fingerprint(factor), order(flux) > 0);
        let is_alike = |edge: &&mut Edge| {
            (edge.test, edge.scale) == (test, scale)
                && kind(&edge.factor, &edge.flux) == kind(&factor, &flux)
        };
        match self.edges.iter_mut().find(is_alike) {
            Some(edge) => edge.flux += flux,
            None => self.edges.push(Edge { test, scale, factor: factor.clone(), flux }),
        }
        let slope = self.problem.total_derivative(&factor, Symbol::Axis(axis));
        self.integrate(-factor * inside, raised, scale);
        // Taken by parts again, this would put a flux on the boundary that no condition names.
        let integrand = -slope * self.problem.expand(inside);
        if order(&integrand) > reach(self.element) {
            self.integrate(integrand, test, scale);
        } else {
            merge(&mut self.terms, Term { test, scale, integrand });
        }
    }
}
