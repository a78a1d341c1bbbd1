//! What holds on each piece of the boundary.

use latentfem_lang::schema::Element;
use latentfem_lang::{Boundary, Derivative, Expr, Field, Formula, Kinds, Symbol};

use super::natural::{self, Natural};
use super::weak::{Edge, Term, amplitudes, merge, reach};
use super::{VALUE, along, derivatives, field, order};
use crate::System;
use crate::error::{Fault, Result};
use crate::mesh::Piece;

#[derive(Clone, Debug, Default)]
pub(crate) struct Side {
    /// For each equation.
    pub terms: Vec<Vec<Term>>,
    pub values: Vec<Value>,
    /// For each equation: how many conditions it has, and whether the rest are free.
    pub stated: Vec<(usize, bool)>,
}

/// A formula that is zero at each node, in place of an equation.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    /// None if the normal at each node decides, as in `u@n = 0`.
    pub component: Option<usize>,
    /// Whether it takes the row of a smooth element's slope.
    pub is_slope: bool,
    pub formula: Expr,
}

struct Builder<'a> {
    system: &'a System,
    piece: &'a Piece,
    /// The values that the normal and the place have on a side of a box.
    known: Vec<(Symbol, f64)>,
    side: Side,
    naturals: Vec<Natural>,
    /// For each equation: whether the rows of its value and its slope have a condition.
    taken: Vec<[bool; 2]>,
}

fn stated<'a>(field: &'a Field, piece: &Piece) -> Option<&'a Boundary> {
    let covers =
        |own: &&Boundary| piece.names.contains(&own.name) || own.name == "all" && !piece.inner;
    field.boundaries.iter().find(covers)
}

impl Side {
    /// On a box, piece 2a is the low end of axis a and piece 2a + 1 its high end.
    pub fn new(system: &System, index: usize, piece: &Piece) -> Result<Self> {
        let (problem, count, mut known) = (&system.problem, system.equations.len(), vec![]);
        if system.file.is_none() {
            let (axis, end) = (&problem.axes[index / 2], index % 2);
            let share = |other| if other == index / 2 { [-1.0, 1.0][end] } else { 0.0 };
            known.extend((0..3).map(|other| (Symbol::Normal(other), share(other))));
            known.push((Symbol::Axis(index / 2), [axis.low, axis.high][end]));
        }
        let side = Self { stated: vec![(0, false); count], ..Self::default() };
        let mut builder = Builder {
            system,
            piece,
            known,
            side,
            naturals: vec![],
            taken: vec![[false; 2]; count],
        };
        for field in &problem.fields {
            stated(field, piece).map(|boundary| builder.state(field, boundary)).transpose()?;
        }
        if !piece.inner {
            (0..count).try_for_each(|component| builder.check_count(component))?;
            builder.side.terms = builder.terms();
        }
        Ok(builder.side)
    }

    /// Whether a component's value is given.
    pub fn holds(&self, component: usize) -> bool {
        self.values.iter().any(|value| value.component == Some(component) && !value.is_slope)
    }
}

