//! Sensors: a formula of the fields at some places.

use std::sync::Arc;

use latentfem_kalman::{Probe, Sensor};
use latentfem_lang::schema::Element;
use latentfem_lang::{Derivative, Expr, Function, Kinds, Place, Point, Series, Symbol};

use crate::Space;
use crate::discretisation::evaluate;
use crate::error::{Fault, Result};
use crate::form::derivatives;

/// A sensor at one time, as a function of the unknowns.
#[derive(Clone, Debug)]
pub struct Reading {
    space: Space,
    formula: Expr,
    /// Each field that it holds, with the coordinates at which it is read.
    sites: Vec<(Derivative, Vec<Expr>)>,
    place: Place,
}

/// A sensor at given unknowns.
#[derive(Clone, Debug)]
pub struct Gauge {
    signal: Expr,
    variance: Expr,
    /// Each field, with its weights and the signal's derivative by it.
    parts: Vec<(Symbol, Probe, Expr)>,
    is_linear: bool,
}

fn point(site: &[Expr]) -> Option<Point> {
    let [x, y, z] = [0, 1, 2].map(|axis| site.get(axis).map_or(Some(0.0), Expr::number));
    Some([x?, y?, z?])
}

impl Space {
    /// The sensor that a formula describes, read at this time, in this run, and at these
    /// coordinates unless the formula fixes them.
    pub fn reading(
        &self,
        formula: &Expr,
        place: &Place,
        (time, run, given): (f64, usize, [Option<f64>; 3]),
    ) -> Result<Reading> {
        let (system, problem) = (&self.system, &self.system.problem);
        let here = |expr: &Expr| {
            let coordinate = &mut |symbol| match symbol {
                Symbol::Axis(axis) => given[axis].map(Expr::from),
                _ => None,
            };
            evaluate(&expr.substitute(Kinds::SPACE, coordinate), time, run)
        };
        let (formula, mut sites) = (here(&problem.expand(formula)), vec![]);
        for own in derivatives(&formula) {
            if usize::from(own.time) >= system.levels(own.component) {
                return Err(Fault::TimeOrder.at(place));
            } else if own.order() > if system.element == Element::Smooth { 3 } else { 1 } {
                return Err(Fault::SpaceOrder.at(place));
            }
            let axes = (0..problem.axes.len()).filter(|_| !self.is_random(own.component));
            let written = |axis| {
                own.site.map_or(Symbol::Axis(axis).into(), |site| problem.sites[site][axis].clone())
            };
            let site = Vec::from_iter(axes.map(|axis| here(&written(axis))));
            self.check_site(&site).map_err(|fault| fault.at(place))?;
            sites.push((own, site));
        }
        // A coefficient, as in k*u_x, is taken where the fields are read.
        let mut places = sites.iter().filter(|own| !own.1.is_empty()).map(|own| point(&own.1));
        let shared = places.next().flatten().filter(|first| places.all(|own| own == Some(*first)));
        let formula = shared.map_or(formula.clone(), |point| self.at_point(&formula, point));
        if formula.has(Kinds::SPACE) {
            return Err(Fault::NoPlace(problem.axes[0].name.clone()).at(place));
        }
        Ok(Reading { space: self.clone(), formula, sites, place: place.clone() })
    }

    fn at_point(&self, expr: &Expr, point: Point) -> Expr {
        let (placed, cells) = (expr.at_point(point), || self.basis.locate(point));
        let cell = placed.has(Kinds::SPACE).then(cells).and_then(|cells| cells.first().copied());
        cell.map_or(placed.clone(), |(cell, _)| self.basis.mesh.in_cell(&placed, cell))
    }

    fn check_site(&self, site: &[Expr]) -> Result<(), Fault> {
        for (coordinate, axis) in site.iter().zip(&self.system.problem.axes) {
            let (low, high) = (axis.low, axis.high);
            // A place on the edge may have been rounded when it was written down.
            let slack = 1e-6 * (high - low);
            match coordinate.number() {
                _ if coordinate.has(Kinds::SPACE) => return Err(Fault::NoPlace(axis.name.clone())),
                Some(at) if !axis.periodic && !(low - slack..=high + slack).contains(&at) => {
                    return Err(Fault::Outside { axis: axis.name.clone(), at, low, high });
                }
                _ => {}
            }
        }
        let outside =
            point(site).filter(|&point| site.len() > 1 && self.basis.locate(point).is_empty());
        outside.map_or(Ok(()), |point| Err(Fault::OutsideMesh(point)))
    }

