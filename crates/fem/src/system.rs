//! A problem's equations as sums of linear terms, before any mesh is chosen. Each reads
//!
//! ```text
//! Σ coefficient × derivative + Σ factor × d(flux, x) + Σ amplitude × noise + constant = 0
//! ```

use latentfem_lang::{Affine, Derivative, Expr, Formula, Kernel, Kinds, Place, Problem, Symbol};

use crate::Mesh;
use crate::boundary::{self, Condition};
use crate::error::{Fault, Result};

pub(crate) const X: Symbol = Symbol::Axis(0);

#[derive(Clone, Debug)]
pub struct System {
    pub problem: Problem,
    /// One for each component that is not `[random]`; those come last.
    pub(crate) equations: Vec<Equation>,
    /// The order in time of each component.
    pub(crate) orders: Vec<u8>,
    /// The value, then the velocity, of each component, as constant + noise.
    pub(crate) starts: Vec<Vec<Affine>>,
    /// At the low and the high end, for each equation.
    pub(crate) conditions: Vec<[Condition; 2]>,
    /// Where a coefficient or a start jumps, ascending.
    jumps: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Equation {
    /// Everything but the fluxes.
    pub local: Affine,
    /// (factor, flux).
    pub fluxes: Vec<(Expr, Affine)>,
    pub place: Place,
}

/// The field terms of a linear form.
pub(crate) fn derivatives(form: &Affine) -> impl Iterator<Item = (Derivative, &Expr)> {
    form.terms.iter().filter_map(|(symbol, coefficient)| match symbol {
        Symbol::Field(derivative) => Some((*derivative, coefficient)),
        _ => None,
    })
}

fn linear(expr: &Expr, place: &Place) -> Result<Affine> {
    expr.affine(Kinds::FIELD | Kinds::NOISE).ok_or_else(|| Fault::NotLinear.at(place))
}

/// A linear form in values and slopes alone.
pub(crate) fn pointwise(expr: &Expr, place: &Place) -> Result<Affine> {
    let form = linear(expr, place)?;
    let curved = |symbol: &Symbol| match symbol {
        Symbol::Field(derivative) => derivative.space[0] > 1,
        other => matches!(other, Symbol::Flux(_)),
    };
    if form.terms.keys().any(curved) { Err(Fault::SpaceOrder.at(place)) } else { Ok(form) }
}

impl Equation {
    fn new(problem: &Problem, Formula { expr, place }: &Formula) -> Result<Self> {
        let Affine { constant, terms } = linear(expr, place)?;
        let (mut local, mut fluxes) = (Affine { constant, ..Default::default() }, vec![]);
        for (symbol, coefficient) in terms {
            let flux = match symbol {
                Symbol::Flux(index) => problem.fluxes[index].inside.clone(),
                Symbol::Field(mut derivative) if derivative.space[0] > 1 => {
                    derivative.space[0] -= 1;
                    Symbol::Field(derivative).into()
                }
                _ => {
                    local.terms.insert(symbol, coefficient);
                    continue;
                }
            };
            fluxes.push((coefficient, pointwise(&flux, place)?));
        }
        Ok(Self { local, fluxes, place: place.clone() })
    }

    pub fn derivatives(&self) -> impl Iterator<Item = (Derivative, &Expr)> {
        derivatives(&self.local).chain(self.fluxes.iter().flat_map(|(_, flux)| derivatives(flux)))
    }

    /// Whether it is of second order in space.
    pub fn is_curved(&self) -> bool {
        self.fluxes.iter().any(|(_, flux)| has_slope(flux))
    }
}

pub(crate) fn has_slope(form: &Affine) -> bool {
    derivatives(form).any(|(derivative, _)| derivative.space[0] > 0)
}

impl System {
    pub fn new(problem: Problem) -> Result<Self> {
        if problem.axes.len() > 1 {
            return Err(Fault::Axes.at(&Place::of(&["domain", &problem.axes[1].name])));
        }
        let formulas =
            problem.components.iter().filter_map(|component| component.equation.as_ref());
        let equations: Vec<Equation> =
            formulas.map(|formula| Equation::new(&problem, formula)).collect::<Result<_>>()?;
        let mut orders = vec![0; equations.len()];
        orders.resize(problem.components.len(), 1);
        for equation in &equations {
            for (Derivative { component, time, .. }, _) in equation.derivatives() {
                if time > if problem.discrete { 1 } else { 2 } {
                    return Err(Fault::TimeOrder.at(&equation.place));
                }
                orders[component] = orders[component].max(time);
            }
        }
        let jumps = jumps(&problem);
        let mut system =
            Self { problem, equations, orders, starts: vec![], conditions: vec![], jumps };
        for (component, equation) in system.equations.iter().enumerate() {
            let evolves = equation.derivatives().any(|(derivative, _)| system.is_rate(derivative));
            if evolves != (system.orders[component] > 0) {
                let name = system.problem.components[component].name.clone();
                return Err(Fault::Mismatched(name).at(&equation.place));
            }
        }
        system.starts = (0..system.orders.len()).map(|c| system.start(c)).collect::<Result<_>>()?;
        system.conditions = boundary::conditions(&system)?;
        Ok(system)
    }

