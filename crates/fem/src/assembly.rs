//! The weak form on a mesh. With x the state, the differential and the algebraic rows read
//!
//! ```text
//! mass dx/dt + stiffness x + implicit x = loads + noise
//!                          constraint x = loads + noise
//! ```
//!
//! A Dirichlet node stays in the state as an algebraic row, so a moving boundary value reaches
//! its neighbours through the mass matrix with no further work. Time and the run stay symbols.

use std::collections::BTreeMap;

use latentfem_kalman::{Probe, Sparse};
use latentfem_lang::{Affine, Derivative, Expr, Kinds, Place, Symbol, Wander};

use crate::boundary::{Condition, NORMALS};
use crate::error::{Fault, Result};
use crate::mesh::{Basis, Point};
use crate::noise::Noises;
use crate::space::Space;
use crate::system::{Equation, X, derivatives, has_slope};

#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Mass,
    Stiffness,
    /// Always taken at the end of a step: the velocity of a Dirichlet node.
    Implicit,
    Constraint,
    /// The identity on the differential rows.
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rows {
    Differential,
    Algebraic,
}

/// A source on the right side: direction × input.
#[derive(Clone, Debug)]
pub(crate) struct Load {
    pub direction: Probe<Expr>,
    pub input: Expr,
    pub rows: Rows,
}

#[derive(Clone, Debug)]
pub(crate) struct Assembly {
    /// By `Operator`.
    pub operators: [Sparse<Expr>; 5],
    /// By `Rows`.
    pub covariances: [Sparse<Expr>; 2],
    pub loads: Vec<Load>,
    pub start_mean: Vec<Expr>,
    pub start_covariance: Sparse<Expr>,
}

struct Assembler<'a> {
    space: &'a Space,
    points: Vec<Point>,
    operators: [BTreeMap<(usize, usize), Expr>; 5],
    noises: [Noises; 2],
    loads: Vec<Load>,
    algebraic: Vec<bool>,
    /// Whether every known coefficient so far is finite.
    finite: bool,
}

/// A row of the weak form to which a quadrature point contributes.
struct Test {
    row: usize,
    point: usize,
    weight: Expr,
}

pub(crate) fn assemble(space: &Space) -> Result<Assembly> {
    let mut assembler = Assembler {
        space,
        points: space.mesh.quadrature(),
        operators: Default::default(),
        noises: Default::default(),
        loads: vec![],
        algebraic: vec![false; space.size],
        finite: true,
    };
    let system = &space.system;
    for (component, equation) in system.equations.iter().enumerate() {
        let earlier = assembler.loads.len();
        assembler.equation(component, equation);
        let mut pushes = assembler.loads[earlier..].iter().flat_map(|load| &load.direction);
        if !assembler.finite || !pushes.all(|(_, push)| is_finite(push)) {
            return Err(Fault::NotFinite.at(&equation.place));
        }
    }
    for component in system.equations.len()..system.orders.len() {
        let row = space.index(component, 0, 0);
        assembler.add(Operator::Mass, row, row, Expr::ONE);
        assembler.add(Operator::Stiffness, row, row, (-f64::from(system.problem.discrete)).into());
        if let Some(Wander { rate, noise }) = &system.problem.components[component].wander {
            assembler.add(Operator::Stiffness, row, row, rate.clone());
            let form = noise.affine(Kinds::NOISE).unwrap_or_default();
            assembler.noises[Rows::Differential as usize].add(&form, row, 0, Expr::clone);
        }
    }
    for row in 0..space.size {
        assembler.add(Operator::Keep, row, row, f64::from(!assembler.algebraic[row]).into());
    }
    let Assembler { operators, noises, loads, .. } = assembler;
    if noises[0].overlaps(&noises[1]) {
        return Err(Fault::SharedNoise.at(&Place::of(&["fields"])));
    }
    let (start_mean, start_covariance) = start(space)?;
    Ok(Assembly {
        operators: operators
            .map(|entries| entries.into_iter().map(|((i, j), v)| (i, j, v)).collect()),
        covariances: noises.map(|noises| noises.covariance(space)),
        loads,
        start_mean,
        start_covariance,
    })
}