impl Builder<'_> {
    fn placed(&self, expr: &Expr) -> Expr {
        let known = |symbol| self.known.iter().find(|own| own.0 == symbol).map(|own| own.1.into());
        expr.substitute(Kinds::SPACE | Kinds::NORMAL, &mut { known })
    }

    fn normal(&self) -> Vec<Expr> {
        let axes = 0..self.system.problem.axes.len();
        axes.map(|axis| self.placed(&Symbol::Normal(axis).into())).collect()
    }

    fn state(&mut self, field: &Field, boundary: &Boundary) -> Result<()> {
        let (system, mut conditions) = (self.system, vec![]);
        for given in &boundary.conditions {
            amplitudes(given)?;
            let (expr, place) = (system.problem.expand(&given.expr), &given.place);
            let is_own = |own: &Derivative| field.components.contains(&own.component);
            let highest = derivatives(&expr).filter(is_own).map(Derivative::order).max();
            let highest = highest.ok_or_else(|| Fault::Unrelated(field.name.clone()).at(place))?;
            if derivatives(&expr).any(|own| own.time > system.orders[own.component]) {
                return Err(Fault::TimeOrder.at(place));
            } else if order(&expr) >= 2 * reach(system.element) {
                return Err(Fault::SpaceOrder.at(place));
            } else if self.piece.inner && highest > 0 {
                return Err(Fault::InnerFlux.at(place));
            }
            conditions.push((highest, Formula { expr, place: place.clone() }));
        }
        conditions.sort_by_key(|condition| condition.0);
        for (_, Formula { expr, place }) in conditions {
            self.assign(field, expr).map_err(|fault| fault.at(&place))?;
        }
        field.components.clone().for_each(|own| self.side.stated[own].1 |= boundary.free);
        Ok(())
    }

    /// Gives a condition to the open component whose flux, or else slope, or else value it holds.
    fn assign(&mut self, field: &Field, given: Expr) -> Result<(), Fault> {
        let (system, normal) = (self.system, self.normal());
        let held = derivatives(&given).filter(|own| own.component < system.equations.len());
        let is_vector = held.clone().any(|own| held.clone().any(|b| b.component != own.component));
        if is_vector && given.has(Kinds::NORMAL) && order(&given) == 0 && normal.len() > 1 {
            held.for_each(|own| self.side.stated[own.component].1 = true);
            self.side.values.push(Value { component: None, is_slope: false, formula: given });
            return Ok(());
        }
        let formula = self.placed(&given);
        let is_open = |own: &Derivative| {
            field.components.contains(&own.component)
                && self.side.stated[own.component].0 < system.equations[own.component].room()
        };
        let natural = |own: &Derivative| Natural {
            component: own.component,
            order: own.order(),
            formula: formula.clone(),
        };
        let merit = |own: &Derivative| {
            let mut edges = system.equations[own.component].edges.iter();
            let is_flux =
                edges.any(|edge| natural::ratio(&self.placed(&edge.flux), &formula).is_some());
            let is_given = own.order() > 0 && natural(own).is_solvable(&normal);
            (is_flux, is_given, own.order(), std::cmp::Reverse(own.component))
        };
        let chosen = derivatives(&formula).filter(is_open).max_by_key(merit);
        let chosen = chosen.ok_or(Fault::ExtraBoundary)?;
        let (component, given) = (chosen.component, chosen.order());
        let (highest, taken) = (system.equations[component].order, &mut self.taken[component]);
        // By parts, a derivative of order k meets the test's derivative of order m − 1 − k.
        let row = match system.element {
            Element::Smooth
                if 2 * given < highest || system.equations[component].edges.is_empty() =>
            {
                None
            }
            Element::Smooth => highest.checked_sub(given + 1).map(usize::from),
            _ => Some(0),
        };
        match row.filter(|&row| given > 0 && !taken[row] && natural(&chosen).is_solvable(&normal)) {
            Some(row) => {
                taken[row] = true;
                self.naturals.push(natural(&chosen));
            }
            None => {
                let is_slope =
                    system.element == Element::Smooth && (taken[0] || given > 0 && !taken[1]);
                taken[usize::from(is_slope)] = true;
                self.side.values.push(Value { component: Some(component), is_slope, formula });
            }
        }
        self.side.stated[component].0 += 1;
        Ok(())
    }

    fn check_count(&self, component: usize) -> Result<()> {
        let (system, (count, free)) = (self.system, self.side.stated[component]);
        let (equation, own) = (&system.equations[component], system.problem.field_of(component));
        let (field, name) = (own.name.clone(), self.piece.names.first().cloned());
        let fault = match count {
            _ if free || !equation.is_curved() => return Ok(()),
            0 => {
                let known = system.coarsest.outline().boundaries.into_iter().chain(["all".into()]);
                let key = name.as_deref().unwrap_or("all");
                let is_bare =
                    key.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
                Fault::MissingBoundary {
                    field,
                    key: if is_bare { key.into() } else { format!("{key:?}") },
                    missing: name.unwrap_or("the part of the boundary that has no name".into()),
                    known: Vec::from_iter(known).join(", "),
                }
            }
            1 if equation.order > 3 => {
                Fault::FewConditions { field, side: name.unwrap_or_default(), order: 4, count: 2 }
            }
            _ => return Ok(()),
        };
        Err(fault.at(&own.place))
    }

    fn terms(&mut self) -> Vec<Vec<Term>> {
        let (system, mut edges) = (self.system, vec![]);
        let mut terms = vec![vec![]; system.equations.len()];
        for (component, equation) in system.equations.iter().enumerate() {
            let (count, free) = self.side.stated[component];
            for edge in &equation.edges {
                let row = usize::from(edge.test != VALUE);
                let is_own = |own: &Value| {
                    own.component == Some(component) && usize::from(own.is_slope) == row
                };
                let is_dropped = free && !self.taken[component][row] && order(&edge.flux) > 0;
                let (factor, flux) = (self.placed(&edge.factor), self.placed(&edge.flux));
                if equation.order == 3 && free && count < 2 && !self.taken[component][1] {
                    // At the end that takes two conditions, the second is a level slope.
                    let (slope, rate) = (field(component, 0, along(0)), field(component, 1, VALUE));
                    let inertia = self.placed(&equation.strong.derivative(rate));
                    let inertia = if inertia.is_zero() { Expr::ONE } else { inertia };
                    let push = &factor * flux.derivative(field(component, 0, [2, 0, 0]));
                    let integrand = (push / &inertia).max(0.0) * inertia * slope;
                    merge(
                        &mut terms[component],
                        Term { test: along(0), scale: edge.scale, integrand },
                    );
                }
                if !is_dropped && !self.side.values.iter().any(is_own) {
                    edges.push((component, Edge { factor, flux, ..*edge }));
                }
            }
        }
        let naturals = std::mem::take(&mut self.naturals);
        natural::impose(&system.problem, &self.normal(), naturals, &mut edges);
        for (component, Edge { test, scale, factor, flux }) in edges {
            merge(&mut terms[component], Term { test, scale, integrand: factor * flux });
        }
        terms
    }
}