    /// On a line: the weights at a place that is itself unknown, from those at each vertex.
    fn weights_near(&self, derivative: Derivative, x: &Expr) -> Probe<Expr> {
        let (places, axis) = (&self.basis.mesh.points, &self.system.problem.axes[0]);
        let turns = ((x - axis.low) / (axis.high - axis.low)).call(Function::Floor);
        let x = if axis.periodic { x - turns * (axis.high - axis.low) } else { x.clone() };
        let mut total = std::collections::BTreeMap::<usize, Expr>::new();
        for (index, &place) in places.iter().enumerate() {
            let near = index.saturating_sub(1)..places.len().min(index + 2);
            let knots = near.map(|other| (places[other][0], f64::from(other == index))).collect();
            let hat = Series::new("hat".into(), vec![knots]).expect("a hat has knots");
            let hat = Expr::lookup(Arc::new(hat), x.clone());
            for (state, weight) in self.weights(derivative, place) {
                *total.entry(state).or_default() += &hat * weight;
            }
        }
        total.into_iter().collect()
    }
}

impl Reading {
    fn variance(&self) -> Expr {
        let noises =
            self.formula.symbols().into_iter().filter(|own| matches!(own, Symbol::Noise { .. }));
        noises.map(|noise| self.formula.derivative(noise).quiet()).map(|sd| &sd * &sd).sum()
    }

    /// For the exact filter, with every number a formula of the unknowns.
    pub(crate) fn sensor(&self) -> Result<Sensor<Expr>> {
        let form = self.formula.affine(Kinds::FIELD | Kinds::NOISE);
        let (form, mut probe) = (form.ok_or_else(|| Fault::NotLinear.at(&self.place))?, vec![]);
        for (own, site) in &self.sites {
            let Some(coefficient) = form.terms.get(&Symbol::Field(*own)) else { continue };
            let weights = match point(site) {
                Some(point) => self
                    .space
                    .weights(*own, point)
                    .into_iter()
                    .map(|(i, w)| (i, w.into()))
                    .collect(),
                None => self.space.weights_near(*own, &site[0]),
            };
            probe.extend(weights.into_iter().map(|(index, weight)| (index, weight * coefficient)));
        }
        Ok(Sensor { probe, offset: form.constant, variance: self.variance() })
    }

    pub fn bind(&self, unknowns: &[f64]) -> Gauge {
        let signal = self.formula.quiet().given(unknowns);
        let part = |(own, site): &(Derivative, Vec<Expr>)| {
            let site = Vec::from_iter(site.iter().map(|coordinate| coordinate.given(unknowns)));
            let weights = point(&site).map(|point| self.space.weights(*own, point));
            let symbol = Symbol::Field(*own);
            (symbol, weights.unwrap_or_default(), signal.derivative(symbol))
        };
        let parts = self.sites.iter().map(part).collect();
        let variance = self.variance().given(unknowns);
        let is_linear = variance.number().is_some() && signal.affine(Kinds::FIELD).is_some();
        Gauge { signal, variance, parts, is_linear }
    }
}

impl Gauge {
    pub fn is_linear(&self) -> bool {
        self.is_linear
    }

    /// The signal at this state, its gradient, and the variance of the noise.
    pub fn read(&self, state: &[f64]) -> (f64, Probe, f64) {
        let field = &mut |symbol| {
            let (_, weights, _) = self.parts.iter().find(|part| part.0 == symbol)?;
            Some(weights.iter().map(|&(i, weight)| weight * state[i]).sum::<f64>().into())
        };
        let mut at =
            |expr: &Expr| expr.substitute(Kinds::FIELD, field).number().unwrap_or(f64::NAN);
        let mut gradient = vec![];
        for (_, weights, slope) in &self.parts {
            let slope = at(slope);
            gradient.extend(weights.iter().map(|&(i, weight)| (i, weight * slope)));
        }
        (at(&self.signal), gradient, at(&self.variance))
    }
}
