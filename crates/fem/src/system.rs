//! A problem in weak form, with its element and its domain, before the cells are counted.

use std::collections::BTreeSet;
use std::sync::Arc;

use latentfem_lang::schema::Element;
use latentfem_lang::{Derivative, Expr, Kernel, Kinds, Place, Problem, Symbol};

use crate::Mesh;
use crate::error::{Fault, Result};
use crate::form::boundary::Side;
use crate::form::start::Start;
use crate::form::weak::Equation;
use crate::form::{VALUE, derivatives, field, order, upwind};

/// What is stated of the discretisation.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub mesh: Option<Arc<Mesh>>,
    pub element: Option<Element>,
    pub stabilise: Option<bool>,
    /// Whether the number of cells is left to refinement.
    pub is_refined: bool,
}

#[derive(Clone, Debug)]
pub struct System {
    pub problem: Problem,
    pub element: Element,
    /// The mesh, unless the domain is a box.
    pub(crate) file: Option<Arc<Mesh>>,
    /// That mesh, or a box of a few cells.
    pub(crate) coarsest: Arc<Mesh>,
    /// One for each component that is not `[random]`; those come last.
    pub(crate) equations: Vec<Equation>,
    pub(crate) scales: Vec<Expr>,
    /// The order in time of each component.
    pub(crate) orders: Vec<u8>,
    /// The value, then the velocity, of each component.
    pub(crate) starts: Vec<Vec<Start>>,
    /// For each piece of the boundary.
    pub(crate) sides: Vec<Side>,
    /// Whether the laws are linear in the fields and the noise together.
    pub(crate) is_affine: bool,
    /// For each axis: where a coefficient or a start jumps, ascending.
    jumps: Vec<Vec<f64>>,
    /// The file's vertices, edges, faces and cells, by `Shape`.
    pub(crate) census: [usize; 6],
}

impl System {
    pub fn new(problem: Problem, choices: &Choices) -> Result<Self> {
        let is_line = problem.axes.len() == 1;
        if choices.element == Some(Element::Smooth) && !is_line {
            return Err(Fault::SmoothAxes.at(&Place::of(&["method", "element"])));
        }
        let is_small = choices.mesh.as_ref().is_none_or(|mesh| mesh.points.len() < 5000);
        let bends = choices.is_refined && is_small && is_solid(&problem);
        let usual = if bends { Element::Quadratic } else { Element::Linear };
        let first = choices.element.filter(|_| !problem.axes.is_empty()).unwrap_or(usual);
        let is_open = is_line && choices.element.is_none();
        let mut readings = problem.observations.iter().flat_map(|own| &own.values);
        let is_bent = is_open && readings.any(|value| order(&problem.expand(value)) > 1);
        match Self::with(problem.clone(), choices, if is_bent { Element::Smooth } else { first }) {
            Err(error) if is_open && matches!(error.fault, Fault::SpaceOrder) => {
                Self::with(problem, choices, Element::Smooth)
            }
            found => found,
        }
    }

    fn with(problem: Problem, choices: &Choices, element: Element) -> Result<Self> {
        let mut scales = vec![];
        let formulas = problem.components.iter().filter_map(|own| own.equation.as_ref());
        let equations =
            formulas.map(|formula| Equation::new(&problem, formula, element, &mut scales));
        let equations = equations.collect::<Result<Vec<_>>>()?;
        let orders = orders(&problem, &equations)?;
        let is_affine =
            |expr: &Expr| problem.expand(expr).affine(Kinds::FIELD | Kinds::NOISE).is_some();
        let is_affine = problem.laws().all(|law| is_affine(&law.expr));
        let start = |(component, &order)| Start::of(&problem, component, order, !is_affine);
        let jumps = Vec::from_fn(problem.axes.len(), |axis| jumps(&problem, axis));
        let coarsest = || Mesh::grid(&problem.axes, 4, &jumps).into();
        let mut system = Self {
            starts: orders.iter().enumerate().map(start).collect::<Result<_>>()?,
            coarsest: choices.mesh.clone().unwrap_or_else(coarsest),
            file: choices.mesh.clone(),
            sides: vec![],
            census: [0; 6],
            problem,
            element,
            equations,
            scales,
            orders,
            is_affine,
            jumps,
        };
        system.check_constraints()?;
        if let Some(mesh) = &system.file {
            system.check_seams(mesh)?;
            system.census = mesh.census(system.periodic());
        }
        let walled = BTreeSet::from_iter(system.walls(&system.coarsest).map(|facet| facet.piece));
        let side = |(index, piece)| match walled.contains(&index) {
            true => Side::new(&system, index, piece),
            false => Ok(Side::default()),
        };
        system.sides =
            system.coarsest.pieces.iter().enumerate().map(side).collect::<Result<_>>()?;
        let suits = element != Element::Smooth
            && !system.problem.discrete
            && !system.problem.axes.is_empty();
        if suits && choices.stabilise != Some(false) {
            upwind::stabilise(&mut system, choices.stabilise.is_some());
        }
        Ok(system)
    }