impl Assembler<'_> {
    fn add(&mut self, operator: Operator, row: usize, column: usize, value: Expr) {
        self.finite &= is_finite(&value);
        if !value.is_zero() {
            *self.operators[operator as usize].entry((row, column)).or_default() += value;
        }
    }

    fn operator(&self, derivative: Derivative, rows: Rows) -> Operator {
        match rows {
            Rows::Algebraic => Operator::Constraint,
            _ if self.space.system.is_rate(derivative) => Operator::Mass,
            _ => Operator::Stiffness,
        }
    }

    fn equation(&mut self, component: usize, equation: &Equation) {
        let (space, system) = (self.space, &self.space.system);
        let (nodes, top) = (&space.mesh.nodes, system.levels(component) - 1);
        let rows = if system.orders[component] == 0 { Rows::Algebraic } else { Rows::Differential };
        let ends = [0, nodes.len() - 1];
        let condition = |node| {
            let end = ends.iter().position(|&end| end == node)?;
            let Condition::Value(form) = &system.conditions[component][end] else { return None };
            Some(form)
        };
        let row = |node| condition(node).is_none().then(|| space.index(component, top, node));

        let tests = self.tests(row, |basis| basis.value.into());
        self.integrate(&equation.local, &tests, rows);
        for (factor, flux) in &equation.fluxes {
            let factors = self.harmonic_means(factor);
            let tests = self.tests(row, |basis| &factors[basis.node] * -basis.slope);
            self.integrate(flux, &tests, rows);
            for (end, node) in ends.into_iter().enumerate().filter(|_| space.mesh.period.is_none())
            {
                let free = matches!(system.conditions[component][end], Condition::Free);
                if let Some(row) = row(node).filter(|_| !(free && has_slope(flux))) {
                    let outflow =
                        |term: &Expr| term.at(X, nodes[node]) * &factors[node] * NORMALS[end];
                    self.at_node(&self.through_boundary(flux, end).map(outflow), row, node, rows);
                }
            }
        }
        for (node, &x) in nodes.iter().enumerate() {
            let held = condition(node).is_some_and(|form| self.replace(component, node, form));
            if let Some(row) = row(node) {
                let lumped = |amplitude: &Expr| amplitude.at(X, x) * space.volumes[node];
                self.noises[rows as usize].add(&equation.local, row, node, lumped);
                self.algebraic[row] = rows == Rows::Algebraic;
            }
            if top == 1 {
                let [value, velocity] = [0, 1].map(|level| space.index(component, level, node));
                let (row, operator) = if held {
                    (velocity, Operator::Implicit)
                } else {
                    (value, Operator::Stiffness)
                };
                self.add(Operator::Mass, row, value, Expr::ONE);
                self.add(operator, row, velocity, -Expr::ONE);
            }
        }
    }

    /// Imposes a condition in place of the equation. Says whether it fixes the value itself.
    fn replace(&mut self, component: usize, node: usize, form: &Affine) -> bool {
        let system = &self.space.system;
        let moves = derivatives(form).any(|(d, _)| d.component == component && d.time > 0);
        let row =
            self.space.index(component, if moves { system.levels(component) - 1 } else { 0 }, node);
        self.algebraic[row] = !derivatives(form).any(|(derivative, _)| system.is_rate(derivative));
        let rows = if self.algebraic[row] { Rows::Algebraic } else { Rows::Differential };
        self.at_node(form, row, node, rows);
        !moves
    }

    fn tests(
        &self,
        row: impl Fn(usize) -> Option<usize>,
        test: impl Fn(&Basis) -> Expr,
    ) -> Vec<Test> {
        let mut tests = vec![];
        for (point, Point { weight, basis, .. }) in self.points.iter().enumerate() {
            let rows = basis.iter().filter_map(|basis| Some((row(basis.node)?, test(basis))));
            tests.extend(rows.map(|(row, test)| Test { row, point, weight: test * *weight }));
        }
        tests
    }

    /// The factor of a(x) d(flux, x) at each node. The flux's derivative is what a jump in a
    /// divides, so the harmonic mean keeps second order across one.
    fn harmonic_means(&self, factor: &Expr) -> Vec<Expr> {
        let volumes = &self.space.volumes;
        if !factor.has(Kinds::SPACE) {
            return vec![factor.clone(); volumes.len()];
        }
        let mut reciprocals = vec![Some(Expr::ZERO); volumes.len()];
        for point @ Point { weight, basis, .. } in &self.points {
            let value = Some(point.value(factor)).filter(|value| !value.is_zero());
            for basis in basis {
                let sum = reciprocals[basis.node].take().zip(value.as_ref());
                reciprocals[basis.node] =
                    sum.map(|(sum, a)| sum + Expr::from(weight * basis.value) / a);
            }
        }
        let mean = |(sum, &volume): (Option<Expr>, _)| {
            sum.map_or(Expr::ZERO, |sum| Expr::from(volume) / sum)
        };
        reciprocals.into_iter().zip(volumes).map(mean).collect()
    }

    fn at_points(&self, expr: &Expr) -> Vec<Expr> {
        self.points.iter().map(|point| point.value(expr)).collect()
    }

    /// Adds ∫ test × form, without the form's noise.
    fn integrate(&mut self, form: &Affine, tests: &[Test], rows: Rows) {
        for (derivative, coefficient) in derivatives(form) {
            let (operator, values) = (self.operator(derivative, rows), self.at_points(coefficient));
            for Test { row, point, weight } in tests {
                for basis in self.points[*point].basis.clone() {
                    let trial = if derivative.space[0] == 0 { basis.value } else { basis.slope };
                    let column = self.space.state(derivative, basis.node);
                    self.add(operator, *row, column, weight * trial * &values[*point]);
                }
            }
        }
        let moves = Kinds::TIME | Kinds::RUN;
        let tests_move = tests.iter().any(|test| test.weight.has(moves));
        for (fixed, moving) in (-form.constant.clone()).separate(moves) {
            // A source that does not separate needs an input for every row.
            let separates = !moving.has(Kinds::SPACE) && !tests_move;
            let values = self.at_points(&if separates { fixed } else { fixed * &moving });
            let mut sums = BTreeMap::<usize, Expr>::new();
            for Test { row, point, weight } in tests {
                *sums.entry(*row).or_default() += weight * &values[*point];
            }
            let sums = sums.into_iter().filter(|(_, sum)| !sum.is_zero());
            if separates {
                self.loads.push(Load { direction: sums.collect(), input: moving, rows });
            } else {
                let unit = |(row, input)| Load { direction: vec![(row, Expr::ONE)], input, rows };
                self.loads.extend(sums.map(unit));
            }
        }
    }

    /// Adds a form, evaluated at a node, to a row.
    fn at_node(&mut self, form: &Affine, row: usize, node: usize, rows: Rows) {
        let x = self.space.mesh.nodes[node].into();
        for (derivative, coefficient) in derivatives(form) {
            for (column, weight) in self.space.probe(derivative, &x) {
                self.add(self.operator(derivative, rows), row, column, weight * coefficient);
            }
        }
        for (fixed, input) in (-form.constant.clone()).separate(Kinds::TIME | Kinds::RUN) {
            self.loads.push(Load { direction: vec![(row, fixed)], input, rows });
        }
        self.noises[rows as usize].add(form, row, node, Expr::clone);
    }

    /// A flux with its slopes replaced by what the conditions at this end say of them.
    fn through_boundary(&self, flux: &Affine, end: usize) -> Affine {
        let mut total = flux.clone();
        for (derivative, coefficient) in derivatives(flux).filter(|(d, _)| d.space[0] == 1) {
            let Condition::Slope(slope) = &self.space.system.conditions[derivative.component][end]
            else {
                continue;
            };
            let slope = (0..derivative.time).fold(slope.clone(), |slope, _| rate(&slope));
            total.terms.remove(&Symbol::Field(derivative));
            total = total.plus(slope.map(|term| term * coefficient));
        }
        total
    }
}

