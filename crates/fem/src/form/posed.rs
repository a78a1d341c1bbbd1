//! Whether the equations are well posed, as far as their signs at the start can show.

use latentfem_lang::{Derivative, Expr, Kinds, Point, Symbol};

use super::{VALUE, along, derivatives, field};
use crate::System;
use crate::error::{Fault, Result};
use crate::mesh::shape::dot;

/// Where and when a coefficient is looked at.
#[derive(Clone, Copy)]
struct Look<'a> {
    system: &'a System,
    unknowns: &'a [f64],
    time: f64,
    place: Point,
}

impl Look<'_> {
    /// An equation's coefficient of a derivative, times that of its own rate. Zero if unclear.
    fn coefficient(self, component: usize, space: [u8; 3]) -> f64 {
        let system = self.system;
        let (strong, order) = (&system.equations[component].strong, system.orders[component]);
        let inertia =
            if order > 0 { strong.derivative(field(component, order, VALUE)) } else { Expr::ZERO };
        let product = strong.derivative(field(component, 0, space)) * inertia;
        let started = product.substitute(Kinds::FIELD, &mut |symbol| match symbol {
            Symbol::Field(Derivative { component, time: 0, space: VALUE, .. }) => {
                Some(system.starts[component].first()?.form.constant.clone())
            }
            _ => None,
        });
        let placed = started.given(self.unknowns).at_point(self.place).at(Symbol::Time, self.time);
        let regions = &mut |symbol| matches!(symbol, Symbol::Region(_)).then_some(Expr::ONE);
        placed.at(Symbol::Run, 0.0).substitute(Kinds::SPACE, regions).number().unwrap_or_default()
    }
}

impl System {
    /// Checks that nothing diffuses backward, that a field which is only carried along has a value
    /// where it flows in, and that a third derivative has its two conditions at the right end.
    pub fn check_inflow(&self, unknowns: &[f64], time: f64) -> Result<()> {
        let axes = &self.problem.axes;
        let place = [0, 1, 2].map(|a| axes.get(a).map_or(0.0, |axis| (axis.low + axis.high) / 2.0));
        let look = Look { system: self, unknowns, time, place };
        for component in (0..self.equations.len()).filter(|_| !axes.is_empty()) {
            self.check_diffusion(component, look)?;
            self.check_ends(component, look)?;
        }
        Ok(())
    }

    /// Refuses a field that only enforces a constraint such as div(u) = 0. On the element of the
    /// field that it constrains, it would come out as a chequerboard.
    pub(crate) fn check_constraints(&self) -> Result<()> {
        for (component, equation) in
            self.equations.iter().enumerate().filter(|_| self.problem.axes.len() > 1)
        {
            let is_absent = derivatives(&equation.strong).all(|own| own.component != component);
            if is_absent && equation.order == 1 {
                let name = self.problem.components[component].name.clone();
                return Err(Fault::Constraint(name).at(&equation.place));
            }
        }
        Ok(())
    }

    /// Whether the derivatives in space in an equation are all of its own field.
    fn is_alone(&self, component: usize) -> bool {
        let mut all = derivatives(&self.equations[component].strong);
        all.all(|own| own.order() == 0 || own.component == component && own.time == 0)
    }

    fn check_diffusion(&self, component: usize, look: Look) -> Result<()> {
        let equation = &self.equations[component];
        let sign = [0.0, 0.0, 1.0, 0.0, -1.0][usize::from(equation.order.min(4))];
        let growth =
            |axis| sign * look.coefficient(component, along(axis).map(|n| n * equation.order));
        let grows = (0..self.problem.axes.len()).any(|axis| growth(axis) > 0.0);
        match grows && self.is_alone(component) && !self.problem.discrete {
            true => Err(Fault::IllPosed.at(&equation.place)),
            false => Ok(()),
        }
    }

    fn check_ends(&self, component: usize, look: Look) -> Result<()> {
        let (equation, own) = (&self.equations[component], self.problem.field_of(component));
        if equation.order.is_multiple_of(2) {
            return Ok(());
        }
        let (mesh, is_alone) =
            (&self.coarsest, self.is_alone(component) && self.orders[component] == 1);
        for facet in self.walls(mesh).filter(|facet| !mesh.pieces[facet.piece].inner) {
            let ([place, normal], side) = (mesh.middle(facet), &self.sides[facet.piece]);
            let (look, (count, free)) = (Look { place, ..look }, side.stated[component]);
            let speed = [0, 1, 2]
                .map(|axis| look.coefficient(component, along(axis).map(|n| n * equation.order)));
            // Straight sides that follow a curve are never quite along the flow.
            let outflow = dot(speed, normal) / dot(speed, speed).sqrt();
            let names = || {
                (
                    own.name.clone(),
                    mesh.pieces[facet.piece].names.first().map_or("all".into(), Clone::clone),
                )
            };
            let lacks_inflow = match is_alone {
                true => outflow < -0.1 && !side.holds(component),
                // Which end of which field needs it depends on the characteristics.
                false => self.sides.iter().all(|side| side.values.is_empty()),
            };
            let fault = match (equation.order, names()) {
                (1, (field, side)) if lacks_inflow => Fault::MissingInflow { field, side },
                (3, (field, side)) if is_alone && outflow > 0.0 && count < 2 && !free => {
                    Fault::FewConditions { field, side, order: 3, count: 2 }
                }
                (3, _) if is_alone && outflow < 0.0 && count > 1 => Fault::ExtraBoundary,
                _ => continue,
            };
            return Err(fault.at(&own.place));
        }
        Ok(())
    }
}