    /// Whether this is the highest time derivative of its component: a rate and not a state.
    pub(crate) fn is_rate(&self, derivative: Derivative) -> bool {
        derivative.time > 0 && derivative.time == self.orders[derivative.component]
    }

    /// The numbers held at each node for a component: its value and perhaps its velocity.
    pub(crate) fn levels(&self, component: usize) -> usize {
        self.orders[component].max(1).into()
    }

    /// The numbers held at each node for all the fields.
    pub(crate) fn width(&self) -> usize {
        (0..self.equations.len()).map(|component| self.levels(component)).sum()
    }

    /// The gaps between nodes along a cell's edge.
    pub fn degree(&self) -> usize {
        if self.element == Element::Quadratic { 2 } else { 1 }
    }

    /// With `cells` along each axis of a box, or along each edge of the file's cells.
    pub fn mesh(&self, cells: usize) -> Arc<Mesh> {
        match &self.file {
            Some(mesh) if cells == 1 => mesh.clone(),
            Some(mesh) => mesh.refined(cells).into(),
            None => Mesh::grid(&self.problem.axes, cells, &self.jumps).into(),
        }
    }

    /// Whether the state stays Gaussian, and a sensor's weights can be written as formulas.
    pub fn is_linear(&self) -> bool {
        let is_plain_line = self.problem.axes.len() == 1 && self.element == Element::Linear;
        let is_placed = !self.problem.sites.iter().flatten().any(|site| site.has(Kinds::UNKNOWN));
        self.is_affine
            && self.starts.iter().flatten().all(|start| start.is_gaussian)
            && (is_placed || is_plain_line)
    }

    /// Whether some field has a time derivative, or steps in discrete time.
    pub fn evolves(&self) -> bool {
        self.orders[..self.equations.len()].iter().any(|&order| order > 0)
    }

    /// Whether it is of the heat equation's kind, whose rough modes should die at once.
    pub fn is_diffusive(&self) -> bool {
        let own = |(component, equation): (usize, &Equation)| {
            let is_even = |own: Derivative| own.time == 0 && matches!(own.order(), 2 | 4);
            derivatives(&equation.strong).any(|own| own.component == component && is_even(own))
        };
        self.orders.iter().all(|&order| order < 2) && self.equations.iter().enumerate().any(own)
    }

    /// Whether white noise reaches a field unsmoothed, so that it has no variance at a point.
    pub fn is_rough(&self) -> bool {
        let is_white = |symbol: &Symbol| match symbol {
            Symbol::Noise { source, .. } => matches!(self.problem.noises[*source], Kernel::White),
            _ => false,
        };
        // In time, diffusion smooths it on a line alone.
        let is_smoothed = |own: usize| {
            self.equations[own].is_curved()
                && (self.problem.axes.len() == 1 || self.orders[own] == 0)
        };
        let plain = (0..self.equations.len()).filter(|&own| !is_smoothed(own));
        let noises = plain.flat_map(|own| self.equations[own].noises.iter().map(|noise| &noise.0));
        let values = self.starts.iter().filter_map(|levels| levels.first());
        noises.chain(values.flat_map(|start| start.form.terms.keys())).any(is_white)
    }