    /// Whether this is the highest time derivative of its component: a rate and not a state.
    pub(crate) fn is_rate(&self, derivative: Derivative) -> bool {
        derivative.time > 0 && derivative.time == self.orders[derivative.component]
    }

    fn start(&self, component: usize) -> Result<Vec<Affine>> {
        let (order, given) =
            (usize::from(self.orders[component]), &self.problem.components[component]);
        if let Some(extra) = given.initial[order..].iter().flatten().next() {
            return Err(Fault::ExtraStart.at(&extra.place));
        }
        let mut starts = vec![];
        for (formula, key) in given.initial[..order].iter().zip(["initial", "initial_t"]) {
            let missing =
                || Fault::MissingStart { key }.at(&self.problem.field_of(component).place);
            let Formula { expr, place } = formula.as_ref().ok_or_else(missing)?;
            let expr = expr.substitute(Kinds::FIELD, &mut |symbol| self.start_of(symbol));
            if expr.has(Kinds::FIELD) {
                return Err(Fault::CircularStart.at(place));
            }
            starts.push(linear(&expr, place)?);
        }
        Ok(starts)
    }

    /// The starting value of a field or of its slope, for use in another start.
    fn start_of(&self, symbol: Symbol) -> Option<Expr> {
        let Symbol::Field(Derivative { component, time: 0, space, .. }) = symbol else {
            return None;
        };
        let start = &self.problem.components[component].initial[0].as_ref()?.expr;
        let smooth = space[0] == 0 || !start.has(Kinds::NOISE | Kinds::FIELD);
        smooth.then(|| (0..space[0]).fold(start.clone(), |expr, _| expr.derivative(X)))
    }

    /// The numbers held at each node for a component: its value and perhaps its velocity.
    pub(crate) fn levels(&self, component: usize) -> usize {
        self.orders[component].max(1).into()
    }

    /// The numbers held at each node for all the fields.
    pub(crate) fn width(&self) -> usize {
        (0..self.equations.len()).map(|component| self.levels(component)).sum()
    }

    /// The size of the state on a mesh of this many cells.
    pub fn size(&self, cells: usize) -> usize {
        let nodes = self.problem.axes.first().map_or(1, |axis| cells + usize::from(!axis.periodic));
        nodes * self.width() + self.orders.len() - self.equations.len()
    }

    /// Whether some field has a time derivative, or steps in discrete time.
    pub fn evolves(&self) -> bool {
        self.orders[..self.equations.len()].iter().any(|&order| order > 0)
    }

    /// Whether it is of the heat equation's kind, whose rough modes should die at once.
    pub fn is_diffusive(&self) -> bool {
        let own = |(component, equation): (usize, &Equation)| {
            let fluxes = equation.fluxes.iter().flat_map(|(_, flux)| derivatives(flux));
            fluxes.into_iter().any(|(inner, _)| inner.component == component && inner.space[0] == 1)
        };
        self.orders.iter().all(|&order| order < 2) && self.equations.iter().enumerate().any(own)
    }

    /// Whether white noise reaches a field unsmoothed, so that it has no variance at a point.
    pub fn is_rough(&self) -> bool {
        let is_white = |symbol: &Symbol| match symbol {
            Symbol::Noise { source, .. } => matches!(self.problem.noises[*source], Kernel::White),
            _ => false,
        };
        let plain = self.equations.iter().filter(|equation| !equation.is_curved());
        let values = self.starts.iter().filter_map(|levels| levels.first());
        plain
            .map(|equation| &equation.local)
            .chain(values)
            .any(|form| form.terms.keys().any(is_white))
    }

    pub fn mesh(&self, cells: usize) -> Mesh {
        self.problem.axes.first().map_or(Mesh::point(), |axis| Mesh::line(axis, cells, &self.jumps))
    }
}

/// The known places at which an argument of `step` changes sign.
fn jumps(problem: &Problem) -> Vec<f64> {
    const SCANNED: u32 = 1024;
    let Some(axis) = problem.axes.first() else { return vec![] };
    let formulas = problem.components.iter().flat_map(|c| c.initial.iter().chain([&c.equation]));
    let exprs = formulas.flatten().map(|formula| &formula.expr);
    let exprs = exprs.chain(problem.fluxes.iter().map(|flux| &flux.inside));
    let place = |index| axis.low + (axis.high - axis.low) * f64::from(index) / f64::from(SCANNED);
    let mut jumps = vec![];
    for argument in exprs.flat_map(Expr::jumps) {
        let side = |x: f64| argument.at(X, x).number().map(|value| value >= 0.0);
        let halve = |[low, high]: [f64; 2], _| match (low + high) / 2.0 {
            middle if side(middle) == side(low) => [middle, high],
            middle => [low, middle],
        };
        let brackets = (0..SCANNED).map(|index| [place(index), place(index + 1)]);
        let brackets = brackets.filter(|&[low, high]| side(low) != side(high));
        jumps.extend(brackets.map(|bracket| (0..60).fold(bracket, halve)[1]));
    }
    jumps.sort_by(f64::total_cmp);
    jumps
}