/// The time derivative of a form, without its noise.
fn rate(form: &Affine) -> Affine {
    let mut total = form.map(|term| term.derivative(Symbol::Time));
    for (derivative, coefficient) in derivatives(form) {
        let faster = Symbol::Field(Derivative { time: derivative.time + 1, ..derivative });
        total = total
            .plus(Affine { constant: Expr::ZERO, terms: [(faster, coefficient.clone())].into() });
    }
    total
}

fn is_finite(expr: &Expr) -> bool {
    expr.number().is_none_or(f64::is_finite)
}

/// The mean and covariance of the state at the start.
fn start(space: &Space) -> Result<(Vec<Expr>, Sparse<Expr>)> {
    let (mut mean, mut noises) = (vec![Expr::ZERO; space.size], Noises::default());
    let nodes = &space.mesh.nodes;
    for (component, starts) in space.system.starts.iter().enumerate() {
        let count = if component < space.system.equations.len() { nodes.len() } else { 1 };
        for (level, form) in starts.iter().enumerate() {
            for (node, &x) in nodes[..count].iter().enumerate() {
                let row = space.index(component, level, node);
                // A node near a jump takes the mean around it, which keeps the integral right.
                let inside = node > 0 && node + 1 < count;
                let reach = if inside { space.volumes[node] / 2.0 } else { 0.0 };
                mean[row] = form.constant.spread_jumps(X, [x - reach, x + reach]).at(X, x);
                if !is_finite(&mean[row]) {
                    let given = &space.system.problem.components[component].initial[level];
                    return Err(Fault::NotFinite.at(&given.as_ref().expect("it has a start").place));
                }
                noises.add(form, row, node, |amplitude| amplitude.at(X, x));
            }
        }
    }
    Ok((mean, noises.covariance(space)))
}
