//! Readings, gathered by the formula that models them.

use std::collections::BTreeMap;

use latentfem_lang::{Expr, Function, Kernel, Observation, Place, Point, Symbol, derivatives};

use crate::error::{Fault, Result};
use crate::points::Points;
use crate::statement::{Statement, is_noise};

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub run: usize,
    /// An index into `Problem::observations`.
    pub observation: usize,
    /// Along the axes that the formula leaves open.
    pub place: Point,
    pub time: f64,
    pub value: f64,
}

pub(crate) struct Group {
    pub formula: Expr,
    /// Of the noise. For exact readings it is their scatter, where that is an unknown.
    pub sd: Expr,
    pub is_exact: bool,
    /// With the values as targets.
    pub points: Points,
    /// Which readings those are.
    pub indices: Vec<usize>,
    pub place: Place,
}

pub(crate) fn is_exact(observation: &Observation) -> bool {
    !observation.values[0].symbols().iter().any(is_noise)
}

impl Statement<'_> {
    pub fn groups(&self, readings: &[Reading]) -> Result<Vec<Group>> {
        let mut members = BTreeMap::<_, Vec<usize>>::new();
        for (index, reading) in readings.iter().enumerate() {
            let run = reading.run.min(self.components.len() - 1);
            members.entry((reading.observation, run)).or_default().push(index);
        }
        let group = |((observation, run), indices)| self.group(observation, run, indices, readings);
        members.into_iter().map(group).collect()
    }

    fn group(
        &self,
        index: usize,
        run: usize,
        indices: Vec<usize>,
        readings: &[Reading],
    ) -> Result<Group> {
        let observation = &self.problem.observations[index];
        let (model, place) = (self.problem.expand(&observation.values[0]), &observation.place);
        let unsuited = |what| Fault::NeedsElements(what).at(place);
        let fields = derivatives(&model).filter(|own| !self.problem.field_of(own.component).random);
        let mut sites = Vec::from_iter(fields.map(|own| own.site));
        sites.dedup();
        if sites.len() > 1 {
            return Err(unsuited("a sensor that reads at several places"));
        }
        let site =
            sites.first().copied().flatten().map_or(&[][..], |site| &self.problem.sites[site]);
        let mut points = Points::new(&self.frame);
        for reading in indices.iter().map(|&index| &readings[index]) {
            let mut point = [&reading.place[..self.frame.axes], &[reading.time]].concat();
            for (coordinate, formula) in point.iter_mut().zip(site) {
                let fixed = self.translate(formula, reading.run).at_point(reading.place).number();
                *coordinate =
                    fixed.ok_or_else(|| unsuited("a sensor whose place moves or is unknown"))?;
            }
            point.truncate(self.frame.variables.len());
            self.check_inside(&point).map_err(|fault| fault.at(place))?;
            points.push(point, reading.value, 1.0);
        }
        let mut variance = Expr::ZERO;
        for noise in model.symbols().into_iter().filter(is_noise) {
            if !matches!(self.kernel(noise), Kernel::Pointwise | Kernel::White) {
                return Err(unsuited("readings whose noise is correlated"));
            }
            variance += self.translate(&model.derivative(noise).quiet(), run).pow(2.0);
        }
        let scatter = self.scatters.get(index).cloned().flatten();
        let sd = scatter.unwrap_or_else(|| variance.call(Function::Sqrt));
        let formula = self.translate(&model, run);
        self.check_orders(&formula, place)?;
        Ok(Group {
            formula,
            sd,
            is_exact: is_exact(observation),
            points,
            indices,
            place: place.clone(),
        })
    }

    fn check_inside(&self, point: &[f64]) -> std::result::Result<(), Fault> {
        for (index, (&value, own)) in point.iter().zip(&self.frame.variables).enumerate() {
            let slack = 1e-6 * own.half();
            if !own.periodic && !(own.low - slack..=own.high + slack).contains(&value) {
                let name = self.problem.axes.get(index).map_or("t", |axis| &axis.name).into();
                return Err(Fault::Outside { name, value, low: own.low, high: own.high });
            }
        }
        Ok(())
    }
}

pub(crate) fn holds_unknown(formula: &Expr, coordinate: usize) -> bool {
    formula.symbols().contains(&Symbol::Unknown(coordinate))
}