    /// (component, level, start).
    pub(crate) fn each_start(&self) -> impl Iterator<Item = (usize, usize, &Start)> {
        let all = self.starts.iter().enumerate();
        all.flat_map(|(component, own)| {
            own.iter().enumerate().map(move |(level, start)| (component, level, start))
        })
    }

    /// The mean of each of those.
    pub(crate) fn start_means(&self) -> Vec<Expr> {
        self.each_start().map(|own| own.2.form.constant.clone()).collect()
    }

    /// The law of a `[random]` variable, which is zero.
    pub(crate) fn wander(&self, component: usize) -> Expr {
        let value = Expr::from(field(component, 0, VALUE));
        let change = -(&value * f64::from(self.problem.discrete)) + field(component, 1, VALUE);
        let wander = self.problem.components[component].wander.iter();
        wander.fold(change, |change, wander| change + &wander.rate * &value + &wander.noise)
    }

    /// With no space, and if each equation gives its own rate: the rate of each state.
    pub fn rates(&self) -> Option<Vec<Expr>> {
        let mut rates = vec![];
        for (component, &order) in self.orders.iter().enumerate() {
            let law = self.problem.components[component].equation.as_ref();
            let law = law.map_or_else(|| self.wander(component), |law| law.expr.clone());
            let symbol = field(component, order, VALUE);
            let (inertia, rest) = (law.derivative(symbol), law.at(symbol, 0.0));
            let is_plain = |expr| !derivatives(expr).any(|own| self.is_rate(own));
            if order == 0
                || !self.problem.axes.is_empty()
                || !is_plain(&inertia)
                || !is_plain(&rest)
            {
                return None;
            }
            rates.extend((order == 2).then(|| field(component, 1, VALUE).into()));
            rates.push(-rest / inertia);
        }
        Some(rates)
    }
}

/// Whether an equation holds a mixed second derivative of another component, as those of an elastic
/// solid do. Linear elements make one far too stiff in bending.
fn is_solid(problem: &Problem) -> bool {
    problem.components.iter().enumerate().any(|(component, own)| {
        let is_shear = |other: Derivative| {
            other.component != component && other.order() == 2 && !other.space.contains(&2)
        };
        own.equation
            .iter()
            .any(|equation| derivatives(&problem.expand(&equation.expr)).any(is_shear))
    })
}

/// The order in time of each component.
fn orders(problem: &Problem, equations: &[Equation]) -> Result<Vec<u8>> {
    let mut orders = vec![0; equations.len()];
    orders.resize(problem.components.len(), 1);
    for equation in equations {
        for Derivative { component, time, .. } in derivatives(&equation.strong) {
            if time > if problem.discrete { 1 } else { 2 } {
                return Err(Fault::TimeOrder.at(&equation.place));
            }
            orders[component] = orders[component].max(time);
        }
    }
    let is_rate = |own: Derivative| own.time > 0 && own.time >= orders[own.component];
    for (component, equation) in equations.iter().enumerate() {
        if derivatives(&equation.strong).any(is_rate) != (orders[component] > 0) {
            let name = problem.components[component].name.clone();
            return Err(Fault::Mismatched(name).at(&equation.place));
        } else if equation.noises.iter().any(|noise| derivatives(&noise.1).any(is_rate)) {
            return Err(Fault::NoiseForm.at(&equation.place));
        }
    }
    Ok(orders)
}

/// The known places along an axis at which an argument of `step` changes sign.
fn jumps(problem: &Problem, along: usize) -> Vec<f64> {
    const SCANNED: u32 = 1024;
    let axis = &problem.axes[along];
    let formulas = problem.components.iter().flat_map(|c| c.initial.iter().chain([&c.equation]));
    let exprs = formulas.flatten().map(|formula| &formula.expr);
    let exprs = exprs.chain(problem.fluxes.iter().map(|flux| &flux.inside));
    let place = |index| axis.low + (axis.high - axis.low) * f64::from(index) / f64::from(SCANNED);
    let mut jumps = vec![];
    for argument in exprs.flat_map(Expr::jumps) {
        let side = |x: f64| argument.at(Symbol::Axis(along), x).number().map(|value| value >= 0.0);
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
